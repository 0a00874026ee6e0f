//! The network between the SMs and the L2 slices.
//!
//! Every request gets one reply, which also returns the sender's credit: a miss entry or a write entry. Those
//! bound all that an SM has in the network and in the slices' queues. Bandwidth is limited at the ports.

use isa::Atomic;

use crate::Cycle;
use crate::device_memory::address::{LineBytes, SECTOR_BYTES};
use crate::execute::warp::access::Charge;
use crate::execute::warp::lanes::AtomicLane;
use crate::policy::CacheAccess;
use crate::support::time::{Ticks, Time};

/// The sender's entry for a request.
#[derive(Clone, Copy, Default)]
pub(crate) struct Ticket {
    pub number: u32,
    pub sm: u16,
    /// Whether the reply carries data, so that this is a miss entry and not a write entry.
    pub returns_data: bool,
    /// Whether it is a read of the copy unit's, which shares no other SM's answer.
    pub is_bulk: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Request {
    /// When it left L1's tag stage. This orders all accesses to a line.
    pub sent: Cycle,
    /// Its time at the SM's port.
    pub delay: Ticks,
    pub access: CacheAccess,
    pub ticket: Ticket,
    pub charge: Charge,
    /// Its length on the crossbar, in sectors.
    pub flits: u8,
    pub body: Body,
}

#[derive(Clone, Copy)]
pub(crate) enum Body {
    Read,
    /// Its sectors are in [`Requests::sectors`], from `first` on.
    Write {
        first: u32,
    },
    /// Its lanes are in [`Requests::lanes`].
    Atomic {
        atomic: Atomic,
        first: u32,
        lanes: u8,
        work: AtomicWork,
    },
}

/// The operations that a slice's atomic unit must make, each on one sector.
#[derive(Clone, Copy, Default)]
pub(crate) struct AtomicWork {
    pub passes: u8,
    /// The most of them that depend on each other.
    pub depth: u8,
}

/// What a store writes to one sector.
#[derive(Clone, Copy)]
pub(crate) struct SectorWrite {
    pub bytes: [u8; SECTOR_BYTES as usize],
    /// Bit `n` is set if it writes byte `n`.
    pub mask: u32,
}

impl SectorWrite {
    #[inline(always)]
    pub(crate) fn apply(&self, line: &mut LineBytes, sector: usize) {
        let to = &mut line.as_chunks_mut::<{ SECTOR_BYTES as usize }>().0[sector % 4];
        if self.mask == u32::MAX {
            *to = self.bytes;
            return;
        }
        for (k, (to, from)) in
            to.as_chunks_mut::<8>().0.iter_mut().zip(self.bytes.as_chunks::<8>().0).enumerate()
        {
            // Spreads eight bits over eight bytes.
            let bits =
                (u64::from((self.mask >> (8 * k)) as u8) * 0x0101_0101_0101_0101) & 0x8040_2010_0804_0201;
            let mask = ((bits + 0x7f7f_7f7f_7f7f_7f7f) >> 7 & 0x0101_0101_0101_0101) * 0xff;
            *to = (u64::from_le_bytes(*to) & !mask | u64::from_le_bytes(*from) & mask).to_le_bytes();
        }
    }
}

/// What a group of SMs sent in a window.
#[derive(Default)]
pub(crate) struct Requests {
    /// For each shard, in order of SM and then of sending.
    pub to: Vec<Vec<Request>>,
    pub sectors: Vec<SectorWrite>,
    pub lanes: Vec<AtomicLane>,
}

impl Requests {
    pub(crate) fn new(shards: usize) -> Self {
        Self { to: vec![Vec::new(); shards], ..Self::default() }
    }

    pub(crate) fn clear(&mut self) {
        self.to.iter_mut().for_each(Vec::clear);
        self.sectors.clear();
        self.lanes.clear();
    }
}

/// What a shard has for some SMs, or what one SM has been sent.
///
/// A reply is posted as soon as its time is known, which is well before that time. Most loads are sent no bytes: their
/// SM reads the line itself before the shards run again.
#[derive(Clone, Default)]
pub(crate) struct Replies {
    pub arrivals: Vec<(Ticket, Cycle)>,
    /// The bytes for loads whose line may have been written since.
    pub lines: Vec<(Ticket, LineBytes)>,
    pub results: Vec<(Ticket, AtomicLane)>,
}

impl Replies {
    #[inline(always)]
    pub(crate) fn clear(&mut self) {
        self.arrivals.clear();
        self.lines.clear();
        self.results.clear();
    }
}

/// A link that moves sectors at a fixed rate, one message after another.
#[derive(Clone, Copy)]
pub(crate) struct Port {
    pub per_sector: Ticks,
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

    /// Books the port for a message that is ready at `time`, and gives the time at which it has passed.
    #[inline(always)]
    pub(crate) fn pass(&mut self, time: Time, sectors: u32) -> Time {
        self.free_at = self.free_at.max(time) + self.per_sector.times(sectors);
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
