//! Moves arithmetic in a loop down to the one block that reads it, unless that block is in another loop.
//!
//! What only the exit needs then runs once, and a counter is stepped after the last read of its old value.

use isa::compute::Opcode as Arithmetic;

use super::control_flow::split_loop_exits;
use crate::builtin::ir::{BlockId, Function, Instruction, Word};

#[derive(Clone, Copy, PartialEq)]
enum Readers {
    None,
    In(BlockId),
    Many,
}

impl Readers {
    fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::None, only) | (only, Self::None) => only,
            _ if self == other => self,
            _ => Self::Many,
        }
    }
}

pub(crate) fn run(function: &mut Function) {
    let cfg = split_loop_exits(function);
    if cfg.loops.is_empty() {
        return;
    }
    let mut readers = vec![Readers::None; function.files.len()];
    // For each block, what arrives, last first.
    let mut arrivals: Vec<Vec<Instruction>> = vec![Vec::new(); function.blocks.len()];
    for id in function.block_ids().rev() {
        for reg in function[id].terminator.reads().filter_map(Word::reg) {
            readers[reg.index()] = readers[reg.index()].and(Readers::In(id));
        }
        for instruction in std::mem::take(&mut function[id].instructions).into_iter().rev() {
            // With more operands than results, it would hold more registers on the way.
            let is_light = instruction.read_regs().count() <= instruction.writes().count()
                || instruction.is(Arithmetic::SetPredicate);
            let may_move =
                cfg.depth(id) > 0 && instruction.compute().is_some() && instruction.is_pure() && is_light;
            let home =
                match instruction.writes().fold(Readers::None, |all, reg| all.and(readers[reg.index()])) {
                    Readers::In(block)
                        if may_move && cfg.loop_of(block).is_none_or(|around| around.contains(id)) =>
                    {
                        block
                    }
                    _ => id,
                };
            instruction
                .read_regs()
                .for_each(|reg| readers[reg.index()] = readers[reg.index()].and(Readers::In(home)));
            arrivals[home.index()].push(instruction);
        }
    }
    for (block, code) in function.blocks.iter_mut().zip(arrivals) {
        block.instructions.extend(code.into_iter().rev());
    }
}
