//! What each thread of a block is ordered after: PTX's causality order, kept as it grows.
//!
//! Barriers need no clocks: all that a block did before its last barrier comes before all that it does now, and
//! likewise in a warp. Clocks carry the rest. A *release* is a fence and then a strong write, an *acquire* a strong
//! read and then a fence, and each works only within its narrowest scope. Any other way to synchronise, such as an
//! mbarrier, is one more place that keeps a clock: who arrives joins [`BlockOrder::release`] into it, and who waits
//! [`BlockOrder::acquire`]s it.

use isa::{LaneMask, Scope, Service, WARP_SIZE, abi};
use rustc_hash::FxHashMap;

use super::clock::{Clock, Time};
use crate::check::Thread;
use crate::support::bits;

/// The sets of threads within which a release and an acquire can meet: the block, then the GPU.
const LEVELS: usize = 2;

/// How many levels a scope reaches. The card widens a cluster's to the GPU.
pub(super) fn levels(scope: Scope) -> usize {
    if scope >= Scope::Cluster { LEVELS } else { 1 }
}

/// What has been released at each address. Shared addresses lie far below the global ones.
pub(super) type Signals = FxHashMap<u64, Clock>;

/// What threads pass on at a barrier.
#[derive(Clone, Default)]
struct Knowledge {
    /// What they are ordered after.
    ordered: Clock,
    halves: Halves,
}

/// Acquires and releases that have begun, by level. They belong to a warp, since compilers let one lane make an
/// atomic for all, and a barrier passes them on, since a fence on hardware covers what a barrier put before it.
#[derive(Clone, Default)]
struct Halves {
    /// What strong reads have seen, and a fence will acquire.
    observed: [Clock; LEVELS],
    /// What fences have covered, and a strong write will release.
    fenced: [Clock; LEVELS],
}

impl Knowledge {
    fn join(&mut self, other: &Self) {
        self.ordered.join(&other.ordered);
        self.halves.join(&other.halves);
    }
}

impl Halves {
    fn join(&mut self, other: &Self) {
        for level in 0..LEVELS {
            self.observed[level].join(&other.observed[level]);
            self.fenced[level].join(&other.fenced[level]);
        }
    }
}

pub(super) struct BlockOrder {
    number: u64,
    pub now: Time,
    /// The time of the last barrier of all its threads, and what they then knew of other blocks.
    pub synced_at: Time,
    ordered: Clock,
    warps: Vec<WarpOrder>,
    /// What the warps at each barrier with a thread count knew when they came.
    arrivals: [Option<Knowledge>; abi::BLOCK_BARRIERS],
    /// Released within the block.
    signals: Signals,
}

#[derive(Default)]
struct WarpOrder {
    live: LaneMask,
    /// The time of the last barrier of all its lanes.
    synced_at: Time,
    /// For each lane, the time of its last shuffle or vote.
    gathered_at: [Time; WARP_SIZE],
    /// What sets of its lanes are ordered after, beyond what the whole block is.
    ordered: Vec<(LaneMask, Clock)>,
    halves: Halves,
    /// The lanes that wait at each mask.
    waiting: Vec<(LaneMask, LaneMask)>,
    /// Global addresses that it has read strongly, and an acquire of them that is not complete.
    polled: Vec<u64>,
    acquiring: Option<(LaneMask, bool)>,
}

impl BlockOrder {
    pub(super) fn new(number: u64, warps: impl Iterator<Item = LaneMask>) -> Self {
        let warps = warps.map(|live| WarpOrder { live, ..WarpOrder::default() }).collect();
        let (ordered, arrivals, signals) = Default::default();
        Self { number, now: 0, synced_at: 0, ordered, warps, arrivals, signals }
    }

    /// Whether what `earlier` did at `time` comes before what `thread`, of this block, does now.
    #[inline(always)]
    pub(super) fn is_before(&self, (earlier, time): (Thread, Time), thread: Thread) -> bool {
        if earlier.block == self.number && (time < self.synced_at || earlier.number == thread.number) {
            return true;
        }
        let warp = &self.warps[thread.warp()];
        earlier.block == self.number && earlier.warp() == thread.warp() && time < warp.synced_at
            || self.ordered.covers(earlier, time)
            || warp
                .ordered
                .iter()
                .any(|(lanes, clock)| lanes.contains(thread.lane()) && clock.covers(earlier, time))
    }

    /// Whether the two are lanes of one warp that have both been through a shuffle or a vote since `time`.
    pub(super) fn has_gathered(&self, (earlier, time): (Thread, Time), thread: Thread) -> bool {
        let times = &self.warps[thread.warp()].gathered_at;
        (earlier.block, earlier.warp()) == (self.number, thread.warp())
            && time < times[earlier.lane()].min(times[thread.lane()])
    }

