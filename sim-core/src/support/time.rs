//! Points and spans of simulated time.

use std::fmt;
use std::ops::{Add, AddAssign, Sub};

/// A point in time, in SM cycles since the GPU was made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Cycle(pub u64);

/// A span of SM cycles.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Cycles(pub u64);

/// A point in the time that all clocks share, in fractions of an SM cycle.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(pub(crate) u64);

/// A span of [`Time`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticks(pub(crate) u64);

/// Fine enough that rounding another clock's period to it costs about 0.01%.
const TICKS_PER_CYCLE: u64 = 4096;

impl Cycle {
    /// Later than any event, and early enough that adding a latency cannot overflow.
    #[doc(hidden)]
    pub const NEVER: Self = Self(1 << 50);

    /// The cycle after this one.
    #[inline(always)]
    pub const fn next(self) -> Self {
        Self(self.0 + 1)
    }

    #[inline(always)]
    pub(crate) const fn time(self) -> Time {
        Time(self.0 * TICKS_PER_CYCLE)
    }
}

impl Cycles {
    #[inline(always)]
    pub(crate) const fn ticks(self) -> Ticks {
        Ticks(self.0 * TICKS_PER_CYCLE)
    }
}

impl fmt::Display for Cycles {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl From<u32> for Cycles {
    #[inline(always)]
    fn from(count: u32) -> Self {
        Self(count.into())
    }
}

impl Time {
    pub(crate) const NEVER: Self = Cycle::NEVER.time();

    /// The first SM cycle that starts at or after this time.
    #[inline(always)]
    pub(crate) const fn next_edge(self) -> Cycle {
        Cycle(self.0.div_ceil(TICKS_PER_CYCLE))
    }

    /// The SM cycle in which this time falls.
    #[inline(always)]
    pub const fn cycle(self) -> Cycle {
        Cycle(self.0 / TICKS_PER_CYCLE)
    }
}

impl Ticks {
    /// So many SM cycles, and never nothing: a unit that takes no time would never let time pass.
    pub(crate) fn from_cycles(cycles: f64) -> Self {
        Self(((cycles * TICKS_PER_CYCLE as f64).round() as u64).max(1))
    }

    /// Its length in SM cycles.
    pub fn as_cycles(self) -> f64 {
        self.0 as f64 / TICKS_PER_CYCLE as f64
    }

    #[inline(always)]
    pub(crate) fn times(self, count: u32) -> Self {
        Self(self.0 * u64::from(count))
    }
}

macro_rules! point_and_span {
    ($point:ident, $span:ident) => {
        impl Add<$span> for $point {
            type Output = Self;
            #[inline(always)]
            fn add(self, span: $span) -> Self {
                Self(self.0 + span.0)
            }
        }

        /// Stops at the start of time.
        impl Sub<$span> for $point {
            type Output = Self;
            #[inline(always)]
            fn sub(self, span: $span) -> Self {
                Self(self.0.saturating_sub(span.0))
            }
        }

        /// Zero when `earlier` is not.
        impl Sub for $point {
            type Output = $span;
            #[inline(always)]
            fn sub(self, earlier: Self) -> $span {
                $span(self.0.saturating_sub(earlier.0))
            }
        }

        impl Add for $span {
            type Output = Self;
            #[inline(always)]
            fn add(self, other: Self) -> Self {
                Self(self.0 + other.0)
            }
        }

        impl AddAssign for $span {
            #[inline(always)]
            fn add_assign(&mut self, other: Self) {
                self.0 += other.0;
            }
        }
    };
}
point_and_span!(Cycle, Cycles);
point_and_span!(Time, Ticks);
