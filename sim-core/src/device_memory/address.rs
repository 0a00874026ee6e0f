//! Addresses in global memory, and the lines that they fall in.

use std::fmt;

pub(crate) const SECTOR_BYTES: u32 = 32;
pub(crate) const LINE_BYTES: usize = 128;
/// Where real cards map their buffers. An address cut to 32 bits is then caught.
pub(crate) const FIRST_ADDRESS: u64 = 0x7e00_0000_0000;
/// Small enough that a [`Line`] is 32 bits, with room above for local memory.
pub(crate) const ADDRESS_SPAN: u64 = 3 << 37;

pub(crate) type LineBytes = [u8; LINE_BYTES];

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

/// A 128-byte cache line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Line(#[doc(hidden)] pub u32);

impl Line {
    /// Its size.
    pub const BYTES: u64 = LINE_BYTES as u64;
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
