//! L1's tag stage, which turns accesses into hits and requests.
//!
//! Accesses pass in order, line by line. A line that needs an entry or the port, and cannot have it, stalls the
//! stage; the sub-cores' queues then fill, and their warps are throttled.

use isa::{CacheHint, LaneMask, Pc, Scope};

use super::misses::{Miss, Operation, Shortage, Waiter};
use super::packing::{pack_atomic, pack_store};
use super::{Place, Presence};
use crate::device_memory::address::SECTOR_BYTES;
use crate::device_memory::global::BufferSet;
use crate::execute::decode::MemoryOp;
use crate::execute::warp::access::{Charge, LineAccess};
use crate::execute::warp::lanes::gather;
use crate::memory::crossbar::Body;
use crate::policy::{CacheAccess, CacheLevel, L1Event};
use crate::sm::{Context, Kernel, SlotId, Sm};
use crate::support::host::{prefetch, vectorised};
use crate::{AccessKind, Cycle, Cycles, MemorySpace, Sectors};

vectorised! {
    @large
    pub(in crate::sm) fn step_tags(sm: &mut Sm, context: &mut Context<'_>) {
        sm.step_tags(context);
    }
}

impl Sm {
    /// How far ahead in the queue the host is asked for tags.
    const LINES_AHEAD: usize = 8;

    /// Asks the host for what the queue's first accesses will touch.
    #[inline(always)]
    pub(in crate::sm) fn warm_up_tag_stage(&self) {
        let unit = &self.misses;
        unit.accesses.prefetch_next();
        unit.queue.iter().take(2).for_each(|&(_, number)| prefetch(&raw const unit.accesses[number]));
        unit.lines.iter().take(Self::LINES_AHEAD + 1).for_each(|line| self.l1.prefetch(line.line));
        for ahead in [0, 4, 8, 12] {
            [&unit.reads, &unit.writes]
                .into_iter()
                .for_each(|entries| entries.prefetch(entries.next.wrapping_add(ahead)));
        }
    }

    /// Queues the access whose footprint is in the outbox, which reaches the tag stage after `start`.
    #[inline(always)]
    pub(in crate::sm) fn enqueue_for_l1(
        &mut self,
        id: SlotId,
        (kernel, pc): (&Kernel, Pc),
        op: Option<&MemoryOp>,
        (start, wavefronts): (Cycle, u32),
        context: &mut Context<'_>,
    ) {
        let taken_from = match op {
            Some(op) => self.load_or_hold(id, op, context),
            None => BufferSet::NONE,
        };
        let (unit, slot, footprint) = (&mut self.misses, &self.slots[id.index()], &context.outbox.footprint);
        let (number, plan) = (unit.accesses.take(), &kernel.plans[pc.index()]);
        let access = &mut unit.accesses[number];
        (access.slot, access.stream, access.pc) = (id, slot.stream, pc);
        (access.outstanding, access.wavefronts, access.ready) = (1, wavefronts, Cycle(0));
        (access.dependences, access.filter_latency) = (plan.dependences, plan.filter_latency);
        (access.offsets, access.lines) = (footprint.offsets, footprint.lines.len() as u16);
        for &line in &footprint.lines {
            if unit.lines.len() <= Self::LINES_AHEAD {
                self.l1.prefetch(line.line);
            }
            unit.lines.push_back(line);
        }
        (access.op, access.taken_from) = (None, taken_from);
        if let Some(&MemoryOp { kind, width, hint, atomic, destination, strong, ref data, .. }) = op {
            if kind != AccessKind::Load && !footprint.global.is_empty() {
                access.operands.clear();
                for &location in &data[..kind as usize] {
                    for row in &slot.warp.operand(&kernel.grid, location)[..width.words().into()] {
                        access.operands.push(*row);
                    }
                }
            }
            access.op = Some(Operation {
                kind,
                width,
                hint,
                skips_l1: strong > Some(Scope::Cta),
                atomic,
                destination,
            });
        }
        if unit.queue.is_empty() {
            unit.next_tag = start.next();
        }
        unit.queue.push_back((start.next(), number));
        self.access_started(number);
    }

