//! Rules for the SASS instructions that touch memory, control flow or special registers.

use isa::{
    Access, Atomic, AtomicOp, AtomicType, BarrierMode, BranchKind, CacheHint, Op, OperandKind, Register,
    Scope, Space, SpecialRegister, TextureRead, Value, Width,
};

use super::argument::{Argument, Form};
use super::translate::{Statement, Translation};

const SCOPES: [(&str, Scope); 5] =
    [("CTA", Scope::Cta), ("SM", Scope::Cta), ("GPU", Scope::Gpu), ("VC", Scope::Gpu), ("SYS", Scope::Sys)];

/// Whether an opcode only takes an issue slot here. The scoreboard does the work of a `DEPBAR` that counts no groups.
pub(super) fn does_nothing(opcode: &str) -> bool {
    ["NOP", "ERRBAR", "CGAERRBAR", "ENDCOLLECTIVE", "DEPBAR", "PMTRIG", "ACQBULK", "PREEXIT"]
        .contains(&opcode)
}

pub(super) fn rule<'a>(s: &mut Statement<'a>) -> Option<Translation<'a>> {
    let opcode = s.opcode;
    match opcode {
        _ if does_nothing(opcode) => {
            s.ignore(&["LE"]);
            s.op(Op::Nop, 0)
        }
        "S2R" | "S2UR" => special_register(s, false),
        "CS2R" => {
            let is_pair = !s.take("32");
            special_register(s, is_pair)
        }
        "LDC" => load_constant(s),
        "LD" | "LDG" | "LDS" | "LDL" => {
            let access = access(s);
            with_address(s, 1, access.space)?.op(Op::Load(access), 1)
        }
        "ST" | "STG" | "STS" | "STL" => {
            let access = access(s);
            with_address(s, 0, access.space)?.op(Op::Store(access), 0)
        }
        "ATOM" | "ATOMG" | "ATOMS" | "RED" | "REDG" => atomic(s),
        "TEX" | "TLD" => texture(s),
        "MEMBAR" => {
            s.ignore(&["SC", "ALL"]);
            s.choose(&SCOPES).and_then(|scope| s.op(Op::Fence(scope), 0))
        }
        "CCTL" if s.take("IVALL") => s.op(Op::InvalidateL1, 0),
        // Hints that a line in L2 may be dropped or demoted.
        "CCTL" if s.take("E") && s.take_one(&["RML2", "DML2"]).is_some() => s.reorder(&[])?.op(Op::Nop, 0),
        "CCTL" if s.take_one(&["PF1", "PF2"]).is_some() => {
            with_address(s, 0, Space::Global)?.op(Op::Prefetch, 0)
        }
        _ => control(s),
    }
}

fn control<'a>(s: &mut Statement<'a>) -> Option<Translation<'a>> {
    let opcode = s.opcode;
    match opcode {
        "BRA" if s.take("DIV") => s.reorder(&[1, 0])?.op(Op::BranchIfDiverged, 0),
        "BRA" if s.take("ANY") => branch(s, BranchKind::Together),
        "BRA" | "JMP" | "BRX" | "BRXU" | "JMX" | "JMXU" => branch(s, BranchKind::Jump),
        "CALL" => branch(s, BranchKind::Call),
        "RET" => branch(s, BranchKind::Return),
        "LEPC" => s.compute("mov.b64", 1),
        "EXIT" => s.pad(1, Argument::TRUE).op(Op::Exit, 0),
        "BSSY" => s.reorder(&[0])?.op(Op::ConvergeSetup, 1),
        "BSYNC" => s.op(Op::Converge, 0),
        "BREAK" => condition_last(s).op(Op::ConvergeBreak, 0),
        "BMOV" if s.take("32") && s.take("CLEAR") => s.op(Op::ConvergeSave, 1),
        "BMOV" => s.op(Op::ConvergeRestore, 1),
        "YIELD" => s.op(Op::Yield, 0),
        "WARPSYNC" => {
            s.ignore(&["ALL"]);
            let is_exclusive = s.take_one(&["EXCLUSIVE", "COLLECTIVE"]).is_some();
            s.arguments.retain(|argument| !matches!(argument.form, Form::Value(Value::Code(_))));
            s.pad(1, Argument::integer(-1))
                .op(if is_exclusive { Op::WarpSyncExclusive } else { Op::WarpSync }, 0)
        }
        "BAR" => barrier(s),
        "CGABAR_ARV" => s.op(Op::ClusterBarrier(isa::ClusterStep::Arrive), 0),
        "CGABAR_WAIT" => s.op(Op::ClusterBarrier(isa::ClusterStep::Wait), 0),
        "SETMAXREG" if s.take("CTAPOOL") => {
            let resize =
                s.choose(&[("TRY_ALLOC", isa::Resize::Increase), ("DEALLOC", isa::Resize::Decrease)])?;
            s.op(Op::ResizeRegisters(resize), usize::from(resize == isa::Resize::Increase))
        }
        "B2R" if s.take("RESULT") => s.op(Op::BarrierResult, s.arguments.len()),
        "NANOSLEEP" => s.op(Op::Sleep, 0),
        "BPT" if s.take_one(&["TRAP", "INT"]).is_some() => s.reorder(&[])?.op(Op::Trap, 0),
        _ => None,
    }
}

