//! `warpsim measure`.

use std::path::PathBuf;

use clap::Args;
use job::Outputs;

use super::flags::{CardFlags, JobFlags};
use super::{Verdict, check_destination, deliver, json_text};
use crate::Result;
use crate::validation::measurement_text;

/// Run a workload or a kernel on a real GPU, and time it
#[derive(Args)]
pub(super) struct Measure {
    #[command(flatten)]
    job: JobFlags,
    /// Write the record, which `compare` reads, to a file
    #[arg(long, value_name = "FILE.json", help_heading = "Results")]
    out: Option<PathBuf>,
    /// Print the record rather than a report
    #[arg(long, help_heading = "Results")]
    json: bool,
    /// Save each buffer to DIR/argK.npy, or a workload's to DIR/NAME.npy, if the run passes
    #[arg(long, value_name = "DIR", help_heading = "Results")]
    save: Option<PathBuf>,
    #[command(flatten)]
    card: CardFlags,
}

impl Measure {
    pub(super) fn execute(self) -> Result<Verdict> {
        let (plan, mut options) = (self.job.plan()?, self.card.options());
        check_destination(self.out.as_deref())?;
        self.save.iter().try_for_each(|folder| Outputs::check_folder(folder))?;
        options.save = self.save;
        let Some(mut outcome) = self.card.measure(&self.job, &plan, &options)? else {
            return Ok(Verdict::Done);
        };
        let record = json_text(&outcome.measurement)?;
        self.out.iter().try_for_each(|file| outcome.outputs.write(file, &record))?;
        outcome.outputs.commit()?;
        if self.json {
            return deliver(&record, None);
        }
        let checks: String = outcome.checks.iter().map(|check| format!("Checked: {check}\n")).collect();
        deliver(&(measurement_text(&outcome.measurement) + &checks), None)
    }
}
