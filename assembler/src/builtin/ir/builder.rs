//! Builds a function one instruction at a time.

use isa::{OperandKind, Origin, RegisterFile};
use smallvec::smallvec;

use super::{
    Block, BlockId, Condition, Destination, Function, FunctionId, Instruction, Name, Opcode, Reg, Slot,
    Source, Terminator, Word,
};

/// Appends to the current block of a function. Registers may be assigned any number of times.
///
/// A block that is never terminated exits.
#[derive(Debug)]
pub(crate) struct Builder {
    function: Function,
    current: BlockId,
    /// Given to what is appended from now on.
    pub origin: Origin,
    /// Given to the instructions that are appended from now on, but not to terminators.
    pub guard: Option<Condition>,
}

impl Builder {
    /// Starts a function that returns `results` words.
    pub(crate) fn new(name: &str, results: usize) -> Self {
        let blocks = vec![Block::default()];
        let function = Function { name: name.to_owned(), blocks, results, ..Function::default() };
        Self { function, current: Function::ENTRY, origin: Origin::default(), guard: None }
    }

    /// A new 32-bit register.
    pub(crate) fn word(&mut self) -> Reg {
        self.function.new_reg(RegisterFile::General)
    }

    /// A new predicate.
    pub(crate) fn predicate(&mut self) -> Reg {
        self.function.new_reg(RegisterFile::Predicate)
    }

    /// A new register that starts as the next word of a device function's arguments.
    pub(crate) fn parameter(&mut self) -> Reg {
        let reg = self.word();
        self.function[Function::ENTRY].parameters.push(reg);
        reg
    }

    /// Records the source's name for these registers, for the debugger.
    pub(crate) fn name(&mut self, text: &str, regs: &[Reg]) {
        let words = regs.iter().map(|&reg| reg.into()).collect();
        self.function.names.push(Name { text: text.into(), words });
    }

    /// Room in the stack frame; see [`Opcode::SlotAddress`].
    pub(crate) fn slot(&mut self, bytes: u32, alignment: u32) -> Slot {
        self.function.add_slot(bytes, alignment)
    }

    /// Appends an instruction. Destinations left off the end are discarded, and an immediate with fewer words
    /// than its operand is zero-extended.
    pub(crate) fn emit(
        &mut self,
        opcode: impl Into<Opcode>,
        destinations: &[&[Reg]],
        sources: impl IntoIterator<Item = Source>,
    ) -> &mut Instruction {
        let destinations = destinations.iter().map(|regs| Destination::from_slice(regs));
        let mut instruction = Instruction::new(opcode, destinations, sources, self.origin);
        instruction.guard = self.guard;
        if let Opcode::Machine(op) = instruction.opcode {
            let shape = op.shape();
            instruction.destinations.resize(shape.destinations.len(), smallvec![]);
            for (source, kind) in instruction.sources.iter_mut().zip(shape.sources) {
                if let (OperandKind::Words(count), Some(_)) = (kind, source.bits()) {
                    source.words.resize(count.into(), Word::ZERO);
                }
            }
        }
        self.function[self.current].instructions.push_mut(instruction)
    }

    /// Copies a word or a predicate.
    pub(crate) fn copy(&mut self, to: Reg, from: impl Into<Word>) {
        self.emit(Opcode::Copy, &[&[to]], [from.into().into()]);
    }

    /// Calls a device function.
    pub(crate) fn call(&mut self, callee: FunctionId, results: &[Reg], arguments: &[Word]) {
        let results: Vec<_> = results.chunks(1).collect();
        self.emit(Opcode::Call(callee), &results, arguments.iter().map(|&word| word.into()));
    }

    /// Calls the function whose [`FunctionId::address`] is `address`.
    pub(crate) fn call_indirect(&mut self, address: Word, results: &[Reg], arguments: &[Word]) {
        let results: Vec<_> = results.chunks(1).collect();
        let sources = std::iter::once(&address).chain(arguments).map(|&word| word.into());
        self.emit(Opcode::CallIndirect, &results, sources);
    }

    /// A new block, to be entered later.
    pub(crate) fn block(&mut self) -> BlockId {
        self.function.add_block(Block::default())
    }

    /// Falls through from the current block into `block`, which becomes the current one.
    pub(crate) fn enter(&mut self, block: BlockId) {
        self.end(Terminator::Jump(block.into()), block);
    }

    /// Goes to `target` if the condition holds, and otherwise on in a new block.
    pub(crate) fn branch(&mut self, condition: Condition, target: BlockId) {
        let next = self.block();
        self.end(Terminator::Branch(condition, [target.into(), next.into()]), next);
    }

    /// Ends the current block for the lanes that pass `condition`, or for all. The rest go on in a new block.
    pub(crate) fn terminate(&mut self, condition: Option<Condition>, terminator: Terminator) {
        let next = self.block();
        if let Some(condition) = condition {
            self.branch(!condition, next);
        }
        self.function[self.current].has_written_jump = matches!(terminator, Terminator::Jump(_));
        self.end(terminator, next);
    }

    /// Keeps the loop that the current block heads from being unrolled.
    pub(crate) fn never_unroll(&mut self) {
        self.function[self.current].never_unroll = true;
    }

    /// Marks the current block as one that is rarely run.
    pub(crate) fn rare(&mut self) {
        self.function[self.current].is_rare = true;
    }

    fn end(&mut self, terminator: Terminator, next: BlockId) {
        let block = &mut self.function[self.current];
        (block.terminator, block.origin) = (terminator, self.origin);
        self.current = next;
    }

    pub(crate) fn finish(mut self) -> Function {
        self.function[self.current].origin = self.origin;
        self.function
    }
}
