//! Rules for SASS's floating-point instructions and conversions.

use isa::Modifier;

use super::argument::{Argument, Form};
use super::translate::{Statement, Translation};

const FLOAT_TYPES: [&str; 4] = ["F16", "BF16", "F32", "F64"];

pub(super) fn rule<'a>(s: &mut Statement<'a>) -> Option<Translation<'a>> {
    match s.opcode {
        "FADD" => s.compute("add.f32", 1),
        "FMUL" => s.compute("mul.f32", 1),
        "FFMA" => s.compute("fma.f32", 1),
        "FMNMX" => extreme(s, "f32"),
        "FSEL" => s.compute("selp.f32", 1),
        "FSET" => s.compute("set.f32", 1),
        "FSETP" => s.compute("setp.f32", 2),
        "FCHK" => s.compute("div.check.f32", 1),
        "DADD" => s.compute("add.f64", 1),
        "DMUL" => s.compute("mul.f64", 1),
        "DFMA" => s.compute("fma.f64", 1),
        "DSETP" => match s.take_one(&["MIN", "MAX"]) {
            Some(which) if s.take("AND") => s.drop_constant(4)?.compute(&format!("setp.{which}.f64"), 2),
            Some(_) => None,
            None => s.compute("setp.f64", 2),
        },
        "MUFU" => special_function(s),
        "HADD2" | "HMUL2" | "HFMA2" | "HMNMX2" | "HSET2" | "HSETP2" => half(s),
        _ => conversion(s),
    }
}

fn extreme<'a>(s: &mut Statement<'a>, ty: &str) -> Option<Translation<'a>> {
    if !s.take("XORSIGN") {
        return s.compute(&format!("minmax.{ty}"), 1);
    }
    // Ours compares magnitudes of itself, and needs the signs that `|x|` would drop.
    for source in s.arguments.get_mut(1..3)? {
        source.modifier.remove(Modifier::ABSOLUTE);
    }
    s.compute(&format!("minmax.xorsign.{ty}"), 1)
}

fn special_function<'a>(s: &mut Statement<'a>) -> Option<Translation<'a>> {
    let ty = s.take_one(&FLOAT_TYPES).unwrap_or("f32");
    let functions = [
        ("RCP", "rcp.approx"),
        ("RSQ", "rsqrt.approx"),
        ("SQRT", "sqrt.approx"),
        ("EX2", "ex2.approx"),
        ("LG2", "lg2.approx"),
        ("TANH", "tanh.approx"),
        ("SIN", "sin.turns"),
        ("COS", "cos.turns"),
    ];
    match s.choose(&[("RCP64H", "rcp.approx.hi.f64"), ("RSQ64H", "rsqrt.approx.hi.f64")]) {
        Some(name) => s.compute(name, 1),
        None => s.choose(&functions).and_then(|name| s.compute(&format!("{name}.{ty}"), 1)),
    }
}

fn half<'a>(s: &mut Statement<'a>) -> Option<Translation<'a>> {
    s.ignore(&["MMA"]);
    let ty = if s.take("BF16_V2") { "bf16x2" } else { "f16x2" };
    let is_minus_zero = |argument: &Argument<'_>| {
        argument.is_constant_register() && argument.modifier.contains(Modifier::NEGATE)
    };
    match (s.opcode, &s.arguments.clone()[..]) {
        ("HADD2", [_, a, _]) if ty == "f16x2" && s.take("F32") => {
            s.drop_constant(if is_minus_zero(a) { 1 } else { 2 })?.compute("widen.f32.f16", 1)
        }
        // ptxas's way to load a number through this pipe.
        ("HFMA2", [_, a, b, Argument { form: Form::Float(_), .. }])
            if is_minus_zero(a) && b.is_constant_register() =>
        {
            s.reorder(&[0, 3])?.compute("mov.f16x2", 1)
        }
        ("HADD2", _) => s.compute(&format!("add.{ty}"), 1),
        ("HMUL2", _) => s.compute(&format!("mul.{ty}"), 1),
        ("HFMA2", _) => s.compute(&format!("fma.{ty}"), 1),
        ("HMNMX2", _) => extreme(s, ty),
        ("HSET2", _) => s.compute(&format!("set.{ty}"), 1),
        _ => s.compute(&format!("setp.{ty}"), 2),
    }
}

fn conversion<'a>(s: &mut Statement<'a>) -> Option<Translation<'a>> {
    let float_type = |s: &mut Statement<'a>| s.take_one(&FLOAT_TYPES).unwrap_or("F32");
    let (name, to, from) = match s.opcode {
        "F2F" => ("cvt", float_type(s), float_type(s)),
        "F2I" => ("cvt", s.integer_type(), float_type(s)),
        "I2F" | "I2FP" => ("cvt", float_type(s), s.integer_type()),
        "I2I" => ("cvt", s.integer_type(), s.integer_type()),
        "F2IP" => ("pack", s.integer_type(), float_type(s)),
        "I2IP" => (
            "pack",
            s.take_one(&["U4", "S4", "U2", "S2"]).unwrap_or_else(|| s.integer_type()),
            s.integer_type(),
        ),
        "F2FP" => return pack(s),
        "FRND" => {
            let ty = float_type(s);
            return s.compute(&format!("round.{ty}"), 1);
        }
        _ => return None,
    };
    // Whether NaN becomes zero follows from the types.
    s.ignore(&["NTZ"]);
    let byte = if std::mem::take(&mut s.arguments.get_mut(1)?.is_odd_byte) { ".b1" } else { "" };
    s.compute(&format!("{name}{byte}.{to}.{from}"), 1)
}

fn pack<'a>(s: &mut Statement<'a>) -> Option<Translation<'a>> {
    let types = ["F16", "BF16", "TF32", "E4M3", "E5M2", "F32"];
    let (to, from) = (s.take_one(&types)?, s.take_one(&types)?);
    match s.take_one(&["PACK_AB", "MERGE_C", "PACK_B", "UNPACK_B", "PACK_AB_MERGE_C", "UNPACK_B_MERGE_C"])? {
        "PACK_AB" => s.compute(&format!("pack.{to}x2.f32"), 1),
        "MERGE_C" => s.drop_constant(2)?.insert(1, Argument::ZERO)?.compute(&format!("pack.{to}x2.f32"), 1),
        "PACK_B" => s.compute(&format!("pack.{to}.f32"), 1),
        "UNPACK_B" => s.compute(&format!("unpack.{to}x2.{from}x2"), 1),
        // Conversions to eight bits always saturate.
        _ if !s.take("SATFINITE") => None,
        "PACK_AB_MERGE_C" => s.compute(&format!("pack.{to}x2.f32"), 1),
        _ => s.compute(&format!("pack.{to}x2.{from}x2"), 1),
    }
}
