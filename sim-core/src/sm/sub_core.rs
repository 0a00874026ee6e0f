//! A sub-core: its warp scheduler, and the units that it issues to.
//!
//! Nothing here is polled. A warp sleeps in the wheel until its operands are ready, then stands in a bit mask until
//! its unit is free and the scheduler picks it.

use std::collections::VecDeque;

use isa::Pc;
use strum::EnumCount;

use super::fetch::LineCache;
use super::plan::{Plan, Unit};
use super::register_file::RegisterBanks;
use super::wheel::Wheel;
use crate::block::bits;
use crate::policy::{Pick, ReadyWarps, WarpId, WarpScheduler, WarpSet};
use crate::{Config, Cycle, Cycles};

/// Padded to whole vectors of the host.
const UNITS: usize = Unit::COUNT.next_multiple_of(4);

/// The state of each unit, field by field, so that all are checked at once.
#[derive(Default)]
#[repr(C, align(32))]
struct Units {
    /// When it can take another instruction. Signed, since that is what the host's vectors compare.
    free_at: [i64; UNITS],
    /// The warps whose next instruction needs it.
    wanted_by: [u64; UNITS],
    /// All the cycles up to `free_at` in which it could take none.
    closed: [u32; UNITS],
}

impl Units {
    #[inline(always)]
    fn closed_before(&self, unit: Unit, cycle: Cycle) -> u32 {
        self.closed[unit as usize].wrapping_sub((self.free_at[unit as usize] - cycle.0 as i64).max(0) as u32)
    }

    /// The warps whose unit is closed.
    #[inline(always)]
    fn blocked(&self, now: Cycle) -> u64 {
        let mut blocked = 0;
        for unit in 0..UNITS {
            blocked |= self.wanted_by[unit] & u64::from(self.free_at[unit] > now.0 as i64).wrapping_neg();
        }
        blocked
    }

    /// The first cycle after `now` in which a unit that one of `warps` needs comes free.
    #[inline(always)]
    fn next_free(&self, warps: u64, now: Cycle) -> Cycle {
        let mut first = Cycle::NEVER.0 as i64;
        for unit in 0..UNITS {
            let counts = (self.free_at[unit] > now.0 as i64) & (self.wanted_by[unit] & warps != 0);
            first = first.min(if counts { self.free_at[unit] } else { i64::MAX });
        }
        Cycle(first as u64)
    }
}

#[repr(C)]
pub(super) struct SubCore {
    units: Units,
    /// The warps whose operands are ready.
    ready: u64,
    /// The register banks let nothing issue before this cycle.
    issue_at: Cycle,
    /// The cycles for which the last instruction held them.
    bank_stall: Cycles,
    last_issued: (WarpId, Pc),
    banks: RegisterBanks,
    pub scheduler: Box<dyn WarpScheduler>,
    pub long_stalled: WarpSet,
    pub by_age: Vec<WarpId>,
    /// The unit that each warp needs next.
    needs: [Unit; 64],
    /// For each ready warp, its unit's closed cycles when it became so.
    closed_at_wake: [u32; 64],
    wheel: Wheel,
    /// When the special-function and constant units finish what is queued for them.
    booked_until: [Cycle; 2],
    /// When each of the latest instructions for the load-store unit leaves its queue.
    shared_queue: VecDeque<Cycle>,
    queue_entries: u32,
    /// Free places in the queue for L1.
    global_room: u32,
    pub instructions: LineCache,
}

/// A picked warp, and how its wait since it became ready divides.
pub(super) struct Picked {
    pub warp: WarpId,
    pub throttled: Cycles,
    pub bank_stalled: Cycles,
}

impl SubCore {
    pub(super) fn new(config: &Config, scheduler: Box<dyn WarpScheduler>) -> Self {
        Self {
            ready: 0,
            units: Default::default(),
            issue_at: Cycle(0),
            bank_stall: Cycles(0),
            last_issued: (WarpId(u8::MAX), Pc(0)),
            banks: RegisterBanks::new(&config.sm.register_file),
            scheduler,
            long_stalled: WarpSet(0),
            by_age: Vec::new(),
            needs: [Unit::default(); 64],
            closed_at_wake: [0; 64],
            wheel: Wheel::default(),
            booked_until: [Cycle(0); 2],
            shared_queue: VecDeque::new(),
            queue_entries: config.sm.load_store.queue_entries,
            global_room: config.sm.load_store.global_queue_entries,
            instructions: LineCache::of_instructions(config.sm.instruction_cache.l0_kib),
        }
    }

