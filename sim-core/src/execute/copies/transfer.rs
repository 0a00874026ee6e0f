//! Bulk and tensor copies, which one thread asks of the SM's copy unit.
//!
//! Both kinds come to the same thing: a [`Tile`] of shared memory, and the runs of global memory that hold its bytes.
//! In between the bytes are one array, row after row.

use std::sync::Arc;

use isa::{AsyncOp, Atomic, AtomicOp, AtomicType, LaneMask, Route, Scope, Space, TensorElement};

use super::delivery::{CHUNK_BYTES, Payload, SharedPlace, Tile, combine};
use super::{AsyncEvent, Completion, CopyPart, Delivery, Execution, Signal};
use crate::device_memory::address::LINE_BYTES;
use crate::fault::LaneFault;
use crate::support::bits;
use crate::{AccessKind, Address, AddressProblem, BadAddress, GlobalMemory, Line, MemorySpace};

/// The card counts the chunks of a copy in 16 bits.
const MOST_BYTES: u32 = u16::MAX as u32 * CHUNK_BYTES;

/// Consecutive bytes of global memory, and their offset in the transfer's array.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Run {
    pub address: Address,
    pub offset: u32,
    pub bytes: u32,
}

impl Run {
    pub(crate) fn in_array(self) -> std::ops::Range<usize> {
        self.offset as usize..(self.offset + self.bytes) as usize
    }

    pub(crate) fn in_line(self) -> std::ops::Range<usize> {
        let start = self.address.0 as usize % LINE_BYTES;
        start..start + self.bytes as usize
    }

    /// Its part in each line.
    pub(crate) fn by_line(mut self) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || {
            let bytes = self.bytes.min((LINE_BYTES - self.in_line().start) as u32);
            let part = (bytes > 0).then_some(Self { bytes, ..self })?;
            self = Self {
                address: self.address.offset(bytes.into()),
                offset: self.offset + bytes,
                bytes: self.bytes - bytes,
            };
            Some(part)
        })
    }
}

/// What a transfer is in global memory, and its shape in shared memory.
#[derive(Default)]
pub(super) struct Extent {
    /// In the order of the array. What they leave out is outside the tensor.
    pub runs: Vec<Run>,
    /// It does not have its start yet.
    pub tile: Tile,
    pub alignment: u32,
    pub reduction: Option<Atomic>,
    pub tensor: Option<TensorSource>,
}

#[derive(Clone, Copy)]
pub(crate) struct TensorSource {
    /// The address of the map.
    pub map: u64,
    pub element: TensorElement,
    pub fills_nan: bool,
}

/// One copy, checked and ready to be made.
pub(crate) struct Transfer {
    pub route: Route,
    pub runs: Vec<Run>,
    /// What it writes in shared memory or, for a store, reads.
    pub tile: Tile,
    /// What a copy to a peer reads.
    source: Tile,
    pub reduction: Option<Atomic>,
    pub tensor: Option<TensorSource>,
    /// One for each block that it goes to, without the data.
    deliveries: Vec<Delivery>,
}

impl Transfer {
    /// The array as the copy starts: what it reads of shared memory, or else the filling.
    pub(crate) fn start(&self, shared: &[u8]) -> Vec<u8> {
        let bytes = self.tile.bytes() as usize;
        match (self.route, self.tensor) {
            (Route::Store, _) => self.tile.read(shared),
            (Route::Peer, _) => self.source.read(shared),
            (Route::Prefetch, _) => Vec::new(),
            (_, Some(TensorSource { fills_nan: true, .. })) => super::tensor::NAN.repeat(bytes / 2),
            _ => vec![0; bytes],
        }
    }

    /// Puts a run's bytes, which have been read from global memory, in the array.
    pub(crate) fn take_in(&self, array: &mut [u8], run: Run, bytes: &[u8]) {
        let place = &mut array[run.in_array()];
        place.copy_from_slice(bytes);
        if self.tensor.is_some_and(|tensor| tensor.element.is_tf32()) {
            super::tensor::round_to_tf32(place);
        }
    }

    /// Moves the array's bytes from or to global memory at once.
    pub(crate) fn exchange(&self, array: &mut [u8], memory: &mut GlobalMemory) {
        for run in self.runs.iter().filter(|_| self.route != Route::Prefetch).flat_map(|run| run.by_line()) {
            let Some(line) = memory.line_mut(Line::holding(run.address)) else { continue };
            match self.route {
                Route::Store => combine(&mut line[run.in_line()], &array[run.in_array()], self.reduction),
                _ => self.take_in(array, run, &line[run.in_line()]),
            }
        }
    }

