//! A channel's reads or its writes, oldest first.

use crate::policy::{Bank, DramQueue, DramRequest};

/// Requests leave from near the front, so the queue closes up towards the back and the front is dropped in bulk.
#[derive(Default)]
pub(super) struct Queue {
    requests: Vec<DramRequest>,
    /// For each, its row and bank and whether that row is open. Finding row hits is most of a scheduler's work, and the
    /// host goes through these many at a time.
    keys: Vec<u32>,
    first: usize,
    /// How many from the first on have an up-to-date key.
    checked: usize,
}

const IS_HIT: u32 = 1;
const BANK: u32 = 0x3ff << 1;

#[inline(always)]
fn key(request: &DramRequest) -> u32 {
    request.row << 11 | u32::from(request.bank) << 1
}

impl Queue {
    #[inline(always)]
    pub(super) fn len(&self) -> usize {
        self.requests.len() - self.first
    }

    #[inline(always)]
    pub(super) fn push(&mut self, request: DramRequest) {
        self.keys.push(key(&request));
        self.requests.push(request);
    }

    /// The oldest `window` requests.
    #[inline(always)]
    pub(super) fn visible(&mut self, window: usize, banks: &[Bank]) -> DramQueue<'_> {
        let count = self.len().min(window);
        let (requests, keys) = (&self.requests[self.first..][..count], &mut self.keys[self.first..][..count]);
        for (request, key) in requests.iter().zip(&mut *keys).skip(self.checked) {
            *key = *key & !IS_HIT | u32::from(banks[usize::from(request.bank)].open_row == Some(request.row));
        }
        self.checked = count;
        let mut first_hit = u32::MAX;
        for (place, key) in (0..).zip(&*keys) {
            first_hit = first_hit.min(place | (key & IS_HIT).wrapping_sub(1));
        }
        DramQueue { requests, first_row_hit: (first_hit != u32::MAX).then_some(first_hit as usize) }
    }

    #[inline(always)]
    pub(super) fn remove(&mut self, place: usize) -> DramRequest {
        let (first, request) = (self.first, self.requests[self.first + place]);
        if place > 0 {
            self.requests.copy_within(first..first + place, first + 1);
            self.keys.copy_within(first..first + place, first + 1);
        }
        (self.first, self.checked) = (first + 1, self.checked.saturating_sub(1));
        if self.first >= self.len().max(32) {
            self.requests.drain(..self.first);
            self.keys.drain(..self.first);
            self.first = 0;
        }
        request
    }

    /// Says that a request's row has been opened.
    #[inline(always)]
    pub(super) fn opened(&mut self, request: &DramRequest) {
        let opened = key(request);
        for key in &mut self.keys[self.first..][..self.checked] {
            let its = *key & !IS_HIT;
            *key = if (its ^ opened) & BANK == 0 { its | u32::from(its == opened) } else { *key };
        }
    }

    /// Says that any row may have been opened or closed.
    pub(super) fn forget_rows(&mut self) {
        self.checked = 0;
    }
}
