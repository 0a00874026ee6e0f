//! The video instructions: integer arithmetic on selected bytes or halves, clamped, and then merged
//! into a third operand or combined with it.
//!
//! Only `vabsdiff4` is still in the hardware. As in ptxas the rest are spelt out: a scalar one on 64
//! bits, so that no intermediate result overflows, and a SIMD one element by element.

use isa::Compute;
use isa::compute::{Comparison, Opcode, Type as Machine};

use super::Rules;
use super::compare::ORDERED;
use crate::diagnostic::Result;
use crate::lower::function::Lowering;
use crate::lower::value::{Value, ZERO, immediate, wide};
use crate::ptx::Type::{self, *};
use crate::ptx::ast::{Operand, OperandKind};

pub(super) const RULES: Rules = &[
    ("vadd", |l| scalar(l, Operation::Add)),
    ("vsub", |l| scalar(l, Operation::Subtract)),
    ("vabsdiff", |l| scalar(l, Operation::Difference)),
    ("vmin", |l| scalar(l, Operation::Min)),
    ("vmax", |l| scalar(l, Operation::Max)),
    ("vshl", |l| scalar(l, Operation::ShiftLeft)),
    ("vshr", |l| scalar(l, Operation::ShiftRight)),
    ("vset", |l| comparison(l).and_then(|operation| scalar(l, operation))),
    ("vmad", vmad),
    ("vadd2", |l| simd(l, Operation::Add, 2)),
    ("vsub2", |l| simd(l, Operation::Subtract, 2)),
    ("vavrg2", |l| simd(l, Operation::Average, 2)),
    ("vabsdiff2", |l| simd(l, Operation::Difference, 2)),
    ("vmin2", |l| simd(l, Operation::Min, 2)),
    ("vmax2", |l| simd(l, Operation::Max, 2)),
    ("vset2", |l| comparison(l).and_then(|operation| simd(l, operation, 2))),
    ("vadd4", |l| simd(l, Operation::Add, 1)),
    ("vsub4", |l| simd(l, Operation::Subtract, 1)),
    ("vavrg4", |l| simd(l, Operation::Average, 1)),
    ("vabsdiff4", |l| simd(l, Operation::Difference, 1)),
    ("vmin4", |l| simd(l, Operation::Min, 1)),
    ("vmax4", |l| simd(l, Operation::Max, 1)),
    ("vset4", |l| comparison(l).and_then(|operation| simd(l, operation, 1))),
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Operation {
    Add,
    Subtract,
    Average,
    Difference,
    Min,
    Max,
    ShiftLeft,
    ShiftRight,
    Compare(Comparison),
}

fn comparison(l: &mut Lowering) -> Result<Operation> {
    l.required(&ORDERED).map(Operation::Compare)
}

impl Operation {
    /// The types of the result and of the two sources.
    fn types(self, l: &mut Lowering) -> Result<[Type; 3]> {
        const WORDS: &[&[Type]] = &[&[U32, S32]];
        let result = if matches!(self, Self::Compare(_)) { U32 } else { l.ty(WORDS)? };
        Ok([result, l.ty(WORDS)?, l.ty(WORDS)?])
    }

    /// On signed numbers with room to spare.
    fn apply(self, l: &mut Lowering, a: Value, b: Value) -> Value {
        match self {
            Self::Add => l.add(a, b),
            Self::Subtract => l.subtract(a, b),
            Self::Average => {
                // A half is rounded away from zero.
                let sum = l.add(a, b);
                let negative = l.is_negative(sum);
                l.update(!negative, sum, Opcode::Add, &[sum, immediate(1)]);
                l.shift_right(sum, immediate(1), S32)
            }
            Self::Difference => {
                let difference = l.subtract(a, b);
                l.absolute(difference)
            }
            Self::Min | Self::Max => l.min_max(self == Self::Min, a, b, S32),
            Self::ShiftLeft => l.shift_left(a, b.low()),
            Self::ShiftRight => l.shift_right(a, b.low(), S32),
            Self::Compare(comparison) => {
                let holds = l.compare(a, comparison, b, S32);
                l.select(holds, immediate(1).resized(a.words().len()), ZERO)
            }
        }
    }
}

/// A selector such as `.b3` or `.h10`: the size of the elements, and their numbers from right to left.
type Selection = (u32, Vec<u32>);

/// The operand without its selector, and the selector.
fn split<'s>(l: &Lowering<'_, 's>, operand: &Operand<'s>) -> Result<(Operand<'s>, Option<Selection>)> {
    let bare = |kind| Operand { kind, span: operand.span };
    match operand.kind {
        OperandKind::Name(name) => Ok((bare(OperandKind::Name(name)), None)),
        OperandKind::Constant(constant) => Ok((bare(OperandKind::Constant(constant)), None)),
        OperandKind::Component(name, selector) => {
            let sized = |(letter, bytes)| Some((bytes, selector.strip_prefix(letter)?));
            let selection = [('b', 1), ('h', 2)].into_iter().find_map(sized).and_then(|(bytes, digits)| {
                let numbers = digits.chars().rev().map(|digit| digit.to_digit(8 / bytes));
                Some((bytes, numbers.collect::<Option<_>>()?))
            });
            let selection =
                selection.ok_or_else(|| l.expected(operand, "a selector such as `.b0` or `.h1`"))?;
            Ok((bare(OperandKind::Name(name)), Some(selection)))
        }
        _ => Err(l.expected(operand, "a register")),
    }
}

