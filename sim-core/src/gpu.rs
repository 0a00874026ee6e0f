//! A simulated GPU, which takes launch after launch on the same memory.

use std::sync::Arc;

use isa::Program;
use isa::compute::Simd;

use crate::functional::Functional;
use crate::grid::Grid;
use crate::module::Module;
use crate::{
    Address, Config, ConfigError, Engine, GlobalMemory, Launch, LaunchError, ModuleId, Probe, Profile,
    WarpPath,
};

/// A launch's number. The first is 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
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
    functional: std::collections::VecDeque<Functional>,
}

impl Gpu {
    /// An idle GPU with empty memory.
    pub fn new(config: Config) -> Result<Self, ConfigError> {
        config.check()?;
        Ok(Self {
            memory: GlobalMemory::new(u64::from(config.dram.size_mib) << 20),
            config: Arc::new(config),
            modules: Vec::new(),
            simd: Simd::detect(),
            launches: 0,
            threads: 1,
            window: u64::MAX,
            functional: Default::default(),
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

    /// Sets the host threads that the timing model may use; 1 at first. Results never depend on it.
    pub fn set_threads(&mut self, threads: usize) {
        self.threads = threads.max(1);
    }

    /// Caps the cycles that units run between exchanges of messages. Results never depend on it: a short window
    /// only lets a probe pause the GPU sooner.
    pub fn set_window(&mut self, cycles: u64) {
        self.window = cycles.max(1);
    }

    /// Gives a program's variables their places and initial values.
    pub fn load(&mut self, program: impl Into<Arc<Program>>) -> Result<ModuleId, LaunchError> {
        self.modules.push(Module::load(program.into(), &mut self.memory)?);
        Ok(ModuleId(self.modules.len() - 1))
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
        loop {
            match self.advance(probe)? {
                Some(profile) if profile.launch == id => return Ok(profile),
                Some(_) => {}
                None => return Err(LaunchError::Refused("the launch was lost".to_owned())),
            }
        }
    }

    /// Starts a launch now, beside any that are in flight. [`Self::advance`] runs them.
    pub fn submit(&mut self, launch: Launch) -> Result<LaunchId, LaunchError> {
        let unknown = || LaunchError::Refused("the launch's program was loaded on another GPU".to_owned());
        let module = self.modules.get(launch.module.0).ok_or_else(unknown)?;
        let id = LaunchId(self.launches + 1);
        let grid = Grid::new(id, launch, module, &self.config, &mut self.memory, self.simd)?;
        self.launches += 1;
        match grid.launch.engine {
            Engine::Functional => self.functional.push_back(Functional::new(grid)),
            Engine::Timed => {
                return Err(LaunchError::Refused("the timing model is not built yet".to_owned()));
            }
        }
        Ok(id)
    }

    /// Runs until a launch ends, and gives its profile; or nothing if none is in flight.
    pub fn advance(&mut self, probe: &mut dyn Probe) -> Result<Option<Profile>, LaunchError> {
        let Some(mut engine) = self.functional.pop_front() else { return Ok(None) };
        if engine.advance(&mut self.memory, probe)?.is_break() {
            self.functional.push_front(engine);
            return Err(LaunchError::Paused);
        }
        self.memory.free(engine.grid.launch_bank)?;
        Ok(Some(engine.profile()))
    }

    /// Where every warp in flight is, and what it waits for.
    pub fn paths(&self) -> Vec<WarpPath> {
        self.functional.iter().flat_map(Functional::paths).collect()
    }
}
