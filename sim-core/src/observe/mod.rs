//! What can be learnt of a run. None of it changes a result or a cycle.
//!
//! The units keep `counters`, which end in a launch's `profile`, and `metrics` names them as Nsight Compute does. A
//! `probe` hears of events as they happen, and `inspect` looks into a GPU that is paused.

pub mod counters;
pub(crate) mod inspect;
mod metrics;
pub(crate) mod probe;
pub(crate) mod profile;
