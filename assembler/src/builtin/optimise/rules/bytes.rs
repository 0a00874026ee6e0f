//! Packing and unpacking, by following each byte back to the word that it came from.

use isa::Modifier;
use isa::compute::Opcode as Arithmetic;

use crate::builtin::ir::{Instruction, Opcode, Source, Word};
use crate::builtin::optimise::simplify::Values;

/// A word, and the number of one of its bytes.
type Byte = (Word, u32);

const ZERO: Byte = (Word::ZERO, 0);

/// Where an instruction that only moves bytes takes this byte of its result from.
fn source_of(instruction: &Instruction, byte: u32) -> Option<Byte> {
    let word = |position: usize| instruction.sources[position].plain();
    let bytes = || word(1)?.immediate().filter(|bits| bits % 8 == 0).map(|bits| bits / 8);
    match instruction.compute()?.opcode {
        Arithmetic::Permute => {
            let digit = Some(word(2)?.immediate()? >> (4 * byte) & 0xf).filter(|&digit| digit < 8)?;
            Some((word(digit as usize / 4)?, digit % 4))
        }
        Arithmetic::ShiftRight if byte + bytes()? < 4 => Some((word(0)?, byte + bytes()?)),
        Arithmetic::ShiftLeft => byte.checked_sub(bytes()?).map_or(Some(ZERO), |byte| Some((word(0)?, byte))),
        Arithmetic::And if word(1)?.immediate()? >> (8 * byte) & 0xff == 0xff => Some((word(0)?, byte)),
        _ => None,
    }
}

fn step_back(values: &Values<'_>, (word, byte): Byte) -> Byte {
    match values.definition(word).and_then(|definition| source_of(definition, byte)) {
        _ if values.zeros(word) >> (8 * byte) & 0xff == 0xff => ZERO,
        source => source.unwrap_or((word, byte)),
    }
}

/// A permutation reads past the shifts and permutations before it, while two words are enough.
pub(super) fn permutations(values: &mut Values<'_>, instruction: &mut Instruction) -> bool {
    let Some([a, b, _]) = instruction.operands_of(Arithmetic::Permute) else { return false };
    let Some(bytes) = (0..4).map(|byte| source_of(instruction, byte)).collect::<Option<Vec<_>>>() else {
        return false;
    };
    if bytes.iter().zip(0..).all(|(&source, byte)| source == (bytes[0].0, byte)) {
        return instruction.rewrite(Opcode::Copy, [bytes[0].0.into()]);
    }
    if let [(low, 0), (low_again, 1), (high, 0), (high_again, 1)] = bytes[..]
        && (low, high) == (low_again, high_again)
        && let [Some(low), Some(high)] =
            [low, high].map(|half| values.definition(half).filter(|one| one.is(Arithmetic::Pack)))
        && low.opcode == high.opcode
    {
        return instruction.rewrite(low.opcode, [high.sources[1].clone(), low.sources[1].clone()]);
    }
    for passed in [a.words[0], b.words[0]] {
        let earlier: Vec<_> =
            bytes.iter().map(|&byte| if byte.0 == passed { step_back(values, byte) } else { byte }).collect();
        let first = earlier[0].0;
        let second = earlier.iter().map(|byte| byte.0).find(|&word| word != first).unwrap_or(Word::ZERO);
        if passed.reg().is_some()
            && earlier.iter().all(|&(word, _)| word != passed && (word == first || word == second))
            && earlier != bytes
        {
            let digits = earlier
                .iter()
                .zip(0..)
                .map(|(&(word, byte), place)| (byte + if word == first { 0 } else { 4 }) << (4 * place));
            return instruction
                .rewrite(Arithmetic::Permute, [first.into(), second.into(), digits.sum::<u32>().into()]);
        }
    }
    false
}

/// One permutation does a shift by whole bytes and a mask of whole bytes.
pub(super) fn extract(values: &mut Values<'_>, instruction: &mut Instruction) -> bool {
    let selected = || {
        let [shifted, mask] = instruction.operands_of(Arithmetic::And)?;
        let (shift, mask) = (values.private(shifted.plain()?)?, mask.plain()?.immediate()?);
        let [word, _] = shift.operands_of(Arithmetic::ShiftRight)?;
        let digit = |byte: u32| match mask >> (8 * byte) & 0xff {
            0 => Some(4 << (4 * byte)),
            0xff => Some(source_of(shift, byte)?.1 << (4 * byte)),
            _ => None,
        };
        Some([word.clone(), 0.into(), (0..4).map(digit).sum::<Option<u32>>()?.into()])
    };
    selected().is_some_and(|sources| instruction.rewrite(Arithmetic::Permute, sources))
}

/// Widening can pick either half of a word.
pub(super) fn halves(values: &mut Values<'_>, instruction: &mut Instruction) -> bool {
    let Some([half]) = instruction.operands_of(Arithmetic::WidenHalf) else { return false };
    let (word, first) = match half.modifier() {
        Modifier::HIGH_HALF => (half.words[0], 2),
        modifier if modifier.is_empty() => (half.words[0], 0),
        _ => return false,
    };
    match [first, first + 1].map(|byte| step_back(values, (word, byte))) {
        [(earlier, byte @ (0 | 2)), next] if next == (earlier, byte + 1) && earlier != word => {
            let modifier = if byte == 0 { Modifier::empty() } else { Modifier::HIGH_HALF };
            instruction.sources[0] = Source::from(earlier).with(modifier);
            true
        }
        _ => false,
    }
}
