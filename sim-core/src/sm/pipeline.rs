//! A warp's way to its next issue: fetch, the wait for operands, and the account of every cycle on the way.
//!
//! This runs for every instruction, so [`Pipeline`] borrows all that it needs of the SM once.

use isa::{LaneMask, Pc};

use super::fetch::{ConstantCache, INSTRUCTIONS_PER_LINE, InstructionFetch};
use super::plan::{Plan, Unit};
use super::scoreboard::{Bypass, Entry, Forwarding, Readiness};
use super::sub_core::{Picked, SubCore};
use super::{Context, Kernel, Slot, SlotId, Sm, State};
use crate::counters::{InstructionCounters, SmCounters};
use crate::{Config, Cycle, Cycles, Event, EventKind, Interests, Stall};

/// What the sub-cores of an SM share.
pub(super) struct Common {
    bypass: Bypass,
    pub data_banks: DataBanks,
    instructions: InstructionFetch,
    pub constants: ConstantCache,
}

/// The schedule of the banks of L1 and shared memory, which serve instructions in order of issue.
#[derive(Default)]
pub(super) struct DataBanks {
    free_at: Cycle,
}

impl DataBanks {
    /// Books passes, and gives the cycle of the first.
    #[inline(always)]
    pub(super) fn book(&mut self, passes: u32, now: Cycle) -> Cycle {
        let start = now.max(self.free_at);
        self.free_at = start + passes.into();
        start
    }
}

impl Common {
    pub(super) fn new(config: &Config) -> Self {
        let (sm, pipes) = (&config.sm, &config.sm.pipes);
        let guard =
            sm.branch.guard_latency_cycles.saturating_sub(pipes.alu.latency + pipes.forwarding_cycles);
        Self {
            bypass: Bypass { forwarding: pipes.forwarding_cycles.into(), guard: guard.into() },
            data_banks: DataBanks::default(),
            instructions: InstructionFetch::new(&sm.instruction_cache),
            constants: ConstantCache::new(&sm.constant_cache),
        }
    }
}

/// One warp, with the parts of its SM that it goes through.
pub(super) struct Pipeline<'a> {
    id: SlotId,
    pub now: Cycle,
    pub kernel: &'a Kernel,
    pub slot: &'a mut Slot,
    pub core: &'a mut SubCore,
    pub common: &'a mut Common,
    pub instructions: &'a mut [InstructionCounters],
    pub counters: &'a mut SmCounters,
    next_issue: &'a mut Cycle,
    interests: Interests,
    events: &'a mut Vec<Event>,
}

impl Sm {
    #[inline(always)]
    pub(super) fn pipeline<'a>(&'a mut self, id: SlotId, context: &'a mut Context<'_>) -> Pipeline<'a> {
        let slot = &mut self.slots[id.index()];
        let ledger = &mut context.outbox.ledgers[slot.stream.index()];
        Pipeline {
            id,
            now: context.now,
            kernel: context.world.kernel(slot.stream),
            slot,
            core: &mut self.cores[id.core()],
            common: &mut self.common,
            instructions: &mut ledger.instructions,
            counters: &mut ledger.sm,
            next_issue: &mut self.next_issue[id.core()],
            interests: context.world.interests,
            events: &mut context.outbox.events,
        }
    }

    /// Lets a warp go on at `cycle`, having waited for `reason`.
    pub(super) fn resume(&mut self, id: SlotId, cycle: Cycle, reason: Stall, context: &mut Context<'_>) {
        let mut pipeline = self.pipeline(id, context);
        pipeline.charge(reason, cycle);
        pipeline.fetch();
    }
}