    /// What is left to do once the array is complete.
    pub(crate) fn finish(self, array: Vec<u8>) -> impl Iterator<Item = Delivery> {
        let payload = Payload { tile: self.tile, bytes: Arc::new(array), reduction: self.reduction };
        self.deliveries
            .into_iter()
            .map(move |delivery| Delivery { payload: Some(payload.clone()), ..delivery })
    }

    /// Its bytes, for the lane that asks and with the tile in the block of this rank.
    fn parts(&self, lane: usize, [own, rank]: [u8; 2]) -> Vec<CopyPart> {
        let shared = |rank, offset: usize| {
            (MemorySpace::Shared, u64::from(SharedPlace { rank, offset: offset as u32 }.address()))
        };
        if self.route == Route::Peer {
            let (from, to) =
                (shared(own, self.source.start as usize), shared(rank, self.tile.start as usize));
            return vec![CopyPart { lane, from: Some(from), to, bytes: self.tile.bytes() }];
        }
        let (mut parts, mut done) = (Vec::new(), 0);
        let end = Run { address: Address(0), offset: self.tile.bytes(), bytes: 0 };
        for run in self.runs.iter().chain([&end]) {
            for gap in self.tile.pieces(done..run.offset).filter(|_| self.route != Route::Store) {
                parts.push(CopyPart {
                    lane,
                    from: None,
                    to: shared(rank, gap.start),
                    bytes: gap.len() as u32,
                });
            }
            done = run.offset + run.bytes;
            let mut address = run.address.0;
            for piece in self.tile.pieces(run.offset..done) {
                let (global, local) = ((MemorySpace::Global, address), shared(rank, piece.start));
                let (from, to) = if self.route == Route::Store { (local, global) } else { (global, local) };
                parts.push(CopyPart { lane, from: Some(from), to, bytes: piece.len() as u32 });
                address += piece.len() as u64;
            }
        }
        parts
    }
}

/// How a copy combines its data, or why it cannot. Only `flushes` makes it flush subnormal numbers.
pub(super) fn reduction(op: AtomicOp, ty: AtomicType, flushes: bool) -> Result<Atomic, String> {
    use {AtomicOp::*, AtomicType::*};
    let exists = match op {
        Add => matches!(ty, U32 | S32 | U64 | F16 | Bf16 | F32 | F64),
        Min | Max => matches!(ty, U32 | S32 | U64 | S64 | F16 | Bf16),
        Inc | Dec => ty == U32,
        _ => matches!(ty, U32 | S32 | U64 | S64),
    };
    let space = if flushes { Space::Global } else { Space::Shared };
    exists
        .then_some(Atomic { space, op, ty, scope: Scope::Gpu })
        .ok_or_else(|| format!("there is no `{op}` of {ty}"))
}