    pub(super) fn tick(&mut self) -> Time {
        self.now = self.now.saturating_add(1);
        self.now
    }

    /// What these lanes know between them, with all that they have done.
    fn knowledge_of(&mut self, warp: usize, lanes: LaneMask) -> Knowledge {
        let (now, state) = (self.tick(), &self.warps[warp]);
        let lanes = if state.is_whole(lanes) { LaneMask::ALL } else { lanes };
        let times = std::array::from_fn(|lane| if lanes.contains(lane) { now } else { state.synced_at });
        let mut ordered = Clock::of_warp(self.number, warp, times);
        ordered.join(&state.ordered_in(lanes));
        Knowledge { ordered, halves: state.halves.clone() }
    }

    fn learn(&mut self, warp: usize, lanes: LaneMask, knowledge: &Knowledge) {
        self.warps[warp].order_after(lanes, &knowledge.ordered);
        self.warps[warp].halves.join(&knowledge.halves);
    }

    /// All that comes before what these lanes do next, as a thread of any block can use it.
    pub(super) fn release(&mut self, warp: usize, lanes: LaneMask) -> Clock {
        let mut ordered = self.knowledge_of(warp, lanes).ordered;
        ordered.join(&Clock::of_block(self.number, self.synced_at));
        ordered.join(&self.ordered);
        ordered
    }

    pub(super) fn acquire(&mut self, warp: usize, lanes: LaneMask, released: &Clock) {
        self.warps[warp].order_after(lanes, released);
    }

    /// What a warp's fences of any scope have covered.
    pub(super) fn fenced(&self, warp: usize) -> &Clock {
        &self.warps[warp].halves.fenced[0]
    }

    pub(super) fn live(&self, warp: usize) -> LaneMask {
        self.warps[warp].live
    }

    pub(super) fn exit(&mut self, warp: usize, lanes: LaneMask) {
        self.warps[warp].live &= !lanes;
    }

    /// Lanes that wait do nothing meanwhile, so each arrival can order all that have come so far.
    pub(super) fn warp_barrier(&mut self, warp: usize, mut lanes: LaneMask, mask: LaneMask) {
        let state = &mut self.warps[warp];
        let live = state.live;
        state.waiting.retain(|&(mask, came)| (came & lanes).is_empty() && !(mask & live & !came).is_empty());
        if let Some(index) = state.waiting.iter().position(|&(other, _)| other == mask) {
            lanes |= state.waiting.swap_remove(index).1;
        }
        if !(mask & live & !lanes).is_empty() {
            state.waiting.push((mask, lanes));
        }
        if state.is_whole(lanes) {
            state.share(LaneMask::ALL);
            self.warps[warp].synced_at = self.tick();
        } else {
            let knowledge = self.knowledge_of(warp, lanes);
            self.learn(warp, lanes, &knowledge);
        }
    }

    /// A shuffle or a vote orders no access, but it is how the lane that acquired tells the others.
    pub(super) fn collective(&mut self, warp: usize, lanes: LaneMask) {
        let (now, state) = (self.tick(), &mut self.warps[warp]);
        lanes.lanes().for_each(|lane| state.gathered_at[lane] = now);
        state.share(lanes);
    }

    /// Lanes come to a barrier that only some warps may take part in, or that they may not wait at.
    pub(super) fn arrive(&mut self, warp: usize, lanes: LaneMask, number: usize) {
        let knowledge = self.knowledge_of(warp, lanes);
        if let Some(arrivals) = self.arrivals.get_mut(number) {
            arrivals.get_or_insert_default().join(&knowledge);
        }
    }

    /// A barrier opens for the warps that waited. If those are all that are left, even threads that have ended come before it.
    pub(super) fn open(&mut self, number: usize, waiting: u32) {
        let is_whole =
            self.warps.iter().zip(0..).all(|(warp, n)| warp.live.is_empty() || waiting >> n & 1 != 0);
        if let Some(knowledge) = self.arrivals[number].take().filter(|_| !is_whole) {
            return bits(waiting.into()).for_each(|warp| self.learn(warp, LaneMask::ALL, &knowledge));
        }
        self.synced_at = self.tick();
        let mut halves = Halves::default();
        for warp in &mut self.warps {
            warp.ordered.drain(..).for_each(|(_, clock)| self.ordered.join(&clock));
            halves.join(&warp.halves);
        }
        self.warps.iter_mut().for_each(|warp| warp.halves.clone_from(&halves));
    }

