//! When the timing engine tries to prove a hang, and what it must add to the proof.
//!
//! Here accesses are on their way at every moment, and a warp that seems to spin may just have won its lock. So the
//! proof must hold twice, with nothing executed in between but the loops that it found.

use super::Standstill;
use crate::{Cycle, Cycles, Fault, GlobalMemory, Profile, ResidentWarp};

/// The time from a launch, or from the end of a block, to the first look.
const PATIENCE: Cycles = Cycles(1 << 13);

pub(crate) struct Watchdog {
    /// When to look next. The engine ends a window there, so that what is seen does not depend on the windows.
    pub due: Cycle,
    /// Since when no block has been seen to end.
    since: Cycle,
    blocks_done: u64,
    /// The instructions executed up to the first look since then.
    executed_before: Option<u64>,
    stage: Stage,
}

enum Stage {
    Resting,
    /// Snapshots of one block have been asked for, which is all that a healthy kernel costs.
    OneBlock,
    AllBlocks,
    /// The proof has held once, when the launches had counted this.
    Confirming(Box<Standstill>, Vec<Profile>),
}

/// What the engine shows of itself.
pub(crate) struct Scene<'a> {
    pub warps: Vec<ResidentWarp<'a>>,
    pub memory: &'a GlobalMemory,
    pub profiles: Vec<Profile>,
    /// Whether a block is on its way to an SM, or will be.
    pub expects_blocks: bool,
    /// Whether a write that no warp waits for is on its way.
    pub expects_writes: bool,
}

impl Watchdog {
    pub(crate) fn new(now: Cycle) -> Self {
        Self { due: now + PATIENCE, since: now, blocks_done: 0, executed_before: None, stage: Stage::Resting }
    }

    /// Whether no block has ended since the last time. If one has, there is no need to look.
    pub(crate) fn is_suspicious(&mut self, blocks_done: u64) -> bool {
        let is_suspicious = blocks_done == self.blocks_done;
        if !is_suspicious {
            *self = Self { blocks_done, ..Self::new(self.due) };
        }
        is_suspicious
    }

    pub(crate) fn look(&mut self, scene: &Scene<'_>) -> Result<(), Box<Fault>> {
        let warps = &scene.warps[..];
        let first_block = warps.chunk_by(|a, b| std::ptr::eq(a.block, b.block)).next().unwrap_or_default();
        let executed: u64 = scene.profiles.iter().map(|profile| profile.total().executed).sum();
        let executed = executed - *self.executed_before.get_or_insert(executed);
        let prove = |warps| Standstill::prove(warps, scene.memory, executed);
        let prove_all = || {
            let is_quiet = |proof: &Standstill| proof.sends_writes || !scene.expects_writes;
            prove(warps).filter(|proof| !scene.expects_blocks && !proof.code.is_empty() && is_quiet(proof))
        };
        let next = match std::mem::replace(&mut self.stage, Stage::Resting) {
            Stage::Resting => Some((Stage::OneBlock, first_block)),
            Stage::OneBlock => prove(first_block).map(|_| (Stage::AllBlocks, warps)),
            Stage::AllBlocks => {
                prove_all().map(|proof| (Stage::Confirming(Box::new(proof), scene.profiles.clone()), warps))
            }
            Stage::Confirming(before, profiles) => match prove_all() {
                Some(proof) if proof.paths == before.paths && proof.covers(&profiles, &scene.profiles) => {
                    return Err(proof.fault());
                }
                _ => None,
            },
        };
        for resident in warps {
            resident.warp.snapshot.is_wanted.set(false);
            resident.warp.snapshot.taken.set(None);
        }
        let waited = self.due - self.since;
        let Some((stage, watched)) = next else {
            self.due = self.due + Cycles(waited.0 / 2);
            return Ok(());
        };
        watched.iter().for_each(|resident| resident.warp.snapshot.is_wanted.set(true));
        (self.stage, self.due) = (stage, self.due + Cycles(waited.0 / 4));
        Ok(())
    }
}

impl Standstill {
    /// Whether its loops hold every instruction that has issued between two counts of the same launches.
    fn covers(&self, before: &[Profile], after: &[Profile]) -> bool {
        before.iter().zip(after).all(|(before, after)| {
            let mut counts = before.instructions.iter().zip(&after.instructions).zip(0..);
            counts.all(|((then, now), pc)| {
                then.executed == now.executed || self.code.contains(&(after.launch, isa::Pc(pc)))
            })
        })
    }
}
