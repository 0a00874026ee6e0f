//! The lines on their way into L2, and the replies that wait for them.
//!
//! A line is marked as present as soon as it is asked for, with the number of its fetch. So nothing need be done to the
//! tags when the data comes.

use std::collections::VecDeque;

use super::Post;
use super::crossbar::Ticket;
use crate::support::pool::Pool;
use crate::support::time::{Ticks, Time};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, bytemuck::Zeroable)]
pub(crate) struct FetchId(u32);

impl FetchId {
    /// Stands for a fetch that is long past.
    pub(super) const NONE: Self = Self(0);
}

/// A reply that may have to wait for data.
#[derive(Clone, Copy, Default)]
pub(super) struct Reply {
    pub ticket: Ticket,
    /// When it reaches its SM if the data is there.
    pub earliest: Time,
    /// How long after the data it does otherwise.
    pub way_back: Ticks,
}

const END: u32 = u32::MAX;

struct Fetch {
    /// [`Time::NEVER`] until DRAM has scheduled it.
    done: Time,
    /// The head of a list in `waiters`.
    waiter: u32,
}

pub(super) struct Fetches {
    fetches: VecDeque<Fetch>,
    /// The number of the first.
    first: u32,
    waiters: Pool<(Reply, u32)>,
}

impl Fetches {
    pub(super) fn new() -> Self {
        Self { fetches: VecDeque::new(), first: FetchId::NONE.0 + 1, waiters: Pool::default() }
    }

    #[inline(always)]
    pub(super) fn start(&mut self) -> FetchId {
        self.fetches.push_back(Fetch { done: Time::NEVER, waiter: END });
        FetchId(self.first.wrapping_add(self.fetches.len() as u32 - 1))
    }

    /// The same fetch unless it was done by `now`, and otherwise one that is done then.
    #[inline(always)]
    pub(super) fn not_before(&mut self, id: FetchId, now: Time) -> FetchId {
        if self.fetches.get(id.0.wrapping_sub(self.first) as usize).is_some_and(|fetch| fetch.done > now) {
            return id;
        }
        self.fetches.push_back(Fetch { done: now, waiter: END });
        FetchId(self.first.wrapping_add(self.fetches.len() as u32 - 1))
    }

    /// Posts a reply, now or once the time of its data is known.
    #[inline(always)]
    pub(super) fn answer(&mut self, id: FetchId, reply: Reply, post: &mut Post) {
        match self.fetches.get_mut(id.0.wrapping_sub(self.first) as usize) {
            None => post.arrives(reply.ticket, reply.earliest),
            Some(fetch) if fetch.done < Time::NEVER => {
                post.arrives(reply.ticket, reply.earliest.max(fetch.done + reply.way_back))
            }
            Some(fetch) => {
                let waiter = self.waiters.take();
                self.waiters[waiter] = (reply, std::mem::replace(&mut fetch.waiter, waiter));
            }
        }
    }

    #[inline(always)]
    pub(super) fn finish(&mut self, id: FetchId, done: Time, post: &mut Post) {
        let Some(fetch) = self.fetches.get_mut(id.0.wrapping_sub(self.first) as usize) else { return };
        fetch.done = done;
        while fetch.waiter != END {
            let (reply, next) = self.waiters[fetch.waiter];
            post.arrives(reply.ticket, reply.earliest.max(done + reply.way_back));
            self.waiters.release(std::mem::replace(&mut fetch.waiter, next));
        }
    }

    /// Drops the fetches that nothing can wait for any more.
    pub(super) fn forget_before(&mut self, time: Time) {
        let past = self.fetches.iter().take_while(|fetch| fetch.done < time).count();
        self.fetches.drain(..past);
        self.first = self.first.wrapping_add(past as u32);
    }
}
