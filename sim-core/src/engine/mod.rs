//! The timing engine, which steps the SMs, the dispatcher and the memory shards.
//!
//! Latency is lookahead. Nothing that an SM sends can come back to any SM in less than a round trip, so all SMs run
//! a window of that many cycles on their own. The dispatcher and the shards then run the same window, shifted by
//! the request latency, on what the SMs sent. Each message carries its arrival time, and each receiver orders its
//! messages by what is in them, so the result is the same for any shorter window and any number of threads.

mod units;

use self::units::Units;
use crate::dispatch::{Dispatcher, Stream};
use crate::hang::{Scene, Watchdog};
use crate::launch::grid::Grid;
use crate::memory::{AddressMap, Shard};
use crate::observe::counters::{DramCounters, L2Counters, Tally};
use crate::policy::{Policies, PolicyCounters};
use crate::sm::{Kernel, Ledger, Sm, World};
use crate::{
    Address, BlockSpan, Config, ConfigError, Cycle, Cycles, Event, Fault, GlobalMemory, Interests,
    LaunchError, Line, Probe, Profile, Progress, ResidentWarp, Timing, WarpPath,
};

/// What the engine keeps of a launch in flight, beside what the SMs see.
struct Account {
    start: Cycle,
    l2: L2Counters,
    dram: DramCounters,
    /// What the policies had counted at its start.
    policy: PolicyCounters,
}

pub(crate) struct TimingEngine {
    /// When the last launch ended, and so when a new one starts.
    now: Cycle,
    /// The SMs have run up to here.
    sm_time: Cycle,
    round_trip: Cycles,
    request_latency: Cycles,
    units: Units,
    dispatcher: Dispatcher,
    map: AddressMap,
    /// By stream.
    kernels: Vec<Option<Kernel>>,
    accounts: Vec<Account>,
    events: Vec<Event>,
    watchdog: Watchdog,
}

impl TimingEngine {
    pub(crate) fn new(config: &Config, policies: &Policies, threads: usize) -> Result<Self, ConfigError> {
        let map = AddressMap::new(config);
        let placement = policies.placement(config)?;
        let (crossbar, launch) = (&config.crossbar, &config.launch);
        let way_back = crossbar.reply_latency_cycles.min(launch.dispatch_latency_cycles);
        Ok(Self {
            now: Cycle(0),
            sm_time: Cycle(0),
            round_trip: (crossbar.request_latency_cycles + way_back).into(),
            request_latency: crossbar.request_latency_cycles.into(),
            units: Units::new(config, &map, policies, threads)?,
            dispatcher: Dispatcher::new(config, placement),
            map,
            kernels: Vec::new(),
            accounts: Vec::new(),
            events: Vec::new(),
            watchdog: Watchdog::new(Cycle(0)),
        })
    }

    pub(crate) fn grids(&self) -> impl Iterator<Item = &Grid> {
        self.kernels.iter().flatten().map(|kernel| &kernel.grid)
    }

    pub(crate) fn warm_l2(&mut self, lines: impl Iterator<Item = Line>) {
        lines.for_each(|line| self.units.shards[self.map.shard(line)].preload(line));
    }

    /// A stream for one more launch, if there is any.
    pub(crate) fn free_stream(&self) -> Option<Stream> {
        let free = self.kernels.iter().position(Option::is_none).unwrap_or(self.kernels.len());
        u8::try_from(free).ok().map(Stream)
    }

    pub(crate) fn submit(&mut self, stream: Stream, grid: Grid) {
        self.collect_memory_counters();
        if self.grids().next().is_none() {
            self.units.hold_nothing();
            if grid.launch.cold {
                self.units.shards.iter_mut().for_each(Shard::flush);
            }
        }
        self.dispatcher.submit(stream, &grid, self.now);
        self.watchdog = Watchdog::new(self.now);
        self.units.outboxes().for_each(|outbox| put(&mut outbox.ledgers, stream, Ledger::new(&grid)));
        let policy = self.policy_counters();
        put(
            &mut self.accounts,
            stream,
            Account { start: self.now, l2: Default::default(), dram: Default::default(), policy },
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
        self.catch_up(memory, probe.interests());
        outcome
    }

    /// Makes the SMs' state exact, for whoever looks at it next.
    fn catch_up(&mut self, memory: &GlobalMemory, interests: Interests) {
        self.units
            .catch_up(self.sm_time, &World { kernels: &self.kernels, memory, map: &self.map, interests });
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
                self.catch_up(memory, interests);
                return Err(Fault::deadlock(self.paths()).into());
            } else if start >= deadline {
                self.catch_up(memory, interests);
                return Err(Fault::cycle_limit(limit, self.paths()).into());
            } else if is_watched && start >= self.watchdog.due {
                self.look_for_hang(memory, interests)?;
                continue;
            }
            let next_look = if is_watched { self.watchdog.due } else { Cycle::NEVER };
            self.sm_time = deadline.min(sm_stop).min(next_look).min(start + window.min(self.lookahead()));
            let world = World { kernels: &self.kernels, memory, map: &self.map, interests };
            self.units.run_sms([start, self.sm_time], &world);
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
        self.units.outboxes().for_each(|outbox| self.dispatcher.receive(&mut outbox.notices));
        let horizon = stop.min(self.sm_time + self.request_latency);
        let ended = self.dispatcher.run(horizon, |sm, order| self.units.send(sm, order));
        // Stopping at the end of a launch keeps later write-backs out of its counters.
        let until = ended.map_or(horizon, |(_, end)| end);
        self.units.run_shards(until, &self.map, memory);
        // A launch made after a pause starts here: everything before has been decided.
        self.now = until;
        ended.map(|(stream, _)| stream)
    }

