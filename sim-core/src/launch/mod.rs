//! A request to run a kernel, and the checks that it must pass.
//!
//! Its kernel comes from a loaded `module`, and `occupancy` says how many of its blocks fit an SM. A request that
//! passes becomes a `grid`, which is what the engines run.

pub(crate) mod grid;
pub(crate) mod module;
pub(crate) mod occupancy;

use isa::{Dim3, Kernel};

use crate::execute::cluster::Clusters;
use crate::{BlockDemand, Config, Cycles, Fault, Limiter, MemoryError, ModuleId, Occupancy};

/// The largest grid, as on every card since Kepler.
const MAX_GRID: Dim3 = Dim3 { x: (1 << 31) - 1, y: 65_535, z: 65_535 };
const MAX_BLOCK_Z: u32 = 64;
const MAX_STACK_BYTES: u32 = 512 * 1024;

/// Which engine runs a launch. Both give the same results.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Engine {
    /// Cycle by cycle.
    #[default]
    Timed,
    /// Results only.
    Functional,
}

/// A request to run a kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Launch {
    /// The program that holds the kernel.
    pub module: ModuleId,
    /// An index into the program's kernels.
    pub kernel: usize,
    /// Blocks in the grid.
    pub grid: Dim3,
    /// Threads in a block.
    pub block: Dim3,
    /// Blocks in a cluster. A kernel that requires a size needs none here.
    pub cluster: Option<Dim3>,
    /// Dynamic shared memory.
    pub shared_bytes: u32,
    /// The arguments, each at its parameter's offset.
    pub arguments: Vec<u8>,
    /// Which engine runs it.
    pub engine: Engine,
    /// Whether L2 is emptied first, as a profiler does. L1 always is.
    pub cold: bool,
    /// The most cycles that it may take or, in the functional engine, instructions that one warp may execute.
    pub max_cycles: Option<u64>,
    /// Among launches in flight, those of a higher priority dispatch their blocks first.
    pub priority: i32,
    /// The part of `launch.overhead_cycles` that was spent while the launch waited in a stream.
    pub hidden_cycles: u32,
    /// Whether its blocks may wait for each other at a grid barrier. The GPU must hold them all at once.
    pub cooperative: bool,
    /// A thread's stack for recursion and `alloca`, in place of the config's `launch.stack_bytes`.
    pub stack_bytes: Option<u32>,
}

