//! Cache policies: replacement, bypass and prefetch.
//!
//! A set's lines stand in order, and the last is the victim. A policy says where a new line goes and where a line
//! that hits moves to, which spells LRU, FIFO and their adaptive relatives (Jiménez, MICRO 2013).

use isa::{CacheHint, Pc};

use super::{PolicyCounters, Registry};
use crate::{AccessKind, Line, Sectors};

/// Which cache asks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CacheLevel {
    /// An SM's L1.
    L1,
    /// An L2 slice.
    L2,
}

/// One warp's access to one line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CacheAccess {
    /// Which cache it has reached.
    pub level: CacheLevel,
    /// The line.
    pub line: Line,
    /// The sectors that it wants.
    pub sectors: Sectors,
    /// What it does.
    pub kind: AccessKind,
    /// What the program expects of the line.
    pub hint: CacheHint,
    /// The instruction.
    pub pc: Pc,
    /// The warp's SM.
    pub sm: u16,
    /// The warp's slot on that SM.
    pub slot: u16,
}

/// Decides what a cache keeps. Positions count from 0, the last to be evicted, and are capped at the set's size.
/// The defaults are LRU that heeds the program's hints.
pub trait CachePolicy: Send {
    /// Where a line that is not in its set of `ways` lines goes; `None` bypasses the cache.
    fn insert(&mut self, access: &CacheAccess, ways: usize) -> Option<usize> {
        match (access.hint, access.level) {
            (CacheHint::NoAllocate, CacheLevel::L1) => None,
            (CacheHint::EvictFirst, _) => Some(ways / 2),
            _ => Some(0),
        }
    }

    /// Where the line at `position` moves to when it is used.
    fn promote(&mut self, _access: &CacheAccess, _position: usize) -> usize {
        0
    }

    /// Further sectors of the line to fetch with a miss.
    fn prefetch(&mut self, _access: &CacheAccess) -> Sectors {
        Sectors::NONE
    }

    /// Adds any counters of its own.
    fn count(&self, _counters: &mut PolicyCounters) {}

    /// Whether it keeps all these defaults. The cache then applies them without asking, which is faster.
    #[doc(hidden)]
    fn is_lru(&self) -> bool {
        false
    }
}

pub(super) fn register(registry: &mut Registry<dyn CachePolicy>) {
    registry.register("lru", |_| Box::new(LeastRecentlyUsed));
    registry.register("fifo", |_| Box::new(FirstInFirstOut));
    registry.register("bimodal", |_| Box::new(Bimodal { insertions: 0 }));
    registry.register("whole_line", |_| Box::new(WholeLine));
}

struct LeastRecentlyUsed;

impl CachePolicy for LeastRecentlyUsed {
    fn is_lru(&self) -> bool {
        true
    }
}

struct FirstInFirstOut;

impl CachePolicy for FirstInFirstOut {
    fn promote(&mut self, _: &CacheAccess, position: usize) -> usize {
        position
    }
}

/// Makes most new lines the next victim, so that part of a working set larger than the cache stays in it
/// (Qureshi et al., ISCA 2007).
struct Bimodal {
    insertions: u32,
}

impl CachePolicy for Bimodal {
    fn insert(&mut self, _: &CacheAccess, ways: usize) -> Option<usize> {
        self.insertions = (self.insertions + 1) % 32;
        Some(if self.insertions == 0 { 0 } else { ways - 1 })
    }
}

/// LRU that fetches all four sectors on a miss, as Fermi's L1 did.
struct WholeLine;

impl CachePolicy for WholeLine {
    fn prefetch(&mut self, _: &CacheAccess) -> Sectors {
        Sectors::ALL
    }
}
