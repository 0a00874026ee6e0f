//! Logic on words and on predicates, as truth tables of up to three inputs.

use isa::compute::{Combine, Comparison, Opcode as Arithmetic};
use isa::{Compute, Modifier};
use smallvec::{SmallVec, smallvec};
use strum::VariantArray;

use crate::builtin::ir::{Condition, Instruction, Opcode, Source, Word};
use crate::builtin::optimise::simplify::Values;

/// The truth tables of the three inputs themselves.
const INPUTS: [u8; 3] = [0xf0, 0xcc, 0xaa];
const A: u8 = INPUTS[0];
const B: u8 = INPUTS[1];

fn apply(table: u8, [a, b, c]: [u8; 3]) -> u8 {
    (0..8).map(|bit| (table >> ((a >> bit & 1) << 2 | (b >> bit & 1) << 1 | c >> bit & 1) & 1) << bit).sum()
}

/// A function of distinct inputs.
struct Logic {
    inputs: SmallVec<[Word; 3]>,
    table: u8,
    on_predicates: bool,
}

impl Logic {
    /// What an instruction computes, with the definition of one operand, if given, worked in.
    fn of(instruction: &Instruction, inner: Option<&Instruction>) -> Option<Self> {
        let on_predicates = instruction.is(Arithmetic::PredicateLogic);
        let mut this = Self { inputs: smallvec![], table: 0, on_predicates };
        this.table = this.table_of(instruction, inner)?;
        Some(this.without_idle_inputs())
    }

    fn table_of(&mut self, instruction: &Instruction, inner: Option<&Instruction>) -> Option<u8> {
        let (table, count) = match instruction.compute()?.opcode {
            Arithmetic::And => (A & B, 2),
            Arithmetic::Or => (A | B, 2),
            Arithmetic::Xor => (A ^ B, 2),
            Arithmetic::Logic3 | Arithmetic::PredicateLogic => (instruction.sources[3].bits()? as u8, 3),
            _ => return None,
        };
        let mut operands = [0; 3];
        for (operand, source) in operands.iter_mut().zip(&instruction.sources[..count]) {
            let inner = inner.filter(|inner| inner.only_result() == source.words[0].reg());
            let plain = match inner {
                Some(inner) => self.table_of(inner, None)?,
                None => self.input(source.words[0])?,
            };
            *operand = if source.modifier() == Modifier::NOT { !plain } else { plain };
        }
        Some(apply(table, operands))
    }

    fn input(&mut self, word: Word) -> Option<u8> {
        if word == Word::ZERO || word == self.ones() {
            return Some(if word == Word::ZERO { 0 } else { u8::MAX });
        }
        if !self.inputs.contains(&word) {
            self.inputs.push(word);
        }
        INPUTS.get(self.inputs.iter().position(|&input| input == word)?).copied()
    }

    fn ones(&self) -> Word {
        Word::Immediate(if self.on_predicates { 1 } else { u32::MAX })
    }

    /// Also puts the literals last.
    fn without_idle_inputs(self) -> Self {
        let matters = |&position: &usize| {
            let mut flipped = INPUTS;
            flipped[position] ^= u8::MAX;
            apply(self.table, flipped) != self.table
        };
        let mut kept: SmallVec<[usize; 3]> = (0..self.inputs.len()).filter(matters).collect();
        kept.sort_by_key(|&position| self.inputs[position].reg().is_none());
        let mut operands = [0; 3];
        kept.iter().zip(INPUTS).for_each(|(&position, table)| operands[position] = table);
        let inputs = kept.iter().map(|&position| self.inputs[position]).collect();
        Self { inputs, table: apply(self.table, operands), ..self }
    }

    /// Three sources and a table.
    fn operands(&self) -> impl Iterator<Item = Source> {
        let inputs = self.inputs.iter().copied().chain(std::iter::repeat(Word::ZERO)).take(3);
        inputs.chain([Word::Immediate(self.table.into())]).map(Source::from)
    }

