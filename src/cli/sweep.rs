//! `warpsim sweep`.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use clap::Args;
use indicatif::ProgressBar;
use job::{Job, Outputs, Parameters};

use super::flags::{EngineFlags, JobFlags, ProgramFlags, svg_file};
use super::{Verdict, print_with, progress, tell, warn};
use crate::code::Sources;
use crate::sweep::study::{Baseline, Study};
use crate::sweep::{
    self, Axis, Builds, Choice, Failure, Grid, Invocation, Kind, Outcome, Point, Store, label, metric, slurm,
};
use crate::{Config, Error, Plan, Program, Result, load_config_file};

const EXAMPLES: &str = "\
Examples:
  warpsim sweep vector-add --vary sm_count=33,66,132 --csv sms.csv
  warpsim sweep coalescing --vary 'stride=1..32*2' --metric dram__bytes_read.sum --plot stride.svg
  warpsim sweep vector-add coalescing occupancy --config h100 --config h200
  warpsim sweep homework.cu --vary define.TILE=8,16,32 --nvcc=-O3 -- 1024";

/// Simulate every combination of workloads, configs and values, and compare them
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Sweep {
    #[command(flatten)]
    job: JobFlags,
    /// More workloads, files or programs
    #[arg(value_name = "MORE")]
    more: Vec<PathBuf>,

    /// Try each value of a setting, a parameter, define.NAME, grid, block, cluster, shared_bytes, kernel, source,
    /// max_registers or assembler, or a program's args. Ranges are 1..4, 0..100+25 and 1..64*2; A:B=1:2,3:4 changes two together
    #[arg(long = "vary", value_name = "PATH=V1,V2", help_heading = "The sweep")]
    axes: Vec<String>,
    /// Add a column: any number that `run --json` gives for a launch. The first is plotted
    #[arg(long = "metric", value_name = "NAME", value_delimiter = ',', help_heading = "The sweep")]
    metrics: Vec<String>,
    /// What speed-ups are against [default: each workload's first point]
    #[arg(long, value_name = "PATH=VALUE", help_heading = "The sweep")]
    baseline: Vec<String>,
    /// Where finished points are kept, for the sweep to resume [default: warpsim/sweep in your cache folder]
    #[arg(long, value_name = "DIR", help_heading = "The sweep")]
    store: Option<PathBuf>,
    /// Simulate every point, and keep none
    #[arg(long, conflicts_with_all = ["store", "slurm"], help_heading = "The sweep")]
    no_store: bool,

    /// Write a row for each point
    #[arg(long, value_name = "FILE", help_heading = "Results")]
    csv: Option<PathBuf>,
    /// Write the plot as SVG
    #[arg(long, value_name = "FILE.svg", value_parser = svg_file, help_heading = "Results")]
    plot: Option<PathBuf>,
    /// Print every figure of every point as JSON
    #[arg(long, help_heading = "Results")]
    json: bool,

    /// A preset's name or a config.ron; repeat it to compare several [default: h100]
    #[arg(long = "config", value_name = "NAME|FILE", help_heading = "The GPU")]
    configs: Vec<String>,
    /// Override one setting in every config
    #[arg(long = "set", value_name = "PATH=VALUE", help_heading = "The GPU")]
    overrides: Vec<String>,
    #[command(flatten)]
    engine: EngineFlags,
    #[command(flatten)]
    program: ProgramFlags,

    /// Submit the points as a Slurm job array, and wait for it
    #[arg(long, help_heading = "A cluster")]
    slurm: bool,
    /// The most tasks in the array; further points are shared among them
    #[arg(long, value_name = "N", default_value = "1000", requires = "slurm", help_heading = "A cluster")]
    tasks: NonZero<usize>,
    /// Pass an option to sbatch, such as --sbatch=--time=60
    #[arg(long, value_name = "OPTION", allow_hyphen_values = true, requires = "slurm")]
    #[arg(help_heading = "A cluster")]
    sbatch: Vec<OsString>,
    /// Act as a task of the array
    #[arg(long, hide = true)]
    as_task: bool,
}

