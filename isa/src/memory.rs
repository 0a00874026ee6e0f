//! The modifiers of loads, stores, atomics, fences and texture reads.

use strum::{Display, EnumString, VariantArray};

/// A state space.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display, EnumString, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Space {
    /// The card's memory, by 64-bit address.
    Global,
    /// The block's scratchpad, by 32-bit address.
    Shared,
    /// The thread's stack, by 32-bit address.
    Local,
    /// Any of the others: each lane's 64-bit address says which.
    Generic,
}

impl Space {
    /// The registers that an address in it takes.
    pub const fn address_words(self) -> u8 {
        if matches!(self, Self::Global | Self::Generic) { 2 } else { 1 }
    }
}

/// How much each lane moves. A load of less than a word extends it; a store drops the upper bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display, EnumString, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Width {
    /// A byte, zero-extended.
    U8,
    /// A byte, sign-extended.
    S8,
    /// Two bytes, zero-extended.
    U16,
    /// Two bytes, sign-extended.
    S16,
    /// One register.
    B32,
    /// Two registers.
    B64,
    /// Four registers.
    B128,
}

impl Width {
    /// The bytes moved, which is also the alignment that the address needs.
    #[inline(always)]
    pub const fn bytes(self) -> u32 {
        match self {
            Self::U8 | Self::S8 => 1,
            Self::U16 | Self::S16 => 2,
            Self::B32 => 4,
            Self::B64 => 8,
            Self::B128 => 16,
        }
    }

    /// The registers that hold the data.
    #[inline(always)]
    pub const fn words(self) -> u8 {
        self.bytes().div_ceil(4) as u8
    }
}

/// The threads that must agree on the order of an access or a fence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Display, EnumString, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Scope {
    /// The block.
    Cta,
    /// The cluster.
    Cluster,
    /// The card.
    Gpu,
    /// The card and its host.
    Sys,
}

/// What the program expects of the line that it touches. Never changes a result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Display, EnumString, VariantArray)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum CacheHint {
    /// Nothing in particular.
    #[default]
    Normal,
    /// Nothing writes it during the launch (`ld.global.nc`).
    ReadOnly,
    /// It will not be used again (`.cs`, `.lu`, `evict_first`).
    EvictFirst,
    /// It should not take a place in L1 (`no_allocate`).
    NoAllocate,
}

/// A load or a store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Access {
    /// Where.
    pub space: Space,
    /// How much.
    pub width: Width,
    /// The scope of a strong access: volatile (`Sys`), relaxed, acquire or release. A load that is strong
    /// beyond the block is served by L2, so `ld.cg` is strong at `Gpu`, as in SASS. An acquire or a release
    /// is a strong access with a fence or an invalidation beside it.
    pub strong: Option<Scope>,
    /// For the cache policy.
    pub hint: CacheHint,
}

impl Access {
    /// One register, to or from the stack.
    pub const STACK_WORD: Self = Self::plain(Space::Local, Width::B32);

    /// A weak access with no hint.
    pub const fn plain(space: Space, width: Width) -> Self {
        Self { space, width, strong: None, hint: CacheHint::Normal }
    }
}

/// What an atomic does with the old value `old` and its operands `a` and `b`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display, EnumString, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum AtomicOp {
    /// `old + a`. On FP32 in global memory, subnormal numbers are flushed.
    Add,
    /// The lesser of `old` and `a`.
    Min,
    /// The greater of `old` and `a`.
    Max,
    /// `old + 1`, or 0 once `old >= a`.
    Inc,
    /// `old - 1`, or `a` when `old` is 0 or above `a`.
    Dec,
    /// `old & a`.
    And,
    /// `old | a`.
    Or,
    /// `old ^ a`.
    Xor,
    /// `a`.
    Exch,
    /// `b` if `old == a`.
    Cas,
    /// As `Cas`, but the result is 1 where the store happened and 0 elsewhere (SASS's `CAST.SPIN`).
    CasSpin,
    /// `old + 1`, with the lanes of one address merged into one addition; `a` is unused (`POPC.INC`).
    Count,
}

/// The type of an atomic's operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display, EnumString, VariantArray)]
#[strum(serialize_all = "lowercase")]
#[expect(missing_docs, reason = "these are PTX's type names")]
pub enum AtomicType {
    U16,
    U32,
    S32,
    U64,
    S64,
    B128,
    F16,
    Bf16,
    F16x2,
    Bf16x2,
    F32,
    F64,
    F16x4,
    Bf16x4,
    F32x2,
    F16x8,
    Bf16x8,
    F32x4,
}

impl AtomicType {
    /// How much each lane moves.
    pub const fn width(self) -> Width {
        match self {
            Self::U16 | Self::F16 | Self::Bf16 => Width::U16,
            Self::U32 | Self::S32 | Self::F16x2 | Self::Bf16x2 | Self::F32 => Width::B32,
            Self::U64 | Self::S64 | Self::F64 | Self::F16x4 | Self::Bf16x4 | Self::F32x2 => Width::B64,
            Self::B128 | Self::F16x8 | Self::Bf16x8 | Self::F32x4 => Width::B128,
        }
    }
}

/// An atomic read-modify-write. With its result discarded it is a reduction, which the warp does not wait for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Atomic {
    /// Where.
    pub space: Space,
    /// What it does.
    pub op: AtomicOp,
    /// On what.
    pub ty: AtomicType,
    /// Among which threads it is atomic.
    pub scope: Scope,
}

/// A read through the texture unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TextureRead {
    /// Whether the coordinates are floating-point and the texture's modes apply (SASS's `TEX`), rather than
    /// the integer place of one texel (`TLD`).
    pub is_sampled: bool,
    /// Whether there is a y after the x.
    pub is_2d: bool,
    /// The channels that are wanted, red in bit 0 to alpha in bit 3. They are packed into the results.
    pub channels: u8,
}

impl TextureRead {
    /// Every form that there is.
    pub(crate) fn all() -> impl Iterator<Item = Self> {
        (4..64).map(|form| Self { is_sampled: form & 1 != 0, is_2d: form & 2 != 0, channels: form >> 2 })
    }

    /// The sizes of its results: the first two channels, and then any others.
    pub fn result_words(self) -> impl Iterator<Item = u8> {
        let count = (self.channels & 15).count_ones() as u8;
        [count.min(2), count.saturating_sub(2)].into_iter().filter(|&words| words > 0)
    }
}
