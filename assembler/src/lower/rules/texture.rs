//! Reads of 1D and 2D texture objects.

use isa::{Op, TextureRead};

use super::Rules;
use crate::diagnostic::{Error, Result};
use crate::lower::function::Lowering;
use crate::lower::operand::Fit;
use crate::lower::value::{TRUE, Value};
use crate::ptx::Type::{self, *};
use crate::ptx::ast::{Operand, OperandKind};

pub(super) const RULES: Rules = &[("tex", tex)];

/// `tex{.level}.GEOMETRY.v4.TYPE.COORDINATES d{|p}, [handle, coordinates] {, level}`
fn tex(l: &mut Lowering) -> Result<()> {
    l.ignore(&["base"]);
    let has_level = l.has("level");
    let is_2d = l.required(&[("1d", false), ("2d", true)])?;
    l.required(&[("v4", ())])?;
    let (ty, coordinate) = (l.ty(&[&[U32, S32, F32]])?, l.ty(&[&[S32, F32]])?);
    let ([d, place], level) = l.operands_and(has_level)?;
    // A texture has one level, which is what any level is clamped to.
    level.map(|level| l.read(level, coordinate)).transpose()?;
    let sources = handle_and_coordinates(l, place, 1 + usize::from(is_2d), coordinate)?;
    let d = match &d.kind {
        // Every texel is resident.
        OperandKind::Pair(pair) => l.write(&pair[1], Pred, TRUE).map(|()| &pair[0])?,
        _ => d,
    };
    let (places, channels) = (l.places(d, 4, ty, Fit::Exact)?, wanted_channels(l, d));
    let op = Op::Texture(TextureRead { is_sampled: coordinate == F32, is_2d, channels });
    let results = match channels.count_ones() {
        0 => return Ok(()),
        1 | 2 => l.effect::<1>(op, &sources).to_vec(),
        _ => l.effect::<2>(op, &sources).to_vec(),
    };
    let wanted = places.iter().zip(0..).filter(|(_, channel)| channels >> channel & 1 != 0);
    for ((place, _), &word) in wanted.zip(results.iter().flat_map(Value::words)) {
        l.store_words(&place.regs, &[word]);
    }
    Ok(())
}

fn handle_and_coordinates<'s>(
    l: &mut Lowering<'_, 's>,
    operand: &Operand<'s>,
    dimensions: usize,
    ty: Type,
) -> Result<[Value; 2]> {
    let (handle, coordinates) = match &operand.kind {
        OperandKind::Address(parts) if parts.len() == 2 => (&parts[0], &parts[1]),
        _ => return Err(l.expected(operand, "`[texture, {coordinates}]`")),
    };
    let handle = l.read(handle, U64).map_err(|error: Error| {
        error.with_help("only texture objects are implemented, whose handle is in a 64-bit register")
    })?;
    // Older code gives four coordinates, whatever the texture.
    let is_padded = matches!(&coordinates.kind, OperandKind::Vector(elements) if elements.len() == 4);
    let coordinates = l.read_elements(coordinates, if is_padded { 4 } else { dimensions }, ty, Fit::Exact)?;
    Ok([handle.low(), l.pack(&coordinates[..dimensions], 4)])
}

/// PTX always names four results, but the hardware returns only those that are read.
fn wanted_channels(l: &Lowering, destination: &Operand) -> u8 {
    let OperandKind::Vector(elements) = &destination.kind else { return 0b1111 };
    let is_wanted = |element: &Operand| match element.kind {
        OperandKind::Sink => false,
        OperandKind::Name(name) => !l.survey.is_mentioned_once(name),
        _ => true,
    };
    elements.iter().rev().fold(0, |channels, element| channels << 1 | u8::from(is_wanted(element)))
}