    /// The least time in which one SM can affect another.
    fn lookahead(&self) -> Cycles {
        let direct =
            self.grids().filter(|grid| grid.uses_network()).map(|grid| grid.config.network_lookahead());
        direct.fold(self.round_trip, Cycles::min)
    }

    /// The start of the next window in which anything happens.
    fn next_window(&self) -> Cycle {
        let [sms, shards] = self.units.next_events();
        sms.min(shards.min(self.dispatcher.next_event()) - self.request_latency).max(self.sm_time)
    }

    /// The first cycle past any launch's limit, and that limit.
    fn deadline(&self) -> (Cycle, u64) {
        let limits = self.kernels.iter().zip(&self.accounts).filter_map(|(kernel, account)| {
            let limit = kernel.as_ref()?.grid.launch.max_cycles?;
            Some((account.start + Cycles(limit.min(Cycle::NEVER.0)), limit))
        });
        limits.min().unwrap_or((Cycle::NEVER, 0))
    }

    /// Gives the probe the window's events in order, up to the first fault.
    fn deliver_events(&mut self, probe: &mut dyn Probe) -> Result<(), Box<Fault>> {
        let faults = self.units.outboxes().filter_map(|outbox| outbox.fault.take());
        let fault = faults.min_by_key(|&(when, _)| when);
        self.units.outboxes().for_each(|outbox| self.events.append(&mut outbox.events));
        self.events.sort_by_key(|event| (event.cycle, event.actor.sm));
        let happened =
            |event: &Event| fault.as_ref().is_none_or(|&(when, _)| (event.cycle, event.actor.sm) <= when);
        self.events.drain(..).take_while(happened).for_each(|event| probe.event(&event));
        fault.map_or(Ok(()), |(_, fault)| Err(fault))
    }

    /// Adds what the shards have counted to every launch in flight.
    fn collect_memory_counters(&mut self) {
        for shard in &mut self.units.shards {
            let (l2, dram) = shard.take_counters();
            for account in &mut self.accounts {
                account.l2.add(&l2);
                account.dram.add(&dram);
            }
        }
    }

    fn policy_counters(&self) -> PolicyCounters {
        let mut counters = PolicyCounters::default();
        self.dispatcher.placement.count(&mut counters);
        self.units.sms().for_each(|sm| sm.count_policies(&mut counters));
        self.units.shards.iter().for_each(|shard| shard.count_policies(&mut counters));
        counters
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
        self.units.outboxes().for_each(|outbox| ledger.add(&outbox.ledgers[stream.index()]));
        let cycles = end - account.start;
        let unfinished = |span: &BlockSpan| BlockSpan { end: span.end.min(cycles).max(span.start), ..*span };
        let blocks: Vec<_> = self.dispatcher.spans(stream).iter().map(unfinished).collect();
        let timing = Timing {
            start: account.start,
            cycles,
            launch_cycles: cycles.min(grid.launch.overhead(&grid.config)),
            active_cycles: active_cycles(&blocks, grid.config.sm_count as usize),
            blocks: grid.clusters.by_number(blocks),
            sm: ledger.sm,
            l2: account.l2,
            dram: account.dram,
            policy: if account.policy.is_empty() {
                PolicyCounters::default()
            } else {
                self.policy_counters().since(&account.policy)
            },
        };
        Some(Profile::new(grid, ledger.instructions, Some(timing)))
    }

    pub(crate) fn warps(&self) -> impl Iterator<Item = ResidentWarp<'_>> {
        self.units.sms().flat_map(|sm| sm.warps(&self.kernels, self.sm_time))
    }

    fn paths(&self) -> Vec<WarpPath> {
        self.warps().flat_map(|warp| warp.paths()).collect()
    }

    #[cold]
    fn look_for_hang(&mut self, memory: &GlobalMemory, interests: Interests) -> Result<(), Box<Fault>> {
        if !self.watchdog.is_suspicious(self.dispatcher.progress().0) {
            return Ok(());
        }
        self.catch_up(memory, interests);
        let mut watchdog = std::mem::replace(&mut self.watchdog, Watchdog::new(self.now));
        let outcome = watchdog.look(&Scene {
            profiles: self.profiles(),
            warps: self.warps().collect(),
            memory,
            expects_blocks: self.dispatcher.next_event() < Cycle::NEVER
                || self.units.sms().any(Sm::expects_blocks),
            expects_writes: self.units.sms().any(|sm| sm.expects_writes(self.sm_time)),
        });
        self.watchdog = watchdog;
        outcome
    }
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
