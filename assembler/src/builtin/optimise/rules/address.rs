//! Addresses: constant terms become offsets, and generic addresses get their state space where it is known.

use isa::{Op, Space, Width, abi};

use super::integer::{pair_definition, plus_constant, wide_terms};
use crate::builtin::ir::{Instruction, Source, Word};
use crate::builtin::optimise::simplify::Values;

/// An instruction holds an offset of 24 bits.
const OFFSETS: std::ops::Range<i64> = -(1 << 23)..1 << 23;
/// How many additions are followed back to the start of a generic address.
const DERIVATION_DEPTH: usize = 6;

pub(super) fn fold_offset(values: &mut Values<'_>, instruction: &mut Instruction) -> bool {
    if !matches!(instruction.op(), Some(Op::Async(isa::AsyncOp::Copy { .. }))) {
        return fold_first_offset(values, instruction);
    }
    // Each of a copy's two addresses comes first in turn.
    let folded = [(); 2].map(|()| {
        instruction.sources[..6].rotate_left(3);
        fold_first_offset(values, instruction)
    });
    folded.contains(&true)
}

fn fold_first_offset(values: &mut Values<'_>, instruction: &mut Instruction) -> bool {
    let Some((base, offset)) = instruction.address() else { return false };
    let split = match base.words[..] {
        [Word::Immediate(0)] => return constant_words(values, instruction, offset),
        [Word::Immediate(bits)] => Some((Source::from(0), i64::from(bits))),
        [word] => plus_constant(values, word)
            .filter(|(rest, _)| rest.plain().is_some())
            .map(|(rest, bits)| (rest, i64::from(bits as i32))),
        _ => pair_definition(values, base)
            .and_then(wide_terms)
            .and_then(|[rest, term]| Some((rest.clone(), term.bits()? as i64))),
    };
    let (base, fits) = (base.clone(), |term: i64| OFFSETS.contains(&offset.wrapping_add(term)));
    let split = split.filter(|&(_, term)| fits(term));
    let Some((rest, term)) = split.or_else(|| without_inner_constant(values, &base, fits)) else {
        return false;
    };
    instruction.sources[0] = rest;
    instruction.sources[2] = Source::wide(offset.wrapping_add(term) as u64);
    true
}

/// Splits `x + (y + constant)`, as in the copies of an unrolled loop, which can then share `x + y`.
fn without_inner_constant(
    values: &mut Values<'_>,
    base: &Source,
    fits: impl Fn(i64) -> bool,
) -> Option<(Source, i64)> {
    let mut sum = pair_definition(values, base).filter(|sum| sum.is_wide_multiply_add())?.clone();
    let terms = if wide_terms(&sum).is_some() { &[2, 0][..] } else { &[2] };
    let (position, rest, term) = terms.iter().find_map(|&position| {
        let inner = &sum.sources[position];
        values.nearby(inner.words[0])?;
        let [rest, term] = wide_terms(pair_definition(values, inner)?)?;
        Some((position, rest.clone(), Some(term.bits()? as i64).filter(|&term| fits(term))?))
    })?;
    sum.sources[position] = rest;
    Some((values.emit_like(sum), term))
}

/// A load from a fixed place in a constant bank is that constant. One outside the bank is left to fault.
fn constant_words(values: &mut Values<'_>, instruction: &mut Instruction, offset: i64) -> bool {
    let Some(Op::LoadConstant { bank: bank @ abi::LAUNCH_BANK, width }) = instruction.op() else {
        return false;
    };
    let is_sound =
        (0..i64::from(abi::BANK_BYTES)).contains(&offset) && offset % i64::from(width.bytes()) == 0;
    let words = (offset as u32..).step_by(4).map(|offset| Word::Constant { bank, offset });
    is_sound
        && width.bytes() >= Width::B32.bytes()
        && instruction.guard.is_none()
        && values.forward(instruction, words)
}

pub(super) fn infer_space(values: &mut Values<'_>, instruction: &mut Instruction) -> bool {
    let op = match instruction.op() {
        Some(op @ (Op::Load(access) | Op::Store(access))) if access.space == Space::Generic => op,
        _ => return false,
    };
    let base = &instruction.sources[0];
    let Some(space) = window_of(values, base, DERIVATION_DEPTH) else { return false };
    instruction.sources[0] = base.words[0].into();
    instruction.opcode = match op {
        Op::Load(access) => Op::Load(isa::Access { space, ..access }),
        Op::Store(access) => Op::Store(isa::Access { space, ..access }),
        other => other,
    }
    .into();
    true
}

/// The window that an address was derived from. Both start at a multiple of 2³².
fn window_of(values: &Values<'_>, address: &Source, depth: usize) -> Option<Space> {
    match address.words.get(1)?.immediate().map(|high| u64::from(high) << 32) {
        Some(abi::SHARED_WINDOW) => Some(Space::Shared),
        Some(abi::LOCAL_WINDOW) => Some(Space::Local),
        _ => {
            let (definition, depth) = (pair_definition(values, address)?, depth.checked_sub(1)?);
            match wide_terms(definition) {
                Some([a, b]) => window_of(values, a, depth).xor(window_of(values, b, depth)),
                None if definition.is_wide_multiply_add() => window_of(values, &definition.sources[2], depth),
                None => None,
            }
        }
    }
}
