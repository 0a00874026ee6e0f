//! Tests of the `builtin` compiler.

mod equivalence;
mod generator;
mod shapes;
mod timing;
