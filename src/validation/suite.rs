//! The built-in workloads as cases to measure, and one card's measurements of them.

use std::path::Path;

use job::{Card, JobDigest, Measurement, Parameters};
use measure::Gpu;
use serde::{Deserialize, Serialize};

use super::CardCode;
use crate::files::{Files, embedded_under};
use crate::plan::find_workload;
use crate::{Error, Plan, Result, workloads};

const FOLDER: &str = "workloads/measurements";
/// A workload checks its own results, so its record needs little more than their checksums.
const SAMPLED_ELEMENTS: u64 = 8;

/// A built-in workload at one point of its series, or with its defaults if it has none.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Case {
    /// Such as `coalescing stride=2`.
    pub name: String,
    /// The workload's name.
    pub workload: &'static str,
    /// The parameters that differ from its defaults.
    pub parameters: Parameters,
    /// The hardware effect that the workload shows.
    pub effect: Option<String>,
    /// The case that does the same work without the effect.
    pub baseline: Option<String>,
    /// Whether it played no part in tuning the model.
    pub held_out: bool,
}

/// Every case of every built-in workload.
pub fn cases() -> Result<Vec<Case>> {
    let mut cases = Vec::new();
    for workload in workloads() {
        let (_, file) = find_workload(workload.as_ref())?;
        let other = file.baseline.as_deref().map(first_case).transpose()?;
        let points = if file.series.is_empty() { vec![Parameters::new()] } else { file.series };
        let first = case_name(workload, &points[0]);
        for parameters in points {
            let name = case_name(workload, &parameters);
            let baseline = if name == first { other.clone() } else { Some(first.clone()) };
            let (effect, held_out) = (file.effect.clone(), file.held_out);
            cases.push(Case {
                name,
                workload,
                parameters,
                baseline: effect.as_ref().and(baseline),
                effect,
                held_out,
            });
        }
    }
    Ok(cases)
}

fn first_case(workload: &str) -> Result<String> {
    let (_, file) = find_workload(workload.as_ref())?;
    Ok(case_name(workload, file.series.first().unwrap_or(&Parameters::new())))
}

fn case_name(workload: &str, parameters: &Parameters) -> String {
    parameters
        .iter()
        .fold(workload.to_owned(), |name, (parameter, value)| format!("{name} {parameter}={value}"))
}

impl Case {
    /// What to run.
    pub fn plan(&self) -> Result<Plan> {
        Plan::workload(self.workload, &self.parameters)
    }

    /// What `warpsim measure` records of it.
    pub fn measure(&self, gpu: &Gpu, options: &measure::Options) -> Result<Measurement> {
        measure_workload(gpu, self.workload, &self.parameters, options)
    }
}

/// The record of a built-in workload.
pub(super) fn measure_workload(
    gpu: &Gpu,
    workload: &str,
    parameters: &Parameters,
    options: &measure::Options,
) -> Result<Measurement> {
    let (plan, mut options) = (Plan::workload(workload, parameters)?, options.clone());
    options.sampled_elements = SAMPLED_ELEMENTS;
    let mut measurement = gpu.measure(CardCode::new(&plan, gpu, None)?.work(), &options)?.measurement;
    let flags = parameters.iter().flat_map(|(name, value)| ["--param".to_owned(), format!("{name}={value}")]);
    measurement.arguments = std::iter::once(workload.to_owned()).chain(flags).collect();
    Ok(measurement)
}

/// The measurements of built-in workloads on one card.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Suite {
    /// Never empty.
    measurements: Vec<Measurement>,
}

impl Suite {
    /// Measurements from one card, of which there must be at least one.
    pub fn new(measurements: Vec<Measurement>) -> Result<Self> {
        if measurements.is_empty() {
            return Err(Error::new("no workload was measured"));
        }
        measurements.iter().try_for_each(Measurement::check)?;
        Ok(Self { measurements })
    }

    /// The cards whose measurements are built in. Each has a preset of its name.
    pub fn stored_cards() -> impl Iterator<Item = &'static str> {
        embedded_under(FOLDER).filter_map(|name| name.strip_suffix(".json"))
    }

    /// The measurements that are built in under a card's name, such as `h100`, or else those in a file.
    pub fn stored(name: impl AsRef<Path>) -> Result<Self> {
        let (name, typed) = (name.as_ref(), name.as_ref().to_string_lossy().to_lowercase());
        let source = if Self::stored_cards().any(|card| card == typed) {
            Files::BuiltIn.read(Path::new(&format!("{FOLDER}/{typed}.json")))?
        } else if name.extension().is_none() && !name.exists() {
            let hint = job::suggestion(&typed, Self::stored_cards());
            return Err(Error::new(format!(
                "`{typed}` is neither a card with stored measurements nor a file; {hint}"
            )));
        } else {
            Files::Disk.read(name)?
        };
        Self::parse(Path::new(&source.name), &source.text)
    }

    /// Reads a suite's file, or one measurement's as a suite of one.
    fn parse(path: &Path, text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct File {
            measurements: Option<Vec<Measurement>>,
        }
        let measurements = Measurement::FORMAT.read_json::<File>(path, text)?.measurements;
        let measurements =
            measurements.map_or_else(|| Measurement::parse(path, text).map(|one| vec![one]), Ok)?;
        Self::new(measurements).map_err(|error| job::Error::in_file(path, error).into())
    }

    /// Its file, with a measurement on each line.
    pub fn to_json(&self) -> Result<String> {
        let lines =
            self.measurements.iter().map(serde_json::to_string).collect::<serde_json::Result<Vec<_>>>();
        let lines = lines.map_err(Error::new)?.join(",\n");
        Ok(format!("{{\"schema\": {}, \"measurements\": [\n{lines}\n]}}\n", Measurement::FORMAT.version))
    }

    /// The card.
    pub fn card(&self) -> &Card {
        &self.measurements[0].card
    }

    /// The measurements, of which there is at least one.
    pub fn measurements(&self) -> &[Measurement] {
        &self.measurements
    }

    /// The measurement of a built-in workload with these parameters, if it still makes the launches that were
    /// measured.
    pub fn find(&self, workload: &str, parameters: &Parameters) -> Option<&Measurement> {
        self.find_plan(&Plan::workload(workload, parameters).ok()?)
    }

    /// The measurement of a plan's launches. Of several, it is the one of the plan's PTX.
    pub fn find_plan(&self, plan: &Plan) -> Option<&Measurement> {
        let launches = JobDigest::of(&plan.job, "").launches;
        let alike = self.measurements.iter().filter(|measured| measured.digest.launches == launches);
        let code =
            plan.code(&isa::Target::SM_90).ok().map(|code| JobDigest::of(&plan.job, &code.source.text));
        alike.max_by_key(|measured| Some(measured.digest) == code)
    }
}
