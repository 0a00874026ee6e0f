//! Spreads moves, integer additions and shifts over the two pipes that can run them, after register allocation.
//!
//! The ALU and the integer multiplier each take an instruction every other cycle, and `a * 1 + b` is an addition.
//! Each such instruction goes to the pipe that the code just before it has used less.

use isa::compute::Opcode as Arithmetic;
use isa::{Modifier, Pipe, RegisterFile};

use crate::builtin::allocate::Allocation;
use crate::builtin::ir::{Function, Instruction, Opcode, Source, Word};

/// How many cycles of one pipe's lead are remembered.
const MEMORY: i32 = 6;

pub(crate) fn run(function: &mut Function, allocation: &Allocation) {
    let place =
        |word: Word| word.reg().map(|reg| (function.files[reg.index()], allocation.places[reg.index()]));
    for block in &mut function.blocks {
        clear_in_pairs(&mut block.instructions, place);
        let mut alu_lead = 0;
        for instruction in &mut block.instructions {
            let result = instruction.writes().next().and_then(|reg| place(reg.into()));
            let vanishes = instruction.opcode == Opcode::Copy
                && (instruction.sources[0].words[0] == Word::Undefined
                    || place(instruction.sources[0].words[0]) == result);
            if vanishes || result.is_some_and(|(file, _)| file.is_uniform()) {
                continue;
            }
            if let Some((RegisterFile::General, _)) = result {
                if alu_lead > 0 {
                    to_multiplier(instruction)
                } else {
                    to_alu(instruction)
                };
            }
            alu_lead += match instruction.pipe() {
                Pipe::Alu | Pipe::ConvertFast => 2,
                Pipe::Fp32 => -1,
                Pipe::IntAdd | Pipe::IntMul => -2,
                Pipe::IntMulWide => -4,
                _ => 0,
            };
            alu_lead = alu_lead.clamp(-MEMORY, MEMORY);
        }
    }
}

/// One instruction can clear an aligned pair of registers.
fn clear_in_pairs(code: &mut Vec<Instruction>, place: impl Fn(Word) -> Option<(RegisterFile, Option<u16>)>) {
    let cleared = |instruction: &Instruction| {
        let (reg, _) = instruction.as_copy().filter(|&(_, from)| from == Word::ZERO)?;
        Some((reg, place(reg.into()).filter(|(file, _)| *file == RegisterFile::General)?.1?))
    };
    code.dedup_by(|second, first| match (cleared(first), cleared(second)) {
        (Some(one), Some(other)) if one.1 ^ 1 == other.1 => {
            first.destinations[0] =
                if one.1 < other.1 { [one.0, other.0] } else { [other.0, one.0] }[..].into();
            first.rewrite(Arithmetic::Move64, [Source::wide(0)])
        }
        _ => false,
    });
}

fn to_alu(instruction: &mut Instruction) -> bool {
    let addends = instruction.operands_of(Arithmetic::Add).cloned();
    addends.is_some_and(|[a, b]| instruction.rewrite(Arithmetic::Add3, [a, b, 0.into()]))
}

fn to_multiplier(instruction: &mut Instruction) -> bool {
    let zero = || Source::from(0);
    let is_reg = |source: &Source| source.plain().and_then(Word::reg).is_some();
    match (instruction.compute().map(|compute| compute.opcode), instruction.sources.clone().as_slice()) {
        (None, [from])
            if instruction.opcode == Opcode::Copy && !matches!(from.words[0], Word::Constant { .. }) =>
        {
            instruction.rewrite(Arithmetic::Mad, [zero(), zero(), from.clone()])
        }
        // An addition of an immediate has an instruction of its own beside the ALU.
        (Some(Arithmetic::Add), [a, b] | [b, a]) if is_reg(a) && b.words[0].reg().is_some() => {
            instruction.rewrite(Arithmetic::Mad, [a.clone(), 1.into(), b.clone()])
        }
        (Some(Arithmetic::ShiftLeft), [a, amount]) if let Some(amount @ ..32) = amount.bits() => {
            instruction.rewrite(Arithmetic::Mul, [a.clone(), (1u32 << amount).into()])
        }
        (Some(Arithmetic::Lea), [a, b, amount])
            if is_reg(a)
                && is_reg(b)
                && let Some(amount @ ..32) = amount.bits() =>
        {
            instruction.rewrite(Arithmetic::Mad, [a.clone(), (1u32 << amount).into(), b.clone()])
        }
        (Some(Arithmetic::Add3Extended), [a, b, c, carry, second])
            if is_reg(a)
                && [c, second].map(Source::bits) == [Some(0); 2]
                && (c.modifier() | second.modifier()) == Modifier::empty()
                && instruction.only_result().is_some() =>
        {
            instruction.rewrite(Arithmetic::MadExtended, [a.clone(), 1.into(), b.clone(), carry.clone()])
        }
        _ => false,
    }
}
