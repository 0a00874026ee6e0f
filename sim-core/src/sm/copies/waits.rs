//! Warps that are suspended until an mbarrier's phase ends, or for a limited time.

use isa::{AsyncOp, LaneMask, Pc};

use super::Due;
use crate::config::CopiesConfig;
use crate::execute::copies::{AsyncEvent, PhaseTest};
use crate::sm::{Context, SlotId, Sm, State};
use crate::{Cycle, Stall};

/// A test that a warp has failed.
pub(super) struct Suspension {
    test: Box<PhaseTest>,
    pc: Pc,
    /// Until when the warp is suspended, if it is, and as what that counts.
    limit: Option<(Cycle, Stall)>,
}

impl Sm {
    pub(super) fn config_of<'a>(&self, id: SlotId, context: &Context<'a>) -> &'a CopiesConfig {
        &context.world.kernel(self.slots[id.index()].stream).grid.config.sm.copies
    }

    /// Gives the state in which the warp waits, if the instruction is one that does.
    pub(super) fn fail_test(
        &mut self,
        id: SlotId,
        (pc, op): (Pc, AsyncOp),
        test: Box<PhaseTest>,
        context: &mut Context<'_>,
    ) -> Option<State> {
        self.copies_of(id).suspension = Some(Suspension { test, pc, limit: None });
        let until = context.now + self.config_of(id, context).suspend_cycles.into();
        (op == AsyncOp::Test { suspends: true }).then(|| self.suspend_until(id, until, Stall::LongScoreboard))
    }

    pub(super) fn sleep_at_mbarrier(
        &mut self,
        id: SlotId,
        nanoseconds: u32,
        context: &mut Context<'_>,
    ) -> Option<State> {
        let slot = &self.slots[id.index()];
        let time = context.world.kernel(slot.stream).grid.config.nanoseconds(nanoseconds.into());
        let Suspension { test, .. } = self.ordering.copies.as_ref()?.warps[id.index()].suspension.as_ref()?;
        let until = context.now + (time.as_cycles() as u32).max(1).into();
        (!test.passes(&self.blocks[slot.block].block)).then(|| self.suspend_until(id, until, Stall::Sleeping))
    }

    fn suspend_until(&mut self, id: SlotId, until: Cycle, reason: Stall) -> State {
        if let Some(suspension) = &mut self.copies_of(id).suspension {
            suspension.limit = Some((until, reason));
        }
        self.schedule(until, Due::TimeLimit(id.number));
        State::Blocked
    }

    /// Wakes the warps of a block for which this was the last phase to end.
    pub(super) fn end_phase(&mut self, block: u32, address: u32, pc: Pc, context: &mut Context<'_>) {
        self.tell_async(
            self.blocks[block].slots[0],
            (pc, LaneMask::NONE),
            AsyncEvent::Phase(address),
            context,
        );
        for warp in 0..self.blocks[block].slots.len() {
            let id = self.blocks[block].slots[warp];
            let suspension =
                self.ordering.copies.as_ref().and_then(|copies| copies.warps[id.index()].suspension.as_ref());
            if suspension.is_some_and(|one| one.limit.is_some() && one.test.passes(&self.blocks[block].block))
            {
                self.wake(id, context);
            }
        }
    }

    /// The warp may have been woken since this was set, and even be suspended anew.
    pub(super) fn reach_time_limit(&mut self, id: SlotId, context: &mut Context<'_>) {
        let limit = self.copies_of(id).suspension.as_ref().and_then(|suspension| suspension.limit);
        if limit.is_some_and(|(until, _)| until == context.now) {
            self.wake(id, context);
        }
    }

    fn wake(&mut self, id: SlotId, context: &mut Context<'_>) {
        let Some(Suspension { test, pc, limit: Some((_, reason)) }) = self.copies_of(id).suspension.take()
        else {
            return;
        };
        // A sleep has no result: another test follows it.
        if reason != Stall::Sleeping {
            let (slot, mut events) = (&mut self.slots[id.index()], Vec::new());
            test.answer(&mut slot.warp, &self.blocks[slot.block].block, |lanes, event| {
                events.push((lanes, event))
            });
            events.into_iter().for_each(|(lanes, event)| self.tell_async(id, (pc, lanes), event, context));
        }
        self.copies_of(id).suspension = Some(Suspension { test, pc, limit: None });
        let wake = self.config_of(id, context).mbarrier_wake_cycles;
        self.resume(id, context.now + wake.into(), reason, context);
    }
}
