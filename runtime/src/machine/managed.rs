//! Which side has each page of managed memory.
//!
//! Both processes map the same bytes, so this decides only time. The host's accesses are not seen; a page whose
//! checksum changed while the host had control must have gone back to it.

use std::collections::BTreeMap;

use sim_core::{Address, GlobalMemory};

const PAGE_BYTES: u64 = 64 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Page {
    OnHost,
    OnCard,
    /// On the card with this checksum when the host got control.
    Released(u32),
}

struct Buffer {
    bytes: u64,
    pages: Vec<Page>,
}

#[derive(Default)]
pub(crate) struct Managed(BTreeMap<Address, Buffer>);

impl Managed {
    pub(crate) fn add(&mut self, address: Address, bytes: u64) {
        self.0.insert(
            address,
            Buffer { bytes, pages: vec![Page::OnHost; bytes.div_ceil(PAGE_BYTES) as usize] },
        );
    }

    pub(crate) fn remove(&mut self, address: Address) {
        self.0.remove(&address);
    }

    /// Brings a range to the card, and gives the bytes that had to move.
    pub(super) fn claim(&mut self, memory: &GlobalMemory, address: Address, bytes: u64) -> u64 {
        let claim =
            |(start, length, page): (Address, u64, &mut Page)| match std::mem::replace(page, Page::OnCard) {
                Page::OnCard => 0,
                Page::Released(sum) if sum == checksum(memory, start, length) => 0,
                Page::OnHost | Page::Released(_) => length,
            };
        self.pages(address, bytes).map(claim).sum()
    }

    /// The same for all of the buffer that `pointer` is in, if it is in any.
    pub(super) fn claim_buffer(&mut self, memory: &GlobalMemory, pointer: Address) -> u64 {
        let buffer = self.0.range(..=pointer).next_back().map(|(&start, buffer)| (start, buffer.bytes));
        buffer
            .filter(|(start, bytes)| pointer.0 - start.0 < *bytes)
            .map_or(0, |(start, bytes)| self.claim(memory, start, bytes))
    }

    /// Brings a range to the host, and gives the bytes that had to move.
    pub(super) fn evict(&mut self, address: Address, bytes: u64) -> u64 {
        let pages = self
            .pages(address, bytes)
            .map(|(_, length, page)| (length, std::mem::replace(page, Page::OnHost)));
        pages.filter(|&(_, page)| page != Page::OnHost).map(|(length, _)| length).sum()
    }

    /// The GPU is idle, and the host may now write.
    pub(super) fn release(&mut self, memory: &GlobalMemory) {
        let pages = self.0.iter_mut().flat_map(|(&start, buffer)| buffer.pages(start));
        for (start, length, page) in pages.filter(|(.., page)| **page == Page::OnCard) {
            *page = Page::Released(checksum(memory, start, length));
        }
    }

    fn pages(&mut self, address: Address, bytes: u64) -> impl Iterator<Item = (Address, u64, &mut Page)> {
        let all = self
            .0
            .range_mut(..=address)
            .next_back()
            .into_iter()
            .flat_map(|(&start, buffer)| buffer.pages(start));
        all.filter(move |(start, length, _)| {
            start.0 + length > address.0 && start.0 < address.0.saturating_add(bytes)
        })
    }
}

impl Buffer {
    /// Each page with its address and length.
    fn pages(&mut self, start: Address) -> impl Iterator<Item = (Address, u64, &mut Page)> {
        let (bytes, offsets) = (self.bytes, (0..).step_by(PAGE_BYTES as usize));
        offsets
            .zip(&mut self.pages)
            .map(move |(at, page)| (start.offset(at), PAGE_BYTES.min(bytes - at), page))
    }
}

fn checksum(memory: &GlobalMemory, start: Address, length: u64) -> u32 {
    let mut bytes = vec![0; length as usize];
    memory.read(start, &mut bytes).map_or(0, |()| crc32fast::hash(&bytes))
}
