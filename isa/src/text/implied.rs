//! What a kernel is given where its text does not say. Printing leaves out what parsing would work out so.

use crate::abi::{BLOCK_BARRIERS, SHARED_START};
use crate::{Instruction, Op, Region, RegisterFile, Value};

/// The block barriers that the code needs.
pub(super) fn barriers(code: &[Instruction]) -> u32 {
    let barriers = code.iter().filter(|instruction| matches!(instruction.op, Op::Barrier(_)));
    let needed = barriers.filter_map(|barrier| barrier.sources.first()).map(|number| match number.value {
        Value::Immediate(number) => number.saturating_add(1).min(BLOCK_BARRIERS as u64) as u32,
        _ => BLOCK_BARRIERS as u32,
    });
    needed.max().unwrap_or(0)
}

/// The static shared memory that these variables need.
pub(super) fn shared_bytes(variables: &[Region]) -> u32 {
    variables.iter().map(|region| region.addresses.end.saturating_sub(SHARED_START)).max().unwrap_or(0)
}

/// The general registers that the code names.
pub(super) fn registers(code: &[Instruction]) -> u32 {
    let registers = code.iter().flat_map(|instruction| instruction.reads().chain(instruction.writes()));
    let general = registers.filter(|register| register.file == RegisterFile::General);
    let needed = general.map(|register| u32::from(register.index) + u32::from(register.count)).max();
    needed.unwrap_or(1).min(RegisterFile::General.size().into())
}
