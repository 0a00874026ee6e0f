//! Outcomes on disk, each in a file named by a digest of all that it depends on.
//!
//! Nothing is ever stale: another build, kernel, input or config has another name. A file appears whole or not at
//! all, so sweeps on many machines can share a folder without locks, and one that is killed spoils nothing.

use std::fs::{self, File};
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use job::Outputs;
use sha2::{Digest, Sha256};

use super::{Compiled, Failure, Outcome, Point};
use crate::{Error, Options, Result, Simulation};

/// How a program's key starts. It may read any file, so its outcome only passes through here, from a cluster's task.
const PROGRAM: &str = "program-";

/// A folder of finished points.
#[derive(Debug)]
pub struct Store {
    folder: PathBuf,
    /// The digest of the running program, from which each key goes on.
    build: Sha256,
    resumed: AtomicUsize,
    problem: OnceLock<Error>,
}

impl Store {
    /// Opens the folder, and makes it if need be.
    pub fn open(folder: &Path) -> Result<Self> {
        let unusable = |error| Error::new(format!("cannot keep points in {}: {error}", folder.display()));
        let absolute =
            fs::create_dir_all(folder).and_then(|()| std::path::absolute(folder)).map_err(unusable)?;
        Outputs::check_folder(folder)?;
        let mut build = Sha256::new();
        let program = std::env::current_exe().and_then(File::open);
        program
            .and_then(|file| io::copy(&mut BufReader::with_capacity(1 << 18, file), &mut build))
            .map_err(|error| Error::new(format!("cannot tell which build of warpsim this is: {error}")))?;
        Ok(Self { folder: absolute, build, resumed: AtomicUsize::new(0), problem: OnceLock::new() })
    }

    /// The folder, as an absolute path.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// How many points were found here rather than simulated.
    pub fn resumed(&self) -> usize {
        self.resumed.load(Ordering::Relaxed)
    }

    /// Why a point could not be kept, if one could not. Its sweep still has it.
    pub fn problem(&self) -> Option<&Error> {
        self.problem.get()
    }

    pub(super) fn key(&self, compiled: &Compiled) -> Result<String> {
        let (mut digest, mut mark) = (self.build.clone(), "");
        match compiled {
            Compiled::Job(simulation) => simulation.digest(&mut digest)?,
            Compiled::Pipeline(point, pipeline, options) => {
                Simulation::new(&point.plan, point.config.clone(), options.clone())?.digest(&mut digest)?;
                digest.update(format!("{pipeline:?}"));
            }
            Compiled::Program(Point { plan, config, options, .. }, invocation, _) => {
                let options = Options { threads: 1, window: None, ..options.clone() };
                digest
                    .update(format!("{:?}", (&plan.job.source, &plan.defines, config, options, invocation)));
                mark = PROGRAM;
            }
        }
        Ok(format!("{mark}{:x}", digest.finalize()))
    }

    /// What is kept under `key`. A file that was damaged counts as absent.
    pub(super) fn find(&self, key: &str) -> Option<Outcome> {
        serde_json::from_slice(&fs::read(self.path(key)).ok()?).ok()
    }

    /// An outcome that need not be simulated again. A refusal may have had a passing cause, and is retried.
    pub(super) fn resume(&self, key: &str) -> Option<Outcome> {
        let is_lasting =
            |outcome: &Outcome| !key.starts_with(PROGRAM) && !matches!(outcome, Err(Failure::Refused(_)));
        let outcome = self.find(key).filter(is_lasting)?;
        self.resumed.fetch_add(1, Ordering::Relaxed);
        Some(outcome)
    }

    pub(super) fn keep(&self, key: &str, outcome: &Outcome) {
        let json = serde_json::to_vec(outcome).map_err(Error::new);
        if let Err(error) = json.and_then(|json| Ok(Outputs::write_one(&self.path(key), json)?)) {
            self.problem.get_or_init(|| error);
        }
    }

    /// Drops an outcome that is to be replaced. If it cannot be dropped, it stands.
    pub(super) fn forget(&self, key: &str) {
        let _ = fs::remove_file(self.path(key));
    }

    fn path(&self, key: &str) -> PathBuf {
        self.folder.join(key).with_extension("json")
    }
}
