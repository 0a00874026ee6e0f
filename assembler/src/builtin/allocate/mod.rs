//! Register allocation.
//!
//! The function leaves SSA form with a copy for every constraint ([`isolate`]), and most copies are then removed
//! ([`coalesce`]). What remains are bundles: registers that must be consecutive. File by file, these are given
//! places ([`assign`]), and those that do not fit are spilled ([`spill`]) until the rest do. General registers
//! come last, since the other files spill into them.

mod assign;
mod coalesce;
mod homes;
mod isolate;
mod neighbours;
mod ranges;
mod reload;
mod slots;
mod spill;

use std::ops::Range;

use isa::{Op, Pipe, RegisterFile};
use rustc_hash::FxHashSet;

use self::assign::{Problem, Solution};
pub(super) use self::homes::Home;
use self::ranges::{CLOBBER, POINTS_PER_INSTRUCTION, Point, Ranges};
use super::analysis::Cfg;
use super::budget::Budget;
use super::ir::{Destination, Function, Instruction, Opcode};
use super::optimise::control_flow::split_loop_exits;

/// `R1`, as in SASS.
pub(super) const STACK_POINTER: u16 = 1;

/// The first uniform registers are kept for divergent blocks, where none lives past a point at which the warp may
/// switch paths. So no path overwrites a uniform register that another needs.
pub(super) const FLEETING_UNIFORMS: u16 = 20;

/// The source in which a warp group's product takes the sums that it adds to.
const SUMS: usize = 2;

/// How many registers of each file a function and its callees may overwrite, counting from the first.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Footprint([u16; 5]);

impl Footprint {
    pub(super) const EVERYTHING: Self = Self([u16::MAX; 5]);
    /// What a function may overwrite under the standard calling convention, which has it preserve the rest.
    pub(super) fn scratch(mut self) -> Self {
        self.0[RegisterFile::General as usize] = super::machine::debugging::FIRST_PRESERVED;
        self
    }

    /// What a call itself overwrites.
    pub(super) const CALL: Self = Self([super::calls::FIRST_ARGUMENT, 0, 0, 0, 0]);

    pub(super) fn of(self, file: RegisterFile) -> u16 {
        self.0[file as usize]
    }

    pub(super) fn union(self, other: Self) -> Self {
        Self(std::array::from_fn(|file| self.0[file].max(other.0[file])))
    }
}

/// What the allocator is given besides the function.
pub(super) struct Request<'a> {
    pub is_kernel: bool,
    /// Whether functions follow the standard calling convention.
    pub debug: bool,
    pub budget: Budget,
    pub clobbers: &'a dyn Fn(Opcode) -> Footprint,
    /// The bytes of the frame that are taken already.
    pub frame_bytes: u32,
    pub coalesce: bool,
    pub choose_banks: bool,
}

/// Where each register of the rewritten function lives.
#[derive(Debug)]
pub(super) struct Allocation {
    pub places: Vec<Option<u16>>,
    /// The function's own, without its callees'.
    pub footprint: Footprint,
    pub frame_bytes: u32,
    pub homes: Vec<Home>,
    /// The `point` of each block's terminator.
    pub terminator_points: Vec<u32>,
    cfg: Cfg,
}

/// A file has too few registers for what cannot be spilled from it.
#[derive(Debug)]
pub(super) struct Exhausted(pub RegisterFile);

/// Registers that must be consecutive, and aligned.
#[derive(Clone, Debug)]
struct Bundle {
    regs: Destination,
    /// The place that the calling convention gives it.
    pinned: Option<u16>,
    is_spillable: bool,
    /// The registers that it may start at.
    window: Range<u16>,
}

impl Bundle {
    fn new(regs: Destination) -> Self {
        Self { regs, pinned: None, is_spillable: true, window: 0..u16::MAX }
    }

    fn is_spillable(&self) -> bool {
        self.is_spillable && self.pinned.is_none()
    }

    fn length(&self, ranges: &Ranges) -> u64 {
        let segments = self.regs.iter().flat_map(|reg| &ranges.segments[reg.index()]);
        segments.map(|segment| u64::from(segment.end - segment.start)).sum()
    }

    fn spill_cost(&self, ranges: &Ranges) -> f32 {
        if self.is_spillable() {
            self.regs.iter().map(|reg| ranges.traffic[reg.index()]).sum()
        } else {
            f32::INFINITY
        }
    }