    /// Passes the lines of the first access in the queue, as far as they can go.
    #[inline(always)]
    fn step_tags(&mut self, context: &mut Context<'_>) {
        let (now, unit) = (context.now, &mut self.misses);
        let Some(&(_, number)) = unit.queue.front() else { return };
        if let Some((shortage, since)) = unit.stalled.take() {
            let counters = &mut context.outbox.ledgers[unit.accesses[number].stream.index()].sm;
            *match shortage {
                Shortage::MissEntry => &mut counters.miss_entry_stall_cycles,
                Shortage::WriteEntry => &mut counters.write_entry_stall_cycles,
                Shortage::Port => &mut counters.crossbar_stall_cycles,
            } += (now - since).0;
        }
        let (first, lines) = (unit.lines_done, unit.accesses[number].lines);
        while self.misses.lines_done < lines
            && let Some(&line) = self.misses.lines.front()
        {
            if let Err(shortage) = self.pass_line(number, line, context) {
                self.misses.stalled = Some((shortage, now));
                return self.misses.schedule_retry();
            }
            self.misses.lines.pop_front();
            if let Some(later) = self.misses.lines.get(Self::LINES_AHEAD) {
                self.l1.prefetch(later.line);
            }
            self.misses.lines_done += 1;
        }
        let unit = &mut self.misses;
        let access = &mut unit.accesses[number];
        let share = match first {
            0 => access.wavefronts,
            _ => (access.wavefronts * u32::from(lines - first)).div_ceil(lines.into()),
        };
        // The hit latency runs from the cycle before the tag stage.
        let hit = now + Cycles(u64::from(share - 1) * unit.pass_latency) + unit.hit_latency - Cycles(1);
        access.ready = access.ready.max(hit).max(now.next());
        unit.lines_done = 0;
        unit.queue.pop_front();
        if unit.queue.is_empty() {
            // Starting again at the front keeps both in the host's cache.
            unit.queue.clear();
            unit.lines.clear();
        }
        unit.next_tag = unit.queue.front().map_or(Cycle::NEVER, |&(ready, _)| ready.max(now + share.into()));
        let id = access.slot;
        if let Some(&(_, later)) = unit.queue.get(1) {
            prefetch(&raw const unit.accesses[later]);
        }
        if self.cores[id.core()].dequeue_global(now) {
            self.reschedule(id.core(), now);
        }
        self.access_left_queue(number, context);
    }

    #[inline(always)]
    fn pass_line(
        &mut self,
        number: u32,
        line: LineAccess,
        context: &mut Context<'_>,
    ) -> Result<(), Shortage> {
        let (instruction, now) = (&self.misses.accesses[number], context.now);
        let (op, pc, sm, slot) = (instruction.op, instruction.pc, self.id as u16, instruction.slot.number);
        let (kind, hint) = op.map_or((AccessKind::Load, CacheHint::Normal), |op| (op.kind, op.hint));
        let mut access = CacheAccess {
            level: CacheLevel::L1,
            line: line.line,
            sectors: line.sectors,
            kind,
            hint,
            pc,
            sm,
            slot,
        };
        let presence = self.l1.look_up((line.line, line.sectors), &self.misses.reads, now);
        let is_cached =
            |op: &Operation| line.charge != Charge::Free && (!op.skips_l1 || line.line.is_local());
        if let Some(op) = op.filter(|op| kind == AccessKind::Load && is_cached(op)) {
            return self.load_line(number, op, (line, access, presence), context);
        }

        let is_store = kind == AccessKind::Store || kind == AccessKind::Atomic && line.line.is_local();
        let returns_data = !is_store && instruction.has_result();
        self.misses.room(returns_data, now)?;
        let (requests, mut body, mut flits) = (&mut *context.requests, Body::Read, 1);
        match op {
            Some(op) if is_store => {
                let first = requests.sectors.len();
                let full = pack_store(&mut requests.sectors, instruction, op, line);
                (access.kind, body) = (AccessKind::Store, Body::Write { first: first as u32 });
                flits = line.sectors.count() + u32::from(full != line.sectors && line.charge == Charge::Own);
                let place =
                    self.l1.write(presence, &access, full, &requests.sectors[first..], &self.misses.reads);
                self.count_hits(
                    number,
                    &access,
                    line.sectors & presence.tag.valid & !presence.tag.pending,
                    context,
                );
                self.report_eviction(place, now);
            }
            Some(op) => {
                if let Some(atomic) = op.atomic {
                    let (first, lanes) = (requests.lanes.len() as u32, line.lanes.count() as u8);
                    let work = pack_atomic(&mut requests.lanes, instruction, op, line.lanes);
                    // One lane's operand fits in the header.
                    (body, flits) = (
                        Body::Atomic { atomic, first, lanes, work },
                        u32::from(work.passes) + u32::from(lanes > 1),
                    );
                }
                if op.skips_l1 || op.atomic.is_some() {
                    self.l1.drop_sectors(presence, line.sectors);
                }
            }
            None => {}
        }
        let entry = returns_data.then(|| {
            let sectors = if kind == AccessKind::Load { line.sectors } else { Sectors::NONE };
            let waiter = Waiter { access: number, lanes: line.lanes, next: None };
            let returned = if line.charge == Charge::Free { 0 } else { line.sectors.count() };
            self.misses.take_miss(Miss { line: line.line, sectors, frame: None, waiter }, returned, now)
        });
        self.misses.send(access, entry, (body, flits), line.charge, context);
        Ok(())
    }

