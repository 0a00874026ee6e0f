//! The simulated GPU as the device of a job.

use std::sync::Arc;

use job::{Cache, Device, Role, Session};
use report::{KernelDefect, KernelFault, Report};
use sim_core::check::Checker;
use sim_core::{Address, Fault, Gpu, LaunchError, ModuleId, Probe};

use super::Simulation;
use super::transcript::Transcript;
use crate::interrupt::Interruptible;
use crate::{Error, Result};

/// Why a job ended early.
pub(super) enum Stop {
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

/// A GPU with a simulation's kernels loaded.
pub(crate) struct Machine<'a> {
    simulation: &'a Simulation,
    pub(crate) gpu: Gpu,
    pub(crate) module: ModuleId,
    helper_module: ModuleId,
}

impl<'a> Machine<'a> {
    fn new(simulation: &'a Simulation) -> Result<Self> {
        let Simulation { config, options, kernels, helpers, .. } = simulation;
        let mut gpu = options.gpu(config)?;
        let mut load = |kernels: &super::Kernels| gpu.load(Arc::clone(&kernels.program)).map_err(Error::new);
        let module = load(kernels)?;
        let helper_module = helpers.as_ref().map_or(Ok(module), load)?;
        Ok(Self { simulation, gpu, module, helper_module })
    }

    /// A machine with the job's buffers filled and nothing launched, and the address of each buffer.
    pub(crate) fn loaded(simulation: &'a Simulation) -> Result<(Self, Vec<u64>)> {
        let mut nobody = ();
        let mut device = SimulatedGpu::new(simulation, &mut nobody)?;
        match Session::upload(&simulation.job, &mut device).map(|session| session.addresses().to_vec()) {
            Ok(addresses) => Ok((device.machine, addresses)),
            Err(Stop::Refused(error)) => Err(error.into()),
            Err(Stop::Fault(fault)) => Err(Error::of_kernel(fault)),
        }
    }

    /// What to ask of the GPU for one of the job's launches.
    pub(crate) fn request(&self, launch: &job::Launch, addresses: &[u64]) -> job::Result<sim_core::Launch> {
        let module = if launch.role == Role::Helper { self.helper_module } else { self.module };
        let mut request = self.simulation.kernels_of(launch).request(
            module,
            launch,
            addresses,
            &self.simulation.options,
        )?;
        request.cold = launch.cache == Cache::Cold;
        Ok(request)
    }

    /// A fault of one of the job's launches, with what explains it.
    pub(crate) fn explained(&self, launch: &job::Launch, fault: Fault) -> job::Result<KernelFault> {
        let kernels = self.simulation.kernels_of(launch);
        let kernel = kernels.listing.kernel_names[kernels.index(launch)?].clone();
        Ok(KernelFault { fault, kernel, listing: Arc::clone(&kernels.listing) })
    }
}

pub(super) struct SimulatedGpu<'a, 'p> {
    machine: Machine<'a>,
    probe: Transcript<'p>,
    checker: Checker,
    report: Report,
}

impl<'a, 'p> SimulatedGpu<'a, 'p> {
    pub(super) fn new(simulation: &'a Simulation, probe: &'p mut dyn Probe) -> Result<Self> {
        let Simulation { job, config, options, kernels, .. } = simulation;
        let mut report = Report::new(Arc::new(config.clone()), Arc::clone(&kernels.listing));
        (report.parameters, report.checked) = (job.parameters.clone(), options.checks);
        report.launches = (options.keep_launches || !job.bounds.is_empty()).then(Vec::new);
        let checker = simulation.checker();
        Ok(Self { machine: Machine::new(simulation)?, probe: Transcript::new(probe), checker, report })
    }

    pub(super) fn into_report(mut self) -> Report {
        let mut report = self.report;
        (report.output, report.output_dropped) = (self.probe.text, self.probe.dropped);
        let defects = self.checker.take_defects(self.machine.gpu.memory()).into_iter();
        report.defects =
            defects.map(|defect| KernelDefect::new(defect, Arc::clone(&report.listing))).collect();
        report
    }
}

impl Device for SimulatedGpu<'_, '_> {
    type Error = Stop;

    fn allocate(&mut self, name: &str, bytes: u64) -> std::result::Result<u64, Stop> {
        let address = self.machine.gpu.memory_mut().allocate(&format!("`{name}`"), bytes)?;
        if self.machine.simulation.starts_unwritten(name) {
            self.checker.allocated(address, bytes);
        }
        Ok(address.0)
    }

    fn write(&mut self, address: u64, bytes: &[u8]) -> std::result::Result<(), Stop> {
        Ok(self.machine.gpu.memory_mut().write(Address(address), bytes)?)
    }

    fn fill(
        &mut self,
        address: u64,
        bytes: u64,
        next: &mut job::Filler<'_>,
    ) -> std::result::Result<(), Stop> {
        let parts = self.machine.gpu.memory_mut().bytes_to_write(Address(address), bytes as usize)?;
        Ok(parts.into_iter().try_for_each(next)?)
    }

    fn read(&mut self, address: u64, bytes: &mut [u8]) -> std::result::Result<(), Stop> {
        Ok(self.machine.gpu.memory().read(Address(address), bytes)?)
    }

    fn launch(&mut self, launch: &job::Launch, addresses: &[u64]) -> std::result::Result<(), Stop> {
        let (request, is_helper) = (self.machine.request(launch, addresses)?, launch.role == Role::Helper);
        let gpu = &mut self.machine.gpu;
        let result = if is_helper {
            gpu.run(request, &mut Interruptible)
        } else {
            let watchers: &mut dyn Probe =
                &mut (&mut self.probe as &mut dyn Probe, &mut Interruptible as &mut dyn Probe);
            gpu.run(request, &mut (&mut self.checker as &mut dyn Probe, watchers))
        };
        let fault = match result {
            Ok(_) if is_helper => return Ok(()),
            Ok(profile) => {
                self.report.record(profile);
                return Ok(());
            }
            Err(LaunchError::Fault(fault)) => fault,
            Err(LaunchError::Paused) => {
                gpu.profiles()
                    .into_iter()
                    .filter(|_| !is_helper)
                    .for_each(|profile| self.report.record(profile));
                Fault::interrupted(gpu.paths())
            }
            Err(refusal) => return Err(launch.error(refusal).into()),
        };
        Err(Stop::Fault(Box::new(self.machine.explained(launch, *fault)?)))
    }
}
