//! Logic, shifts and bit fields.

use super::declare::instructions;
use super::inputs::{Bits, Immediate};
use super::truth_table::look_up;
use super::{Flags, Mode, Type};
use crate::Pipe;

instructions! {
    /// `a & b`.
    And = "and.b32" on Pipe::Alu,
    |m, a: Bits, b: Bits| -> u32 { a.0 & b.0 },
    vectorised [m], examples ["and.b32 0xc, ~0xa => 4"];

    /// `a | b`.
    Or = "or.b32" on Pipe::Alu,
    |m, a: Bits, b: Bits| -> u32 { a.0 | b.0 },
    vectorised [m], examples ["or.b32 0xc, 0xa => 0xe"];

    /// `a ^ b`.
    Xor = "xor.b32" on Pipe::Alu,
    |m, a: Bits, b: Bits| -> u32 { a.0 ^ b.0 },
    vectorised [m], examples ["xor.b32 0xc, 0xa => 6"];

    /// Any function of three bits, on each bit. `table` is that function of `0xf0`, `0xcc` and `0xaa`.
    Logic3 = "lop3.b32" on Pipe::Alu,
    |m, a: u32, b: u32, c: u32, table: Immediate| -> u32 { look_up(a, b, c, table.0) },
    vectorised [m], examples ["lop3.b32 0xf0, 0xcc, 0xaa, 0x96 => 0x96", "lop3.b32 0, 0, 0, 1 => -1"];

    /// As `lop3`, and whether the result is not zero or, with `.pand` and, `other` holds.
    Logic3Test = "lop3.test{.pand}.b32" on Pipe::Alu,
    |m, a: u32, b: u32, c: u32, table: Immediate, other: bool = 0| -> (u32, bool) {
        let bits = look_up(a, b, c, table.0);
        (bits, if m.has(Flags::PAND) { (bits != 0) & other } else { (bits != 0) | other })
    },
    vectorised [m.plain()], examples ["lop3.test.b32 6, 1, 0, 0xc0, false => 0, false"];

    /// `a << shift`, which from 32 on is 0.
    ShiftLeft = "shl.b32" on Pipe::Alu,
    |m, a: u32, shift: u32| -> u32 {
        // With `unbounded_shl` the load of `a` sinks into a branch, and the loop is not vectorised.
        a.wrapping_shl(shift) & u32::from(shift < 32).wrapping_neg()
    },
    vectorised [m], examples ["shl.b32 3, 4 => 48", "shl.b32 3, 32 => 0"];

    /// `a >> shift`, which from 32 on is just the sign.
    ShiftRight = "shr.(u32|s32)" on Pipe::Alu,
    |m, a: u32, shift: u32| -> u32 {
        let sign = sign_of(a, m);
        (a ^ sign).unbounded_shr(shift) ^ sign
    },
    vectorised [m], examples ["shr.s32 -8, 1 => -4", "shr.s32 -8, 99 => -1", "shr.u32 -8, 28 => 15"];

    /// The low or the high word of `(high, low) << shift`. The shift is limited to the size of the type.
    FunnelLeft = "shf.l{.wrap}{.hi}.(u32|s32|u64|s64)" on Pipe::Alu,
    |m, low: u32, shift: u32, high: u32| -> u32 {
        let shift = limited(shift, m);
        let (high, low) = if m.has(Flags::HI) { (high, low) } else { (low, 0) };
        high.unbounded_shl(shift)
            | low.unbounded_shr(32_u32.wrapping_sub(shift))
            | low.unbounded_shl(shift.wrapping_sub(32))
    },
    vectorised [m.without(Flags::HI), m.with(Flags::HI)], examples [
        "shf.l.hi.u64 0x80000001, 1, 1 => 3", "shf.l.hi.u64 1, 33, 0 => 2", "shf.l.hi.u32 1, 33, 0 => 1",
        "shf.l.wrap.u32 1, 33, 0 => 2",
    ];

    /// The low or the high word of `(high, low) >> shift`. The shift is limited to the size of the type.
    FunnelRight = "shf.r{.wrap}{.hi}.(u32|s32|u64|s64)" on Pipe::Alu,
    |m, low: u32, shift: u32, high: u32| -> u32 {
        let (shift, sign) = (limited(shift, m), sign_of(high, m));
        let (high, low) = if m.has(Flags::HI) { (0, high ^ sign) } else { (high ^ sign, low ^ sign) };
        let shifted = low.unbounded_shr(shift)
            | high.unbounded_shl(32_u32.wrapping_sub(shift))
            | high.unbounded_shr(shift.wrapping_sub(32));
        shifted ^ sign
    },
    vectorised [m.without(Flags::HI), m.with(Flags::HI)], examples [
        "shf.r.u64 2, 1, 1 => 0x80000001", "shf.r.hi.s32 0, 31, -5 => -1", "shf.r.s64 0, 200, -5 => -1",
    ];

    /// Four bytes out of the eight of `(b, a)`, each chosen by a digit of `selector`. A digit from 8 on gives
    /// the byte's sign.
    Permute = "prmt.b32" on Pipe::Alu,
    |m, a: u32, b: u32, selector: u32| -> u32 { permute(a, b, selector) },
    vectorised [m], examples ["prmt.b32 0x33221180, 0x77665544, 0x8073 => 0xff807733"];

    /// Four bytes out of the eight of `(b, a)`, in a pattern that the low two bits of `c` place.
    PermuteMode = "prmt.mode{.f4e}{.b4e}{.rc8}{.ecl}{.ecr}{.rc16}.b32" on Pipe::Alu,
    |m, a: u32, b: u32, c: u32| -> u32 {
        let patterns = [
            (Flags::B4E, [0x5670, 0x6701, 0x7012, 0x0123]),
            (Flags::RC8, [0x0000, 0x1111, 0x2222, 0x3333]),
            (Flags::ECL, [0x3210, 0x3211, 0x3222, 0x3333]),
            (Flags::ECR, [0x0000, 0x1110, 0x2210, 0x3210]),
            (Flags::RC16, [0x1010, 0x3232, 0x1010, 0x3232]),
        ];
        let forwards = [0x3210, 0x4321, 0x5432, 0x6543];
        let selectors = patterns.iter().find(|(flag, _)| m.has(*flag)).map_or(forwards, |pattern| pattern.1);
        permute(a, b, selectors[c as usize % 4])
    },
    vectorised [], examples ["prmt.mode.f4e.b32 0x33221100, 0x77665544, 1 => 0x44332211"];

    /// `width` ones from bit `position` up.
    BitMask = "bmsk{.wrap}.b32" on Pipe::Alu,
    |m, position: u32, width: u32| -> u32 {
        (!u32::MAX.unbounded_shl(limited(width, m))).unbounded_shl(limited(position, m))
    },
    vectorised [m.ty(Type::U32)], examples ["bmsk.b32 4, 8 => 0xff0", "bmsk.b32 28, 40 => 0xf0000000"];

    /// The low `width` bits of `a`, extended.
    Extend = "szext{.wrap}.(u32|s32)" on Pipe::Alu,
    |m, a: u32, width: u32| -> u32 {
        let spare = 32 - limited(width, m);
        let top = a.unbounded_shl(spare);
        (top ^ sign_of(top, m)).unbounded_shr(spare) ^ sign_of(top, m)
    },
    vectorised [m],
    examples ["szext.s32 0x1f0, 8 => -16", "szext.u32 0x1f0, 8 => 0xf0", "szext.s32 -1, 0 => 0"];

    /// How many bits are set.
    PopCount = "popc.b32" on Pipe::BitCount,
    |m, a: Bits| -> u32 { a.0.count_ones() },
    vectorised [m], examples ["popc.b32 0xf1 => 5"];

    /// The position of the highest bit that differs from the sign, or -1.
    FindLeading = "bfind{.shiftamt}.(u32|s32)" on Pipe::BitCount,
    |m, a: Bits| -> u32 {
        let zeros = (a.0 ^ sign_of(a.0, m)).leading_zeros();
        let position = if m.has(Flags::SHIFTAMT) { zeros } else { zeros ^ 31 };
        if zeros == 32 { u32::MAX } else { position }
    },
    vectorised [m], examples ["bfind.u32 9 => 3", "bfind.shiftamt.u32 9 => 28", "bfind.s32 -1 => -1"];

    /// The bits in reverse order.
    BitReverse = "brev.b32" on Pipe::BitCount,
    |m, a: u32| -> u32 { a.reverse_bits() },
    vectorised [m], examples ["brev.b32 3 => 0xc0000000"];
}

