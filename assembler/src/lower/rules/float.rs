//! Floating-point arithmetic in half, single and double precision.

use isa::compute::{Combine, Comparison, Flags, Opcode, Rounding};
use isa::{Compute, Op};

use super::{FLOATS, HALVES, Rules, paired};
use crate::diagnostic::Result;
use crate::lower::emit::{A, B, C};
use crate::lower::function::Lowering;
use crate::lower::value::{TRUE, Value, ZERO, immediate, wide};
use crate::ptx::Type::{self, *};

pub(super) const RULES: Rules = &[
    ("add", |l| binary(l, ADD, |b| b)),
    ("sub", |l| binary(l, ADD, |b| -b)),
    ("mul", |l| binary(l, MULTIPLY, |b| b)),
    ("fma", fma),
    ("mad", fma),
    ("abs", |l| sign(l, Value::abs)),
    ("neg", |l| sign(l, |a| -a)),
    ("min", |l| min_max(l, true)),
    ("max", |l| min_max(l, false)),
    ("copysign", copysign),
    ("testp", testp),
];

/// One operation's opcodes in half, single and double precision.
pub(super) type Precisions = [Opcode; 3];
pub(super) const ADD: Precisions = [Opcode::AddHalf, Opcode::AddF32, Opcode::AddF64];
pub(super) const MULTIPLY: Precisions = [Opcode::MulHalf, Opcode::MulF32, Opcode::MulF64];
pub(super) const FMA: Precisions = [Opcode::FmaHalf, Opcode::FmaF32, Opcode::FmaF64];

const SIGN_BIT: u32 = 1 << 31;

pub(super) fn in_precision([half, single, double]: Precisions, ty: Type) -> Compute {
    match ty {
        F64 => double.into(),
        F32 => single.into(),
        _ => Compute::new(half).ty(paired(ty)),
    }
}

/// Takes `.ftz` if `ty` can have it.
pub(super) fn flush(l: &mut Lowering, ty: Type) -> Flags {
    if matches!(ty, F32 | F16 | F16x2) { l.flag("ftz", Flags::FTZ) } else { Flags::empty() }
}

/// Takes the modifiers that `add`, `mul` and `fma` share. The rounding is `None` if it is left out.
fn arithmetic(l: &mut Lowering, opcodes: Precisions) -> Result<(Type, Compute, Option<Rounding>)> {
    let ty = l.ty(&[FLOATS, HALVES])?;
    let rounding = if FLOATS.contains(&ty) { l.rounding() } else { l.choice(&[("rn", Rounding::Nearest)]) };
    let mut compute = in_precision(opcodes, ty).rounding(rounding.unwrap_or_default()).with(flush(l, ty));
    if matches!(ty, F32 | F16 | F16x2) {
        compute = compute.with(l.flag("sat", Flags::SAT));
    }
    Ok((ty, compute, rounding))
}

fn binary(l: &mut Lowering, opcodes: Precisions, second: fn(Value) -> Value) -> Result<()> {
    let (ty, compute, rounding) = arithmetic(l, opcodes)?;
    let (d, [a, b]) = l.form([ty; 2])?;
    let ([result], instruction) = l.emit(Op::Compute(compute), &[a, second(b)]);
    instruction.fusable = rounding.is_none();
    l.write(d, ty, result)
}

fn fma(l: &mut Lowering) -> Result<()> {
    let (ty, mut compute, rounding) = arithmetic(l, FMA)?;
    if rounding.is_none() {
        return Err(l.error("is missing a modifier: expected a rounding such as `.rn`"));
    }
    if HALVES.contains(&ty) {
        compute = compute.with(l.flag("relu", Flags::RELU));
        if !compute.mode.has(Flags::FTZ) && !compute.mode.has(Flags::SAT) && l.has("oob") {
            compute.opcode = Opcode::FmaInBounds;
        }
    }
    let (d, sources) = l.form([ty; 3])?;
    let result = l.op(compute, &sources);
    l.write(d, ty, result)
}

