//! Who waits for accesses in flight: warps that need their results, fences, exiting warps, and the launch's end.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use isa::Scope;

use crate::dispatch::{News, Notice, Stream};
use crate::sm::copies::{COPY_TIMER, Copies};
use crate::sm::sub_core::scoreboard::Counter;
use crate::sm::{Context, SlotId, Sm, State};
use crate::{Cycle, Cycles, Stall};

/// Stands for the SM's port in a timer, where a packet arrives.
pub(in crate::sm) const NETWORK_TIMER: SlotId =
    SlotId { number: u16::MAX - 1, core: 0, warp: crate::policy::WarpId(0) };

/// A warp at a fence.
struct Fence {
    slot: SlotId,
    waits_for_writes: bool,
    /// Once its warp's accesses have passed the tag stage: when, and the first write entry that came later.
    passed: Option<(Cycle, u32)>,
    is_timed: bool,
    latency: Cycles,
}

/// A block that has left, of which the dispatcher must hear once the writes before `end` are done.
struct Debt {
    stream: Stream,
    earliest: Cycle,
    end: u32,
}

pub(in crate::sm) struct Ordering {
    /// The first of the timers.
    pub next_timer: Cycle,
    /// Warps whose wait ends at a known cycle, when something must be done then.
    timers: BinaryHeap<Reverse<(Cycle, u16)>>,
    fences: Vec<Fence>,
    debts: VecDeque<Debt>,
    /// There once a warp has used an asynchronous copy or an mbarrier.
    pub copies: Option<Box<Copies>>,
}

impl Ordering {
    pub(in crate::sm) fn new() -> Self {
        Self {
            next_timer: Cycle::NEVER,
            timers: BinaryHeap::new(),
            fences: Vec::new(),
            debts: VecDeque::new(),
            copies: None,
        }
    }

    #[inline(never)]
    pub(in crate::sm) fn set_timer(&mut self, slot: SlotId, cycle: Cycle) {
        self.timers.push(Reverse((cycle, slot.number)));
        self.next_timer = self.next_timer.min(cycle);
    }
}

impl Sm {
    #[inline(always)]
    pub(in crate::sm) fn access_started(&mut self, number: u32) {
        let access = &self.misses.accesses[number];
        let slot = &mut self.slots[access.slot.index()];
        slot.queued += 1;
        slot.scoreboard.raise(access.dependences.read);
        if access.has_result() {
            slot.loads += 1;
            slot.scoreboard.raise(access.dependences.write);
        }
    }

    /// A warp does not wait for its stores beyond this point.
    #[inline(always)]
    pub(in crate::sm) fn access_left_queue(&mut self, number: u32, context: &mut Context<'_>) {
        let access = &self.misses.accesses[number];
        let (id, read) = (access.slot, access.dependences.read);
        let slot = &mut self.slots[id.index()];
        slot.queued -= 1;
        slot.scoreboard.lower(read, context.now.next());
        let may_wake = read != Counter::UNWATCHED || slot.state == State::Draining;
        if slot.state == State::AtFence {
            self.pass_fences(context.now);
        }
        self.answer(number, context);
        if may_wake {
            self.release_warp(id, context);
        }
        self.time_fences();
    }

    /// Counts off one thing that an access waits for, and ends the access if that was the last.
    #[inline(always)]
    pub(in crate::sm) fn answer(&mut self, number: u32, context: &mut Context<'_>) {
        let access = &mut self.misses.accesses[number];
        access.outstanding -= 1;
        if access.outstanding > 0 {
            return;
        }
        let (id, has_result) = (access.slot, access.has_result());
        if has_result && !(self.ordering.copies.is_some() && self.take_fetched(number)) {
            let access = &self.misses.accesses[number];
            let (slot, ready) = (&mut self.slots[id.index()], access.ready + access.filter_latency.into());
            (slot.loads, slot.loaded_at) = (slot.loads - 1, slot.loaded_at.max(ready));
            slot.scoreboard.lower(access.dependences.write, ready);
            self.release_warp(id, context);
        }
        self.misses.accesses.release(number);
    }

    #[inline(always)]
    pub(in crate::sm) fn release_warp(&mut self, id: SlotId, context: &mut Context<'_>) {
        match self.slots[id.index()].state {
            State::AwaitingLoad => {
                let is_scheduled = self.pipeline(id, context).await_operands();
                if is_scheduled {
                    self.reschedule(id.core(), context.now);
                }
            }
            State::Draining => self.drain(id, context),
            _ => {}
        }
    }

    /// Retires a warp that has exited, once it has nothing in flight.
    pub(in crate::sm) fn drain(&mut self, id: SlotId, context: &mut Context<'_>) {
        if self.ordering.copies.is_some() && self.stays_for_copies(id) {
            return;
        }
        let slot = &mut self.slots[id.index()];
        if slot.queued == 0 && slot.is_settled(context.now) {
            self.retire(id, context);
        } else if slot.queued == 0 && slot.loads == 0 {
            slot.state = State::Leaving;
            self.ordering.set_timer(id, slot.loaded_at);
        }
    }

