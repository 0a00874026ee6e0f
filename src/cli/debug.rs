//! `warpsim debug`.

use std::io::{self, BufRead, IsTerminal};
use std::path::PathBuf;

use assembler::{Pass, Passes};
use clap::Args;
use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::history::DefaultHistory;
use rustyline::{Context, Editor};
use sim_core::check::Checks;

use super::flags::{EngineFlags, GpuFlags, JobFlags};
use super::{Verdict, print_with, tell, warn};
use crate::debugger::{Debugger, PROMPT, UNOPTIMISED, completions, repeats};
use crate::files::{Files, has_extension};
use crate::interrupt::{catch_interrupt, take_interrupt};
use crate::{Error, Options, Result, Simulation};

/// Step through a kernel, forwards and backwards, with gdb's commands
#[derive(Args)]
pub(super) struct DebugCommand {
    #[command(flatten)]
    job: JobFlags,
    /// Take commands from a file first
    #[arg(
        short = 'x',
        long = "commands",
        visible_alias = "command",
        value_name = "FILE",
        help_heading = "The debugger"
    )]
    files: Vec<PathBuf>,
    /// Carry out a command, after those of any file
    #[arg(short = 'e', long = "ex", value_name = "COMMAND", help_heading = "The debugger")]
    commands: Vec<String>,
    /// Leave after those, and read no more commands
    #[arg(long, help_heading = "The debugger")]
    batch: bool,
    /// Debug the code that `run` times, in which lines are mixed and some registers are gone
    #[arg(long, alias = "optimized", help_heading = "The debugger")]
    optimised: bool,
    #[command(flatten)]
    gpu: GpuFlags,
    #[command(flatten)]
    engine: EngineFlags,
}

impl DebugCommand {
    pub(super) fn execute(self) -> Result<Verdict> {
        let ((config, plan), options) =
            (self.job.plan_on(&self.gpu)?, self.engine.options(self.job.compiler));
        let scripts = self.files.iter().map(|file| Files::Disk.read(file)).collect::<Result<Vec<_>>>()?;
        let passes = match (self.optimised, options.checks.contains(Checks::UNINIT)) {
            (true, _) => Passes::ALL,
            (false, true) => UNOPTIMISED.with(Pass::DeadCode).marking_unset(),
            (false, false) => UNOPTIMISED,
        };
        let simulation = Simulation::new(&plan, config, Options { passes, ..options })?;
        simulation.warnings().for_each(warn);
        let mut debugger = Debugger::new(&simulation, !has_extension(&self.job.input, "ptx"))?;
        catch_interrupt();

        let mut refused = 0;
        for script in &scripts {
            refused += script_lines(
                &mut debugger,
                &script.name,
                script.text.lines().map(|line| Ok(line.to_owned())),
            )?;
        }
        refused += script_lines(&mut debugger, "--ex", self.commands.into_iter().map(Ok))?;
        if !self.batch && io::stdin().is_terminal() {
            converse(&mut debugger)?;
        } else if !self.batch {
            let lines = io::stdin().lock().split(b'\n');
            script_lines(
                &mut debugger,
                "stdin",
                lines.map(|line| Ok(String::from_utf8_lossy(&line?).into_owned())),
            )?;
        }
        take_interrupt();
        match (debugger.has_seen_fault, self.batch && refused > 0) {
            (true, _) => Ok(Verdict::KernelAtFault),
            (false, true) => Err(Error::new(format!("{refused} of the commands could not be carried out"))),
            (false, false) => Ok(Verdict::Done),
        }
    }
}

/// Shows each command after a prompt, so that the output reads like a session. Counts those that are refused.
fn script_lines(
    debugger: &mut Debugger<'_>,
    name: &str,
    mut lines: impl Iterator<Item = io::Result<String>>,
) -> Result<usize> {
    let mut refused = 0;
    for number in 1.. {
        let Some(line) = (!debugger.has_quit).then(|| lines.next()).flatten() else { break };
        let line = line.map_err(|error| Error::new(format!("cannot read {name}: {error}")))?;
        let line = line.trim_start_matches('\u{feff}').trim();
        if !line.is_empty() && !line.starts_with('#') {
            print_with(|out| writeln!(out, "{PROMPT}{}", line.replace(char::is_control, " ")))?;
            let outcome = debugger.execute(line).map_err(|error| error.at(format_args!("{name}:{number}")));
            refused += usize::from(outcome.is_err());
            answer(outcome)?;
        }
    }
    Ok(refused)
}

fn converse(debugger: &mut Debugger<'_>) -> Result<()> {
    let failed = |error: ReadlineError| Error::new(format!("cannot read from the terminal: {error}"));
    let mut editor = Editor::<Words, DefaultHistory>::new().map_err(failed)?;
    editor.set_helper(Some(Words));
    answer(Ok(
        "Try `list`, `break LINE`, `run`, `step`, `print %r1` and `back`; `help` has the rest.\n".to_owned()
    ))?;
    let mut last = String::new();
    while !debugger.has_quit {
        match editor.readline(PROMPT) {
            Ok(line) if line.trim().is_empty() && !repeats(&last) => continue,
            Ok(line) if line.trim().is_empty() => {}
            Ok(line) => {
                editor.add_history_entry(&line).map_err(failed)?;
                last = line;
            }
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Io(error)) if error.kind() == io::ErrorKind::InvalidData => continue,
            Err(ReadlineError::Eof) => break,
            Err(error) => return Err(failed(error)),
        }
        answer(debugger.execute(&last))?;
    }
    Ok(())
}

/// A command that is refused gets its message, and the session goes on.
fn answer(outcome: Result<String>) -> Result<()> {
    match outcome {
        Ok(text) => print_with(|out| out.write_all(text.as_bytes())),
        Err(error) => {
            tell(format_args!("error: {error}"));
            Ok(())
        }
    }
}

/// Completes commands at Tab.
struct Words;

impl Completer for Words {
    type Candidate = String;

    fn complete(&self, line: &str, end: usize, _: &Context<'_>) -> rustyline::Result<(usize, Vec<String>)> {
        Ok(completions(&line[..end]))
    }
}

impl rustyline::hint::Hinter for Words {
    type Hint = String;
}
impl rustyline::highlight::Highlighter for Words {}
impl rustyline::validate::Validator for Words {}
impl rustyline::Helper for Words {}
