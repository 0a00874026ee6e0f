//! A shard: the slices and channels of one share of the addresses, and the requests among them.
//!
//! A request visits the slice in its SM's partition. If that is not the line's home, a miss, a write or an atomic
//! goes on to the home slice, and from there a miss goes to DRAM. The request's bytes are read or written at its
//! first visit, which so fixes the order of all accesses to a line; the rest is timing.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::address_map::AddressMap;
use super::crossbar::{Packet, Port, distance};
use super::dram::Channel;
use super::l2::{Lookup, SliceCache, WriteBacks};
use super::queue::TimedQueue;
use crate::counters::{DramCounters, L2Counters};
use crate::global::SECTOR_BYTES;
use crate::host::prefetch;
use crate::policy::{CacheAccess, DramRequest, Policies};
use crate::pool::Pool;
use crate::tags::Set;
use crate::time::{Ticks, Time};
use crate::warp::access::Charge;
use crate::{AccessKind, Config, ConfigError, Cycles, GlobalMemory, Line, Sectors};

/// About the most requests that a slice serves in a window.
const WARM_UP_DEPTH: usize = 48;

/// A request's first visit, and its second at the line's home.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    Near,
    Home,
}

/// What a slice waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Ticket {
    /// DRAM's answer to a request at one of its visits.
    Dram(Stage, u32),
    /// The home slice's answer to a request.
    Link(u32),
    /// The end of a write-back of this slice.
    WriteBack(u16),
}

#[derive(Clone, Copy, Default)]
struct Visit {
    slice: u16,
    set: Set,
    /// The sectors asked of this slice.
    wanted: Sectors,
    /// What they still lack.
    lookup: Lookup,
}

#[derive(Default)]
#[repr(align(64))]
struct Transaction {
    packet: Option<Packet>,
    visits: [Visit; 2],
}

struct Slice {
    cache: SliceCache,
    /// When it next serves a request.
    next: Time,
    /// When its tags and data are free.
    free_at: Time,
    /// Requests from SMs and from other partitions, in order of sender or of sending. Apart, they cannot block
    /// each other.
    inputs: [TimedQueue<(u64, u32)>; 2],
    /// Free miss entries: for DRAM, and for other partitions. A request needs one, and may take write-backs' too.
    credits: [i32; 2],
    link: Port,
    /// Requests that wait for sectors which others are fetching.
    merged: FxHashMap<Line, SmallVec<[(Stage, u32); 4]>>,
}

/// What a slice's work takes.
struct Costs {
    tag: Ticks,
    read_sector: Ticks,
    write_sector: Ticks,
    partial_write: Ticks,
    atomic: Ticks,
    latency: Ticks,
    atomic_latency: Ticks,
    link_latency: Ticks,
    reply_latency: Ticks,
    distance: Ticks,
}

pub(crate) struct Shard {
    /// Requests from each group of SMs, and replies to each.
    pub requests: Vec<Vec<Packet>>,
    pub replies: Vec<Vec<Packet>>,
    sms_per_group: usize,
    /// The number of its first slice in the GPU.
    first_slice: u32,
    /// The earliest arrival among its replies that the SMs have not taken yet.
    pub first_reply: Time,
    /// The time of its next event.
    pub next: Time,
    pub l2: L2Counters,
    pub dram: DramCounters,
    slices: Vec<Slice>,
    channels: Vec<Channel>,
    transactions: Pool<Transaction>,
    /// Ties go by order of sending, which unlike a transaction's number does not depend on the window.
    answers: TimedQueue<(u64, Ticket)>,
    sent: u64,
    arrivals: Vec<(Time, u16, u32)>,
    map: AddressMap,
    costs: Costs,
}

