//! Storage that is reused, so that the hot path allocates nothing.

use std::ops::{Index, IndexMut};

use crate::support::host::prefetch;

/// Numbered items that keep their contents, and so their own allocations, from one use to the next.
#[derive(Default)]
pub(crate) struct Pool<T> {
    items: Vec<T>,
    /// The last freed is used first, being likeliest to be in the host's cache.
    free: Vec<u32>,
}

impl<T: Default> Pool<T> {
    #[inline(always)]
    pub(crate) fn take(&mut self) -> u32 {
        let number = self.free.pop();
        self.prefetch_next();
        number.unwrap_or_else(|| {
            self.items.push(T::default());
            self.items.len() as u32 - 1
        })
    }

    /// Asks the host for the item that will be taken next.
    #[inline(always)]
    pub(crate) fn prefetch_next(&self) {
        if let Some(&next) = self.free.last() {
            prefetch(self.items.as_ptr().wrapping_add(next as usize));
        }
    }

    #[inline(always)]
    pub(crate) fn release(&mut self, number: u32) {
        self.free.push(number);
    }
}

impl<T> Index<u32> for Pool<T> {
    type Output = T;
    #[inline(always)]
    fn index(&self, number: u32) -> &T {
        &self.items[number as usize]
    }
}

impl<T> IndexMut<u32> for Pool<T> {
    #[inline(always)]
    fn index_mut(&mut self, number: u32) -> &mut T {
        &mut self.items[number as usize]
    }
}
