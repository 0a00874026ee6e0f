//! Classroom experiments, each of which is a data file.
//!
//! A lab asks for a prediction and then draws plots. A plot is a small sweep: one thing varies along x, each curve
//! fixes others, and y is a formula on the counters. Where y needs only a run's time, and a real H100 was measured
//! at that point, the same formula on the measured time gives the card's curve. A lab may also set bugs to [`hunt`].

mod file;
mod findings;
mod hunt;
mod show;

use std::collections::BTreeMap;
use std::path::Path;

use crate::files::{Files, built_in_names, folder_of, read_named};
use crate::sweep::{Axis, Choice, Point};
use crate::{Error, Result};
use file::{File, Pick, Plot};
pub(crate) use findings::Findings;

const MOST_POINTS: usize = 10_000;
const MOST_DEFINITIONS: usize = 1000;
const DEFAULT_CONFIG: &str = "h100";

/// The names of the built-in labs.
pub fn labs() -> impl Iterator<Item = &'static str> {
    built_in_names("labs")
}

/// A lab whose points have been worked out.
pub(crate) struct Lab {
    /// The file's name without its folder and extension.
    pub(crate) name: String,
    /// The file as it was written.
    pub(crate) text: String,
    path: String,
    files: Files,
    file: File,
    plots: Vec<Layout>,
    /// The simulations. Points that differ only in their formulas share one.
    pub(crate) runs: Vec<Point>,
    /// The index in `runs` of each set of choices.
    known: BTreeMap<Choices, usize>,
    /// The points that answer the prediction: a value, and what it is divided by.
    answer: Option<(Place, Option<Place>)>,
}

/// The value of each path.
type Choices = BTreeMap<String, String>;

/// A plot's points.
struct Layout {
    /// What is varied, as it was typed.
    steps: Vec<String>,
    /// For each curve, a point at each step.
    curves: Vec<Vec<Spot>>,
}

struct Spot {
    /// An index into the lab's runs.
    run: usize,
    /// Values that replace the lab's definitions.
    definitions: Vec<Choice>,
}

#[derive(Clone, Copy)]
struct Place {
    plot: usize,
    curve: usize,
    step: usize,
}

impl Lab {
    /// Reads a built-in lab or a file. `overrides` are `PATH=VALUE`, and yield only to what tells points apart.
    pub(crate) fn load(name: &Path, overrides: &[String]) -> Result<Self> {
        let (files, source) = read_named(name, "labs", Path::new(""), "built-in lab")?;
        let (path, file) = (Path::new(&source.name), File::parse(&source.name, &source.text)?);
        if file.definitions.len() > MOST_DEFINITIONS {
            return Err(Error::new(format!("{}: more than {MOST_DEFINITIONS} definitions", source.name)));
        }
        let folder = if files == Files::Disk { folder_of(path) } else { Path::new("") };
        let mut planner =
            Planner { file: &file, folder, overrides, known: BTreeMap::new(), runs: Vec::new(), points: 0 };
        let plots = file
            .plots
            .iter()
            .map(|plot| planner.lay_out(plot).map_err(|error| blame(error, &source.name, plot)));
        let plots = plots.collect::<Result<Vec<_>>>()?;
        let find = |pick| {
            find(&file, &plots, pick)
                .map_err(|error| error.at(format_args!("{}: the prediction", source.name)))
        };
        let answer = match &file.prediction {
            Some(prediction) => {
                Some((find(&prediction.of)?, prediction.over.as_ref().map(find).transpose()?))
            }
            None => None,
        };
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let Planner { runs, known, .. } = planner;
        Ok(Self {
            name,
            runs,
            known,
            text: source.text.clone(),
            path: source.name.clone(),
            files,
            file,
            plots,
            answer,
        })
    }

    pub(crate) fn title(&self) -> &str {
        &self.file.title
    }

    pub(crate) fn asks_for_prediction(&self) -> bool {
        self.answer.is_some()
    }

    /// Which simulation a run is, for a message.
    pub(crate) fn describe(&self, run: usize) -> String {
        let choices = self.known.iter().filter(|(_, index)| **index == run).flat_map(|(choices, _)| choices);
        choices.fold(format!("{}: at", self.path), |text, (path, value)| format!("{text} {path}={value}"))
    }
}

