//! Follows a copy of one warp, on memory that does not change, until its course repeats.
//!
//! The course repeats when the warp is back where it was with the same values in the registers that steer it.
//! Those are found by slicing backwards from its branches and addresses (Weiser, 1981), so a loop that counts its
//! spins or backs off repeats, and one that counts towards an end or watches the clock does not. The point to come
//! back to moves at each power of two, as in Brent's search for a cycle.

use isa::{
    AsyncOp, BarrierMode, Instruction, LaneMask, Location, Op, PREDICATE_SLOTS, Pc, Pipe, Register, abi,
};

use crate::execute::block::Block;
use crate::execute::copies::{AsyncInstruction, Effect, Execution};
use crate::execute::decode::{Action, MemoryOp};
use crate::execute::warp::Warp;
use crate::execute::warp::access::Footprint;
use crate::execute::warp::control::Surroundings;
use crate::execute::warp::paths::Flow;
use crate::launch::grid::Grid;
use crate::{AccessKind, Address, Cycle, GlobalMemory, LaunchId, MemorySpace, ResidentWarp, Wait, WarpPath};

/// A word of global memory, or of the shared memory of a launch's block.
pub(super) type Word = (Option<(LaunchId, u64)>, u64);

/// A loop that a warp never leaves.
#[derive(Default)]
pub(super) struct Lap {
    pub paths: Vec<WarpPath>,
    pub code: Vec<Pc>,
    /// These count from where the warp was, and so include its way into the loop.
    pub read: Vec<Word>,
    pub changed: Vec<Word>,
    pub barriers: Vec<u8>,
    pub sends_writes: bool,
    /// Its lanes that vote true at a reducing barrier.
    pub ayes: Option<u32>,
}

struct Step {
    pc: Pc,
    active: LaneMask,
    enabled: LaneMask,
    /// Whether it wrote something new, which then must never be read, whatever it was.
    changes_memory: bool,
    /// What its first lane read.
    read: Option<Wait>,
}

struct Follower<'a> {
    resident: &'a ResidentWarp<'a>,
    memory: &'a GlobalMemory,
    /// A copy of the block, whose shared memory is put back after each write.
    block: &'a mut Block,
    warp: Warp,
    footprint: Footprint,
    lap: Lap,
}

/// For each predicate and then each row, the lanes in which it steers the warp.
struct Slice {
    lanes: Vec<LaneMask>,
    reads_clock: bool,
}

impl Lap {
    pub(super) fn find<'a>(
        resident: &'a ResidentWarp<'a>,
        warp: Warp,
        block: &'a mut Block,
        memory: &'a GlobalMemory,
        most_steps: usize,
    ) -> Option<Self> {
        let (footprint, lap) = Default::default();
        let mut follower = Follower { resident, memory, block, warp, footprint, lap };
        let mut length = 16;
        while length <= most_steps {
            let (start, mut steps) = (follower.warp.clone(), Vec::with_capacity(length));
            let mut slice = Slice::empty(&start);
            for _ in 0..length {
                steps.push(follower.step()?);
                let now = &follower.warp;
                // A longer lap has no smaller a slice, so the last one rules out most returns cheaply.
                if now.paths == start.paths && slice.is_same(&start, now) && now.stack == start.stack {
                    slice = Slice::of(&steps, resident.grid, now);
                    if slice.reads_clock {
                        return None;
                    } else if slice.is_same(&start, now) {
                        return Some(follower.finish(&steps));
                    }
                }
            }
            length *= 2;
        }
        None
    }
}

