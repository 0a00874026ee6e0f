//! Loads, stores and atomics: their addresses, their checks and the coalescer.
//!
//! Shared and local memory belong to the block and the warp, so an access to them is carried out here. For
//! global memory this module only lists the lines that are touched; an engine then moves the data, at once or
//! through the caches.

use isa::{Atomic, LaneMask, Row, Space, Width, abi};

use super::Warp;
use super::lanes::{AtomicLane, load, scatter};
use crate::device_memory::address::{ADDRESS_SPAN, FIRST_ADDRESS, LINE_BYTES, SECTOR_BYTES};
use crate::device_memory::global::BufferSet;
use crate::execute::block::Block;
use crate::execute::cluster::remote::{RemoteAccess, bad_rank};
use crate::execute::decode::{AddressParts, MemoryOp};
use crate::fault::LaneFault;
use crate::launch::grid::Grid;
use crate::support::host::vectorised;
use crate::{
    AccessKind, Address, AddressProblem, BadAddress, Buffer, FaultKind, GlobalMemory, Line, MemorySpace,
    Sectors,
};

/// Addresses below this are taken for a null pointer with an offset.
const NULL_REACH: u64 = 1 << 24;
const ZEROS: Row = Row::splat(0);

/// The lanes of one instruction that touch one line.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LineAccess {
    pub line: Line,
    pub lanes: LaneMask,
    pub sectors: Sectors,
    pub charge: Charge,
}

/// What an access to a line costs. Only `ideal.coalesced_accesses` makes it anything but its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Charge {
    Own,
    /// As much as if it touched the whole line.
    WholeLine,
    /// Nothing but the latency: its data goes to L2 and back past every cache and limit.
    Free,
}

/// Where the lanes of one instruction go. An engine keeps one, and each access overwrites it.
#[derive(Default)]
pub(crate) struct Footprint {
    /// The halves of each lane's address. In shared and local memory, `low` is the address in that space.
    pub low: Row,
    pub high: Row,
    /// For the global lanes, the offset in their line.
    pub offsets: Row,
    pub global: LaneMask,
    pub shared: LaneMask,
    pub local: LaneMask,
    /// The lines that the global lanes touch.
    pub lines: Vec<LineAccess>,
    /// The buffers that those lines are in, but for a texture read.
    pub buffers: BufferSet,
    /// For a texture read, the steps that the texture unit takes.
    pub texture_steps: u32,
    /// What goes to other blocks of the cluster, which the engine must take away.
    pub remote: Vec<RemoteAccess>,
}

impl Footprint {
    pub(crate) fn address(&self, space: MemorySpace, lane: usize) -> u64 {
        let high = if space == MemorySpace::Global { self.high.0[lane] } else { 0 };
        u64::from(high) << 32 | u64::from(self.low.0[lane])
    }

    /// The lanes that go to each space.
    pub(crate) fn spaces(&self) -> [(MemorySpace, LaneMask); 3] {
        [
            (MemorySpace::Global, self.global),
            (MemorySpace::Local, self.local),
            (MemorySpace::Shared, self.shared),
        ]
    }

    #[inline(always)]
    fn lanes_in_window(&self, window: u64) -> LaneMask {
        // A window starts on a multiple of 2³².
        LaneMask::from_fn(|lane| {
            (self.high.0[lane] == (window >> 32) as u32) & (self.low.0[lane] < abi::WINDOW_BYTES as u32)
        })
    }
}

/// Rebases the addresses to `start`, and gives the lanes that are misaligned or reach past `size` bytes.
#[inline(always)]
pub(crate) fn check_range(
    offsets: &mut Row,
    addresses: &Row,
    start: u32,
    size: u32,
    width: Width,
) -> LaneMask {
    let Some(last) = size.checked_sub(width.bytes()) else { return LaneMask::ALL };
    let misalignment = width.bytes() - 1;
    *offsets = Row::from_fn(|lane| addresses.0[lane].wrapping_sub(start));
    !LaneMask::from_fn(|lane| (offsets.0[lane].max(last) ^ last) | addresses.0[lane] & misalignment == 0)
}

