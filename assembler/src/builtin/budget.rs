//! How many registers a kernel may use, and how many it should.

use isa::{Target, WARP_SIZE};

use super::Unit;

/// ptxas counts two registers more than the code names.
const RESERVED: u32 = 2;
/// A thread's registers come in multiples of this.
const GRANULE: u32 = 8;
/// ptxas raises any lower limit to this.
const LEAST_LIMIT: u32 = 24;
const SUB_CORES: u32 = 4;
const WARPS_PER_SM: u32 = 64;

/// The count that decides occupancy, for code that names this many registers.
pub(super) fn reported(named: u16) -> u32 {
    u32::from(named).max(2) + RESERVED
}

/// Counts here are of the registers that the code names.
#[derive(Clone, Copy, Debug)]
pub(super) struct Budget {
    /// Past this, registers are spilled.
    pub limit: u16,
    registers_per_sm: u32,
}

impl Budget {
    pub(super) fn new(unit: &Unit, target: &Target) -> Self {
        let bounded = unit.max_threads.map(|threads| {
            let warps =
                threads.div_ceil(WARP_SIZE as u32).saturating_mul(unit.min_blocks_per_sm.unwrap_or(1));
            per_thread(target.registers_per_sm, warps.clamp(1, WARPS_PER_SM))
        });
        let asked = unit.max_registers.into_iter().chain(bounded).min().unwrap_or(u32::MAX);
        let limit = asked.max(LEAST_LIMIT).min(target.max_registers_per_thread);
        Self { limit: limit.saturating_sub(RESERVED) as u16, registers_per_sm: target.registers_per_sm }
    }

    /// The most registers that let as many warps be resident as `needed` does.
    pub(super) fn affordable(&self, needed: u16) -> u16 {
        let per_sub_core = self.registers_per_sm / SUB_CORES / WARP_SIZE as u32;
        let warps =
            (per_sub_core / reported(needed).next_multiple_of(GRANULE) * SUB_CORES).clamp(1, WARPS_PER_SM);
        (per_thread(self.registers_per_sm, warps).saturating_sub(RESERVED) as u16).min(self.limit)
    }
}

/// The registers that each thread can have with this many warps on an SM.
fn per_thread(registers_per_sm: u32, warps: u32) -> u32 {
    registers_per_sm / warps.next_multiple_of(SUB_CORES) / WARP_SIZE as u32 / GRANULE * GRANULE
}
