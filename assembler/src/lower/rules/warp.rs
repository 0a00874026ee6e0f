//! What the lanes of a warp, and the warps of a block, do together.
//!
//! The machine's collectives act on whichever lanes are active, so each follows a warp sync on its
//! mask. Groups with different masks may then run it at once, as the tiles of cooperative groups do,
//! so unless the mask is known to be the whole warp, each group's result is picked out with it.

use isa::compute::{Combine, Comparison, Opcode, Type as Machine};
use isa::{BarrierMode, Compute, Op, WARP_SIZE, abi};

use super::Rules;
use crate::diagnostic::{Error, Result};
use crate::lower::emit::on_words;
use crate::lower::function::Lowering;
use crate::lower::value::{TRUE, Value, ZERO};
use crate::ptx::Type::{self, *};
use crate::ptx::ast::Operand;

pub(super) const RULES: Rules = &[
    ("shfl", shfl),
    ("vote", vote),
    ("match", match_),
    ("redux", redux),
    ("elect", elect),
    ("activemask", activemask),
    ("bar", barrier),
    ("barrier", barrier),
];

fn require_sync(l: &mut Lowering) -> Result<()> {
    l.required(&[("sync", ())])
}

/// Waits for the lanes of `mask`. Returns it if other lanes may be active too.
fn sync(l: &mut Lowering, mask: Value) -> Option<Value> {
    l.effect::<0>(Op::WarpSync, &[mask]);
    (l.known(mask) != Some(u32::MAX)).then_some(mask)
}

fn collective<const N: usize>(
    l: &mut Lowering,
    compute: impl Into<Compute>,
    sources: &[Value],
) -> [Value; N] {
    l.effect(Op::Compute(compute.into()), sources)
}

/// The lanes of `mask` in which `condition` holds.
fn ballot(l: &mut Lowering, condition: Value, mask: Option<Value>) -> Value {
    let [lanes] = collective(l, Opcode::VoteAny, &[condition]);
    within(l, lanes, mask)
}

fn within(l: &mut Lowering, lanes: Value, mask: Option<Value>) -> Value {
    mask.map_or(lanes, |mask| l.op(Opcode::And, &[lanes, mask]))
}

/// Before Volta, `shfl` and `vote` had no `.sync` and no mask, and acted on the active lanes.
fn sync_if_masked<'s>(l: &mut Lowering<'_, 's>, mask: Option<&Operand<'s>>) -> Result<Option<Value>> {
    Ok(mask.map(|mask| l.read(mask, B32)).transpose()?.and_then(|mask| sync(l, mask)))
}

fn shfl(l: &mut Lowering) -> Result<()> {
    let has_mask = l.has("sync");
    let opcode = l.required(&[
        ("up", Opcode::ShuffleUp),
        ("down", Opcode::ShuffleDown),
        ("bfly", Opcode::ShuffleButterfly),
        ("idx", Opcode::ShuffleIndex),
    ])?;
    let ty = l.ty(&[&[B32]])?;
    let ([d, a, b, c], mask) = l.operands_and(has_mask)?;
    let sources = [l.read(a, ty)?, l.read(b, ty)?, l.read(c, ty)?];
    sync_if_masked(l, mask)?;
    let results = collective(l, opcode, &sources);
    l.write_with_predicate(d, ty, results)
}

fn vote(l: &mut Lowering) -> Result<()> {
    let has_mask = l.has("sync");
    let opcode = l.required(&[
        ("ballot", None),
        ("any", Some(Opcode::VoteAny)),
        ("all", Some(Opcode::VoteAll)),
        ("uni", Some(Opcode::VoteUniform)),
    ])?;
    let ty = l.ty(&[&[if opcode.is_some() { Pred } else { B32 }]])?;
    let ([d, a], mask) = l.operands_and(has_mask)?;
    let (a, mask) = (l.read(a, Pred)?, sync_if_masked(l, mask)?);
    let nobody = |l: &mut Lowering, condition, other| {
        let lanes = ballot(l, condition, mask);
        let [outcome] = l.compare_and_combine([lanes, ZERO], Comparison::Eq, U32, other);
        outcome
    };
    let result = match (opcode, mask) {
        (None, _) => ballot(l, a, mask),
        (Some(opcode), None) => collective::<2>(l, opcode, &[a])[1],
        (Some(Opcode::VoteAny), _) => !nobody(l, a, (Combine::And, TRUE)),
        (Some(Opcode::VoteAll), _) => nobody(l, !a, (Combine::And, TRUE)),
        (Some(_), _) => {
            let all_false = nobody(l, a, (Combine::And, TRUE));
            nobody(l, !a, (Combine::Or, all_false))
        }
    };
    l.write(d, ty, result)
}

fn match_(l: &mut Lowering) -> Result<()> {
    require_sync(l)?;
    let (needs_all, ty) = (l.required(&[("any", false), ("all", true)])?, l.ty(&[&[B32, B64]])?);
    let (d, [a, mask]) = l.form([ty, B32])?;
    let mask = sync(l, mask);
    let compute = |opcode| Compute::new(opcode).ty(if ty == B64 { Machine::U64 } else { Machine::U32 });
    if needs_all && mask.is_none() {
        let results = collective(l, compute(Opcode::MatchAll), &[a]);
        return l.write_with_predicate(d, B32, results);
    }
    let [peers] = collective(l, compute(Opcode::MatchAny), &[a]);
    let peers = within(l, peers, mask);
    if !needs_all {
        return l.write(d, B32, peers);
    }
    let present = ballot(l, TRUE, mask);
    let all_match = l.compare(peers, Comparison::Eq, present, U32);
    let lanes = l.select(all_match, peers, ZERO);
    l.write_with_predicate(d, B32, [lanes, all_match])
}

