//! A streaming multiprocessor.
//!
//! [`Sm`] owns its units, and each module here adds a stage to it. `residency` brings warps and takes them away.
//! `sub_core` issues their instructions as the launch's `plan` says, and `load_store` and `l1` carry their accesses to
//! the crossbar and back. `copies` and `tensor` time what runs in the background, and `network` reaches the other SMs
//! of a cluster.

mod context;
mod copies;
mod l1;
mod load_store;
mod network;
mod plan;
mod residency;
mod slot;
mod sub_core;
mod tensor;

use std::collections::VecDeque;

pub(crate) use self::context::{Context, Kernel, Ledger, Outbox, World};
use self::l1::L1;
use self::l1::misses::MissUnit;
use self::load_store::data_banks::DataBanks;
use self::load_store::ordering::Ordering;
use self::network::Network;
pub(crate) use self::network::Peers;
use self::residency::ResidentBlock;
use self::slot::{Slot, SlotId, State};
use self::sub_core::SubCore;
use self::sub_core::agenda::Agenda;
use self::sub_core::fetch::Fetch;
use crate::device_memory::global::BufferSet;
use crate::dispatch::{BlockOrder, Stream};
use crate::memory::crossbar::Replies;
use crate::policy::{Policies, PolicyCounters, WarpId};
use crate::support::bits;
use crate::support::host::{prefetch, vectorised};
use crate::support::pool::Pool;
use crate::{Config, ConfigError, Cycle, Cycles, EventKind, Interests, LaunchId, ResidentWarp};

pub(crate) struct Sm {
    id: u32,
    agenda: Agenda,
    cores: Vec<SubCore>,
    slots: Vec<Slot>,
    blocks: Pool<ResidentBlock>,
    data_banks: DataBanks,
    fetch: Fetch,
    /// Whether its schedulers are asked, and told of L1, as a greedy one need not be.
    has_own_scheduler: bool,
    pub inbox: Replies,
    misses: MissUnit,
    l1: L1,
    held: BufferSet,
    ordering: Ordering,
    barrier_free_at: Cycle,
    barrier_interval: Cycles,
    barrier_latency: Cycles,
    /// The blocks on their way to it, and the arrival of the first.
    orders: VecDeque<BlockOrder>,
    next_order: Cycle,
    last_launch: LaunchId,
    /// The stream of its blocks, unless it has had others since it was last idle.
    stream: Stream,
    has_other_streams: bool,
    warp_start_at: Cycle,
    /// For each sub-core, the slots that blocks hold; and the sub-core whose turn it is to take a warp.
    taken: Vec<u64>,
    next_core: usize,
    /// There once it has held a block of a cluster.
    network: Option<Box<Network>>,
    /// There once a warp group has made a product.
    tensor: Option<Box<tensor::TensorCores>>,
}

impl Sm {
    pub(crate) fn new(id: u32, config: &Config, policies: &Policies) -> Result<Self, ConfigError> {
        let (sm, count) = (&config.sm, config.sm.sub_cores as usize);
        let core = |_| Ok(SubCore::new(config, policies.warp_scheduler(config)?));
        let has_own_scheduler = policies.warp_scheduler(config)?.as_greedy().is_none();
        Ok(Self {
            id,
            has_own_scheduler,
            inbox: Replies::default(),
            agenda: Agenda::new(count),
            cores: (0..count).map(core).collect::<Result<_, _>>()?,
            slots: (0..sm.max_warps.next_multiple_of(sm.sub_cores)).map(|_| Slot::default()).collect(),
            blocks: Pool::default(),
            data_banks: DataBanks::new(),
            fetch: Fetch::new(config),
            misses: MissUnit::new(config),
            l1: L1::new(config, policies.l1(config)?, has_own_scheduler),
            held: BufferSet::NONE,
            ordering: Ordering::new(),
            barrier_free_at: Cycle(0),
            barrier_interval: sm.pipes.barrier.interval.into(),
            barrier_latency: sm.pipes.barrier.latency.into(),
            orders: VecDeque::new(),
            next_order: Cycle::NEVER,
            last_launch: LaunchId(0),
            stream: Stream(0),
            has_other_streams: false,
            warp_start_at: Cycle(0),
            taken: vec![0; count],
            next_core: 0,
            network: None,
            tensor: None,
        })
    }

    pub(crate) fn expect_block(&mut self, order: BlockOrder) {
        self.next_order = self.next_order.min(order.arrival);
        self.orders.push_back(order);
    }

    /// Takes its replies, and runs every cycle from the context's until `until` in which something happens. Gives the
    /// next such cycle.
    pub(crate) fn run(&mut self, until: Cycle, context: &mut Context<'_>) -> Cycle {
        self.warm_up_warps();
        self.warm_up_tag_stage();
        self.cores.iter_mut().for_each(|core| core.table.move_epoch(until));
        if self.awaits_bytes() || !self.inbox.arrivals.is_empty() {
            l1::replies::take_replies(self, context);
        }
        if self.needs_watching(context.world.interests) {
            run_watched(self, until, context)
        } else {
            run_alone(self, until, context)
        }
    }

    /// Whether a probe or a scheduler follows single instructions, or warps of several launches will run in this window.
    fn needs_watching(&mut self, interests: Interests) -> bool {
        if let Some(first) = self.orders.front().filter(|_| self.is_idle()) {
            (self.stream, self.has_other_streams) = (first.stream, false);
        }
        self.has_other_streams |= self.orders.iter().any(|order| order.stream != self.stream);
        self.has_other_streams
            || self.has_own_scheduler
            || interests.intersects(Interests::AT_ISSUE | Interests::STALLS | Interests::ACCESSES)
    }

