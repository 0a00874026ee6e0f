//! A shard: the slices and channels of one share of the addresses, and the queue of requests before them.

use std::collections::VecDeque;

use super::address_map::AddressMap;
use super::bytes::{WrittenLines, carry_out};
use super::crossbar::{Body, Replies, Requests, Ticket};
use super::dram::Channel;
use super::fetches::{FetchId, Fetches};
use super::slices::{Arrival, Beyond, Slices};
use crate::execute::warp::access::Charge;
use crate::observe::counters::{DramCounters, L2Counters};
use crate::policy::{CacheAccess, DramRequest, Policies, PolicyCounters};
use crate::support::host::{prefetch, vectorised};
use crate::support::time::{Ticks, Time};
use crate::{Config, ConfigError, Cycle, Cycles, GlobalMemory, Line, Sectors};

/// How many requests ahead the host is asked for tags and bytes, so that its cache misses overlap.
const PREFETCH_DISTANCE: usize = 12;

/// A shard's replies, by group of SMs.
pub(crate) struct Post {
    pub groups: Vec<Replies>,
    /// A group has two to this power of SMs.
    group_shift: u32,
    /// The earliest arrival among them.
    pub first: Cycle,
}

impl Post {
    pub(crate) fn new(groups: usize, group_shift: u32) -> Self {
        Self { groups: vec![Replies::default(); groups], group_shift, first: Cycle::NEVER }
    }

    pub(crate) fn clear(&mut self) {
        self.groups.iter_mut().for_each(Replies::clear);
        self.first = Cycle::NEVER;
    }

    #[inline(always)]
    pub(super) fn to(&mut self, ticket: Ticket) -> &mut Replies {
        &mut self.groups[usize::from(ticket.sm) >> self.group_shift]
    }

    #[inline(always)]
    pub(super) fn arrives(&mut self, ticket: Ticket, time: Time) {
        self.first = self.first.min(time.next_edge());
        self.to(ticket).arrivals.push((ticket, time.next_edge()));
    }
}

pub(crate) struct Shard {
    /// The time of its next event.
    pub next: Time,
    /// In order of arrival, and then of SM.
    queue: VecDeque<Arrival>,
    /// No request is served before this, because the miss entries were all in use.
    resumed_at: Time,
    miss_entries: usize,
    request_latency: Ticks,
    slices: Slices,
    dram: Dram,
    /// For sorting a batch: the cycle, the group and the place there.
    order: Vec<u64>,
}

/// A shard's channels, each of which is brought up to date only when something depends on it.
struct Dram {
    channels: Vec<Channel>,
    /// The requests in all their queues.
    queued: usize,
    fetches: Fetches,
    counters: DramCounters,
    map: AddressMap,
}

impl Shard {
    pub(crate) fn new(
        number: u32,
        config: &Config,
        map: &AddressMap,
        policies: &Policies,
    ) -> Result<Self, ConfigError> {
        let channel = |channel| {
            Ok(Channel::new(number * map.channels + channel, config, policies.dram_scheduler(config)?))
        };
        Ok(Self {
            next: Time::NEVER,
            queue: VecDeque::new(),
            resumed_at: Time(0),
            miss_entries: (config.l2.miss_entries * map.slices()) as usize,
            request_latency: Cycles::from(config.crossbar.request_latency_cycles).ticks(),
            slices: Slices::new(number, config, map, policies)?,
            dram: Dram {
                channels: (0..map.channels).map(channel).collect::<Result<_, _>>()?,
                queued: 0,
                fetches: Fetches::new(),
                counters: DramCounters::default(),
                map: map.clone(),
            },
            order: Vec::new(),
        })
    }

    pub(crate) fn flush(&mut self) {
        self.slices.flush();
    }

    pub(crate) fn preload(&mut self, line: Line) {
        self.slices.preload(line, &self.dram.map);
    }

    pub(crate) fn count_policies(&self, counters: &mut PolicyCounters) {
        self.slices.count_policies(counters);
        self.dram.channels.iter().for_each(|channel| channel.scheduler.count(counters));
    }

    pub(crate) fn take_counters(&mut self) -> (L2Counters, DramCounters) {
        (std::mem::take(&mut self.slices.counters), std::mem::take(&mut self.dram.counters))
    }

    /// Takes the requests that each group has sent to shard `number` in a window from `start` on.
    #[inline(always)]
    fn admit_inline(
        &mut self,
        (number, start): (usize, Cycle),
        batches: &[Requests],
        memory: &GlobalMemory,
        post: &mut Post,
    ) {
        let mut written = WrittenLines::NONE;
        if self.queue.is_empty() {
            // Starts again at the front, which the host is likelier to have at hand.
            self.queue.clear();
        }
        for (group, batch) in batches.iter().enumerate() {
            for (place, request) in batch.to[number].iter().enumerate() {
                self.order.push((request.sent - start).0 << 44 | (group as u64) << 32 | place as u64);
                if !matches!(request.body, Body::Read) {
                    written.insert(request.access.line);
                    memory.prefetch(request.access.line, request.access.sectors);
                }
                if let Body::Write { first } = request.body {
                    prefetch(batch.sectors.as_ptr().wrapping_add(first as usize));
                }
            }
        }
        self.order.sort_unstable();
        for key in self.order.drain(..) {
            let batch = &batches[(key >> 32) as usize % (1 << 12)];
            let request = &batch.to[number][key as u32 as usize];
            let mut bytes = 0;
            if let Body::Write { first } = request.body {
                for (sector, write) in request.access.sectors.indices().zip(&batch.sectors[first as usize..])
                {
                    bytes |= u128::from(write.mask) << (32 * sector);
                }
            }
            if written.may_hold(request.access.line) {
                carry_out(request, batch, memory, post);
            }
            let bytes = if request.charge == Charge::WholeLine { u128::MAX } else { bytes };
            self.queue.push_back(self.slices.route(request, bytes, &self.dram.map));
        }
        self.next = self.next.min(start.time() + self.request_latency);
    }

