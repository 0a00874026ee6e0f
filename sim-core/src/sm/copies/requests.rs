//! The requests that the bulk unit sends over the crossbar, and the counters of all copies.

use isa::{Atomic, CacheHint, LaneMask, Pc, Route, Row, Width};

use crate::device_memory::address::{LINE_BYTES, SECTOR_BYTES};
use crate::execute::copies::{Run, ThreadCopy, Transfer};
use crate::execute::decode::MemoryOp;
use crate::execute::warp::access::{Charge, Footprint};
use crate::execute::warp::lanes::AtomicLane;
use crate::memory::crossbar::{AtomicWork, Body, Requests, SectorWrite};
use crate::policy::{CacheAccess, CacheLevel};
use crate::sm::l1::misses::{Miss, Operation, Waiter};
use crate::sm::load_store::bank_conflicts::{Sharing, passes};
use crate::sm::{Context, Kernel, SlotId, Sm};
use crate::{AccessKind, Cycle, Line, Sectors};

/// The bytes of its line that a run within one line covers.
fn byte_mask(run: Run) -> u128 {
    u128::MAX >> (LINE_BYTES as u32 - run.bytes) << run.in_line().start
}

impl Sm {
    /// Sends the request for a run within one line, if there is room. Gives the number of its access if it is a read.
    pub(super) fn request(
        &mut self,
        origin: (SlotId, Pc),
        transfer: &Transfer,
        run: Run,
        array: &[u8],
        context: &mut Context<'_>,
    ) -> Option<Option<u32>> {
        let access = match transfer.route {
            Route::Store => {
                self.misses.room(false, context.now).ok()?;
                self.hold_everywhere(context.world.memory.buffer_of(Line::holding(run.address)), context);
                let (data, requests) = (&array[run.in_array()], &mut *context.requests);
                let (kind, body) = match transfer.reduction {
                    Some(atomic) => (AccessKind::Atomic, pack_reduction(requests, atomic, run, data)),
                    None => (AccessKind::Store, pack_write(requests, run, data)),
                };
                self.misses.send(self.cache_access(origin, run, kind), None, body, Charge::Own, context);
                None
            }
            route => Some(self.request_read(origin, run, route != Route::Prefetch, context)?),
        };
        self.data_banks.book((transfer.route != Route::Prefetch).into(), context.now);
        Some(access)
    }

    /// Asks L2 for a run, if there is room, as a load of its whole line into a staging row if its bytes are wanted.
    pub(super) fn request_read(
        &mut self,
        origin @ (id, pc): (SlotId, Pc),
        run: Run,
        wants_bytes: bool,
        context: &mut Context<'_>,
    ) -> Option<u32> {
        self.misses.room(true, context.now).ok()?;
        let (destination, kind) = (wants_bytes.then(|| self.take_staging_rows(id)), AccessKind::Load);
        let (request, number) = (self.cache_access(origin, run, kind), self.misses.accesses.take());
        let access = &mut self.misses.accesses[number];
        (access.slot, access.stream, access.pc) = (id, self.slots[id.index()].stream, pc);
        (access.outstanding, access.ready) = (0, Cycle(0));
        access.offsets = Row::from_fn(|lane| 4 * lane as u32);
        access.op = Some(Operation {
            kind,
            width: Width::B32,
            hint: CacheHint::Normal,
            skips_l1: true,
            atomic: None,
            destination,
        });
        if let Some((row, bytes)) = destination.zip(self.unheld_line(request.line, context.world.memory)) {
            self.slots[id.index()].warp.rows[usize::from(row)] = bytemuck::cast(*bytes);
        }
        let waiter = Waiter { access: number, lanes: LaneMask::ALL, next: None };
        let miss = Miss { line: request.line, sectors: request.sectors, frame: None, waiter };
        let entry =
            self.misses.take_miss(miss, if wants_bytes { request.sectors.count() } else { 0 }, context.now);
        self.misses.send(request, Some(entry), (Body::Read, 1), Charge::Own, context);
        if let Some(sent) = context.requests.to[context.world.map.shard(request.line)].last_mut() {
            sent.ticket.is_bulk = true;
        }
        Some(number)
    }

    fn cache_access(&self, (id, pc): (SlotId, Pc), run: Run, kind: AccessKind) -> CacheAccess {
        CacheAccess {
            level: CacheLevel::L2,
            line: Line::holding(run.address),
            sectors: Sectors::touched_and_full(byte_mask(run)).0,
            kind,
            hint: CacheHint::Normal,
            pc,
            sm: self.id as u16,
            slot: id.number,
        }
    }

