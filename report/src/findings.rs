//! The usual reasons why a kernel is slow, each with its evidence and its remedy.
//!
//! Each rule estimates from the counters what share of the running time its cause wastes. The estimates rank the
//! findings and keep small ones quiet; they are not predictions. Causes that have a line come first; idle
//! SMs and then low occupancy are charged only with the time that those before them leave.

use isa::{Op, Origin, Space, WARP_SIZE};
use serde::Serialize;
use sim_core::counters::{InstructionCounters, Traffic, sum};
use sim_core::{Limiter, Profile, Stall, Timing};

use crate::bound::{SATURATED, active_cycles, running_cycles};
use crate::lines::warp_cycles;
use crate::words::{counted, grouped, percent};
use crate::{ratio, utilisations};

/// A smaller share of the launch's time is not worth a finding.
const WORTH_SAYING: f64 = 0.08;

/// A reason why a kernel is slower than it might be.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Finding {
    /// The cause.
    pub kind: FindingKind,
    /// The instruction that shows it most.
    #[doc(hidden)]
    pub origin: Option<Origin>,
    /// A rough share of the launch's time that it wastes.
    pub loss: f64,
    /// The evidence, then the usual remedy.
    pub message: String,
}

impl Finding {
    /// The line of the PTX that shows it most, if it has a place.
    pub fn line(&self) -> Option<u32> {
        self.origin.and_then(Origin::known_line)
    }
}

/// A cause of lost time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display, strum::VariantArray)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FindingKind {
    /// A warp's lanes take different paths.
    Divergence,
    /// Global accesses touch more sectors than their data fills.
    Coalescing,
    /// Lanes want different words of one shared-memory bank.
    #[strum(serialize = "Bank conflicts")]
    BankConflicts,
    /// Too few warps are resident to hide latency.
    Occupancy,
    /// SMs idle while others finish.
    Tail,
    /// Atomics queue for the same addresses.
    Atomics,
    /// Registers are kept in local memory.
    Spills,
}

/// The findings of a timed launch, largest loss first.
pub fn findings(profile: &Profile) -> Vec<Finding> {
    let Some(timing) = &profile.timing else { return Vec::new() };
    let rules = Rules { profile, timing, total: profile.total() };
    let by_line =
        [rules.divergence(), rules.coalescing(), rules.bank_conflicts(), rules.atomics(), rules.spills()];
    let mut found: Vec<_> = by_line.into_iter().flatten().collect();
    for finding in [rules.tail(), rules.occupancy()].into_iter().flatten() {
        let left = found.iter().map(|finding| 1.0 - finding.loss.min(1.0)).product::<f64>();
        found.push(Finding { loss: finding.loss * left, ..finding });
    }

    found.iter_mut().for_each(|finding| finding.loss *= ratio(running_cycles(timing), timing.cycles.0));
    found.retain(|finding| finding.loss >= WORTH_SAYING);
    found.sort_by(|a, b| b.loss.total_cmp(&a.loss));
    found
}

struct Rules<'a> {
    profile: &'a Profile,
    timing: &'a Timing,
    total: InstructionCounters,
}

/// Some of a kernel's instructions.
struct Culprits<'a> {
    /// Their waste together.
    waste: u64,
    worst: &'a InstructionCounters,
    op: Op,
    origin: Origin,
}

impl Culprits<'_> {
    fn finding(&self, kind: FindingKind, loss: f64, message: String) -> Option<Finding> {
        Some(Finding { kind, origin: Some(self.origin), loss, message })
    }
}

