//! What each line of a kernel cost.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use isa::Origin;
use sim_core::counters::{InstructionCounters, Tally};
use sim_core::{Profile, Stall};

/// The counters of the instructions that came from one line.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct LineCost {
    /// Where the first of them came from.
    pub origin: Origin,
    /// Their sum. As in Nsight Compute, a stall belongs to the instruction that waits, not to the one awaited.
    pub counters: InstructionCounters,
}

/// The lines that ran, costliest first. `line_of` says which instructions share a line.
pub fn line_costs<K: Ord>(profile: &Profile, line_of: impl Fn(Origin) -> Option<K>) -> Vec<LineCost> {
    let mut lines = BTreeMap::new();
    for (&origin, counters) in profile.kernel().origins.iter().zip(&profile.instructions) {
        if let Some(line) = line_of(origin).filter(|_| counters.executed > 0) {
            let empty = LineCost { origin, counters: InstructionCounters::default() };
            lines.entry(line).or_insert(empty).counters.add(counters);
        }
    }
    let mut lines: Vec<_> = lines.into_values().collect();
    lines.sort_by_key(|line| Reverse(warp_cycles(&line.counters)));
    lines
}

/// The cycles that warps spent on instructions: in each, a warp either issues or stalls.
pub(crate) fn warp_cycles(counters: &InstructionCounters) -> u64 {
    counters.executed + counters.stalls.total()
}

/// The reasons for which warps stalled, with their cycles, largest first.
pub(crate) fn ranked_stalls(counters: &InstructionCounters) -> Vec<(Stall, u64)> {
    let mut stalls: Vec<_> = counters.stalls.iter().filter(|&(_, cycles)| cycles > 0).collect();
    stalls.sort_by_key(|&(_, cycles)| Reverse(cycles));
    stalls
}
