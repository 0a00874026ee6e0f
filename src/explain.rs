//! What a run would gain if one of its costs were gone.
//!
//! Counters can only suggest an answer, since costs hide one another. Here the same machine code runs again on a
//! GPU that lacks the cost. A new cost is a variant of [`Cost`] and a function that changes a config.

use serde::Serialize;
use sim_core::MemorySpace::{Global, Local, Shared};
use sim_core::{Limiter, Profile, Timing};

use crate::{Config, Report, Result, Simulation, parallel};

/// A message takes time to cross any link. The simulator runs its units apart for that long, so less would slow it.
const SHORTEST_LINK_CYCLES: u32 = 4;
/// Enough that no other unit could keep the DRAM buses busy.
const AMPLE_BYTES_PER_CYCLE: f64 = 65_536.0;

/// A cost that can be removed. Those that are also findings have the finding's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Cost {
    /// Extra passes of the shared-memory banks.
    BankConflicts,
    /// Sectors beyond those that a warp's data would fill.
    Coalescing,
    /// Global atomics taking turns in L2.
    Atomics,
    /// The DRAM's limited rate.
    DramBandwidth,
    /// The time from L1 to L2 and DRAM, and back.
    MemoryLatency,
    /// Whatever keeps an SM from filling its warp slots.
    Occupancy,
    /// The fixed cost of each launch.
    Launch,
}

/// A launch that was timed.
type Timed<'a> = (&'a Profile, &'a Timing);

impl Cost {
    /// Every cost.
    pub(crate) const ALL: &[Self] = &[
        Self::BankConflicts,
        Self::Coalescing,
        Self::Atomics,
        Self::DramBandwidth,
        Self::MemoryLatency,
        Self::Occupancy,
        Self::Launch,
    ];

    /// Its name in a sentence.
    pub(crate) fn describe(self) -> &'static str {
        match self {
            Self::BankConflicts => "bank conflicts",
            Self::Coalescing => "uncoalesced sectors",
            Self::Atomics => "turns at global atomics",
            Self::DramBandwidth => "the DRAM bandwidth limit",
            Self::MemoryLatency => "memory latency",
            Self::Occupancy => "the occupancy limiter",
            Self::Launch => "the launch cost",
        }
    }

    fn is_paid_by(self, (profile, timing): Timed) -> bool {
        let (shared, cached) = (timing.sm.traffic_to(&[Shared]), timing.sm.traffic_to(&[Global, Local]));
        match self {
            Self::BankConflicts => shared.wavefronts > shared.ideal_wavefronts,
            Self::Coalescing => cached.sectors > cached.ideal_sectors,
            Self::Atomics => timing.l2.atomic_sectors > 0,
            Self::DramBandwidth => timing.dram.read_bytes + timing.dram.write_bytes > 0,
            Self::MemoryLatency => timing.l2.sectors() > 0,
            Self::Occupancy => {
                profile.occupancy.limiter != Limiter::Warps && profile.grid.count() > profile.wave()
            }
            Self::Launch => timing.launch_cycles.0 > 0,
        }
    }

    /// A GPU on which these launches would not pay this cost, if they do on `config`.
    fn removed(self, config: &Config, launches: &[Timed]) -> Option<Config> {
        let payers = launches.iter().filter(|&&launch| self.is_paid_by(launch));
        let mut ideal = config.clone();
        for (profile, _) in payers {
            match self {
                Self::BankConflicts => ideal.ideal.conflict_free_banks = true,
                Self::Coalescing => ideal.ideal.coalesced_accesses = true,
                Self::Atomics => ideal.l2.atomic_cycles = 0.0,
                Self::DramBandwidth => widen_dram(&mut ideal),
                Self::MemoryLatency => shorten_latencies(&mut ideal),
                Self::Occupancy => make_room(&mut ideal, profile),
                Self::Launch => (ideal.launch.overhead_cycles, ideal.launch.final_fence_cycles) = (0, 0),
            }
        }
        (ideal != *config).then_some(ideal)
    }
}

/// Takes away what keeps a channel from serving a request, and leaves the time that one request takes.
fn widen_dram(config: &mut Config) {
    let dram = &mut config.dram;
    dram.bytes_per_cycle = dram.bytes_per_cycle.max(AMPLE_BYTES_PER_CYCLE);
    (dram.t_rrd_ns, dram.t_ras_ns, dram.t_wr_ns, dram.turnaround_ns, dram.t_rfc_ns) =
        (0.0, 0.0, 0.0, 0.0, 0.0);
}

