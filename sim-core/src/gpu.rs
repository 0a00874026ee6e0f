//! A simulated GPU, which takes launch after launch on the same memory.

use std::collections::VecDeque;
use std::sync::Arc;

use isa::Program;
use isa::compute::Simd;

use crate::device_memory::address::LINE_BYTES;
use crate::dispatch::Stream;
use crate::engine::TimingEngine;
use crate::functional::Functional;
use crate::launch::grid::Grid;
use crate::launch::module::Module;
use crate::policy::Policies;
use crate::{
    Address, Config, ConfigError, Cycle, Cycles, Engine, Fault, FaultKind, GlobalMemory, Launch, LaunchError,
    Line, ModuleId, Probe, Profile, ResidentWarp, WarpPath,
};

/// A launch's number. The first is 1, and set-up and reference launches count too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct LaunchId(pub u64);

/// A simulated GPU.
pub struct Gpu {
    config: Arc<Config>,
    memory: GlobalMemory,
    modules: Vec<Module>,
    simd: Simd,
    launches: u64,
    threads: usize,
    window: u64,
    /// Functional launches in flight. They take no simulated time, so they go before the timed ones.
    functional: VecDeque<Functional>,
    timed: Option<TimingEngine>,
    policies: Policies,
}

impl Gpu {
    /// An idle GPU with empty memory.
    pub fn new(config: Config) -> Result<Self, ConfigError> {
        Self::with_policies(config, Policies::default())
    }

    /// A GPU whose config may name policies of your own.
    pub fn with_policies(config: Config, policies: Policies) -> Result<Self, ConfigError> {
        config.check()?;
        policies.check(&config)?;
        Ok(Self {
            memory: GlobalMemory::new(u64::from(config.dram.size_mib) << 20),
            config: Arc::new(config),
            modules: Vec::new(),
            simd: Simd::detect(),
            launches: 0,
            threads: 1,
            window: u64::MAX,
            functional: VecDeque::new(),
            timed: None,
            policies,
        })
    }

    /// Its description.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// Its memory.
    pub fn memory(&self) -> &GlobalMemory {
        &self.memory
    }

    /// Its memory, to allocate and fill. Host copies take no simulated time and leave the caches as they are.
    pub fn memory_mut(&mut self) -> &mut GlobalMemory {
        &mut self.memory
    }

    /// Leaves the lines of a buffer's bytes in L2, as a copy from the host does. It takes no time and counts nothing.
    pub fn warm_l2(&mut self, address: Address, bytes: u64) -> Result<(), LaunchError> {
        // Earlier lines would only be evicted by the later ones.
        let (end, kept) = (address.offset(bytes), bytes.min(u64::from(self.config.l2.size_kib) << 10));
        let lines = Line::holding(Address(end.0.wrapping_sub(kept))).0
            ..Line::holding(end.offset(LINE_BYTES as u64 - 1)).0;
        self.timed()?.warm_l2(lines.take_while(|_| bytes > 0).map(Line));
        Ok(())
    }

    /// Sets the host threads that the timing model may use, before its first launch; 1 unless set. Results never depend on it.
    pub fn set_threads(&mut self, threads: usize) {
        self.threads = threads.clamp(1, 1024);
    }

    /// Caps the cycles that units run between exchanges of messages. Results never depend on it: a short window
    /// only lets a probe pause the GPU sooner.
    pub fn set_window(&mut self, cycles: u64) {
        self.window = cycles.max(1);
    }

    /// Gives a program's variables their places and initial values.
    pub fn load(&mut self, program: impl Into<Arc<Program>>) -> Result<ModuleId, LaunchError> {
        self.modules.push(Module::load(valid(program.into())?, None, &mut self.memory)?);
        Ok(ModuleId(self.modules.len() - 1))
    }

    /// Loads more kernels of the source that `module` came from, which share its variables.
    pub fn load_beside(
        &mut self,
        module: ModuleId,
        program: impl Into<Arc<Program>>,
    ) -> Result<ModuleId, LaunchError> {
        let program = valid(program.into())?;
        let first = self.modules.get(module.0).ok_or_else(foreign_module)?;
        let module = Module::load(program, Some(first), &mut self.memory)?;
        self.modules.push(module);
        Ok(ModuleId(self.modules.len() - 1))
    }

    /// Gives a program's variables their initial values again.
    pub fn initialise(&mut self, module: ModuleId) -> Result<(), LaunchError> {
        Ok(self.modules.get(module.0).ok_or_else(foreign_module)?.reset(&mut self.memory)?)
    }

    /// The address and size of a `.global` or `.const` variable.
    pub fn variable(&self, module: ModuleId, name: &str) -> Option<(Address, u64)> {
        let module = self.modules.get(module.0)?;
        let mut variables = module.program.variables.iter().zip(&module.variables);
        variables
            .find(|(variable, _)| variable.name == name)
            .map(|(variable, &address)| (address, variable.bytes))
    }

    /// Runs one launch to its end.
    pub fn run(&mut self, launch: Launch, probe: &mut dyn Probe) -> Result<Profile, LaunchError> {
        let id = self.submit(launch)?;
        if let Some(profile) = self.profiles().iter().find(|profile| profile.launch == id) {
            probe.launch_started(profile);
        }
        loop {
            match self.advance(probe)? {
                Some(profile) if profile.launch == id => {
                    probe.launch_ended(&profile);
                    return Ok(profile);
                }
                Some(_) => {}
                None => return Err(LaunchError::Refused("the launch was lost".to_owned())),
            }
        }
    }

