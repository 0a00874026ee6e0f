//! What the hardware's encodings allow in each operand besides a general register.

use isa::compute::Opcode as Arithmetic;
use isa::{AsyncOp, MatrixOp, Op, OperandKind, Pipe, Space};

use crate::builtin::ir::{Block, Instruction, Source, Word};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Slot {
    /// Anything, or it is part of the encoding.
    Free,
    /// An immediate, a constant or a uniform register, but only in one of the instruction's operands.
    Shared,
    /// An immediate.
    Immediate,
    /// The base of a 32-bit address, which may be a uniform register.
    Base,
    /// A matrix descriptor, which may be anything and is best in uniform registers.
    Descriptor,
    /// Nothing else, except zero.
    Register,
}

pub(super) fn slots(instruction: &Instruction) -> smallvec::SmallVec<[Slot; 8]> {
    let Some(op) = instruction.op() else {
        return smallvec::smallvec![Slot::Free; instruction.sources.len()];
    };
    let slot = |(position, kind): (usize, OperandKind)| match (op, kind) {
        (Op::Load(isa::Access { space, .. }) | Op::Store(isa::Access { space, .. }), _)
            if position == 0 && space == Space::Shared =>
        {
            Slot::Base
        }
        (Op::LoadConstant { .. }, _) if position == 0 => Slot::Base,
        (Op::Async(op), _) => asynchronous(op, position, kind),
        (_, OperandKind::Address) if position > 0 => Slot::Free,
        (_, OperandKind::Address) | (Op::Store(_) | Op::Atomic(_), _) => Slot::Register,
        (Op::Matrix(MatrixOp::MultiplyInGroup(..)), OperandKind::Words(2)) if position < 2 => {
            Slot::Descriptor
        }
        (Op::Matrix(op), OperandKind::Words(_)) if op != MatrixOp::Wait => Slot::Register,
        (Op::Texture(_), _) => [Slot::Shared, Slot::Register][position],
        (Op::Compute(compute), OperandKind::Words(count)) => match compute.opcode {
            _ if compute.needs_immediate(position) => Slot::Free,
            _ if compute.pipe() == Pipe::Shuffle && position > 0 => Slot::Immediate,
            _ if !compute.is_pure() || count > 2 => Slot::Register,
            Arithmetic::ShiftLeft | Arithmetic::FunnelLeft | Arithmetic::FunnelRight | Arithmetic::Lea
                if position == 0 =>
            {
                Slot::Register
            }
            Arithmetic::LeaCarry | Arithmetic::LeaHigh if position == 0 => Slot::Register,
            // These stand for a last step of Newton's method, whose operands are in registers already.
            Arithmetic::DivideFinishF32 | Arithmetic::DivideFinishF64 => Slot::Free,
            _ => Slot::Shared,
        },
        _ => Slot::Free,
    };
    op.shape().sources.into_iter().enumerate().map(slot).collect()
}

/// A bulk copy is made for each lane only if it reads general registers.
fn asynchronous(op: AsyncOp, position: usize, kind: OperandKind) -> Slot {
    match (op, kind) {
        (AsyncOp::Copy { .. }, OperandKind::Address) if position.is_multiple_of(3) => Slot::Register,
        (_, OperandKind::Address) if position == 0 => Slot::Base,
        (_, OperandKind::Address | OperandKind::Predicate) => Slot::Free,
        (AsyncOp::Copy { .. } | AsyncOp::Update { .. } | AsyncOp::Wait | AsyncOp::Sleep, _) => {
            Slot::Immediate
        }
        _ => Slot::Register,
    }
}

/// Making a pair of two uniform registers takes copies, which a divergent block cannot have.
pub(super) fn may_be_uniform(block: &Block, source: &Source) -> bool {
    source.words.len() == 1 || !block.may_diverge
}

/// Zero has a register of its own, and an undefined value can use it.
pub(super) fn is_zero(source: &Source) -> bool {
    source.words.iter().all(|word| matches!(word, Word::Immediate(0) | Word::Undefined))
}

/// Whether 32 bits can hold the operand: a word, or the top of a double-precision number.
pub(super) fn is_short_immediate(instruction: &Instruction, source: &Source) -> bool {
    let is_double = matches!(instruction.pipe(), Pipe::Fp64 | Pipe::ConvertWide);
    matches!(source.words[..], [Word::Immediate(_)])
        || is_double && matches!(source.words[..], [Word::ZERO, Word::Immediate(_)])
}
