//! The matrix instructions that reach shared memory: loads and stores of tiles, and the products of warp groups.
//!
//! A warp computes its own 16 rows of a group's product when it issues it. Only its time runs in the background. The
//! group's warps meet at each commit, so once any has waited for a batch, all have read its factors, as on the card.

use std::ops::Range;

use isa::matrix::{
    BadDescriptor, Descriptor, Factor, Options, Piece, Product, ROW_BYTES, SharedFactor, TILE_ROWS, Tiles,
    WARP_GROUP, transposed,
};
use isa::{BarrierMode, LaneMask, Location, MatrixOp, Row, WARP_SIZE, abi};

use super::Warp;
use super::access::{Footprint, bad_address, check_range};
use super::control::Surroundings;
use super::paths::Flow;
use super::private::nearest_shared;
use crate::execute::block::{Arrival, Block};
use crate::execute::decode::{MemoryOp, OtherOp};
use crate::fault::LaneFault;
use crate::launch::grid::Grid;
use crate::{AccessKind, EventKind, FaultKind, MemorySpace, SyncKind};

/// The bits of a shared address that say where it is in its block. Those above name a block of the cluster.
const WITHIN_BLOCK: u32 = (1 << abi::RANK_SHIFT) - 1;
/// The most registers that hold a product's sums.
const MOST_SUMS: usize = 128;

impl Warp {
    /// Works out the footprint of a load or a store of tiles, checks it, and carries it out.
    #[inline(never)]
    pub(super) fn access_tiles(
        &mut self,
        (op, tiles): (&MemoryOp, Tiles),
        lanes: LaneMask,
        (grid, block): (&Grid, &mut Block),
        footprint: &mut Footprint,
    ) -> Result<(), LaneFault> {
        self.addresses(&op.address, footprint);
        let Footprint { low, offsets, shared, global, local, lines, remote, .. } = footprint;
        let addressing = LaneMask(u32::MAX >> (WARP_SIZE - TILE_ROWS * usize::from(tiles.count)));
        (*low, *shared, *global, *local) =
            (Row(low.0.map(|address| address & WITHIN_BLOCK)), addressing, LaneMask::NONE, LaneMask::NONE);
        lines.clear();
        remote.clear();
        let bad = addressing & check_range(offsets, low, abi::SHARED_START, grid.shared_bytes, op.width);
        if !bad.is_empty() {
            let address = low.0[bad.first()].into();
            let nearest = Some(nearest_shared(grid, address));
            return Err(bad_address(bad.first(), MemorySpace::Shared, (op.kind, op.width), address, nearest));
        }
        let rows = block.shared.as_chunks_mut::<ROW_BYTES>().0;
        for (index, offsets) in
            offsets.0.as_chunks::<TILE_ROWS>().0.iter().take(tiles.count.into()).enumerate()
        {
            let places = offsets.map(|offset| offset as usize / ROW_BYTES);
            if op.kind == AccessKind::Store {
                let tile = self.stored_tile((op, tiles), grid, index).to_tile();
                places.into_iter().zip(tile).for_each(|(place, row)| rows[place] = row);
            } else if let Some(first) = op.destination {
                let tile = Row::from_tile(&places.map(|place| rows[place]));
                self.rows[usize::from(first) + index]
                    .set(&if tiles.is_transposed { transposed(&tile) } else { tile }, lanes);
            }
        }
        Ok(())
    }

    fn stored_tile(&self, (op, tiles): (&MemoryOp, Tiles), grid: &Grid, index: usize) -> Row {
        let register = &self.operand(grid, op.data[0])[index];
        if tiles.is_transposed { transposed(register) } else { *register }
    }

    /// Each word of what a store of tiles writes at each lane's address.
    pub(super) fn stored_rows(
        &self,
        store @ (_, tiles): (&MemoryOp, Tiles),
        grid: &Grid,
    ) -> Vec<[u32; WARP_SIZE]> {
        let stored: Vec<_> =
            (0..tiles.count.into()).map(|index| self.stored_tile(store, grid, index)).collect();
        let word = |lane: usize, k: usize| {
            stored.get(lane / TILE_ROWS).map_or(0, |tile| tile.0[lane % TILE_ROWS * 4 + k])
        };
        (0..4).map(|k| std::array::from_fn(|lane| word(lane, k))).collect()
    }

    /// Executes a part of `wgmma`, and moves on.
    #[inline(never)]
    pub(super) fn in_warp_group(
        &mut self,
        (instruction, op): (&OtherOp, MatrixOp),
        lanes: LaneMask,
        around: &Surroundings<'_>,
    ) -> Result<Flow, LaneFault> {
        let (grid, group) = (around.grid, self.number / WARP_GROUP);
        let fault = |kind| Box::new((lanes.first(), kind));
        let threads = grid.launch.block.count() as u32;
        if threads < u32::from((group + 1) * WARP_GROUP) * WARP_SIZE as u32 {
            return Err(fault(FaultKind::PartialWarpGroup { op, threads }));
        }
        if let MatrixOp::MultiplyInGroup(product, options) = op {
            self.multiply_in_group(instruction, (product, options), lanes, around).map_err(
                |(position, problem)| {
                    let (factor, bits) =
                        (['A', 'B'][position], self.descriptor_bits(instruction, position, lanes, grid));
                    fault(FaultKind::Descriptor { op, factor, bits, problem })
                },
            )?;
        }
        if !op.commits() {
            return Ok(self.paths.advance());
        }
        let number = abi::BLOCK_BARRIERS as u8 + group;
        Ok(self.paths.barrier(
            lanes,
            Arrival { number, mode: BarrierMode::Sync, warps: WARP_GROUP, voters: 0, ayes: 0 },
        ))
    }

