//! The timing engine, which steps the SMs, the dispatcher and the memory shards.
//!
//! Latency is lookahead. Nothing that an SM sends can come back to any SM in less than a round trip, so all SMs run
//! a window of that many cycles on their own. The dispatcher and the shards then run the same window, shifted by
//! the request latency, on what the SMs sent. Each message carries its arrival time, and each receiver orders its
//! messages by what is in them, so the result is the same for any shorter window and any number of threads.

use rayon::prelude::*;

use crate::counters::{DramCounters, L2Counters, Tally};
use crate::dispatch::{Dispatcher, Stream};
use crate::grid::Grid;
use crate::hang::{Scene, Watchdog};
use crate::memory::crossbar::Packet;
use crate::memory::{AddressMap, Shard};
use crate::policy::Policies;
use crate::sm::{Kernel, Ledger, Outbox, Sm, World};
use crate::time::Time;
use crate::{
    Address, BlockSpan, Config, ConfigError, Cycle, Cycles, Event, Fault, GlobalMemory, Interests,
    LaunchError, Probe, Profile, Progress, ResidentWarp, Timing, WarpPath,
};

/// More groups than threads, so that a thread that finishes early can take another.
const GROUPS_PER_THREAD: usize = 4;
/// A window with fewer instructions and requests than this is done before another thread would wake.
const PARALLEL_WORK: u64 = 1000;

/// SMs that one host thread steps together.
struct Group {
    sms: Vec<Sm>,
    outbox: Outbox,
    /// From each shard.
    replies: Vec<Vec<Packet>>,
    next: Cycle,
}

/// What the engine keeps of a launch in flight, beside what the SMs see.
struct Account {
    start: Cycle,
    l2: L2Counters,
    dram: DramCounters,
}

pub(crate) struct TimingEngine {
    /// When the last launch ended, and so when a new one starts.
    now: Cycle,
    /// The SMs have run up to here.
    sm_time: Cycle,
    round_trip: Cycles,
    request_latency: Cycles,
    groups: Vec<Group>,
    sms_per_group: usize,
    shards: Vec<Shard>,
    dispatcher: Dispatcher,
    map: AddressMap,
    /// By stream.
    kernels: Vec<Option<Kernel>>,
    accounts: Vec<Account>,
    threads: usize,
    pool: Option<rayon::ThreadPool>,
    /// Whether the last window had enough work to share.
    is_busy: bool,
    events: Vec<Event>,
    watchdog: Watchdog,
}

impl TimingEngine {
    pub(crate) fn new(config: &Config, policies: &Policies, threads: usize) -> Result<Self, ConfigError> {
        let map = AddressMap::new(config);
        let sms_per_group =
            (config.sm_count as usize).div_ceil(if threads == 1 { 1 } else { threads * GROUPS_PER_THREAD });
        let mut sms = (0..config.sm_count).map(|id| Sm::new(id, config, policies)).peekable();
        let mut groups = Vec::new();
        while sms.peek().is_some() {
            groups.push(Group {
                sms: sms.by_ref().take(sms_per_group).collect::<Result<_, _>>()?,
                outbox: Outbox::new(map.shards as usize),
                replies: (0..map.shards).map(|_| Vec::new()).collect(),
                next: Cycle::NEVER,
            });
        }
        let shards = (0..map.shards)
            .map(|number| Shard::new(number, config, &map, policies, groups.len(), sms_per_group));
        let placement = policies.placement(config)?;
        let (crossbar, launch) = (&config.crossbar, &config.launch);
        let way_back = crossbar.reply_latency_cycles.min(launch.dispatch_latency_cycles);
        Ok(Self {
            now: Cycle(0),
            sm_time: Cycle(0),
            round_trip: (crossbar.request_latency_cycles + way_back).into(),
            request_latency: crossbar.request_latency_cycles.into(),
            shards: shards.collect::<Result<_, _>>()?,
            groups,
            sms_per_group,
            dispatcher: Dispatcher::new(config, placement),
            map,
            kernels: Vec::new(),
            accounts: Vec::new(),
            threads,
            pool: None,
            is_busy: false,
            events: Vec::new(),
            watchdog: Watchdog::new(Cycle(0)),
        })
    }

    pub(crate) fn grids(&self) -> impl Iterator<Item = &Grid> {
        self.kernels.iter().flatten().map(|kernel| &kernel.grid)
    }

