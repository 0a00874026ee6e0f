//! What to run, and what came of it.
//!
//! A [`Job`] is buffers, launches and checks with every size worked out. It comes from a [`Workload`] file or
//! from command-line arguments, and knows nothing of what will run it: a [`Session`] carries it out on any
//! [`Device`], simulated or real. Buffers are streamed to and from the device in chunks, so the host never
//! holds a second copy of one.
//!
//! This crate is internal to `warpsim`. Any release may change what that crate does not re-export and document.

mod argument;
mod bound;
mod buffer;
mod check;
mod digest;
mod element;
mod error;
mod expression;
mod format;
mod generate;
mod job;
mod launch;
mod measurement;
mod npy;
mod outputs;
mod sample;
mod session;
mod tensor_map;
mod workload;

pub use argument::{Argument, Value, parse_dim3};
pub use bound::{BoundResult, CounterBound};
pub use buffer::{Buffer, BufferId, Layout};
pub use check::{Check, CheckResult, Expected, Mismatch};
pub use digest::JobDigest;
pub use element::{Element, Number};
pub use error::{Error, Result, suggestion};
pub use expression::{Parameters, formula, parse_parameter};
pub use format::{Format, Stamp, Versioned};
pub use job::Job;
pub use launch::{Cache, Launch, Role};
pub use measurement::{Card, EmptyKernel, MeasuredLaunch, Measurement, Method, Spread, Timer};
pub use outputs::{Outputs, SOURCE_EXTENSIONS};
pub use sample::{Deviation, Difference, Sample};
pub use session::{Device, Filler, Session};
pub use tensor_map::BufferMap;
pub use workload::Workload;
