//! Everything beyond the SMs: the crossbar, the L2 slices and the DRAM channels.
//!
//! These are stepped in shards by address. A shard holds every slice that can cache its addresses, in every
//! partition, and their channels, and it alone writes those bytes. Shards so need nothing from each other.

mod address_map;
mod bytes;
mod coalescer;
pub(crate) mod crossbar;
mod dram;
mod dram_queue;
mod fetches;
mod l2;
mod shard;
mod slices;

pub(crate) use address_map::AddressMap;
pub(crate) use fetches::FetchId;
pub(crate) use shard::{Post, Shard, admit, run};
