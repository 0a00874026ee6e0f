//! Instructions that look across the lanes that execute them, and questions about generic addresses.

use super::declare::instructions;
use super::inputs::{Lane, Rows};
use super::integer::ordered;
use super::outputs::Broadcast;
use crate::abi::{LOCAL_WINDOW, SHARED_WINDOW, WINDOW_BYTES};
use crate::{LaneMask, Pipe, Row, WARP_SIZE};

instructions! {
    /// `a` of the lane `b` below, and whether that lane is in range; if not, the lane's own `a`. Bits 0 to 4
    /// of `c` bound the range, and bits 8 to 12 say which bits of a lane's number pick its segment.
    ShuffleUp = "shfl.up.b32" on Pipe::Shuffle,
    |m, lane: Lane, a: &Row, b: u32, c: u32 = 0| -> (u32, bool) { shuffle(a, up(lane.index, b, c)) },
    vectorised [m], examples [];

    /// As `shfl.up`, from the lane `b` above.
    ShuffleDown = "shfl.down.b32" on Pipe::Shuffle,
    |m, lane: Lane, a: &Row, b: u32, c: u32 = 31| -> (u32, bool) { shuffle(a, down(lane.index, b, c)) },
    vectorised [m], examples [];

    /// As `shfl.up`, from the lane whose number differs in the bits of `b`.
    ShuffleButterfly = "shfl.bfly.b32" on Pipe::Shuffle,
    |m, lane: Lane, a: &Row, b: u32, c: u32 = 31| -> (u32, bool) {
        shuffle(a, butterfly(lane.index, b, c))
    },
    vectorised [m], examples [];

    /// As `shfl.up`, from lane `b` of the segment.
    ShuffleIndex = "shfl.idx.b32" on Pipe::Shuffle,
    |m, lane: Lane, a: &Row, b: u32, c: u32 = 31| -> (u32, bool) {
        shuffle(a, indexed(lane.index, b, c))
    },
    vectorised [m], examples [];

    /// The lanes in which `a` holds, and whether there is any.
    VoteAny = "vote.any.pred" on Pipe::Vote,
    |m, lane: Lane, a: LaneMask = 1| -> (Broadcast, LaneMask) {
        vote(lane, a, !(a & lane.active).is_empty())
    },
    vectorised [m], examples [];

    /// The lanes in which `a` holds, and whether that is all of them.
    VoteAll = "vote.all.pred" on Pipe::Vote,
    |m, lane: Lane, a: LaneMask| -> (Broadcast, LaneMask) { vote(lane, a, (!a & lane.active).is_empty()) },
    vectorised [m], examples [];

    /// The lanes in which `a` holds, and whether that is all of them or none.
    VoteUniform = "vote.uni.pred" on Pipe::Vote,
    |m, lane: Lane, a: LaneMask| -> (Broadcast, LaneMask) {
        vote(lane, a, (a & lane.active).is_empty() | (!a & lane.active).is_empty())
    },
    vectorised [m], examples [];

    /// The lanes that have the same `a` as this one.
    MatchAny = "match.any.(u32|u64)" on Pipe::Collective,
    |m, lane: Lane, a: Rows<'_>| -> u32 { (peers(a, lane.index as usize) & lane.active).0 },
    vectorised [m], examples [];

    /// The lanes if all have the same `a` and otherwise 0, and whether they do.
    MatchAll = "match.all.(u32|u64)" on Pipe::Collective,
    |m, lane: Lane, a: Rows<'_>| -> (Broadcast, LaneMask) {
        let agree = (!peers(a, lane.active.first()) & lane.active).is_empty();
        (Broadcast(lane.active.0 & everywhere(agree).0), everywhere(agree))
    },
    vectorised [], examples [];

    /// The sum of the lanes' `a`.
    ReduceAdd = "redux.add.s32" on Pipe::Collective,
    |m, lane: Lane, a: &Row| -> Broadcast { reduce(lane, a, u32::wrapping_add) },
    vectorised [], examples [];

    /// The least of the lanes' `a`.
    ReduceMin = "redux.min.(u32|s32)" on Pipe::Collective,
    |m, lane: Lane, a: &Row| -> Broadcast {
        reduce(lane, a, |x, y| if ordered(x, m) < ordered(y, m) { x } else { y })
    },
    vectorised [], examples [];

    /// The greatest of the lanes' `a`.
    ReduceMax = "redux.max.(u32|s32)" on Pipe::Collective,
    |m, lane: Lane, a: &Row| -> Broadcast {
        reduce(lane, a, |x, y| if ordered(x, m) > ordered(y, m) { x } else { y })
    },
    vectorised [], examples [];

    /// The bits that every lane's `a` has.
    ReduceAnd = "redux.and.b32" on Pipe::Collective,
    |m, lane: Lane, a: &Row| -> Broadcast { reduce(lane, a, |x, y| x & y) },
    vectorised [], examples [];

    /// The bits that any lane's `a` has.
    ReduceOr = "redux.or.b32" on Pipe::Collective,
    |m, lane: Lane, a: &Row| -> Broadcast { reduce(lane, a, |x, y| x | y) },
    vectorised [], examples [];

    /// The bits that an odd number of lanes' `a` have.
    ReduceXor = "redux.xor.b32" on Pipe::Collective,
    |m, lane: Lane, a: &Row| -> Broadcast { reduce(lane, a, |x, y| x ^ y) },
    vectorised [], examples [];

    /// The first lane's `a`, for a uniform register.
    ToUniform = "mov.first.b32" on Pipe::Vote,
    |m, lane: Lane, a: &Row| -> Broadcast { Broadcast(a.0[lane.active.first()]) },
    vectorised [m], examples [];

    /// The first lane's `a`, and whether this lane's differs from it.
    ToUniformTest = "mov.first.test.b32" on Pipe::Vote,
    |m, lane: Lane, a: &Row| -> (Broadcast, LaneMask) {
        let first = lane.active.first();
        (Broadcast(a.0[first]), !peers(Rows { low: a, high: a }, first))
    },
    vectorised [m], examples [];

    /// The first lane's `a`, and whether this lane's differs from it or `p` holds.
    ToUniformTestOr = "mov.first.test.or.b32" on Pipe::Vote,
    |m, lane: Lane, a: &Row, p: LaneMask| -> (Broadcast, LaneMask) {
        let first = lane.active.first();
        (Broadcast(a.0[first]), p | !peers(Rows { low: a, high: a }, first))
    },
    vectorised [m], examples [];

    /// The number of the first lane of `mask`, and whether it is this lane.
    Elect = "elect.b32" on Pipe::Vote,
    |m, lane: Lane, mask: u32 = 0xffff_ffff_u32| -> (Broadcast, LaneMask) {
        let leader = (LaneMask(mask) & lane.active).first();
        (Broadcast(leader as u32), LaneMask::lane(leader))
    },
    vectorised [], examples [];

    /// Whether a generic address is a global one.
    IsGlobal = "isspacep.global" on Pipe::Alu,
    |m, address: u64| -> bool { !is_in_cluster(address) & !is_within(address, LOCAL_WINDOW) },
    vectorised [m], examples ["isspacep.global 0x1000 => true", "isspacep.global 0x7f0100000400 => false"];

    /// Whether a generic address is in the block's own shared memory.
    IsShared = "isspacep.shared" on Pipe::Alu,
    |m, address: u64| -> bool { is_within(address, SHARED_WINDOW) },
    vectorised [m], examples ["isspacep.shared 0x7f0100000400 => true"];

    /// Whether a generic address is in the shared memory of any block of the cluster.
    IsClusterShared = "isspacep.cluster" on Pipe::Alu,
    |m, address: u64| -> bool { is_in_cluster(address) },
    vectorised [m], examples ["isspacep.cluster 0x7f0103000400 => true", "isspacep.cluster 0x1000 => false"];

    /// Whether a generic address is a local one.
    IsLocal = "isspacep.local" on Pipe::Alu,
    |m, address: u64| -> bool { is_within(address, LOCAL_WINDOW) },
    vectorised [m], examples ["isspacep.local 0x7f0100000400 => false"];
}

