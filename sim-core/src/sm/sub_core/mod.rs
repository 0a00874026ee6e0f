//! A sub-core: its warp scheduler, and the units that it issues to.
//!
//! Nothing here is polled. The issue table says in which cycle some warp can next issue, and the sub-core sleeps
//! until then.
//!
//! `fetch` has the instruction and constant caches, and `scoreboard` a warp's dependence counters. `pipeline` takes a
//! warp past both into the `issue_table`, `issue` carries its instruction out, and `register_file` reads the operands.
//! `agenda` says which of the SM's sub-cores goes next.

pub(super) mod agenda;
pub(super) mod fetch;
mod issue;
mod issue_table;
mod pipeline;
pub(super) mod register_file;
pub(super) mod scoreboard;

use std::collections::VecDeque;
use std::hint::select_unpredictable;

use isa::Pc;

use self::issue_table::IssueTable;
use self::register_file::RegisterBanks;
use super::plan::{Halves, Plan, Unit};
use crate::policy::{Greedy, Pick, ReadyWarps, WarpId, WarpScheduler, WarpSet};
use crate::{Config, Cycle, Cycles};

#[repr(C)]
pub(super) struct SubCore {
    pub table: IssueTable,
    /// The cycles for which the last instruction held up issue, and the first in which it did not.
    dispatch_stall: Cycles,
    issue_at: Cycle,
    /// The instruction after the last to issue.
    expected: Pc,
    greedy: Option<Greedy>,
    last_half: Half,
    pub banks: RegisterBanks,
    pub long_stalled: WarpSet,
    /// When the special-function and constant units finish what is queued for them.
    booked_until: [Cycle; 2],
    /// When each of the latest instructions for the load-store unit leaves its queue.
    shared_queue: VecDeque<Cycle>,
    queue_entries: u32,
    /// When the last shared load's result is in the register file.
    written_back_at: Cycle,
    /// Free places in the queue for L1.
    global_room: u32,
    alu_interval: Cycles,
    pub scheduler: Box<dyn WarpScheduler>,
    by_age: Vec<WarpId>,
}

/// Which half of the FP32 pipe took an instruction last.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Half {
    Light,
    Heavy,
    /// And that was the last instruction to issue, and no integer multiply.
    HeavyJustNow,
}

impl Half {
    /// FP32 instructions take the two halves in turn.
    #[inline(always)]
    fn then(self, halves: Halves) -> Self {
        use Half::*;
        const NEXT: [[Half; 3]; 3] =
            [[Light, HeavyJustNow, Heavy], [Heavy, Light, Heavy], [Heavy, Light, Heavy]];
        NEXT[self as usize][halves as usize]
    }
}

/// How a warp's wait since it became ready divides.
pub(super) struct Waited {
    pub throttled: Cycles,
    pub dispatch_stalled: Cycles,
}

impl SubCore {
    pub(super) fn new(config: &Config, scheduler: Box<dyn WarpScheduler>) -> Self {
        let sm = &config.sm;
        Self {
            table: IssueTable::new(sm.max_warps.div_ceil(sm.sub_cores) as usize),
            issue_at: Cycle(0),
            dispatch_stall: Cycles(0),
            expected: Pc(0),
            greedy: scheduler.as_greedy(),
            last_half: Half::Light,
            banks: RegisterBanks::new(sm),
            long_stalled: WarpSet(0),
            booked_until: [Cycle(0); 2],
            shared_queue: VecDeque::new(),
            queue_entries: sm.load_store.queue_entries,
            written_back_at: Cycle(0),
            global_room: sm.load_store.global_queue_entries,
            alu_interval: sm.pipes.alu.interval.into(),
            scheduler,
            by_age: Vec::new(),
        }
    }

    pub(super) fn warp_started(&mut self, warp: WarpId) {
        self.by_age.push(warp);
        self.scheduler.warp_started(warp);
        match self.greedy {
            Some(Greedy::ThenYoungest) => self.table.rank(self.by_age.iter().copied().rev()),
            _ => self.table.rank(self.by_age.iter().copied()),
        }
    }

    pub(super) fn warp_retired(&mut self, warp: WarpId) {
        self.by_age.retain(|&other| other != warp);
        self.table.forget(warp);
    }

    /// The next cycle in which some warp can issue.
    #[inline(always)]
    pub(super) fn next_issue(&self) -> Cycle {
        self.table.first_chance()
    }

    /// The warp to issue now, or else the cycle in which to ask the scheduler again. Some warp must be able to.
    #[inline(always)]
    pub(super) fn pick(&mut self, now: Cycle) -> Result<WarpId, Cycle> {
        if self.greedy.is_none() { self.ask_scheduler(now) } else { Ok(self.table.favourite()) }
    }

