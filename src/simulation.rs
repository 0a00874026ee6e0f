//! Runs a job on the simulated GPU.

mod device;
mod rehearsal;
mod reuse;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use isa::Program;
use job::{Argument, Job, Outputs, Role, Session};
use report::{Listing, Report};
use sim_core::check::{Checker, Checks};
use sim_core::policy::Policies;
use sim_core::{Config, Probe};

pub(crate) use self::device::Machine;
use self::device::{SimulatedGpu, Stop};
use crate::{Code, Plan, Result};
pub(crate) use rehearsal::PASSES as LITERAL_PASSES;

/// How to simulate.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// Whether to compute results only, with no timing.
    pub functional: bool,
    /// What turns PTX into machine code.
    pub assembler: assembler::Assembler,
    /// The most registers that the compiler may give a thread.
    pub max_registers: Option<u32>,
    /// The most cycles that a launch may take or, without timing, instructions that a warp may execute.
    pub max_cycles: Option<u64>,
    /// The host threads to use. Results never depend on it.
    pub threads: usize,
    /// The most cycles that units run between exchanges of messages. Results never depend on it.
    pub window: Option<u64>,
    /// Whether the report keeps each launch, rather than totals for each kernel.
    pub keep_launches: bool,
    /// A folder to save the buffers in, if the run passes.
    pub save: Option<PathBuf>,
    /// The bugs to look for.
    pub checks: Checks,
    /// The optimisations that the built-in compiler makes in the kernels under test.
    #[doc(hidden)]
    pub passes: assembler::Passes,
    /// The policies that the config may name: by default the built-in ones, or those that were given to
    /// [`cli::main_with`](crate::cli::main_with).
    pub policies: Policies,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            functional: false,
            assembler: assembler::Assembler::default(),
            max_registers: None,
            max_cycles: None,
            threads: 1,
            window: None,
            keep_launches: true,
            save: None,
            checks: Checks::empty(),
            passes: assembler::Passes::ALL,
            policies: crate::policy::installed().clone(),
        }
    }
}

/// A plan that has been compiled for a GPU, and whose arguments fit its kernels.
#[derive(Clone)]
pub struct Simulation<'a> {
    pub(crate) job: &'a Job,
    pub(crate) config: Config,
    options: Options,
    pub(crate) kernels: Kernels,
    /// The same kernels as they are written, where a check needs what a compiler may have hidden.
    literal: Option<Kernels>,
    /// The helpers' kernels, where they have a source of their own.
    helpers: Option<Kernels>,
    warnings: BTreeSet<String>,
}

/// The compiled kernels of one source.
#[derive(Clone)]
pub(crate) struct Kernels {
    pub(crate) program: Arc<Program>,
    pub(crate) listing: Arc<Listing>,
    pub(crate) is_handwritten: bool,
    /// The index in the program of each kernel, under the name that launches give it.
    indices: BTreeMap<Option<String>, usize>,
}

impl Kernels {
    /// Compiles the kernels of these names, or all if there are no names.
    pub(crate) fn compile(
        code: &Code,
        names: BTreeSet<Option<&str>>,
        mut options: assembler::Options,
    ) -> Result<Self> {
        let module = assembler::Module::parse(&code.source)?;
        for &name in &names {
            options.kernels.push(module.find_kernel(name)?.to_owned());
        }
        let program = module.assemble(&options)?;
        let index = |full: &String| program.kernels.iter().position(|kernel| kernel.signature.name == *full);
        let indices = names.iter().zip(&options.kernels);
        let indices =
            indices.filter_map(|(name, full)| Some((name.map(str::to_owned), index(full)?))).collect();
        let is_handwritten = isa::text::is_machine_text(&code.source.text);
        Ok(Self {
            listing: Arc::new(code.listing(&program)),
            is_handwritten,
            program: Arc::new(program),
            indices,
        })
    }

    pub(crate) fn index(&self, launch: &job::Launch) -> job::Result<usize> {
        self.indices.get(&launch.kernel).copied().ok_or_else(|| launch.error("the kernel was not compiled"))
    }
}

