//! What instructions and blocks read, write and may do.

use isa::compute::Opcode as Arithmetic;
use isa::{AtomicOp, Compute, MatrixOp, Op, Origin, Pipe, SpecialRegister};
use rustc_hash::FxHashMap;

use super::{Behaviour, Block, BlockId, Edge, Function, Instruction, Opcode, Reg, Source, Terminator, Word};

impl Instruction {
    /// Every word that it reads, the guard and [`Self::otherwise`] among them.
    pub(crate) fn reads(&self) -> impl Iterator<Item = Word> {
        let sources = self.sources.iter().flat_map(|source| source.words.iter());
        sources.chain(&self.otherwise).copied().chain(self.guard.map(|guard| guard.predicate))
    }

    pub(crate) fn reads_mut(&mut self) -> impl Iterator<Item = &mut Word> {
        let sources = self.sources.iter_mut().flat_map(|source| source.words.iter_mut());
        sources.chain(&mut self.otherwise).chain(self.guard.as_mut().map(|guard| &mut guard.predicate))
    }

    pub(crate) fn read_regs(&self) -> impl Iterator<Item = Reg> {
        self.reads().filter_map(Word::reg)
    }

    pub(crate) fn writes(&self) -> impl Iterator<Item = Reg> {
        self.destinations.iter().flatten().copied()
    }

    pub(crate) fn writes_mut(&mut self) -> impl Iterator<Item = &mut Reg> {
        self.destinations.iter_mut().flatten()
    }

    pub(crate) fn op(&self) -> Option<Op> {
        if let Opcode::Machine(op) = self.opcode { Some(op) } else { None }
    }

    pub(crate) fn compute(&self) -> Option<Compute> {
        if let Opcode::Machine(Op::Compute(compute)) = self.opcode { Some(compute) } else { None }
    }

    pub(crate) fn is(&self, opcode: Arithmetic) -> bool {
        self.compute().is_some_and(|compute| compute.opcode == opcode)
    }

    /// Its sources, if it is this operation.
    pub(crate) fn operands_of<const N: usize>(&self, opcode: Arithmetic) -> Option<&[Source; N]> {
        self.sources.as_array().filter(|_| self.is(opcode))
    }

    /// Its first result, if that is one register and it keeps no other.
    pub(crate) fn only_result(&self) -> Option<Reg> {
        self.destinations.first()?.first().copied().filter(|_| self.writes().nth(1).is_none())
    }

    /// The base and the offset of an access whose address has no uniform part.
    pub(crate) fn address(&self) -> Option<(&Source, i64)> {
        match self.op()? {
            Op::Load(_) | Op::Store(_) | Op::Atomic(_) | Op::LoadConstant { .. } | Op::Prefetch => {}
            Op::Matrix(MatrixOp::Load(_) | MatrixOp::Store(_)) => {}
            Op::Async(op) if op.shape().sources.first() == Some(&isa::OperandKind::Address) => {}
            _ => return None,
        }
        Some((&self.sources[0], self.sources[2].bits()? as i64)).filter(|_| self.sources[1].bits() == Some(0))
    }

    /// Whether it gives a product plus its third source, in 64 bits.
    pub(crate) fn is_wide_multiply_add(&self) -> bool {
        (self.opcode == Opcode::WideMad || self.is(Arithmetic::MadWide))
            && self.sources[2].modifier().is_empty()
    }

    pub(crate) fn is_call(&self) -> bool {
        matches!(self.opcode, Opcode::Call(_) | Opcode::CallIndirect)
    }

    /// The destination and source of an unguarded copy.
    pub(crate) fn as_copy(&self) -> Option<(Reg, Word)> {
        if self.opcode != Opcode::Copy || self.guard.is_some() {
            return None;
        }
        Some((self.writes().next()?, self.sources[0].plain()?))
    }

    pub(crate) fn pipe(&self) -> Pipe {
        match self.opcode {
            Opcode::Machine(op) => op.pipe(),
            Opcode::Copy | Opcode::SlotAddress(_) | Opcode::WideMad => Pipe::Alu,
            Opcode::Call(_) | Opcode::CallIndirect => Pipe::Control,
        }
    }

    /// Whether a lane's results depend on nothing but that lane's sources, wherever and whenever it runs.
    pub(crate) fn is_pure(&self) -> bool {
        use SpecialRegister::{Clock, Clock64, Globaltimer};
        match self.opcode {
            Opcode::Copy | Opcode::SlotAddress(_) | Opcode::WideMad => true,
            Opcode::Machine(Op::LoadConstant { .. }) => true,
            Opcode::Machine(Op::Compute(compute)) => compute.is_pure(),
            Opcode::Machine(Op::ReadSpecial(register)) => !matches!(register, Clock | Clock64 | Globaltimer),
            _ => false,
        }
    }

    /// Whether it looks across the lanes that execute it.
    pub(crate) fn is_collective(&self) -> bool {
        matches!(self.op(), Some(Op::Compute(_) | Op::Matrix(_))) && !self.is_pure()
    }

    /// Whether it must run even when nothing reads its results.
    pub(crate) fn has_effect(&self) -> bool {
        match self.op() {
            Some(Op::Compute(_) | Op::ReadSpecial(_) | Op::BarrierResult | Op::Texture(_)) => false,
            Some(Op::Matrix(MatrixOp::Multiply(_) | MatrixOp::Transpose | MatrixOp::Load(_))) => false,
            Some(Op::Load(access)) => access.strong.is_some(),
            _ => !self.is_pure(),
        }
    }

