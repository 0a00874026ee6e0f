//! Finding a launch that can never end, without a limit on its cycles.
//!
//! Nothing is judged by how long it has taken. A hang is proved: each warp either waits at a barrier that no other
//! will reach, or goes round a loop whose course repeats exactly ([`lap`]), and no loop changes what any loop reads.
//! The proof runs on copies, so it disturbs nothing. It is tried ever more rarely, and on a healthy kernel it fails
//! at the first warp.

mod lap;
mod watchdog;

use std::cell::Cell;

use isa::Pc;
use rustc_hash::FxHashSet;

use self::lap::Lap;
pub(crate) use self::watchdog::{Scene, Watchdog};
use crate::execute::block::BARRIERS;
use crate::execute::warp::Warp;
use crate::execute::warp::private::nearest_shared;
use crate::{Address, Buffer, Fault, GlobalMemory, LaunchId, MemorySpace, ResidentWarp, Wait, WarpPath};

/// The longest loop that is followed, in instructions.
const LONGEST_LAP: u64 = 1 << 16;
/// The proof for one warp may take this part of the instructions that have been executed.
const SHARE_OF_WORK: u64 = 512;

/// A copy of a warp from a moment at which it waited for no load, made on request at its next branch.
#[derive(Default)]
pub(crate) struct Snapshot {
    is_wanted: Cell<bool>,
    taken: Cell<Option<Box<Warp>>>,
}

/// A copy of a warp has no snapshot of its own.
impl Clone for Snapshot {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl Warp {
    #[inline(always)]
    pub(crate) fn offer_snapshot(&self, is_settled: bool) {
        #[cold]
        fn take(warp: &Warp) {
            warp.snapshot.is_wanted.set(false);
            warp.snapshot.taken.set(Some(Box::new(warp.clone())));
        }
        if self.snapshot.is_wanted.get() && is_settled {
            take(self);
        }
    }
}

/// Warps none of which can get anywhere, unless something else changes memory.
#[derive(Default)]
pub(crate) struct Standstill {
    paths: Vec<WarpPath>,
    /// What the loops read.
    polled: Vec<(MemorySpace, Buffer)>,
    /// The instructions of all the loops.
    code: FxHashSet<(LaunchId, Pc)>,
    /// Whether a loop sends writes that it does not wait for.
    sends_writes: bool,
}

impl Standstill {
    /// The warps must be whole blocks, one after another. `executed` is the work done so far, and bounds ours.
    pub(crate) fn prove(warps: &[ResidentWarp<'_>], memory: &GlobalMemory, executed: u64) -> Option<Self> {
        let steps = (executed / SHARE_OF_WORK).clamp(64, LONGEST_LAP) as usize;
        let (mut proof, mut read, mut changed) =
            (Self::default(), FxHashSet::default(), FxHashSet::default());
        for block in warps.chunk_by(|a, b| std::ptr::eq(a.block, b.block)) {
            for (resident, lap) in block.iter().zip(laps(block, memory, steps)?) {
                let Some(lap) = lap else {
                    proof.paths.extend(resident.paths());
                    continue;
                };
                read.extend(lap.read.iter().copied());
                changed.extend(lap.changed.iter().copied());
                proof.add(resident, lap, memory);
            }
        }
        read.is_disjoint(&changed).then_some(proof)
    }

    fn add(&mut self, resident: &ResidentWarp<'_>, lap: Lap, memory: &GlobalMemory) {
        for path in &lap.paths {
            let Wait::Change { space, address, .. } = path.wait else { continue };
            let buffer = match space {
                MemorySpace::Shared => Some(nearest_shared(resident.grid, address)),
                _ => memory.nearest(Address(address)).cloned(),
            };
            self.polled.extend(buffer.map(|buffer| (space, buffer)).filter(|it| !self.polled.contains(it)));
        }
        self.paths.extend(lap.paths);
        self.code.extend(lap.code.into_iter().map(|pc| (resident.actor.launch, pc)));
        self.sends_writes |= lap.sends_writes;
    }

    pub(crate) fn fault(self) -> Box<Fault> {
        Fault::hang(self.paths, self.polled)
    }
}

/// The loop of each warp of a block, or none for a warp that can never run; or nothing if any may get somewhere.
///
/// Loops are followed as if every barrier opened. A warp that waits at one that some loop reaches is followed too.
fn laps(block: &[ResidentWarp<'_>], memory: &GlobalMemory, steps: usize) -> Option<Vec<Option<Lap>>> {
    let mut laps: Vec<Option<Lap>> = block.iter().map(|_| None).collect();
    let mut reached = [false; BARRIERS];
    let mut scratch = block.first().filter(|first| first.block.copies_in_flight == 0)?.block.clone();
    loop {
        let may_run = |resident: &ResidentWarp<'_>| match resident.block.wait_of(resident.warp.number) {
            Some(Wait::Barrier { number, .. }) => reached[number as usize],
            // No loop that is followed arrives at either.
            Some(Wait::ClusterBarrier { .. } | Wait::Registers { .. }) => false,
            _ => !resident.warp.paths.active.is_empty(),
        };
        let Some(next) = (0..block.len()).find(|&k| laps[k].is_none() && may_run(&block[k])) else { break };
        let lap = Lap::find(&block[next], settled_copy(&block[next])?, &mut scratch, memory, steps)?;
        lap.barriers.iter().for_each(|&number| reached[usize::from(number)] = true);
        laps[next] = Some(lap);
    }
    // Each loop took a reducing barrier to give what it last gave, which must be what their votes add up to.
    let ayes: u32 = laps.iter().flatten().filter_map(|lap| lap.ayes).sum();
    let votes_agree = |(resident, lap): (&ResidentWarp<'_>, &Option<Lap>)| {
        lap.as_ref().is_none_or(|lap| lap.ayes.is_none() || resident.warp.barrier_result.0 == ayes)
    };
    block.iter().zip(&laps).all(votes_agree).then_some(laps)
}

fn settled_copy(resident: &ResidentWarp<'_>) -> Option<Warp> {
    let taken = resident.warp.snapshot.taken.take();
    if !resident.is_settled {
        return taken.map(|warp| *warp);
    }
    let mut warp = resident.warp.clone();
    if resident.block.wait_of(warp.number).is_some() {
        warp.paths.leave_barrier();
    }
    Some(warp)
}