/// Groups the global lanes by line, and gives those that are misaligned or far from any buffer.
#[inline(always)]
pub(crate) fn coalesce(footprint: &mut Footprint, width: Width) -> LaneMask {
    let Footprint { low, high, offsets, lines, global, .. } = footprint;
    let (first, last) = ((FIRST_ADDRESS >> 32) as u32, (ADDRESS_SPAN >> 32) as u32 - 1);
    let (upper, misalignment) = (Row::from_fn(|lane| high.0[lane].wrapping_sub(first)).0, width.bytes() - 1);
    let good = LaneMask::from_fn(|lane| (upper[lane].max(last) ^ last) | low.0[lane] & misalignment == 0);
    let numbers = Row::from_fn(|lane| upper[lane] << 25 | low.0[lane] >> 7).0;
    // Two bits of an address number its sector in the line.
    let is_odd = LaneMask::negative(Row::from_fn(|lane| low.0[lane] << (31 - SECTOR_BYTES.ilog2())));
    let is_upper = LaneMask::negative(Row::from_fn(|lane| low.0[lane] << (30 - SECTOR_BYTES.ilog2())));
    *offsets = Row::from_fn(|lane| low.0[lane] % LINE_BYTES as u32);

    let mut left = *global & good;
    while !left.is_empty() {
        let number = numbers[left.first()];
        let lanes = left & LaneMask::from_fn(|lane| numbers[lane] == number);
        let pair = |half: LaneMask| {
            u8::from(!(half & !is_odd).is_empty()) | u8::from(!(half & is_odd).is_empty()) << 1
        };
        let sectors = Sectors(pair(lanes & !is_upper) | pair(lanes & is_upper) << 2);
        lines.push(LineAccess { line: Line(number), lanes, sectors, charge: Charge::Own });
        left &= !lanes;
    }
    *global & !good
}

vectorised! {
    @large
    fn access(
        warp: &mut Warp,
        op: &MemoryOp,
        lanes: LaneMask,
        around: (&Grid, &mut Block, &GlobalMemory),
        footprint: &mut Footprint,
    ) -> Result<(), LaneFault> {
        warp.access_by_space(op, lanes, around, footprint)
    }
}

impl Warp {
    /// The part of an address that is the same in every lane.
    #[inline(always)]
    pub(crate) fn uniform_address(&self, parts: &AddressParts) -> u64 {
        let base = parts.uniform.map_or(0, |(row, is_pair)| {
            let word = |k: usize| u64::from(self.rows[usize::from(row) + k].0[0]);
            if is_pair { word(1) << 32 | word(0) } else { word(0) }
        });
        base.wrapping_add(parts.offset)
    }

    /// The low and the high words of the part that differs between lanes.
    #[inline(always)]
    pub(super) fn address_rows(&self, parts: &AddressParts) -> (&Row, &Row) {
        let Some((row, is_pair)) = parts.per_lane else { return (&ZEROS, &ZEROS) };
        (&self.rows[usize::from(row)], if is_pair { &self.rows[usize::from(row) + 1] } else { &ZEROS })
    }

    #[inline(always)]
    pub(crate) fn addresses(&self, parts: &AddressParts, footprint: &mut Footprint) {
        let ((low, high), offset) = (self.address_rows(parts), self.uniform_address(parts));
        let sum = Row::from_fn(|lane| low.0[lane].wrapping_add(offset as u32));
        let carry = |lane: usize| u32::from(sum.0[lane] < offset as u32);
        footprint.high =
            Row::from_fn(|lane| high.0[lane].wrapping_add((offset >> 32) as u32).wrapping_add(carry(lane)));
        footprint.low = sum;
    }

    /// Works out the footprint, checks it, and carries out its shared and local parts.
    #[inline(always)]
    pub(crate) fn access(
        &mut self,
        op: &MemoryOp,
        lanes: LaneMask,
        (grid, block, memory): (&Grid, &mut Block, &GlobalMemory),
        footprint: &mut Footprint,
    ) -> Result<(), LaneFault> {
        footprint.buffers = BufferSet::NONE;
        match op.texture {
            Some(texture) => self.read_texture((op, texture), lanes, (grid, memory), footprint),
            None if let Some(tiles) = op.tiles => {
                self.access_tiles((op, tiles), lanes, (grid, block), footprint)
            }
            None => access(self, op, lanes, (grid, block, memory), footprint),
        }
    }

