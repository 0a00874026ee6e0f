//! Comparisons, selections and logic on predicates.

use super::declare::instructions;
use super::inputs::Immediate;
use super::integer::ordered;
use super::numeric::{Half2, Narrow};
use super::outputs::Outcome;
use super::truth_table::look_up;
use super::{Comparison, Flags, Mode, Type};
use crate::{LaneMask, Pipe};

instructions! {
    /// Whether `a` compares so with `b`, and whether it does not; each combined with `c`.
    SetPredicate = "setp.cmp{.bool}.(u32|s32)" on Pipe::Alu,
    |m, a: u32, b: u32, c: LaneMask = 1| -> Outcome {
        Outcome(m.comparison.holds(ordered(a, m), ordered(b, m)), c)
    },
    vectorised [m], examples [
        "setp.lt.s32 -1, 1, true => true, false", "setp.lt.u32 -1, 1, true => false, true",
        "setp.eq.or.u32 1, 2, true => true, true", "setp.ne.xor.u32 1, 2, true => false, true",
    ];

    /// As `setp`, on the high words of two pairs. `low` is the outcome of the unsigned low words.
    SetPredicateExtended = "setp.cmp{.bool}.x.(u32|s32)" on Pipe::Alu,
    |m, a: u32, b: u32, c: LaneMask, low: bool| -> Outcome {
        let is_tie = (a == b) & !matches!(m.comparison, Comparison::Never | Comparison::Always);
        Outcome(if is_tie { low } else { m.comparison.holds(ordered(a, m), ordered(b, m)) }, c)
    },
    vectorised [m], examples [
        "setp.lt.x.s32 5, 5, true, true => true, false", "setp.lt.x.s32 6, 5, true, true => false, true",
    ];

    /// Whether `a` compares so with `b`, and whether it does not; each combined with `c`.
    SetPredicateF32 = "setp.fcmp{.bool}{.ftz}.f32" on Pipe::Alu,
    |m, a: f32, b: f32, c: LaneMask = 1| -> Outcome { Outcome(m.comparison.holds(a, b), c) },
    vectorised [m.plain(), m], examples [
        "setp.ne.f32 nan, 1.0, true => false, true", "setp.neu.f32 nan, 1.0, true => true, false",
        "setp.eq.ftz.f32 1e-40, 0.0, true => true, false",
    ];

    /// Whether `a` compares so with `b`, and whether it does not; each combined with `c`.
    SetPredicateF64 = "setp.fcmp{.bool}.f64" on Pipe::Fp64,
    |m, a: f64, b: f64, c: LaneMask = 1| -> Outcome { Outcome(m.comparison.holds(a, b), c) },
    vectorised [m], examples ["setp.ge.f64 |-2.0|, 1.0, true => true, false"];

    /// Whether `a` compares so with `b` in the low half, and in the high half; each combined with `c`.
    SetPredicateHalf = "setp.fcmp{.bool}{.ftz}.(f16x2|bf16x2)" on Pipe::Fp16,
    |m, a: Half2, b: Half2, c: bool = 1| -> (bool, bool) {
        (test(a.low, b.low, c, m) != 0, test(a.high, b.high, c, m) != 0)
    },
    vectorised [m.plain().ty(Type::F16x2)],
    examples ["setp.gt.f16x2 0x3c00, 0x3c000000, true => true, false"];

    /// All ones, or with `.bf` 1.0, if `a` compares so with `b`, combined with `c`; otherwise 0.
    SetF32 = "set.fcmp{.bool}{.bf}{.ftz}.f32" on Pipe::Alu,
    |m, a: f32, b: f32, c: bool = 1| -> u32 {
        test(a, b, c, m) & if m.has(Flags::BF) { 1_f32.to_bits() } else { u32::MAX }
    },
    vectorised [m],
    examples ["set.lt.bf.f32 1.0, 2.0, true => 0x3f800000", "set.lt.f32 1.0, 2.0, true => -1"];

    /// As `set`, in each half.
    SetHalf = "set.fcmp{.bool}{.bf}{.ftz}.(f16x2|bf16x2)" on Pipe::Fp16,
    |m, a: Half2, b: Half2, c: bool = 1| -> u32 {
        let truth = if m.has(Flags::BF) { Narrow::of(m.ty).round(1.0, m) } else { 0xffff };
        test(a.low, b.low, c, m) & truth | (test(a.high, b.high, c, m) & truth) << 16
    },
    vectorised [], examples ["set.eq.bf.f16x2 0x4000, 0x3c004000, true => 0x3c00"];

    /// `a` where `first` holds, and elsewhere `b`.
    Select = "selp.b32" on Pipe::Alu,
    |m, a: u32, b: u32, first: bool| -> u32 { if first { a } else { b } },
    vectorised [m], examples ["selp.b32 1, 2, false => 2"];

    /// `a` where `first` holds, and elsewhere `b`. A NaN keeps its bits.
    SelectF32 = "selp{.ftz}.f32" on Pipe::Alu,
    |m, a: f32, b: f32, first: bool| -> u32 { if first { a } else { b }.to_bits() },
    vectorised [m.plain()], examples ["selp.f32 -(0xffc00001), 2.0, true => 0x7fc00001"];

    /// Any function of three predicates, with a table as for `lop3`.
    PredicateLogic = "lop3.pred" on Pipe::Alu,
    |m, a: LaneMask, b: LaneMask, c: LaneMask, table: Immediate| -> LaneMask {
        LaneMask(look_up(a.0, b.0, c.0, table.0))
    },
    vectorised [m],
    examples ["lop3.pred true, false, true, 0xa8 => true", "lop3.pred true, false, true, 0x80 => false"];

    /// Two functions of the same three predicates.
    PredicateLogic2 = "lop3.both.pred" on Pipe::Alu,
    |m, a: LaneMask, b: LaneMask, c: LaneMask, first: Immediate, second: Immediate| -> (LaneMask, LaneMask) {
        (LaneMask(look_up(a.0, b.0, c.0, first.0)), LaneMask(look_up(a.0, b.0, c.0, second.0)))
    },
    vectorised [m], examples ["lop3.both.pred true, false, true, 0x80, 0xa8 => false, true"];

    /// As `lop3.pred`, where each input holds if its word is negative or its predicate holds.
    SignLogic = "lop3.sign.pred" on Pipe::Alu,
    |m, a: u32, b: u32, c: u32, table: Immediate, p: bool = 0, q: bool = 0, r: bool = 0| -> bool {
        let top = |holds: bool| u32::from(holds) << 31;
        look_up(a | top(p), b | top(q), c | top(r), table.0) >> 31 != 0
    },
    vectorised [m], examples ["lop3.sign.pred -1, -2, 0, 0x80, false, false, true => true"];

    /// `a` with the bits of `mask` replaced by the predicates, the first at the lowest bit of the lowest byte
    /// that `mask` touches.
    PackPredicates = "p2r.b32" on Pipe::Alu,
    |m, a: u32, mask: Immediate, p0: bool, p1: bool = 0, p2: bool = 0, p3: bool = 0, p4: bool = 0,
        p5: bool = 0, p6: bool = 0| -> u32 {
        let bit = |holds: bool, place: u32| u32::from(holds) << place;
        let bits = bit(p0, 0) | bit(p1, 1) | bit(p2, 2) | bit(p3, 3) | bit(p4, 4) | bit(p5, 5) | bit(p6, 6);
        a & !mask.0 | bits << (mask.0.trailing_zeros() & 24) & mask.0
    },
    vectorised [m],
    examples ["p2r.b32 0xff00ff, 0x300, false, true, true, false, false, false, false => 0xff02ff"];

    /// Seven bits of `a`, from bit `first` up, as predicates.
    UnpackPredicates = "r2p.b32" on Pipe::Alu,
    |m, a: u32, first: Immediate = 0| -> (bool, bool, bool, bool, bool, bool, bool) {
        let bit = |place: u32| a >> (first.0 % 32) >> place & 1 != 0;
        (bit(0), bit(1), bit(2), bit(3), bit(4), bit(5), bit(6))
    },
    vectorised [m], examples ["r2p.b32 0x500, 8 => true, false, true, false, false, false, false"];
}

/// All ones if the comparison, combined with `c`, holds.
#[inline(always)]
fn test(a: f32, b: f32, c: bool, mode: Mode) -> u32 {
    mode.combine.apply(mode.comparison.holds(a, b).into(), c.into()).wrapping_neg()
}