    /// Makes the instruction the simplest that computes this, and says whether that changed it.
    fn write(&self, instruction: &mut Instruction) -> bool {
        let plain = || self.inputs.iter().copied().map(Source::from).collect();
        let (opcode, sources): (Opcode, Vec<Source>) = match (self.inputs.len(), self.table) {
            (0, table) => (Opcode::Copy, vec![if table == 0 { Word::ZERO } else { self.ones() }.into()]),
            (1, A) => (Opcode::Copy, plain()),
            (1, _) if self.on_predicates => (Opcode::Copy, vec![Condition::new(self.inputs[0], true).into()]),
            _ if self.on_predicates => (Arithmetic::PredicateLogic.into(), self.operands().collect()),
            (2, table) if table == A & B => (Arithmetic::And.into(), plain()),
            (2, table) if table == A | B => (Arithmetic::Or.into(), plain()),
            (2, table) if table == A ^ B => (Arithmetic::Xor.into(), plain()),
            _ => (Arithmetic::Logic3.into(), self.operands().collect()),
        };
        (opcode, &sources) != (instruction.opcode, &instruction.sources)
            && instruction.rewrite(opcode, sources)
    }
}

pub(super) fn normalise(_: &mut Values<'_>, instruction: &mut Instruction) -> bool {
    Logic::of(instruction, None).is_some_and(|logic| logic.write(instruction))
}

/// Works in an operand that is logic too, if three inputs and one literal are enough.
pub(super) fn merge(values: &mut Values<'_>, instruction: &mut Instruction) -> bool {
    let Some(outer) = Logic::of(instruction, None) else { return false };
    let merged = outer.inputs.iter().find_map(|&input| {
        let inner = values.nearby(input)?;
        let is_free = values.uses(input) == 1 || Logic::of(inner, None)?.inputs.len() == 1;
        let logic = Logic::of(instruction, Some(inner)).filter(|_| is_free)?;
        (logic.inputs.iter().filter(|word| word.reg().is_none()).count() <= 1).then_some(logic)
    });
    merged.is_some_and(|logic| logic.write(instruction))
}

/// Selections that need no instruction, and comparisons that only recover a selection's predicate.
pub(super) fn selections(values: &mut Values<'_>, instruction: &mut Instruction) -> bool {
    if let Some([a, b, first]) = instruction.operands_of(Arithmetic::Select).cloned() {
        return match condition(&first).known() {
            Some(holds) => instruction.rewrite(Opcode::Copy, [if holds { a } else { b }]),
            None => a == b && instruction.rewrite(Opcode::Copy, [a]),
        };
    }
    let recovered = || {
        let (compute, [selected, constant, _]) =
            (lone_comparison(instruction)?, instruction.operands_of(Arithmetic::SetPredicate)?);
        let [a, b, first] = values.definition(selected.plain()?)?.operands_of(Arithmetic::Select)?;
        let outcome = |arm: &Source| {
            let plain = Modifier::empty();
            Some(compute.evaluate(&[(arm.bits()?, plain), (constant.bits()?, plain), (1, plain)])?[0] != 0)
        };
        Some(match (outcome(a)?, outcome(b)?) {
            (true, false) => condition(first).into(),
            (false, true) => (!condition(first)).into(),
            (always, _) => Source::from(u32::from(always)),
        })
    };
    recovered().is_some_and(|predicate| instruction.rewrite(Opcode::Copy, [predicate]))
}

fn condition(source: &Source) -> Condition {
    Condition::new(source.words[0], source.modifier() == Modifier::NOT)
}

/// The operation of a comparison that has one result and is combined with nothing.
pub(crate) fn lone_comparison(instruction: &Instruction) -> Option<Compute> {
    use Arithmetic::{SetPredicate, SetPredicateExtended, SetPredicateF32, SetPredicateF64};
    let compute = instruction.compute()?;
    let compares =
        matches!(compute.opcode, SetPredicate | SetPredicateExtended | SetPredicateF32 | SetPredicateF64);
    let is_lone = compares
        && compute.mode.combine == Combine::And
        && instruction.sources[2].plain() == Some(Word::TRUE);
    instruction.only_result().filter(|_| is_lone).map(|_| compute)
}

