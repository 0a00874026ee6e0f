//! Issue: what each kind of instruction does to the pipeline.
//!
//! An instruction takes effect when it issues. Its timing only decides when the warp's later instructions can.

use isa::{LaneMask, Op, Pc, Width};

use super::pipeline::Pipeline;
use super::plan::{Plan, constant_line};
use super::scoreboard::{Forwarding, Readiness};
use super::{Context, Kernel, SlotId, Sm, State};
use crate::decode::{Action, Decoded, OtherOp};
use crate::fault::LaneFault;
use crate::warp::access::coalesce;
use crate::warp::control::Surroundings;
use crate::warp::paths::Flow;
use crate::{EventKind, Fault, Stall};

/// PTX's bound on `nanosleep`.
const MAX_SLEEP_NANOSECONDS: u32 = 1_000_000;

impl Sm {
    /// Lets a sub-core issue, if it can.
    #[inline(always)]
    pub(super) fn step_core(&mut self, core: usize, context: &mut Context<'_>) -> Result<(), Box<Fault>> {
        let picked = match self.cores[core].pick(context.now) {
            Ok(picked) => picked,
            Err(next) => {
                self.next_issue[core] = next;
                return Ok(());
            }
        };
        context.outbox.work += 1;
        let (id, world) = (self.slot_at(core, picked.warp), context.world);
        let mut pipeline = self.pipeline(id, context);
        let (kernel, pc) = (world.kernel(pipeline.slot.stream), pipeline.slot.warp.paths.pc);
        let (instruction, plan) = (&kernel.grid.code.instructions[pc.index()], &kernel.plans[pc.index()]);
        let enabled = pipeline.slot.warp.enabled(instruction);
        pipeline.issue(&picked, pc, plan, enabled);

        let outcome = match &instruction.action {
            Action::Memory(op) if !enabled.is_empty() => {
                self.issue_access(id, (kernel, pc, plan), op, enabled, context)
            }
            Action::Other(other) if !enabled.is_empty() => {
                self.control(id, (kernel, pc, plan), (instruction, other), enabled, context)
            }
            action => {
                if let Action::Compute(routine) = action
                    && !enabled.is_empty()
                {
                    pipeline.slot.warp.compute(&kernel.grid, instruction, routine, enabled);
                }
                pipeline.occupy(plan);
                pipeline.slot.warp.paths.advance();
                if plan.gap > 1 {
                    pipeline.charge(Stall::Wait, pipeline.now + plan.gap.into());
                }
                pipeline.fetch();
                Ok(())
            }
        };
        outcome.map_err(|fault| {
            let slot = &self.slots[id.index()];
            slot.warp.fault(&kernel.grid, &self.blocks[slot.block].block, pc, *fault)
        })
    }

    /// Issues an instruction that is neither arithmetic nor a data access.
    #[inline(always)]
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
            Op::LoadConstant { bank, .. } => {
                self.pipeline(id, context).load_constant(plan, other, bank, enabled)
            }
            Op::Prefetch => self.prefetch(id, at, other, enabled, context),
            _ => self.pipeline(id, context).occupy(plan),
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
            is_settled: slot.accesses == 0,
            output: &mut output,
        };
        let flow = slot.warp.control(other, enabled, enabled | instruction.broadcast, &mut around);
        for text in output {
            slot.tell(&mut context.outbox.events, now, EventKind::Output(text));
        }
        let flow = flow?;

        let (mut pipeline, branch, issued) =
            (self.pipeline(id, context), &grid.config.sm.branch, now + plan.gap.into());
        pipeline.charge(Stall::Wait, issued);
        match (flow, other.op) {
            (Flow::Barrier(arrival), _) => self.arrive(id, arrival, context),
            (Flow::Exited, _) => self.exit(id, context),
            (Flow::Stuck, _) => pipeline.suspend(State::Blocked),
            (_, Op::Fence(scope)) => self.fence(id, Some(scope), context),
            (_, Op::InvalidateL1) => self.fence(id, None, context),
            _ => {
                let (delay, reason) = match (flow, other.op) {
                    (_, Op::Sleep) => {
                        let asked = pipeline
                            .slot
                            .warp
                            .word(other, 0, enabled.first(), grid)
                            .min(MAX_SLEEP_NANOSECONDS);
                        (grid.config.nanoseconds(asked.into()).as_cycles() as u32, Stall::Sleeping)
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
                pipeline.fetch();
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
            return self.pipeline(id, context).occupy(plan);
        }
        let passes = (footprint.lines.len() as u32).div_ceil(kernel.grid.config.sm.l1.tags_per_cycle);
        let start = self.common.data_banks.book(passes, now);
        self.cores[id.core()].enqueue_global(plan, now);
        self.enqueue_for_l1(id, (kernel, pc), None, (start, passes), context);
    }
}

impl Pipeline<'_> {
    /// The constant cache serves one address at a time.
    #[inline(always)]
    fn load_constant(&mut self, plan: &Plan, other: &OtherOp, bank: u8, mut lanes: LaneMask) {
        let (grid, now, warp) = (&self.kernel.grid, self.now, &self.slot.warp);
        let mut fetch = |offset| {
            self.common.constants.fetch(
                grid.id,
                constant_line(&grid.config, bank, offset),
                now,
                self.counters,
            )
        };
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
        self.slot
            .scoreboard
            .set(&plan.writes, Readiness::new(ready, Stall::ShortScoreboard, Forwarding::None));
    }
}