    /// Does what the first timer is for.
    #[inline(never)]
    pub(in crate::sm) fn ring_timer(&mut self, context: &mut Context<'_>) {
        let timers = &mut self.ordering.timers;
        let Some(Reverse((_, number))) = timers.pop() else { return };
        self.ordering.next_timer = timers.peek().map_or(Cycle::NEVER, |&Reverse((cycle, _))| cycle);
        if number == NETWORK_TIMER.number {
            return self.receive_packet(context);
        }
        if number == COPY_TIMER {
            return self.step_copies(context);
        }
        let id = self.slot_with_number(number);
        match self.slots[id.index()].state {
            State::Leaving => self.retire(id, context),
            State::AtFence => {
                self.ordering.fences.retain(|fence| fence.slot != id);
                self.l1.invalidate();
                self.resume(id, context.now.next(), Stall::Membar, context);
            }
            _ => {
                self.pipeline(id, context).await_operands();
                self.reschedule(id.core(), context.now);
            }
        }
    }

    /// Whether a write that no warp waits for is on its way.
    pub(crate) fn expects_writes(&self, now: Cycle) -> bool {
        let is_write = |&(_, number): &(Cycle, u32)| !self.misses.accesses[number].has_result();
        self.misses.writes.released_before(self.misses.writes.next) >= now
            || self.misses.queue.iter().any(is_write)
    }

    /// Notes a block that has left, and that cannot count as done before `earliest`.
    pub(in crate::sm) fn owe(&mut self, stream: Stream, earliest: Cycle, context: &mut Context<'_>) {
        self.ordering.debts.push_back(Debt { stream, earliest, end: self.misses.writes.next });
        self.settle(context);
    }

    /// Tells the dispatcher of the blocks whose writes are known to be done.
    #[inline(always)]
    pub(in crate::sm) fn settle(&mut self, context: &mut Context<'_>) {
        while let Some(&Debt { stream, earliest, end }) = self.ordering.debts.front() {
            let sent = earliest.max(self.misses.writes.released_before(end));
            if sent >= Cycle::NEVER {
                break;
            }
            context.outbox.notices.push(Notice { sent, sm: self.id, stream, news: News::Settled(1) });
            self.ordering.debts.pop_front();
        }
    }

    /// Starts a fence or, with no scope, the invalidation that ends an acquire.
    ///
    /// The warps of an SM share L1 and its queue, so a fence within the block has nothing to wait for. A wider one
    /// waits for every earlier write of the SM, since a barrier may have ordered other warps' writes before it. It
    /// travels behind them, so their times overlap.
    pub(in crate::sm) fn fence(&mut self, id: SlotId, scope: Option<Scope>, context: &mut Context<'_>) {
        let config = &context.world.kernel(self.slots[id.index()].stream).grid.config.sm.load_store;
        let cycles = match scope {
            None => 1,
            Some(Scope::Cta) => {
                return self.resume(
                    id,
                    context.now + config.block_fence_cycles.into(),
                    Stall::Membar,
                    context,
                );
            }
            Some(Scope::Sys) => config.system_fence_cycles,
            Some(_) => config.gpu_fence_cycles,
        };
        let (waits_for_writes, latency) = (scope.is_some(), (cycles - 1).into());
        self.ordering.fences.push(Fence {
            slot: id,
            waits_for_writes,
            passed: None,
            is_timed: false,
            latency,
        });
        self.pipeline(id, context).suspend(State::AtFence);
        self.pass_fences(context.now.next());
        self.time_fences();
    }

    fn pass_fences(&mut self, now: Cycle) {
        for fence in
            self.ordering.fences.iter_mut().filter(|fence| self.slots[fence.slot.index()].queued == 0)
        {
            fence.passed.get_or_insert((now, self.misses.writes.next));
        }
    }

    /// Sets a timer for each fence whose end has become known.
    #[inline(always)]
    pub(in crate::sm) fn time_fences(&mut self) {
        for index in 0..self.ordering.fences.len() {
            let fence = &mut self.ordering.fences[index];
            let (id, slot) = (fence.slot, &self.slots[fence.slot.index()]);
            let Some((passed, end)) = fence.passed.filter(|_| !fence.is_timed && slot.loads == 0) else {
                continue;
            };
            let written =
                if fence.waits_for_writes { self.misses.writes.released_before(end) } else { passed };
            if written < Cycle::NEVER {
                fence.is_timed = true;
                let end = written.max(passed + fence.latency).max(slot.loaded_at);
                self.ordering.set_timer(id, end);
            }
        }
    }
}
