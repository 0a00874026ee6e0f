//! `warpsim compare`.

use std::path::{Path, PathBuf};

use clap::{Args, Parser};
use job::Measurement;

use super::flags::{CardFlags, EngineFlags, JobFlags, ModelFlags};
use super::progress::Watcher;
use super::{Verdict, deliver, json_text, warn};
use crate::files::has_extension;
use crate::validation::{Comparison, Suite, comparison_text};
use crate::{Error, Plan, Result};

/// Simulate a workload or a kernel beside a real GPU's run of it, live or from a record
#[derive(Args)]
#[command(
    after_help = "A record (.json) in place of WORKLOAD|FILE stands for the job that it was measured from."
)]
pub(super) struct Compare {
    #[command(flatten)]
    job: JobFlags,
    /// Need no GPU: use a record from `measure`, or the stored measurements of h100 or h200
    #[arg(long, value_name = "FILE|CARD", conflicts_with = "card", help_heading = "Results")]
    record: Option<PathBuf>,
    /// Print the comparison as JSON
    #[arg(long, help_heading = "Results")]
    json: bool,
    #[command(flatten)]
    card: CardFlags,
    #[command(flatten)]
    model: ModelFlags,
    #[command(flatten)]
    engine: EngineFlags,
}

/// The words that a record keeps.
#[derive(Parser)]
#[command(no_binary_name = true, disable_help_flag = true)]
struct Recorded {
    #[command(flatten)]
    job: JobFlags,
}

impl Compare {
    pub(super) fn execute(mut self) -> Result<Verdict> {
        self.model.check()?;
        if has_extension(&self.job.input, "json") {
            self.adopt_recorded_job()?;
        }
        let (plan, options) = (self.job.plan()?, self.engine.options(self.job.compiler));
        if options.functional {
            return Err(Error::new("--functional gives no time to compare"));
        }
        let measured = match &self.record {
            Some(name) => recorded(name, &plan)?,
            None => {
                let mut whole = self.card.options();
                whole.sampled_elements = u64::MAX;
                let Some(outcome) = self.card.measure(&self.job, &plan, &whole)? else {
                    return Ok(Verdict::Done);
                };
                outcome.measurement
            }
        };
        let (config, warning) = self.model.load(&measured.card)?;
        let mut comparison =
            Comparison::new(&plan, config, &options, &measured, &mut Watcher::new(&plan.job, false))?;
        comparison.warnings.extend(warning);
        comparison.warnings.iter().for_each(warn);
        deliver(&if self.json { json_text(&comparison)? } else { comparison_text(&comparison) }, None)
    }

    /// Takes the record in place of the job, and the job from the record.
    fn adopt_recorded_job(&mut self) -> Result<()> {
        let path = self.job.input.clone();
        let blame = |problem: &str| Error::from(job::Error::in_file(&path, problem));
        if self.record.is_some() || self.job.words().len() > 1 {
            return Err(blame(
                "a record names its own job; to name another, give that first and the record with --record",
            ));
        }
        let suite = Suite::stored(&path)?;
        let [measured] = suite.measurements() else {
            return Err(blame(
                "this holds many measurements; name a workload, and give this file with --record",
            ));
        };
        let mut job = Recorded::try_parse_from(&measured.arguments)
            .map_err(|_| blame("its `arguments` name no job"))?
            .job;
        job.compiler.assembler = self.job.compiler.assembler;
        (self.job, self.record) = (job, Some(path));
        Ok(())
    }
}

fn recorded(name: &Path, plan: &Plan) -> Result<Measurement> {
    let suite = Suite::stored(name)?;
    let found = match suite.measurements() {
        // If it is of another job, the comparison says of which.
        [only] => Some(only),
        _ => suite.find_plan(plan),
    };
    let missing = "this job was not measured; each built-in workload was, at the points of its `series`";
    Ok(found.ok_or_else(|| job::Error::in_file(name, missing))?.clone())
}
