//! The request coalescer in front of a slice, which lets reads of the same data from several SMs share one answer.

use crate::support::host::prefetch;
use crate::support::time::Time;
use crate::{Line, Sectors};

const ENTRIES: usize = 64;

#[derive(Clone, Copy, Default)]
struct Read {
    /// When the slice has served it, and until when others can join it.
    served: Time,
    open_until: Time,
    line: Line,
    sectors: Sectors,
    room: u8,
}

/// The latest reads, by a hash of their lines.
pub(super) struct Coalescer([Read; ENTRIES]);

impl Coalescer {
    pub(super) fn new() -> Self {
        Self([Read::default(); ENTRIES])
    }

    #[inline(always)]
    fn index(line: Line) -> usize {
        (line.0.wrapping_mul(0x9e37_79b9) >> (32 - ENTRIES.ilog2())) as usize
    }

    #[inline(always)]
    pub(super) fn prefetch(&self, line: Line) {
        prefetch(&raw const self.0[Self::index(line)]);
    }

    /// Joins a read in flight that covers these sectors, if there is one, and gives the time at which that is served.
    #[inline(always)]
    pub(super) fn join(&mut self, line: Line, sectors: Sectors, now: Time) -> Option<Time> {
        let read = &mut self.0[Self::index(line)];
        let fits = (read.line == line)
            & (read.room > 0)
            & (read.open_until > now)
            & (sectors & !read.sectors).is_empty();
        read.room -= u8::from(fits);
        fits.then_some(read.served)
    }

    /// Lets `room` further reads join this one.
    #[inline(always)]
    pub(super) fn open(&mut self, line: Line, sectors: Sectors, [served, open_until]: [Time; 2], room: u8) {
        self.0[Self::index(line)] = Read { served, open_until, line, sectors, room };
    }
}