    #[inline(always)]
    fn access_by_space(
        &mut self,
        op: &MemoryOp,
        lanes: LaneMask,
        (grid, block, memory): (&Grid, &mut Block, &GlobalMemory),
        footprint: &mut Footprint,
    ) -> Result<(), LaneFault> {
        self.addresses(&op.address, footprint);
        let lanes =
            if block.has_peers { self.split_by_rank(op, lanes, (grid, block), footprint)? } else { lanes };
        (footprint.shared, footprint.local) = match op.space {
            Space::Global => (LaneMask::NONE, LaneMask::NONE),
            Space::Shared => (lanes, LaneMask::NONE),
            Space::Local => (LaneMask::NONE, lanes),
            Space::Generic => (
                lanes & footprint.lanes_in_window(abi::SHARED_WINDOW),
                lanes & footprint.lanes_in_window(abi::LOCAL_WINDOW),
            ),
        };
        footprint.global = lanes & !footprint.shared & !footprint.local;
        footprint.lines.clear();
        if !footprint.shared.is_empty() {
            self.access_shared(op, grid, block, footprint)?;
        }
        if !footprint.local.is_empty() {
            self.access_local(op, grid, footprint)?;
        }
        if !footprint.global.is_empty() {
            check_global(op, memory, footprint)?;
        }
        Ok(())
    }

    /// Carries out the global part of an access at once.
    pub(crate) fn transfer_global(
        &mut self,
        op: &MemoryOp,
        grid: &Grid,
        memory: &mut GlobalMemory,
        footprint: &Footprint,
    ) {
        for access in &footprint.lines {
            if let Some(atomic) = op.atomic.filter(|_| memory.heap.is_mailbox(access.line)) {
                self.exchange(op, atomic, grid, &footprint.offsets, access.lanes, |lane| {
                    memory.heap.serve(lane)
                });
            } else if let Some(bytes) = memory.line_mut(access.line) {
                self.transfer(op, grid, bytes, &footprint.offsets, access.lanes);
            }
        }
    }

    /// Hands each lane's part in an atomic to `apply`, and takes its result.
    #[inline(always)]
    fn exchange(
        &mut self,
        op: &MemoryOp,
        atomic: Atomic,
        grid: &Grid,
        offsets: &Row,
        lanes: LaneMask,
        mut apply: impl FnMut(&mut AtomicLane),
    ) {
        for lane in lanes.lanes() {
            let operands = op.data.map(|location| self.operand(grid, location));
            let mut part = AtomicLane::new(operands, lane, offsets.0[lane], op.width);
            apply(&mut part);
            if let Some(row) = op.destination {
                part.deliver(atomic, &mut self.rows[row.into()..]);
            }
        }
    }

    /// Carries out an access on bytes that are at hand, with each lane at its offset in them.
    #[inline(always)]
    pub(crate) fn transfer(
        &mut self,
        op: &MemoryOp,
        grid: &Grid,
        bytes: &mut [u8],
        offsets: &Row,
        lanes: LaneMask,
    ) {
        match (op.atomic, op.kind, op.destination) {
            (Some(atomic), ..) => {
                self.exchange(op, atomic, grid, offsets, lanes, |lane| lane.apply(atomic, bytes))
            }
            (_, AccessKind::Store, _) => {
                scatter(bytes, self.operand(grid, op.data[0]), offsets, lanes, op.width)
            }
            (_, _, Some(row)) => load(&mut self.rows[row.into()..], bytes, offsets, lanes, op.width),
            (_, _, None) => {}
        }
    }
}

#[inline(always)]
fn check_global(op: &MemoryOp, memory: &GlobalMemory, footprint: &mut Footprint) -> Result<(), LaneFault> {
    let mut bad = coalesce(footprint, op.width);
    for access in &footprint.lines {
        let mapped = memory.mapped_from(access.line);
        footprint.buffers = footprint.buffers.with(memory.buffer_of(access.line));
        if mapped < LINE_BYTES {
            let is_past = |lane: usize| (footprint.offsets.0[lane] + op.width.bytes()) as usize > mapped;
            bad |= access.lanes & LaneMask::from_fn(is_past);
        }
    }
    if bad.is_empty() {
        return Ok(());
    }
    let address = footprint.address(MemorySpace::Global, bad.first());
    if let Some(fault) = bad_rank(bad.first(), address, 1).filter(|_| op.space == Space::Generic) {
        return Err(fault);
    }
    let nearest = memory.nearest(Address(address)).cloned();
    Err(bad_address(bad.first(), MemorySpace::Global, (op.kind, op.width), address, nearest))
}

#[cold]
pub(crate) fn bad_address(
    lane: usize,
    space: MemorySpace,
    (kind, width): (AccessKind, Width),
    address: u64,
    nearest: Option<Buffer>,
) -> LaneFault {
    let bytes = width.bytes();
    let problem = match space {
        MemorySpace::Global if address < NULL_REACH => AddressProblem::Null,
        _ if !address.is_multiple_of(bytes.into()) => AddressProblem::Misaligned,
        _ => AddressProblem::OutOfBounds,
    };
    Box::new((lane, FaultKind::Address(BadAddress { space, kind, address, bytes, problem, nearest })))
}
