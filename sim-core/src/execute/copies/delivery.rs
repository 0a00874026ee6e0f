//! What reaches a block's shared memory from outside its warps: some bytes, and then a signal to an mbarrier.

use std::ops::Range;
use std::sync::Arc;

use isa::abi::RANK_SHIFT;
use isa::{AsyncOp, Atomic, AtomicOp, AtomicType, LaneMask, Mbarrier, Route, Scope, Space, abi};

use super::{AsyncEvent, Completion, CopyPart, Execution};
use crate::execute::block::Block;
use crate::execute::warp::private::nearest_shared;
use crate::fault::LaneFault;
use crate::{AccessKind, AddressProblem, BadAddress, Fault, FaultKind, MemorySpace, Place};

/// The bytes that a swizzle keeps together, and that bulk copies come in multiples of.
pub(super) const CHUNK_BYTES: u32 = 16;

/// A checked place in the shared memory of a block of the cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SharedPlace {
    pub rank: u8,
    /// From the block's first byte.
    pub offset: u32,
}

impl SharedPlace {
    pub(crate) fn address(self) -> u32 {
        u32::from(self.rank) << RANK_SHIFT | (abi::SHARED_START + self.offset)
    }
}

/// A change to an mbarrier.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Signal {
    pub arrivals: u32,
    pub drops: bool,
    /// More that are expected or, if negative, some that are complete.
    pub transactions: i64,
}

impl Signal {
    pub(crate) fn completing(transactions: u32) -> Self {
        Self { transactions: -i64::from(transactions), ..Self::default() }
    }
}

/// Where the bytes of a copy lie in shared memory: rows of equal length, whose chunks may be swizzled.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tile {
    /// From the block's first byte.
    pub start: u32,
    pub rows: u32,
    pub row_bytes: u32,
    pub pitch: u32,
    /// The bytes within which chunks are permuted, or 0.
    pub swizzle: u32,
}

impl Tile {
    pub(super) fn flat(start: u32, bytes: u32) -> Self {
        Self { start, rows: 1, row_bytes: bytes, pitch: bytes, swizzle: 0 }
    }

    pub(crate) fn bytes(&self) -> u32 {
        self.rows * self.row_bytes
    }

    /// The places of some of its bytes, counted row after row, piece by piece.
    ///
    /// A swizzle goes by the address and not by the row: the number of a chunk in its 128 bytes is crossed with the
    /// number of those 128 bytes. A block's memory starts on a multiple of every pattern's length.
    pub(super) fn pieces(self, mut bytes: Range<u32>) -> impl Iterator<Item = Range<usize>> {
        let crossed = self.swizzle.saturating_sub(CHUNK_BYTES);
        std::iter::from_fn(move || {
            let first = (!bytes.is_empty()).then_some(bytes.start)?;
            let (row, column) = (first / self.row_bytes, first % self.row_bytes);
            let room =
                if crossed == 0 { self.row_bytes - column } else { CHUNK_BYTES - column % CHUNK_BYTES };
            bytes.start = bytes.end.min(first + room);
            let plain = self.start + row * self.pitch + column;
            let place = (plain ^ plain >> 3 & crossed) as usize;
            Some(place..place + (bytes.start - first) as usize)
        })
    }

    pub(crate) fn read(self, shared: &[u8]) -> Vec<u8> {
        let mut data = Vec::with_capacity(self.bytes() as usize);
        self.pieces(0..self.bytes()).for_each(|piece| data.extend_from_slice(&shared[piece]));
        data
    }

    fn write(self, shared: &mut [u8], mut data: &[u8], reduction: Option<Atomic>) {
        for piece in self.pieces(0..self.bytes()) {
            let part;
            (part, data) = data.split_at(piece.len());
            combine(&mut shared[piece], part, reduction);
        }
    }
}