    fn is_idle(&self) -> bool {
        self.taken.iter().all(|&taken| taken == 0)
    }

    #[inline(always)]
    fn run_until<const WATCHED: bool>(&mut self, until: Cycle, context: &mut Context<'_>) -> Cycle {
        loop {
            let next_event = self.next_order.min(self.ordering.next_timer).min(self.misses.next_tag);
            let limit = next_event.min(until);
            let issued = if WATCHED {
                self.issue_watched(limit, context)
            } else if self.agenda.first().0 < limit {
                let ledger = &mut context.outbox.ledgers[self.stream.index()];
                let issued = issue_alone(self, limit, context.world.kernel(self.stream), ledger);
                issued.inspect(|&(_, now)| context.now = now).map(|(id, _)| id)
            } else {
                None
            };
            if let Some(id) = issued {
                if let Err(fault) = self.finish_issue::<WATCHED>(id, context) {
                    let when = (context.now, self.id);
                    let earlier = context.outbox.fault.take().filter(|&(earlier, _)| earlier < when);
                    context.outbox.fault = earlier.or(Some((when, fault)));
                    return Cycle::NEVER;
                }
            } else if WATCHED && self.ordering.next_timer < limit {
                // Issuing has set it.
            } else if next_event < until {
                context.now = next_event;
                self.step_events(context);
            } else {
                return next_event.min(self.ordering.next_timer).min(self.agenda.first().0);
            }
        }
    }

    /// Since the SM's last window the others have pushed it out of the host's cache.
    #[inline(always)]
    fn warm_up_warps(&self) {
        for (core, &taken) in self.taken.iter().enumerate() {
            prefetch(&raw const self.cores[core]);
            for warp in bits(taken) {
                prefetch(
                    (&raw const self.slots[self.slot_at(core, WarpId(warp as u8)).index()])
                        .cast::<[u8; Slot::HOT_BYTES]>(),
                );
            }
        }
    }

    /// Everything in a cycle that comes before issue.
    #[inline(always)]
    fn step_events(&mut self, context: &mut Context<'_>) {
        if self.misses.next_tag <= context.now {
            l1::tag_stage::step_tags(self, context);
        }
        while self.ordering.next_timer <= context.now {
            self.ring_timer(context);
        }
        while self.next_order <= context.now {
            self.start_block(context);
        }
    }

    #[inline(always)]
    fn reschedule(&mut self, core: usize, now: Cycle) {
        self.agenda.set(core, self.cores[core].next_issue().max(now));
    }

    /// Slots are dealt to the sub-cores in turn.
    #[inline(always)]
    fn slot_at(&self, core: usize, warp: WarpId) -> SlotId {
        SlotId { number: (usize::from(warp.0) * self.cores.len() + core) as u16, core: core as u8, warp }
    }

    fn slot_with_number(&self, number: u16) -> SlotId {
        let count = self.cores.len() as u16;
        self.slot_at((number % count).into(), WarpId((number / count) as u8))
    }

    fn tell(&self, id: SlotId, kind: EventKind, context: &mut Context<'_>) {
        self.slots[id.index()].tell(&mut context.outbox.events, context.now, kind);
    }

    /// Brings every warp's registers and counters up to date.
    pub(crate) fn catch_up_all(&mut self, context: &mut Context<'_>) {
        for core in 0..self.cores.len() {
            for warp in bits(self.taken[core]) {
                self.catch_up(self.slot_at(core, WarpId(warp as u8)), context);
            }
        }
    }

    /// Its warps, block by block.
    pub(crate) fn warps<'a>(
        &'a self,
        kernels: &'a [Option<Kernel>],
        now: Cycle,
    ) -> impl Iterator<Item = ResidentWarp<'a>> {
        let firsts = self.slots.iter().filter(|slot| slot.state != State::Free && slot.actor.warp == 0);
        let slots =
            firsts.flat_map(|first| &self.blocks[first.block].slots).map(|id| &self.slots[id.index()]);
        slots.filter_map(move |slot| {
            let (grid, block) =
                (&kernels[slot.stream.index()].as_ref()?.grid, &self.blocks[slot.block].block);
            Some(ResidentWarp {
                actor: slot.actor,
                is_settled: slot.is_settled(now),
                grid,
                block,
                warp: &slot.warp,
            })
        })
    }

    pub(crate) fn count_policies(&self, counters: &mut PolicyCounters) {
        self.cores.iter().for_each(|core| core.scheduler.count(counters));
        self.l1.policy().count(counters);
    }

    /// Whether a block, or anything from another SM, is on its way.
    pub(crate) fn expects_blocks(&self) -> bool {
        !self.orders.is_empty() || self.expects_packets()
    }
}

vectorised! {
    @large
    fn run_alone(sm: &mut Sm, until: Cycle, context: &mut Context<'_>) -> Cycle {
        sm.run_until::<false>(until, context)
    }
}

vectorised! {
    @large
    fn run_watched(sm: &mut Sm, until: Cycle, context: &mut Context<'_>) -> Cycle {
        sm.run_until::<true>(until, context)
    }
}

vectorised! {
    @large
    // On its own, this loop keeps its state in the host's registers.
    #[inline(never)]
    fn issue_alone(sm: &mut Sm, limit: Cycle, kernel: &Kernel, ledger: &mut Ledger) -> Option<(SlotId, Cycle)> {
        sm.issue_alone(limit, kernel, ledger)
    }
}
