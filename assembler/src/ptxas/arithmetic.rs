//! Rules for SASS's integer, logic, predicate and warp-wide instructions.

use isa::{Modifier, Operand, RegisterFile};

use super::argument::{Argument, Form};
use super::translate::{Statement, Translation};

pub(super) fn rule<'a>(s: &mut Statement<'a>) -> Option<Translation<'a>> {
    let results = s.leading_results();
    let opcode = s.opcode;
    match opcode {
        "MOV" => s.compute("mov.b32", 1),
        "SEL" => s.compute("selp.b32", 1),
        "IADD3" if s.take("64") => s.compute("add3.s64", 1),
        "IADD3" if s.take("X") => s.compute("add3.x.s32", results),
        "IADD3" => s.compute(if results > 1 { "add3.cc.s32" } else { "add3.s32" }, results),
        "VIADD" if s.take("16x2") => s.compute("add.s16x2", 1),
        "VIADD" => s.compute("add.s32", 1),
        "IMAD" => multiply_add(s, results),
        "LEA" => shift_add(s, results),
        "IABS" => s.compute("abs.s32", 1),
        "VABSDIFF" => typed(s, "sad", 1),
        "VABSDIFF4" if s.take("ACC") => typed(s, "sad4", 1),
        "VABSDIFF4" => typed(s.reorder(&[0, 1, 2])?, "absdiff4", 1),
        "VIMNMX" if results > 1 => typed(s, "minmax.test", results),
        "VIMNMX" | "IMNMX" => typed(s, "minmax", 1),
        "VIMNMX3" => typed(s, "minmax3", 1),
        "VIADDMNMX" => typed(s, "addminmax", 1),
        "IDP" => {
            s.ignore(&["LO"]);
            s.choose(&[("4A", "dp4a"), ("2A", "dp2a")]).and_then(|name| s.compute(name, 1))
        }
        "ISETP" => typed(s, "setp", 2),
        "LOP3" if s.take("LUT") => logic(s),
        "PLOP3" if s.take("LUT") => predicate_logic(s),
        "SHF" => shift(s),
        "PRMT" => match s.reorder(&[0, 1, 3, 2])?.take_one(&["F4E", "B4E", "RC8", "ECL", "ECR", "RC16"]) {
            Some(mode) => s.compute(&format!("prmt.mode.{mode}.b32"), 1),
            None => s.compute("prmt.b32", 1),
        },
        "BMSK" => s.compute("bmsk.b32", 1),
        "SGXT" => typed(s, "szext", 1),
        "POPC" => s.compute("popc.b32", 1),
        "FLO" => typed(s, "bfind", 1),
        "BREV" => s.compute("brev.b32", 1),
        "P2R" | "P2UR" => pack_predicates(s),
        "R2P" | "R2UP" => unpack_predicates(s),
        _ => warp_wide(s),
    }
}

fn warp_wide<'a>(s: &mut Statement<'a>) -> Option<Translation<'a>> {
    let opcode = s.opcode;
    match opcode {
        "SHFL" => s.reorder(&[1, 0, 2, 3, 4])?.compute("shfl.b32", 2),
        "VOTE" | "VOTEU" => {
            if s.arguments.len() == 2 {
                s.insert(0, Argument::ZERO);
            }
            let name = if s.take("EQ") { "vote.uni.pred" } else { "vote.pred" };
            s.compute(name, 2)
        }
        "MATCH" => {
            let name = if s.take("U64") { "match.u64" } else { "match.u32" };
            if s.arguments.len() == 3 { s.reorder(&[1, 0, 2])?.compute(name, 2) } else { s.compute(name, 1) }
        }
        "REDUX" => {
            let ty = s.take_one(&["S32"]).unwrap_or("u32");
            match s.take_one(&["SUM", "MIN", "MAX", "OR", "XOR"]).unwrap_or("and") {
                "SUM" => s.compute("redux.add.s32", 1),
                operation => s.compute(&format!("redux.{operation}.{ty}"), 1),
            }
        }
        "R2UR" if s.take("OR") => s.reorder(&[1, 0, 2, 0])?.compute("mov.first.test.or.b32", 2),
        "R2UR" if s.arguments.len() == 3 => s.reorder(&[1, 0, 2])?.compute("mov.first.test.b32", 2),
        "R2UR" => s.compute("mov.first.b32", 1),
        "ELECT" => {
            s.drop_constant(2)?.reorder(&[1, 0])?.pad(3, Argument::integer(-1)).compute("elect.b32", 2)
        }
        "QSPC" if s.take("E") => {
            let space = s.choose(&[("G", "global"), ("S", "shared"), ("D", "cluster"), ("L", "local")])?;
            // The offset is left out: no object reaches across the edge of a window.
            let [general, uniform, _] = s.drop_constant(1)?.arguments.pop()?.address(2)?;
            s.arguments.extend([general, uniform].into_iter().filter(|part| *part != Operand::ZERO.into()));
            s.pad(2, Argument::ZERO).compute(&format!("isspacep.{space}"), 1)
        }
        _ => None,
    }
}

fn typed<'a>(s: &mut Statement<'a>, name: &str, results: usize) -> Option<Translation<'a>> {
    let ty = s.integer_type();
    s.compute(&format!("{name}.{ty}"), results)
}

