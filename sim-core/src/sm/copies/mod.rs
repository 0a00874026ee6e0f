//! The timing of asynchronous copies and mbarriers.
//!
//! An SM hears of a reply ahead of its arrival, by how much depends on the window. So the bytes that a copy fetches are
//! first loaded into *staging rows*, spare rows after its warp's registers, by the same path as any load's. They reach
//! shared memory through an entry in this module's own agenda, in the cycle in which they really arrive.
//!
//! `groups` has `cp.async` and the queue of each warp's copies, `waits` the warps that are suspended at mbarriers, and
//! `bulk` the unit that makes bulk and tensor copies. An SM that runs none of their instructions has none of this.

mod bulk;
mod groups;
mod requests;
mod waits;

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use isa::{AsyncOp, LaneMask, Pc, Row};

use self::bulk::BulkUnit;
use self::groups::CopyQueue;
use self::waits::Suspension;
use super::plan::{Plan, Unit};
use super::sub_core::scoreboard::Readiness;
use super::{Context, Kernel, SlotId, Sm, State};
use crate::execute::copies::{AsyncEvent, AsyncInstruction, Delivery, Effect, Execution, Run};
use crate::execute::warp::paths::groups;
use crate::fault::LaneFault;
use crate::{Cycle, EventKind, Interests, Stall};

/// Stands in the SM's timers for the first entry of the agenda.
pub(super) const COPY_TIMER: u16 = super::load_store::ordering::NETWORK_TIMER.number - 1;
/// The rows that the widest element takes.
const STAGING_ROWS: usize = 4;

#[derive(Default)]
pub(super) struct Copies {
    agenda: BinaryHeap<Reverse<(Cycle, Due)>>,
    /// By slot.
    warps: Vec<WarpCopies>,
    /// By the number of the access: what its data is for, if it is for a copy.
    fetches: Vec<Option<Fetch>>,
    /// When the unit that keeps the mbarriers is free.
    mbarriers_free_at: Cycle,
    /// When the path is free by which data that L1 does not keep enters shared memory. Loads do not compete for it.
    fills_free_at: Cycle,
    bulk: BulkUnit,
}

impl Copies {
    /// Books passes of that path, and gives the cycle of the first.
    fn book_fills(&mut self, passes: u32, now: Cycle) -> Cycle {
        let start = now.max(self.fills_free_at);
        self.fills_free_at = start + passes.into();
        start
    }
}

/// Something to do in a known cycle. Nothing in it depends on the windows, so neither does the order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Due {
    /// This item of the queue of the warp in this slot is done.
    Item(u16, u64),
    /// The transfer with this number is.
    Transfer(u32),
    /// The tensor map at this address, which the warp in this slot asked for, arrives.
    Map(u16, u64),
    /// The bulk unit can go on.
    Unit,
    /// The suspension of the warp in this slot may have lasted its time.
    TimeLimit(u16),
}

#[derive(Clone, Copy)]
enum Fetch {
    /// An item of its warp's queue.
    Item(u64),
    /// A part of the transfer with this number.
    Run(u32, Run),
    /// The tensor map at this address.
    Map(u64),
}

#[derive(Default)]
struct WarpCopies {
    queue: CopyQueue,
    /// Its last test, if it failed that.
    suspension: Option<Suspension>,
    /// The copies and fetches that keep it from retiring.
    in_flight: u32,
    /// The first of each set of staging rows that is free.
    free_rows: Vec<u16>,
}

impl Sm {
    fn copies(&mut self) -> &mut Copies {
        let slots = self.slots.len();
        self.ordering.copies.get_or_insert_with(|| {
            Box::new(Copies {
                warps: (0..slots).map(|_| WarpCopies::default()).collect(),
                ..Copies::default()
            })
        })
    }

    fn copies_of(&mut self, id: SlotId) -> &mut WarpCopies {
        &mut self.copies().warps[id.index()]
    }

    fn schedule(&mut self, cycle: Cycle, due: Due) {
        self.copies().agenda.push(Reverse((cycle, due)));
        self.ordering.set_timer(SlotId { number: COPY_TIMER, ..SlotId::default() }, cycle);
    }

