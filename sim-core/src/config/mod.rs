//! The description of a GPU, and its file format.

mod check;
mod file;
mod schema;
mod settings;
mod tensor;

pub use file::ConfigFile;
use isa::{Pipe, Target};
pub use settings::*;

use crate::support::time::Ticks;

/// Why a config is refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct ConfigError {
    /// The cause, which names the setting.
    pub message: String,
    /// The line in the file, from 1, where there is one.
    pub line: Option<usize>,
    /// The column in that line, in characters from 1.
    pub column: Option<usize>,
}

impl ConfigError {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), line: None, column: None }
    }
}

impl Config {
    /// What the compiler needs to know of this GPU.
    #[doc(hidden)]
    pub fn target(&self) -> Target {
        Target {
            compute_capability: self.compute_capability,
            max_registers_per_thread: self.sm.register_file.max_per_thread,
            registers_per_sm: self.sm.register_file.registers,
        }
    }

    /// So many SM cycles, in microseconds.
    pub fn microseconds(&self, cycles: f64) -> f64 {
        cycles / self.sm_clock_mhz
    }

    /// So many cycles of another clock.
    pub(crate) fn ticks_at(&self, clock_mhz: f64, cycles: f64) -> Ticks {
        Ticks::from_cycles(cycles * self.sm_clock_mhz / clock_mhz)
    }

    pub(crate) fn nanoseconds(&self, nanoseconds: f64) -> Ticks {
        self.ticks_at(1000.0, nanoseconds)
    }
}

impl DramConfig {
    /// The bandwidth of all the buses, in bytes a second.
    pub fn peak_bytes_per_second(&self) -> f64 {
        f64::from(self.channels) * self.bytes_per_cycle * self.clock_mhz * 1e6
    }
}

impl SharedMemoryConfig {
    /// The most shared memory that an SM can have.
    pub fn bytes_per_sm(&self) -> u32 {
        self.carveouts_kib.last().map_or(0, |kib| kib * 1024)
    }

    /// The most shared memory that a block can have, static and dynamic.
    pub fn bytes_per_block(&self) -> u32 {
        self.bytes_per_sm().saturating_sub(self.reserved_bytes_per_block)
    }
}

impl PipesConfig {
    /// The timing of a pipe.
    #[doc(hidden)]
    pub fn of(&self, pipe: Pipe) -> &PipeConfig {
        match pipe {
            Pipe::Fp32 => &self.fp32,
            Pipe::Alu => &self.alu,
            Pipe::IntAdd => &self.int_add,
            Pipe::IntMul => &self.int_mul,
            Pipe::IntMulWide => &self.int_mul_wide,
            Pipe::Fp16 => &self.fp16,
            Pipe::Fp64 => &self.fp64,
            Pipe::Tensor => &self.tensor,
            Pipe::Special => &self.special,
            Pipe::Convert => &self.convert,
            Pipe::ConvertWide => &self.convert_wide,
            Pipe::ConvertFast => &self.convert_fast,
            Pipe::BitCount => &self.bit_count,
            Pipe::Uniform => &self.uniform,
            Pipe::Vote => &self.vote,
            Pipe::Shuffle => &self.shuffle,
            Pipe::Collective => &self.collective,
            Pipe::SpecialRegister => &self.special_register,
            Pipe::Constant => &self.constant,
            Pipe::Shared => &self.shared,
            Pipe::Global => &self.global,
            Pipe::Texture => &self.texture,
            Pipe::Control => &self.control,
            Pipe::Barrier => &self.barrier,
        }
    }
}