impl Follower<'_> {
    /// Executes an instruction. Gives nothing if that ends a thread, faults or does what cannot be followed.
    fn step(&mut self) -> Option<Step> {
        let (grid, pc) = (self.resident.grid, self.warp.paths.pc);
        let instruction = &grid.code.instructions[pc.index()];
        let (active, enabled) = (self.warp.paths.active, self.warp.enabled(instruction));
        let mut step = Step { pc, active, enabled, changes_memory: false, read: None };
        match &instruction.action {
            _ if enabled.is_empty() => {}
            Action::Compute(routine) => self.warp.compute(grid, instruction, routine, enabled),
            Action::Memory(op) if can_follow(grid.kernel().code[pc.index()].op) => {
                self.access(op, &mut step)?
            }
            Action::Async(instruction) => self.wait(instruction, &mut step)?,
            Action::Other(other) if can_follow(other.op) => {
                let (sm, slot, live) =
                    (self.resident.actor.sm, self.resident.actor.slot, self.warp.paths.live);
                let (block, memory, output) = (&*self.block, self.memory, &mut Vec::new());
                let mut around =
                    Surroundings { grid, block, memory, sm, slot, now: Cycle(0), is_settled: false, output };
                let flow =
                    self.warp.control(other, enabled, enabled | instruction.broadcast, &mut around).ok()?;
                if let Flow::Barrier(arrival) = flow {
                    let votes = !matches!(arrival.mode, BarrierMode::Sync | BarrierMode::Arrive);
                    let ayes = arrival.ayes.into();
                    if votes && self.lap.ayes.replace(ayes).is_some_and(|before| before != ayes) {
                        return None;
                    }
                    self.lap.barriers.push(arrival.number);
                    self.warp.paths.leave_barrier();
                }
                return (flow != Flow::Stuck && self.warp.paths.live == live).then_some(step);
            }
            _ => return None,
        }
        self.warp.paths.advance();
        Some(step)
    }

    /// Follows a wait. No copy is in flight, so only one for an mbarrier can fail.
    fn wait(&mut self, instruction: &AsyncInstruction, step: &mut Step) -> Option<()> {
        let only_waits = matches!(
            instruction.op,
            AsyncOp::Test { .. } | AsyncOp::Sleep | AsyncOp::Wait | AsyncOp::ProxyFence
        );
        let (warp, footprint, grid) = (&mut self.warp, &mut self.footprint, self.resident.grid);
        let (lanes, memory, block) = (step.enabled, self.memory, &mut *self.block);
        let execution =
            Execution { instruction, lanes, warp, grid, block, memory, footprint, listener: None };
        if let Effect::Unfinished(test) = only_waits.then(|| execution.run())?.ok()? {
            let owner = Some((self.resident.actor.launch, self.resident.actor.block));
            let words =
                test.addresses().flat_map(|address| [0, 1].map(|k| (owner, u64::from(address / 4 + k))));
            self.lap.read.extend(words);
            step.read = test.wait(self.block);
        }
        Some(())
    }

    fn access(&mut self, op: &MemoryOp, step: &mut Step) -> Option<()> {
        let (grid, footprint, bytes) = (self.resident.grid, &mut self.footprint, op.width.bytes() as usize);
        self.warp.access(op, step.enabled, (grid, self.block, self.memory), footprint).ok()?;
        // What another block holds is not followed.
        footprint.remote.is_empty().then_some(())?;
        let (reads, lap) = (op.destination.is_some(), &mut self.lap);
        let mut note = |space, owner, address: u64, before: &[u8], after: &[u8]| {
            let words = (address / 4..(address + bytes as u64).div_ceil(4)).map(|word| (owner, word));
            if reads {
                lap.read.extend(words.clone());
                let value = before.iter().take(8).rev().fold(0, |value, &byte| value << 8 | u64::from(byte));
                step.read.get_or_insert(Wait::Change { space, address, value });
            }
            if before != after {
                lap.changed.extend(words);
                step.changes_memory = true;
            }
        };
        let owner = Some((self.resident.actor.launch, self.resident.actor.block));
        for lane in footprint.shared.lanes() {
            let (address, start) =
                (footprint.low.0[lane], (footprint.low.0[lane] - abi::SHARED_START) as usize);
            let (before, after) =
                (&self.resident.block.shared[start..][..bytes], &mut self.block.shared[start..][..bytes]);
            note(MemorySpace::Shared, owner, address.into(), before, after);
            after.copy_from_slice(before);
        }
        for access in &footprint.lines {
            let mut before = [0; 128];
            let mapped = self.memory.mapped_from(access.line).min(before.len());
            self.memory.read(access.line.address(), &mut before[..mapped]).ok()?;
            let mut after = before;
            self.warp.transfer(op, grid, &mut after, &footprint.offsets, access.lanes);
            for offset in access.lanes.lanes().map(|lane| footprint.offsets.0[lane] as usize) {
                let (Address(address), part) =
                    (access.line.address().offset(offset as u64), offset..offset + bytes);
                note(MemorySpace::Global, None, address, &before[part.clone()], &after[part]);
            }
        }
        self.lap.sends_writes |= op.kind != AccessKind::Load && !reads && footprint.shared != step.enabled;
        Some(())
    }

    /// Puts each set of lanes at the same place of its loop, wherever in the loop the warp was found.
    fn finish(self, steps: &[Step]) -> Lap {
        let ResidentWarp { grid, block, .. } = *self.resident;
        let mut ranked: Vec<_> = steps.iter().filter(|step| !step.enabled.is_empty()).collect();
        ranked.sort_by_key(|step| {
            let read = match step.read {
                Some(Wait::Change { space, address, .. }) => Some((space != MemorySpace::Global, address)),
                Some(Wait::Mbarrier { address, .. }) => Some((true, address.into())),
                _ => None,
            };
            let is_branch = matches!(grid.kernel().code[step.pc.index()].op, Op::Branch(_));
            (read.is_none(), read, !is_branch, std::cmp::Reverse(step.pc), step.enabled.0)
        });
        let (mut lap, mut left) = (self.lap, self.warp.paths.live);
        let mut place = |pc, lanes: LaneMask, wait| {
            let (lanes, warp) = (lanes & left, self.warp.number.into());
            if !lanes.is_empty() {
                lap.paths.push(WarpPath {
                    place: self.warp.place(grid, block, lanes.first(), pc),
                    warp,
                    lanes,
                    wait,
                });
                left &= !lanes;
            }
        };
        ranked.iter().for_each(|step| place(step.pc, step.enabled, step.read.unwrap_or(Wait::Looping)));
        for path in self.warp.describe(grid, block) {
            place(path.place.pc, path.lanes, if path.wait == Wait::Running { Wait::Turn } else { path.wait });
        }
        lap.code = steps.iter().map(|step| step.pc).collect();
        lap
    }
}

