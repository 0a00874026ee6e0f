//! Binds the matrix instructions that are functions of the warp's registers alone, so that the engines run them as
//! they do any arithmetic.

use std::sync::LazyLock;

use strum::VariantArray;

use super::routine::{MAX_OPERANDS, Slot};
use super::{Mode, Rounding, Routine};
use crate::matrix::{Element, MatrixOp, Product, transposed};
use crate::{Frame, Location, Modifier, Row};

/// Every product of one warp. A routine holds an index into this, after its three sources.
static PRODUCTS: LazyLock<Vec<Product>> = LazyLock::new(|| {
    let elements = || Element::VARIANTS.iter().copied();
    let types = elements().flat_map(|sum| elements().flat_map(move |a| elements().map(move |b| [sum, a, b])));
    let shapes = [[8, 128], [8, 256], [16, 128], [16, 256], [16, 512], [16, 1024]];
    let is_valid = |product: &Product| MatrixOp::Multiply(*product).is_valid();
    let plain =
        types.flat_map(|types| shapes.map(|[m, bits]| Product::new([m, 8, bits / types[1].bits()], types)));
    let variants = |product| {
        let rounded = [Rounding::Nearest, Rounding::Zero, Rounding::Down, Rounding::Up]
            .map(|rounding| Product { rounding, ..product });
        rounded.into_iter().chain([Product { saturates: true, ..product }])
    };
    plain.filter(is_valid).flat_map(variants).filter(is_valid).collect()
});

impl MatrixOp {
    /// Binds a product of one warp, or a transposition, to operands that fit its shape.
    pub fn bind(self, destinations: &[Location], sources: &[(Location, Modifier)]) -> Option<Routine> {
        match self {
            Self::Transpose => Some(Routine::new(transpose, Mode::PLAIN, destinations, sources)),
            Self::Multiply(product) => {
                let index = Location::Literal(PRODUCTS.iter().position(|&known| known == product)? as u32);
                Some(Routine::new(
                    multiply,
                    Mode::PLAIN,
                    destinations,
                    &[sources, &[(index, Modifier::empty())]].concat(),
                ))
            }
            _ => None,
        }
    }
}

fn source<'a>(routine: &Routine, position: usize, frame: &'a Frame<'_>) -> &'a [Row] {
    let slot = routine.operands[position];
    &(if slot.is_literal() { frame.literals } else { &*frame.rows })[slot.index()..]
}

fn write(routine: &Routine, results: &[Row], frame: &mut Frame<'_>) {
    let (slot, lanes) = (routine.operands[MAX_OPERANDS - 1], frame.written);
    if slot != Slot::DISCARD {
        frame.rows[slot.index()..].iter_mut().zip(results).for_each(|(row, result)| row.set(result, lanes));
    }
}

fn transpose(routine: &Routine, frame: &mut Frame<'_>) {
    write(routine, &[transposed(&source(routine, 0, frame)[0])], frame);
}

fn multiply(routine: &Routine, frame: &mut Frame<'_>) {
    let (product, [a, b, c]) =
        (PRODUCTS[routine.operands[3].index()], [0, 1, 2].map(|position| source(routine, position, frame)));
    let sums = product.multiply(a, b, c);
    write(routine, &sums[..product.words()[2].into()], frame);
}
