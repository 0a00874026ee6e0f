//! Asynchronous copies: by each thread, in bulk, of tensors, and to other blocks of the cluster.

use isa::{AsyncOp, AtomicOp, AtomicType, Change, Op, Route, Width, abi};

use super::Rules;
use super::mbarrier::{at_mbarrier, shared_address};
use super::memory::{Ordering, vector_length};
use crate::diagnostic::Result;
use crate::lower::address::{Address, Region};
use crate::lower::function::Lowering;
use crate::lower::operand::Fit;
use crate::lower::value::{TRUE, Value, immediate};
use crate::ptx::Type::*;
use crate::ptx::ast::{Operand, OperandKind};
use crate::ptx::{Space, Type};

pub(super) const RULES: Rules = &[("cp", cp)];

const REDUCTIONS: [(&str, AtomicOp); 8] = {
    use AtomicOp::*;
    [
        ("add", Add),
        ("min", Min),
        ("max", Max),
        ("inc", Inc),
        ("dec", Dec),
        ("and", And),
        ("or", Or),
        ("xor", Xor),
    ]
};
const MBARRIER: &str = "mbarrier::complete_tx::bytes";

fn cp(l: &mut Lowering) -> Result<()> {
    l.required(&[("async", ())])?;
    let is_bulk = l.has("bulk");
    if l.has("commit_group") {
        let [] = l.operands()?;
        emit(l, AsyncOp::Commit, &[]);
    } else if l.has("wait_group") {
        let [groups] = l.operands()?;
        let groups = immediate(l.read_constant(groups, u32::MAX)?);
        emit(l, AsyncOp::Wait, &[groups]);
        // The stores went round L1, which may still have what they overwrote.
        if is_bulk && !l.has("read") {
            l.effect::<0>(Op::InvalidateL1, &[]);
        }
    } else if is_bulk {
        return bulk(l);
    } else if l.has("wait_all") {
        let [] = l.operands()?;
        emit(l, AsyncOp::Commit, &[]);
        emit(l, AsyncOp::Wait, &[immediate(0)]);
    } else if l.has("mbarrier") {
        return arrive_after_copies(l);
    } else {
        return thread_copy(l);
    }
    Ok(())
}

fn emit(l: &mut Lowering, op: AsyncOp, sources: &[Value]) {
    l.effect::<0>(Op::Async(op), sources);
}

/// The operands without the cache policy at their end, which L2 does not model.
fn without_policy<'a, 's>(l: &mut Lowering<'a, 's>) -> Result<&'a [Operand<'s>]> {
    let operands = &l.instruction.operands[..];
    match operands.split_last().filter(|_| l.has("L2::cache_hint")) {
        Some((policy, others)) => l.read(policy, B64).map(|_| others),
        None => Ok(operands),
    }
}

fn thread_copy(l: &mut Lowering) -> Result<()> {
    let skips_l1 = l.required(&[("ca", false), ("cg", true)])?;
    l.required(&[("shared", ()), ("shared::cta", ())])?;
    l.required(&[("global", ())])?;
    l.ignore(&["L2::64B", "L2::128B", "L2::256B"]);
    let ([to, from, size], last) = match without_policy(l)? {
        [to, from, size, last @ ..] if last.len() < 2 => ([to, from, size], last.first()),
        _ => {
            return Err(
                l.error("takes a destination, a source and a size, and then may take the bytes to read")
            );
        }
    };
    let width = match l.read_constant(size, 16)? {
        16 => Width::B128,
        8 if !skips_l1 => Width::B64,
        4 if !skips_l1 => Width::B32,
        _ => return Err(l.expected(size, if skips_l1 { "16, the only size of `.cg`" } else { "4, 8 or 16" })),
    };
    let (bytes, reads) = match last {
        Some(ignores) if is_predicate(l, ignores) => (immediate(width.bytes()), !l.read(ignores, Pred)?),
        Some(bytes) => (l.read(bytes, U32)?, TRUE),
        None => (immediate(width.bytes()), TRUE),
    };
    let (to, from) =
        (shared_address(l, to, Some(Space::Shared))?, l.address(from, Some(Space::Global))?.sources(0));
    emit(
        l,
        AsyncOp::Copy { width, skips_l1, is_clipped: false },
        &[&to[..], &from, &[bytes, reads]].concat(),
    );
    Ok(())
}

