//! The optimisations that work on SSA form, before the hardware's limits on operands apply.

pub(super) mod control_flow;
pub(super) mod dead_code;
pub(super) mod simplify;
