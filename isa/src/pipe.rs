//! The classes of instruction that share a latency and a throughput.

use strum::{EnumCount, IntoStaticStr, VariantArray};

/// Where an instruction executes. The config gives each pipe its interval and latency.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, EnumCount, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Pipe {
    /// FP32 add, multiply and fused multiply-add.
    Fp32,
    /// Three-input integer add, logic, shift, compare, select, minimum and maximum, move.
    Alu,
    /// Two-input integer add, which runs beside the ALU (SASS's `VIADD`).
    IntAdd,
    /// 32-bit integer multiply-add and dot product.
    IntMul,
    /// Integer multiply-add with a high or a 64-bit result.
    IntMulWide,
    /// Packed half-precision arithmetic.
    Fp16,
    /// Double-precision arithmetic and comparison.
    Fp64,
    /// Matrix products.
    Tensor,
    /// Reciprocal, root, logarithm, exponential and sine (SASS's `MUFU`).
    Special,
    /// Conversions and rounding in the special-function unit.
    Convert,
    /// Conversions to or from 64 bits.
    ConvertWide,
    /// Conversions beside the ALU (SASS's `I2FP` and `F2FP`).
    ConvertFast,
    /// Population count, find leading one and bit reversal.
    BitCount,
    /// Arithmetic on uniform registers.
    Uniform,
    /// Votes, and moves from a general to a uniform register.
    Vote,
    /// Shuffles, which cross the shared-memory crossbar.
    Shuffle,
    /// `match` and `redux`.
    Collective,
    /// Reads of special registers.
    SpecialRegister,
    /// Indexed loads from a constant bank.
    Constant,
    /// Shared-memory accesses.
    Shared,
    /// Global, local and generic accesses, and fences.
    Global,
    /// Reads of textures.
    Texture,
    /// Branches, convergence barriers, and instructions that only take an issue slot.
    Control,
    /// Block barriers.
    Barrier,
}
