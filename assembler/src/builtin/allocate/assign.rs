//! Gives each bundle of one file the first registers that are free wherever it lives.
//!
//! On SSA form, taking live ranges in order of their start needs no more registers than are ever live at once.
//! Tuples and coalescing spoil that, so several orders are tried and the best is kept.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use super::neighbours::Neighbours;
use super::ranges::{POINTS_PER_INSTRUCTION, Point, Ranges};
use super::{Bundle, alignment};
use crate::builtin::ir::Reg;

/// What must be placed in one register file.
pub(super) struct Problem<'a> {
    pub bundles: &'a [Bundle],
    pub ranges: &'a Ranges,
    /// The registers that may be used, in order of preference.
    pub available: Vec<u16>,
    /// At each call, how many registers the callee may overwrite, counting from the first of the file.
    pub clobbers: Vec<(Point, u16)>,
    pub neighbours: &'a [Neighbours],
    /// For each instruction, whether it waits in a queue and reads its operands late.
    pub queued: Vec<bool>,
}

pub(super) struct Solution {
    pub places: Vec<Option<u16>>,
    /// The bundles that found no place.
    pub homeless: Vec<usize>,
    /// One more than the highest register used.
    pub used: u16,
}

#[derive(Clone, Copy)]
enum Order {
    ByStart,
    /// As `WideFirst`, but a result takes the place of an operand where it can.
    InPlace,
    WideFirst,
    LongFirst,
    /// Whatever cannot be spilled is sure of a place, and what is left out is cheap to spill.
    BusyFirst,
}

/// What is sought besides a place, in the registers below `budget`.
#[derive(Clone, Copy)]
struct Comfort {
    budget: u16,
    spares_operands: bool,
}

