//! The time of `wgmma`, whose products run in the background.
//!
//! A product joins a short queue at its sub-core's tensor core, and reserves its share of the data banks for the
//! factors in shared memory. While it runs, its sums take most of the register file's bandwidth. Its end is so known at issue, and that of a batch once the group's four warps have committed it.

use std::collections::VecDeque;

use isa::matrix::{Options, Product, WARP_GROUP};
use isa::{LaneMask, MatrixOp};

use super::plan::{Plan, Unit};
use super::{Context, Kernel, SlotId, Sm, State};
use crate::config::SmConfig;
use crate::execute::block::Arrival;
use crate::execute::decode::OtherOp;
use crate::support::bits;
use crate::{Cycle, Cycles, Stall};

/// An SM's products in flight.
pub(super) struct TensorCores {
    /// For each sub-core, the ends of its latest products.
    queues: Vec<VecDeque<Cycle>>,
    /// By the slot of a warp group's first warp.
    groups: Vec<Batches>,
}

/// When a warp group's products end.
#[derive(Clone, Default)]
struct Batches {
    /// Those so far, committed or not.
    latest: Cycle,
    /// Each batch that may be unfinished, the oldest first.
    committed: VecDeque<Cycle>,
}

/// One warp's share of the passes that read the factors. The four warps are sent B together.
fn passes(product: Product, options: Options, config: &SmConfig) -> u32 {
    let rows = if options.contains(Options::REG) { 0 } else { product.m };
    let bytes = u32::from(rows + product.n) * product.depth_bits() / 8;
    bytes.div_ceil(4 * config.shared_memory.banks * u32::from(WARP_GROUP))
}

impl Sm {
    fn tensor_cores(&mut self, id: SlotId) -> (&mut VecDeque<Cycle>, &mut Batches) {
        let slot = &self.slots[id.index()];
        let first = self.blocks[slot.block].slots[usize::from(slot.warp.number / WARP_GROUP * WARP_GROUP)];
        let cores = self.tensor.get_or_insert_with(|| {
            let (queues, groups) =
                (vec![VecDeque::new(); self.cores.len()], vec![Batches::default(); self.slots.len()]);
            Box::new(TensorCores { queues, groups })
        });
        (&mut cores.queues[id.core()], &mut cores.groups[first.index()])
    }

    /// Books a warp's part of its group's product.
    #[inline(never)]
    pub(super) fn queue_product(
        &mut self,
        id: SlotId,
        (kernel, plan): (&Kernel, &Plan),
        (product, options): (Product, Options),
        context: &mut Context<'_>,
    ) {
        let (config, now) = (&kernel.grid.config.sm, context.now);
        let passes = passes(product, options, config);
        let start = self.tensor_cores(id).0.back().map_or(now, |&last| last.max(now));
        let read = self.data_banks.reserve(passes, start, now);
        let busy = config.tensor.busy_cycles(product).max(config.tensor.group_least_cycles);
        let (end, (queue, batches)) = (read.max(start + busy.into()), self.tensor_cores(id));
        queue.push_back(end);
        batches.latest = batches.latest.max(end + config.tensor.group_latency_cycles.into());
        let is_full = queue.len() > config.tensor.group_queue_entries as usize;
        let room_at = if is_full { queue.pop_front().unwrap_or(now) } else { now };

        let pipeline = self.pipeline(id, context);
        pipeline.counters.tensor_wavefronts += u64::from(passes);
        pipeline.core.banks.lend_until(end);
        pipeline.core.table.close(Unit::Tensor, room_at.max(now + plan.interval.into()), now);
    }

    /// Holds a warp that commits until the rest of its group has.
    #[inline(never)]
    pub(super) fn commit_products(&mut self, id: SlotId, arrival: Arrival, context: &mut Context<'_>) {
        let (slot, now) = (&self.slots[id.index()], context.now);
        let (block, number) = (slot.block, slot.warp.number);
        self.pipeline(id, context).suspend(State::Blocked);
        let Some(release) = self.blocks[block].block.arrive(number, arrival) else { return };
        let (_, batches) = self.tensor_cores(id);
        while batches.committed.pop_front_if(|end| *end <= now).is_some() {}
        batches.committed.push_back(batches.latest);
        for warp in bits(release.waiting.into()) {
            let id = self.blocks[block].slots[warp];
            self.slots[id.index()].warp.paths.leave_barrier();
            self.resume(id, now + Cycles(1), Stall::Gmma, context);
        }
    }

    /// Lets a warp go on once few enough of its group's batches are unfinished.
    #[inline(never)]
    pub(super) fn await_products(
        &mut self,
        id: SlotId,
        (kernel, wait): (&Kernel, &OtherOp),
        lanes: LaneMask,
        context: &mut Context<'_>,
    ) {
        debug_assert!(wait.op == MatrixOp::Wait.into());
        let pending = self.slots[id.index()].warp.word(wait, 0, lanes.first(), &kernel.grid);
        let end = self.tensor_cores(id).1.committed.iter().rev().nth(pending as usize).copied();
        self.resume(id, end.unwrap_or(context.now), Stall::Gmma, context);
    }
}
