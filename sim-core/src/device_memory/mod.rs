//! What the card's memory holds. The time that it takes to reach is in `memory`.
//!
//! `global` has the buffers and their bytes. The `heap` of the device's `malloc` and each `texture` lie in those.
//! `address`, `sectors` and `space` are the terms in which every unit speaks of an access.

pub(crate) mod address;
pub(crate) mod global;
pub(crate) mod heap;
pub(crate) mod sectors;
pub(crate) mod space;
pub(crate) mod texture;
