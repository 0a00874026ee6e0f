//! Integer division, which the hardware lacks.
//!
//! As in ptxas, a floating-point reciprocal that errs low is refined by Newton's method. That gives a
//! quotient at most 2 too small, which is then corrected. Dividing by zero gives all ones.

use isa::Compute;
use isa::compute::{Comparison, Flags, Opcode, Rounding, Type as Machine};

use super::{INTEGERS, Rules, machine};
use crate::diagnostic::Result;
use crate::lower::emit::on_words;
use crate::lower::function::Lowering;
use crate::lower::value::{ONES, Value, ZERO, immediate, wide};
use crate::ptx::Type::{self, U32, U64};

pub(super) const RULES: Rules = &[("div", |l| divide(l, false)), ("rem", |l| divide(l, true))];

fn divide(l: &mut Lowering, wants_remainder: bool) -> Result<()> {
    let ty = l.ty(&[INTEGERS])?;
    let (d, sources) = l.form([ty; 2])?;
    let [a, b] = sources.map(|source| l.extend(source, ty));
    let [dividend, divisor] = [a, b].map(|value| if ty.is_signed() { l.absolute(value) } else { value });
    let [quotient, remainder] =
        if a.is_wide() { divide_64(l, dividend, divisor) } else { divide_32(l, dividend, divisor) };
    let mut result = if wants_remainder { remainder } else { quotient };
    if ty.is_signed() {
        let top = ty.words() - 1;
        let sign = if wants_remainder { a } else { l.op(Opcode::Xor, &[a.word(top), b.word(top)]) };
        let negative = l.is_negative(sign);
        result = l.negate_if(negative, result);
    }
    let by_zero = l.compare(b, Comparison::Eq, ZERO, U32);
    let result = l.select(by_zero, if a.is_wide() { wide(u64::MAX) } else { ONES }, result);
    l.write(d, ty, result)
}

/// A little less than `2ⁿ / b`, where `ty` has `n` bits.
fn estimate_reciprocal(l: &mut Lowering, b: Value, ty: Type) -> Value {
    let convert = Compute::new(Opcode::Convert);
    let float = l.op(convert.rounding(Rounding::Up).ty(Machine::F32).from(machine(ty)), &[b]);
    let reciprocal = l.op(Opcode::Reciprocal, &[float]);
    // Raises the exponent by n, and takes off the two units in the last place that could be too many.
    let scaled = l.add(reciprocal, immediate((ty.bits() << 23) - 2));
    l.op(convert.rounding(Rounding::Zero).with(Flags::FTZ).ty(machine(ty)).from(Machine::F32), &[scaled])
}

fn divide_32(l: &mut Lowering, a: Value, b: Value) -> [Value; 2] {
    let estimate = estimate_reciprocal(l, b, U32);
    let minus_b = l.subtract(ZERO, b);
    let error = l.multiply_add(minus_b, estimate, ZERO);
    let reciprocal = l.op(on_words(Opcode::MadHigh, U32), &[estimate, error, Value::pair(ZERO, estimate)]);
    let quotient = l.multiply_high(reciprocal, a, U32);
    let minus_quotient = l.subtract(ZERO, quotient);
    let remainder = l.multiply_add(b, minus_quotient, a);
    let [quotient, remainder] = [quotient, remainder].map(|value| l.variable(value));
    for _ in 0..2 {
        let too_small = l.compare(remainder, Comparison::Ge, b, U32);
        l.update(too_small, remainder, Opcode::Add, &[remainder, -b]);
        l.update(too_small, quotient, Opcode::Add, &[quotient, immediate(1)]);
    }
    [quotient, remainder]
}

fn divide_64(l: &mut Lowering, a: Value, b: Value) -> [Value; 2] {
    let mut reciprocal = estimate_reciprocal(l, b, U64);
    let minus_b = l.subtract(ZERO, b);
    for _ in 0..2 {
        let error = l.multiply_add(reciprocal, minus_b, ZERO);
        let correction = l.multiply_high(reciprocal, error, U64);
        reciprocal = l.add(reciprocal, correction);
    }
    let mut quotient = l.multiply_high(reciprocal, a, U64);
    let mut remainder = l.multiply_add(quotient, minus_b, a);
    for _ in 0..2 {
        let too_small = l.compare(remainder, Comparison::Ge, b, U64);
        let (less, more) = (l.add(remainder, minus_b), l.add(quotient, wide(1)));
        remainder = l.select(too_small, less, remainder);
        quotient = l.select(too_small, more, quotient);
    }
    [quotient, remainder]
}
