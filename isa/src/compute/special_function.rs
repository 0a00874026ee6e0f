//! The special-function unit's approximations.
//!
//! The hardware interpolates in tables that are not public. These keep within the PTX manual's error bounds,
//! but may differ from it in the last bits. They use only exactly rounded arithmetic, so every host agrees.

use std::f32::consts::{FRAC_1_SQRT_2, LOG2_E};
use std::f64::consts::{LN_2, TAU};

use super::declare::instructions;
use super::inputs::OfType;
use super::numeric::{Narrow, flush_if};
use crate::Pipe;

instructions! {
    /// About `1 / a`. Subnormal numbers count as zeros.
    Reciprocal = "rcp.approx.f32" on Pipe::Special,
    |m, a: f32| -> f32 { flush(1.0 / flush(a)) },
    vectorised [m.plain()], examples ["rcp.approx.f32 4.0 => 0.25", "rcp.approx.f32 -1e-40 => -inf"];

    /// About `1 / sqrt(a)`. Subnormal numbers count as zeros.
    ReciprocalSqrt = "rsqrt.approx.f32" on Pipe::Special,
    |m, a: f32| -> f32 { 1.0 / flush(a).sqrt() },
    vectorised [m.plain()], examples ["rsqrt.approx.f32 4.0 => 0.5", "rsqrt.approx.f32 -1.0 => 0x7fffffff"];

    /// About `sqrt(a)`. Subnormal numbers count as zeros.
    Sqrt = "sqrt.approx.f32" on Pipe::Special,
    |m, a: f32| -> f32 { flush(a).sqrt() },
    vectorised [m.plain()], examples ["sqrt.approx.f32 9.0 => 3.0"];

    /// About `2ᵃ`. Subnormal numbers count as zeros.
    Exp2 = "ex2.approx.f32" on Pipe::Special,
    |m, a: f32| -> f32 { exp2(a) },
    vectorised [m.plain()],
    examples ["ex2.approx.f32 3.0 => 8.0", "ex2.approx.f32 -127.0 => 0.0", "ex2.approx.f32 128.0 => inf"];

    /// About `log₂ a`. Subnormal numbers count as zeros.
    Log2 = "lg2.approx.f32" on Pipe::Special,
    |m, a: f32| -> f32 { log2(flush(a)) },
    vectorised [m.plain()], examples ["lg2.approx.f32 8.0 => 3.0", "lg2.approx.f32 0.0 => -inf"];

    /// About the sine of `a` whole turns.
    Sin = "sin.turns.f32" on Pipe::Special,
    |m, a: f32| -> f32 {
        let turns = a - a.round_ties_even();
        let folded = if turns.abs() > 0.25 { 0.5_f32.copysign(turns) - turns } else { turns };
        sine(if a.abs() < 0.25 { flush(a) } else { folded })
    },
    vectorised [m.plain()], examples ["sin.turns.f32 1.25 => 1.0", "sin.turns.f32 -0.0 => -0.0"];

    /// About the cosine of `a` whole turns.
    Cos = "cos.turns.f32" on Pipe::Special,
    |m, a: f32| -> f32 { sine(0.25 - (a - a.round_ties_even()).abs()) },
    vectorised [m.plain()], examples ["cos.turns.f32 0.0 => 1.0", "cos.turns.f32 0.5 => -1.0"];

    /// About `tanh a`.
    Tanh = "tanh.approx.f32" on Pipe::Special,
    |m, a: f32| -> f32 { tanh(a) },
    vectorised [m.plain()], examples ["tanh.approx.f32 -inf => -1.0", "tanh.approx.f32 1e-40 => 1e-40"];

    /// About the high word of `1 / x`, from the high word of the double `x`.
    Reciprocal64High = "rcp.approx.hi.f64" on Pipe::Special,
    |m, a: f32| -> u32 { high_word(1.0 / from_high_word(a)) },
    vectorised [m.plain()], examples ["rcp.approx.hi.f64 0x40000000 => 0x3fe00000"];

    /// About the high word of `1 / sqrt(x)`, from the high word of the double `x`.
    ReciprocalSqrt64High = "rsqrt.approx.hi.f64" on Pipe::Special,
    |m, a: f32| -> u32 { high_word(1.0 / from_high_word(a).sqrt()) },
    vectorised [m.plain()], examples ["rsqrt.approx.hi.f64 0x40100000 => 0x3fe00000"];

    /// About `2ᵃ`, of one half.
    Exp2Half = "ex2.approx.(f16|bf16)" on Pipe::Special,
    |m, a: OfType| -> u32 { Narrow::of(m.ty).round(exp2(Narrow::of(m.ty).widen(a.0 as u32)), m) },
    vectorised [], examples ["ex2.approx.f16 0x4000 => 0x4400"];

    /// About `tanh a`, of one half.
    TanhHalf = "tanh.approx.(f16|bf16)" on Pipe::Special,
    |m, a: OfType| -> u32 { Narrow::of(m.ty).round(tanh(Narrow::of(m.ty).widen(a.0 as u32)), m) },
    vectorised [], examples ["tanh.approx.bf16 0x7f80 => 0x3f80"];
}

