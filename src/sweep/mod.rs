//! Many simulations at once.
//!
//! Each [`Axis`] lists values for something that can change. A [`Choice`] from each makes a [`Point`], and a [`Sweep`]
//! simulates the points on all cores. With a [`Store`] it keeps each result as it comes, and simulates no point twice.

mod axis;
mod grid;
pub(crate) mod metric;
mod pipeline;
mod plot;
mod point;
mod program;
mod show;
pub(crate) mod slurm;
mod store;
pub(crate) mod study;

use std::panic::{AssertUnwindSafe, catch_unwind};

use serde::{Deserialize, Serialize};

pub(crate) use axis::label;
pub use axis::{Axis, Choice};
pub(crate) use grid::Grid;
pub(crate) use point::Kind;
pub use point::Point;
pub(crate) use program::{Builds, Invocation};
pub use report::Figures;
pub use store::Store;

use crate::{Error, Options, Result, Simulation, parallel};

/// What came of a point.
pub type Outcome = std::result::Result<Figures, Failure>;

/// Why a point has no figures. The text is a whole message.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Failure {
    /// The kernel is at fault, or a check failed.
    #[error("{0}")]
    Kernel(String),
    /// The point could not be run.
    #[error("{0}")]
    Refused(String),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Refused(error.to_string())
    }
}

/// Simulates points side by side.
#[derive(Debug)]
#[non_exhaustive]
pub struct Sweep {
    /// The host threads to use; by default, the cores there are.
    pub threads: usize,
    /// Where results are kept and found again; by default, nowhere.
    pub store: Option<Store>,
}

impl Default for Sweep {
    fn default() -> Self {
        Self { threads: parallel::cores(), store: None }
    }
}

impl Sweep {
    /// The outcome of each of `count` points, in order. A point is made only when its turn comes, and one that
    /// fails affects no other.
    pub fn run(&self, count: usize, point: impl Fn(usize) -> Result<Point> + Sync) -> Vec<Outcome> {
        self.run_watched(count, point, |_, _| {})
    }

    /// The same, and shows `watch` each point's number and outcome as soon as it is known.
    pub fn run_watched(
        &self,
        count: usize,
        point: impl Fn(usize) -> Result<Point> + Sync,
        watch: impl Fn(usize, &Outcome) + Sync,
    ) -> Vec<Outcome> {
        parallel::map(count, self.threads, |index, threads| {
            let outcome = contained(|| self.simulate(&point(index)?, threads));
            watch(index, &outcome);
            outcome
        })
    }

    fn simulate(&self, point: &Point, threads: usize) -> Outcome {
        let simulation = compile(point, threads)?;
        let Some(store) = &self.store else { return run(&simulation) };
        let key = store.key(&simulation)?;
        store.resume(&key).unwrap_or_else(|| {
            let outcome = run(&simulation);
            store.keep(&key, &outcome);
            outcome
        })
    }
}

/// A point that is ready to run.
enum Compiled<'a> {
    Job(Box<Simulation>),
    Pipeline(&'a Point, &'a pipeline::Pipeline, Options),
    Program(&'a Point, &'a Invocation, Options),
}

fn compile(point: &Point, threads: usize) -> Result<Compiled<'_>> {
    let options = Options { threads, keep_launches: true, save: None, ..point.options.clone() };
    Ok(match &point.kind {
        Kind::Job => Compiled::Job(Box::new(Simulation::new(&point.plan, point.config.clone(), options)?)),
        Kind::Pipeline(pipeline) => Compiled::Pipeline(point, pipeline, options),
        Kind::Program(invocation) => Compiled::Program(point, invocation, options),
    })
}

fn run(compiled: &Compiled) -> Outcome {
    contained(|| {
        let report = match compiled {
            Compiled::Job(simulation) => simulation.run(&mut ())?,
            Compiled::Pipeline(point, pipeline, options) => pipeline.run(point, options)?,
            Compiled::Program(point, invocation, options) => invocation.run(point, options)?,
        };
        let failure = report.failures().next();
        failure.map_or_else(|| Ok(report::figures(&report)), |why| Err(Failure::Kernel(why)))
    })
}

/// A bug in warpsim, or in a user's policy, costs one point rather than the sweep.
fn contained<T>(work: impl FnOnce() -> std::result::Result<T, Failure>) -> std::result::Result<T, Failure> {
    let crashed = |_| Err(Failure::Refused("warpsim itself failed on this point, which is a bug".to_owned()));
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(crashed)
}
