//! `warpsim run`.

use std::path::PathBuf;

use clap::Args;

use super::flags::{EngineFlags, GpuFlags, JobFlags, PictureFlags};
use super::progress::Watcher;
use super::{Verdict, judge, print_with, warn};
use crate::simulation::dropped_output;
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

impl Run {
    pub(super) fn execute(self) -> Result<Verdict> {
        let (config, plan) = self.job.plan_on(&self.gpu)?;
        let options =
            Options { save: self.save, keep_launches: self.json, ..self.engine.options(self.job.compiler) };
        let view = self.pictures.view(&config, &plan.job)?;
        let simulation = Simulation::new(&plan, config, options)?;
        simulation.warnings().for_each(warn);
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
        dropped_output(&report).into_iter().for_each(warn);
        Ok(judge(&report))
    }
}
