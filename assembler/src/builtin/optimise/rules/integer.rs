//! The algebra of integers.

use isa::compute::{Flags, Opcode as Arithmetic, Type};
use isa::{Access, Compute, Modifier, Op, Width};

use crate::builtin::ir::{Instruction, Opcode, Source, Word};
use crate::builtin::optimise::simplify::Values;
use crate::builtin::optimise::wide::{funnel_left, sign_source};

/// An addition whose carries are neither given nor wanted is a plain one.
pub(super) fn drop_carries(_: &mut Values<'_>, instruction: &mut Instruction) -> bool {
    let wants_carry = instruction.destinations.iter().skip(1).any(|carry| !carry.is_empty());
    let has_no_carry = instruction.is(Arithmetic::Add3Carry)
        || instruction.is(Arithmetic::Add3Extended) && instruction.sources[3..].iter().all(is_zero);
    if has_no_carry && !wants_carry {
        let addends = instruction.sources[..3].to_vec();
        return instruction.rewrite(Arithmetic::Add3, addends);
    }
    if let Some([a, b, shift]) =
        instruction.operands_of(Arithmetic::LeaCarry).cloned().filter(|_| !wants_carry)
    {
        return instruction.rewrite(Arithmetic::Lea, [a, b, shift]);
    }
    match instruction.operands_of(Arithmetic::Add3).cloned() {
        Some([a, b, none] | [a, none, b] | [none, a, b]) if is_zero(&none) => {
            instruction.rewrite(Arithmetic::Add, [a, b])
        }
        _ => false,
    }
}

pub(super) fn sums(values: &mut Values<'_>, instruction: &mut Instruction) -> bool {
    let Some([a, b]) = instruction.operands_of(Arithmetic::Add).cloned() else { return false };
    match (addend(&a), addend(&b)) {
        (Some(_), None) => instruction.rewrite(Arithmetic::Add, [b, a]),
        (None, Some(0)) if a.plain().is_some() => instruction.rewrite(Opcode::Copy, [a]),
        (None, Some(outer)) if instruction.guard.is_none() => {
            match a.plain().and_then(|a| plus_constant(values, a)) {
                Some((base, inner)) => {
                    instruction.rewrite(Arithmetic::Add, [base, inner.wrapping_add(outer).into()])
                }
                None => b.plain().is_none() && instruction.rewrite(Arithmetic::Add, [a, outer.into()]),
            }
        }
        _ => false,
    }
}

/// A word as something plus a constant.
pub(super) fn plus_constant(values: &Values<'_>, word: Word) -> Option<(Source, u32)> {
    let [base, constant] = values.definition(word)?.operands_of(Arithmetic::Add)?;
    Some((base.clone(), addend(constant)?))
}

fn addend(source: &Source) -> Option<u32> {
    let bits = source.bits()? as u32;
    Some(match source.modifier() {
        Modifier::NEGATE => bits.wrapping_neg(),
        Modifier::NOT => !bits,
        _ => bits,
    })
}

fn is_zero(source: &Source) -> bool {
    source.plain() == Some(Word::ZERO)
}

pub(super) fn products(values: &mut Values<'_>, instruction: &mut Instruction) -> bool {
    let is_product =
        [Arithmetic::Mul, Arithmetic::Mad, Arithmetic::MadWide].iter().any(|&one| instruction.is(one));
    if is_product && instruction.sources[0].bits().is_some() && instruction.sources[1].bits().is_none() {
        instruction.sources.swap(0, 1);
        return true;
    }
    if let Some([a, b]) = instruction.operands_of(Arithmetic::Mul).cloned() {
        return match b.bits() {
            Some(0) => instruction.rewrite(Opcode::Copy, [b]),
            Some(power) if power.is_power_of_two() => {
                instruction.rewrite(Arithmetic::ShiftLeft, [a, power.ilog2().into()])
            }
            _ => false,
        };
    }
    let Some([a, b, c]) = instruction.operands_of(Arithmetic::Mad).cloned() else { return false };
    match b.bits().map(|factor| factor as u32) {
        _ if is_zero(&c) => instruction.rewrite(Arithmetic::Mul, [a, b]),
        Some(factor) if let Some(bits) = a.bits() => {
            instruction.rewrite(Arithmetic::Add, [c, factor.wrapping_mul(bits as u32).into()])
        }
        Some(0) => instruction.rewrite(Arithmetic::Add, [c, b]),
        Some(1) => instruction.rewrite(Arithmetic::Add, [a, c]),
        Some(u32::MAX) => instruction.rewrite(Arithmetic::Add, [c, a.with(Modifier::NEGATE)]),
        // A constant term may yet become an address's offset.
        Some(power) if power.is_power_of_two() && c.bits().is_some() && instruction.guard.is_none() => {
            let scaled = values.emit(Arithmetic::ShiftLeft, [a, power.ilog2().into()], instruction.origin);
            instruction.rewrite(Arithmetic::Add, [scaled.into(), c])
        }
        _ => false,
    }
}

