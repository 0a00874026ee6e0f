//! Looking into a GPU that has been paused.

use isa::{Register, Row, Value, abi};

use crate::execute::block::Block;
use crate::execute::warp::Warp;
use crate::execute::warp::private::stack_row;
use crate::launch::grid::Grid;
use crate::{Actor, WarpPath};

/// A warp of a block that is on an SM.
#[derive(Clone)]
pub struct ResidentWarp<'a> {
    /// Who it is.
    pub actor: Actor,
    /// Whether none of its accesses is on its way, so that every register holds what it should.
    pub is_settled: bool,
    pub(crate) grid: &'a Grid,
    pub(crate) block: &'a Block,
    pub(crate) warp: &'a Warp,
}

impl ResidentWarp<'_> {
    /// Where its lanes are. Those that run come first, and a warp that has exited has none.
    pub fn paths(&self) -> Vec<WarpPath> {
        self.warp.describe(self.grid, self.block)
    }

    /// Each word of a machine register. A predicate is 0 or 1 in each lane.
    pub fn register(&self, register: Register) -> Vec<Row> {
        (0..register.count.into()).map(|k| self.warp.value(self.grid, Value::Register(register), k)).collect()
    }

    /// The byte at an address of its block's shared memory.
    pub fn shared_byte(&self, address: u64) -> Option<u8> {
        self.block.shared.get(usize::try_from(address.checked_sub(abi::SHARED_START.into())?).ok()?).copied()
    }

    /// The byte at an address of a lane's local memory.
    pub fn local_byte(&self, lane: usize, address: u64) -> Option<u8> {
        let stack = abi::STACK_TOP - self.grid.stack_bytes..abi::STACK_TOP;
        let address = u32::try_from(address).ok().filter(|address| stack.contains(address))?;
        let word = self.warp.stack.get(stack_row(address)).map_or(Some(&0), |row| row.0.get(lane))?;
        Some(word.to_le_bytes()[address as usize % 4])
    }
}
