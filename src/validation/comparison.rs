//! One job, simulated beside its measurement.
//!
//! Every timer counts a different fixed cost for a launch, and so does every host. So both sides time an empty
//! kernel, and the difference is added to each simulated launch. What remains is the model's error. The measured
//! times are never changed.

use std::collections::BTreeMap;
use std::sync::Arc;

use assembler::Source;
use isa::Dim3;
use job::{Cache, Card, Difference, Format, JobDigest, MeasuredLaunch, Measurement, Method, Stamp};
use report::Report;
use serde::Serialize;
use sim_core::{Config, Probe, Profile};

use super::cause::likely_cause;
use crate::{Error, Options, Plan, Result, Simulation};

const FORMAT: Format = Format { noun: "comparison", version: 1 };

/// A job on a card and in the simulator.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Comparison {
    #[serde(flatten)]
    stamp: Stamp,
    /// The card.
    pub card: Card,
    /// How it was timed.
    pub method: Method,
    /// The config that was simulated, at the measured clock.
    pub config: Config,
    /// What compiled the PTX.
    pub assembler: String,
    /// The sum over the launches.
    pub simulated_us: f64,
    /// Likewise.
    pub measured_us: f64,
    /// How much longer the simulated time is.
    pub error_percent: f64,
    /// Each timed launch.
    pub launches: Vec<LaunchPair>,
    /// How many buffers were compared.
    pub buffers: usize,
    /// Those that differ, the worst first.
    pub differences: Vec<ResultPair>,
    /// Why the comparison may not be fair.
    pub warnings: Vec<String>,
}

/// One launch on both sides.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct LaunchPair {
    /// The kernel's plain name.
    pub kernel: String,
    /// The simulated time, with the offset.
    pub simulated_us: f64,
    /// The median of the measured times.
    pub measured_us: f64,
    /// An empty kernel's measured time, less its simulated time.
    pub offset_us: f64,
    /// A thread's registers.
    pub registers_per_thread: CountPair,
    /// The blocks that fit an SM.
    pub blocks_per_sm: CountPair,
    /// The counters that both sides have, those that differ most first.
    pub counters: Vec<CounterPair>,
}

/// A whole number on both sides.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct CountPair {
    /// The simulator's.
    pub simulated: u32,
    /// The card's.
    pub measured: u32,
}

/// One counter on both sides.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CounterPair {
    /// Nsight Compute's name.
    pub name: String,
    /// The simulator's value.
    pub simulated: f64,
    /// The card's.
    pub measured: f64,
}

/// A buffer on which the two sides differ.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ResultPair {
    /// How.
    #[serde(flatten)]
    pub difference: Difference,
    /// Why, in all likelihood.
    pub likely_cause: String,
}

impl Comparison {
    /// Simulates the plan as it was measured: at the measured clock, and warm if it was warm.
    pub fn new(
        plan: &Plan,
        mut config: Config,
        options: &Options,
        measured: &Measurement,
        probe: &mut dyn Probe,
    ) -> Result<Self> {
        config.sm_clock_mhz = measured.sm_clock_mhz;
        config.check().map_err(|error| Error::new(format!("at the record's clock, {error}")))?;
        let warnings = check_job(plan, &config, measured)?;
        let options = Options { functional: false, keep_launches: true, ..options.clone() };
        let simulation = Simulation::new(plan, config.clone(), options.clone())?;
        let (mut report, results) = simulation.run_and_sample(probe, &measured.results)?;
        refuse_failure(&report)?;

        let mut differences: Vec<_> = (measured.results.iter().zip(&results))
            .filter_map(|(measured, simulated)| measured.difference(simulated.as_ref()?))
            .map(|difference| ResultPair {
                likely_cause: likely_cause(&report, difference.element),
                difference,
            })
            .collect();
        let size = |pair: &ResultPair| pair.difference.largest.map_or(0.0, |largest| largest.relative);
        differences.sort_by(|a, b| size(b).total_cmp(&size(a)));

        if measured.method.warm {
            let mut warmed = plan.clone();
            warmed.job = plan.job.warmed();
            report = Simulation::new(&warmed, config.clone(), options.clone())?.run(&mut ())?;
            refuse_failure(&report)?;
        }
        let launches = pair_launches(&report, measured, EmptyKernel::simulate(&config, &options)?);
        let (simulated_us, measured_us) =
            (launches.iter().map(|pair| pair.simulated_us).sum(), measured.microseconds());
        Ok(Self {
            stamp: FORMAT.stamp(),
            card: measured.card.clone(),
            method: measured.method,
            config,
            assembler: options.assembler.to_string(),
            simulated_us,
            measured_us,
            error_percent: error_percent(simulated_us, measured_us),
            launches,
            buffers: results.iter().flatten().count(),
            differences,
            warnings,
        })
    }
}

/// A measurement's time with this config's fixed cost for each launch in place of its own, to stand beside the times
/// that `run` reports.
pub fn with_simulated_launch_cost(measured: &Measurement, config: &Config) -> Result<f64> {
    let empty = EmptyKernel::simulate(config, &Options::default())?;
    let offset = |cache| measured.empty_kernel.of(cache).microseconds() - empty.microseconds(cache);
    Ok(measured.launches.iter().map(|launch| launch.time_ns.microseconds() - offset(launch.cache)).sum())
}