/// SASS puts a condition first, and leaves it out if it is true.
fn condition_last<'s, 'a>(s: &'s mut Statement<'a>) -> &'s mut Statement<'a> {
    if s.arguments.first().is_some_and(Argument::is_predicate) {
        s.arguments.rotate_left(1);
    } else {
        s.arguments.push(Argument::TRUE);
    }
    s
}

fn branch<'a>(s: &mut Statement<'a>, kind: BranchKind) -> Option<Translation<'a>> {
    s.ignore(&["U", "REL", "ABS", "NOINC", "NODEC"]);
    if s.arguments.first().is_some_and(|first| first.is_predicate() || matches!(first.form, Form::Value(_))) {
        return condition_last(s).op(Op::Branch(kind), 0);
    }
    if s.pad(2, Argument::ZERO).opcode.starts_with("BRX") {
        let from_next = s.arguments[1].as_integer()?;
        s.arguments[1] = Argument::integer(from_next.checked_add(s.pc.next().byte_address().into())?);
    }
    s.op(Op::BranchIndirect(kind), 0)
}

fn barrier<'a>(s: &mut Statement<'a>) -> Option<Translation<'a>> {
    use BarrierMode::{And, Arrive, Or, Popc, Sync};
    s.ignore(&["DEFER_BLOCKING", "RED"]);
    let mode = s.choose(&[("SYNC", Sync), ("ARV", Arrive), ("POPC", Popc), ("AND", And), ("OR", Or)])?;
    let vote = s.arguments.pop_if(|last| last.is_predicate()).unwrap_or(Argument::TRUE);
    s.pad(2, Argument::ZERO).pad(3, vote).op(Op::Barrier(mode), 0)
}

fn special_register<'a>(s: &mut Statement<'a>, is_pair: bool) -> Option<Translation<'a>> {
    use SpecialRegister::*;
    let Form::Name(name) = s.arguments.pop()?.form else { return None };
    let register = match (name, is_pair) {
        // A debug build compares the stack pointer with the second. The engine checks the stack itself.
        ("SRZ" | "SR_LMEMHIOFF", _) => {
            return s.pad(2, Argument::ZERO).compute(if is_pair { "mov.b64" } else { "mov.b32" }, 1);
        }
        ("SR_CLOCKLO", true) => Clock64,
        ("SR_GLOBALTIMERLO", true) => Globaltimer,
        (_, true) => return None,
        ("SR_TID.X", _) => ThreadX,
        ("SR_TID.Y", _) => ThreadY,
        ("SR_TID.Z", _) => ThreadZ,
        ("SR_CTAID.X", _) => BlockX,
        ("SR_CTAID.Y", _) => BlockY,
        ("SR_CTAID.Z", _) => BlockZ,
        ("SR_LANEID", _) => Laneid,
        ("SR_VIRTUALSMID", _) => Smid,
        ("SR_EQMASK", _) => LanemaskEq,
        ("SR_LTMASK", _) => LanemaskLt,
        ("SR_LEMASK", _) => LanemaskLe,
        ("SR_GTMASK", _) => LanemaskGt,
        ("SR_GEMASK", _) => LanemaskGe,
        ("SR_CgaCtaId", _) => ClusterCtarank,
        ("SR_SMEMSZ", _) => TotalSmemSize,
        ("SR_SWINHI", _) => SharedWindowHi,
        ("SR_VIRTID", _) => VirtualId,
        ("SR_VIRTCFG", _) => VirtualConfig,
        ("SR_CLOCKLO", _) => Clock,
        ("SR_CLOCKHI", _) => ClockHi,
        ("SR_GLOBALTIMERLO", _) => GlobaltimerLo,
        ("SR_GLOBALTIMERHI", _) => GlobaltimerHi,

        _ => return None,
    };
    s.op(Op::ReadSpecial(register), 1)
}

fn width(s: &mut Statement<'_>) -> Width {
    use Width::*;
    s.choose(&[("U8", U8), ("S8", S8), ("U16", U16), ("S16", S16), ("64", B64), ("128", B128)]).unwrap_or(B32)
}

fn space(s: &mut Statement<'_>) -> Space {
    // Every global or generic address is 64 bits wide.
    s.ignore(&["E"]);
    match s.opcode.chars().last() {
        Some('G') => Space::Global,
        Some('S') => Space::Shared,
        Some('L') => Space::Local,
        _ => Space::Generic,
    }
}

