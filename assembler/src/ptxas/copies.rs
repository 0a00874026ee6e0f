//! Rules for the SASS instructions of asynchronous copies and mbarriers.
//!
//! A bulk or tensor copy names only the first of several uniform registers: after a shared address come the mbarrier, if
//! there is one, and the coordinates.

use isa::{AsyncOp, AtomicOp, AtomicType, Change, Op, Operand, Register, RegisterFile, Route, Width};

use super::argument::{Argument, Form};
use super::translate::{Statement, Translation};

/// Opcodes have lost their leading `U`.
pub(super) fn rule<'a>(s: &mut Statement<'a>) -> Option<Translation<'a>> {
    let opcode = s.opcode;
    let (op, results) = match opcode {
        "LDGSTS" => (thread_copy(s)?, 0),
        "LDGDEPBAR" | "TMACMDFLUSH" => (AsyncOp::Commit, 0),
        // Only the first counter ever counts groups.
        "DEPBAR" if !s.arguments.is_empty() && s.take("LE") => s.reorder(&[1]).map(|_| (AsyncOp::Wait, 0))?,
        "ARRIVES" if s.take("LDGSTSBAR") && s.take("64") => {
            let arrives = s.choose(&[("ARVCNT", true), ("TRANSCNT", false)])?;
            expand_address(s, 0, 1).map(|()| (AsyncOp::AfterCopies { arrives }, 0))?
        }
        "SYNCS" => mbarrier(s)?,
        "NANOSLEEP" if s.take("SYNCS") => (AsyncOp::Sleep, 0),
        "FENCE" if s.take("VIEW") && s.take("ASYNC") => {
            s.take_one(&["S", "G"]).map(|_| (AsyncOp::ProxyFence, 0))?
        }
        "BLKCP" | "BLKRED" | "BLKPF" => (bulk(s)?, 0),
        "TMALDG" | "TMASTG" | "TMAREDG" | "TMAPF" => (tensor(s)?, 0),
        "TMACCTL" => {
            s.arguments = vec![pointer(s, 0, 0)?];
            (s.choose(&[("PF", AsyncOp::FetchMap), ("IV", AsyncOp::ForgetMap)])?, 0)
        }
        "STAS" | "REDAS" => (send(s)?, 0),
        "RPCMOV" if s.take("32") => return spare_register(s),
        _ => return None,
    };
    s.op(Op::Async(op), results)
}

/// Replaces the address at `position`, whose registers are so many words wide, by its three parts.
fn expand_address(s: &mut Statement<'_>, position: usize, words: u8) -> Option<()> {
    let parts = s.arguments.get(position)?.address(words)?;
    s.arguments.splice(position..=position, parts);
    Some(())
}

/// The register so many after the one that is the whole of the address at `position`.
fn pointer<'a>(s: &Statement<'a>, position: usize, further: u16) -> Option<Argument<'a>> {
    let parts = s.arguments.get(position)?.address(1)?;
    let mut stated = parts.into_iter().filter(|&part| part != Argument::from(Operand::ZERO));
    match (stated.next()?.form, stated.next()) {
        (Form::Value(isa::Value::Register(Register { file, index, .. })), None) => {
            Some(Form::Register(file, Some(index.checked_add(further)?)).into())
        }
        _ => None,
    }
}

fn thread_copy(s: &mut Statement<'_>) -> Option<AsyncOp> {
    s.ignore(&["E", "LTC64B", "LTC128B", "LTC256B"]);
    let width = s.choose(&[("64", Width::B64), ("128", Width::B128)]).unwrap_or(Width::B32);
    s.pad(3, Argument::TRUE).insert(2, Argument::integer(width.bytes().into()))?;
    expand_address(s, 1, 2)?;
    expand_address(s, 0, 1)?;
    Some(AsyncOp::Copy { width, skips_l1: s.take("BYPASS"), is_clipped: s.take("ZFILL") })
}

/// The operation, and how many results it has.
fn mbarrier(s: &mut Statement<'_>) -> Option<(AsyncOp, usize)> {
    s.ignore(&["TRANS64", "RED"]);
    let (op, results) = match s.take_one(&["EXCH", "CCTL", "PHASECHK", "ARRIVE"])? {
        "EXCH" if s.take("64") => s.drop_constant(0).map(|_| (AsyncOp::Init, 0))?,
        "CCTL" if s.take("IV") => (AsyncOp::Invalidate, 0),
        "PHASECHK" => (AsyncOp::Test { suspends: s.take("TRYWAIT") }, 1),
        "ARRIVE" => (update(s)?, 1),
        _ => return None,
    };
    expand_address(s, results, 1).map(|()| (op, results))
}