    #[inline(never)]
    fn ask_scheduler(&mut self, now: Cycle) -> Result<WarpId, Cycle> {
        let ready = self.table.ready(now);
        let accessing = WarpSet(ready.0 & self.table.wanting(Unit::Global).0);
        let warps =
            ReadyWarps { now, ready, accessing, long_stalled: self.long_stalled, by_age: &self.by_age };
        match self.scheduler.pick(&warps) {
            Pick::Issue(warp) if warp.0 < 64 && ready.contains(warp) => Ok(warp),
            Pick::Issue(_) => Ok(warps.oldest()),
            Pick::WaitUntil(cycle) => Err(cycle.max(now.next()).min(self.table.next_chance(now))),
        }
    }

    /// Reads an issued instruction's operands, and sends it on to its pipe.
    #[inline(always)]
    pub(super) fn dispatch(&mut self, warp: WarpId, pc: Pc, plan: &Plan, now: Cycle) -> Waited {
        let ((throttled, was_last), is_prompt) = (self.table.issue(warp), now == self.issue_at);
        let waited = Waited {
            throttled,
            dispatch_stalled: select_unpredictable(is_prompt, self.dispatch_stall, Cycles(0)),
        };
        let follows = was_last & (std::mem::replace(&mut self.expected, pc.next()) == pc);
        let bank_stall = self.banks.read(&plan.bank_reads[usize::from(follows)], now);
        // The scheduler cannot see which half is busy, so it may send an integer multiply to the heavy one too soon.
        let collides = is_prompt & (self.last_half == Half::HeavyJustNow) & (plan.halves == Halves::Heavy);
        self.last_half = self.last_half.then(plan.halves);
        self.dispatch_stall = bank_stall.max(Cycles(collides.into()));
        self.issue_at = now.next() + self.dispatch_stall;
        self.table.hold(self.issue_at);
        waited
    }

    /// Books the unit of an instruction of fixed latency.
    #[inline(always)]
    pub(super) fn occupy(&mut self, plan: &Plan, now: Cycle) {
        self.table.close(plan.unit, now + plan.interval.into(), now);
        if plan.is_wide {
            self.table.close(Unit::Fp32, now + plan.interval.into(), now);
            self.table.close(Unit::Alu, self.table.free_at(Unit::Alu).max(now) + self.alu_interval, now);
        }
    }

    /// Queues `passes` of work for the special-function or constant unit, and gives the start of the last.
    #[inline(always)]
    pub(super) fn enqueue(&mut self, plan: &Plan, passes: u32, now: Cycle) -> Cycle {
        let (booked, interval) =
            (&mut self.booked_until[usize::from(plan.unit == Unit::Constant)], u64::from(plan.interval));
        let last = now.max(*booked) + Cycles(interval * u64::from(passes - 1));
        *booked = last + Cycles(interval);
        self.table.close(
            plan.unit,
            now.next().max(last - Cycles(interval * u64::from(self.queue_entries - 1))),
            now,
        );
        last
    }

    /// Queues an instruction that the load-store unit starts at `start`.
    #[inline(always)]
    pub(super) fn enqueue_shared(&mut self, plan: &Plan, start: Cycle, now: Cycle) {
        self.shared_queue.push_back(start);
        let is_full = self.shared_queue.len() >= self.queue_entries as usize;
        let room_at = if is_full { self.shared_queue.pop_front().unwrap_or(now) } else { now };
        self.table.close(Unit::Shared, room_at.max(now + plan.interval.into()), now);
    }

    /// When a shared load's result, which could be there at `ready`, is, given the time that writing it takes.
    #[inline(always)]
    pub(super) fn write_back(&mut self, ready: Cycle, time: Cycles) -> Cycle {
        self.written_back_at = ready.max(self.written_back_at + time);
        self.written_back_at
    }

    /// Takes a place in the queue for L1.
    #[inline(always)]
    pub(super) fn enqueue_global(&mut self, plan: &Plan, now: Cycle) {
        self.global_room -= 1;
        match self.global_room {
            0 => self.table.shut(Unit::Global, now),
            _ => self.table.close(Unit::Global, now + plan.interval.into(), now),
        }
    }

    /// Gives that place back. Says whether the queue was full.
    #[inline(always)]
    pub(super) fn dequeue_global(&mut self, now: Cycle) -> bool {
        self.global_room += 1;
        if self.global_room == 1 {
            self.table.reopen(Unit::Global, now);
        }
        self.global_room == 1
    }
}