    /// Runs every event before `until`. Every request that arrives before then must have been admitted.
    #[inline(always)]
    fn run_inline(&mut self, until: Time, map: &AddressMap, post: &mut Post) {
        prefetch(&raw const *self);
        self.queue.iter().take(PREFETCH_DISTANCE).for_each(|arrival| self.slices.prefetch(arrival));
        let mut next = Time::NEVER;
        while let Some(arrival) = self.queue.front() {
            let now = self.resumed_at.max(arrival.request.sent.time() + self.request_latency);
            if now >= until {
                next = now;
                break;
            }
            if self.dram.queued >= self.miss_entries {
                let Some(freed) = self.dram.serve_first(until, post) else { break };
                self.slices.counters.miss_entry_stall_cycles += (freed.cycle() - now.cycle()).0;
                self.resumed_at = self.resumed_at.max(freed);
                continue;
            }
            if let Some(later) = self.queue.get(PREFETCH_DISTANCE) {
                self.slices.prefetch(later);
            }
            if let Some(soon) = self.queue.get(PREFETCH_DISTANCE / 2) {
                self.slices.prefetch_further(soon);
            }
            let (reply, fetch) = self.slices.serve(arrival, now, map, &mut (&mut self.dram, &mut *post));
            self.dram.fetches.answer(fetch, reply, post);
            for write_back in self.slices.write_backs.drain(..) {
                let (cause, line) = (&arrival.request.access, write_back.line);
                if !write_back.partial.is_empty() {
                    self.dram.push(cause, (line, write_back.partial), (FetchId::NONE, false), now, post);
                }
                self.dram.push(cause, (line, write_back.dirty), (FetchId::NONE, true), now, post);
            }
            self.queue.pop_front();
        }
        for channel in 0..self.dram.channels.len() {
            self.dram.run_channel(channel, until, post);
            next = next.min(self.dram.channels[channel].next);
        }
        self.next = next;
        self.dram.fetches.forget_before(until - self.slices.longest_data_way());
    }
}

vectorised! {
    @large
    pub(crate) fn admit(shard: &mut Shard, window: (usize, Cycle), batches: &[Requests], memory: &GlobalMemory, post: &mut Post) {
        shard.admit_inline(window, batches, memory, post);
    }
}

vectorised! {
    @large
    pub(crate) fn run(shard: &mut Shard, until: Time, map: &AddressMap, post: &mut Post) {
        shard.run_inline(until, map, post);
    }
}

vectorised! {
    @large
    fn serve_until(dram: &mut Dram, channel: usize, until: Time, most: usize, post: &mut Post) {
        let channel = &mut dram.channels[channel];
        for _ in 0..most {
            if channel.next >= until {
                break;
            }
            let (done, fetch) = channel.serve(&mut dram.counters);
            dram.fetches.finish(fetch, done, post);
            dram.queued -= 1;
        }
    }
}

impl Dram {
    #[inline(always)]
    fn run_channel(&mut self, channel: usize, until: Time, post: &mut Post) {
        if self.channels[channel].next < until {
            serve_until(self, channel, until, usize::MAX, post);
        }
    }

    /// Serves the request that is due first, if that is before `until`, and gives its time.
    #[inline(always)]
    fn serve_first(&mut self, until: Time, post: &mut Post) -> Option<Time> {
        let (time, channel) = self.channels.iter().map(|channel| channel.next).zip(0..).min()?;
        serve_until(self, channel, until, 1, post);
        (time < until).then_some(time)
    }

    #[inline(always)]
    fn push(
        &mut self,
        cause: &CacheAccess,
        (line, sectors): (Line, Sectors),
        (fetch, is_write): (FetchId, bool),
        now: Time,
        post: &mut Post,
    ) {
        let (at, CacheAccess { sm, slot, pc, .. }) = (self.map.dram(line), *cause);
        self.run_channel(at.channel, now, post);
        let request =
            DramRequest { row: at.row, bank: at.bank, sm, slot, pc, sectors: sectors.count() as u8, fetch };
        self.channels[at.channel].push(request, is_write, now);
        self.queued += 1;
    }
}

impl Beyond for (&mut Dram, &mut Post) {
    #[inline(always)]
    fn fetch(&mut self, access: &CacheAccess, sectors: Sectors, now: Time) -> FetchId {
        let fetch = self.0.fetches.start();
        self.0.push(access, (access.line, sectors), (fetch, false), now, self.1);
        fetch
    }

    #[inline(always)]
    fn not_before(&mut self, fetch: FetchId, now: Time) -> FetchId {
        (0..self.0.channels.len()).for_each(|channel| self.0.run_channel(channel, now, self.1));
        self.0.fetches.not_before(fetch, now)
    }
}
