//! What a location remembers of its accesses, in 28 bytes, and which of them a new one conflicts with.
//!
//! As in FastTrack (Flanagan and Freund, 2009), an access is kept as an epoch: a thread and a time. A location keeps
//! its last store, and two of the loads and atomics since then. The two are the furthest apart, so that whichever
//! thread comes next, one of them is not its own.

use isa::{AsyncOp, Intent, MatrixOp, Op, Pc, Scope};
use rustc_hash::FxHashMap;

use super::clock::Time;
use super::order::{BlockOrder, levels};
use super::shadow::Cell;
use crate::MemorySpace;
use crate::check::{Conflict, Deed, Subject, Thread};

/// The bits of a thread's number in its block.
const THREAD_BITS: u32 = 10;

/// The clocks know mbarriers as blocks from this number on.
const FIRST_MBARRIER: u64 = 1 << 56;

/// Whose an access is, which says what can wait for it. It is kept above the bits of the block's number.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Channel {
    /// The thread's own.
    Thread,
    /// A copy that is waited for in a group.
    Groups,
    /// A copy that tells an mbarrier.
    Mbarriers,
    /// A `wgmma`.
    Products,
}

/// An instruction that accesses memory. A copy is two: one reads and one writes.
#[derive(Clone, Copy)]
pub(super) struct Accessor {
    pub pc: Pc,
    pub deed: Deed,
    /// `None` for a weak access.
    pub scope: Option<Scope>,
    pub intent: Option<Intent>,
}

/// An access: from the low bits up, its accessor counted from 1, its thread, its block and its time. Zero is none.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(C, packed(4))]
pub(super) struct Epoch(u64);

/// How a launch packs its epochs. The time has what is left, which is less only when there are more threads.
pub(super) struct Epochs {
    /// The loads come first.
    accessors: Vec<Accessor>,
    loads: u64,
    /// By instruction: its accessor that reads and its other one, counted from 1.
    numbers: Vec<[u32; 2]>,
    accessor_bits: u32,
    /// These include a channel's, if the kernel has any but the threads'.
    block_bits: u32,
    channel_shift: u32,
    /// For each copy that tells an mbarrier, by its block and time: that mbarrier and its phase.
    ends: FxHashMap<(u64, Time), (u64, Time)>,
    mbarriers: u64,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct History {
    store: Epoch,
    others: [Epoch; 2],
    value: u32,
}

/// The top bit of a store's epoch says that other threads stored the same value beside it.
const UNANIMOUS: u64 = 1 << 63;

impl Cell for History {
    fn part(self, offset: u32, bytes: u32) -> Self {
        Self { value: part(self.value, offset, bytes), ..self }
    }
}

/// The `bytes` at `offset` in a word.
#[inline(always)]
pub(super) fn part(word: u32, offset: u32, bytes: u32) -> u32 {
    word >> (8 * offset) & u32::MAX >> (32 - 8 * bytes)
}

impl Accessor {
    /// The accessors of an instruction whose accesses go on after it.
    fn in_flight(pc: Pc, subject: &Subject) -> Vec<Self> {
        let reduces = match subject.instruction(pc).op {
            Op::Matrix(MatrixOp::MultiplyInGroup(..)) => None,
            Op::Async(AsyncOp::Copy { .. }) => Some(false),
            Op::Async(AsyncOp::Bulk { reduction, .. }) => Some(reduction.is_some()),
            Op::Async(AsyncOp::Tensor { reduction, .. } | AsyncOp::Send { reduction, .. }) => {
                Some(reduction.is_some())
            }
            _ => return Vec::new(),
        };
        let read = Self { pc, deed: Deed::Read, scope: None, intent: None };
        let write = |reduces| match reduces {
            true => Self { deed: Deed::Atomic, scope: Some(Scope::Gpu), ..read },
            false => Self { deed: Deed::Write, ..read },
        };
        [read].into_iter().chain(reduces.map(write)).collect()
    }

    fn side(&self) -> usize {
        usize::from(self.deed != Deed::Read)
    }

