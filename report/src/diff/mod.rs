//! What changed between two runs, from their JSON reports.

mod saved;
mod text;

use std::collections::{BTreeMap, BTreeSet};

use job::{Format, Stamp};
use serde::Serialize;
use serde_json::Value;

pub use saved::SavedRun;
use saved::{Kernel, SavedFinding};

const FORMAT: Format = Format { noun: "diff", version: 1 };

/// What changed from one run to another. It serialises as `warpsim diff --json`.
#[derive(Debug, Serialize)]
pub struct Diff {
    #[serde(flatten)]
    stamp: Stamp,
    /// The settings, parameters and other facts about the runs that differ, by dotted path.
    settings: BTreeMap<String, Change<Value>>,
    cycles: Change<u64>,
    time_us: Change<f64>,
    kernels: Vec<KernelDiff>,
}

/// A value in each run. A run may lack it.
#[derive(Clone, Copy, Debug, Serialize)]
struct Change<T> {
    before: Option<T>,
    after: Option<T>,
}

#[derive(Debug, Serialize)]
struct KernelDiff {
    name: Change<String>,
    /// Over all its launches. The rest is of its longest.
    time_us: Change<f64>,
    /// What differs, by its dotted path in a launch's JSON.
    figures: BTreeMap<String, Change<Value>>,
    /// The warp cycles of each line whose cost differs, by its text.
    lines: BTreeMap<String, Change<u64>>,
    findings_gone: Vec<SavedFinding>,
    findings_new: Vec<SavedFinding>,
}

impl Diff {
    /// Compares two runs. Kernels are paired by name, and those left over in order.
    pub fn new(before: &SavedRun, after: &SavedRun) -> Self {
        Self {
            stamp: FORMAT.stamp(),
            settings: changes(&before.settings(), &after.settings()),
            cycles: Change { before: before.cycles, after: after.cycles },
            time_us: Change { before: before.time_us, after: after.time_us },
            kernels: pairs(before.kernels(), after.kernels()).iter().map(KernelDiff::new).collect(),
        }
    }
}

impl KernelDiff {
    fn new(pair: &Change<Kernel<'_>>) -> Self {
        let findings = pair.map(|kernel| Some(&kernel.longest.findings[..]));
        let only_in = |these: Option<&[SavedFinding]>, those: Option<&[SavedFinding]>| {
            let is_shared = |finding: &SavedFinding| {
                those.is_none_or(|those| those.iter().any(|other| other.kind == finding.kind))
            };
            these.unwrap_or_default().iter().filter(|finding| !is_shared(finding)).cloned().collect()
        };
        Self {
            name: pair.map(|kernel| Some(kernel.longest.name().to_owned())),
            time_us: pair.map(|kernel| kernel.time_us),
            figures: pair.map(|kernel| Some(kernel.figures())).entries(),
            lines: pair.map(|kernel| kernel.longest.line_costs()).entries(),
            findings_gone: only_in(findings.before, findings.after),
            findings_new: only_in(findings.after, findings.before),
        }
    }
}

impl<T> Change<T> {
    fn map<'a, U>(&'a self, part: impl Fn(&'a T) -> Option<U>) -> Change<U> {
        Change { before: self.before.as_ref().and_then(&part), after: self.after.as_ref().and_then(&part) }
    }
}

impl<T: Clone + PartialEq> Change<BTreeMap<String, T>> {
    /// The entries that differ, if both runs have the map.
    fn entries(self) -> BTreeMap<String, Change<T>> {
        self.before.zip(self.after).map(|(before, after)| changes(&before, &after)).unwrap_or_default()
    }
}

fn changes<T: Clone + PartialEq>(
    before: &BTreeMap<String, T>,
    after: &BTreeMap<String, T>,
) -> BTreeMap<String, Change<T>> {
    let differing = before.keys().chain(after.keys()).filter(|key| before.get(*key) != after.get(*key));
    differing
        .map(|key| (key.clone(), Change { before: before.get(key).cloned(), after: after.get(key).cloned() }))
        .collect()
}

fn pairs<'a>(before: Vec<Kernel<'a>>, after: Vec<Kernel<'a>>) -> Vec<Change<Kernel<'a>>> {
    let names: BTreeSet<_> = before.iter().map(|kernel| kernel.longest.name()).collect();
    let (namesakes, others): (Vec<_>, Vec<_>) =
        after.into_iter().partition(|kernel| names.contains(kernel.longest.name()));
    let mut namesakes: BTreeMap<_, _> =
        namesakes.into_iter().map(|kernel| (kernel.longest.name(), kernel)).collect();
    let mut others = others.into_iter();
    let partner = |kernel: Kernel<'a>| Change {
        after: namesakes.remove(kernel.longest.name()).or_else(|| others.next()),
        before: Some(kernel),
    };
    let mut pairs: Vec<_> = before.into_iter().map(partner).collect();
    pairs.extend(others.map(|kernel| Change { before: None, after: Some(kernel) }));
    pairs
}
