//! Single- and double-precision arithmetic, exact to the last bit.
//!
//! Division and roots are sequences of instructions on the hardware. The `finish` instructions, which it does
//! not have, let a compiler end such a sequence with the exact result: they ignore the estimate, which is
//! there only to make them wait for it.

use rustc_apfloat::ieee::{Double, Quad};
use rustc_apfloat::{Float, FloatConvert, Round};

use super::declare::instructions;
use super::numeric::{Inexact, SIGN, flush_if_tiny, propagate, rounded_sum, single};
use super::{Flags, Mode, Rounding};
use crate::Pipe;

instructions! {
    /// `a + b`.
    AddF32 = "add{.rnd}{.ftz}{.sat}.f32" on Pipe::Fp32,
    |m, a: f32, b: f32| -> f32 {
        if is_nearest(m) { a + b } else { rounded_sum(a.into(), b.into(), m.rounding) }
    },
    vectorised [
        m.plain().bare(), m.plain(), m.plain().with(Flags::FTZ), m.plain().rounding(Rounding::Zero), m,
    ], examples [
        "add.f32 1.5, 2.0 => 3.5", "add.rp.f32 1.0, 1e-30 => 1.0000001", "add.rm.f32 1.0, -1.0 => -0.0",
        "add.f32 inf, -inf => 0x7fffffff", "add.ftz.f32 1e-40, 0.0 => 0.0", "add.sat.f32 nan, 0.0 => 0.0",
    ];

    /// `a * b`, divided or multiplied by 2, 4 or 8 if the scale says so.
    MulF32 = "mul{.rnd}{.ftz}{.sat}{.scale}.f32" on Pipe::Fp32,
    |m, a: f32, b: f32| -> f32 { flush_if_tiny(m, multiply(a, b, m), multiply(a + a, b, m)) },
    vectorised [
        m.plain().bare(), m.plain(), m.plain().with(Flags::FTZ), m.plain().rounding(Rounding::Zero),
        m.without(Flags::FTZ), m,
    ], examples [
        "mul.f32 1.5, 3.0 => 4.5", "mul.rz.f32 3e38, 2.0 => 0x7f7fffff", "mul.d2.f32 3.0, 3.0 => 4.5",
        "mul.ftz.f32 0x800000, 0x3f7fffff => 0", "mul.ftz.f32 0x800001, 0x3f7ffffe => 0x800000",
        "mul.rp.ftz.f32 0x800000, 0x3f7fffff => 0", "mul.rp.ftz.f32 0x800001, 0x3f7ffffe => 0x800000",
    ];

    /// `a * b + c`, rounded once.
    FmaF32 = "fma{.rnd}{.ftz}{.sat}.f32" on Pipe::Fp32,
    |m, a: f32, b: f32, c: f32| -> f32 { flush_if_tiny(m, fused(a, b, c, m), fused(a + a, b, c + c, m)) },
    vectorised [m.plain().bare(),
        m.plain(), m.plain().with(Flags::FTZ), m.plain().with(Flags::SAT),
        m.plain().rounding(Rounding::Down), m.without(Flags::FTZ), m,
    ], examples [
        "fma.f32 1.5, 2.0, 0.25 => 3.25", "fma.rm.f32 -1e-30, 1e-30, 1.0 => 0.99999994",
        "fma.ftz.f32 0x800000, 0x3f7fffff, 0 => 0", "fma.ftz.f32 0x800001, 0x3f7ffffe, 0 => 0x800000",
    ];

    /// The lesser of `a` and `b` where `lesser` holds, and elsewhere the greater. A NaN loses, and -0 < +0.
    MinMaxF32 = "minmax{.ftz}{.nan}{.xorsign}.f32" on Pipe::Alu,
    |m, a: f32, b: f32, lesser: bool| -> f32 { extreme(a, b, lesser, m) },
    vectorised [m.plain().bare(), m.plain(), m], examples [
        "minmax.f32 0.0, -0.0, true => -0.0", "minmax.f32 nan, 1.0, false => 1.0",
        "minmax.nan.f32 nan, 1.0, false => 0x7fffffff", "minmax.xorsign.f32 -1.0, 2.0, false => -2.0",
    ];

    /// Whether `a / b` needs the long way round, because the short sequence could leave the normal range.
    DivideCheck = "div.check.f32" on Pipe::Special,
    |m, a: f32, b: f32| -> bool {
        let exponent = |x: f32| (x.to_bits() >> 23 & 0xff) as i32 - 127;
        let (a, b) = (exponent(a), exponent(b));
        (a <= -103) | (a >= 128) | (b <= -126) | (b >= 125) | (a - b <= -125) | (a - b >= 127)
    },
    vectorised [m.plain()], examples ["div.check.f32 1.0, 3.0 => false", "div.check.f32 1.0, 0.0 => true"];

    /// `a / b`, exactly rounded.
    DivideFinishF32 = "div.finish{.rnd}{.ftz}.f32" on Pipe::Fp32,
    |m, a: f32, b: f32, estimate: f32 = 0| -> f32 {
        flush_if_tiny(m, divide(a, b, m), divide(a + a, b, m))
    },
    vectorised [m.plain(), m.rounding(Rounding::Nearest)], examples [
        "div.finish.f32 1.0, 3.0, 0.0 => 0.33333334", "div.finish.rz.f32 1.0, 3.0, 0.0 => 0.3333333",
        "div.finish.ftz.f32 0xffffff, 2.0, 0.0 => 0",
    ];

    /// `1 / a`, exactly rounded.
    ReciprocalFinishF32 = "rcp.finish{.rnd}{.ftz}.f32" on Pipe::Fp32,
    |m, a: f32, estimate: f32 = 0| -> f32 { flush_if_tiny(m, divide(1.0, a, m), divide(2.0, a, m)) },
    vectorised [m.plain(), m.rounding(Rounding::Nearest)], examples ["rcp.finish.f32 -0.0, 0.0 => -inf"];

    /// The square root of `a`, exactly rounded.
    SqrtFinishF32 = "sqrt.finish{.rnd}{.ftz}.f32" on Pipe::Fp32,
    |m, a: f32, estimate: f32 = 0| -> f32 {
        if is_nearest(m) { a.sqrt() } else { single(f64::from(a).sqrt()).round(m.rounding) }
    },
    vectorised [m.rounding(Rounding::Nearest)],
    examples ["sqrt.finish.f32 2.0, 0.0 => 1.4142135", "sqrt.finish.rp.f32 2.0, 0.0 => 1.4142137"];

    /// `a + b`.
    AddF64 = "add{.rnd}.f64" on Pipe::Fp64,
    |m, a: f64, b: f64| -> f64 {
        with_nan(m, if is_nearest(m) { a + b } else { directed_fma(a, 1.0, b, m.rounding) }, [b, a])
    },
    vectorised [m.plain()], examples [
        "add.f64 1.5, 2.0 => 3.5", "add.f64 inf, -inf => 0xfff8000000000000",
        "add.f64 1.0, -(0x7ff4000000000000) => 0x7ffc000000000000",
    ];

    /// `a * b`.
    MulF64 = "mul{.rnd}.f64" on Pipe::Fp64,
    |m, a: f64, b: f64| -> f64 {
        let directed = || hard(soft(a).mul_r(soft(b), direction(m.rounding)).value);
        with_nan(m, if is_nearest(m) { a * b } else { directed() }, [b, a])
    },
    vectorised [m.plain()], examples ["mul.f64 1.5, 3.0 => 4.5", "mul.rp.f64 1e-300, 1e-300 => 5e-324"];

    /// `a * b + c`, rounded once.
    FmaF64 = "fma{.rnd}.f64" on Pipe::Fp64,
    |m, a: f64, b: f64, c: f64| -> f64 {
        with_nan(m, if is_nearest(m) { a.mul_add(b, c) } else { directed_fma(a, b, c, m.rounding) }, [b, c, a])
    },
    vectorised [m.plain()],
    examples ["fma.f64 1.5, 2.0, 0.25 => 3.25", "fma.rp.f64 1e-200, 1e-200, 1.0 => 1.0000000000000002"];

    /// Whether the minimum of `a` and `b` is `a`, and whether both are NaN.
    PickMinF64 = "setp.min.f64" on Pipe::Fp64,
    |m, a: f64, b: f64| -> (bool, bool) { pick(a, b, a.total_cmp(&b).is_lt()) },
    vectorised [m],
    examples ["setp.min.f64 -0.0, 0.0 => true, false", "setp.min.f64 nan, nan => false, true"];

    /// Whether the maximum of `a` and `b` is `a`, and whether both are NaN.
    PickMaxF64 = "setp.max.f64" on Pipe::Fp64,
    |m, a: f64, b: f64| -> (bool, bool) { pick(a, b, a.total_cmp(&b).is_gt()) },
    vectorised [m], examples ["setp.max.f64 1.0, nan => true, false"];

    /// `a / b`, exactly rounded.
    DivideFinishF64 = "div.finish{.rnd}.f64" on Pipe::Fp64,
    |m, a: f64, b: f64, estimate: f64 = 0| -> f64 { with_nan(m, divide_f64(a, b, m), [a, b]) },
    vectorised [m.plain()], examples ["div.finish.rp.f64 1.0, 3.0, 0.0 => 0.33333333333333337"];

    /// `1 / a`, exactly rounded.
    ReciprocalFinishF64 = "rcp.finish{.rnd}.f64" on Pipe::Fp64,
    |m, a: f64, estimate: f64 = 0| -> f64 { with_nan(m, divide_f64(1.0, a, m), [a]) },
    vectorised [m.plain()], examples ["rcp.finish.f64 4.0, 0.0 => 0.25"];

    /// The square root of `a`, exactly rounded.
    SqrtFinishF64 = "sqrt.finish{.rnd}.f64" on Pipe::Fp64,
    |m, a: f64, estimate: f64 = 0| -> f64 {
        with_nan(m, if is_nearest(m) { a.sqrt() } else { directed_sqrt(a, m.rounding) }, [a])
    },
    vectorised [m.plain()],
    examples [
        "sqrt.finish.f64 2.0, 0.0 => 1.4142135623730951",
        "sqrt.finish.rz.f64 2.0, 0.0 => 1.414213562373095",
    ];
}

