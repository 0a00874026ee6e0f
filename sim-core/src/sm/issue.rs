//! A warp's way through the pipeline: fetch, the wait for operands, issue, and what follows each instruction.
//!
//! An instruction takes effect when it issues. Its timing only decides when the warp's later instructions can.

use isa::{LaneMask, Op, Pc, Width};

use super::fetch::INSTRUCTIONS_PER_LINE;
use super::plan::{Plan, Unit, constant_line};
use super::scoreboard::{Forwarding, Readiness};
use super::sub_core::Picked;
use super::{Context, Kernel, SlotId, Sm, State};
use crate::decode::{Action, Decoded, OtherOp};
use crate::fault::LaneFault;
use crate::warp::access::coalesce;
use crate::warp::control::Surroundings;
use crate::warp::paths::Flow;
use crate::{Cycle, Cycles, EventKind, Fault, Interests, Stall};

/// PTX's bound on `nanosleep`.
const MAX_SLEEP_NANOSECONDS: u32 = 1_000_000;

impl Sm {
    /// Lets a sub-core issue, if it can.
    #[inline(always)]
    pub(super) fn step_core(&mut self, core: usize, context: &mut Context<'_>) -> Result<(), Box<Fault>> {
        let now = context.now;
        let Picked { warp, unit, throttled, bank_stalled } = match self.cores[core].pick(now) {
            Ok(picked) => picked,
            Err(next) => {
                self.next_issue[core] = next;
                return Ok(());
            }
        };
        let id = self.slot_at(core, warp);
        let slot = &self.slots[id.index()];
        let (kernel, pc, active) =
            (context.world.kernel(slot.stream), slot.warp.paths.pc, slot.warp.paths.active);
        let (instruction, plan) = (&kernel.grid.code.instructions[pc.index()], &kernel.plans[pc.index()]);
        let enabled = slot.warp.enabled(instruction);

        self.charge(id, unit.throttle(), now.min(slot.since + throttled), context);
        self.charge(id, Stall::NotSelected, now - bank_stalled, context);
        self.charge(id, Stall::DispatchStall, now, context);
        let slot = &mut self.slots[id.index()];
        slot.since = now.next();
        context.outbox.ledgers[slot.stream.index()].instructions[pc.index()].count_issue(active, enabled);
        context.outbox.work += 1;
        if context.world.interests.contains(Interests::ISSUE) {
            self.tell(id, EventKind::Issue { pc, active, enabled }, context);
        }
        self.cores[core].read_operands(warp, pc, plan, now);
        self.execute(id, (kernel, pc, plan), instruction, enabled, context).map_err(|fault| {
            let slot = &self.slots[id.index()];
            slot.warp.fault(&kernel.grid, &self.blocks[slot.block].block, pc, fault)
        })?;
        self.next_issue[core] = self.cores[core].next_try();
        Ok(())
    }

    #[inline(always)]
    fn execute(
        &mut self,
        id: SlotId,
        at @ (kernel, _, plan): (&Kernel, Pc, &Plan),
        instruction: &Decoded,
        enabled: LaneMask,
        context: &mut Context<'_>,
    ) -> Result<(), LaneFault> {
        match &instruction.action {
            _ if enabled.is_empty() => {
                let busy = if plan.unit.is_queued() { 1 } else { plan.interval };
                self.cores[id.core()].close(plan.unit, context.now + busy.into(), context.now);
            }
            Action::Compute(routine) => {
                self.slots[id.index()].warp.compute(&kernel.grid, instruction, routine, enabled);
                self.occupy(id, plan, context);
            }
            Action::Memory(op) => self.issue_access(id, at, op, enabled, context)?,
            Action::Other(other) => return self.control(id, at, (instruction, other), enabled, context),
        }
        self.slots[id.index()].warp.paths.advance();
        if plan.gap > 1 {
            self.charge(id, Stall::Wait, context.now + plan.gap.into(), context);
        }
        self.fetch(id, kernel, context);
        Ok(())
    }

    /// Books an instruction's unit, and marks when its results are ready.
    #[inline(always)]
    fn occupy(&mut self, id: SlotId, plan: &Plan, context: &mut Context<'_>) {
        let now = context.now;
        let (start, reason) = match plan.unit {
            Unit::Special | Unit::Constant => {
                (self.cores[id.core()].enqueue(plan, 1, now), Stall::ShortScoreboard)
            }
            Unit::Shared => {
                let (start, _) = self.book_data_banks(1, now);
                self.cores[id.core()].enqueue_shared(plan, start, now);
                context.outbox.ledgers[self.slots[id.index()].stream.index()].sm.other_wavefronts += 1;
                (start, Stall::ShortScoreboard)
            }
            unit => {
                self.cores[id.core()].close(unit, now + plan.interval.into(), now);
                (now, Stall::Wait)
            }
        };
        self.slots[id.index()]
            .scoreboard
            .set(&plan.writes, Readiness::new(start + plan.latency(), reason, plan.needs.forwarding));
    }