impl Shard {
    pub(crate) fn new(
        number: u32,
        config: &Config,
        map: &AddressMap,
        policies: &Policies,
        groups: usize,
        sms_per_group: usize,
    ) -> Result<Self, ConfigError> {
        let l2 = &config.l2;
        let cycles = |count: f64| config.ticks_at(l2.clock_mhz, count);
        let slice = |_| {
            Ok(Slice {
                cache: SliceCache::new(config, policies.l2(config)?),
                next: Time::NEVER,
                free_at: Time(0),
                inputs: Default::default(),
                credits: [l2.miss_entries as i32; 2],
                link: Port::new(l2.link_bytes_per_cycle, config.sm_clock_mhz / l2.clock_mhz),
                merged: FxHashMap::default(),
            })
        };
        let costs = Costs {
            tag: cycles(1.0),
            read_sector: cycles(f64::from(SECTOR_BYTES) / l2.read_bytes_per_cycle),
            write_sector: cycles(f64::from(SECTOR_BYTES) / l2.write_bytes_per_cycle),
            partial_write: cycles(l2.partial_write_cycles),
            atomic: cycles(l2.atomic_cycles),
            latency: cycles(l2.latency_cycles.into()),
            atomic_latency: cycles(l2.atomic_latency_cycles.into()),
            link_latency: cycles(l2.link_latency_cycles.into()),
            distance: Cycles::from(config.crossbar.distance_cycles).ticks(),
            reply_latency: Cycles::from(config.crossbar.reply_latency_cycles).ticks(),
        };
        Ok(Self {
            requests: (0..groups).map(|_| Vec::new()).collect(),
            replies: (0..groups).map(|_| Vec::new()).collect(),
            sms_per_group,
            first_slice: number * map.slices(),
            first_reply: Time::NEVER,
            next: Time::NEVER,
            l2: L2Counters::default(),
            dram: DramCounters::default(),
            slices: (0..map.slices()).map(slice).collect::<Result<_, _>>()?,
            channels: (0..map.channels)
                .map(|channel| {
                    Ok(Channel::new(
                        number * map.channels + channel,
                        config,
                        policies.dram_scheduler(config)?,
                    ))
                })
                .collect::<Result<_, _>>()?,
            transactions: Pool::default(),
            answers: TimedQueue::default(),
            sent: 0,
            arrivals: Vec::new(),
            map: map.clone(),
            costs,
        })
    }

    /// Empties the slices. Dirty lines are dropped, as if written back beforehand.
    pub(crate) fn flush(&mut self) {
        self.slices.iter_mut().for_each(|slice| slice.cache.tags.clear());
    }

    /// Runs every event before `until`. Every request that arrives before then must have been handed over.
    pub(crate) fn run(&mut self, until: Time, memory: &GlobalMemory) {
        self.admit();
        self.warm_up(until, memory);
        loop {
            let earliest =
                |(time, unit), (index, next)| if next < time { (next, index) } else { (time, unit) };
            let units = self
                .slices
                .iter()
                .map(|slice| slice.next)
                .chain(self.channels.iter().map(|channel| channel.next));
            let (now, unit) = (1..).zip(units).fold((self.answers.next_time(), 0), earliest);
            if now >= until {
                self.next = now;
                return;
            }
            if unit == 0 {
                self.answer(now);
            } else if unit <= self.slices.len() {
                self.serve(unit - 1, now, memory);
            } else if let Some((done, request)) =
                self.channels[unit - 1 - self.slices.len()].serve(now, &mut self.dram)
            {
                self.expect(done, request.ticket);
            }
        }
    }

    /// Queues new requests at their slices, by (arrival, sender).
    fn admit(&mut self) {
        for packet in self.requests.iter_mut().flat_map(|packets| packets.drain(..)) {
            let visits = self.map.slices_of(packet.access.line, packet.access.sm).map(|at| Visit {
                slice: at.slice,
                set: self.slices[usize::from(at.slice)].cache.tags.set(at.number),
                wanted: packet.access.sectors,
                lookup: Lookup::default(),
            });
            let id = self.transactions.take();
            self.arrivals.push((packet.arrival, packet.access.sm, id));
            self.transactions[id] = Transaction { packet: Some(packet), visits };
        }
        self.arrivals.sort_unstable();
        for (arrival, sm, id) in self.arrivals.drain(..) {
            self.slices[usize::from(self.transactions[id].visits[0].slice)].inputs[0]
                .push(arrival, (sm.into(), id));
        }
        (0..self.slices.len()).for_each(|slice| self.schedule(slice));
    }

    /// Asks the host for what the events before `until` will touch, so that its cache misses overlap.
    fn warm_up(&self, until: Time, memory: &GlobalMemory) {
        let inputs = self.slices.iter().flat_map(|slice| slice.inputs.iter().zip([Stage::Near, Stage::Home]));
        let requests = inputs.flat_map(|(input, stage)| {
            input.before(until).take(WARM_UP_DEPTH).map(move |(_, id)| (stage, id))
        });
        let answered = self.answers.before(until).filter_map(|(_, ticket)| match ticket {
            Ticket::Dram(stage, id) => Some((stage, id)),
            Ticket::Link(id) => Some((Stage::Near, id)),
            Ticket::WriteBack(_) => None,
        });
        let visits = requests.clone().chain(answered);
        visits.clone().for_each(|(_, id)| prefetch(&raw const self.transactions[id]));
        for (stage, id) in visits {
            let visit = self.transactions[id].visits[stage as usize];
            self.slices[usize::from(visit.slice)].cache.tags.prefetch(visit.set);
        }
        let first_visits = requests.filter(|&(stage, _)| stage == Stage::Near);
        for packet in first_visits.filter_map(|(_, id)| self.transactions[id].packet.as_ref()) {
            memory.prefetch(packet.access.line);
            prefetch(&raw const *packet.payload);
        }
    }

