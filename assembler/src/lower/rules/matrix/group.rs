//! `wgmma`: the products that four warps make together.

use isa::MatrixOp;
use isa::matrix::{Element, Options, Product};

use super::{emit, emit_together, kind, no_such_form, read, shape, synchronous, tuple, write};
use crate::builtin::ir::{Source, Word};
use crate::diagnostic::{Error, Result};
use crate::lower::function::Lowering;
use crate::lower::value::{FALSE, immediate};
use crate::ptx::Type::{B32, B64, Pred};
use crate::ptx::ast::{Operand, OperandKind};

/// The most batches that a wait can leave unfinished.
const MOST_PENDING: u32 = 63;

pub(super) fn wgmma(l: &mut Lowering) -> Result<()> {
    let operations = [
        ("mma_async", None),
        ("fence", Some(MatrixOp::Fence)),
        ("commit_group", Some(MatrixOp::Commit)),
        ("wait_group", Some(MatrixOp::Wait)),
    ];
    let operation = l.required(&operations)?;
    synchronous(l)?;
    match operation {
        None => multiply(l),
        Some(MatrixOp::Wait) => {
            let pending = l.read_constant(&l.operands::<1>()?[0], MOST_PENDING)?;
            emit(l, MatrixOp::Wait, [immediate(pending).into()]);
            Ok(())
        }
        Some(op) => l.operands::<0>().map(|_| drop(emit_together(l, op, []))),
    }
}

/// Whether an operand is the second of the two constants that it may be.
fn is_second(operand: &Operand<'_>, choices: [i64; 2]) -> Result<bool> {
    let number = if let OperandKind::Constant(constant) = operand.kind { constant.integer() } else { None };
    let position = choices.iter().position(|&choice| Some(choice) == number);
    Ok(position.ok_or_else(|| {
        Error::new(operand.span, format!("expected the constant {} or {}", choices[0], choices[1]))
    })? == 1)
}

fn multiply(l: &mut Lowering) -> Result<()> {
    let (shape, kinds) = (shape(l)?, [kind(l)?, kind(l)?, kind(l)?]);
    let product =
        Product { saturates: l.has("satfinite"), ..Product::new(shape, kinds.map(|kind| kind.element)) };
    if product.a == Element::B1 {
        l.required(&[("and", ())])?;
        l.required(&[("popc", ())])?;
    }
    let is_in_registers =
        matches!(l.instruction.operands.get(1), Some(Operand { kind: OperandKind::Vector(_), .. }));
    let mut options = if is_in_registers { Options::REG } else { Options::empty() };
    if !MatrixOp::MultiplyInGroup(product, options).is_valid() || kinds.iter().any(|kind| kind.is_nibble) {
        return Err(no_such_form(l));
    }
    // A constant follows for each option that these types have.
    let choices = [(Options::NEG_A, -1), (Options::NEG_B, -1), (Options::TRANS_A, 1), (Options::TRANS_B, 1)];
    let choices: Vec<_> = choices
        .into_iter()
        .filter(|&(option, _)| MatrixOp::MultiplyInGroup(product, options | option).is_valid())
        .collect();
    let (operands, constants) = l.operand_list(4 + choices.len())?.split_at(4);
    for ((option, chosen), constant) in choices.into_iter().zip(constants) {
        options.set(option, is_second(constant, [(chosen < 0).into(), chosen])?);
    }

    let [a_words, _, sum_words] = product.words().map(usize::from);
    let a = if is_in_registers {
        tuple(&read(l, &operands[1], a_words, B32)?)
    } else {
        l.read(&operands[1], B64)?.into()
    };
    let (b, accumulates, mut old) =
        (l.read(&operands[2], B64)?, l.read(&operands[3], Pred)?, read(l, &operands[0], sum_words, B32)?);
    if accumulates == FALSE {
        old.fill(Word::ZERO);
    }
    let sums = emit(
        l,
        MatrixOp::MultiplyInGroup(product, options),
        [a, b.into(), tuple(&old), Source::from(accumulates)],
    );
    write(l, &operands[0], &sums, B32)
}
