//! The network between the SMs and the L2 slices.
//!
//! Every request gets one reply, which also returns the sender's credit: a miss entry or a write entry. Those
//! bound all that an SM has in the network and in the slices' queues. Bandwidth is limited at the ports.

use isa::Atomic;

use crate::global::{LINE_BYTES, LineBytes, SECTOR_BYTES};
use crate::policy::CacheAccess;
use crate::time::{Ticks, Time};
use crate::warp::access::Charge;
use crate::warp::lanes::AtomicLane;

/// A request or, on the way back, its reply.
pub(crate) struct Packet {
    pub arrival: Time,
    pub access: CacheAccess,
    /// The sender's entry for it.
    pub entry: u32,
    pub charge: Charge,
    /// Whether the reply carries the sectors' data.
    pub returns_data: bool,
    /// The operations that the slice's atomic unit must make one after another.
    pub atomic_passes: u8,
    pub payload: Box<Payload>,
}

/// Owned by one side at a time, so that data is never copied on the way.
#[repr(C, align(64))]
pub(crate) struct Payload {
    pub bytes: LineBytes,
    /// Bit `n` is set if a store writes byte `n`.
    pub written: u128,
    pub atomic: Option<Atomic>,
    pub lanes: Vec<AtomicLane>,
}

impl Default for Payload {
    fn default() -> Self {
        Self { bytes: [0; LINE_BYTES], written: 0, atomic: None, lanes: Vec::new() }
    }
}

impl Payload {
    /// Copies a store's bytes into their line.
    #[inline(always)]
    pub(crate) fn write_to(&self, line: &mut LineBytes) {
        if self.written == u128::MAX {
            *line = self.bytes;
            return;
        }
        let mut left = self.written;
        while left != 0 {
            let start = left.trailing_zeros();
            let end = start + (left >> start).trailing_ones();
            line[start as usize..end as usize].copy_from_slice(&self.bytes[start as usize..end as usize]);
            left &= u128::MAX.checked_shl(end).unwrap_or(0);
        }
    }
}

/// A link that moves sectors at a fixed rate, one message after another.
#[derive(Clone, Copy)]
pub(crate) struct Port {
    per_sector: Ticks,
    pub free_at: Time,
}

impl Port {
    /// `period` is the length of the cycle in which it moves `bytes_per_cycle`, in SM cycles.
    pub(crate) fn new(bytes_per_cycle: f64, period: f64) -> Self {
        Self {
            per_sector: Ticks::from_cycles(period * f64::from(SECTOR_BYTES) / bytes_per_cycle),
            free_at: Time(0),
        }
    }

    /// Books the port for a message that is ready at `time`, and gives the time at which it has passed. No two
    /// pass at the same time, which keeps them in order.
    #[inline(always)]
    pub(crate) fn pass(&mut self, time: Time, sectors: u32) -> Time {
        self.free_at = self.free_at.max(time) + self.per_sector.times(sectors).max(Ticks(1));
        self.free_at
    }
}

/// The part of `farthest` that lies between an SM and a slice, both of which are spread evenly along the chip.
#[inline(always)]
pub(super) fn distance(sm: u16, slice: u32, farthest: Ticks) -> Ticks {
    // Steps of the golden ratio spread any number of units evenly. SM 0 stands at a typical place, not at an end.
    let place = |unit: u32| unit.wrapping_mul(0x9e37_79b9).wrapping_add(0x3600_0000);
    Ticks((u64::from(place(sm.into()).abs_diff(place(slice + 1))) * farthest.0) >> 32)
}
