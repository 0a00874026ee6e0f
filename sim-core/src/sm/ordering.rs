//! Who waits for accesses in flight: warps that need their results, fences, exiting warps, and the launch's end.

use isa::Scope;

use super::scoreboard::Counter;
use super::{Context, SlotId, Sm, State};
use crate::dispatch::{News, Notice, Stream};
use crate::{Cycle, Cycles, Stall};

/// A warp at a fence.
struct Fence {
    slot: SlotId,
    /// Only accesses before this one count.
    sequence: u64,
    /// The writes that it still waits for.
    writes: u32,
    latency: Cycles,
}

/// What the SM owes the dispatcher of one launch.
#[derive(Clone, Copy, Default)]
struct Debt {
    /// Writes and prefetches in flight.
    unanswered: u32,
    /// Blocks that have left while some were.
    unsettled_blocks: u64,
    /// When the last block left or write was answered.
    latest: Cycle,
}

#[derive(Default)]
pub(super) struct Ordering {
    accesses: u64,
    writes_in_flight: u32,
    fences: Vec<Fence>,
    /// By stream.
    debts: Vec<Debt>,
}

impl Ordering {
    fn debt(&mut self, stream: Stream) -> &mut Debt {
        if self.debts.len() <= stream.index() {
            self.debts.resize(stream.index() + 1, Debt::default());
        }
        &mut self.debts[stream.index()]
    }
}

impl Sm {
    #[inline(always)]
    pub(super) fn access_started(&mut self, number: u32) {
        let (access, order) = (&mut self.misses.accesses[number], &mut self.ordering);
        access.sequence = order.accesses;
        order.accesses += 1;
        order.writes_in_flight += u32::from(access.is_write());
        order.debt(access.stream).unanswered += u32::from(!access.has_result());
        let slot = &mut self.slots[access.slot.index()];
        slot.accesses += 1;
        slot.scoreboard.raise(access.dependences.read);
        if access.has_result() {
            slot.scoreboard.raise(access.dependences.write);
        }
    }

    /// A warp does not wait for its stores beyond this point.
    #[inline(always)]
    pub(super) fn access_left_queue(&mut self, number: u32, context: &mut Context<'_>) {
        let access = &self.misses.accesses[number];
        self.slots[access.slot.index()].scoreboard.lower(access.dependences.read, context.now.next());
        if !access.has_result() || access.dependences.read != Counter::UNWATCHED {
            self.release_warp(access.slot, u32::from(!access.has_result()), context);
        }
    }

    #[inline(always)]
    pub(super) fn access_ended(&mut self, number: u32, context: &mut Context<'_>) {
        let (access, order) = (&self.misses.accesses[number], &mut self.ordering);
        if access.is_write() {
            order.writes_in_flight -= 1;
            order
                .fences
                .iter_mut()
                .filter(|fence| access.sequence < fence.sequence)
                .for_each(|fence| fence.writes -= 1);
        }
        let (slot, stream) = (access.slot, access.stream);
        if access.has_result() {
            let ready = access.ready + access.filter_latency.into();
            self.slots[slot.index()].scoreboard.lower(access.dependences.write, ready);
            self.release_warp(slot, 1, context);
        } else {
            order.debt(stream).unanswered -= 1;
            self.settle(stream, 0, context.now, context);
        }
        if !self.ordering.fences.is_empty() {
            self.open_fences(context);
        }
    }

    #[inline(always)]
    fn release_warp(&mut self, id: SlotId, ended: u32, context: &mut Context<'_>) {
        let slot = &mut self.slots[id.index()];
        slot.accesses -= ended;
        match slot.state {
            State::AwaitingLoad => {
                self.pipeline(id, context).prepare();
                self.reschedule(id.core(), context.now);
            }
            State::Draining if slot.accesses == 0 => self.retire(id, context),
            _ => {}
        }
    }

    /// Whether a write that no warp waits for is on its way.
    pub(crate) fn expects_writes(&self) -> bool {
        self.ordering.debts.iter().any(|debt| debt.unanswered > 0)
    }

    /// Tells the dispatcher of blocks that have left, once the launch has no write in flight here.
    pub(super) fn settle(
        &mut self,
        stream: Stream,
        more_blocks: u64,
        when: Cycle,
        context: &mut Context<'_>,
    ) {
        let debt = self.ordering.debt(stream);
        (debt.unsettled_blocks, debt.latest) = (debt.unsettled_blocks + more_blocks, debt.latest.max(when));
        if debt.unanswered == 0 && debt.unsettled_blocks > 0 {
            let news = News::Settled(std::mem::take(&mut debt.unsettled_blocks));
            context.outbox.notices.push(Notice { sent: debt.latest, sm: self.id, stream, news });
        }
    }

    /// Starts a fence or, with no scope, the invalidation that ends an acquire.
    ///
    /// The warps of an SM share L1 and its queue, so a fence within the block has nothing to wait for. A wider one
    /// waits for every earlier write of the SM, since a barrier may have ordered other warps' writes before it.
    pub(super) fn fence(&mut self, id: SlotId, scope: Option<Scope>, context: &mut Context<'_>) {
        let config = &context.world.kernel(self.slots[id.index()].stream).grid.config.sm.load_store;
        let (writes, latency) = match scope {
            Some(Scope::Cta) => {
                return self.resume(
                    id,
                    context.now + config.block_fence_cycles.into(),
                    Stall::Membar,
                    context,
                );
            }
            Some(_) => (self.ordering.writes_in_flight, config.gpu_fence_cycles),
            None => (0, 1),
        };
        let sequence = if scope.is_some() { self.ordering.accesses } else { 0 };
        self.ordering.fences.push(Fence { slot: id, sequence, writes, latency: latency.into() });
        self.pipeline(id, context).suspend(State::Blocked);
        self.open_fences(context);
    }

    fn open_fences(&mut self, context: &mut Context<'_>) {
        while let Some(index) = self
            .ordering
            .fences
            .iter()
            .position(|f| f.writes == 0 && self.slots[f.slot.index()].accesses == 0)
        {
            let fence = self.ordering.fences.remove(index);
            self.l1.invalidate();
            self.resume(fence.slot, context.now + fence.latency, Stall::Membar, context);
        }
    }
}