fn access(s: &mut Statement<'_>) -> Access {
    use CacheHint::{EvictFirst, NoAllocate, ReadOnly};
    let hint =
        s.choose(&[("NA", NoAllocate), ("EF", EvictFirst), ("LU", EvictFirst), ("CONSTANT", ReadOnly)]);
    s.ignore(&["STRONG", "MMIO", "CONSTANT", "PRIVATE", "EL", "EU", "LTC64B", "LTC128B", "LTC256B"]);
    Access { space: space(s), width: width(s), strong: s.choose(&SCOPES), hint: hint.unwrap_or_default() }
}

/// Replaces the address at `position` by its three parts.
pub(super) fn with_address<'s, 'a>(
    s: &'s mut Statement<'a>,
    position: usize,
    space: Space,
) -> Option<&'s mut Statement<'a>> {
    let parts = s.arguments.get(position)?.address(if matches!(space, Space::Shared | Space::Local) {
        1
    } else {
        2
    })?;
    s.arguments.splice(position..=position, parts);
    Some(s)
}

fn load_constant<'a>(s: &mut Statement<'a>) -> Option<Translation<'a>> {
    let width = width(s);
    let is_uniform = matches!(s.arguments.first()?.form, Form::Register(file, _) if file.is_uniform());
    match (s.arguments.get(1)?.form, width) {
        // `ULDC` reads the constant as any other instruction reads an operand.
        (Form::Value(_), Width::B32 | Width::B64) if is_uniform => {
            s.compute(&format!("mov.b{}", 8 * width.bytes()), 1)
        }
        (Form::Value(Value::Constant { bank, .. }) | Form::Address(Some(bank), _), _) => {
            with_address(s, 1, Space::Local)?.op(Op::LoadConstant { bank, width }, 1)
        }
        _ => None,
    }
}

fn atomic<'a>(s: &mut Statement<'a>) -> Option<Translation<'a>> {
    use AtomicOp::*;
    use AtomicType::*;
    let ops = [
        ("POPC", Count),
        ("CAST", CasSpin),
        ("ADD", Add),
        ("MIN", Min),
        ("MAX", Max),
        ("INC", Inc),
        ("DEC", Dec),
        ("AND", And),
        ("OR", Or),
        ("XOR", Xor),
        ("EXCH", Exch),
        ("CAS", Cas),
    ];
    let types = [
        ("S32", S32),
        ("64", U64),
        ("S64", S64),
        ("128", B128),
        ("F32", F32),
        ("F64", F64),
        ("F16x2", F16x2),
        ("BF16x2", Bf16x2),
        ("F16x4", F16x4),
        ("BF16x4", Bf16x4),
        ("F32x2", F32x2),
        ("F16x8", F16x8),
        ("BF16x8", Bf16x8),
        ("F32x4", F32x4),
    ];
    let (op, ty, space) = (s.choose(&ops)?, s.choose(&types).unwrap_or(U32), space(s));
    let scope = s.choose(&SCOPES).unwrap_or(if space == Space::Shared { Scope::Cta } else { Scope::Gpu });
    s.ignore(&["STRONG", "FTZ", "RN", "SPIN", "INC", "32", "EF", "EL", "EU", "NA"]);

    if s.opcode.starts_with("RED") {
        s.insert(0, Argument::ZERO);
    } else if s.arguments.first()?.is_predicate() {
        // It says whether the address's space has this atomic. Here every space has them all.
        s.implied = s.arguments.remove(0).destination(OperandKind::Predicate)?.map(|done| (done, 1));
    }
    if (op, ty) == (CasSpin, U64) {
        let low = s.arguments.first()?.destination(OperandKind::Words(1))?;
        s.implied = low.map(|low| (Register { index: low.index.saturating_add(1), ..low }, 0));
    }
    with_address(s, 1, space)?.pad(6, Argument::ZERO).op(Op::Atomic(Atomic { space, op, ty, scope }), 1)
}

/// `TEX further channels, channels, coordinates, {level,} handle, 0x0, geometry {, mask}`
fn texture<'a>(s: &mut Statement<'a>) -> Option<Translation<'a>> {
    // A texture has one level, which is what any level is clamped to.
    let has_level = s.choose(&[("LL", true), ("LZ", false)])?;
    s.ignore(&["NODEP"]);
    let mask = s.arguments.pop_if(|last| last.as_integer().is_some()).and_then(|mask| mask.as_integer());
    let channels = u8::try_from(mask.unwrap_or(0b1111)).ok()?;
    let is_2d = [Form::Name("1D"), Form::Name("2D")]
        .iter()
        .position(|&name| Some(name) == s.arguments.last().map(|last| last.form))?
        == 1;
    let handle = 3 + usize::from(has_level);
    (s.arguments.len() == handle + 3 && s.arguments[handle + 1].as_integer() == Some(0)).then_some(())?;
    let read = TextureRead { is_sampled: s.opcode == "TEX", is_2d, channels };
    let order: &[usize] = if channels.count_ones() > 2 { &[1, 0, handle, 2] } else { &[1, handle, 2] };
    s.reorder(order)?.op(Op::Texture(read), order.len() - 2)
}
