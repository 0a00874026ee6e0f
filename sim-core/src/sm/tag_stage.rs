//! L1's tag stage, which turns accesses into hits and requests.
//!
//! Accesses pass in order, line by line. A line that needs an entry or the port, and cannot have it, stalls the
//! stage; the sub-cores' queues then fill, and their warps are throttled.

use isa::{CacheHint, LaneMask, Pc, Scope};

use super::l1::{Place, Presence};
use super::misses::{Access, MissUnit, Operation, Shortage};
use super::{Context, Kernel, SlotId, Sm};
use crate::decode::MemoryOp;
use crate::global::SECTOR_BYTES;
use crate::memory::crossbar::Payload;
use crate::policy::{CacheAccess, CacheLevel, L1Event};
use crate::warp::access::{Charge, LineAccess};
use crate::warp::lanes::{AtomicLane, byte_mask, gather, scatter};
use crate::{AccessKind, Cycle, Cycles, MemorySpace, Sectors};

impl Sm {
    /// Queues the access whose footprint is in the outbox, which reaches the tag stage after `start`.
    pub(super) fn enqueue_for_l1(
        &mut self,
        id: SlotId,
        (kernel, pc): (&Kernel, Pc),
        op: Option<&MemoryOp>,
        (start, wavefronts): (Cycle, u32),
        context: &mut Context<'_>,
    ) {
        let (unit, slot, footprint) =
            (&mut self.misses, &self.slots[id.index()], &mut context.outbox.footprint);
        let number = unit.accesses.take();
        let access = &mut unit.accesses[number];
        (access.slot, access.stream, access.pc) = (id, slot.stream, pc);
        (access.outstanding, access.wavefronts, access.ready) = (1, wavefronts, Cycle(0));
        let plan = &kernel.plans[pc.index()];
        (access.dependences, access.filter_latency) = (plan.dependences, plan.filter_latency);
        access.offsets = footprint.offsets;
        access.lines.clear();
        access.lines.extend_from_slice(&footprint.lines);
        access.lines.iter().for_each(|access| self.l1.prefetch(access.line));
        access.op = op.map(|op| {
            let &MemoryOp { kind, width, hint, atomic, destination, strong, .. } = op;
            access.operands.clear();
            if !footprint.global.is_empty() {
                for &location in &op.data[..kind as usize] {
                    access
                        .operands
                        .extend(&slot.warp.operand(&kernel.grid, location)[..width.words().into()]);
                }
            }
            Operation { kind, width, hint, skips_l1: strong > Some(Scope::Cta), atomic, destination }
        });
        if unit.queue.is_empty() {
            unit.next_tag = start.next();
        }
        unit.queue.push_back((start.next(), number));
        self.access_started(number);
    }

    /// Passes the lines of the first access in the queue, as far as they can go.
    pub(super) fn step_tags(&mut self, context: &mut Context<'_>) {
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
        let first = unit.lines_done;
        while let Some(&line) = self.misses.accesses[number].lines.get(self.misses.lines_done) {
            if let Err(shortage) = self.pass_line(number, line, context) {
                let unit = &mut self.misses;
                unit.stalled = Some((shortage, now));
                // Waiting until the port's queue is half empty passes lines in batches and keeps the port as busy.
                let drained = unit.send.free_at.cycle() - Cycles(unit.port_queue.0 / 2);
                unit.next_tag =
                    if matches!(shortage, Shortage::Port) { drained.max(now.next()) } else { Cycle::NEVER };
                return;
            }
            self.misses.lines_done += 1;
        }
        let unit = &mut self.misses;
        let access = &mut unit.accesses[number];
        let share = (access.wavefronts as usize * (unit.lines_done - first)).div_ceil(unit.lines_done);
        let end = now + Cycles(share as u64);
        // The hit latency runs from the cycle before the tag stage.
        let hit = now + Cycles((share as u64 - 1) * unit.pass_latency) + unit.hit_latency - Cycles(1);
        access.ready = access.ready.max(hit).max(now.next());
        unit.lines_done = 0;
        unit.queue.pop_front();
        unit.next_tag = unit.queue.front().map_or(Cycle::NEVER, |&(ready, _)| ready.max(end));
        let id = access.slot;
        if self.cores[id.core()].dequeue_global(now) {
            self.reschedule(id.core(), now);
        }
        self.access_left_queue(number, context);
        self.answer(number, context);
    }