fn is_predicate<'s>(l: &mut Lowering<'_, 's>, operand: &Operand<'s>) -> bool {
    matches!(operand.kind, OperandKind::Not(_)) || l.register(operand).is_ok_and(|place| place.ty == Pred)
}

/// Without `.noinc` the phase must not count the arrival, so a transaction holds it open instead.
fn arrive_after_copies(l: &mut Lowering) -> Result<()> {
    l.required(&[("arrive", ())])?;
    let (arrives, space, _) = (l.has("noinc"), l.space(), l.ty(&[&[B64]])?);
    let [a] = l.operands()?;
    let address = shared_address(l, a, space)?;
    if !arrives {
        at_mbarrier::<1>(l, AsyncOp::Update { change: Change::Expect, drops: false }, address, immediate(1));
    }
    emit(l, AsyncOp::AfterCopies { arrives }, &address);
    Ok(())
}

/// A shared address as one word.
fn shared_word<'s>(l: &mut Lowering<'_, 's>, operand: &Operand<'s>, space: Option<Space>) -> Result<Value> {
    let [base, _, offset] = shared_address(l, operand, space)?;
    Ok(l.add(base, offset.low()))
}

/// The generic address of something in global or constant memory, or among the parameters.
pub(super) fn generic_address<'s>(
    l: &mut Lowering<'_, 's>,
    operand: &Operand<'s>,
    space: Option<Space>,
) -> Result<Value> {
    let address = l.address(operand, space)?;
    as_generic(l, &address, operand)
}

fn as_generic<'s>(l: &mut Lowering<'_, 's>, address: &Address, operand: &Operand<'s>) -> Result<Value> {
    let value = l.address_value(address, operand.span)?;
    let bank = match address.region {
        Region::Memory(isa::Space::Global | isa::Space::Generic) => return Ok(value),
        Region::ConstantBank(abi::LAUNCH_BANK) => abi::LAUNCH_BANK_ADDRESS,
        Region::ConstantBank(_) => abi::USER_BANK_ADDRESS,
        _ => {
            return Err(
                l.expected(operand, "an address in global or constant memory, or of a kernel's parameter")
            );
        }
    };
    Ok(l.add(value, Value::constant(abi::LAUNCH_BANK, bank, 2)))
}

/// The two state spaces are told apart by their order, and the way in which a copy completes follows from them.
fn route(l: &mut Lowering) -> Result<Route> {
    if l.has("prefetch") {
        l.required(&[("L2", ())])?;
        l.ignore(&["global"]);
        return Ok(Route::Prefetch);
    }
    let is_space = |word: &&str| matches!(*word, "global" | "shared" | "shared::cta" | "shared::cluster");
    let spaces: Vec<_> = l.instruction.modifiers.iter().map(|word| word.text).filter(is_space).collect();
    let route = match spaces[..] {
        ["global", "global"] => None,
        ["global", _] => Some(Route::Store),
        [_, "global"] => Some(if l.has("multicast::cluster") { Route::Multicast } else { Route::Load }),
        [_, _] => Some(Route::Peer),
        _ => None,
    };
    let route = route.ok_or_else(|| l.error("needs the state spaces of its destination and its source"))?;
    l.space();
    l.space();
    l.required(&[(if route == Route::Store { "bulk_group" } else { MBARRIER }, route)])
}

