//! `warpsim explain`.

use std::io::{self, Write};
use std::time::Duration;

use clap::Args;
use indicatif::ProgressBar;
use report::grouped;
use serde_json::{Value, json};

use super::flags::{EngineFlags, GpuFlags, JobFlags};
use super::progress::Watcher;
use super::{Verdict, judge, print_with, warn};
use crate::explain::{Cost, WhatIf};
use crate::{Error, Report, Result, Simulation};

const BAR_WIDTH: f64 = 20.0;

/// Say what a kernel would gain without each of its costs, by simulating it again without them
#[derive(Args)]
pub(super) struct Explain {
    #[command(flatten)]
    job: JobFlags,
    /// Print the report as JSON, with `what_if`
    #[arg(long, help_heading = "Results")]
    json: bool,
    #[command(flatten)]
    gpu: GpuFlags,
    #[command(flatten)]
    engine: EngineFlags,
}

impl Explain {
    pub(super) fn execute(self) -> Result<Verdict> {
        let ((config, mut plan), options) =
            (self.job.plan_on(&self.gpu)?, self.engine.options(self.job.compiler));
        if options.functional || plan.job.timed_launches().next().is_none() {
            return Err(Error::new("explain compares times, so it needs a launch that is not functional"));
        }
        // A kernel that misses its bounds is just the one to explain.
        plan.job.bounds.clear();
        let simulation = Simulation::new(&plan, config, options)?;
        simulation.warnings().for_each(warn);
        let mut report = simulation.run(&mut Watcher::new(&plan.job, false))?;
        report.overrides = self.gpu.overrides;
        if !self.json && !report.kernels.is_empty() {
            print_with(|out| write!(out, "{}", report::text(&report)))?;
        }

        let answers = if report.passed() { with_spinner(|| simulation.explain(&report)) } else { Vec::new() };
        if self.json {
            print_with(|out| write_json(&report, &answers, out))?;
        } else if report.passed() {
            print_with(|out| write!(out, "\n{}", text(&report, &answers)))?;
        }
        for WhatIf { cost, launches, .. } in &answers {
            if let Err(why) = launches {
                warn(format_args!("the run without {} failed: {why}", cost.describe()));
            }
        }
        Ok(judge(&report))
    }
}

fn with_spinner<T>(work: impl FnOnce() -> T) -> T {
    let spinner = ProgressBar::new_spinner().with_message("simulating again without each cost");
    spinner.enable_steady_tick(Duration::from_millis(100));
    let result = work();
    spinner.finish_and_clear();
    result
}

fn text(report: &Report, answers: &[WhatIf]) -> String {
    let actual = report.cycles().unwrap_or(0) as f64;
    let mut text = format!("{:<28}{:>13}{:>12}{:>10}  Time saved\n", "Without", "Cycles", "µs", "Speed-up");
    for (cost, cycles) in answers.iter().filter_map(|answer| Some((answer.cost, answer.cycles()?))) {
        let (saved, time) = (1.0 - cycles as f64 / actual, report.config.microseconds(cycles as f64));
        let row = format!(
            "  {:<26}{:>13}{time:>12.2}{:>10.2}  {:>3}% {}",
            cost.describe(),
            grouped(cycles),
            actual / cycles as f64,
            (100.0 * saved).round() as i64,
            "#".repeat((saved * BAR_WIDTH).round() as usize),
        );
        text.extend([row.trim_end(), "\n"]);
    }
    let absent = Cost::ALL.iter().filter(|&&cost| answers.iter().all(|answer| answer.cost != cost));
    let absent: Vec<_> = absent.map(|cost| cost.describe()).collect();
    if !absent.is_empty() {
        text += &format!("Absent: {}.\n", absent.join(", "));
    }
    text + "Each row removes one cost alone. Costs hide one another, so the savings do not add up.\n"
}

/// `run`'s JSON, with `what_if` for the whole run and for each launch.
fn write_json(report: &Report, answers: &[WhatIf], out: &mut dyn Write) -> io::Result<()> {
    let of_launch = |index: usize| {
        let entries = answers.iter().filter_map(|answer| {
            Some(json!({"kind": answer.cost, "cycles": (*answer.launches.as_ref().ok()?.get(index)?)?}))
        });
        json!({"what_if": entries.collect::<Value>()})
    };
    let entries = answers.iter().filter_map(|answer| {
        Some(json!({"kind": answer.cost, "cycles": answer.cycles()?, "overrides": answer.overrides}))
    });
    report::json_with(report, json!({"what_if": entries.collect::<Value>()}), &of_launch, out)
}
