//! Removes copies by giving their two sides one register (Boissinot et al., CGO 2009).
//!
//! Copies are tried from the most executed down. Two registers interfere only where they hold different values
//! at once. A bundle may be merged into one at least as wide, at an aligned offset, and then all its words must
//! fit.

use std::collections::BTreeMap;

use isa::compute::Opcode as Arithmetic;

use super::ranges::{Point, Ranges, Segment};
use super::{Bundle, alignment};
use crate::builtin::analysis::Cfg;
use crate::builtin::ir::{Function, Reg, Word};

/// Returns what each register has been renamed to.
pub(super) fn run(
    function: &mut Function,
    cfg: &Cfg,
    ranges: Ranges,
    bundles: &mut Vec<Bundle>,
    choose_banks: bool,
) -> Vec<Reg> {
    let mut sets = Sets {
        leaders: (0..function.files.len() as u32).map(Reg).collect(),
        places: vec![None; function.files.len()],
        occupied: ranges
            .segments
            .into_iter()
            .map(|all| all.into_iter().map(|one| (one.start, one)).collect())
            .collect(),
        bundles,
        accumulations: vec![0; function.files.len()],
    };
    for (index, bundle) in sets.bundles.iter().enumerate() {
        bundle
            .regs
            .iter()
            .enumerate()
            .for_each(|(offset, reg)| sets.places[reg.index()] = Some((index, offset)));
    }
    let mut copies = Vec::new();
    for block in function.block_ids() {
        let sums =
            function[block].instructions.iter().filter(|one| choose_banks && one.is(Arithmetic::FmaF32));
        sums.flat_map(|sum| sum.writes()).for_each(|reg| sets.accumulations[reg.index()] = cfg.depth(block));
        for (to, from) in function[block].instructions.iter().filter_map(|instruction| instruction.as_copy())
        {
            let alike = from.reg().filter(|from| function.files[from.index()] == function.files[to.index()]);
            copies.extend(alike.map(|from| (std::cmp::Reverse(cfg.depth(block)), to, from)));
        }
    }
    copies.sort_by_key(|copy| copy.0);
    copies.into_iter().for_each(|(depth, to, from)| sets.try_merge(to, from, depth.0));

    let leaders: Vec<_> = (0..function.files.len() as u32).map(|reg| sets.leader(Reg(reg))).collect();
    for block in &mut function.blocks {
        block.rename(|reg| leaders[reg.index()]);
        block.instructions.retain(|one| one.as_copy().is_none_or(|(to, from)| from != Word::Reg(to)));
        block
            .instructions
            .dedup_by(|next, last| next.as_copy().is_some() && next.as_copy() == last.as_copy());
    }
    bundles.retain(|bundle| !bundle.regs.is_empty());
    leaders
}

/// A union-find structure whose leaders stand for one register each.
struct Sets<'a> {
    leaders: Vec<Reg>,
    /// A leader's bundle and its offset there.
    places: Vec<Option<(usize, usize)>>,
    /// A leader's segments, which do not overlap, by their start.
    occupied: Vec<BTreeMap<Point, Segment>>,
    bundles: &'a mut [Bundle],
    /// How many loops deep a fused multiply-add writes a leader.
    accumulations: Vec<u32>,
}

impl Sets<'_> {
    fn leader(&mut self, mut reg: Reg) -> Reg {
        while self.leaders[reg.index()] != reg {
            self.leaders[reg.index()] = self.leaders[self.leaders[reg.index()].index()];
            reg = self.leaders[reg.index()];
        }
        reg
    }

    /// The registers of a leader's bundle, and its offset among them. `None` if it has a fixed place.
    fn surroundings<'a>(&'a self, reg: &'a Reg) -> Option<(&'a [Reg], usize)> {
        match self.places[reg.index()] {
            Some((bundle, offset)) => {
                self.bundles[bundle].pinned.is_none().then_some((&self.bundles[bundle].regs[..], offset))
            }
            None => Some((std::slice::from_ref(reg), 0)),
        }
    }

    fn try_merge(&mut self, first: Reg, second: Reg, depth: u32) {
        let (first, second) = (self.leader(first), self.leader(second));
        let (Some(mut wide), Some(mut narrow)) = (self.surroundings(&first), self.surroundings(&second))
        else {
            return;
        };
        if wide.0.len() < narrow.0.len() {
            std::mem::swap(&mut wide, &mut narrow);
        }
        let Some(offset) = wide.1.checked_sub(narrow.1) else { return };
        if wide.0[0] == narrow.0[0]
            || offset % alignment(narrow.0.len()) != 0
            || offset + narrow.0.len() > wide.0.len()
        {
            return;
        }
        // A tuple would fix an accumulator's bank, which costs more in its loop than a copy outside.
        if wide.0.len() > narrow.0.len() && self.accumulations[narrow.0[0].index()] > depth {
            return;
        }
        let pairs: Vec<_> = wide.0[offset..].iter().copied().zip(narrow.0.iter().copied()).collect();
        if pairs.iter().any(|&(kept, merged)| self.interfere(kept, merged)) {
            return;
        }
        if let Some((bundle, _)) = self.places[pairs[0].1.index()] {
            self.bundles[bundle].regs.clear();
        }
        pairs.into_iter().for_each(|(kept, merged)| self.merge(kept, merged));
    }

    fn interfere(&self, first: Reg, second: Reg) -> bool {
        let (first, second) = (&self.occupied[first.index()], &self.occupied[second.index()]);
        let (few, many) = if first.len() < second.len() { (first, second) } else { (second, first) };
        few.values().any(|segment| overlapping(many, *segment).any(|other| other.value != segment.value))
    }

    fn merge(&mut self, kept: Reg, merged: Reg) {
        self.leaders[merged.index()] = kept;
        self.accumulations[kept.index()] =
            self.accumulations[kept.index()].max(self.accumulations[merged.index()]);
        let mut few = std::mem::take(&mut self.occupied[merged.index()]);
        let many = &mut self.occupied[kept.index()];
        if few.len() > many.len() {
            std::mem::swap(&mut few, many);
        }
        for mut segment in few.into_values() {
            for other in overlapping(many, segment).collect::<Vec<_>>() {
                many.remove(&other.start);
                (segment.start, segment.end) = (segment.start.min(other.start), segment.end.max(other.end));
            }
            many.insert(segment.start, segment);
        }
    }
}

fn overlapping(segments: &BTreeMap<Point, Segment>, with: Segment) -> impl Iterator<Item = Segment> {
    segments.range(..with.end).rev().map(|(_, other)| *other).take_while(move |other| other.end > with.start)
}
