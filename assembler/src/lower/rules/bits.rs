//! Logic, shifts and bit fields.

use isa::Compute;
use isa::compute::{Combine, Comparison, Flags, Opcode};

use super::{BITS, INTEGERS, Rules, direct};
use crate::diagnostic::Result;
use crate::lower::emit::{A, B, C, on_words};
use crate::lower::function::Lowering;
use crate::lower::value::{ONES, Value, ZERO, immediate, wide};
use crate::ptx::Type::{self, *};

pub(super) const RULES: Rules = &[
    ("and", |l| logic(l, Opcode::And, A & B)),
    ("or", |l| logic(l, Opcode::Or, A | B)),
    ("xor", |l| logic(l, Opcode::Xor, A ^ B)),
    ("not", not),
    ("cnot", cnot),
    ("lop3", lop3),
    ("shl", shl),
    ("shr", shr),
    ("shf", shf),
    ("prmt", prmt),
    ("popc", popc),
    ("clz", clz),
    ("bfind", bfind),
    ("fns", fns),
    ("brev", brev),
    ("bfe", bfe),
    ("bfi", bfi),
    ("bmsk", |l| with_width(l, Opcode::BitMask, &[B32])),
    ("szext", |l| with_width(l, Opcode::Extend, &[U32, S32])),
];

const WHOLE_BITS: &[Type] = &[B32, B64];
const WHOLE_INTEGERS: &[Type] = &[U32, U64, S32, S64];
const LIMITS: [(&str, Flags); 2] = [("clamp", Flags::empty()), ("wrap", Flags::WRAP)];

fn logic(l: &mut Lowering, opcode: Opcode, table: u8) -> Result<()> {
    let ty = l.ty(&[BITS, &[Pred]])?;
    let (d, [a, b]) = l.form([ty; 2])?;
    let result = if ty == Pred { l.predicate_logic(table, [a, b]) } else { l.bitwise(opcode, a, b) };
    l.write(d, ty, result)
}

fn not(l: &mut Lowering) -> Result<()> {
    let ty = l.ty(&[BITS, &[Pred]])?;
    let (d, [a]) = l.form([ty])?;
    let result = if ty == Pred { !a } else { l.logic(!A, [a, ZERO, ZERO]) };
    l.write(d, ty, result)
}

fn cnot(l: &mut Lowering) -> Result<()> {
    let ty = l.ty(&[BITS])?;
    let (d, [a]) = l.form([ty])?;
    let a = l.extend(a, ty);
    let is_zero = l.compare(a, Comparison::Eq, ZERO, ty);
    let result = l.select(is_zero, immediate(1), ZERO);
    l.write(d, ty, result)
}

fn lop3(l: &mut Lowering) -> Result<()> {
    let combine = l.choice(&[("or", Combine::Or), ("and", Combine::And)]);
    let ty = l.ty(&[&[B32]])?;
    let ([d, a, b, c, table], other) = l.operands_and(combine.is_some())?;
    let sources = [l.read(a, ty)?, l.read(b, ty)?, l.read(c, ty)?];
    // A table is often written with `~`, which sets the bits above its eight.
    let table = l.read(table, ty)?.known().ok_or_else(|| l.expected(table, "a constant"))?;
    let result = l.logic(table as u8, sources);
    let Some((combine, other)) = combine.zip(other) else { return l.write(d, ty, result) };
    let other = l.read(other, Pred)?;
    let [outcome] = l.compare_and_combine([result, ZERO], Comparison::Ne, ty, (combine, other));
    l.write_with_predicate(d, ty, [result, outcome])
}

fn shl(l: &mut Lowering) -> Result<()> {
    let ty = l.ty(&[BITS])?;
    let (d, [a, amount]) = l.form([ty, U32])?;
    let result = l.shift_left(a, amount);
    l.write(d, ty, result)
}

fn shr(l: &mut Lowering) -> Result<()> {
    let ty = l.ty(&[BITS, INTEGERS])?;
    let (d, [a, amount]) = l.form([ty, U32])?;
    let a = l.extend(a, ty);
    let result = l.shift_right(a, amount, ty);
    l.write(d, ty, result)
}

fn shf(l: &mut Lowering) -> Result<()> {
    let left = Compute::new(Opcode::FunnelLeft).with(Flags::HI);
    let shift = l.required(&[("l", left), ("r", Opcode::FunnelRight.into())])?.with(l.required(&LIMITS)?);
    let ty = l.ty(&[&[B32]])?;
    let (d, [low, high, amount]) = l.form([ty, ty, U32])?;
    let result = l.op(shift, &[low, amount, high]);
    l.write(d, ty, result)
}

fn prmt(l: &mut Lowering) -> Result<()> {
    let mode = l.choice(&[
        ("f4e", Flags::F4E),
        ("b4e", Flags::B4E),
        ("rc8", Flags::RC8),
        ("ecl", Flags::ECL),
        ("ecr", Flags::ECR),
        ("rc16", Flags::RC16),
    ]);
    direct(
        l,
        mode.map_or(Opcode::Permute.into(), |mode| Compute::new(Opcode::PermuteMode).with(mode)),
        &[B32],
    )
}

fn popc(l: &mut Lowering) -> Result<()> {
    let ty = l.ty(&[WHOLE_BITS])?;
    let (d, [a]) = l.form([ty])?;
    let counts = l.per_word(ty.words(), |l, index| l.op(Opcode::PopCount, &[a.word(index)]));
    let count = if counts.is_wide() { l.add(counts.low(), counts.high()) } else { counts };
    l.write(d, U32, count)
}

