//! What L1 has in flight: its queue of accesses, its miss and write entries, and the SM's crossbar ports.

use std::collections::VecDeque;

use isa::{CacheHint, LaneMask, Pc, Row, Width};

use super::entries::Entries;
use crate::device_memory::global::BufferSet;
use crate::dispatch::Stream;
use crate::execute::warp::access::{Charge, LineAccess};
use crate::memory::crossbar::{Body, Port, Request, Ticket};
use crate::policy::{CacheAccess, CacheLevel};
use crate::sm::plan::Dependences;
use crate::sm::{Context, SlotId};
use crate::support::host::prefetch;
use crate::support::pool::Pool;
use crate::{AccessKind, Config, Cycle, Cycles, Line, Sectors};

/// A warp instruction, from its issue until it has passed the tag stage and the time of its result is known.
#[derive(Default)]
#[repr(C)]
pub(in crate::sm) struct Access {
    pub slot: SlotId,
    pub stream: Stream,
    pub dependences: Dependences,
    pub pc: Pc,
    /// Absent for a prefetch.
    pub op: Option<Operation>,
    /// The replies that it waits for, and one more while it is in the queue.
    pub outstanding: u16,
    /// Its lines in the queue.
    pub lines: u16,
    pub wavefronts: u32,
    /// What a texture read adds to the latency of its lines.
    pub filter_latency: u32,
    /// The buffer from which a load took its data at issue.
    pub taken_from: BufferSet,
    /// When the last of its data so far can be used.
    pub ready: Cycle,
    /// What a store or an atomic read from its registers at issue.
    pub operands: Vec<Row>,
    pub offsets: Row,
}

#[derive(Clone, Copy)]
pub(in crate::sm) struct Operation {
    pub kind: AccessKind,
    pub width: Width,
    pub hint: CacheHint,
    pub skips_l1: bool,
    pub atomic: Option<isa::Atomic>,
    pub destination: Option<u16>,
}

impl Access {
    /// Whether a warp waits for its result.
    #[inline(always)]
    pub(in crate::sm) fn has_result(&self) -> bool {
        self.op.is_some_and(|op| op.destination.is_some() || op.kind == AccessKind::Load)
    }
}

/// Why the tag stage stalls.
#[derive(Clone, Copy)]
pub(in crate::sm) enum Shortage {
    MissEntry,
    WriteEntry,
    Port,
}

/// Some lanes of an access that wait for a miss, and the next such in [`MissUnit::waiters`].
#[derive(Clone, Copy, Default)]
pub(in crate::sm) struct Waiter {
    pub access: u32,
    pub lanes: LaneMask,
    pub next: Option<u32>,
}

/// What a miss entry is for.
#[derive(Clone, Copy, Default)]
pub(in crate::sm) struct Miss {
    pub line: Line,
    /// Those that are still to be put in `frame` and in the waiters' registers.
    pub sectors: Sectors,
    pub frame: Option<u32>,
    pub waiter: Waiter,
}

pub(in crate::sm) struct MissUnit {
    /// When the tag stage next has work.
    pub next_tag: Cycle,
    pub accesses: Pool<Access>,
    /// Accesses with the cycle from which they can pass the tag stage, and their lines.
    pub queue: VecDeque<(Cycle, u32)>,
    pub lines: VecDeque<LineAccess>,
    /// The lines of the first access that have passed.
    pub lines_done: u16,
    pub stalled: Option<(Shortage, Cycle)>,
    /// For requests whose reply carries data, and for the others.
    pub reads: Entries,
    pub writes: Entries,
    /// One for each of `reads`.
    pub misses: Vec<Miss>,
    /// The first whose bytes have not been taken in.
    pub unfilled: u32,
    pub waiters: Pool<Waiter>,
    send: Port,
    receive: Port,
    port_queue: Cycles,
    round_trip: Cycles,
    pub hit_latency: Cycles,
    pub pass_latency: u64,
}

impl MissUnit {
    pub(in crate::sm) fn new(config: &Config) -> Self {
        let crossbar = &config.crossbar;
        Self {
            next_tag: Cycle::NEVER,
            accesses: Pool::default(),
            queue: VecDeque::new(),
            lines: VecDeque::new(),
            lines_done: 0,
            stalled: None,
            reads: Entries::new(config.sm.l1.miss_entries, config.ideal.coalesced_accesses),
            writes: Entries::new(config.sm.l1.write_entries, config.ideal.coalesced_accesses),
            misses: Vec::new(),
            unfilled: 0,
            waiters: Pool::default(),
            send: Port::new(crossbar.sm_send_bytes_per_cycle, 1.0),
            receive: Port::new(crossbar.sm_receive_bytes_per_cycle, 1.0),
            port_queue: crossbar.queue_cycles.into(),
            round_trip: (crossbar.request_latency_cycles + crossbar.reply_latency_cycles).into(),
            pass_latency: config.sm.load_store.pass_latency_cycles.into(),
            hit_latency: config.sm.pipes.global.latency.into(),
        }
    }

