//! `warpsim asm`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use clap::Args;
use job::Role;

use super::flags::{GpuFlags, JobFlags};
use super::{Verdict, deliver};
use crate::Result;
use crate::simulation::Kernels;

const QUOTE_WIDTH: usize = 80;

/// Print the machine code of a workload or a file, beside its source lines
#[derive(Args)]
pub(super) struct Asm {
    #[command(flatten)]
    job: JobFlags,
    /// Write it to a file, which `run` accepts
    #[arg(long, value_name = "FILE", help_heading = "Results")]
    out: Option<PathBuf>,
    #[command(flatten)]
    gpu: GpuFlags,
}

impl Asm {
    pub(super) fn execute(self) -> Result<Verdict> {
        let (target, plan) = (self.gpu.load()?.config.target(), self.job.plan_without_launch()?);
        let launched = plan.job.launches.iter().filter(|launch| launch.role != Role::Helper);
        let names = match &self.job.kernel {
            Some(name) => BTreeSet::from([Some(name.as_str())]),
            None => launched.map(|launch| launch.kernel.as_deref()).collect(),
        };
        let options = self.job.assembler_options(target.clone());
        let Kernels { program, listing, .. } = Kernels::compile(&plan.code(&target)?, names, options)?;

        let text = isa::text::print_annotated(&program, |kernel, pc| {
            let line_at = |index: usize| listing.written_line(*kernel.origins.get(index)?);
            let line = line_at(pc.index())?;
            let repeats = pc.index().checked_sub(1).and_then(line_at) == Some(line);
            (!repeats).then(|| format!("{}: {}", line.line, line.excerpt(QUOTE_WIDTH)))
        });
        deliver(&text, self.out.as_deref())
    }
}
