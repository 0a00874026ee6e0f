//! How many blocks of a kernel an SM holds at once, by the rules of NVIDIA's occupancy calculator.

use isa::WARP_SIZE;

use crate::Config;

/// What one block asks of an SM.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BlockDemand {
    /// Its threads.
    pub threads: u32,
    /// The registers of each.
    pub registers_per_thread: u32,
    /// Its shared memory, static and dynamic.
    pub shared_bytes: u32,
    /// The block barriers that it uses.
    pub barriers: u32,
}

/// A resource that can limit occupancy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, serde::Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Limiter {
    /// `sm.max_warps`.
    #[strum(serialize = "warp slots")]
    Warps,
    /// `sm.max_blocks`.
    #[strum(serialize = "block slots")]
    Blocks,
    /// `sm.register_file.registers`.
    #[strum(serialize = "registers")]
    Registers,
    /// `sm.shared_memory.carveouts_kib`.
    #[strum(serialize = "shared memory")]
    SharedMemory,
    /// `sm.barriers`.
    #[strum(serialize = "barriers")]
    Barriers,
}

/// A kernel's theoretical occupancy.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Occupancy {
    /// The blocks that fit; 0 if not even one does.
    pub blocks_per_sm: u32,
    /// The warps in a block.
    pub warps_per_block: u32,
    /// The resource that runs out first.
    pub limiter: Limiter,
    /// The blocks that each resource would allow, for those that the kernel uses.
    pub limits: Vec<(Limiter, u32)>,
    /// The registers that a warp is given.
    pub registers_per_warp: u32,
    /// The shared memory that a block is given, with the system's part.
    pub shared_bytes_per_block: u32,
    /// What shared memory takes out of L1: the least that holds all the blocks.
    pub carveout_bytes: u32,
}

impl Occupancy {
    /// The occupancy of such blocks on this GPU.
    pub fn of(config: &Config, block: BlockDemand) -> Self {
        let (sm, file, shared) = (&config.sm, &config.sm.register_file, &config.sm.shared_memory);
        let round_up = |amount: u32, unit| amount.checked_next_multiple_of(unit).unwrap_or(u32::MAX);
        let warps_per_block = block.threads.div_ceil(WARP_SIZE as u32).max(1);
        let registers_per_warp =
            round_up(block.registers_per_thread.saturating_mul(WARP_SIZE as u32), file.allocation_unit);
        let shared_bytes_per_block = round_up(
            block.shared_bytes.saturating_add(shared.reserved_bytes_per_block),
            shared.allocation_unit_bytes,
        );

        // A warp's registers all come from its own sub-core.
        let warps_per_sub_core = (file.registers / sm.sub_cores).checked_div(registers_per_warp);
        let by_registers = match block.registers_per_thread > file.max_per_thread {
            true => Some(0),
            false => warps_per_sub_core.map(|warps| warps * sm.sub_cores / warps_per_block),
        };
        let limits = [
            (Limiter::Warps, Some(sm.max_warps / warps_per_block)),
            (Limiter::Blocks, Some(sm.max_blocks)),
            (Limiter::Registers, by_registers),
            (Limiter::SharedMemory, shared.bytes_per_sm().checked_div(shared_bytes_per_block)),
            (Limiter::Barriers, sm.barriers.checked_div(block.barriers)),
        ];
        let limits: Vec<_> =
            limits.into_iter().filter_map(|(limiter, blocks)| Some((limiter, blocks?))).collect();
        let (limiter, blocks_per_sm) =
            limits.iter().copied().min_by_key(|&(_, blocks)| blocks).unwrap_or(limits[0]);
        let mut carveouts = shared.carveouts_kib.iter().map(|kib| kib * 1024);
        let carveout_bytes =
            carveouts.find(|&bytes| bytes >= blocks_per_sm * shared_bytes_per_block).unwrap_or(0);
        Self {
            blocks_per_sm,
            warps_per_block,
            limiter,
            limits,
            registers_per_warp,
            shared_bytes_per_block,
            carveout_bytes,
        }
    }

    /// The blocks that the whole GPU holds at once, when they come in clusters of so many.
    pub fn wave(&self, config: &Config, cluster_blocks: u32) -> u64 {
        match cluster_blocks {
            0 | 1 => u64::from(self.blocks_per_sm) * u64::from(config.sm_count),
            blocks => u64::from(self.active_clusters(config, blocks)) * u64::from(blocks),
        }
    }

    /// The warps that fit.
    pub fn warps_per_sm(&self) -> u32 {
        self.blocks_per_sm * self.warps_per_block
    }
}
