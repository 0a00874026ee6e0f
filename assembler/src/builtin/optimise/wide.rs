//! Keeps 64-bit integer arithmetic whole while it is being optimised.
//!
//! Lowering spells a 64-bit addition, shift or multiplication in several instructions. [`gather`] makes each one
//! [`Opcode::WideMad`], so that addresses are sums of products that rules can take apart, and [`expand`] chooses
//! the machine instructions afterwards.

use isa::compute::{Flags, Opcode as Arithmetic, Type};
use isa::{Compute, Modifier, Origin, RegisterFile};
use rustc_hash::FxHashMap;
use smallvec::smallvec;

use crate::builtin::ir::{Destination, Function, Instruction, Opcode, Reg, Source, Word};

pub(crate) fn gather(function: &mut Function) {
    let uses = function.use_counts();
    let is_private = |reg: Reg| uses[reg.index()] == 1;
    for block in &mut function.blocks {
        let mut code: Vec<Instruction> = Vec::with_capacity(block.instructions.len());
        for instruction in std::mem::take(&mut block.instructions) {
            code.push(instruction);
            let found = match &code[..] {
                [.., a, b, c, d] if let Some(wide) = multiplication([a, b, c, d], is_private) => {
                    Some((4, wide))
                }
                [.., low, high] => {
                    addition(low, high, is_private).or_else(|| shift(low, high)).map(|wide| (2, wide))
                }
                _ => None,
            };
            if let Some((length, wide)) =
                found.filter(|(length, _)| code.iter().rev().take(*length).all(|one| one.guard.is_none()))
            {
                code.truncate(code.len() - length);
                code.push(wide);
            }
        }
        block.instructions = code;
    }
}

fn wide(low: Reg, high: &Instruction, sources: [Source; 3]) -> Option<Instruction> {
    let is_independent = sources.iter().all(|source| !source.words.contains(&low.into()));
    let result: Destination = smallvec![low, high.only_result()?];
    is_independent.then(|| Instruction::new(Opcode::WideMad, [result], sources, high.origin))
}

fn addition(low: &Instruction, high: &Instruction, is_private: impl Fn(Reg) -> bool) -> Option<Instruction> {
    let ([a_low, b_low, none], [a_high, b_high, none_high, carry, second]) =
        (low.operands_of(Arithmetic::Add3Carry)?, high.operands_of(Arithmetic::Add3Extended)?);
    let ([sum], [carry_out], []) =
        (&low.destinations[0][..], &low.destinations[1][..], &low.destinations[2][..])
    else {
        return None;
    };
    let sign: i64 = match (b_low.modifier(), b_high.modifier()) {
        (Modifier::NEGATE, Modifier::NOT) => -1,
        _ => b_low.plain().and(b_high.plain()).map(|_| 1)?,
    };
    let is_chain = carry.plain()? == Word::Reg(*carry_out) && is_private(*carry_out);
    if !is_chain || [none, none_high, second].iter().any(|unused| unused.plain() != Some(Word::ZERO)) {
        return None;
    }
    let (a, b) =
        (Source::tuple([a_low.plain()?, a_high.plain()?]), Source::tuple([b_low.words[0], b_high.words[0]]));
    wide(*sum, high, [b, Source::wide(sign as u64), a])
}

fn shift(low: &Instruction, high: &Instruction) -> Option<Instruction> {
    let ([a_low, amount], [again, amount_again, a_high]) =
        (low.operands_of(Arithmetic::ShiftLeft)?, high.operands_of(Arithmetic::FunnelLeft)?);
    let factor = 1u64.checked_shl(amount.bits()? as u32)?;
    if high.compute()? != funnel_left() || (a_low, amount) != (again, amount_again) {
        return None;
    }
    wide(
        low.only_result()?,
        high,
        [Source::tuple([a_low.plain()?, a_high.plain()?]), Source::wide(factor), Source::wide(0)],
    )
}

fn multiplication(
    [first, full, second, sum]: [&Instruction; 4],
    is_private: impl Fn(Reg) -> bool,
) -> Option<Instruction> {
    let ([top, cross], [a_high, b_low]) =
        (sum.operands_of(Arithmetic::Add)?, first.operands_of(Arithmetic::Mul)?);
    let ([a_low, b_again, c], [a_again, b_high, partial]) =
        (full.operands_of(Arithmetic::MadWide)?, second.operands_of(Arithmetic::Mad)?);
    let [low, high] = full.destinations[0][..] else { return None };
    let links = [(top, high), (cross, second.only_result()?), (partial, first.only_result()?)];
    let is_linked = links.iter().all(|&(source, reg)| source.plain() == Some(reg.into()) && is_private(reg));
    if !is_linked
        || (a_low, b_low) != (a_again, b_again)
        || full.compute()?.mode.ty != Type::U32
        || !c.modifier().is_empty()
    {
        return None;
    }
    let (a, b) =
        (Source::tuple([a_low.plain()?, a_high.plain()?]), Source::tuple([b_low.plain()?, b_high.plain()?]));
    wide(low, sum, [a, b, c.clone()])
}

