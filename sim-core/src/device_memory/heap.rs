//! The heap behind the device's `malloc` and `free`.
//!
//! A call is an atomic exchange on the heap's *mailbox* line, which whoever owns that line hands to the allocator.
//! Calls are so served in simulated order, and give the same addresses on any number of threads.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, MutexGuard, PoisonError};

use isa::Atomic;

use crate::device_memory::address::{LINE_BYTES, LineBytes};
use crate::execute::warp::lanes::AtomicLane;
use crate::{Address, GlobalMemory, Line, MemoryError};

/// CUDA's default for `cudaLimitMallocHeapSize`, and the alignment that it promises.
const DEFAULT_BYTES: u64 = 8 << 20;
const ALIGNMENT: u64 = 16;
/// The offsets in the mailbox that take a size to allocate, and a pointer to free.
pub(crate) const MALLOC: u32 = 0;
pub(crate) const FREE: u32 = 8;

pub(crate) struct Heap {
    limit: u64,
    /// Absent until a kernel needs the heap.
    mailbox: Option<Line>,
    /// Only the mailbox's owner takes the lock.
    allocator: Mutex<Allocator>,
}

impl Default for Heap {
    fn default() -> Self {
        Self { limit: DEFAULT_BYTES, mailbox: None, allocator: Mutex::default() }
    }
}

/// Best fit, with neighbouring holes merged.
#[derive(Default)]
struct Allocator {
    /// The size of each allocation and each hole, by its address.
    allocations: BTreeMap<u64, u64>,
    holes: BTreeMap<u64, u64>,
    holes_by_size: BTreeSet<(u64, u64)>,
    bad_free: Option<Address>,
}

impl Allocator {
    fn malloc(&mut self, bytes: u64) -> Option<u64> {
        let bytes = bytes.max(1).checked_next_multiple_of(ALIGNMENT)?;
        let &(size, start) = self.holes_by_size.range((bytes, 0)..).next()?;
        self.take_hole(start);
        self.add_hole(start + bytes, size - bytes);
        self.allocations.insert(start, bytes);
        Some(start)
    }

    fn free(&mut self, address: u64) {
        let Some(bytes) = self.allocations.remove(&address) else {
            self.bad_free = self.bad_free.or((address != 0).then_some(Address(address)));
            return;
        };
        let before = self.holes.range(..address).next_back().filter(|&(start, size)| start + size == address);
        let start = before.map_or(address, |(&start, _)| start);
        let merged = self.take_hole(start) + bytes + self.take_hole(address + bytes);
        self.add_hole(start, merged);
    }

    fn add_hole(&mut self, start: u64, size: u64) {
        if size > 0 {
            self.holes.insert(start, size);
            self.holes_by_size.insert((size, start));
        }
    }

    /// Removes the hole at `start` if there is one, and gives its size.
    fn take_hole(&mut self, start: u64) -> u64 {
        let size = self.holes.remove(&start).unwrap_or(0);
        self.holes_by_size.remove(&(size, start));
        size
    }
}

impl Heap {
    fn allocator(&self) -> MutexGuard<'_, Allocator> {
        self.allocator.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[inline(always)]
    pub(crate) fn is_mailbox(&self, line: Line) -> bool {
        self.mailbox == Some(line)
    }

    /// Serves one lane's call.
    #[cold]
    pub(crate) fn serve(&self, lane: &mut AtomicLane) {
        let (mut allocator, argument) = (self.allocator(), lane.value as u64);
        match lane.offset {
            MALLOC => lane.value = allocator.malloc(argument).unwrap_or(0).into(),
            _ => allocator.free(argument),
        }
    }

    /// The first pointer since the last call that `free` was given and `malloc` was not the source of.
    pub(crate) fn take_bad_free(&self) -> Option<Address> {
        self.allocator().bad_free.take()
    }

    /// Carries out an atomic instruction's lanes on a line, which may be the mailbox.
    #[inline(always)]
    pub(crate) fn apply(&self, atomic: Atomic, lanes: &mut [AtomicLane], line: Line, bytes: &mut LineBytes) {
        match self.is_mailbox(line) {
            true => lanes.iter_mut().for_each(|lane| self.serve(lane)),
            false => lanes.iter_mut().for_each(|lane| lane.apply(atomic, bytes)),
        }
    }
}

impl GlobalMemory {
    /// The size of the heap that the device's `malloc` draws on.
    pub fn heap_limit(&self) -> u64 {
        self.heap.limit
    }

    /// Sets that size, and says whether it could: as in CUDA, it is fixed once a kernel has used the heap.
    pub fn set_heap_limit(&mut self, bytes: u64) -> bool {
        let is_unused = self.heap.mailbox.is_none();
        if is_unused {
            self.heap.limit = bytes;
        }
        is_unused
    }

    /// The mailbox's address. The first call makes the heap.
    pub(crate) fn open_heap(&mut self) -> Result<Address, MemoryError> {
        if let Some(mailbox) = self.heap.mailbox {
            return Ok(mailbox.address());
        }
        let start = self.allocate("the heap of the device's `malloc`", self.heap.limit)?;
        let mailbox = self.allocate("the heap's bookkeeping", LINE_BYTES as u64)?;
        self.heap.allocator().add_hole(start.0, self.heap.limit);
        self.heap.mailbox = Some(Line::holding(mailbox));
        Ok(mailbox)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn freed_neighbours_merge_and_a_second_free_is_noted() {
        let mut heap = Allocator::default();
        heap.add_hole(0x100, 64);
        assert_eq!(
            [1, 16, 17, 1].map(|bytes| heap.malloc(bytes)),
            [Some(0x100), Some(0x110), Some(0x120), None]
        );
        [0x100, 0x120, 0].into_iter().for_each(|address| heap.free(address));
        assert_eq!((heap.malloc(48), heap.malloc(u64::MAX), heap.bad_free), (None, None, None));
        heap.free(0x110);
        heap.free(0x110);
        assert_eq!((heap.malloc(64), heap.bad_free), (Some(0x100), Some(Address(0x110))));
    }
}