impl<'a> Simulation<'a> {
    /// Compiles the plan's kernels and checks their arguments.
    pub fn new(plan: &'a Plan, config: Config, options: Options) -> Result<Self> {
        let (job, target) = (&plan.job, config.target());
        let helper_code = plan.helper_code(&target)?;
        let compile = |code: &Code, own_source: bool, options: assembler::Options| {
            let is_apart = |launch: &job::Launch| launch.role == Role::Helper && helper_code.is_some();
            let launches = job.launches.iter().filter(|launch| is_apart(launch) == own_source);
            Kernels::compile(code, launches.map(|launch| launch.kernel.as_deref()).collect(), options)
        };
        let (code, plain) = (plan.code(&target)?, assembler::Options::new(target));
        let Options { assembler, max_registers, passes, .. } = options;
        let kernels =
            compile(&code, false, assembler::Options { assembler, max_registers, passes, ..plain.clone() })?;
        let helpers = helper_code
            .as_ref()
            .map(|code| compile(code, true, assembler::Options { assembler, ..plain.clone() }));
        let (helpers, mut warnings) = (helpers.transpose()?, BTreeSet::new());
        let literal = (options.checks.contains(Checks::UNINIT) && !kernels.is_handwritten)
            .then(|| compile(&code, false, assembler::Options { passes: rehearsal::PASSES, ..plain }));
        let literal = literal.transpose().unwrap_or_else(|_| {
            warnings.insert(
                "registers and masks are not checked, as the built-in compiler refuses this kernel"
                    .to_owned(),
            );
            None
        });
        let mut simulation = Self { job, config, options, kernels, literal, helpers, warnings };
        for launch in &job.launches {
            let kernels = simulation.kernels_of(launch);
            let warnings =
                launch.check_arguments(&kernels.program.kernels[kernels.index(launch)?].signature)?;
            simulation.warnings.extend(warnings);
        }
        let is_timed = !simulation.options.functional && job.timed_launches().next().is_some();
        if !is_timed && !job.bounds.is_empty() {
            simulation
                .warnings
                .insert("nothing is timed, so the bounds on counters are not checked".to_owned());
        }
        Ok(simulation)
    }

    /// What is legal but looks like a mistake.
    pub fn warnings(&self) -> impl Iterator<Item = &str> {
        self.warnings.iter().map(String::as_str)
    }

    /// Runs the job on a fresh GPU. `probe` watches every launch but the helpers.
    pub fn run(&self, probe: &mut dyn Probe) -> Result<Report> {
        Ok(self.run_and_sample(probe, &[])?.0)
    }

    /// Runs the job, and takes from its buffers the elements that `others` hold of another run's.
    pub(crate) fn run_and_sample(
        &self,
        probe: &mut dyn Probe,
        others: &[job::Sample],
    ) -> Result<(Report, Vec<Option<job::Sample>>)> {
        self.options.save.iter().try_for_each(|folder| Outputs::check_folder(folder))?;
        let mut device = SimulatedGpu::new(self, probe)?;
        let (mut outputs, mut samples) = (Outputs::default(), Vec::new());
        let checks = Session::upload(self.job, &mut device).and_then(|mut session| {
            session.launch_all()?;
            for other in others {
                samples.push(session.sample_like(other)?);
            }
            let checks = session.check()?;
            if let Some(folder) =
                self.options.save.as_ref().filter(|_| checks.iter().all(|check| check.passed))
            {
                session.save(folder, &mut outputs)?;
            }
            Ok(checks)
        });
        let mut report = device.into_report();
        match checks {
            Ok(checks) => report.checks = checks,
            Err(Stop::Fault(fault)) => report.fault = Some(*fault),
            Err(Stop::Refused(error)) => return Err(error.into()),
        }
        self.rehearse(&mut report)?;
        if report.fault.is_none() && report.cycles().is_some() && !self.job.bounds.is_empty() {
            let figures = crate::sweep::figures(&report)?;
            let results = self.job.bounds.iter().map(|bound| bound.check(&self.job.parameters, &figures));
            report.bounds = results.collect::<job::Result<_>>()?;
        }
        if report.passed() {
            outputs.commit()?;
        }
        Ok((report, samples))
    }

    pub(crate) fn is_timed(&self, launch: &job::Launch) -> bool {
        !self.options.functional && launch.role == Role::Timed
    }

    pub(crate) fn checker(&self) -> Checker {
        let checker = Checker::new(self.options.checks);
        if self.kernels.is_handwritten { checker.for_handwritten_code() } else { checker }
    }

    /// Whether a buffer counts as unwritten at first. A helper is not checked, and is taken to fill what it is given.
    pub(crate) fn starts_unwritten(&self, name: &str) -> bool {
        let helpers = self.job.launches.iter().filter(|launch| launch.role == Role::Helper);
        let is_it = |argument: &Argument| {
            self.job.reached_by(argument).is_some_and(|id| self.job.buffers[id.0].name == name)
        };
        self.job.buffers.iter().any(|buffer| buffer.name == name && buffer.is_uninitialised())
            && !helpers.flat_map(|launch| &launch.arguments).any(is_it)
    }

    fn kernels_of(&self, launch: &job::Launch) -> &Kernels {
        self.helpers.as_ref().filter(|_| launch.role == Role::Helper).unwrap_or(&self.kernels)
    }
}