#[inline(always)]
fn is_nearest(mode: Mode) -> bool {
    matches!(mode.rounding, Rounding::Nearest)
}

#[inline(always)]
fn with_nan<const N: usize>(mode: Mode, result: f64, sources: [f64; N]) -> f64 {
    if mode.has(Flags::NO_NAN_F64) { result } else { propagate(result, sources) }
}

#[inline(always)]
fn multiply(a: f32, b: f32, mode: Mode) -> f32 {
    if is_nearest(mode) & (mode.scale == 0) {
        return a * b;
    }
    let scale = f64::from_bits(((1023 + i64::from(mode.scale)) as u64) << 52);
    single(f64::from(a) * f64::from(b) * scale).round(mode.rounding)
}

#[inline(always)]
pub(super) fn fused(a: f32, b: f32, c: f32, mode: Mode) -> f32 {
    if is_nearest(mode) {
        a.mul_add(b, c)
    } else {
        rounded_sum(f64::from(a) * f64::from(b), c.into(), mode.rounding)
    }
}

#[inline(always)]
pub(super) fn extreme(a: f32, b: f32, lesser: bool, mode: Mode) -> f32 {
    let own_signs = u32::from(mode.has(Flags::XORSIGN)) * SIGN;
    let (x, y) = (a.to_bits() & !own_signs, b.to_bits() & !own_signs);
    let ordered = |bits: u32| bits as i32 ^ ((bits as i32 >> 31) as u32 >> 1) as i32;
    let takes_a = (((ordered(x) < ordered(y)) == lesser) & !a.is_nan()) | b.is_nan();
    let chosen = f32::from_bits(if takes_a { x } else { y } | (a.to_bits() ^ b.to_bits()) & own_signs);
    if mode.has(Flags::NAN) & (a.is_nan() | b.is_nan()) { f32::NAN } else { chosen }
}