    /// What spilling it costs for each register that this frees for one instruction.
    fn weight(&self, ranges: &Ranges) -> f32 {
        self.spill_cost(ranges) / self.length(ranges).max(1) as f32
    }
}

/// What the first register of a tuple must be a multiple of.
fn alignment(words: usize) -> usize {
    words.next_power_of_two().min(4)
}

pub(super) fn run(function: &mut Function, request: &Request<'_>) -> Result<Allocation, Exhausted> {
    use RegisterFile::{Convergence, General, Predicate, Uniform, UniformPredicate};
    isolate::split_twin_edges(function);
    let cfg = split_loop_exits(function);
    let mut bundles = isolate::run(function, request);
    let ranges = Ranges::compute(function, &cfg, |_| true);
    let terminator_points = homes::number(function);
    let mut homes = homes::collect(function, &ranges);
    if request.coalesce {
        let leaders = coalesce::run(function, &cfg, ranges, &mut bundles, request.choose_banks);
        homes.iter_mut().flat_map(|home| &mut home.regs).for_each(|reg| *reg = leaders[reg.index()]);
    }
    let (places, footprint) = (Vec::new(), Footprint::default());
    let mut allocation =
        Allocation { places, footprint, frame_bytes: request.frame_bytes, homes, terminator_points, cfg };
    for file in [Uniform, UniformPredicate, Convergence, Predicate, General] {
        let in_file = bundles.iter().filter(|bundle| function.files[bundle.regs[0].index()] == file);
        let mut bundles = with_singles(function, file, in_file.cloned().collect());
        if file == Uniform {
            separate_fleeting(function, &mut bundles);
        }
        if bundles.is_empty() {
            continue;
        }
        let solution = allocate_file(function, file, bundles, request, &mut allocation)?;
        allocation.footprint.0[file as usize] = solution.used;
        allocation.places.resize(function.files.len(), None);
        allocation.places.iter_mut().zip(solution.places).for_each(|(place, new)| *place = new.or(*place));
    }
    if allocation.frame_bytes > request.frame_bytes {
        allocation.frame_bytes = slots::pack(function, request.frame_bytes);
    }
    Ok(allocation)
}

/// Adds a bundle for each register of the file that is in use and in none.
fn with_singles(function: &Function, file: RegisterFile, mut bundles: Vec<Bundle>) -> Vec<Bundle> {
    let mut covered: Vec<_> = function.files.iter().map(|&other| other != file).collect();
    if !covered.contains(&false) {
        return bundles;
    }
    bundles.iter().flat_map(|bundle| &bundle.regs).for_each(|reg| covered[reg.index()] = true);
    // A lane cannot break out of a barrier that has been saved.
    let breaks = function.instructions().filter(|instruction| instruction.op() == Some(Op::ConvergeBreak));
    let broken =
        breaks.filter_map(|instruction| instruction.sources[0].words[0].reg()).map(|reg| (reg, false));
    let written = function.blocks.iter().flat_map(|block| block.writes()).map(|reg| (reg, true));
    for (reg, is_spillable) in broken.chain(written) {
        if !std::mem::replace(&mut covered[reg.index()], true) {
            bundles.push(Bundle { is_spillable, ..Bundle::new([reg][..].into()) });
        }
    }
    bundles
}

fn separate_fleeting(function: &Function, bundles: &mut [Bundle]) {
    let mut is_fleeting = vec![false; function.files.len()];
    let divergent = function.blocks.iter().filter(|block| block.may_diverge);
    divergent.flat_map(|block| block.writes()).for_each(|reg| is_fleeting[reg.index()] = true);
    for bundle in bundles {
        let fleeting = bundle.regs.iter().any(|reg| is_fleeting[reg.index()]);
        bundle.window = if fleeting { 0..FLEETING_UNIFORMS } else { FLEETING_UNIFORMS..u16::MAX };
    }
}