    /// A stream for one more launch, if there is any.
    pub(crate) fn free_stream(&self) -> Option<Stream> {
        let free = self.kernels.iter().position(Option::is_none).unwrap_or(self.kernels.len());
        u8::try_from(free).ok().map(Stream)
    }

    pub(crate) fn submit(&mut self, stream: Stream, grid: Grid) {
        self.collect_memory_counters();
        if grid.launch.cold && self.grids().next().is_none() {
            self.shards.iter_mut().for_each(Shard::flush);
        }
        self.dispatcher.submit(stream, &grid, self.now);
        self.watchdog = Watchdog::new(self.now);
        for group in &mut self.groups {
            put(&mut group.outbox.ledgers, stream, Ledger::new(&grid));
        }
        put(
            &mut self.accounts,
            stream,
            Account { start: self.now, l2: Default::default(), dram: Default::default() },
        );
        put(&mut self.kernels, stream, Some(Kernel::new(grid)));
    }

    /// Runs until a launch ends or the time is `stop`, in windows of at most `window`. Gives the launch's profile
    /// and its launch bank.
    pub(crate) fn advance(
        &mut self,
        memory: &GlobalMemory,
        probe: &mut dyn Probe,
        window: Cycles,
        stop: Option<Cycle>,
    ) -> Result<Option<(Profile, Address)>, LaunchError> {
        let outcome = self.run_windows(memory, probe, window, stop);
        self.catch_up(memory);
        outcome
    }

    /// Executes the arithmetic that warps have put off, for whoever looks at them next.
    fn catch_up(&mut self, memory: &GlobalMemory) {
        let world = World { kernels: &self.kernels, memory, map: &self.map, interests: Interests::empty() };
        for group in &mut self.groups {
            group.sms.iter_mut().for_each(|sm| sm.catch_up_all(self.sm_time, &world, &mut group.outbox));
        }
    }

    fn run_windows(
        &mut self,
        memory: &GlobalMemory,
        probe: &mut dyn Probe,
        window: Cycles,
        stop: Option<Cycle>,
    ) -> Result<Option<(Profile, Address)>, LaunchError> {
        let interests = probe.interests();
        // A host that goes on at `stop` may yet change what the warps wait for.
        let is_watched = stop.is_none();
        let stop = stop.map_or(Cycle(u64::MAX), |stop| stop.max(self.now));
        // The SMs stop a request's latency before the dispatcher, at whose time a new launch starts.
        let sm_stop = Cycle(stop.0.saturating_sub(self.request_latency.0));
        loop {
            if let Some(stream) = self.run_memory(memory, stop) {
                let profile = self.profile(stream, self.now);
                self.dispatcher.forget(stream);
                self.watchdog = Watchdog::new(self.now);
                return Ok(
                    profile.zip(self.kernels[stream.index()].take().map(|kernel| kernel.grid.launch_bank))
                );
            }
            let (start, (deadline, limit)) = (self.next_window(), self.deadline());
            if self.sm_time >= sm_stop {
                return Ok(None);
            } else if start >= sm_stop {
                self.sm_time = sm_stop;
                continue;
            } else if start + self.request_latency >= Cycle::NEVER {
                self.catch_up(memory);
                return Err(Fault::deadlock(self.paths()).into());
            } else if start >= deadline {
                self.catch_up(memory);
                return Err(Fault::cycle_limit(limit, self.paths()).into());
            } else if is_watched && start >= self.watchdog.due {
                self.look_for_hang(memory)?;
                continue;
            }
            let next_look = if is_watched { self.watchdog.due } else { Cycle::NEVER };
            self.sm_time = deadline.min(sm_stop).min(next_look).min(start + window.min(self.round_trip));
            let (world, until) =
                (World { kernels: &self.kernels, memory, map: &self.map, interests }, self.sm_time);
            let sms_per_group = self.sms_per_group;
            each(self.pool.as_ref().filter(|_| self.is_busy), &mut self.groups, |group| {
                group.run(until, &world, sms_per_group)
            });
            self.shards.iter_mut().for_each(|shard| shard.first_reply = Time::NEVER);
            self.share_work();
            self.deliver_events(probe)?;
            let (blocks_done, blocks) = self.dispatcher.progress();
            let memory = if interests.contains(Interests::MEMORY) { self.memory_counters() } else { None };
            if probe.progress(&Progress { cycle: self.sm_time, blocks_done, blocks, memory }).is_break() {
                return Err(LaunchError::Paused);
            }
        }
    }

