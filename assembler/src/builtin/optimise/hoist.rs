//! Moves pure instructions whose operands do not change out of loops, inner loops first.
//!
//! Only what runs on every iteration moves, and only while the values that then live through the loop leave it
//! within the registers that it would be given anyway. As in ptxas, nothing leaves a loop with a call in it, which
//! the slow path of a division or a root counts as.

use isa::{Op, RegisterFile};

use super::control_flow::shape_loops;
use crate::builtin::analysis::Liveness;
use crate::builtin::budget::Budget;
use crate::builtin::ir::{Block, Function, Instruction};

/// An instruction leaves at most this many nested loops, which keeps the pass linear.
const LEVELS: u8 = 4;

pub(crate) fn run(function: &mut Function, budget: &Budget) {
    let cfg = shape_loops(function);
    if cfg.loops.is_empty() {
        return;
    }
    let mut pressures = Liveness::compute(function, &cfg).pressures(function);
    let target = u32::from(budget.snug(pressures.iter().copied().max().unwrap_or_default()));
    let mut homes = vec![Function::ENTRY; function.files.len()];
    function
        .block_ids()
        .for_each(|block| function[block].writes().for_each(|reg| homes[reg.index()] = block));
    let mut heights = vec![0u8; cfg.loops.len()];
    for (id, around) in cfg.loops.iter().enumerate() {
        around
            .parent
            .into_iter()
            .for_each(|parent| heights[parent] = heights[parent].max(heights[id].saturating_add(1)));
        let (&[preheader, latch], ..LEVELS) = (cfg.predecessors(around.header), heights[id]) else {
            continue;
        };
        let calls = |block: &Block| block.is_rare || block.instructions.iter().any(Instruction::is_call);
        if function.blocks[around.span()].iter().any(calls) {
            continue;
        }
        let pressure = pressures[around.span()].iter().copied().max().unwrap_or_default();
        let (room, mut added) = (target.saturating_sub(pressure + 1), 0);
        for block in around.blocks().filter(|&block| cfg.dominates(block, latch)) {
            let mut code = std::mem::take(&mut function[block].instructions);
            let hoisted: Vec<_> = code
                .extract_if(.., |instruction| {
                    let is_invariant =
                        instruction.read_regs().all(|reg| !around.contains(homes[reg.index()]));
                    let is_safe =
                        block == around.header || !matches!(instruction.op(), Some(Op::LoadConstant { .. }));
                    if !is_invariant || !instruction.is_pure() || !is_safe {
                        return false;
                    }
                    let cost = registers_added(function, instruction, |reg| homes[reg.index()] == preheader);
                    let moves = added + cost <= room;
                    if moves {
                        added += cost;
                        instruction.writes().for_each(|reg| homes[reg.index()] = preheader);
                    }
                    moves
                })
                .collect();
            function[block].instructions = code;
            function[preheader].instructions.extend(hoisted);
        }
        pressures[around.span()].iter_mut().for_each(|pressure| *pressure += added);
    }
}

/// A result that is computed from something just hoisted is taken to replace it.
fn registers_added(
    function: &Function,
    instruction: &Instruction,
    is_hoisted: impl Fn(crate::builtin::ir::Reg) -> bool,
) -> u32 {
    let results =
        instruction.writes().filter(|reg| function.files[reg.index()] == RegisterFile::General).count();
    results.saturating_sub(instruction.read_regs().filter(|&reg| is_hoisted(reg)).count()) as u32
}
