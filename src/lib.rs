//! A fast, cycle-level GPU simulator that runs PTX and explains what it sees.
//!
//! A [`Plan`] says what to run, a [`Simulation`] compiles it for a GPU and runs it, and a [`Report`] says what
//! happened. A [`Probe`] can watch, and a [`policy`] can change how the GPU decides.
//!
//! ```
//! use warpsim::{Options, Plan, Simulation};
//!
//! let plan = Plan::workload("vector-add", &[("n".to_owned(), 4096)].into())?;
//! let config = warpsim::load_config("classroom")?;
//! let report = Simulation::new(&plan, config, Options::default())?.run(&mut ())?;
//! assert!(report.passed());
//! println!("{}", warpsim::results::text(&report));
//! # Ok::<(), warpsim::Error>(())
//! ```
//!
//! What is documented here keeps working in later releases. Hidden items, and the `warpsim-*` crates beyond what is
//! re-exported here, are internal. Enums may gain variants and structs fields, and cycle counts change as the model improves.

pub mod cli;
mod code;
mod configs;
mod debugger;
mod error;
mod explain;
mod files;
mod interrupt;
mod lab;
mod parallel;
mod plan;
pub mod policy;
mod program;
pub mod results;
mod shelf;
mod simulation;
#[doc(hidden)]
pub mod sweep;
#[doc(hidden)]
pub mod validation;

pub use assembler::Assembler;
pub use configs::{load_config, presets};
pub use error::{Error, ErrorKind, Result};
pub use isa::{Dim3, LaneMask, Pc};
pub use job::Parameters;
pub use plan::{Plan, workloads};
pub use results::Report;
pub use sim_core::check::Checks;
pub use sim_core::{AccessKind, Config, ConfigError, Cycle, Cycles, MemorySpace, Probe};
pub use simulation::{Options, Simulation};

use code::Code;
use configs::load_config_file;
use interrupt::is_interrupted;
use program::Program;

/// What a [`Probe`] can ask for, and what it is told.
pub mod probe {
    pub use sim_core::{Actor, Event, EventKind, Interests, LaunchId, MemoryAccess, Probe, Progress};
}

// For warpsim's own tests, benchmarks and tools. Any release may change these.
#[doc(hidden)]
pub use {assembler, isa, job, lab::labs, measure, report, sim_core};
