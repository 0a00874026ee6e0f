//! Conversions between integers and floating-point formats.

use super::declare::instructions;
use super::inputs::{OfSourceType, OfType};
use super::integer::element;
use super::numeric::{
    Half2, Inexact, Narrow, QUIET_F64, canonical, flush_if, flush_if_tiny, integral, saturate_if, single,
};
use super::{Flags, Mode, Rounding, Type};
use crate::Pipe;

instructions! {
    /// `a`, of the second type, in the first. A result beyond an integer type's range is clamped to it,
    /// unless it comes from an integer without `.sat`. Integer results fill the whole register.
    Convert = "cvt{.rnd}{.ftz}{.sat}{.b1}.(u8|s8|u16|s16|u32|s32|u64|s64|f16|bf16|f32|f64)\
        .(u8|s8|u16|s16|u32|s32|u64|s64|f16|bf16|f32|f64)" on pipe(m),
    |m, a: OfSourceType| -> OfType { OfType(convert(if m.has(Flags::B1) { a.0 >> 8 } else { a.0 }, m)) },
    vectorised [
        between(m.plain(), Type::F32, Type::S32), between(m.plain(), Type::F32, Type::U32),
        between(m.without(Flags::FTZ), Type::F32, Type::S32),
        between(m.without(Flags::FTZ), Type::F32, Type::U32),
        between(m.plain(), Type::F32, Type::U16), between(m.plain(), Type::F32, Type::S16),
        between(m.plain(), Type::F32, Type::U8),
        between(m.rounding(Rounding::Zero), Type::S32, Type::F32),
        between(m.rounding(Rounding::Zero), Type::U32, Type::F32),
        between(m.plain(), Type::S32, Type::F32), between(m, Type::S32, Type::F32),
        between(m.without(Flags::FTZ), Type::F32, Type::U64), between(m.plain(), Type::F32, Type::S64),
        between(m.rounding(Rounding::Zero), Type::U64, Type::F32), between(m.plain(), Type::F64, Type::S64),
        between(m.plain(), Type::S32, Type::F64), between(m.rounding(Rounding::Zero), Type::S32, Type::F64),
        between(m.plain(), Type::F64, Type::S32), between(m.plain(), Type::F64, Type::U32),
        between(m, Type::S32, Type::F64), between(m, Type::F64, Type::F32),
        between(m.plain(), Type::F32, Type::F64),
        between(m.rounding(Rounding::Nearest), Type::F32, Type::F64),
    ], examples [
        "cvt.f32.s32 -3 => -3.0", "cvt.rp.f32.u32 16777217 => 16777218.0", "cvt.s32.f32 2.5 => 2",
        "cvt.rm.s32.f32 -0.5 => -1", "cvt.rz.u8.f32 300.0 => 255", "cvt.s32.f32 nan => 0",
        "cvt.s64.f32 nan => 0x8000000000000000", "cvt.sat.s8.s32 -200 => -128", "cvt.s8.s32 0x180 => -128",
        "cvt.f16.f64 0x3ff0020000001000 => 0x3c01", "cvt.rz.f64.u64 -1 => 0x43efffffffffffff",
        "cvt.ftz.f32.f64 0x380fffffe0000000 => 0", "cvt.ftz.f32.f64 0x380fffffffff0000 => 0x800000",
    ];

    /// `a` rounded to a whole number.
    Round = "round{.rnd}{.ftz}.(f16|bf16|f32|f64)" on pipe(m.from(m.ty)),
    |m, a: OfType| -> OfType {
        let m = m.from(m.ty);
        let x = read_float(a.0, m);
        let exact = m.plain();
        let rounded = write_float(Inexact::<f64>::new(integral(x, m.rounding), 0.0), exact);
        OfType(if x.is_nan() & matches!(m.ty, Type::F64) { a.0 | QUIET_F64 } else { rounded })
    },
    vectorised [
        m.plain().ty(Type::F32), m.plain().rounding(Rounding::Zero).ty(Type::F32),
        m.plain().rounding(Rounding::Down).ty(Type::F32), m.without(Flags::SAT).ty(Type::F32),
        m.without(Flags::SAT).ty(Type::F64),
    ],
    examples ["round.f32 2.5 => 2.0", "round.rm.f64 -0.5 => -1.0", "round.rz.f32 -0.5 => -0.0"];

    /// `high` and `low` in the halves of a word.
    Pack = "pack{.rnd}{.relu}{.satfinite}.(f16x2|bf16x2).f32" on Pipe::ConvertFast,
    |m, high: f32, low: f32| -> Half2 { Half2 { low, high } },
    vectorised [m.plain().ty(Type::F16x2), m.plain().ty(Type::Bf16x2)], examples [
        "pack.f16x2.f32 1.0, 65520.0 => 0x3c007c00", "pack.satfinite.f16x2.f32 nan, inf => 0x7fff7bff",
        "pack.rz.relu.bf16x2.f32 -1.0, 1.99999 => 0x3fff",
    ];

    /// `a` with a fraction of ten bits.
    PackTf32 = "pack{.rnd}{.relu}{.satfinite}.tf32.f32" on Pipe::ConvertFast,
    |m, a: f32| -> u32 { Narrow::of(Type::Tf32).round(a, m) << 13 },
    vectorised [m.plain()], examples ["pack.rz.tf32.f32 0x3fffffff => 0x3fffe000"];

    /// `high` and `low` as two finite 8-bit numbers, under the low half of `c`.
    PackFp8 = "pack{.relu}.(e4m3x2|e5m2x2).f32" on Pipe::ConvertFast,
    |m, high: f32, low: f32, c: u32 = 0| -> u32 { pack_fp8(Half2 { low, high }, c, m) },
    vectorised [m.plain().ty(Type::E4m3x2)], examples ["pack.e4m3x2.f32 1.0, 1000.0, 5 => 0x5387e"];

    /// The two f16 of `a` as two finite 8-bit numbers, under the low half of `c`.
    PackFp8FromHalf = "pack{.relu}.(e4m3x2|e5m2x2).f16x2" on Pipe::ConvertFast,
    |m, a: u32, c: u32 = 0| -> u32 { pack_fp8(Half2::unpack(a, m.ty(Type::F16x2)), c, m) },
    vectorised [], examples ["pack.e5m2x2.f16x2 0x3c007c00, 0 => 0x3c7b"];

    /// The two 8-bit numbers in the low half of `a`, as two f16.
    UnpackFp8 = "unpack{.relu}.f16x2.(e4m3x2|e5m2x2)" on Pipe::ConvertFast,
    |m, a: OfType| -> u32 {
        let (format, bytes) = (Narrow::of(m.ty), a.0 as u32);
        Half2 { low: format.widen(bytes), high: format.widen(bytes >> 8) }.pack(m.ty(Type::F16x2))
    },
    vectorised [m.plain().ty(Type::E4m3x2)], examples ["unpack.f16x2.e4m3x2 0x7f38 => 0x7fff3c00"];

    /// `high` and `low`, each clamped to the type, under the low bits of `c`.
    PackIntegers = "pack.sat.(u16|s16|u8|s8|u4|s4|u2|s2).s32" on Pipe::ConvertFast,
    |m, high: u32, low: u32, c: u32 = 0| -> u32 { pack_integers(high as i32, low as i32, c, m.ty) },
    vectorised [], examples ["pack.sat.u8.s32 300, -1, 0x1234 => 0x1234ff00"];

    /// `high` and `low` as whole numbers, each clamped to the type, under the low half of `c`.
    PackRounded = "pack{.rnd}{.relu}.(u8|s8).f32" on Pipe::ConvertFast,
    |m, high: f32, low: f32, c: u32 = 0| -> u32 {
        let least = if m.has(Flags::RELU) { 0 } else { i32::MIN };
        let whole = |x: f32| (integral(x.into(), m.rounding) as i32).max(least);
        pack_integers(whole(high), whole(low), c, m.ty)
    },
    vectorised [m.plain().rounding(Rounding::Zero).ty(Type::U8)],
    examples ["pack.u8.f32 1.5, 300.0, 0 => 0x2ff"];
}