/// Why a launch did not finish.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum LaunchError {
    /// The request is at fault, and nothing ran.
    #[error("{0}")]
    Refused(String),
    /// There is no room for what the launch or its program needs.
    #[error(transparent)]
    Memory(#[from] MemoryError),
    /// The kernel is at fault. Every launch in flight is abandoned.
    #[error(transparent)]
    Fault(#[from] Box<Fault>),
    /// A probe paused the GPU; [`Gpu::advance`](crate::Gpu::advance) goes on.
    #[error("the simulation was paused")]
    Paused,
}

impl Launch {
    /// A timed launch on a cold GPU, with no dynamic shared memory and no limit.
    pub fn new(module: ModuleId, kernel: usize, grid: Dim3, block: Dim3, arguments: Vec<u8>) -> Self {
        let engine = Engine::Timed;
        Self {
            module,
            kernel,
            grid,
            block,
            cluster: None,
            shared_bytes: 0,
            arguments,
            engine,
            cold: true,
            max_cycles: None,
            priority: 0,
            hidden_cycles: 0,
            cooperative: false,
            stack_bytes: None,
        }
    }

    /// The occupancy that the launch will have, or why it cannot run.
    pub fn check(&self, kernel: &Kernel, config: &Config) -> Result<Occupancy, String> {
        self.check_shape(kernel, config)?;
        crate::execute::copies::check_support(kernel, config)?;
        config.check_tensor_cores(kernel)?;
        let (name, shared) = (&kernel.signature.name, &config.sm.shared_memory);
        let (given, wanted) = (self.arguments.len(), kernel.signature.parameter_bytes());
        if given != wanted as usize {
            return Err(format!("`{name}` takes {wanted} bytes of arguments, but was given {given}"));
        }
        if kernel.shared_bytes > shared.max_static_kib * 1024 {
            return Err(format!(
                "`{name}` declares {} bytes of static shared memory, but {} allows {} KiB; only dynamic shared \
                 memory can be larger",
                kernel.shared_bytes, config.name, shared.max_static_kib
            ));
        }
        let bytes = kernel.stack_bytes.max(self.stack_bytes.unwrap_or(0));
        if bytes > MAX_STACK_BYTES {
            return Err(format!(
                "`{name}` needs {bytes} bytes of local memory a thread; the limit is {MAX_STACK_BYTES}"
            ));
        }
        if !config.sm.register_file.resizable && crate::execute::register_pool::is_used_by(kernel) {
            return Err(format!(
                "`{name}` has `setmaxnreg`, but the warps of {} cannot exchange registers (`sm.register_file.resizable`)",
                config.name
            ));
        }
        let (clusters, demand) = (Clusters::of(self, kernel, config)?, self.demand(kernel));
        let occupancy = Occupancy::of(config, demand);
        if occupancy.blocks_per_sm == 0 {
            let shortage = shortage(config, demand, &occupancy);
            return Err(format!("`{name}` does not fit an SM of {}: {shortage}", config.name));
        }
        let (blocks, room) = (self.blocks(kernel).count(), occupancy.wave(config, clusters.blocks()));
        if self.cooperative && blocks > room {
            return Err(format!(
                "a cooperative launch of `{name}` has {blocks} blocks, but {} holds {room} of them at once",
                config.name
            ));
        }
        Ok(occupancy)
    }

    /// The fixed cost that it has left to pay.
    pub(crate) fn overhead(&self, config: &Config) -> Cycles {
        config.launch.overhead_cycles.saturating_sub(self.hidden_cycles).into()
    }

    /// The part of that which comes after the last block.
    pub(crate) fn final_fence(&self, config: &Config) -> Cycles {
        self.overhead(config).min(config.launch.final_fence_cycles.into())
    }

    pub(crate) fn demand(&self, kernel: &Kernel) -> BlockDemand {
        BlockDemand {
            threads: self.block.count() as u32,
            registers_per_thread: kernel.registers,
            shared_bytes: kernel.shared_bytes.saturating_add(self.shared_bytes),
            barriers: kernel.barriers,
        }
    }

    fn check_shape(&self, kernel: &Kernel, config: &Config) -> Result<(), String> {
        let (grid, block, threads) = (self.blocks(kernel), self.block, self.block.count());
        let (signature, most) = (&kernel.signature, config.launch.max_threads_per_block);
        let name = &signature.name;
        Err(if grid.count() == 0 || threads == 0 {
            format!("the grid {grid} and the block {block} must be at least 1 in every direction")
        } else if threads > most.into() {
            format!("a block of {block} has {threads} threads, but the limit is {most}")
        } else if block.z > MAX_BLOCK_Z {
            format!("a block of {block} is more than {MAX_BLOCK_Z} threads deep in z")
        } else if grid.x > MAX_GRID.x || grid.y > MAX_GRID.y || grid.z > MAX_GRID.z {
            format!("a grid of {grid} is larger than the limit of {MAX_GRID}")
        } else if let Some(most) = signature.max_threads.filter(|&most| threads > most.into()) {
            format!("a block of {block} has {threads} threads, but `{name}` allows {most} (.maxntid)")
        } else if let Some(required) = signature.required_block.filter(|&required| required != block) {
            format!("`{name}` requires a block of {required} (.reqntid), not {block}")
        } else {
            return Ok(());
        })
    }
}

/// Says what a block needs more of than an SM has.
fn shortage(config: &Config, block: BlockDemand, occupancy: &Occupancy) -> String {
    let (sm, file) = (&config.sm, &config.sm.register_file);
    match occupancy.limiter {
        Limiter::Registers => format!(
            "a block of {} threads with {} registers each needs {} registers, and an SM has {}, at most {} a thread; \
             try a smaller block or --max-registers",
            block.threads,
            block.registers_per_thread,
            occupancy.registers_per_warp * occupancy.warps_per_block.next_multiple_of(sm.sub_cores),
            file.registers,
            file.max_per_thread,
        ),
        Limiter::SharedMemory => format!(
            "a block needs {} bytes of shared memory, and the limit is {}",
            block.shared_bytes,
            sm.shared_memory.bytes_per_block()
        ),
        Limiter::Barriers => {
            format!("a block needs {} barriers, and an SM has {}", block.barriers, sm.barriers)
        }
        Limiter::Warps | Limiter::Blocks => {
            format!("a block has {} warps, and an SM holds {}", occupancy.warps_per_block, sm.max_warps)
        }
    }
}
