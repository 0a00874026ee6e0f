//! Negation, inversion and absolute value cost nothing as modifiers of an operand.

use isa::compute::{Flags, Opcode as Arithmetic, Rounding};
use isa::{Compute, Modifier, Op};

use super::integer::pair_definition;
use crate::builtin::ir::{Condition, Instruction, Source, Word};
use crate::builtin::optimise::simplify::Values;

pub(super) fn absorb(values: &mut Values<'_>, instruction: &mut Instruction) -> bool {
    let mut changed = false;
    for position in 0..instruction.sources.len() {
        let source = &instruction.sources[position];
        let better = negated_predicate(values, source).or_else(|| {
            let (compute, definition) = (instruction.compute()?, pair_definition(values, source)?);
            let better = negated_integer(compute, source, definition)
                .or_else(|| signed_float(compute, source, definition))?;
            let is_float = compute.accepts(position).contains(Modifier::ABSOLUTE);
            let fits = compute.accepts(position).contains(better.modifier())
                && is_float != definition.is(Arithmetic::Add);
            fits.then_some(better)
        });
        if let Some(better) = better {
            (instruction.sources[position], changed) = (better, true);
        }
    }
    changed
}

fn negated_predicate(values: &Values<'_>, source: &Source) -> Option<Source> {
    let condition = values.condition(Condition::new(source.words[0], source.modifier() == Modifier::NOT));
    (condition.predicate != source.words[0]).then(|| condition.into())
}

/// Only where no carry depends on how the sum is spelt.
fn negated_integer(user: Compute, source: &Source, definition: &Instruction) -> Option<Source> {
    let [negated, zero] = definition.operands_of(Arithmetic::Add)?;
    let is_plain_sum = matches!(user.opcode, Arithmetic::Add | Arithmetic::Add3 | Arithmetic::Mad);
    let is_negation = negated.modifier() == Modifier::NEGATE && zero.plain() == Some(Word::ZERO);
    let fits = is_plain_sum && is_negation && !source.modifier().contains(Modifier::NOT);
    fits.then(|| negated.clone().with(source.modifier() ^ Modifier::NEGATE))
}

/// Lowering spells `neg` and `abs` as an addition of -0.
fn signed_float(user: Compute, source: &Source, definition: &Instruction) -> Option<Source> {
    let Some(Op::Compute(adder)) = definition.op() else { return None };
    let [changed, zero] = &definition.sources[..] else { return None };
    let is_half = |compute: Compute| compute.mode.ty.is_float() && compute.mode.ty.bits() == 16;
    let same_format = match adder.opcode {
        Arithmetic::AddHalf => {
            matches!(user.opcode, Arithmetic::AddHalf | Arithmetic::MulHalf | Arithmetic::FmaHalf)
                && user.mode.ty == adder.mode.ty
        }
        Arithmetic::AddF32 if user.opcode == Arithmetic::Convert => user.mode.from == isa::compute::Type::F32,
        Arithmetic::AddF32 => {
            !is_half(user)
                && !matches!(
                    user.opcode,
                    Arithmetic::SelectF32
                        | Arithmetic::Reciprocal64High
                        | Arithmetic::ReciprocalSqrt64High
                        | Arithmetic::WidenHalf
                )
        }
        Arithmetic::AddF64 => true,
        _ => false,
    };
    let is_sign_change = zero.bits() == Some(0)
        && zero.modifier() == Modifier::NEGATE
        && adder.mode.rounding == Rounding::Nearest;
    let flags_agree = (Flags::FTZ & user.mode.flags).contains(adder.mode.flags);
    let signs = Modifier::NEGATE | Modifier::ABSOLUTE;
    if !same_format
        || !is_sign_change
        || !flags_agree
        || !signs.contains(source.modifier() | changed.modifier())
    {
        return None;
    }
    let outer = source.modifier();
    Some(changed.clone().with(if outer.contains(Modifier::ABSOLUTE) {
        outer
    } else {
        outer ^ changed.modifier()
    }))
}
