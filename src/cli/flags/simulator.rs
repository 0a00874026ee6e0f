//! The flags that say which GPU to simulate, and how.

use std::num::NonZero;
use std::path::PathBuf;

use assembler::Assembler;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, ValueEnum};
use sim_core::Config;
use sim_core::check::Checks;

use crate::{Options, Result, load_config_file, parallel};

/// Which GPU.
#[derive(Args, Clone)]
#[command(next_help_heading = "The GPU")]
pub(crate) struct GpuFlags {
    /// A preset's name or a config.ron
    #[arg(long, value_name = "NAME|FILE", default_value = "h100")]
    config: PathBuf,
    /// Override one setting by its dotted path, such as sm.l1.ways=8
    #[arg(long = "set", value_name = "PATH=VALUE")]
    pub(crate) overrides: Vec<String>,
}

impl GpuFlags {
    pub(crate) fn load(&self) -> Result<Config> {
        Ok(load_config_file(&self.config, &self.overrides)?.config)
    }
}

/// How to compile the kernels under test.
#[derive(Args, Clone, Copy)]
pub(crate) struct CompilerFlags {
    /// What compiles PTX: warpsim itself, or NVIDIA's ptxas, which gives the card's own code
    #[arg(long, value_name = "NAME", default_value_t, value_parser = assemblers(), help_heading = "The compiler")]
    pub(crate) assembler: Assembler,
    /// The most registers that the compiler may give a thread
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=255), help_heading = "The compiler")]
    pub(crate) max_registers: Option<u32>,
}

pub(crate) fn assemblers() -> impl TypedValueParser<Value = Assembler> {
    PossibleValuesParser::new(["builtin", "ptxas"]).try_map(|name| name.parse::<Assembler>())
}

impl CompilerFlags {
    pub(crate) fn options(self) -> Options {
        Options { assembler: self.assembler, max_registers: self.max_registers, ..Options::default() }
    }
}

#[derive(Args, Clone, Copy)]
pub(crate) struct ThreadFlags {
    /// Host threads; results never depend on it [default: the cores there are]
    #[arg(long, value_name = "N")]
    threads: Option<NonZero<usize>>,
}

impl ThreadFlags {
    pub(crate) fn count(self) -> usize {
        self.threads.map_or_else(parallel::cores, NonZero::get)
    }
}

/// How to simulate.
#[derive(Args, Clone)]
#[command(next_help_heading = "The simulator")]
pub(crate) struct EngineFlags {
    /// Compute results only, with no timing
    #[arg(long)]
    functional: bool,
    /// Stop a launch after N cycles or, with --functional, when a warp has executed N instructions
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    max_cycles: Option<u64>,
    #[command(flatten)]
    threads: ThreadFlags,
    /// The most cycles between exchanges of messages; results never depend on it
    #[arg(long, value_name = "N", hide = true)]
    window: Option<NonZero<u64>>,
    /// Look for bugs that a run can hide; this changes no result and no cycle count
    #[arg(long = "check", value_name = "WHAT", value_delimiter = ',', help_heading = "Results")]
    checks: Vec<Check>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Check {
    /// Accesses to shared and global memory that nothing orders
    Races,
    /// Uses of memory and registers that nothing set; barriers and masks that the threads do not match
    Uninit,
    /// Both
    All,
}

impl EngineFlags {
    pub(crate) fn options(&self, compiler: CompilerFlags) -> Options {
        let checks = |check: &Check| match check {
            Check::Races => Checks::RACES,
            Check::Uninit => Checks::UNINIT,
            Check::All => Checks::all(),
        };
        Options {
            functional: self.functional,
            max_cycles: self.max_cycles,
            threads: self.threads.count(),
            window: self.window.map(NonZero::get),
            checks: self.checks.iter().map(checks).collect(),
            ..compiler.options()
        }
    }
}