    /// A strong read. One whose answer `is_late` may see a write that issues after it, and is looked at again.
    pub(super) fn observe(
        &mut self,
        warp: usize,
        address: u64,
        scope: Scope,
        (global, is_late): (&Signals, bool),
    ) {
        let state = &mut self.warps[warp];
        for (observed, signals) in
            state.halves.observed.iter_mut().zip([&self.signals, global]).take(levels(scope))
        {
            signals.get(&address).into_iter().for_each(|released| observed.join(released));
        }
        if is_late && levels(scope) == LEVELS && !state.polled.contains(&address) {
            // Any more than this were answered long ago.
            if state.polled.len() == 4 * WARP_SIZE {
                state.look_again(global);
            }
            state.polled.push(address);
        }
    }

    /// A strong write. What an address has released stays, as it does through a chain of atomics.
    pub(super) fn signal(&mut self, warp: usize, address: u64, scope: Scope, global: &mut Signals) {
        let levels =
            self.warps[warp].halves.fenced.iter().zip([&mut self.signals, global]).take(levels(scope));
        for (fenced, signals) in levels.filter(|(fenced, _)| !fenced.is_empty()) {
            signals.entry(address).or_default().join(fenced);
        }
    }

    /// Acquires what has been observed, and for a fence begins a release too.
    pub(super) fn fence(&mut self, warp: usize, lanes: LaneMask, scope: Scope, releases: bool) {
        let state = &mut self.warps[warp];
        let mut observed = Clock::default();
        state.halves.observed[..levels(scope)].iter().for_each(|seen| observed.join(seen));
        state.order_after(lanes, &observed);
        if levels(scope) == LEVELS && !state.polled.is_empty() {
            let (before, released) = state.acquiring.unwrap_or_default();
            state.acquiring = Some((before | lanes, released | releases));
        }
        if releases {
            let ordered = self.release(warp, lanes);
            self.warps[warp].halves.fenced[..levels(scope)]
                .iter_mut()
                .for_each(|fenced| fenced.join(&ordered));
        }
    }

    /// What a thread did before a `free` comes before what is done after a `malloc`, which may give the same bytes.
    pub(super) fn use_heap(
        &mut self,
        warp: usize,
        lanes: LaneMask,
        service: Service,
        (global, is_late): (&mut Signals, bool),
    ) {
        const HEAP: u64 = 0;
        if service == Service::Free {
            self.fence(warp, lanes, Scope::Gpu, true);
            self.signal(warp, HEAP, Scope::Gpu, global);
        } else {
            self.observe(warp, HEAP, Scope::Gpu, (global, is_late));
            self.fence(warp, lanes, Scope::Gpu, false);
        }
    }

    /// Completes an acquire once the warp does anything more, since the fence has then waited for its reads.
    /// `is_leaving` says that others are about to hear what it has observed.
    #[inline]
    pub(super) fn settle(&mut self, warp: usize, global: &Signals, is_leaving: bool) {
        let state = &mut self.warps[warp];
        if state.acquiring.is_some() || is_leaving {
            state.look_again(global);
        }
        if let Some((lanes, releases)) = state.acquiring.take() {
            self.fence(warp, lanes, Scope::Gpu, releases);
        }
    }
}

impl WarpOrder {
    fn is_whole(&self, lanes: LaneMask) -> bool {
        (self.live & !lanes).is_empty()
    }

    fn look_again(&mut self, global: &Signals) {
        let released = self.polled.drain(..).filter_map(|address| global.get(&address));
        released.for_each(|released| self.halves.observed[LEVELS - 1].join(released));
    }

    fn ordered_in(&self, lanes: LaneMask) -> Clock {
        let mut all = Clock::default();
        self.ordered
            .iter()
            .filter(|&&(some, _)| !(some & lanes).is_empty())
            .for_each(|(_, clock)| all.join(clock));
        all
    }

    /// Gives each of the lanes what any of them is ordered after.
    fn share(&mut self, lanes: LaneMask) {
        let all = self.ordered_in(lanes);
        if !all.is_empty() {
            self.ordered.iter_mut().for_each(|(some, _)| *some &= !lanes);
            self.ordered.retain(|(some, _)| !some.is_empty());
            self.ordered.push((lanes, all));
        }
    }

    /// The sets stay disjoint, so there are never more than there are lanes.
    fn order_after(&mut self, mut lanes: LaneMask, clock: &Clock) {
        if clock.is_empty() {
            return;
        }
        for index in 0..self.ordered.len() {
            let (some, known) = self.ordered[index].clone();
            if !(some & lanes).is_empty() {
                self.ordered.extend(Some((some & !lanes, known)).filter(|(rest, _)| !rest.is_empty()));
                self.ordered[index].0 &= lanes;
                self.ordered[index].1.join(clock);
                lanes &= !some;
            }
        }
        self.ordered.extend(Some((lanes, clock.clone())).filter(|(rest, _)| !rest.is_empty()));
    }
}
