//! The functional engine's inner loop, for when no probe watches.
//!
//! A *stretch* is a run of instructions that a warp executes in order with the same active lanes: arithmetic, reads
//! of parameters, and accesses that stay within one buffer. It needs no footprint, and is counted at its two ends
//! rather than at each instruction.

use isa::{Frame, LaneMask, Op, Pc};

use crate::GlobalMemory;
use crate::execute::block::Block;
use crate::execute::decode::Action;
use crate::execute::warp::Warp;
use crate::launch::grid::Grid;
use crate::observe::counters::InstructionCounters;

/// What the stretches did to one instruction. The first two are differences from the instruction before.
#[derive(Clone, Copy, Default)]
struct Mark {
    executed: u64,
    active_lanes: u64,
    /// The active lanes that failed its guard.
    skipped_lanes: u64,
}

pub(super) struct Stretches(Vec<Mark>);

impl Stretches {
    pub(super) fn new(grid: &Grid) -> Self {
        Self(vec![Mark::default(); grid.code.instructions.len() + 1])
    }

    /// Runs at most `most` instructions, up to the first that a stretch cannot hold, and gives their number.
    #[inline(always)]
    pub(super) fn run(
        &mut self,
        warp: &mut Warp,
        most: usize,
        (grid, block, memory): (&Grid, &mut Block, &mut GlobalMemory),
    ) -> usize {
        let (start, active) = (warp.paths.pc.index(), warp.paths.active);
        let code = &grid.code.instructions[..grid.code.instructions.len().min(start + most)];
        let mut pc = start;
        loop {
            let (rows, predicates) = (&mut warp.rows[..], &mut warp.predicates);
            let mut frame =
                Frame { rows, predicates, literals: &grid.code.literals, active, written: active };
            while let Some(instruction) = code.get(pc)
                && let Action::Compute(routine) = &instruction.action
            {
                frame.active = active & instruction.guard.lanes(frame.predicates);
                frame.written = frame.active | instruction.broadcast;
                self.skip(pc, active, frame.active);
                if !frame.active.is_empty() {
                    routine.run(&mut frame);
                }
                pc += 1;
            }
            let Some(instruction) = code.get(pc) else { break };
            let enabled = warp.enabled(instruction);
            let is_done = match &instruction.action {
                _ if enabled.is_empty() => true,
                Action::Memory(op) => warp.access_directly(op, enabled, (grid, block, memory)),
                Action::Other(other) if let Op::LoadConstant { bank, width } = other.op => {
                    warp.load_parameter(other, grid.banks.bytes(bank), width, enabled | instruction.broadcast)
                }
                _ => false,
            };
            if !is_done {
                break;
            }
            self.skip(pc, active, enabled);
            pc += 1;
        }
        warp.paths.pc = Pc(pc as u32);
        for (at, sign) in [(start, 1), (pc, -1)] {
            let mark = &mut self.0[at];
            mark.executed = mark.executed.wrapping_add_signed(sign);
            mark.active_lanes = mark.active_lanes.wrapping_add_signed(sign * i64::from(active.count()));
        }
        pc - start
    }

    #[inline(always)]
    fn skip(&mut self, pc: usize, active: LaneMask, enabled: LaneMask) {
        if enabled != active {
            self.0[pc].skipped_lanes += u64::from((active & !enabled).count());
        }
    }

    pub(super) fn add_to(&self, counters: &mut [InstructionCounters]) {
        let (mut executed, mut active_lanes) = (0_u64, 0_u64);
        for (counters, mark) in counters.iter_mut().zip(&self.0) {
            executed = executed.wrapping_add(mark.executed);
            active_lanes = active_lanes.wrapping_add(mark.active_lanes);
            counters.executed += executed;
            counters.active_lanes += active_lanes;
            counters.enabled_lanes += active_lanes - mark.skipped_lanes;
        }
    }
}
