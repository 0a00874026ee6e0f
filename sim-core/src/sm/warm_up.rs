//! Asks the host for the memory that an SM's next window will touch.
//!
//! Since its last window the other SMs have pushed its state out of the host's cache, and most of that state is reached
//! through chains of pointers. Following all the chains together, link by link, lets their misses overlap. Nothing here
//! changes a result.

use super::{Sm, World};
use crate::Cycle;
use crate::block::bits;
use crate::host::prefetch;
use crate::policy::WarpId;

impl Sm {
    pub(super) fn warm_up(&mut self, until: Cycle, world: &World<'_>) {
        self.warm_up_replies(until);
        let busy = (0..self.cores.len()).filter(|&core| self.next_issue[core] < until);
        busy.clone().for_each(|core| prefetch(&raw const self.cores[core]));
        let running = |core: usize| {
            bits(self.taken[core] & !self.cores[core].long_stalled.0).map(move |warp| (core, warp))
        };
        let slots = busy
            .flat_map(running)
            .map(|(core, warp)| &self.slots[self.slot_at(core, WarpId(warp as u8)).index()]);
        slots.clone().for_each(|slot| prefetch(slot));
        for slot in slots {
            slot.scoreboard.prefetch();
            let plan = world.kernel(slot.stream).plans.get(slot.warp.paths.pc.index());
            plan.into_iter().for_each(|plan| slot.prefetch_operands(plan));
        }
    }

    fn warm_up_replies(&mut self, until: Cycle) {
        let (unit, l1) = (&self.misses, &mut self.l1);
        let due = unit.replies.iter().rev().take_while(|reply| reply.arrival.cycle() < until);
        for reply in due.clone() {
            prefetch(&raw const unit.entries[reply.entry]);
            if reply.returns_data {
                prefetch(&raw const reply.payload.bytes);
                l1.prefetch(reply.access.line);
            }
        }
        let waiting = due
            .clone()
            .flat_map(|reply| &unit.entries[reply.entry])
            .map(|&(access, _)| &unit.accesses[access]);
        waiting.clone().for_each(|access| prefetch(access));
        due.filter(|reply| reply.returns_data).for_each(|reply| l1.prefetch_frame(reply.access.line));
        let loads =
            waiting.filter_map(|access| Some((&self.slots[access.slot.index()], access.op?.destination?)));
        loads.clone().for_each(|(slot, _)| prefetch(slot));
        for (slot, row) in loads {
            slot.scoreboard.prefetch();
            prefetch(slot.warp.rows.as_ptr().wrapping_add(row.into()));
        }
    }
}
