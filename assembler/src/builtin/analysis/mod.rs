//! Facts about a function that several passes need.

mod cfg;
mod convergence;
mod joins;

pub(super) use cfg::{Cfg, Loop};
pub(super) use convergence::Convergence;
pub(super) use joins::{Join, find_joins};