/// Shifts by nothing, and masks and extensions that change nothing.
pub(super) fn bits(values: &mut Values<'_>, instruction: &mut Instruction) -> bool {
    let Some(compute) = instruction.compute() else { return false };
    let Some(a) = instruction.sources.first().and_then(Source::plain) else { return false };
    let constant = |position: usize| instruction.sources.get(position)?.plain()?.immediate();
    let changes_nothing = match compute.opcode {
        Arithmetic::Move => true,
        Arithmetic::ShiftLeft | Arithmetic::ShiftRight => constant(1) == Some(0),
        Arithmetic::And => constant(1).is_some_and(|mask| mask | values.zeros(a) == u32::MAX),
        Arithmetic::Abs => values.zeros(a) >> 31 == 1,
        Arithmetic::Permute => {
            let loaded = values.definition(a).and_then(Instruction::op);
            let width = if let Some(Op::Load(Access { width, .. })) = loaded { Some(width) } else { None };
            matches!((constant(2), width), (Some(0x3210), _) | (Some(0x8880), Some(Width::S8)))
                || constant(2) == Some(0x9910) && matches!(width, Some(Width::S8 | Width::U8 | Width::S16))
        }
        _ => false,
    };
    if compute.opcode == Arithmetic::ShiftLeft
        && let Some([whole, amount]) =
            values.definition(a).and_then(|one| one.operands_of(Arithmetic::ShiftRight))
        && let Some(bits @ 1..32) = constant(1).filter(|_| *amount == instruction.sources[1])
    {
        return instruction.rewrite(Arithmetic::And, [whole.clone(), (u32::MAX << bits).into()]);
    }
    if changes_nothing {
        return instruction.rewrite(Opcode::Copy, [a.into()]);
    }
    let is_masking =
        matches!(compute.opcode, Arithmetic::And | Arithmetic::ShiftLeft | Arithmetic::ShiftRight);
    is_masking
        && values.result_zeros(instruction) == u32::MAX
        && instruction.rewrite(Opcode::Copy, [0.into()])
        || whole_word_shift(instruction)
}

/// A 64-bit shift by 32 or more moves one word.
fn whole_word_shift(instruction: &mut Instruction) -> bool {
    let Some(Compute { opcode, mode }) = instruction.compute() else { return false };
    let [low, amount, high] = &instruction.sources[..] else { return false };
    let Some(rest @ 0..32) = amount.bits().and_then(|amount| amount.checked_sub(32)) else { return false };
    let (low, high, rest) = (low.clone(), high.clone(), Source::from(rest as u32));
    match (opcode, mode.flags, mode.ty) {
        (Arithmetic::FunnelLeft, Flags::HI, Type::U64) => {
            instruction.rewrite(Arithmetic::ShiftLeft, [low, rest])
        }
        (Arithmetic::FunnelRight, flags, Type::U64 | Type::S64) if flags.is_empty() => {
            let ty = if mode.ty.is_signed() { Type::S32 } else { Type::U32 };
            instruction.rewrite(Compute::new(Arithmetic::ShiftRight).ty(ty), [high, rest])
        }
        _ => false,
    }
}

fn wide_operands(instruction: &Instruction) -> Option<&[Source; 3]> {
    instruction.sources.as_array().filter(|_| instruction.opcode == Opcode::WideMad)
}

/// The instruction that computes both words of a pair.
pub(super) fn pair_definition<'a>(values: &'a Values<'_>, pair: &Source) -> Option<&'a Instruction> {
    let definition = values.definition(pair.words[0])?;
    definition.writes().map(Word::Reg).eq(pair.words.iter().copied()).then_some(definition)
}

/// The two terms of a 64-bit sum. A constant is the second.
pub(super) fn wide_terms(instruction: &Instruction) -> Option<[&Source; 2]> {
    let [a, factor, c] = wide_operands(instruction)?;
    (factor.bits() == Some(1)).then_some([a, c])
}

