//! Every setting of the model, a file for each unit. Cycles are SM cycles unless a setting says otherwise.

mod host;
mod load_store;
mod memory;
mod sm;
mod sub_core;

use std::collections::BTreeMap;

pub use self::host::*;
pub use self::load_store::*;
pub use self::memory::*;
pub use self::sm::*;
pub use self::sub_core::*;
use crate::config::schema::settings;

settings! {
    /// A GPU. Its other settings are reached by their dotted paths, with [`Config::set`] and [`Config::number`].
    pub struct Config {
        /// The name in reports.
        name: String,
        /// Whether the model was checked against the real card. Reports say so when it was not.
        validated: bool,
        /// Major and minor version as one number. It decides which instructions exist.
        compute_capability: u32 = 10..=999,
        /// Streaming multiprocessors (SMs).
        sm_count: u32 = 1..=4096,
        /// The SMs' clock. Cycles are SM cycles unless a setting says otherwise.
        sm_clock_mhz: f64 = 10..=100_000,
        /// How a launch reaches the SMs.
        launch: LaunchConfig => doc(hidden),
        /// One SM.
        sm: SmConfig => doc(hidden),
        /// The network between the SMs and the L2 slices.
        crossbar: CrossbarConfig => doc(hidden),
        /// Clusters of blocks, and the network between the SMs of a GPC.
        cluster: ClusterConfig => doc(hidden),
        /// The cache that all SMs share.
        l2: L2Config => doc(hidden),
        /// The card's memory.
        dram: DramConfig => doc(hidden),
        /// The CPU, its driver and the link to the card, which only whole programs meet.
        host: HostConfig => doc(hidden),
        /// Costs to leave out, to see what they add. No real GPU can.
        ideal: IdealConfig => doc(hidden),
        /// The settings of policies that a program has registered, by name. `--set policy.NAME=VALUE` changes one.
        policy: BTreeMap<String, f64> => doc(hidden),
    }

    /// Costs to leave out, to see what they add. Results stay the same.
    pub struct IdealConfig {
        /// Whether shared memory serves every access in the fewest passes, as if it had no bank conflicts.
        conflict_free_banks: bool,
        /// Whether a global load or store pays only for the lines that its data would fill if it were packed.
        coalesced_accesses: bool,
    }

    /// How a launch reaches the SMs.
    pub struct LaunchConfig {
        /// The fixed cost of a launch, as a profiler counts it.
        overhead_cycles: u32 = 0..=100_000_000,
        /// The part of that which follows the last block: a fence, behind which its last writes finish.
        final_fence_cycles: u32 = 0..=100_000,
        /// Cycles between one block's dispatch and the next, over the whole GPU.
        block_interval_cycles: f64 = 0..=100_000,
        /// Cycles from a block's dispatch to its arrival at an SM.
        dispatch_latency_cycles: u32 = 1..=100_000,
        /// Cycles between one warp's start and the next on an SM.
        warp_interval_cycles: u32 = 0..=10_000,
        /// Cycles from a warp's start until its first instruction is fetched.
        warp_start_cycles: u32 = 1..=10_000,
        /// Cycles from a warp's exit until its slot is free.
        warp_exit_cycles: u32 = 0..=10_000,
        /// Which SM gets the next block: "most_room", "round_robin" or "first_fit".
        placement: String,
        /// The most threads in a block.
        max_threads_per_block: u32 = 32..=1024,
        /// The stack that a thread gets for recursion, on top of what the compiler counts.
        stack_bytes: u32 = 0..=524_288,
    }

    /// Clusters of blocks, and the network between the SMs of a GPC.
    pub struct ClusterConfig {
        /// The most blocks in a cluster; 0 if there are no clusters.
        max_blocks: u32 = 0..=16,
        /// The SMs of each GPC, on one of which a whole cluster runs. The list is repeated or cut to fit `sm_count`.
        gpc_sms: Vec<u32> = 1..=4096,
        /// Cycles from one SM to another.
        latency_cycles: u32 = 1..=100_000,
        /// What an SM can send to the others in a cycle. A request without data counts as one sector.
        send_bytes_per_cycle: f64 = 0.1..=1_000_000,
        /// What it can receive from them.
        receive_bytes_per_cycle: f64 = 0.1..=1_000_000,
        /// Cycles from the arrival of a block's last warp at the cluster barrier until the blocks hear of it.
        barrier_latency_cycles: u32 = 1..=100_000,
    }
}
