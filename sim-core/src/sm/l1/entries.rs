//! L1's entries for requests in flight. They are taken in turn, and come free in the same order.

use std::collections::VecDeque;

use crate::Cycle;
use crate::support::host::prefetch;

/// With `ideal.coalesced_accesses`, the requests that cost nothing have so many entries for each real one.
const FREE_PER_PAID: u32 = 16;

#[derive(Clone, Copy, Default)]
struct Entry {
    /// When its reply comes: [`Cycle::NEVER`] until that is known.
    arrival: Cycle,
    /// When it and all before it have had theirs. Until its own is known, the earliest that that can come.
    released: Cycle,
}

/// Entries are numbered without end, and the latest are kept.
pub(in crate::sm) struct Entries {
    ring: Vec<Entry>,
    limit: u32,
    /// The next to be taken, and the first whose release is not known.
    pub next: u32,
    known: u32,
    /// If some requests are free: how many others can be in flight, and the numbers of the latest so many.
    paid: Option<(usize, VecDeque<u32>)>,
}

impl Entries {
    pub(super) fn new(limit: u32, some_are_free: bool) -> Self {
        let paid = some_are_free.then(|| (limit as usize, VecDeque::new()));
        Self {
            ring: Vec::new(),
            limit: if some_are_free { limit * FREE_PER_PAID } else { limit },
            next: 0,
            known: 0,
            paid,
        }
    }

    /// Makes the ring, which an SM that gets no block never needs.
    pub(super) fn allocate(&mut self) -> usize {
        self.ring.resize(self.limit.next_power_of_two() as usize, Entry::default());
        self.ring.len()
    }

    #[inline(always)]
    pub(super) fn index(&self, number: u32) -> usize {
        number as usize & (self.ring.len().wrapping_sub(1))
    }

    #[inline(always)]
    pub(super) fn prefetch(&self, number: u32) {
        prefetch(self.ring.as_ptr().wrapping_add(self.index(number)));
    }

    /// An entry that is no longer kept was answered long ago.
    #[inline(always)]
    fn get(&self, number: u32) -> Entry {
        let is_kept = (self.next.wrapping_sub(number).wrapping_sub(1) as usize) < self.ring.len();
        if is_kept { self.ring[self.index(number)] } else { Entry::default() }
    }

    #[inline(always)]
    pub(super) fn arrival(&self, number: u32) -> Cycle {
        self.get(number).arrival
    }

    /// When all entries before `end` have been answered: [`Cycle::NEVER`] until that is known.
    #[inline(always)]
    pub(in crate::sm) fn released_before(&self, end: u32) -> Cycle {
        let is_known = self.next.wrapping_sub(end) >= self.next.wrapping_sub(self.known);
        if is_known { self.get(end.wrapping_sub(1)).released } else { Cycle::NEVER }
    }

    #[inline(always)]
    pub(super) fn has_room(&self, now: Cycle) -> bool {
        self.released_before(self.next.wrapping_sub(self.limit - 1)).max(self.oldest_paid_release()) <= now
    }

    /// When a stage that found no room tries again. It waits for a few entries, so as to take them in one go.
    #[inline(always)]
    pub(super) fn retry_at(&self) -> Cycle {
        self.released_before(self.next.wrapping_sub(self.limit - 1 - self.limit / 32))
            .max(self.oldest_paid_release())
    }

    #[inline(always)]
    fn oldest_paid_release(&self) -> Cycle {
        match &self.paid {
            Some((limit, paid)) if paid.len() == *limit => self.released_before(paid[0].wrapping_add(1)),
            _ => Cycle(0),
        }
    }

    /// Says that an entry's request is not free.
    #[inline(always)]
    pub(super) fn pay(&mut self, number: u32) {
        if let Some((limit, paid)) = &mut self.paid {
            paid.drain(..usize::from(paid.len() == *limit));
            paid.push_back(number);
        }
    }

    /// Takes an entry whose reply cannot be taken in before `earliest`.
    #[inline(always)]
    pub(super) fn take(&mut self, earliest: Cycle) -> u32 {
        let (number, index) = (self.next, self.index(self.next));
        self.ring[index] = Entry { arrival: Cycle::NEVER, released: earliest };
        self.next = number.wrapping_add(1);
        self.prefetch(number.wrapping_add(16));
        number
    }

    /// Notes when a reply reaches the SM, and gives the cycle in which it is taken in.
    #[inline(always)]
    pub(super) fn answer(&mut self, number: u32, arrival: Cycle) -> Cycle {
        let index = self.index(number);
        let entry = &mut self.ring[index];
        entry.arrival = entry.released.max(arrival);
        entry.arrival
    }

    /// Works out the releases that the answers so far decide.
    #[inline(always)]
    pub(super) fn release(&mut self) {
        let mut latest = self.get(self.known.wrapping_sub(1)).released;
        while self.known != self.next {
            let index = self.index(self.known);
            let entry = &mut self.ring[index];
            if entry.arrival >= Cycle::NEVER {
                break;
            }
            latest = latest.max(entry.arrival);
            (entry.released, self.known) = (latest, self.known.wrapping_add(1));
        }
    }
}