/// The position of the highest bit that differs from the sign, or -1.
fn leading_bit(l: &mut Lowering, a: Value, ty: Type) -> Value {
    if !a.is_wide() {
        return l.op(on_words(Opcode::FindLeading, ty), &[a]);
    }
    let mut a = a;
    if ty.is_signed() {
        let sign = l.shift_right(a.high(), immediate(31), ty);
        a = l.bitwise(Opcode::Xor, a, Value::pair(sign, sign));
    }
    let in_high = l.compare(a.high(), Comparison::Ne, ZERO, U32);
    let word = l.select(in_high, a.high(), a.low());
    let position = leading_bit(l, word, U32);
    l.update(in_high, position, Opcode::Add, &[position, immediate(32)]);
    position
}

fn clz(l: &mut Lowering) -> Result<()> {
    let ty = l.ty(&[WHOLE_BITS])?;
    let (d, [a]) = l.form([ty])?;
    let position = leading_bit(l, a, ty);
    let zeros = l.subtract(immediate(ty.bits() - 1), position);
    l.write(d, U32, zeros)
}

fn bfind(l: &mut Lowering) -> Result<()> {
    let (from_top, ty) = (l.has("shiftamt"), l.ty(&[WHOLE_INTEGERS])?);
    let (d, [a]) = l.form([ty])?;
    if from_top && !a.is_wide() {
        let shift = l.op(on_words(Opcode::FindLeading, ty).with(Flags::SHIFTAMT), &[a]);
        return l.write(d, U32, shift);
    }
    let position = leading_bit(l, a, ty);
    if from_top {
        let missing = l.is_negative(position);
        l.update(!missing, position, Opcode::Add, &[immediate(63), -position]);
    }
    l.write(d, U32, position)
}

/// The position of the `offset`th set bit from `base`, upwards or downwards, by binary search.
fn fns(l: &mut Lowering) -> Result<()> {
    let ty = l.ty(&[&[B32]])?;
    let (d, [mask, base, offset]) = l.form([ty, U32, S32])?;
    // A search downwards is one upwards in the mirror image.
    let downwards = l.is_negative(offset);
    let mirror = l.select(downwards, immediate(31), ZERO);
    let reversed = l.op(Opcode::BitReverse, &[mask]);
    let (mask, base) = (l.select(downwards, reversed, mask), l.op(Opcode::Xor, &[base, mirror]));
    // An offset of 0 asks about the base alone.
    let only_base = l.compare(offset, Comparison::Eq, ZERO, U32);
    let (width, distance) = (l.select(only_base, immediate(1), immediate(32)), l.absolute(offset));
    let (range, wanted) =
        (l.op(Opcode::BitMask, &[base, width]), l.min_max(false, distance, immediate(1), U32));
    let candidates = l.op(Opcode::And, &[mask, range]);
    let too_few_below = |l: &mut Lowering, end| {
        let below = l.op(on_words(Opcode::Extend, U32), &[candidates, end]);
        let count = l.op(Opcode::PopCount, &[below]);
        l.compare(count, Comparison::Lt, wanted, U32)
    };
    let mut position = ZERO;
    for step in [16, 8, 4, 2, 1] {
        let further = l.add(position, immediate(step));
        let too_few = too_few_below(l, further);
        position = l.select(too_few, further, position);
    }
    let (missing, position) = (too_few_below(l, immediate(32)), l.op(Opcode::Xor, &[position, mirror]));
    let result = l.select(missing, ONES, position);
    l.write(d, ty, result)
}

fn brev(l: &mut Lowering) -> Result<()> {
    let ty = l.ty(&[WHOLE_BITS])?;
    let (d, [a]) = l.form([ty])?;
    let result =
        l.per_word(ty.words(), |l, index| l.op(Opcode::BitReverse, &[a.word(ty.words() - 1 - index)]));
    l.write(d, ty, result)
}

/// A field's position and length count modulo 256.
fn field(l: &mut Lowering, position: Value, length: Value) -> [Value; 2] {
    [position, length].map(|value| l.mask(value, 0xff))
}

fn bfe(l: &mut Lowering) -> Result<()> {
    let ty = l.ty(&[WHOLE_INTEGERS])?;
    let (d, [a, position, length]) = l.form([ty, U32, U32])?;
    let [position, length] = field(l, position, length);
    let shifted = l.shift_right(a, position, ty);
    let result = if a.is_wide() {
        let spare = l.subtract(immediate(64), length);
        let spare = l.min_max(false, spare, ZERO, S32);
        let at_top = l.shift_left(shifted, spare);
        l.shift_right(at_top, spare, ty)
    } else {
        l.op(on_words(Opcode::Extend, ty), &[shifted, length])
    };
    l.write(d, ty, result)
}

fn bfi(l: &mut Lowering) -> Result<()> {
    let ty = l.ty(&[WHOLE_BITS])?;
    let (d, [inserted, base, position, length]) = l.form([ty, ty, U32, U32])?;
    let [position, length] = field(l, position, length);
    let mask = if base.is_wide() {
        let from_start = l.shift_left(wide(u64::MAX), position);
        let from_end = l.shift_left(from_start, length);
        l.bitwise(Opcode::Xor, from_start, from_end)
    } else {
        l.op(Opcode::BitMask, &[position, length])
    };
    let inserted = l.shift_left(inserted, position);
    let result = l.logic(A & B | C & !B, [inserted, mask, base]);
    l.write(d, ty, result)
}

/// `bmsk` and `szext`, whose last operand is a number of bits.
fn with_width(l: &mut Lowering, opcode: Opcode, types: &[Type]) -> Result<()> {
    let limit = l.required(&LIMITS)?;
    direct(l, Compute::new(opcode).with(limit), types)
}
