//! What a kernel's time is set by: its launch, a resource that it saturates, or latency.

use std::fmt;

use isa::Pipe;
use sim_core::MemorySpace::{Global, Local, Shared};
use sim_core::{Profile, Stall, Timing};

use crate::lines::ranked_stalls;
use crate::words::{awaited, percent};
use crate::{SECTOR_BYTES, ratio};

/// A resource this busy bounds a kernel. Nsight Compute's rules draw the line at the same share.
pub(crate) const SATURATED: f64 = 0.6;

/// Something with a limited throughput.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Resource {
    /// The schedulers' issue slots.
    Issue,
    /// An execution pipe.
    Pipe(Pipe),
    /// The data banks that L1 and shared memory share.
    DataBanks,
    /// The SMs' ports to the crossbar.
    Crossbar,
    /// The L2 slices.
    L2,
    /// The DRAM buses.
    Dram,
}

/// How busy a resource was while the kernel ran. An SM's resources count only while the SM held a block.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Utilisation {
    /// Which.
    pub resource: Resource,
    /// The share of its peak, from 0 to 1.
    pub busy: f64,
}

/// What sets a kernel's time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Bound {
    /// The launch's fixed cost is most of it.
    Launch,
    /// A resource is saturated.
    Throughput(Utilisation),
    /// Nothing is saturated on average, but the L1s are blocked for this share of the time by requests that
    /// are slow to be served: ones that meet at a few slices, say, or write parts of sectors.
    Backlog(f64),
    /// Nothing is saturated, and warps mostly wait for this reason.
    Latency(Stall),
}

impl Bound {
    /// What bounds a timed launch.
    pub(crate) fn of(profile: &Profile) -> Option<Self> {
        let timing = profile.timing.as_ref()?;
        let busiest = *utilisations(profile).first()?;
        let sm = &timing.sm;
        let blocked = sm.miss_entry_stall_cycles + sm.write_entry_stall_cycles + sm.crossbar_stall_cycles;
        let blocked = ratio(blocked, active_cycles(timing)).min(1.0);
        Some(match ranked_stalls(&profile.total()).first() {
            _ if timing.launch_cycles.0 > running_cycles(timing) => Self::Launch,
            _ if busiest.busy < SATURATED && blocked >= SATURATED => Self::Backlog(blocked),
            Some(&(stall, _)) if busiest.busy < SATURATED => Self::Latency(stall),
            _ => Self::Throughput(busiest),
        })
    }

    /// A word for programs: `launch`, `backlog`, `latency` or a resource's name.
    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Launch => "launch",
            Self::Throughput(utilisation) => utilisation.resource.name(),
            Self::Backlog(_) => "backlog",
            Self::Latency(_) => "latency",
        }
    }
}

impl Resource {
    /// A word for programs. A pipe has its name in the config.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Issue => "issue",
            Self::Pipe(pipe) => pipe.into(),
            Self::DataBanks => "data_banks",
            Self::Crossbar => "crossbar",
            Self::L2 => "l2",
            Self::Dram => "dram",
        }
    }
}

/// How busy each resource was, busiest first; nothing for a launch that was not timed.
pub(crate) fn utilisations(profile: &Profile) -> Vec<Utilisation> {
    let Some(timing) = &profile.timing else { return Vec::new() };
    let mut all = sm_utilisations(profile, timing);
    all.extend(memory_utilisations(profile, timing));
    let mut all: Vec<_> = all.into_iter().map(|(resource, busy)| Utilisation { resource, busy }).collect();
    all.sort_by(|a, b| b.busy.total_cmp(&a.busy));
    all
}

