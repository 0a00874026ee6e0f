//! The CUDA runtime under which warpsim runs whole programs.
//!
//! The program is a child process, in which a thin shim stands in for `libcudart` and passes each call on (`process`).
//! The calls are answered here (`api`), by a GPU with streams and copy engines on a simulated clock (`machine`),
//! with kernels that are compiled when first used (`catalogue`). Nothing happens between calls, so a run repeats.
//!
//! This crate is internal to `warpsim`. Any release may change what that crate does not re-export and document.
#![cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux has programs to serve"))]

mod api;
mod binary;
mod catalogue;
mod fatbin;
mod host;
mod machine;
mod pipeline;
#[cfg(target_os = "linux")]
mod process;

use std::ffi::OsString;
use std::ops::Range;
use std::sync::atomic::AtomicI32;

use assembler::{Diagnostic, Source};
use report::{Ending, Report, Streams};
use sim_core::check::{Checks, Defect};
use sim_core::{Fault, Gpu, Probe};

pub use binary::Binary;
pub use pipeline::{Step, run_pipeline};

/// How to simulate a program.
#[derive(Clone, Debug)]
pub struct Options {
    /// Which launches are timed.
    pub timed: Filter,
    /// How its kernels are compiled.
    pub compiling: assembler::Options,
    /// The most cycles that a launch may take or, without timing, instructions that a warp may execute.
    pub max_cycles: Option<u64>,
    /// Whether the report keeps each launch, rather than totals for each kernel.
    pub keep_launches: bool,
    /// What to check the kernels for.
    pub checks: Checks,
    /// Whether the program gets no input, and its output is dropped.
    pub silent: bool,
}

/// The launches that are timed. The rest only compute their results, and take no time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Filter {
    /// A kernel's name must contain one of these, if there are any.
    pub names: Vec<String>,
    /// Of the launches of those kernels, counted from 0, these.
    pub launches: Range<u64>,
}

impl Filter {
    /// No launch.
    pub const NONE: Self = Self { names: Vec::new(), launches: 0..0 };
}

/// Every launch.
impl Default for Filter {
    fn default() -> Self {
        Self { launches: 0..u64::MAX, ..Self::NONE }
    }
}

/// What came of a program, however it ended.
#[derive(Debug)]
#[non_exhaustive]
pub struct Outcome {
    /// Its launches. The listing, the fault and the defects are left to the caller, who can find source files.
    pub report: Report,
    /// What each stream did, and when.
    pub streams: Streams,
    /// The PTX of every file whose kernels were used, end to end. Instructions' lines point into it.
    pub ptx: Source,
    /// Every kernel's signature under the number that its profiles have, and the source files that they name.
    pub kernels: isa::Program,
    /// The fault that ended the GPU's work, with its kernel's number.
    pub fault: Option<(Fault, usize)>,
    /// What the checks found.
    pub defects: Vec<Defect>,
    /// Calls that failed, and the like, which the program may have passed over.
    pub warnings: Vec<String>,
    /// The first of those that is about a launch. The times then lack a kernel.
    pub failed_launch: Option<String>,
    /// How the program ended.
    pub ending: Ending,
    /// Why it was stopped, if it needed something that warpsim cannot do.
    pub refusal: Option<Diagnostic>,
}

/// Runs a program on a fresh GPU to its end, or until `interrupt` holds the number of a signal, which is passed on to it.
pub fn run(
    binary: &Binary,
    arguments: &[OsString],
    gpu: Gpu,
    options: &Options,
    probe: &mut dyn Probe,
    interrupt: &AtomicI32,
) -> Result<Outcome, Diagnostic> {
    #[cfg(target_os = "linux")]
    return process::run(binary, arguments, gpu, options, probe, interrupt);
    #[cfg(not(target_os = "linux"))]
    {
        let _ = (binary, arguments, gpu, options, probe, interrupt);
        Err(needs_linux())
    }
}

/// From now on, a signal that asks this process to end only has its number stored in the result.
pub fn catch_signals() -> &'static AtomicI32 {
    #[cfg(target_os = "linux")]
    process::catch_signals();
    &SIGNAL
}

static SIGNAL: AtomicI32 = AtomicI32::new(0);

/// Refuses a system on which programs cannot be run.
pub fn check_system() -> Result<(), Diagnostic> {
    if cfg!(target_os = "linux") { Ok(()) } else { Err(needs_linux()) }
}

fn needs_linux() -> Diagnostic {
    Diagnostic::new("running whole programs needs Linux")
        .with_help("on Windows, use WSL; on any system, `warpsim run` takes a program's kernels")
}
