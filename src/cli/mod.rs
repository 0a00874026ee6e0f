//! The command line, for a program that wants it with policies of its own.

// A file for each command, and `flags` for what they share.

mod asm;
mod compare;
mod completions;
mod config;
mod debug;
mod diff;
mod exec;
mod explain;
mod flags;
mod lab;
mod measure;
mod occupancy;
mod progress;
mod run;
mod sweep;
mod validate;
mod workloads;

use std::fmt::Display;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use job::Outputs;

use crate::files::folder_of;
use crate::policy::Policies;
use crate::{Error, ErrorKind, Report, Result};

const EXAMPLES: &str = "\
Examples:
  warpsim run vector-add
  warpsim run coalescing --param stride=2 --set sm_count=66
  warpsim run add.ptx --grid 4 --block 256 --arg @a.npy --arg 'f32[1024]' --arg i32:1024 --save out
  warpsim exec homework.cu -- 1024

Exit codes: 0 done, 1 the kernel is at fault, 2 the input is, 130 Ctrl-C.";

/// A fast, cycle-level GPU simulator that runs PTX and explains what it sees
#[derive(Parser)]
#[command(name = "warpsim", version, after_help = EXAMPLES)]
enum Command {
    Run(Box<run::Run>),
    Exec(Box<exec::Exec>),
    Explain(Box<explain::Explain>),
    Debug(Box<debug::DebugCommand>),
    Sweep(Box<sweep::Sweep>),
    Occupancy(Box<occupancy::Occupancy>),
    Asm(Box<asm::Asm>),
    Diff(diff::DiffCommand),
    Measure(Box<measure::Measure>),
    Compare(Box<compare::Compare>),
    Validate(Box<validate::Validate>),
    Lab(lab::LabCommand),
    Config(config::Config),
    Workloads(workloads::Workloads),
    Completions(completions::Completions),
}

/// How a command ended that accepted its input.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Verdict {
    Done,
    KernelAtFault,
    /// With a program's own exit code.
    Exit(i32),
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    exit_code(execute())
}

/// Likewise, with policies of your own for configs to name. Nothing else of warpsim may have been used before.
pub fn main_with(policies: Policies) -> ExitCode {
    exit_code(crate::policy::install(policies).and_then(|()| execute()))
}

/// Every command with its flags.
#[doc(hidden)]
pub fn command() -> clap::Command {
    Command::command()
}

fn execute() -> Result<Verdict> {
    match Command::parse_from(exec::with_nvcc_words_marked(std::env::args_os().collect())) {
        Command::Run(command) => command.execute(),
        Command::Exec(command) => command.execute(),
        Command::Explain(command) => command.execute(),
        Command::Debug(command) => command.execute(),
        Command::Sweep(command) => command.execute(),
        Command::Occupancy(command) => command.execute(),
        Command::Asm(command) => command.execute(),
        Command::Diff(command) => command.execute(),
        Command::Measure(command) => command.execute(),
        Command::Compare(command) => command.execute(),
        Command::Validate(command) => command.execute(),
        Command::Lab(command) => command.execute(),
        Command::Config(command) => command.execute(),
        Command::Workloads(command) => command.execute(),
        Command::Completions(command) => command.execute(),
    }
}

fn exit_code(verdict: Result<Verdict>) -> ExitCode {
    match verdict {
        // As a shell reports a command that Ctrl-C has ended.
        Ok(Verdict::KernelAtFault) if crate::is_interrupted() => ExitCode::from(130),
        Ok(Verdict::Done) => ExitCode::SUCCESS,
        Ok(Verdict::KernelAtFault) => ExitCode::from(1),
        Ok(Verdict::Exit(code)) => ExitCode::from(code as u8),
        Err(error) => {
            tell(format_args!("error: {error}"));
            let code = if error.kind() == ErrorKind::Kernel { 1 } else { 2 };
            ExitCode::from(if crate::is_interrupted() { 130 } else { code })
        }
    }
}

/// Writes a message to stderr. If that fails there is nobody left to tell.
fn tell(message: impl Display) {
    let _ = writeln!(io::stderr(), "{message}");
}

fn warn(message: impl Display) {
    tell(format_args!("warning: {message}"));
}

/// Tells what went wrong in a run, and whether that counts against it.
fn judge(report: &Report) -> Verdict {
    report.warnings().for_each(warn);
    report.failures().for_each(|failure| tell(format_args!("error: {failure}")));
    if report.passed() { Verdict::Done } else { Verdict::KernelAtFault }
}

/// Writes to stdout. A reader that stops early, as `head` does, is no error.
fn print_with(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::new(format!("cannot write to stdout: {error}")))
        }
        _ => Ok(()),
    }
}

/// Writes a command's result to a file, whole or not at all, or else to stdout.
fn deliver(text: &str, file: Option<&Path>) -> Result<Verdict> {
    match file {
        Some(file) => Outputs::write_one(file, text)?,
        None => print_with(|out| out.write_all(text.as_bytes()))?,
    }
    Ok(Verdict::Done)
}

/// Refuses a file that could not be written, before a long run is spent on it.
fn check_destination(file: Option<&Path>) -> Result<()> {
    Ok(file.map_or(Ok(()), Outputs::check_file)?)
}

/// Writes copies that are there to be edited, so a file that differs is never replaced.
fn write_copies(copies: &[(PathBuf, String)]) -> Result<Verdict> {
    let differs =
        |(file, text): &&(PathBuf, String)| std::fs::read(file).is_ok_and(|old| old != text.as_bytes());
    if let Some((file, _)) = copies.iter().find(differs) {
        return Err(Error::new(format!(
            "{} exists and differs; move it, or choose another place",
            file.display()
        )));
    }
    let mut outputs = Outputs::default();
    for (file, text) in copies {
        Outputs::create_folder(folder_of(file))?;
        outputs.write(file, text)?;
    }
    outputs.commit()?;
    copies.iter().for_each(|(file, _)| tell(format_args!("wrote {}", file.display())));
    Ok(Verdict::Done)
}

fn json_text(value: &impl serde::Serialize) -> Result<String> {
    Ok(serde_json::to_string_pretty(value).map_err(Error::new)? + "\n")
}