/// A modifier gives the arrivals and then the transactions: 0, 1, the register's, or `X` to complete that many.
fn update(s: &mut Statement<'_>) -> Option<AsyncOp> {
    let arrive = if s.take("TMASK") { Change::ArriveTogether } else { Change::Arrive };
    let forms = [
        ("A1T0", (arrive, true)),
        ("ART0", (arrive, false)),
        ("A0T1", (Change::Expect, true)),
        ("A0TR", (Change::Expect, false)),
        ("A0TX", (Change::Complete, false)),
    ];
    let (change, counts_one) = s.choose(&forms).unwrap_or((Change::ArriveExpecting, false));
    if counts_one {
        *s.arguments.get_mut(2)? = Argument::integer(1);
    }
    Some(AsyncOp::Update { change, drops: s.take("OPTOUT") })
}

fn reduction(s: &mut Statement<'_>) -> Option<AtomicOp> {
    AsyncOp::REDUCTIONS.into_iter().find(|op| s.take(&op.to_string().to_uppercase()))
}

fn element_type(s: &mut Statement<'_>) -> AtomicType {
    use AtomicType::*;
    s.ignore(&["RN"]);
    let integers = [("S32", S32), ("64", U64), ("U64", U64), ("S64", S64), ("128", B128)];
    let floats = [("F16", F16), ("BF16", Bf16), ("F32", F32), ("F64", F64)];
    s.choose(&integers).or_else(|| s.choose(&floats)).unwrap_or(U32)
}

/// `UBLKCP.TO.FROM [to], [from], size {, cache policy}`, with a multicast's mask in the upper half of the size.
fn bulk(s: &mut Statement<'_>) -> Option<AsyncOp> {
    let route = match [s.take_one(&["S", "G", "L2"])?, s.take_one(&["S", "G"]).unwrap_or("G")] {
        ["S", "G"] if s.take("MULTICAST") => Route::Multicast,
        ["S", "G"] => Route::Load,
        ["G", "S"] => Route::Store,
        ["S", "S"] => Route::Peer,
        ["L2", "G"] => Route::Prefetch,
        _ => return None,
    };
    let (size, to) = (*s.arguments.get(if route == Route::Prefetch { 1 } else { 2 })?, pointer(s, 0, 0)?);
    s.arguments = match route {
        Route::Prefetch => vec![size, to],
        Route::Store => vec![size, to, pointer(s, 1, 0)?],
        Route::Load | Route::Peer => vec![size, pointer(s, 1, 0)?, to, pointer(s, 0, 1)?],
        Route::Multicast => vec![size, pointer(s, 1, 0)?, to, pointer(s, 0, 1)?, size],
    };
    Some(AsyncOp::Bulk { route, reduction: reduction(s).map(|op| (op, element_type(s))), in_units: true })
}

/// `UTMALDG.2D [shared address, mbarrier, coordinates], [map] {, mask} {, cache policy}`
fn tensor(s: &mut Statement<'_>) -> Option<AsyncOp> {
    let dimensions = s.choose(&[("1D", 1_u8), ("2D", 2), ("3D", 3), ("4D", 4), ("5D", 5)])?;
    let (route, before_coordinates) = match s.opcode {
        "TMALDG" => (if s.take("MULTICAST") { Route::Multicast } else { Route::Load }, 2),
        "TMAPF" => s.take("L2").then_some((Route::Prefetch, 0))?,
        _ => (Route::Store, 1),
    };
    let coordinates = (0..dimensions.into()).map(|k| pointer(s, 0, before_coordinates + k));
    let addresses = [pointer(s, 1, 0)].into_iter().chain((0..before_coordinates).map(|k| pointer(s, 0, k)));
    let mask = (route == Route::Multicast).then(|| s.arguments.get(2).copied());
    s.arguments = coordinates.chain(addresses).chain(mask).collect::<Option<_>>()?;
    Some(AsyncOp::Tensor { route, reduction: reduction(s), dimensions })
}

/// `STAS [address, mbarrier], data`
fn send(s: &mut Statement<'_>) -> Option<AsyncOp> {
    s.arguments = vec![pointer(s, 0, 0)?, pointer(s, 0, 1)?, *s.arguments.get(1)?];
    Some(AsyncOp::Send { reduction: reduction(s), ty: element_type(s) })
}

/// ptxas parks a value in the call-return register while it works out each lane's state for `.noComplete`. The last two
/// convergence barriers, which also hold a word for each lane, stand in for its halves.
fn spare_register<'a>(s: &mut Statement<'a>) -> Option<Translation<'a>> {
    let position = s.arguments.iter().position(|argument| matches!(argument.form, Form::Name(_)))?;
    let half = [Form::Name("Rpc.LO"), Form::Name("Rpc.HI")]
        .iter()
        .position(|&name| name == s.arguments[position].form)?;
    let file = RegisterFile::Convergence;
    s.arguments[position] = Form::Register(file, Some(file.size() - 1 - half as u16)).into();
    s.op(if position == 0 { Op::ConvergeRestore } else { Op::ConvergeSave }, 1)
}
