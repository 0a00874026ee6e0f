//! What a sub-core issues to.

use isa::Pipe;

use crate::Stall;

/// Pipes that share hardware share a unit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::EnumCount)]
pub(in crate::sm) enum Unit {
    #[default]
    Fp32,
    Alu,
    IntMul,
    Fp16,
    Fp64,
    Tensor,
    Uniform,
    Control,
    Special,
    /// Whatever goes through a warp's distinct values one by one, such as the addresses of a constant load.
    Constant,
    Shared,
    Global,
}

impl Unit {
    pub(in crate::sm) fn of(pipe: Pipe) -> Self {
        match pipe {
            Pipe::Fp32 => Self::Fp32,
            Pipe::Alu | Pipe::ConvertFast | Pipe::Vote => Self::Alu,
            Pipe::IntAdd | Pipe::IntMul | Pipe::IntMulWide => Self::IntMul,
            Pipe::Fp16 => Self::Fp16,
            Pipe::Fp64 => Self::Fp64,
            Pipe::Tensor => Self::Tensor,
            Pipe::Uniform => Self::Uniform,
            Pipe::Control | Pipe::Barrier => Self::Control,
            Pipe::Special | Pipe::Convert | Pipe::ConvertWide | Pipe::BitCount => Self::Special,
            Pipe::Constant | Pipe::SpecialRegister | Pipe::Collective => Self::Constant,
            Pipe::Shared | Pipe::Shuffle => Self::Shared,
            Pipe::Global | Pipe::Texture => Self::Global,
        }
    }

    /// Whether instructions wait for it in a queue, so that their latency varies.
    #[inline(always)]
    pub(in crate::sm) fn is_queued(self) -> bool {
        matches!(self, Self::Special | Self::Constant | Self::Shared | Self::Global)
    }

    /// Why a warp waits when the unit can take nothing.
    pub(super) fn throttle(self) -> Stall {
        match self {
            Self::Global => Stall::LgThrottle,
            Self::Special | Self::Constant | Self::Shared => Stall::MioThrottle,
            _ => Stall::MathPipeThrottle,
        }
    }

    /// Whether its results reach `reader` without the extra forwarding cycle.
    pub(super) fn forwards_to(self, reader: Self) -> bool {
        let is_multiplier = |unit| matches!(unit, Self::Fp32 | Self::IntMul);
        self == reader
            || is_multiplier(self) && is_multiplier(reader)
            || self == Self::Tensor
            || matches!(reader, Self::Special | Self::Constant)
    }
}