    pub(super) fn count_transfer(&self, id: SlotId, transfer: &Transfer, context: &mut Context<'_>) {
        let counters = &mut context.outbox.ledgers[self.slots[id.index()].stream.index()].sm.copies;
        let (count, bytes) = match (transfer.route, transfer.reduction) {
            (Route::Load | Route::Multicast, _) => (&mut counters.bulk_loads, &mut counters.bulk_load_bytes),
            (Route::Store, None) => (&mut counters.bulk_stores, &mut counters.bulk_store_bytes),
            (Route::Store, Some(_)) => (&mut counters.bulk_stores, &mut counters.bulk_reduction_bytes),
            (Route::Prefetch | Route::Peer, _) => return,
        };
        *count += 1;
        *bytes += transfer.runs.iter().map(|run| u64::from(run.bytes)).sum::<u64>();
    }

    /// Counts a `cp.async` as the load that it is to L1, and gives its passes of the data banks. Through L1 it
    /// reads and then writes. Round L1 the reply is written straight to shared memory, sector by sector, unless it must be
    /// taken apart.
    pub(super) fn count_copy_traffic(
        &self,
        id: SlotId,
        at @ (kernel, pc): (&Kernel, Pc),
        load: &MemoryOp,
        copy: &ThreadCopy,
        context: &mut Context<'_>,
    ) -> u32 {
        let (reading, config) = (self.count_traffic(id, at, load, context), &kernel.grid.config);
        let banks = config.sm.shared_memory.banks;
        let writing =
            passes(&mut context.outbox.banks, banks, &copy.offsets, copy.lanes, copy.width, Sharing::Merged);
        let writing = if config.ideal.conflict_free_banks { writing.ideal } else { writing.taken };
        let taken = match load.strong {
            None => reading + writing,
            Some(_) => reading.max(writing).max(parted_lanes(copy, &context.outbox.footprint)),
        };
        let ledger = &mut context.outbox.ledgers[self.slots[id.index()].stream.index()];
        ledger.instructions[pc.index()].traffic.wavefronts += u64::from(taken - reading);
        ledger.sm.other_wavefronts += u64::from(taken - reading);
        ledger.sm.copies.thread_copies += 1;
        taken
    }
}

/// The lanes that share a sector with their neighbour, and do not put their half beside the other.
fn parted_lanes(copy: &ThreadCopy, source: &Footprint) -> u32 {
    let (from, to) = (&source.low.0, &copy.offsets.0);
    let is_parted = |lane: usize| {
        source.global.contains(lane ^ 1)
            && from[lane] ^ from[lane ^ 1] == SECTOR_BYTES / 2
            && to[lane].abs_diff(to[lane ^ 1]) != SECTOR_BYTES / 2
    };
    (source.global & LaneMask::from_fn(is_parted)).count()
}

/// Gives the body of a store, and its length on the crossbar.
fn pack_write(requests: &mut Requests, run: Run, data: &[u8]) -> (Body, u32) {
    let (first, mask, mut line) = (requests.sectors.len() as u32, byte_mask(run), [0; LINE_BYTES]);
    line[run.in_line()].copy_from_slice(data);
    let (touched, full) = Sectors::touched_and_full(mask);
    let write = |sector: usize| SectorWrite {
        bytes: line.as_chunks().0[sector],
        mask: (mask >> (SECTOR_BYTES as usize * sector)) as u32,
    };
    requests.sectors.extend(touched.indices().map(write));
    (Body::Write { first }, touched.count() + u32::from(touched != full))
}

/// Likewise of a reduction, in which each element is one lane's atomic.
fn pack_reduction(requests: &mut Requests, atomic: Atomic, run: Run, data: &[u8]) -> (Body, u32) {
    let (first, width) = (requests.lanes.len(), atomic.ty.width());
    for (element, offset) in
        data.chunks_exact(width.bytes() as usize).zip(run.in_line().step_by(width.bytes() as usize))
    {
        let mut lane = AtomicLane::new([&[Row::default(); 2]; 2], 0, offset as u32, width);
        lane.value = element.iter().rev().fold(0, |value, &byte| value << 8 | u128::from(byte));
        requests.lanes.push(lane);
    }
    let (lanes, sectors) =
        ((requests.lanes.len() - first) as u8, Sectors::touched_and_full(byte_mask(run)).0.count());
    let work = AtomicWork { passes: sectors as u8, depth: 1 };
    (Body::Atomic { atomic, first: first as u32, lanes, work }, sectors + 1)
}
