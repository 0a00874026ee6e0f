//! Accesses to the memories that no other SM can change: shared, local and constant.

use isa::{LaneMask, Location, Row, Width, abi};

use super::Warp;
use super::access::{Footprint, bad_address, check_range};
use super::lanes::{blend, gather};
use crate::execute::block::Block;
use crate::execute::decode::{MemoryOp, OtherOp};
use crate::fault::LaneFault;
use crate::launch::grid::Grid;
use crate::{AccessKind, Address, AddressProblem, Buffer, FaultKind, MemorySpace};

/// The row of a warp's stack that holds the word at a local address.
#[inline(always)]
pub(crate) fn stack_row(address: u32) -> usize {
    (abi::STACK_TOP - 1 - address) as usize / 4
}

impl Warp {
    #[inline(always)]
    pub(super) fn access_shared(
        &mut self,
        op: &MemoryOp,
        grid: &Grid,
        block: &mut Block,
        footprint: &mut Footprint,
    ) -> Result<(), LaneFault> {
        let Footprint { low, offsets, shared: lanes, .. } = footprint;
        let bad = *lanes & check_range(offsets, low, abi::SHARED_START, grid.shared_bytes, op.width);
        if !bad.is_empty() {
            let address = low.0[bad.first()].into();
            let nearest = Some(nearest_shared(grid, address));
            return Err(bad_address(bad.first(), MemorySpace::Shared, (op.kind, op.width), address, nearest));
        }
        self.transfer(op, grid, &mut block.shared, offsets, *lanes);
        Ok(())
    }

    #[inline(always)]
    pub(super) fn access_local(
        &mut self,
        op: &MemoryOp,
        grid: &Grid,
        footprint: &mut Footprint,
    ) -> Result<(), LaneFault> {
        let Footprint { low, offsets, local: lanes, .. } = footprint;
        let bad =
            *lanes & check_range(offsets, low, abi::STACK_TOP - grid.stack_bytes, grid.stack_bytes, op.width);
        if !bad.is_empty() {
            return Err(bad_local(op, grid, bad.first(), low.0[bad.first()]));
        }
        // Spills and most arrays have the whole warp at one address, which is whole rows of the stack.
        let mut left = *lanes;
        while !left.is_empty() {
            let address = low.0[left.first()];
            let together = left & LaneMask::from_fn(|lane| low.0[lane] == address);
            self.access_stack(op, grid, address, together);
            left &= !together;
        }
        Ok(())
    }

    #[inline(always)]
    fn access_stack(&mut self, op: &MemoryOp, grid: &Grid, address: u32, lanes: LaneMask) {
        let (first, words) = (stack_row(address), usize::from(op.width.words()));
        if self.stack.len() <= first {
            self.stack.resize(first + 1, Row::default());
        }
        match (op.kind, op.destination) {
            (AccessKind::Load, Some(row)) if op.width.bytes() >= 4 => {
                for k in 0..words {
                    blend(&mut self.rows[usize::from(row) + k], &self.stack[first - k], lanes);
                }
            }
            (AccessKind::Store, _) if op.width.bytes() >= 4 => {
                for k in 0..words {
                    let value = self.operand(grid, op.data[0])[k];
                    blend(&mut self.stack[first - k], &value, lanes);
                }
            }
            _ => self.access_stack_by_lane(op, grid, address, lanes),
        }
    }

    /// For parts of words, and atomics.
    fn access_stack_by_lane(&mut self, op: &MemoryOp, grid: &Grid, address: u32, lanes: LaneMask) {
        let (first, words) = (stack_row(address), usize::from(op.width.words()));
        for lane in lanes.lanes() {
            let mut bytes = [[0; 4]; 4];
            (0..words).for_each(|k| bytes[k] = self.stack[first - k].0[lane].to_le_bytes());
            self.transfer(op, grid, bytes.as_flattened_mut(), &Row::splat(address % 4), LaneMask::lane(lane));
            (0..words).for_each(|k| self.stack[first - k].0[lane] = u32::from_le_bytes(bytes[k]));
        }
    }

    /// Each lane's offset in the bank, for an indexed constant load.
    #[inline(always)]
    pub(crate) fn constant_offsets(&self, instruction: &OtherOp) -> Row {
        let offset = self.uniform_address(&instruction.address) as u32;
        match instruction.address.per_lane {
            Some((row, _)) => Row(self.rows[usize::from(row)].0.map(|base| base.wrapping_add(offset))),
            None => Row::splat(offset),
        }
    }

    /// Carries out a constant load if it is like most: of whole words, the same in every lane.
    #[inline(always)]
    pub(crate) fn load_parameter(
        &mut self,
        instruction: &OtherOp,
        bank: &[u8],
        width: Width,
        written: LaneMask,
    ) -> bool {
        let offset = self.uniform_address(&instruction.address) as u32;
        if instruction.address.per_lane.is_none()
            && offset & (width.bytes() - 1) == 0
            && let Some(value) = bank.get(offset as usize..offset as usize + width.bytes() as usize)
            && let (words @ [_, ..], _) = value.as_chunks()
        {
            for (k, word) in words.iter().enumerate() {
                self.write(instruction.destinations[0], k, &Row::splat(u32::from_le_bytes(*word)), written);
            }
            return true;
        }
        false
    }

