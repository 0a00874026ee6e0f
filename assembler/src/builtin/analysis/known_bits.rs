//! The bits of a value that are known to be zero: its alignment, and how large it can be.

use isa::compute::Opcode as Arithmetic;
use isa::{Modifier, Op, SpecialRegister, Width};

use crate::builtin::ir::{Function, Instruction, Source, Word};

/// The stack pointer is a multiple of this.
pub(crate) const FRAME_ALIGNMENT: u32 = 16;

/// Loops are followed this often. A function that needs more learns nothing.
const SWEEPS: usize = 40;

/// The zero bits of a word, given those of each register.
pub(crate) fn zeros_of(word: Word, of_reg: impl Fn(usize) -> u32) -> u32 {
    match word {
        Word::Reg(reg) => of_reg(reg.index()),
        Word::Immediate(bits) => !bits,
        Word::Frame => FRAME_ALIGNMENT - 1,
        Word::Constant { .. } | Word::Undefined => 0,
    }
}

/// The zero bits of an instruction's first result word.
pub(crate) fn result_zeros(instruction: &Instruction, zeros: impl Fn(Word) -> u32) -> u32 {
    use SpecialRegister::{Laneid, ThreadX, ThreadY, ThreadZ};
    let computed = match instruction.op() {
        Some(Op::ReadSpecial(ThreadX | ThreadY | ThreadZ)) => !0x3ff,
        Some(Op::ReadSpecial(Laneid)) => !0x1f,
        Some(Op::Load(isa::Access { width, .. }) | Op::LoadConstant { width, .. }) => match width {
            Width::U8 => !0xff,
            Width::U16 => !0xffff,
            _ => 0,
        },
        Some(Op::Compute(compute)) => arithmetic_zeros(compute, &instruction.sources, &zeros),
        None if instruction.opcode == crate::builtin::ir::Opcode::Copy => {
            instruction.sources[0].plain().map_or(0, &zeros)
        }
        _ => 0,
    };
    computed & instruction.otherwise.first().map_or(u32::MAX, |&word| zeros(word))
}

fn arithmetic_zeros(compute: isa::Compute, sources: &[Source], zeros: &impl Fn(Word) -> u32) -> u32 {
    let of = |position: usize| match sources[position].modifier() {
        Modifier::NEGATE => low_bits(zeros(sources[position].words[0]).trailing_ones()),
        _ => sources[position].plain().map_or(0, zeros),
    };
    let amount = || sources[1].bits().map(|amount| amount as u32);
    match compute.opcode {
        Arithmetic::And => of(0) | of(1),
        Arithmetic::Or | Arithmetic::Xor | Arithmetic::Select | Arithmetic::MinMax => of(0) & of(1),
        Arithmetic::Add => sum(of(0), of(1)),
        Arithmetic::Add3 => sum(sum(of(0), of(1)), of(2)),
        Arithmetic::Mul => product(of(0), of(1)),
        Arithmetic::Mad => sum(product(of(0), of(1)), of(2)),
        Arithmetic::ShiftLeft => {
            amount().map_or(low_bits(of(0).trailing_ones()), |by| !(!of(0)).unbounded_shl(by))
        }
        Arithmetic::ShiftRight if !compute.mode.ty.is_signed() || of(0) >> 31 == 1 => {
            amount().map_or(high_bits(of(0).leading_ones()), |by| !(!of(0)).unbounded_shr(by))
        }
        Arithmetic::PopCount => !0x3f,
        Arithmetic::Exp2 => high_bits(1),
        Arithmetic::MulF32 if sources.iter().all(|source| source.plain().is_some()) => {
            of(0) & of(1) & high_bits(1)
        }
        _ => 0,
    }
}

fn low_bits(count: u32) -> u32 {
    !u32::MAX.unbounded_shl(count)
}

fn high_bits(count: u32) -> u32 {
    !u32::MAX.unbounded_shr(count)
}

fn sum(a: u32, b: u32) -> u32 {
    low_bits((a & b).trailing_ones()) | high_bits((a & b).leading_ones().saturating_sub(1))
}

fn product(a: u32, b: u32) -> u32 {
    low_bits(a.trailing_ones() + b.trailing_ones())
        | high_bits((a.leading_ones() + b.leading_ones()).saturating_sub(32))
}

/// The zero bits of every register. Block parameters start with all, and lose what an argument lacks.
pub(crate) fn all_zeros(function: &Function) -> Vec<u32> {
    let mut zeros = vec![0; function.files.len()];
    function
        .blocks
        .iter()
        .skip(1)
        .flat_map(|block| &block.parameters)
        .for_each(|reg| zeros[reg.index()] = u32::MAX);
    for _ in 0..SWEEPS {
        let mut changed = false;
        for (index, block) in function.blocks.iter().enumerate() {
            for instruction in &block.instructions {
                if let Some(reg) = instruction.destinations.first().and_then(|regs| regs.first()) {
                    zeros[reg.index()] = result_zeros(instruction, |word| zeros_of(word, |reg| zeros[reg]));
                }
            }
            for edge in block.terminator.edges() {
                for (parameter, &argument) in function[edge.to].parameters.iter().zip(&edge.arguments) {
                    // Only alignment is followed round loops, since a bound would shrink one bit a sweep.
                    let kept = zeros[parameter.index()]
                        & low_bits(zeros_of(argument, |reg| zeros[reg]).trailing_ones());
                    changed |= edge.to.index() <= index && kept != zeros[parameter.index()];
                    zeros[parameter.index()] = kept;
                }
            }
        }
        if !changed {
            return zeros;
        }
    }
    vec![0; function.files.len()]
}
