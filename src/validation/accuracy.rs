//! How near the simulator comes to a card over many workloads.

use job::{Card, Format, Measurement, Method, Stamp};
use report::chart::{Axis, Chart};
use serde::Serialize;
use sim_core::Config;

use super::comparison::error_percent;
use super::{Case, Comparison, Suite};
use crate::{Error, ErrorKind, Options, Result, parallel};

const FORMAT: Format = Format { noun: "validation", version: 1 };
/// The effect of a workload that isolates none.
const NO_EFFECT: &str = "none";

/// The simulator's errors against one card.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Accuracy {
    #[serde(flatten)]
    stamp: Stamp,
    /// The card.
    pub card: Card,
    /// How it was timed.
    pub method: Method,
    /// The config that was simulated, each case at its measured clock.
    pub config: Config,
    /// What compiled the PTX.
    pub assembler: String,
    /// Over all workloads.
    pub overall: Summary,
    /// Over those that the model could be tuned on, if there are any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tuned: Option<Summary>,
    /// Over those that played no part in tuning, if there are any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held_out: Option<Summary>,
    /// Each case.
    pub workloads: Vec<Score>,
    /// Each case that shows an effect, against its baseline.
    pub slowdowns: Vec<Slowdown>,
    /// The cases that could not be compared.
    pub skipped: Vec<Skipped>,
}

/// One case on both sides.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Score {
    /// The case's name.
    pub name: String,
    /// The effect that it shows, or `none`.
    pub effect: String,
    /// Whether it played no part in tuning.
    pub held_out: bool,
    /// The simulated time, with the card's fixed cost.
    pub simulated_us: f64,
    /// The median of the measured times.
    pub measured_us: f64,
    /// How much longer the simulated time is.
    pub error_percent: f64,
}

/// A case's time over its baseline's.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Slowdown {
    /// The effect.
    pub effect: String,
    /// The case that shows it.
    pub name: String,
    /// The case that does not.
    pub baseline: String,
    /// In the simulator.
    pub simulated: f64,
    /// On the card.
    pub measured: f64,
    /// How much larger the simulated slowdown is.
    pub error_percent: f64,
}

/// A case that could not be compared.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Skipped {
    /// Its name.
    pub name: String,
    /// Why.
    pub reason: String,
    /// Whether the simulator faulted or computed wrong results.
    pub failed: bool,
}

/// The absolute errors of some cases.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// How many there are.
    pub cases: usize,
    /// Their mean.
    pub mean_error_percent: f64,
    /// Their median.
    pub median_error_percent: f64,
    /// The largest.
    pub worst_error_percent: f64,
    /// Pearson's, between the logarithms of the times. It needs two different cases.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub correlation: Option<f64>,
}

impl Accuracy {
    /// Simulates the cases side by side on `options.threads` threads. `done` hears of each as it ends.
    pub fn new(
        suite: &Suite,
        cases: &[Case],
        config: &Config,
        options: &Options,
        done: impl Fn() + Sync,
    ) -> Result<Self> {
        let outcomes = parallel::map(cases.len(), options.threads, |index, threads| {
            let outcome = score(suite, &cases[index], config, &Options { threads, ..options.clone() });
            done();
            outcome
        });
        let (mut workloads, mut skipped) = (Vec::new(), Vec::new());
        for (case, outcome) in cases.iter().zip(outcomes) {
            match outcome {
                Ok(score) => workloads.push(score),
                Err(error) => skipped.push((case, error)),
            }
        }
        let Some(overall) = Summary::of(workloads.iter()) else {
            return Err(skipped
                .into_iter()
                .next()
                .map_or_else(|| Error::new("no workload was chosen"), |first| first.1));
        };
        let skipped = skipped.into_iter().map(|(case, error)| Skipped {
            name: case.name.clone(),
            failed: error.kind() == ErrorKind::Kernel,
            reason: error.to_string(),
        });
        Ok(Self {
            stamp: FORMAT.stamp(),
            card: suite.card().clone(),
            method: suite.measurements()[0].method,
            config: config.clone(),
            assembler: options.assembler.to_string(),
            overall,
            tuned: Summary::of(workloads.iter().filter(|score| !score.held_out)),
            held_out: Summary::of(workloads.iter().filter(|score| score.held_out)),
            slowdowns: slowdowns(cases, &workloads),
            workloads,
            skipped: skipped.collect(),
        })
    }

    /// The score of the case of this name.
    pub fn score(&self, name: &str) -> Option<&Score> {
        self.workloads.iter().find(|score| score.name == name)
    }

