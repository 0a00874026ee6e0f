//! List scheduling, block by block, that hides latency within a target of registers.
//!
//! The schedule is built backwards. An instruction is placed as late as its latency allows, so loads rise just far
//! enough ahead of their uses and everything else keeps its order. Where that would take more registers than the
//! target, whatever frees the most goes first. The target is what the function needs in its thriftiest order,
//! rounded up to the next count that costs no occupancy, or a little more if that is much faster. A last pass
//! runs forwards, and fills the stalls that remain.

mod dependences;
mod fill;
mod list;
mod timing;

use isa::{Op, Pipe, RegisterFile, Target};
use rustc_hash::FxHashMap;

use self::dependences::Dependences;
use self::list::{GENERAL, Live, Pressure};
use crate::builtin::allocate::FLEETING_UNIFORMS;
use crate::builtin::analysis::{Cfg, Liveness};
use crate::builtin::budget::Budget;
use crate::builtin::ir::{Block, BlockId, Function, Instruction, Reg, Terminator};

/// How often a block is scheduled again with a lower limit when it has overshot.
const RETRIES: usize = 3;

/// Running far ahead along one chain can use up the registers that the others need to overlap. So a block that
/// reaches its limit, and is not huge, is also tried with each of these windows, and the fastest order is kept.
const WINDOWS: [u32; 7] = [14, 20, 28, 40, 56, 80, 120];
const SEARCHED_BLOCK: usize = 2_000;

/// Uniform registers cannot be spilled, so these are left for aligning their pairs.
const UNIFORM_MARGIN: u16 = 6;

/// More registers are taken only if they make the code this much faster.
const WORTHWHILE: f32 = 1.15;

/// Leaves `spare` registers of the target unused, and returns the target.
pub(crate) fn run(function: &mut Function, budget: &Budget, target: &Target, spare: u16) -> u16 {
    let cfg = Cfg::arrange(function);
    let (plans, fallbacks) = thriftiest(function, &cfg, budget, target);
    let least = fallbacks.iter().map(|schedule| schedule.peak as u32).max().unwrap_or_default();
    // One is the stack pointer.
    let limit = |registers: u16| i32::from(registers) - 1 - i32::from(spare);
    let attempt = |registers: u16| {
        let limit = limit(registers);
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
    let fill = |(plan, schedule): (&Plan<'_>, Schedule)| plan.fill(schedule.order, limit(registers));
    let orders: Vec<_> = plans.iter().zip(schedules).map(fill).collect();
    reorder(function, orders);
    registers
}

/// Puts each block in the order that needs the fewest registers.
pub(super) fn save_registers(function: &mut Function, cfg: &Cfg, budget: &Budget, target: &Target) {
    let (_, schedules) = thriftiest(function, cfg, budget, target);
    reorder(function, schedules.into_iter().map(|schedule| schedule.order).collect());
}

fn thriftiest<'a>(
    function: &'a Function,
    cfg: &Cfg,
    budget: &Budget,
    target: &'a Target,
) -> (Vec<Plan<'a>>, Vec<Schedule>) {
    let liveness = Liveness::compute(function, cfg);
    let plan = |(block, pressure): (BlockId, u32)| {
        let plan = Plan::new(function, block, liveness.live_out(block), target);
        let as_written =
            Schedule { order: (0..plan.code.len() as u32).rev().collect(), peak: pressure as i32 };
        // A block that fits the least target anyway need not be tried in another order.
        let is_tight = budget.target(pressure) > budget.snug(0) || pressure >= budget.limit.into();
        let other = is_tight.then(|| plan.schedule(0, u32::MAX));
        (plan, other.filter(|other| other.peak < as_written.peak).unwrap_or(as_written))
    };
    function.block_ids().zip(liveness.pressures(function)).map(plan).unzip()
}

fn reorder(function: &mut Function, orders: Vec<Vec<u32>>) {
    for (block, order) in function.blocks.iter_mut().zip(orders) {
        let mut code: Vec<_> = block.instructions.drain(..).map(Some).collect();
        block.instructions = order.iter().rev().filter_map(|&at| code[at as usize].take()).collect();
    }
}

#[derive(Clone)]
struct Schedule {
    /// Last first.
    order: Vec<u32>,
    /// The most general registers that are live at once.
    peak: i32,
}

/// A part of a block within which instructions may move.
struct Stretch<'a> {
    /// Its place in the block.
    start: u32,
    code: &'a [Instruction],
    dependences: Dependences,
    /// For each instruction, how long before the end it should issue for the code after to find its results ready.
    tails: Vec<u32>,
}

