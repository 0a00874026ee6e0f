//! Follows known values a short way through translated code.

use isa::{ConstantBank, Instruction, Modifier, Op, Operand, Register, Value};

use super::translate::bare;

/// How many instructions deep the making of a value is followed.
const DEPTH: u32 = 4;

fn overlaps(a: Register, b: Register) -> bool {
    a.file == b.file && a.index < b.index + u16::from(b.count) && b.index < a.index + u16::from(a.count)
}

/// Puts `value` in place of `register` in the straight-line code that reads it.
pub(super) fn forwards(code: &mut [Instruction], register: Register, value: u64) {
    for instruction in code {
        if let Some(guard) = instruction.guard.take_if(|guard| guard.predicate == register)
            && guard.negated == (value != 0)
        {
            *instruction = bare(Op::Nop);
        }
        for source in instruction.sources.iter_mut().filter(|source| source.register() == Some(register)) {
            source.value = Value::Immediate(value);
        }
        if instruction.never_falls_through()
            || instruction.writes().any(|written| overlaps(written, register))
        {
            break;
        }
    }
}

/// The value that `operand` has after `code`, if the instructions that last wrote it use only constants.
pub(super) fn backwards(code: &[Instruction], banks: &[ConstantBank], operand: Operand) -> Option<u64> {
    value(code, banks, operand.value, DEPTH)
}

fn value(code: &[Instruction], banks: &[ConstantBank], of: Value, depth: u32) -> Option<u64> {
    let constant = |bank: u8, offset: u64| {
        let bytes = &banks.iter().find(|own| own.bank == bank)?.initialiser.bytes;
        let bytes = bytes.get(usize::try_from(offset).ok()?..)?;
        Some(bytes.iter().take(8).rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte)))
    };
    let register = match of {
        Value::Immediate(bits) => return Some(bits),
        Value::Constant { bank, offset } => return constant(bank, offset.into()),
        Value::Code(pc) => return Some(pc.byte_address().into()),
        Value::Register(register) => register,
    };
    let position =
        code.iter().rposition(|earlier| earlier.writes().any(|written| overlaps(written, register)))?;
    let (writer, depth) = (&code[position], depth.checked_sub(1)?);
    writer.destinations[0]
        .filter(|written| written.file == register.file && written.index == register.index)?;
    let source =
        |source: &Operand| Some((value(&code[..position], banks, source.value, depth)?, source.modifier));
    let sources: Vec<(u64, Modifier)> = writer.sources.iter().map(source).collect::<Option<_>>()?;
    match writer.op {
        Op::Compute(compute) => compute.evaluate(&sources).map(|results| results[0]),
        Op::LoadConstant { bank, .. } => {
            constant(bank, sources.iter().fold(0, |sum, part| part.0.wrapping_add(sum)))
        }
        _ => None,
    }
}
