//! Instructions that do the work of two.

use isa::compute::{Opcode as Arithmetic, Type};
use isa::{Compute, Modifier, RegisterFile};

use crate::builtin::ir::{Condition, Instruction, Opcode, Source, Word};
use crate::builtin::optimise::simplify::Values;

/// An instruction can hold one operand that is not in a general register.
fn literals_fit(sources: &[Source]) -> bool {
    sources.iter().filter(|source| source.is_literal() && source.bits() != Some(0)).count() <= 1
}

/// The operands of a two-input instruction, in both orders.
fn either_way(
    instruction: &Instruction,
    opcode: Arithmetic,
) -> impl Iterator<Item = (Source, Source)> + use<> {
    let operands =
        instruction.is(opcode).then(|| (instruction.sources[0].clone(), instruction.sources[1].clone()));
    operands.into_iter().flat_map(|(a, b)| [(a.clone(), b.clone()), (b, a)])
}

/// A guarded copy of a value that nothing else reads is that value's instruction, guarded.
pub(super) fn guard_definition(values: &mut Values<'_>, instruction: &mut Instruction) -> bool {
    if instruction.opcode != Opcode::Copy || instruction.guard.is_none() {
        return false;
    }
    let definition = instruction.sources[0].plain().and_then(|word| values.private(word));
    let definition =
        definition.filter(|one| one.is_pure() && one.compute().is_some() && one.only_result().is_some());
    definition.is_some_and(|definition| instruction.rewrite(definition.opcode, definition.sources.clone()))
}

/// A choice between a value and one step on from it is that step, guarded.
pub(super) fn guard_update(values: &mut Values<'_>, instruction: &mut Instruction) -> bool {
    let Some([a, b, first]) =
        instruction.operands_of(Arithmetic::Select).filter(|_| instruction.guard.is_none())
    else {
        return false;
    };
    let first = Condition::new(first.words[0], first.modifier() == Modifier::NOT);
    for (stepped, kept, guard) in [(a.words[0], b.words[0], first), (b.words[0], a.words[0], !first)] {
        if let Some(step) =
            values.private(stepped).filter(|step| step.is_pure() && step.only_result().is_some())
            && step.compute().is_some()
            && step.read_regs().any(|reg| kept == reg.into())
            && values.uses(kept) == 2
        {
            (instruction.guard, instruction.otherwise) = (Some(guard), vec![kept]);
            return instruction.rewrite(step.opcode, step.sources.clone());
        }
    }
    false
}

/// A guarded operation on immediates, which leaves another immediate elsewhere, is a choice between two.
pub(super) fn select_constants(values: &mut Values<'_>, instruction: &mut Instruction) -> bool {
    let choice = || {
        let (guard, result) = (instruction.guard?, instruction.only_result()?);
        let inputs: Option<Vec<_>> =
            instruction.sources.iter().map(|one| Some((one.bits()?, one.modifier()))).collect();
        let bits = instruction.compute()?.evaluate(&inputs?)?[0] as u32;
        let kept =
            instruction.otherwise[0].immediate().filter(|_| values.file(result) == RegisterFile::General)?;
        Some([bits.into(), kept.into(), guard.into()])
    };
    let Some(sources) = choice() else { return false };
    (instruction.guard, instruction.otherwise) = (None, Vec::new());
    instruction.rewrite(Arithmetic::Select, sources)
}

pub(super) fn multiply_add(values: &mut Values<'_>, instruction: &mut Instruction) -> bool {
    for (term, other) in either_way(instruction, Arithmetic::Add) {
        let Some(definition) = values.nearby(term.words[0]) else { continue };
        let is_private = values.uses(term.words[0]) == 1;
        if let Some([a, amount]) = definition.operands_of(Arithmetic::ShiftLeft)
            && matches!(amount.bits(), Some(..32))
            && literals_fit(&[a.clone(), other.clone()])
        {
            return instruction
                .rewrite(Arithmetic::Lea, [a.clone().with(term.modifier()), other, amount.clone()]);
        }
        if let Some([a, factor]) = definition.operands_of(Arithmetic::Mul)
            && let Some(factor) = factor.plain().and_then(Word::immediate)
            && is_private
            && term.modifier() == Modifier::NEGATE
        {
            return instruction.rewrite(Arithmetic::Mad, [a.clone(), factor.wrapping_neg().into(), other]);
        }
        if !is_private || !term.modifier().is_empty() {
            continue;
        }
        if let Some([a, b]) = definition.operands_of(Arithmetic::Mul) {
            return instruction.rewrite(Arithmetic::Mad, [a.clone(), b.clone(), other]);
        }
        if let Some([a, amount]) = definition.operands_of(Arithmetic::ShiftRight)
            && let Some(amount @ 1..32) = amount.bits()
            && definition.compute().is_some_and(|shift| shift.mode.ty == Type::U32)
        {
            let sources = [a.clone(), other, 0.into(), (32 - amount as u32).into(), Word::ZERO.into()];
            return instruction.rewrite(Arithmetic::LeaHigh, sources);
        }
    }
    false
}

pub(super) fn three_inputs(values: &mut Values<'_>, instruction: &mut Instruction) -> bool {
    for (sum, c) in either_way(instruction, Arithmetic::Add) {
        let Some(terms) = values.private(sum.words[0]).and_then(|one| one.operands_of(Arithmetic::Add))
        else {
            continue;
        };
        let signs = terms.iter().fold(sum.modifier(), |all, term| all | term.modifier());
        let [a, b] = terms.clone().map(|term| {
            let modifier = term.modifier() ^ sum.modifier();
            term.with(modifier)
        });
        let sources = [a, b, c];
        if !signs.contains(Modifier::NOT) && literals_fit(&sources) {
            return instruction.rewrite(Arithmetic::Add3, sources);
        }
    }
    false
}

/// Hopper's minimum and maximum take a sum, or a third input.
pub(super) fn extremes(values: &mut Values<'_>, instruction: &mut Instruction) -> bool {
    let Some(compute) = instruction.compute().filter(|compute| compute.mode.ty.bits() == 32) else {
        return false;
    };
    for (inner, c) in either_way(instruction, Arithmetic::MinMax) {
        let Some(definition) = values.private(inner.words[0]) else { continue };
        let lesser = instruction.sources[2].clone();
        let opcode = match definition.compute() {
            Some(inner)
                if inner == compute && definition.sources[2] == lesser && compute.mode.flags.is_empty() =>
            {
                Arithmetic::MinMax3
            }
            Some(inner) if inner.opcode == Arithmetic::Add => Arithmetic::AddMinMax,
            _ => continue,
        };
        let sources = [definition.sources[0].clone(), definition.sources[1].clone(), c, lesser];
        if literals_fit(&sources[..3]) {
            return instruction.rewrite(Compute { opcode, ..compute }, sources);
        }
    }
    false
}