/// Conversions between two types, with any rounding and `.ftz`.
#[inline(always)]
fn between(mode: Mode, to: Type, from: Type) -> Mode {
    mode.without(Flags::SAT).without(Flags::B1).ty(to).from(from)
}

fn pipe(mode: Mode) -> Pipe {
    let is_to_single = mode.ty == Type::F32 && matches!(mode.from, Type::U32 | Type::S32);
    if mode.ty.bits() == 64 || mode.from.bits() == 64 {
        Pipe::ConvertWide
    } else if is_to_single && matches!(mode.rounding, Rounding::Nearest | Rounding::Zero) {
        Pipe::ConvertFast
    } else {
        Pipe::Convert
    }
}

#[inline(always)]
fn convert(bits: u64, mode: Mode) -> u64 {
    match (mode.from.is_float(), mode.ty.is_float()) {
        (true, true) => between_floats(bits, mode),
        (true, false) => write_integer(read_float(bits, mode), mode),
        (false, true) => write_float(read_integer(bits, mode.from), mode),
        (false, false) => {
            let (least, greatest) = range(mode.ty);
            let value = extend(bits, mode.from);
            extend(if mode.has(Flags::SAT) { value.clamp(least, greatest) } else { value } as u64, mode.ty)
                as u64
        }
    }
}

/// The least and the greatest number of an integer type.
#[inline(always)]
fn range(ty: Type) -> (i128, i128) {
    let count = 1_i128 << ty.bits();
    if ty.is_signed() { (-count / 2, count / 2 - 1) } else { (0, count - 1) }
}

