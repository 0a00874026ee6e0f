//! The bytes of the card's memory, and the buffers in it.
//!
//! Every buffer starts on a page of its own and is followed by an unmapped page. One table look-up so gives
//! both the host's bytes and the bound to check, and a kernel that runs just past a buffer always faults.
#![expect(unsafe_code, reason = "shards on several threads write disjoint lines of the same buffers")]

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use crate::device_memory::heap::Heap;
use crate::device_memory::texture::Textures;

pub(crate) const SECTOR_BYTES: u32 = 32;
pub(crate) const LINE_BYTES: usize = 128;
const PAGE_BYTES: u64 = 2 << 20;
/// Where real cards map their buffers. An address cut to 32 bits is then caught.
pub(crate) const FIRST_ADDRESS: u64 = 0x7e00_0000_0000;
/// Small enough that a [`Line`] is 32 bits, with room above for local memory.
pub(crate) const ADDRESS_SPAN: u64 = 3 << 37;
const PAGES: usize = (ADDRESS_SPAN / PAGE_BYTES) as usize;
/// A buffer is backed in pieces, since a host may refuse one allocation larger than its own memory.
const PIECE_BYTES: u64 = 1 << 30;
/// While all buffers together are this small, the host can afford to back even those that are touched sparsely.
const DENSE_BYTES: u64 = 1 << 30;

/// An address in global memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Address(pub u64);

impl Address {
    /// The address so many bytes further on.
    pub const fn offset(self, bytes: u64) -> Self {
        Self(self.0.wrapping_add(bytes))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}

/// The number of a 128-byte cache line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Line(pub u32);

impl Line {
    /// The lines from here on stand for local memory, whose bytes the warps keep.
    pub(crate) const FIRST_LOCAL: Self = Self((ADDRESS_SPAN / LINE_BYTES as u64) as u32);

    #[inline(always)]
    pub(crate) fn is_local(self) -> bool {
        self >= Self::FIRST_LOCAL
    }

    /// The line of a mapped address.
    #[inline(always)]
    pub(crate) fn holding(address: Address) -> Self {
        Self((address.0.wrapping_sub(FIRST_ADDRESS) / LINE_BYTES as u64) as u32)
    }

    /// The address of its first byte.
    #[inline(always)]
    pub const fn address(self) -> Address {
        Address(FIRST_ADDRESS + self.0 as u64 * LINE_BYTES as u64)
    }
}

/// Some buffers, and perhaps others that hash alike.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct BufferSet(u64);

impl BufferSet {
    pub(crate) const NONE: Self = Self(0);

    #[inline(always)]
    pub(crate) fn is_empty(self) -> bool {
        self.0 == 0
    }

    #[inline(always)]
    pub(crate) fn is_one(self) -> bool {
        self.0.is_power_of_two()
    }

