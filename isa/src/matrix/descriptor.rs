//! Where a factor of a warp group's product lies in shared memory.
//!
//! A factor is made of *atoms* of 8 rows of 16, 32, 64 or 128 bytes. Within an atom, a swizzle permutes the 16-byte
//! pieces of each row by bits of their address, so that a column of pieces lies in different banks.

use std::ops::Range;

use super::fragments::Line;
use super::{ROW_BYTES, TILE_ROWS};

const PIECE_BYTES: u32 = ROW_BYTES as u32;
const ATOM_ROWS: u32 = TILE_ROWS as u32;
const FIELD: u64 = 0x3fff;
const USED_BITS: u64 = FIELD | FIELD << 16 | FIELD << 32 | 7 << 49 | 3 << 62;

/// PTX's 64-bit matrix descriptor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Descriptor {
    start: u32,
    leading: u32,
    stride: u32,
    /// The row of 128 bytes at which the swizzle's pattern starts.
    base_offset: u32,
    /// The bytes of an atom's row.
    width: u32,
}

/// Why a descriptor cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum BadDescriptor {
    /// These bits belong to no field.
    #[error(
        "it has the reserved bits {0:#x} set; an address or an offset must be cut to 18 bits and divided by 16"
    )]
    Reserved(u64),
    /// A base offset means nothing without a swizzle.
    #[error("it has a base offset but no swizzle")]
    BaseOffset,
    /// The matrix does not lie in shared memory.
    #[error(
        "with its start at {start:#x}, a leading offset of {leading} bytes and a stride of {stride}, the matrix \
         reaches {address:#x}, but the block's shared memory is from {:#x} to {:#x}", .memory.start, .memory.end
    )]
    #[expect(missing_docs, reason = "the message explains the fields")]
    OutOfBounds { start: u32, leading: u32, stride: u32, address: u32, memory: Range<u32> },
}

impl Descriptor {
    /// Takes one apart.
    pub fn new(bits: u64) -> Result<Self, BadDescriptor> {
        let [start, leading, stride] = [0, 16, 32].map(|shift| (bits >> shift & FIELD) as u32 * PIECE_BYTES);
        let (base_offset, width) = ((bits >> 49 & 7) as u32, [16, 128, 64, 32][(bits >> 62) as usize]);
        match bits & !USED_BITS {
            0 if base_offset != 0 && width == PIECE_BYTES => Err(BadDescriptor::BaseOffset),
            0 => Ok(Self { start, leading, stride, base_offset, width }),
            reserved => Err(BadDescriptor::Reserved(reserved)),
        }
    }

    fn swizzled(self, offset: u32) -> u32 {
        let address = (self.start + offset) % ((FIELD as u32 + 1) * PIECE_BYTES);
        address ^ (((address >> 7).wrapping_sub(self.base_offset) * PIECE_BYTES) & (self.width - 1))
    }
}

/// Sixteen bytes of a factor.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Piece {
    /// Their shared address.
    pub address: u32,
    /// The rows of A, or the columns of B, that they belong to.
    pub lines: Range<u32>,
}

/// A factor in shared memory, 32 bytes deep.
#[derive(Clone, Copy, Debug)]
pub struct SharedFactor {
    /// Where it is.
    pub descriptor: Descriptor,
    /// Whether a piece holds one k of 8 lines, rather than 16 bytes of one line.
    pub is_transposed: bool,
}

impl SharedFactor {
    /// The addresses of lines `8 * group` and the next seven: by half and then line or, if transposed, by k.
    #[inline(always)]
    fn addresses(self, group: u32) -> [[u32; TILE_ROWS]; 2] {
        let Descriptor { leading, stride, width, .. } = self.descriptor;
        let (first, to_second_half) = match self.is_transposed {
            _ if width == PIECE_BYTES => (group * stride, leading),
            false => (group * stride, PIECE_BYTES),
            true => (
                ((group * PIECE_BYTES) & (width - 1)) + ((group * PIECE_BYTES) >> width.ilog2()) * leading,
                stride,
            ),
        };
        let half =
            |start: u32| std::array::from_fn(|row| self.descriptor.swizzled(start + row as u32 * width));
        [half(first), half(first + to_second_half)]
    }

    /// The pieces of these lines, which start and end on multiples of 8.
    pub fn pieces(self, lines: Range<u32>) -> impl Iterator<Item = Piece> {
        lines.step_by(TILE_ROWS).flat_map(move |first| {
            let rows = self
                .addresses(first / ATOM_ROWS)
                .into_iter()
                .flat_map(move |half| half.into_iter().zip(first..));
            rows.map(move |(address, line)| Piece {
                address,
                lines: if self.is_transposed { first..first + ATOM_ROWS } else { line..line + 1 },
            })
        })
    }

    /// Reads 8 lines out of a shared memory whose first byte has the address `origin`.
    #[inline(always)]
    pub(super) fn read(
        self,
        group: u32,
        memory: &[u8],
        origin: u32,
    ) -> Result<[Line; TILE_ROWS], BadDescriptor> {
        let mut lines = [Line::default(); TILE_ROWS];
        for (half, addresses) in self.addresses(group).into_iter().enumerate() {
            let mut tile = [[0; ROW_BYTES]; TILE_ROWS];
            for (row, address) in tile.iter_mut().zip(addresses) {
                let bytes = memory.get(address.wrapping_sub(origin) as usize..).and_then(<[u8]>::first_chunk);
                *row = *bytes
                    .ok_or_else(|| self.out_of_bounds(address, origin..origin + memory.len() as u32))?;
            }
            let tile = crate::Row::from_tile(&tile);
            let tile = if self.is_transposed { super::transposed(&tile) } else { tile };
            for (line, words) in lines.iter_mut().zip(tile.0.as_chunks::<4>().0) {
                line[4 * half..][..4].copy_from_slice(words);
            }
        }
        Ok(lines)
    }

    #[cold]
    fn out_of_bounds(self, address: u32, memory: Range<u32>) -> BadDescriptor {
        let Descriptor { start, leading, stride, .. } = self.descriptor;
        BadDescriptor::OutOfBounds { start, leading, stride, address, memory }
    }
}