pub(super) fn error_percent(simulated: f64, measured: f64) -> f64 {
    100.0 * (simulated / measured - 1.0)
}

/// Refuses the record of other launches. Other PTX is only a warning, since a `.cu` file's depends on the compiler.
fn check_job(plan: &Plan, config: &Config, measured: &Measurement) -> Result<Vec<String>> {
    let digest = JobDigest::of(&plan.job, &plan.code(&config.target())?.source.text);
    if digest.launches != measured.digest.launches
        || plan.job.timed_launches().count() != measured.launches.len()
    {
        return Err(Error::new(format!(
            "the record is of other launches, arguments or buffers than these; it was made by `warpsim measure {}`",
            measured.arguments.join(" ")
        )));
    }
    let changed =
        (digest.code != measured.digest.code).then(|| "the PTX is not the one that was measured".to_owned());
    Ok(changed.into_iter().collect())
}

fn refuse_failure(report: &Report) -> Result<()> {
    let failed_check = report.checks.iter().find(|check| !check.passed).map(ToString::to_string);
    let defect = report.defects.iter().find(|defect| defect.is_error()).map(ToString::to_string);
    let failure = defect.or(report.fault.as_ref().map(ToString::to_string)).or(failed_check);
    failure.map_or(Ok(()), |failure| Err(Error::of_kernel(format!("in the simulator, {failure}"))))
}

/// The measured launches beside the last as many simulated ones, which leaves out a round that warmed the caches.
fn pair_launches(report: &Report, measured: &Measurement, empty: EmptyKernel) -> Vec<LaunchPair> {
    let timed: Vec<_> = report.launches.iter().flatten().filter(|profile| profile.timing.is_some()).collect();
    let counted = timed.iter().skip(timed.len().saturating_sub(measured.launches.len()));
    let pair = |(profile, launch): (&&Profile, &MeasuredLaunch)| {
        let offset_us =
            measured.empty_kernel.of(launch.cache).microseconds() - empty.microseconds(launch.cache);
        LaunchPair {
            kernel: launch.kernel.clone(),
            simulated_us: profile.microseconds().unwrap_or_default() + offset_us,
            measured_us: launch.time_ns.microseconds(),
            offset_us,
            registers_per_thread: CountPair {
                simulated: profile.demand.registers_per_thread,
                measured: launch.registers_per_thread,
            },
            blocks_per_sm: CountPair {
                simulated: profile.occupancy.blocks_per_sm,
                measured: launch.blocks_per_sm,
            },
            counters: pair_counters(profile, &launch.counters),
        }
    };
    counted.zip(&measured.launches).map(pair).collect()
}

fn pair_counters(profile: &Profile, measured: &BTreeMap<String, f64>) -> Vec<CounterPair> {
    let simulated = profile.metrics();
    let pair = |(name, &measured): (&String, &f64)| {
        Some(CounterPair { name: name.clone(), simulated: *simulated.get(name)?, measured })
    };
    let mut pairs: Vec<_> = measured.iter().filter_map(pair).collect();
    // A counter is weighed against the largest of its kind, or else 3 against 0 would outrank all that matters.
    let kind = |name: &str| {
        ["stalled", "bytes", "sectors", "shared", "pct"].into_iter().find(|kind| name.contains(kind))
    };
    let size = |pair: &CounterPair| pair.simulated.max(pair.measured);
    let peers = pairs.clone();
    let gap = |pair: &CounterPair| {
        let kin =
            peers.iter().filter(|peer| kind(&peer.name).is_some_and(|its| Some(its) == kind(&pair.name)));
        (pair.simulated - pair.measured).abs() / kin.map(size).fold(size(pair).max(1.0), f64::max)
    };
    pairs.sort_by(|a, b| gap(b).total_cmp(&gap(a)));
    pairs
}

/// The simulated time of a kernel that does nothing.
#[derive(Clone, Copy)]
pub(super) struct EmptyKernel {
    cold_us: f64,
    warm_us: f64,
}

impl EmptyKernel {
    pub(super) fn simulate(config: &Config, options: &Options) -> Result<Self> {
        let compiling =
            assembler::Options { assembler: options.assembler, ..assembler::Options::new(config.target()) };
        let program = assembler::assemble(&Source::new("empty.ptx", measure::EMPTY_KERNEL), &compiling)?;
        let mut gpu = Options { threads: 1, ..options.clone() }.gpu(config)?;
        let module = gpu.load(Arc::new(program)).map_err(Error::new)?;
        let mut time = |cold| -> Result<f64> {
            let mut launch = sim_core::Launch::new(module, 0, Dim3::linear(1), Dim3::linear(32), Vec::new());
            launch.cold = cold;
            Ok(gpu.run(launch, &mut ()).map_err(Error::new)?.microseconds().unwrap_or_default())
        };
        Ok(Self { cold_us: time(true)?, warm_us: time(false)? })
    }

    pub(super) fn microseconds(self, cache: Cache) -> f64 {
        if cache == Cache::Cold { self.cold_us } else { self.warm_us }
    }
}
