//! A fast, cycle-level GPU simulator that runs PTX and explains what it sees.
//!
//! A [`Plan`] says what to run, a [`Simulation`] compiles it for a GPU and runs it, and a [`Report`] says what
//! happened.
//!
//! ```
//! use warpsim::{Options, Plan, Simulation};
//!
//! let plan = Plan::workload("vector-add", &[("n".to_owned(), 4096)].into())?;
//! let config = warpsim::load_config("classroom", &[])?.config;
//! let report = Simulation::new(&plan, config, Options::default())?.run(&mut ())?;
//! assert!(report.passed());
//! println!("{}", warpsim::report::text(&report));
//! # Ok::<(), warpsim::Error>(())
//! ```

pub mod cli;
mod code;
mod configs;
mod debugger;
mod error;
mod exec;
mod explain;
mod files;
mod interrupt;
mod lab;
mod parallel;
mod plan;
mod simulation;
pub mod sweep;
mod transcript;
pub mod validation;

pub use code::Code;
pub use configs::{load_config, presets};
pub use error::{Error, Result};
pub use exec::{Execution, Program};
pub use explain::{Cost, WhatIf};
pub use interrupt::is_interrupted;
pub use lab::labs;
pub use plan::{Plan, workloads};
pub use report::Report;
pub use sim_core::{Config, Probe};
pub use simulation::{Options, Simulation};
pub use {assembler, isa, job, measure, report, runtime, sim_core};
