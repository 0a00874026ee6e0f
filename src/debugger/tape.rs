//! The run as a sequence of steps, each an instruction of one warp, which can be searched both ways.
//!
//! A replay runs ahead of the user and notes the steps. The latest are kept, and older ones are made again.

use std::collections::{HashMap, VecDeque};
use std::ops::ControlFlow;
use std::sync::Arc;

use isa::{BranchKind, LaneMask, Op, Pc, WARP_SIZE};
use report::{KernelDefect, KernelFault};
use sim_core::check::{Checker, Severity};
use sim_core::{
    Actor, Address, AsyncEvent, CopyPart, Cycle, Event, EventKind, Interests, MemoryAccess, Probe, Profile,
    Progress, SyncKind,
};

use super::replay::{Moment, Replay};
use crate::{Result, Simulation, is_interrupted};

const STEPS_KEPT: usize = 1 << 15;

/// A place in the run. Several warps issue in one cycle: they count from 1, and 0 is before them all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Position {
    pub moment: Moment,
    pub rank: u32,
}

#[derive(Clone)]
pub(super) struct Step {
    pub position: Position,
    pub actor: Actor,
    pub pc: Pc,
    pub active: LaneMask,
    /// What each lane executed last.
    pub previous: [Option<Pc>; WARP_SIZE],
    /// How many calls deep its lanes are.
    pub depth: u32,
    pub ends_warp: bool,
    /// Each with the block whose shared memory it reaches, or else its own.
    pub accesses: Vec<(u64, MemoryAccess)>,
    /// What the asynchronous copies that it asks for will move, each with the block that it writes to.
    pub copies: Vec<(u64, CopyPart)>,
    pub output: String,
    pub defects: Vec<KernelDefect>,
}

/// How a search forwards ended.
pub(super) enum Found {
    Step(Box<Step>),
    Interrupted(Box<Step>),
    End,
}

pub(super) struct Tape<'a> {
    simulation: &'a Simulation,
    replay: Replay<'a>,
    recorder: Recorder,
    /// The last step that is no longer kept.
    dropped: Option<Position>,
}

struct Recorder {
    steps: VecDeque<Step>,
    launch: usize,
    /// Of the launch in flight: its profile at the start, and its warps by block and number.
    profile: Option<Profile>,
    warps: HashMap<(u64, u32), Trail>,
    checker: Checker,
    /// The steps at which the checker has found its latest errors.
    blamed: Vec<usize>,
}

#[derive(Default)]
struct Trail {
    previous: [Option<Pc>; WARP_SIZE],
    depths: [u32; WARP_SIZE],
    ended: u32,
}

impl<'a> Tape<'a> {
    pub(super) fn new(simulation: &'a Simulation) -> Result<Self> {
        let (replay, mut checker) = (Replay::new(simulation)?, simulation.checker());
        for (buffer, &address) in simulation.job.buffers.iter().zip(&replay.addresses) {
            if simulation.starts_unwritten(&buffer.name) {
                checker.allocated(Address(address), buffer.layout.bytes());
            }
        }
        let (steps, launch, profile, warps, blamed) = Default::default();
        Ok(Self {
            simulation,
            replay,
            recorder: Recorder { steps, launch, profile, warps, checker, blamed },
            dropped: None,
        })
    }

    /// What ended the run early, once a search has come to its end.
    pub(super) fn fault(&self) -> Option<&KernelFault> {
        self.replay.fault.as_ref()
    }

    pub(super) fn addresses(&self) -> &[u64] {
        &self.replay.addresses
    }

    /// The address and size of one of the program's variables.
    pub(super) fn variable(&self, name: &str) -> Option<(Address, u64)> {
        self.replay.machine.gpu.variable(self.replay.machine.module, name)
    }

    /// The first step from `start` on that is wanted. Every step on the way is shown to `is_wanted`.
    pub(super) fn forwards(
        &mut self,
        start: Position,
        mut is_wanted: impl FnMut(&Step) -> bool,
    ) -> Result<Found> {
        if self.dropped >= Some(start) {
            *self = Self::new(self.simulation)?;
        }
        let mut seen = 0;
        loop {
            let steps = &self.recorder.steps;
            let mut fresh = steps.range(seen..).filter(|step| step.position >= start);
            if let Some(step) = fresh.find(|step| is_wanted(step)) {
                return Ok(Found::Step(Box::new(step.clone())));
            } else if self.replay.is_over() {
                return Ok(Found::End);
            } else if let Some(last) = steps.back().filter(|last| is_interrupted() && last.position >= start)
            {
                return Ok(Found::Interrupted(Box::new(last.clone())));
            }
            let excess = steps.len().saturating_sub(STEPS_KEPT);
            self.dropped =
                self.recorder.steps.drain(..excess).next_back().map(|step| step.position).or(self.dropped);
            seen = self.recorder.steps.len();
            self.record()?;
        }
    }

