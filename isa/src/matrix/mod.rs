//! The tensor cores' instructions: products of small matrices that are spread over a warp's registers, and the loads
//! and stores that spread them.
//!
//! Everything is built of *tiles* of 8 rows of 16 bytes. A register holds one tile, with row `r` in lanes `4r` to
//! `4r + 3`. A factor's rows run along k, so those of A are its rows and those of B its columns. A sum has two
//! neighbouring columns in each lane, in as many registers as they need.

mod descriptor;
mod double;
mod fragments;
mod sum;
#[cfg(test)]
mod tests;
mod text;

use bitflags::bitflags;
use strum::{Display, EnumString, VariantArray};

pub use self::descriptor::{BadDescriptor, Descriptor, Piece, SharedFactor};
pub use self::fragments::{Factor, transposed};
use crate::OperandKind::{Address, Predicate, Words};
use crate::compute::Rounding;
use crate::{Access, Pipe, Shape, Space, WARP_SIZE, Width};

/// The warps that make one `wgmma` together.
pub const WARP_GROUP: u8 = 4;
/// The rows of a tile.
pub const TILE_ROWS: usize = 8;
/// The bytes of a tile's row.
pub const ROW_BYTES: usize = 16;

/// An instruction of the tensor cores. Each variant's comment gives its operands as `destinations = sources`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MatrixOp {
    /// `d = a, b, c`: one warp's `a * b + c` (SASS's `HMMA`, `IMMA`, `BMMA` and `DMMA`).
    Multiply(Product),
    /// `d = a`: transposes a tile of 16-bit elements (`MOVM`).
    Transpose,
    /// `tiles = address`: lane `8t + r` gives the shared address of row `r` of tile `t` (`LDSM`).
    Load(Tiles),
    /// `= address, tiles`: the reverse (`STSM`).
    Store(Tiles),
    /// `d = a, b, c, accumulate`: this warp's 16 rows of a warp group's product, which runs in the background
    /// (`HGMMA` and its kin). `b` is a [`Descriptor`], and so is `a` unless it is in registers.
    MultiplyInGroup(Product, Options),
    /// Comes before a group's products, once their registers are written (`WARPGROUP.ARRIVE`).
    Fence,
    /// Closes a batch of products. The warps of the group meet here.
    Commit,
    /// `= pending`: waits until at most so many batches are unfinished (`WARPGROUP.DEPBAR`).
    Wait,
}

/// What a matrix holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display, EnumString, VariantArray)]
#[strum(serialize_all = "lowercase")]
#[expect(missing_docs, reason = "these are PTX's type names")]
pub enum Element {
    F16,
    Bf16,
    Tf32,
    E4m3,
    E5m2,
    S8,
    U8,
    /// Bits, whose product is their `and`.
    B1,
    F32,
    S32,
    F64,
}

/// The product of an m x k and a k x n matrix, added to an m x n one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "the summary explains the fields")]
pub struct Product {
    pub m: u16,
    pub n: u16,
    pub k: u16,
    pub a: Element,
    pub b: Element,
    pub sum: Element,
    /// Whether an integer sum is clamped rather than wrapped.
    pub saturates: bool,
    /// Of each step of a double-precision sum.
    pub rounding: Rounding,
}

bitflags! {
    /// The variants of a warp group's product.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct Options: u8 {
        /// A is in registers.
        const REG = 1;
        /// A is negated.
        const NEG_A = 1 << 1;
        /// B is negated.
        const NEG_B = 1 << 2;
        /// In shared memory, A's rows of 16 bytes run along m.
        const TRANS_A = 1 << 3;
        /// B's run along n.
        const TRANS_B = 1 << 4;
        /// It is also a [`MatrixOp::Commit`] (SASS's `gsb0`).
        const COMMIT = 1 << 5;
    }
}

/// What a matrix load or store moves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tiles {
    /// 1, 2 or 4.
    pub count: u8,
    /// Whether each is transposed on the way, as 16-bit elements.
    pub is_transposed: bool,
}

impl Element {
    /// Its size.
    pub const fn bits(self) -> u16 {
        match self {
            Self::B1 => 1,
            Self::E4m3 | Self::E5m2 | Self::S8 | Self::U8 => 8,
            Self::F16 | Self::Bf16 => 16,
            Self::Tf32 | Self::F32 | Self::S32 => 32,
            Self::F64 => 64,
        }
    }

    /// Whether it is one of the two 8-bit floating-point types.
    pub const fn is_fp8(self) -> bool {
        matches!(self, Self::E4m3 | Self::E5m2)
    }

    /// Whether it is a floating-point type.
    pub const fn is_float(self) -> bool {
        !matches!(self, Self::S8 | Self::U8 | Self::B1 | Self::S32)
    }
}

impl Product {
    /// With no modifier. The types are in PTX's order.
    pub const fn new([m, n, k]: [u16; 3], [sum, a, b]: [Element; 3]) -> Self {
        Self { m, n, k, a, b, sum, saturates: false, rounding: Rounding::Nearest }
    }

    /// The rows that one warp computes.
    pub fn warp_rows(self) -> u16 {
        self.m.min(16)
    }

    /// The multiply-adds that one warp does.
    pub fn multiply_adds(self) -> u32 {
        u32::from(self.warp_rows()) * u32::from(self.n) * u32::from(self.k)
    }

