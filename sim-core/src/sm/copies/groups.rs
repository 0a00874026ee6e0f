//! `cp.async`, and the queue in which a warp's copies, groups and deferred arrivals end in order.

use std::collections::VecDeque;

use isa::{Access, AsyncOp, Pc, Scope, Space};

use super::{Due, Fetch};
use crate::execute::copies::{Delivery, ThreadCopy};
use crate::execute::decode::MemoryOp;
use crate::sm::plan::Plan;
use crate::sm::{Context, Kernel, SlotId, Sm, State};
use crate::{Cycle, Stall};

#[derive(Default)]
pub(super) struct CopyQueue {
    items: VecDeque<Item>,
    /// The number of the first.
    first: u64,
    /// The groups that end among them, and how many of those the warp waits for there to be at most.
    groups: u32,
    awaited: Option<u32>,
    /// When the latest group has ended if it is empty.
    closed_at: Cycle,
}

enum Item {
    /// With its staging rows.
    Copy(Box<ThreadCopy>, u16),
    /// Something of the bulk unit's.
    Bulk,
    Done,
    EndOfGroup,
    Deliver(Vec<Delivery>),
}

impl CopyQueue {
    fn push(&mut self, item: Item) -> u64 {
        self.items.push_back(item);
        self.first + self.items.len() as u64 - 1
    }

    /// Adds an item that the bulk unit will say is done, and gives its number.
    pub(super) fn push_bulk(&mut self) -> u64 {
        self.push(Item::Bulk)
    }
}

impl Sm {
    /// Sends the lines in the footprint through L1, as a load into staging rows.
    pub(super) fn start_thread_copy(
        &mut self,
        id: SlotId,
        (kernel, pc, plan): (&Kernel, Pc, &Plan),
        op: AsyncOp,
        copy: Box<ThreadCopy>,
        context: &mut Context<'_>,
    ) {
        let (row, now) = (self.take_staging_rows(id), context.now);
        let strong = matches!(op, AsyncOp::Copy { skips_l1: true, .. }).then_some(Scope::Gpu);
        let load = MemoryOp::load(Access { strong, ..Access::plain(Space::Global, copy.width) }, row);
        let wavefronts = self.count_copy_traffic(id, (kernel, pc), &load, &copy, context);
        let start = match strong {
            None => self.data_banks.book(wavefronts, now),
            Some(_) => self.copies().book_fills(wavefronts, now),
        };
        let item = self.copies_of(id).queue.push(Item::Copy(copy, row));
        self.start_flight(id);
        if context.outbox.footprint.lines.is_empty() {
            self.schedule(start + plan.latency(), Due::Item(id.number, item));
            self.cores[id.core()].occupy(plan, now);
        } else {
            self.enqueue_for_l1(id, (kernel, pc), Some(&load), (start, wavefronts), context);
            // The warp waits for a copy only where it says so, and not at a fence.
            let slot = &mut self.slots[id.index()];
            slot.loads -= 1;
            slot.scoreboard.lower(plan.dependences.write, now);
            if let Some(&(_, access)) = self.misses.queue.back() {
                self.note_fetch(access, Fetch::Item(item));
            }
            self.cores[id.core()].enqueue_global(plan, now);
        }
        self.pipeline(id, context).hold_operands(plan, start);
    }

    pub(super) fn commit(&mut self, id: SlotId, context: &mut Context<'_>) {
        let closed_at = context.now + self.config_of(id, context).commit_cycles.into();
        let queue = &mut self.copies_of(id).queue;
        (queue.groups, queue.closed_at) = (queue.groups + 1, closed_at);
        queue.push(Item::EndOfGroup);
        self.retire_items(id, context);
    }

    pub(super) fn deliver_after_copies(
        &mut self,
        id: SlotId,
        deliveries: Vec<Delivery>,
        context: &mut Context<'_>,
    ) {
        self.copies_of(id).queue.push(Item::Deliver(deliveries));
        self.retire_items(id, context);
    }

    /// Has a warp wait until at most so many groups are unfinished. Gives the state from which it is then resumed, if
    /// more are now, and the least time until which it waits.
    pub(super) fn wait_for_groups(&mut self, id: SlotId, most: u32) -> (Option<State>, Cycle) {
        let queue = &mut self.copies_of(id).queue;
        queue.awaited = (queue.groups > most).then_some(most);
        (queue.awaited.map(|_| State::Blocked), if most == 0 { queue.closed_at } else { Cycle(0) })
    }

    pub(super) fn finish_item(&mut self, id: SlotId, number: u64, context: &mut Context<'_>) {
        let warp = self.copies_of(id);
        let item = &mut warp.queue.items[(number - warp.queue.first) as usize];
        if let Item::Copy(copy, row) = std::mem::replace(item, Item::Done) {
            warp.free_rows.push(row);
            let slot = &self.slots[id.index()];
            copy.land(&mut self.blocks[slot.block].block.shared, &slot.warp.rows[row.into()..]);
        }
        self.retire_items(id, context);
        self.end_flight(id, context);
    }

    fn retire_items(&mut self, id: SlotId, context: &mut Context<'_>) {
        loop {
            let queue = &mut self.copies_of(id).queue;
            let Some(item) = queue.items.pop_front_if(|item| !matches!(item, Item::Copy(..) | Item::Bulk))
            else {
                break;
            };
            queue.first += 1;
            match item {
                Item::EndOfGroup => queue.groups -= 1,
                Item::Deliver(all) => {
                    all.into_iter().for_each(|delivery| self.deliver(id, delivery, context))
                }
                _ => {}
            }
        }
        let queue = &mut self.copies_of(id).queue;
        if queue.awaited.take_if(|most| queue.groups <= *most).is_some() {
            self.resume(id, context.now.next(), Stall::LongScoreboard, context);
        }
    }
}