    /// Has a warp want `unit` from `cycle` on, and gives the cycle in which it could first issue.
    #[inline(always)]
    pub(super) fn wake_at(&mut self, warp: WarpId, cycle: Cycle, unit: Unit) -> Cycle {
        let index = usize::from(warp.0) % 64;
        self.wheel.insert(index, cycle);
        self.needs[index] = unit;
        self.units.wanted_by[unit as usize] |= 1 << index;
        self.long_stalled.0 &= !(1 << index);
        cycle.max(self.issue_at)
    }

    /// The warp to issue now, or else the next cycle in which there may be one.
    #[inline(always)]
    pub(super) fn pick(&mut self, now: Cycle) -> Result<Picked, Cycle> {
        if now < self.issue_at {
            return Err(self.issue_at);
        }
        let woken = self.wheel.take_due(now);
        for warp in bits(woken) {
            self.closed_at_wake[warp] = self.units.closed_before(self.needs[warp], now);
        }
        self.ready |= woken;
        let ready = WarpSet(self.ready & !self.units.blocked(now));
        if ready.0 == 0 {
            return Err(self.next_change(now));
        }
        let warps = ReadyWarps { now, ready, long_stalled: self.long_stalled, by_age: &self.by_age };
        let warp = match self.scheduler.pick(&warps) {
            Pick::Issue(warp) if warp.0 < 64 && ready.contains(warp) => warp,
            Pick::Issue(_) => warps.oldest(),
            Pick::WaitUntil(cycle) => return Err(cycle.max(now.next()).min(self.next_change(now))),
        };
        let index = usize::from(warp.0) % 64;
        let unit = self.needs[index] as usize;
        self.ready &= !(1 << index);
        self.units.wanted_by[unit] &= !(1 << index);
        let throttled = self.units.closed[unit].wrapping_sub(self.closed_at_wake[index]).into();
        let bank_stalled = if now == self.issue_at { self.bank_stall } else { Cycles(0) };
        Ok(Picked { warp, throttled, bank_stalled })
    }

    /// The next cycle in which a warp wakes, or a unit that a ready warp needs comes free.
    #[inline(always)]
    fn next_change(&self, now: Cycle) -> Cycle {
        self.wheel.next().min(self.units.next_free(self.ready, now))
    }

    /// The next cycle in which to try an issue, after one.
    #[inline(always)]
    pub(super) fn next_try(&self) -> Cycle {
        if self.ready != 0 { self.issue_at } else { self.issue_at.max(self.wheel.next()) }
    }

    /// Reads an issued instruction's operands.
    #[inline(always)]
    pub(super) fn read_operands(&mut self, warp: WarpId, pc: Pc, plan: &Plan, now: Cycle) {
        let follows = std::mem::replace(&mut self.last_issued, (warp, pc.next())) == (warp, pc);
        self.bank_stall = self.banks.read(plan.bank_reads[usize::from(follows)], now);
        self.issue_at = now.next() + self.bank_stall;
    }

    /// Lets a unit take no further instruction before `cycle`.
    #[inline(always)]
    pub(super) fn close(&mut self, unit: Unit, cycle: Cycle, now: Cycle) {
        let (closed, free_at) =
            (&mut self.units.closed[unit as usize], &mut self.units.free_at[unit as usize]);
        *closed = closed.wrapping_add((cycle - now.next().max(Cycle(*free_at as u64))).0 as u32);
        *free_at = (*free_at).max(cycle.0 as i64);
    }

    /// Queues `passes` of work for the special-function or constant unit, and gives the start of the last.
    #[inline(always)]
    pub(super) fn enqueue(&mut self, plan: &Plan, passes: u32, now: Cycle) -> Cycle {
        let (booked, interval) =
            (&mut self.booked_until[usize::from(plan.unit == Unit::Constant)], u64::from(plan.interval));
        let last = now.max(*booked) + Cycles(interval * u64::from(passes - 1));
        *booked = last + Cycles(interval);
        self.close(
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
        self.close(Unit::Shared, room_at.max(now + plan.interval.into()), now);
    }

    /// Takes a place in the queue for L1.
    #[inline(always)]
    pub(super) fn enqueue_global(&mut self, plan: &Plan, now: Cycle) {
        self.global_room -= 1;
        self.close(
            Unit::Global,
            if self.global_room == 0 { Cycle::NEVER } else { now + plan.interval.into() },
            now,
        );
    }

    /// Gives that place back. Says whether the queue was full.
    #[inline(always)]
    pub(super) fn dequeue_global(&mut self, now: Cycle) -> bool {
        self.global_room += 1;
        if self.global_room == 1 {
            self.units.closed[Unit::Global as usize] = self.units.closed_before(Unit::Global, now);
            self.units.free_at[Unit::Global as usize] = now.0 as i64;
        }
        self.global_room == 1
    }
}
