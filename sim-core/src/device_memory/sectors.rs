//! Sets of the four 32-byte sectors of a line.

use std::ops::{BitAnd, BitOr, Not};

use crate::device_memory::address::SECTOR_BYTES;
use crate::support::bits;

/// A set of sectors in one line: bit `i` stands for bytes `32 * i` to `32 * i + 31`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sectors(pub(crate) u8);

impl Sectors {
    /// The size of one.
    pub const BYTES: u64 = SECTOR_BYTES as u64;
    /// No sector.
    pub const NONE: Self = Self(0);
    /// The whole line.
    pub const ALL: Self = Self(0b1111);

    /// Just this sector, or none if it lies past the line.
    pub const fn only(index: usize) -> Self {
        if index < 4 { Self(1 << index) } else { Self::NONE }
    }

    /// Whether the set has no sector.
    #[inline(always)]
    pub const fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// How many sectors the set has.
    #[inline(always)]
    pub const fn count(self) -> u32 {
        // A table of sixteen nibbles: baseline x86-64 has no instruction for this.
        (0x4332_3221_3221_2110_u64 >> (4 * (self.0 & 15))) as u32 & 15
    }

    /// The sectors with any, and those with all, of their bits set in a mask of a line's bytes.
    #[inline(always)]
    pub(crate) fn touched_and_full(bytes: u128) -> (Self, Self) {
        let of = |test: fn(u32) -> bool| {
            Self((0..4).fold(0, |set, i| set | u8::from(test((bytes >> (32 * i)) as u32)) << i))
        };
        (of(|mask| mask != 0), of(|mask| mask == u32::MAX))
    }

    /// Grown to whole aligned units of `bytes`.
    #[inline(always)]
    pub(crate) fn rounded_to(self, bytes: u32) -> Self {
        match bytes / SECTOR_BYTES {
            1 => self,
            2 => Self(self.0 | (self.0 & 0b0101) << 1 | (self.0 & 0b1010) >> 1),
            _ if self.is_empty() => self,
            _ => Self::ALL,
        }
    }

    /// The number of each sector.
    #[inline(always)]
    pub fn indices(self) -> impl Iterator<Item = usize> {
        bits(self.0.into())
    }
}

impl BitAnd for Sectors {
    type Output = Self;
    #[inline(always)]
    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl BitOr for Sectors {
    type Output = Self;
    #[inline(always)]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl Not for Sectors {
    type Output = Self;
    #[inline(always)]
    fn not(self) -> Self {
        Self(self.0 ^ Self::ALL.0)
    }
}
