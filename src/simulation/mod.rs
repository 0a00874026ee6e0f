//! Runs a job on the simulated GPU.

mod device;
mod kernels;
mod options;
mod rehearsal;
mod reuse;
mod transcript;

use std::collections::BTreeSet;
use std::sync::Arc;

use job::{Argument, Job, Outputs, Role, Session};
use report::Report;
use sim_core::check::{Checker, Checks};
use sim_core::{Config, Probe};

pub(crate) use self::device::Machine;
use self::device::{SimulatedGpu, Stop};
pub(crate) use self::kernels::Kernels;
pub use self::options::Options;
pub(crate) use self::transcript::{MOST_BYTES, dropped_output};
use crate::{Code, Plan, Result};

/// A plan that has been compiled for a GPU, and whose arguments fit its kernels.
#[derive(Clone)]
pub struct Simulation {
    pub(crate) job: Arc<Job>,
    pub(crate) config: Config,
    options: Options,
    pub(crate) kernels: Kernels,
    /// The same kernels as they are written, where a check needs what a compiler may have hidden.
    literal: Option<Kernels>,
    /// The helpers' kernels, where they have a source of their own.
    helpers: Option<Kernels>,
    warnings: BTreeSet<String>,
}

impl Simulation {
    /// Checks the config, compiles the plan's kernels and checks their arguments.
    pub fn new(plan: &Plan, mut config: Config, options: Options) -> Result<Self> {
        options.policies.fill_defaults(&mut config);
        config.check()?;
        let (job, target) = (&plan.job, config.target());
        let helper_code = plan.helper_code(&target)?;
        let compile = |code: &Code, own_source: bool, options: assembler::Options| {
            let is_apart = |launch: &job::Launch| launch.role == Role::Helper && helper_code.is_some();
            let launches = job.launches.iter().filter(|launch| is_apart(launch) == own_source);
            Kernels::compile(code, launches.map(|launch| launch.kernel.as_deref()).collect(), options)
        };
        let (code, plain) = (plan.code(&target)?, assembler::Options::new(target.clone()));
        let (kernels, assembler) = (compile(&code, false, options.compiling(target))?, options.assembler);
        let helpers = helper_code
            .as_ref()
            .map(|code| compile(code, true, assembler::Options { assembler, ..plain.clone() }));
        let (helpers, mut warnings) = (helpers.transpose()?, BTreeSet::from_iter(code.staleness()));
        let literal = (options.checks.contains(Checks::UNINIT) && !kernels.is_handwritten)
            .then(|| compile(&code, false, assembler::Options { passes: rehearsal::PASSES, ..plain }));
        let literal = literal.transpose().unwrap_or_else(|_| {
            warnings.insert(
                "registers and masks are not checked, as the built-in compiler refuses this kernel"
                    .to_owned(),
            );
            None
        });
        let mut simulation =
            Self { job: Arc::new(job.clone()), config, options, kernels, literal, helpers, warnings };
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

    /// Runs the job on a fresh GPU. `probe` watches every launch but the helpers. If it breaks off, the report has what
    /// was counted until then, and does not pass.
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
        let checks = Session::upload(&self.job, &mut device).and_then(|mut session| {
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
            let figures = report::figures(&report);
            let results = self.job.bounds.iter().map(|bound| bound.check(&self.job.parameters, &figures));
            report.bounds = results.collect::<job::Result<_>>()?;
        }
        if report.passed() {
            outputs.commit()?;
        }
        Ok((report, samples))
    }

    pub(crate) fn is_timed(&self, launch: &job::Launch) -> bool {
        self.options.times(launch)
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
