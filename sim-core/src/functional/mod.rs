//! The functional engine: results without timing.
//!
//! A warp runs until it waits, yields or has used its quantum, and a block runs until it ends or has used its
//! turn. Most blocks end within one turn, so only one is ever in the host's cache. Another is admitted only when
//! one has not ended, up to as many as the GPU holds: blocks that wait for each other then work as on the card.
//! The blocks of a cluster are admitted together.
//! A block that provably spins gives up its turn, and when all do the launch has hung.

mod cluster;
mod copies;
mod quantum;
mod spinning;
mod stretch;

use std::collections::VecDeque;
use std::ops::ControlFlow;

use isa::BarrierMode;

use self::quantum::run_unwatched;
use self::stretch::Stretches;
use crate::execute::block::{Block, Release};
use crate::execute::warp::Warp;
use crate::execute::warp::access::Footprint;
use crate::execute::warp::paths::Flow;
use crate::launch::grid::Grid;
use crate::observe::counters::InstructionCounters;
use crate::support::bits;
use crate::{
    Actor, Cycle, Event, EventKind, Fault, FaultKind, GlobalMemory, Interests, Probe, Profile, Progress,
    ResidentWarp, WarpPath,
};

/// The instructions that a warp executes before its block's next warp has a go.
const QUANTUM: u64 = 4096;
/// The quanta that a block's warps may use up or give away, each, before the next block has a go.
const QUANTA_PER_TURN: u32 = 64;
/// The instructions between two signs of progress.
const SLICE: u64 = 16 * QUANTUM;

pub(crate) struct Functional {
    pub grid: Grid,
    /// The instructions after which to pause.
    pub stop: Cycle,
    /// The blocks that have started and not ended. The first has the turn.
    resident: VecDeque<Resident>,
    /// A block that ended, kept for its storage.
    spare: Option<Resident>,
    /// How many have started, and how many the GPU holds.
    next_block: u64,
    room: u64,
    blocks_done: u64,
    /// Whether the last turn ended with its block unfinished.
    may_admit: bool,
    /// What was executed outside of stretches.
    counters: Vec<InstructionCounters>,
    stretches: Stretches,
    executed: u64,
    /// When the slice ends that a stop has cut short. Going on from there changes nothing that follows.
    slice_end: Option<u64>,
    /// The turns in a row that ended with the block spinning, and how many call for a proof of a hang.
    spinning_turns: (usize, usize),
    footprint: Footprint,
}

#[derive(Default)]
struct Resident {
    block: Block,
    warps: Vec<Warp>,
    /// The instructions that each warp has executed.
    executed: Vec<u64>,
    /// Bit `n` is set if warp `n` can run.
    runnable: u32,
    /// The warp that runs next, if it can.
    next_warp: usize,
    quanta_left: u32,
    /// What is left of a quantum that a stop has cut short.
    rest: Option<u64>,
    /// The instructions after which to ask whether it spins.
    next_look: u64,
}

impl Functional {
    pub(crate) fn new(grid: Grid) -> Self {
        Self {
            counters: vec![InstructionCounters::default(); grid.code.instructions.len()],
            stretches: Stretches::new(&grid),
            room: grid.occupancy.wave(&grid.config, grid.clusters.blocks()),
            grid,
            stop: Cycle::NEVER,
            resident: VecDeque::new(),
            spare: None,
            next_block: 0,
            blocks_done: 0,
            may_admit: true,
            executed: 0,
            slice_end: None,
            spinning_turns: (0, 0),
            footprint: Footprint::default(),
        }
    }