/// The operand without its selector, and the size and number of the one element selected.
fn split_scalar<'s>(l: &Lowering<'_, 's>, operand: &Operand<'s>) -> Result<(Operand<'s>, u32, u32)> {
    match split(l, operand)? {
        (bare, None) => Ok((bare, 4, 0)),
        (bare, Some((bytes, numbers))) if numbers.len() == 1 && numbers[0] < 4 / bytes => {
            Ok((bare, bytes, numbers[0]))
        }
        _ => Err(l.expected(operand, "one byte or one half")),
    }
}

/// Element `index` of `words`, extended to a word.
fn element(l: &mut Lowering, words: Value, index: u32, bytes: u32, ty: Type) -> Value {
    let element = l.unpack(words, index, bytes);
    let narrow = match (bytes, ty) {
        (1, S32) => S8,
        (1, _) => U8,
        (2, S32) => S16,
        (2, _) => U16,
        _ => ty,
    };
    l.extend(element, narrow)
}

fn read_scalar<'s>(l: &mut Lowering<'_, 's>, operand: &Operand<'s>, ty: Type) -> Result<Value> {
    let (bare, bytes, index) = split_scalar(l, operand)?;
    let word = l.read(&bare, ty)?;
    let selected = element(l, word, index, bytes, ty);
    Ok(l.widen(selected, ty, 2))
}

fn clamp(l: &mut Lowering, a: Value, bytes: u32, ty: Type) -> Value {
    let count = 1_i64 << (8 * bytes);
    let least = if ty.is_signed() { -count / 2 } else { 0 };
    let [least, most] = [least, least + count - 1].map(|bound| wide(bound as u64).resized(a.words().len()));
    let floored = l.min_max(false, a, least, S32);
    l.min_max(true, floored, most, S32)
}

fn scalar(l: &mut Lowering, operation: Operation) -> Result<()> {
    let [result_ty, first_ty, second_ty] = operation.types(l)?;
    let secondary = l.choice(&[("add", Operation::Add), ("min", Operation::Min), ("max", Operation::Max)]);
    let merges =
        matches!(l.instruction.operands.first(), Some(Operand { kind: OperandKind::Component(..), .. }));
    let ([d, a, b], c) = l.operands_and(merges || secondary.is_some())?;
    let (d, bytes, index) = split_scalar(l, d)?;
    let (a, mut b) = (read_scalar(l, a, first_ty)?, read_scalar(l, b, second_ty)?);
    if matches!(operation, Operation::ShiftLeft | Operation::ShiftRight) {
        let wraps = l.required(&[("clamp", false), ("wrap", true)])?;
        b = if wraps { l.mask(b.low(), 31) } else { l.min_max(true, b.low(), immediate(32), U32) };
    }
    let mut result = operation.apply(l, a, b);
    if l.has("sat") {
        result = clamp(l, result, bytes, result_ty);
    }
    if let Some(c) = c {
        let c = read_scalar(l, c, result_ty)?;
        result = match secondary {
            Some(secondary) => secondary.apply(l, result, c),
            None => l.insert_bytes(c.low(), result.low(), index * bytes, bytes),
        };
    }
    l.write(&d, result_ty, result.low())
}