impl<'a> Rules<'a> {
    /// The instructions to which `waste` gives more than nothing, if there are any.
    fn culprits(&self, waste: impl Fn(Op, Origin, &InstructionCounters) -> u64) -> Option<Culprits<'a>> {
        let kernel = self.profile.kernel();
        let instructions = kernel.code.iter().zip(&kernel.origins).zip(&self.profile.instructions);
        let wastes = instructions.map(|((instruction, &origin), counters)| {
            (waste(instruction.op, origin, counters), instruction.op, origin, counters)
        });
        let wastes: Vec<_> = wastes.filter(|&(waste, ..)| waste > 0).collect();
        let &(_, op, origin, worst) = wastes.iter().rev().max_by_key(|(waste, ..)| *waste)?;
        Some(Culprits { waste: wastes.iter().map(|(waste, ..)| waste).sum(), worst, op, origin })
    }

    /// The share of the warps' time that they stalled for these reasons.
    fn stalled(&self, reasons: &[Stall]) -> f64 {
        ratio(reasons.iter().map(|&reason| self.total.stalls[reason]).sum(), warp_cycles(&self.total))
    }

    fn divergence(&self) -> Option<Finding> {
        let branches = self.culprits(|_, _, counters| counters.divergent)?;
        // The lanes that a block's last warp lacks are not the branches' fault.
        let full = ratio(self.profile.block.count(), self.profile.occupancy.warps_per_block.into());
        let idle_cycles = self.profile.instructions.iter().map(|counters| {
            let idle = (1.0 - ratio(counters.active_lanes, counters.executed) / full).max(0.0);
            idle * (warp_cycles(counters) - counters.stalls[Stall::Barrier]) as f64
        });
        let loss = idle_cycles.sum::<f64>() / warp_cycles(&self.total) as f64;
        let message = format!(
            "This branch split its warp {} of the time, and the kernel runs with {:.1} of {WARP_SIZE} lanes \
             active. Arrange the work so that the lanes of a warp take the same path.",
            percent(ratio(branches.worst.divergent, branches.worst.executed)),
            ratio(self.total.active_lanes, self.total.executed),
        );
        branches.finding(FindingKind::Divergence, loss, message)
    }

    fn coalescing(&self) -> Option<Finding> {
        // A packed access that is not aligned takes one sector more, which neighbouring warps use, and a warp
        // that spans two rows of an image may take two more.
        let scattered = |traffic: Traffic| traffic.sectors > traffic.ideal_sectors + traffic.requests * 5 / 2;
        let accesses = self.culprits(|op, origin, &InstructionCounters { traffic, .. }| {
            let counts = !is_atomic(op) && !origin.is_spill && scattered(traffic);
            if counts { traffic.sectors - traffic.ideal_sectors } else { 0 }
        })?;
        let memory = self
            .stalled(&[Stall::LongScoreboard, Stall::LgThrottle, Stall::Drain])
            .max(self.after_last_block());
        let Traffic { requests, sectors, ideal_sectors, .. } = accesses.worst.traffic;
        let remedy = match accesses.op {
            Op::Load(access) | Op::Store(access) if access.space == Space::Local => {
                "Its lanes index their own arrays differently: keep such an array in shared memory."
            }
            _ => "Let neighbouring lanes use neighbouring addresses, or stage the data in shared memory.",
        };
        let message = format!(
            "A warp's access touches {:.1} sectors where {:.1} would hold its data. {remedy}",
            ratio(sectors, requests),
            ratio(ideal_sectors, requests),
        );
        accesses.finding(
            FindingKind::Coalescing,
            memory * ratio(accesses.waste, self.total.traffic.sectors),
            message,
        )
    }

    fn bank_conflicts(&self) -> Option<Finding> {
        let accesses =
            self.culprits(|op, _, counters| if is_atomic(op) { 0 } else { conflicts(counters.traffic) })?;
        let Traffic { requests, wavefronts, ideal_wavefronts, .. } = accesses.worst.traffic;
        let message = format!(
            "A warp's access takes {:.1} passes of the shared-memory banks where {:.1} would do. Pad the array, or \
             give neighbouring lanes an odd stride.",
            ratio(wavefronts, requests),
            ratio(ideal_wavefronts, requests),
        );
        accesses.finding(
            FindingKind::BankConflicts,
            ratio(accesses.waste, active_cycles(self.timing)),
            message,
        )
    }

    fn atomics(&self) -> Option<Finding> {
        let lanes =
            self.culprits(|op, _, counters| if is_atomic(op) { counters.enabled_lanes } else { 0 })?;
        let counted = self.profile.kernel().code.iter().zip(&self.profile.instructions);
        let atomics: InstructionCounters =
            sum(counted.filter(|(instruction, _)| is_atomic(instruction.op)).map(|(_, counters)| counters));
        let shared = self.timing.sm.traffic(sim_core::MemorySpace::Shared, sim_core::AccessKind::Atomic);
        let in_banks = ratio(conflicts(shared), active_cycles(self.timing));
        // A global atomic whose result is unused holds nothing up until the queues behind it are full.
        let backed_up = self.stalled(&[Stall::LgThrottle, Stall::Drain]) + self.after_last_block();
        let in_l2 = backed_up * ratio(atomics.traffic.sectors, self.total.traffic.sectors);
        let message = format!(
            "The kernel's {} atomic operations take turns wherever they meet. Combine values within a warp or a \
             block first, or give each block its own copy.",
            grouped(lanes.waste),
        );
        lanes.finding(FindingKind::Atomics, in_banks.max(in_l2), message)
    }

    fn spills(&self) -> Option<Finding> {
        let spills =
            self.culprits(|_, origin, counters| if origin.is_spill { counters.executed } else { 0 })?;
        let share = ratio(spills.waste, self.total.executed);
        let message = format!(
            "{} of the instructions move registers to or from {} of local memory a thread. Allow more registers, \
             or keep fewer values alive at once.",
            percent(share),
            counted(self.profile.kernel().spill_bytes.into(), "byte"),
        );
        spills.finding(FindingKind::Spills, share, message)
    }

    fn occupancy(&self) -> Option<Finding> {
        let Profile { occupancy, config, grid, .. } = self.profile;
        let offered = grid.count().div_ceil(config.sm_count.into());
        let warps = offered.min(occupancy.blocks_per_sm.into()) * u64::from(occupancy.warps_per_block);
        let (busiest, filled) =
            (utilisations(self.profile).first()?.busy, ratio(warps, config.sm.max_warps.into()));
        if busiest >= SATURATED || filled > 0.5 {
            return None;
        }
        let remedy = match occupancy.limiter {
            _ if offered < occupancy.blocks_per_sm.into() => {
                "The grid is too small to fill the SMs: launch more threads."
            }
            Limiter::Registers => "Registers are the limit: use fewer, or cap them with --max-registers.",
            Limiter::SharedMemory => "Shared memory is the limit: give each block less.",
            Limiter::Blocks => "Block slots are the limit: use larger blocks.",
            _ => "Try another block size.",
        };
        let is_whole_grid = offered == u64::from(occupancy.blocks_per_sm);
        let and_grid = if is_whole_grid { " The grid must grow too, since it already fits." } else { "" };
        let message = format!(
            "An SM holds {warps} of {} warps, too few to hide latency. {remedy}{and_grid}",
            config.sm.max_warps
        );
        Some(Finding {
            kind: FindingKind::Occupancy,
            origin: None,
            loss: 1.0 - filled.max(busiest / SATURATED),
            message,
        })
    }

    fn tail(&self) -> Option<Finding> {
        let Profile { config, grid, .. } = self.profile;
        let longest = self.timing.active_cycles.iter().max()?.0;
        let idle = 1.0 - ratio(active_cycles(self.timing), longest * u64::from(config.sm_count));
        let wave = self.profile.wave();
        let message = if grid.count() < config.sm_count.into() {
            format!(
                "Only {} of {} SMs get a block. Split the work into more blocks.",
                grid.count(),
                config.sm_count
            )
        } else {
            format!(
                "SMs idle {} of the time while others finish: the GPU holds {} at once, and the grid has {}. Use whole \
                 waves of equal blocks, or many short ones.",
                percent(idle),
                counted(wave, "block"),
                grouped(grid.count()),
            )
        };
        Some(Finding { kind: FindingKind::Tail, origin: None, loss: idle, message })
    }

    /// The share of the running time in which every warp had left but memory was still busy.
    fn after_last_block(&self) -> f64 {
        let first = self.timing.blocks.iter().map(|block| block.start.0).min().unwrap_or(0);
        let last = self.timing.blocks.iter().map(|block| block.end.0).max().unwrap_or(0);
        (1.0 - ratio(last - first, running_cycles(self.timing))).max(0.0)
    }
}

fn is_atomic(op: Op) -> bool {
    matches!(op, Op::Atomic(..))
}

/// The passes that shared memory took beyond the least. Only its accesses have no sectors.
fn conflicts(traffic: Traffic) -> u64 {
    if traffic.sectors == 0 { traffic.wavefronts.saturating_sub(traffic.ideal_wavefronts) } else { 0 }
}
