//! A warp's way to its next issue: fetch, the wait for operands, and the account of every cycle on the way.
//!
//! This runs for every instruction, so [`Pipeline`] borrows all that it needs of the SM once.

use isa::Pc;

use super::fetch::Fetch;
use super::scoreboard::Readiness;
use super::{SubCore, Waited};
use crate::observe::counters::{InstructionCounters, SmCounters};
use crate::sm::load_store::data_banks::DataBanks;
use crate::sm::load_store::ordering::Ordering;
use crate::sm::plan::{Plan, Unit};
use crate::sm::{Context, Kernel, Outbox, Slot, SlotId, Sm, State};
use crate::{Cycle, Cycles, Event, EventKind, Interests, Stall};

/// One warp, with the parts of its SM that it goes through.
pub(in crate::sm) struct Pipeline<'a> {
    id: SlotId,
    pub now: Cycle,
    pub kernel: &'a Kernel,
    pub slot: &'a mut Slot,
    pub core: &'a mut SubCore,
    pub data_banks: &'a mut DataBanks,
    pub fetch: &'a mut Fetch,
    pub instructions: &'a mut [InstructionCounters],
    pub counters: &'a mut SmCounters,
    /// Where stalls are told, if a probe wants them.
    stall_events: Option<&'a mut Vec<Event>>,
    /// There if a probe or the scheduler sees when warps wake.
    timers: Option<&'a mut Ordering>,
}

impl Sm {
    #[inline(always)]
    pub(in crate::sm) fn pipeline<'a>(
        &'a mut self,
        id: SlotId,
        context: &'a mut Context<'_>,
    ) -> Pipeline<'a> {
        self.pipeline_if::<true>(id, context)
    }

    /// Unless [`Sm::needs_watching`], this need not be `WATCHED`, and is then compiled without the checks for it.
    #[inline(always)]
    pub(in crate::sm) fn pipeline_if<'a, const WATCHED: bool>(
        &'a mut self,
        id: SlotId,
        context: &'a mut Context<'_>,
    ) -> Pipeline<'a> {
        let stream = if WATCHED { self.slots[id.index()].stream } else { self.stream };
        let Outbox { ledgers, events, .. } = &mut *context.outbox;
        let (kernel, ledger) = (context.world.kernel(stream), &mut ledgers[stream.index()]);
        let tells_stalls = WATCHED && context.world.interests.contains(Interests::STALLS);
        let launch = (kernel, &mut ledger.instructions[..], &mut ledger.sm);
        self.pipeline_of::<WATCHED>(id, context.now, launch, tells_stalls.then_some(events))
    }

    /// Likewise, for a caller that has the launch's plans and counters at hand.
    #[inline(always)]
    pub(super) fn pipeline_of<'a, const WATCHED: bool>(
        &'a mut self,
        id: SlotId,
        now: Cycle,
        (kernel, instructions, counters): (&'a Kernel, &'a mut [InstructionCounters], &'a mut SmCounters),
        stall_events: Option<&'a mut Vec<Event>>,
    ) -> Pipeline<'a> {
        Pipeline {
            id,
            now,
            kernel,
            slot: &mut self.slots[id.index()],
            core: &mut self.cores[id.core()],
            data_banks: &mut self.data_banks,
            fetch: &mut self.fetch,
            instructions,
            counters,
            timers: (stall_events.is_some() || WATCHED && self.has_own_scheduler)
                .then_some(&mut self.ordering),
            stall_events,
        }
    }

    /// Lets a warp go on at `cycle`, having waited for `reason`.
    #[inline(always)]
    pub(in crate::sm) fn resume(
        &mut self,
        id: SlotId,
        cycle: Cycle,
        reason: Stall,
        context: &mut Context<'_>,
    ) {
        let mut pipeline = self.pipeline(id, context);
        pipeline.slot.pc = pipeline.slot.warp.paths.pc;
        pipeline.charge(reason, cycle);
        pipeline.prepare();
        self.reschedule(id.core(), context.now);
    }
}

