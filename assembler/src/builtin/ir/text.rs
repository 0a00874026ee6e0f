//! The text form of the intermediate representation, for snapshots and for the verifier's messages.

use std::fmt::{self, Display, Formatter};

use isa::{Modifier, RegisterFile};

use super::{Condition, Edge, Function, Instruction, Opcode, Reg, Source, Terminator, Word};

impl Display for Function {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "function {}", self.name)?;
        for (index, block) in self.blocks.iter().enumerate() {
            writeln!(f, "b{index}{}:", list(block.parameters.iter().map(|&reg| self.reg_text(reg))))?;
            for instruction in &block.instructions {
                writeln!(f, "    {}", self.instruction_text(instruction))?;
            }
            writeln!(f, "    {}", self.terminator_text(&block.terminator))?;
        }
        Ok(())
    }
}

impl Function {
    fn reg_text(&self, reg: Reg) -> String {
        let prefix = match self.files[reg.index()] {
            RegisterFile::General => "v",
            RegisterFile::Uniform => "u",
            RegisterFile::Predicate => "p",
            RegisterFile::UniformPredicate => "up",
            RegisterFile::Convergence => "join",
        };
        format!("{prefix}{}", reg.0)
    }

    fn word_text(&self, word: Word) -> String {
        match word {
            Word::Reg(reg) => self.reg_text(reg),
            Word::Immediate(bits @ 0..10) => bits.to_string(),
            Word::Immediate(bits) => format!("{bits:#x}"),
            Word::Constant { bank, offset } => format!("c[{bank}][{offset:#x}]"),
            Word::Frame => "frame".to_owned(),
            Word::Undefined => "?".to_owned(),
        }
    }

    fn words_text(&self, words: &[Word]) -> String {
        list(words.iter().map(|&word| self.word_text(word)))
    }

    fn source_text(&self, source: &Source) -> String {
        let mut text = match source.bits() {
            Some(bits) if bits >> 32 == 0 => self.word_text(source.words[0]),
            Some(bits) => format!("{bits:#x}"),
            None => tuple(source.words.iter().map(|&word| self.word_text(word))),
        };
        for (modifier, before, after) in [
            (Modifier::LOW_HALF, "", ".low"),
            (Modifier::HIGH_HALF, "", ".high"),
            (Modifier::ABSOLUTE, "|", "|"),
            (Modifier::NEGATE, "-", ""),
            (Modifier::NOT, "!", ""),
        ] {
            if source.modifier().contains(modifier) {
                text = format!("{before}{text}{after}");
            }
        }
        text
    }

    fn condition_text(&self, condition: Condition) -> String {
        self.source_text(&condition.into())
    }

    pub(crate) fn instruction_text(&self, instruction: &Instruction) -> String {
        let mut parts = Vec::new();
        parts.extend(instruction.guard.map(|guard| format!("@{}", self.condition_text(guard))));
        if instruction.writes().next().is_some() {
            let results = instruction.destinations.iter();
            parts.push(commas(results.map(|regs| tuple(regs.iter().map(|&reg| self.reg_text(reg))))) + " =");
        }
        parts.push(match instruction.opcode {
            Opcode::Machine(isa::Op::ReadSpecial(register)) => format!("%{register}"),
            Opcode::Machine(op) => op.to_string(),
            Opcode::WideMad => "mad.wide64".to_owned(),
            Opcode::Copy => "copy".to_owned(),
            Opcode::SlotAddress(slot) => format!("slot{}", slot.0),
            Opcode::Call(callee) => format!("call f{}", callee.0),
            Opcode::CallIndirect => "call".to_owned(),
        });
        parts.push(commas(instruction.sources.iter().map(|source| self.source_text(source))));
        if instruction.otherwise.iter().any(|&word| word != Word::Undefined) {
            parts.push(format!("else {}", self.words_text(&instruction.otherwise)));
        }
        parts.join(" ").trim_end().to_owned()
    }

    fn terminator_text(&self, terminator: &Terminator) -> String {
        let edge = |edge: &Edge| format!("b{}{}", edge.to.0, self.words_text(&edge.arguments));
        let edges = commas(terminator.edges().iter().map(edge));
        match terminator {
            Terminator::Jump(_) => format!("jump {edges}"),
            Terminator::Branch(condition, _) => {
                format!("branch {}, {edges}", self.condition_text(*condition))
            }
            Terminator::Table(index, _) => format!("table {}, {edges}", self.word_text(*index)),
            Terminator::Return(results) => format!("return{}", self.words_text(results)),
            Terminator::Exit => "exit".to_owned(),
            Terminator::Trap => "trap".to_owned(),
        }
    }
}

fn commas(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(", ")
}

fn list(items: impl ExactSizeIterator<Item = String>) -> String {
    if items.len() == 0 { String::new() } else { format!("({})", commas(items)) }
}

fn tuple(items: impl ExactSizeIterator<Item = String>) -> String {
    match items.len() {
        0 => "_".to_owned(),
        1 => commas(items),
        _ => format!("{{{}}}", commas(items)),
    }
}
