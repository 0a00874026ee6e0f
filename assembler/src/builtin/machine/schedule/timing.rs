//! What the scheduler assumes of the pipes. Like ptxas, it knows the architecture and not the config.

use isa::compute::Opcode as Arithmetic;
use isa::{Pipe, Target};

use crate::builtin::ir::{Condition, Instruction, Opcode, Reg};

/// How much later a predicate can guard an instruction than be its operand.
const GUARD_DELAY: u32 = 9;
/// The cycles from one matrix product of the usual size to the next.
pub(super) const TENSOR_INTERVAL: u32 = 6;

/// The cycles from `producer` until an instruction with this guard can read `reg`, one of its results.
pub(super) fn latency(producer: &Instruction, reg: Reg, guard: Option<Condition>, target: &Target) -> u32 {
    let is_guard = guard.is_some_and(|guard| guard.predicate == reg.into());
    target.nominal_latency(producer.pipe()) + if is_guard { GUARD_DELAY } else { 0 }
}

/// Hardware that several pipes share, and that takes less than an instruction a cycle.
#[derive(Clone, Copy, strum::EnumCount)]
pub(super) enum Unit {
    Alu,
    Multiplier,
    Double,
    Tensor,
    Special,
    Memory,
}

/// The unit that an instruction occupies, and for how many cycles. `None` if there is always one free.
pub(super) fn occupies(instruction: &Instruction) -> Option<(Unit, u32)> {
    // These are spread over two units later.
    if instruction.opcode == Opcode::Copy || instruction.is(Arithmetic::Add) {
        return None;
    }
    match instruction.pipe() {
        Pipe::Alu | Pipe::ConvertFast => Some((Unit::Alu, 2)),
        Pipe::IntAdd | Pipe::IntMul => Some((Unit::Multiplier, 2)),
        Pipe::IntMulWide => Some((Unit::Multiplier, 4)),
        Pipe::Fp64 => Some((Unit::Double, 2)),
        Pipe::Tensor => Some((Unit::Tensor, TENSOR_INTERVAL)),
        Pipe::Special | Pipe::Convert | Pipe::ConvertWide | Pipe::BitCount => Some((Unit::Special, 8)),
        Pipe::Shared | Pipe::Shuffle | Pipe::Global => Some((Unit::Memory, 2)),
        _ => None,
    }
}
