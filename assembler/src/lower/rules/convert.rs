//! `cvt`, between integers and every floating-point format.

use isa::Compute;
use isa::compute::{Comparison, Flags, Opcode, Rounding, Type as Machine};

use super::float::through_adder;
use super::{BYTES, FLOATS, HALVES, INTEGERS, Rules, machine, paired};
use crate::diagnostic::Result;
use crate::lower::function::Lowering;
use crate::lower::operand::Fit;
use crate::lower::value::{TRUE, Value, ZERO, immediate, single};
use crate::ptx::Type::{self, *};

pub(super) const RULES: Rules = &[("cvt", cvt)];

const EIGHT_BIT_PAIRS: &[Type] = &[E4m3x2, E5m2x2];
const TO_WHOLE: [(&str, Rounding); 4] =
    [("rni", Rounding::Nearest), ("rzi", Rounding::Zero), ("rmi", Rounding::Down), ("rpi", Rounding::Up)];
const PACKING: [(&str, Rounding); 2] = [("rn", Rounding::Nearest), ("rz", Rounding::Zero)];

fn cvt(l: &mut Lowering) -> Result<()> {
    if l.has("pack") {
        return pack_integers(l);
    }
    let to = l.ty(&[INTEGERS, BYTES, FLOATS, HALVES, &[Tf32], EIGHT_BIT_PAIRS])?;
    let from = l.ty(match to {
        F16x2 => &[&[F32], EIGHT_BIT_PAIRS],
        Bf16x2 | Tf32 => &[&[F32]],
        E4m3x2 | E5m2x2 => &[&[F32, F16x2]],
        _ => &[INTEGERS, BYTES, FLOATS, &[F16, Bf16]],
    })?;
    let is_pair = matches!(to, F16x2 | Bf16x2 | E4m3x2 | E5m2x2);
    let ([d, a], b) = l.operands_and(is_pair && from == F32)?;
    let a = l.read_fitting(a, from, Fit::OrWider)?;
    let b = b.map(|b| l.read(b, from)).transpose()?;
    let result = match (to.is_float(), from.is_float()) {
        _ if is_pair => to_pair(l, a, b, to, from)?,
        _ if to == Tf32 => to_tf32(l, a)?,
        (false, false) => between_integers(l, a, to, from),
        (true, true) => between_floats(l, a, to, from)?,
        (false, true) => {
            let (rounding, flags) = (l.required(&TO_WHOLE)?, flags(l, to, from));
            // The result is clamped with or without `.sat`.
            l.op(convert(to, from).rounding(rounding).with(flags - Flags::SAT), &[a])
        }
        (true, false) => {
            let (rounding, flags) = (l.required_rounding()?, flags(l, to, from));
            l.op(convert(to, from).rounding(rounding).with(flags - Flags::FTZ), &[a])
        }
    };
    // A register wider than the type gets the result extended.
    let place = l.place(d, to, Fit::OrWider)?;
    let needs_extension = place.ty.bits() > to.bits() && (to.is_float() || !from.is_float());
    let result = if needs_extension { l.extend(result, to) } else { result };
    let result = l.widen(result, to, place.regs.len());
    l.store_words(&place.regs, result.words());
    Ok(())
}

fn convert(to: Type, from: Type) -> Compute {
    Compute::new(Opcode::Convert).ty(machine(to)).from(machine(from))
}

fn flags(l: &mut Lowering, to: Type, from: Type) -> Flags {
    let flush = if to == F32 || from == F32 { l.flag("ftz", Flags::FTZ) } else { Flags::empty() };
    flush | l.flag("sat", Flags::SAT)
}

fn clamps(l: &mut Lowering) -> Flags {
    l.flag("relu", Flags::RELU) | l.flag("satfinite", Flags::SATFINITE)
}

fn between_integers(l: &mut Lowering, a: Value, to: Type, from: Type) -> Value {
    if l.has("sat") {
        return l.op(convert(to, from).with(Flags::SAT), &[a]);
    }
    let a = if to.bits() > from.bits() { l.extend(a, from) } else { a };
    l.widen(a, from, to.words())
}

