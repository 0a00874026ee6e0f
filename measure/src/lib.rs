//! Runs a job on a real GPU, and times it as Nsight Compute would.
//!
//! The driver and CUPTI are loaded at run time, so this builds, links and starts with no CUDA installed.
//! [`Gpu::measure`] makes a [`Measurement`](job::Measurement), and [`Profiler`] adds counters to it.
//!
//! `driver`, `cupti` and `printf` hold all the unsafe code. `instruments` are our own small kernels, which flush the
//! caches and read the clock, and `device` carries the job out with them.
//!
//! This crate is internal to `warpsim`. Any release may change what that crate does not re-export and document.

mod card;
mod cupti;
mod device;
mod driver;
mod error;
mod gpu;
mod instruments;
mod nsight;
mod printf;
mod stopwatch;

pub use card::Limits;
pub use device::Work;
pub use error::{Error, Result};
pub use gpu::{Gpu, Options, Outcome};
pub use instruments::EMPTY_KERNEL;
pub use nsight::{COUNTERS, DURATION, Profiler};
