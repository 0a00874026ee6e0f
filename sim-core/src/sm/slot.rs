//! Warp slots: what an SM keeps of each resident warp.

use isa::Pc;

use super::plan::Plan;
use super::sub_core::scoreboard::Scoreboard;
use crate::dispatch::Stream;
use crate::execute::warp::Warp;
use crate::policy::WarpId;
use crate::support::host::prefetch;
use crate::{Actor, Cycle, Event, EventKind};

/// A warp slot: its number on the SM, its sub-core and its place there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct SlotId {
    pub number: u16,
    pub core: u8,
    pub warp: WarpId,
}

impl SlotId {
    #[inline(always)]
    pub(super) fn index(self) -> usize {
        self.number.into()
    }

    #[inline(always)]
    pub(super) fn core(self) -> usize {
        self.core.into()
    }

    #[inline(always)]
    pub(super) fn warp(self) -> WarpId {
        self.warp
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum State {
    #[default]
    Free,
    /// Its sub-core knows when it will be ready.
    Scheduled,
    /// It needs a result whose time is not known yet, or is and has been set as a timer.
    AwaitingLoad,
    AwaitingTimer,
    /// At a barrier.
    Blocked,
    AtFence,
    /// It has exited, with accesses in flight; then the time of their end is set as a timer.
    Draining,
    Leaving,
    /// It is gone, but its block holds the slot.
    Retired,
}

#[derive(Default)]
#[repr(C, align(64))]
pub(super) struct Slot {
    /// Every cycle before this has been counted as an issue or a stall.
    pub since: Cycle,
    /// The next instruction to issue. The warp itself may not have executed that far.
    pub pc: Pc,
    pub block: u32,
    /// Its accesses that have not passed the tag stage, and its loads whose end is not known.
    pub queued: u16,
    pub loads: u16,
    pub stream: Stream,
    pub state: State,
    pub scoreboard: Scoreboard,
    /// When the last of its other loads ends.
    pub loaded_at: Cycle,
    pub warp: Warp,
    pub actor: Actor,
}

impl Slot {
    /// Up to the end of what most instructions touch.
    pub(super) const HOT_BYTES: usize = std::mem::offset_of!(Self, warp.paths.parked);

    #[inline(always)]
    pub(super) fn prefetch_operands(&self, plan: &Plan) {
        for row in plan.rows {
            prefetch(self.warp.rows.as_ptr().wrapping_add(row.into()));
        }
    }

    /// Whether all its loads have ended.
    #[inline(always)]
    pub(super) fn is_settled(&self, now: Cycle) -> bool {
        self.loads == 0 && self.loaded_at <= now
    }

    #[cold]
    pub(super) fn tell(&self, events: &mut Vec<Event>, cycle: Cycle, kind: EventKind) {
        events.push(Event { cycle, actor: self.actor, kind });
    }
}
