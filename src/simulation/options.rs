//! How to simulate, and what that asks of the compiler, the GPU and the runtime.

use std::path::PathBuf;

use isa::Target;
use sim_core::check::Checks;
use sim_core::policy::Policies;
use sim_core::{Config, Gpu};

use super::rehearsal;
use crate::Result;

/// How to simulate.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// Whether to compute results only, with no timing.
    pub functional: bool,
    /// What turns PTX into machine code.
    pub assembler: assembler::Assembler,
    /// The most registers that the compiler may give a thread.
    pub max_registers: Option<u32>,
    /// The most cycles that a launch may take or, without timing, instructions that a warp may execute.
    pub max_cycles: Option<u64>,
    /// The host threads to use. Results never depend on it.
    pub threads: usize,
    /// The most cycles that units run between exchanges of messages. Results never depend on it.
    #[doc(hidden)]
    pub window: Option<u64>,
    /// Whether the report keeps each launch, rather than totals for each kernel.
    pub keep_launches: bool,
    /// A folder to save the buffers in, if the run passes.
    pub save: Option<PathBuf>,
    /// The bugs to look for.
    pub checks: Checks,
    /// The optimisations that the built-in compiler makes in the kernels under test.
    #[doc(hidden)]
    pub passes: assembler::Passes,
    /// The policies that the config may name: by default the built-in ones, or those that were given to
    /// [`cli::main_with`](crate::cli::main_with).
    pub policies: Policies,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            functional: false,
            assembler: assembler::Assembler::default(),
            max_registers: None,
            max_cycles: None,
            threads: 1,
            window: None,
            keep_launches: true,
            save: None,
            checks: Checks::empty(),
            passes: assembler::Passes::ALL,
            policies: crate::policy::installed().clone(),
        }
    }
}

impl Options {
    /// How the kernels under test are compiled.
    pub(crate) fn compiling(&self, target: Target) -> assembler::Options {
        let Self { assembler, max_registers, passes, .. } = *self;
        assembler::Options { assembler, max_registers, passes, ..assembler::Options::new(target) }
    }

    pub(crate) fn times(&self, launch: &job::Launch) -> bool {
        !self.functional && launch.role == job::Role::Timed
    }

    /// A fresh GPU.
    pub(crate) fn gpu(&self, config: &Config) -> Result<Gpu> {
        let mut gpu = Gpu::with_policies(config.clone(), self.policies.clone())?;
        gpu.set_threads(self.threads);
        if let Some(cycles) = self.window {
            gpu.set_window(cycles);
        }
        Ok(gpu)
    }

    /// The same options, as far as they apply to a whole program whose launches are all timed, or none.
    pub(crate) fn for_programs(&self, target: Target) -> runtime::Options {
        let mut compiling = self.compiling(target);
        // Optimisation hides registers that were never set, and can be left out only where nothing is timed.
        if self.functional && self.checks.contains(Checks::UNINIT) {
            compiling.passes = rehearsal::PASSES;
        }
        let Self { max_cycles, keep_launches, checks, .. } = *self;
        let timed = if self.functional { runtime::Filter::NONE } else { runtime::Filter::default() };
        runtime::Options { timed, compiling, max_cycles, keep_launches, checks, silent: false }
    }
}