    fn at(pc: Pc, subject: &Subject) -> Option<Self> {
        let intent = subject.intent(pc);
        let (deed, scope) = match subject.instruction(pc).op {
            Op::Load(_) | Op::Store(_) if intent == Some(Intent::PartOfAtomic) => {
                (Deed::Atomic, Some(Scope::Gpu))
            }
            Op::Load(access) => (Deed::Read, access.strong),
            Op::Store(access) => (Deed::Write, access.strong),
            Op::Atomic(atomic) => (Deed::Atomic, Some(atomic.scope)),
            Op::Matrix(MatrixOp::Load(_)) => (Deed::Read, None),
            Op::Matrix(MatrixOp::Store(_)) => (Deed::Write, None),
            _ => return None,
        };
        // SASS marks no access to shared memory as strong, since all are.
        let scope =
            scope.or(intent.map(|intent| if intent == Intent::Volatile { Scope::Sys } else { Scope::Cta }));
        Some(Self { pc, deed, scope, intent })
    }
}

/// Settles nearly every load and store on the packed epochs alone: those that come after the block's last barrier
/// whatever went before them, or after the same thread's own accesses.
#[derive(Clone, Copy)]
pub(super) struct Shortcut {
    /// Masks of an epoch's fields.
    accessor: u64,
    who: u64,
    block: u64,
    /// The block's epochs from before its last barrier are less than this.
    barrier: u64,
    loads: u64,
}

impl Shortcut {
    /// Zero if `earlier` plainly comes before `mine`, and otherwise greater the further apart their threads are.
    #[inline(always)]
    fn distance(self, Epoch(earlier): Epoch, Epoch(mine): Epoch) -> u64 {
        let apart = (earlier ^ mine) & self.who;
        if (earlier == 0) | (apart & self.block == 0) & (earlier < self.barrier) { 0 } else { apart }
    }

    /// Remembers a load, unless it needs a [`Visit`].
    #[inline(always)]
    pub(super) fn load(self, history: &mut History, mine: Epoch) -> bool {
        let [first, second] = history.others;
        let are_loads = (first.0 & self.accessor).max(second.0 & self.accessor) <= self.loads;
        let is_plain = are_loads & (self.distance(history.store, mine) == 0);
        if is_plain {
            history.others[usize::from(self.distance(second, mine) < self.distance(first, mine))] = mine;
        }
        is_plain
    }

    /// Remembers a store, unless it needs a [`Visit`].
    #[inline(always)]
    pub(super) fn store(self, history: &mut History, mine: Epoch, value: u32) -> bool {
        let [first, second] = history.others;
        let is_plain =
            self.distance(history.store, mine) | self.distance(first, mine) | self.distance(second, mine)
                == 0;
        if is_plain {
            *history = History { store: mine, others: [Epoch(0); 2], value };
        }
        is_plain
    }
}

impl Epochs {
    pub(super) fn new(subject: &Subject) -> Self {
        let code = &subject.kernel().code;
        let pcs = (0..code.len() as u32).map(Pc);
        let mut accessors: Vec<_> = pcs.clone().flat_map(|pc| Accessor::in_flight(pc, subject)).collect();
        let channel_bits = if accessors.is_empty() { 0 } else { 2 };
        accessors.extend(pcs.filter_map(|pc| Accessor::at(pc, subject)));
        accessors.sort_by_key(|accessor| accessor.deed != Deed::Read);
        let (mut numbers, bits) = (vec![[0; 2]; code.len()], |count: u64| u64::BITS - count.leading_zeros());
        accessors
            .iter()
            .zip(1..)
            .for_each(|(accessor, number)| numbers[accessor.pc.index()][accessor.side()] = number);
        let accessor_bits = bits(accessors.len() as u64);
        let channel_shift = bits(subject.grid.count() - 1).min(50 - channel_bits - accessor_bits);
        let (block_bits, ends) = (channel_shift + channel_bits, FxHashMap::default());
        let loads = accessors.partition_point(|accessor| accessor.deed == Deed::Read) as u64;
        Self { accessors, loads, numbers, accessor_bits, block_bits, channel_shift, ends, mbarriers: 0 }
    }