/// Runs `compute` once for each group of lanes that share a mask.
fn by_group<const N: usize>(l: &mut Lowering, mask: Option<Value>, compute: Compute, a: Value) -> [Value; N] {
    let Some(mask) = mask.filter(|&mask| l.known(mask).is_none()) else {
        return collective(l, compute, &[a]);
    };
    l.branching_on_guard(|l| {
        let mut results = [ZERO; N];
        l.repeat_until(|l| {
            let first_mask = l.op(Opcode::ToUniform, &[mask]);
            let is_its_turn = l.compare(mask, Comparison::Eq, first_mask, U32);
            let instruction;
            (results, instruction) = l.emit(Op::Compute(compute), &[a]);
            instruction.guard = Some(is_its_turn.condition());
            is_its_turn
        });
        results
    })
}

fn redux(l: &mut Lowering) -> Result<()> {
    const INTEGERS: &[Type] = &[U32, S32];
    require_sync(l)?;
    let (opcode, types) = l.required(&[
        ("add", (Opcode::ReduceAdd, INTEGERS)),
        ("min", (Opcode::ReduceMin, INTEGERS)),
        ("max", (Opcode::ReduceMax, INTEGERS)),
        ("and", (Opcode::ReduceAnd, &[B32])),
        ("or", (Opcode::ReduceOr, &[B32])),
        ("xor", (Opcode::ReduceXor, &[B32])),
    ])?;
    let ty = l.ty(&[types])?;
    let (d, [a, mask]) = l.form([ty, B32])?;
    let mask = sync(l, mask);
    let compute = if opcode == Opcode::ReduceAdd { opcode.into() } else { on_words(opcode, ty) };
    let [result] = by_group(l, mask, compute, a);
    l.write(d, ty, result)
}

fn elect(l: &mut Lowering) -> Result<()> {
    require_sync(l)?;
    let (d, [mask]) = l.form([B32])?;
    let partial = sync(l, mask);
    let results = by_group(l, partial, Opcode::Elect.into(), mask);
    l.write_with_predicate(d, B32, results)
}

fn activemask(l: &mut Lowering) -> Result<()> {
    let ty = l.ty(&[&[B32]])?;
    let [d] = l.operands()?;
    let lanes = ballot(l, TRUE, None);
    l.write(d, ty, lanes)
}

fn barrier(l: &mut Lowering) -> Result<()> {
    if l.has("cluster") {
        return super::cluster::barrier(l);
    }
    if l.has("warp") {
        require_sync(l)?;
        let [mask] = l.operands()?;
        let mask = l.read(mask, B32)?;
        sync(l, mask);
        return Ok(());
    }
    l.ignore(&["cta"]);
    l.ignore(&["aligned"]);
    let operands = &l.instruction.operands[..];
    match l.required(&[
        ("sync", Some(BarrierMode::Sync)),
        ("arrive", Some(BarrierMode::Arrive)),
        ("red", None),
    ])? {
        Some(BarrierMode::Arrive) => arrive(l, BarrierMode::Arrive, l.operand_list(2)?, TRUE),
        Some(mode) => arrive(l, mode, l.operand_list(operands.len().clamp(1, 2))?, TRUE),
        None => reducing_barrier(l, l.operand_list(operands.len().clamp(3, 4))?),
    }
}

/// `operands` are the barrier's number, and the number of threads unless that is all of them.
fn arrive<'s>(
    l: &mut Lowering<'_, 's>,
    mode: BarrierMode,
    operands: &[Operand<'s>],
    vote: Value,
) -> Result<()> {
    const BARRIERS: u32 = abi::BLOCK_BARRIERS as u32;
    let number = l.read(&operands[0], U32)?;
    let threads = operands.get(1).map_or(Ok(ZERO), |threads| l.read(threads, U32))?;
    let highest = l.known(number).unwrap_or(BARRIERS - 1);
    if highest >= BARRIERS {
        return Err(Error::new(
            operands[0].span,
            format!("a block's barriers are numbered 0 to {}", BARRIERS - 1),
        ));
    }
    if l.known(threads).is_some_and(|threads| !(threads as usize).is_multiple_of(WARP_SIZE)) {
        return Err(l.expected(&operands[1], "a number of threads that is a multiple of 32"));
    }
    l.layout.kernel.barriers = l.layout.kernel.barriers.max(highest + 1);
    l.effect::<0>(Op::Barrier(mode), &[number, threads, vote]);
    Ok(())
}

fn reducing_barrier<'s>(l: &mut Lowering<'_, 's>, operands: &[Operand<'s>]) -> Result<()> {
    let mode =
        l.required(&[("popc", BarrierMode::Popc), ("and", BarrierMode::And), ("or", BarrierMode::Or)])?;
    let ty = l.ty(&[&[if mode == BarrierMode::Popc { U32 } else { Pred }]])?;
    let last = operands.len() - 1;
    let vote = l.read(&operands[last], Pred)?;
    arrive(l, mode, &operands[1..last], vote)?;
    let [count, outcome] = l.effect(Op::BarrierResult, &[]);
    l.write(&operands[0], ty, if ty == Pred { outcome } else { count })
}
