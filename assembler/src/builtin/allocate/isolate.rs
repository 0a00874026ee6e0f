//! Leaves SSA form, by giving every constraint on registers copies of its own.
//!
//! Block parameters (Sreedhar et al., SAS 1999, method I), tuples, guarded results and the calling convention
//! each get new registers that nothing else constrains. Coalescing then removes most of the copies.

use isa::compute::Opcode as Arithmetic;
use isa::{Compute, MatrixOp, Op, Origin, RegisterFile};
use rustc_hash::FxHashMap;
use smallvec::smallvec;

use super::{Bundle, Request, SUMS, alignment};
use crate::builtin::calls::{CALLEE_ADDRESS, FIRST_ARGUMENT, RETURN_ADDRESS};
use crate::builtin::ir::{BlockId, Function, Instruction, Opcode, Reg, Source, Terminator, Word};

/// Returns the registers that must be consecutive or in a fixed place. A `Return` gains the return address as
/// its last operand, and a `Table`'s index becomes a byte offset in a register of its own.
pub(super) fn run(function: &mut Function, request: &Request<'_>) -> Vec<Bundle> {
    let mut this = Isolator { function, bundles: Vec::new(), places: FxHashMap::default(), code: Vec::new() };
    let mut carriers = Vec::new();
    for block in this.function.block_ids() {
        let parameters = this.function[block].parameters.clone();
        carriers.push(parameters.into_iter().map(|reg| this.function.new_like(reg)).collect::<Vec<_>>());
    }
    let return_address = this.function.new_reg(RegisterFile::General);
    for block in this.function.block_ids() {
        let origin = this.function[block].first_origin();
        let parameters = std::mem::take(&mut this.function[block].parameters);
        if block != Function::ENTRY {
            let copies = parameters.iter().zip(&carriers[block.index()]);
            this.code.extend(copies.map(|(&to, &from)| Instruction::copy(to, from, origin)));
        } else if !request.is_kernel {
            let passed =
                parameters.into_iter().zip(FIRST_ARGUMENT..).chain([(return_address, RETURN_ADDRESS)]);
            this.receive(passed.collect(), origin);
        }
        for instruction in std::mem::take(&mut this.function[block].instructions) {
            this.instruction(instruction);
        }
        this.terminator(block, &carriers, return_address, request.debug);
        this.function[block].instructions = std::mem::take(&mut this.code);
    }
    this.bundles
}

/// Gives a block of its own to each edge that passes arguments to the same block as an earlier edge.
pub(super) fn split_twin_edges(function: &mut Function) {
    let mut last_source = vec![None; function.blocks.len()];
    for block in function.block_ids() {
        for index in 0..function[block].terminator.edges().len() {
            let edge = &function[block].terminator.edges()[index];
            if !edge.arguments.is_empty() && last_source[edge.to.index()].replace(block) == Some(block) {
                function.split_edge(block, index);
            }
        }
    }
}

struct Isolator<'a> {
    function: &'a mut Function,
    bundles: Vec<Bundle>,
    /// The bundle and the offset of each word of a result of several words.
    places: FxHashMap<Reg, (usize, usize)>,
    code: Vec<Instruction>,
}

