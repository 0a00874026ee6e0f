//! `--html` and `--trace`: their flags, their probes and their files.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::ops::Range;
use std::path::{self, Path, PathBuf};

use clap::{ArgGroup, Args};
use job::{Job, Outputs};
use report::{Recorder, Report, Trace, View};
use sim_core::{Config, Probe};

use crate::{Error, Result, Simulation};

/// What to draw, and which part of the run.
#[derive(Args)]
#[command(next_help_heading = "Pictures", group = ArgGroup::new("picture").multiple(true))]
pub(crate) struct PictureFlags {
    /// Write the report as one page that works offline
    #[arg(long, value_name = "FILE", group = "picture")]
    html: Option<PathBuf>,
    /// Write a trace for ui.perfetto.dev
    #[arg(long, value_name = "FILE", group = "picture", conflicts_with = "functional")]
    trace: Option<PathBuf>,
    /// The cycles to show warp by warp, from each launch's start; either end may be left out
    #[arg(long, value_name = "FROM..TO", requires = "picture", value_parser = cycles)]
    cycles: Option<Range<u64>>,
    /// The SMs whose warps to show, or `all`; a page shows the first [default: 0]
    #[arg(long, value_name = "N[,N...]", requires = "picture", value_delimiter = ',', value_parser = sm)]
    sm: Vec<Sm>,
    /// Show only this launch, counted from 0
    #[arg(long, value_name = "N", requires = "picture")]
    launch: Option<u64>,
}

#[derive(Clone, Copy)]
enum Sm {
    All,
    One(u32),
}

fn sm(text: &str) -> std::result::Result<Sm, &'static str> {
    match text.trim() {
        all if all.eq_ignore_ascii_case("all") => Ok(Sm::All),
        number => number.parse().map(Sm::One).map_err(|_| "expected an SM's number, or `all`"),
    }
}

fn cycles(text: &str) -> std::result::Result<Range<u64>, String> {
    super::range(text, "4000..5000", "cycles")
}

impl PictureFlags {
    /// The part of the run that the flags choose, if the run has it.
    pub(crate) fn view(&self, config: &Config, job: &Job) -> Result<View> {
        self.view_of(config, job.launches_under_test().count() as u64)
    }

    /// The same, for a run of at most so many launches.
    pub(crate) fn view_of(&self, config: &Config, launches: u64) -> Result<View> {
        let mut sms = Vec::new();
        for &sm in &self.sm {
            match sm {
                Sm::All => sms.extend(0..config.sm_count),
                Sm::One(sm) if sm < config.sm_count => sms.push(sm),
                Sm::One(sm) => {
                    return Err(Error::new(format!(
                        "--sm {sm}: the SMs of {} are 0 to {}",
                        config.name,
                        config.sm_count - 1
                    )));
                }
            }
        }
        if let Some(launch) = self.launch.filter(|&launch| launch >= launches) {
            return Err(Error::new(format!(
                "--launch {launch}: the launches are 0 to {}",
                launches.saturating_sub(1)
            )));
        }
        let mut view = View::default();
        (view.launch, view.cycles, view.sms) =
            (self.launch, self.cycles.clone(), Some(sms).filter(|sms| !sms.is_empty()));
        Ok(view)
    }

    /// A warning if a run, whose launches could not be counted beforehand, lacks the one that was chosen.
    pub(crate) fn unmatched(&self, report: &Report) -> Option<String> {
        let launches: u64 = report.kernels.iter().map(|kernel| kernel.launches).sum();
        let launch = self.launch.filter(|&launch| launch >= launches)?;
        Some(format!(
            "--launch {launch} shows nothing: they are counted from 0, and the program made {launches}"
        ))
    }

    /// Opens the files, so that a path that cannot be written is refused before the run.
    pub(crate) fn open(&self, view: &View) -> Result<Pictures<'_>> {
        let place = |path: &Option<PathBuf>| path::absolute(path.as_ref()?).ok();
        if place(&self.html).is_some_and(|html| Some(html) == place(&self.trace)) {
            return Err(Error::new("--html and --trace name the same file"));
        }
        let mut pictures = Pictures { outputs: Outputs::default(), page: None, trace: None };
        if let Some(path) = &self.html {
            pictures.page = Some((path, pictures.outputs.create(path)?, Recorder::new(view.clone())));
        }
        if let Some(path) = &self.trace {
            let file = BufWriter::with_capacity(1 << 16, pictures.outputs.create(path)?);
            pictures.trace = Some((path, Trace::new(file, view.clone(), assembler::demangle)));
        }
        Ok(pictures)
    }
}

/// The page and the trace of a run, as far as they are wanted.
pub(crate) struct Pictures<'a> {
    outputs: Outputs,
    page: Option<(&'a Path, File, Recorder)>,
    trace: Option<(&'a Path, Trace<BufWriter<File>>)>,
}

impl Pictures<'_> {
    /// Runs the simulation under these probes and `watcher`.
    pub(crate) fn watch(&mut self, simulation: &Simulation, watcher: &mut dyn Probe) -> Result<Report> {
        self.watch_with(watcher, |probe| simulation.run(probe))
    }

    /// The same for any run.
    pub(crate) fn watch_with(
        &mut self,
        watcher: &mut dyn Probe,
        run: impl FnOnce(&mut dyn Probe) -> Result<Report>,
    ) -> Result<Report> {
        let recorder: &mut dyn Probe = match &mut self.page {
            Some((.., recorder)) => recorder,
            None => &mut (),
        };
        let mut probes = (watcher, recorder);
        let Some((path, mut trace)) = self.trace.take() else { return run(&mut probes) };
        let report = run(&mut (&mut probes as &mut dyn Probe, &mut trace as &mut dyn Probe));
        report.iter().for_each(|report| trace.add_streams(report));
        // A trace that cannot be written is why the run stopped.
        trace.finish().map_err(|error| job::Error::cannot_write(path, error))?;
        report
    }

    /// Draws the page, and gives the files their names. They are kept after a fault too, which they help to find.
    pub(crate) fn save(self, report: &Report) -> Result<()> {
        if let Some((path, mut file, recorder)) = self.page {
            file.write_all(report::html(report, &recorder).as_bytes())
                .map_err(|error| job::Error::cannot_write(path, error))?;
        }
        Ok(self.outputs.commit()?)
    }
}
