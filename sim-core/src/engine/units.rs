//! The SMs and the shards, the messages between them, and the host threads that step them.
//!
//! In each phase a unit writes only its own messages and reads the others', so nothing is copied between phases and
//! nearly nothing is left for one thread to do.

use std::sync::{Mutex, MutexGuard, PoisonError};

use rayon::prelude::*;

use crate::device_memory::global::BufferSet;
use crate::dispatch::BlockOrder;
use crate::memory::crossbar::Requests;
use crate::memory::{self, AddressMap, Post, Shard};
use crate::policy::Policies;
use crate::sm::{Context, Outbox, Sm, World};
use crate::support::host::prefetch;
use crate::{Config, ConfigError, Cycle, GlobalMemory};

/// More groups than threads, so that a thread that finishes early can take another.
const GROUPS_PER_THREAD: usize = 8;
/// A window with fewer instructions and requests than this is done before another thread would wake.
const PARALLEL_WORK: u64 = 2000;

/// SMs that one host thread steps together.
struct Group {
    sms: Vec<Sm>,
    /// For each, when it next has something to do, and whether it must run in the next window even so.
    due: Vec<(Cycle, bool)>,
    next: Cycle,
}

pub(super) struct Units {
    groups: Vec<Group>,
    /// A group has two to this power of SMs.
    group_shift: u32,
    /// One for each group, and the start of the window in which they were sent if the shards have yet to take them.
    requests: Vec<Requests>,
    sent_from: Option<Cycle>,
    pub shards: Vec<Shard>,
    /// One for each shard, and whether the SMs have taken them.
    posts: Vec<Post>,
    is_post_taken: bool,
    /// One for each thread, which alone locks it.
    outboxes: Vec<Mutex<Outbox>>,
    pool: Option<rayon::ThreadPool>,
    /// Whether the last window had enough work to share.
    is_busy: bool,
    /// The buffers whose bytes every SM holds.
    held: BufferSet,
}

impl Units {
    pub(super) fn new(
        config: &Config,
        map: &AddressMap,
        policies: &Policies,
        threads: usize,
    ) -> Result<Self, ConfigError> {
        let count = config.sm_count as usize;
        let size =
            if threads == 1 { count.next_power_of_two() } else { count / (threads * GROUPS_PER_THREAD) };
        let group_shift = size.max(1).ilog2();
        let mut sms = (0..config.sm_count).map(|id| Sm::new(id, config, policies)).peekable();
        let mut groups = Vec::new();
        while sms.peek().is_some() {
            let sms: Vec<_> = sms.by_ref().take(1 << group_shift).collect::<Result<_, _>>()?;
            groups.push(Group { due: vec![(Cycle::NEVER, false); sms.len()], sms, next: Cycle::NEVER });
        }
        Ok(Self {
            requests: groups.iter().map(|_| Requests::new(map.shards as usize)).collect(),
            sent_from: None,
            shards: (0..map.shards)
                .map(|number| Shard::new(number, config, map, policies))
                .collect::<Result<_, _>>()?,
            posts: (0..map.shards).map(|_| Post::new(groups.len(), group_shift)).collect(),
            is_post_taken: false,
            outboxes: (0..threads.min(groups.len().max(map.shards as usize)))
                .map(|_| Mutex::default())
                .collect(),
            groups,
            group_shift,
            pool: None,
            is_busy: false,
            held: BufferSet::NONE,
        })
    }

    pub(super) fn sms(&self) -> impl Iterator<Item = &Sm> {
        self.groups.iter().flat_map(|group| &group.sms)
    }

    /// Forgets which buffers have been written, when no launch is in flight.
    pub(super) fn hold_nothing(&mut self) {
        self.held = BufferSet::NONE;
        self.groups.iter_mut().flat_map(|group| &mut group.sms).for_each(Sm::hold_nothing);
    }

    pub(super) fn outboxes(&mut self) -> impl Iterator<Item = &mut Outbox> {
        self.outboxes.iter_mut().map(|outbox| outbox.get_mut().unwrap_or_else(PoisonError::into_inner))
    }

    pub(super) fn send(&mut self, sm: usize, order: BlockOrder) {
        let (group, index) = (&mut self.groups[sm >> self.group_shift], sm % (1 << self.group_shift));
        group.sms[index].expect_block(order);
        group.due[index].0 = group.due[index].0.min(order.arrival);
        group.next = group.next.min(order.arrival);
    }

    /// Hands each SM what the others have sent it.
    fn carry_packets(&mut self) {
        for outbox in
            self.outboxes.iter_mut().map(|outbox| outbox.get_mut().unwrap_or_else(PoisonError::into_inner))
        {
            for packet in outbox.packets.drain(..) {
                let sm = packet.to as usize;
                let (group, index) = (&mut self.groups[sm >> self.group_shift], sm % (1 << self.group_shift));
                group.due[index].0 = group.due[index].0.min(packet.arrival);
                group.next = group.next.min(packet.arrival);
                group.sms[index].expect_packet(packet);
            }
        }
    }

