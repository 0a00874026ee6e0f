//! Changing a tensor map in memory. As in ptxas, these are plain loads and stores of its fields.

use isa::compute::Opcode;
use isa::{Access, MapField, Op, Scope, SpecialRegister, TensorElement, TensorMap, Width};
use strum::VariantArray;

use super::Rules;
use super::memory::Ordering;
use crate::diagnostic::Result;
use crate::lower::address::{Address, Region};
use crate::lower::emit::{A, B, C};
use crate::lower::function::Lowering;
use crate::lower::value::{Value, ZERO, immediate};
use crate::ptx::Space;
use crate::ptx::Type::*;
use crate::ptx::ast::Operand;

pub(super) const RULES: Rules = &[("tensormap", tensormap)];

#[derive(Clone, Copy)]
enum Field {
    Address,
    Stride,
    Element,
    /// A number that is stored as it is, with the greatest that it may be.
    Code(MapField, u32),
    /// One of each dimension, which is stored less one.
    Count(fn(u32) -> MapField),
}

fn tensormap(l: &mut Lowering) -> Result<()> {
    l.required::<super::Rule>(&[("replace", replace), ("cp_fenceproxy", copy_and_fence)])?(l)
}

/// The address of a map that can be written, and its space.
fn map_address<'s>(
    l: &mut Lowering<'_, 's>,
    operand: &Operand<'s>,
    space: Option<Space>,
) -> Result<(Address, Access)> {
    let address = l.address(operand, space)?;
    let Region::Memory(space) = address.region else {
        return Err(l.expected(operand, "an address in global or shared memory"));
    };
    Ok((address, Access::plain(space, Width::B32)))
}

fn replace(l: &mut Lowering) -> Result<()> {
    l.required(&[("tile", ())])?;
    l.required(&[("b1024", ())])?;
    let field = l.required(&[
        ("global_address", Field::Address),
        ("rank", Field::Code(MapField::RANK, 4)),
        ("box_dim", Field::Count(MapField::box_size)),
        ("global_dim", Field::Count(MapField::size)),
        ("global_stride", Field::Stride),
        ("element_stride", Field::Count(MapField::element_stride)),
        ("elemtype", Field::Element),
        ("interleave_layout", Field::Code(MapField::INTERLEAVE, 2)),
        ("swizzle_mode", Field::Code(MapField::SWIZZLE, 3)),
        ("fill_mode", Field::Code(MapField::FILL, 1)),
    ])?;
    let (space, ty) =
        (l.space(), l.ty(&[&[if matches!(field, Field::Address | Field::Stride) { B64 } else { B32 }]])?);
    let ([a, second], third) = l.operands_and(matches!(field, Field::Stride | Field::Count(_)))?;
    let (map, last) = (map_address(l, a, space)?, TensorMap::MOST_DIMENSIONS as u32 - 1);
    let new = l.read(third.unwrap_or(second), ty)?;
    let parts = match field {
        Field::Address => vec![(MapField::ADDRESS[0], new.low()), (MapField::ADDRESS[1], new.high())],
        Field::Stride => {
            let ([low, high], units) =
                (MapField::stride(l.read_constant(second, last - 1)?), l.shift_right(new, immediate(4), U64));
            vec![(low, units.low()), (high, units.high())]
        }
        Field::Element => {
            let number = l.read_constant(second, TensorElement::VARIANTS.len() as u32 - 1)?;
            MapField::ELEMENT
                .into_iter()
                .zip(TensorElement::VARIANTS[number as usize].code().map(immediate))
                .collect()
        }
        Field::Code(field, most) if new.known().is_some() => {
            vec![(field, immediate(l.read_constant(second, most)?))]
        }
        Field::Code(field, _) => vec![(field, new)],
        Field::Count(of) => vec![(of(l.read_constant(second, last)?), l.subtract(new, immediate(1)))],
    };
    parts.into_iter().for_each(|(field, value)| store_field(l, &map, field, value));
    Ok(())
}

fn store_field(l: &mut Lowering, (address, access): &(Address, Access), field: MapField, mut word: Value) {
    let [base, uniform, offset] = address.sources(field.offset);
    if field.mask() != u32::MAX {
        let [old] = l.effect(Op::Load(*access), &[base, uniform, offset]);
        let new = l.shift_left(word, immediate(field.shift));
        word = l.logic(A & !B | C & B, [old, immediate(field.mask()), new]);
    }
    l.effect::<0>(Op::Store(*access), &[base, uniform, offset, word]);
}

/// Each lane of the warp copies one word.
fn copy_and_fence(l: &mut Lowering) -> Result<()> {
    for modifier in ["global", "shared::cta", "tensormap::generic", "sync", "aligned"] {
        l.required(&[(modifier, ())])?;
    }
    let scope = Ordering::read(l).scope.unwrap_or(Scope::Gpu);
    let [to, from, size] = l.operands()?;
    l.read_constant(size, TensorMap::BYTES as u32)?;
    let ((to, global), (from, shared)) =
        (map_address(l, to, Some(Space::Global))?, map_address(l, from, Some(Space::Shared))?);
    let ([lane], _) = l.emit(Op::ReadSpecial(SpecialRegister::Laneid), &[]);
    let within = l.op(Opcode::ShiftLeft, &[lane, immediate(2)]);
    let from = Address { base: l.add(from.base.low(), within), ..from };
    let to = Address { base: l.add(to.base.resized(2), Value::pair(within, ZERO)), ..to };
    let ([word], [base, uniform, offset]) = (l.effect(Op::Load(shared), &from.sources(0)), to.sources(0));
    l.effect::<0>(Op::Store(Access { strong: Some(scope), ..global }), &[base, uniform, offset, word]);
    l.effect::<0>(Op::Fence(scope), &[]);
    Ok(())
}
