//! `warpsim exec`.

use std::ffi::OsString;
use std::io::{BufWriter, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;

use assembler::Assembler;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, CommandFactory};
use job::Outputs;
use report::{Ending, Report};
use runtime::Filter;

use super::flags::GpuFlags;
use super::pictures::{PictureFlags, cannot_write};
use super::run::EngineFlags;
use super::{Command, Verdict, check_destination, tell};
use crate::{Error, Options, Program, Result};

const EXAMPLES: &str = "\
Words that are not warpsim's options go to nvcc: more sources, -O3, -I include, -DN=64, -lm.

Examples:
  warpsim exec homework.cu -- 1024
  warpsim exec main.cu kernels.cu -O3 -Iinclude --html report.html
  warpsim exec ./built-by-make --time-launches 2..3 --json report.json -- input.txt

The exit code is the program's own, or 2 if warpsim could not run it.";

/// Run a whole CUDA program, unmodified, and report on it to stderr
#[derive(Args)]
#[command(after_help = EXAMPLES, override_usage = "warpsim exec <PROGRAM> [SOURCES AND NVCC FLAGS] [OPTIONS] [-- <ARGS>...]")]
pub(super) struct Exec {
    /// A .cu file, or an executable built with `nvcc -cudart shared` that has PTX
    program: PathBuf,
    #[command(flatten)]
    flags: ProgramFlags,
    /// What compiles PTX: warpsim itself, or NVIDIA's ptxas, which gives the card's own code
    #[arg(long, value_name = "NAME", default_value_t, help_heading = "Programs")]
    #[arg(value_parser = PossibleValuesParser::new(["builtin", "ptxas"]).try_map(|name| name.parse::<Assembler>()))]
    assembler: Assembler,
    /// The most registers that the compiler may give a thread
    #[arg(long, value_name = "N", help_heading = "Programs", value_parser = clap::value_parser!(u32).range(1..=255))]
    max_registers: Option<u32>,

    /// Write the report to a file instead
    #[arg(long, value_name = "FILE", help_heading = "Results")]
    report: Option<PathBuf>,
    /// Add all that `warpsim run` tells of each kernel's longest launch
    #[arg(long, help_heading = "Results")]
    details: bool,
    /// Write the report as JSON too, with every launch and copy
    #[arg(long, value_name = "FILE", help_heading = "Results")]
    json: Option<PathBuf>,
    #[command(flatten)]
    pictures: PictureFlags,
    #[command(flatten)]
    gpu: GpuFlags,
    #[command(flatten)]
    engine: EngineFlags,
}

/// How to build and run a program, for every command that takes one.
#[derive(Args, Clone)]
#[command(next_help_heading = "Programs")]
pub(super) struct ProgramFlags {
    /// Pass a source or a flag to nvcc
    #[arg(long, value_name = "WORD", allow_hyphen_values = true)]
    pub(super) nvcc: Vec<OsString>,
    /// Time only kernels whose names contain this; the rest run without timing, and faster
    #[arg(long = "time-kernel", value_name = "NAME", conflicts_with = "functional")]
    names: Vec<String>,
    /// Of those kernels' launches, counted from 0, time only N, or from FROM up to but not including TO
    #[arg(long = "time-launches", value_name = "N|FROM..TO", conflicts_with = "functional", value_parser = launches)]
    launches: Option<Range<u64>>,
    /// The program's arguments
    #[arg(id = "program_arguments", last = true, value_name = "ARGS")]
    pub(super) arguments: Vec<OsString>,
}

fn launches(text: &str) -> std::result::Result<Range<u64>, String> {
    match text.trim().parse::<u64>() {
        Ok(one) => Ok(one..one.saturating_add(1)),
        Err(_) => super::pictures::range(text, "2..5", "launches"),
    }
}

impl ProgramFlags {
    pub(super) fn are_given(&self) -> bool {
        !(self.nvcc.is_empty()
            && self.names.is_empty()
            && self.launches.is_none()
            && self.arguments.is_empty())
    }

    pub(super) fn options(&self, simulator: &Options) -> runtime::Options {
        let chosen =
            Filter { names: self.names.clone(), launches: self.launches.clone().unwrap_or(0..u64::MAX) };
        let mut options = simulator.for_programs();
        options.timed = if simulator.functional { options.timed } else { chosen };
        options
    }
}

