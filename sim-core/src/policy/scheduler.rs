//! Warp schedulers: which ready warp a sub-core issues.

use super::{PolicyCounters, Registry};
use crate::support::bits;
use crate::{Cycle, Line};

/// One of a sub-core's warp slots, from 0 to 63.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct WarpId(pub u8);

/// A set of a sub-core's warps: bit `n` stands for `WarpId(n)`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct WarpSet(pub u64);

impl WarpSet {
    /// Whether the set has this warp.
    #[inline(always)]
    pub const fn contains(self, warp: WarpId) -> bool {
        self.0 >> (warp.0 % 64) & 1 != 0
    }

    /// The warps in order of their slots.
    #[inline(always)]
    pub fn iter(self) -> impl Iterator<Item = WarpId> {
        bits(self.0).map(|slot| WarpId(slot as u8))
    }

    /// The first warp after `last`, going round.
    #[inline(always)]
    pub fn after(self, last: WarpId) -> Option<WarpId> {
        let first = u32::from(last.0) + 1;
        (self.0 != 0).then(|| WarpId(((first + self.0.rotate_right(first).trailing_zeros()) % 64) as u8))
    }
}

/// What a scheduler sees when at least one warp can issue.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct ReadyWarps<'a> {
    /// The present cycle.
    pub now: Cycle,
    /// The warps whose operands are ready and whose pipe is free. Never empty.
    pub ready: WarpSet,
    /// The warps that wait for global memory, a barrier or a fence.
    pub long_stalled: WarpSet,
    /// Of those that are ready, the ones whose next instruction is an access through L1.
    pub accessing: WarpSet,
    /// The resident warps, oldest first.
    pub by_age: &'a [WarpId],
}

impl ReadyWarps<'_> {
    /// The ready warp that has been resident longest.
    #[inline(always)]
    pub fn oldest(&self) -> WarpId {
        self.first_ready(self.by_age.iter())
    }

    /// The ready warp that started last.
    #[inline(always)]
    pub fn youngest(&self) -> WarpId {
        self.first_ready(self.by_age.iter().rev())
    }

    #[inline(always)]
    fn first_ready<'a>(&self, order: impl Iterator<Item = &'a WarpId>) -> WarpId {
        if self.ready.0.is_power_of_two() {
            return WarpId(self.ready.0.trailing_zeros() as u8);
        }
        order.copied().find(|&warp| self.ready.contains(warp)).unwrap_or_default()
    }
}

/// A scheduler's decision.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pick {
    /// Issues this warp. One that is not ready is replaced by the oldest that is.
    Issue(WarpId),
    /// Issues nothing. The scheduler is asked again at this cycle, or sooner if another warp becomes ready.
    WaitUntil(Cycle),
}

/// What happened in the SM's L1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum L1Event {
    /// The warp's load missed this line.
    Miss(Line),
    /// A line that the warp's slot brought in was evicted.
    Eviction(Line),
}

/// Runs one warp until it stalls, which keeps its lines in L1, and then turns to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub enum Greedy {
    /// To the one that has been resident longest (Rogers et al., MICRO 2012).
    ThenOldest,
    /// To the one that started last (Huerta et al., MICRO 2025).
    ThenYoungest,
}

/// Chooses the warp that a sub-core issues.
pub trait WarpScheduler: Send {
    /// Called in each cycle in which some warp can issue.
    fn pick(&mut self, warps: &ReadyWarps<'_>) -> Pick;

    /// The greedy order that `pick` always follows, if it does. The sub-core then applies it without asking, which is
    /// faster.
    #[doc(hidden)]
    fn as_greedy(&self) -> Option<Greedy> {
        None
    }

    /// A new warp has taken this slot.
    fn warp_started(&mut self, _warp: WarpId) {}

    /// Something happened to one of this sub-core's warps in L1.
    fn l1_event(&mut self, _warp: WarpId, _event: L1Event, _now: Cycle) {}

    /// Adds any counters of its own.
    fn count(&self, _counters: &mut PolicyCounters) {}
}

pub(super) fn register(registry: &mut Registry<dyn WarpScheduler>) {
    registry.register("loose_round_robin", |_| Box::new(LooseRoundRobin { last: WarpId(63) }));
    registry.register("greedy_then_oldest", |_| {
        Box::new(GreedyScheduler { order: Greedy::ThenOldest, current: None })
    });
    registry.register("greedy_then_youngest", |_| {
        Box::new(GreedyScheduler { order: Greedy::ThenYoungest, current: None })
    });
    registry.register("two_level", |config| {
        Box::new(TwoLevel {
            size: config.sm.active_warps,
            active: WarpSet(0),
            last: WarpId(63),
            promoted: WarpId(63),
        })
    });
}

/// Takes the ready warps in turn, so that all advance together.
struct LooseRoundRobin {
    last: WarpId,
}

impl WarpScheduler for LooseRoundRobin {
    fn pick(&mut self, warps: &ReadyWarps<'_>) -> Pick {
        self.last = warps.ready.after(self.last).unwrap_or_default();
        Pick::Issue(self.last)
    }
}

struct GreedyScheduler {
    order: Greedy,
    current: Option<WarpId>,
}

impl WarpScheduler for GreedyScheduler {
    fn pick(&mut self, warps: &ReadyWarps<'_>) -> Pick {
        let other = || match self.order {
            Greedy::ThenOldest => warps.oldest(),
            Greedy::ThenYoungest => warps.youngest(),
        };
        let warp = self.current.filter(|&warp| warps.ready.contains(warp)).unwrap_or_else(other);
        Pick::Issue(*self.current.insert(warp))
    }

    fn as_greedy(&self) -> Option<Greedy> {
        Some(self.order)
    }
}

/// Takes turns within a small active set, and swaps out a warp that meets a long stall (Gebhart et al., ISCA 2011).
/// The warps then reach their loads at different times.
struct TwoLevel {
    size: u32,
    active: WarpSet,
    last: WarpId,
    promoted: WarpId,
}

impl TwoLevel {
    /// A warp that spins never stalls for long, so the set also turns over with time.
    const PATIENCE: u64 = 1024;
}

impl WarpScheduler for TwoLevel {
    fn pick(&mut self, warps: &ReadyWarps<'_>) -> Pick {
        let resident = warps.by_age.iter().fold(0, |set, warp| set | 1 << warp.0);
        self.active.0 &= resident & !warps.long_stalled.0;
        if warps.now.0.is_multiple_of(Self::PATIENCE) {
            self.active = WarpSet(0);
        }
        while self.active.0.count_ones() < self.size
            && let Some(warp) = WarpSet(warps.ready.0 & !self.active.0).after(self.promoted)
        {
            self.active.0 |= 1 << warp.0;
            self.promoted = warp;
        }
        match WarpSet(warps.ready.0 & self.active.0).after(self.last) {
            Some(warp) => {
                self.last = warp;
                Pick::Issue(warp)
            }
            None => Pick::WaitUntil(warps.now.next()),
        }
    }
}
