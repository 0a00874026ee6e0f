//! Comparison and selection.

use isa::Compute;
use isa::compute::{Combine, Comparison, Flags, Opcode};

use super::float::flush;
use super::{BITS, FLOATS, HALVES, INTEGERS, Rules, paired};
use crate::diagnostic::Result;
use crate::lower::emit::flag_if;
use crate::lower::function::Lowering;
use crate::lower::value::{ONES, TRUE, Value, ZERO, immediate, single};
use crate::ptx::Class;
use crate::ptx::Type::{self, *};
use crate::ptx::ast::{Operand, OperandKind};

pub(super) const RULES: Rules = &[("setp", setp), ("set", set), ("selp", selp), ("slct", slct)];

const COMPARED: &[&[Type]] = &[BITS, INTEGERS, FLOATS, HALVES];
const SELECTED: &[&[Type]] = &[BITS, INTEGERS, FLOATS];

pub(super) const ORDERED: [(&str, Comparison); 6] = [
    ("eq", Comparison::Eq),
    ("ne", Comparison::Ne),
    ("lt", Comparison::Lt),
    ("le", Comparison::Le),
    ("gt", Comparison::Gt),
    ("ge", Comparison::Ge),
];
const UNSIGNED: [(&str, Comparison); 4] =
    [("lo", Comparison::Lt), ("ls", Comparison::Le), ("hi", Comparison::Gt), ("hs", Comparison::Ge)];
const UNORDERED: [(&str, Comparison); 8] = [
    ("equ", Comparison::Equ),
    ("neu", Comparison::Neu),
    ("ltu", Comparison::Ltu),
    ("leu", Comparison::Leu),
    ("gtu", Comparison::Gtu),
    ("geu", Comparison::Geu),
    ("num", Comparison::Num),
    ("nan", Comparison::Nan),
];

/// What `set` and `setp` ask: `(a comparison b) combine c`.
struct Test {
    ty: Type,
    comparison: Comparison,
    combine: Combine,
    flags: Flags,
    sources: [Value; 3],
}

impl Test {
    fn read<'a, 's>(l: &mut Lowering<'a, 's>, ty: Type) -> Result<(&'a Operand<'s>, Test)> {
        let (usual, further): (&[_], &[_]) = match ty.class() {
            Class::Float => (&ORDERED, &UNORDERED),
            Class::Unsigned => (&ORDERED, &UNSIGNED),
            Class::Signed => (&ORDERED, &[]),
            Class::Bits | Class::Predicate => (&ORDERED[..2], &[]),
        };
        let comparison = l.choice(further).map_or_else(|| l.required(usual), Ok)?;
        let combine = l.choice(&[("and", Combine::And), ("or", Combine::Or), ("xor", Combine::Xor)]);
        let (d, sources) = match combine {
            Some(_) => l.form([ty, ty, Pred])?,
            None => l.form([ty; 2]).map(|(d, [a, b])| (d, [a, b, TRUE]))?,
        };
        Ok((d, Test { ty, comparison, combine: combine.unwrap_or_default(), flags: flush(l, ty), sources }))
    }

    fn compute(&self, opcode: Opcode) -> Compute {
        Compute::new(opcode).comparison(self.comparison).combine(self.combine).with(self.flags)
    }

    /// The outcome, and then that of the opposite comparison, or for a pair that of its upper half.
    fn emit<const N: usize>(&self, l: &mut Lowering) -> [Value; N] {
        let [a, b, c] = self.sources;
        match self.ty {
            F32 => l.results(self.compute(Opcode::SetPredicateF32), &self.sources),
            F64 => l.results(self.compute(Opcode::SetPredicateF64), &self.sources),
            ty if ty.is_float() => {
                l.results(self.compute(Opcode::SetPredicateHalf).ty(paired(ty)), &self.sources)
            }
            ty => {
                let operands = [a, b].map(|value| l.extend(value, ty));
                l.compare_and_combine(operands, self.comparison, ty, (self.combine, c))
            }
        }
    }
}

fn setp(l: &mut Lowering) -> Result<()> {
    let ty = l.ty(COMPARED)?;
    let (d, test) = Test::read(l, ty)?;
    if matches!(d.kind, OperandKind::Pair(_)) && !matches!(ty, F16 | Bf16) {
        let outcomes = test.emit(l);
        return l.write_with_predicate(d, Pred, outcomes);
    }
    let [outcome] = test.emit(l);
    l.write(d, Pred, outcome)
}

fn set(l: &mut Lowering) -> Result<()> {
    let result_ty = l.ty(&[&[U16, S16, U32, S32, F32], HALVES])?;
    let ty = l.ty(if matches!(result_ty, F16x2 | Bf16x2) { &[&[F16x2, Bf16x2]] } else { COMPARED })?;
    let (d, test) = Test::read(l, ty)?;
    let result = if matches!(ty, F16x2 | Bf16x2) {
        let compute =
            test.compute(Opcode::SetHalf).ty(paired(ty)).with(flag_if(result_ty.is_float(), Flags::BF));
        l.op(compute, &test.sources)
    } else {
        let truth = match result_ty {
            F32 => single(1.0),
            F16 => immediate(0x3c00),
            Bf16 => immediate(0x3f80),
            _ => ONES,
        };
        let [outcome] = test.emit(l);
        l.select(outcome, truth, ZERO)
    };
    l.write(d, result_ty, result)
}

fn selp(l: &mut Lowering) -> Result<()> {
    let ty = l.ty(SELECTED)?;
    let (d, [a, b, condition]) = l.form([ty, ty, Pred])?;
    let result = l.select(condition, a, b);
    l.write(d, ty, result)
}

fn slct(l: &mut Lowering) -> Result<()> {
    let (result_ty, ty) = (l.ty(SELECTED)?, l.ty(&[&[S32, F32]])?);
    let (d, [a, b, c]) = l.form([result_ty, result_ty, ty])?;
    let (comparison, combine, flags) = (Comparison::Ge, Combine::And, flush(l, ty));
    let [is_not_negative] = Test { ty, comparison, combine, flags, sources: [c, ZERO, TRUE] }.emit(l);
    let result = l.select(is_not_negative, a, b);
    l.write(d, result_ty, result)
}
