//! The short way to carry out an access whose lanes all stay within shared memory or within one buffer.

use isa::{LaneMask, Row, Space, abi};

use super::Warp;
use super::lanes::{is_zero_in, try_load};
use crate::device_memory::address::LineBytes;
use crate::execute::block::Block;
use crate::execute::decode::MemoryOp;
use crate::launch::grid::Grid;
use crate::support::host::{prefetch, vectorised};
use crate::{AccessKind, Address, GlobalMemory, Line};

impl Warp {
    /// Carries out an access at once, or else does nothing and gives false: for any other, and any that faults.
    #[inline(always)]
    pub(crate) fn access_directly(
        &mut self,
        op: &MemoryOp,
        lanes: LaneMask,
        (grid, block, memory): (&Grid, &mut Block, &mut GlobalMemory),
    ) -> bool {
        let ((low, high), uniform) = (self.address_rows(&op.address), self.uniform_address(&op.address));
        let (bytes, shift) = if op.space == Space::Shared && op.tiles.is_none() {
            let start = block.shared_base() + abi::SHARED_START;
            (&mut block.shared[..], (uniform as u32).wrapping_sub(start))
        } else {
            // Lanes whose registers differ only in their low 31 bits are so near that no offset can wrap around.
            let (first_low, first_high) = (low.0[lanes.first()], high.0[lanes.first()]);
            if !is_zero_in(lanes, |lane| (high.0[lane] ^ first_high) | (low.0[lane] ^ first_low) >> 31) {
                return false;
            }
            let address = Address(u64::from(first_high) << 32 | u64::from(first_low)).offset(uniform);
            let (bytes, at) = bytes_around(op, address, block, memory);
            (bytes, at.wrapping_sub(first_low))
        };
        let offsets = Row::from_fn(|lane| low.0[lane].wrapping_add(shift));
        if let (AccessKind::Load, Some(row)) = (op.kind, op.destination)
            && try_load(&mut self.rows[row.into()..], bytes, &offsets, lanes, op.width)
        {
            return true;
        }
        transfer_if_inside(self, op, grid, bytes, &offsets, lanes)
    }
}

/// The bytes that a global or generic address is among, if they can be reached directly; and its offset in them.
#[inline(always)]
fn bytes_around<'a>(
    op: &MemoryOp,
    address: Address,
    block: &'a mut Block,
    memory: &'a mut GlobalMemory,
) -> (&'a mut [u8], u32) {
    let shared = address.0.wrapping_sub(abi::SHARED_WINDOW + u64::from(block.shared_base()));
    if op.space == Space::Generic && shared < abi::WINDOW_BYTES {
        return (&mut block.shared, (shared as u32).wrapping_sub(abi::SHARED_START));
    }
    let is_heap_call = op.kind == AccessKind::Atomic && memory.heap.is_mailbox(Line::holding(address));
    if op.space == Space::Local || op.texture.is_some() || op.tiles.is_some() || is_heap_call {
        return (&mut [], 0);
    }
    let (bytes, at) = memory.piece_around(address);
    // The next warp or the next block most often goes on where this one ends.
    prefetch(bytes.as_ptr().wrapping_add(at as usize).cast::<LineBytes>().wrapping_add(2));
    (bytes, at)
}

vectorised! {
    fn transfer_if_inside(warp: &mut Warp, op: &MemoryOp, grid: &Grid, bytes: &mut [u8], offsets: &Row, lanes: LaneMask) -> bool {
        let Some(last) = (bytes.len() as u32).checked_sub(op.width.bytes()) else { return false };
        let misalignment = op.width.bytes() - 1;
        let is_inside = is_zero_in(lanes, |lane| (offsets.0[lane].max(last) ^ last) | offsets.0[lane] & misalignment);
        if is_inside {
            warp.transfer(op, grid, bytes, offsets, lanes);
        }
        is_inside
    }
}
