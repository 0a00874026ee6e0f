//! One walk over the function that propagates copies and constants, applies rewrite rules and numbers values.
//!
//! Blocks are in dominance order, so an instruction's operands have been simplified before it is seen, and a rule
//! can look at the instructions that define them. What a rule makes needless is left for dead-code elimination.

use std::hash::BuildHasher;

use isa::{Modifier, Op, Origin, RegisterFile};
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::{SmallVec, smallvec};

use crate::builtin::analysis::{Cfg, known_bits};
use crate::builtin::ir::{
    BlockId, Condition, Destination, Function, Instruction, Opcode, Reg, Source, Terminator, Word,
};

/// Rewrites an instruction into a better one with the same destinations, and says whether it did. To do away with
/// it, a rule makes it a copy or calls [`Values::forward`].
pub(crate) type Rule = fn(&mut Values<'_>, &mut Instruction) -> bool;

/// How often one instruction is rewritten in one walk.
const REWRITES: usize = 8;
/// How many equal instructions are remembered, of which one may dominate the next.
const CANDIDATES: usize = 4;

pub(crate) fn run(function: &mut Function, rules: &[Rule]) {
    let cfg = Cfg::arrange(function);
    let mut values = Values::new(function, &cfg);
    for id in values.function.block_ids() {
        values.block = id;
        values.merge_parameters();
        for instruction in std::mem::take(&mut values.function[id].instructions) {
            values.add(instruction, rules);
        }
        let mut terminator = std::mem::take(&mut values.function[id].terminator);
        terminator.reads_mut().for_each(|word| *word = values.resolve(*word));
        if let Terminator::Branch(condition, _) = &mut terminator {
            *condition = values.condition(*condition);
        }
        values.function[id].terminator = terminator;
    }
    values.finish();
}

/// What is known of the code that has been walked.
pub(crate) struct Values<'a> {
    function: &'a mut Function,
    cfg: &'a Cfg,
    block: BlockId,
    code: Vec<(BlockId, Instruction)>,
    facts: Vec<Fact>,
    /// Places in `code`, by a hash of the operation and its sources.
    numbered: FxHashMap<u64, SmallVec<[u32; 2]>>,
}

#[derive(Clone, Copy, Default)]
struct Fact {
    definition: Option<u32>,
    replacement: Option<Word>,
    uses: u32,
    zeros: u32,
}

impl<'a> Values<'a> {
    fn new(function: &'a mut Function, cfg: &'a Cfg) -> Self {
        let facts = function.use_counts().into_iter().map(|uses| Fact { uses, ..Fact::default() }).collect();
        let code = Vec::with_capacity(function.size());
        Self { function, cfg, block: Function::ENTRY, code, facts, numbered: FxHashMap::default() }
    }

    /// The unguarded instruction that computes the word.
    pub(crate) fn definition(&self, word: Word) -> Option<&Instruction> {
        let (_, instruction) = &self.code[self.facts[word.reg()?.index()].definition? as usize];
        instruction.guard.is_none().then_some(instruction)
    }

    /// The definition of a word, if it runs no less often than the present instruction. Repeating its work here
    /// then costs nothing.
    pub(crate) fn nearby(&self, word: Word) -> Option<&Instruction> {
        let (block, _) = &self.code[self.facts[word.reg()?.index()].definition? as usize];
        self.definition(word)
            .filter(|_| self.cfg.loop_of(self.block).is_none_or(|around| around.contains(*block)))
    }

    /// The nearby definition of a word that only the present instruction reads.
    pub(crate) fn private(&self, word: Word) -> Option<&Instruction> {
        self.nearby(word).filter(|_| self.uses(word) == 1)
    }

    /// How often the word is read. Rewrites make this a guess, so only profit may depend on it.
    pub(crate) fn uses(&self, word: Word) -> u32 {
        word.reg().map_or(0, |reg| self.facts[reg.index()].uses)
    }

    pub(crate) fn file(&self, reg: Reg) -> RegisterFile {
        self.function.files[reg.index()]
    }

    pub(crate) fn new_reg(&mut self, file: RegisterFile) -> Reg {
        self.facts.push(Fact { uses: 1, ..Fact::default() });
        self.function.new_reg(file)
    }

    /// The bits of a word that are known to be zero.
    pub(crate) fn zeros(&self, word: Word) -> u32 {
        known_bits::zeros_of(word, |reg| self.facts[reg].zeros)
    }

