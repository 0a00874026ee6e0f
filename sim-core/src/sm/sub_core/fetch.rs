//! The instruction and constant caches.
//!
//! All are read-only and direct-mapped. Behind the SM's own stands a larger cache that a group of SMs shares, of which
//! each SM here keeps a copy. A miss in that takes as long as an unloaded access to L2 or, on a cold launch, to DRAM,
//! but sends nothing over the crossbar.

use isa::{Pc, abi};

use crate::launch::grid::Grid;
use crate::observe::counters::SmCounters;
use crate::{Config, Cycle, Cycles, LaunchId};

const INSTRUCTIONS_PER_LINE: u32 = u8::BITS;
const LINE_BYTES: u32 = INSTRUCTIONS_PER_LINE * Pc::INSTRUCTION_BYTES;

/// A bank and an offset in it.
#[derive(Clone, Copy)]
pub(in crate::sm) struct ConstantAddress(u32);

impl ConstantAddress {
    #[inline(always)]
    pub(in crate::sm) fn new(bank: u8, offset: u32) -> Self {
        Self((u32::from(bank) << 24) | (offset % (1 << 24)))
    }

    fn bank(self) -> u8 {
        (self.0 >> 24) as u8
    }

    fn offset(self) -> u32 {
        self.0 % (1 << 24)
    }

    /// Each bank starts at another place, so that small tables do not evict the parameters.
    #[inline(always)]
    fn line(self, shift: u32) -> u32 {
        (self.0 >> shift) + u32::from(self.bank()) * 5
    }
}

#[derive(Clone, Copy, Default)]
struct CachedLine {
    /// The launch and the line. No launch is number 0.
    key: (u32, u32),
    ready: Cycle,
    /// Whether it was prefetched, and nothing has used it yet.
    is_unused: bool,
}

struct LineCache {
    /// Grown as lines are used, since most kernels are small.
    lines: Vec<CachedLine>,
    size: u32,
}

impl LineCache {
    fn new(bytes: u32, line_bytes: u32) -> Self {
        Self { lines: Vec::new(), size: (bytes / line_bytes).max(1) }
    }

    /// The entry for a line. On a miss, `fill` is given the key that it evicts, and times it.
    #[inline(always)]
    fn get(
        &mut self,
        launch: LaunchId,
        line: u32,
        fill: impl FnOnce((u32, u32)) -> Cycle,
    ) -> &mut CachedLine {
        let index = if line < self.size { line } else { line % self.size } as usize;
        if index >= self.lines.len() {
            self.lines.resize(index + 1, CachedLine::default());
        }
        let (entry, key) = (&mut self.lines[index], (launch.0 as u32, line));
        if entry.key != key {
            *entry = CachedLine { key, ready: fill(entry.key), is_unused: true };
        }
        entry
    }
}

/// The cache that a group of SMs shares, and what lies beyond it.
struct Backing {
    instructions: LineCache,
    constants: LineCache,
    l2_latency: Cycles,
    dram_latency: Cycles,
}

impl Backing {
    fn miss_latency(&self, is_in_l2: bool) -> Cycles {
        if is_in_l2 { self.l2_latency } else { self.l2_latency + self.dram_latency }
    }

    #[cold]
    fn instructions(&mut self, grid: &Grid, line: u32, now: Cycle, counters: &mut SmCounters) -> Cycle {
        let config = &grid.config.sm.instruction_cache;
        counters.instruction_misses += 1;
        let is_preloaded = line < config.preloaded_kib * (1024 / LINE_BYTES);
        let (first, again) = (self.miss_latency(!grid.launch.cold), self.l2_latency);
        let miss = |(launch, evicted)| match launch == grid.id.0 as u32 && evicted > line {
            true => now + again,
            false => {
                if is_preloaded {
                    now
                } else {
                    now + first
                }
            }
        };
        self.instructions.get(grid.id, line, miss).ready.max(now) + config.miss_latency_cycles.into()
    }

    #[cold]
    fn constants(
        &mut self,
        grid: &Grid,
        address: ConstantAddress,
        now: Cycle,
        counters: &mut SmCounters,
    ) -> Cycle {
        let config = &grid.config.sm.constant_cache;
        counters.constant_misses += 1;
        // The driver has just written the parameters.
        let latency = self.miss_latency(!grid.launch.cold || address.bank() == abi::LAUNCH_BANK);
        let latency = if address.offset() < config.preloaded_kib * 1024 { Cycles(0) } else { latency };
        let line = address.line(config.fetch_bytes.ilog2());
        self.constants.get(grid.id, line, |_| now + latency).ready.max(now)
            + config.miss_latency_cycles.into()
    }
}

