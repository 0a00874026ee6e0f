//! Division, roots and transcendental functions, built on the special function unit.
//!
//! That unit gives about 22 bits and treats subnormal numbers as zeros. So without `.ftz` small
//! operands are scaled first, and an exactly rounded result takes Newton steps in FMAs, with a branch
//! to a slow path for extreme operands. The sequences are ptxas's, so that they take the same time, but
//! their last instruction computes the exact result from the original operands. So does the slow path, but for a zero.

use isa::Compute;
use isa::compute::{Comparison, Flags, Opcode, Rounding};

use super::float::{FMA, MULTIPLY, flush, in_precision};
use super::{FLOATS, HALVES, Rules, machine};
use crate::builtin::ir::Terminator;
use crate::diagnostic::Result;
use crate::lower::emit::{A, B, C};
use crate::lower::function::Lowering;
use crate::lower::value::{TRUE, Value, ZERO, double, immediate, single};
use crate::ptx::Type::{self, *};

pub(super) const RULES: Rules = &[
    ("div", div),
    ("rcp", rcp),
    ("sqrt", sqrt),
    ("rsqrt", rsqrt),
    ("sin", |l| trigonometric(l, Opcode::Sin)),
    ("cos", |l| trigonometric(l, Opcode::Cos)),
    ("lg2", lg2),
    ("ex2", ex2),
    ("tanh", tanh),
];

/// 2²⁴, which makes every subnormal number normal.
const UPSCALE: f32 = 16_777_216.0;
/// 2¹²⁶: the reciprocal of anything larger is subnormal.
const LARGEST_DIVISOR: f32 = 1.0 / f32::MIN_POSITIVE;

/// Takes a rounding or `.approx`, which is `None`.
fn accuracy(l: &mut Lowering) -> Result<Option<Rounding>> {
    if l.has("approx") { Ok(None) } else { l.required_rounding().map(Some) }
}

fn approximate_type(l: &mut Lowering, types: &[&[Type]]) -> Result<Type> {
    l.required(&[("approx", ())])?;
    l.ty(types)
}

fn fma(l: &mut Lowering, sources: [Value; 3]) -> Value {
    l.op(in_precision(FMA, if sources[0].is_wide() { F64 } else { F32 }), &sources)
}

fn multiply(l: &mut Lowering, a: Value, b: Value) -> Value {
    l.op(in_precision(MULTIPLY, if a.is_wide() { F64 } else { F32 }), &[a, b])
}

fn compare(l: &mut Lowering, a: Value, comparison: Comparison, bound: f32) -> Value {
    l.op(Compute::new(Opcode::SetPredicateF32).comparison(comparison), &[a, single(bound), TRUE])
}

fn is_subnormal(l: &mut Lowering, a: Value) -> Value {
    !compare(l, a.abs(), Comparison::Geu, f32::MIN_POSITIVE)
}

/// `a`, times `factor` where `condition` holds.
fn scale_if(l: &mut Lowering, condition: Value, a: Value, factor: f32, flags: Flags) -> Value {
    let scaled = l.variable(a);
    l.update(condition, scaled, Compute::new(Opcode::MulF32).with(flags), &[a, single(factor)]);
    scaled
}

/// Whether the top word of a positive number is outside `start..end`.
fn is_outside(l: &mut Lowering, top: Value, start: u32, end: u32) -> Value {
    let above_start = l.add(top, immediate(start.wrapping_neg()));
    l.compare(above_start, Comparison::Ge, immediate(end - start), U32)
}

/// The last step, and the branch that the common case takes round the slow path.
fn finish(l: &mut Lowering, exact: Compute, operands: &[Value], estimate: Value, is_extreme: Value) -> Value {
    let result = l.op(exact, &[operands, &[estimate]].concat());
    l.only_if(is_extreme, |l| {
        let (general, done) = (l.builder.block(), l.builder.block());
        l.builder.rare();
        let mut unless = |l: &mut Lowering, is_general: Value| {
            l.builder.branch(is_general.condition(), general);
            l.builder.rare();
        };
        let zero = match *operands {
            [a, b] => Some(zero_quotient(l, a, b, &mut unless)),
            [a] if matches!(exact.opcode, Opcode::SqrtFinishF32 | Opcode::SqrtFinishF64) => {
                let is_nonzero = is_nonzero(l, a);
                unless(l, is_nonzero);
                Some(a)
            }
            _ => None,
        };
        if let Some(zero) = zero {
            l.assign(result, zero);
            l.builder.terminate(None, Terminator::Jump(done.into()));
        }
        l.builder.enter(general);
        l.builder.rare();
        let again = l.op(exact, &[operands, &[result]].concat());
        l.assign(result, again);
        l.builder.enter(done);
    });
    result
}

