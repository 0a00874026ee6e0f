//! The tensor cores: `mma`, `wmma`, `wgmma`, and the loads, stores and transposition of tiles.
//!
//! A fragment can be far longer than a [`Value`], so here it is a list of words.

mod emulated;
mod fragment;
mod group;
mod warp;
mod wmma;

use isa::matrix::{Element, Product, Tiles};
use isa::{MatrixOp, Op};

use super::Rules;
use crate::builtin::ir::{Source, Word};
use crate::diagnostic::{Error, Result};
use crate::lower::address::Address;
use crate::lower::function::Lowering;
use crate::lower::operand::Fit;
use crate::lower::value::{ONES, Value, ZERO, wide};
use crate::ptx::ast::Operand;
use crate::ptx::{Space, Type};

pub(super) const RULES: Rules = &[
    ("mma", |l| l.branching_on_guard(warp::mma)),
    ("wmma", |l| l.branching_on_guard(wmma::wmma)),
    ("wgmma", |l| l.branching_on_guard(group::wgmma)),
    ("ldmatrix", |l| l.branching_on_guard(ldmatrix)),
    ("stmatrix", |l| l.branching_on_guard(stmatrix)),
    ("movmatrix", |l| l.branching_on_guard(movmatrix)),
];

type Words = Vec<Word>;

/// A type that a matrix instruction names.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Kind {
    element: Element,
    /// Whether it is the 4-bit integer that the tensor cores widen to `element`.
    is_nibble: bool,
}

impl Kind {
    fn bits(self) -> u16 {
        if self.is_nibble { 4 } else { self.element.bits() }
    }

    /// The type of the registers that hold it.
    fn register(self) -> Type {
        if self.element == Element::F64 { Type::B64 } else { Type::B32 }
    }
}

/// Takes the next type.
fn kind(l: &mut Lowering) -> Result<Kind> {
    let parse = |word: &str| match word {
        "s4" | "u4" => {
            Some(Kind { element: if word == "s4" { Element::S8 } else { Element::U8 }, is_nibble: true })
        }
        _ => word.parse().ok().map(|element| Kind { element, is_nibble: false }),
    };
    let known = "`.f16`, `.bf16`, `.tf32`, `.e4m3`, `.e5m2`, `.f32`, `.f64`, `.s8`, `.u8`, `.s4`, `.u4`, `.b1` and `.s32`";
    l.take_parsed(parse)
        .ok_or_else(|| l.error("is missing a type").with_help(format!("the types of matrices are {known}")))
}

fn shape(l: &mut Lowering) -> Result<[u16; 3]> {
    let shape =
        l.take_parsed(Product::parse_shape).filter(|sizes| sizes.iter().all(|size| (1..=256).contains(size)));
    shape.ok_or_else(|| l.error("is missing a shape, such as `.m16n8k16`"))
}

/// Takes `.row` or `.col`, and says whether it is the first.
fn is_by_rows(l: &mut Lowering) -> Result<bool> {
    let layout = l.take_parsed(|word| ["col", "row"].iter().position(|&layout| layout == word));
    Ok(layout.ok_or_else(|| l.error("is missing a modifier: expected `.row` or `.col`"))? == 1)
}

/// Takes the modifiers that all these instructions have, and refuses those of the forms that are left out.
fn synchronous(l: &mut Lowering) -> Result<()> {
    let is_sparse = l.take_parsed(|word| (word == "sp" || word.starts_with("sp::")).then_some(())).is_some();
    if is_sparse {
        return Err(l.error("is not implemented: warpsim does not model sparse matrix products"));
    }
    if l.take_parsed(|word| (word.starts_with("kind::") || word == "block_scale").then_some(())).is_some() {
        return Err(l.error("is not implemented: warpsim does not model Blackwell's narrow and scaled types"));
    }
    l.ignore(&["aligned"]);
    l.required(&[("sync", ())])
}

fn no_such_form(l: &Lowering) -> Error {
    l.error("does not exist: this shape, these types and these modifiers do not go together")
}

fn read<'s>(l: &mut Lowering<'_, 's>, operand: &Operand<'s>, words: usize, ty: Type) -> Result<Words> {
    let elements = l.read_elements(operand, words / ty.words(), ty, Fit::Exact)?;
    Ok(elements.iter().flat_map(Value::words).copied().collect())
}

/// `words` are new, so that none is overwritten before it is copied.
fn write<'s>(l: &mut Lowering<'_, 's>, operand: &Operand<'s>, words: &[Word], ty: Type) -> Result<()> {
    let places = l.places(operand, words.len() / ty.words(), ty, Fit::Exact)?;
    places.iter().zip(words.chunks(ty.words())).for_each(|(place, words)| l.store_words(&place.regs, words));
    Ok(())
}

fn tuple(words: &[Word]) -> Source {
    Source::tuple(words.iter().copied())
}

/// Emits an instruction, and returns its result.
fn emit(l: &mut Lowering, op: MatrixOp, sources: impl IntoIterator<Item = Source>) -> Words {
    let results = match Op::from(op).shape().destinations[..] {
        [isa::OperandKind::Words(count)] => vec![l.new_words(count.into())],
        _ => Vec::new(),
    };
    l.builder.emit(Op::from(op), &results.iter().map(|regs| &regs[..]).collect::<Vec<_>>(), sources);
    results.into_iter().flatten().map(Word::Reg).collect()
}

/// Likewise, once the whole warp has come.
fn emit_together(l: &mut Lowering, op: MatrixOp, sources: impl IntoIterator<Item = Source>) -> Words {
    l.emit::<0>(Op::WarpSync, &[ONES]);
    emit(l, op, sources)
}

/// The low half of a generic address in shared memory is the shared address.
fn shared_sources(address: &Address) -> [Source; 3] {
    [address.base.low(), ZERO, wide(address.offset as i32 as u64)].map(Source::from)
}

fn tiles(l: &mut Lowering) -> Result<(Tiles, Option<Space>)> {
    synchronous(l)?;
    l.required(&[("m8n8", ())])?;
    l.ty(&[&[Type::B16]])?;
    let count = l.required(&[("x1", 1), ("x2", 2), ("x4", 4)])?;
    let space = l.choice(&[("shared", Space::Shared), ("shared::cta", Space::Shared)]);
    Ok((Tiles { count, is_transposed: l.has("trans") }, space))
}

fn ldmatrix(l: &mut Lowering) -> Result<()> {
    let ((tiles, space), [d, address]) = (tiles(l)?, l.operands()?);
    let address = l.address(address, space)?;
    let loaded = emit_together(l, MatrixOp::Load(tiles), shared_sources(&address));
    write(l, d, &loaded, Type::B32)
}

fn stmatrix(l: &mut Lowering) -> Result<()> {
    let ((tiles, space), [address, a]) = (tiles(l)?, l.operands()?);
    let (address, stored) = (l.address(address, space)?, read(l, a, tiles.count.into(), Type::B32)?);
    emit_together(l, MatrixOp::Store(tiles), shared_sources(&address).into_iter().chain([tuple(&stored)]));
    Ok(())
}

fn movmatrix(l: &mut Lowering) -> Result<()> {
    synchronous(l)?;
    l.required(&[("m8n8", ())])?;
    l.required(&[("trans", ())])?;
    l.ty(&[&[Type::B16]])?;
    let (d, [a]) = l.form([Type::B32])?;
    let transposed = emit_together(l, MatrixOp::Transpose, [a.into()]);
    write(l, d, &transposed, Type::B32)
}