pub(in crate::sm) struct Fetch {
    /// A bit for each instruction of `launch` that is known to hit, with its constant operand. Nearly all do, and this
    /// spares them the look-ups.
    at_hand: Vec<u8>,
    launch: LaunchId,
    instructions: LineCache,
    /// Constant operands and constant loads each have a cache.
    operands: LineCache,
    loads: LineCache,
    constant_shift: u32,
    backing: Backing,
}

impl Fetch {
    pub(in crate::sm) fn new(config: &Config) -> Self {
        let (code, constants, l2, dram) =
            (&config.sm.instruction_cache, &config.sm.constant_cache, &config.l2, &config.dram);
        let there_and_back = 2.0 * f64::from(l2.link_latency_cycles * u32::from(l2.partitions > 1));
        let dram_latency = config.ticks_at(l2.clock_mhz, there_and_back)
            + config.nanoseconds(dram.controller_ns + dram.t_rp_ns + dram.t_rcd_ns + dram.t_cl_ns);
        Self {
            at_hand: Vec::new(),
            launch: LaunchId(0),
            instructions: LineCache::new(code.size_kib * 1024, LINE_BYTES),
            operands: LineCache::new(constants.size_bytes, constants.line_bytes),
            loads: LineCache::new(constants.size_bytes, constants.line_bytes),
            constant_shift: constants.line_bytes.ilog2(),
            backing: Backing {
                instructions: LineCache::new(code.shared_kib * 1024, LINE_BYTES),
                constants: LineCache::new(code.shared_kib * 1024, constants.fetch_bytes),
                l2_latency: (config.crossbar.request_latency_cycles + config.crossbar.reply_latency_cycles)
                    .into(),
                dram_latency: Cycles(dram_latency.as_cycles() as u64),
            },
        }
    }

    pub(in crate::sm) fn start_launch(&mut self, grid: &Grid) {
        self.launch = grid.id;
        self.at_hand.clear();
        self.at_hand.resize(grid.code.instructions.len().div_ceil(INSTRUCTIONS_PER_LINE as usize), 0);
    }

    /// If so, [`Self::instruction`] and [`Self::operand`] would take no time and change nothing.
    #[inline(always)]
    pub(super) fn is_at_hand(&self, launch: LaunchId, pc: Pc) -> bool {
        let line = self.at_hand.get((pc.0 / INSTRUCTIONS_PER_LINE) as usize);
        line.is_some_and(|line| line >> (pc.0 % INSTRUCTIONS_PER_LINE) & 1 != 0) && launch == self.launch
    }

    /// Says that both have hit for this instruction.
    pub(super) fn remember(&mut self, launch: LaunchId, pc: Pc) {
        if launch == self.launch {
            self.at_hand[(pc.0 / INSTRUCTIONS_PER_LINE) as usize] |= 1 << (pc.0 % INSTRUCTIONS_PER_LINE);
        }
    }

    /// When an instruction that is asked for at `now` is there. Its first use prefetches the lines that follow.
    pub(in crate::sm) fn instruction(
        &mut self,
        grid: &Grid,
        pc: Pc,
        now: Cycle,
        counters: &mut SmCounters,
    ) -> Cycle {
        let (line, cache) = (pc.0 / INSTRUCTIONS_PER_LINE, &mut self.instructions);
        let mut fill = |line, (launch, evicted): (u32, u32)| {
            if let Some(known) =
                self.at_hand.get_mut(evicted as usize).filter(|_| launch == self.launch.0 as u32)
            {
                *known = 0;
            }
            self.backing.instructions(grid, line, now, counters)
        };
        let entry = cache.get(grid.id, line, |evicted| fill(line, evicted));
        let ready = entry.ready;
        if std::mem::take(&mut entry.is_unused) {
            for ahead in line + 1..=line + grid.config.sm.instruction_cache.prefetch_lines.min(cache.size - 1)
            {
                cache.get(grid.id, ahead, |evicted| fill(ahead, evicted));
            }
        }
        ready
    }

    /// Likewise for a constant operand.
    pub(in crate::sm) fn operand(
        &mut self,
        grid: &Grid,
        address: ConstantAddress,
        now: Cycle,
        counters: &mut SmCounters,
    ) -> Cycle {
        let fill = |(launch, _)| {
            if launch == self.launch.0 as u32 {
                self.at_hand.fill(0);
            }
            self.backing.constants(grid, address, now, counters)
        };
        self.operands.get(grid.id, address.line(self.constant_shift), fill).ready
    }

    /// Likewise for a constant load.
    #[inline(always)]
    pub(in crate::sm) fn load(
        &mut self,
        grid: &Grid,
        address: ConstantAddress,
        now: Cycle,
        counters: &mut SmCounters,
    ) -> Cycle {
        let fill = |_| self.backing.constants(grid, address, now, counters);
        self.loads.get(grid.id, address.line(self.constant_shift), fill).ready
    }
}
