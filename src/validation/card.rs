//! A real card beside the configs that might describe it, and a plan's code for it.

use isa::Target;
use job::Card;
use measure::{Gpu, Work};
use sim_core::Config;

use crate::{Code, Plan, Result, load_config, presets};

/// Published bandwidths are rounded.
const BANDWIDTH_TOLERANCE: f64 = 0.03;
/// GDDR buses are at most 512 bits wide, and one HBM stack has 1,024.
const HBM_BUS_BITS: f64 = 1024.0;

/// A plan's PTX, compiled where that is needed for a real card.
pub struct CardCode<'a> {
    plan: &'a Plan,
    code: Code,
    helper_code: Option<Code>,
    max_registers: Option<u32>,
}

impl<'a> CardCode<'a> {
    /// Reads or compiles the plan's sources.
    pub fn new(plan: &'a Plan, gpu: &Gpu, max_registers: Option<u32>) -> Result<Self> {
        let target = Target { compute_capability: gpu.card().compute_capability, ..Target::SM_90 };
        Ok(Self { plan, code: plan.code(&target)?, helper_code: plan.helper_code(&target)?, max_registers })
    }

    /// What to give [`Gpu::measure`].
    pub fn work(&self) -> Work<'_> {
        let mut work = Work::new(&self.plan.job, &self.code.source);
        work.helper_ptx = self.helper_code.as_ref().map(|code| &code.source);
        work.max_registers = self.max_registers;
        work
    }
}

/// Each way in which a config is plainly not this card, such as `132 SMs against the card's 108`.
pub fn mismatches(config: &Config, card: &Card) -> Vec<String> {
    let gigabytes =
        [config.dram.peak_bytes_per_second(), card.peak_bytes_per_second()].map(|rate| rate / 1e9);
    let figures = [
        ("SMs", [config.sm_count, card.sm_count].map(f64::from), 0.0),
        (
            "as its compute capability",
            [config.compute_capability, card.compute_capability].map(f64::from),
            0.0,
        ),
        ("KiB of L2", [config.l2.size_kib, card.l2_kib].map(f64::from), 0.0),
        ("GB/s of DRAM bandwidth", gigabytes, BANDWIDTH_TOLERANCE),
    ];
    let differing =
        figures.into_iter().filter(|(_, [ours, its], tolerance)| (ours - its).abs() > tolerance * its);
    differing.map(|(unit, [ours, its], _)| format!("{ours:.0} {unit} against the card's {its:.0}")).collect()
}

/// The preset that is most like a card: with its kind of memory, of its generation, and then of its size.
pub fn nearest_preset(card: &Card) -> Result<&'static str> {
    let distances = presets().map(|name| Ok((distance(&load_config(name)?, card), name)));
    let nearest = distances.collect::<Result<Vec<_>>>()?.into_iter().min_by(|a, b| a.0.total_cmp(&b.0));
    Ok(nearest.map_or("h100", |(_, name)| name))
}

/// In generations, roughly. A factor of two in a size counts for a third of one.
fn distance(config: &Config, card: &Card) -> f64 {
    let bus_bits = f64::from(config.dram.channels) * config.dram.bytes_per_cycle * 8.0 / 2.0;
    let same_memory = (bus_bits >= HBM_BUS_BITS) == (f64::from(card.dram_bus_bits) >= HBM_BUS_BITS);
    let generations = f64::from(config.compute_capability.abs_diff(card.compute_capability)) / 10.0;
    let ratios = [
        f64::from(config.sm_count) / f64::from(card.sm_count),
        f64::from(config.l2.size_kib) / f64::from(card.l2_kib),
        config.dram.peak_bytes_per_second() / card.peak_bytes_per_second(),
    ];
    let sizes: f64 = ratios.iter().map(|ratio| ratio.log2().abs() / 3.0).sum();
    generations + sizes + if same_memory { 0.0 } else { 4.0 }
}