    /// Runs the dispatcher and the shards as far as the SMs allow, to `stop`, or to the end of a launch.
    fn run_memory(&mut self, memory: &GlobalMemory, stop: Cycle) -> Option<Stream> {
        for (index, group) in self.groups.iter_mut().enumerate() {
            self.dispatcher.receive(&mut group.outbox.notices);
            for (requests, shard) in group.outbox.requests.iter_mut().zip(&mut self.shards) {
                hand_over(requests, &mut shard.requests[index]);
            }
        }
        let (horizon, groups, size) =
            (stop.min(self.sm_time + self.request_latency), &mut self.groups, self.sms_per_group);
        let ended = self.dispatcher.run(horizon, |sm, order| {
            let group = &mut groups[sm / size];
            group.sms[sm % size].expect_block(order);
            group.next = group.next.min(order.arrival);
        });
        // Stopping at the end of a launch keeps later write-backs out of its counters.
        let until = ended.map_or(horizon, |(_, end)| end);
        each(self.pool.as_ref().filter(|_| self.is_busy), &mut self.shards, |shard| {
            shard.run(until.time(), memory)
        });
        for (index, shard) in self.shards.iter_mut().enumerate() {
            for (replies, group) in shard.replies.iter_mut().zip(&mut self.groups) {
                hand_over(replies, &mut group.replies[index]);
            }
        }
        // A launch made after a pause starts here: everything before has been decided.
        self.now = until;
        ended.map(|(stream, _)| stream)
    }

    /// The start of the next window in which anything happens.
    fn next_window(&self) -> Cycle {
        let memory =
            self.shards.iter().map(|shard| shard.next.cycle()).fold(self.dispatcher.next_event(), Cycle::min);
        let replies = self.shards.iter().map(|shard| shard.first_reply.cycle());
        let sms = self.groups.iter().map(|group| group.next).chain(replies);
        sms.fold(memory - self.request_latency, Cycle::min).max(self.sm_time)
    }

    /// The first cycle past any launch's limit, and that limit.
    fn deadline(&self) -> (Cycle, u64) {
        let limits = self.kernels.iter().zip(&self.accounts).filter_map(|(kernel, account)| {
            let limit = kernel.as_ref()?.grid.launch.max_cycles?;
            Some((account.start + Cycles(limit.min(Cycle::NEVER.0)), limit))
        });
        limits.min().unwrap_or((Cycle::NEVER, 0))
    }

    /// Decides whether the next phases are worth other threads, which start only once some are.
    fn share_work(&mut self) {
        let work: u64 = self.groups.iter_mut().map(|group| std::mem::take(&mut group.outbox.work)).sum();
        self.is_busy = work >= PARALLEL_WORK;
        if self.is_busy && self.threads > 1 && self.pool.is_none() {
            self.pool = rayon::ThreadPoolBuilder::new().num_threads(self.threads).build().ok();
        }
    }

    /// Gives the probe the window's events in order, up to the first fault.
    fn deliver_events(&mut self, probe: &mut dyn Probe) -> Result<(), Box<Fault>> {
        let faults = self.groups.iter_mut().filter_map(|group| group.outbox.fault.take());
        let fault = faults.min_by_key(|&(when, _)| when);
        self.groups.iter_mut().for_each(|group| self.events.append(&mut group.outbox.events));
        self.events.sort_by_key(|event| (event.cycle, event.actor.sm));
        let happened =
            |event: &Event| fault.as_ref().is_none_or(|&(when, _)| (event.cycle, event.actor.sm) <= when);
        self.events.drain(..).take_while(happened).for_each(|event| probe.event(&event));
        fault.map_or(Ok(()), |(_, fault)| Err(fault))
    }

    /// Adds what the shards have counted to every launch in flight.
    fn collect_memory_counters(&mut self) {
        for shard in &mut self.shards {
            let (l2, dram) = (std::mem::take(&mut shard.l2), std::mem::take(&mut shard.dram));
            for account in &mut self.accounts {
                account.l2.add(&l2);
                account.dram.add(&dram);
            }
        }
    }

    fn memory_counters(&mut self) -> Option<(L2Counters, DramCounters)> {
        self.collect_memory_counters();
        let account = &self.accounts[self.kernels.iter().position(Option::is_some)?];
        Some((account.l2, account.dram))
    }