fn between_floats(l: &mut Lowering, a: Value, to: Type, from: Type) -> Result<Value> {
    let flags = flags(l, to, from);
    if to == from {
        let whole = l
            .choice(&TO_WHOLE)
            .map(|rounding| Compute::new(Opcode::Round).rounding(rounding).ty(machine(to)));
        return Ok(match whole {
            Some(round) => {
                let rounded = l.op(round.with(flags - Flags::SAT), &[a]);
                apply(l, rounded, to, flags & Flags::SAT)
            }
            // Even with nothing to do, a half passes through the adder, which gives a NaN its usual bits.
            None if to.bits() == 16 => through_adder(l, a, to, flags),
            None => apply(l, a, to, flags),
        });
    }
    let rounding =
        if to.bits() < from.bits() { l.required_rounding()? } else { l.rounding().unwrap_or_default() };
    Ok(match (to, from) {
        (F32, F16) => l.op(Compute::new(Opcode::WidenHalf).with(flags & Flags::SAT), &[a]),
        (F32, Bf16) => {
            let widened = l.shift_left(a, immediate(16));
            apply(l, widened, to, flags)
        }
        (F16 | Bf16, F32) if matches!(rounding, Rounding::Nearest | Rounding::Zero) => {
            let pack = Compute::new(Opcode::Pack).rounding(rounding).with(clamps(l)).ty(paired(to));
            let a = apply(l, a, from, flags);
            l.op(pack, &[ZERO, a])
        }
        (F64, F32) => {
            let a = apply(l, a, from, flags);
            l.op(convert(to, from), &[a])
        }
        // When rounding up or down to f16, the card ignores `.ftz`.
        (F16, _) => l.op(convert(to, from).rounding(rounding).with(flags - Flags::FTZ), &[a]),
        _ => l.op(convert(to, from).rounding(rounding).with(flags), &[a]),
    })
}

/// Flushes or saturates `a`, if the flags ask for it.
fn apply(l: &mut Lowering, a: Value, ty: Type, flags: Flags) -> Value {
    match ty {
        _ if flags.is_empty() => a,
        F64 => l.op(convert(ty, ty).with(flags), &[a]),
        _ => through_adder(l, a, ty, flags),
    }
}

/// From two numbers, of which `a` takes the upper half, or from another pair.
fn to_pair(l: &mut Lowering, a: Value, b: Option<Value>, to: Type, from: Type) -> Result<Value> {
    if let (F16x2 | Bf16x2, Some(b)) = (to, b) {
        let pack = Compute::new(Opcode::Pack).rounding(l.required(&PACKING)?).with(clamps(l));
        return Ok(l.op(pack.ty(machine(to)), &[a, b]));
    }
    l.required(&PACKING[..1])?;
    let relu = l.flag("relu", Flags::RELU);
    let compute = |opcode, ty| Compute::new(opcode).with(relu).ty(machine(ty));
    if to == F16x2 {
        return Ok(l.op(compute(Opcode::UnpackFp8, from), &[a]));
    }
    l.required(&[("satfinite", ())])?;
    Ok(match b {
        Some(b) => l.op(compute(Opcode::PackFp8, to), &[a, b, ZERO]),
        None => l.op(compute(Opcode::PackFp8FromHalf, to), &[a, ZERO]),
    })
}

fn to_tf32(l: &mut Lowering, a: Value) -> Result<Value> {
    if !l.has("rna") {
        let pack = Compute::new(Opcode::PackTf32).rounding(l.required(&PACKING)?).with(clamps(l));
        return Ok(l.op(pack, &[a]));
    }
    // Ties go away from zero if half a unit is added to the magnitude before it is cut short.
    const UNIT: u32 = 1 << 13;
    let is_not_finite = |l: &mut Lowering, a: Value| {
        let at_least = Compute::new(Opcode::SetPredicateF32).comparison(Comparison::Geu);
        l.op(at_least, &[a.abs(), single(f32::INFINITY), TRUE])
    };
    let (is_special, raised) = (is_not_finite(l, a), l.variable(a));
    l.update(!is_special, raised, Opcode::Add, &[a, immediate(UNIT / 2)]);
    let result = l.op(Opcode::And, &[raised, immediate(!(UNIT - 1))]);
    if l.has("satfinite") {
        let overflowed = is_not_finite(l, result);
        l.update(overflowed, result, Opcode::Add, &[result, -immediate(UNIT)]);
    }
    Ok(result)
}

/// `cvt.pack.sat`: two integers clamped to a narrow type, shifted in under the bits of a third.
fn pack_integers(l: &mut Lowering) -> Result<()> {
    use Machine as M;
    l.required(&[("sat", ())])?;
    let to = l.required(&[
        ("u16", M::U16),
        ("s16", M::S16),
        ("u8", M::U8),
        ("s8", M::S8),
        ("u4", M::U4),
        ("s4", M::S4),
        ("u2", M::U2),
        ("s2", M::S2),
    ])?;
    let from = l.ty(&[&[S32]])?;
    let (d, sources) = if to.bits() == 16 {
        l.form([from; 2]).map(|(d, [a, b])| (d, [a, b, ZERO]))?
    } else {
        let above = l.ty(&[&[B32]])?;
        l.form([from, from, above])?
    };
    let result = l.op(Compute::new(Opcode::PackIntegers).ty(to), &sources);
    l.write(d, U32, result)
}
