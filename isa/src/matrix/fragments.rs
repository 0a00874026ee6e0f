//! From registers to the lines that are multiplied.

use super::sum::{accumulate, added, widened_fp8};
use super::{BadDescriptor, Element, Product, ROW_BYTES, SharedFactor, TILE_ROWS, double};
use crate::Row;

/// A row of A or a column of B: 32 bytes of k. A shallower product leaves zeros in the second half.
pub(super) type Line = [u32; 8];

/// The most registers of one warp's product that hold the sum.
pub(crate) const MOST_SUM_WORDS: usize = 8;
/// The most groups of 8 columns in a product.
const MOST_GROUPS: usize = 32;

/// Where a warp group's product finds A.
#[derive(Clone, Copy, Debug)]
pub enum Factor<'a> {
    /// This warp's rows, as `mma` has them.
    Registers(&'a [Row]),
    /// All 64 rows, and which 16 of them are this warp's.
    Shared(SharedFactor, u32),
}

impl Row {
    /// The register that holds a tile.
    #[inline(always)]
    pub fn from_tile(tile: &[[u8; ROW_BYTES]; TILE_ROWS]) -> Self {
        let words = tile.as_flattened().as_chunks().0;
        Self::from_fn(|lane| u32::from_le_bytes(words[lane]))
    }

    /// The rows of the tile that it holds.
    #[inline(always)]
    pub fn to_tile(&self) -> [[u8; ROW_BYTES]; TILE_ROWS] {
        bytemuck::cast(self.0.map(u32::to_le))
    }
}

/// A tile of 16-bit elements, with its rows as columns.
#[inline(always)]
pub fn transposed(tile: &Row) -> Row {
    let mut turned = Row::default();
    // Each square of 2 x 2 elements is two words, which swap a half and then move across the diagonal.
    for row in 0..4 {
        for column in 0..4 {
            let (upper, lower) = (tile.0[8 * row + column], tile.0[8 * row + 4 + column]);
            turned.0[8 * column + row] = upper & 0xffff | lower << 16;
            turned.0[8 * column + 4 + row] = upper >> 16 | lower & 0xffff_0000;
        }
    }
    turned
}

/// The lines in some registers. Their tiles go down `LINES / 8` or fewer groups of lines, and then along k.
#[inline(always)]
fn lines<const LINES: usize>(registers: &[Row], groups: usize) -> [Line; LINES] {
    let mut lines = [Line::default(); LINES];
    for (half, tiles) in registers.chunks(groups).enumerate() {
        for (lines, tile) in lines.chunks_mut(TILE_ROWS).zip(tiles) {
            for (line, words) in lines.iter_mut().zip(tile.0.as_chunks::<4>().0) {
                line[4 * half..][..4].copy_from_slice(words);
            }
        }
    }
    lines
}

impl Product {
    /// One warp's `a * b + c`. Each operand may be followed by other rows.
    pub(crate) fn multiply(self, a: &[Row], b: &[Row], c: &[Row]) -> [Row; MOST_SUM_WORDS] {
        let [a_words, b_words, sum_words] = self.words().map(usize::from);
        let (a, b, mut sums) = (&a[..a_words], &b[..b_words], [Row::default(); MOST_SUM_WORDS]);
        sums[..sum_words].copy_from_slice(&c[..sum_words]);
        let groups = usize::from(self.m) / TILE_ROWS;
        match self.a {
            Element::F64 => double::accumulate(self, a, b, &mut sums),
            Element::E4m3 | Element::E5m2 => {
                self.multiply_as_halves(lines(a, groups), lines(b, 1), &mut sums)
            }
            _ => accumulate(self, &lines(a, groups), &[lines(b, 1)], &mut sums),
        }
        sums
    }

    /// Hopper has no such instruction for FP8, and ptxas makes two products of halves and an addition of it. A GPU
    /// that has one gives the same here, since results do not depend on the config.
    fn multiply_as_halves(self, a: [Line; 16], b: [Line; TILE_ROWS], sums: &mut [Row]) {
        let (halves, mut products) = (Self { a: Element::F16, b: Element::F16, ..self }, [Row::default(); 4]);
        for shift in [0, 16] {
            let widened = |line: Line, element| line.map(|word| widened_fp8(word >> shift, element));
            accumulate(
                halves,
                &a.map(|line| widened(line, self.a)),
                &[b.map(|line| widened(line, self.b))],
                &mut products,
            );
        }
        for (sum, product) in sums.iter_mut().zip(products) {
            *sum = Row::from_fn(|lane| added(sum.0[lane], product.0[lane], self.sum));
        }
    }

    /// Adds one warp's part of a warp group's product to `sums`. `memory` is shared memory from the address `origin`.
    /// On an error, says also whether it is A's (0) or B's (1).
    pub fn multiply_in_group(
        self,
        (a, b): (Factor<'_>, SharedFactor),
        is_negated: bool,
        (memory, origin): (&[u8], u32),
        sums: &mut [Row],
    ) -> Result<(), (usize, BadDescriptor)> {
        let mut rows: [Line; 16] = match a {
            Factor::Registers(registers) => lines(&registers[..4], 2),
            Factor::Shared(a, warp) => {
                let half = |half| a.read(2 * warp + half, memory, origin).map_err(|bad| (0, bad));
                bytemuck::cast([half(0)?, half(1)?])
            }
        };
        if is_negated {
            let signs =
                (1..=32 / self.a.bits()).fold(0, |signs, place| signs | 1 << (place * self.a.bits() - 1));
            rows.as_flattened_mut().iter_mut().for_each(|word| *word ^= signs);
        }
        let columns = &mut [[Line::default(); TILE_ROWS]; MOST_GROUPS][..usize::from(self.n) / TILE_ROWS];
        for (columns, group) in columns.iter_mut().zip(0..) {
            *columns = b.read(group, memory, origin).map_err(|bad| (1, bad))?;
        }
        accumulate(self, &rows, columns, sums);
        Ok(())
    }
}
