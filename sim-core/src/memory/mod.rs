//! Everything beyond the SMs: the crossbar, the L2 slices and the DRAM channels.
//!
//! These are stepped in shards by address. A shard holds every slice that can cache its addresses, in every
//! partition, and their channels, and it alone touches those bytes. Shards so need nothing from each other.

mod address_map;
pub(crate) mod crossbar;
mod dram;
mod l2;
mod queue;
mod shard;

pub(crate) use address_map::AddressMap;
pub(crate) use shard::{Shard, Ticket};
