//! `cp.async`: each lane copies one element from global to shared memory.

use isa::{LaneMask, Row, Width, abi};

use super::delivery::SharedPlace;
use super::{AsyncEvent, Completion, CopyPart, Execution};
use crate::device_memory::address::LINE_BYTES;
use crate::device_memory::global::BufferSet;
use crate::execute::warp::access::{Footprint, bad_address, coalesce};
use crate::execute::warp::lanes::scatter;
use crate::fault::LaneFault;
use crate::{AccessKind, Address, GlobalMemory, MemorySpace};

/// Where a warp's elements go.
pub(crate) struct ThreadCopy {
    pub width: Width,
    pub lanes: LaneMask,
    /// Each lane's offset in shared memory.
    pub offsets: Row,
    /// The bytes that each lane reads, and the lanes in which that is not all.
    sizes: Row,
    short: LaneMask,
}

impl ThreadCopy {
    /// Writes the elements, which a load of the footprint has put in `rows`.
    pub(crate) fn land(&self, shared: &mut [u8], rows: &[Row]) {
        scatter(shared, rows, &self.offsets, self.lanes, self.width);
        self.fill(shared);
    }

    /// Carries the copy out at once.
    pub(crate) fn carry_out(&self, shared: &mut [u8], memory: &GlobalMemory, footprint: &Footprint) {
        let size = self.width.bytes() as usize;
        for access in &footprint.lines {
            let Some(line) = memory.line(access.line) else { continue };
            for lane in access.lanes.lanes() {
                let element = &line[footprint.offsets.0[lane] as usize..][..size];
                shared[self.offsets.0[lane] as usize..][..size].copy_from_slice(element);
            }
        }
        self.fill(shared);
    }

    fn fill(&self, shared: &mut [u8]) {
        for lane in self.short.lanes() {
            let element = &mut shared[self.offsets.0[lane] as usize..][..self.width.bytes() as usize];
            element[self.sizes.0[lane] as usize..].fill(0);
        }
    }

    fn parts(&self, footprint: &Footprint, rank: u8) -> Vec<CopyPart> {
        let of_lane = |lane: usize| {
            let (read, to) =
                (self.sizes.0[lane], u64::from(SharedPlace { rank, offset: self.offsets.0[lane] }.address()));
            let from = (MemorySpace::Global, footprint.address(MemorySpace::Global, lane));
            let part = |from, skipped: u32, bytes| CopyPart {
                lane,
                from,
                to: (MemorySpace::Shared, to + u64::from(skipped)),
                bytes,
            };
            [part(Some(from), 0, read), part(None, read, self.width.bytes() - read)]
        };
        self.lanes.lanes().flat_map(of_lane).filter(|part| part.bytes > 0).collect()
    }
}

impl Execution<'_> {
    pub(super) fn thread_copy(
        &mut self,
        width: Width,
        is_clipped: bool,
    ) -> Result<Box<ThreadCopy>, LaneFault> {
        let (size, lanes, addresses) = (width.bytes(), self.lanes, self.shared_addresses());
        let offsets = Row::from_fn(|lane| {
            (addresses.0[lane] % abi::WINDOW_BYTES as u32).wrapping_sub(abi::SHARED_START)
        });
        let room = (self.grid.shared_bytes + 1).saturating_sub(size);
        let suspects =
            LaneMask::from_fn(|lane| (offsets.0[lane] >= room) | (offsets.0[lane] & (size - 1) != 0));
        for lane in (lanes & suspects).lanes() {
            self.own_place(lane, ("the destination", AccessKind::Store), addresses.0[lane], [size; 2])?;
        }

        self.warp.addresses(&self.instruction.global_address, self.footprint);
        let (asked, reads) =
            (self.rows(6)[0], self.instruction.operands.condition.lanes(&self.warp.predicates));
        if let Some(lane) = (lanes & reads & LaneMask::from_fn(|lane| asked.0[lane] > size)).lanes().next() {
            return Err(
                self.fault(lane, format!("it is to read {} bytes of an element of {size}", asked.0[lane]))
            );
        }
        let (low, clipping) = (self.footprint.low, if is_clipped { size - 1 } else { 0 });
        let sizes = Row::from_fn(|lane| {
            asked.0[lane].saturating_sub(low.0[lane] & clipping) * u32::from(reads.contains(lane))
        });
        self.footprint.low = Row::from_fn(|lane| low.0[lane] & !clipping);
        self.list_source_lines(width, &sizes)?;

        let short = lanes & LaneMask::from_fn(|lane| sizes.0[lane] < size);
        let copy = Box::new(ThreadCopy { width, lanes, offsets, sizes, short });
        if let Some(listener) = &mut self.listener {
            let parts = copy.parts(self.footprint, self.block.rank);
            listener(
                lanes,
                AsyncEvent::Copy {
                    parts,
                    block: self.block.number,
                    is_reduction: false,
                    completion: Completion::Group,
                },
            );
        }
        Ok(copy)
    }

    /// Only the bytes that are read must exist.
    fn list_source_lines(&mut self, width: Width, sizes: &Row) -> Result<(), LaneFault> {
        let (footprint, memory) = (&mut *self.footprint, self.memory);
        footprint.global = self.lanes & LaneMask::from_fn(|lane| sizes.0[lane] > 0);
        (footprint.shared, footprint.local) = (LaneMask::NONE, LaneMask::NONE);
        footprint.lines.clear();
        footprint.buffers = BufferSet::NONE;
        let mut bad = coalesce(footprint, width);
        for access in &footprint.lines {
            footprint.buffers = footprint.buffers.with(memory.buffer_of(access.line));
            let mapped = memory.mapped_from(access.line);
            if mapped < LINE_BYTES {
                let is_past =
                    |lane: usize| footprint.offsets.0[lane].saturating_add(sizes.0[lane]) as usize > mapped;
                bad |= access.lanes & LaneMask::from_fn(is_past);
            }
        }
        let Some(lane) = bad.lanes().next() else { return Ok(()) };
        let address = footprint.address(MemorySpace::Global, lane);
        let nearest = memory.nearest(Address(address)).cloned();
        let (_, problem) =
            *bad_address(lane, MemorySpace::Global, (AccessKind::Load, width), address, nearest);
        Err(self.fault(lane, problem.to_string()))
    }
}