fn sm_utilisations(profile: &Profile, timing: &Timing) -> Vec<(Resource, f64)> {
    let (sm, active) = (&profile.config.sm, active_cycles(timing));
    let slots = active * u64::from(sm.sub_cores);
    let mut pipes: Vec<(Pipe, u64)> = Vec::new();
    for (instruction, counters) in profile.kernel().code.iter().zip(&profile.instructions) {
        let pipe = instruction.pipe();
        let cycles = counters.executed * u64::from(sm.pipes.of(pipe).interval);
        match pipes.iter_mut().find(|(known, _)| *known == pipe) {
            Some((_, sum)) => *sum += cycles,
            None => pipes.push((pipe, cycles)),
        }
    }
    // The memory pipes are counted by their passes of the banks, and one barrier or texture unit serves an SM.
    pipes.retain(|(pipe, _)| !matches!(pipe, Pipe::Shared | Pipe::Global | Pipe::Tensor));
    // A product's time depends on its size.
    let products =
        profile.tensor_work().map(|(product, count)| count * u64::from(sm.tensor.busy_cycles(product)));
    pipes.extend(products.reduce(|sum, cycles| sum + cycles).map(|cycles| (Pipe::Tensor, cycles)));
    let capacity = |pipe| if matches!(pipe, Pipe::Barrier | Pipe::Texture) { active } else { slots };
    let pipes = pipes.into_iter().map(|(pipe, cycles)| (Resource::Pipe(pipe), ratio(cycles, capacity(pipe))));
    let wavefronts = timing.sm.traffic_to(&[Global, Local, Shared]).wavefronts
        + timing.sm.other_wavefronts
        + timing.sm.tensor_wavefronts;
    let shared = [
        (Resource::Issue, ratio(profile.total().executed, slots)),
        (Resource::DataBanks, ratio(wavefronts, active)),
    ];
    shared.into_iter().chain(pipes).collect()
}

fn memory_utilisations(profile: &Profile, timing: &Timing) -> [(Resource, f64); 3] {
    let (config, l2) = (&profile.config, &timing.l2);
    let read = (SECTOR_BYTES * l2.read_sectors) as f64;
    let written = (SECTOR_BYTES * (l2.write_sectors + l2.atomic_sectors)) as f64;
    let ports = &config.crossbar;
    let port_cycles =
        f64::max(read / ports.sm_receive_bytes_per_cycle, written / ports.sm_send_bytes_per_cycle);
    let slice_cycles = read / config.l2.read_bytes_per_cycle + written / config.l2.write_bytes_per_cycle;
    let microseconds = config.microseconds(running_cycles(timing) as f64);
    [
        (Resource::Crossbar, port_cycles / active_cycles(timing).max(1) as f64),
        (Resource::L2, slice_cycles / (f64::from(config.l2.slices) * config.l2.clock_mhz * microseconds)),
        (Resource::Dram, dram_bytes_per_second(profile, timing) / config.dram.peak_bytes_per_second()),
    ]
}

/// The DRAM bandwidth while the kernel ran.
pub(crate) fn dram_bytes_per_second(profile: &Profile, timing: &Timing) -> f64 {
    let seconds = profile.config.microseconds(running_cycles(timing) as f64) / 1e6;
    (timing.dram.read_bytes + timing.dram.write_bytes) as f64 / seconds
}

/// The launch's cycles without its fixed cost.
pub(crate) fn running_cycles(timing: &Timing) -> u64 {
    timing.cycles.0.saturating_sub(timing.launch_cycles.0).max(1)
}

/// The cycles in which an SM held a block, summed over the SMs.
pub(crate) fn active_cycles(timing: &Timing) -> u64 {
    timing.active_cycles.iter().map(|cycles| cycles.0).sum()
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Issue => write!(f, "instruction issue"),
            Self::Pipe(_) => write!(f, "the {} pipe", self.name()),
            Self::DataBanks => write!(f, "the banks of L1 and shared memory"),
            Self::Crossbar => write!(f, "the crossbar to L2"),
            Self::L2 => write!(f, "L2 bandwidth"),
            Self::Dram => write!(f, "DRAM bandwidth"),
        }
    }
}

impl fmt::Display for Utilisation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, {} busy", self.resource, percent(self.busy))
    }
}

impl fmt::Display for Bound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Launch => write!(f, "the launch, which takes longer than the kernel"),
            Self::Throughput(utilisation) => utilisation.fmt(f),
            Self::Backlog(share) => {
                write!(f, "a backlog in memory, which blocks L1 {} of the time", percent(*share))
            }
            Self::Latency(stall) => write!(f, "latency: a warp mostly waits for {}", awaited(*stall)),
        }
    }
}
