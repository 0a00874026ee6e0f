//! The functional engine and the timing model of warpsim.
//!
//! A [`Gpu`] is made from a [`Config`], loads programs, and runs each [`Launch`] to a [`Profile`]. A [`Probe`]
//! can watch. This crate touches no file, clock or driver.
//!
//! | Module | Its job |
//! |---|---|
//! | `gpu` | The entry point, which owns the memory and the engines |
//! | `config`, `policy` | What a GPU is: its numbers, and the decisions that can be replaced |
//! | `launch` | A request to run a kernel: its checks, its occupancy, and the grid that it becomes |
//! | `execute` | What instructions do to warps, blocks and clusters, in both engines |
//! | `device_memory` | What the card's memory holds: buffers, the heap and textures |
//! | `functional` | The engine that gives results without timing |
//! | `engine` | The timing engine, which steps the next three |
//! | `dispatch` | The block dispatcher |
//! | `sm` | An SM: sub-cores, load-store unit and L1 |
//! | `memory` | The crossbar, L2 and DRAM |
//! | `observe` | Counters, profiles and probes |
//! | `fault`, `hang`, `check` | A kernel's bugs: those that end it, that keep it from ending, and that a run can hide |
//! | `support` | Simulated time, tag arrays, pools and the host's vector instructions |
//!
//! This crate is internal to `warpsim`. Any release may change what that crate does not re-export and document.

pub mod check;
pub mod config;
mod device_memory;
mod dispatch;
mod engine;
mod execute;
mod fault;
mod functional;
mod gpu;
mod hang;
mod launch;
mod memory;
mod observe;
pub mod policy;
mod sm;
mod support;

pub use config::{Config, ConfigError, ConfigFile};
pub use device_memory::address::{Address, Line};
pub use device_memory::global::{Backing, Buffer, GlobalMemory, MemoryError};
pub use device_memory::sectors::Sectors;
pub use device_memory::space::{AccessKind, MemorySpace};
pub use device_memory::texture::{AddressMode, Channel, Filter, Texture, TextureError, TextureMemory};
pub use execute::cluster::ClusterFault;
pub use execute::copies::{AsyncEvent, Completion, CopyPart};
pub use execute::warp::matrix::MatrixRead;
pub use fault::{AddressProblem, BadAddress, Fault, FaultKind, Place, Wait, WarpPath};
pub use gpu::{Gpu, LaunchId};
pub use launch::module::ModuleId;
pub use launch::occupancy::{BlockDemand, Limiter, Occupancy};
pub use launch::{Engine, Launch, LaunchError};
pub use observe::counters;
pub use observe::counters::Stall;
pub use observe::inspect::ResidentWarp;
pub use observe::probe::{Actor, Event, EventKind, Interests, MemoryAccess, Probe, Progress, SyncKind};
pub use observe::profile::{BlockSpan, Profile, Timing};
pub use support::time::{Cycle, Cycles};