    pub(in crate::sm) fn allocate(&mut self) {
        self.misses.resize(self.reads.allocate(), Miss::default());
        self.writes.allocate();
    }

    #[inline(always)]
    pub(in crate::sm) fn miss(&mut self, entry: u32) -> &mut Miss {
        &mut self.misses[self.reads.index(entry)]
    }

    /// What a request lacks to be sent now.
    #[inline(always)]
    pub(in crate::sm) fn room(&self, returns_data: bool, now: Cycle) -> Result<(), Shortage> {
        match returns_data {
            true if !self.reads.has_room(now) => Err(Shortage::MissEntry),
            false if !self.writes.has_room(now) => Err(Shortage::WriteEntry),
            _ if self.send.free_at.cycle() >= now + self.port_queue => Err(Shortage::Port),
            _ => Ok(()),
        }
    }

    /// When all that has been sent has passed the port.
    pub(in crate::sm) fn all_sent_at(&self) -> Cycle {
        self.send.free_at.cycle()
    }

    /// Has a stalled tag stage try again once it has what it lacks.
    #[inline(always)]
    pub(super) fn schedule_retry(&mut self) {
        let Some((shortage, since)) = self.stalled else { return };
        self.next_tag = since.next().max(match shortage {
            Shortage::MissEntry => self.reads.retry_at(),
            Shortage::WriteEntry => self.writes.retry_at(),
            // Waiting until the port's queue is half empty passes lines in batches and keeps the port as busy.
            Shortage::Port => self.send.free_at.cycle() - Cycles(self.port_queue.0 / 2),
        });
    }

    /// Has lanes of an access wait for a miss entry that another has taken.
    #[inline(always)]
    pub(super) fn wait_for(&mut self, entry: u32, access: u32, lanes: LaneMask) {
        let arrival = self.reads.arrival(entry);
        if arrival < Cycle::NEVER {
            self.accesses[access].ready = self.accesses[access].ready.max(arrival + self.hit_latency);
        } else {
            let number = self.waiters.take();
            self.waiters[number] =
                Waiter { access, lanes, next: self.miss(entry).waiter.next.replace(number) };
            self.accesses[access].outstanding += 1;
        }
    }

    /// Takes a miss entry for a reply of `sectors`. The reply books the SM's port now, in order of asking.
    #[inline(always)]
    pub(in crate::sm) fn take_miss(&mut self, miss: Miss, sectors: u32, now: Cycle) -> u32 {
        let entry = self.reads.take(self.receive.pass(now.time(), sectors).cycle() + self.round_trip);
        self.accesses[miss.waiter.access].outstanding += 1;
        *self.miss(entry) = miss;
        prefetch(self.miss(entry.wrapping_add(8)));
        entry
    }

    /// Sends a request of `flits` sectors' length, with its miss entry or else a write entry.
    #[inline(always)]
    pub(in crate::sm) fn send(
        &mut self,
        access: CacheAccess,
        miss: Option<u32>,
        (body, flits): (Body, u32),
        charge: Charge,
        context: &mut Context<'_>,
    ) {
        let (sent, flits) = (context.now, if charge == Charge::Free { 0 } else { flits });
        let number = miss.unwrap_or_else(|| self.writes.take(sent));
        let ticket = Ticket { number, sm: access.sm, returns_data: miss.is_some(), is_bulk: false };
        if charge != Charge::Free {
            (if miss.is_some() { &mut self.reads } else { &mut self.writes }).pay(number);
        }
        context.outbox.work += 1;
        let requests = &mut context.requests.to[context.world.map.shard(access.line)];
        prefetch(requests.as_ptr().wrapping_add(requests.len() + 2));
        requests.push(Request {
            sent,
            delay: self.send.pass(sent.time(), flits) - sent.time(),
            access: CacheAccess { level: CacheLevel::L2, ..access },
            ticket,
            charge,
            flits: flits as u8,
            body,
        });
    }
}
