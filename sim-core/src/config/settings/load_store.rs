//! The settings of an SM's way to memory: the load-store unit, copies, shared memory and L1.

use super::PipeConfig;
use crate::config::schema::settings;

settings! {
    /// The load-store unit.
    pub struct LoadStoreConfig {
        /// Shared-memory, shuffle and special-function instructions that a sub-core can have
        /// waiting for their unit.
        queue_entries: u32 = 1..=64,
        /// Global and local instructions that a sub-core can have waiting for L1.
        global_queue_entries: u32 = 1..=1024,
        /// Cycles from the start of a queued instruction until its operands' registers can be written again.
        operand_hold_cycles: u32 = 0..=1000,
        /// Cycles that each pass of the data banks after the first adds to an access's latency.
        pass_latency_cycles: u32 = 1..=1000,
        /// Cycles for which each register or pass of a shared load takes its sub-core's path to the register file.
        write_back_cycles: u32 = 0..=1000,
        /// Passes of the data banks that a shared atomic takes for each round of conflicts.
        atomic_passes: u32 = 1..=1000,
        /// Cycles that a fence within the block takes.
        block_fence_cycles: u32 = 1..=100_000,
        /// Cycles that a fence over the whole GPU takes, unless the SM's earlier writes take longer.
        gpu_fence_cycles: u32 = 1..=100_000,
        /// Likewise for a fence over the whole system.
        system_fence_cycles: u32 = 1..=100_000,
    }

    /// Asynchronous copies and mbarriers.
    pub struct CopiesConfig {
        /// Cycles from closing an empty group of copies until a warp that waits for it goes on.
        commit_cycles: u32 = 1..=100_000,
        /// Instructions on mbarriers. The interval is over the whole SM, for each mbarrier that the warp names.
        mbarrier: PipeConfig,
        /// Cycles from the end of a phase until a warp that is suspended at the mbarrier goes on.
        mbarrier_wake_cycles: u32 = 1..=100_000,
        /// The longest that `mbarrier.try_wait` suspends a warp when it is given no limit.
        suspend_cycles: u32 = 1..=100_000_000,
        /// Cycles that a proxy fence takes, beside the memory fence before it.
        proxy_fence_cycles: u32 = 1..=100_000,
        /// Cycles from the issue of a bulk or tensor copy until the copy unit can start on it.
        bulk_start_cycles: u32 = 1..=100_000,
        /// Cycles that the unit takes to get a tensor map that is one of the kernel's parameters.
        parameter_map_cycles: u32 = 1..=100_000,
        /// The least cycles from the unit's start on one copy to the next.
        bulk_interval_cycles: u32 = 0..=100_000,
        /// Cycles between the unit's requests, each of which is for at most one line.
        bulk_request_cycles: f64 = 1..=100_000,
        /// The copies that can wait for the unit. A warp that asks for one more is throttled.
        bulk_queue_entries: u32 = 1..=1024,
        /// The tensor maps that the unit keeps. It must first get any other from L2, or from the parameters.
        cached_maps: u32 = 1..=1024,
    }

    /// Shared memory.
    pub struct SharedMemoryConfig {
        /// Banks of 4 bytes, which L1's data uses too. A power of two.
        banks: u32 = 1..=32,
        /// The sizes that shared memory can take out of L1, in rising order.
        carveouts_kib: Vec<u32> = 0..=16_384,
        /// The most that a block may declare statically.
        max_static_kib: u32 = 0..=16_000,
        /// What the system takes for each block.
        reserved_bytes_per_block: u32 = 0..=65_536,
        /// A block is given shared memory in multiples of this.
        allocation_unit_bytes: u32 = 1..=65_536,
    }

    /// The L1 data cache: write-through, with 128-byte lines of four sectors.
    pub struct L1Config {
        /// L1 and shared memory together. What shared memory leaves is the cache, which may be nothing.
        size_kib: u32 = 0..=16_384,
        /// Lines in a set.
        ways: u32 = 1..=256,
        /// Replacement and prefetch: "lru", "fifo", "bimodal" or "whole_line".
        policy: String,
        /// Whether a global store of whole sectors takes a place in L1. A local one always does.
        allocate_on_write: bool,
        /// Lines looked up in a cycle, if each is in another bank of the tags.
        tags_per_cycle: u32 = 1..=128,
        /// Read requests that can be in flight.
        miss_entries: u32 = 1..=16_384,
        /// Write and atomic requests that can be in flight.
        write_entries: u32 = 1..=16_384,
    }
}

impl SharedMemoryConfig {
    /// The most shared memory that an SM can have.
    pub fn bytes_per_sm(&self) -> u32 {
        self.carveouts_kib.last().map_or(0, |kib| kib * 1024)
    }

    /// The most shared memory that a block can have, static and dynamic.
    pub fn bytes_per_block(&self) -> u32 {
        self.bytes_per_sm().saturating_sub(self.reserved_bytes_per_block)
    }
}