impl Execution<'_> {
    pub(super) fn transfers(&mut self) -> Result<Vec<Transfer>, LaneFault> {
        let askers =
            if self.instruction.is_uniform { LaneMask::lane(self.lanes.first()) } else { self.lanes };
        let mut transfers = Vec::new();
        for lane in askers.lanes() {
            // The position is that of the global address, which the route's other operands follow.
            let (route, position, extent) = match self.instruction.op {
                AsyncOp::Tensor { route, reduction, dimensions } => {
                    (route, dimensions.into(), self.tensor_extent(lane, route, reduction, dimensions.into()))
                }
                AsyncOp::Bulk { route, reduction, in_units } => {
                    (route, 1, self.bulk_extent(lane, route, reduction, in_units))
                }
                _ => continue,
            };
            let extent = extent.map_err(|problem| self.fault(lane, problem))?;
            let transfer = self.transfer(lane, (route, position), extent)?;
            self.tell_of(lane, &transfer);
            transfers.push(transfer);
        }
        Ok(transfers)
    }

    fn bulk_extent(
        &self,
        lane: usize,
        route: Route,
        combination: Option<(AtomicOp, AtomicType)>,
        in_units: bool,
    ) -> Result<Extent, String> {
        let bytes = if in_units { (self.word(0, lane) & 0xffff) * CHUNK_BYTES } else { self.word(0, lane) };
        let address = (route != Route::Peer).then(|| Address(self.pair(1, lane)));
        if bytes > MOST_BYTES {
            return Err(format!("the size of {bytes} bytes is more than the limit of {MOST_BYTES}"));
        } else if !bytes.is_multiple_of(CHUNK_BYTES) {
            return Err(format!("the size of {bytes} bytes is not a multiple of {CHUNK_BYTES}"));
        } else if let Some(address) = address.filter(|address| !address.0.is_multiple_of(CHUNK_BYTES.into()))
        {
            return Err(format!(
                "the global address {address} is misaligned: it must be a multiple of {CHUNK_BYTES}"
            ));
        }
        Ok(Extent {
            runs: address.map(|address| Run { address, offset: 0, bytes }).into_iter().collect(),
            tile: Tile::flat(0, bytes),
            alignment: CHUNK_BYTES,
            reduction: combination.map(|(op, ty)| reduction(op, ty, false)).transpose()?,
            tensor: None,
        })
    }

    fn transfer(
        &self,
        lane: usize,
        (route, position): (Route, usize),
        extent: Extent,
    ) -> Result<Transfer, LaneFault> {
        let Extent { mut runs, mut tile, alignment, reduction, tensor } = extent;
        let (size, word) = ([tile.rows * tile.pitch, alignment], |k: usize| self.word(position + k, lane));
        let read = |address| self.own_place(lane, ("the source", AccessKind::Load), address, size);
        let (mut source, mut deliveries) = (tile, Vec::new());
        match route {
            Route::Prefetch => {}
            Route::Store => tile.start = read(word(1))?.offset,
            Route::Load | Route::Multicast | Route::Peer => {
                let destination = self.cluster_place(lane, "the destination", word(1), size)?;
                let (mbarrier, signal) =
                    (self.mbarrier_for(lane, word(2), destination)?, Signal::completing(tile.bytes()));
                for rank in
                    bits(if route == Route::Multicast { (word(3) >> 16).into() } else { 1 << mbarrier.rank })
                {
                    let rank = self.checked_rank(lane, "a destination", rank as u32)?;
                    deliveries.push(self.delivery(lane, SharedPlace { rank, ..mbarrier }, signal));
                }
                tile.start = destination.offset;
                if route == Route::Peer {
                    source.start = read(word(0))?.offset;
                }
            }
        }
        if route == Route::Prefetch {
            runs.retain(|&run| is_mapped(run, self.memory));
        } else if let Some(&Run { address, bytes, .. }) =
            runs.iter().find(|&&run| !is_mapped(run, self.memory))
        {
            let kind = if route == Route::Store { AccessKind::Store } else { AccessKind::Load };
            let problem = if address.0 == 0 { AddressProblem::Null } else { AddressProblem::OutOfBounds };
            let nearest = self.memory.nearest(address).cloned();
            let access =
                BadAddress { space: MemorySpace::Global, kind, address: address.0, bytes, problem, nearest };
            let cause = if tensor.is_some() { "the tensor map reaches outside its buffer: " } else { "" };
            return Err(self.fault(lane, format!("{cause}{access}")));
        }
        Ok(Transfer { route, runs, tile, source, reduction, tensor, deliveries })
    }

    fn tell_of(&mut self, lane: usize, transfer: &Transfer) {
        let (own, is_reduction) = (self.block.rank, transfer.reduction.is_some());
        let told = transfer.deliveries.iter().map(|delivery| delivery.mbarrier);
        let told = told.map(|mbarrier| (mbarrier.rank, Completion::Mbarrier(mbarrier.address())));
        for (rank, completion) in
            told.chain((transfer.route == Route::Store).then_some((own, Completion::Group)))
        {
            let block = self.block_with(rank);
            let event = || AsyncEvent::Copy {
                block,
                parts: transfer.parts(lane, [own, rank]),
                is_reduction,
                completion,
            };
            self.tell(LaneMask::lane(lane), event);
        }
    }
}

pub(super) fn is_mapped(run: Run, memory: &GlobalMemory) -> bool {
    let (mut address, end) = (run.address.0, run.address.0.saturating_add(run.bytes.into()));
    while address < end && GlobalMemory::ADDRESSES.contains(&address) {
        let line = Line::holding(Address(address));
        match line.address().0 + memory.mapped_from(line) as u64 {
            reach if reach > address => address = reach,
            _ => return false,
        }
    }
    address >= end
}