fn blame(error: Error, path: &str, plot: &Plot) -> Error {
    error.within(format_args!("{path}: plot `{}`", plot.title))
}

/// The point that a pick means, on the first curve of its name.
fn find(file: &File, layouts: &[Layout], (name, value): &Pick) -> job::Result<Place> {
    let on_plot = |(index, plot): (usize, &Plot)| {
        Some((index, plot.curves.iter().position(|curve| curve.name == *name)?))
    };
    let Some((plot, curve)) = file.plots.iter().enumerate().find_map(on_plot) else {
        let names = file.plots.iter().flat_map(|plot| &plot.curves).map(|curve| curve.name.as_str());
        return Err(job::Error::new(format!("`{name}` is not a curve; {}", job::suggestion(name, names))));
    };
    let steps = &layouts[plot].steps;
    let absent =
        || job::Error::new(format!("`{name}` has no point at `{value}`, only at {}", steps.join(", ")));
    Ok(Place { plot, curve, step: steps.iter().position(|step| step == value).ok_or_else(absent)? })
}

/// Turns plots into simulations.
struct Planner<'a> {
    file: &'a File,
    folder: &'a Path,
    overrides: &'a [String],
    /// The index in `runs` of each set of choices.
    known: BTreeMap<Choices, usize>,
    runs: Vec<Point>,
    points: usize,
}

impl Planner<'_> {
    fn lay_out(&mut self, plot: &Plot) -> Result<Layout> {
        let axis = Axis::parse(&plot.vary)?;
        self.points = self.points.saturating_add(axis.steps().len().saturating_mul(plot.curves.len()));
        if plot.curves.is_empty() || self.points > MOST_POINTS {
            return Err(Error::new(format!("a plot needs a curve, and a lab may have {MOST_POINTS} points")));
        }
        let mut common = parse_choices(&plot.set, self.folder)?;
        common.extend(parse_choices(self.overrides, Path::new(""))?);
        let mut curves = Vec::new();
        for curve in &plot.curves {
            let (own, folder) = (parse_choices(&curve.set, self.folder)?, self.folder);
            let varied = |step| axis.choices(step).map(move |choice| anchored(choice, folder));
            let all = |step| common.iter().chain(&own).cloned().chain(varied(step));
            curves.push((0..axis.steps().len()).map(|step| self.spot(all(step))).collect::<Result<_>>()?);
        }
        Ok(Layout { steps: axis.steps().iter().map(|values| values[0].clone()).collect(), curves })
    }

    /// Of several choices for one path, the last holds.
    fn spot(&mut self, choices: impl Iterator<Item = Choice>) -> Result<Spot> {
        let mut values: Choices = choices.map(|choice| (choice.path, choice.value)).collect();
        let redefine = |(name, _): &(String, String)| Some(Choice::new(name, values.remove(name)?));
        let definitions = self.file.definitions.iter().filter_map(redefine).collect();
        let key = values.clone();
        if let Some(&run) = self.known.get(&key) {
            return Ok(Spot { run, definitions });
        }
        let missing = || Error::new("nothing says what to run: put workload=NAME in `set` or `vary`");
        let workload = values.remove("workload").ok_or_else(missing)?;
        let config = values.remove("config").unwrap_or_else(|| DEFAULT_CONFIG.to_owned());
        let rest: Vec<_> = values.into_iter().map(|(path, value)| Choice::new(path, value)).collect();
        self.runs.push(Point::workload(workload, config, &rest)?);
        self.known.insert(key, self.runs.len() - 1);
        Ok(Spot { run: self.runs.len() - 1, definitions })
    }
}

fn parse_choices(settings: &[String], folder: &Path) -> Result<Vec<Choice>> {
    let choice = |text: &String| match text.split_once('=') {
        Some((path, value)) => Ok(anchored(Choice::new(path.trim(), value.trim()), folder)),
        None => Err(Error::new(format!("expected PATH=VALUE, such as sm_count=66, but found `{text}`"))),
    };
    settings.iter().map(choice).collect()
}

/// A file that a lab names is relative to the lab.
fn anchored(choice: Choice, folder: &Path) -> Choice {
    let is_file = ["workload", "config", "source"].contains(&&*choice.path)
        && Path::new(&choice.value).extension().is_some();
    if is_file { Choice::new(choice.path, folder.join(choice.value).display()) } else { choice }
}