    /// Issues an instruction that is neither arithmetic nor a data access.
    fn control(
        &mut self,
        id: SlotId,
        at @ (kernel, pc, plan): (&Kernel, Pc, &Plan),
        (instruction, other): (&Decoded, &OtherOp),
        enabled: LaneMask,
        context: &mut Context<'_>,
    ) -> Result<(), LaneFault> {
        let (grid, now) = (&kernel.grid, context.now);
        // These read registers that the instruction may overwrite.
        match other.op {
            Op::LoadConstant { bank, .. } => self.time_constant_load(id, at, (other, bank), enabled, context),
            Op::Prefetch => self.prefetch(id, at, other, enabled, context),
            _ => self.occupy(id, plan, context),
        }
        let (sm, number) = (self.id, id.number.into());
        let (slot, mut output) = (&mut self.slots[id.index()], Vec::new());
        let (block, memory) = (&self.blocks[slot.block].block, context.world.memory);
        let mut around = Surroundings { grid, block, memory, sm, slot: number, now, output: &mut output };
        let flow = slot.warp.control(other, enabled, enabled | instruction.broadcast, &mut around);
        output.into_iter().for_each(|text| self.tell(id, EventKind::Output(text), context));
        let flow = flow?;

        let (slot, branch) = (&self.slots[id.index()], &grid.config.sm.branch);
        let (stream, issued) = (slot.stream, now + plan.gap.into());
        self.charge(id, Stall::Wait, issued, context);
        let (delay, reason) = match (flow, other.op) {
            (_, Op::Fence(scope)) => return Ok(self.fence(id, Some(scope), context)),
            (_, Op::InvalidateL1) => return Ok(self.fence(id, None, context)),
            (Flow::Barrier(arrival), _) => return Ok(self.arrive(id, arrival, context)),
            (Flow::Exited, _) => return Ok(self.exit(id, context)),
            (Flow::Stuck, _) => return Ok(self.suspend(id, State::Blocked)),
            (_, Op::Sleep) => {
                let asked = self.slots[id.index()].warp.word(other, 0, enabled.first(), grid);
                (
                    grid.config.nanoseconds(asked.min(MAX_SLEEP_NANOSECONDS).into()).as_cycles() as u32,
                    Stall::Sleeping,
                )
            }
            (Flow::Next, _) => (0, Stall::Wait),
            (Flow::Jumped, _) => (branch.taken_cycles, Stall::BranchResolving),
            (Flow::Diverged | Flow::Switched, _) => (branch.switch_cycles, Stall::BranchResolving),
        };
        if flow == Flow::Diverged {
            context.outbox.ledgers[stream.index()].instructions[pc.index()].divergent += 1;
        }
        self.resume(id, issued + delay.into(), reason, context);
        Ok(())
    }

    /// The constant cache serves one address at a time.
    fn time_constant_load(
        &mut self,
        id: SlotId,
        (kernel, _, plan): (&Kernel, Pc, &Plan),
        (other, bank): (&OtherOp, u8),
        mut lanes: LaneMask,
        context: &mut Context<'_>,
    ) {
        let (slot, grid, now) = (&mut self.slots[id.index()], &kernel.grid, context.now);
        let counters = &mut context.outbox.ledgers[slot.stream.index()].sm;
        let mut fetch =
            |offset| self.constants.fetch(grid.id, constant_line(&grid.config, bank, offset), now, counters);
        let (mut passes, mut filled) = (0, now);
        if other.address.per_lane.is_none() {
            (passes, filled) = (1, fetch(slot.warp.uniform_address(&other.address) as u32));
        } else {
            let offsets = slot.warp.constant_offsets(other).0;
            while !lanes.is_empty() {
                let offset = offsets[lanes.first()];
                (passes, filled) = (passes + 1, filled.max(fetch(offset)));
                lanes &= LaneMask::from_fn(|lane| offsets[lane] != offset);
            }
        }
        let ready = self.cores[id.core()].enqueue(plan, passes, now).max(filled) + plan.latency();
        slot.scoreboard.set(&plan.writes, Readiness::new(ready, Stall::ShortScoreboard, Forwarding::None));
    }

