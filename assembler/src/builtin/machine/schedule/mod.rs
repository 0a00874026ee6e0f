//! List scheduling, block by block, that hides latency within a target of registers.
//!
//! The schedule is built backwards. An instruction is placed as late as its latency allows, so loads rise just far
//! enough ahead of their uses and everything else keeps its order. Where that would take more registers than the
//! target, whatever frees the most goes first. The target is what the function needs in its thriftiest order,
//! rounded up to the next count that costs no occupancy, or a little more if that is much faster.

mod dependences;
mod list;

use isa::{Op, Pipe, RegisterFile, Target};
use rustc_hash::FxHashMap;

use self::dependences::Dependences;
use self::list::{Live, Pressure};
use crate::builtin::allocate::FLEETING_UNIFORMS;
use crate::builtin::analysis::{Cfg, Liveness};
use crate::builtin::budget::Budget;
use crate::builtin::ir::{Block, BlockId, Function, Instruction, Reg};

/// How often a block is scheduled again with a lower limit when it has overshot.
const RETRIES: usize = 3;

/// Running far ahead along one chain can use up the registers that the others need to overlap. So a block that
/// reaches its limit, and is not huge, is also tried with each of these windows, and the fastest order is kept.
const WINDOWS: [u32; 7] = [14, 20, 28, 40, 56, 80, 120];
const SEARCHED_BLOCK: usize = 2_000;

/// More registers are taken only if they make the code this much faster.
const WORTHWHILE: f32 = 1.15;

/// Leaves `spare` registers of the target unused, and returns the target.
pub(crate) fn run(function: &mut Function, budget: &Budget, target: &Target, spare: u16) -> u16 {
    let cfg = Cfg::arrange(function);
    let liveness = Liveness::compute(function, &cfg);
    let plans: Vec<_> = function
        .block_ids()
        .map(|block| Plan::new(function, block, liveness.live_out(block), target))
        .collect();
    // A block that fits the least target anyway need not be tried in another order.
    let thriftiest = |(plan, pressure): (&Plan<'_>, u32)| {
        let as_written =
            Schedule { order: (0..plan.code.len() as u32).rev().collect(), peak: pressure as i32 };
        let other = (budget.target(pressure) > budget.snug(0)).then(|| plan.schedule(0, u32::MAX));
        other.filter(|other| other.peak < as_written.peak).unwrap_or(as_written)
    };
    let fallbacks: Vec<_> = plans.iter().zip(liveness.pressures(function)).map(thriftiest).collect();
    let least = fallbacks.iter().map(|schedule| schedule.peak as u32).max().unwrap_or_default();
    let attempt = |registers: u16| {
        // One is the stack pointer.
        let limit = i32::from(registers) - 1 - i32::from(spare);
        let schedules: Vec<_> =
            plans.iter().zip(&fallbacks).map(|(plan, fallback)| plan.within(limit, fallback)).collect();
        let cycles = |block: BlockId| {
            plans[block.index()].cycles(&schedules[block.index()]) as f32 * cfg.frequency(block)
        };
        (registers, function.block_ids().map(cycles).sum::<f32>(), schedules)
    };
    let roomy = attempt(budget.target(least));
    let smaller =
        std::iter::successors(Some(budget.snug(least)), |&registers| Some(budget.snug(registers.into())));
    let mut smaller = smaller.take_while(|&registers| registers < roomy.0).map(attempt);
    let (registers, _, schedules) =
        smaller.find(|snug| snug.1 <= roomy.1 * WORTHWHILE).unwrap_or(roomy.clone());
    for (block, schedule) in function.blocks.iter_mut().zip(schedules) {
        let mut code: Vec<_> = block.instructions.drain(..).map(Some).collect();
        block.instructions = schedule.order.iter().rev().filter_map(|&at| code[at as usize].take()).collect();
    }
    registers
}

#[derive(Clone)]
struct Schedule {
    /// Last first.
    order: Vec<u32>,
    /// The most general registers that are live at once.
    peak: i32,
}

