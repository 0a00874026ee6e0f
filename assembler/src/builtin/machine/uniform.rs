//! Moves integer arithmetic that is the same in all lanes to the uniform datapath.
//!
//! Only convergent blocks write lasting uniform registers, since a warp has one set for all its paths. Every
//! uniform value starts out chosen. It is given up if an operand of its instruction is, or if some other
//! instruction could not read it without a move. Outside loops one move is cheaper than giving up a whole
//! computation, so there a value that other uniform arithmetic reads or feeds is kept.

use isa::compute::Opcode as Arithmetic;
use isa::{Op, RegisterFile};

use super::slots::{Slot, is_zero, may_be_uniform, slots};
use crate::builtin::analysis::{Cfg, Convergence};
use crate::builtin::ir::{BlockId, Function, Instruction, Source, Word};

/// A function that needs more sweeps than this stays on the vector datapath.
const SWEEPS: usize = 30;

pub(crate) fn run(function: &mut Function, cfg: &Cfg, convergence: &Convergence) {
    let mut choice = Choice {
        function,
        cfg,
        chosen: vec![false; function.files.len()],
        worth_a_move: vec![false; function.files.len()],
        changed: false,
    };
    for block in function.block_ids().filter(|&block| convergence.is_convergent(block)) {
        let parameters = function[block]
            .parameters
            .iter()
            .copied()
            .filter(|reg| function.files[reg.index()] == RegisterFile::General);
        let instructions = function[block].instructions.iter().filter(|one| has_uniform_form(one));
        for reg in parameters.chain(instructions.flat_map(Instruction::writes)) {
            choice.chosen[reg.index()] = convergence.is_uniform(reg.into());
        }
    }
    choice.weigh_moves();
    for _ in 0..SWEEPS {
        choice.changed = false;
        function.block_ids().for_each(|block| {
            function[block].instructions.iter().for_each(|one| choice.follow_operands(one))
        });
        function.block_ids().rev().for_each(|block| choice.check_readers(block));
        if !choice.changed {
            for (_, file) in choice.chosen.into_iter().zip(&mut function.files).filter(|(chosen, _)| *chosen)
            {
                *file = if *file == RegisterFile::General {
                    RegisterFile::Uniform
                } else {
                    RegisterFile::UniformPredicate
                };
            }
            return;
        }
    }
}

fn has_uniform_form(instruction: &Instruction) -> bool {
    use Arithmetic::*;
    let supported = match instruction.op() {
        Some(Op::Compute(compute)) => matches!(
            compute.opcode,
            Add | Add3
                | Add3Carry
                | Add3Extended
                | Mul
                | Mad
                | MadWide
                | Lea
                | LeaCarry
                | LeaHigh
                | And
                | Or
                | Xor
                | Logic3
                | ShiftLeft
                | ShiftRight
                | FunnelLeft
                | FunnelRight
                | Permute
        ),
        Some(Op::ReadSpecial(_)) => true,
        Some(Op::LoadConstant { width, .. }) => width.words() <= 2,
        _ => false,
    };
    supported && instruction.guard.is_none() && instruction.reads().all(|word| word != Word::Frame)
}

struct Choice<'a> {
    function: &'a Function,
    cfg: &'a Cfg,
    chosen: Vec<bool>,
    worth_a_move: Vec<bool>,
    changed: bool,
}

impl Choice<'_> {
    fn is_chosen(&self, word: Word) -> bool {
        word.reg().is_some_and(|reg| self.chosen[reg.index()])
    }

    fn give_up(&mut self, words: impl IntoIterator<Item = Word>) {
        for reg in words.into_iter().filter_map(Word::reg) {
            self.changed |= std::mem::take(&mut self.chosen[reg.index()]);
        }
    }

    fn weigh_moves(&mut self) {
        let mut runs_once = vec![false; self.chosen.len()];
        for block in self.function.block_ids() {
            for instruction in &self.function[block].instructions {
                self.follow_operands(instruction);
                if !instruction.writes().any(|reg| self.chosen[reg.index()]) {
                    continue;
                }
                instruction
                    .read_regs()
                    .for_each(|reg| self.worth_a_move[reg.index()] |= runs_once[reg.index()]);
                for reg in instruction
                    .writes()
                    .filter(|reg| self.function.files[reg.index()] == RegisterFile::General)
                {
                    runs_once[reg.index()] = self.cfg.depth(block) == 0;
                    self.worth_a_move[reg.index()] =
                        runs_once[reg.index()] && instruction.read_regs().count() > 1;
                }
            }
        }
    }

    /// For words that an instruction needs in general registers.
    fn refuse(&mut self, words: &[Word]) {
        for &word in words {
            if word.reg().is_some_and(|reg| !self.worth_a_move[reg.index()]) {
                self.give_up([word]);
            }
        }
    }

    fn follow_operands(&mut self, instruction: &Instruction) {
        if !instruction.read_regs().chain(instruction.writes()).all(|reg| self.chosen[reg.index()]) {
            self.give_up(instruction.writes().map(Word::Reg));
        }
    }

    fn check_readers(&mut self, id: BlockId) {
        let block = &self.function[id];
        self.give_up(block.terminator.operands().iter().copied());
        for edge in block.terminator.edges() {
            for (&parameter, &argument) in self.function[edge.to].parameters.iter().zip(&edge.arguments) {
                let is_vector =
                    argument == Word::Frame || argument.reg().is_some() && !self.is_chosen(argument);
                if is_vector {
                    self.give_up([parameter.into()]);
                }
            }
        }
        for instruction in block.instructions.iter().rev() {
            self.follow_operands(instruction);
            let is_scalar = instruction.writes().any(|reg| self.chosen[reg.index()]);
            if !is_scalar && instruction.reads().any(|word| self.is_chosen(word)) {
                self.check_vector_instruction(id, instruction);
            }
        }
    }

    fn check_vector_instruction(&mut self, block: BlockId, instruction: &Instruction) {
        self.refuse(&instruction.otherwise);
        self.give_up(instruction.guard.map(|guard| guard.predicate));
        let slots = slots(instruction);
        // In a loop, a constant can give way: it is loaded into a general register once.
        let holds_on =
            |source: &Source| source.bits().is_some() || source.is_literal() && self.cfg.depth(block) == 0;
        let mut is_taken = instruction
            .sources
            .iter()
            .zip(&slots)
            .any(|(source, &slot)| slot == Slot::Shared && !is_zero(source) && holds_on(source));
        for (source, slot) in instruction.sources.iter().zip(slots) {
            let is_whole = source.words.iter().all(|&word| self.is_chosen(word))
                && may_be_uniform(&self.function[block], source);
            let fits = is_whole
                && (matches!(slot, Slot::Base | Slot::Descriptor)
                    || slot == Slot::Shared && !std::mem::replace(&mut is_taken, true));
            if !fits {
                self.refuse(&source.words);
            }
        }
    }
}
