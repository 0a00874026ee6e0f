//! What a launch did.

use std::sync::Arc;

use isa::{Dim3, Kernel, Op, Program};

use crate::launch::grid::Grid;
use crate::observe::counters::{DramCounters, InstructionCounters, L2Counters, SmCounters, sum};
use crate::policy::PolicyCounters;
use crate::{BlockDemand, Config, Cycle, Cycles, LaunchId, Occupancy};

/// What a launch did.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Profile {
    /// Which launch.
    pub launch: LaunchId,
    /// The GPU that ran it.
    pub config: Arc<Config>,
    /// The program that holds the kernel.
    #[doc(hidden)]
    pub program: Arc<Program>,
    /// An index into the program's kernels.
    #[doc(hidden)]
    pub kernel_index: usize,
    /// Blocks in the grid.
    pub grid: Dim3,
    /// Threads in a block.
    pub block: Dim3,
    /// Blocks in a cluster, if it had clusters.
    pub cluster: Option<Dim3>,
    /// What a block asked of an SM.
    #[doc(hidden)]
    pub demand: BlockDemand,
    /// How many blocks fit an SM.
    #[doc(hidden)]
    pub occupancy: Occupancy,
    /// The counters of each of the kernel's instructions.
    pub instructions: Vec<InstructionCounters>,
    /// Absent when the functional engine ran it.
    pub timing: Option<Timing>,
}

/// What only the timing model knows of a launch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Timing {
    /// When the launch was made.
    pub start: Cycle,
    /// From then until its last write was done: Nsight Compute's `gpc__cycles_elapsed.max`.
    pub cycles: Cycles,
    /// The part of `cycles` that is the launch's fixed cost.
    pub launch_cycles: Cycles,
    /// For each SM, the cycles in which it held a block of the launch.
    pub active_cycles: Vec<Cycles>,
    /// Each block's place and time, by its number in the grid.
    pub blocks: Vec<BlockSpan>,
    /// The SMs' counters.
    pub sm: SmCounters,
    /// The L2's counters while the launch ran, which include those of launches that ran beside it.
    pub l2: L2Counters,
    /// Likewise the DRAM's.
    pub dram: DramCounters,
    /// Likewise those of registered policies.
    pub policy: PolicyCounters,
}

/// Where and when a block ran. Times are counted from the launch's start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct BlockSpan {
    /// Its SM.
    pub sm: u32,
    /// When it reached the SM.
    pub start: Cycles,
    /// When its last warp left.
    pub end: Cycles,
}

impl Profile {
    pub(crate) fn new(grid: &Grid, instructions: Vec<InstructionCounters>, timing: Option<Timing>) -> Self {
        Self {
            launch: grid.id,
            config: Arc::clone(&grid.config),
            program: Arc::clone(&grid.program),
            kernel_index: grid.launch.kernel,
            grid: grid.launch.grid,
            block: grid.launch.block,
            cluster: grid.clusters.is_explicit.then_some(grid.clusters.size),
            demand: grid.launch.demand(grid.kernel()),
            occupancy: grid.occupancy.clone(),
            instructions,
            timing,
        }
    }

    /// The kernel that ran.
    #[doc(hidden)]
    pub fn kernel(&self) -> &Kernel {
        &self.program.kernels[self.kernel_index]
    }

    /// The blocks that the GPU holds at once.
    pub fn wave(&self) -> u64 {
        self.occupancy.wave(&self.config, self.cluster.map_or(1, |size| size.count() as u32))
    }

    /// The counters of all its instructions together.
    pub fn total(&self) -> InstructionCounters {
        sum(&self.instructions)
    }

    /// The counters of its branches together.
    pub fn branches(&self) -> InstructionCounters {
        let is_branch = |op| matches!(op, Op::Branch(_) | Op::BranchIndirect(_) | Op::BranchIfDiverged);
        let counted = self.kernel().code.iter().zip(&self.instructions);
        sum(counted.filter(|(instruction, _)| is_branch(instruction.op)).map(|(_, counters)| counters))
    }

    /// Each matrix product in its code, and how many warps did it.
    #[doc(hidden)]
    pub fn tensor_work(&self) -> impl Iterator<Item = (isa::matrix::Product, u64)> + Clone {
        self.kernel().code.iter().zip(&self.instructions).filter_map(|(instruction, counters)| {
            let Op::Matrix(op) = instruction.op else { return None };
            Some((op.product()?, counters.enabled_lanes.div_ceil(isa::WARP_SIZE as u64)))
        })
    }

    /// The launch's time, fixed cost included.
    pub fn microseconds(&self) -> Option<f64> {
        self.timing.as_ref().map(|timing| self.config.microseconds(timing.cycles.0 as f64))
    }
}