impl Pipeline<'_> {
    /// Accounts for the warp's time up to `until`, if it has not been yet, as a stall of its next instruction.
    #[inline(always)]
    pub(super) fn charge(&mut self, reason: Stall, until: Cycle) {
        self.charge_in_turn(self.slot.warp.paths.pc, [(reason, until)]);
    }

    #[inline(always)]
    fn charge_in_turn<const N: usize>(&mut self, pc: Pc, stalls: [(Stall, Cycle); N]) {
        let (counters, mut start) = (&mut self.instructions[pc.index()].stalls, self.slot.since);
        for (reason, until) in stalls {
            let length = until - start;
            counters[reason] += length.0;
            if self.interests.contains(Interests::STALLS) && length > Cycles(0) {
                self.slot.tell(self.events, self.now, EventKind::Stall { pc, reason, start, length });
            }
            start = start + length;
        }
        self.slot.since = start;
    }

    /// Accounts for a picked warp's wait since it became ready, and for its issue.
    #[inline(always)]
    pub(super) fn issue(&mut self, picked: &Picked, pc: Pc, plan: &Plan, enabled: LaneMask) {
        let (now, active) = (self.now, self.slot.warp.paths.active);
        let throttle = (plan.throttle, now.min(self.slot.since + picked.throttled));
        self.charge_in_turn(
            pc,
            [throttle, (Stall::NotSelected, now - picked.bank_stalled), (Stall::DispatchStall, now)],
        );
        self.slot.since = now.next();
        self.instructions[pc.index()].count_issue(active, enabled);
        if self.interests.intersects(Interests::AT_ISSUE) {
            let tell = &mut |kind| self.slot.tell(self.events, now, kind);
            self.slot.warp.announce(&self.kernel.grid, self.interests, enabled, tell);
        }
        self.core.read_operands(picked.warp, pc, plan, now);
        *self.next_issue = self.core.next_try();
    }

    /// Books an instruction's unit, and marks when its results are ready. An instruction whose guard no lane passes
    /// takes the same time.
    #[inline(always)]
    pub(super) fn occupy(&mut self, plan: &Plan) {
        let (start, reason) = if plan.unit.is_queued() {
            self.enqueue(plan)
        } else {
            self.core.close(plan.unit, self.now + plan.interval.into(), self.now);
            if plan.also_takes_fp32 {
                self.core.close(Unit::Fp32, self.now + plan.interval.into(), self.now);
            }
            (self.now, Stall::Wait)
        };
        self.slot
            .scoreboard
            .set(&plan.writes, Readiness::new(start + plan.latency(), reason, plan.needs.forwarding));
    }

    #[inline(always)]
    fn enqueue(&mut self, plan: &Plan) -> (Cycle, Stall) {
        let mut start = self.now;
        if plan.uses_data_banks {
            start = self.common.data_banks.book(1, self.now);
            self.counters.other_wavefronts += 1;
        }
        match plan.unit {
            Unit::Shared => self.core.enqueue_shared(plan, start, self.now),
            Unit::Global => self.core.close(plan.unit, self.now + plan.interval.into(), self.now),
            _ => start = start.max(self.core.enqueue(plan, 1, self.now)),
        }
        self.hold_operands(plan, start);
        (start, if plan.unit == Unit::Global { Stall::LongScoreboard } else { Stall::ShortScoreboard })
    }

    /// Keeps later instructions from overwriting the operands of a queued one that starts at `start`.
    #[inline(always)]
    pub(super) fn hold_operands(&mut self, plan: &Plan, start: Cycle) {
        if plan.holds_operands {
            let read = start + self.kernel.grid.config.sm.load_store.operand_hold_cycles.into();
            self.slot
                .scoreboard
                .set(&[Entry::OPERANDS_READ], Readiness::new(read, Stall::ShortScoreboard, Forwarding::None));
        }
    }

    /// Takes the warp out of the running until an event resumes it.
    #[inline(always)]
    pub(super) fn suspend(&mut self, state: State) {
        self.slot.state = state;
        self.core.long_stalled.0 |= 1 << self.id.warp().0;
    }

    /// Fetches the warp's next instruction, and has it wait for its operands.
    #[inline(always)]
    pub(super) fn fetch(&mut self) {
        let line = self.slot.warp.paths.pc.0 / INSTRUCTIONS_PER_LINE;
        if std::mem::replace(&mut self.slot.fetched_line, line) != line {
            let (l0, launch) = (&mut self.core.instructions, self.kernel.grid.id);
            let ready = self.common.instructions.fetch(l0, launch, line, self.slot.since, self.counters);
            self.charge(Stall::NoInstruction, ready);
        }
        self.await_operands();
    }

    /// Puts the warp to sleep until its next instruction is ready, or until a load that it needs has come.
    #[inline(always)]
    pub(super) fn await_operands(&mut self) {
        let pc = self.slot.warp.paths.pc;
        let plan = &self.kernel.plans[pc.index()];
        let readiness = self.slot.scoreboard.ready(&plan.needs, self.common.bypass);
        if readiness.cycle() >= Cycle::NEVER {
            return self.suspend(State::AwaitingLoad);
        }
        self.slot.prefetch_operands(plan);
        self.charge_in_turn(pc, [(readiness.reason(), readiness.cycle())]);
        if let Some(line) = plan.constant_line {
            let ready =
                self.common.constants.fetch(self.kernel.grid.id, line, self.slot.since, self.counters);
            self.charge_in_turn(pc, [(Stall::ImcMiss, ready)]);
        }
        self.slot.state = State::Scheduled;
        let first_chance = self.core.wake_at(self.id.warp(), self.slot.since, plan.unit);
        *self.next_issue = first_chance.min(*self.next_issue);
    }
}
