//! Facts about a function that several passes need.

mod cfg;
mod convergence;
mod joins;
pub(super) mod known_bits;
mod liveness;

pub(super) use cfg::Cfg;
pub(super) use convergence::Convergence;
pub(super) use joins::{Join, find_joins};
pub(super) use liveness::Liveness;