fn bulk(l: &mut Lowering) -> Result<()> {
    let (route, is_tensor) = (route(l)?, l.has("tensor"));
    let reduction = l.has("reduce").then(|| l.required(&REDUCTIONS)).transpose()?;
    if reduction.is_some() && !matches!(route, Route::Store | Route::Peer)
        || is_tensor && route == Route::Peer
    {
        return Err(l.error("does not exist between these state spaces"));
    }
    if l.instruction.modifiers.iter().any(|word| word.text.starts_with("im2col")) {
        return Err(l.error("is not implemented: warpsim models tiled tensor copies, and not im2col"));
    }
    let operands = without_policy(l)?;
    let count =
        [Route::Prefetch, Route::Store, Route::Load, Route::Multicast].iter().position(|&one| one == route);
    let count = count.unwrap_or(2) + 1 + usize::from(!is_tensor);
    if operands.len() != count {
        return Err(
            l.error(&format!("takes {count} operands, and a cache policy only with `.L2::cache_hint`"))
        );
    }
    let (far, near) = match route {
        Route::Prefetch => (&operands[0], None),
        Route::Store => (&operands[0], Some(&operands[1])),
        _ => (&operands[1], Some(&operands[0])),
    };
    let mut rest = operands[1 + usize::from(near.is_some())..].iter();
    let (op, mut sources) = if let Some(size) = (!is_tensor).then(|| rest.next()).flatten() {
        let far = match route {
            Route::Peer => shared_word(l, far, Some(Space::Shared))?,
            _ => generic_address(l, far, Some(Space::Global))?,
        };
        let reduction = reduction.map(|op| reduced_type(l).map(|ty| (op, ty))).transpose()?;
        (AsyncOp::Bulk { route, reduction, in_units: false }, vec![l.read(size, U32)?, far])
    } else {
        let dimensions = l.required(&[("1d", 1), ("2d", 2), ("3d", 3), ("4d", 4), ("5d", 5)])?;
        l.ignore(&["tile"]);
        (AsyncOp::Tensor { route, reduction, dimensions }, coordinates_and_map(l, far, dimensions.into())?)
    };
    for address in near.into_iter().chain(rest.next()) {
        sources.push(shared_word(l, address, Some(Space::Shared))?);
    }
    if let Some(mask) = rest.next() {
        let mask = l.read(mask, U16)?;
        sources.push(l.shift_left(mask, immediate(16)));
    }
    emit(l, op, &sources);
    Ok(())
}

/// `[map, {x, y}]`.
fn coordinates_and_map<'s>(
    l: &mut Lowering<'_, 's>,
    operand: &Operand<'s>,
    dimensions: usize,
) -> Result<Vec<Value>> {
    let OperandKind::Address(parts) = &operand.kind else {
        return Err(l.expected(operand, "`[map, {coordinates}]`"));
    };
    let [map, coordinates] = &parts[..] else { return Err(l.expected(operand, "`[map, {coordinates}]`")) };
    let (mut sources, address) =
        (l.read_elements(coordinates, dimensions, S32, Fit::Exact)?, l.address_within(map, None)?);
    sources.push(as_generic(l, &address, map)?);
    Ok(sources)
}

fn reduced_type(l: &mut Lowering) -> Result<AtomicType> {
    const TYPES: [(Type, AtomicType); 10] = [
        (B32, AtomicType::U32),
        (U32, AtomicType::U32),
        (S32, AtomicType::S32),
        (B64, AtomicType::U64),
        (U64, AtomicType::U64),
        (S64, AtomicType::S64),
        (F16, AtomicType::F16),
        (Bf16, AtomicType::Bf16),
        (F32, AtomicType::F32),
        (F64, AtomicType::F64),
    ];
    l.ignore(&["noftz"]);
    let ty = l.ty(&[&TYPES.map(|(ty, _)| ty)])?;
    Ok(TYPES.iter().find(|(known, _)| *known == ty).map_or(AtomicType::U32, |&(_, machine)| machine))
}

/// `st.async` and `red.async`.
pub(super) fn send(l: &mut Lowering) -> Result<()> {
    l.required(&[("async", ())])?;
    let reduction = (l.instruction.opcode.text == "red").then(|| l.required(&REDUCTIONS)).transpose()?;
    Ordering::read(l);
    l.ignore(&["weak"]);
    l.required(&[(MBARRIER, ())])?;
    let (space, lanes) = (l.space(), if reduction.is_some() { 1 } else { vector_length(l) });
    let element =
        l.ty(&[&[B32, U32, S32, B64, U64], if reduction.is_some() { &[] } else { &[S64, F32, F64] }])?;
    let ty = match element.bytes() * lanes as u32 {
        4 if reduction.is_some() && element == S32 => AtomicType::S32,
        4 => AtomicType::U32,
        8 => AtomicType::U64,
        16 => AtomicType::B128,
        _ => return Err(l.error("moves more than the 16 bytes that it can")),
    };
    let [a, b, mbarrier] = l.operands()?;
    let (address, mbarrier) = (shared_word(l, a, space)?, shared_word(l, mbarrier, space)?);
    let elements = l.read_elements(b, lanes, element, Fit::Exact)?;
    let data = l.pack(&elements, element.bytes());
    emit(l, AsyncOp::Send { ty, reduction }, &[address, mbarrier, data]);
    Ok(())
}