#[inline(always)]
fn extend(bits: u64, ty: Type) -> i128 {
    let spare = 64 - ty.bits();
    if ty.is_signed() { ((bits << spare) as i64 >> spare).into() } else { (bits << spare >> spare).into() }
}

#[inline(always)]
fn read_integer(bits: u64, ty: Type) -> Inexact<f64> {
    const WORD: f64 = 4_294_967_296.0;
    let (low, high) = (bits as u32, (bits >> 32) as u32);
    match ty {
        Type::U64 => Inexact::<f64>::sum(f64::from(high) * WORD, low.into()),
        Type::S64 => Inexact::<f64>::sum(f64::from(high as i32) * WORD, low.into()),
        Type::U32 => Inexact::<f64>::new(low.into(), 0.0),
        _ => Inexact::<f64>::new(element(low, 0, ty).into(), 0.0),
    }
}

#[inline(always)]
fn read_float(bits: u64, mode: Mode) -> f64 {
    match mode.from {
        Type::F64 => f64::from_bits(bits),
        Type::F32 => flush_if(mode.has(Flags::FTZ), f32::from_bits(bits as u32)).into(),
        ty => Narrow::of(ty).widen(bits as u32).into(),
    }
}

#[inline(always)]
fn write_integer(x: f64, mode: Mode) -> u64 {
    let whole = integral(x, mode.rounding);
    let number = match mode.ty {
        Type::U64 => whole as u64,
        Type::S64 => whole as i64 as u64,
        ty => {
            // Adding this leaves the number in the low bits, and unlike `as` it vectorises.
            const ALIGNER: f64 = 6_755_399_441_055_744.0;
            let (least, greatest) = range(ty);
            let (least, greatest) = (least as i64 as f64, greatest as i64 as f64);
            let floored = if whole > least { whole } else { least };
            (if floored < greatest { floored } else { greatest } + ALIGNER).to_bits()
        }
    };
    let is_wide = mode.ty.bits() == 64 || mode.from.bits() == 64;
    let nan = if is_wide { extend(1 << (mode.ty.bits() - 1), mode.ty) as u64 } else { 0 };
    if x.is_nan() { nan } else { number }
}

#[inline(always)]
fn write_float(x: Inexact<f64>, mode: Mode) -> u64 {
    let saturate = mode.has(Flags::SAT);
    match mode.ty {
        Type::F64 => {
            let x = x.round(mode.rounding);
            let clamped = if x > 0.0 { x.min(1.0) } else { 0.0 };
            if saturate { clamped } else { x }.to_bits()
        }
        Type::F32 => {
            let (rounded, doubled) = (single(x.to_odd()), single(2.0 * x.to_odd()));
            let flushed = flush_if_tiny(mode, rounded.round(mode.rounding), doubled.round(mode.rounding));
            canonical(saturate_if(saturate, flushed)).into()
        }
        ty => Narrow::of(ty).round(saturate_if(saturate, single(x.to_odd()).to_odd()), mode).into(),
    }
}

#[inline(always)]
fn between_floats(bits: u64, mode: Mode) -> u64 {
    let x = read_float(bits, mode);
    let number = write_float(Inexact::<f64>::new(x, 0.0), mode);
    let keeps_payload = (mode.ty.bits() == 64 || mode.from.bits() == 64) && !mode.has(Flags::SAT);
    if x.is_nan() & keeps_payload { quiet_nan(bits, mode) } else { number }
}

/// To or from double precision, a NaN keeps its sign and the top of its payload.
#[inline(always)]
fn quiet_nan(bits: u64, mode: Mode) -> u64 {
    let fraction_bits = |ty: Type| match ty {
        Type::F64 => 52,
        Type::F32 => 23,
        Type::F16 => 10,
        _ => 7,
    };
    let sign = bits >> (mode.from.bits() - 1) & 1;
    let payload = bits << (64 - fraction_bits(mode.from)) >> (64 - fraction_bits(mode.ty));
    let exponent_and_quiet = (1 << (mode.ty.bits() - 1)) - (1 << (fraction_bits(mode.ty) - 1));
    sign << (mode.ty.bits() - 1) | exponent_and_quiet | payload
}

#[inline(always)]
fn pack_fp8(pair: Half2, above: u32, mode: Mode) -> u32 {
    let (format, mode) = (Narrow::of(mode.ty), mode.with(Flags::SATFINITE));
    above << 16 | format.round(pair.high, mode) << 8 | format.round(pair.low, mode)
}

#[inline(always)]
fn pack_integers(high: i32, low: i32, above: u32, ty: Type) -> u32 {
    let (least, greatest) = range(ty);
    let field = |x: i32| x.max(least as i32).min(greatest as i32) as u32 & ((1 << ty.bits()) - 1);
    above.unbounded_shl(2 * ty.bits()) | field(high) << ty.bits() | field(low)
}