impl Pipeline<'_> {
    /// Accounts for the warp's time up to `until`, if it has not been yet, as a stall of its next instruction.
    #[inline(always)]
    pub(in crate::sm) fn charge(&mut self, reason: Stall, until: Cycle) {
        self.charge_in_turn([(reason, until - self.slot.since)]);
    }

    #[inline(always)]
    fn charge_in_turn<const N: usize>(&mut self, stalls: [(Stall, Cycles); N]) {
        let (pc, mut start) = (self.slot.pc, self.slot.since);
        let counters = &mut self.instructions[pc.index()].stalls;
        for (reason, length) in stalls {
            counters[reason] += length.0;
            if let Some(events) = &mut self.stall_events
                && length > Cycles(0)
            {
                self.slot.tell(events, self.now, EventKind::Stall { pc, reason, start, length });
            }
            start = start + length;
        }
        self.slot.since = start;
    }

    /// Issues the warp's next instruction, and accounts for its wait since it became ready.
    #[inline(always)]
    pub(super) fn issue(&mut self, plan: &Plan) {
        let Waited { throttled, dispatch_stalled } =
            self.core.dispatch(self.id.warp(), self.slot.pc, plan, self.now);
        let waited = self.now - self.slot.since;
        let throttled = throttled.min(waited);
        let dispatch_stalled = dispatch_stalled.min(Cycles(waited.0 - throttled.0));
        let passed_over = Cycles(waited.0 - throttled.0 - dispatch_stalled.0);
        self.charge_in_turn([
            (plan.throttle, throttled),
            (Stall::NotSelected, passed_over),
            (Stall::DispatchStall, dispatch_stalled),
        ]);
        self.slot.since = self.now.next();
    }

    /// Books an instruction's unit, for `passes` of work if it is queued, and says when its results are ready. An
    /// instruction whose guard no lane passes takes the same time.
    #[inline(always)]
    pub(in crate::sm) fn occupy(&mut self, plan: &Plan, passes: u32) {
        if !plan.unit.is_queued() {
            return self.core.occupy(plan, self.now);
        }
        let mut start = self.now;
        if plan.uses_data_banks {
            start = self.data_banks.book(1, self.now);
            self.counters.other_wavefronts += 1;
        }
        match plan.unit {
            Unit::Shared => self.core.enqueue_shared(plan, start, self.now),
            Unit::Global => self.core.occupy(plan, self.now),
            _ => start = start.max(self.core.enqueue(plan, passes, self.now)),
        }
        self.hold_operands(plan, start);
        if let Some(address) = plan.fixed_load {
            start = start.max(self.fetch.load(&self.kernel.grid, address, self.now, self.counters));
        }
        let ready = start + plan.latency();
        let readiness =
            if plan.unit == Unit::Global { Readiness::long(ready) } else { Readiness::short(ready) };
        self.slot.scoreboard.hold(plan.dependences.write, readiness);
    }

    /// Keeps later instructions from overwriting the operands of a queued one that starts at `start`.
    #[inline(always)]
    pub(in crate::sm) fn hold_operands(&mut self, plan: &Plan, start: Cycle) {
        let read = start + self.kernel.operand_hold;
        self.slot.scoreboard.hold(plan.dependences.read, Readiness::short(read));
    }

    /// Takes the warp out of the running until an event resumes it.
    #[inline(always)]
    pub(in crate::sm) fn suspend(&mut self, state: State) {
        self.slot.state = state;
        if self.timers.is_some() {
            self.core.long_stalled.0 |= 1 << self.id.warp().0;
        }
    }

    /// Moves on to the instruction after the one that has issued.
    #[inline(always)]
    pub(in crate::sm) fn go_on(&mut self, plan: &Plan) {
        self.slot.pc = self.slot.pc.next();
        self.charge_in_turn([(Stall::Wait, (plan.stall.onwards - 1).into())]);
        self.prepare();
    }

    /// Fetches the warp's next instruction, and has it wait for its operands.
    #[inline(always)]
    pub(in crate::sm) fn prepare(&mut self) {
        if !self.fetch.is_at_hand(self.kernel.grid.id, self.slot.pc) {
            let [instruction, operand] =
                fetch(self.fetch, self.counters, (self.kernel, self.slot.pc), self.now, self.slot.since);
            self.charge(Stall::NoInstruction, instruction);
            self.charge(Stall::ImcMiss, operand);
        }
        self.await_operands();
    }

    /// Puts the warp in the issue table, unless it is not yet known when its operands come. Says whether it did.
    #[inline(always)]
    pub(in crate::sm) fn await_operands(&mut self) -> bool {
        let plan = &self.kernel.plans[self.slot.pc.index()];
        if plan.dependences.waits.any() {
            let Some(readiness) = self.slot.scoreboard.ready(plan.dependences.waits) else {
                self.suspend(State::AwaitingLoad);
                return false;
            };
            // How early the time of a reply is known depends on the window, so whoever watches must not learn of it.
            if let Some(ordering) = &mut self.timers
                && plan.dependences.may_wait_for_l1
                && readiness.cycle() > self.now
            {
                ordering.set_timer(self.id, readiness.cycle());
                self.suspend(State::AwaitingTimer);
                return false;
            }
            self.charge(readiness.reason(), readiness.cycle());
        }
        self.slot.state = State::Scheduled;
        if self.timers.is_some() {
            self.core.long_stalled.0 &= !(1 << self.id.warp().0);
        }
        self.slot.prefetch_operands(plan);
        self.core.table.wake(self.id.warp(), self.slot.since, plan.unit);
        true
    }
}

/// When an instruction that is asked for `now` is there, and when its constant operand is, for a warp that is `ready`.
#[inline(never)]
fn fetch(
    caches: &mut Fetch,
    counters: &mut SmCounters,
    (kernel, pc): (&Kernel, Pc),
    now: Cycle,
    ready: Cycle,
) -> [Cycle; 2] {
    let grid = &kernel.grid;
    let instruction = caches.instruction(grid, pc, now, counters);
    let constant = kernel.plans[pc.index()].constant;
    let operand =
        constant.map_or(now, |address| caches.operand(grid, address, ready.max(instruction), counters));
    if instruction.max(operand) <= now {
        caches.remember(grid.id, pc);
    }
    [instruction, operand]
}
