//! Integer arithmetic. Wider numbers are built from 32-bit pieces, with carries in predicates.

use super::declare::instructions;
use super::inputs::{Addend, Immediate};
use super::{Flags, Mode, Type};
use crate::Pipe;

instructions! {
    /// Copies a word.
    Move = "mov.b32" on Pipe::Alu,
    |m, a: u32| -> u32 { a },
    vectorised [m], examples ["mov.b32 7 => 7"];

    /// Copies a pair.
    Move64 = "mov.b64" on Pipe::Alu,
    |m, a: u64| -> u64 { a },
    vectorised [m], examples ["mov.b64 0x100000002 => 0x100000002"];

    /// `a + b`.
    Add = "add.s32" on Pipe::IntAdd,
    |m, a: Addend, b: Addend| -> u32 { a.value().wrapping_add(b.value()) },
    vectorised [m.bare(), m], examples ["add.s32 2, 3 => 5", "add.s32 2, -(3) => -1"];

    /// `a + b + c`.
    Add3 = "add3.s32" on Pipe::Alu,
    |m, a: Addend, b: Addend, c: Addend = 0| -> u32 {
        a.value().wrapping_add(b.value()).wrapping_add(c.value())
    },
    vectorised [m.bare(), m], examples ["add3.s32 1, 2, ~0 => 2"];

    /// `a + b + c`, whether it carries, and whether it carries twice.
    Add3Carry = "add3.cc.s32" on Pipe::Alu,
    |m, a: Addend, b: Addend, c: Addend = 0| -> (u32, bool, bool) { add3(a, b, c, 0) },
    vectorised [m.bare(), m], examples [
        "add3.cc.s32 -1, 1, 0 => 0, true, false", "add3.cc.s32 -1, -1, 2 => 0, true, true",
        "add3.cc.s32 5, -(0), 0 => 5, true, false",
    ];

    /// `a + b + c` and two carries; whether it carries, and whether it carries twice.
    Add3Extended = "add3.x.s32" on Pipe::Alu,
    |m, a: Addend, b: Addend, c: Addend, carry: bool, second: bool = 0| -> (u32, bool, bool) {
        add3(a, b, c, u32::from(carry) + u32::from(second))
    },
    vectorised [m.bare(), m], examples ["add3.x.s32 1, ~1, 0, true, true => 1, true, false"];

    /// `a + b + c` on pairs, which the hardware has only for uniform registers.
    Add64 = "add3.s64" on Pipe::Alu,
    |m, a: Addend<u64>, b: Addend<u64>, c: Addend<u64> = 0| -> u64 {
        a.value().wrapping_add(b.value()).wrapping_add(c.value())
    },
    vectorised [m], examples ["add3.s64 0xffffffff, 1, 0 => 0x100000000"];

    /// `a + b` in each half.
    AddPacked = "add.s16x2" on Pipe::IntAdd,
    |m, a: Addend, b: Addend| -> u32 { add_halves(a, b) },
    vectorised [m], examples ["add.s16x2 0x1ffff, 0x10001 => 0x20000", "add.s16x2 0, -(0x10001) => -1"];

    /// The low word of `a * b`.
    Mul = "mul.lo.s32" on Pipe::IntMul,
    |m, a: u32, b: u32| -> u32 { a.wrapping_mul(b) },
    vectorised [m], examples ["mul.lo.s32 -2, 3 => -6"];

    /// The low word of `a * b + c`.
    Mad = "mad.lo.s32" on Pipe::IntMul,
    |m, a: u32, b: u32, c: Addend| -> u32 { a.wrapping_mul(b).wrapping_add(c.value()) },
    vectorised [m.bare(), m], examples ["mad.lo.s32 2, 3, -(4) => 2"];

    /// The low word of `a * b + c` and a carry.
    MadExtended = "mad.lo.x.s32" on Pipe::IntMul,
    |m, a: u32, b: u32, c: Addend, carry: bool| -> u32 {
        a.wrapping_mul(b).wrapping_add(c.value()).wrapping_add(carry.into())
    },
    vectorised [m.bare(), m], examples ["mad.lo.x.s32 2, 3, 4, true => 11"];

    /// The full product `a * b` plus the pair `c`.
    MadWide = "mad.wide.(u32|s32)" on Pipe::IntMulWide,
    |m, a: u32, b: u32, c: Addend<u64> = 0| -> u64 { multiply_add(a, b, c.value(), m) },
    vectorised [m.ty(Type::U32), m.ty(Type::S32)],
    examples ["mad.wide.s32 -1, 4, 100 => 96", "mad.wide.u32 -1, 2, 0 => 0x1fffffffe"];

    /// The full product `a * b` plus the pair `c` and a carry, and whether that carries.
    MadWideCarry = "mad.wide.x.(u32|s32)" on Pipe::IntMulWide,
    |m, a: u32, b: u32, c: Addend<u64>, carry: bool = 0| -> (u64, bool) {
        add_wide(product(a, b, m), c, carry)
    },
    vectorised [m.ty(Type::U32)], examples ["mad.wide.x.u32 1, 1, -1, true => 1, true"];

    /// The high word of `a * b` plus the pair `c`.
    MadHigh = "mad.hi.(u32|s32)" on Pipe::IntMulWide,
    |m, a: u32, b: u32, c: Addend<u64> = 0| -> u32 { (multiply_add(a, b, c.value(), m) >> 32) as u32 },
    vectorised [m.ty(Type::U32).bare(), m.ty(Type::S32).bare(), m],
    examples ["mad.hi.u32 0x80000000, 6, 0x100000000 => 4", "mad.hi.s32 -1, 1, 0 => -1"];

    /// The high word of `a * b` plus the pair `c` and a carry, and whether that carries.
    MadHighCarry = "mad.hi.x.(u32|s32)" on Pipe::IntMulWide,
    |m, a: u32, b: u32, c: Addend<u64>, carry: bool = 0| -> (u32, bool) {
        let (sum, carries) = add_wide(product(a, b, m), c, carry);
        ((sum >> 32) as u32, carries)
    },
    vectorised [m.ty(Type::U32)], examples ["mad.hi.x.u32 1, 1, -1, false => 0, true"];

    /// `(a << shift) + b`. A modifier on `a` applies after the shift.
    Lea = "lea.s32" on Pipe::Alu,
    |m, a: Addend, b: Addend, shift: Immediate| -> u32 {
        a.with(a.raw << (shift.0 % 32)).value().wrapping_add(b.value())
    },
    vectorised [m.bare(), m], examples ["lea.s32 3, 100, 2 => 112", "lea.s32 -(3), 100, 2 => 88"];

    /// `(a << shift) + b`, and whether the addition carries.
    LeaCarry = "lea.cc.s32" on Pipe::Alu,
    |m, a: Addend, b: Addend, shift: Immediate| -> (u32, bool) {
        add2(a.with(a.raw << (shift.0 % 32)), b, false)
    },
    vectorised [m.bare(), m], examples ["lea.cc.s32 1, -2, 1 => 0, true"];

    /// The high word of `(high, a) << shift`, plus `b` and a carry, and whether the addition carries.
    LeaHigh = "lea.hi{.sx32}.s32" on Pipe::Alu,
    |m, a: Addend, b: Addend, high: u32, shift: Immediate, carry: bool = 0| -> (u32, bool) {
        let high = if m.has(Flags::SX32) { (a.raw as i32 >> 31) as u32 } else { high };
        let shift = shift.0 % 32;
        add2(a.with(high << shift | a.raw >> 1 >> (31 - shift)), b, carry)
    },
    vectorised [m.plain().bare(), m.with(Flags::SX32).bare(), m], examples [
        "lea.hi.s32 0x80000000, 10, 1, 2, true => 17, false",
        "lea.hi.sx32.s32 -1, 10, 0, 2, false => 9, true",
    ];

    /// `|a|`.
    Abs = "abs.s32" on Pipe::Alu,
    |m, a: u32| -> u32 { (a as i32).unsigned_abs() },
    vectorised [m], examples ["abs.s32 -5 => 5", "abs.s32 0x80000000 => 0x80000000"];

    /// `|a - b| + c`.
    AbsoluteDifference = "sad.(u32|s32)" on Pipe::Alu,
    |m, a: u32, b: u32, c: u32 = 0| -> u32 { ordered(a, m).abs_diff(ordered(b, m)).wrapping_add(c) },
    vectorised [m], examples ["sad.s32 -1, 2, 10 => 13", "sad.u32 -1, 2, 0 => -3"];

    /// `|a - b|` in each byte.
    AbsoluteDifference4 = "absdiff4.(u8|s8)" on Pipe::Alu,
    |m, a: u32, b: u32| -> u32 {
        (0..4).fold(0, |bytes, i| bytes | element(a, i, m.ty).abs_diff(element(b, i, m.ty)) << (8 * i))
    },
    vectorised [], examples ["absdiff4.u8 0x0105, 0x0302 => 0x0203"];

    /// `c` plus `|a - b|` of each byte.
    SumOfDifferences4 = "sad4.(u8|s8)" on Pipe::Alu,
    |m, a: u32, b: u32, c: u32 = 0| -> u32 {
        (0..4).fold(c, |sum, i| sum.wrapping_add(element(a, i, m.ty).abs_diff(element(b, i, m.ty))))
    },
    vectorised [], examples ["sad4.u8 0x0105, 0x0302, 10 => 15"];

    /// The lesser of `a` and `b` where `lesser` holds, and elsewhere the greater.
    MinMax = "minmax{.relu}.(u32|s32|u16x2|s16x2)" on Pipe::Alu,
    |m, a: u32, b: u32, lesser: bool| -> u32 { extreme(a, b, lesser, m) },
    vectorised [m.plain().ty(Type::U32), m.ty(Type::S32), m.ty(Type::S16x2)], examples [
        "minmax.s32 -1, 2, true => -1", "minmax.u32 -1, 2, true => 2", "minmax.relu.s32 -1, -2, false => 0",
        "minmax.s16x2 0x0001ffff, 0xffff0001, false => 0x00010001",
    ];

    /// As `minmax`, and whether the result is `a` in the low half, and in the high half.
    MinMaxTest = "minmax.test.(u16x2|s16x2)" on Pipe::Alu,
    |m, a: u32, b: u32, lesser: bool| -> (u32, bool, bool) {
        let chosen = extreme(a, b, lesser, m);
        (chosen, (chosen ^ a) << 16 == 0, (chosen ^ a) >> 16 == 0)
    },
    vectorised [m.ty(Type::S16x2)],
    examples ["minmax.test.u16x2 0x20005, 0x10005, true => 0x10005, true, false"];

    /// The lesser of `a + b` and `c` where `lesser` holds, and elsewhere the greater.
    AddMinMax = "addminmax{.relu}.(u32|s32|u16x2|s16x2)" on Pipe::Alu,
    |m, a: Addend, b: Addend, c: u32, lesser: bool| -> u32 {
        let sum = if m.ty.bits() == 16 { add_halves(a, b) } else { a.value().wrapping_add(b.value()) };
        extreme(sum, c, lesser, m)
    },
    vectorised [m.plain().ty(Type::U32), m.ty(Type::S32)], examples ["addminmax.s32 1, 2, 5, false => 5"];

    /// The least of `a`, `b` and `c` where `lesser` holds, and elsewhere the greatest.
    MinMax3 = "minmax3{.relu}.(u32|s32|u16x2|s16x2)" on Pipe::Alu,
    |m, a: u32, b: u32, c: u32, lesser: bool| -> u32 { extreme(extreme(a, b, lesser, m), c, lesser, m) },
    vectorised [m.ty(Type::S32)], examples ["minmax3.s32 1, -2, 5, true => -2"];

    /// `c` plus the dot product of the bytes of `a` and `b`.
    Dot4 = "dp4a.(u8|s8).(u8|s8)" on Pipe::IntMul,
    |m, a: u32, b: u32, c: u32| -> u32 {
        let mut sum = c;
        for i in 0..4 {
            sum = sum.wrapping_add_signed(element(a, i, m.ty) * element(b, i, m.from));
        }
        sum
    },
    vectorised [m.ty(Type::S8).from(Type::S8), m.ty(Type::U8).from(Type::U8)],
    examples ["dp4a.s8.u8 0x02ff, 0x03ff, 1000 => 751"];

    /// `c` plus the dot product of the halves of `a` and the low two bytes of `b`, or its high two.
    Dot2 = "dp2a{.hi}.(u16|s16).(u8|s8)" on Pipe::IntMul,
    |m, a: u32, b: u32, c: u32| -> u32 {
        let b = if m.has(Flags::HI) { b >> 16 } else { b };
        (0..2).fold(c, |sum, i| sum.wrapping_add_signed(element(a, i, m.ty) * element(b, i, m.from)))
    },
    vectorised [], examples ["dp2a.hi.s16.u8 0x0002ffff, 0x03040000, 0 => 2"];
}

