//! A warp's scoreboard: for each register, the cycle from which it can be read.
//!
//! Most latencies are known at issue, so a warp can work out at once when its next instruction will be ready, and
//! sleep until then. Only a result that comes through L1 is pending with no known time.

use isa::PREDICATE_SLOTS;

use crate::decode::TRUE_SLOT;
use crate::{Cycle, Cycles, Stall};

/// A predicate or a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Entry(pub u16);

impl Entry {
    /// Nothing writes it, so it pads lists.
    const ALWAYS_READY: Self = Self(TRUE_SLOT as u16);
    /// The one slot that is no predicate: when queued instructions have read their operands.
    pub(super) const OPERANDS_READ: Self = Self(PREDICATE_SLOTS as u16 - 1);

    #[inline(always)]
    pub(super) fn index(self) -> usize {
        self.0.into()
    }
}

/// Pipes between which results are forwarded soonest.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Forwarding {
    None,
    Alu,
    Multiplier,
    Uniform,
}

/// What an instruction waits for. The short lists have a fixed length, so that checking them takes no branch.
pub(super) struct Needs {
    operands: [Entry; 3],
    more: Option<Box<[Entry]>>,
    guards: [Entry; 2],
    pub forwarding: Forwarding,
}

impl Needs {
    pub(super) fn new(
        operands: &[Entry],
        mut guards: impl Iterator<Item = Entry>,
        forwarding: Forwarding,
    ) -> Self {
        Self {
            operands: std::array::from_fn(|k| operands.get(k).copied().unwrap_or(Entry::ALWAYS_READY)),
            more: operands.get(3..).filter(|more| !more.is_empty()).map(Box::from),
            guards: std::array::from_fn(|_| guards.next().unwrap_or(Entry::ALWAYS_READY)),
            forwarding,
        }
    }
}

/// A cycle, then the reason for waiting until it, then the pipe that produces the value. The greatest of several is
/// so the latest, with its reason.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Readiness(u64);

impl Readiness {
    pub(super) const PENDING: Self = Self::new(Cycle::NEVER, Stall::LongScoreboard, Forwarding::None);

    /// `reason` must be a wait for a fixed latency or a scoreboard.
    #[inline(always)]
    pub(super) const fn new(cycle: Cycle, reason: Stall, producer: Forwarding) -> Self {
        Self(cycle.0 << 4 | (reason as u64) << 2 | producer as u64)
    }

    #[inline(always)]
    pub(super) fn cycle(self) -> Cycle {
        Cycle(self.0 >> 4)
    }

    #[inline(always)]
    pub(super) fn reason(self) -> Stall {
        [Stall::Wait, Stall::ShortScoreboard, Stall::LongScoreboard, Stall::Wait][(self.0 >> 2 & 3) as usize]
    }
}

/// Latencies that depend on the reader as well as the writer.
#[derive(Clone, Copy)]
pub(super) struct Bypass {
    /// What a reader saves in the writer's own pipe.
    pub forwarding: Cycles,
    /// What a predicate takes longer to reach a guard than another operand.
    pub guard: Cycles,
}

#[derive(Default)]
pub(super) struct Scoreboard(Vec<Readiness>);

impl Scoreboard {
    pub(super) fn reset(&mut self, rows: usize) {
        self.0.clear();
        self.0.resize(PREDICATE_SLOTS + rows, Readiness::default());
    }

    /// The predicates and the first rows.
    #[inline(always)]
    pub(super) fn prefetch(&self) {
        crate::host::prefetch(self.0.as_ptr().cast::<[Readiness; 48]>());
    }

    #[inline(always)]
    pub(super) fn set(&mut self, entries: &[Entry], readiness: Readiness) {
        for entry in entries {
            self.0[entry.index()] = readiness;
        }
    }

    /// When all that an instruction needs is ready.
    #[inline(always)]
    pub(super) fn ready(&self, needs: &Needs, bypass: Bypass) -> Readiness {
        let saving = if needs.forwarding == Forwarding::None { 0 } else { bypass.forwarding.0 << 4 };
        let operand = |entry: &Entry| {
            let Readiness(bits) = self.0[entry.index()];
            bits - if bits & 3 == needs.forwarding as u64 { saving } else { 0 }
        };
        let ([a, b, c], [p, q]) = (&needs.operands, needs.guards);
        let guard = self.0[p.index()].0.max(self.0[q.index()].0);
        let guard = if guard == 0 { 0 } else { guard + (bypass.guard.0 << 4) };
        let mut latest = operand(a).max(operand(b)).max(operand(c).max(guard));
        if let Some(more) = &needs.more {
            latest = more.iter().map(operand).fold(latest, u64::max);
        }
        Readiness(latest)
    }
}
