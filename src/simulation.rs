//! Runs a job on the simulated GPU.

mod reuse;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use isa::Program;
use job::{Cache, Device, Job, Outputs, Role, Session};
use report::{KernelFault, Listing, Report};
use sim_core::{Address, Config, Engine, Gpu, LaunchError, ModuleId, Probe};

use crate::transcript::Transcript;
use crate::{Code, Error, Plan, Result};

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
        }
    }
}

/// A plan that has been compiled for a GPU, and whose arguments fit its kernels.
#[derive(Clone)]
pub struct Simulation<'a> {
    job: &'a Job,
    config: Config,
    options: Options,
    kernels: Kernels,
    /// The helpers' kernels, where they have a source of their own.
    helpers: Option<Kernels>,
    warnings: BTreeSet<String>,
}

/// The compiled kernels of one source.
#[derive(Clone)]
pub(crate) struct Kernels {
    pub(crate) program: Arc<Program>,
    pub(crate) listing: Arc<Listing>,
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
        Ok(Self { listing: Arc::new(code.listing(&program)), program: Arc::new(program), indices })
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
        let compile = |code: &Code, own_source: bool, max_registers| {
            let is_apart = |launch: &job::Launch| launch.role == Role::Helper && helper_code.is_some();
            let launches = job.launches.iter().filter(|launch| is_apart(launch) == own_source);
            let options = assembler::Options {
                max_registers,
                assembler: options.assembler,
                ..assembler::Options::new(target.clone())
            };
            Kernels::compile(code, launches.map(|launch| launch.kernel.as_deref()).collect(), options)
        };
        let kernels = compile(&plan.code(&target)?, false, options.max_registers)?;
        let helpers = helper_code.as_ref().map(|code| compile(code, true, None)).transpose()?;
        let mut simulation = Self { job, config, options, kernels, helpers, warnings: BTreeSet::new() };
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
        let mut report = device.report;
        (report.output, report.output_dropped) = (device.probe.text, device.probe.dropped);
        match checks {
            Ok(checks) => report.checks = checks,
            Err(Stop::Fault(fault)) => report.fault = Some(*fault),
            Err(Stop::Refused(error)) => return Err(error.into()),
        }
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

    fn kernels_of(&self, launch: &job::Launch) -> &Kernels {
        self.helpers.as_ref().filter(|_| launch.role == Role::Helper).unwrap_or(&self.kernels)
    }
}

/// Why a job ended early.
enum Stop {
    Refused(job::Error),
    Fault(Box<KernelFault>),
}

impl From<job::Error> for Stop {
    fn from(error: job::Error) -> Self {
        Self::Refused(error)
    }
}

impl From<sim_core::MemoryError> for Stop {
    fn from(error: sim_core::MemoryError) -> Self {
        job::Error::new(error).into()
    }
}

struct SimulatedGpu<'a> {
    simulation: &'a Simulation<'a>,
    gpu: Gpu,
    module: ModuleId,
    helper_module: ModuleId,
    probe: Transcript<'a>,
    report: Report,
}

impl<'a> SimulatedGpu<'a> {
    fn new(simulation: &'a Simulation, probe: &'a mut dyn Probe) -> Result<Self> {
        let Simulation { job, config, options, kernels, helpers, .. } = simulation;
        let mut gpu = Gpu::new(config.clone()).map_err(Error::new)?;
        gpu.set_threads(options.threads);
        if let Some(cycles) = options.window {
            gpu.set_window(cycles);
        }
        let mut load = |kernels: &Kernels| gpu.load(Arc::clone(&kernels.program)).map_err(Error::new);
        let module = load(kernels)?;
        let helper_module = helpers.as_ref().map_or(Ok(module), load)?;
        let mut report = Report::new(Arc::new(config.clone()), Arc::clone(&kernels.listing));
        report.parameters = job.parameters.clone();
        report.launches = (options.keep_launches || !job.bounds.is_empty()).then(Vec::new);
        Ok(Self { simulation, gpu, module, helper_module, probe: Transcript::new(probe), report })
    }
}

impl Device for SimulatedGpu<'_> {
    type Error = Stop;

    fn allocate(&mut self, name: &str, bytes: u64) -> std::result::Result<u64, Stop> {
        Ok(self.gpu.memory_mut().allocate(&format!("`{name}`"), bytes)?.0)
    }

    fn write(&mut self, address: u64, bytes: &[u8]) -> std::result::Result<(), Stop> {
        Ok(self.gpu.memory_mut().write(Address(address), bytes)?)
    }

    fn read(&mut self, address: u64, bytes: &mut [u8]) -> std::result::Result<(), Stop> {
        Ok(self.gpu.memory().read(Address(address), bytes)?)
    }

    fn launch(&mut self, launch: &job::Launch, addresses: &[u64]) -> std::result::Result<(), Stop> {
        let (kernels, options) = (self.simulation.kernels_of(launch), &self.simulation.options);
        let (index, is_helper) = (kernels.index(launch)?, launch.role == Role::Helper);
        let arguments = launch.parameter_bytes(&kernels.program.kernels[index].signature, addresses)?;
        let module = if is_helper { self.helper_module } else { self.module };
        let mut request = sim_core::Launch::new(module, index, launch.grid, launch.block, arguments);
        request.shared_bytes = launch.shared_bytes;
        request.cold = launch.cache == Cache::Cold;
        request.max_cycles = options.max_cycles.filter(|_| !is_helper);
        if options.functional || launch.role != Role::Timed {
            request.engine = Engine::Functional;
        }
        let result =
            if is_helper { self.gpu.run(request, &mut ()) } else { self.gpu.run(request, &mut self.probe) };
        match result {
            Ok(_) if is_helper => {}
            Ok(profile) => self.report.record(profile),
            Err(LaunchError::Fault(fault)) => {
                let (kernel, listing) =
                    (kernels.listing.kernel_names[index].clone(), Arc::clone(&kernels.listing));
                return Err(Stop::Fault(Box::new(KernelFault { fault: *fault, kernel, listing })));
            }
            Err(refusal) => return Err(launch.error(refusal).into()),
        }
        Ok(())
    }
}