    /// Starts a launch now, beside any that are in flight. [`Self::advance`] runs them.
    pub fn submit(&mut self, launch: Launch) -> Result<LaunchId, LaunchError> {
        let module = self.modules.get(launch.module.0).ok_or_else(foreign_module)?;
        let stream = self.timed.as_ref().map_or(Some(Stream(0)), TimingEngine::free_stream);
        if stream.is_none() {
            return Err(LaunchError::Refused("at most 256 launches can be in flight at once".to_owned()));
        }
        let id = LaunchId(self.launches + 1);
        let grid = Grid::new(id, launch, module, &self.config, &mut self.memory, self.simd)?;
        self.launches += 1;
        match (grid.launch.engine, stream) {
            (Engine::Timed, Some(stream)) => self.timed()?.submit(stream, grid),
            _ => self.functional.push_back(Functional::new(grid)),
        }
        Ok(id)
    }

    /// The timing engine, which is built when first needed.
    fn timed(&mut self) -> Result<&mut TimingEngine, LaunchError> {
        let engine = match self.timed.take() {
            Some(engine) => engine,
            None => TimingEngine::new(&self.config, &self.policies, self.threads)
                .map_err(|error| LaunchError::Refused(error.message))?,
        };
        Ok(self.timed.insert(engine))
    }

    /// Runs until a launch ends, and gives its profile; or nothing if none is in flight.
    pub fn advance(&mut self, probe: &mut dyn Probe) -> Result<Option<Profile>, LaunchError> {
        self.advance_until(None, probe)
    }

    /// Runs the launch in flight up to `time`, as [`Event::cycle`](crate::Event::cycle) counts it: all before has
    /// issued, and nothing since. What follows is the same as if it had not stopped. Gives its profile if it ends first.
    pub fn advance_to(&mut self, time: Cycle, probe: &mut dyn Probe) -> Result<Option<Profile>, LaunchError> {
        let Some(engine) = self.functional.front_mut() else {
            return self
                .advance_until(Some(time + self.config.crossbar.request_latency_cycles.into()), probe);
        };
        engine.stop = time;
        let outcome = self.advance(probe);
        self.functional.iter_mut().for_each(|engine| engine.stop = Cycle::NEVER);
        outcome.or_else(|error| if error == LaunchError::Paused { Ok(None) } else { Err(error) })
    }

    /// As [`Self::advance`], but gives nothing once the time is `stop`, which is when the next timed launch then
    /// starts. An idle GPU passes the time too, and writes back what L2 wants to.
    pub fn advance_until(
        &mut self,
        stop: Option<Cycle>,
        probe: &mut dyn Probe,
    ) -> Result<Option<Profile>, LaunchError> {
        let mut outcome = self.run_engine(stop, probe);
        if let Ok(Some((_, launch_bank))) = outcome
            && let Some(pointer) = self.memory.heap.take_bad_free()
        {
            self.memory.free(launch_bank)?;
            outcome = Err(Box::new(Fault { kind: FaultKind::Free(pointer), place: None }).into());
        }
        if matches!(outcome, Err(LaunchError::Fault(_))) {
            let (functional, timed) = (std::mem::take(&mut self.functional), self.timed.take());
            let grids = functional
                .iter()
                .map(|engine| &engine.grid)
                .chain(timed.iter().flat_map(TimingEngine::grids));
            grids.into_iter().try_for_each(|grid| self.memory.free(grid.launch_bank))?;
        }
        let Some((profile, launch_bank)) = outcome? else { return Ok(None) };
        self.memory.free(launch_bank)?;
        Ok(Some(profile))
    }

    fn run_engine(
        &mut self,
        stop: Option<Cycle>,
        probe: &mut dyn Probe,
    ) -> Result<Option<(Profile, Address)>, LaunchError> {
        if let Some(engine) = self.functional.front_mut() {
            if engine.advance(&mut self.memory, probe)?.is_break() {
                return Err(LaunchError::Paused);
            }
            return Ok(self.functional.pop_front().map(|engine| (engine.profile(), engine.grid.launch_bank)));
        }
        if stop.is_some() && self.timed.is_none() {
            self.timed()?;
        }
        match self.timed.as_mut().filter(|engine| stop.is_some() || engine.grids().next().is_some()) {
            Some(engine) => engine.advance(&self.memory, probe, Cycles(self.window), stop),
            None => Ok(None),
        }
    }

    /// What each launch in flight has done so far.
    pub fn profiles(&mut self) -> Vec<Profile> {
        let timed = self.timed.iter_mut().flat_map(TimingEngine::profiles);
        self.functional.iter().map(Functional::profile).chain(timed).collect()
    }

    /// Where every warp in flight is, and what it waits for.
    pub fn paths(&self) -> Vec<WarpPath> {
        self.warps().flat_map(|warp| warp.paths()).collect()
    }

    /// The warps of the blocks that are running.
    pub fn warps(&self) -> impl Iterator<Item = ResidentWarp<'_>> {
        self.functional
            .iter()
            .flat_map(Functional::warps)
            .chain(self.timed.iter().flat_map(TimingEngine::warps))
    }
}

fn valid(program: Arc<Program>) -> Result<Arc<Program>, LaunchError> {
    program.validate().map_err(|why| LaunchError::Refused(format!("the program is not valid: {why}")))?;
    Ok(program)
}

fn foreign_module() -> LaunchError {
    LaunchError::Refused("the launch's program was loaded on another GPU".to_owned())
}
