//! The back of the load-store unit: L1's tag stage, its miss and write entries, and the SM's crossbar ports.
//!
//! Accesses pass the tag stage in order, line by line. A line that needs an entry or the port, and cannot have it,
//! stalls the stage; the sub-cores' queues then fill, and their warps are throttled.

use std::collections::VecDeque;

use isa::{CacheHint, LaneMask, Pc, Row, Scope, Width};
use smallvec::SmallVec;

use super::l1::{Place, Presence};
use super::scoreboard::{Forwarding, Readiness};
use super::{Context, Kernel, SlotId, Sm};
use crate::decode::MemoryOp;
use crate::dispatch::Stream;
use crate::global::SECTOR_BYTES;
use crate::memory::crossbar::{Packet, Payload, Port};
use crate::policy::{CacheAccess, CacheLevel, L1Event};
use crate::pool::Pool;
use crate::time::Time;
use crate::warp::access::{Charge, LineAccess};
use crate::warp::lanes::{AtomicLane, gather, scatter};
use crate::{AccessKind, Config, Cycle, Cycles, MemorySpace, Sectors, Stall};

/// A warp instruction, from its issue until its last request is answered.
#[derive(Default)]
#[repr(C)]
pub(super) struct Access {
    pub slot: SlotId,
    pub stream: Stream,
    pc: Pc,
    /// Its place in the order of the SM's accesses.
    pub sequence: u64,
    /// Absent for a prefetch.
    op: Option<Operation>,
    /// Its requests in flight, and one more while it is in the queue.
    outstanding: u32,
    wavefronts: u32,
    /// When the last of its data so far can be used.
    ready: Cycle,
    lines: Vec<LineAccess>,
    /// What a store or an atomic read from its registers at issue.
    operands: Vec<Row>,
    offsets: Row,
}

#[derive(Clone, Copy)]
struct Operation {
    kind: AccessKind,
    width: Width,
    hint: CacheHint,
    skips_l1: bool,
    atomic: Option<isa::Atomic>,
    destination: Option<u16>,
}

impl Access {
    /// Whether a warp waits for its result.
    pub(super) fn has_result(&self) -> bool {
        self.op.is_some_and(|op| op.destination.is_some() || op.kind == AccessKind::Load)
    }

    pub(super) fn is_write(&self) -> bool {
        self.op.is_some_and(|op| op.kind != AccessKind::Load)
    }
}

/// Why the tag stage stalls.
#[derive(Clone, Copy)]
enum Shortage {
    MissEntry,
    WriteEntry,
    Port,
}

pub(super) struct MissUnit {
    /// When the tag stage next has work, and when the next reply is taken.
    pub next_tag: Cycle,
    pub next_reply: Cycle,
    pub accesses: Pool<Access>,
    /// Accesses with the cycle from which they can pass the tag stage.
    queue: VecDeque<(Cycle, u32)>,
    /// The lines of the first that have passed.
    lines_done: usize,
    stalled: Option<(Shortage, Cycle)>,
    /// For each request in flight, the accesses that wait for it, with their lanes.
    entries: Pool<SmallVec<[(u32, LaneMask); 2]>>,
    /// Free miss entries and free write entries.
    credits: [u32; 2],
    #[expect(clippy::vec_box, reason = "the boxes travel with packets")]
    payloads: Vec<Box<Payload>>,
    /// The latest first.
    replies: Vec<Packet>,
    replies_are_sorted: bool,
    send: Port,
    receive: Port,
    port_queue: Cycles,
    request_latency: Cycles,
    hit_latency: Cycles,
    pass_latency: u64,
}

impl MissUnit {
    pub(super) fn new(config: &Config) -> Self {
        let crossbar = &config.crossbar;
        Self {
            next_tag: Cycle::NEVER,
            next_reply: Cycle::NEVER,
            accesses: Pool::default(),
            queue: VecDeque::new(),
            lines_done: 0,
            stalled: None,
            entries: Pool::default(),
            credits: [config.sm.l1.miss_entries, config.sm.l1.write_entries],
            payloads: Vec::new(),
            replies: Vec::new(),
            replies_are_sorted: true,
            send: Port::new(crossbar.sm_send_bytes_per_cycle, 1.0),
            receive: Port::new(crossbar.sm_receive_bytes_per_cycle, 1.0),
            port_queue: crossbar.queue_cycles.into(),
            request_latency: crossbar.request_latency_cycles.into(),
            pass_latency: config.sm.load_store.pass_latency_cycles.into(),
            hit_latency: config.sm.pipes.global.latency.into(),
        }
    }

    #[inline(always)]
    pub(super) fn expect_reply(&mut self, reply: Packet) {
        self.replies.push(reply);
        self.replies_are_sorted = false;
    }

    /// Orders the replies by (arrival, entry).
    #[inline(always)]
    pub(super) fn sort_replies(&mut self) {
        if !std::mem::replace(&mut self.replies_are_sorted, true) {
            self.replies.sort_unstable_by_key(|reply| std::cmp::Reverse((reply.arrival, reply.entry)));
            self.schedule_reply();
            self.replies.iter().for_each(|reply| crate::host::prefetch(&raw const reply.payload.bytes));
        }
    }