    #[inline(always)]
    fn expect(&mut self, time: Time, ticket: Ticket) {
        self.sent += 1;
        self.answers.push(time, (self.sent, ticket));
    }

    /// The arrival of each input's first request, if there is a miss entry for it.
    #[inline(always)]
    fn heads(&self, slice: usize) -> [Time; 2] {
        let slice = &self.slices[slice];
        let has_credit = [slice.credits[0] > 0 && slice.credits[1] > 0, slice.credits[0] > 0];
        [0, 1].map(|input| if has_credit[input] { slice.inputs[input].next_time() } else { Time::NEVER })
    }

    #[inline(always)]
    fn schedule(&mut self, slice: usize) {
        let [near, home] = self.heads(slice);
        self.slices[slice].next = self.slices[slice].free_at.max(near.min(home));
    }

    fn serve(&mut self, index: usize, now: Time, memory: &GlobalMemory) {
        let [near, home] = self.heads(index);
        let stage = if home <= near { Stage::Home } else { Stage::Near };
        let Some((_, (_, id))) = self.slices[index].inputs[stage as usize].pop() else { return };
        let Transaction { packet: Some(packet), visits } = &mut self.transactions[id] else { return };
        if stage == Stage::Near {
            move_bytes(packet, memory);
        }
        if packet.charge == Charge::Free {
            self.finish(stage, id, now);
            return self.schedule(index);
        }
        let (slice, costs) = (&mut self.slices[index], &self.costs);
        let (visit, is_home) = (visits[stage as usize], usize::from(visits[1].slice) == index);
        let access = CacheAccess { sectors: visit.wanted, ..packet.access };
        let sectors = visit.wanted.count();
        *match (stage, access.kind) {
            (Stage::Home, _) => &mut self.l2.link_sectors,
            (_, AccessKind::Load) => &mut self.l2.read_sectors,
            (_, AccessKind::Store) => &mut self.l2.write_sectors,
            (_, AccessKind::Atomic) => &mut self.l2.atomic_sectors,
        } += u64::from(sectors);
        let written = if packet.charge == Charge::WholeLine { u128::MAX } else { packet.payload.written };

        let (mut write_backs, mut lookup) = (WriteBacks::new(), Lookup::default());
        let busy = match (access.kind, is_home) {
            (AccessKind::Load, _) => {
                lookup = slice.cache.read(visit.set, &access, &mut write_backs);
                costs.read_sector.times(sectors).max(costs.tag)
            }
            (AccessKind::Store, true) => {
                slice.cache.write(visit.set, &access, written, &mut write_backs);
                let (touched, full) = Sectors::touched_and_full(written);
                costs.write_sector.times(sectors) + costs.partial_write.times((touched != full).into())
            }
            (AccessKind::Atomic, true) => {
                lookup = slice.cache.read(visit.set, &access, &mut write_backs);
                costs.atomic.times(packet.atomic_passes.into())
            }
            (kind, false) => {
                if kind == AccessKind::Store {
                    slice.cache.copy(visit.set, &access, written, &mut write_backs);
                }
                lookup.fetch = visit.wanted;
                costs.read_sector
            }
        };
        slice.free_at = now + busy;
        self.l2.hit_sectors += u64::from((visit.wanted & !lookup.fetch).count());
        visits[stage as usize].lookup = lookup;

        if !lookup.pending.is_empty() {
            slice.merged.entry(access.line).or_default().push((stage, id));
        }
        if lookup.fetch.is_empty() {
            self.finish(stage, id, now + busy);
        } else if is_home {
            self.ask_dram(index, &access, (access.line, lookup.fetch), (Ticket::Dram(stage, id), false), now);
        } else {
            slice.credits[1] -= 1;
            visits[1].wanted = lookup.fetch;
            let sent = if access.kind == AccessKind::Load { now } else { slice.link.pass(now, sectors) };
            let home = usize::from(visits[1].slice);
            self.slices[home].cache.tags.prefetch(visits[1].set);
            self.sent += 1;
            self.slices[home].inputs[1].push(sent + costs.link_latency, (self.sent, id));
            self.schedule(home);
        }
        for write_back in write_backs {
            let ticket = Ticket::WriteBack(index as u16);
            if !write_back.partial.is_empty() {
                self.ask_dram(index, &access, (write_back.line, write_back.partial), (ticket, false), now);
            }
            self.ask_dram(index, &access, (write_back.line, write_back.dirty), (ticket, true), now);
        }
        self.schedule(index);
    }

