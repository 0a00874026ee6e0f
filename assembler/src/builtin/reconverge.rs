//! Brings the lanes of a warp back together after they have parted.
//!
//! Each join whose region holds a branch that may diverge gets a convergence barrier: a virtual register that
//! is set up where the region starts and waited on at the join. The register allocator places these, and saves
//! those that nest too deep or live across a call. A loop that may be waiting for another lane yields.

use isa::{Op, Pipe, RegisterFile};
use smallvec::smallvec;

use super::analysis::{Cfg, Convergence, Join};
use super::ir::{Behaviour, BlockId, Condition, Function, Instruction, Reg, Terminator};

/// A lane cannot break out of a barrier that has been saved, so no more than this many barriers with breaks may
/// overlap. They then always fit in the register file.
const OVERLAPPING_BREAKS: u8 = 8;

/// Removes each warp sync that the whole warp is known to reach together, and each that only gathers for a
/// shuffle or a vote the lanes that were gathered earlier in the block. As in ptxas, a `bar.warp.sync` leaves a `nop`,
/// which accesses do not pass, and stays as it is unless its mask is the whole warp.
pub(super) fn drop_needless_syncs(function: &mut Function) {
    for block in &mut function.blocks {
        let mut gathered = None;
        let mut code = std::mem::take(&mut block.instructions).into_iter().peekable();
        while let Some(instruction) = code.next() {
            if instruction.op() == Some(Op::WarpSync) {
                let is_for_collective = code.peek().is_some_and(Instruction::is_collective);
                let lanes =
                    Some((instruction.guard, instruction.sources[0].words[0])).filter(|_| is_for_collective);
                let repeats = lanes.is_some() && std::mem::replace(&mut gathered, lanes) == lanes;
                let parts_warp = !is_for_collective && instruction.sources[0].bits() != Some(u32::MAX.into());
                if repeats || !block.may_diverge && !parts_warp {
                    if !is_for_collective {
                        block.instructions.push(Instruction::new(Op::Nop, [], [], instruction.origin));
                    }
                    continue;
                }
            } else if matches!(instruction.pipe(), Pipe::Control | Pipe::Barrier) {
                gathered = None;
            }
            block.instructions.push(instruction);
        }
    }
}

pub(super) fn run(function: &mut Function, cfg: &Cfg, joins: &[Join], convergence: &Convergence) {
    let mut open: Vec<_> = function.block_ids().map(|block| convergence.splits(function, block)).collect();
    let mut overlapping = vec![0; function.blocks.len()];
    add_yields(function, cfg, convergence);
    for join in joins {
        let blocks = || join.region.iter().chain([&join.start]).map(|block| block.index());
        if !blocks().any(|block| open[block]) {
            continue;
        }
        if join.breaks.is_empty() {
            blocks().for_each(|block| open[block] = false);
        } else {
            let calls = |block: usize| function.blocks[block].instructions.iter().any(Instruction::is_call);
            let from_table =
                |&(from, _): &(BlockId, _)| matches!(function[from].terminator, Terminator::Table(..));
            if blocks().any(|block| overlapping[block] == OVERLAPPING_BREAKS || calls(block))
                || join.breaks.iter().any(from_table)
            {
                continue;
            }
            blocks().for_each(|block| overlapping[block] += 1);
        }
        add_barrier(function, join);
    }
}

fn add_barrier(function: &mut Function, join: &Join) {
    let barrier = function.new_reg(RegisterFile::Convergence);
    let start = &mut function[join.start];
    start.instructions.push(setup(barrier, start.origin));
    for &(from, edge) in &join.breaks {
        let block = &mut function[from];
        if let Terminator::Branch(condition, _) = block.terminator {
            let leaves: Condition = if edge == 0 { condition } else { !condition };
            let sources = [barrier.into(), leaves.into()];
            block.instructions.push(Instruction::new(Op::ConvergeBreak, [], sources, block.origin));
        }
    }
    let block = &mut function[join.block];
    let origin = block.first_origin();
    block.instructions.insert(0, wait(barrier, origin));
}

fn setup(barrier: Reg, origin: isa::Origin) -> Instruction {
    Instruction::new(Op::ConvergeSetup, [smallvec![barrier]], [], origin)
}

fn wait(barrier: Reg, origin: isa::Origin) -> Instruction {
    Instruction::new(Op::Converge, [], [barrier.into()], origin)
}

/// Without a yield, the lane that wins a lock would wait at a join for the lanes that spin on that lock.
fn add_yields(function: &mut Function, cfg: &Cfg, convergence: &Convergence) {
    let mut polls_before = vec![0];
    for block in &function.blocks {
        let polls = block.instructions.iter().any(Instruction::polls);
        polls_before.push(polls_before[polls_before.len() - 1] + usize::from(polls));
    }
    for header in function.block_ids().filter(|&header| !convergence.is_convergent(header)) {
        let Some(last) = cfg.predecessors(header).last().filter(|&&last| last >= header) else { continue };
        let around = cfg.loop_of(header).filter(|around| around.header == header);
        let end = around.map_or(0, |around| around.span().end).max(last.index() + 1);
        if polls_before[end] > polls_before[header.index()] {
            let block = &mut function[header];
            let origin = block.first_origin();
            block.instructions.insert(0, Instruction::new(Op::Yield, [], [], origin));
        }
    }
}

/// Waits after each call from which the lanes may return apart.
pub(super) fn wrap_calls(function: &mut Function) {
    for id in function.block_ids() {
        for instruction in std::mem::take(&mut function[id].instructions) {
            if instruction.callee != Behaviour::Together {
                let (barrier, origin) = (function.new_reg(RegisterFile::Convergence), instruction.origin);
                function[id].instructions.extend([
                    setup(barrier, origin),
                    instruction,
                    wait(barrier, origin),
                ]);
            } else {
                function[id].instructions.push(instruction);
            }
        }
    }
}
