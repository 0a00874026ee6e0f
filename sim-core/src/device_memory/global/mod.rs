//! The buffers in the card's memory, and the page table that finds their bytes.
//!
//! Every buffer starts on a page of its own and is followed by an unmapped page. One table look-up so gives
//! both the host's bytes and the bound to check, and a kernel that runs just past a buffer always faults.

mod buffer_set;
mod bytes;

use std::collections::BTreeMap;
use std::ops::Range;

pub(crate) use self::buffer_set::BufferSet;
use crate::device_memory::address::{ADDRESS_SPAN, Address, FIRST_ADDRESS, LINE_BYTES};
use crate::device_memory::heap::Heap;
use crate::device_memory::texture::Textures;
use crate::support::host::expect_dense_use;

const PAGE_BYTES: u64 = 2 << 20;
const PAGES: usize = (ADDRESS_SPAN / PAGE_BYTES) as usize;
/// A buffer is backed in pieces, since a host may refuse one allocation larger than its own memory.
const PIECE_BYTES: u64 = 1 << 30;
/// While all buffers together are this small, the host can afford to back even those that are touched sparsely.
const DENSE_BYTES: u64 = 1 << 30;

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
#[expect(unsafe_code, reason = "the page table holds raw pointers")]
unsafe impl Send for GlobalMemory {}
// SAFETY: the only write through a shared reference is `line_unchecked`, whose callers keep lines apart.
#[expect(unsafe_code, reason = "the page table holds raw pointers")]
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
                expect_dense_use(&mut piece);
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
