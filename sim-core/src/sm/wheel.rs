//! A timing wheel: which of a sub-core's warps wake in which cycle.

use crate::Cycle;
use crate::block::bits;

const SPOKES: u64 = 64;

#[repr(C)]
pub(super) struct Wheel {
    /// Nothing wakes before this cycle.
    base: Cycle,
    /// Bit `n` is set if `spokes[n]` has a warp.
    occupied: u64,
    /// The warps that wake too late for the wheel, and the earliest of their times.
    distant: u64,
    first_distant: Cycle,
    spokes: [u64; SPOKES as usize],
    distant_times: [Cycle; 64],
}

impl Default for Wheel {
    fn default() -> Self {
        let (spokes, distant_times) = ([0; SPOKES as usize], [Cycle::NEVER; 64]);
        Self { base: Cycle(0), occupied: 0, distant: 0, first_distant: Cycle::NEVER, spokes, distant_times }
    }
}

impl Wheel {
    /// `cycle` must be later than any given to [`Self::take_due`].
    #[inline(always)]
    pub(super) fn insert(&mut self, warp: usize, cycle: Cycle) {
        if (cycle - self.base).0 < SPOKES {
            self.spokes[(cycle.0 % SPOKES) as usize] |= 1 << warp;
            self.occupied |= 1 << (cycle.0 % SPOKES);
        } else {
            self.distant |= 1 << warp;
            self.distant_times[warp % 64] = cycle;
            self.first_distant = self.first_distant.min(cycle);
        }
    }

    #[inline(always)]
    fn first_near(&self) -> Cycle {
        let ahead = self.occupied.rotate_right((self.base.0 % SPOKES) as u32).trailing_zeros();
        if self.occupied == 0 { Cycle::NEVER } else { Cycle(self.base.0 + u64::from(ahead)) }
    }

    /// The next cycle in which a warp wakes.
    #[inline(always)]
    pub(super) fn next(&self) -> Cycle {
        self.first_near().min(self.first_distant)
    }

    /// Takes the warps that wake at or before `now`.
    #[inline(always)]
    pub(super) fn take_due(&mut self, now: Cycle) -> u64 {
        let mut due = 0;
        let mut take = |wheel: &mut Self, cycle: Cycle| {
            due |= std::mem::take(&mut wheel.spokes[(cycle.0 % SPOKES) as usize]);
            wheel.occupied &= !(1 << (cycle.0 % SPOKES));
        };
        // The sub-core is nearly always there in the very cycle, so the loop seldom runs.
        while self.first_near() < now {
            take(self, self.first_near());
        }
        take(self, now);
        self.base = now.next();
        if self.first_distant <= now {
            self.first_distant = Cycle::NEVER;
            for warp in bits(std::mem::take(&mut self.distant)) {
                match self.distant_times[warp] {
                    cycle if cycle <= now => due |= 1 << warp,
                    cycle => self.insert(warp, cycle),
                }
            }
        }
        due
    }
}