impl Problem<'_> {
    /// Stops searching at a solution with no more than `goal` registers.
    pub(super) fn solve(&self, goal: u16) -> Solution {
        let mut best = self.attempt(Order::WideFirst, None);
        for order in [Order::InPlace, Order::ByStart, Order::LongFirst, Order::BusyFirst] {
            if best.homeless.is_empty() && best.used <= goal {
                break;
            }
            let other = self.attempt(order, None);
            if self.cost(&other) < self.cost(&best) {
                best = other;
            }
        }
        best
    }

    /// Looks for a solution within `budget` registers in which operands that are read together lie in different
    /// banks and, if that can be had too, nothing overwrites what a queued instruction has yet to read.
    pub(super) fn spread_over_banks(&self, budget: u16) -> Option<Solution> {
        let orders = [Order::WideFirst, Order::LongFirst, Order::ByStart];
        let attempts = [true, false].into_iter().flat_map(|spares_operands| {
            orders
                .into_iter()
                .map(move |order| self.attempt(order, Some(Comfort { budget, spares_operands })))
        });
        attempts.into_iter().find(|solution| solution.homeless.is_empty() && solution.used <= budget)
    }

    fn cost(&self, solution: &Solution) -> (f32, u16) {
        let spilled = solution.homeless.iter().map(|&index| self.bundles[index].spill_cost(self.ranges));
        (spilled.sum(), solution.used)
    }

    fn attempt(&self, order: Order, comfort: Option<Comfort>) -> Solution {
        let size = self.available.iter().max().map_or(0, |&last| usize::from(last) + 1);
        let mut file = File { taken: vec![None; size], held: vec![BTreeMap::new(); size] };
        self.available.iter().for_each(|&register| file.taken[usize::from(register)] = Some(BTreeMap::new()));
        for &(point, count) in &self.clobbers {
            for taken in file.taken.iter_mut().take(count.into()).flatten() {
                taken.insert(point, point + 1);
            }
        }
        let mut solution =
            Solution { places: vec![None; self.neighbours.len()], homeless: Vec::new(), used: 0 };
        for index in self.sorted(order) {
            let bundle = &self.bundles[index];
            let Some(first) = self.choose(bundle, &file, &solution.places, order, comfort) else {
                solution.homeless.push(index);
                continue;
            };
            for (&reg, register) in bundle.regs.iter().zip(first..) {
                solution.places[reg.index()] = Some(register);
                solution.used = solution.used.max(register + 1);
                if let Some(taken) = &mut file.taken[usize::from(register)] {
                    taken.extend(self.spans(reg).map(|span| (span.start, span.end)));
                }
                if comfort.is_some_and(|comfort| comfort.spares_operands) {
                    file.held[usize::from(register)]
                        .extend(self.holds(reg).map(|span| (span.start, span.end)));
                }
            }
        }
        solution
    }

    fn spans(&self, reg: Reg) -> impl Iterator<Item = Range<Point>> {
        self.ranges.segments[reg.index()].iter().map(|segment| segment.start..segment.end)
    }

    /// The stretches after its last reads in which a queued instruction may still need the register.
    fn holds(&self, reg: Reg) -> impl Iterator<Item = Range<Point>> {
        let readers = self.spans(reg).map(|span| (span.end - 1) / POINTS_PER_INSTRUCTION);
        readers.filter(|&reader| self.queued[reader as usize]).map(|reader| {
            (reader + 1) * POINTS_PER_INSTRUCTION..(reader + 1 + HELD_FOR) * POINTS_PER_INSTRUCTION
        })
    }

    fn sorted(&self, order: Order) -> Vec<usize> {
        let mut indices: Vec<_> = (0..self.bundles.len()).collect();
        indices.sort_by_cached_key(|&index| {
            let bundle = &self.bundles[index];
            let start =
                bundle.regs.iter().filter_map(|&reg| self.spans(reg).next()).map(|span| span.start).min();
            let rank = match order {
                Order::ByStart => 0,
                Order::WideFirst | Order::InPlace => bundle.regs.len() as u64,
                Order::LongFirst => bundle.length(self.ranges),
                Order::BusyFirst if bundle.is_spillable => bundle.weight(self.ranges).to_bits().into(),
                Order::BusyFirst => u64::from(u32::MAX) + bundle.regs.len() as u64,
            };
            (bundle.pinned.is_none(), Reverse(rank), start)
        });
        indices
    }

    fn choose(
        &self,
        bundle: &Bundle,
        file: &File,
        places: &[Option<u16>],
        order: Order,
        comfort: Option<Comfort>,
    ) -> Option<u16> {
        let fits = |&first: &u16| {
            bundle.window.contains(&first)
                && usize::from(first) % alignment(bundle.regs.len()) == 0
                && bundle
                    .regs
                    .iter()
                    .zip(first..)
                    .all(|(&reg, register)| file.is_free(register, self.spans(reg)))
        };
        if bundle.pinned.is_some() {
            return bundle.pinned.filter(fits);
        }
        let partners = bundle.regs.iter().zip(0..).flat_map(|(reg, offset)| {
            let Neighbours { partners, operands, .. } = &self.neighbours[reg.index()];
            partners
                .iter()
                .chain(operands.iter().filter(move |_| matches!(order, Order::InPlace)))
                .filter_map(move |partner| places[partner.index()]?.checked_sub(offset))
        });
        let disturbs_none = |&first: &u16| {
            bundle.regs.iter().zip(first..).all(|(&reg, register)| {
                file.is_free(register, self.holds(reg))
                    && avoids(&file.held[usize::from(register)], self.spans(reg))
            })
        };
        let comfortable = |bank: Option<u16>| {
            let Comfort { budget, spares_operands } = comfort?;
            let within = |&first: &u16| usize::from(first) + bundle.regs.len() <= budget.into();
            let in_bank = |first: &u16| bank.is_none_or(|bank| first % 2 == bank);
            let mut free = self.available.iter().copied().filter(within).filter(in_bank).filter(fits);
            free.clone().take_while(|_| spares_operands).find(disturbs_none).or_else(|| free.next())
        };
        comfort
            .and_then(|_| comfortable(Some(self.quieter_bank(bundle, places)?)))
            .or_else(|| partners.take(MOST_PARTNERS).find(fits))
            .or_else(|| comfortable(None))
            .or_else(|| self.available.iter().copied().find(fits))
    }

    /// The bank that holds less of what a single register is read with.
    fn quieter_bank(&self, bundle: &Bundle, places: &[Option<u16>]) -> Option<u16> {
        let [reg] = bundle.regs[..] else { return None };
        let mut load = [0.0; 2];
        for &(rival, frequency) in &self.neighbours[reg.index()].rivals {
            if let Some(register) = places[rival.index()] {
                load[usize::from(register % 2)] += frequency;
            }
        }
        (load[0] != load[1]).then_some(u16::from(load[0] > load[1]))
    }
}

/// How many of a bundle's copies are tried as hints.
const MOST_PARTNERS: usize = 8;
/// For how many instructions after a queued one its operands are best left alone.
const HELD_FOR: u32 = 8;

/// For each usable register, the start and end of each stretch in which it is taken.
struct File {
    taken: Vec<Option<BTreeMap<Point, Point>>>,
    /// Likewise, those in which a queued instruction may still read it.
    held: Vec<BTreeMap<Point, Point>>,
}

impl File {
    fn is_free(&self, register: u16, spans: impl Iterator<Item = Range<Point>>) -> bool {
        matches!(self.taken.get(usize::from(register)), Some(Some(taken)) if avoids(taken, spans))
    }
}

fn avoids(taken: &BTreeMap<Point, Point>, mut spans: impl Iterator<Item = Range<Point>>) -> bool {
    spans.all(|span| taken.range(..span.end).next_back().is_none_or(|(_, &end)| end <= span.start))
}
