//! The instruction and constant caches.
//!
//! Both are read-only and direct-mapped. The driver brings a kernel's code and constants close to the SMs as part
//! of the launch, so a miss here has a fixed latency and sends nothing over the crossbar.

use isa::Pc;

use crate::config::{ConstantCacheConfig, InstructionCacheConfig};
use crate::counters::SmCounters;
use crate::{Cycle, Cycles, LaunchId};

pub(super) const INSTRUCTIONS_PER_LINE: u32 = 8;

#[derive(Clone, Copy, Default)]
struct CachedLine {
    /// The launch and the line. No launch is number 0.
    key: (u32, u32),
    ready: Cycle,
    /// Whether it was prefetched, and nothing has used it yet.
    is_unused: bool,
}

pub(super) struct LineCache {
    /// Grown as lines are used, since most kernels are small.
    lines: Vec<CachedLine>,
    size: u32,
}

impl LineCache {
    pub(super) fn of_instructions(kib: u32) -> Self {
        Self { lines: Vec::new(), size: kib * 1024 / (INSTRUCTIONS_PER_LINE * Pc::INSTRUCTION_BYTES) }
    }

    /// The entry for a line, which `fill` times on a miss.
    #[inline(always)]
    fn get(&mut self, launch: LaunchId, line: u32, fill: impl FnOnce() -> Cycle) -> &mut CachedLine {
        let index = if line < self.size { line } else { line % self.size } as usize;
        if index >= self.lines.len() {
            self.lines.resize(index + 1, CachedLine::default());
        }
        let (entry, key) = (&mut self.lines[index], (launch.0 as u32, line));
        if entry.key != key {
            *entry = CachedLine { key, ready: fill(), is_unused: true };
        }
        entry
    }
}

/// The SM's L1 instruction cache, and the stream prefetcher of the L0 caches before it.
pub(super) struct InstructionFetch {
    l1: LineCache,
    l1_latency: Cycles,
    miss_latency: Cycles,
    prefetch_lines: u32,
}

impl InstructionFetch {
    pub(super) fn new(config: &InstructionCacheConfig) -> Self {
        Self {
            l1: LineCache::of_instructions(config.l1_kib),
            l1_latency: config.l1_latency_cycles.into(),
            miss_latency: config.miss_latency_cycles.into(),
            prefetch_lines: config.prefetch_lines,
        }
    }

    /// When a line that is asked for at `now` is in `l0`.
    #[inline(always)]
    pub(super) fn fetch(
        &mut self,
        l0: &mut LineCache,
        launch: LaunchId,
        line: u32,
        now: Cycle,
        counters: &mut SmCounters,
    ) -> Cycle {
        let entry = l0.get(launch, line, || self.fill(launch, line, now, counters));
        let ready = entry.ready;
        if std::mem::take(&mut entry.is_unused) {
            for ahead in line + 1..=line + self.prefetch_lines.min(l0.size - 1) {
                l0.get(launch, ahead, || self.fill(launch, ahead, now, counters));
            }
        }
        ready
    }

    #[cold]
    fn fill(&mut self, launch: LaunchId, line: u32, now: Cycle, counters: &mut SmCounters) -> Cycle {
        let miss = || {
            counters.instruction_misses += 1;
            now + self.miss_latency
        };
        self.l1.get(launch, line, miss).ready.max(now) + self.l1_latency
    }
}

pub(super) struct ConstantCache {
    lines: LineCache,
    miss_latency: Cycles,
}

impl ConstantCache {
    pub(super) fn new(config: &ConstantCacheConfig) -> Self {
        let lines = LineCache { lines: Vec::new(), size: config.size_bytes / config.line_bytes };
        Self { lines, miss_latency: config.miss_latency_cycles.into() }
    }

    /// When a line that is asked for at `now` is there.
    #[inline(always)]
    pub(super) fn fetch(
        &mut self,
        launch: LaunchId,
        line: u32,
        now: Cycle,
        counters: &mut SmCounters,
    ) -> Cycle {
        let miss = || {
            counters.constant_misses += 1;
            now + self.miss_latency
        };
        // Each bank starts at another place, so that small tables do not evict the parameters.
        self.lines.get(launch, line + (line >> 24) * 5, miss).ready
    }
}