fn top(a: Value) -> Value {
    a.word(a.words().len() - 1)
}

fn is_nonzero(l: &mut Lowering, a: Value) -> Value {
    let magnitude = l.mask(top(a), u32::MAX >> 1);
    let bits = if a.is_wide() { l.op(Opcode::Or, &[magnitude, a.low()]) } else { magnitude };
    l.compare(bits, Comparison::Ne, ZERO, U32)
}

/// Zero is the one extreme dividend that is common in real data. ptxas's routine comes to it after ruling out normal
/// operands, NaNs and infinities one branch at a time, and so does this. `unless` sends away the lanes with those.
fn zero_quotient(
    l: &mut Lowering,
    a: Value,
    b: Value,
    unless: &mut impl FnMut(&mut Lowering, Value),
) -> Value {
    let (fraction_bits, infinite) = if a.is_wide() { (20, 0x7ff) } else { (23, 0xff) };
    let [a_exponent, b_exponent] = [a, b].map(|operand| {
        let shifted = l.shift_right(top(operand), immediate(fraction_bits), U32);
        l.mask(shifted, infinite)
    });
    let [a_extreme, b_extreme] =
        [a_exponent, b_exponent].map(|exponent| is_outside(l, exponent, 1, infinite));
    let are_normal = l.predicate_logic(!(A | B), [a_extreme, b_extreme]);
    unless(l, are_normal);
    let compare = if a.is_wide() { Opcode::SetPredicateF64 } else { Opcode::SetPredicateF32 };
    let has_nan = l.op(Compute::new(compare).comparison(Comparison::Nan), &[a, b, TRUE]);
    unless(l, has_nan);
    for exponent in [0, infinite] {
        let is_extreme_divisor = l.compare(b_exponent, Comparison::Eq, immediate(exponent), U32);
        unless(l, is_extreme_divisor);
    }
    let is_nonzero = is_nonzero(l, a);
    unless(l, is_nonzero);
    let sign = l.logic((A ^ B) & C, [top(a), top(b), immediate(1 << 31)]);
    if a.is_wide() { Value::pair(ZERO, sign) } else { sign }
}

fn div(l: &mut Lowering) -> Result<()> {
    let ty = l.ty(&[FLOATS])?;
    let flags = flush(l, ty);
    let (d, [a, b]) = l.form([ty; 2])?;
    let result = match if ty == F32 { l.choice(&[("approx", false), ("full", true)]) } else { None } {
        Some(is_full) => approximate_quotient(l, [a, b], is_full, flags),
        None => {
            let opcode = if ty == F32 { Opcode::DivideFinishF32 } else { Opcode::DivideFinishF64 };
            let exact = Compute::new(opcode).rounding(l.required_rounding()?).with(flags);
            let reciprocal = refined_reciprocal(l, b);
            let quotient = multiply(l, a, reciprocal);
            let residual = fma(l, [-b, quotient, a]);
            let is_extreme =
                if ty == F32 { l.op(Opcode::DivideCheck, &[a, b]) } else { is_tiny(l, a, quotient) };
            finish(l, exact, &[a, b], residual, is_extreme)
        }
    };
    l.write(d, ty, result)
}

/// Whether a double-precision dividend or quotient is close to the subnormal numbers, judged by reading
/// their top words as single-precision numbers.
fn is_tiny(l: &mut Lowering, dividend: Value, quotient: Value) -> Value {
    let ample = compare(l, dividend.high().abs(), Comparison::Geu, f32::from_bits(0x0360_0000));
    let both = Compute::new(Opcode::SetPredicateF32).comparison(Comparison::Gt);
    !l.op(both, &[quotient.high().abs(), immediate(0x0010_0000), ample])
}

fn approximate_quotient(l: &mut Lowering, mut operands: [Value; 2], is_full: bool, flags: Flags) -> Value {
    let b = operands[1];
    let is_huge = is_full.then(|| compare(l, b.abs(), Comparison::Gt, LARGEST_DIVISOR));
    let is_small = (!flags.contains(Flags::FTZ)).then(|| is_subnormal(l, b));
    for (condition, factor) in [(is_huge, 0.25), (is_small, UPSCALE)] {
        if let Some(condition) = condition {
            operands = operands.map(|operand| scale_if(l, condition, operand, factor, flags));
        }
    }
    let reciprocal = l.op(Opcode::Reciprocal, &[operands[1]]);
    let multiply = Compute::new(Opcode::MulF32).with(flags);
    let ([quotient], instruction) = l.emit(multiply.into(), &[reciprocal, operands[0]]);
    instruction.fusable = true;
    quotient
}

