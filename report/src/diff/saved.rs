//! A JSON report, read back. Figures are found by walking it, so that new ones are compared without being listed.

use std::collections::BTreeMap;
use std::path::Path;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::json::FORMAT;

/// What `warpsim run --json` printed.
#[derive(Debug, Deserialize)]
pub struct SavedRun {
    pub(super) cycles: Option<u64>,
    pub(super) time_us: Option<f64>,
    #[serde(rename = "kernels")]
    launches: Vec<Launch>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Debug, Deserialize)]
pub(super) struct Launch {
    name: String,
    source_name: Option<String>,
    pub findings: Vec<SavedFinding>,
    #[serde(default)]
    lines: Vec<Line>,
    /// There may be millions, and they are not compared.
    #[serde(default, rename = "blocks")]
    _blocks: IgnoredAny,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub(super) struct SavedFinding {
    pub kind: String,
    pub message: String,
}

#[derive(Debug, Deserialize)]
struct Line {
    line: Option<u32>,
    source: Option<SourceLine>,
    warp_cycles: Option<u64>,
}

#[derive(Debug, Deserialize)]
struct SourceLine {
    text: String,
}

/// The launches of one kernel.
pub(super) struct Kernel<'a> {
    launches: u64,
    pub time_us: Option<f64>,
    pub longest: &'a Launch,
}

impl SavedRun {
    /// Reads the text of the report at `path`.
    pub fn parse(path: &Path, text: &str) -> job::Result<Self> {
        FORMAT.read_json(path, text)
    }

    /// What was run, on what, and whether it passed.
    pub(super) fn settings(&self) -> BTreeMap<String, Value> {
        let mut settings = BTreeMap::new();
        for key in [
            "version",
            "source",
            "compiler",
            "defines",
            "max_registers",
            "assembler",
            "passed",
            "parameters",
            "config",
        ] {
            self.rest.get(key).into_iter().for_each(|value| flatten(key.to_owned(), value, &mut settings));
        }
        settings
    }

    /// The kernels, in the order of their first launches.
    pub(super) fn kernels(&self) -> Vec<Kernel<'_>> {
        let (mut kernels, mut indices) = (Vec::new(), BTreeMap::new());
        for launch in &self.launches {
            let index = *indices.entry(launch.name()).or_insert(kernels.len());
            if index == kernels.len() {
                kernels.push(Kernel { launches: 0, time_us: None, longest: launch });
            }
            let kernel = &mut kernels[index];
            kernel.launches += 1;
            kernel.time_us =
                kernel.time_us.into_iter().chain(launch.number("time_us")).reduce(|sum, more| sum + more);
            if launch.number("cycles") > kernel.longest.number("cycles") {
                kernel.longest = launch;
            }
        }
        kernels
    }
}

impl Kernel<'_> {
    pub(super) fn figures(&self) -> BTreeMap<String, Value> {
        let mut figures = BTreeMap::from([("launches".to_owned(), self.launches.into())]);
        self.longest.rest.iter().for_each(|(key, value)| flatten(key.clone(), value, &mut figures));
        figures
    }
}

impl Launch {
    pub(super) fn name(&self) -> &str {
        self.source_name.as_ref().unwrap_or(&self.name)
    }

    fn number(&self, key: &str) -> Option<f64> {
        self.rest.get(key)?.as_f64()
    }

    /// The warp cycles of each line, if it was timed. A source line is known by its text, which an edit elsewhere
    /// does not change.
    pub(super) fn line_costs(&self) -> Option<BTreeMap<String, u64>> {
        let mut costs = BTreeMap::new();
        for line in &self.lines {
            let by_number = || format!("line {}", line.line.unwrap_or(0));
            let name = line.source.as_ref().map_or_else(by_number, |source| source.text.clone());
            let cost: &mut u64 = costs.entry(name).or_default();
            *cost = cost.saturating_add(line.warp_cycles?);
        }
        Some(costs)
    }
}

fn flatten(path: String, value: &Value, leaves: &mut BTreeMap<String, Value>) {
    match value {
        Value::Object(fields) => {
            fields.iter().for_each(|(key, value)| flatten(format!("{path}.{key}"), value, leaves))
        }
        leaf => leaves.extend([(path, leaf.clone())]),
    }
}