    /// Does the first thing on the agenda.
    pub(super) fn step_copies(&mut self, context: &mut Context<'_>) {
        match self.copies().agenda.pop().map(|Reverse((_, due))| due) {
            Some(Due::Item(slot, item)) => self.finish_item(self.slot_with_number(slot), item, context),
            Some(Due::Transfer(number)) => self.finish_transfer(number, context),
            Some(Due::Map(slot, address)) => self.finish_map(self.slot_with_number(slot), address, context),
            Some(Due::Unit) => self.step_bulk_unit(context),
            Some(Due::TimeLimit(slot)) => self.reach_time_limit(self.slot_with_number(slot), context),
            None => {}
        }
    }

    /// Issues an asynchronous instruction in `lanes`, which are not empty.
    #[inline(never)]
    pub(super) fn issue_async(
        &mut self,
        id: SlotId,
        at @ (kernel, pc, plan): (&Kernel, Pc, &Plan),
        instruction: &AsyncInstruction,
        lanes: LaneMask,
        context: &mut Context<'_>,
    ) -> Result<(), LaneFault> {
        let (slot, now, outbox) = (&mut self.slots[id.index()], context.now, &mut *context.outbox);
        let (actor, events) = (slot.actor, &mut outbox.events);
        let mut announce = |lanes, event| {
            events.push(crate::Event {
                cycle: now,
                actor,
                kind: EventKind::Async { pc, lanes, event: Box::new(event) },
            })
        };
        let effect = Execution {
            instruction,
            lanes,
            warp: &mut slot.warp,
            grid: &kernel.grid,
            block: &mut self.blocks[slot.block].block,
            memory: context.world.memory,
            footprint: &mut outbox.footprint,
            listener: context.world.interests.contains(Interests::SYNC).then_some(&mut announce as _),
        }
        .run()?;
        slot.warp.paths.advance();
        if plan.unit == Unit::Shared {
            self.pass_shared_queue(id, (kernel, plan), (instruction.op, lanes), context);
        }
        let (block, mut rest, mut closed) = (self.slots[id.index()].block, None, now);
        match effect {
            Effect::Copy(copy) => self.start_thread_copy(id, at, instruction.op, copy, context),
            Effect::Commit => self.commit(id, context),
            Effect::Wait(groups) => (rest, closed) = self.wait_for_groups(id, groups),
            Effect::Signalled { ended, remote } => {
                ended.into_iter().for_each(|address| self.end_phase(block, address, pc, context));
                remote.into_iter().for_each(|delivery| self.deliver(id, delivery, context));
            }
            Effect::Deliver(all) => all.into_iter().for_each(|delivery| self.deliver(id, delivery, context)),
            Effect::DeliverAfterCopies(all) => self.deliver_after_copies(id, all, context),
            Effect::Unfinished(test) => rest = self.fail_test(id, (pc, instruction.op), test, context),
            Effect::Sleep(nanoseconds) => rest = self.sleep_at_mbarrier(id, nanoseconds, context),
            Effect::Transfers(all) => {
                all.into_iter().for_each(|one| self.ask_for_transfer(id, pc, one, context));
                rest = self.must_wait_for_room(id, context).then_some(State::Blocked);
            }
            Effect::FetchMap(address) => self.prefetch_map(id, pc, address, context),
            Effect::ForgetMap(address) => self.copies().bulk.forget_map(address),
            Effect::Done if matches!(instruction.op, AsyncOp::Test { .. }) => {
                self.copies_of(id).suspension = None
            }
            Effect::Done => {}
        }

        let mut pipeline = self.pipeline(id, context);
        if plan.unit == Unit::Control {
            pipeline.occupy(plan, 1);
        }
        pipeline.slot.pc = pc.next();
        pipeline.charge(Stall::Wait, now + plan.stall.onwards.into());
        pipeline.charge(Stall::LongScoreboard, closed);
        if instruction.op == AsyncOp::ProxyFence {
            pipeline.charge(Stall::Membar, now + kernel.grid.config.sm.copies.proxy_fence_cycles.into());
        }
        match rest {
            Some(state) => pipeline.suspend(state),
            None => pipeline.prepare(),
        }
        Ok(())
    }

