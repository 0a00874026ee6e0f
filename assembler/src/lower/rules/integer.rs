//! Integer arithmetic, and the carry chains of extended precision.

use isa::Compute;
use isa::compute::{Comparison, Flags, Opcode, Type as Machine};

use super::{INTEGERS, Rules, paired};
use crate::diagnostic::Result;
use crate::lower::emit::{A, B, C, on_words};
use crate::lower::function::Lowering;
use crate::lower::value::{FALSE, Value, ZERO, immediate};
use crate::ptx::Type::{self, *};
use crate::ptx::ast::Operand;

pub(super) const RULES: Rules = &[
    ("add", |l| add(l, Sign::Plus, false)),
    ("addc", |l| add(l, Sign::Plus, true)),
    ("sub", |l| add(l, Sign::Minus, false)),
    ("subc", |l| add(l, Sign::Minus, true)),
    ("mul", |l| multiply(l, false)),
    ("mad", |l| multiply(l, true)),
    ("madc", |l| multiply_with_carry(l, true)),
    ("mul24", |l| multiply_24(l, false)),
    ("mad24", |l| multiply_24(l, true)),
    ("sad", sad),
    ("abs", |l| signed_unary(l, |l, a| l.absolute(a))),
    ("neg", |l| signed_unary(l, |l, a| l.subtract(ZERO, a))),
    ("min", |l| min_max(l, true)),
    ("max", |l| min_max(l, false)),
    ("dp4a", dp4a),
    ("dp2a", dp2a),
];

