//! A sweep's outcomes laid on its grid, and compared with a baseline.
//!
//! A baseline fixes some axes at one step each. A point's speed-up is against the point that has those steps and is
//! otherwise the same. Geometric means run over the axes that are left free, such as the workloads.

use std::collections::BTreeMap;

use report::ELAPSED;

use super::{Choice, Grid, Outcome};
use crate::{Error, Result};

/// The name under which a point's speed-up is among its figures.
pub(crate) const SPEEDUP: &str = "speedup";

/// The step at which each axis is fixed, if it is.
#[derive(Debug)]
pub(crate) struct Baseline(Vec<Option<usize>>);

impl Baseline {
    /// Reads a list of `PATH=VALUE`. An empty one fixes every axis but the first at its first step.
    pub(crate) fn new(grid: &Grid, given: &[String]) -> Result<Self> {
        let by_default = |axis| (given.is_empty() && axis > 0 && grid.changes(axis)).then_some(0);
        let mut fixed: Vec<_> = (0..grid.axes().len()).map(by_default).collect();
        for text in given {
            let (axis, step) =
                locate(grid, text).map_err(|why| Error::new(format!("--baseline {text}: {why}")))?;
            if fixed[axis].replace(step).is_some_and(|earlier| earlier != step) {
                return Err(Error::new(format!("--baseline {text} contradicts an earlier one")));
            }
        }
        Ok(Self(fixed))
    }
}

/// The axis and the step that `PATH=VALUE` names.
fn locate(grid: &Grid, text: &str) -> std::result::Result<(usize, usize), String> {
    let (path, value) = text.split_once('=').ok_or("expected PATH=VALUE, such as config=h100")?;
    let (path, value) = (path.trim(), value.trim());
    for (index, axis) in grid.axes().iter().enumerate() {
        let Some(column) = axis.paths().iter().position(|known| known == path) else { continue };
        let values = || axis.steps().iter().map(|step| step[column].as_str());
        let absent = || format!("no point has that value; {}", job::suggestion(value, values()));
        return Ok((index, values().position(|known| known == value).ok_or_else(absent)?));
    }
    Err(format!("`{path}` is not varied; {}", job::suggestion(path, grid.paths())))
}

/// The geometric mean of some points' speed-ups.
#[derive(Debug)]
pub(super) struct Mean {
    /// What those points have in common.
    pub(super) choices: Vec<Choice>,
    /// Absent unless every one has a speed-up, since a mean of fewer could not be compared with the others.
    pub(super) speedup: Option<f64>,
    pub(super) points: usize,
}

/// A finished sweep.
#[derive(Debug)]
pub(crate) struct Study<'a> {
    pub(super) grid: &'a Grid,
    pub(super) outcomes: Vec<Outcome>,
    /// The figures that were asked for.
    pub(super) metrics: &'a [String],
    baseline: Baseline,
}

impl<'a> Study<'a> {
    pub(crate) fn new(
        grid: &'a Grid,
        outcomes: Vec<Outcome>,
        baseline: Baseline,
        metrics: &'a [String],
    ) -> Self {
        let mut study = Self { grid, outcomes, metrics, baseline };
        for point in 0..grid.points() {
            if let (Some(speedup), Ok(figures)) = (study.speedup(point), &mut study.outcomes[point]) {
                figures.insert(SPEEDUP.to_owned(), speedup);
            }
        }
        study
    }

    /// By time rather than cycles, since clocks may differ; and for a program by all its time.
    fn speedup(&self, point: usize) -> Option<f64> {
        self.baseline.0.iter().find_map(|&fixed| fixed)?;
        let steps = self.grid.steps(point).into_iter().zip(&self.baseline.0);
        let base = self.grid.point(steps.map(|(own, fixed)| fixed.unwrap_or(own)));
        let time = |point| self.figure(point, ELAPSED).or_else(|| self.figure(point, "time_us"));
        Some(time(base)? / time(point)?)
    }

    pub(super) fn figure(&self, point: usize, name: &str) -> Option<f64> {
        self.outcomes[point].as_ref().ok()?.get(name).copied()
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.outcomes.iter().flatten().any(|figures| figures.contains_key(name))
    }

    /// The figures that were asked for, and that no point has.
    pub(crate) fn absent_metrics(&self) -> impl Iterator<Item = &String> {
        self.metrics.iter().filter(|name| !self.has(name))
    }

    /// The names of the figures to show.
    pub(super) fn columns(&self) -> Vec<&str> {
        let mut columns = vec!["cycles", "time_us"];
        columns.extend([ELAPSED, SPEEDUP].into_iter().filter(|name| self.has(name)));
        let untimed = (!self.has("cycles") && self.has("warp_instructions")).then_some("warp_instructions");
        for name in untimed.into_iter().chain(self.metrics.iter().map(String::as_str)) {
            if !columns.contains(&name) {
                columns.push(name);
            }
        }
        columns
    }

    /// What the baseline fixes.
    pub(super) fn baseline(&self) -> Vec<Choice> {
        self.fixed_choices(&self.baseline.0.iter().copied().flatten().collect::<Vec<_>>())
    }

    fn fixed_choices(&self, steps: &[usize]) -> Vec<Choice> {
        let axes = self.grid.axes().iter().zip(&self.baseline.0).filter(|(_, fixed)| fixed.is_some());
        axes.zip(steps).flat_map(|((axis, _), &step)| axis.choices(step)).collect()
    }

    /// The paths that change but are not fixed by the baseline.
    pub(super) fn free_paths(&self) -> Vec<&str> {
        let axes = self.grid.axes().iter().enumerate();
        let free = axes.filter(|&(axis, _)| self.baseline.0[axis].is_none() && self.grid.changes(axis));
        free.flat_map(|(_, axis)| axis.paths()).map(String::as_str).collect()
    }

    /// A mean for each alternative to the baseline or, if no axis is free, one of all the alternatives.
    pub(super) fn means(&self) -> Vec<Mean> {
        let base: Vec<_> = self.baseline.0.iter().copied().flatten().collect();
        let by_alternative = !self.free_paths().is_empty();
        let mut groups: BTreeMap<Vec<usize>, Vec<Option<f64>>> = BTreeMap::new();
        for point in (0..self.grid.points()).take(if self.has(SPEEDUP) { usize::MAX } else { 0 }) {
            let steps = self.grid.steps(point).into_iter().zip(&self.baseline.0);
            let steps: Vec<_> = steps.filter_map(|(own, fixed)| fixed.and(Some(own))).collect();
            if steps != base {
                let group = if by_alternative { steps } else { Vec::new() };
                groups.entry(group).or_default().push(self.figure(point, SPEEDUP));
            }
        }
        let mean = |(steps, speedups): (Vec<usize>, Vec<Option<f64>>)| {
            let logarithms: Option<f64> = speedups.iter().map(|speedup| speedup.map(f64::ln)).sum();
            let speedup = logarithms.map(|sum| (sum / speedups.len() as f64).exp());
            Mean { choices: self.fixed_choices(&steps), speedup, points: speedups.len() }
        };
        groups.into_iter().map(mean).collect()
    }
}
