//! A run of the job that can be brought to any later moment. Runs repeat, so a new one reaches any earlier moment.

use job::Role;
use report::KernelFault;
use sim_core::{Cycle, LaunchError, Probe};

use crate::simulation::Machine;
use crate::{Result, Simulation};

/// The start of a cycle in one of the job's launches. Without timing, a cycle is one instruction of any warp.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Moment {
    pub launch: usize,
    pub cycle: Cycle,
}

pub(super) struct Replay<'a> {
    simulation: &'a Simulation,
    pub machine: Machine<'a>,
    /// Of each of the job's buffers.
    pub addresses: Vec<u64>,
    /// Its launch is in flight or next; its cycle is the last that was asked for.
    pub now: Moment,
    is_in_flight: bool,
    /// What ended the run early.
    pub fault: Option<KernelFault>,
}

impl<'a> Replay<'a> {
    pub(super) fn new(simulation: &'a Simulation) -> Result<Self> {
        let (machine, addresses) = Machine::loaded(simulation)?;
        Ok(Self { simulation, machine, addresses, now: Moment::default(), is_in_flight: false, fault: None })
    }

    pub(super) fn is_over(&self) -> bool {
        self.fault.is_some() || self.now.launch == self.simulation.job.launches.len()
    }

    pub(super) fn run_to(&mut self, moment: Moment, probe: &mut dyn Probe) -> Result<()> {
        while !self.is_over() && self.now.launch < moment.launch {
            self.advance(None, &mut ())?;
        }
        if !self.is_over() && self.now.launch == moment.launch {
            self.advance(Some(moment.cycle), probe)?;
        }
        Ok(())
    }

    /// Runs to `cycle`, to the end of a launch, or until the probe pauses it. Helpers run whole and unseen.
    pub(super) fn advance(&mut self, cycle: Option<Cycle>, probe: &mut dyn Probe) -> Result<()> {
        let launch = &self.simulation.job.launches[self.now.launch];
        let probe = if launch.role == Role::Helper { &mut () } else { probe };
        if !std::mem::replace(&mut self.is_in_flight, true) {
            let request = self.machine.request(launch, &self.addresses)?;
            self.machine.gpu.submit(request).map_err(|refusal| launch.error(refusal))?;
            self.machine.gpu.profiles().iter().for_each(|profile| probe.launch_started(profile));
        }
        let gpu = &mut self.machine.gpu;
        let outcome = match cycle {
            Some(cycle) => gpu.advance_to(cycle, probe),
            None => gpu.advance(probe),
        };
        self.now.cycle = cycle.unwrap_or_default();
        match outcome {
            Ok(Some(profile)) => {
                probe.launch_ended(&profile);
                (self.now, self.is_in_flight) =
                    (Moment { launch: self.now.launch + 1, cycle: Cycle(0) }, false);
            }
            Ok(None) | Err(LaunchError::Paused) => {}
            Err(LaunchError::Fault(fault)) => self.fault = Some(self.machine.explained(launch, *fault)?),
            Err(refusal) => return Err(launch.error(refusal).into()),
        }
        Ok(())
    }
}
