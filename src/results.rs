//! What a run found, and the ways to show it.

pub use job::{BoundResult, CheckResult, Mismatch, Number};
pub use report::{Figures, Finding, FindingKind, KernelTotals, Report, figures, findings, json, text};
pub use sim_core::counters::{DramCounters, InstructionCounters, L2Counters, SmCounters, Stalls, Traffic};
pub use sim_core::{BlockSpan, Profile, Stall, Timing};

use crate::Pc;

/// The line of the PTX that one of a launch's instructions was compiled from, unless the compiler added it.
pub fn line_of(launch: &Profile, instruction: Pc) -> Option<u32> {
    launch.kernel().origins.get(instruction.index())?.known_line()
}