/// A block, cut into stretches.
struct Plan<'a> {
    code: &'a [Instruction],
    /// Last first.
    stretches: Vec<Stretch<'a>>,
    may_diverge: bool,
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
        let branch =
            if let Terminator::Branch(condition, _) = block.terminator { Some(condition) } else { None };
        let live_out = Live::new(&function.files, live_out);
        let (mut stretches, mut start, mut live) =
            (Vec::new(), block.instructions.len() as u32, live_out.clone());
        let moves = |one: &Instruction| !is_fixed(block, one);
        for code in block.instructions.chunk_by(|first, second| moves(first) && moves(second)).rev() {
            let tail = |one: &Instruction| {
                let lasting = one.writes().filter(|&reg| live.holds(reg));
                lasting.map(|reg| timing::latency(one, reg, branch, target)).max().unwrap_or_default()
            };
            start -= code.len() as u32;
            let (dependences, tails) =
                (dependences::find(code, &successions, target), code.iter().map(tail).collect());
            stretches.push(Stretch { start, code, dependences, tails });
            code.iter().rev().for_each(|instruction| live.step_over(instruction));
        }
        Self { code: &block.instructions, stretches, may_diverge: block.may_diverge, live_out, target }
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

    fn limits(&self, general_registers: i32) -> Pressure {
        const UNIFORM: usize = RegisterFile::Uniform as usize;
        let mut limits = Pressure::default();
        limits[GENERAL] = general_registers;
        limits[UNIFORM] = (RegisterFile::Uniform.size() - FLEETING_UNIFORMS - UNIFORM_MARGIN).into();
        if self.may_diverge {
            limits[UNIFORM] = self.live_out.pressure[UNIFORM] + i32::from(FLEETING_UNIFORMS - UNIFORM_MARGIN);
        }
        for file in [RegisterFile::Predicate, RegisterFile::UniformPredicate, RegisterFile::Convergence] {
            limits[file as usize] = i32::from(file.size()) - 1;
        }
        limits
    }

    fn schedule(&self, general_registers: i32, window: u32) -> Schedule {
        let (mut live, mut order, limits) =
            (self.live_out.clone(), Vec::new(), self.limits(general_registers));
        for stretch in &self.stretches {
            order.extend(
                list::order(stretch, &mut live, limits, window).into_iter().map(|at| stretch.start + at),
            );
        }
        Schedule { order, peak: live.peak }
    }

    fn fill(&self, mut order: Vec<u32>, general_registers: i32) -> Vec<u32> {
        let (mut live, mut rest) = (self.live_out.clone(), &mut order[..]);
        for stretch in &self.stretches {
            let own;
            (own, rest) = rest.split_at_mut(stretch.code.len());
            own.iter_mut().for_each(|at| *at -= stretch.start);
            fill::improve(stretch, own, &mut live, self.limits(general_registers));
            own.iter_mut().for_each(|at| *at += stretch.start);
        }
        order
    }
}

/// Whether nothing may move past the instruction: the active lanes may change at it, or it reads the clock.
fn is_fixed(block: &Block, instruction: &Instruction) -> bool {
    match instruction.op() {
        Some(Op::ConvergeSetup | Op::Nop) => false,
        Some(Op::ReadSpecial(_)) => !instruction.is_pure(),
        Some(Op::Barrier(_)) => block.may_diverge,
        _ => instruction.pipe() == Pipe::Control,
    }
}
