//! A warp's registers, laid out so that an instruction is one loop over 32 lanes.

use std::ops::{BitAnd, BitAndAssign, BitOr, BitOrAssign, Not};

use bytemuck::{Pod, Zeroable};

/// The threads in a warp.
pub const WARP_SIZE: usize = 32;

/// The length of [`Frame::predicates`].
pub const PREDICATE_SLOTS: usize = 16;

/// One 32-bit register in every lane of a warp.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Row(pub [u32; WARP_SIZE]);

impl Row {
    /// The same value in every lane.
    #[inline(always)]
    pub const fn splat(value: u32) -> Self {
        Self([value; WARP_SIZE])
    }

    /// Each lane's `value`. Unlike the standard library's, this loop is always compiled into its caller, and so
    /// for the caller's vector instructions.
    #[inline(always)]
    pub fn from_fn(mut value: impl FnMut(usize) -> u32) -> Self {
        let mut row = Self::splat(0);
        for lane in 0..WARP_SIZE {
            row.0[lane] = value(lane);
        }
        row
    }

    /// Takes another row's words in these lanes.
    #[inline(always)]
    pub fn set(&mut self, other: &Self, lanes: LaneMask) {
        match lanes {
            LaneMask::ALL => *self = *other,
            _ => lanes.lanes().for_each(|lane| self.0[lane] = other.0[lane]),
        }
    }
}

/// Each lane's bit of a [`LaneMask`]. Vector units test a table faster than they shift.
pub const LANE_BITS: Row = {
    let mut bits = [0; WARP_SIZE];
    let mut lane = 0;
    while lane < WARP_SIZE {
        bits[lane] = 1 << lane;
        lane += 1;
    }
    Row(bits)
};

/// A set of lanes: bit `i` stands for lane `i`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct LaneMask(pub u32);

impl LaneMask {
    /// No lane.
    pub const NONE: Self = Self(0);
    /// Every lane.
    pub const ALL: Self = Self(u32::MAX);

    /// Just this lane.
    #[inline(always)]
    #[doc(hidden)]
    pub const fn lane(lane: usize) -> Self {
        Self(1 << lane)
    }

    /// The lanes for which `test` holds.
    #[inline(always)]
    #[doc(hidden)]
    pub fn from_fn(mut test: impl FnMut(usize) -> bool) -> Self {
        Self::negative(Row::from_fn(|lane| u32::from(test(lane)).wrapping_neg()))
    }

    /// The lanes whose word has its top bit set.
    #[inline(always)]
    #[doc(hidden)]
    pub fn negative(row: Row) -> Self {
        #[cfg(target_arch = "x86_64")]
        #[expect(
            unsafe_code,
            reason = "the compiler does not find these instructions, which are three times faster"
        )]
        // SAFETY: every x86-64 has SSE2.
        unsafe {
            use std::arch::x86_64::{__m128i, _mm_movemask_epi8, _mm_packs_epi16, _mm_packs_epi32};
            let [a, b, c, d, e, f, g, h]: [__m128i; 8] = bytemuck::cast(row);
            let low = _mm_movemask_epi8(_mm_packs_epi16(_mm_packs_epi32(a, b), _mm_packs_epi32(c, d)));
            let high = _mm_movemask_epi8(_mm_packs_epi16(_mm_packs_epi32(e, f), _mm_packs_epi32(g, h)));
            Self((high << 16 | low) as u32)
        }
        #[cfg(not(target_arch = "x86_64"))]
        Self((0..WARP_SIZE).fold(0, |mask, lane| mask | row.0[lane] >> 31 << lane))
    }

    /// Whether the set has no lane.
    #[inline(always)]
    pub const fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// Whether the set has this lane.
    #[inline(always)]
    pub const fn contains(self, lane: usize) -> bool {
        self.0 >> lane & 1 != 0
    }

    /// How many lanes the set has.
    #[inline(always)]
    pub const fn count(self) -> u32 {
        self.0.count_ones()
    }

    /// The lowest lane, or lane 0 of an empty set.
    #[inline(always)]
    #[doc(hidden)]
    pub const fn first(self) -> usize {
        self.0.trailing_zeros() as usize % WARP_SIZE
    }

    /// The lanes in rising order.
    #[inline(always)]
    pub fn lanes(mut self) -> impl Iterator<Item = usize> {
        std::iter::from_fn(move || {
            let lane = (!self.is_empty()).then(|| self.first())?;
            self.0 &= self.0 - 1;
            Some(lane)
        })
    }
}

impl Not for LaneMask {
    type Output = Self;
    #[inline(always)]
    fn not(self) -> Self {
        Self(!self.0)
    }
}

macro_rules! set_operator {
    ($operator:ident $method:ident, $assign:ident $assign_method:ident) => {
        impl $operator for LaneMask {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(self.0.$method(other.0))
            }
        }

        impl $assign for LaneMask {
            #[inline(always)]
            fn $assign_method(&mut self, other: Self) {
                self.0.$assign_method(other.0);
            }
        }
    };
}
set_operator!(BitAnd bitand, BitAndAssign bitand_assign);
set_operator!(BitOr bitor, BitOrAssign bitor_assign);

/// Where in a [`Frame`] an engine keeps an operand. A 64-bit value takes the next row too, low half first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location {
    /// An index into [`Frame::rows`]: a general or a uniform register.
    Row(u32),
    /// An index into [`Frame::literals`]: an immediate or a constant.
    Literal(u32),
    /// An index into [`Frame::predicates`].
    Predicate(u8),
    /// A destination that nothing reads.
    Discard,
}

/// What a [`Compute`](crate::Compute) instruction works on.
///
/// Uniform registers, immediates and constants are all whole rows, so no lane loop asks what kind of
/// operand it has.
#[derive(Debug)]
pub struct Frame<'a> {
    /// The warp's general and uniform registers.
    pub rows: &'a mut [Row],
    /// The warp's predicates, among them one that is always true.
    pub predicates: &'a mut [LaneMask; PREDICATE_SLOTS],
    /// The launch's immediates and constant operands.
    pub literals: &'a [Row],
    /// The lanes that execute the instruction, which votes and shuffles look at. Never empty.
    pub active: LaneMask,
    /// The lanes whose results are kept: `active`, or every lane when the destination is uniform.
    pub written: LaneMask,
}