    pub(crate) fn result_zeros(&self, instruction: &Instruction) -> u32 {
        known_bits::result_zeros(instruction, |word| self.zeros(word))
    }

    /// Computes a word ahead of the present instruction.
    pub(crate) fn emit<const N: usize>(
        &mut self,
        opcode: impl Into<Opcode>,
        sources: [Source; N],
        origin: Origin,
    ) -> Word {
        let reg = self.new_reg(RegisterFile::General);
        self.insert(Instruction::new(opcode, [smallvec![reg]], sources, origin));
        self.resolve(reg.into())
    }

    /// Puts an instruction ahead of the present one with new registers for its results, and returns them.
    pub(crate) fn emit_like(&mut self, mut instruction: Instruction) -> Source {
        instruction.writes_mut().for_each(|reg| *reg = self.new_reg(self.file(*reg)));
        let regs: Destination = instruction.writes().collect();
        self.insert(instruction);
        Source::tuple(regs.into_iter().map(|reg| self.resolve(reg.into())))
    }

    /// Puts an instruction ahead of the present one.
    pub(crate) fn insert(&mut self, instruction: Instruction) {
        self.add(instruction, &[]);
    }

    /// Makes later readers of an unguarded instruction's results read these words, and drops the instruction.
    pub(crate) fn forward(
        &mut self,
        instruction: &mut Instruction,
        words: impl IntoIterator<Item = Word>,
    ) -> bool {
        for (reg, word) in instruction.writes().zip(words) {
            self.replace(reg, word);
        }
        *instruction = Instruction::new(Opcode::Copy, [], [Word::Undefined.into()], instruction.origin);
        true
    }

    /// Makes the readers of `reg` that are still to come read `word`.
    pub(crate) fn replace(&mut self, reg: Reg, word: Word) {
        let word = self.resolve(word);
        self.facts[reg.index()].replacement = Some(word).filter(|&word| word != Word::Reg(reg));
        if let Word::Reg(other) = word {
            self.facts[other.index()].uses += self.facts[reg.index()].uses;
        }
    }

    fn resolve(&self, mut word: Word) -> Word {
        while let Some(replacement) = word.reg().and_then(|reg| self.facts[reg.index()].replacement) {
            word = replacement;
        }
        word
    }

    /// Looks through a negated copy.
    pub(crate) fn condition(&self, condition: Condition) -> Condition {
        match self.definition(condition.predicate) {
            Some(copy) if copy.opcode == Opcode::Copy && copy.sources[0].modifier() == Modifier::NOT => {
                Condition::new(copy.sources[0].words[0], !condition.negated)
            }
            _ => condition,
        }
    }

    /// Replaces each parameter that only ever receives one value, or the same values as another.
    fn merge_parameters(&mut self) {
        let predecessors = self.cfg.predecessors(self.block).iter();
        let edges = predecessors.flat_map(|&from| self.function[from].terminator.edges());
        let edges: Vec<_> = edges.filter(|edge| edge.to == self.block).collect();
        let (mut seen, mut merged) = (FxHashMap::default(), Vec::new());
        for (position, &parameter) in
            self.function[self.block].parameters.iter().enumerate().filter(|_| !edges.is_empty())
        {
            let arguments: Vec<_> = edges.iter().map(|edge| self.resolve(edge.arguments[position])).collect();
            let mut others = arguments.iter().copied().filter(|&word| word != Word::Reg(parameter));
            let first = others.next().unwrap_or(Word::Undefined);
            if others.all(|word| word == first) {
                merged.push((parameter, first));
            } else if let Some(&twin) = seen.get(&(self.file(parameter), arguments.clone())) {
                merged.push((parameter, Word::Reg(twin)));
            } else {
                seen.insert((self.file(parameter), arguments), parameter);
            }
        }
        merged.into_iter().for_each(|(parameter, word)| self.replace(parameter, word));
    }

    fn add(&mut self, mut instruction: Instruction, rules: &[Rule]) {
        for _ in 0..REWRITES {
            instruction.reads_mut().for_each(|word| *word = self.resolve(*word));
            self.settle_guard(&mut instruction);
            self.fold(&mut instruction);
            if is_dropped(&instruction) || !rules.iter().any(|rule| rule(self, &mut instruction)) {
                break;
            }
        }
        instruction.reads_mut().for_each(|word| *word = self.resolve(*word));
        if is_dropped(&instruction) || self.reuse(&mut instruction) {
            return;
        }
        if let Some(reg) = instruction.destinations.first().and_then(|regs| regs.first()) {
            self.facts[reg.index()].zeros = self.result_zeros(&instruction);
        }
        for reg in instruction.writes() {
            self.facts[reg.index()].definition = Some(self.code.len() as u32);
        }
        self.code.push((self.block, instruction));
    }