    /// Sends an instruction through shared memory's queue, to the mbarriers or to the bulk unit.
    fn pass_shared_queue(
        &mut self,
        id: SlotId,
        (kernel, plan): (&Kernel, &Plan),
        (op, lanes): (AsyncOp, LaneMask),
        context: &mut Context<'_>,
    ) {
        let (config, now) = (&kernel.grid.config.sm.copies, context.now);
        let mut start = self.data_banks.book(1, now);
        if matches!(op, AsyncOp::Init | AsyncOp::Update { .. } | AsyncOp::Test { .. }) {
            let free_at = &mut self.copies().mbarriers_free_at;
            start = start.max(*free_at);
            let mbarriers = groups(lanes, |lane| context.outbox.footprint.low.0[lane]).count() as u32;
            start = start + ((mbarriers - 1) * config.mbarrier.interval).into();
            *free_at = start + config.mbarrier.interval.into();
        }
        let mut pipeline = self.pipeline(id, context);
        pipeline.counters.other_wavefronts += 1;
        pipeline.core.enqueue_shared(plan, start, now);
        pipeline.hold_operands(plan, start);
        // A test's outcome is there to steer a branch.
        let guard = if matches!(op, AsyncOp::Test { .. }) {
            kernel.grid.config.sm.branch.guard_latency_cycles
        } else {
            0
        };
        let ready = start + (config.mbarrier.latency + guard).into();
        pipeline.slot.scoreboard.hold(plan.dependences.write, Readiness::long(ready));
    }

    /// Hands something from a warp's block to the block that it is for.
    fn deliver(&mut self, id: SlotId, delivery: Delivery, context: &mut Context<'_>) {
        let block = self.slots[id.index()].block;
        if delivery.mbarrier.rank == self.blocks[block].block.rank {
            self.receive_delivery(block, &delivery, context);
        } else {
            self.send_delivery(id, delivery, context);
        }
    }

    /// Takes in what has arrived for one of the SM's blocks.
    pub(super) fn receive_delivery(&mut self, block: u32, delivery: &Delivery, context: &mut Context<'_>) {
        match self.blocks[block].block.receive(delivery) {
            Ok(true) => self.end_phase(block, delivery.mbarrier.address(), delivery.sender.0.pc, context),
            Ok(false) => {}
            Err(fault) => self.fail(*fault, context),
        }
    }

    fn tell_async(
        &self,
        id: SlotId,
        (pc, lanes): (Pc, LaneMask),
        event: AsyncEvent,
        context: &mut Context<'_>,
    ) {
        if context.world.interests.contains(Interests::SYNC) {
            self.tell(id, EventKind::Async { pc, lanes, event: Box::new(event) }, context);
        }
    }

    /// Notes that something of a warp's is on its way, so that the warp stays and its block is not taken to hang.
    fn start_flight(&mut self, id: SlotId) {
        self.copies_of(id).in_flight += 1;
        self.blocks[self.slots[id.index()].block].block.copies_in_flight += 1;
    }

    fn end_flight(&mut self, id: SlotId, context: &mut Context<'_>) {
        self.copies_of(id).in_flight -= 1;
        let slot = &self.slots[id.index()];
        self.blocks[slot.block].block.copies_in_flight -= 1;
        if slot.state == State::Draining {
            self.drain(id, context);
        }
    }

    /// Whether a warp that has exited must stay for its copies. If not, its slot is made ready for the next.
    pub(super) fn stays_for_copies(&mut self, id: SlotId) -> bool {
        let warp = self.copies_of(id);
        if warp.in_flight == 0 {
            *warp = WarpCopies::default();
        }
        warp.in_flight > 0
    }

    fn take_staging_rows(&mut self, id: SlotId) -> u16 {
        self.copies_of(id).free_rows.pop().unwrap_or_else(|| {
            let rows = &mut self.slots[id.index()].warp.rows;
            rows.resize(rows.len() + STAGING_ROWS, Row::default());
            (rows.len() - STAGING_ROWS) as u16
        })
    }

    fn note_fetch(&mut self, access: u32, fetch: Fetch) {
        let fetches = &mut self.copies().fetches;
        fetches.resize(fetches.len().max(access as usize + 1), None);
        fetches[access as usize] = Some(fetch);
    }

    /// Takes over an access whose time has become known, if it is a copy's. Says whether it is.
    #[inline(never)]
    pub(super) fn take_fetched(&mut self, number: u32) -> bool {
        let Some(fetch) = self.copies().fetches.get_mut(number as usize).and_then(Option::take) else {
            return false;
        };
        let access = &self.misses.accesses[number];
        let (id, ready, row) = (access.slot, access.ready, access.op.and_then(|op| op.destination));
        // What the bulk unit asks for does not pass through L1.
        let arrival = ready - self.misses.hit_latency;
        match fetch {
            Fetch::Item(item) => self.schedule(ready, Due::Item(id.number, item)),
            Fetch::Run(transfer, run) => self.take_run(transfer, run, (arrival, row)),
            Fetch::Map(address) => self.schedule(arrival, Due::Map(id.number, address)),
        }
        true
    }
}