fn vmad(l: &mut Lowering) -> Result<()> {
    let [result_ty, first_ty, second_ty] = Operation::Add.types(l)?;
    let [d, a, b, c] = l.operands()?;
    let [(a, minus_a), (b, minus_b), (c, minus_c)] = [a, b, c].map(|operand| match &operand.kind {
        OperandKind::Negated(inner) => (&**inner, true),
        _ => (operand, false),
    });
    let minus_product = minus_a != minus_b;
    let product_ty = if first_ty == S32 || second_ty == S32 || minus_product { S32 } else { U32 };
    let sum_ty = if minus_c { S32 } else { product_ty };
    let (a, b, c) = (read_scalar(l, a, first_ty)?, read_scalar(l, b, second_ty)?, read_scalar(l, c, sum_ty)?);
    let a = if minus_product { l.subtract(ZERO, a) } else { a };
    let c = if minus_c { l.subtract(ZERO, c) } else { c };
    let mut sum = l.multiply_add(a, b, c);
    if l.has("po") {
        sum = l.add(sum, wide(1));
    }
    if let Some(bits) = l.choice(&[("shr7", 7), ("shr15", 15)]) {
        sum = l.shift_right(sum, immediate(bits), sum_ty);
    }
    if l.has("sat") {
        sum = if sum_ty == S32 {
            clamp(l, sum, 4, S32)
        } else {
            l.min_max(true, sum, wide(u32::MAX.into()), U64)
        };
    }
    l.write(d, result_ty, sum.low())
}

/// On all the elements of so many `bytes` in a word. A selector numbers those of `b` after those of `a`.
fn simd(l: &mut Lowering, operation: Operation, bytes: u32) -> Result<()> {
    let [result_ty, first_ty, second_ty] = operation.types(l)?;
    let accumulates = l.has("add");
    let saturates = !accumulates && l.has("sat");
    let (count, [d, a, b, c]) = (4 / bytes, l.operands()?);
    let is_plain = [d, a, b].iter().all(|operand| !matches!(operand.kind, OperandKind::Component(..)));
    let select = |operand, first: u32, fits: &dyn Fn(&[u32]) -> bool| match split(l, operand)? {
        (bare, None) => Ok((bare, (first..first + count).collect())),
        (bare, Some((size, numbers))) if size == bytes && fits(&numbers) => Ok((bare, numbers)),
        _ => Err(l.expected(operand, &format!("a selector of {count} elements"))),
    };
    let is_full = |numbers: &[u32]| numbers.len() == count as usize;
    let (d, written) = select(d, 0, &|numbers| numbers.iter().all(|&number| number < count))?;
    let ((a, from_a), (b, from_b)) = (select(a, 0, &is_full)?, select(b, count, &is_full)?);
    let (a, b, mut result) = (l.read(&a, first_ty)?, l.read(&b, second_ty)?, l.read(c, result_ty)?);

    if operation == Operation::Difference && bytes == 1 && is_plain && first_ty == second_ty && !saturates {
        let on_bytes =
            |opcode| Compute::new(opcode).ty(if first_ty == S32 { Machine::S8 } else { Machine::U8 });
        let result = match accumulates {
            true => l.op(on_bytes(Opcode::SumOfDifferences4), &[a, b, result]),
            false => l.op(on_bytes(Opcode::AbsoluteDifference4), &[a, b]),
        };
        return l.write(&d, result_ty, result);
    }
    for index in written {
        let [x, y] = [(&from_a, first_ty), (&from_b, second_ty)]
            .map(|(numbers, ty)| element(l, Value::pair(a, b), numbers[index as usize], bytes, ty));
        let value = operation.apply(l, x, y);
        let value = if saturates { clamp(l, value, bytes, result_ty) } else { value };
        result = if accumulates {
            l.add(result, value)
        } else {
            l.insert_bytes(result, value, index * bytes, bytes)
        };
    }
    l.write(&d, result_ty, result)
}