#[inline(always)]
fn add2(a: Addend, b: Addend, carry: bool) -> (u32, bool) {
    let partial = a.bits().wrapping_add(b.bits());
    let sum = partial.wrapping_add(a.carry + b.carry + u32::from(carry));
    (sum, (partial < a.bits()) | (sum < partial))
}

#[inline(always)]
fn add3(a: Addend, b: Addend, c: Addend, carries: u32) -> (u32, bool, bool) {
    let two = a.bits().wrapping_add(b.bits());
    let three = two.wrapping_add(c.bits());
    let sum = three.wrapping_add(a.carry + b.carry + c.carry + carries);
    let carried = u32::from(two < a.bits()) + u32::from(three < two) + u32::from(sum < three);
    (sum, carried != 0, carried > 1)
}

#[inline(always)]
fn add_wide(product: u64, c: Addend<u64>, carry: bool) -> (u64, bool) {
    let partial = product.wrapping_add(c.bits());
    let sum = partial.wrapping_add(c.carry + u64::from(carry));
    (sum, (partial < product) | (sum < partial))
}

#[inline(always)]
fn add_halves(a: Addend, b: Addend) -> u32 {
    let high = (a.bits() >> 16) + (b.bits() >> 16) + a.carry + b.carry;
    high << 16 | a.value().wrapping_add(b.value()) & 0xffff
}

