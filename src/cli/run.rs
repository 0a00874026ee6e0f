//! `warpsim run`.

use std::num::NonZero;
use std::path::PathBuf;

use clap::Args;

use super::flags::{CheckFlags, GpuFlags, JobFlags};
use super::pictures::PictureFlags;
use super::progress::Watcher;
use super::{Verdict, print_with, tell};
use crate::transcript::{MOST_BYTES, MOST_CALLS};
use crate::{Options, Result, Simulation};

/// Simulate a workload or a kernel, and report on it
#[derive(Args)]
pub(super) struct Run {
    #[command(flatten)]
    job: JobFlags,
    /// Save each buffer to DIR/argK.npy, or a workload's to DIR/NAME.npy, if the run passes
    #[arg(long, value_name = "DIR", help_heading = "Results")]
    save: Option<PathBuf>,
    /// Print the report as JSON
    #[arg(long, help_heading = "Results")]
    json: bool,
    #[command(flatten)]
    pictures: PictureFlags,
    #[command(flatten)]
    gpu: GpuFlags,
    #[command(flatten)]
    engine: EngineFlags,
}

/// How to simulate.
#[derive(Args, Clone)]
#[command(next_help_heading = "The simulator")]
pub(super) struct EngineFlags {
    /// Compute results only, with no timing
    #[arg(long)]
    functional: bool,
    /// Stop a launch after N cycles or, with --functional, when a warp has executed N instructions
    #[arg(long, value_name = "N")]
    max_cycles: Option<NonZero<u64>>,
    /// Host threads; results never depend on it [default: the cores there are]
    #[arg(long, value_name = "N")]
    threads: Option<NonZero<usize>>,
    /// The most cycles between exchanges of messages; results never depend on it
    #[arg(long, value_name = "N", hide_short_help = true)]
    window: Option<NonZero<u64>>,
    #[command(flatten)]
    check: CheckFlags,
}

impl EngineFlags {
    pub(super) fn options(&self, job: &JobFlags) -> Options {
        self.options_with(job.assembler, job.max_registers)
    }

    pub(super) fn options_with(
        &self,
        assembler: assembler::Assembler,
        max_registers: Option<u32>,
    ) -> Options {
        Options {
            functional: self.functional,
            assembler,
            max_registers,
            max_cycles: self.max_cycles.map(NonZero::get),
            threads: self
                .threads
                .or_else(|| std::thread::available_parallelism().ok())
                .map_or(1, NonZero::get),
            window: self.window.map(NonZero::get),
            checks: self.check.checks(),
            ..Options::default()
        }
    }
}

impl Run {
    pub(super) fn execute(self) -> Result<Verdict> {
        let (config, plan) = (self.gpu.load()?.config, self.job.plan()?);
        let options = Options { save: self.save, keep_launches: self.json, ..self.engine.options(&self.job) };
        let view = self.pictures.view(&config, &plan.job)?;
        let simulation = Simulation::new(&plan, config, options)?;
        simulation.warnings().for_each(|warning| tell(format_args!("warning: {warning}")));
        let mut pictures = self.pictures.open(&view)?;
        let mut report = pictures.watch(&simulation, &mut Watcher::new(&plan.job, !self.json))?;
        report.overrides = self.gpu.overrides;
        pictures.save(&report)?;

        if self.json {
            print_with(|out| report::json(&report, out))?;
        } else if !report.kernels.is_empty() {
            let gap = match report.output.chars().last() {
                None => "",
                Some('\n') => "\n",
                Some(_) => "\n\n",
            };
            print_with(|out| write!(out, "{gap}{}", report::text(&report)))?;
        }
        if report.output_dropped > 0 {
            let (calls, mebibytes) = (report::grouped(MOST_CALLS), MOST_BYTES >> 20);
            let dropped = report::grouped(report.output_dropped);
            tell(format_args!(
                "warning: {dropped} calls of printf came past the limit of {calls} calls or {mebibytes} MiB"
            ));
        }
        report.warnings().for_each(|warning| tell(format_args!("warning: {warning}")));
        report.failures().for_each(|failure| tell(format_args!("error: {failure}")));
        Ok(if report.passed() { Verdict::Done } else { Verdict::KernelAtFault })
    }
}