/// All ones for a negative number of a signed type.
#[inline(always)]
fn sign_of(x: u32, mode: Mode) -> u32 {
    (x as i32 >> 31) as u32 & u32::from(mode.ty.is_signed()).wrapping_neg()
}

/// A count of bits, wrapped or clamped to the size of the mode's type.
#[inline(always)]
fn limited(count: u32, mode: Mode) -> u32 {
    let size = if matches!(mode.ty, Type::U64 | Type::S64) { 64 } else { 32 };
    (count & if mode.has(Flags::WRAP) { size - 1 } else { u32::MAX }).min(size)
}

#[inline(always)]
fn permute(a: u32, b: u32, selector: u32) -> u32 {
    let mut bytes = 0;
    for place in 0..4 {
        let digit = selector >> (4 * place);
        bytes |= (if digit & 4 == 0 { a } else { b } >> (digit % 4 * 8) & 0xff) << (8 * place);
    }
    // Spread each digit's top bit to the top of its byte, and handle the four signs at once.
    let wants_sign =
        (selector & 8) << 4 | (selector & 0x80) << 8 | (selector & 0x800) << 12 | (selector & 0x8000) << 16;
    let whole_bytes = |tops: u32| (tops - (tops >> 7)) | tops;
    bytes & !whole_bytes(wants_sign) | whole_bytes(wants_sign & bytes)
}
