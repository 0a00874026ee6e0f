//! Blocks and warps coming to an SM, meeting at barriers, and leaving.

use isa::{BarrierMode, Pc};

use super::sub_core::scoreboard::Scoreboard;
use super::{Context, SlotId, Sm, State};
use crate::dispatch::{News, Notice};
use crate::execute::block::{Arrival, Block, REGISTER_POOL, Release};
use crate::policy::WarpId;
use crate::support::bits;
use crate::{Actor, Cycle, Cycles, EventKind, Interests, Stall};

#[derive(Default)]
pub(super) struct ResidentBlock {
    pub block: Block,
    /// The slot of each of its warps.
    pub slots: Vec<SlotId>,
    /// Where its cluster is, if it can reach that.
    pub peers: super::Peers,
    /// The warps that have not retired. A warp that has exited stays until its accesses have left.
    warps_left: usize,
}

impl Sm {
    /// Starts the next block that the dispatcher has sent.
    pub(super) fn start_block(&mut self, context: &mut Context<'_>) {
        let Some(order) = self.orders.pop_front() else { return };
        self.next_order = self.orders.front().map_or(Cycle::NEVER, |order| order.arrival);
        let (kernel, now) = (context.world.kernel(order.stream), context.now);
        let grid = &kernel.grid;
        if std::mem::replace(&mut self.last_launch, grid.id) != grid.id {
            self.fetch.start_launch(grid);
            self.misses.allocate();
            // The split between L1 and shared memory can only change while the SM is idle.
            match self.is_idle() {
                true => self.l1.configure(grid.occupancy.carveout_bytes),
                false => self.l1.invalidate(),
            }
        }
        let (number, warps) = (self.blocks.take(), grid.occupancy.warps_per_block as usize);
        let resident = &mut self.blocks[number];
        resident.block.start(grid, order.block);
        resident.slots.clear();
        resident.warps_left = warps;
        if grid.uses_network() {
            self.join_network(grid, &order, number);
        }
        for warp in 0..warps {
            let id = self.take_slot();
            self.blocks[number].slots.push(id);
            let start = self.warp_start_at.max(now);
            self.warp_start_at = start + grid.config.launch.warp_interval_cycles.into();
            let slot = &mut self.slots[id.index()];
            slot.warp.start(grid, warp as u8);
            slot.actor = Actor {
                launch: grid.id,
                block: order.block,
                warp: warp as u32,
                sm: self.id,
                slot: id.number.into(),
            };
            (slot.block, slot.stream, slot.since, slot.pc) = (number, order.stream, start, Pc(0));
            slot.scoreboard = Scoreboard::default();
            if warp == 0 && context.world.interests.contains(Interests::BLOCKS) {
                self.tell(id, EventKind::BlockStart, context);
            }
            self.resume(
                id,
                start + grid.config.launch.warp_start_cycles.into(),
                Stall::NoInstruction,
                context,
            );
        }
    }

    /// A slot on the sub-core that holds the fewest warps, taking them in turn.
    fn take_slot(&mut self) -> SlotId {
        let count = self.cores.len();
        let in_turn = (self.next_core..count).chain(0..self.next_core);
        let core = in_turn.min_by_key(|&core| self.taken[core].count_ones()).unwrap_or(0);
        self.next_core = if core + 1 == count { 0 } else { core + 1 };
        let warp = WarpId(self.taken[core].trailing_ones() as u8);
        self.taken[core] |= 1 << warp.0;
        self.cores[core].warp_started(warp);
        self.slot_at(core, warp)
    }

    pub(super) fn arrive(&mut self, id: SlotId, arrival: Arrival, context: &mut Context<'_>) {
        let slot = &mut self.slots[id.index()];
        let counted = slot.since.max(self.barrier_free_at);
        self.barrier_free_at = counted + self.barrier_interval;
        let release = self.blocks[slot.block].block.arrive(slot.warp.number, arrival);
        if arrival.mode == BarrierMode::Arrive {
            slot.warp.leave_barrier(&Release::default());
            self.resume(id, counted, Stall::Barrier, context);
        } else {
            self.pipeline(id, context).suspend(State::Blocked);
        }
        let opened = match arrival.number {
            REGISTER_POOL => {
                let config = &context.world.kernel(self.slots[id.index()].stream).grid.config;
                counted + config.sm.register_file.resize_cycles.into()
            }
            _ => counted,
        };
        self.open_barrier(id, release, opened, context);
        self.tell_cluster(id, counted, context);
    }

    pub(super) fn open_barrier(
        &mut self,
        opener: SlotId,
        release: Option<Release>,
        counted: Cycle,
        context: &mut Context<'_>,
    ) {
        let Some(release) = release else { return };
        if context.world.interests.contains(Interests::BARRIERS) {
            self.tell(opener, EventKind::barrier(&release), context);
        }
        // Opening takes a turn of the barrier unit too.
        if release.number != REGISTER_POOL {
            self.barrier_free_at = self.barrier_free_at.max(counted) + self.barrier_interval;
        }
        let block = self.slots[opener.index()].block;
        for warp in bits(release.waiting.into()) {
            let id = self.blocks[block].slots[warp];
            self.slots[id.index()].warp.leave_barrier(&release);
            self.resume(
                id,
                (counted + self.barrier_latency).max(context.now + Cycles(1)),
                Stall::Barrier,
                context,
            );
        }
    }

    pub(super) fn exit(&mut self, id: SlotId, context: &mut Context<'_>) {
        let slot = &self.slots[id.index()];
        let number = slot.block;
        let release = self.blocks[number].block.warp_exited(slot.warp.number);
        self.open_barrier(id, release, context.now, context);
        self.tell_cluster(id, context.now, context);
        if self.blocks[number].block.live_warps == 0 {
            self.leave_network(number);
        }
        self.pipeline(id, context).suspend(State::Draining);
        self.drain(id, context);
    }

    /// Takes away a warp that has exited and has nothing in flight, and with the last its block.
    pub(super) fn retire(&mut self, id: SlotId, context: &mut Context<'_>) {
        let mut pipeline = self.pipeline(id, context);
        let gone = pipeline.now + pipeline.kernel.grid.config.launch.warp_exit_cycles.into();
        pipeline.charge(Stall::Drain, gone);
        let fenced = gone + pipeline.kernel.grid.launch.final_fence(&pipeline.kernel.grid.config);
        self.cores[id.core()].warp_retired(id.warp());
        let slot = &mut self.slots[id.index()];
        slot.state = State::Retired;
        let (number, stream) = (slot.block, slot.stream);
        let resident = &mut self.blocks[number];
        resident.warps_left -= 1;
        if resident.warps_left > 0 {
            return;
        }
        for id in &resident.slots {
            self.taken[id.core()] &= !(1 << id.warp().0);
            self.slots[id.index()].state = State::Free;
        }
        let news = News::BlockLeft(resident.block.number);
        context.outbox.notices.push(Notice { sent: gone, sm: self.id, stream, news });
        if context.world.interests.contains(Interests::BLOCKS) {
            self.tell(id, EventKind::BlockEnd, context);
        }
        self.blocks.release(number);
        self.owe(stream, fenced, context);
    }
}
