//! The modifiers of a compute instruction.

use bitflags::bitflags;
use strum::{Display, EnumString, VariantArray};

/// Everything after the first dot of a mnemonic that can vary. Each opcode's syntax says what it uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Mode {
    /// The modifiers that are either there or not.
    pub flags: Flags,
    /// How an inexact result is rounded.
    pub rounding: Rounding,
    /// What a comparison asks.
    pub comparison: Comparison,
    /// How a comparison's outcome meets its predicate operand.
    pub combine: Combine,
    /// The first type in the mnemonic, where there is a choice: that of the operands, or of a conversion's
    /// result.
    pub ty: Type,
    /// The second type in the mnemonic: that of a conversion's source.
    pub from: Type,
    /// The power of two, from -3 to 3, that a product is multiplied by.
    pub scale: i8,
}

impl Mode {
    /// No modifier.
    pub(crate) const PLAIN: Self = Self {
        flags: Flags::empty(),
        rounding: Rounding::Nearest,
        comparison: Comparison::Never,
        combine: Combine::And,
        ty: Type::U32,
        from: Type::U32,
        scale: 0,
    };

    /// Whether it has these flags.
    #[inline(always)]
    pub const fn has(self, flags: Flags) -> bool {
        self.flags.bits() & flags.bits() == flags.bits()
    }

    #[inline(always)]
    pub(super) const fn with(self, flags: Flags) -> Self {
        Self { flags: Flags::from_bits_retain(self.flags.bits() | flags.bits()), ..self }
    }

    #[inline(always)]
    pub(super) const fn without(self, flags: Flags) -> Self {
        Self { flags: Flags::from_bits_retain(self.flags.bits() & !flags.bits()), ..self }
    }

    /// With no flag or scale, rounding to nearest.
    #[inline(always)]
    pub(super) const fn plain(self) -> Self {
        Self { flags: Flags::empty(), rounding: Rounding::Nearest, scale: 0, ..self }
    }

    /// For a loop that serves only sources with no modifier.
    #[inline(always)]
    pub(super) const fn bare(self) -> Self {
        self.with(Flags::BARE)
    }

    #[inline(always)]
    pub(super) const fn rounding(self, rounding: Rounding) -> Self {
        Self { rounding, ..self }
    }

    #[inline(always)]
    pub(super) const fn ty(self, ty: Type) -> Self {
        Self { ty, ..self }
    }

    #[inline(always)]
    pub(super) const fn from(self, from: Type) -> Self {
        Self { from, ..self }
    }
}

bitflags! {
    /// Modifiers that are either there or not. In a mnemonic each is its name in lower case.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct Flags: u32 {
        /// Subnormal sources and results become zeros of the same sign.
        const FTZ = 1;
        /// A floating-point result is clamped to [0, 1] and NaN becomes 0; an integer is clamped to its type.
        const SAT = 1 << 1;
        /// A negative result becomes 0.
        const RELU = 1 << 2;
        /// A result beyond the largest finite number becomes that number.
        const SATFINITE = 1 << 3;
        /// A minimum or maximum is NaN if either source is.
        const NAN = 1 << 4;
        /// A minimum or maximum compares magnitudes, and takes the product of the signs.
        const XORSIGN = 1 << 5;
        /// True is 1.0 rather than all ones.
        const BF = 1 << 6;
        /// The upper half.
        const HI = 1 << 7;
        /// A count of bits wraps around rather than being clamped.
        const WRAP = 1 << 8;
        /// The upper word of the source is the sign of its lower word.
        const SX32 = 1 << 9;
        /// A bit's position is counted from the top.
        const SHIFTAMT = 1 << 10;
        /// The source is the second byte of its half word.
        const B1 = 1 << 11;
        /// Permutation: four bytes forwards.
        const F4E = 1 << 12;
        /// Permutation: four bytes backwards.
        const B4E = 1 << 13;
        /// Permutation: one byte four times.
        const RC8 = 1 << 14;
        /// Permutation: clamped at the left edge.
        const ECL = 1 << 15;
        /// Permutation: clamped at the right edge.
        const ECR = 1 << 16;
        /// Permutation: one half twice.
        const RC16 = 1 << 17;
        /// A predicate result needs the predicate source too, rather than either sufficing.
        const PAND = 1 << 18;
    }
}