    /// Whether a loop around it may be waiting for another thread.
    pub(crate) fn polls(&self) -> bool {
        match self.op() {
            Some(Op::Load(access)) => access.strong.is_some(),
            Some(Op::Atomic(atomic)) => atomic.op != AtomicOp::CasSpin && self.writes().next().is_some(),
            Some(Op::Async(isa::AsyncOp::Test { .. })) => true,
            _ => self.callee == Behaviour::Polls,
        }
    }
}

impl Terminator {
    pub(crate) fn edges(&self) -> &[Edge] {
        match self {
            Self::Jump(edge) => std::slice::from_ref(edge),
            Self::Branch(_, edges) => edges,
            Self::Table(_, edges) => edges,
            Self::Return(_) | Self::Exit | Self::Trap => &[],
        }
    }

    pub(crate) fn edges_mut(&mut self) -> &mut [Edge] {
        self.parts_mut().1
    }

    /// What it reads itself, apart from the arguments on its edges.
    pub(crate) fn operands(&self) -> &[Word] {
        match self {
            Self::Branch(condition, _) => std::slice::from_ref(&condition.predicate),
            Self::Table(index, _) => std::slice::from_ref(index),
            Self::Return(results) => results,
            Self::Jump(_) | Self::Exit | Self::Trap => &[],
        }
    }

    fn parts_mut(&mut self) -> (&mut [Word], &mut [Edge]) {
        match self {
            Self::Jump(edge) => (&mut [], std::slice::from_mut(edge)),
            Self::Branch(condition, edges) => (std::slice::from_mut(&mut condition.predicate), edges),
            Self::Table(index, edges) => (std::slice::from_mut(index), edges),
            Self::Return(results) => (results, &mut []),
            Self::Exit | Self::Trap => (&mut [], &mut []),
        }
    }

    pub(crate) fn reads(&self) -> impl Iterator<Item = Word> {
        self.operands().iter().chain(self.edges().iter().flat_map(|edge| &edge.arguments)).copied()
    }

    pub(crate) fn reads_mut(&mut self) -> impl Iterator<Item = &mut Word> {
        let (operands, edges) = self.parts_mut();
        operands.iter_mut().chain(edges.iter_mut().flat_map(|edge| &mut edge.arguments))
    }
}

impl Block {
    pub(crate) fn successors(&self) -> impl DoubleEndedIterator<Item = BlockId> {
        self.terminator.edges().iter().map(|edge| edge.to)
    }

    /// Where it starts, for code that is put at its head. A debugger must not reach its last line before that.
    pub(crate) fn first_origin(&self) -> Origin {
        self.instructions.first().map_or(self.origin, |first| first.origin)
    }

    /// Whether it does nothing but end the thread.
    pub(crate) fn only_exits(&self) -> bool {
        self.instructions.is_empty() && self.terminator == Terminator::Exit
    }

    pub(crate) fn reads(&self) -> impl Iterator<Item = Word> {
        self.instructions.iter().flat_map(Instruction::reads).chain(self.terminator.reads())
    }

    pub(crate) fn reads_mut(&mut self) -> impl Iterator<Item = &mut Word> {
        self.instructions.iter_mut().flat_map(Instruction::reads_mut).chain(self.terminator.reads_mut())
    }

    /// The registers that it defines, its parameters among them.
    pub(crate) fn writes(&self) -> impl Iterator<Item = Reg> {
        self.parameters.iter().copied().chain(self.instructions.iter().flat_map(Instruction::writes))
    }

    /// Renames every register that it reads or writes.
    pub(crate) fn rename(&mut self, rename: impl Fn(Reg) -> Reg) {
        for word in self.reads_mut() {
            if let Word::Reg(reg) = word {
                *reg = rename(*reg);
            }
        }
        let written = self.instructions.iter_mut().flat_map(Instruction::writes_mut);
        written.chain(&mut self.parameters).for_each(|reg| *reg = rename(*reg));
    }
}

impl Function {
    pub(crate) fn block_ids(&self) -> impl DoubleEndedIterator<Item = BlockId> + Clone + use<> {
        (0..self.blocks.len() as u32).map(BlockId)
    }

    pub(crate) fn instructions(&self) -> impl Iterator<Item = &Instruction> {
        self.blocks.iter().flat_map(|block| &block.instructions)
    }

    pub(crate) fn size(&self) -> usize {
        self.blocks.iter().map(|block| block.instructions.len() + 1).sum()
    }

    /// A new register in the same file as `reg`.
    pub(crate) fn new_like(&mut self, reg: Reg) -> Reg {
        self.new_reg(self.files[reg.index()])
    }

    /// A copy of an instruction that writes new registers. `names` has what earlier copies have made of registers, and
    /// gains this one's.
    pub(crate) fn repeat(
        &mut self,
        mut instruction: Instruction,
        names: &mut FxHashMap<Reg, Word>,
    ) -> Instruction {
        for word in instruction.reads_mut() {
            *word = word.reg().and_then(|reg| names.get(&reg).copied()).unwrap_or(*word);
        }
        for reg in instruction.writes_mut() {
            let new = self.new_like(*reg);
            names.insert(std::mem::replace(reg, new), new.into());
        }
        instruction
    }

    /// How many times each register is read.
    pub(crate) fn use_counts(&self) -> Vec<u32> {
        let mut counts = vec![0; self.files.len()];
        for reg in self.blocks.iter().flat_map(Block::reads).filter_map(Word::reg) {
            counts[reg.index()] += 1;
        }
        counts
    }

    /// Puts an empty block on one of a block's edges.
    pub(crate) fn split_edge(&mut self, from: BlockId, edge: usize) -> BlockId {
        let middle = self.add_block(Block { origin: self[from].origin, ..Block::default() });
        let onward = std::mem::replace(&mut self[from].terminator.edges_mut()[edge], middle.into());
        self[middle].terminator = Terminator::Jump(onward);
        middle
    }
}
