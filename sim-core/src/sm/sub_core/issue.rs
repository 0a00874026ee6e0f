//! Issue: what each kind of instruction does to the pipeline.
//!
//! Arithmetic takes the same time whatever its operands, so issuing it only moves the clock. It is executed later, a
//! run at a time, when its warp comes to an instruction that needs the values. The host then has one warp's registers
//! at hand, and can predict what comes next. Every other instruction takes effect when it issues.

use isa::{LaneMask, Location, MatrixOp, Op, Pc, Width};

use super::fetch::ConstantAddress;
use super::pipeline::Pipeline;
use super::scoreboard::Readiness;
use crate::execute::block::is_for_warp_group;
use crate::execute::decode::{Action, Decoded, OtherOp};
use crate::execute::warp::access::coalesce;
use crate::execute::warp::control::Surroundings;
use crate::execute::warp::paths::Flow;
use crate::fault::LaneFault;
use crate::sm::plan::{Class, Plan};
use crate::sm::{Context, Kernel, Ledger, SlotId, Sm, State};
use crate::{Cycle, EventKind, Fault, Interests, Stall};

/// PTX's bound on `nanosleep`.
const MAX_SLEEP_NANOSECONDS: u32 = 1_000_000;

impl Sm {
    /// Issues instructions before `limit`, up to the first that must be executed at once.
    #[inline(always)]
    pub(in crate::sm) fn issue_watched(&mut self, limit: Cycle, context: &mut Context<'_>) -> Option<SlotId> {
        let is_announced = context.world.interests.intersects(Interests::AT_ISSUE);
        loop {
            let (now, core) = self.agenda.first();
            if now >= limit.min(self.ordering.next_timer) {
                return None;
            }
            context.now = now;
            let next = match self.cores[core].pick(now) {
                Ok(warp) => {
                    let id = self.slot_at(core, warp);
                    let Some(next) = self.pipeline(id, context).issue_next(is_announced) else {
                        return Some(id);
                    };
                    next
                }
                Err(next) => next,
            };
            self.agenda.set(core, next);
        }
    }

    /// Likewise for one launch, a greedy scheduler and no probe. Gives the cycle too.
    #[inline(always)]
    pub(in crate::sm) fn issue_alone(
        &mut self,
        limit: Cycle,
        kernel: &Kernel,
        ledger: &mut Ledger,
    ) -> Option<(SlotId, Cycle)> {
        let instructions = &mut ledger.instructions[..kernel.plans.len()];
        let (mut now, mut core) = self.agenda.first();
        while now < limit {
            self.agenda.set(core, Cycle::NEVER);
            let other = self.agenda.first();
            let id = self.slot_at(core, self.cores[core].table.favourite());
            let mut pipeline =
                self.pipeline_of::<false>(id, now, (kernel, instructions, &mut ledger.sm), None);
            let Some(next) = pipeline.issue_next(false) else { return Some((id, now)) };
            self.agenda.set(core, next);
            // Mostly another sub-core is next whatever this one did, and the host can start on it early.
            (now, core) =
                if other < (now.next(), core) { other } else { std::hint::black_box(&self.agenda).first() };
        }
        None
    }

    /// Executes the instruction that a warp has just issued.
    #[inline(always)]
    pub(in crate::sm) fn finish_issue<const WATCHED: bool>(
        &mut self,
        id: SlotId,
        context: &mut Context<'_>,
    ) -> Result<(), Box<Fault>> {
        let slot = &self.slots[id.index()];
        let (kernel, pc) = (context.world.kernel(slot.stream), slot.pc);
        self.execute::<WATCHED>(id, (kernel, pc, &kernel.plans[pc.index()]), context).map_err(|fault| {
            let slot = &self.slots[id.index()];
            slot.warp.fault(&kernel.grid, &self.blocks[slot.block].block, pc, *fault)
        })?;
        self.reschedule(id.core(), context.now);
        Ok(())
    }

