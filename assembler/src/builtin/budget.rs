//! How many registers a kernel may use, and how many it should.
//!
//! The rules for the target were measured on ptxas 13.0, with loops that have more loads to start than registers
//! to hold them.

use isa::{Op, Target, WARP_SIZE};

use super::Unit;

/// ptxas counts two registers more than the code names.
const RESERVED: u32 = 2;
/// A thread's registers come in multiples of this.
const GRANULE: u32 = 8;
/// ptxas raises any lower limit to this.
const LEAST_LIMIT: u32 = 24;
/// The registers beyond its least that a function is given to hide latency with, before rounding up.
const ELBOW_ROOM: u32 = 3;
/// ptxas computes nothing again to get down to a higher count than this.
const MOST_WORTH_SAVING: u16 = 128;
/// A device function is given this many beyond its need, but no fewer than the second in all.
const CALLEE_ROOM: u16 = 2;
const LEAST_FOR_CALLEE: u16 = 20;
/// The shared memory that ptxas assumes of an SM, and what a block takes besides its own.
const SHARED_PER_SM: u32 = 228 << 10;
const SHARED_PER_BLOCK: u32 = 1 << 10;
const BLOCKS_PER_SM: u32 = 32;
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
    /// Fewer resident warps than this are worth saving registers for.
    wanted_warps: u32,
    /// Warps become resident this many at a time.
    block_warps: u32,
    registers_per_sm: u32,
    /// Whether the function is a device function, above whose registers its callers must keep theirs.
    is_called: bool,
    /// The live values that the function needed before some were computed again.
    former_pressure: u32,
}

impl Budget {
    pub(super) fn new(unit: &Unit, target: &Target) -> Self {
        let block_warps =
            unit.max_threads.map(|threads| threads.div_ceil(WARP_SIZE as u32).clamp(1, WARPS_PER_SM));
        let warps_of =
            |blocks: u32| block_warps.map(|warps| warps.saturating_mul(blocks).clamp(1, WARPS_PER_SM));
        let bounded = warps_of(unit.min_blocks_per_sm.unwrap_or(1))
            .map(|warps| per_thread(target.registers_per_sm, warps));
        let resident =
            (SHARED_PER_SM / unit.shared_bytes.saturating_add(SHARED_PER_BLOCK)).min(BLOCKS_PER_SM);
        let asked = unit.max_registers.into_iter().chain(bounded).min().unwrap_or(u32::MAX);
        Self {
            limit: asked.max(LEAST_LIMIT).min(target.max_registers_per_thread).saturating_sub(RESERVED)
                as u16,
            wanted_warps: warps_of(unit.min_blocks_per_sm.unwrap_or(resident)).unwrap_or(WARPS_PER_SM),
            block_warps: block_warps.unwrap_or(1),
            registers_per_sm: target.registers_per_sm,
            is_called: false,
            former_pressure: 0,
        }
    }

    /// For a kernel with `setmaxnreg`, what a thread starts with and the budget of its largest increase.
    pub(super) fn resized(self, unit: &Unit, target: &Target) -> Option<(u32, Self)> {
        let code = unit.functions.values().chain([&unit.kernel]).flat_map(|function| function.instructions());
        let resizes = code.filter(|one| matches!(one.op(), Some(Op::ResizeRegisters(_))));
        let most = resizes.filter_map(|one| one.sources[0].bits()).max()? as u32;
        let limit = most.min(target.max_registers_per_thread).saturating_sub(RESERVED) as u16;
        Some((reported(self.limit), Self { limit: limit.max(self.limit), ..self }))
    }

    pub(super) fn for_device_function(self) -> Self {
        Self { is_called: true, ..self }
    }

    /// The registers that come free with `pressure` live values and the stack pointer.
    pub(super) fn snug(&self, pressure: u32) -> u16 {
        let needed = (pressure + 1).min(self.limit.into()) as u16;
        let free = self.affordable(needed).max(self.for_warps(self.wanted_warps));
        if self.is_called { free.min((needed + CALLEE_ROOM).max(LEAST_FOR_CALLEE)) } else { free }
    }

    /// The most registers to schedule for, in a function that cannot do with fewer than `pressure` live values.
    pub(super) fn target(&self, pressure: u32) -> u16 {
        self.snug(pressure.max(self.former_pressure) + ELBOW_ROOM)
    }

    /// Lets the scheduler take back the registers that were saved from `pressure`, if they buy much speed.
    pub(super) fn after_saving_from(self, pressure: u32) -> Self {
        Self { former_pressure: pressure, ..self }
    }

    /// The counts of live values that are worth some work to get down to from `pressure`, the lowest first.
    pub(super) fn leaner_pressures(&self, pressure: u32) -> Vec<u32> {
        let fitting = |registers: u16| u32::from(registers).saturating_sub(1 + ELBOW_ROOM);
        if pressure >= self.limit.into() {
            return vec![fitting(self.limit)];
        }
        if self.is_called {
            return Vec::new();
        }
        let lowest = self.snug((reported(pressure as u16 + 1) * 3 / 4).saturating_sub(RESERVED + 1));
        let counts = std::iter::successors(Some(lowest), |&registers| Some(self.snug(registers.into())));
        let is_gain =
            |&registers: &u16| registers < self.snug(pressure + 1) && registers <= MOST_WORTH_SAVING;
        counts.take_while(is_gain).map(fitting).collect()
    }

    /// The most registers that let as many blocks be resident as `needed` does.
    pub(super) fn affordable(&self, needed: u16) -> u16 {
        let per_sub_core = self.registers_per_sm / SUB_CORES / WARP_SIZE as u32;
        let warps = (per_sub_core / reported(needed).next_multiple_of(GRANULE) * SUB_CORES).min(WARPS_PER_SM);
        self.for_warps((warps - warps % self.block_warps).max(1))
    }

    fn for_warps(&self, warps: u32) -> u16 {
        per_thread(self.registers_per_sm, warps).saturating_sub(RESERVED).min(self.limit.into()) as u16
    }
}

/// The registers that each thread can have with this many warps on an SM.
fn per_thread(registers_per_sm: u32, warps: u32) -> u32 {
    registers_per_sm / warps.next_multiple_of(SUB_CORES) / WARP_SIZE as u32 / GRANULE * GRANULE
}
