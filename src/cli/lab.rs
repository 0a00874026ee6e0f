//! `warpsim lab`.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use clap::Args;
use job::Outputs;

use super::flags::ThreadFlags;
use super::progress;
use super::{Verdict, deliver, tell, write_copies};
use crate::files::folder_of;
use crate::lab::{Findings, Lab, labs};
use crate::sweep::{Failure, Sweep};
use crate::{Error, Result};

const EXAMPLES: &str = "\
Examples:
  warpsim lab
  warpsim lab coalescing
  warpsim lab coalescing --predict 8 --config rtx4090 --save handout
  warpsim lab coalescing --out mine.ron";

/// List the classroom experiments, or run one
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct LabCommand {
    /// A built-in lab's name, or a lab's file (.ron)
    #[arg(value_name = "NAME|FILE", group = "which")]
    name: Option<PathBuf>,
    /// Run every built-in lab, and ask for no predictions
    #[arg(long, group = "which", conflicts_with = "predict")]
    all: bool,
    /// Your answer to the lab's question [default: asked for, in a terminal]
    #[arg(long, value_name = "NUMBER", requires = "name", allow_negative_numbers = true)]
    predict: Option<f64>,
    /// Write a handout to DIR/NAME.md, and its plots to DIR/NAME-1.svg and so on
    #[arg(long, value_name = "DIR", requires = "which")]
    save: Option<PathBuf>,
    /// Copy the lab's file, with any that it needs, to change them, and run nothing
    #[arg(long, value_name = "FILE", requires = "name", conflicts_with_all = ["save", "predict", "config", "overrides"])]
    out: Option<PathBuf>,
    /// Run on this preset or config.ron, where the lab does not compare GPUs
    #[arg(long, value_name = "NAME|FILE", requires = "which")]
    config: Option<String>,
    /// Change a setting, a parameter or one of the lab's definitions in every plot
    #[arg(long = "set", value_name = "PATH=VALUE", requires = "which")]
    overrides: Vec<String>,
    #[command(flatten)]
    threads: ThreadFlags,
}

impl LabCommand {
    pub(super) fn execute(mut self) -> Result<Verdict> {
        self.overrides.extend(self.config.iter().map(|config| format!("config={config}")));
        match (&self.name, &self.out) {
            (Some(name), Some(file)) => copy(name, file),
            (Some(name), None) => self.run(name),
            _ if self.all => {
                let mut verdicts = labs().map(|name| self.run(name.as_ref()));
                verdicts.find(|verdict| !matches!(verdict, Ok(Verdict::Done))).unwrap_or(Ok(Verdict::Done))
            }
            _ => deliver(&list()?, None),
        }
    }

    fn run(&self, name: &Path) -> Result<Verdict> {
        let lab = Lab::load(name, &self.overrides)?;
        self.save.iter().try_for_each(|folder| Outputs::check_folder(folder))?;
        deliver(&lab.opening(), None)?;
        let prediction =
            self.predict.or_else(|| (!self.all && lab.asks_for_prediction()).then(ask).flatten());
        let hunts = lab.hunt()?;
        for [puzzle, solution] in hunts.iter().map(|hunted| hunted.text()) {
            deliver(&puzzle, None)?;
            if !self.all && has_reader() {
                tell("Press Enter to see the bug.");
                io::stdin().lines().next();
            }
            deliver(&solution, None)?;
        }

        let sweep = Sweep { threads: self.threads.count(), store: None };
        let bar = progress::bar(lab.runs.len() as u64, "runs, {eta} left");
        let outcomes = sweep.run_watched(lab.runs.len(), |run| Ok(lab.runs[run].clone()), |_, _| bar.inc(1));
        drop(bar);
        let mut figures = Vec::new();
        for (run, outcome) in outcomes.into_iter().enumerate() {
            match outcome {
                Ok(found) => figures.push(found),
                Err(Failure::Kernel(message)) => {
                    tell(format_args!("error: {}: {message}", lab.describe(run)));
                    return Ok(Verdict::KernelAtFault);
                }
                Err(refusal) => return Err(Error::new(format!("{}: {refusal}", lab.describe(run)))),
            }
        }

        let findings = Findings::new(&lab, figures)?;
        deliver(&findings.text(prediction), None)?;
        if let Some(folder) = &self.save {
            let flags: String = self.overrides.iter().map(|text| format!(" --set {text}")).collect();
            save(findings.handout(&format!("warpsim lab {}{flags}", name.display()), &hunts)?, folder)?;
        }
        Ok(Verdict::Done)
    }
}

fn list() -> Result<String> {
    let width = labs().map(str::len).max().unwrap_or(0);
    labs().map(|name| Ok(format!("{name:width$}  {}\n", Lab::load(name.as_ref(), &[])?.title()))).collect()
}

fn has_reader() -> bool {
    io::stdin().is_terminal() && io::stdout().is_terminal()
}

/// Asks until it gets a number or an empty line, if there is anyone to ask.
fn ask() -> Option<f64> {
    while has_reader() {
        tell("Type a number, or just press Enter:");
        let line = io::stdin().lines().next()?.ok()?;
        let answer = line.trim().trim_end_matches(['x', '%']);
        if answer.is_empty() || answer.parse::<f64>().is_ok() {
            return answer.parse().ok();
        }
    }
    None
}

fn copy(name: &Path, file: &Path) -> Result<Verdict> {
    let lab = Lab::load(name, &[])?;
    let companions = lab.companions()?.into_iter().map(|(name, text)| (folder_of(file).join(name), text));
    write_copies(&companions.chain([(file.to_owned(), lab.text.clone())]).collect::<Vec<_>>())
}

fn save(files: Vec<(String, String)>, folder: &Path) -> Result<()> {
    Outputs::create_folder(folder)?;
    let mut outputs = Outputs::default();
    files.iter().try_for_each(|(name, text)| outputs.write(&folder.join(name), text))?;
    Ok(outputs.commit()?)
}