/// ptxas expands a division after it has optimised, so divisions by one value share nothing.
fn first_estimate(l: &mut Lowering, opcode: Opcode, b: Value) -> Value {
    let ([estimate], instruction) = l.emit(opcode.into(), &[b]);
    instruction.is_unshared = true;
    estimate
}

/// An estimate of `1 / b`, and `1 - b * estimate`.
fn reciprocal_and_error(l: &mut Lowering, b: Value) -> [Value; 2] {
    if !b.is_wide() {
        let estimate = first_estimate(l, Opcode::Reciprocal, b);
        return [estimate, fma(l, [-b, estimate, single(1.0)])];
    }
    let estimate = Value::pair(ZERO, first_estimate(l, Opcode::Reciprocal64High, b.high()));
    let error = fma(l, [-b, estimate, double(1.0)]);
    let series = fma(l, [error, error, error]);
    let estimate = fma(l, [estimate, series, estimate]);
    [estimate, fma(l, [-b, estimate, double(1.0)])]
}

fn refined_reciprocal(l: &mut Lowering, b: Value) -> Value {
    let [estimate, error] = reciprocal_and_error(l, b);
    fma(l, [estimate, error, estimate])
}

fn rcp(l: &mut Lowering) -> Result<()> {
    let (rounding, ty) = (accuracy(l)?, l.ty(&[FLOATS])?);
    let flags = flush(l, ty);
    let (d, [a]) = l.form([ty])?;
    let result = match (rounding, ty) {
        (None, F64) => {
            l.required(&[("ftz", ())])?;
            Value::pair(ZERO, l.op(Opcode::Reciprocal64High, &[a.high()]))
        }
        (None, _) if flags.contains(Flags::FTZ) => l.op(Opcode::Reciprocal, &[a]),
        (None, _) => {
            let (is_small, is_huge) =
                (is_subnormal(l, a), compare(l, a.abs(), Comparison::Gt, LARGEST_DIVISOR));
            let scale = l.select(is_small, single(UPSCALE), single(1.0));
            let scale = l.select(is_huge, single(0.25), scale);
            let scaled = multiply(l, a, scale);
            let reciprocal = l.op(Opcode::Reciprocal, &[scaled]);
            multiply(l, scale, reciprocal)
        }
        (Some(rounding), _) => {
            let (opcode, [start, end]) = match ty {
                F32 => (Opcode::ReciprocalFinishF32, [0x0080_0000, 0x7e80_0000]),
                _ => (Opcode::ReciprocalFinishF64, [0x0010_0000, 0x7fd0_0000]),
            };
            let magnitude = l.mask(top(a), u32::MAX >> 1);
            let (is_extreme, [_, error]) = (is_outside(l, magnitude, start, end), reciprocal_and_error(l, a));
            finish(l, Compute::new(opcode).rounding(rounding).with(flags), &[a], error, is_extreme)
        }
    };
    l.write(d, ty, result)
}

/// A root of `a`. `unscale` is the same root of `1 / UPSCALE`.
fn approximate_root(l: &mut Lowering, opcode: Opcode, a: Value, unscale: f32) -> Value {
    if l.has("ftz") {
        return l.op(opcode, &[a]);
    }
    let is_small = is_subnormal(l, a);
    let scaled = scale_if(l, is_small, a, UPSCALE, Flags::empty());
    let root = l.op(opcode, &[scaled]);
    scale_if(l, is_small, root, unscale, Flags::empty())
}

/// `1 / sqrt(a)` of a normal double, to within rounding.
fn reciprocal_root(l: &mut Lowering, a: Value) -> Value {
    let estimate = Value::pair(ZERO, l.op(Opcode::ReciprocalSqrt64High, &[a.high()]));
    let square = multiply(l, estimate, estimate);
    let error = fma(l, [a, -square, double(1.0)]);
    let (series, step) = (fma(l, [error, double(0.375), double(0.5)]), multiply(l, estimate, error));
    fma(l, [series, step, estimate])
}