    /// The next cycle in which an SM has something to do, and in which a shard has.
    pub(super) fn next_events(&self) -> [Cycle; 2] {
        let replies = self.posts.iter().filter(|_| !self.is_post_taken).map(|post| post.first);
        let sms = self.groups.iter().map(|group| group.next).chain(replies);
        [sms.min(), self.shards.iter().map(|shard| shard.next.cycle()).min()]
            .map(|next| next.unwrap_or(Cycle::NEVER))
    }

    /// Runs the SMs through a window. The shards must have run since the last.
    pub(super) fn run_sms(&mut self, [start, until]: [Cycle; 2], world: &World<'_>) {
        let posts = if std::mem::replace(&mut self.is_post_taken, true) { &[] } else { &self.posts[..] };
        let (outboxes, shift) = (&self.outboxes, self.group_shift);
        each(
            self.pool.as_ref().filter(|_| self.is_busy),
            &mut self.groups,
            &mut self.requests,
            |index, thread, group, requests| {
                requests.clear();
                group.take_post(posts, index, shift);
                group.run(
                    until,
                    &mut Context { now: start, world, outbox: &mut lock(&outboxes[thread]), requests },
                );
            },
        );
        self.sent_from = Some(start);
        self.carry_packets();
        let before = self.held;
        self.held = self.outboxes().fold(before, |held, outbox| held.with(std::mem::take(&mut outbox.held)));
        if self.held != before {
            self.groups
                .iter_mut()
                .flat_map(|group| &mut group.sms)
                .for_each(|sm| sm.hold(self.held, world.memory));
        }

        // Other threads start only once there is work for them.
        self.is_busy =
            self.outboxes().map(|outbox| std::mem::take(&mut outbox.work)).sum::<u64>() >= PARALLEL_WORK;
        if self.is_busy && self.outboxes.len() > 1 && self.pool.is_none() {
            self.pool = rayon::ThreadPoolBuilder::new().num_threads(self.outboxes.len()).build().ok();
        }
    }

    /// Runs the shards up to `until`, on what the SMs have sent.
    pub(super) fn run_shards(&mut self, until: Cycle, map: &AddressMap, memory: &GlobalMemory) {
        let (sent_from, is_post_taken, requests) =
            (self.sent_from.take(), std::mem::take(&mut self.is_post_taken), &self.requests);
        each(
            self.pool.as_ref().filter(|_| self.is_busy),
            &mut self.shards,
            &mut self.posts,
            |number, _, shard, post| {
                if is_post_taken {
                    post.clear();
                }
                if let Some(start) =
                    sent_from.filter(|_| requests.iter().any(|batch| !batch.to[number].is_empty()))
                {
                    memory::admit(shard, (number, start), requests, memory, post);
                }
                if shard.next < until.time() {
                    memory::run(shard, until.time(), map, post);
                }
            },
        );
    }

    /// Has the SMs do all that they put off, so that what is seen of them at `now` does not depend on the windows.
    pub(super) fn catch_up(&mut self, now: Cycle, world: &World<'_>) {
        if self.sent_from.is_none() {
            self.run_sms([now; 2], world);
            self.sent_from = None;
        }
        let outbox = &mut *lock(&self.outboxes[0]);
        for (group, requests) in self.groups.iter_mut().zip(&mut self.requests) {
            group
                .sms
                .iter_mut()
                .for_each(|sm| sm.catch_up_all(&mut Context { now, world, outbox, requests }));
        }
    }
}

impl Group {
    fn take_post(&mut self, posts: &[Post], index: usize, shift: u32) {
        let member = |sm: u16| usize::from(sm) % (1 << shift);
        for replies in posts.iter().map(|post| &post.groups[index]) {
            for &reply in &replies.arrivals {
                self.sms[member(reply.0.sm)].inbox.arrivals.push(reply);
                self.due[member(reply.0.sm)].1 = true;
            }
            replies.lines.iter().for_each(|&reply| self.sms[member(reply.0.sm)].inbox.lines.push(reply));
            replies.results.iter().for_each(|&reply| self.sms[member(reply.0.sm)].inbox.results.push(reply));
        }
    }

    fn run(&mut self, until: Cycle, context: &mut Context<'_>) {
        let start = context.now;
        self.next = Cycle::NEVER;
        for (sm, due) in self.sms.iter_mut().zip(&mut self.due) {
            if due.0 < until || due.1 {
                context.now = start;
                prefetch((&raw const *sm).wrapping_add(1));
                *due = (sm.run(until, context), sm.awaits_bytes());
            }
            self.next = self.next.min(due.0);
        }
    }
}

fn lock(outbox: &Mutex<Outbox>) -> MutexGuard<'_, Outbox> {
    outbox.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs each unit with its messages, its index and that of the thread.
fn each<U: Send, M: Send>(
    pool: Option<&rayon::ThreadPool>,
    units: &mut [U],
    messages: &mut [M],
    run: impl Fn(usize, usize, &mut U, &mut M) + Sync,
) {
    match pool {
        Some(pool) => pool.install(|| {
            let pairs = units.par_iter_mut().zip(messages).enumerate().with_max_len(1);
            pairs.for_each(|(index, (unit, messages))| {
                run(index, rayon::current_thread_index().unwrap_or(0), unit, messages)
            });
        }),
        None => units
            .iter_mut()
            .zip(messages)
            .enumerate()
            .for_each(|(index, (unit, messages))| run(index, 0, unit, messages)),
    }
}