/// The comparison that holds just where this one does not.
pub(crate) fn opposite(compute: Compute) -> Option<Compute> {
    let outcomes = match compute.opcode {
        Arithmetic::SetPredicate => Comparison::Num,
        Arithmetic::SetPredicateF32 | Arithmetic::SetPredicateF64 => Comparison::Always,
        _ => return None,
    };
    let opposite =
        compute.comparison(Comparison::VARIANTS[compute.mode.comparison as usize ^ outcomes as usize]);
    Some(opposite).filter(Compute::is_valid)
}

/// A comparison can meet one more predicate for nothing.
pub(super) fn combine_comparison(values: &mut Values<'_>, instruction: &mut Instruction) -> bool {
    let Some(logic) =
        Logic::of(instruction, None).filter(|logic| logic.on_predicates && logic.inputs.len() == 2)
    else {
        return false;
    };
    // The later comparison goes last, so that the earlier need not wait.
    let later = usize::from(logic.inputs[1] > logic.inputs[0]);
    // One that others read too is repeated, which takes no more instructions than the logic did.
    let mut positions = [later, 1 - later];
    positions.sort_by_key(|&position| values.uses(logic.inputs[position]) > 1);
    for position in positions {
        let is_cheap =
            |one: &&Instruction| one.is(Arithmetic::SetPredicate) || values.uses(logic.inputs[position]) == 1;
        let Some(definition) = values.nearby(logic.inputs[position]).filter(is_cheap) else { continue };
        let Some(plain) = lone_comparison(definition) else { continue };
        let (own, other) = (INPUTS[position], INPUTS[1 - position]);
        for (compute, own) in
            [(plain, own)].into_iter().chain(opposite(plain).map(|opposite| (opposite, !own)))
        {
            for (&combine, negated) in
                Combine::VARIANTS.iter().flat_map(|combine| [(combine, false), (combine, true)])
            {
                let other = if negated { !other } else { other };
                if logic.table == [own & other, own | other, own ^ other][combine as usize] {
                    let mut sources = definition.sources.clone();
                    sources[2] = Condition::new(logic.inputs[1 - position], negated).into();
                    return instruction.rewrite(compute.combine(combine), sources);
                }
            }
        }
    }
    false
}

/// A logic instruction can say whether its result is zero.
pub(super) fn test_bits(values: &mut Values<'_>, instruction: &mut Instruction) -> bool {
    let tested = || {
        let (compute, [bits, constant, _]) =
            (lone_comparison(instruction)?, instruction.operands_of(Arithmetic::SetPredicate)?);
        let (bits, constant) = (bits.plain()?, constant.plain()?.immediate()?);
        let is_the_only_bit = constant.is_power_of_two() && values.zeros(bits) == !constant;
        let holds_if_zero = match compute.mode.comparison {
            Comparison::Eq => constant == 0,
            Comparison::Ne => constant != 0,
            _ => return None,
        };
        Some((Logic::of(values.private(bits)?, None)?, holds_if_zero))
            .filter(|_| constant == 0 || is_the_only_bit)
    };
    let Some((logic, holds_if_zero)) = tested().filter(|_| instruction.guard.is_none()) else { return false };
    let is_nonzero = values.new_reg(isa::RegisterFile::Predicate);
    let sources = logic.operands().chain([Word::ZERO.into()]);
    let test = Instruction::new(
        Arithmetic::Logic3Test,
        [smallvec![], smallvec![is_nonzero]],
        sources,
        instruction.origin,
    );
    values.insert(test);
    instruction.rewrite(Opcode::Copy, [Condition::new(is_nonzero, holds_if_zero).into()])
}
