//! Replies from the crossbar, which fill L1 and the registers of the warps that wait.
//!
//! An SM hears of a reply ahead of its arrival, and does at once all that the reply will do. Nothing can see that
//! early: a warp's counter and an L1 sector both hold the time of the arrival.

use super::misses::{Miss, Operation, Waiter};
use crate::Sectors;
use crate::device_memory::address::LineBytes;
use crate::execute::warp::lanes::gather;
use crate::sm::{Context, Sm};
use crate::support::host::{prefetch, vectorised};

vectorised! {
    @large
    pub(in crate::sm) fn take_replies(sm: &mut Sm, context: &mut Context<'_>) {
        sm.warm_up(context);
        sm.take_bytes(context);
        sm.take_arrivals(context);
    }
}

impl Sm {
    /// Whether it must be run before the shards are again.
    #[inline(always)]
    pub(crate) fn awaits_bytes(&self) -> bool {
        self.misses.unfilled != self.misses.reads.next
    }

    /// The entries of the loads that have been sent since the shards last ran.
    #[inline(always)]
    fn unfilled(&self) -> impl Iterator<Item = u32> + use<> {
        let first = self.misses.unfilled;
        (0..self.misses.reads.next.wrapping_sub(first)).map(move |k| first.wrapping_add(k))
    }

    /// Asks the host for what the replies will touch, link by link, so that its cache misses overlap.
    #[inline(always)]
    fn warm_up(&self, context: &Context<'_>) {
        let (unit, memory) = (&self.misses, context.world.memory);
        let miss = |entry| &unit.misses[unit.reads.index(entry)];
        for (ticket, _) in &self.inbox.arrivals {
            if ticket.returns_data {
                prefetch(miss(ticket.number));
            }
            (if ticket.returns_data { &unit.reads } else { &unit.writes }).prefetch(ticket.number);
        }
        for miss in self.unfilled().map(miss).filter(|miss| memory.buffer_of(miss.line).meets(self.held)) {
            memory.prefetch(miss.line, miss.sectors);
            prefetch(&raw const unit.accesses[miss.waiter.access]);
            miss.frame.into_iter().for_each(|frame| self.l1.prefetch_frame(frame));
        }
        for (ticket, _) in self.inbox.arrivals.iter().filter(|(ticket, _)| ticket.returns_data) {
            let Waiter { access, next, .. } = miss(ticket.number).waiter;
            prefetch(&raw const unit.accesses[access].slot);
            next.into_iter().for_each(|waiter| prefetch(&raw const unit.waiters[waiter]));
        }
    }

    #[inline(always)]
    fn take_bytes(&mut self, context: &mut Context<'_>) {
        for index in 0..self.inbox.lines.len() {
            let (ticket, bytes) = self.inbox.lines[index];
            self.fill(ticket.number, &bytes);
        }
        for (ticket, lane) in &self.inbox.results {
            let number = self.misses.miss(ticket.number).waiter.access;
            let access = &self.misses.accesses[number];
            if let Some(Operation { destination: Some(row), atomic: Some(atomic), .. }) = access.op {
                lane.deliver(atomic, &mut self.slots[access.slot.index()].warp.rows[row.into()..]);
            }
        }
        for entry in self.unfilled() {
            let &mut Miss { line, sectors, .. } = self.misses.miss(entry);
            let is_wanted = context.world.memory.buffer_of(line).meets(self.held) && !sectors.is_empty();
            if is_wanted && let Some(bytes) = context.world.memory.line(line) {
                self.fill(entry, bytes);
            }
        }
        self.misses.unfilled = self.misses.reads.next;
    }

    #[inline(always)]
    fn fill(&mut self, entry: u32, bytes: &LineBytes) {
        let miss = self.misses.miss(entry);
        let (sectors, mut waiter) = (std::mem::replace(&mut miss.sectors, Sectors::NONE), miss.waiter);
        if let Some(frame) = miss.frame {
            self.l1.fill(frame, entry, sectors, bytes);
        }
        loop {
            let access = &self.misses.accesses[waiter.access];
            if let Some(Operation { destination: Some(row), width, .. }) = access.op {
                let rows = &mut self.slots[access.slot.index()].warp.rows[row.into()..];
                gather(rows, bytes, &access.offsets, waiter.lanes, width);
            }
            let Some(next) = waiter.next else { break };
            waiter = self.misses.waiters[next];
        }
    }

    #[inline(always)]
    fn take_arrivals(&mut self, context: &mut Context<'_>) {
        for index in 0..self.inbox.arrivals.len() {
            let ((ticket, arrival), unit) = (self.inbox.arrivals[index], &mut self.misses);
            if !ticket.returns_data {
                unit.writes.answer(ticket.number, arrival);
                continue;
            }
            let ready = unit.reads.answer(ticket.number, arrival) + unit.hit_latency;
            let Waiter { access: mut number, mut next, .. } = unit.miss(ticket.number).waiter;
            loop {
                let access = &mut self.misses.accesses[number];
                access.ready = access.ready.max(ready);
                self.answer(number, context);
                let Some(waiter) = next else { break };
                Waiter { access: number, next, .. } = self.misses.waiters[waiter];
                self.misses.waiters.release(waiter);
            }
        }
        self.inbox.clear();
        self.misses.reads.release();
        self.misses.writes.release();
        self.misses.schedule_retry();
        self.time_fences();
        self.settle(context);
    }
}
