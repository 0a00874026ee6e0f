//! What L1 has in flight: its queue of accesses, its miss and write entries, and the SM's crossbar ports.

use std::collections::VecDeque;

use isa::{CacheHint, LaneMask, Pc, Row, Width};
use smallvec::SmallVec;

use super::plan::Dependences;
use super::{Context, SlotId};
use crate::dispatch::Stream;
use crate::memory::crossbar::{Packet, Payload, Port};
use crate::policy::{CacheAccess, CacheLevel};
use crate::pool::Pool;
use crate::time::Time;
use crate::warp::access::{Charge, LineAccess};
use crate::{AccessKind, Config, Cycle, Cycles};

/// A warp instruction, from its issue until its last request is answered.
#[derive(Default)]
#[repr(C)]
pub(super) struct Access {
    pub slot: SlotId,
    pub stream: Stream,
    pub pc: Pc,
    pub dependences: Dependences,
    /// What a texture read adds to the latency of its lines.
    pub filter_latency: u32,
    /// Its place in the order of the SM's accesses.
    pub sequence: u64,
    /// Absent for a prefetch.
    pub op: Option<Operation>,
    /// Its requests in flight, and one more while it is in the queue.
    pub outstanding: u32,
    pub wavefronts: u32,
    /// When the last of its data so far can be used.
    pub ready: Cycle,
    pub lines: SmallVec<[LineAccess; 4]>,
    /// What a store or an atomic read from its registers at issue.
    pub operands: Vec<Row>,
    pub offsets: Row,
}

#[derive(Clone, Copy)]
pub(super) struct Operation {
    pub kind: AccessKind,
    pub width: Width,
    pub hint: CacheHint,
    pub skips_l1: bool,
    pub atomic: Option<isa::Atomic>,
    pub destination: Option<u16>,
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
pub(super) enum Shortage {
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
    pub queue: VecDeque<(Cycle, u32)>,
    /// The lines of the first that have passed.
    pub lines_done: usize,
    pub stalled: Option<(Shortage, Cycle)>,
    /// For each request in flight, the accesses that wait for it, with their lanes.
    pub entries: Pool<SmallVec<[(u32, LaneMask); 2]>>,
    /// Free miss entries and free write entries.
    pub credits: [u32; 2],
    #[expect(clippy::vec_box, reason = "the boxes travel with packets")]
    pub payloads: Vec<Box<Payload>>,
    /// The latest first.
    pub replies: Vec<Packet>,
    replies_are_sorted: bool,
    pub send: Port,
    pub receive: Port,
    pub port_queue: Cycles,
    request_latency: Cycles,
    pub hit_latency: Cycles,
    pub pass_latency: u64,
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
        }
    }

    #[inline(always)]
    pub(super) fn schedule_reply(&mut self) {
        let arrival = self.replies.last().map_or(Time::NEVER, |reply| reply.arrival);
        self.next_reply = arrival.next_edge().max(self.receive.free_at.cycle());
    }

    /// What a request lacks to be sent now.
    #[inline(always)]
    pub(super) fn shortage(&self, kind: AccessKind, now: Cycle) -> Option<Shortage> {
        match (kind, self.credits) {
            (AccessKind::Load, [0, _]) => Some(Shortage::MissEntry),
            (AccessKind::Store | AccessKind::Atomic, [_, 0]) => Some(Shortage::WriteEntry),
            _ => (self.send.free_at.cycle() >= now + self.port_queue).then_some(Shortage::Port),
        }
    }

    #[inline(always)]
    pub(super) fn wait_for(&mut self, entry: u32, access: u32, lanes: LaneMask) {
        self.entries[entry].push((access, lanes));
        self.accesses[access].outstanding += 1;
    }

    /// Takes an entry and a payload for a request.
    #[inline(always)]
    pub(super) fn packet(&mut self, access: CacheAccess, charge: Charge, returns_data: bool) -> Packet {
        self.credits[usize::from(access.kind != AccessKind::Load)] -= u32::from(charge != Charge::Free);
        let (entry, payload) = (self.entries.take(), self.payloads.pop().unwrap_or_default());
        self.payloads.last().into_iter().for_each(|next| crate::host::prefetch(&raw const **next));
        let access = CacheAccess { level: CacheLevel::L2, ..access };
        Packet { arrival: Time(0), access, entry, charge, returns_data, atomic_passes: 0, payload }
    }

    #[inline(always)]
    pub(super) fn send(&mut self, mut packet: Packet, sectors: u32, context: &mut Context<'_>) {
        let sent =
            self.send.pass(context.now.time(), if packet.charge == Charge::Free { 0 } else { sectors });
        packet.arrival = sent + self.request_latency.ticks();
        context.outbox.work += 1;
        context.outbox.requests[context.world.map.shard(packet.access.line)].push(packet);
    }
}
