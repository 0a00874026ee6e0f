//! The functional engine and the timing model of warpsim.
//!
//! A [`Gpu`] is made from a [`Config`], loads programs, and runs each [`Launch`] to a [`Profile`]. A [`Probe`]
//! can watch. This crate touches no file, clock or driver.
//!
//! This crate is internal to `warpsim`. Any release may change what that crate does not re-export and document.

mod block;
pub mod check;
mod cluster;
pub mod config;
mod copies;
pub mod counters;
mod decode;
mod dispatch;
mod engine;
mod fault;
mod format;
mod functional;
mod global;
mod gpu;
mod grid;
mod hang;
mod heap;
mod host;
mod inspect;
mod launch;
mod memory;
mod metrics;
mod module;
mod occupancy;
pub mod policy;
mod pool;
mod probe;
mod profile;
mod register_pool;
mod sectors;
mod sm;
mod tags;
mod texture;
mod time;
mod warp;

pub use cluster::ClusterFault;
pub use config::{Config, ConfigError, ConfigFile};
pub use copies::{AsyncEvent, Completion, CopyPart};
pub use counters::Stall;
pub use fault::{
    AccessKind, AddressProblem, BadAddress, Fault, FaultKind, MemorySpace, Place, Wait, WarpPath,
};
pub use global::{Address, Backing, Buffer, GlobalMemory, Line, MemoryError};
pub use gpu::{Gpu, LaunchId};
pub use inspect::ResidentWarp;
pub use launch::{Engine, Launch, LaunchError};
pub use module::ModuleId;
pub use occupancy::{BlockDemand, Limiter, Occupancy};
pub use probe::{Actor, Event, EventKind, Interests, MemoryAccess, Probe, Progress, SyncKind};
pub use profile::{BlockSpan, Profile, Timing};
pub use sectors::Sectors;
pub use texture::{AddressMode, Channel, Filter, Texture, TextureError, TextureMemory};
pub use time::{Cycle, Cycles};
pub use warp::matrix::MatrixRead;