    /// Runs to the end, or gives `Break` when the probe pauses it or it comes to its stop.
    pub(crate) fn advance(
        &mut self,
        memory: &mut GlobalMemory,
        probe: &mut dyn Probe,
    ) -> Result<ControlFlow<()>, Box<Fault>> {
        let (interests, blocks) = (probe.interests(), self.grid.launch.grid.count());
        while self.blocks_done < blocks {
            let mut host = Host { memory, probe, interests };
            let mut resident = self.next_turn(&mut host)?;
            let outcome = self.run_block(&mut resident, &mut host);
            if self.slice_end.is_some() {
                self.resident.push_front(resident);
                self.may_admit = false;
                return Ok(ControlFlow::Break(()));
            }
            let spins = outcome.is_ok() && self.spins(&mut resident, memory);
            let is_stopped = resident.runnable == 0;
            self.may_admit = is_stopped || resident.quanta_left == 0;
            match resident.block.live_warps {
                0 => (self.spare, self.blocks_done) = (Some(resident), self.blocks_done + 1),
                _ if self.may_admit => self.resident.push_back(resident),
                _ => self.resident.push_front(resident),
            }
            // Clusters that have started go first, unless they spin or are slow.
            self.may_admit &= !is_stopped
                || !self.grid.has_peers
                || self.resident.iter().all(|resident| resident.runnable == 0);
            outcome.map_err(|fault| self.with_paths(fault))?;
            self.look_for_hang(spins, memory)?;
            let progress =
                Progress { cycle: Cycle(self.executed), blocks_done: self.blocks_done, blocks, memory: None };
            if probe.progress(&progress).is_break() && self.blocks_done < blocks {
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    pub(crate) fn profile(&self) -> Profile {
        let mut counters = self.counters.clone();
        self.stretches.add_to(&mut counters);
        Profile::new(&self.grid, counters, None)
    }

    pub(crate) fn warps(&self) -> impl Iterator<Item = ResidentWarp<'_>> {
        self.resident.iter().flat_map(|resident| self.warps_of(resident))
    }

    fn warps_of<'a>(&'a self, resident: &'a Resident) -> impl Iterator<Item = ResidentWarp<'a>> {
        let (grid, block) = (&self.grid, &resident.block);
        let actor = |warp: &Warp| self.actor(block, warp.number);
        resident.warps.iter().map(move |warp| ResidentWarp {
            actor: actor(warp),
            is_settled: true,
            grid,
            block,
            warp,
        })
    }

    fn paths(&self) -> Vec<WarpPath> {
        self.warps().flat_map(|warp| warp.paths()).collect()
    }

    fn has_block_to_admit(&self) -> bool {
        let wanted = self.resident.len() as u64 + u64::from(self.grid.clusters.blocks());
        self.next_block < self.grid.launch.grid.count() && wanted <= self.room
    }

    fn with_paths(&self, fault: Box<Fault>) -> Box<Fault> {
        match fault.kind {
            FaultKind::CycleLimit { limit, .. } => Fault::cycle_limit(limit, self.paths()),
            _ => fault,
        }
    }

    /// The block that runs next: a new one if there is room, else the next that can.
    fn next_turn(&mut self, host: &mut Host<'_>) -> Result<Resident, Box<Fault>> {
        if self.may_admit && self.has_block_to_admit() {
            let first = self.admit(host);
            for place in 1..self.grid.clusters.blocks() as usize {
                let peer = self.admit(host);
                self.resident.insert(place - 1, peer);
            }
            return Ok(first);
        }
        let grid = &self.grid;
        let turn = self.resident.iter().position(|resident| resident.runnable != 0);
        let mut resident =
            turn.and_then(|turn| self.resident.remove(turn)).ok_or_else(|| Fault::deadlock(self.paths()))?;
        if resident.quanta_left == 0 {
            resident.quanta_left = QUANTA_PER_TURN * grid.occupancy.warps_per_block;
        }
        Ok(resident)
    }

    fn admit(&mut self, host: &mut Host<'_>) -> Resident {
        let mut resident = self.spare.take().unwrap_or_default();
        resident.start(&self.grid, self.grid.clusters.block_in_turn(self.next_block));
        self.next_block += 1;
        if host.interests.contains(Interests::BLOCKS) {
            self.tell(host, &resident.block, 0, EventKind::BlockStart);
        }
        resident
    }

    /// Runs the block's warps in turn, for about as long as the user can wait for a sign of progress.
    fn run_block(&mut self, resident: &mut Resident, host: &mut Host<'_>) -> Result<(), Box<Fault>> {
        let (until, Cycle(stop)) = (self.slice_end.take().unwrap_or(self.executed + SLICE), self.stop);
        while resident.rest.is_some()
            || resident.runnable != 0 && resident.quanta_left > 0 && self.executed < until
        {
            if self.executed >= stop {
                self.slice_end = Some(until);
                break;
            }
            let number = resident.runnable.rotate_right(resident.next_warp as u32).trailing_zeros() as usize;
            let number = (resident.next_warp + number) % 32;
            resident.next_warp = (number + 1) % 32;
            let limit = self.grid.launch.max_cycles.unwrap_or(u64::MAX);
            if resident.executed[number] >= limit {
                return Err(Fault::cycle_limit(limit, Vec::new()));
            }
            let quantum = resident.rest.take().unwrap_or(QUANTUM.min(limit - resident.executed[number]));
            let (before, allowed) = (self.executed, quantum.min(stop - self.executed));
            let (warp, block) = (&mut resident.warps[number], &mut resident.block);
            let flow = match host.interests.intersects(Interests::AT_ISSUE | Interests::ACCESSES) {
                true => self.run_warp::<true>(warp, block, allowed, host),
                false => run_unwatched(self, warp, block, allowed, host),
            };
            resident.executed[number] += self.executed - before;
            match flow.map_err(|(pc, fault)| warp.fault(&self.grid, block, pc, *fault))? {
                Flow::Next if allowed < quantum => {
                    (resident.rest, resident.next_warp) = (Some(quantum - allowed), number)
                }
                Flow::Next | Flow::Switched => resident.quanta_left -= 1,
                flow => self.stop_warp(resident, number, flow, host),
            }
        }
        Ok(())
    }

    fn stop_warp(&mut self, resident: &mut Resident, number: usize, flow: Flow, host: &mut Host<'_>) {
        resident.runnable &= !(1 << number);
        let release = match flow {
            Flow::Exited => resident.block.warp_exited(number as u8),
            Flow::Barrier(arrival) => {
                if arrival.mode == BarrierMode::Arrive {
                    resident.release(&Release { waiting: 1 << number, ..Release::default() });
                }
                resident.block.arrive(number as u8, arrival)
            }
            _ => None,
        };
        self.open_barrier(resident, number as u8, release, host);
        if let Some(phases) = resident.block.take_cluster_news() {
            self.tell_cluster(resident, phases, host);
        }
        if resident.block.live_warps == 0 && host.interests.contains(Interests::BLOCKS) {
            self.tell(host, &resident.block, number as u8, EventKind::BlockEnd);
        }
    }

    /// Blocks are dealt to the SMs in turn.
    fn actor(&self, block: &Block, warp: u8) -> Actor {
        let (sms, occupancy) = (u64::from(self.grid.config.sm_count), &self.grid.occupancy);
        let first_slot =
            (block.number / sms % u64::from(occupancy.blocks_per_sm)) as u32 * occupancy.warps_per_block;
        let (sm, warp) = ((block.number % sms) as u32, warp.into());
        Actor { launch: self.grid.id, block: block.number, warp, sm, slot: first_slot + warp }
    }

    fn tell(&self, host: &mut Host<'_>, block: &Block, warp: u8, kind: EventKind) {
        host.probe.event(&Event { cycle: Cycle(self.executed), actor: self.actor(block, warp), kind });
    }
}

/// What the engine borrows while it runs.
struct Host<'a> {
    memory: &'a mut GlobalMemory,
    probe: &'a mut dyn Probe,
    interests: Interests,
}

impl Resident {
    fn start(&mut self, grid: &Grid, number: u64) {
        let warps = grid.occupancy.warps_per_block;
        self.block.start(grid, number);
        self.warps.resize_with(warps as usize, Warp::default);
        self.warps.iter_mut().zip(0..).for_each(|(warp, number)| warp.start(grid, number));
        self.executed.clear();
        self.executed.resize(warps as usize, 0);
        self.next_look = QUANTUM / 4;
        (self.runnable, self.next_warp, self.quanta_left) =
            (u32::MAX >> (32 - warps), 0, QUANTA_PER_TURN * warps);
    }

    fn release(&mut self, release: &Release) {
        bits(release.waiting.into()).for_each(|number| self.warps[number].leave_barrier(release));
        self.runnable |= release.waiting;
    }
}