    /// What each launch in flight has done so far.
    pub(crate) fn profiles(&mut self) -> Vec<Profile> {
        (0..self.kernels.len()).filter_map(|index| self.profile(Stream(index as u8), self.sm_time)).collect()
    }

    fn profile(&mut self, stream: Stream, end: Cycle) -> Option<Profile> {
        self.collect_memory_counters();
        let (grid, account) = (&self.kernels[stream.index()].as_ref()?.grid, &self.accounts[stream.index()]);
        let mut ledger = Ledger::new(grid);
        self.groups.iter().for_each(|group| ledger.add(&group.outbox.ledgers[stream.index()]));
        let cycles = end - account.start;
        let unfinished = |span: &BlockSpan| BlockSpan { end: span.end.min(cycles).max(span.start), ..*span };
        let blocks: Vec<_> = self.dispatcher.spans(stream).iter().map(unfinished).collect();
        let timing = Timing {
            start: account.start,
            cycles,
            launch_cycles: cycles.min(grid.launch.overhead(&grid.config)),
            active_cycles: active_cycles(&blocks, grid.config.sm_count as usize),
            blocks,
            sm: ledger.sm,
            l2: account.l2,
            dram: account.dram,
        };
        Some(Profile::new(grid, ledger.instructions, Some(timing)))
    }

    fn sms(&self) -> impl Iterator<Item = &Sm> {
        self.groups.iter().flat_map(|group| &group.sms)
    }

    pub(crate) fn warps(&self) -> impl Iterator<Item = ResidentWarp<'_>> {
        self.sms().flat_map(|sm| sm.warps(&self.kernels))
    }

    fn paths(&self) -> Vec<WarpPath> {
        self.warps().flat_map(|warp| warp.paths()).collect()
    }

    #[cold]
    fn look_for_hang(&mut self, memory: &GlobalMemory) -> Result<(), Box<Fault>> {
        if !self.watchdog.is_suspicious(self.dispatcher.progress().0) {
            return Ok(());
        }
        self.catch_up(memory);
        let mut watchdog = std::mem::replace(&mut self.watchdog, Watchdog::new(self.now));
        let outcome = watchdog.look(&Scene {
            profiles: self.profiles(),
            warps: self.warps().collect(),
            memory,
            expects_blocks: self.dispatcher.next_event() < Cycle::NEVER || self.sms().any(Sm::expects_blocks),
            expects_writes: self.sms().any(Sm::expects_writes),
        });
        self.watchdog = watchdog;
        outcome
    }
}

impl Group {
    fn run(&mut self, until: Cycle, world: &World<'_>, sms_per_group: usize) {
        for reply in self.replies.iter_mut().flat_map(|replies| replies.drain(..)) {
            self.sms[usize::from(reply.access.sm) % sms_per_group].expect_reply(reply);
        }
        self.next = self
            .sms
            .iter_mut()
            .map(|sm| sm.run(until, world, &mut self.outbox))
            .fold(Cycle::NEVER, Cycle::min);
    }
}

fn each<T: Send>(pool: Option<&rayon::ThreadPool>, units: &mut [T], run: impl Fn(&mut T) + Sync) {
    match pool {
        Some(pool) => pool.install(|| units.par_iter_mut().with_max_len(1).for_each(&run)),
        None => units.iter_mut().for_each(run),
    }
}

/// Moves messages without copying them, where it can.
fn hand_over<T>(from: &mut Vec<T>, to: &mut Vec<T>) {
    if to.is_empty() { std::mem::swap(from, to) } else { to.append(from) }
}

/// Sets a stream's item. Streams are taken lowest first, so the list grows by at most one.
fn put<T>(items: &mut Vec<T>, stream: Stream, item: T) {
    match items.get_mut(stream.index()) {
        Some(old) => *old = item,
        None => items.push(item),
    }
}

/// For each SM, the length of the union of its blocks' spans. The blocks are in order of their starts.
fn active_cycles(blocks: &[BlockSpan], sms: usize) -> Vec<Cycles> {
    let (mut active, mut covered) = (vec![Cycles(0); sms], vec![0; sms]);
    for block in blocks {
        let sm = block.sm as usize;
        active[sm] += Cycles(block.end.0.saturating_sub(block.start.0.max(covered[sm])));
        covered[sm] = covered[sm].max(block.end.0);
    }
    active
}
