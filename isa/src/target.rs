//! What the compiler knows of the machine.

use crate::Pipe;

/// The features and limits that code is compiled for. It holds no timing setting of a config, so changing
/// one never changes the program.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    /// Major and minor version as one number, such as 90.
    pub compute_capability: u32,
    /// The most general registers that a thread may have.
    pub max_registers_per_thread: u32,
    /// The registers of an SM, which with a kernel's launch bounds limit those of a thread.
    pub registers_per_sm: u32,
}

impl Target {
    /// Hopper.
    pub const SM_90: Self =
        Self { compute_capability: 90, max_registers_per_thread: 255, registers_per_sm: 65_536 };

    /// Whether there are uniform registers, as from Turing on.
    pub const fn has_uniform_datapath(&self) -> bool {
        self.compute_capability >= 75
    }

    /// The cycles that the compiler's scheduler assumes from issue to a dependent issue.
    pub const fn nominal_latency(&self, pipe: Pipe) -> u32 {
        match pipe {
            Pipe::Control | Pipe::Barrier => 1,
            Pipe::Fp32 | Pipe::Alu | Pipe::IntAdd | Pipe::IntMul | Pipe::ConvertFast => 4,
            Pipe::IntMulWide | Pipe::Fp16 | Pipe::Uniform => 6,
            Pipe::Fp64 | Pipe::Vote => 8,
            Pipe::Tensor => 24,
            Pipe::Special | Pipe::Convert | Pipe::ConvertWide | Pipe::BitCount => 18,
            Pipe::Shuffle | Pipe::Collective | Pipe::SpecialRegister | Pipe::Constant | Pipe::Shared => 24,
            Pipe::Global | Pipe::Texture => 300,
        }
    }
}