    /// The last step before `end` that is wanted.
    pub(super) fn backwards(
        &mut self,
        end: Position,
        is_wanted: impl Fn(&Step) -> bool,
    ) -> Result<Option<Step>> {
        self.forwards(end, |_| true)?;
        let kept = self.recorder.steps.iter().rev().find(|step| step.position < end && is_wanted(step));
        if kept.is_some() || self.dropped.is_none() {
            return Ok(kept.cloned());
        }
        let mut last = None;
        let found = self.forwards(Position::default(), |step| {
            if step.position < end && is_wanted(step) {
                last = Some(step.clone());
            }
            step.position >= end
        })?;
        match found {
            Found::Interrupted(_) => Err(crate::Error::new("interrupted")),
            _ => Ok(last),
        }
    }

    fn record(&mut self) -> Result<()> {
        let recorder = &mut self.recorder;
        recorder.launch = self.replay.now.launch;
        self.replay.advance(None, recorder)?;
        let defects = recorder.checker.take_defects(self.replay.machine.gpu.memory()).into_iter();
        for (defect, index) in
            defects.filter(|defect| defect.severity == Severity::Error).zip(recorder.blamed.drain(..))
        {
            recorder.steps[index]
                .defects
                .push(KernelDefect::new(defect, Arc::clone(&self.simulation.kernels.listing)));
        }
        Ok(())
    }
}

impl Recorder {
    fn issue(&mut self, (cycle, actor): (Cycle, Actor), pc: Pc, active: LaneMask, enabled: LaneMask) {
        let moment = Moment { launch: self.launch, cycle };
        let before = self.steps.back().map(|step| step.position).filter(|position| position.moment == moment);
        let position = Position { moment, rank: before.map_or(1, |position| position.rank + 1) };
        let trail = self.warps.entry((actor.block, actor.warp)).or_default();
        let (previous, depth) = (trail.previous, trail.depths[active.first()]);
        let (accesses, output, defects) = Default::default();
        self.steps.push_back(Step {
            position,
            actor,
            pc,
            active,
            previous,
            depth,
            ends_warp: false,
            accesses,
            copies: Vec::new(),
            output,
            defects,
        });
        active.lanes().for_each(|lane| trail.previous[lane] = Some(pc));
        let change = match self.profile.as_ref().map(|profile| profile.kernel().code[pc.index()].op) {
            Some(Op::Branch(BranchKind::Call) | Op::BranchIndirect(BranchKind::Call)) => 1,
            Some(Op::Branch(BranchKind::Return) | Op::BranchIndirect(BranchKind::Return)) => -1,
            _ => return,
        };
        enabled
            .lanes()
            .for_each(|lane| trail.depths[lane] = trail.depths[lane].saturating_add_signed(change));
    }

    /// Counts lanes out, and gives whether they were their warp's last.
    fn exit(&mut self, actor: Actor, lanes: LaneMask) -> bool {
        let threads = self.profile.as_ref().map_or(0, |profile| profile.block.count() as u32);
        let trail = self.warps.entry((actor.block, actor.warp)).or_default();
        trail.ended += lanes.count();
        let is_last = trail.ended >= (threads - actor.warp * WARP_SIZE as u32).min(WARP_SIZE as u32);
        is_last && self.warps.remove(&(actor.block, actor.warp)).is_some()
    }
}

impl Probe for Recorder {
    fn interests(&self) -> Interests {
        Interests::ISSUE | Interests::ACCESSES | Interests::SYNC | self.checker.interests()
    }

    fn launch_started(&mut self, profile: &Profile) {
        self.profile = Some(profile.clone());
        self.checker.launch_started(profile);
    }

    fn launch_ended(&mut self, profile: &Profile) {
        self.checker.launch_ended(profile);
    }

    /// An instruction's other events come straight after its issue.
    fn event(&mut self, event: &Event) {
        if let EventKind::Issue { pc, active, enabled, .. } = event.kind {
            self.issue((event.cycle, event.actor), pc, active, enabled);
        }
        let errors = self.checker.errors();
        self.checker.event(event);
        let Some(last) = self.steps.len().checked_sub(1) else { return };
        self.blamed.extend((errors..self.checker.errors()).map(|_| last));
        match &event.kind {
            EventKind::Access(access) => {
                self.steps[last].accesses.push((event.actor.block, MemoryAccess::clone(access)))
            }
            EventKind::RemoteAccess { owner, access, .. } => {
                self.steps[last].accesses.push((*owner, MemoryAccess::clone(access)))
            }
            EventKind::Async { event, .. } if let AsyncEvent::Copy { parts, block, .. } = &**event => {
                self.steps[last].copies.extend(parts.iter().map(|&part| (*block, part)))
            }
            EventKind::Output(text) => self.steps[last].output.push_str(text),
            &EventKind::Sync { lanes, kind: SyncKind::Exit, .. } => {
                self.steps[last].ends_warp = self.exit(event.actor, lanes)
            }
            _ => {}
        }
    }

    fn progress(&mut self, _: &Progress) -> ControlFlow<()> {
        ControlFlow::Break(())
    }
}