/// Takes away the delays that requests overlap, and leaves those that limit the rate, such as opening a row.
fn shorten_latencies(Config { crossbar, l2, dram, .. }: &mut Config) {
    for latency in [&mut crossbar.request_latency_cycles, &mut crossbar.reply_latency_cycles] {
        *latency = SHORTEST_LINK_CYCLES.min(*latency);
    }
    (l2.latency_cycles, l2.atomic_latency_cycles, l2.link_latency_cycles) = (0, 0, 0);
    (dram.controller_ns, dram.t_cl_ns) = (0.0, 0.0);
}

/// Gives an SM enough of everything for this launch to fill its warp slots, and keeps the L1 that the launch had.
fn make_room(Config { sm, .. }: &mut Config, Profile { occupancy, demand, config, .. }: &Profile) {
    let blocks = sm.max_warps / occupancy.warps_per_block;
    let warps = sm.max_warps.next_multiple_of(sm.sub_cores);
    sm.max_blocks = sm.max_blocks.max(blocks);
    sm.barriers = sm.barriers.max(blocks * demand.barriers);
    sm.register_file.registers = sm.register_file.registers.max(warps * occupancy.registers_per_warp);

    let needed_kib = blocks.saturating_mul(occupancy.shared_bytes_per_block).div_ceil(1024);
    let carveouts = &mut sm.shared_memory.carveouts_kib;
    let carveout_kib = carveouts.iter().copied().find(|&kib| kib >= needed_kib).unwrap_or_else(|| {
        carveouts.push(needed_kib);
        needed_kib
    });
    let cache_kib = config.sm.l1.size_kib.saturating_sub(occupancy.carveout_bytes / 1024);
    sm.l1.size_kib = sm.l1.size_kib.max(carveout_kib + cache_kib);
}

/// A run without one cost.
#[derive(Clone, Debug)]
pub(crate) struct WhatIf {
    /// What was removed.
    pub cost: Cost,
    /// Each setting that was changed, as `PATH=VALUE`.
    pub overrides: Vec<String>,
    /// The cycles of each launch of the report, with none for those that are not timed; or why the run failed.
    pub launches: std::result::Result<Vec<Option<u64>>, String>,
}

impl WhatIf {
    /// The cycles of all the timed launches, if the run passed.
    pub(crate) fn cycles(&self) -> Option<u64> {
        Some(self.launches.as_ref().ok()?.iter().flatten().sum())
    }
}

impl Simulation {
    /// Runs again without each cost that `report` shows, side by side, and gives the fastest first. `report` is
    /// what [`Simulation::run`] gave, with its launches kept.
    pub(crate) fn explain(&self, report: &Report) -> Vec<WhatIf> {
        let profiles = report.launches.iter().flatten();
        let launches: Vec<_> =
            profiles.filter_map(|profile| Some((profile, profile.timing.as_ref()?))).collect();
        let trials =
            Cost::ALL.iter().filter_map(|&cost| Some((cost, cost.removed(&report.config, &launches)?)));
        let trials: Vec<_> = trials.collect();
        let mut answers = parallel::map(trials.len(), self.threads(), |index, threads| {
            let (cost, config) = &trials[index];
            let launches = launch_cycles(self.on(config.clone(), threads).run(&mut ()));
            WhatIf { cost: *cost, overrides: differences(&report.config, config), launches }
        });
        answers.sort_by_key(|answer| answer.cycles().unwrap_or(u64::MAX));
        answers
    }
}

fn launch_cycles(run: Result<Report>) -> std::result::Result<Vec<Option<u64>>, String> {
    let report = run.map_err(|error| error.to_string())?;
    if let Some(failure) = report.failures().next() {
        return Err(failure);
    }
    Ok(report.launches.iter().flatten().map(|profile| Some(profile.timing.as_ref()?.cycles.0)).collect())
}

fn differences(old: &Config, new: &Config) -> Vec<String> {
    let changed = new.settings().into_iter().zip(old.settings()).filter(|(new, old)| new != old);
    changed.map(|((path, value), _)| format!("{path}={value}")).collect()
}