/// Whether all that the instruction does is to the warp or to memory. What is not listed is taken for progress.
fn can_follow(op: Op) -> bool {
    use Op::*;
    matches!(op, Load(_) | Store(_) | Atomic(_) | Matrix(_))
        || matches!(op, Branch(_) | BranchIndirect(_) | BranchIfDiverged | Exit | Yield | Sleep | Nop)
        || matches!(op, Converge | ConvergeSetup | ConvergeBreak | ConvergeSave | ConvergeRestore)
        || matches!(op, WarpSync | WarpSyncExclusive | Barrier(_) | BarrierResult | Fence(_) | InvalidateL1)
        || matches!(op, ReadSpecial(_) | LoadConstant { .. } | Prefetch | Service(isa::Service::Printf))
}

impl Slice {
    fn empty(warp: &Warp) -> Self {
        Self { lanes: vec![LaneMask::NONE; PREDICATE_SLOTS + warp.rows.len()], reads_clock: false }
    }

    /// What steers the warp at the start of `steps`, if it takes them again and again.
    fn of(steps: &[Step], grid: &Grid, warp: &Warp) -> Self {
        let mut slice = Self::empty(warp);
        loop {
            let at_end = slice.lanes.clone();
            steps.iter().rev().for_each(|step| slice.undo(step, &grid.kernel().code[step.pc.index()], grid));
            slice.lanes.iter_mut().zip(&at_end).for_each(|(lanes, &more)| *lanes |= more);
            if slice.lanes == at_end {
                return slice;
            }
        }
    }

    /// Goes from what steers after a step to what steers before it.
    fn undo(&mut self, step: &Step, instruction: &Instruction, grid: &Grid) {
        let written =
            if instruction.is_uniform() && !step.enabled.is_empty() { LaneMask::ALL } else { step.enabled };
        let (mut is_needed, mut may_be_needed) = (false, false);
        for entry in instruction.writes().flat_map(|register| entries(register, grid)) {
            is_needed |= !(self.lanes[entry] & written).is_empty();
            may_be_needed |= !self.lanes[entry].is_empty();
            self.lanes[entry] &= !written;
        }
        let op = instruction.op;
        let (steers, sources) = match op {
            Op::Compute(_) | Op::ReadSpecial(_) => (false, if is_needed { usize::MAX } else { 0 }),
            Op::Matrix(op) if op.access().is_none() => (false, if is_needed { usize::MAX } else { 0 }),
            Op::Sleep | Op::Async(AsyncOp::Sleep) | Op::Service(_) => {
                (false, if is_needed { usize::MAX } else { 0 })
            }
            // The first three sources are the address.
            _ if step.changes_memory && !is_needed => (true, 3),
            _ => (true, usize::MAX),
        };
        self.reads_clock |= is_needed && matches!(op, Op::ReadSpecial(register) if tells_time(register));
        // What a warp group's product reads is not noted, so it may give something new each time, as the clock does.
        self.reads_clock |= is_needed && matches!(op, Op::Matrix(op) if op.is_for_group());
        let reads_all_lanes = op.pipe() == Pipe::Shuffle || matches!(op, Op::Matrix(_));
        let lanes = if reads_all_lanes { LaneMask::ALL } else { step.enabled };
        let sources = instruction.sources.iter().take(sources).filter_map(|source| source.register());
        let guard =
            instruction.guard.filter(|_| steers || may_be_needed).map(|guard| (guard.predicate, step.active));
        for (register, lanes) in sources.map(|register| (register, lanes)).chain(guard) {
            entries(register, grid).for_each(|entry| self.lanes[entry] |= lanes);
        }
    }

    fn is_same(&self, a: &Warp, b: &Warp) -> bool {
        let predicates = a.predicates.iter().zip(&b.predicates).map(|(a, b)| LaneMask(a.0 ^ b.0));
        let rows = a.rows.iter().zip(&b.rows).zip(&self.lanes[PREDICATE_SLOTS..]);
        predicates.zip(&self.lanes).all(|(differing, &lanes)| (differing & lanes).is_empty())
            && rows.into_iter().all(|((a, b), lanes)| lanes.lanes().all(|lane| a.0[lane] == b.0[lane]))
    }
}

fn entries(register: Register, grid: &Grid) -> std::ops::Range<usize> {
    let first = match grid.code.layout.locate(register) {
        Location::Predicate(slot) => slot.into(),
        Location::Row(row) => PREDICATE_SLOTS + row as usize,
        _ => return 0..0,
    };
    first..first + usize::from(register.count)
}

fn tells_time(register: isa::SpecialRegister) -> bool {
    use isa::SpecialRegister::*;
    matches!(register, Clock | ClockHi | Clock64 | GlobaltimerLo | GlobaltimerHi | Globaltimer)
}
