//! A whole program as a point of a sweep.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicI32;

use report::Ending;

use super::{Failure, Point};
use crate::shelf::Shelf;
use crate::{Options, Program, Report, Result};

/// How to build and run the program that a point's plan names as its source.
#[derive(Clone, Debug)]
pub(crate) struct Invocation {
    /// More sources, and nvcc's flags.
    pub nvcc: Vec<OsString>,
    pub arguments: Vec<OsString>,
    pub timed: runtime::Filter,
    pub builds: Builds,
}

/// Programs that many points share, by their source, the words for nvcc and the compute capability.
pub(crate) type Builds = Shelf<(PathBuf, Vec<OsString>, u32), Result<Arc<Program>>>;

impl Invocation {
    pub(super) fn run(&self, point: &Point, options: &Options) -> std::result::Result<Report, Failure> {
        let (path, defines) =
            (&point.plan.job.source, point.plan.defines.iter().map(|define| format!("-D{define}").into()));
        let words: Vec<_> = self.nvcc.iter().cloned().chain(defines).collect();
        let recipe = (path.clone(), words.clone(), point.config.compute_capability);
        let program = self.builds.get(recipe, || Program::open(path, &words, &point.config).map(Arc::new))?;

        let (gpu, timed) = (options.gpu(&point.config)?, self.timed.clone());
        let options = runtime::Options { timed, silent: true, ..options.for_programs(point.config.target()) };
        let execution = program.run(&self.arguments, gpu, &options, &mut (), &AtomicI32::new(0))?;
        let ending = execution.report.program.as_ref().map(|run| run.ending);
        match (execution.refusal, ending, execution.failed_launch) {
            (Some(refusal), ..) => Err(refusal.into()),
            // The report has the better message.
            _ if !execution.report.passed() => Ok(execution.report),
            (_, Some(ending), _) if ending != Ending::Exited(0) => Err(Failure::Kernel(format!(
                "{} {ending}; `warpsim exec` shows what it prints",
                path.display()
            ))),
            // It would otherwise be the fastest point of all.
            (.., Some(why)) => Err(Failure::Kernel(why)),
            _ => Ok(execution.report),
        }
    }
}