    #[inline(always)]
    pub(crate) fn meets(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    #[inline(always)]
    pub(crate) fn with(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    #[inline(always)]
    pub(crate) fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

pub(crate) type LineBytes = [u8; LINE_BYTES];

/// Why memory could not be allocated or reached.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum MemoryError {
    /// The card is full.
    #[error("`{name}` needs {bytes} bytes, but the card has {free} left of its {size} (`dram.size_mib`)")]
    #[expect(missing_docs, reason = "the message explains the fields")]
    Full { name: String, bytes: u64, free: u64, size: u64 },
    /// There are more buffers than pages, or the host has no room for another.
    #[error("there is no address space left for `{0}`")]
    NoAddresses(String),
    /// The bytes are not all in one buffer.
    #[error("the {bytes} bytes at {address} are not inside a buffer")]
    #[expect(missing_docs, reason = "the message explains the fields")]
    Unmapped { address: Address, bytes: u64 },
}

/// A buffer's name and place.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Buffer {
    /// What messages call it.
    pub name: String,
    /// Its first byte.
    pub address: Address,
    /// Its size.
    pub bytes: u64,
}

/// Bytes that the host lends to a buffer, which stay where they are for as long as the box lives.
pub type Backing = Box<dyn AsMut<[u8]> + Send>;

struct Allocation {
    buffer: Buffer,
    /// Owns what the pages point into. Only those pointers are used to reach the bytes.
    pieces: Vec<Backing>,
    /// What it takes of the card's memory.
    charge: u64,
}

#[derive(Clone, Copy)]
struct Page {
    /// Valid for `mapped` bytes rounded up to whole lines.
    start: *mut u8,
    /// The bytes from here to the end of its piece of the buffer, and those of the piece before here.
    mapped: u32,
    before: u32,
    buffer: BufferSet,
}

const UNMAPPED: Page = Page { start: std::ptr::null_mut(), mapped: 0, before: 0, buffer: BufferSet::NONE };

/// The card's memory. A buffer starts as zeros and costs host memory only where it is written.
pub struct GlobalMemory {
    pages: Vec<Page>,
    allocations: BTreeMap<Address, Allocation>,
    size: u64,
    used: u64,
    /// Where the search for room starts. Freed pages are reused last, so that a stale pointer faults.
    next_page: usize,
    pub(crate) heap: Heap,
    pub(crate) textures: Textures,
}

// SAFETY: the pages point into allocations that this value owns.
unsafe impl Send for GlobalMemory {}
// SAFETY: the only write through a shared reference is `line_unchecked`, whose callers keep lines apart.
unsafe impl Sync for GlobalMemory {}

impl GlobalMemory {
    pub(crate) fn new(size: u64) -> Self {
        let (heap, textures) = Default::default();
        Self { pages: Vec::new(), allocations: BTreeMap::new(), size, used: 0, next_page: 1, heap, textures }
    }

    /// The bytes that can still be allocated.
    pub fn free_bytes(&self) -> u64 {
        self.size - self.used
    }

    /// The addresses that buffers are given.
    pub const ADDRESSES: Range<u64> = FIRST_ADDRESS..FIRST_ADDRESS + ADDRESS_SPAN;

    /// Makes a buffer of zeros.
    pub fn allocate(&mut self, name: &str, bytes: u64) -> Result<Address, MemoryError> {
        let (free, size) = (self.free_bytes(), self.size);
        if bytes > free {
            return Err(MemoryError::Full { name: name.to_owned(), bytes, free, size });
        }
        let is_small = self.used + bytes <= DENSE_BYTES;
        // Each piece has a spare line, so that its lines can be aligned like the host's.
        let size =
            |at: u64| (bytes - at).min(PIECE_BYTES).next_multiple_of(LINE_BYTES as u64) as usize + LINE_BYTES;
        let piece = |at| {
            let mut piece = bytemuck::try_zeroed_vec::<u8>(size(at)).ok()?;
            if is_small {
                crate::support::host::expect_dense_use(&mut piece);
            }
            Some(Box::new(piece) as Backing)
        };
        let pieces = (0..bytes).step_by(PIECE_BYTES as usize).map(piece).collect::<Option<_>>();
        let pieces = pieces.ok_or_else(|| MemoryError::NoAddresses(name.to_owned()))?;
        self.map(name, bytes, pieces, PIECE_BYTES, bytes)
    }

    /// Makes a buffer of the first `bytes` of `backing`, such as memory that another process maps too. The backing
    /// must start on a multiple of 128 bytes and hold whole lines. It takes none of the card's memory.
    pub fn adopt(&mut self, name: &str, bytes: u64, backing: Backing) -> Result<Address, MemoryError> {
        self.map(name, bytes, vec![backing], ADDRESS_SPAN, 0)
    }

    /// Moves a buffer's bytes into `backing`, as for [`Self::adopt`]. Its address stays.
    pub fn rehouse(&mut self, address: Address, mut backing: Backing) -> Result<(), MemoryError> {
        let unmapped = |bytes| MemoryError::Unmapped { address, bytes };
        let old = self.allocations.get(&address).ok_or(unmapped(0))?;
        let (buffer, charge) = (old.buffer.clone(), old.charge);
        let room = (*backing).as_mut().get_mut(..buffer.bytes as usize);
        self.read(address, room.ok_or(unmapped(buffer.bytes))?)?;
        self.install(Allocation { buffer, pieces: vec![backing], charge }, ADDRESS_SPAN)
    }