    /// Executes what a warp has issued and not yet executed.
    #[inline(always)]
    pub(in crate::sm) fn catch_up(&mut self, id: SlotId, context: &mut Context<'_>) {
        let (slot, world) = (&mut self.slots[id.index()], context.world);
        let (grid, warp) = (&world.kernel(slot.stream).grid, &mut slot.warp);
        let (run, active) = (warp.paths.pc.index()..slot.pc.index(), warp.paths.active);
        context.outbox.work += run.len() as u64 + 1;
        let counters = &mut context.outbox.ledgers[slot.stream.index()].instructions[run.clone()];
        for (instruction, counters) in grid.code.instructions[run].iter().zip(counters) {
            let enabled = warp.enabled(instruction);
            counters.count_issue(active, enabled);
            match &instruction.action {
                _ if enabled.is_empty() => {}
                Action::Compute(routine) => warp.compute(grid, instruction, routine, enabled),
                Action::Other(other) => {
                    let (block, output) = (&self.blocks[slot.block].block, &mut Vec::new());
                    let (sm, slot, now) = (self.id, id.number.into(), context.now);
                    let mut around = Surroundings {
                        grid,
                        block,
                        memory: world.memory,
                        sm,
                        slot,
                        now,
                        is_settled: false,
                        output,
                    };
                    // Only what cannot fault or branch is put off.
                    let _ = warp.control(other, enabled, enabled | instruction.broadcast, &mut around);
                }
                Action::Memory(_) | Action::Async(_) => {}
            }
        }
        warp.paths.pc = slot.pc;
    }

    /// Issues an instruction and executes it at once.
    #[inline(always)]
    fn execute<const WATCHED: bool>(
        &mut self,
        id: SlotId,
        at @ (kernel, pc, plan): (&Kernel, Pc, &Plan),
        context: &mut Context<'_>,
    ) -> Result<(), LaneFault> {
        self.catch_up(id, context);
        let (slot, instruction) = (&mut self.slots[id.index()], &kernel.grid.code.instructions[pc.index()]);
        let (active, enabled) = (slot.warp.paths.active, slot.warp.enabled(instruction));
        context.outbox.ledgers[slot.stream.index()].instructions[pc.index()].count_issue(active, enabled);
        if WATCHED && context.world.interests.intersects(Interests::AT_ISSUE) {
            let tell = &mut |kind| slot.tell(&mut context.outbox.events, context.now, kind);
            slot.warp.announce(&kernel.grid, context.world.interests, enabled, tell);
        }
        let mut passes = 1;
        match &instruction.action {
            _ if enabled.is_empty() => {}
            Action::Memory(op) => return self.issue_access::<WATCHED>(id, at, op, enabled, context),
            Action::Async(instruction) => return self.issue_async(id, at, instruction, enabled, context),
            Action::Other(other) => {
                return self.control::<WATCHED>(id, at, (instruction, other), enabled, context);
            }
            Action::Compute(routine) => {
                slot.warp.compute(&kernel.grid, instruction, routine, enabled);
                if plan.is_match {
                    passes = match_passes(kernel, pc, &slot.warp.rows, enabled);
                }
            }
        }
        slot.warp.paths.advance();
        let mut pipeline = self.pipeline_if::<WATCHED>(id, context);
        pipeline.occupy(plan, passes);
        pipeline.go_on(plan);
        Ok(())
    }

    /// Issues an instruction that is neither arithmetic nor a data access.
    #[inline(always)]
    fn control<const WATCHED: bool>(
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
            Op::LoadConstant { bank, .. } => {
                self.pipeline_if::<WATCHED>(id, context).load_constant(plan, other, bank, enabled)
            }
            Op::Matrix(MatrixOp::MultiplyInGroup(product, options)) => {
                self.queue_product(id, (kernel, plan), (product, options), context)
            }
            Op::Prefetch => self.prefetch(id, at, other, enabled, context),
            _ => self.pipeline_if::<WATCHED>(id, context).occupy(plan, 1),
        }
        let (slot, mut output) = (&mut self.slots[id.index()], Vec::new());
        let (block, memory) = (&self.blocks[slot.block].block, context.world.memory);
        let mut around = Surroundings {
            grid,
            block,
            memory,
            sm: self.id,
            slot: id.number.into(),
            now,
            is_settled: slot.is_settled(now),
            output: &mut output,
        };
        let flow = slot.warp.control(other, enabled, enabled | instruction.broadcast, &mut around);
        for text in output {
            slot.tell(&mut context.outbox.events, now, EventKind::Output(text));
        }
        let flow = flow?;
        slot.pc = slot.warp.paths.pc;