#[inline(always)]
fn flush(x: f32) -> f32 {
    flush_if(true, x)
}

#[inline(always)]
fn flush_f64(x: f64) -> f64 {
    if x.abs() < f64::MIN_POSITIVE { 0_f64.copysign(x) } else { x }
}

/// The word arrives as an `f32` because its sign takes the same modifiers.
#[inline(always)]
fn from_high_word(word: f32) -> f64 {
    flush_f64(f64::from_bits(u64::from(word.to_bits()) << 32))
}

#[inline(always)]
fn high_word(x: f64) -> u32 {
    if x.is_nan() { 0x7fff_ffff } else { (flush_f64(x).to_bits() >> 32) as u32 }
}

/// The polynomial with these coefficients, the constant first.
#[inline(always)]
fn horner<const N: usize>(x: f32, coefficients: [f32; N]) -> f32 {
    let (mut sum, mut power) = (coefficients[N - 1], N - 1);
    while power > 0 {
        power -= 1;
        sum = sum.mul_add(x, coefficients[power]);
    }
    sum
}

/// Every `step`th coefficient of the series of `exp(rate x)` from the power `first` on, each `sign` times
/// the one before.
const fn taylor<const N: usize>(rate: f64, first: usize, step: usize, sign: f64) -> [f32; N] {
    let (mut coefficients, mut term, mut power) = ([0.0; N], 1.0, 0);
    while power < first + step * N {
        if power >= first && (power - first).is_multiple_of(step) {
            coefficients[(power - first) / step] = term as f32;
            term *= sign;
        }
        power += 1;
        term *= rate / power as f64;
    }
    coefficients
}

#[inline(always)]
fn exp2(x: f32) -> f32 {
    // Adding this leaves the nearest whole number in the low bits.
    const ROUNDER: f32 = 12_582_912.0;
    let whole = x + ROUNDER;
    let near_one = horner(x - (whole - ROUNDER), const { taylor::<8>(LN_2, 0, 1, 1.0) });
    let power = f32::from_bits(near_one.to_bits().wrapping_add(whole.to_bits() << 23));
    let bounded = if x < -126.0 { 0.0 } else { power };
    if x < 128.0 { bounded } else { x + f32::INFINITY }
}

#[inline(always)]
fn log2(x: f32) -> f32 {
    let exponent = x.to_bits().wrapping_sub(FRAC_1_SQRT_2.to_bits()) as i32 >> 23;
    let near_one = f32::from_bits(x.to_bits().wrapping_sub((exponent << 23) as u32));
    // ln m = 2 artanh((m - 1) / (m + 1))
    let ratio = (near_one - 1.0) / (near_one + 1.0);
    let series = horner(ratio * ratio, [1.0, 1.0 / 3.0, 1.0 / 5.0, 1.0 / 7.0, 1.0 / 9.0]);
    let logarithm = (ratio * series).mul_add(2.0 * LOG2_E, exponent as f32);
    let not_positive = if x == 0.0 { f32::NEG_INFINITY } else { f32::NAN };
    let unbounded = if x == f32::INFINITY { x } else { logarithm };
    if x > 0.0 { unbounded } else { not_positive }
}

/// Of at most a quarter turn either way.
#[inline(always)]
fn sine(turns: f32) -> f32 {
    let sine = turns * horner(turns * turns, const { taylor::<7>(TAU, 1, 2, -1.0) });
    if turns.abs() == 0.25 || sine.abs() > 1.0 { 1_f32.copysign(turns) } else { sine }
}

#[inline(always)]
fn tanh(x: f32) -> f32 {
    let small = x * horner(x * x, [1.0, -1.0 / 3.0, 2.0 / 15.0, -17.0 / 315.0]);
    let large = 1.0 - 2.0 / (exp2(2.0 * LOG2_E * x.abs()) + 1.0);
    if x.abs() < 0.25 { small } else { large.copysign(x) }
}
