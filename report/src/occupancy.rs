//! The occupancy calculator: what limits the blocks on an SM, and the least change that fits more.
//!
//! Every answer comes from trying [`Occupancy::of`], the rule that the simulator dispatches by.

use std::fmt;

use isa::WARP_SIZE;
use serde_json::{Value, json};
use sim_core::{BlockDemand, Config, Limiter, Occupancy};

use crate::ratio;
use crate::words::{counted, grouped, percent};

/// The occupancy of a block on a GPU. `Display` gives it as text.
#[derive(Clone, Debug)]
pub struct Calculation<'a> {
    config: &'a Config,
    block: BlockDemand,
    occupancy: Occupancy,
    /// The block sizes that the kernel allows, in rising order.
    sizes: Vec<u32>,
    /// The blocks of a cluster, which is 1 without clusters.
    cluster_blocks: u32,
}

impl<'a> Calculation<'a> {
    /// The occupancy of `block`, whose size is free to be any whole number of warps up to `most_threads`.
    pub fn new(config: &'a Config, block: BlockDemand, most_threads: u32) -> Self {
        let sizes = (WARP_SIZE as u32..=most_threads).step_by(WARP_SIZE).collect();
        Self { config, block, occupancy: Occupancy::of(config, block), sizes, cluster_blocks: 1 }
    }

    /// The same, for blocks that come in clusters of so many.
    pub fn in_clusters(self, cluster_blocks: u32) -> Self {
        Self { cluster_blocks, ..self }
    }

    /// The allowed block size, nearest to this one, that fits the most warps, if that is more.
    fn resized(&self) -> Option<Self> {
        let trials = self.sizes.iter().map(|&threads| self.with(BlockDemand { threads, ..self.block }));
        let better = trials.filter(|trial| trial.occupancy.warps_per_sm() > self.occupancy.warps_per_sm());
        better.min_by_key(|trial| {
            (
                std::cmp::Reverse(trial.occupancy.warps_per_sm()),
                trial.block.threads.abs_diff(self.block.threads),
            )
        })
    }

    /// The least cut in registers, shared memory and barriers that fits another block, if any does.
    fn next_step(&self) -> Option<Self> {
        let allows_more = |limiter, block| {
            let limits = Occupancy::of(self.config, block).limits;
            limits.iter().all(|&(of, blocks)| of != limiter || blocks > self.occupancy.blocks_per_sm)
        };
        let most = |limiter, least, amount, with: fn(BlockDemand, u32) -> BlockDemand| {
            (least..=amount).rev().find(|&less| allows_more(limiter, with(self.block, less)))
        };
        let registers = self.block.registers_per_thread.min(self.config.sm.register_file.max_per_thread);
        let shared = self.block.shared_bytes.min(self.config.sm.shared_memory.bytes_per_block());
        let step = self.with(BlockDemand {
            registers_per_thread: most(Limiter::Registers, registers.min(1), registers, |block, less| {
                BlockDemand { registers_per_thread: less, ..block }
            })?,
            shared_bytes: most(Limiter::SharedMemory, 0, shared, |block, less| BlockDemand {
                shared_bytes: less,
                ..block
            })?,
            barriers: most(Limiter::Barriers, 0, self.block.barriers, |block, less| BlockDemand {
                barriers: less,
                ..block
            })?,
            ..self.block
        });
        (step.occupancy.blocks_per_sm > self.occupancy.blocks_per_sm).then_some(step)
    }

    /// The block and its occupancy, under the names of a launch's JSON, with the steps that improve on it.
    pub fn json(&self) -> Value {
        let limits =
            self.occupancy.limits.iter().map(|(kind, blocks)| json!({"kind": kind, "blocks": blocks}));
        let mut fields = self.summary();
        fields["limits"] = limits.collect();
        for (name, step) in [("next_step", self.next_step()), ("best_block", self.resized())] {
            if let Some(step) = step {
                fields[name] = step.summary();
            }
        }
        fields
    }

    fn summary(&self) -> Value {
        json!({
            "threads_per_block": self.block.threads,
            "registers_per_thread": self.block.registers_per_thread,
            "shared_bytes_per_block": self.block.shared_bytes,
            "barriers_per_block": self.block.barriers,
            "blocks_per_sm": self.occupancy.blocks_per_sm,
            "blocks_per_wave": self.wave(),
            "warps_per_sm": self.occupancy.warps_per_sm(),
            "occupancy": self.share(),
            "occupancy_limiter": self.occupancy.limiter,
        })
    }