impl Sweep {
    pub(super) fn execute(self) -> Result<Verdict> {
        let (grid, sources, builds) = (self.grid()?, Sources::default(), Builds::default());
        let point = |index| self.point(grid.choices(index), &sources, &builds);
        if self.as_task {
            return slurm::work(point).map(|()| Verdict::Done);
        }
        let baseline = Baseline::new(&grid, &self.baseline)?;
        self.check_before_running()?;
        let outcomes = self.simulate(&grid, point)?;

        let refused = outcomes.iter().filter(|outcome| matches!(outcome, Err(Failure::Refused(_)))).count();
        let failed = outcomes.iter().any(Outcome::is_err);
        if refused == grid.points() {
            return Err(Error::new("no point could be run"));
        }
        self.deliver(&Study::new(&grid, outcomes, baseline, &self.metrics))?;
        match (refused, failed) {
            (1.., _) => Err(Error::new(format!("{refused} of {} points could not be run", grid.points()))),
            (0, true) => Ok(Verdict::KernelAtFault),
            (0, false) => Ok(Verdict::Done),
        }
    }

    /// The workloads are the first axis, and the configs the second unless `--vary` has them.
    fn grid(&self) -> Result<Grid> {
        let parse =
            |text: &String| Axis::parse(text).map_err(|error| error.at(format_args!("--vary {text}")));
        let mut axes = self.axes.iter().map(parse).collect::<Result<Vec<_>>>()?;
        if !self.configs.is_empty() {
            axes.insert(0, Axis::new("config", &self.configs));
        } else if axes.iter().flat_map(Axis::paths).all(|path| path != "config") {
            axes.insert(0, Axis::new("config", ["h100"]));
        }
        let inputs = [&self.job.input].into_iter().chain(&self.more);
        axes.insert(0, Axis::new("workload", inputs.map(|input| input.display())));
        Grid::new(axes)
    }

    fn point(&self, mut choices: Vec<Choice>, sources: &Sources, builds: &Builds) -> Result<Point> {
        let mut take =
            |path| choices.extract_if(.., |choice| choice.path == path).last().map(|taken| taken.value);
        let (input, config) = (take("workload").unwrap_or_default(), take("config").unwrap_or_default());
        let config = load_config_file(config, &self.overrides)?.config;
        let is_varied = |path: &str| choices.iter().any(|choice| choice.path == path);
        let words = self.job.words();
        let has_shape =
            ["grid", "block"].iter().any(|flag| is_varied(flag) || words.contains(&format!("--{flag}")));
        if !has_shape && is_program(input.as_ref()) {
            return self.program_point(input.as_ref(), config, &choices, builds);
        } else if self.program.are_given() {
            return Err(Error::new(format!(
                "{input} is no program, which arguments, --nvcc and --time-* are for"
            )));
        }
        let plan = |parameters: &Parameters| self.job.varied(input.as_ref(), parameters, is_varied).plan();
        let mut point = Point::new(plan, config, self.engine.options(self.job.compiler), &choices)?;
        point.plan.sources = Some(sources.clone());
        Ok(point)
    }

    fn program_point(
        &self,
        path: &Path,
        config: Config,
        choices: &[Choice],
        builds: &Builds,
    ) -> Result<Point> {
        let mut plan = Plan::new(Job::new(path));
        for [flag, value] in self.job.words()[1..].as_chunks().0 {
            match flag.as_str() {
                "-D" => plan.defines.push(value.clone()),
                "--max-registers" => {}
                _ => {
                    let path = path.display();
                    return Err(Error::new(format!(
                        "{flag} is not for a program, which {path} is without --grid and --block"
                    )));
                }
            }
        }
        let options = self.engine.options(self.job.compiler);
        let (nvcc, arguments) = (self.program.nvcc.clone(), self.program.arguments.clone());
        let invocation =
            Invocation { nvcc, arguments, timed: self.program.timed(&options), builds: builds.clone() };
        Point::of_kind(Kind::Program(invocation), |_| Ok(plan.clone()), config, options, choices)
    }

    /// Finds the mistakes that would otherwise show only after hours.
    fn check_before_running(&self) -> Result<()> {
        self.csv.iter().chain(&self.plot).try_for_each(|file| Outputs::check_file(file))?;
        metric::check(&self.metrics)
    }

