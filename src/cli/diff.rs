//! `warpsim diff`.

use std::path::{Path, PathBuf};

use clap::Args;
use report::{Diff, SavedRun};

use super::{Verdict, print_with};
use crate::files::Files;
use crate::{Error, Result};

/// Show what changed between two runs that `run --json` reported
#[derive(Args)]
pub(super) struct DiffCommand {
    /// The first run's report
    #[arg(value_name = "A.json")]
    before: PathBuf,
    /// The second run's
    #[arg(value_name = "B.json")]
    after: PathBuf,
    /// List every change, however small
    #[arg(long)]
    all: bool,
    /// Print every change as JSON
    #[arg(long)]
    json: bool,
}

impl DiffCommand {
    pub(super) fn execute(self) -> Result<Verdict> {
        let diff = Diff::new(&read(&self.before)?, &read(&self.after)?);
        print_with(|out| match self.json {
            true => writeln!(out, "{}", serde_json::to_string(&diff)?),
            false => write!(out, "{}", diff.text(self.all)),
        })?;
        Ok(Verdict::Done)
    }
}

fn read(path: &Path) -> Result<SavedRun> {
    let source = Files::Disk.read(path)?;
    SavedRun::parse(source.text.trim_start_matches('\u{feff}')).map_err(|error| {
        let place = if error.line() > 0 { format!("{}:{}", source.name, error.line()) } else { source.name };
        Error::new(format!("{place}: not a report from `warpsim run --json`, in UTF-8: {error}"))
    })
}