impl Flags {
    /// No modifier, but a vectorised loop's bet that no double-precision result is NaN, which lets it ignore
    /// their payloads. If it loses, the instruction runs again a lane at a time.
    pub(super) const NO_NAN_F64: Self = Self::from_bits_retain(1 << 31);
    /// No modifier either, but marks a loop that is only for sources of words that have none, and so skips them.
    pub(super) const BARE: Self = Self::from_bits_retain(1 << 30);
}

/// IEEE 754's rounding directions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Display, EnumString, VariantArray)]
pub enum Rounding {
    /// To the nearest number, and from a tie to the even one.
    #[default]
    #[strum(to_string = "rn", serialize = "rni")]
    Nearest,
    /// Towards zero.
    #[strum(to_string = "rz", serialize = "rzi")]
    Zero,
    /// Towards minus infinity.
    #[strum(to_string = "rm", serialize = "rmi")]
    Down,
    /// Towards plus infinity.
    #[strum(to_string = "rp", serialize = "rpi")]
    Up,
}

/// A set of the four outcomes of comparing two numbers: less, equal, greater and unordered, from bit 0 up.
/// A name that ends in `u` also holds when either number is NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display, EnumString, VariantArray)]
#[strum(serialize_all = "lowercase")]
#[expect(missing_docs, reason = "these are PTX's names")]
pub enum Comparison {
    Never,
    Lt,
    Eq,
    Le,
    Gt,
    Ne,
    Ge,
    Num,
    Nan,
    Ltu,
    Equ,
    Leu,
    Gtu,
    Neu,
    Geu,
    Always,
}

impl Comparison {
    /// Whether `a` compares so with `b`.
    #[inline(always)]
    pub(super) fn holds<T: PartialOrd>(self, a: T, b: T) -> bool {
        let otherwise = if a > b { Self::Gt as u32 } else { Self::Nan as u32 };
        let not_less = if a == b { Self::Eq as u32 } else { otherwise };
        (if a < b { Self::Lt as u32 } else { not_less }) & self as u32 != 0
    }

    /// The comparison that gives the same outcome with the operands swapped.
    pub fn swapped(self) -> Self {
        let outcomes = self as usize;
        Self::VARIANTS[outcomes & 0b1010 | (outcomes & 1) << 2 | outcomes >> 2 & 1]
    }
}

/// How a comparison's outcome meets a predicate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Display, EnumString, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Combine {
    /// Both hold.
    #[default]
    And,
    /// Either holds.
    Or,
    /// Just one holds.
    Xor,
}

impl Combine {
    /// On each bit.
    #[inline(always)]
    pub(super) fn apply(self, a: u32, b: u32) -> u32 {
        let mask = |wanted: bool| u32::from(wanted).wrapping_neg();
        (a & b & mask(self != Self::Xor)) | ((a ^ b) & mask(self != Self::And))
    }
}

/// A type in a mnemonic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display, EnumString, VariantArray)]
#[strum(serialize_all = "lowercase")]
#[expect(missing_docs, reason = "these are PTX's type names")]
pub enum Type {
    U2,
    S2,
    U4,
    S4,
    U8,
    S8,
    U16,
    S16,
    U32,
    S32,
    U64,
    S64,
    U16x2,
    S16x2,
    E4m3x2,
    E5m2x2,
    F16,
    Bf16,
    F16x2,
    Bf16x2,
    Tf32,
    F32,
    F64,
}

impl Type {
    /// Whether it is a signed integer or a pair of them.
    #[inline(always)]
    pub const fn is_signed(self) -> bool {
        matches!(self, Self::S2 | Self::S4 | Self::S8 | Self::S16 | Self::S32 | Self::S64 | Self::S16x2)
    }

    /// Whether it is a floating-point number or a pair of them.
    #[inline(always)]
    pub const fn is_float(self) -> bool {
        self as u8 >= Self::E4m3x2 as u8
    }

    /// The size of one number, which for a pair is half of the whole.
    #[inline(always)]
    pub const fn bits(self) -> u32 {
        match self {
            Self::U2 | Self::S2 => 2,
            Self::U4 | Self::S4 => 4,
            Self::U8 | Self::S8 | Self::E4m3x2 | Self::E5m2x2 => 8,
            Self::U16 | Self::S16 | Self::U16x2 | Self::S16x2 => 16,
            Self::F16 | Self::Bf16 | Self::F16x2 | Self::Bf16x2 => 16,
            Self::U32 | Self::S32 | Self::Tf32 | Self::F32 => 32,
            Self::U64 | Self::S64 | Self::F64 => 64,
        }
    }
}
