//! Arithmetic on two 16-bit floating-point numbers at once. A scalar operation is one on a repeated half.

use super::declare::instructions;
use super::float::extreme;
use super::numeric::{Half2, Narrow};
use super::{Mode, Rounding, Type};
use crate::{Pipe, TensorMap};

instructions! {
    /// Copies a word through the half-precision pipe, which compilers do to spare the others.
    MoveHalf = "mov.f16x2" on Pipe::Fp16,
    |m, a: u32| -> u32 { a },
    vectorised [m], examples ["mov.f16x2 0x3c000001 => 0x3c000001"];

    /// `a + b` in each half.
    AddHalf = "add{.ftz}{.sat}.(f16x2|bf16x2)" on Pipe::Fp16,
    // An f32 has over twice the precision, so rounding a sum twice does no harm.
    |m, a: Half2, b: Half2| -> Half2 { Half2 { low: a.low + b.low, high: a.high + b.high } },
    vectorised [m.plain().ty(Type::F16x2), m.plain().ty(Type::Bf16x2)],
    examples ["add.f16x2 0x3c004000, 0x3c003c00 => 0x40004200", "add.f16x2 0x7c00, 0xfc00 => 0x7fff"];

    /// `a * b` in each half.
    MulHalf = "mul{.ftz}{.sat}.(f16x2|bf16x2)" on Pipe::Fp16,
    |m, a: Half2, b: Half2| -> Half2 { a.mul_add(b, Half2::splat(-0.0), m) },
    vectorised [m.plain().ty(Type::F16x2), m.plain().ty(Type::Bf16x2)],
    examples [
        "mul.bf16x2 0x40004000, 0x40403f80 => 0x40c04000",
        "mul.ftz.f16x2 0x84000401, 0x3bff3bfe => 0x80000400",
    ];

    /// `a * b + c` in each half, rounded once.
    FmaHalf = "fma{.ftz}{.sat}{.relu}.(f16x2|bf16x2)" on Pipe::Fp16,
    |m, a: Half2, b: Half2, c: Half2| -> Half2 { a.mul_add(b, c, m) },
    vectorised [m.plain().ty(Type::F16x2), m.plain().ty(Type::Bf16x2), flagged(m, Type::F16x2)],
    examples ["fma.f16x2 0x4000, 0x4000, 0x3c00 => 0x4500", "fma.relu.f16x2 0x4000, 0xc000, 0 => 0"];

    /// As `fma`, but 0 in a half where `a` or `b` is the NaN that a tensor copy reads outside its tensor.
    FmaInBounds = "fma.oob{.relu}.(f16x2|bf16x2)" on Pipe::Fp16,
    |m, a: Half2, b: Half2, c: Half2| -> Half2 {
        let (sum, fill) = (a.mul_add(b, c, m), Narrow::of(m.ty).widen(TensorMap::NAN_FILL.into()).to_bits());
        let kept = |sum: f32, a: f32, b: f32| if a.to_bits() == fill || b.to_bits() == fill { 0.0 } else { sum };
        Half2 { low: kept(sum.low, a.low, b.low), high: kept(sum.high, a.high, b.high) }
    },
    vectorised [], examples [
        "fma.oob.f16x2 0x7ff74000, 0x40004000, 0x3c003c00 => 0x4500",
        "fma.oob.bf16x2 0x7fc04000, 0x40007ff7, 0x3f803f80 => 0x7fff0000",
    ];

    /// As `minmax.f32`, in each half.
    MinMaxHalf = "minmax{.ftz}{.nan}{.xorsign}.(f16x2|bf16x2)" on Pipe::Alu,
    |m, a: Half2, b: Half2, lesser: bool| -> Half2 {
        Half2 { low: extreme(a.low, b.low, lesser, m), high: extreme(a.high, b.high, lesser, m) }
    },
    vectorised [m.plain().ty(Type::F16x2), m.plain().ty(Type::Bf16x2)],
    examples ["minmax.f16x2 0x7e004000, 0x3c003c00, false => 0x3c004000"];

    /// The low f16 of `a` in single precision.
    WidenHalf = "widen{.ftz}{.sat}.f32.f16" on Pipe::Fp16,
    |m, a: Half2| -> f32 { a.low },
    vectorised [m.plain().ty(Type::U32)], examples ["widen.f32.f16 0xc000 => -2.0"];
}

/// Any flags on one type.
#[inline(always)]
fn flagged(mode: Mode, ty: Type) -> Mode {
    mode.rounding(Rounding::Nearest).ty(ty)
}
