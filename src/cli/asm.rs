//! `warpsim asm`.

use std::path::PathBuf;

use clap::Args;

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
        let (_, Kernels { program, listing, .. }) = self.job.compile(self.gpu.load()?.target())?;

        let text = isa::text::print_annotated(&program, |kernel, pc| {
            let line_at = |index: usize| listing.written_line(*kernel.origins.get(index)?);
            let line = line_at(pc.index())?;
            let repeats = pc.index().checked_sub(1).and_then(line_at) == Some(line);
            (!repeats).then(|| format!("{}: {}", line.line, line.excerpt(QUOTE_WIDTH)))
        });
        deliver(&text, self.out.as_deref())
    }
}