    /// For accesses by a block whose last barrier was at `synced_at`.
    pub(super) fn shortcut(&self, synced_at: Time) -> Shortcut {
        let below = |bits: u32| (1u64 << bits) - 1;
        let (thread_end, block_end) =
            (self.accessor_bits + THREAD_BITS, self.accessor_bits + THREAD_BITS + self.block_bits);
        Shortcut {
            accessor: below(self.accessor_bits),
            who: below(block_end) & !below(self.accessor_bits),
            block: below(block_end) & !below(thread_end),
            barrier: u64::from(synced_at) << block_end & !UNANIMOUS,
            loads: self.loads,
        }
    }

    pub(super) fn accessor_at(&self, pc: Pc) -> Option<Accessor> {
        let [read, other] = self.accessors_at(pc);
        read.or(other)
    }

    pub(super) fn accessors_at(&self, pc: Pc) -> [Option<Accessor>; 2] {
        self.numbers[pc.index()].map(|number| self.accessors.get((number as usize).checked_sub(1)?).copied())
    }

    /// Who makes a thread's accesses of this kind.
    pub(super) fn in_channel(&self, thread: Thread, channel: Channel) -> Thread {
        Thread { block: thread.block | (channel as u64) << self.channel_shift, ..thread }
    }

    /// The inverse of [`Self::in_channel`].
    #[inline(always)]
    pub(super) fn issuer(&self, thread: Thread) -> (Thread, Channel) {
        let channels = [Channel::Thread, Channel::Groups, Channel::Mbarriers, Channel::Products];
        let channel = channels[(thread.block >> self.channel_shift) as usize % channels.len()];
        (Thread { block: thread.block & ((1 << self.channel_shift) - 1), ..thread }, channel)
    }

    pub(super) fn name_mbarrier(&mut self) -> u64 {
        self.mbarriers += 1;
        FIRST_MBARRIER + self.mbarriers
    }

    /// The copy that a block made at a time ends with a phase of an mbarrier.
    pub(super) fn ends_with(&mut self, copy: (u64, Time), phase: (u64, Time)) {
        self.ends.insert(copy, phase);
    }

    /// What a thread must know of to come after an access. Copies that tell mbarriers end in no order, so for those
    /// it is the mbarrier's phase.
    #[inline(always)]
    fn end_of(&self, epoch: Epoch) -> (Thread, Time) {
        let (thread, time) = self.unpack(epoch);
        let (issuer, Channel::Mbarriers) = self.issuer(thread) else { return (thread, time) };
        self.ends
            .get(&(issuer.block, time))
            .map_or((issuer, time), |&(block, phase)| (Thread { block, number: 0 }, phase))
    }

    pub(super) fn accessors(&self) -> impl Iterator<Item = &Accessor> {
        self.accessors.iter()
    }

    /// A time too late to fit is taken for an earlier one, which can only hide a race.
    #[inline(always)]
    pub(super) fn pack(&self, accessor: &Accessor, thread: Thread, time: Time) -> Epoch {
        let who =
            (u64::from(time) << self.block_bits | thread.block) << THREAD_BITS | u64::from(thread.number);
        Epoch(
            (who << self.accessor_bits | u64::from(self.numbers[accessor.pc.index()][accessor.side()]))
                & !UNANIMOUS,
        )
    }

    /// The same access by the thread so many further on.
    #[inline(always)]
    pub(super) fn in_lane(&self, first: Epoch, lane: usize) -> Epoch {
        Epoch(first.0 + ((lane as u64) << self.accessor_bits))
    }

    #[inline(always)]
    pub(super) fn unpack(&self, epoch: Epoch) -> (Thread, Time) {
        let who = (epoch.0 & !UNANIMOUS) >> self.accessor_bits;
        let (number, rest) = (who as u32 % (1 << THREAD_BITS), who >> THREAD_BITS);
        (Thread { block: rest & ((1 << self.block_bits) - 1), number }, (rest >> self.block_bits) as Time)
    }

    #[inline(always)]
    pub(super) fn accessor(&self, epoch: Epoch) -> &Accessor {
        &self.accessors[(epoch.0 & ((1 << self.accessor_bits) - 1)) as usize - 1]
    }
}

/// One thread's access, as it is compared with a history.
pub(super) struct Visit<'a> {
    pub epochs: &'a Epochs,
    pub order: &'a BlockOrder,
    pub accessor: &'a Accessor,
    pub thread: Thread,
    pub epoch: Epoch,
    pub space: MemorySpace,
}

