//! A job together with where its kernels come from.

use std::path::{Path, PathBuf};

use isa::{Dim3, Target};
use job::{Job, Launch, Parameters, Workload};

use crate::code::Sources;
use crate::files::{Files, built_in_names, has_extension, read_named};
use crate::{Code, Error, Result};

/// What to run, on a simulated GPU or a real one.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Plan {
    /// The buffers, launches and checks.
    #[doc(hidden)]
    pub job: Job,
    /// A file whose kernels stand in for the job's. Helper launches keep the job's own.
    pub source: Option<PathBuf>,
    /// Macros for the `.cu` file under test, as `NAME` or `NAME=VALUE`. They replace the job's of the same name.
    pub defines: Vec<String>,
    /// Where other plans may have left the code already.
    pub(crate) sources: Option<Sources>,
    files: Files,
}

/// The names of the built-in workloads.
pub fn workloads() -> impl Iterator<Item = &'static str> {
    built_in_names("workloads")
}

/// A built-in workload, or a workload file.
pub(crate) fn find_workload(name: &Path) -> Result<(Files, Workload)> {
    let (files, source) = read_named(name, "workloads", Path::new(""), "built-in workload")?;
    Ok((files, Workload::parse(Path::new(&source.name), &source.text)?))
}

impl Plan {
    /// A job whose source is on disk.
    #[doc(hidden)]
    pub fn new(job: Job) -> Self {
        Self { job, source: None, defines: Vec::new(), sources: None, files: Files::Disk }
    }

    /// One launch of a kernel from a `.ptx` or `.cu` file, with `arguments` as `--arg` takes them.
    pub fn kernel(
        file: impl AsRef<Path>,
        name: &str,
        grid: Dim3,
        block: Dim3,
        arguments: &[&str],
    ) -> Result<Self> {
        let mut launch = Launch::new(grid, block);
        launch.kernel = Some(name.to_owned());
        Ok(Self::new(Job::single(file.as_ref(), Parameters::new(), launch, arguments)?))
    }

    /// A built-in workload or a workload file, with these parameters changed.
    pub fn workload(name: impl AsRef<Path>, parameters: &Parameters) -> Result<Self> {
        let (files, workload) = find_workload(name.as_ref())?;
        Ok(Self { files, ..Self::new(workload.job(parameters)?) })
    }

    /// A workload file, which may be built in outside the library.
    pub(crate) fn from_file(files: Files, path: &Path) -> Result<Self> {
        Ok(Self {
            files,
            ..Self::new(Workload::parse(path, &files.read(path)?.text)?.job(&Parameters::new())?)
        })
    }

    /// The PTX or machine code of the kernels under test.
    #[doc(hidden)]
    pub fn code(&self, target: &Target) -> Result<Code> {
        let (files, path) =
            self.source.as_ref().map_or((self.files, &self.job.source), |path| (Files::Disk, path));
        if !self.defines.is_empty() && !has_extension(path, "cu") {
            return Err(Error::new(format!("-D applies to a .cu source, and {} is not one", path.display())));
        }
        let name = |define: &String| define.split('=').next().map(str::to_owned);
        let kept =
            self.job.defines.iter().filter(|own| self.defines.iter().all(|define| name(define) != name(own)));
        self.sources().load(files, path, kept.chain(&self.defines).cloned().collect(), target)
    }

    /// The code of the helper launches, where another source is under test.
    pub(crate) fn helper_code(&self, target: &Target) -> Result<Option<Code>> {
        let has_helpers = self.job.launches.iter().any(|launch| launch.role == job::Role::Helper);
        let load = || self.sources().load(self.files, &self.job.source, self.job.defines.clone(), target);
        (has_helpers && self.source.is_some()).then(load).transpose()
    }

    fn sources(&self) -> Sources {
        self.sources.clone().unwrap_or_default()
    }
}
