//! Which blocks a whole warp runs together, and which values are the same in all its lanes.
//!
//! The two depend on each other: a branch on a uniform value keeps the warp together, and a value chosen by
//! control flow is uniform only if the warp was together. So everything starts out uniform and convergent, and
//! loses that until nothing changes. Lanes that have ended do not count.

use isa::compute::Opcode as Arithmetic;
use isa::{Op, Space, SpecialRegister};

use super::Join;
use crate::builtin::ir::{BlockId, Function, Instruction, Opcode, Reg, Terminator, Word};

/// A function that needs more sweeps than this is taken to diverge everywhere.
const SWEEPS: usize = 40;

#[derive(Debug)]
pub(crate) struct Convergence {
    uniform: Vec<bool>,
    convergent: Vec<bool>,
    changed: bool,
}

impl Convergence {
    /// Assumes that the lanes are made to wait at each of `joins`, and after each call, where they may have parted.
    pub(crate) fn analyse(function: &Function, joins: &[Join], enters_together: bool) -> Self {
        let mut starts = vec![None; function.blocks.len()];
        for join in joins.iter().filter(|join| join.is_complete()) {
            starts[join.block.index()] = Some(join.start);
        }
        let mut this = Self::everywhere(function, true);
        this.convergent[Function::ENTRY.index()] = enters_together;
        function[Function::ENTRY].parameters.iter().for_each(|&parameter| this.vary(parameter));
        for _ in 0..SWEEPS {
            this.changed = false;
            function.block_ids().for_each(|block| this.visit(function, block, &starts));
            if !this.changed {
                return this;
            }
        }
        Self::everywhere(function, false)
    }

    /// The answer that says yes, or no, to every question.
    pub(crate) fn everywhere(function: &Function, together: bool) -> Self {
        let (uniform, convergent) =
            (vec![together; function.files.len()], vec![together; function.blocks.len()]);
        Self { uniform, convergent, changed: false }
    }

    pub(crate) fn is_uniform(&self, word: Word) -> bool {
        word.reg().is_none_or(|reg| self.uniform.get(reg.index()) == Some(&true))
    }

    pub(crate) fn is_convergent(&self, block: BlockId) -> bool {
        self.convergent[block.index()]
    }

    /// Whether lanes that end the block together may go on apart.
    pub(crate) fn splits(&self, function: &Function, block: BlockId) -> bool {
        let goes_on =
            |&to: &BlockId| !function[to].only_exits() && function[to].terminator != Terminator::Trap;
        !function[block].terminator.operands().iter().all(|&word| self.is_uniform(word))
            && function[block].successors().filter(goes_on).nth(1).is_some()
    }

    fn visit(&mut self, function: &Function, block: BlockId, starts: &[Option<BlockId>]) {
        if function[block].instructions.iter().any(|one| one.is_call() && one.polls()) {
            self.part(block);
        }
        for instruction in &function[block].instructions {
            if !self.gives_uniform(instruction, self.is_convergent(block)) {
                instruction.writes().for_each(|reg| self.vary(reg));
            }
        }
        let together = self.is_convergent(block) && !self.splits(function, block);
        for edge in function[block].terminator.edges() {
            let rejoins = starts[edge.to.index()].is_some_and(|start| self.is_convergent(start));
            if !together && !rejoins {
                self.part(edge.to);
            }
            for (&parameter, &argument) in function[edge.to].parameters.iter().zip(&edge.arguments) {
                if !together || !self.is_uniform(argument) {
                    self.vary(parameter);
                }
            }
        }
    }

    fn gives_uniform(&self, instruction: &Instruction, convergent: bool) -> bool {
        use Arithmetic::{ReduceAdd, ReduceAnd, ReduceMax, ReduceMin, ReduceOr, ReduceXor};
        use SpecialRegister::{BlockX, BlockY, BlockZ, ClusterCtarank, SharedWindowHi, Smid, TotalSmemSize};
        use SpecialRegister::{ClusterBlockX, ClusterBlockY, ClusterBlockZ, ClusterX, ClusterY, ClusterZ};
        let inputs = instruction.reads().all(|word| self.is_uniform(word));
        let whole_warp = convergent && instruction.guard.is_none();
        match instruction.opcode {
            Opcode::Machine(Op::ReadSpecial(register)) => {
                let of_block = matches!(register, BlockX | BlockY | BlockZ | ClusterCtarank | TotalSmemSize);
                let of_cluster = matches!(register, ClusterX | ClusterY | ClusterZ)
                    || matches!(register, ClusterBlockX | ClusterBlockY | ClusterBlockZ);
                inputs && (of_block || of_cluster || matches!(register, Smid | SharedWindowHi))
            }
            _ if instruction.is_pure() => inputs,
            Opcode::Machine(Op::Load(access)) => {
                inputs && convergent && matches!(access.space, Space::Global | Space::Shared)
            }
            Opcode::Machine(Op::Async(isa::AsyncOp::Test { .. })) => inputs && convergent,
            Opcode::Machine(Op::BarrierResult) => whole_warp,
            Opcode::Machine(Op::Compute(compute)) => match compute.opcode {
                Arithmetic::VoteAny | Arithmetic::VoteAll | Arithmetic::VoteUniform => whole_warp,
                ReduceAdd | ReduceAnd | ReduceOr | ReduceXor | ReduceMin | ReduceMax => whole_warp,
                _ => false,
            },
            _ => false,
        }
    }

    fn vary(&mut self, reg: Reg) {
        self.changed |= std::mem::take(&mut self.uniform[reg.index()]);
    }

    fn part(&mut self, block: BlockId) {
        self.changed |= std::mem::take(&mut self.convergent[block.index()]);
    }
}
