//! The buffers whose bytes L1 holds.
//!
//! Until something writes to a buffer, no copy of it can be stale. So L1 keeps only tags for it, and a load from it takes
//! its data from global memory at issue, which spares the host most of its copying. An SM that is about to write a
//! buffer starts to hold it, and all others do before the write reaches memory. They then copy what L1 would have had,
//! and loads in flight take the bytes that come as usual. No kernel can tell.

use isa::{LaneMask, Row};

use crate::GlobalMemory;
use crate::device_memory::address::LineBytes;
use crate::device_memory::global::BufferSet;
use crate::execute::decode::MemoryOp;
use crate::execute::warp::access::Footprint;
use crate::execute::warp::lanes::{gather, is_zero_in, try_load};
use crate::sm::{Context, SlotId, Sm};
use crate::support::host::prefetch;
use crate::{AccessKind, Address, Line};

impl Sm {
    /// Starts to hold the bytes of these buffers.
    #[inline(always)]
    pub(crate) fn hold(&mut self, buffers: BufferSet, memory: &GlobalMemory) {
        let new = buffers.without(self.held);
        if !new.is_empty() {
            self.held = self.held.with(new);
            self.l1.copy_lines(|line| memory.line(line).filter(|_| memory.buffer_of(line).meets(new)));
        }
    }

    /// Likewise, and has the other SMs do so before the shards next run.
    #[inline(always)]
    pub(in crate::sm) fn hold_everywhere(&mut self, buffers: BufferSet, context: &mut Context<'_>) {
        context.outbox.held = context.outbox.held.with(buffers);
        self.hold(buffers, context.world.memory);
    }

    /// The bytes of a line whose buffer is not held, and for which so no reply will bring any.
    pub(in crate::sm) fn unheld_line<'a>(
        &self,
        line: Line,
        memory: &'a GlobalMemory,
    ) -> Option<&'a LineBytes> {
        memory.line(line).filter(|_| !memory.buffer_of(line).meets(self.held))
    }

    /// Empties L1, when no launch is in flight.
    pub(crate) fn hold_nothing(&mut self) {
        self.held = BufferSet::NONE;
        self.l1.invalidate();
    }

    /// Carries out the load whose footprint is in the outbox if its buffer is not held, and gives that buffer. For any
    /// other access, it holds the buffers.
    #[inline(always)]
    pub(super) fn load_or_hold(&mut self, id: SlotId, op: &MemoryOp, context: &mut Context<'_>) -> BufferSet {
        let (footprint, memory) = (&context.outbox.footprint, context.world.memory);
        let buffers = footprint.buffers;
        if buffers.without(self.held).is_empty() {
            return BufferSet::NONE;
        }
        if op.kind != AccessKind::Load || !buffers.is_one() {
            self.hold_everywhere(buffers, context);
            return BufferSet::NONE;
        }
        if let Some(row) = op.destination {
            load(&mut self.slots[id.index()].warp.rows[row.into()..], op, footprint, memory);
        }
        buffers
    }
}

#[inline(always)]
fn load(rows: &mut [Row], op: &MemoryOp, footprint: &Footprint, memory: &GlobalMemory) {
    let (Footprint { low, high, .. }, lanes): (_, LaneMask) = (footprint, footprint.global);
    let (first_low, first_high) = (low.0[lanes.first()], high.0[lanes.first()]);
    let (bytes, at) = memory.piece(Address(u64::from(first_high) << 32 | u64::from(first_low)));
    // The next warp most often goes on where this one ends.
    prefetch(bytes.as_ptr().wrapping_add(at as usize).cast::<LineBytes>().wrapping_add(2));
    let offsets = Row::from_fn(|lane| low.0[lane].wrapping_add(at.wrapping_sub(first_low)));
    // Addresses that differ only in their low 31 bits are so near that no offset can wrap around.
    let is_near = is_zero_in(lanes, |lane| (high.0[lane] ^ first_high) | (low.0[lane] ^ first_low) >> 31);
    if is_near && try_load(rows, bytes, &offsets, lanes, op.width) {
        return;
    }
    for access in &footprint.lines {
        if let Some(bytes) = memory.line(access.line) {
            gather(rows, bytes, &footprint.offsets, access.lanes, op.width);
        }
    }
}
