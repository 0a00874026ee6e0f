//! The cluster barrier, as one block sees it.
//!
//! Each warp counts its arrivals and its waits. Once all the block's warps have arrived for a phase, or exited, the
//! block tells every block of the cluster, itself included. A wait ends when all have been heard from.

use isa::{ClusterStep, WARP_SIZE, abi};

use crate::Wait;
use crate::support::bits;

/// How many phases a warp or a block has arrived for.
pub(crate) type Phases = u32;
/// Whoever has exited has arrived for them all.
const EXITED: Phases = Phases::MAX;

#[derive(Clone)]
pub(crate) struct ClusterBarrier {
    /// By warp.
    arrivals: Vec<Phases>,
    waits: Vec<Phases>,
    /// Bit `n` is set while warp `n` waits.
    waiting: u32,
    /// What the block has told the others.
    told: Phases,
    /// By rank: what each block has told this one.
    heard: Vec<Phases>,
}

impl ClusterBarrier {
    pub(crate) fn new(warps: u32, blocks: u32) -> Self {
        debug_assert!(warps as usize <= WARP_SIZE && blocks as usize <= abi::MAX_CLUSTER_BLOCKS);
        let by_warp = vec![0; warps as usize];
        Self {
            arrivals: by_warp.clone(),
            waits: by_warp,
            waiting: 0,
            told: 0,
            heard: vec![0; blocks as usize],
        }
    }

    /// Gives the warps whose wait is over.
    pub(crate) fn step(&mut self, warp: u8, step: ClusterStep) -> u32 {
        match step {
            ClusterStep::Arrive => self.arrivals[usize::from(warp)] += 1,
            ClusterStep::Wait => self.waiting |= 1 << warp,
        }
        self.open()
    }

    pub(crate) fn exit(&mut self, warp: u8) {
        self.arrivals[usize::from(warp)] = EXITED;
    }

    /// What the block must now tell the cluster, if anything.
    pub(crate) fn take_news(&mut self) -> Option<Phases> {
        let reached = self.arrivals.iter().copied().min()?;
        (reached > std::mem::replace(&mut self.told, reached)).then_some(reached)
    }

    /// Takes a block's news, and gives the warps whose wait is over.
    pub(crate) fn hear(&mut self, rank: u8, phases: Phases) -> u32 {
        let heard = &mut self.heard[usize::from(rank)];
        *heard = phases.max(*heard);
        self.open()
    }

    fn open(&mut self) -> u32 {
        let complete = self.heard.iter().copied().min().unwrap_or(0);
        let before = self.waiting;
        for warp in bits(before.into()) {
            if self.waits[warp] < complete {
                self.waits[warp] += 1;
                self.waiting &= !(1 << warp);
            }
        }
        before & !self.waiting
    }

    pub(crate) fn wait_of(&self, warp: u8) -> Option<Wait> {
        let passed = *self.waits.get(usize::from(warp)).filter(|_| self.waiting >> warp & 1 != 0)?;
        let counts =
            |all: &[Phases]| (all.iter().filter(|&&phases| phases > passed).count() as u32, all.len() as u32);
        Some(Wait::ClusterBarrier { blocks: counts(&self.heard), warps: counts(&self.arrivals) })
    }
}