/// A block, cut into the stretches within which instructions may move.
struct Plan<'a> {
    code: &'a [Instruction],
    /// Each with its place in the block, last first.
    stretches: Vec<(u32, &'a [Instruction], Dependences)>,
    live_out: Live<'a>,
    target: &'a Target,
}

impl<'a> Plan<'a> {
    fn new(function: &'a Function, id: BlockId, live_out: &[Reg], target: &'a Target) -> Self {
        let block = &function[id];
        let edges = block.terminator.edges().iter();
        let passed = edges.flat_map(|edge| edge.arguments.iter().zip(&function[edge.to].parameters));
        let successions: FxHashMap<_, _> =
            passed.filter_map(|(argument, &parameter)| Some((argument.reg()?, parameter))).collect();
        let (mut stretches, mut start) = (Vec::new(), 0);
        for code in
            block.instructions.chunk_by(|first, second| !is_fixed(block, first) && !is_fixed(block, second))
        {
            stretches.push((start, code, dependences::find(code, &successions, target)));
            start += code.len() as u32;
        }
        stretches.reverse();
        Self { code: &block.instructions, stretches, live_out: Live::new(&function.files, live_out), target }
    }

    /// A schedule that needs no more registers than `limit`, or than the fallback does.
    fn within(&self, limit: i32, fallback: &Schedule) -> Schedule {
        let fits = |schedule: &Schedule| schedule.peak <= limit.max(fallback.peak);
        let mut eager = self.schedule(limit, u32::MAX);
        if eager.peak < limit {
            return eager;
        }
        let mut aim = limit;
        for _ in 0..RETRIES {
            if !fits(&eager) {
                aim -= eager.peak - limit;
                eager = self.schedule(aim, u32::MAX);
            }
        }
        let length = self.code.len();
        let windows =
            WINDOWS.into_iter().filter(|&window| (window as usize..=SEARCHED_BLOCK).contains(&length));
        let schedules = [eager].into_iter().chain(windows.map(|window| self.schedule(limit, window)));
        schedules
            .filter(fits)
            .min_by_key(|schedule| self.cycles(schedule))
            .unwrap_or_else(|| fallback.clone())
    }

    /// How long one warp alone would take.
    fn cycles(&self, schedule: &Schedule) -> u64 {
        let (mut ready, mut now) = (FxHashMap::<Reg, u64>::default(), 0);
        for instruction in schedule.order.iter().rev().map(|&at| &self.code[at as usize]) {
            now = instruction.read_regs().filter_map(|reg| ready.get(&reg).copied()).fold(now + 1, u64::max);
            ready.extend(
                instruction
                    .writes()
                    .map(|reg| (reg, now + u64::from(self.target.nominal_latency(instruction.pipe())))),
            );
        }
        now
    }

    fn schedule(&self, general_registers: i32, window: u32) -> Schedule {
        let mut limits = Pressure::default();
        limits[RegisterFile::General as usize] = general_registers;
        limits[RegisterFile::Uniform as usize] = (RegisterFile::Uniform.size() - FLEETING_UNIFORMS).into();
        for file in [RegisterFile::Predicate, RegisterFile::UniformPredicate, RegisterFile::Convergence] {
            limits[file as usize] = i32::from(file.size()) - 1;
        }
        let (mut live, mut order) = (self.live_out.clone(), Vec::new());
        for (start, code, dependences) in &self.stretches {
            order.extend(
                list::order(code, dependences, &mut live, (limits, window), self.target)
                    .into_iter()
                    .map(|at| start + at),
            );
        }
        Schedule { order, peak: live.peak }
    }
}

/// Whether nothing may move past the instruction: the active lanes may change at it, or it reads the clock.
fn is_fixed(block: &Block, instruction: &Instruction) -> bool {
    match instruction.op() {
        Some(Op::ConvergeSetup) => false,
        Some(Op::ReadSpecial(_)) => !instruction.is_pure(),
        Some(Op::Barrier(_)) => block.may_diverge,
        _ => instruction.pipe() == Pipe::Control,
    }
}
