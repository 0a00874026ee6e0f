//! Rewrite rules for [`simplify`](super::simplify).
//!
//! The canonical rules reduce each value to one plain spelling, so that equal values are numbered alike and
//! constants meet. The selecting rules run last, and pack those plain operations into the hardware's richer ones.

mod address;
mod bytes;
mod float;
mod integer;
mod logic;
mod modifiers;
mod select;

pub(super) use self::logic::{lone_comparison, opposite};
use super::simplify::Rule;

pub(crate) const CANONICAL: &[Rule] = &[
    modifiers::absorb,
    integer::drop_carries,
    integer::sums,
    integer::products,
    integer::bits,
    integer::wide_rotation,
    integer::wide_sums,
    integer::wide_products,
    bytes::permutations,
    bytes::halves,
    float::saturate,
    float::bounded_comparison,
    logic::normalise,
    logic::selections,
    address::fold_offset,
    address::infer_space,
];

pub(crate) const SELECTING: &[Rule] = &[
    modifiers::absorb,
    select::guard_definition,
    select::guard_update,
    select::select_constants,
    select::multiply_add,
    select::three_inputs,
    select::extremes,
    bytes::extract,
    logic::combine_comparison,
    logic::merge,
    logic::test_bits,
];
