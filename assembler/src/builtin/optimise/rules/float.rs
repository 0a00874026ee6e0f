//! The few floating-point rewrites that change no result.

use isa::Modifier;
use isa::compute::{Comparison, Flags, Opcode as Arithmetic};

use super::logic::lone_comparison;
use crate::builtin::ir::{Instruction, Opcode, Word};
use crate::builtin::optimise::simplify::Values;

/// Lowering spells `cvt.sat` as a saturating addition of -0, which the instruction before can do itself.
pub(super) fn saturate(values: &mut Values<'_>, instruction: &mut Instruction) -> bool {
    let saturated = || {
        let ([value, zero], flags) =
            (instruction.operands_of(Arithmetic::AddF32)?, instruction.compute()?.mode.flags);
        let definition = values.private(value.plain()?)?;
        let compute = definition.compute().filter(|compute| compute.mode.flags | Flags::SAT == flags)?;
        let is_arithmetic =
            matches!(compute.opcode, Arithmetic::AddF32 | Arithmetic::MulF32 | Arithmetic::FmaF32);
        let adds_nothing = zero.bits() == Some(0) && zero.modifier() == Modifier::NEGATE;
        (is_arithmetic && adds_nothing && !definition.fusable)
            .then(|| (compute.with(Flags::SAT), definition.sources.clone()))
    };
    saturated().is_some_and(|(compute, sources)| instruction.rewrite(compute, sources))
}

/// An exponential plus a constant is no less than that constant, so `1 / (1 + eˣ)` needs no test for a tiny divisor.
pub(super) fn bounded_comparison(values: &mut Values<'_>, instruction: &mut Instruction) -> bool {
    let always_holds = || {
        let [sum, bound, _] = instruction.operands_of(Arithmetic::SetPredicateF32)?;
        let definition =
            values.definition(sum.words[0]).filter(|_| !sum.modifier().contains(Modifier::NEGATE))?;
        let [term, constant] = definition.operands_of(Arithmetic::AddF32)?;
        let [constant, bound] =
            [constant.plain()?.immediate()?, bound.plain()?.immediate()?].map(f32::from_bits);
        let is_plain = definition.compute()?.mode.flags.is_empty()
            && lone_comparison(instruction)?.mode.comparison == Comparison::Geu;
        Some(is_plain && values.zeros(term.plain()?) >> 31 == 1 && constant.is_normal() && constant >= bound)
    };
    always_holds() == Some(true) && instruction.rewrite(Opcode::Copy, [Word::TRUE.into()])
}