    fn with(&self, block: BlockDemand) -> Self {
        Self { block, occupancy: Occupancy::of(self.config, block), ..self.clone() }
    }

    fn wave(&self) -> u64 {
        self.occupancy.wave(self.config, self.cluster_blocks)
    }

    fn share(&self) -> f64 {
        ratio(self.occupancy.warps_per_sm().into(), self.config.sm.max_warps.into())
    }

    fn result(&self) -> String {
        let (blocks, warps) = (self.occupancy.blocks_per_sm, self.occupancy.warps_per_sm());
        let (share, most) = (percent(self.share()), self.config.sm.max_warps);
        format!("{share}: {} an SM, {warps} of {most} warps", counted(blocks.into(), "block"))
    }

    /// What a block is given of a resource, after rounding, and what an SM has.
    fn amounts(&self, limiter: Limiter) -> [u64; 2] {
        let (sm, occupancy) = (&self.config.sm, &self.occupancy);
        let registers = occupancy.registers_per_warp.saturating_mul(occupancy.warps_per_block);
        let amounts = match limiter {
            Limiter::Warps => [occupancy.warps_per_block, sm.max_warps],
            Limiter::Registers => [registers, sm.register_file.registers],
            Limiter::SharedMemory => [occupancy.shared_bytes_per_block, sm.shared_memory.bytes_per_sm()],
            Limiter::Barriers => [self.block.barriers, sm.barriers],
            _ => [1, sm.max_blocks],
        };
        amounts.map(u64::from)
    }

    /// Each part of `block` that `is_shown` picks.
    fn parts(&self, is_shown: impl Fn(usize, u32) -> bool) -> String {
        let words = [
            ("thread", " a block"),
            ("register", " a thread"),
            ("byte", " of shared memory"),
            ("barrier", ""),
        ];
        let parts = amounts_of(self.block).into_iter().zip(words).enumerate();
        let shown = parts.filter(|&(index, (amount, _))| is_shown(index, amount));
        let shown = shown.map(|(_, (amount, (noun, rest)))| counted(amount.into(), noun) + rest);
        shown.collect::<Vec<_>>().join(", ")
    }
}

fn amounts_of(block: BlockDemand) -> [u32; 4] {
    [block.threads, block.registers_per_thread, block.shared_bytes, block.barriers]
}

impl fmt::Display for Calculation<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Occupancy { blocks_per_sm, limits, .. } = &self.occupancy;
        let limiters = limits.iter().filter(|(_, blocks)| blocks == blocks_per_sm);
        let limiters: Vec<_> = limiters.map(|(limiter, _)| limiter.to_string()).collect();
        let (wave, size) = (self.wave(), u64::from(self.cluster_blocks));
        let clusters =
            if size > 1 { format!(", in {}", counted(wave / size, "cluster")) } else { String::new() };
        writeln!(f, "  Block       {}", self.parts(|_, amount| amount > 0))?;
        writeln!(f, "  Occupancy   {}, limited by {}", self.result(), limiters.join(" and "))?;
        writeln!(
            f,
            "  One wave    {} on {}{clusters}",
            counted(wave, "block"),
            counted(self.config.sm_count.into(), "SM")
        )?;

        writeln!(
            f,
            "\n  {:<15}{:>15}{:>12}{:>17}",
            "Resource", "A block takes", "An SM has", "Blocks that fit"
        )?;
        for &(limiter, blocks) in limits {
            let [taken, present] = self.amounts(limiter).map(grouped);
            let mark = if blocks == *blocks_per_sm { "  <- the limit" } else { "" };
            writeln!(f, "  {:<15}{taken:>15}{present:>12}{blocks:>17}{mark}", limiter.to_string())?;
        }

        writeln!(f)?;
        let steps = [("Next step up", self.next_step()), ("Best block", self.resized())];
        for (title, step) in steps.iter().filter_map(|(title, step)| Some((title, step.as_ref()?))) {
            let changes = step.parts(|index, amount| amount != amounts_of(self.block)[index]);
            writeln!(f, "  {title:<14}with {changes}, {}", step.result())?;
        }
        if steps.iter().all(|(_, step)| step.is_none()) {
            writeln!(f, "  No smaller demand and no other block size fits more warps.")?;
        }
        Ok(())
    }
}