#[inline(always)]
fn pick(a: f64, b: f64, a_wins: bool) -> (bool, bool) {
    (!a.is_nan() & (a_wins | b.is_nan()), a.is_nan() & b.is_nan())
}

/// A double has over twice a single's precision, so an inexact quotient never looks exact in it.
#[inline(always)]
fn divide(a: f32, b: f32, mode: Mode) -> f32 {
    if is_nearest(mode) { a / b } else { single(f64::from(a) / f64::from(b)).round(mode.rounding) }
}

#[inline(always)]
fn divide_f64(a: f64, b: f64, mode: Mode) -> f64 {
    if is_nearest(mode) { a / b } else { hard(soft(a).div_r(soft(b), direction(mode.rounding)).value) }
}

pub(crate) fn directed_fma(a: f64, b: f64, c: f64, rounding: Rounding) -> f64 {
    hard(soft(a).mul_add_r(soft(b), soft(c), direction(rounding)).value)
}

fn directed_sqrt(a: f64, rounding: Rounding) -> f64 {
    let quad = |x: f64| -> Quad { soft(x).convert(&mut false).value };
    let root = a.sqrt();
    // Quadruple precision holds the square exactly.
    let order = quad(a).partial_cmp(&(quad(root) * quad(root)).value);
    Inexact::<f64>::new(root, order.map_or(0.0, |order| f64::from(order as i8))).round(rounding)
}

fn soft(x: f64) -> Double {
    Double::from_bits(x.to_bits().into())
}

fn hard(x: Double) -> f64 {
    f64::from_bits(x.to_bits() as u64)
}

pub(super) fn direction(rounding: Rounding) -> Round {
    match rounding {
        Rounding::Nearest => Round::NearestTiesToEven,
        Rounding::Zero => Round::TowardZero,
        Rounding::Down => Round::TowardNegative,
        Rounding::Up => Round::TowardPositive,
    }
}
