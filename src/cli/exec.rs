//! `warpsim exec`.

use std::ffi::OsString;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;

use clap::Args;
use job::Outputs;
use report::{Ending, Report};
use sim_core::check::Checks;

use super::flags::{CompilerFlags, EngineFlags, GpuFlags, PictureFlags, ProgramFlags};
use super::{Verdict, check_destination, command, judge, tell, warn};
use crate::{Error, Options, Program, Result};

const EXAMPLES: &str = "\
Words that are not warpsim's options go to nvcc: more sources, -O3, -I include, -DN=64, -lm.

Examples:
  warpsim exec homework.cu -- 1024
  warpsim exec main.cu kernels.cu -O3 -Iinclude --html report.html
  warpsim exec ./built-by-make --time-launches 2..3 --json report.json -- input.txt

The exit code is the program's own, 1 in place of its 0 if --check finds an error or a kernel faults under it,
or 2 if warpsim could not run it.";

/// Run a whole CUDA program, unmodified, and report on it to stderr
#[derive(Args)]
#[command(after_help = EXAMPLES, override_usage = "warpsim exec <PROGRAM> [SOURCES AND NVCC FLAGS] [OPTIONS] [-- <ARGS>...]")]
pub(super) struct Exec {
    /// A .cu file, or an executable built with `nvcc -cudart shared` that has PTX
    program: PathBuf,
    #[command(flatten)]
    flags: ProgramFlags,
    #[command(flatten)]
    compiler: CompilerFlags,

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

/// A command line in which each word of `exec` that is for nvcc says so. Any other command's is left as it is.
pub(super) fn with_nvcc_words_marked(words: Vec<OsString>) -> Vec<OsString> {
    let commands = command();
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
        let config = self.gpu.load()?;
        self.check_destinations()?;
        let view = self.pictures.view_of(&config, u64::MAX)?;
        let interrupt = runtime::catch_signals();
        let program = Program::open(&self.program, &self.flags.nvcc, &config);
        if let signal @ 1.. = interrupt.load(Ordering::Relaxed) {
            return Ok(Verdict::Exit(128 + signal));
        }
        let program = program?;
        program.warnings().lines().for_each(tell);

        let simulator = Options { keep_launches: self.json.is_some(), ..self.engine.options(self.compiler) };
        let options = runtime::Options {
            timed: self.flags.timed(&simulator),
            ..simulator.for_programs(config.target())
        };
        if simulator.checks.contains(Checks::UNINIT) && !simulator.functional {
            warn("registers that nothing set are found only with --functional");
        }
        let (gpu, mut pictures, mut refusal) = (simulator.gpu(&config)?, self.pictures.open(&view)?, None);
        let mut report = pictures.watch_with(&mut (), |probe| {
            let execution = program.run(&self.flags.arguments, gpu, &options, probe, interrupt)?;
            refusal = execution.refusal;
            Ok(execution.report)
        })?;
        report.overrides.clone_from(&self.gpu.overrides);
        self.deliver(&report)?;
        pictures.save(&report)?;
        let fails_check = !report.checked.is_empty() && !report.passed();
        match (refusal, report.program.map(|run| run.ending)) {
            (Some(refusal), _) => Err(refusal),
            (_, Some(Ending::Exited(0))) if fails_check => Ok(Verdict::KernelAtFault),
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
        let unmatched = self.flags.unmatched(report).chain(self.pictures.unmatched(report));
        let dropped = (report.output_dropped > 0).then(|| {
            format!(
                "{} calls of printf came past the limit of 64 MiB between two waits",
                report::grouped(report.output_dropped)
            )
        });
        run.warnings.iter().cloned().chain(unmatched).chain(dropped).for_each(warn);
        judge(report);
        if let Some(path) = &self.json {
            write_json(report, path, &mut outputs)?;
        }
        Ok(outputs.commit()?)
    }
}

fn write_json(report: &Report, path: &Path, outputs: &mut Outputs) -> Result<()> {
    let mut file = BufWriter::new(outputs.create(path)?);
    let written = report::json(report, &mut file).and_then(|()| file.flush());
    Ok(written.map_err(|error| job::Error::cannot_write(path, error))?)
}
