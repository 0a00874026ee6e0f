//! One pass over a body, for what must be known before its first instruction is lowered.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::diagnostic::Result;
use crate::ptx::ast::{Function, Instruction, Operand, OperandKind, Statement, Variable};
use crate::ptx::{self, Space};

#[derive(Default)]
pub(super) struct Survey<'s> {
    pub(super) statements: Vec<Statement<'s>>,
    /// For each block in the order that they open, the statements that are its labels.
    pub(super) labels: Vec<Vec<usize>>,
    /// Every name in an operand, in the order of first use.
    pub(super) mentioned: Vec<&'s str>,
    /// The names that calls go to: functions, or registers.
    pub(super) called: Vec<&'s str>,
    uses: FxHashMap<&'s str, Uses>,
    /// Whether it has an `alloca` or saves the stack for one.
    pub(super) allocates: bool,
    /// Whether an instruction or a special register has to do with clusters.
    pub(super) mentions_clusters: bool,
    /// The names that are read as data: for a variable or a function, that takes its address.
    moved: FxHashSet<&'s str>,
}

/// How many instructions write a name, and how many operands mention it at all.
#[derive(Clone, Copy, Default)]
struct Uses {
    writes: u32,
    mentions: u32,
}

impl<'s> Survey<'s> {
    pub(super) fn of(text: &'s str, function: &Function<'s>) -> Result<Self> {
        let statements =
            function.body.map(|body| ptx::parse_body(text, body)).transpose()?.unwrap_or_default();
        let mut survey = Self::default();
        // A result is read by the return.
        let passed =
            function.parameters.iter().map(|one| (one, 1)).chain(function.results.iter().map(|one| (one, 0)));
        survey
            .uses
            .extend(passed.map(|(variable, writes)| (variable.name.text, Uses { writes, mentions: 1 })));
        let mut open = Vec::new();
        for (index, statement) in statements.iter().enumerate() {
            match statement {
                Statement::Open => {
                    open.push(survey.labels.len());
                    survey.labels.push(Vec::new());
                }
                Statement::Close => drop(open.pop()),
                Statement::Label(_) | Statement::BranchTargets(..) | Statement::CallTargets(_) => {
                    open.last().into_iter().for_each(|&block| survey.labels[block].push(index));
                }
                Statement::Instruction(instruction) => survey.note(instruction),
                _ => {}
            }
        }
        Ok(Self { statements, ..survey })
    }

    fn note(&mut self, instruction: &Instruction<'s>) {
        let opcode = instruction.opcode.text;
        self.allocates |= matches!(opcode, "alloca" | "stacksave" | "stackrestore");
        self.mentions_clusters |= matches!(opcode, "mapa" | "getctarank")
            || instruction.modifiers.iter().any(|word| word.text.ends_with("cluster"));
        // Any other first operand counts as written, which errs on the safe side.
        let only_reads =
            opcode.starts_with("bar") && instruction.modifiers.iter().all(|word| word.text != "red");
        for (index, operand) in instruction.operands.iter().enumerate() {
            match operand.kind {
                OperandKind::Name(name) if opcode == "call" && index < 2 => self.called.push(name),
                OperandKind::Name(name) | OperandKind::Offset(name, _) | OperandKind::Element(name, _)
                    if index > 0 && matches!(opcode, "mov" | "cvta" | "st" | "selp") =>
                {
                    self.moved.insert(name);
                }
                _ => {}
            }
            self.mention(operand, index == 0 && !only_reads);
        }
    }

    fn mention(&mut self, operand: &Operand<'s>, is_written: bool) {
        use OperandKind::*;
        match &operand.kind {
            Name(name) | Component(name, _) | Offset(name, _) | Element(name, _) => {
                self.mentions_clusters |= name.starts_with("%cluster");
                let first_use = || {
                    self.mentioned.push(name);
                    Uses::default()
                };
                let uses = self.uses.entry(name).or_insert_with(first_use);
                (uses.writes, uses.mentions) = (uses.writes + u32::from(is_written), uses.mentions + 1);
                if let Element(_, index) = &operand.kind {
                    self.mention(index, false);
                }
            }
            Pair(parts) => parts.iter().for_each(|part| self.mention(part, is_written)),
            Vector(parts) | List(parts) => parts.iter().for_each(|part| self.mention(part, is_written)),
            Address(parts) => parts.iter().for_each(|part| self.mention(part, false)),
            Negated(inner) => self.mention(inner, false),
            Constant(_) | Sink | Not(_) => {}
        }
    }

    pub(super) fn is_written_once(&self, name: &str) -> bool {
        self.uses.get(name).is_some_and(|uses| uses.writes == 1)
    }

    /// Whether just one operand names it, so that nothing reads what that one writes.
    pub(super) fn is_mentioned_once(&self, name: &str) -> bool {
        self.uses.get(name).is_some_and(|uses| uses.mentions == 1)
    }

    pub(super) fn takes_address_of(&self, name: &str) -> bool {
        self.moved.contains(name)
    }

    /// The `.global`, `.const` and `.shared` variables that the body declares and uses.
    pub(super) fn statics(&self) -> impl Iterator<Item = &Variable<'s>> {
        self.statements.iter().filter_map(|statement| match statement {
            Statement::Declaration(variable)
                if matches!(variable.space, Space::Global | Space::Const | Space::Shared)
                    && self.uses.contains_key(variable.name.text) =>
            {
                Some(variable)
            }
            _ => None,
        })
    }
}