    #[inline(always)]
    pub(super) fn load_constant(
        &mut self,
        instruction: &OtherOp,
        bank: u8,
        width: Width,
        lanes: LaneMask,
        written: LaneMask,
        grid: &Grid,
    ) -> Result<(), LaneFault> {
        let (bytes, destination) = (grid.banks.bytes(bank), instruction.destinations[0]);
        if self.load_parameter(instruction, bytes, width, written) {
            return Ok(());
        }
        let (addresses, mut offsets) = (self.constant_offsets(instruction), Row::default());
        let bad = lanes & check_range(&mut offsets, &addresses, 0, bytes.len() as u32, width);
        if !bad.is_empty() {
            let address = addresses.0[bad.first()].into();
            let nearest = Some(nearest_constant(grid, bank, address));
            return Err(bad_address(
                bad.first(),
                MemorySpace::Constant,
                (AccessKind::Load, width),
                address,
                nearest,
            ));
        }
        if let Location::Row(row) = destination {
            let offsets = if written == lanes { offsets } else { Row::splat(offsets.0[lanes.first()]) };
            gather(&mut self.rows[row as usize..], bytes, &offsets, written, width);
        }
        Ok(())
    }

    /// The byte that a lane sees at a generic address, for the runtime's services.
    pub(super) fn peek(
        &self,
        lane: usize,
        address: u64,
        around: &super::control::Surroundings<'_>,
    ) -> Option<u8> {
        let within = |window| Some(address.wrapping_sub(window)).filter(|&offset| offset < abi::WINDOW_BYTES);
        if let Some(shared) = within(abi::SHARED_WINDOW + u64::from(around.block.shared_base())) {
            around.block.shared.get(shared.checked_sub(abi::SHARED_START.into())? as usize).copied()
        } else if let Some(local) = within(abi::LOCAL_WINDOW).filter(|&local| local < abi::STACK_TOP.into()) {
            let word = self.stack.get(stack_row(local as u32)).map_or(0, |row| row.0[lane]);
            Some(word.to_le_bytes()[local as usize % 4])
        } else {
            let mut byte = [0];
            around.memory.read(Address(address), &mut byte).ok().map(|()| byte[0])
        }
    }
}

/// The closest of `candidates` to an address that may lie in none.
fn closest(candidates: impl Iterator<Item = Buffer>, address: u64) -> Option<Buffer> {
    // A negative index wraps around in 32 bits.
    let address = address as i32 as i64;
    candidates.min_by_key(|buffer| {
        let (start, end) = (buffer.address.0 as i64, (buffer.address.0 + buffer.bytes) as i64);
        (start - address).max(address + 1 - end).max(0)
    })
}

fn buffer(name: String, start: u32, bytes: u64) -> Buffer {
    Buffer { name, address: Address(start.into()), bytes }
}

#[cold]
pub(crate) fn nearest_shared(grid: &Grid, address: u64) -> Buffer {
    let kernel = grid.kernel();
    let named = kernel.shared_variables.iter().filter(|variable| !variable.addresses.is_empty());
    let named = named.map(|v| buffer(format!("`{}`", v.name), v.addresses.start, v.addresses.len() as u64));
    let (start, bytes) = (abi::SHARED_START + kernel.shared_bytes, grid.launch.shared_bytes.into());
    let dynamic = buffer("the dynamic shared memory that `--shared-bytes` gives".to_owned(), start, bytes);
    let whole =
        || buffer("the block's shared memory".to_owned(), abi::SHARED_START, grid.shared_bytes.into());
    let is_all_dynamic = kernel.shared_bytes == 0;
    closest(named.chain((bytes > 0 || is_all_dynamic).then_some(dynamic)), address).unwrap_or_else(whole)
}

#[cold]
fn nearest_constant(grid: &Grid, bank: u8, address: u64) -> Buffer {
    let variables = grid.program.variables.iter().filter(|_| bank == abi::USER_BANK);
    let named = variables.filter_map(|v| Some(buffer(format!("`{}`", v.name), v.constant_offset?, v.bytes)));
    let whole = || buffer(format!("constant bank {bank}"), 0, grid.banks.bytes(bank).len() as u64);
    closest(named, address).unwrap_or_else(whole)
}

#[cold]
fn bad_local(op: &MemoryOp, grid: &Grid, lane: usize, address: u32) -> LaneFault {
    let bottom = abi::STACK_TOP - grid.stack_bytes;
    let stack = buffer("the thread's local memory".to_owned(), bottom, grid.stack_bytes.into());
    let mut fault = bad_address(lane, MemorySpace::Local, (op.kind, op.width), address.into(), Some(stack));
    if let FaultKind::Address(bad) = &mut fault.1
        && (grid.kernel().dynamic_stack && address < bottom
            || grid.kernel().alloca_area && address >= abi::STACK_TOP)
    {
        bad.problem = AddressProblem::StackOverflow;
    }
    fault
}