pub(crate) fn funnel_left() -> Compute {
    Compute::new(Arithmetic::FunnelLeft).with(Flags::HI).ty(Type::U64)
}

/// The word whose sign an instruction spreads over its result.
pub(crate) fn sign_source(instruction: &Instruction) -> Option<Word> {
    let [word, amount] = instruction.operands_of(Arithmetic::ShiftRight)?;
    let spreads =
        instruction.guard.is_none() && instruction.compute()?.mode.ty == Type::S32 && amount.bits()? >= 31;
    word.plain().filter(|_| spreads)
}

pub(crate) fn expand(function: &mut Function) {
    let signs = function
        .instructions()
        .filter_map(|one| Some((Word::Reg(one.only_result()?), sign_source(one)?)))
        .collect();
    let mut this = Expander { function, signs, code: Vec::new(), origin: Origin::default() };
    for id in this.function.block_ids() {
        for instruction in std::mem::take(&mut this.function[id].instructions) {
            if instruction.opcode == Opcode::WideMad {
                this.expand(&instruction);
            } else {
                this.code.push(instruction);
            }
        }
        this.function[id].instructions = std::mem::take(&mut this.code);
    }
}

struct Expander<'a> {
    function: &'a mut Function,
    /// For a word that is another's sign, that other.
    signs: FxHashMap<Word, Word>,
    code: Vec<Instruction>,
    origin: Origin,
}

impl Expander<'_> {
    fn expand(&mut self, instruction: &Instruction) {
        self.origin = instruction.origin;
        let ([a, factor, c], &[low, high]) = (&instruction.sources[..], &instruction.destinations[0][..])
        else {
            return;
        };
        let ([a_low, a_high], [c_low, c_high]) = (halves(a), halves(c));
        let is_extended = self.signs.get(&a.words[1]) == Some(&a.words[0]);
        let carry = self.function.new_reg(RegisterFile::Predicate);
        let (zero, carry_in) = (Source::from(0), Source::from(carry));
        let lea_high =
            Compute::new(Arithmetic::LeaHigh).with(if is_extended { Flags::SX32 } else { Flags::empty() });
        let upper = if is_extended { zero.clone() } else { a_high.clone() };
        match factor.bits() {
            Some(1) if is_extended => {
                self.emit(Arithmetic::Add3Carry, &[&[low], &[carry], &[]], [a_low.clone(), c_low, zero]);
                self.emit(lea_high, &[&[high], &[]], [a_low, c_high, upper, 1.into(), carry_in]);
            }
            Some(sign @ (1 | u64::MAX)) => {
                let (a_low, a_high) = if sign == 1 {
                    (a_low, a_high)
                } else {
                    (a_low.with(Modifier::NEGATE), a_high.with(Modifier::NOT))
                };
                self.emit(Arithmetic::Add3Carry, &[&[low], &[carry], &[]], [a_low, c_low, zero.clone()]);
                self.emit(
                    Arithmetic::Add3Extended,
                    &[&[high], &[], &[]],
                    [a_high, c_high, zero.clone(), carry_in, zero],
                );
            }
            Some(power) if power.is_power_of_two() && c.bits() == Some(0) => {
                self.emit(Arithmetic::ShiftLeft, &[&[low]], [a_low.clone(), power.ilog2().into()]);
                self.emit(funnel_left(), &[&[high]], [a_low, power.ilog2().into(), a_high]);
            }
            Some(power) if power.is_power_of_two() && power.ilog2() < 32 => {
                self.emit(
                    Arithmetic::LeaCarry,
                    &[&[low], &[carry]],
                    [a_low.clone(), c_low, power.ilog2().into()],
                );
                self.emit(lea_high, &[&[high], &[]], [a_low, c_high, upper, power.ilog2().into(), carry_in]);
            }
            _ => {
                let [b_low, b_high] = halves(factor);
                let [partial, top, cross] = [(); 3].map(|()| self.function.new_reg(RegisterFile::General));
                self.emit(Arithmetic::Mul, &[&[partial]], [a_high, b_low.clone()]);
                self.emit(Arithmetic::MadWide, &[&[low, top]], [a_low.clone(), b_low, c.clone()]);
                self.emit(Arithmetic::Mad, &[&[cross]], [a_low, b_high, partial.into()]);
                self.emit(Arithmetic::Add, &[&[high]], [top.into(), cross.into()]);
            }
        }
    }

    fn emit<const N: usize>(
        &mut self,
        compute: impl Into<Compute>,
        results: &[&[Reg]],
        sources: [Source; N],
    ) {
        let results = results.iter().map(|regs| Destination::from_slice(regs));
        self.code.push(Instruction::new(compute.into(), results, sources, self.origin));
    }
}

fn halves(pair: &Source) -> [Source; 2] {
    [pair.words[0].into(), pair.words[1].into()]
}