    /// The bits of a row of A, or of a column of B.
    pub fn depth_bits(self) -> u32 {
        u32::from(self.k) * u32::from(self.a.bits())
    }

    /// The registers of A, of B and of the sum.
    pub fn words(self) -> [u8; 3] {
        let [rows, n, sum] = [self.warp_rows(), self.n, self.sum.bits()].map(u32::from);
        [rows * self.depth_bits(), n * self.depth_bits(), rows * n * sum]
            .map(|bits| (bits / (32 * WARP_SIZE as u32)) as u8)
    }

    fn has_valid_types(self) -> bool {
        use Element::*;
        let types = matches!(
            (self.sum, self.a, self.b),
            (F16 | F32, F16, F16)
                | (F16 | F32, E4m3 | E5m2, E4m3 | E5m2)
                | (F32, Bf16, Bf16)
                | (F32, Tf32, Tf32)
                | (S32, S8 | U8, S8 | U8)
                | (S32, B1, B1)
                | (F64, F64, F64)
        );
        types
            && (!self.saturates || matches!(self.a, S8 | U8))
            && (self.rounding == Rounding::Nearest || self.a == F64)
    }

    fn is_for_warp(self) -> bool {
        let shapes: &[_] = match self.a {
            Element::F64 => &[(8, 256), (16, 256), (16, 512), (16, 1024)],
            a if a.is_float() => &[(16, 128), (16, 256)],
            _ => &[(8, 128), (16, 128), (16, 256)],
        };
        self.has_valid_types() && self.n == 8 && shapes.contains(&(self.m, self.depth_bits()))
    }

    fn is_for_group(self, options: Options) -> bool {
        let mut allowed = Options::REG | Options::COMMIT;
        allowed.set(Options::NEG_A | Options::NEG_B, self.a.is_float());
        allowed.set(Options::TRANS_B, self.a.bits() == 16);
        allowed.set(Options::TRANS_A, self.a.bits() == 16 && !options.contains(Options::REG));
        let step = if self.a.is_float() || self.n <= 32 { 8 } else { 16 };
        let has_shape = self.m == 64
            && self.depth_bits() == 256
            && (8..=256).contains(&self.n)
            && self.n.is_multiple_of(step);
        self.has_valid_types() && self.a != Element::F64 && has_shape && allowed.contains(options)
    }
}

impl MatrixOp {
    /// Whether the hardware has this shape with these types and modifiers.
    pub fn is_valid(self) -> bool {
        match self {
            Self::Multiply(product) => product.is_for_warp(),
            Self::MultiplyInGroup(product, options) => product.is_for_group(options),
            Self::Load(tiles) | Self::Store(tiles) => matches!(tiles.count, 1 | 2 | 4),
            Self::Transpose | Self::Fence | Self::Commit | Self::Wait => true,
        }
    }

    /// What it multiplies, if anything.
    pub fn product(self) -> Option<Product> {
        if let Self::Multiply(product) | Self::MultiplyInGroup(product, _) = self {
            Some(product)
        } else {
            None
        }
    }

    /// Whether it belongs to `wgmma`.
    pub fn is_for_group(self) -> bool {
        matches!(self, Self::MultiplyInGroup(..) | Self::Fence | Self::Commit | Self::Wait)
    }

    /// Whether it closes a batch of products.
    pub fn commits(self) -> bool {
        self == Self::Commit
            || matches!(self, Self::MultiplyInGroup(_, options) if options.contains(Options::COMMIT))
    }

    /// For a load or a store, what each lane that gives an address accesses.
    pub fn access(self) -> Option<Access> {
        matches!(self, Self::Load(_) | Self::Store(_)).then_some(Access::plain(Space::Shared, Width::B128))
    }

    pub(crate) fn shape(self) -> Shape {
        match self {
            Self::Multiply(product) => {
                let [a, b, sum] = product.words().map(Words);
                Shape::new(&[sum], &[a, b, sum])
            }
            Self::MultiplyInGroup(product, options) => {
                let [a, _, sum] = product.words().map(Words);
                Shape::new(
                    &[sum],
                    &[if options.contains(Options::REG) { a } else { Words(2) }, Words(2), sum, Predicate],
                )
            }
            Self::Transpose => Shape::new(&[Words(1)], &[Words(1)]),
            Self::Load(tiles) => Shape::new(&[Words(tiles.count)], &[Address; 3]),
            Self::Store(tiles) => Shape::new(&[], &[Address, Address, Address, Words(tiles.count)]),
            Self::Wait => Shape::new(&[], &[Words(1)]),
            Self::Fence | Self::Commit => Shape::default(),
        }
    }

    pub(crate) fn pipe(self) -> Pipe {
        match self {
            Self::Multiply(_) | Self::MultiplyInGroup(..) => Pipe::Tensor,
            Self::Transpose => Pipe::Shuffle,
            Self::Load(_) | Self::Store(_) => Pipe::Shared,
            Self::Fence | Self::Commit | Self::Wait => Pipe::Control,
        }
    }
}

impl From<MatrixOp> for crate::Op {
    fn from(op: MatrixOp) -> Self {
        Self::Matrix(op)
    }
}