fn allocate_file(
    function: &mut Function,
    file: RegisterFile,
    mut bundles: Vec<Bundle>,
    request: &Request<'_>,
    allocation: &mut Allocation,
) -> Result<Solution, Exhausted> {
    let is_general = file == RegisterFile::General;
    let available: Vec<_> = match file {
        RegisterFile::General => {
            (0..request.budget.limit).filter(|&register| register != STACK_POINTER).collect()
        }
        _ => (0..file.size()).collect(),
    };
    let (mut may_reload, mut has_spilled) = (is_general && request.coalesce, false);
    let mut sums: Vec<_> =
        bundles.iter().filter(|bundle| is_general && !bundle.is_spillable).cloned().collect();
    loop {
        let ranges = Ranges::compute(function, &allocation.cfg, |reg| function.files[reg.index()] == file);
        if spill::relieve_pressure(&sums, &ranges, usize::MAX).0 >= available.len() {
            release(&mut sums, &mut bundles);
        }
        let (pressure, mut spilled) = spill::relieve_pressure(&bundles, &ranges, available.len());
        if may_reload && !has_spilled && spilled.len() > reload::HEADROOM {
            (_, spilled) = spill::relieve_pressure(&bundles, &ranges, available.len() - reload::HEADROOM);
        }
        if spilled.is_empty() && has_spilled && std::mem::take(&mut may_reload) {
            reload::run(function, &mut bundles, &ranges, available.len() - 1);
            continue;
        }
        if spilled.is_empty() {
            let neighbours = neighbours::find(function, &allocation.cfg, file);
            let (available, clobbers) = (available.clone(), clobbers(function, file, request));
            let (bundles, ranges, neighbours, queued) = (&bundles, &ranges, &neighbours, queued(function));
            let problem = Problem { bundles, ranges, available, clobbers, neighbours, queued };
            let solution = problem.solve(if is_general {
                request.budget.affordable(pressure as u16 + 1)
            } else {
                u16::MAX
            });
            if solution.homeless.is_empty() {
                let spare = if request.is_kernel { SPARE_FOR_BANKS } else { 1 };
                let budget = request.budget.affordable(solution.used).min(solution.used + spare);
                let spread = (is_general && request.choose_banks).then(|| problem.spread_over_banks(budget));
                return Ok(spread.flatten().unwrap_or(solution));
            }
            spilled = solution.homeless;
        }
        let is_stuck = spilled.iter().any(|&index| !bundles[index].is_spillable());
        if is_stuck && !sums.is_empty() {
            release(&mut sums, &mut bundles);
            continue;
        }
        // A uniform register that was fetched on one path could overwrite what another path holds.
        if file.is_uniform() || is_stuck {
            return Err(Exhausted(file));
        }
        has_spilled = true;
        spilled.sort_unstable();
        let spilled: Vec<_> = spilled.into_iter().rev().map(|index| bundles.swap_remove(index)).collect();
        bundles.extend(spill::rewrite(function, &spilled, &mut allocation.frame_bytes));
    }
}

/// The last resort: lets the sums of warp groups' products be spilled, after which those products no longer overlap.
fn release(sums: &mut Vec<Bundle>, bundles: &mut [Bundle]) {
    let firsts: FxHashSet<_> = sums.drain(..).map(|sum| sum.regs[0]).collect();
    bundles.iter_mut().for_each(|bundle| bundle.is_spillable |= firsts.contains(&bundle.regs[0]));
}

/// How many more registers a kernel may use to keep operands in different banks, and to leave those of queued
/// instructions alone.
const SPARE_FOR_BANKS: u16 = 6;

/// Every instruction in order, and `None` for each terminator.
fn steps(function: &Function) -> impl Iterator<Item = Option<&Instruction>> {
    function.blocks.iter().flat_map(|block| block.instructions.iter().map(Some).chain([None]))
}

fn queued(function: &Function) -> Vec<bool> {
    use Pipe::{BitCount, Constant, Convert, ConvertWide, Global, Shared, Shuffle, Special};
    let is_queued = |one: &Instruction| {
        matches!(
            one.pipe(),
            Global | Shared | Shuffle | Constant | Special | Convert | ConvertWide | BitCount
        )
    };
    steps(function).map(|step| step.is_some_and(is_queued)).collect()
}

fn clobbers(function: &Function, file: RegisterFile, request: &Request<'_>) -> Vec<(Point, u16)> {
    let calls =
        steps(function).zip(0..).filter_map(|(step, index)| Some((step.filter(|one| one.is_call())?, index)));
    calls
        .map(|(call, index)| {
            (index * POINTS_PER_INSTRUCTION + CLOBBER, (request.clobbers)(call.opcode).of(file))
        })
        .collect()
}