#[inline(always)]
fn product(a: u32, b: u32, mode: Mode) -> u64 {
    if mode.ty.is_signed() {
        (i64::from(a as i32) * i64::from(b as i32)) as u64
    } else {
        u64::from(a) * u64::from(b)
    }
}

/// Adds word by word, which spares the host from interleaving the rows of a pair.
#[inline(always)]
fn multiply_add(a: u32, b: u32, c: u64, mode: Mode) -> u64 {
    let low = a.wrapping_mul(b).wrapping_add(c as u32);
    let high = ((product(a, b, mode) >> 32) as u32)
        .wrapping_add((c >> 32) as u32)
        .wrapping_add(u32::from(low < c as u32));
    u64::from(high) << 32 | u64::from(low)
}

/// An `i32` that orders as `x` does in the mode's type, so that one loop serves signed and unsigned.
#[inline(always)]
pub(super) fn ordered(x: u32, mode: Mode) -> i32 {
    (x ^ u32::from(!mode.ty.is_signed()) << 31) as i32
}

/// The `index`th number of a type of at most 32 bits that is packed in `x`.
#[inline(always)]
pub(super) fn element(x: u32, index: u32, ty: Type) -> i32 {
    let (top, spare) = (x << (32 - ty.bits() * (index + 1)), 32 - ty.bits());
    if ty.is_signed() { top as i32 >> spare } else { (top >> spare) as i32 }
}

#[inline(always)]
fn extreme(a: u32, b: u32, lesser: bool, mode: Mode) -> u32 {
    if mode.ty.bits() == 16 {
        let high = extreme_word(a & 0xffff_0000, b & 0xffff_0000, lesser, mode);
        high | extreme_word(a << 16, b << 16, lesser, mode) >> 16
    } else {
        extreme_word(a, b, lesser, mode)
    }
}

#[inline(always)]
fn extreme_word(a: u32, b: u32, lesser: bool, mode: Mode) -> u32 {
    let chosen = if (ordered(a, mode) < ordered(b, mode)) == lesser { a } else { b };
    if mode.has(Flags::RELU) & (ordered(chosen, mode) < ordered(0, mode)) { 0 } else { chosen }
}
