//! `mma`, and the products of one warp that Hopper makes of several instructions.

use isa::compute::{Opcode, Type as Machine};
use isa::matrix::{Element, Product};
use isa::{Compute, MatrixOp};

use super::emulated::quad_pairs;
use super::{
    Kind, Words, emit_together, is_by_rows, kind, no_such_form, read, shape, synchronous, tuple, write,
};
use crate::builtin::ir::Word;
use crate::diagnostic::Result;
use crate::lower::emit::A;
use crate::lower::function::Lowering;
use crate::lower::rules::integer::{Sign, saturating_add};
use crate::lower::value::{Value, ZERO, immediate};
use crate::ptx::Type;

/// A product as PTX has it.
#[derive(Clone, Copy)]
pub(super) struct Multiplication {
    /// The machine's that has the same fragments.
    pub product: Product,
    pub has_nibbles: bool,
    /// Whether it counts the bits that differ, rather than those that both have.
    pub counts_differences: bool,
}

impl Multiplication {
    /// Takes the modifiers that these types can have.
    pub(super) fn new(l: &mut Lowering, [m, n, k]: [u16; 3], [sum, a, b]: [Kind; 3]) -> Result<Self> {
        let mut product =
            Product::new([m, n, if a.is_nibble { k / 2 } else { k }], [sum, a, b].map(|kind| kind.element));
        let mut counts_differences = false;
        match a.element {
            Element::S8 | Element::U8 => product.saturates = l.has("satfinite"),
            Element::F64 => product.rounding = l.rounding().unwrap_or_default(),
            Element::B1 => {
                counts_differences = l.required(&[("xor", true), ("and", false)])?;
                l.required(&[("popc", ())])?;
            }
            _ => {}
        }
        let is_valid = MatrixOp::Multiply(product).is_valid() && a.is_nibble == b.is_nibble;
        is_valid
            .then_some(Self { product, has_nibbles: a.is_nibble, counts_differences })
            .ok_or_else(|| no_such_form(l))
    }

    /// `a * b + c`.
    pub(super) fn emit(self, l: &mut Lowering, [a, b, c]: [&[Word]; 3]) -> Words {
        let (product, zeros) = (self.product, vec![Word::ZERO; c.len()]);
        if self.counts_differences {
            let [not_a, not_b] = [a, b].map(|words| each(words, |word| l.logic(!A, [word, ZERO, ZERO])));
            let half = multiply(l, product, [a, &not_b, c]);
            multiply(l, product, [&not_a, b, &half])
        } else if self.has_nibbles {
            // In the upper half of a byte a nibble keeps its sign, and counts 16 times.
            let sums = [4, 0].into_iter().fold(zeros, |sums, shift| {
                let [a, b] = [a, b].map(|words| {
                    each(words, |word| {
                        let moved = l.shift_left(word, immediate(shift));
                        l.mask(moved, 0xf0f0_f0f0)
                    })
                });
                multiply(l, Product { saturates: false, ..product }, [&a, &b, &sums])
            });
            pairwise(c, &sums, |old, sum| {
                let sum = l.shift_right(sum, immediate(8), Type::S32);
                if product.saturates { saturating_add(l, old, sum, Sign::Plus) } else { l.add(old, sum) }
            })
        } else if product.a.is_fp8() && l.target.compute_capability >= 90 {
            multiply_as_halves(l, product, [a, b, c])
        } else {
            multiply(l, product, [a, b, c])
        }
    }
}

pub(super) fn each(words: &[Word], mut new: impl FnMut(Value) -> Value) -> Words {
    words.iter().map(|&word| new(word.into()).words()[0]).collect()
}

fn pairwise(first: &[Word], second: &[Word], mut new: impl FnMut(Value, Value) -> Value) -> Words {
    first.iter().zip(second).map(|(&x, &y)| new(x.into(), y.into()).words()[0]).collect()
}

fn multiply(l: &mut Lowering, product: Product, operands: [&[Word]; 3]) -> Words {
    emit_together(l, MatrixOp::Multiply(product), operands.map(tuple))
}

/// From Hopper on, one warp multiplies FP8 as two products of halves, and adds the old sum afterwards.
fn multiply_as_halves(l: &mut Lowering, product: Product, [a, b, c]: [&[Word]; 3]) -> Words {
    let halves = Product { a: Element::F16, b: Element::F16, k: product.k / 2, ..product };
    let sums = [0, 1].into_iter().fold(vec![Word::ZERO; c.len()], |sums, half| {
        let [a, b] = [(a, product.a), (b, product.b)].map(|(words, element)| {
            let unpack = Compute::new(Opcode::UnpackFp8).ty(if element == Element::E4m3 {
                Machine::E4m3x2
            } else {
                Machine::E5m2x2
            });
            each(words, |word| l.op(unpack, &[if half == 0 { word } else { word.high_half() }]))
        });
        multiply(l, halves, [&a, &b, &sums])
    });
    let add = if product.sum == Element::F16 {
        Compute::new(Opcode::AddHalf).ty(Machine::F16x2)
    } else {
        Opcode::AddF32.into()
    };
    pairwise(c, &sums, |old, sum| l.op(add, &[old, sum]))
}

pub(super) fn mma(l: &mut Lowering) -> Result<()> {
    synchronous(l)?;
    let (shape, layouts) = (shape(l)?, [is_by_rows(l)?, is_by_rows(l)?]);
    let [sum, left, right, old] = [kind(l)?, kind(l)?, kind(l)?, kind(l)?];
    if shape == [8, 8, 4] && [left.element, right.element] == [Element::F16; 2] {
        return quad_pairs(l, layouts, [sum.element, old.element]);
    }
    let multiplication = Multiplication::new(l, shape, [sum, left, right])?;
    if layouts != [true, false] {
        return Err(l.error("must have the layouts `.row.col`"));
    } else if old != sum {
        return Err(l.error("must have the same type for its result as for what it adds"));
    }
    let ([d, a, b, c], ty) = (l.operands()?, sum.register());
    let [a_words, b_words, sum_words] = multiplication.product.words().map(usize::from);
    let (a, b, c) = (read(l, a, a_words, ty)?, read(l, b, b_words, ty)?, read(l, c, sum_words, ty)?);
    let sums = multiplication.emit(l, [&a, &b, &c]);
    write(l, d, &sums, ty)
}
