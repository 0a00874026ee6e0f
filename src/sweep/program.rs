//! A whole program as a point of a sweep.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::atomic::AtomicI32;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use report::Ending;

use super::{Failure, Point};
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

/// Programs that many points share, so that each is built once. Its clones are the same.
#[derive(Clone, Default)]
pub(crate) struct Builds(Arc<Mutex<HashMap<Recipe, Arc<Build>>>>);

type Build = OnceLock<Result<Program>>;

/// A source, the words for nvcc, and the compute capability.
type Recipe = (PathBuf, Vec<OsString>, u32);

/// What has been built so far is no part of a point's description.
impl std::fmt::Debug for Builds {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Builds")
    }
}

impl Invocation {
    pub(super) fn run(&self, point: &Point, options: &Options) -> std::result::Result<Report, Failure> {
        let (path, defines) =
            (&point.plan.job.source, point.plan.defines.iter().map(|define| format!("-D{define}").into()));
        let words: Vec<_> = self.nvcc.iter().cloned().chain(defines).collect();
        let recipe = (path.clone(), words.clone(), point.config.compute_capability);
        let slot = Arc::clone(
            self.builds.0.lock().unwrap_or_else(PoisonError::into_inner).entry(recipe).or_default(),
        );
        let program =
            slot.get_or_init(|| Program::open(path, &words, &point.config)).as_ref().map_err(Clone::clone)?;

        let (gpu, timed) = (options.gpu(&point.config)?, self.timed.clone());
        let options = runtime::Options { timed, silent: true, ..options.for_programs(point.config.target()) };
        let execution = program.run(&self.arguments, gpu, &options, &mut (), &AtomicI32::new(0))?;
        match (execution.refusal, execution.report.program.as_ref().map(|run| run.ending)) {
            (Some(refusal), _) => Err(refusal.into()),
            (_, Some(ending)) if ending != Ending::Exited(0) && execution.report.passed() => Err(
                Failure::Kernel(format!("{} {ending}; `warpsim exec` shows what it prints", path.display())),
            ),
            _ => Ok(execution.report),
        }
    }
}
