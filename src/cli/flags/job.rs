//! The flags that say what to run, for every command that takes what `run` takes.

use std::path::{Path, PathBuf};

use clap::Args;
use isa::{Dim3, Target};
use job::{Job, Launch, Parameters, parse_dim3};

use super::{CompilerFlags, GpuFlags};
use crate::files::has_extension;
use crate::simulation::Kernels;
use crate::{Config, Error, Plan, Result};

/// What to run.
#[derive(Args, Clone)]
pub(crate) struct JobFlags {
    /// A built-in workload's name, a workload file (.ron), or a kernel's file (.ptx, .cu or machine code)
    #[arg(value_name = "WORKLOAD|FILE")]
    pub(crate) input: PathBuf,

    /// The kernel's plain or mangled name, if the file has several
    #[arg(long, value_name = "NAME", help_heading = "A kernel's file")]
    kernel: Option<String>,
    /// Blocks in the grid
    #[arg(long, value_name = "X[,Y[,Z]]", help_heading = "A kernel's file")]
    grid: Option<String>,
    /// Threads in a block
    #[arg(long, value_name = "X[,Y[,Z]]", help_heading = "A kernel's file")]
    block: Option<String>,
    /// Blocks in a cluster, unless the kernel fixes that itself
    #[arg(long, value_name = "X[,Y[,Z]]", help_heading = "A kernel's file")]
    cluster: Option<String>,
    /// Dynamic shared memory for each block
    #[arg(long, value_name = "N", help_heading = "A kernel's file")]
    pub(crate) shared_bytes: Option<u32>,
    /// The next argument: i32:5, f32:0.5, bytes:00ff, or a buffer: @a.npy, 'f32[1024]', 'f32[1024]:random'
    #[arg(long = "arg", value_name = "ARGUMENT", help_heading = "A kernel's file")]
    arguments: Vec<String>,

    /// Set a parameter, which sizes and arguments may use
    #[arg(long = "param", value_name = "NAME=N", help_heading = "Workloads and sources")]
    parameters: Vec<String>,
    /// Take a workload's kernels from this file instead
    #[arg(long, value_name = "FILE", help_heading = "Workloads and sources")]
    source: Option<PathBuf>,
    /// Define a macro for a .cu file
    #[arg(short = 'D', value_name = "NAME[=VALUE]", help_heading = "Workloads and sources")]
    defines: Vec<String>,
    #[command(flatten)]
    pub(crate) compiler: CompilerFlags,

    /// Check buffer argument K, counted from 0, or a workload's buffer of that name
    #[arg(long = "expect", value_name = "K=FILE.npy", help_heading = "Results")]
    expectations: Vec<String>,
    /// The error that --expect allows, relative to an element's magnitude plus the mean magnitude [default: 0]
    #[arg(long, value_name = "T", requires = "expectations", help_heading = "Results")]
    tolerance: Option<f64>,
}

impl JobFlags {
    /// Whether the input is a workload, rather than a file of kernels.
    fn is_workload(&self) -> bool {
        let is_bare = self.input.extension().is_none();
        has_extension(&self.input, "ron") || is_bare && !(self.grid.is_some() && self.input.exists())
    }

    /// The words of a command line that names the same job.
    pub(crate) fn words(&self) -> Vec<String> {
        let single = [
            ("--kernel", self.kernel.clone()),
            ("--grid", self.grid.clone()),
            ("--block", self.block.clone()),
            ("--cluster", self.cluster.clone()),
            ("--shared-bytes", self.shared_bytes.map(|bytes| bytes.to_string())),
            ("--source", self.source.as_ref().map(|path| path.display().to_string())),
            ("--max-registers", self.compiler.max_registers.map(|most| most.to_string())),
            ("--tolerance", self.tolerance.map(|tolerance| tolerance.to_string())),
        ];
        let lists = [
            ("--arg", &self.arguments),
            ("--param", &self.parameters),
            ("-D", &self.defines),
            ("--expect", &self.expectations),
        ];
        let repeated =
            lists.into_iter().flat_map(|(flag, list)| list.iter().map(move |item| (flag, item.clone())));
        let given = single.into_iter().filter_map(|(flag, value)| Some((flag, value?))).chain(repeated);
        let flags = given.flat_map(|(flag, value)| [flag.to_owned(), value]);
        std::iter::once(self.input.display().to_string()).chain(flags).collect()
    }

    /// The GPU and the whole job.
    pub(crate) fn plan_on(&self, gpu: &GpuFlags) -> Result<(Config, Plan)> {
        let config = gpu.load().map_err(|error| {
            let parameters = self.plan().map(|plan| plan.job.parameters).unwrap_or_default();
            let names_one = |text: &&String| {
                text.split('=').next().is_some_and(|name| parameters.contains_key(name.trim()))
            };
            let misplaced = |text| {
                Error::new(format!(
                    "--set {text}: --set changes the GPU; for the workload, write --param {text}"
                ))
            };
            gpu.overrides.iter().find(names_one).map_or(error, misplaced)
        })?;
        Ok((config, self.plan()?))
    }

