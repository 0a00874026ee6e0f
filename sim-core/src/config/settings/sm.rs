//! The settings of an SM as a whole, and of its instruction and constant caches.

use super::{
    BranchConfig, CopiesConfig, L1Config, LoadStoreConfig, PipesConfig, RegisterFileConfig,
    SharedMemoryConfig, TensorConfig,
};
use crate::config::schema::settings;

settings! {
    /// One SM.
    pub struct SmConfig {
        /// Sub-cores, each of which issues one warp instruction a cycle.
        sub_cores: u32 = 1..=16,
        /// The most warps resident at once. A sub-core holds at most 64.
        max_warps: u32 = 1..=1024,
        /// The most blocks resident at once.
        max_blocks: u32 = 1..=1024,
        /// Block barriers, shared among the resident blocks.
        barriers: u32 = 1..=16_384,
        /// Which ready warp issues: "loose_round_robin", "greedy_then_oldest",
        /// "greedy_then_youngest" or "two_level".
        scheduler: String,
        /// The size of the "two_level" scheduler's active set, for each sub-core.
        active_warps: u32 = 1..=64,
        /// Each warp's counters for results of variable latency. Results that share one are waited for together.
        dependence_counters: u32 = 2..=8,
        /// The least cycles from one instruction of a warp to its next, in code that was compiled for a debugger.
        debug_stall_cycles: u32 = 1..=10_000,
        /// Branches and divergence.
        branch: BranchConfig,
        /// The register file.
        register_file: RegisterFileConfig,
        /// The execution pipes of each sub-core.
        pipes: PipesConfig,
        /// The tensor core of each sub-core. Its rates are in multiply-adds a cycle, and 0 for a type that it lacks.
        tensor: TensorConfig,
        /// The instruction caches.
        instruction_cache: InstructionCacheConfig,
        /// The constant cache.
        constant_cache: ConstantCacheConfig,
        /// The load-store unit.
        load_store: LoadStoreConfig,
        /// Asynchronous copies and mbarriers, from compute capability 8.0, and the unit for bulk copies, from 9.0.
        copies: CopiesConfig,
        /// Shared memory.
        shared_memory: SharedMemoryConfig,
        /// The L1 data cache.
        l1: L1Config,
    }

    /// The instruction caches. Their lines hold 8 instructions.
    pub struct InstructionCacheConfig {
        /// The SM's own.
        size_kib: u32 = 1..=16_384,
        /// The one behind it, which a group of SMs shares, and which holds constants too.
        shared_kib: u32 = 1..=16_384,
        /// How much of a kernel's code the launch puts in the shared one.
        preloaded_kib: u32 = 0..=16_384,
        /// Cycles that a miss takes when the shared one has the line.
        miss_latency_cycles: u32 = 0..=100_000,
        /// Lines fetched ahead of the one in use.
        prefetch_lines: u32 = 0..=64,
    }

    /// The constant cache.
    pub struct ConstantCacheConfig {
        /// Its size.
        size_bytes: u32 = 64..=1_048_576,
        /// The size of a line.
        line_bytes: u32 = 4..=4096,
        /// Cycles that a miss adds when the shared instruction cache has the line.
        miss_latency_cycles: u32 = 0..=100_000,
        /// What that cache fetches when it does not.
        fetch_bytes: u32 = 4..=65_536,
        /// How much of each bank the launch puts there.
        preloaded_kib: u32 = 0..=64,
    }
}
