//! Which of an SM's sub-cores issues next.

use crate::Cycle;

const CORE_BITS: u32 = 4;

/// The next cycle in which a sub-core may issue and then its number, so that the least comes first.
///
/// The padding keeps the compiler from reading several as a vector, which would stall on the one just written.
#[derive(Clone, Copy)]
#[repr(align(16))]
struct Turn(u64);

pub(in crate::sm) struct Agenda {
    turns: [Turn; 1 << CORE_BITS],
    cores: usize,
}

impl Agenda {
    pub(in crate::sm) fn new(cores: usize) -> Self {
        Self { turns: [Turn(Cycle::NEVER.0 << CORE_BITS); _], cores }
    }

    #[inline(always)]
    pub(in crate::sm) fn set(&mut self, core: usize, cycle: Cycle) {
        self.turns[core % (1 << CORE_BITS)] = Turn(cycle.0 << CORE_BITS | core as u64);
    }

    #[inline(always)]
    pub(in crate::sm) fn first(&self) -> (Cycle, usize) {
        let [Turn(a), Turn(b), Turn(c), Turn(d), ..] = self.turns;
        let mut first = a.min(b).min(c.min(d));
        if self.cores > 4 {
            first = self.turns.iter().fold(first, |first, turn| first.min(turn.0));
        }
        (Cycle(first >> CORE_BITS), first as usize % (1 << CORE_BITS))
    }
}