impl Isolator<'_> {
    fn instruction(&mut self, mut instruction: Instruction) {
        let origin = instruction.origin;
        if instruction.is_call() {
            return self.call(instruction);
        }
        let is_scalar = instruction.writes().any(|reg| self.function.files[reg.index()].is_uniform());
        let sums = self.keep_sums_in_place(&mut instruction);
        for (position, source) in instruction.sources.iter_mut().enumerate() {
            if source.words.len() > 1
                && sums != Some(position)
                && !source.is_literal()
                && !self.is_consecutive(source)
            {
                self.gather(source, is_scalar, origin);
            }
        }
        let results: Vec<_> = instruction.writes().collect();
        for (previous, reg) in instruction.otherwise.iter_mut().zip(results) {
            if *previous != Word::Undefined {
                self.code.push(Instruction::copy(reg, std::mem::replace(previous, reg.into()), origin));
            }
        }
        for regs in instruction.destinations.iter().filter(|regs| regs.len() > 1) {
            self.places
                .extend(regs.iter().enumerate().map(|(offset, &reg)| (reg, (self.bundles.len(), offset))));
            self.bundles.push(Bundle { is_spillable: sums.is_none(), ..Bundle::new(regs.clone()) });
        }
        self.code.push(instruction);
    }

    /// A warp group's product works on its sums in the background, so it reads them from the registers that it writes,
    /// and those are spilled only if they cannot fit. Returns that source's position, if the instruction is one.
    fn keep_sums_in_place(&mut self, instruction: &mut Instruction) -> Option<usize> {
        let Some(Op::Matrix(MatrixOp::MultiplyInGroup(..))) = instruction.op() else { return None };
        let (results, old) = (&instruction.destinations[0], &mut instruction.sources[SUMS]);
        if !old.is_literal() {
            for (word, &reg) in old.words.iter_mut().zip(results) {
                self.code.push(Instruction::copy(
                    reg,
                    std::mem::replace(word, reg.into()),
                    instruction.origin,
                ));
            }
        }
        (!results.is_empty()).then_some(SUMS)
    }

    /// Whether the words are an aligned part of one earlier result.
    fn is_consecutive(&self, source: &Source) -> bool {
        let place = |word: &Word| word.reg().and_then(|reg| self.places.get(&reg)).copied();
        place(&source.words[0]).is_some_and(|(bundle, first)| {
            first % alignment(source.words.len()) == 0
                && source
                    .words
                    .iter()
                    .zip(first..)
                    .all(|(word, offset)| place(word) == Some((bundle, offset)))
        })
    }

    fn gather(&mut self, source: &mut Source, is_scalar: bool, origin: Origin) {
        let is_uniform =
            |word: &Word| word.reg().is_some_and(|reg| self.function.files[reg.index()].is_uniform());
        let file = if is_scalar || source.words.iter().all(is_uniform) {
            RegisterFile::Uniform
        } else {
            RegisterFile::General
        };
        let mut bundle = Bundle::new(smallvec![]);
        for word in &mut source.words {
            let reg = self.function.new_reg(file);
            self.code.push(Instruction::copy(reg, std::mem::replace(word, reg.into()), origin));
            bundle.regs.push(reg);
        }
        self.bundles.push(bundle);
    }

    fn pinned(&mut self, register: u16) -> Reg {
        let reg = self.function.new_reg(RegisterFile::General);
        self.bundles.push(Bundle { pinned: Some(register), ..Bundle::new(smallvec![reg]) });
        reg
    }

    fn send(&mut self, word: &mut Word, register: u16, origin: Origin) {
        let pinned = self.pinned(register);
        self.code.push(Instruction::copy(pinned, std::mem::replace(word, pinned.into()), origin));
    }

    /// Copies what the caller left in registers. Nothing assigns those, so they are live from the entry.
    fn receive(&mut self, passed: Vec<(Reg, u16)>, origin: Origin) {
        for (reg, register) in passed {
            let pinned = self.pinned(register);
            self.code.push(Instruction::copy(reg, pinned, origin));
        }
    }

    fn call(&mut self, mut call: Instruction) {
        let origin = call.origin;
        let first = if call.opcode == Opcode::CallIndirect { CALLEE_ADDRESS } else { FIRST_ARGUMENT };
        call.reads_mut().zip(first..).for_each(|(word, register)| self.send(word, register, origin));
        let mut copies = Vec::new();
        for (result, register) in call.writes_mut().zip(FIRST_ARGUMENT..) {
            let pinned = self.pinned(register);
            copies.push(Instruction::copy(std::mem::replace(result, pinned), pinned, origin));
        }
        self.code.extend([call].into_iter().chain(copies));
    }

    fn terminator(&mut self, block: BlockId, carriers: &[Vec<Reg>], return_address: Reg, debug: bool) {
        let (mut terminator, origin) =
            (std::mem::take(&mut self.function[block].terminator), self.function[block].origin);
        for edge in terminator.edges_mut() {
            let copies = carriers[edge.to.index()].iter().zip(edge.arguments.drain(..));
            self.code.extend(copies.map(|(&to, from)| Instruction::copy(to, from, origin)));
        }
        match &mut terminator {
            Terminator::Return(results) => {
                results
                    .iter_mut()
                    .zip(FIRST_ARGUMENT..)
                    .for_each(|(word, register)| self.send(word, register, origin));
                let back = results.push_mut(return_address.into());
                // The register that has held it may be restored before the return.
                if debug {
                    self.send(back, RETURN_ADDRESS, origin);
                }
            }
            Terminator::Table(index, _) => {
                let offset = self.function.new_reg(RegisterFile::General);
                let sources = [std::mem::replace(index, offset.into()).into(), 2.into()];
                self.code.push(Instruction::new(
                    Compute::new(Arithmetic::ShiftLeft),
                    [smallvec![offset]],
                    sources,
                    origin,
                ));
            }
            _ => {}
        }
        self.function[block].terminator = terminator;
    }
}