    /// Each effect with its slowdowns.
    pub fn effects(&self) -> impl Iterator<Item = (&str, &[Slowdown])> {
        self.slowdowns
            .chunk_by(|a, b| a.effect == b.effect)
            .map(|slowdowns| (slowdowns[0].effect.as_str(), slowdowns))
    }

    /// Simulated against measured time.
    pub fn plot(&self) -> Chart {
        let times = || self.workloads.iter().map(|score| score.measured_us);
        let ends = [times().fold(f64::MAX, f64::min), times().fold(0.0, f64::max)];
        let title = format!("{} against {}", self.config.name, self.card.name);
        let mut chart = Chart::new(title, Axis::log("measured µs"), Axis::log("simulated µs"))
            .guide("no error", ends.map(|time| (time, time)));
        for (name, held_out, summary) in [("tuned", false, &self.tuned), ("held out", true, &self.held_out)] {
            let scores = self.workloads.iter().filter(|score| score.held_out == held_out);
            if summary.is_some() {
                chart = chart
                    .named_scatter(name, scores.map(|it| (it.name.clone(), it.measured_us, it.simulated_us)));
            }
        }
        chart
    }
}

fn score(suite: &Suite, case: &Case, config: &Config, options: &Options) -> Result<Score> {
    let plan = case.plan()?;
    let measured: &Measurement = suite.find_plan(&plan).ok_or_else(|| Error::new("it has no measurement"))?;
    let comparison = Comparison::new(&plan, config.clone(), options, measured, &mut ())?;
    if let Some(warning) = comparison.warnings.first() {
        return Err(Error::new(warning));
    }
    Ok(Score {
        name: case.name.clone(),
        effect: case.effect.clone().unwrap_or_else(|| NO_EFFECT.to_owned()),
        held_out: case.held_out,
        simulated_us: comparison.simulated_us,
        measured_us: comparison.measured_us,
        error_percent: comparison.error_percent,
    })
}

fn slowdowns(cases: &[Case], scores: &[Score]) -> Vec<Slowdown> {
    let find = |name: &String| scores.iter().find(|score| score.name == *name);
    let slowdown = |case: &Case| {
        let (slow, base) = (find(&case.name)?, find(case.baseline.as_ref()?)?);
        let (simulated, measured) =
            (slow.simulated_us / base.simulated_us, slow.measured_us / base.measured_us);
        let (effect, name, baseline) = (slow.effect.clone(), slow.name.clone(), base.name.clone());
        Some(Slowdown {
            effect,
            name,
            baseline,
            simulated,
            measured,
            error_percent: error_percent(simulated, measured),
        })
    };
    let mut slowdowns: Vec<_> = cases.iter().filter_map(slowdown).collect();
    slowdowns.sort_by(|a, b| a.effect.cmp(&b.effect));
    slowdowns
}

impl Slowdown {
    /// The mean of some slowdowns' absolute errors.
    pub fn mean_error_percent(slowdowns: &[Self]) -> f64 {
        mean(slowdowns.iter().map(|slowdown| slowdown.error_percent.abs()))
    }
}

impl Summary {
    /// The summary of some scores, if there are any.
    pub fn of<'a>(scores: impl Iterator<Item = &'a Score> + Clone) -> Option<Self> {
        let mut errors: Vec<f64> = scores.clone().map(|score| score.error_percent.abs()).collect();
        errors.sort_by(f64::total_cmp);
        let (cases, worst_error_percent) = (errors.len(), *errors.last()?);
        let logarithms: Vec<_> =
            scores.map(|score| (score.simulated_us.ln(), score.measured_us.ln())).collect();
        Some(Self {
            cases,
            mean_error_percent: mean(errors.iter().copied()),
            median_error_percent: errors[(cases - 1) / 2].midpoint(errors[cases / 2]),
            worst_error_percent,
            correlation: Some(correlation(&logarithms)).filter(|correlation| correlation.is_finite()),
        })
    }
}

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len() as f64;
    values.sum::<f64>() / count
}

fn correlation(pairs: &[(f64, f64)]) -> f64 {
    let (mean_x, mean_y) = (mean(pairs.iter().map(|pair| pair.0)), mean(pairs.iter().map(|pair| pair.1)));
    let moment = |term: fn(f64, f64) -> f64| mean(pairs.iter().map(|(x, y)| term(x - mean_x, y - mean_y)));
    moment(|x, y| x * y) / (moment(|x, _| x * x) * moment(|_, y| y * y)).sqrt()
}