pub(super) fn wide_sums(values: &mut Values<'_>, instruction: &mut Instruction) -> bool {
    let Some([a, c]) = wide_terms(instruction).map(|terms| terms.map(Source::clone)) else { return false };
    if c.bits() == Some(0) {
        return values.forward(instruction, a.words);
    }
    if let Some(outer) = c.bits()
        && let Some([base, inner]) = pair_definition(values, &a).and_then(wide_terms)
        && let Some(inner) = inner.bits()
    {
        return instruction.rewrite(
            Opcode::WideMad,
            [base.clone(), Source::wide(1), Source::wide(inner.wrapping_add(outer))],
        );
    }
    for (product, addend) in [(&a, &c), (&c, &a)].into_iter().filter(|_| c.bits().is_none()) {
        if let Some(definition) = pair_definition(values, product)
            && let [x, y, none] = &definition.sources[..]
            && none.bits() == Some(0)
            && (definition.is(Arithmetic::MadWide)
                || definition.opcode == Opcode::WideMad && values.private(product.words[0]).is_some())
        {
            return instruction.rewrite(definition.opcode, [x.clone(), y.clone(), addend.clone()]);
        }
    }
    false
}

/// nvcc spells a 64-bit rotation as the sum of two shifts. It takes a funnel shift for each word.
pub(super) fn wide_rotation(values: &mut Values<'_>, instruction: &mut Instruction) -> bool {
    let rotated = || {
        let [whole, factor, wrapped] = wide_operands(instruction)?;
        let (left, [low, high]) =
            (factor.bits().filter(|bits| bits.is_power_of_two())?.ilog2(), *whole.words.as_array()?);
        let is_shift = |word: Word, opcode, ty, operands: &[Word]| {
            values.definition(word).is_some_and(|one| {
                one.opcode == Compute::new(opcode).ty(ty).into()
                    && one.sources.iter().map(Source::plain).eq(operands.iter().copied().map(Some))
            })
        };
        let is_top =
            |word, right: u32| is_shift(word, Arithmetic::ShiftRight, Type::U32, &[high, right.into()]);
        match (left, &wrapped.words[..]) {
            (1..=31, &[bottom, Word::ZERO]) if is_top(bottom, 32 - left) => Some((left, [low, high])),
            (33.., &[bottom, top])
                if is_top(top, 64 - left)
                    && is_shift(
                        bottom,
                        Arithmetic::FunnelRight,
                        Type::U64,
                        &[low, (64 - left).into(), high],
                    ) =>
            {
                Some((left - 32, [high, low]))
            }
            _ => None,
        }
    };
    let Some((left, [low, high])) = rotated() else { return false };
    let words = [[high, low], [low, high]].map(|[below, word]| {
        values.emit(funnel_left(), [below.into(), left.into(), word.into()], instruction.origin)
    });
    values.forward(instruction, words)
}

pub(super) fn wide_products(values: &mut Values<'_>, instruction: &mut Instruction) -> bool {
    let Some([a, b, c]) = wide_operands(instruction).cloned() else { return false };
    match (a.bits(), b.bits(), c.bits()) {
        (Some(a), Some(b), Some(c)) => {
            values.forward(instruction, Source::wide(a.wrapping_mul(b).wrapping_add(c)).words)
        }
        (Some(a), Some(b), None) => {
            instruction.rewrite(Opcode::WideMad, [c, Source::wide(1), Source::wide(a.wrapping_mul(b))])
        }
        (Some(_), None, _) => instruction.rewrite(Opcode::WideMad, [b, a, c]),
        (None, Some(0), _) => values.forward(instruction, c.words),
        (None, Some(factor), _) if factor.is_power_of_two() || factor == u64::MAX => false,
        _ => {
            let ty = [Type::U32, Type::S32]
                .into_iter()
                .find(|&ty| is_extension(values, &a, ty) && is_extension(values, &b, ty));
            let sources = [a.words[0].into(), b.words[0].into(), c];
            ty.is_some_and(|ty| instruction.rewrite(Compute::new(Arithmetic::MadWide).ty(ty), sources))
        }
    }
}

/// Whether a pair is its low word, extended as `ty` is.
fn is_extension(values: &Values<'_>, pair: &Source, ty: Type) -> bool {
    match (pair.words[0], pair.words[1], ty.is_signed()) {
        (_, high, false) => high == Word::ZERO,
        (low, Word::ZERO, true) => values.zeros(low) >> 31 == 1,
        (Word::Immediate(low), Word::Immediate(u32::MAX), true) => low >> 31 == 1,
        (low, high, true) => values.definition(high).and_then(sign_source) == Some(low),
    }
}