    fn descriptor_bits(&self, instruction: &OtherOp, position: usize, lanes: LaneMask, grid: &Grid) -> u64 {
        let words = self.operand(grid, instruction.sources[position].0);
        u64::from(words[1].0[lanes.first()]) << 32 | u64::from(words[0].0[lanes.first()])
    }

    fn factors<'a>(
        &'a self,
        (instruction, options): (&OtherOp, Options),
        lanes: LaneMask,
        grid: &'a Grid,
    ) -> Result<(Factor<'a>, SharedFactor), (usize, BadDescriptor)> {
        let shared = |position, transposition| {
            let descriptor = Descriptor::new(self.descriptor_bits(instruction, position, lanes, grid))
                .map_err(|bad| (position, bad))?;
            Ok(SharedFactor { descriptor, is_transposed: options.contains(transposition) })
        };
        let a = match options.contains(Options::REG) {
            true => Factor::Registers(self.operand(grid, instruction.sources[0].0)),
            false => Factor::Shared(shared(0, Options::TRANS_A)?, (self.number % WARP_GROUP).into()),
        };
        Ok((a, shared(1, Options::TRANS_B)?))
    }

    fn multiply_in_group(
        &mut self,
        instruction: &OtherOp,
        (product, options): (Product, Options),
        lanes: LaneMask,
        Surroundings { grid, block, .. }: &Surroundings<'_>,
    ) -> Result<(), (usize, BadDescriptor)> {
        let count = usize::from(product.words()[2]);
        let mut sums = smallvec::SmallVec::<[Row; MOST_SUMS]>::new();
        match instruction.condition.lanes(&self.predicates).contains(lanes.first()) {
            true => sums.extend_from_slice(&self.operand(grid, instruction.sources[2].0)[..count]),
            false => sums.resize(count, Row::default()),
        }
        let is_negated = options.contains(Options::NEG_A) != options.contains(Options::NEG_B);
        let factors = self.factors((instruction, options), lanes, grid)?;
        product.multiply_in_group(factors, is_negated, (&block.shared, abi::SHARED_START), &mut sums)?;
        if let Location::Row(first) = instruction.destinations[0] {
            self.rows[first as usize..].iter_mut().zip(&sums).for_each(|(row, sum)| row.set(sum, lanes));
        }
        Ok(())
    }

    /// Tells of a part of `wgmma` that the warp is about to execute.
    pub(super) fn announce_in_warp_group(
        &self,
        (instruction, op): (&OtherOp, MatrixOp),
        lanes: LaneMask,
        grid: &Grid,
        tell: &mut dyn FnMut(EventKind),
    ) {
        let pc = self.paths.pc;
        if let MatrixOp::MultiplyInGroup(product, options) = op
            && let Ok((a, b)) = self.factors((instruction, options), lanes, grid)
        {
            let rows = match a {
                Factor::Shared(a, warp) => {
                    let own = |Piece { address, lines: Range { start, end } }| Piece {
                        address,
                        lines: start - 16 * warp..end - 16 * warp,
                    };
                    a.pieces(16 * warp..16 * (warp + 1)).map(own).collect()
                }
                Factor::Registers(_) => Vec::new(),
            };
            let accumulates = instruction.condition.lanes(&self.predicates).contains(lanes.first());
            let read = MatrixRead { rows, columns: b.pieces(0..product.n.into()).collect(), accumulates };
            tell(EventKind::MatrixRead { pc, lanes, read: Box::new(read) });
        }
        if op.commits() {
            tell(EventKind::Sync { pc, lanes, kind: SyncKind::MatrixCommit });
        } else if op == MatrixOp::Wait {
            let pending = self.word(instruction, 0, lanes.first(), grid);
            tell(EventKind::Sync { pc, lanes, kind: SyncKind::MatrixWait { pending } });
        }
    }
}

/// What one warp's part of a warp group's product reads.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MatrixRead {
    /// The pieces of its 16 rows of A, unless those are in registers.
    pub rows: Vec<Piece>,
    /// The pieces of B.
    pub columns: Vec<Piece>,
    /// Whether it reads the old sums.
    pub accumulates: bool,
}

impl MatrixRead {
    /// The shared addresses of each piece.
    pub fn ranges(&self) -> impl Iterator<Item = Range<u32>> {
        self.rows.iter().chain(&self.columns).map(|piece| piece.address..piece.address + ROW_BYTES as u32)
    }
}
