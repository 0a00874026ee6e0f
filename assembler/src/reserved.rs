//! The shared memory that the driver reserves in each block, as far as CUDA's headers use it.
//!
//! Cooperative groups keep the scratch space of their tiles of several warps there, and a `-G` build asks for its
//! address in every kernel that names its block. The engine has no memory below a block's own variables, so both
//! front ends make that space one more variable, which only the kernels that mention it pay for.

/// The special register that holds the address of the scratch space.
pub(crate) const SCRATCH: &str = "%reserved_smem_offset_1";
/// Eight words for barriers, and two for each warp.
pub(crate) const SCRATCH_BYTES: u64 = 288;
pub(crate) const SCRATCH_ALIGNMENT: u32 = 16;
