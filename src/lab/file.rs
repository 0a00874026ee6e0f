//! The shape of a lab's file.

use job::{Format, Versioned};
use serde::Deserialize;

use crate::{Error, Result};

const FORMAT: Format = Format { noun: "lab", version: 1 };
const MOST_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, Deserialize)]
#[serde(rename = "Lab", deny_unknown_fields)]
pub(super) struct File {
    version: Option<u32>,
    pub(super) title: String,
    #[serde(default)]
    pub(super) introduction: String,
    pub(super) prediction: Option<Prediction>,
    /// Names for formulas, each of which may use those before it.
    #[serde(default)]
    pub(super) definitions: Vec<(String, String)>,
    #[serde(default)]
    pub(super) plots: Vec<Plot>,
    /// What the hunts' workloads need beside them. The handout shows the CUDA source among these.
    #[serde(default)]
    pub(super) files: Vec<String>,
    #[serde(default)]
    pub(super) hunts: Vec<Hunt>,
    #[serde(default)]
    pub(super) explanation: String,
    /// Questions, each with a command that helps to answer it.
    #[serde(default)]
    pub(super) exercises: Vec<(String, String)>,
}

/// A question whose answer is a point of a plot, or the ratio of two, so that it follows the simulation.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Prediction {
    pub(super) question: String,
    pub(super) of: Pick,
    pub(super) over: Option<Pick>,
}

/// A kernel with a bug to find.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Hunt {
    pub(super) title: String,
    pub(super) workload: String,
    pub(super) story: String,
    /// The debugger's commands that show the bug. With none, `--check all` does.
    #[serde(default)]
    pub(super) session: Vec<String>,
    pub(super) answer: String,
}

/// A curve's name, and one of the values that its plot varies.
pub(super) type Pick = (String, String);

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Plot {
    pub(super) title: String,
    #[serde(default)]
    pub(super) set: Vec<String>,
    pub(super) vary: String,
    pub(super) x: PlotAxis,
    pub(super) y: PlotAxis,
    pub(super) curves: Vec<Curve>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename = "Axis", deny_unknown_fields)]
pub(super) struct PlotAxis {
    pub(super) label: String,
    #[serde(default)]
    pub(super) scale: Scale,
    pub(super) formula: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub(super) enum Scale {
    #[default]
    Linear,
    Log,
    Log2,
    /// A bar for each value.
    Bars,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Curve {
    pub(super) name: String,
    #[serde(default)]
    pub(super) set: Vec<String>,
    /// In place of the plot's.
    pub(super) formula: Option<String>,
    /// Whether it is a line to compare the data with, such as a roof.
    #[serde(default)]
    pub(super) guide: bool,
}

impl Versioned for File {
    fn version(&self) -> Option<u32> {
        self.version
    }
}

impl File {
    pub(super) fn parse(name: &str, text: &str) -> Result<Self> {
        if text.len() > MOST_BYTES {
            return Err(Error::new(format!("{name}: larger than the limit of 1 MiB for a lab")));
        }
        let file: Self = FORMAT.read_ron(name.as_ref(), text)?;
        if file.plots.is_empty() && file.hunts.is_empty() {
            return Err(Error::new(format!("{name}: a lab needs `plots` or `hunts`")));
        }
        Ok(file)
    }
}