/// The last lane that a shuffle may read, or for `shfl.up` the first.
#[inline(always)]
fn bound(lane: u32, control: u32) -> u32 {
    let segment = (control >> 8) % 32;
    lane & segment | (control % 32) & !segment
}

/// The lane that a shuffle reads, and whether it is the one that was asked for rather than its own.
pub(super) type Route = (u32, bool);

#[inline(always)]
fn route(lane: u32, source: u32, is_in_range: bool) -> Route {
    (if is_in_range { source } else { lane }, is_in_range)
}

#[inline(always)]
fn within(lane: u32, source: u32, control: u32) -> Route {
    route(lane, source, source as i32 <= bound(lane, control) as i32)
}

#[inline(always)]
pub(super) fn up(lane: u32, b: u32, control: u32) -> Route {
    let source = lane.wrapping_sub(b % 32);
    route(lane, source, source as i32 >= bound(lane, control) as i32)
}

#[inline(always)]
pub(super) fn down(lane: u32, b: u32, control: u32) -> Route {
    within(lane, lane + b % 32, control)
}

#[inline(always)]
pub(super) fn butterfly(lane: u32, b: u32, control: u32) -> Route {
    within(lane, lane ^ (b % 32), control)
}

/// A segment's lane `b` is what a bound of `b` names.
#[inline(always)]
pub(super) fn indexed(lane: u32, b: u32, control: u32) -> Route {
    within(lane, bound(lane, control & !31 | (b % 32)), control)
}

#[inline(always)]
fn shuffle(values: &Row, (source, is_in_range): Route) -> (u32, bool) {
    (values.0[source as usize % WARP_SIZE], is_in_range)
}

#[inline(always)]
fn everywhere(holds: bool) -> LaneMask {
    if holds { LaneMask::ALL } else { LaneMask::NONE }
}

#[inline(always)]
fn vote(lane: Lane, votes: LaneMask, outcome: bool) -> (Broadcast, LaneMask) {
    (Broadcast((votes & lane.active).0), everywhere(outcome))
}

#[inline(always)]
fn peers(Rows { low, high }: Rows<'_>, lane: usize) -> LaneMask {
    LaneMask::from_fn(|other| (low.0[other] == low.0[lane]) & (high.0[other] == high.0[lane]))
}

fn reduce(lane: Lane, values: &Row, combine: impl Fn(u32, u32) -> u32) -> Broadcast {
    Broadcast(lane.active.lanes().map(|lane| values.0[lane]).reduce(combine).unwrap_or_default())
}

#[inline(always)]
fn is_in_cluster(address: u64) -> bool {
    address >> 32 == SHARED_WINDOW >> 32
}

#[inline(always)]
fn is_within(address: u64, window: u64) -> bool {
    address.wrapping_sub(window) < WINDOW_BYTES
}