impl Visit<'_> {
    #[inline(always)]
    fn is_concurrent(&self, earlier: Epoch) -> bool {
        earlier != Epoch(0) && !self.order.is_before(self.epochs.end_of(earlier), self.thread)
    }

    /// What to make of an earlier access that is concurrent with this one.
    fn judge(&self, earlier: Epoch, is_same_value: bool) -> Option<Conflict> {
        let (theirs, mine, when) =
            (self.epochs.accessor(earlier), self.accessor, self.epochs.unpack(earlier));
        // Whoever can reach a block's shared memory is served by the same banks.
        let is_near =
            self.epochs.issuer(when.0).0.block == self.thread.block || self.space == MemorySpace::Shared;
        let reaches = |scope: Scope| is_near || levels(scope) > 1;
        let is_morally_strong = theirs.scope.is_some_and(reaches) && mine.scope.is_some_and(reaches);
        Some(match (theirs.deed, mine.deed) {
            (Deed::Read, Deed::Read) => return None,
            _ if is_morally_strong && [theirs.intent, mine.intent].contains(&Some(Intent::Volatile)) => {
                Conflict::Volatile
            }
            _ if is_morally_strong => return None,
            _ if is_same_value => Conflict::SameValue,
            _ if self.order.has_gathered(when, self.thread) => Conflict::Shuffled,
            _ => Conflict::Race,
        })
    }

    /// How far a concurrent access is from this one: another lane, warp or block. One that is ordered is nearest.
    #[inline(always)]
    fn distance(&self, earlier: Epoch) -> u8 {
        let (thread, _) = self.epochs.unpack(earlier);
        if thread.block != self.thread.block { 3 } else { 1 + u8::from(thread.warp() != self.thread.warp()) }
    }
}

impl History {
    /// Remembers an access, and tells `found` of each earlier one that it conflicts with.
    #[inline(never)]
    pub(super) fn visit(&mut self, visit: &Visit<'_>, value: u32, mut found: impl FnMut(Epoch, Conflict)) {
        let mut compare = |earlier, is_same_value| {
            visit.judge(earlier, is_same_value).into_iter().for_each(|conflict| found(earlier, conflict))
        };
        let (deed, is_beside_store) = (visit.accessor.deed, visit.is_concurrent(self.store));
        let agrees = is_beside_store && deed == Deed::Write && value == self.value;
        if is_beside_store {
            compare(self.store, agrees || deed == Deed::Read && self.store.0 & UNANIMOUS != 0);
        }
        let mut distances = [0; 2];
        for (distance, &other) in distances.iter_mut().zip(&self.others) {
            if visit.is_concurrent(other) {
                *distance = visit.distance(other);
                let other_reads = visit.epochs.accessor(other).deed == Deed::Read;
                if deed != Deed::Read || !other_reads {
                    compare(other, agrees && other_reads);
                }
            }
        }
        if deed == Deed::Write {
            let store = Epoch(visit.epoch.0 | if agrees { UNANIMOUS } else { 0 });
            let others = [0, 1].map(|k| if distances[k] > 0 { self.others[k] } else { Epoch(0) });
            *self = Self { store, others, value };
        } else {
            self.replace(visit, distances);
        }
    }

    /// Keeps the new access in place of the nearer of the two. But a load leaves an atomic, which others may conflict
    /// with that do not with the load; and likewise an atomic leaves a weak load.
    #[inline(always)]
    fn replace(&mut self, visit: &Visit<'_>, distances: [u8; 2]) {
        let is_unlike =
            |other: Epoch| other != Epoch(0) && visit.epochs.accessor(other).deed != visit.accessor.deed;
        let worth = |k: usize| {
            distances[k]
                + 4 * u8::from(
                    is_unlike(self.others[k]) && (distances[k] > 0 || visit.accessor.deed == Deed::Read),
                )
        };
        self.others[usize::from(worth(1) < worth(0))] = visit.epoch;
    }
}