    /// Drops a guard that is constant, or that protects nothing.
    fn settle_guard(&mut self, instruction: &mut Instruction) {
        let Some(guard) = instruction.guard.map(|guard| self.condition(guard)) else { return };
        instruction.guard = Some(guard);
        let is_harmless = instruction.is_pure()
            && !matches!(instruction.op(), Some(Op::LoadConstant { .. }))
            && instruction.otherwise.iter().all(|&word| word == Word::Undefined);
        if guard.known() == Some(false) {
            let kept = std::mem::take(&mut instruction.otherwise);
            self.forward(instruction, kept);
        } else if guard.known() == Some(true) || is_harmless {
            instruction.guard = None;
            instruction.otherwise.clear();
        }
    }

    /// Propagates a copy, or the result of an operation on immediates.
    fn fold(&mut self, instruction: &mut Instruction) {
        if instruction.guard.is_some() {
            return;
        }
        if let Some((to, from)) = instruction.as_copy() {
            if from.reg().is_none_or(|from| self.file(from) == self.file(to)) {
                from.reg().into_iter().for_each(|from| self.forget_use(from));
                self.forward(instruction, [from]);
            }
        } else if let Some(compute) = instruction.compute().filter(|compute| compute.is_pure())
            && let Some(inputs) = instruction
                .sources
                .iter()
                .map(|one| Some((one.bits()?, one.modifier())))
                .collect::<Option<Vec<_>>>()
            && let Some(results) = compute.evaluate(&inputs)
        {
            let halves =
                |(regs, bits): (&Destination, u64)| Source::wide(bits).words.into_iter().take(regs.len());
            let words: Vec<_> = instruction.destinations.iter().zip(results).flat_map(halves).collect();
            self.forward(instruction, words);
        }
    }

    fn forget_use(&mut self, reg: Reg) {
        let uses = &mut self.facts[reg.index()].uses;
        *uses = uses.saturating_sub(1);
    }

    /// Takes the results from an equal instruction that dominates this one, or else remembers this one.
    fn reuse(&mut self, instruction: &mut Instruction) -> bool {
        if !instruction.is_pure()
            || instruction.is_unshared
            || instruction.guard.is_some() && instruction.only_result().is_none()
        {
            return false;
        }
        let hash = FxBuildHasher.hash_one((instruction.opcode, &instruction.sources, &instruction.otherwise));
        let candidates = self.numbered.entry(hash).or_insert_with(|| smallvec![]);
        let equal = candidates.iter().map(|&place| place as usize).find(|&place| {
            let (block, other) = &self.code[place];
            (other.opcode, &other.sources, other.fusable)
                == (instruction.opcode, &instruction.sources, instruction.fusable)
                && (other.guard, &other.otherwise) == (instruction.guard, &instruction.otherwise)
                && self.cfg.dominates(*block, self.block)
        });
        let Some(place) = equal else {
            candidates.truncate(CANDIDATES - 1);
            candidates.insert(0, self.code.len() as u32);
            return false;
        };
        instruction.read_regs().for_each(|reg| self.forget_use(reg));
        for (position, regs) in std::mem::take(&mut instruction.destinations).into_iter().enumerate() {
            let earlier = self.code[place].1.destinations[position].clone();
            if earlier.is_empty() {
                regs.iter().for_each(|reg| self.facts[reg.index()].definition = Some(place as u32));
                self.code[place].1.destinations[position] = regs;
            } else {
                regs.into_iter().zip(earlier).for_each(|(reg, earlier)| self.replace(reg, earlier.into()));
            }
        }
        true
    }

    fn finish(mut self) {
        for (block, instruction) in std::mem::take(&mut self.code) {
            self.function[block].instructions.push(instruction);
        }
        let mut names = std::mem::take(&mut self.function.names);
        names.iter_mut().flat_map(|name| &mut name.words).for_each(|word| *word = self.resolve(*word));
        self.function.names = names;
    }
}

fn is_dropped(instruction: &Instruction) -> bool {
    instruction.opcode == Opcode::Copy && instruction.writes().next().is_none()
}
