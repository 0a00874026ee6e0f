//! What the card's memory holds. The time that it takes to reach is in `memory`.
//!
//! `global` has the buffers and their bytes. The `heap` of the device's `malloc` and each `texture` lie in those.

pub(crate) mod global;
pub(crate) mod heap;
pub(crate) mod sectors;
pub(crate) mod texture;
