//! The description of a GPU, and its file format.

mod check;
mod file;
mod schema;
mod settings;
mod tensor;

pub use file::ConfigFile;
use isa::Target;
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
