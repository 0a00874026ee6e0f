//! A warp's dependence counters, which stand for its results of variable latency.
//!
//! Most such latencies are known at issue, so a counter is kept as the cycle in which it will fall to zero. Only an
//! access that goes through L1 has no known end, and those are counted.

use crate::support::bits;
use crate::{Cycle, Stall};

pub(in crate::sm) const COUNTERS: usize = 16;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(in crate::sm) struct Counter(u8);

impl Counter {
    /// Nothing waits for it.
    pub(in crate::sm) const UNWATCHED: Self = Self(0);
    /// For the hazards that have no counter of their own.
    pub(in crate::sm) const SPARE: Self = Self(1);

    pub(in crate::sm) fn numbered(number: u8) -> Self {
        Self(number + 2)
    }

    #[inline(always)]
    pub(in crate::sm) fn index(self) -> usize {
        usize::from(self.0) % COUNTERS
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(in crate::sm) struct CounterSet(u16);

impl CounterSet {
    #[inline(always)]
    pub(in crate::sm) fn any(self) -> bool {
        self.0 != 0
    }

    #[inline(always)]
    pub(in crate::sm) fn insert(&mut self, counter: Counter) {
        self.0 |= 1 << counter.index();
    }

    pub(in crate::sm) fn meets(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub(in crate::sm) fn remove(&mut self, counter: Counter) {
        self.0 &= !(1 << counter.index());
    }

    #[inline(always)]
    pub(in crate::sm) fn iter(self) -> impl Iterator<Item = Counter> {
        bits(self.0.into()).map(|index| Counter(index as u8))
    }
}

impl FromIterator<Counter> for CounterSet {
    fn from_iter<I: IntoIterator<Item = Counter>>(counters: I) -> Self {
        Self(counters.into_iter().fold(0, |set, counter| set | 1 << counter.index()))
    }
}

/// A cycle, then whether the wait for it is for L1. The greatest of several is so the latest, with its reason.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::sm) struct Readiness(u64);

impl Readiness {
    #[inline(always)]
    pub(in crate::sm) const fn short(cycle: Cycle) -> Self {
        Self(cycle.0 << 1)
    }

    #[inline(always)]
    pub(in crate::sm) const fn long(cycle: Cycle) -> Self {
        Self(cycle.0 << 1 | 1)
    }

    #[inline(always)]
    pub(in crate::sm) fn cycle(self) -> Cycle {
        Cycle(self.0 >> 1)
    }

    #[inline(always)]
    pub(in crate::sm) fn reason(self) -> Stall {
        if self.0 & 1 == 0 { Stall::ShortScoreboard } else { Stall::LongScoreboard }
    }
}

#[derive(Default)]
#[repr(C)]
pub(in crate::sm) struct Scoreboard {
    /// The counters that have accesses in flight, and how many each has.
    open: CounterSet,
    accesses: [u16; COUNTERS],
    ready: [Readiness; COUNTERS],
}

impl Scoreboard {
    /// Keeps a counter raised until a known cycle.
    #[inline(always)]
    pub(in crate::sm) fn hold(&mut self, counter: Counter, until: Readiness) {
        self.ready[counter.index()] = self.ready[counter.index()].max(until);
    }

    /// Keeps a counter raised until [`Self::lower`].
    #[inline(always)]
    pub(in crate::sm) fn raise(&mut self, counter: Counter) {
        self.accesses[counter.index()] = self.accesses[counter.index()].wrapping_add(1);
        self.open.insert(counter);
    }

    #[inline(always)]
    pub(in crate::sm) fn lower(&mut self, counter: Counter, at: Cycle) {
        let accesses = &mut self.accesses[counter.index()];
        *accesses = accesses.wrapping_sub(1);
        self.open.0 &= !(u16::from(*accesses == 0) << counter.index());
        self.hold(counter, Readiness::long(at));
    }

    /// When all of some counters are at zero, if that is known yet.
    #[inline(always)]
    pub(in crate::sm) fn ready(&self, counters: CounterSet) -> Option<Readiness> {
        let mut latest = Readiness::default();
        for counter in counters.iter() {
            latest = latest.max(self.ready[counter.index()]);
        }
        (counters.0 & self.open.0 == 0).then_some(latest)
    }
}