fn multiply_add<'a>(s: &mut Statement<'a>, results: usize) -> Option<Translation<'a>> {
    // These only tell the reader what the operands amount to.
    s.ignore(&["MOV", "IADD", "SHL"]);
    let ty = s.integer_type();
    match s.take_one(&["WIDE", "HI"]) {
        None => s.compute("mad.lo.s32", 1),
        Some(part) if s.take("X") || results > 1 => {
            s.pad(results + 4, Argument::ZERO).compute(&format!("mad.{part}.x.{ty}"), results)
        }
        Some(part) => s.compute(&format!("mad.{part}.{ty}"), 1),
    }
}

fn shift_add<'a>(s: &mut Statement<'a>, results: usize) -> Option<Translation<'a>> {
    let has_carry = s.take("X");
    if s.take("HI") {
        let name = if s.take("SX32") {
            s.insert(results + 2, Argument::ZERO).map(|_| "lea.hi.sx32.s32")?
        } else {
            "lea.hi.s32"
        };
        return s.pad(results + 5, Argument::ZERO).compute(name, results);
    }
    if has_carry {
        // The low word of `a << shift` is the high word of `(a, 0) << shift`.
        let a = *s.arguments.get(results)?;
        s.arguments[results] = Argument { modifier: a.modifier, ..Argument::ZERO };
        return s.insert(results + 2, a.form.into())?.compute("lea.hi.s32", results);
    }
    s.compute(if results > 1 { "lea.cc.s32" } else { "lea.s32" }, results)
}

fn logic<'a>(s: &mut Statement<'a>) -> Option<Translation<'a>> {
    if s.arguments.first()?.is_predicate() {
        return s.reorder(&[1, 0, 2, 3, 4, 5, 6])?.compute("lop3.test.b32", 2);
    }
    match s.arguments.get(4)?.as_integer()? {
        0xc0 => s.reorder(&[0, 1, 2])?.compute("and.b32", 1),
        0xfc => s.reorder(&[0, 1, 2])?.compute("or.b32", 1),
        0x3c => s.reorder(&[0, 1, 2])?.compute("xor.b32", 1),
        _ => s.reorder(&[0, 1, 2, 3, 4])?.compute("lop3.b32", 1),
    }
}

fn predicate_logic<'a>(s: &mut Statement<'a>) -> Option<Translation<'a>> {
    if !s.arguments.get(1)?.is_constant_register() {
        return s.compute("lop3.both.pred", 2);
    }
    let inputs: [Argument<'a>; 3] =
        *s.drop_constant(1)?.reorder(&[0, 1, 2, 3, 4])?.arguments[1..].first_chunk()?;
    if inputs.iter().all(Argument::is_predicate) {
        return s.compute("lop3.pred", 1);
    }
    let only = |predicates: bool| {
        inputs.map(|input| if input.is_predicate() == predicates { input } else { Argument::ZERO })
    };
    s.arguments[1..4].copy_from_slice(&only(false));
    s.arguments.extend(only(true));
    s.compute("lop3.sign.pred", 1)
}

fn shift<'a>(s: &mut Statement<'a>) -> Option<Translation<'a>> {
    let (ty, is_left) = (s.integer_type(), s.take_one(&["L", "R"])? == "L");
    let (high, wrap) = (if s.take("HI") { ".hi" } else { "" }, if s.take("W") { ".wrap" } else { "" });
    // Where only one word matters, it is an ordinary shift.
    match (is_left, high, wrap, ty) {
        (true, "", "", "U32" | "S32") => s.reorder(&[0, 1, 2])?.compute("shl.b32", 1),
        (false, ".hi", "", "U32" | "S32") => s.reorder(&[0, 3, 2])?.compute(&format!("shr.{ty}"), 1),
        _ => s.compute(&format!("shf.{}{wrap}{high}.{ty}", if is_left { "l" } else { "r" }), 1),
    }
}

/// The predicates that `mask` picks out of `PR` or `UPR`, with zero for the others.
fn masked_predicates<'a>(all: Argument<'a>, mask: i64) -> impl Iterator<Item = Argument<'a>> {
    let file =
        if all.form == Form::Name("UPR") { RegisterFile::UniformPredicate } else { RegisterFile::Predicate };
    let predicate = move |index| {
        if mask >> index & 1 == 0 { Argument::ZERO } else { Form::Register(file, Some(index)).into() }
    };
    (0..file.size()).map(predicate)
}

fn pack_predicates<'a>(s: &mut Statement<'a>) -> Option<Translation<'a>> {
    let shift = s.choose(&[("B0", 0), ("B1", 8), ("B2", 16), ("B3", 24)]).unwrap_or(0);
    let [result, all, rest, mask] = s.arguments[..].try_into().ok()?;
    let mask = mask.as_integer()? & 0xff;
    s.arguments = [result, rest, Argument::integer(mask << shift)]
        .into_iter()
        .chain(masked_predicates(all, mask))
        .collect();
    s.compute("p2r.b32", 1)
}

fn unpack_predicates<'a>(s: &mut Statement<'a>) -> Option<Translation<'a>> {
    let [all, bits, mask] = s.pad(3, Argument::integer(0xff)).arguments[..].try_into().ok()?;
    let first = 16 * i64::from(bits.modifier == Modifier::HIGH_HALF) + 8 * i64::from(bits.is_odd_byte);
    let sources = [bits.form.into(), Argument::integer(first)];
    s.arguments = masked_predicates(all, mask.as_integer()?).chain(sources).collect();
    s.compute("r2p.b32", RegisterFile::Predicate.size().into())
}
