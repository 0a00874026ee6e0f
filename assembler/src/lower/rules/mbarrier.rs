//! mbarriers, and the fences that go with asynchronous copies.

use isa::compute::Opcode;
use isa::{AsyncOp, Change, Mbarrier, Op, Scope};

use super::Rules;
use super::memory::Ordering;
use crate::diagnostic::Result;
use crate::lower::address::Region;
use crate::lower::function::Lowering;
use crate::lower::value::{Value, ZERO, immediate, wide};
use crate::ptx::Space;
use crate::ptx::Type::*;
use crate::ptx::ast::Operand;

pub(super) const RULES: Rules = &[("mbarrier", mbarrier)];

/// The three sources of an address in shared memory. A generic address has that in its low word.
pub(super) fn shared_address<'s>(
    l: &mut Lowering<'_, 's>,
    operand: &Operand<'s>,
    space: Option<Space>,
) -> Result<[Value; 3]> {
    // libcu++ leaves the state space out of some instructions, and still gives them a shared address of 32 bits.
    let address = l
        .address(operand, space)
        .or_else(|error| l.address(operand, space.or(Some(Space::Shared))).map_err(|_| error))?;
    match address.region {
        Region::Memory(isa::Space::Shared | isa::Space::Generic) => {
            Ok([address.base.low(), ZERO, wide(address.offset as u64)])
        }
        _ => Err(l.expected(operand, "an address in shared memory")),
    }
}

/// Emits an instruction whose sources are an mbarrier's address and one more.
pub(super) fn at_mbarrier<const N: usize>(
    l: &mut Lowering,
    op: AsyncOp,
    [a, b, c]: [Value; 3],
    last: Value,
) -> [Value; N] {
    l.effect(Op::Async(op), &[a, b, c, last])
}

fn mbarrier(l: &mut Lowering) -> Result<()> {
    type Rule = fn(&mut Lowering<'_, '_>, Option<Space>) -> Result<()>;
    let rule = l.required::<Rule>(&[
        ("init", init),
        ("inval", invalidate),
        ("arrive", |l, space| arrive(l, space, false)),
        ("arrive_drop", |l, space| arrive(l, space, true)),
        ("expect_tx", |l, space| transactions(l, space, Change::Expect)),
        ("complete_tx", |l, space| transactions(l, space, Change::Complete)),
        ("test_wait", |l, space| wait(l, space, false)),
        ("try_wait", |l, space| wait(l, space, true)),
        ("pending_count", pending_count),
    ])?;
    let space = l.space();
    l.ty(&[&[B64]])?;
    rule(l, space)
}

fn init(l: &mut Lowering, space: Option<Space>) -> Result<()> {
    let [a, count] = l.operands()?;
    let (address, count) = (shared_address(l, a, space)?, l.read(count, U32)?);
    let negated = l.subtract(immediate(Mbarrier::MOST + 1), count);
    let [low, high] =
        [Mbarrier::EXPECTED_AT, Mbarrier::PENDING_AT - 32].map(|at| l.shift_left(negated, immediate(at)));
    at_mbarrier::<0>(l, AsyncOp::Init, address, Value::pair(low, high));
    Ok(())
}

fn invalidate(l: &mut Lowering, space: Option<Space>) -> Result<()> {
    let [a] = l.operands()?;
    let address = shared_address(l, a, space)?;
    l.effect::<0>(Op::Async(AsyncOp::Invalidate), &address);
    Ok(())
}

/// The scope in which an mbarrier's instruction orders memory, if that takes more than the instruction itself.
fn wide_ordering(l: &mut Lowering, semantics: &'static str) -> bool {
    let is_relaxed = l.has("relaxed");
    l.ignore(&[semantics]);
    l.choice(&[("cta", false), ("cluster", true)]) == Some(true) && !is_relaxed
}

fn arrive(l: &mut Lowering, space: Option<Space>, drops: bool) -> Result<()> {
    let (expects, releases) = (l.has("expect_tx"), wide_ordering(l, "release"));
    let has_count = l.has("noComplete") || expects || l.instruction.operands.len() > 2;
    let ([d, a], count) = l.operands_and(has_count)?;
    let address = shared_address(l, a, space)?;
    let count = count.map_or(Ok(immediate(1)), |count| l.read(count, U32))?;
    if releases {
        l.effect::<0>(Op::Fence(Scope::Cluster), &[]);
    }
    let change = if expects { Change::ArriveExpecting } else { Change::Arrive };
    let [state] = at_mbarrier(l, AsyncOp::Update { change, drops }, address, count);
    l.write(d, B64, state)
}

