//! A cell for each location that has been accessed, and for no other.
//!
//! Memory is cut into pages. A page keeps a bit for each of its locations, and the cells of those that are set side
//! by side, so scattered accesses cost little more than dense ones. Its locations are as wide as its narrowest access.

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use crate::support::bits;
use crate::support::host::prefetch;

pub(super) const PAGE_BYTES: u64 = 1024;

/// What a location remembers.
pub(super) trait Cell: Copy + Default {
    /// What the `bytes` at `offset` in it remember.
    fn part(self, offset: u32, bytes: u32) -> Self;
}

#[derive(Default)]
pub(super) struct Shadow<T> {
    indices: FxHashMap<u64, u32>,
    pages: Vec<Page<T>>,
    is_dense: bool,
}

pub(super) struct Page<T> {
    present: SmallVec<[u64; 4]>,
    cells: Vec<T>,
    /// The bytes of a location, as a power of two.
    grain: u32,
}

pub(super) fn page_of(address: u64) -> u64 {
    address / PAGE_BYTES
}

impl<T: Cell> Shadow<T> {
    /// For a small memory: a page gets all its cells at once, which is quicker.
    pub(super) fn dense() -> Self {
        Self { is_dense: true, ..Self::default() }
    }

    /// Asks the host for the cells at some addresses all at once, so that their cache misses overlap.
    #[inline(always)]
    pub(super) fn prefetch(&self, addresses: impl Iterator<Item = u64>) {
        let mut last = (u64::MAX, None);
        for address in addresses {
            if page_of(address) != last.0 {
                let page = self.indices.get(&page_of(address)).map(|&index| &self.pages[index as usize]);
                last = (page_of(address), page.filter(|page| page.is_full()));
            }
            if let (_, Some(page)) = last {
                prefetch(page.cells.as_ptr().wrapping_add(page.location(address)));
            }
        }
    }

    /// A page, with cells for accesses of `bytes` at each of `addresses`, which must be in it.
    pub(super) fn page(
        &mut self,
        number: u64,
        addresses: impl Iterator<Item = u64>,
        bytes: u32,
    ) -> &mut Page<T> {
        // A location is at most a word, so that a cell can keep the value that was stored.
        let grain = bytes.min(4).ilog2();
        let index = *self.indices.entry(number).or_insert_with(|| {
            let page = self.pages.push_mut(Page::new(grain));
            if self.is_dense {
                page.present.fill(u64::MAX);
                page.cells.resize((PAGE_BYTES >> grain) as usize, T::default());
            }
            self.pages.len() as u32 - 1
        });
        let page = &mut self.pages[index as usize];
        if grain < page.grain {
            page.refine(grain);
        }
        if !page.is_full() {
            page.make_room(addresses, bytes);
        }
        page
    }
}

impl<T: Cell> Page<T> {
    fn new(grain: u32) -> Self {
        Self { present: smallvec![0; (PAGE_BYTES >> grain) as usize / 64], cells: Vec::new(), grain }
    }

    /// The bytes of a location.
    #[inline(always)]
    pub(super) fn location_bytes(&self) -> u32 {
        1 << self.grain
    }

    /// The cells of an access for which there is room.
    #[inline(always)]
    pub(super) fn cells(&mut self, address: u64, bytes: u32) -> &mut [T] {
        let location = self.location(address);
        let first = if self.is_full() { location } else { rank(&self.present, location) };
        &mut self.cells[first..first + (bytes >> self.grain) as usize]
    }

    #[inline(always)]
    fn is_full(&self) -> bool {
        self.cells.len() as u64 == PAGE_BYTES >> self.grain
    }

    #[inline(always)]
    fn location(&self, address: u64) -> usize {
        ((address % PAGE_BYTES) >> self.grain) as usize
    }

    fn make_room(&mut self, addresses: impl Iterator<Item = u64>, bytes: u32) {
        let (mut wanted, run) = ([0; PAGE_BYTES as usize / 64], (1 << (bytes >> self.grain)) - 1);
        for location in addresses.map(|address| self.location(address)) {
            wanted[location / 64] |= run << (location % 64);
        }
        let new = |(wanted, present): (&u64, &u64)| (wanted & !present).count_ones() as usize;
        let (mut end, mut added) = (self.cells.len(), wanted.iter().zip(&self.present).map(new).sum());
        self.cells.reserve_exact(added);
        self.cells.resize(end + added, T::default());
        // From the top down, each run of new locations lifts the cells above it into place.
        for word in (0..self.present.len()).rev() {
            let mut new = wanted[word] & !self.present[word];
            while new != 0 {
                let length = (new << new.leading_zeros()).leading_ones() as usize;
                let low = new.ilog2() as usize + 1 - length;
                let at = rank(&self.present, 64 * word + low);
                self.cells.copy_within(at..end, at + added);
                (end, added, new) = (at, added - length, new & ((1 << low) - 1));
                self.cells[at + added..][..length].fill(T::default());
            }
            self.present[word] |= wanted[word];
        }
    }

    fn refine(&mut self, grain: u32) {
        let (mut finer, parts) = (Self::new(grain), 1 << (self.grain - grain));
        finer.cells.reserve_exact(self.cells.len() * parts);
        let locations = self
            .present
            .iter()
            .enumerate()
            .flat_map(|(word, &set)| bits(set).map(move |bit| 64 * word + bit));
        for (location, cell) in locations.zip(&self.cells) {
            finer.present[location * parts / 64] |= ((1 << parts) - 1) << (location * parts % 64);
            finer.cells.extend((0..parts as u32).map(|part| cell.part(part << grain, 1 << grain)));
        }
        *self = finer;
    }
}

/// How many bits are set below `position`.
#[inline(always)]
fn rank(words: &[u64], position: usize) -> usize {
    let below: u32 = words[..position / 64].iter().map(|word| word.count_ones()).sum();
    (below + (words[position / 64] & ((1 << (position % 64)) - 1)).count_ones()) as usize
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    impl Cell for usize {
        fn part(self, _: u32, _: u32) -> Self {
            self
        }
    }

    proptest! {
        #[test]
        fn each_byte_remembers_its_last_access(
            accesses in prop::collection::vec((0..5u32, prop::collection::vec(0..PAGE_BYTES, 1..33)), 1..30),
        ) {
            let (mut shadow, mut bytes_seen) = (Shadow::<usize>::default(), [0; PAGE_BYTES as usize]);
            for (number, (size, addresses)) in (1..).zip(accesses) {
                let (bytes, addresses) = (1 << size, addresses.iter().map(|address| address >> size << size));
                let page = shadow.page(0, addresses.clone(), bytes);
                for address in addresses {
                    let seen = &mut bytes_seen[address as usize..][..bytes as usize];
                    let expected: Vec<_> = seen.iter().step_by(page.location_bytes() as usize).copied().collect();
                    prop_assert_eq!(&*page.cells(address, bytes), &expected[..]);
                    page.cells(address, bytes).fill(number);
                    seen.fill(number);
                }
            }
        }
    }
}
