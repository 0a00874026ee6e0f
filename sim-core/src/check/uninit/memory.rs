//! Which bytes of memory hold a value.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

/// The bytes whose bits are kept together.
const CHUNK_BYTES: u64 = 512;

/// A set of addresses.
#[derive(Default)]
pub(super) struct ByteSet(FxHashMap<u64, [u8; CHUNK_BYTES as usize / 8]>);

impl ByteSet {
    /// A bit for each byte of the word that holds `address`, from that address up.
    pub(super) fn get(&self, address: u64) -> u8 {
        let chunk = self.0.get(&(address / CHUNK_BYTES));
        chunk.map_or(0, |bits| bits[(address % CHUNK_BYTES / 8) as usize] >> (address % 8))
    }

    /// Gives those of the bytes that are in `which` their bits of `members`.
    pub(super) fn set(&mut self, address: u64, which: u8, members: u8) {
        let chunk = self.0.entry(address / CHUNK_BYTES).or_insert([0; _]);
        let bits = &mut chunk[(address % CHUNK_BYTES / 8) as usize];
        *bits = *bits & !(which << (address % 8)) | (which & members) << (address % 8);
    }
}

/// The buffers of global memory that have not been written whole, by their start.
#[derive(Default)]
pub(in crate::check) struct Unwritten(BTreeMap<u64, Buffer>);

struct Buffer {
    end: u64,
    written: ByteSet,
}

impl Unwritten {
    pub(in crate::check) fn add_buffer(&mut self, start: u64, bytes: u64) {
        self.0.insert(start, Buffer { end: start + bytes, written: ByteSet::default() });
    }

    pub(in crate::check) fn remove_buffer(&mut self, start: u64) {
        self.0.remove(&start);
    }

    /// The written bytes of the buffer that holds `address`, unless all of it counts as written.
    pub(super) fn at(&mut self, address: u64) -> Option<&mut ByteSet> {
        let (_, buffer) = self.0.range_mut(..=address).next_back()?;
        (address < buffer.end).then_some(&mut buffer.written)
    }

    pub(in crate::check) fn write(&mut self, start: u64, bytes: u64) {
        if self.0.get(&start).is_some_and(|buffer| start.saturating_add(bytes) >= buffer.end) {
            return self.remove_buffer(start);
        }
        let Some(written) = self.at(start) else { return };
        let (mut address, end) = (start, start + bytes);
        while address < end {
            let count = (8 - address % 8).min(end - address);
            written.set(address, u8::MAX >> (8 - count), u8::MAX);
            address += count;
        }
    }

    pub(in crate::check) fn copy(&mut self, to: u64, from: u64, bytes: u64) {
        let Some(source) = self.at(from) else { return self.write(to, bytes) };
        let copied: Vec<_> = (0..bytes).map(|offset| source.get(from + offset)).collect();
        if let Some(written) = self.at(to) {
            copied.into_iter().zip(to..).for_each(|(bit, address)| written.set(address, 1, bit));
        }
    }
}