    #[inline(always)]
    fn pass_line(
        &mut self,
        number: u32,
        line: LineAccess,
        context: &mut Context<'_>,
    ) -> Result<(), Shortage> {
        let instruction = &self.misses.accesses[number];
        let (kind, hint) =
            instruction.op.map_or((AccessKind::Load, CacheHint::Normal), |op| (op.kind, op.hint));
        let (pc, sm, slot) = (instruction.pc, self.id as u16, instruction.slot.number);
        let access = CacheAccess {
            level: CacheLevel::L1,
            line: line.line,
            sectors: line.sectors,
            kind,
            hint,
            pc,
            sm,
            slot,
        };
        let (op, presence) = (instruction.op, self.l1.look_up(line.line));
        let is_free = line.charge == Charge::Free;
        let is_cached = |op: &Operation| !is_free && (!op.skips_l1 || line.line.is_local());
        if let Some(op) = op.filter(|op| kind == AccessKind::Load && is_cached(op)) {
            return self.load_line(number, op, (line, &access, presence), context);
        }
        self.misses.shortage(kind, context.now).filter(|_| !is_free).map_or(Ok(()), Err)?;
        let mut packet =
            self.misses.packet(access, line.charge, op.is_some_and(|op| op.destination.is_some()));
        let (instruction, mut sectors) = (&self.misses.accesses[number], 1);
        match op {
            Some(op) if kind == AccessKind::Store || kind == AccessKind::Atomic && line.line.is_local() => {
                pack_store(&mut packet.payload, instruction, op, line);
                packet.access.kind = AccessKind::Store;
                sectors = line.sectors.count();
                let place = self.l1.write(presence, &access, &packet.payload);
                self.count_hits(number, &access, line.sectors & presence.valid, context);
                self.report_eviction(place, context.now);
            }
            Some(op) => {
                self.l1.drop_sectors(
                    presence,
                    if op.skips_l1 || op.atomic.is_some() { line.sectors } else { Sectors::NONE },
                );
                if op.atomic.is_some() {
                    packet.atomic_passes = pack_atomic(&mut packet.payload, instruction, op, line.lanes);
                    sectors = packet.atomic_passes.into();
                }
            }
            None => {}
        }
        self.misses.wait_for(packet.entry, number, line.lanes);
        self.misses.send(packet, sectors, context);
        Ok(())
    }

    #[inline(always)]
    fn load_line(
        &mut self,
        number: u32,
        op: Operation,
        (line, access, presence): (LineAccess, &CacheAccess, Presence),
        context: &mut Context<'_>,
    ) -> Result<(), Shortage> {
        let (hits, pending) =
            (line.sectors & presence.valid, line.sectors & presence.pending & !presence.valid);
        let missing = line.sectors & !hits & !pending;
        if !missing.is_empty() {
            self.misses.shortage(AccessKind::Load, context.now).map_or(Ok(()), Err)?;
        }
        let place = self.l1.claim(presence, access);
        self.count_hits(number, access, hits | pending, context);
        let lanes_in =
            |unit: &MissUnit, sectors: Sectors| match sectors == line.sectors || line.line.is_local() {
                true => line.lanes,
                false => {
                    let offsets = &unit.accesses[number].offsets.0;
                    LaneMask(line.lanes.lanes().fold(0, |set, lane| {
                        set | u32::from(sectors.0 >> (offsets[lane] / SECTOR_BYTES) & 1) << lane
                    }))
                }
            };
        if let Some(place) = place {
            if let Some(row) = op.destination.filter(|_| !hits.is_empty() && !line.line.is_local()) {
                let instruction = &self.misses.accesses[number];
                let rows = &mut self.slots[instruction.slot.index()].warp.rows[row.into()..];
                gather(
                    rows,
                    self.l1.bytes(place),
                    &instruction.offsets,
                    lanes_in(&self.misses, hits),
                    op.width,
                );
            }
            let mut left = pending;
            while let Some(entry) = left.indices().next().map(|sector| self.l1.fetcher(place, sector)) {
                let its = Sectors(left.indices().fold(0, |set, sector| {
                    set | u8::from(self.l1.fetcher(place, sector) == entry) << sector
                }));
                self.misses.wait_for(entry, number, lanes_in(&self.misses, its));
                left = left & !its;
            }
        }
        if !missing.is_empty() {
            let mut packet = self.misses.packet(*access, line.charge, true);
            packet.access.sectors =
                place.map_or(missing, |place| self.l1.start_fill(place, access, missing, packet.entry));
            self.misses.wait_for(packet.entry, number, lanes_in(&self.misses, missing));
            self.misses.send(packet, 1, context);
            let id = self.misses.accesses[number].slot;
            self.cores[id.core()].scheduler.l1_event(id.warp(), L1Event::Miss(line.line), context.now);
            self.report_eviction(place, context.now);
        }
        Ok(())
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

#[inline(always)]
fn pack_store(payload: &mut Payload, access: &Access, op: Operation, line: LineAccess) {
    payload.written = if line.line.is_local() {
        // The bytes stay with the warp, and the words of lanes that do not store are not written.
        line.lanes.lanes().fold(0, |bytes, lane| bytes | 0xf << (4 * lane))
    } else {
        scatter(&mut payload.bytes, &access.operands, &access.offsets, line.lanes, op.width);
        byte_mask(&access.offsets, line.lanes, op.width)
    };
}

/// Gives the operations that L2 must make: for each sector, as many as the most lanes at one of its addresses.
fn pack_atomic(payload: &mut Payload, access: &Access, op: Operation, lanes: LaneMask) -> u8 {
    let operands = access.operands.split_at(op.width.words().into());
    let (mut at_address, mut in_sector) = ([0u8; 64], [0u8; 4]);
    payload.atomic = op.atomic;
    payload.lanes.clear();
    for lane in lanes.lanes() {
        let offset = access.offsets.0[lane];
        payload.lanes.push(AtomicLane::new(operands.into(), lane, offset, op.width));
        let (count, deepest) =
            (&mut at_address[offset as usize / 2], &mut in_sector[(offset / SECTOR_BYTES) as usize]);
        *count += 1;
        *deepest = (*deepest).max(*count);
    }
    in_sector.into_iter().sum()
}