fn transactions(l: &mut Lowering, space: Option<Space>, change: Change) -> Result<()> {
    l.ignore(&["relaxed"]);
    l.ignore(&["cta", "cluster"]);
    let [a, count] = l.operands()?;
    let (address, count) = (shared_address(l, a, space)?, l.read(count, U32)?);
    at_mbarrier::<1>(l, AsyncOp::Update { change, drops: false }, address, count);
    Ok(())
}

fn wait<'s>(l: &mut Lowering<'_, 's>, space: Option<Space>, suspends: bool) -> Result<()> {
    let (by_parity, acquires) = (l.has("parity"), wide_ordering(l, "acquire"));
    let ([d, a, phase], limit) = l.operands_and(suspends && l.instruction.operands.len() > 3)?;
    let address = shared_address(l, a, space)?;
    let token = if by_parity {
        let parity = l.read(phase, U32)?;
        l.shift_left(parity, immediate(31))
    } else {
        l.read(phase, B64)?.high()
    };
    let limit = limit.map(|limit| l.read(limit, U32)).transpose()?;
    let test = |l: &mut Lowering<'_, 's>, suspends| {
        let [is_over] = at_mbarrier(l, AsyncOp::Test { suspends }, address, token);
        l.write(d, Pred, is_over).map(|()| is_over)
    };
    match limit {
        None => test(l, suspends).map(drop)?,
        Some(limit) => l.branching_on_guard(|l| {
            let is_over = test(l, suspends)?;
            l.only_if(!is_over, |l| {
                l.effect::<0>(Op::Async(AsyncOp::Sleep), &[limit]);
                test(l, false).map(drop)
            })
        })?,
    }
    if acquires {
        l.effect::<0>(Op::InvalidateL1, &[]);
    }
    Ok(())
}

fn pending_count(l: &mut Lowering, _: Option<Space>) -> Result<()> {
    let (d, [state]) = l.form([B64])?;
    let negated = l.shift_right(state.high(), immediate(Mbarrier::PENDING_AT - 32), U32);
    let negated = l.op(Opcode::And, &[negated, immediate(Mbarrier::MOST)]);
    let count = l.subtract(immediate(Mbarrier::MOST + 1), negated);
    l.write(d, U32, count)
}

/// Lowers a `fence` or a `membar` if it is one between proxies or for mbarriers, and says whether it is.
pub(super) fn special_fence(l: &mut Lowering) -> Result<bool> {
    let proxy_fence = Op::Async(AsyncOp::ProxyFence);
    let sequence: &[Op] = if l.has("mbarrier_init") {
        Ordering::read(l);
        &[]
    } else if l.has("sync_restrict::shared::cta") || l.has("sync_restrict::shared::cluster") {
        l.ignore(&["proxy"]);
        l.ignore(&["async::generic"]);
        Ordering::read(l);
        &[Op::Fence(Scope::Cta), proxy_fence]
    } else if !l.has("proxy") {
        return Ok(false);
    } else if l.has("tensormap::generic") {
        return tensor_map_fence(l).map(|()| true);
    } else if l.has("alias") {
        &[Op::Fence(Scope::Gpu)]
    } else {
        l.required(&[("async", ())])?;
        match l.choice(&[
            ("global", None),
            ("shared::cta", Some(Scope::Cta)),
            ("shared::cluster", Some(Scope::Gpu)),
        ]) {
            Some(None) => &[proxy_fence],
            scope => &[Op::Fence(scope.flatten().unwrap_or(Scope::Gpu)), proxy_fence],
        }
    };
    let [] = l.operands()?;
    for &op in sequence {
        l.effect::<0>(op, &[]);
    }
    Ok(true)
}

fn tensor_map_fence(l: &mut Lowering) -> Result<()> {
    let acquires = l.required(&[("acquire", true), ("release", false)])?;
    let scope = Ordering::read(l).scope.unwrap_or(Scope::Gpu);
    if acquires {
        let [a, size] = l.operands()?;
        let address = super::copy::generic_address(l, a, None)?;
        l.read_constant(size, isa::TensorMap::BYTES as u32)?;
        l.effect::<0>(Op::Async(AsyncOp::ForgetMap), &[address]);
    } else {
        let [] = l.operands()?;
        l.effect::<0>(Op::Fence(scope), &[]);
    }
    Ok(())
}