    #[inline(always)]
    fn schedule_reply(&mut self) {
        let arrival = self.replies.last().map_or(Time::NEVER, |reply| reply.arrival);
        self.next_reply = arrival.next_edge().max(self.receive.free_at.cycle());
    }

    /// What a request lacks to be sent now.
    #[inline(always)]
    fn shortage(&self, kind: AccessKind, now: Cycle) -> Option<Shortage> {
        match (kind, self.credits) {
            (AccessKind::Load, [0, _]) => Some(Shortage::MissEntry),
            (AccessKind::Store | AccessKind::Atomic, [_, 0]) => Some(Shortage::WriteEntry),
            _ => (self.send.free_at.cycle() >= now + self.port_queue).then_some(Shortage::Port),
        }
    }

    #[inline(always)]
    fn wait_for(&mut self, entry: u32, access: u32, lanes: LaneMask) {
        self.entries[entry].push((access, lanes));
        self.accesses[access].outstanding += 1;
    }

    /// Takes an entry and a payload for a request.
    #[inline(always)]
    fn packet(&mut self, access: CacheAccess, charge: Charge, returns_data: bool) -> Packet {
        self.credits[usize::from(access.kind != AccessKind::Load)] -= u32::from(charge != Charge::Free);
        let (entry, payload) = (self.entries.take(), self.payloads.pop().unwrap_or_default());
        let access = CacheAccess { level: CacheLevel::L2, ..access };
        Packet { arrival: Time(0), access, entry, charge, returns_data, atomic_passes: 0, payload }
    }

    #[inline(always)]
    fn send(&mut self, mut packet: Packet, sectors: u32, context: &mut Context<'_>) {
        let sent =
            self.send.pass(context.now.time(), if packet.charge == Charge::Free { 0 } else { sectors });
        packet.arrival = sent + self.request_latency.ticks();
        context.outbox.work += 1;
        context.outbox.requests[context.world.map.shard(packet.access.line)].push(packet);
    }
}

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
        access.offsets = footprint.offsets;
        std::mem::swap(&mut access.lines, &mut footprint.lines);
        self.l1.prefetch(access.lines[0].line);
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
            self.try_issue_at(id.core(), now);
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

    /// Takes the next reply off the crossbar.
    pub(super) fn take_reply(&mut self, context: &mut Context<'_>) {
        let (unit, now) = (&mut self.misses, context.now);
        let Some(reply) = unit.replies.pop() else { return };
        let CacheAccess { kind, line, sectors, .. } = reply.access;
        if reply.returns_data && reply.charge != Charge::Free {
            unit.receive.pass(reply.arrival, sectors.count());
            if kind == AccessKind::Load {
                self.l1.fill(&reply);
            }
        }
        unit.schedule_reply();
        unit.credits[usize::from(kind != AccessKind::Load)] += u32::from(reply.charge != Charge::Free);
        if matches!(unit.stalled, Some((Shortage::MissEntry | Shortage::WriteEntry, _))) {
            unit.next_tag = now;
        }
        let mut waiters = std::mem::take(&mut unit.entries[reply.entry]);
        for (number, lanes) in waiters.drain(..) {
            let access = &mut self.misses.accesses[number];
            access.ready = access.ready.max(now + self.misses.hit_latency);
            if let Some(Operation { destination: Some(row), width, atomic, .. }) =
                access.op.filter(|_| !line.is_local())
            {
                let rows = &mut self.slots[access.slot.index()].warp.rows[row.into()..];
                match atomic {
                    Some(atomic) => reply.payload.lanes.iter().for_each(|lane| lane.deliver(atomic, rows)),
                    None => gather(rows, &reply.payload.bytes, &access.offsets, lanes, width),
                }
            }
            self.answer(number, context);
        }
        let unit = &mut self.misses;
        unit.entries[reply.entry] = waiters;
        unit.entries.release(reply.entry);
        unit.payloads.push(reply.payload);
    }

    /// Counts off one thing that an access waits for, and ends the access if that was the last.
    #[inline(always)]
    fn answer(&mut self, number: u32, context: &mut Context<'_>) {
        let access = &mut self.misses.accesses[number];
        access.outstanding -= 1;
        if access.outstanding > 0 {
            return;
        }
        if access.has_result() {
            let plan = &context.world.kernel(access.stream).plans[access.pc.index()];
            let readiness = Readiness::new(access.ready, Stall::LongScoreboard, Forwarding::None);
            self.slots[access.slot.index()].scoreboard.set(&plan.writes, readiness);
        }
        self.access_ended(number, context);
        self.misses.accesses.release(number);
    }
}

#[inline(always)]
fn pack_store(payload: &mut Payload, access: &Access, op: Operation, line: LineAccess) {
    payload.written = if line.line.is_local() {
        // The bytes stay with the warp, and the words of lanes that do not store are not written.
        line.lanes.lanes().fold(0, |bytes, lane| bytes | 0xf << (4 * lane))
    } else {
        scatter(&mut payload.bytes, &access.operands, &access.offsets, line.lanes, op.width);
        crate::warp::lanes::byte_mask(&access.offsets, line.lanes, op.width)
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