    fn map(
        &mut self,
        name: &str,
        bytes: u64,
        pieces: Vec<Backing>,
        step: u64,
        charge: u64,
    ) -> Result<Address, MemoryError> {
        let count = page_span(bytes);
        let first = self.find_room(self.next_page, count).or_else(|| self.find_room(1, count));
        let first = first.ok_or_else(|| MemoryError::NoAddresses(name.to_owned()))?;
        let address = page_address(first);
        self.pages.resize(self.pages.len().max(first + count), UNMAPPED);
        self.install(
            Allocation { buffer: Buffer { name: name.to_owned(), address, bytes }, pieces, charge },
            step,
        )?;
        self.next_page = first + count;
        self.used += charge;
        Ok(address)
    }

    /// Points a buffer's pages into its pieces, each of which holds `step` bytes of it.
    fn install(&mut self, mut allocation: Allocation, step: u64) -> Result<(), MemoryError> {
        let (address, bytes) = (allocation.buffer.address, allocation.buffer.bytes);
        let (mut starts, buffer) = (Vec::new(), BufferSet(1 << (page_number(address) % 61)));
        for (piece, at) in allocation.pieces.iter_mut().zip((0..bytes).step_by(step as usize)) {
            let piece = (**piece).as_mut();
            let padding = piece.as_ptr().addr().wrapping_neg() % LINE_BYTES;
            let needed = (bytes - at).min(step).next_multiple_of(LINE_BYTES as u64) as usize;
            let lines = piece.get_mut(padding..padding + needed);
            starts.push(lines.ok_or(MemoryError::Unmapped { address, bytes })?.as_mut_ptr());
        }
        for (page, at) in
            self.pages[page_number(address)..].iter_mut().zip((0..bytes).step_by(PAGE_BYTES as usize))
        {
            let start = starts[(at / step) as usize].wrapping_add((at % step) as usize);
            let before = at % PIECE_BYTES;
            *page = Page {
                start,
                mapped: (bytes - at).min(PIECE_BYTES - before) as u32,
                before: before as u32,
                buffer,
            };
        }
        self.allocations.insert(address, allocation);
        Ok(())
    }

    /// The first run of `count` unused pages from `first` on.
    fn find_room(&self, mut first: usize, count: usize) -> Option<usize> {
        for (&address, allocation) in self.allocations.range(page_address(first)..) {
            if first + count <= page_number(address) {
                break;
            }
            first = page_number(address) + page_span(allocation.buffer.bytes);
        }
        (first + count <= PAGES).then_some(first)
    }

    /// Frees the buffer that starts at `address`.
    pub fn free(&mut self, address: Address) -> Result<(), MemoryError> {
        let allocation =
            self.allocations.remove(&address).ok_or(MemoryError::Unmapped { address, bytes: 0 })?;
        self.pages[page_number(address)..][..page_span(allocation.buffer.bytes)].fill(UNMAPPED);
        self.used -= allocation.charge;
        Ok(())
    }

    /// The buffer that holds `address`, or else the closest to it.
    pub fn nearest(&self, address: Address) -> Option<&Buffer> {
        let below = self.allocations.range(..=address).next_back();
        let above = self.allocations.range(address..).next();
        let distance = |buffer: &&Buffer| {
            buffer.address.0.saturating_sub(address.0)
                + address.0.saturating_sub(buffer.address.0 + buffer.bytes)
        };
        below.into_iter().chain(above).map(|(_, allocation)| &allocation.buffer).min_by_key(distance)
    }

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
        parts.iter_mut().for_each(|part| crate::support::host::expect_dense_use(part));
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
            crate::support::host::prefetch(halves.wrapping_add(usize::from(sectors.0 & 0b0011 == 0)));
            crate::support::host::prefetch(halves.wrapping_add(usize::from(sectors.0 & 0b1100 != 0)));
        }
    }
}

/// The pages that a buffer takes, with the unmapped one after it.
fn page_span(bytes: u64) -> usize {
    bytes.div_ceil(PAGE_BYTES).max(1) as usize + 1
}

#[inline(always)]
fn page_number(address: Address) -> usize {
    (address.0.wrapping_sub(FIRST_ADDRESS) / PAGE_BYTES).min(PAGES as u64) as usize
}

fn page_address(page: usize) -> Address {
    Address(FIRST_ADDRESS + page as u64 * PAGE_BYTES)
}