/// Passes `a` through the adder, which applies its modifiers and the flags. Adding -0 changes no number.
pub(super) fn through_adder(l: &mut Lowering, a: Value, ty: Type, flags: Flags) -> Value {
    l.op(in_precision(ADD, ty).with(flags), &[a, -ZERO.resized(ty.words())])
}

fn sign(l: &mut Lowering, change: fn(Value) -> Value) -> Result<()> {
    let ty = l.ty(&[FLOATS, HALVES])?;
    let flags = flush(l, ty);
    let (d, [a]) = l.form([ty])?;
    let result = through_adder(l, change(a), ty, flags);
    l.write(d, ty, result)
}

fn min_max(l: &mut Lowering, is_min: bool) -> Result<()> {
    let ty = l.ty(&[FLOATS, HALVES])?;
    let (d, [a, b]) = l.form([ty; 2])?;
    if ty == F64 {
        let [take_a, both_nan] =
            l.results(if is_min { Opcode::PickMinF64 } else { Opcode::PickMaxF64 }, &[a, b]);
        let result = l.select(take_a, a, b);
        const QUIET_BIT: u32 = 1 << 19;
        l.update(both_nan, result.high(), Opcode::Or, &[b.high(), immediate(QUIET_BIT)]);
        return l.write(d, ty, result);
    }
    let flags = flush(l, ty) | l.flag("NaN", Flags::NAN) | l.flag("xorsign", Flags::XORSIGN);
    if flags.contains(Flags::XORSIGN) {
        l.required(&[("abs", ())])?;
    }
    let compute =
        if ty == F32 { Opcode::MinMaxF32.into() } else { Compute::new(Opcode::MinMaxHalf).ty(paired(ty)) };
    let result = l.op(compute.with(flags), &[a, b, immediate(is_min.into())]);
    l.write(d, ty, result)
}

/// `a` with its top word replaced.
fn with_top(a: Value, top: Value) -> Value {
    if a.is_wide() { Value::pair(a.low(), top) } else { top }
}

fn copysign(l: &mut Lowering) -> Result<()> {
    let ty = l.ty(&[FLOATS])?;
    let (d, [sign, magnitude]) = l.form([ty; 2])?;
    let top = ty.words() - 1;
    let signed = l.logic(A & !B | C & B, [magnitude.word(top), immediate(SIGN_BIT), sign.word(top)]);
    l.write(d, ty, with_top(magnitude, signed))
}

/// Without its sign, a number's class is a range of its bits.
fn testp(l: &mut Lowering) -> Result<()> {
    use Combine::{And, Or};
    use Comparison::{Eq, Ge, Gt, Le, Lt, Ne};
    let ty = l.ty(&[FLOATS])?;
    let [infinity, least_normal] = match ty {
        F32 => [f32::INFINITY, f32::MIN_POSITIVE].map(|number| immediate(number.to_bits())),
        _ => [f64::INFINITY, f64::MIN_POSITIVE].map(|number| wide(number.to_bits())),
    };
    let tests = l
        .required::<&[_]>(&[
            ("finite", &[(And, Lt, infinity)]),
            ("infinite", &[(And, Eq, infinity)]),
            ("number", &[(And, Le, infinity)]),
            ("notanumber", &[(And, Gt, infinity)]),
            ("subnormal", &[(And, Lt, least_normal), (And, Ne, ZERO)]),
            // The manual counts zero as normal.
            ("normal", &[(And, Lt, infinity), (And, Ge, least_normal), (Or, Eq, ZERO)]),
        ])?
        .to_vec();
    let (d, [a]) = l.form([ty])?;
    let top = l.mask(a.word(ty.words() - 1), !SIGN_BIT);
    let mut outcome = TRUE;
    for (combine, comparison, bound) in tests {
        [outcome] = l.compare_and_combine([with_top(a, top), bound], comparison, U32, (combine, outcome));
    }
    l.write(d, Pred, outcome)
}