/// Puts `data` in `place`, or reduces it into what is there, element by element.
pub(super) fn combine(place: &mut [u8], data: &[u8], reduction: Option<Atomic>) {
    let Some(atomic) = reduction else { return place.copy_from_slice(data) };
    let size = atomic.ty.width().bytes() as usize;
    let number = |bytes: &[u8]| bytes.iter().rev().fold(0, |number, &byte| number << 8 | u128::from(byte));
    for (old, new) in place.chunks_exact_mut(size).zip(data.chunks_exact(size)) {
        let result = atomic.apply(number(old), number(new), 0);
        old.copy_from_slice(&result.to_le_bytes()[..size]);
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Payload {
    pub tile: Tile,
    pub bytes: Arc<Vec<u8>>,
    pub reduction: Option<Atomic>,
}

/// Something for one block of the cluster. Every block has as much shared memory, so the sender has checked it all.
#[derive(Clone, Debug)]
pub(crate) struct Delivery {
    pub payload: Option<Payload>,
    /// Also says which block it is for.
    pub mbarrier: SharedPlace,
    pub signal: Signal,
    /// Who sent it, and with what, for a fault.
    pub sender: (Place, AsyncOp),
}

impl Delivery {
    pub(crate) fn bytes(&self) -> u32 {
        self.payload.as_ref().map_or(0, |payload| payload.tile.bytes())
    }

    pub(crate) fn is_multicast(&self) -> bool {
        matches!(
            self.sender.1,
            AsyncOp::Bulk { route: Route::Multicast, .. } | AsyncOp::Tensor { route: Route::Multicast, .. }
        )
    }

    #[cold]
    pub(crate) fn fault(&self, problem: String) -> Box<Fault> {
        let (place, op) = self.sender;
        Box::new(Fault { kind: FaultKind::Async { instruction: op.name(), problem }, place: Some(place) })
    }
}

impl Block {
    pub(super) fn mbarrier(&self, offset: u32) -> Mbarrier {
        let bytes = self.shared[offset as usize..].first_chunk().copied().unwrap_or_default();
        Mbarrier::from_bits(u64::from_le_bytes(bytes))
    }

    pub(super) fn set_mbarrier(&mut self, offset: u32, bits: u64) {
        self.shared[offset as usize..][..size_of::<u64>()].copy_from_slice(&bits.to_le_bytes());
    }

    /// Changes an mbarrier, and says whether that ended a phase.
    pub(super) fn signal(&mut self, offset: u32, signal: Signal) -> Result<bool, String> {
        let before = self.mbarrier(offset);
        let after = before
            .after(signal.arrivals, signal.drops, signal.transactions)
            .map_err(|problem| format!("the mbarrier at {:#x} {problem}", abi::SHARED_START + offset))?;
        self.set_mbarrier(offset, after.to_bits());
        Ok(after.is_odd != before.is_odd)
    }

    /// Takes in a delivery, and says whether that ended a phase of its mbarrier.
    pub(crate) fn receive(&mut self, delivery: &Delivery) -> Result<bool, Box<Fault>> {
        if let Some(Payload { tile, bytes, reduction }) = &delivery.payload {
            tile.write(&mut self.shared, bytes, *reduction);
        }
        self.signal(delivery.mbarrier.offset, delivery.signal).map_err(|problem| delivery.fault(problem))
    }
}

impl Execution<'_> {
    /// So many bytes at an address that can only be the block's own, whatever rank it holds.
    pub(super) fn own_place(
        &self,
        lane: usize,
        (what, kind): (&str, AccessKind),
        address: u32,
        [bytes, alignment]: [u32; 2],
    ) -> Result<SharedPlace, LaneFault> {
        let address = address % (1 << RANK_SHIFT);
        if !address.is_multiple_of(alignment) {
            let problem = format!(
                "{what} at {address:#x} is misaligned: it must be on a multiple of {alignment} bytes"
            );
            return Err(self.fault(lane, problem));
        }
        let offset = address.wrapping_sub(abi::SHARED_START);
        if u64::from(offset) + u64::from(bytes) > self.grid.shared_bytes.into() {
            let (space, address, problem) =
                (MemorySpace::Shared, address.into(), AddressProblem::OutOfBounds);
            let nearest = Some(nearest_shared(self.grid, address));
            return Err(
                self.fault(lane, BadAddress { space, kind, address, bytes, problem, nearest }.to_string())
            );
        }
        Ok(SharedPlace { rank: self.block.rank, offset })
    }

    /// Likewise in any block of the cluster.
    pub(super) fn cluster_place(
        &self,
        lane: usize,
        what: &str,
        address: u32,
        size: [u32; 2],
    ) -> Result<SharedPlace, LaneFault> {
        let rank = self.checked_rank(lane, what, address >> RANK_SHIFT)?;
        Ok(SharedPlace { rank, ..self.own_place(lane, (what, AccessKind::Store), address, size)? })
    }

    pub(super) fn checked_rank(&self, lane: usize, what: &str, rank: u32) -> Result<u8, LaneFault> {
        match if self.grid.has_peers { self.grid.clusters.blocks() } else { 1 } {
            blocks if rank < blocks => Ok(rank as u8),
            blocks => {
                Err(self
                    .fault(lane, format!("{what} is in block {rank} of a cluster that has only {blocks}")))
            }
        }
    }

    /// The mbarrier that is told of data for `destination`, which must be in the same block.
    pub(super) fn mbarrier_for(
        &self,
        lane: usize,
        address: u32,
        destination: SharedPlace,
    ) -> Result<SharedPlace, LaneFault> {
        let mbarrier = self.cluster_place(lane, "the mbarrier", address, [8; 2])?;
        if mbarrier.rank != destination.rank {
            let (data, told) = (destination.rank, mbarrier.rank);
            return Err(self.fault(
                lane,
                format!("the data goes to block {data} of the cluster, but its mbarrier is in block {told}"),
            ));
        }
        Ok(mbarrier)
    }

    /// The number of the block that has this rank.
    pub(super) fn block_with(&self, rank: u8) -> u64 {
        if rank == self.block.rank {
            self.block.number
        } else {
            self.grid.clusters.peer(self.block.index, rank)
        }
    }

    pub(super) fn delivery(&self, lane: usize, mbarrier: SharedPlace, signal: Signal) -> Delivery {
        let place = self.warp.place(self.grid, self.block, lane, self.warp.paths.pc);
        Delivery { payload: None, mbarrier, signal, sender: (place, self.instruction.op) }
    }

    /// `st.async` and `red.async`.
    pub(super) fn send(&mut self, ty: AtomicType, op: Option<AtomicOp>) -> Result<Vec<Delivery>, LaneFault> {
        let (width, mut deliveries) = (ty.width(), Vec::new());
        let reduction = op.map(|op| Atomic { space: Space::Shared, op, ty, scope: Scope::Cluster });
        for lane in self.lanes.lanes() {
            let place =
                self.cluster_place(lane, "the destination", self.word(0, lane), [width.bytes(); 2])?;
            let mbarrier = self.mbarrier_for(lane, self.word(1, lane), place)?;
            let bytes = self.rows(2)[..width.words().into()].iter().flat_map(|row| row.0[lane].to_le_bytes());
            let payload = Payload {
                tile: Tile::flat(place.offset, width.bytes()),
                bytes: Arc::new(bytes.collect()),
                reduction,
            };
            let delivery = self.delivery(lane, mbarrier, Signal::completing(width.bytes()));
            deliveries.push(Delivery { payload: Some(payload), ..delivery });
            let (to, block) = ((MemorySpace::Shared, place.address().into()), self.block_with(place.rank));
            self.tell(LaneMask::lane(lane), || AsyncEvent::Copy {
                parts: vec![CopyPart { lane, from: None, to, bytes: width.bytes() }],
                block,
                is_reduction: op.is_some(),
                completion: Completion::Mbarrier(mbarrier.address()),
            });
        }
        Ok(deliveries)
    }
}
