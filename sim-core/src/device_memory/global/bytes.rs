//! Reading and writing the buffers' bytes through the page table.
#![expect(unsafe_code, reason = "shards on several threads write disjoint lines of the same buffers")]

use std::ops::Range;

use super::{BufferSet, GlobalMemory, MemoryError, PAGE_BYTES, Page, UNMAPPED, page_number};
use crate::device_memory::address::{Address, LINE_BYTES, Line, LineBytes};
use crate::support::host::{expect_dense_use, prefetch};

impl GlobalMemory {
    /// Copies `data` to `address`.
    pub fn write(&mut self, address: Address, data: &[u8]) -> Result<(), MemoryError> {
        let mut rest = data;
        for part in self.bytes_to_write(address, data.len())? {
            let (first, others) = rest.split_at(part.len());
            part.copy_from_slice(first);
            rest = others;
        }
        Ok(())
    }

    /// The host's bytes behind a range, in order, for a caller that is about to write them all. The range is cut only
    /// at multiples of 1 GiB from its buffer's start.
    pub fn bytes_to_write(&mut self, address: Address, length: usize) -> Result<Vec<&mut [u8]>, MemoryError> {
        // SAFETY: `runs` gives mapped bytes, each once, and `&mut self` excludes every other access to them.
        let part =
            |(host, part): (_, Range<usize>)| unsafe { std::slice::from_raw_parts_mut(host, part.len()) };
        let mut parts: Vec<&mut [u8]> = self.runs(address, length)?.into_iter().map(part).collect();
        parts.iter_mut().for_each(|part| expect_dense_use(part));
        Ok(parts)
    }

    /// Sets `bytes` bytes from `address` on to `value`.
    pub fn fill(&mut self, address: Address, bytes: u64, value: u8) -> Result<(), MemoryError> {
        for (host, part) in self.runs(address, bytes as usize)? {
            // SAFETY: `runs` gives mapped bytes, and `&mut self` excludes every other access to them.
            unsafe { host.write_bytes(value, part.len()) };
        }
        Ok(())
    }

    /// Fills `data` from `address`.
    pub fn read(&self, address: Address, data: &mut [u8]) -> Result<(), MemoryError> {
        for (host, part) in self.runs(address, data.len())? {
            // SAFETY: `runs` gives mapped bytes, and shards write only while nothing else runs.
            let source = unsafe { std::slice::from_raw_parts(host, part.len()) };
            data[part].copy_from_slice(source);
        }
        Ok(())
    }

    /// The host's bytes behind a range, piece by piece, each with its place in the range.
    fn runs(&self, address: Address, length: usize) -> Result<Vec<(*mut u8, Range<usize>)>, MemoryError> {
        let (mut runs, mut done) = (Vec::new(), 0);
        while done < length {
            let (page, within) = self.page(address.offset(done as u64));
            let count = (page.mapped as usize).saturating_sub(within).min(length - done);
            if count == 0 {
                return Err(MemoryError::Unmapped { address, bytes: length as u64 });
            }
            runs.push((page.start.wrapping_add(within), done..done + count));
            done += count;
        }
        Ok(runs)
    }

    #[inline(always)]
    fn page(&self, address: Address) -> (Page, usize) {
        (self.pages.get(page_number(address)).copied().unwrap_or(UNMAPPED), (address.0 % PAGE_BYTES) as usize)
    }

    /// The piece of a buffer in whose pages `address` lies, or else no bytes; and the address's offset in it.
    #[inline(always)]
    pub(crate) fn piece_around(&mut self, address: Address) -> (&mut [u8], u32) {
        let (Page { start, mapped, before, .. }, within) = self.page(address);
        if mapped == 0 {
            return (&mut [], 0);
        }
        // SAFETY: these are the bytes of one piece, and `&mut self` excludes every other access to them.
        let bytes =
            unsafe { std::slice::from_raw_parts_mut(start.sub(before as usize), (before + mapped) as usize) };
        (bytes, before + within as u32)
    }

    /// Likewise, to read.
    #[inline(always)]
    pub(crate) fn piece(&self, address: Address) -> (&[u8], u32) {
        let (Page { start, mapped, before, .. }, within) = self.page(address);
        if mapped == 0 {
            return (&[], 0);
        }
        // SAFETY: these are the bytes of one piece, and shards write only while nothing else runs.
        let bytes =
            unsafe { std::slice::from_raw_parts(start.sub(before as usize), (before + mapped) as usize) };
        (bytes, before + within as u32)
    }

    #[inline(always)]
    pub(crate) fn buffer_of(&self, line: Line) -> BufferSet {
        self.page(line.address()).0.buffer
    }

    /// So many bytes at `address`, if one piece has them all, as it does when they are mapped and aligned.
    #[inline(always)]
    pub(crate) fn aligned_bytes(&self, address: Address, count: usize) -> Option<&[u8]> {
        let (page, within) = self.page(address);
        // SAFETY: the bytes are mapped, and shards write only while nothing else runs.
        (count > 0 && within + count <= page.mapped as usize)
            .then(|| unsafe { std::slice::from_raw_parts(page.start.add(within), count) })
    }

    /// How many bytes from the start of `line` belong to a buffer; more than a line's when it goes on.
    #[inline(always)]
    pub(crate) fn mapped_from(&self, line: Line) -> usize {
        let (page, within) = self.page(line.address());
        (page.mapped as usize).saturating_sub(within)
    }

    #[inline(always)]
    fn line_pointer(&self, line: Line) -> Option<*mut LineBytes> {
        let (page, within) = self.page(line.address());
        (within < page.mapped as usize).then(|| page.start.wrapping_add(within).cast())
    }

    /// The bytes of a line of which any part is mapped.
    #[inline(always)]
    pub(crate) fn line(&self, line: Line) -> Option<&LineBytes> {
        // SAFETY: a page is backed up to the end of its last line, and shards write only while nothing else runs.
        self.line_pointer(line).map(|bytes| unsafe { &*bytes })
    }

    /// Likewise, to change them.
    #[inline(always)]
    pub(crate) fn line_mut(&mut self, line: Line) -> Option<&mut LineBytes> {
        // SAFETY: `&mut self` excludes every other access.
        unsafe { self.line_unchecked(line) }
    }

    /// As [`Self::line_mut`], for shards that run side by side.
    ///
    /// # Safety
    /// Nothing else may read or write this line while the result lives.
    #[inline(always)]
    #[expect(clippy::mut_from_ref, reason = "the caller vouches for exclusive access")]
    pub(crate) unsafe fn line_unchecked(&self, line: Line) -> Option<&mut LineBytes> {
        // SAFETY: a page is backed up to the end of its last line, and the caller excludes other access.
        self.line_pointer(line).map(|bytes| unsafe { &mut *bytes })
    }

    /// Starts bringing a line into the host's cache, so that a batch's misses overlap.
    #[inline(always)]
    pub(crate) fn prefetch(&self, line: Line, sectors: crate::Sectors) {
        if let Some(bytes) = self.line_pointer(line) {
            let halves = bytes.cast::<[u8; LINE_BYTES / 2]>();
            prefetch(halves.wrapping_add(usize::from(sectors.0 & 0b0011 == 0)));
            prefetch(halves.wrapping_add(usize::from(sectors.0 & 0b1100 != 0)));
        }
    }
}
