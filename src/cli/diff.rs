//! `warpsim diff`.

use std::path::{Path, PathBuf};

use clap::Args;
use report::{Diff, SavedRun};

use super::{Verdict, print_with};
use crate::Result;
use crate::files::Files;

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
    Ok(SavedRun::parse(path, &Files::Disk.read(path)?.text)?)
}