    fn simulate(&self, grid: &Grid, point: impl Fn(usize) -> Result<Point> + Sync) -> Result<Vec<Outcome>> {
        let sweep =
            sweep::Sweep { threads: self.engine.options(self.job.compiler).threads, store: self.store()? };
        let (watcher, count) = (Watcher::new(grid), grid.points());
        let watch = |index, outcome: &Outcome| watcher.finished(index, outcome);
        let outcomes = match sweep.store.as_ref().filter(|_| self.slurm) {
            Some(store) => {
                let mut arguments: Vec<_> = std::env::args_os().skip(1).collect();
                arguments.insert(1.min(arguments.len()), "--as-task".into());
                let array =
                    slurm::Array { store, most_tasks: self.tasks.get(), options: &self.sbatch, arguments };
                array.run((count, sweep.threads), point, watch, |news| watcher.bar.suspend(|| tell(news)))?
            }
            None => sweep.run_watched(count, point, watch),
        };
        drop(watcher);
        if let Some(store) = &sweep.store {
            if store.resumed() > 0 {
                tell(format_args!(
                    "resumed {} of {count} points from {}",
                    store.resumed(),
                    store.folder().display()
                ));
            }
            store.problem().iter().for_each(|problem| warn_unkept(problem));
        }
        Ok(outcomes)
    }

    /// A sweep can do without the default store, but not without one that it was given or that its tasks need.
    fn store(&self) -> Result<Option<Store>> {
        let default = || Some(dirs::cache_dir()?.join("warpsim").join("sweep"));
        if self.no_store {
            return Ok(None);
        }
        let folder = self.store.clone().or_else(default);
        let folder = folder.ok_or_else(|| Error::new("there is no cache folder; name one with --store"));
        match folder.and_then(|folder| Store::open(&folder)) {
            Err(problem) if self.store.is_none() && !self.slurm => {
                warn_unkept(&problem);
                Ok(None)
            }
            opened => opened.map(Some),
        }
    }

    /// The study, with what all its points were given.
    fn json(&self, study: &Study) -> serde_json::Value {
        let mut document = study.json();
        document["flags"] = self.job.words()[1..].into();
        document["overrides"] = self.overrides.clone().into();
        document["assembler"] = self.job.compiler.assembler.to_string().into();
        document
    }

    /// Stdout comes first, so that a file that cannot be written does not hide the results.
    fn deliver(&self, study: &Study) -> Result<()> {
        let plot = study.plot();
        print_with(|out| match (self.json, plot.suits_terminal) {
            (true, _) => writeln!(out, "{}", self.json(study)),
            (false, true) => write!(out, "{}\n{}", study.table(), plot.drawing.text()),
            (false, false) => write!(out, "{}", study.table()),
        })?;
        study
            .absent_metrics()
            .for_each(|name| warn(format_args!("--metric {name}: no point has this number")));
        let mut outputs = Outputs::default();
        if let Some(file) = &self.csv {
            outputs.write(file, study.csv()?)?;
        }
        self.plot.iter().try_for_each(|file| outputs.write(file, plot.drawing.svg()))?;
        Ok(outputs.commit()?)
    }
}

/// A source for nvcc, or an executable.
fn is_program(path: &Path) -> bool {
    let mut start = [0; 4];
    let is_executable =
        path.is_file() && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok();
    Program::is_source(path) || is_executable && start == *b"\x7fELF"
}

fn warn_unkept(problem: &Error) {
    warn(format_args!("this sweep will not resume in full: {problem}"));
}

/// Shows progress, and each failure as it happens. A message that many points share is told once.
struct Watcher<'a> {
    grid: &'a Grid,
    bar: ProgressBar,
    told: Mutex<HashSet<String>>,
}

impl<'a> Watcher<'a> {
    fn new(grid: &'a Grid) -> Self {
        let bar = progress::bar(grid.points() as u64, "points, {eta} left");
        bar.tick();
        Self { grid, bar, told: Mutex::default() }
    }

    fn finished(&self, point: usize, outcome: &Outcome) {
        self.bar.inc(1);
        let Err(failure) = outcome else { return };
        if self.told.lock().is_ok_and(|mut told| told.insert(failure.to_string())) {
            let point = label(&self.grid.choices(point));
            self.bar.suspend(|| tell(format_args!("error: {failure}\n  at the point {point}")));
        }
    }
}
