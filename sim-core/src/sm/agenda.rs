//! Which of an SM's sub-cores issues next.

use crate::Cycle;

const CORE_BITS: u32 = 4;

/// For each sub-core, the next cycle in which it may issue and then its number, so that the least comes first.
pub(super) struct Agenda {
    turns: [u64; 1 << CORE_BITS],
    cores: usize,
}

impl Agenda {
    pub(super) fn new(cores: usize) -> Self {
        Self { turns: [Cycle::NEVER.0 << CORE_BITS; _], cores }
    }

    #[inline(always)]
    pub(super) fn set(&mut self, core: usize, cycle: Cycle) {
        self.turns[core % (1 << CORE_BITS)] = cycle.0 << CORE_BITS | core as u64;
    }

    #[inline(always)]
    pub(super) fn first(&self) -> (Cycle, usize) {
        let [a, b, c, d, ..] = self.turns;
        let mut first = a.min(b).min(c.min(d));
        if self.cores > 4 {
            first = self.turns.into_iter().fold(first, u64::min);
        }
        (Cycle(first >> CORE_BITS), first as usize % (1 << CORE_BITS))
    }
}