    fn prefetch(
        &mut self,
        id: SlotId,
        (kernel, pc, plan): (&Kernel, Pc, &Plan),
        other: &OtherOp,
        lanes: LaneMask,
        context: &mut Context<'_>,
    ) {
        let (footprint, now) = (&mut context.outbox.footprint, context.now);
        self.slots[id.index()].warp.addresses(&other.address, footprint);
        footprint.global = lanes;
        footprint.lines.clear();
        coalesce(footprint, Width::U8);
        footprint.lines.retain(|access| context.world.memory.mapped_from(access.line) > 0);
        if footprint.lines.is_empty() {
            return self.occupy(id, plan, context);
        }
        let passes = (footprint.lines.len() as u32).div_ceil(kernel.grid.config.sm.l1.tags_per_cycle);
        let (start, _) = self.book_data_banks(passes, now);
        self.cores[id.core()].enqueue_global(plan, now);
        self.enqueue_for_l1(id, (kernel, pc), None, (start, passes), context);
    }

    /// Lets a warp go on at `cycle`, having waited for `reason`.
    pub(super) fn resume(&mut self, id: SlotId, cycle: Cycle, reason: Stall, context: &mut Context<'_>) {
        self.charge(id, reason, cycle, context);
        self.fetch(id, context.world.kernel(self.slots[id.index()].stream), context);
    }

    /// Takes a warp out of the running until an event resumes it.
    #[inline(always)]
    pub(super) fn suspend(&mut self, id: SlotId, state: State) {
        self.slots[id.index()].state = state;
        self.cores[id.core()].long_stalled.0 |= 1 << id.warp().0;
    }

    /// Fetches the warp's next instruction, and has it wait for its operands.
    #[inline(always)]
    fn fetch(&mut self, id: SlotId, kernel: &Kernel, context: &mut Context<'_>) {
        let slot = &mut self.slots[id.index()];
        let line = slot.warp.paths.pc.0 / INSTRUCTIONS_PER_LINE;
        if std::mem::replace(&mut slot.fetched_line, line) != line {
            let (l0, counters) = (
                &mut self.cores[id.core()].instructions,
                &mut context.outbox.ledgers[slot.stream.index()].sm,
            );
            let ready = self.instructions.fetch(l0, kernel.grid.id, line, slot.since, counters);
            self.charge(id, Stall::NoInstruction, ready, context);
        }
        self.await_operands(id, kernel, context);
    }

    /// Puts a warp to sleep until its next instruction is ready, or until a load that it needs has come.
    #[inline(always)]
    pub(super) fn await_operands(&mut self, id: SlotId, kernel: &Kernel, context: &mut Context<'_>) {
        let slot = &self.slots[id.index()];
        let plan = &kernel.plans[slot.warp.paths.pc.index()];
        let readiness = slot.scoreboard.ready(&plan.needs, self.bypass);
        if readiness.cycle() >= Cycle::NEVER {
            return self.suspend(id, State::AwaitingLoad);
        }
        self.charge(id, readiness.reason(), readiness.cycle(), context);
        if let Some(line) = plan.constant_line {
            let slot = &self.slots[id.index()];
            let counters = &mut context.outbox.ledgers[slot.stream.index()].sm;
            let ready = self.constants.fetch(kernel.grid.id, line, slot.since, counters);
            self.charge(id, Stall::ImcMiss, ready, context);
        }
        let (slot, core) = (&mut self.slots[id.index()], &mut self.cores[id.core()]);
        slot.state = State::Scheduled;
        core.long_stalled.0 &= !(1 << id.warp().0);
        let first_chance = core.wake_at(id.warp(), slot.since, plan.unit);
        self.try_issue_at(id.core(), first_chance);
    }

    /// Accounts for a warp's time up to `until`, if it has not been yet, as a stall of its next instruction.
    #[inline(always)]
    pub(super) fn charge(&mut self, id: SlotId, reason: Stall, until: Cycle, context: &mut Context<'_>) {
        let slot = &mut self.slots[id.index()];
        let (pc, start, length) = (slot.warp.paths.pc, slot.since, until - slot.since);
        slot.since = start + length;
        context.outbox.ledgers[slot.stream.index()].instructions[pc.index()].stalls[reason] += length.0;
        if context.world.interests.contains(Interests::STALLS) && length > Cycles(0) {
            self.tell(id, EventKind::Stall { pc, reason, start, length }, context);
        }
    }
}
