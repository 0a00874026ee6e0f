//! What instructions do, apart from when they do it. Both engines execute through here.
//!
//! `decode` prepares a kernel's instructions, and a `warp` executes them. `block`, `register_pool` and `cluster` are
//! what warps share, and `copies` is what goes on after its instruction has issued.

pub(crate) mod block;
pub(crate) mod cluster;
pub(crate) mod copies;
pub(crate) mod decode;
pub(crate) mod register_pool;
pub(crate) mod warp;