        let (mut pipeline, config) = (self.pipeline_if::<WATCHED>(id, context), &grid.config.sm);
        let stall = match flow {
            Flow::Next | Flow::Barrier(_) => plan.stall.onwards,
            _ => plan.stall.elsewhere.max(config.pipes.control.latency),
        };
        let issued = now + stall.into();
        pipeline.charge(Stall::Wait, issued);
        match (flow, other.op) {
            (Flow::Barrier(arrival), _) if is_for_warp_group(arrival.number) => {
                self.commit_products(id, arrival, context)
            }
            (Flow::Barrier(arrival), _) => self.arrive(id, arrival, context),
            (Flow::Exited, _) => self.exit(id, context),
            (Flow::Stuck, _) => pipeline.suspend(State::Blocked),
            (_, Op::Fence(scope)) => self.fence(id, Some(scope), context),
            (_, Op::Matrix(MatrixOp::Wait)) => self.await_products(id, (kernel, other), enabled, context),
            (_, Op::InvalidateL1) => self.fence(id, None, context),
            _ => {
                let branch = &config.branch;
                let (delay, reason) = match (flow, other.op) {
                    (_, Op::Sleep) => {
                        let asked = pipeline.slot.warp.word(other, 0, enabled.first(), grid);
                        let time = grid.config.nanoseconds(asked.min(MAX_SLEEP_NANOSECONDS).into());
                        (time.as_cycles() as u32, Stall::Sleeping)
                    }
                    (Flow::Diverged | Flow::Switched, _) => (branch.switch_cycles, Stall::BranchResolving),
                    (_, Op::BranchIndirect(_)) => (branch.indirect_cycles, Stall::BranchResolving),
                    // These two may change the running lanes, so the warp fetches afresh even when it goes straight on.
                    (Flow::Jumped, _) | (_, Op::Converge | Op::Exit) => {
                        (branch.taken_cycles, Stall::BranchResolving)
                    }
                    _ => (0, Stall::Wait),
                };
                pipeline.instructions[pc.index()].divergent += u64::from(flow == Flow::Diverged);
                pipeline.charge(reason, issued + delay.into());
                pipeline.prepare();
            }
        }
        Ok(())
    }

    #[cold]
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
            return self.pipeline(id, context).occupy(plan, 1);
        }
        let passes = (footprint.lines.len() as u32).div_ceil(kernel.grid.config.sm.l1.tags_per_cycle);
        let start = self.data_banks.book(passes, now);
        self.cores[id.core()].enqueue_global(plan, now);
        self.enqueue_for_l1(id, (kernel, pc), None, (start, passes), context);
    }
}

/// A `match` takes a pass for each distinct value, and each has its own set of lanes as the result.
#[cold]
fn match_passes(kernel: &Kernel, pc: Pc, rows: &[isa::Row], lanes: LaneMask) -> u32 {
    let result =
        kernel.grid.kernel().code[pc.index()].writes().next().map(|to| kernel.grid.code.layout.locate(to));
    let Some(Location::Row(row)) = result else { return 1 };
    let leaders = lanes.lanes().filter(|&lane| rows[row as usize].0[lane].trailing_zeros() as usize == lane);
    leaders.count().max(1) as u32
}

impl Pipeline<'_> {
    /// Issues the warp's next instruction. Gives the sub-core's next cycle, unless the instruction must be executed first.
    #[inline(always)]
    fn issue_next(&mut self, is_announced: bool) -> Option<Cycle> {
        let plan = &self.kernel.plans[self.slot.pc.index()];
        self.issue(plan);
        match plan.class {
            _ if is_announced => return None,
            Class::Dynamic => return None,
            Class::Fixed => self.core.occupy(plan, self.now),
            Class::Queued => self.occupy(plan, 1),
        }
        self.go_on(plan);
        Some(self.core.next_issue())
    }

    /// The constant cache serves one address at a time.
    #[inline(always)]
    fn load_constant(&mut self, plan: &Plan, other: &OtherOp, bank: u8, mut lanes: LaneMask) {
        let (grid, now, warp) = (&self.kernel.grid, self.now, &self.slot.warp);
        let mut fetch =
            |offset| self.fetch.load(grid, ConstantAddress::new(bank, offset), now, self.counters);
        let (mut passes, mut filled) = (0, now);
        if other.address.per_lane.is_none() {
            (passes, filled) = (1, fetch(warp.uniform_address(&other.address) as u32));
        } else {
            let offsets = warp.constant_offsets(other).0;
            while !lanes.is_empty() {
                let offset = offsets[lanes.first()];
                (passes, filled) = (passes + 1, filled.max(fetch(offset)));
                lanes &= LaneMask::from_fn(|lane| offsets[lane] != offset);
            }
        }
        let ready = self.core.enqueue(plan, passes, now).max(filled) + plan.latency();
        self.slot.scoreboard.hold(plan.dependences.write, Readiness::short(ready));
    }
}
