//! How the matrix instructions pass taint on.
//!
//! An element of a product is tainted by its own row of A, column of B and old sum, and by nothing else. So a kernel
//! may leave unset the rows and columns beyond a matrix's edge, as long as it stores nothing of them.

use isa::matrix::{Element, Options, Piece, Product, ROW_BYTES, TILE_ROWS, Tiles};
use isa::{LaneMask, MatrixOp};

use super::access::BlockMemory;
use super::taint::{CLEAN, Taint, Taints, WHOLE};
use super::{DATA, Step};
use crate::check::Use;
use crate::{MatrixRead, MemoryAccess};

/// The taint of each row of A, or of each column of B.
type Lines = Vec<Option<Taint>>;

/// A tile of 16-bit elements with its rows as columns.
fn transposed(tile: &Taints) -> Taints {
    std::array::from_fn(|lane| {
        let (row, first_column) = (lane / 4, lane % 4 * 2);
        let half = |side: usize| {
            let taint = tile[4 * (first_column + side) + row / 2].as_ref()?;
            let bytes = taint.bytes >> (row % 2 * 2) & 3;
            (bytes != 0).then(|| Taint { bytes: bytes << (2 * side), ..taint.clone() })
        };
        match (half(0), half(1)) {
            (Some(low), Some(high)) => Some(Taint { bytes: low.bytes | high.bytes, ..low }),
            (low, high) => low.or(high),
        }
    })
}

/// From the registers of a factor with so many groups of 8 lines.
fn lines(registers: &[Taints], groups: usize, element: Element) -> Lines {
    let words = if element == Element::F64 { 2 } else { 1 };
    let line = |line: usize| {
        let own = registers.chunks(words).skip(line / TILE_ROWS).step_by(groups).flatten();
        own.flat_map(|register| &register[line % TILE_ROWS * 4..][..4]).flatten().next().cloned()
    };
    (0..groups * TILE_ROWS).map(line).collect()
}

/// Word `word` of the new sums.
fn sum(product: Product, [rows, columns]: [&Lines; 2], old: &Taints, word: usize) -> Taints {
    let (groups, bits) = (rows.len() / TILE_ROWS, usize::from(product.sum.bits()));
    // Each lane has two elements of a tile.
    let (tile, first_side) = (word * 16 / bits, word * 32 / bits % 2);
    std::array::from_fn(|lane| {
        let (row, column) =
            (tile % groups * TILE_ROWS + lane / 4, tile / groups * TILE_ROWS + lane % 4 * 2 + first_side);
        let of_columns = || columns[column..][..32_usize.div_ceil(bits)].iter().flatten().next();
        let taint = old[lane].as_ref().or(rows[row].as_ref()).or_else(of_columns)?;
        Some(Taint { bytes: WHOLE, is_computed: true, ..taint.clone() })
    })
}

impl Step<'_> {
    /// What needs no memory. `sources` are the words of all its operands.
    pub(super) fn issue_matrix(&mut self, op: MatrixOp, sources: &[Taints], lanes: LaneMask) {
        let addresses = match op {
            MatrixOp::Transpose => return self.write(lanes, |_| transposed(&sources[0])),
            MatrixOp::Multiply(product) => {
                let [a, b, _] = product.words().map(usize::from);
                let rows = lines(&sources[..a], usize::from(product.m) / TILE_ROWS, product.a);
                let columns = lines(&sources[a..a + b], 1, product.b);
                return self
                    .write(lanes, |word| sum(product, [&rows, &columns], &sources[a + b + word], word));
            }
            MatrixOp::Load(tiles) | MatrixOp::Store(tiles) => {
                (&sources[..DATA], LaneMask::from_fn(|lane| lane / TILE_ROWS < tiles.count.into()))
            }
            MatrixOp::MultiplyInGroup(_, options) => {
                (&sources[if options.contains(Options::REG) { 4..6 } else { 0..4 }], lanes)
            }
            MatrixOp::Fence | MatrixOp::Commit | MatrixOp::Wait => return,
        };
        addresses.0.iter().for_each(|word| self.report(word, addresses.1, Use::Address));
    }

    pub(super) fn access_tiles(&mut self, op: MatrixOp, access: &MemoryAccess, block: &mut BlockMemory) {
        let address =
            |tile: usize, lane: usize| access.addresses[TILE_ROWS * tile + lane / 4] + 4 * (lane as u64 % 4);
        let turned = |tiles: Tiles, tile: Taints| if tiles.is_transposed { transposed(&tile) } else { tile };
        match op {
            MatrixOp::Load(tiles) => {
                let tile = |tile| {
                    turned(
                        tiles,
                        std::array::from_fn(|lane| self.load_shared(block, lane, address(tile, lane))),
                    )
                };
                let loaded: Vec<_> = (0..tiles.count.into()).map(tile).collect();
                self.write(LaneMask::ALL, |word| loaded[word].clone());
            }
            MatrixOp::Store(tiles) => {
                for (tile, taints) in self.sources().split_off(DATA).into_iter().enumerate() {
                    let taints = turned(tiles, taints);
                    taints
                        .iter()
                        .enumerate()
                        .for_each(|(lane, taint)| block.store_shared(address(tile, lane), taint.as_ref()));
                }
            }
            _ => {}
        }
    }

    pub(super) fn multiply_in_group(
        &mut self,
        op: MatrixOp,
        read: &MatrixRead,
        lanes: LaneMask,
        block: &mut BlockMemory,
    ) {
        let MatrixOp::MultiplyInGroup(product, options) = op else { return };
        let mut rows = self.shared_lines(&read.rows, product.warp_rows(), block);
        let columns = self.shared_lines(&read.columns, product.n, block);
        if self.registers.is_clean() && rows.iter().chain(&columns).all(Option::is_none) {
            return;
        }
        let (sources, mut first_sum) = (self.sources(), 4);
        if options.contains(Options::REG) {
            (rows, first_sum) = (lines(&sources[..4], 2, product.a), 6);
        }
        let clean = CLEAN;
        let old = |word: usize| if read.accumulates { &sources[first_sum + word] } else { &clean };
        self.write(lanes, |word| sum(product, [&rows, &columns], old(word), word));
    }

    fn shared_lines(&self, pieces: &[Piece], count: u16, block: &mut BlockMemory) -> Lines {
        let mut lines: Lines = vec![None; count.into()];
        for piece in pieces {
            for offset in (0..ROW_BYTES).step_by(4) {
                let Some(taint) = self.load_shared(block, 0, u64::from(piece.address) + offset as u64) else {
                    continue;
                };
                // The piece's bytes are shared evenly among its lines.
                for byte in (0..4).filter(|byte| taint.bytes >> byte & 1 != 0) {
                    let line = piece.lines.start as usize + (offset + byte) * piece.lines.len() / ROW_BYTES;
                    lines[line].get_or_insert_with(|| taint.clone());
                }
            }
        }
        lines
    }
}
