//! Warp schedulers, block placements, cache policies and DRAM schedulers of your own.
//!
//! Implement a policy's trait and register it under a name in [`Policies`]. Then put those in
//! [`Options::policies`](crate::Options::policies), or give them to [`cli::main_with`](crate::cli::main_with) for the
//! whole command line. A policy may have [`Setting`]s and [`PolicyCounters`]. The manual's "Extending warpsim" has
//! examples.
//!
//! A policy only chooses; hazards, queues and accounting stay in the units. Each unit has its own instance, which must
//! decide from what it is told alone, so that runs repeat.

use std::sync::OnceLock;

pub use isa::CacheHint;
pub use sim_core::policy::{
    Bank, BlockPlacement, CacheAccess, CacheLevel, CachePolicy, DramQueue, DramRequest, DramScheduler,
    L1Event, NextBlock, Pick, Policies, PolicyCounters, ReadyWarps, Registry, Setting, Ticks, Time, WarpId,
    WarpScheduler, WarpSet,
};
pub use sim_core::{Address, Line, Sectors};

/// Commands make configs and GPUs in many places, and a process has one command line.
static INSTALLED: OnceLock<Policies> = OnceLock::new();

pub(crate) fn installed() -> &'static Policies {
    INSTALLED.get_or_init(Policies::default)
}

/// Fails once anything has used the policies.
pub(crate) fn install(policies: Policies) -> crate::Result<()> {
    INSTALLED
        .set(policies)
        .map_err(|_| crate::Error::new("call `cli::main_with` before anything else of warpsim"))
}
