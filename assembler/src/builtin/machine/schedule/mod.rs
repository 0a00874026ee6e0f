//! List scheduling, block by block, that hides latency within a target of registers.
//!
//! The schedule is built backwards. An instruction is placed as late as its latency allows, so loads rise just far
//! enough ahead of their uses and everything else keeps its order. Where that would take more registers than the
//! target, whatever frees the most goes first. The target is what the function needs in its thriftiest order,
//! rounded up to the next count that costs no occupancy.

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

/// Leaves `spare` registers of the target unused, and returns the target.
pub(crate) fn run(function: &mut Function, budget: &Budget, target: &Target, spare: u16) -> u16 {
    let cfg = Cfg::arrange(function);
    let liveness = Liveness::compute(function, &cfg);
    let pressures = liveness.pressures(function);
    let plan = |block: BlockId| Plan::new(function, block, liveness.live_out(block), target);
    // A block that fits the least target anyway need not be tried in another order.
    let thriftiest = |block: BlockId| {
        let as_written = Schedule { order: Vec::new(), peak: pressures[block.index()] as i32 };
        let other =
            (budget.target(pressures[block.index()]) > budget.target(0)).then(|| plan(block).schedule(0));
        other.filter(|other| other.peak < as_written.peak).unwrap_or(as_written)
    };
    let fallbacks: Vec<_> = function.block_ids().map(thriftiest).collect();
    let registers =
        budget.target(fallbacks.iter().map(|schedule| schedule.peak as u32).max().unwrap_or_default());
    // One is the stack pointer.
    let limit = i32::from(registers) - 1 - i32::from(spare);
    let best = |(block, fallback): (BlockId, Schedule)| {
        let (plan, mut aim) = (plan(block), limit);
        for _ in 0..=RETRIES {
            let schedule = plan.schedule(aim);
            if schedule.peak <= limit.max(fallback.peak) {
                return schedule.order;
            }
            aim -= schedule.peak - limit;
        }
        fallback.order
    };
    let orders: Vec<_> = function.block_ids().zip(fallbacks).map(best).collect();
    for (block, order) in function.blocks.iter_mut().zip(orders).filter(|(_, order)| !order.is_empty()) {
        let mut code: Vec<_> = block.instructions.drain(..).map(Some).collect();
        block.instructions = order.iter().rev().filter_map(|&at| code[at as usize].take()).collect();
    }
    registers
}

struct Schedule {
    /// Last first. Empty for the order as written.
    order: Vec<u32>,
    /// The most general registers that are live at once.
    peak: i32,
}

/// A block, cut into the stretches within which instructions may move.
struct Plan<'a> {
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
        Self { stretches, live_out: Live::new(&function.files, live_out), target }
    }

    fn schedule(&self, general_registers: i32) -> Schedule {
        let mut limits = Pressure::default();
        limits[RegisterFile::General as usize] = general_registers;
        limits[RegisterFile::Uniform as usize] = (RegisterFile::Uniform.size() - FLEETING_UNIFORMS).into();
        for file in [RegisterFile::Predicate, RegisterFile::UniformPredicate, RegisterFile::Convergence] {
            limits[file as usize] = i32::from(file.size()) - 1;
        }
        let (mut live, mut order) = (self.live_out.clone(), Vec::new());
        for (start, code, dependences) in &self.stretches {
            order.extend(
                list::order(code, dependences, &mut live, limits, self.target)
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