    #[inline(always)]
    fn ask_dram(
        &mut self,
        slice: usize,
        cause: &CacheAccess,
        what: (Line, Sectors),
        (ticket, is_write): (Ticket, bool),
        now: Time,
    ) {
        let (at, CacheAccess { sm, slot, pc, .. }) = (self.map.dram(what.0), *cause);
        let request =
            DramRequest { row: at.row, bank: at.bank, sm, slot, pc, sectors: what.1.count() as u8, ticket };
        self.slices[slice].credits[0] -= 1;
        self.channels[at.channel].push(request, is_write, now);
    }

    /// Takes the next answer from DRAM or from another partition.
    fn answer(&mut self, now: Time) {
        let Some((_, (_, ticket))) = self.answers.pop() else { return };
        let (stage, id, credit) = match ticket {
            Ticket::WriteBack(slice) => return self.return_credit(slice.into(), 0, now),
            Ticket::Dram(stage, id) => (stage, id, 0),
            Ticket::Link(id) => (Stage::Near, id, 1),
        };
        let Transaction { packet: Some(packet), visits } = &mut self.transactions[id] else { return };
        let (visit, CacheAccess { line, kind, .. }) = (&mut visits[stage as usize], packet.access);
        let (index, set, sectors) =
            (usize::from(visit.slice), visit.set, std::mem::take(&mut visit.lookup.fetch));
        self.return_credit(index, credit, now);
        self.finish(stage, id, now);
        if kind == AccessKind::Load || credit == 0 {
            self.slices[index].cache.fill(set, line, sectors);
            self.wake_merged(index, line, sectors, now);
        }
    }

    #[inline(always)]
    fn return_credit(&mut self, index: usize, kind: usize, now: Time) {
        let slice = &mut self.slices[index];
        slice.credits[kind] += 1;
        if slice.credits[kind] == 1 {
            let waited_since = slice.free_at.max(slice.inputs[0].next_time());
            self.l2.miss_entry_stall_cycles += (now.cycle() - waited_since.cycle()).0;
            slice.free_at = slice.free_at.max(now);
            self.schedule(index);
        }
    }

    fn wake_merged(&mut self, index: usize, line: Line, sectors: Sectors, now: Time) {
        let merged = &mut self.slices[index].merged;
        let Some(mut waiters) = (!merged.is_empty()).then(|| merged.remove(&line)).flatten() else { return };
        waiters.retain(|&mut (stage, id)| {
            let lookup = &mut self.transactions[id].visits[stage as usize].lookup;
            lookup.pending = lookup.pending & !sectors;
            let still_waits = !lookup.pending.is_empty();
            self.finish(stage, id, now);
            still_waits
        });
        if !waiters.is_empty() {
            self.slices[index].merged.insert(line, waiters);
        }
    }

    /// Ends a visit, unless it still lacks something.
    #[inline(always)]
    fn finish(&mut self, stage: Stage, id: u32, now: Time) {
        let (transaction, costs) = (&mut self.transactions[id], &self.costs);
        let visit = transaction.visits[stage as usize];
        if !(visit.lookup.fetch | visit.lookup.pending).is_empty() {
            return;
        }
        if stage == Stage::Home {
            let has_data = transaction.packet.as_ref().is_some_and(|packet| packet.returns_data);
            let link = &mut self.slices[usize::from(visit.slice)].link;
            let sent = if has_data { link.pass(now, visit.wanted.count()) } else { now };
            self.expect(sent + costs.link_latency, Ticket::Link(id));
        } else if let Some(mut packet) = transaction.packet.take() {
            let extra =
                if packet.access.kind == AccessKind::Atomic { costs.atomic_latency } else { Ticks(0) };
            let wire = distance(packet.access.sm, self.first_slice + u32::from(visit.slice), costs.distance);
            packet.arrival = now + costs.latency + extra + costs.reply_latency + wire;
            self.first_reply = self.first_reply.min(packet.arrival);
            self.replies[usize::from(packet.access.sm) / self.sms_per_group].push(packet);
            self.transactions.release(id);
        }
    }
}

/// Reads or writes a request's bytes in global memory.
#[inline(always)]
fn move_bytes(packet: &mut Packet, memory: &GlobalMemory) {
    #[expect(unsafe_code, reason = "shards on several threads share global memory")]
    // SAFETY: each line belongs to one shard, a shard runs on one thread at a time, and SMs never run beside shards.
    let Some(line) = (unsafe { memory.line_unchecked(packet.access.line) }) else { return };
    let payload = &mut *packet.payload;
    match (packet.access.kind, payload.atomic) {
        (AccessKind::Load, _) => payload.bytes = *line,
        (AccessKind::Atomic, Some(atomic)) => {
            memory.heap.apply(atomic, &mut payload.lanes, packet.access.line, line)
        }
        _ => payload.write_to(line),
    }
}