/// A command line in which each word of `exec` that is for nvcc says so. Any other command's is left as it is.
pub(super) fn with_nvcc_words_marked(words: Vec<OsString>) -> Vec<OsString> {
    let commands = Command::command();
    let Some(exec) =
        commands.find_subcommand("exec").filter(|_| words.get(1).is_some_and(|word| word == "exec"))
    else {
        return words;
    };
    let mut words = words.into_iter();
    let (mut marked, mut has_program): (Vec<_>, _) = (words.by_ref().take(2).collect(), false);
    let mut previous = String::new();
    while let Some(word) = words.next() {
        let text = word.to_string_lossy().into_owned();
        let name = text.strip_prefix("--").and_then(|flag| flag.split('=').next());
        let own = exec.get_arguments().find(|flag| name.is_some() && flag.get_long() == name);
        // Before the program, the value of a flag such as `-I DIR` is told from it by being no source.
        let is_program =
            !text.starts_with('-') && (!previous.starts_with('-') || Program::is_source(word.as_ref()));
        if text == "--" {
            marked.extend([word].into_iter().chain(words.by_ref()));
        } else if own.is_some() || ["-h", "--help"].contains(&&*text) {
            let takes_next = own.is_some_and(|flag| flag.get_action().takes_values()) && !text.contains('=');
            marked.extend([word].into_iter().chain(words.by_ref().take(takes_next.into())));
        } else if is_program && !std::mem::replace(&mut has_program, true) {
            marked.push(word);
        } else {
            marked.extend(["--nvcc".into(), word]);
            previous = text;
        }
    }
    marked
}

impl Exec {
    pub(super) fn execute(self) -> Result<Verdict> {
        runtime::check_system()?;
        let config = self.gpu.load()?.config;
        self.check_destinations()?;
        let view = self.pictures.view_of(&config, u64::MAX)?;
        let interrupt = runtime::catch_signals();
        let program = Program::open(&self.program, &self.flags.nvcc, &config);
        if let signal @ 1.. = interrupt.load(Ordering::Relaxed) {
            return Ok(Verdict::Exit(128 + signal));
        }
        let program = program?;
        program.warnings().lines().for_each(tell);

        let simulator = Options {
            keep_launches: self.json.is_some(),
            ..self.engine.options_with(self.assembler, self.max_registers)
        };
        let (options, mut pictures, mut refusal) =
            (self.flags.options(&simulator), self.pictures.open(&view)?, None);
        let mut report = pictures.watch_with(&mut (), |probe| {
            let execution = program.run(&self.flags.arguments, config, &options, probe, interrupt)?;
            refusal = execution.refusal;
            Ok(execution.report)
        })?;
        report.overrides.clone_from(&self.gpu.overrides);
        self.deliver(&report)?;
        pictures.save(&report)?;
        let has_defects = report.defects.iter().any(report::KernelDefect::is_error);
        match (refusal, report.program.map(|run| run.ending)) {
            (Some(refusal), _) => Err(refusal),
            (_, Some(Ending::Exited(0))) if has_defects => Ok(Verdict::KernelAtFault),
            (_, Some(Ending::Exited(code))) => Ok(Verdict::Exit(code)),
            (_, Some(Ending::Killed(signal) | Ending::Interrupted(signal))) => {
                Ok(Verdict::Exit(128 + signal))
            }
            _ => Err(Error::new("the program was stopped")),
        }
    }

    /// `--json` names no file in other commands, so the program may well have been taken for one.
    fn check_destinations(&self) -> Result<()> {
        for file in self.report.iter().chain(&self.json) {
            if Program::is_source(file) || file == &self.program {
                return Err(Error::new(format!(
                    "{} is part of a program, and no place for a report",
                    file.display()
                )));
            }
            check_destination(Some(file))?;
        }
        Ok(())
    }

    fn deliver(&self, report: &Report) -> Result<()> {
        let Some(run) = &report.program else { return Ok(()) };
        let details = if self.details && !report.kernels.is_empty() {
            report::kernels_text(report) + "\n"
        } else {
            String::new()
        };
        let (text, mut outputs) = (details + &report::program_text(report, run), Outputs::default());
        match &self.report {
            Some(file) => outputs.write(file, text)?,
            None => tell(format_args!("\n{}", text.trim_end())),
        }
        let is_unmatched =
            |name: &&String| !report.listing.kernel_names.iter().any(|kernel| kernel.contains(*name));
        let unmatched = self
            .flags
            .names
            .iter()
            .filter(is_unmatched)
            .map(|name| format!("no kernel's name contains `{name}`"));
        let dropped = (report.output_dropped > 0).then(|| {
            format!(
                "{} calls of printf came past the limit of 64 MiB between two waits",
                report::grouped(report.output_dropped)
            )
        });
        run.warnings
            .iter()
            .cloned()
            .chain(unmatched)
            .chain(dropped)
            .chain(report.warnings())
            .for_each(|warning| tell(format_args!("warning: {warning}")));
        report.failures().for_each(|failure| tell(format_args!("error: {failure}")));
        if let Some(path) = &self.json {
            write_json(report, path, &mut outputs)?;
        }
        Ok(outputs.commit()?)
    }
}

fn write_json(report: &Report, path: &Path, outputs: &mut Outputs) -> Result<()> {
    let mut file = BufWriter::new(outputs.create(path)?);
    report::json(report, &mut file).and_then(|()| file.flush()).map_err(|error| cannot_write(path, &error))
}
