//! L1's entries for requests in flight. They are taken in turn, and come free in the same order.

use crate::Cycle;

#[derive(Clone, Copy, Default)]
struct Entry {
    /// When its reply comes: [`Cycle::NEVER`] until that is known.
    arrival: Cycle,
    /// When it and all before it have had theirs. Until its own is known, the earliest that that can come.
    released: Cycle,
}

/// Entries are numbered without end, and the latest are kept.
pub(super) struct Entries {
    ring: Vec<Entry>,
    limit: u32,
    /// The next to be taken, and the first whose release is not known.
    pub next: u32,
    known: u32,
}

impl Entries {
    pub(super) fn new(limit: u32) -> Self {
        Self { ring: Vec::new(), limit, next: 0, known: 0 }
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
        crate::host::prefetch(self.ring.as_ptr().wrapping_add(self.index(number)));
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
    pub(super) fn released_before(&self, end: u32) -> Cycle {
        let is_known = self.next.wrapping_sub(end) >= self.next.wrapping_sub(self.known);
        if is_known { self.get(end.wrapping_sub(1)).released } else { Cycle::NEVER }
    }

    #[inline(always)]
    pub(super) fn has_room(&self, now: Cycle) -> bool {
        self.released_before(self.next.wrapping_sub(self.limit - 1)) <= now
    }

    /// When a stage that found no room tries again. It waits for a few entries, so as to take them in one go.
    #[inline(always)]
    pub(super) fn retry_at(&self) -> Cycle {
        self.released_before(self.next.wrapping_sub(self.limit - 1 - self.limit / 32))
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
