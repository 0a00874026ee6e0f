//! Fills the stalls that are left in an order with later instructions, from the first to the last.
//!
//! Of the next few instructions, the one that can issue soonest goes, and of those the one with the longest chain
//! behind it. An instruction overtakes others only if all of them still fit in the registers, so the rest of the
//! given order is always a way to finish.

use std::cmp::Reverse;
use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use strum::EnumCount;

use super::Stretch;
use super::list::{Live, Pressure};
use super::timing::{Unit, occupies};
use crate::builtin::ir::Reg;

/// How many instructions one may overtake.
const LOOKAHEAD: usize = 64;

/// An instruction that has not been placed.
struct Waiting {
    at: u32,
    /// The registers that are live after it, if nothing more is overtaken.
    after: Pressure,
    /// The registers that its results take.
    born: Pressure,
    unit: Option<(Unit, u32)>,
}

/// What is known of an instruction from those that depend on it, and those that it depends on.
#[derive(Clone, Default)]
struct Node {
    followers: SmallVec<[(u32, u32); 4]>,
    unplaced_leaders: u32,
    /// The cycle at which the results of its placed leaders are ready.
    ready: u64,
    /// The cycles from it to the end, along its longest chain.
    height: u64,
}

/// Reorders `order`, which is last first, and leaves `live` as it is before the stretch.
pub(super) fn improve(stretch: &Stretch<'_>, order: &mut [u32], live: &mut Live<'_>, limits: Pressure) {
    let mut filler = Filler::new(stretch, order, live);
    for place in order.iter_mut().rev() {
        *place = filler.place(filler.choose(limits));
    }
}

struct Filler<'a, 'b> {
    stretch: &'a Stretch<'a>,
    live: &'a Live<'b>,
    nodes: Vec<Node>,
    waiting: VecDeque<Waiting>,
    /// For each register that dies in the stretch, the waiting instructions that read it, last first.
    readers: FxHashMap<Reg, SmallVec<[u32; 4]>>,
    pressure: Pressure,
    now: u64,
    units: [u64; Unit::COUNT],
}

impl<'a, 'b> Filler<'a, 'b> {
    fn new(stretch: &'a Stretch<'a>, order: &[u32], live: &'a mut Live<'b>) -> Self {
        let mut nodes = vec![Node::default(); order.len()];
        let (mut waiting, mut readers) = (VecDeque::new(), FxHashMap::<_, SmallVec<_>>::default());
        for &at in order {
            let (instruction, index) = (&stretch.code[at as usize], at as usize);
            nodes[index].height = nodes[index].height.max(stretch.tails[index].into());
            nodes[index].unplaced_leaders = stretch.dependences[index].len() as u32;
            for &(leader, latency) in &stretch.dependences[index] {
                let height = nodes[index].height + u64::from(latency);
                let leader = &mut nodes[leader as usize];
                leader.followers.push((at, latency));
                leader.height = leader.height.max(height);
            }
            let born = live.count(instruction.writes().filter(|&reg| live.holds(reg)));
            waiting.push_front(Waiting { at, after: live.pressure, born, unit: occupies(instruction) });
            for reg in instruction.read_regs() {
                if !live.holds(reg) || readers.contains_key(&reg) {
                    let readers = readers.entry(reg).or_default();
                    readers.extend(Some(at).filter(|at| readers.last() != Some(at)));
                }
            }
            live.step_over(instruction);
        }
        let pressure = live.pressure;
        Self { stretch, live, nodes, waiting, readers, pressure, now: 0, units: [0; Unit::COUNT] }
    }

    fn start(&self, one: &Waiting) -> u64 {
        let free = one.unit.map_or(0, |(unit, _)| self.units[unit as usize]);
        self.now.max(free).max(self.nodes[one.at as usize].ready)
    }

    /// The operands of an instruction that no waiting one after it reads, each with the last before it that does.
    fn last_reads(&self, at: u32) -> SmallVec<[(Reg, Option<u32>); 4]> {
        let mut last = SmallVec::new();
        for reg in self.stretch.code[at as usize].read_regs() {
            if let Some(readers) = self.readers.get(&reg).filter(|readers| readers[0] == at)
                && !last.contains(&(reg, readers.get(1).copied()))
            {
                last.push((reg, readers.get(1).copied()));
            }
        }
        last
    }

    /// How the count of live registers changes if the instruction is placed now.
    fn growth(&self, one: &Waiting) -> Pressure {
        let dying = self.last_reads(one.at).into_iter().filter(|(_, earlier)| earlier.is_none());
        let freed = self.live.count(dying.map(|(reg, _)| reg));
        std::array::from_fn(|file| one.born[file] - freed[file])
    }

    /// A position in `waiting`.
    fn choose(&self, limits: Pressure) -> usize {
        let rank = |one: &Waiting| (self.start(one), Reverse(self.nodes[one.at as usize].height));
        let (mut best, mut peak) = ((0, rank(&self.waiting[0])), self.pressure);
        for (position, one) in self.waiting.iter().enumerate().take(LOOKAHEAD) {
            if self.nodes[one.at as usize].unplaced_leaders == 0 && rank(one) < best.1 {
                let mut growth = self.growth(one).into_iter().enumerate();
                if growth.all(|(file, growth)| growth <= 0 || peak[file] + growth <= limits[file]) {
                    best = (position, rank(one));
                }
            }
            peak = std::array::from_fn(|file| peak[file].max(one.after[file]));
        }
        best.0
    }

    fn place(&mut self, position: usize) -> u32 {
        let one = &self.waiting[position];
        let (at, unit, start) = (one.at, one.unit, self.start(one));
        let (mut growth, last_reads) = (self.growth(one), self.last_reads(at));
        add(&mut self.pressure, growth);
        for overtaken in self.waiting.range_mut(..position) {
            let dying = last_reads.iter().filter(|&&(_, earlier)| earlier == Some(overtaken.at));
            add(&mut growth, self.live.count(dying.map(|&(reg, _)| reg)).map(|count| -count));
            add(&mut overtaken.after, growth);
        }
        self.waiting.remove(position);
        for reg in self.stretch.code[at as usize].read_regs() {
            // It is among the next few to wait, which are at the end.
            if let Some(readers) = self.readers.get_mut(&reg)
                && let Some(found) = readers.iter().rev().take(LOOKAHEAD).position(|&reader| reader == at)
            {
                readers.remove(readers.len() - 1 - found);
            }
        }
        for (follower, latency) in std::mem::take(&mut self.nodes[at as usize].followers) {
            let follower = &mut self.nodes[follower as usize];
            follower.unplaced_leaders -= 1;
            follower.ready = follower.ready.max(start + u64::from(latency));
        }
        if let Some((unit, cycles)) = unit {
            self.units[unit as usize] = start + u64::from(cycles);
        }
        self.now = start + 1;
        at
    }
}

fn add(pressure: &mut Pressure, more: Pressure) {
    pressure.iter_mut().zip(more).for_each(|(count, more)| *count += more);
}
