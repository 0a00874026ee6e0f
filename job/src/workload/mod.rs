//! Workload files: a job in RON, with parameters left open.

mod resolve;
mod syntax;

use std::path::{Path, PathBuf};

use crate::{Job, Parameters, Result};
use resolve::Resolver;
use syntax::Document;

/// A workload file that has been read.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Workload {
    /// What it computes or shows, in a sentence.
    pub description: String,
    /// The hardware effect that it shows, such as `coalescing`.
    pub effect: Option<String>,
    /// The workload that does the same work without the effect.
    pub baseline: Option<String>,
    /// Settings of the parameters that show the effect. The first is the baseline of the others.
    pub series: Vec<Parameters>,
    /// Whether it played no part in tuning the model, so that its error is a fair test.
    pub held_out: bool,
    /// The parameters' default values.
    pub parameters: Parameters,
    path: PathBuf,
    text: String,
}

impl Workload {
    /// The largest workload file.
    pub const MOST_BYTES: usize = 1 << 20;

    /// Reads the text of the file at `path`, which names it in messages and is where its relative paths start.
    pub fn parse(path: &Path, text: &str) -> Result<Self> {
        let text = text.trim_start_matches('\u{feff}');
        let document = Document::new(path, text)?;
        let file = document.parse()?;
        let parameters = Resolver::parameters(&document, &file, &Parameters::new())?;
        for point in &file.series {
            Resolver::parameters(&document, &file, point).map_err(|error| error.at("in `series`"))?;
        }
        Ok(Self {
            description: file.description,
            effect: file.effect,
            baseline: file.baseline,
            series: file.series,
            held_out: file.held_out,
            parameters,
            path: path.to_owned(),
            text: text.to_owned(),
        })
    }

    /// The job with these parameters changed.
    pub fn job(&self, overrides: &Parameters) -> Result<Job> {
        let document = Document::new(&self.path, &self.text)?;
        Resolver::job(&document, &document.parse()?, overrides)
    }
}