const WORDS: &[Type] = &[U32, S32];
const CHAINED: &[Type] = &[U32, S32, U64, S64];
const PAIRS: &[Type] = &[U16x2, S16x2];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sign {
    Plus,
    Minus,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Part {
    Low,
    High,
    Wide,
}

const HALVES: [(&str, Part); 2] = [("lo", Part::Low), ("hi", Part::High)];

fn add(l: &mut Lowering, sign: Sign, carry_in: bool) -> Result<()> {
    let carry_out = l.has("cc");
    let is_chained = carry_in || carry_out;
    let ty = l.ty(if is_chained {
        &[CHAINED]
    } else if sign == Sign::Plus {
        &[INTEGERS, PAIRS]
    } else {
        &[INTEGERS]
    })?;
    let (d, [a, b]) = l.form([ty; 2])?;
    let result = match (ty, sign) {
        _ if is_chained => chain(l, [a, b], sign, carry_in, carry_out),
        (S32, _) if l.has("sat") => saturating_add(l, a, b, sign),
        (U16x2 | S16x2, _) => l.op(Opcode::AddPacked, &[a, b]),
        (_, Sign::Plus) => l.add(a, b),
        (_, Sign::Minus) => l.subtract(a, b),
    };
    l.write(d, ty, result)
}

/// As in the hardware, a subtraction leaves the carry of `a + ~b + 1`, which is set when nothing is borrowed.
fn chain(l: &mut Lowering, [a, b]: [Value; 2], sign: Sign, carry_in: bool, carry_out: bool) -> Value {
    let mut carry = carry_in.then(|| Value::new([l.carry]));
    let sum = l.per_word(a.words().len(), |l, index| {
        let (a, b) = (a.word(index), b.word(index));
        let [sum, next] = match (carry, sign) {
            (None, Sign::Plus) => l.results(Opcode::Add3Carry, &[a, b, ZERO]),
            (None, Sign::Minus) => l.results(Opcode::Add3Carry, &[a, -b, ZERO]),
            (Some(carry), Sign::Plus) => l.results(Opcode::Add3Extended, &[a, b, ZERO, carry, FALSE]),
            (Some(carry), Sign::Minus) => l.results(Opcode::Add3Extended, &[a, !b, ZERO, carry, FALSE]),
        };
        carry = Some(next);
        sum
    });
    if let Some(carry) = carry.filter(|_| carry_out) {
        l.store_words(&[l.carry], carry.words());
    }
    sum
}

pub(super) fn saturating_add(l: &mut Lowering, a: Value, b: Value, sign: Sign) -> Value {
    let (sum, wrong_sign) = match sign {
        Sign::Plus => (l.add(a, b), !(A ^ B) & (A ^ C)),
        Sign::Minus => (l.subtract(a, b), (A ^ B) & (A ^ C)),
    };
    let wrong_sign = l.logic(wrong_sign, [a, b, sum]);
    let overflowed = l.is_negative(wrong_sign);
    let negative = l.is_negative(a);
    let limit = l.select(negative, immediate(i32::MIN as u32), immediate(i32::MAX as u32));
    l.select(overflowed, limit, sum)
}

/// The operands of `mul d, a, b` or `mad d, a, b, c`.
fn factors<'a, 's>(
    l: &mut Lowering<'a, 's>,
    ty: Type,
    addend: Option<Type>,
) -> Result<(&'a Operand<'s>, [Value; 3])> {
    match addend {
        Some(addend) => l.form([ty, ty, addend]),
        None => l.form([ty; 2]).map(|(d, [a, b])| (d, [a, b, ZERO])),
    }
}

fn multiply(l: &mut Lowering, has_addend: bool) -> Result<()> {
    if has_addend && l.instruction.modifiers.iter().any(|modifier| modifier.text == "cc") {
        return multiply_with_carry(l, false);
    }
    let part = l.required(&[HALVES[0], HALVES[1], ("wide", Part::Wide)])?;
    let ty = l.ty(if part == Part::Wide { &[&[U16, S16], WORDS] } else { &[INTEGERS] })?;
    let result_ty = match (part, ty) {
        (Part::Wide, U16) => U32,
        (Part::Wide, S16) => S32,
        (Part::Wide, U32) => U64,
        (Part::Wide, _) => S64,
        _ => ty,
    };
    let (d, [a, b, c]) = factors(l, ty, has_addend.then_some(result_ty))?;
    let [a, b] = [a, b].map(|factor| if part == Part::Low { factor } else { l.extend(factor, ty) });
    let result = match part {
        Part::Wide if ty.bits() == 32 => l.op(on_words(Opcode::MadWide, ty), &[a, b, c]),
        Part::Low | Part::Wide => l.multiply_add(a, b, c),
        Part::High => {
            let high = high_half(l, a, b, ty);
            if has_addend { add_to_high(l, high, c, ty) } else { high }
        }
    };
    l.write(d, result_ty, result)
}

fn high_half(l: &mut Lowering, a: Value, b: Value, ty: Type) -> Value {
    if ty.bits() > 16 {
        return l.multiply_high(a, b, ty);
    }
    let product = l.multiply_add(a, b, ZERO);
    l.shift_right(product, immediate(16), ty)
}

fn add_to_high(l: &mut Lowering, high: Value, c: Value, ty: Type) -> Value {
    if ty == S32 && l.has("sat") { saturating_add(l, high, c, Sign::Plus) } else { l.add(high, c) }
}

fn multiply_with_carry(l: &mut Lowering, carry_in: bool) -> Result<()> {
    let (part, carry_out, ty) = (l.required(&HALVES)?, l.has("cc"), l.ty(&[CHAINED])?);
    let (d, [a, b, c]) = l.form([ty; 3])?;
    let product = if part == Part::Low { l.multiply_add(a, b, ZERO) } else { l.multiply_high(a, b, ty) };
    let sum = chain(l, [product, c], Sign::Plus, carry_in, carry_out);
    l.write(d, ty, sum)
}

fn multiply_24(l: &mut Lowering, has_addend: bool) -> Result<()> {
    let (part, ty) = (l.required(&HALVES)?, l.ty(&[WORDS])?);
    let (d, [a, b, c]) = factors(l, ty, has_addend.then_some(ty))?;
    let [a, b] = [a, b].map(|factor| l.op(on_words(Opcode::Extend, ty), &[factor, immediate(24)]));
    let result = if part == Part::Low {
        l.multiply_add(a, b, c)
    } else {
        // Bits 16 to 47 of the product.
        let product = l.op(on_words(Opcode::MadWide, ty), &[a, b, ZERO]);
        let high = l.permute(product.low(), product.high(), 0x5432);
        if has_addend { add_to_high(l, high, c, ty) } else { high }
    };
    l.write(d, ty, result)
}

fn sad(l: &mut Lowering) -> Result<()> {
    let ty = l.ty(&[INTEGERS])?;
    let (d, [a, b, c]) = l.form([ty; 3])?;
    let [a, b] = [a, b].map(|value| l.extend(value, ty));
    let result = if ty.bits() == 64 {
        let a_is_greater = l.compare(a, Comparison::Ge, b, ty);
        let (forwards, backwards) = (l.subtract(a, b), l.subtract(b, a));
        let difference = l.select(a_is_greater, forwards, backwards);
        l.add(c, difference)
    } else {
        l.op(on_words(Opcode::AbsoluteDifference, ty), &[a, b, c])
    };
    l.write(d, ty, result)
}

fn signed_unary(l: &mut Lowering, operation: fn(&mut Lowering, Value) -> Value) -> Result<()> {
    let ty = l.ty(&[&[S16, S32, S64]])?;
    let (d, [a]) = l.form([ty])?;
    let a = l.extend(a, ty);
    let result = operation(l, a);
    l.write(d, ty, result)
}

fn min_max(l: &mut Lowering, is_min: bool) -> Result<()> {
    let ty = l.ty(&[INTEGERS, PAIRS])?;
    let (d, [a, b]) = l.form([ty; 2])?;
    let result = if ty.bits() == 64 {
        l.min_max(is_min, a, b, ty)
    } else {
        let relu = if matches!(ty, S32 | S16x2) { l.flag("relu", Flags::RELU) } else { Flags::empty() };
        l.op(Compute::new(Opcode::MinMax).with(relu).ty(paired(ty)), &[a, b, immediate(is_min.into())])
    };
    l.write(d, ty, result)
}

fn dp4a(l: &mut Lowering) -> Result<()> {
    dot_product(l, Opcode::Dot4.into(), [Machine::U8, Machine::S8])
}

fn dp2a(l: &mut Lowering) -> Result<()> {
    let half = l.required(&[("lo", Flags::empty()), ("hi", Flags::HI)])?;
    dot_product(l, Compute::new(Opcode::Dot2).with(half), [Machine::U16, Machine::S16])
}

/// `elements` are the unsigned and the signed type of what the first source packs.
fn dot_product(l: &mut Lowering, compute: Compute, elements: [Machine; 2]) -> Result<()> {
    let (first, second) = (l.ty(&[WORDS])?, l.ty(&[WORDS])?);
    let (d, sources) = l.form([first, second, S32])?;
    let bytes = if second.is_signed() { Machine::S8 } else { Machine::U8 };
    let result = l.op(compute.ty(elements[usize::from(first.is_signed())]).from(bytes), &sources);
    l.write(d, S32, result)
}