    /// The whole job.
    pub(crate) fn plan(&self) -> Result<Plan> {
        let mut plan = self.plan_of(|| self.launch())?;
        if self.is_workload() {
            self.refuse_launch_flags(&plan.job)?;
        }
        for text in &self.expectations {
            let blame = |error: job::Error| error.at(format_args!("--expect {text}"));
            let form = || blame(job::Error::new("expected K=FILE.npy, such as 2=c.npy"));
            let (buffer, file) = text.split_once('=').ok_or_else(form)?;
            let file = file.strip_prefix('@').unwrap_or(file);
            plan.job.expect(buffer.trim(), file.as_ref(), self.tolerance.unwrap_or(0.0)).map_err(blame)?;
        }
        Ok(plan)
    }

    /// The job without any launch from flags, and its kernels: that of `--kernel`, those that it launches, or all.
    pub(crate) fn compile(&self, target: Target) -> Result<(Job, Kernels)> {
        let plan = self.plan_of(|| Ok(Job::new(&self.input)))?;
        let names = match &self.kernel {
            Some(name) => [Some(name.as_str())].into(),
            None => plan.job.launches_under_test().map(|launch| launch.kernel.as_deref()).collect(),
        };
        let kernels =
            Kernels::compile(&plan.code(&target)?, names, self.compiler.options().compiling(target))?;
        Ok((plan.job, kernels))
    }

    /// The flags of one point of a sweep. A shape that the sweep varies needs no flag, since it is replaced.
    pub(crate) fn varied(
        &self,
        input: &Path,
        parameters: &Parameters,
        is_varied: impl Fn(&str) -> bool,
    ) -> Self {
        let mut flags = Self { input: input.to_owned(), ..self.clone() };
        flags.parameters.extend(parameters.iter().map(|(name, value)| format!("{name}={value}")));
        if !flags.is_workload() {
            flags.grid = flags.grid.or_else(|| is_varied("grid").then(|| "1".to_owned()));
            flags.block = flags.block.or_else(|| is_varied("block").then(|| "1".to_owned()));
        }
        flags
    }

    /// `--block`, if it was given.
    pub(crate) fn block(&self) -> Result<Option<Dim3>> {
        self.block.as_ref().map(|text| self.shape("--block", text)).transpose()
    }

    /// `--cluster`, if it was given.
    pub(crate) fn cluster(&self) -> Result<Option<Dim3>> {
        self.cluster.as_ref().map(|text| self.shape("--cluster", text)).transpose()
    }

    fn shape(&self, flag: &str, text: &str) -> Result<Dim3> {
        Ok(parse_dim3(text, &self.parameters()?).map_err(|error| error.at(format_args!("{flag} {text}")))?)
    }

    /// The workload, or for a kernel's file the job that `single` makes.
    fn plan_of(&self, single: impl FnOnce() -> Result<Job>) -> Result<Plan> {
        let mut plan = match (self.is_workload(), &self.source) {
            (true, _) => Plan::workload(&self.input, &self.parameters()?)?,
            (false, None) => Plan::new(single()?),
            (false, Some(_)) => {
                return Err(Error::new("--source is for a workload; name the kernel's file instead"));
            }
        };
        (plan.source, plan.defines) = (self.source.clone(), self.defines.clone());
        Ok(plan)
    }

    fn refuse_launch_flags(&self, job: &Job) -> Result<()> {
        let given = [
            ("--kernel", self.kernel.is_some()),
            ("--grid", self.grid.is_some()),
            ("--block", self.block.is_some()),
            ("--cluster", self.cluster.is_some()),
            ("--shared-bytes", self.shared_bytes.is_some()),
            ("--arg", !self.arguments.is_empty()),
        ];
        let Some((flag, _)) = given.iter().find(|(_, is_given)| *is_given) else { return Ok(()) };
        let names: Vec<_> = job.parameters.keys().map(String::as_str).collect();
        Err(Error::new(format!(
            "{flag} is for a kernel's file; a workload has its own launches, which --param changes ({})",
            if names.is_empty() { "this one has no parameters".to_owned() } else { names.join(", ") }
        )))
    }

    fn launch(&self) -> Result<Job> {
        // A missing file is a better first complaint than its missing flags.
        self.input
            .metadata()
            .map_err(|error| Error::new(format!("cannot read {}: {error}", self.input.display())))?;
        let parameters = self.parameters()?;
        let or_whole = if has_extension(&self.input, "cu") {
            "; `warpsim exec` runs a program with a `main`"
        } else {
            ""
        };
        let size = |flag, text: &Option<String>| {
            let missing = || {
                job::Error::new(format!(
                    "{flag} is missing: a kernel's file needs --grid and --block{or_whole}"
                ))
            };
            self.shape(flag, text.as_ref().ok_or_else(missing)?)
        };
        let mut launch = Launch::new(size("--grid", &self.grid)?, size("--block", &self.block)?);
        (launch.kernel, launch.shared_bytes) = (self.kernel.clone(), self.shared_bytes.unwrap_or(0));
        launch.cluster = self.cluster()?;
        Ok(Job::single(&self.input, parameters, launch, &self.arguments)?)
    }

    fn parameters(&self) -> Result<Parameters> {
        let parse = |text: &String| {
            job::parse_parameter(text).map_err(|error| error.at(format_args!("--param {text}")))
        };
        Ok(self.parameters.iter().map(parse).collect::<job::Result<_>>()?)
    }
}
