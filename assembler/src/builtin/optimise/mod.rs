//! The optimisations that work on SSA form, before the hardware's limits on operands apply.

pub(super) mod atomics;
pub(super) mod control_flow;
pub(super) mod dead_code;
pub(super) mod fuse;
pub(super) mod hoist;
pub(super) mod predicate;
pub(super) mod rules;
pub(super) mod simplify;
pub(super) mod sink;
pub(super) mod unroll;
pub(super) mod vectorise;
pub(super) mod wide;