    #[inline(always)]
    fn load_line(
        &mut self,
        number: u32,
        op: Operation,
        (line, mut access, presence): (LineAccess, CacheAccess, Presence),
        context: &mut Context<'_>,
    ) -> Result<(), Shortage> {
        let (now, hits, missing) =
            (context.now, line.sectors & presence.tag.valid, line.sectors & !presence.tag.valid);
        if !missing.is_empty() {
            self.misses.room(true, now)?;
        }
        let place = self.l1.claim(presence, &access);
        if let Some(place) = place.filter(|_| !hits.is_empty()) {
            self.count_hits(number, &access, hits, context);
            // Lanes whose sector is still on its way get their bytes again when it comes.
            let instruction = &self.misses.accesses[number];
            let has_data = line.line.is_local() || !instruction.taken_from.without(self.held).is_empty();
            if let Some(row) = op.destination.filter(|_| !has_data) {
                let rows = &mut self.slots[instruction.slot.index()].warp.rows[row.into()..];
                gather(rows, self.l1.bytes(place), &instruction.offsets, line.lanes, op.width);
            }
            let mut left = line.sectors & presence.tag.pending;
            while let Some(entry) = left.indices().next().map(|sector| self.l1.fetcher(place, sector)) {
                let is_its = |sector| u8::from(self.l1.fetcher(place, sector) == entry) << sector;
                let its = left & Sectors(is_its(0) | is_its(1) | is_its(2) | is_its(3));
                self.misses.wait_for(entry, number, self.lanes_in(number, line, its));
                left = left & !its;
            }
        }
        if !missing.is_empty() {
            let entry = self.misses.reads.next;
            access.sectors = match place {
                Some(place) => self.l1.start_fill((place, presence.tag), &access, entry),
                None => missing,
            };
            let waiter = Waiter { access: number, lanes: self.lanes_in(number, line, missing), next: None };
            let miss = Miss {
                line: line.line,
                sectors: access.sectors,
                frame: place.map(|place| place.frame),
                waiter,
            };
            self.misses.take_miss(miss, access.sectors.count(), now);
            self.misses.send(access, Some(entry), (Body::Read, 1), line.charge, context);
            // The fill takes a pass of the banks, which is booked now like the port.
            self.data_banks.book(place.is_some().into(), now);
            if self.has_own_scheduler {
                let id = self.misses.accesses[number].slot;
                self.cores[id.core()].scheduler.l1_event(id.warp(), L1Event::Miss(line.line), now);
                self.report_eviction(place, now);
            }
        }
        Ok(())
    }

    /// The lanes of an access that want some sectors of its line.
    #[inline(always)]
    fn lanes_in(&self, number: u32, line: LineAccess, sectors: Sectors) -> LaneMask {
        if sectors == line.sectors {
            return line.lanes;
        }
        let offsets = &self.misses.accesses[number].offsets.0;
        line.lanes
            & LaneMask::from_fn(|lane| u32::from(sectors.0) >> (offsets[lane] / SECTOR_BYTES % 4) & 1 != 0)
    }

    #[inline(always)]
    fn count_hits(&self, number: u32, access: &CacheAccess, hits: Sectors, context: &mut Context<'_>) {
        if !hits.is_empty() {
            let ledger = &mut context.outbox.ledgers[self.misses.accesses[number].stream.index()];
            let space = if access.line.is_local() { MemorySpace::Local } else { MemorySpace::Global };
            ledger.instructions[access.pc.index()].traffic.sector_hits += u64::from(hits.count());
            ledger.sm.traffic_mut(space, access.kind).sector_hits += u64::from(hits.count());
        }
    }

    #[inline(always)]
    fn report_eviction(&mut self, place: Option<Place>, now: Cycle) {
        if let Some((line, owner)) = place.and_then(|place| place.evicted) {
            let id = self.slot_with_number(owner);
            self.cores[id.core()].scheduler.l1_event(id.warp(), L1Event::Eviction(line), now);
        }
    }
}