fn sqrt(l: &mut Lowering) -> Result<()> {
    let rounding = accuracy(l)?;
    let ty = l.ty(&[if rounding.is_some() { FLOATS } else { &[F32] }])?;
    let (d, [a]) = l.form([ty])?;
    let Some(rounding) = rounding else {
        let root = approximate_root(l, Opcode::Sqrt, a, UPSCALE.sqrt().recip());
        return l.write(d, ty, root);
    };
    let (opcode, reciprocal, is_extreme) = match ty {
        F32 => (
            Opcode::SqrtFinishF32,
            l.op(Opcode::ReciprocalSqrt, &[a]),
            is_outside(l, a, 0x0d00_0000, 0x7f80_0000),
        ),
        _ => {
            (Opcode::SqrtFinishF64, reciprocal_root(l, a), is_outside(l, a.high(), 0x0350_0000, 0x7ff0_0000))
        }
    };
    let root = multiply(l, a, reciprocal);
    let residual = fma(l, [-root, root, a]);
    let exact = Compute::new(opcode).rounding(rounding).with(flush(l, ty));
    let result = finish(l, exact, &[a], residual, is_extreme);
    l.write(d, ty, result)
}

fn rsqrt(l: &mut Lowering) -> Result<()> {
    let ty = approximate_type(l, &[FLOATS])?;
    let (d, [a]) = l.form([ty])?;
    let result = if ty == F32 {
        approximate_root(l, Opcode::ReciprocalSqrt, a, UPSCALE.sqrt())
    } else if l.has("ftz") {
        Value::pair(ZERO, l.op(Opcode::ReciprocalSqrt64High, &[a.high()]))
    } else {
        let (result, is_extreme) = (reciprocal_root(l, a), is_outside(l, a.high(), 0x0010_0000, 0x7ff0_0000));
        l.only_if(is_extreme, |l| {
            l.builder.rare();
            let root = l.op(Opcode::SqrtFinishF64, &[a, result]);
            let reciprocal = l.op(Opcode::ReciprocalFinishF64, &[root, root]);
            l.assign(result, reciprocal);
        });
        result
    };
    l.write(d, ty, result)
}

fn trigonometric(l: &mut Lowering, opcode: Opcode) -> Result<()> {
    let ty = approximate_type(l, &[&[F32]])?;
    l.ignore(&["ftz"]);
    let (d, [a]) = l.form([ty])?;
    let to_turns = Compute::new(Opcode::MulF32).rounding(Rounding::Zero);
    let turns = l.op(to_turns, &[a, single(std::f32::consts::FRAC_1_PI / 2.0)]);
    let result = l.op(opcode, &[turns]);
    l.write(d, ty, result)
}

fn lg2(l: &mut Lowering) -> Result<()> {
    let ty = approximate_type(l, &[&[F32]])?;
    let (d, [a]) = l.form([ty])?;
    if l.has("ftz") {
        let result = l.op(Opcode::Log2, &[a]);
        return l.write(d, ty, result);
    }
    let is_small = is_subnormal(l, a);
    let scaled = scale_if(l, is_small, a, UPSCALE, Flags::empty());
    let result = l.op(Opcode::Log2, &[scaled]);
    l.update(is_small, result, Opcode::AddF32, &[result, single(-24.0)]);
    l.write(d, ty, result)
}

fn ex2(l: &mut Lowering) -> Result<()> {
    let ty = approximate_type(l, &[&[F32], HALVES])?;
    let flushes = !matches!(ty, F16 | F16x2) && l.has("ftz");
    let (d, [a]) = l.form([ty])?;
    let result = match ty {
        F32 if flushes => l.op(Opcode::Exp2, &[a]),
        F32 => {
            // A subnormal result is the square of a normal one.
            let is_small = !compare(l, a, Comparison::Geu, -126.0);
            let halved = scale_if(l, is_small, a, 0.5, Flags::empty());
            let result = l.op(Opcode::Exp2, &[halved]);
            l.update(is_small, result, Opcode::MulF32, &[result, result]);
            result
        }
        _ => on_each_half(l, Opcode::Exp2Half, a, ty),
    };
    l.write(d, ty, result)
}

fn tanh(l: &mut Lowering) -> Result<()> {
    let ty = approximate_type(l, &[&[F32], HALVES])?;
    let (d, [a]) = l.form([ty])?;
    let result = if ty == F32 { l.op(Opcode::Tanh, &[a]) } else { on_each_half(l, Opcode::TanhHalf, a, ty) };
    l.write(d, ty, result)
}

fn on_each_half(l: &mut Lowering, opcode: Opcode, a: Value, ty: Type) -> Value {
    let compute = Compute::new(opcode).ty(machine(if matches!(ty, F16 | F16x2) { F16 } else { Bf16 }));
    let low = l.op(compute, &[a]);
    if ty.bits() == 16 {
        return low;
    }
    let upper = l.unpack(a, 1, 2);
    let high = l.op(compute, &[upper]);
    l.pack(&[low, high], 2)
}
