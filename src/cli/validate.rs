//! `warpsim validate`.

use std::path::PathBuf;

use assembler::Assembler;
use clap::Args;
use job::Cache;
use measure::Gpu;

use super::flags::{CardFlags, ModelFlags, ThreadFlags, assemblers, svg_file};
use super::{Verdict, check_destination, deliver, json_text, progress, tell, warn};
use crate::validation::{Accuracy, CardCode, Case, Suite, accuracy_text, cases};
use crate::{Error, ErrorKind, Options, Result};

/// Simulate the built-in workloads beside a real GPU's times, stored or live, and report the errors
#[derive(Args)]
#[command(mut_group("card", |group| group.requires("gpu")))]
#[command(mut_arg("counters", |flag| flag.help("Add Nsight Compute's duration to each cold launch's record")))]
pub(super) struct Validate {
    /// Only these workloads or effects, or the `tuned` or `held-out` set
    #[arg(value_name = "WORKLOAD|EFFECT")]
    only: Vec<String>,
    /// The stored measurements of h100 or h200, or a file from --out [default: those of --config, or else h100]
    #[arg(long, value_name = "CARD|FILE", conflicts_with = "gpu")]
    record: Option<PathBuf>,
    /// Measure the card in this machine instead
    #[arg(long)]
    gpu: bool,
    /// Keep its measurements in a file
    #[arg(long, value_name = "FILE.json", requires = "gpu")]
    out: Option<PathBuf>,
    /// Stop after --out, and simulate nothing
    #[arg(long, requires = "out")]
    measure_only: bool,
    /// Print the errors as JSON
    #[arg(long)]
    json: bool,
    /// Draw simulated against measured time
    #[arg(long, value_name = "FILE.svg", value_parser = svg_file)]
    plot: Option<PathBuf>,
    #[command(flatten)]
    card: CardFlags,
    #[command(flatten)]
    model: ModelFlags,
    /// What compiles PTX: warpsim itself, or NVIDIA's ptxas, which gives the card's own code
    #[arg(long, value_name = "NAME", default_value_t, value_parser = assemblers())]
    assembler: Assembler,
    #[command(flatten)]
    threads: ThreadFlags,
}

impl Validate {
    pub(super) fn execute(self) -> Result<Verdict> {
        self.model.check()?;
        [&self.out, &self.plot].into_iter().try_for_each(|file| check_destination(file.as_deref()))?;
        let cases = self.cases()?;
        if self.card.is_under_profiler() {
            return self.replay(&cases);
        }
        let suite = if self.gpu { self.measure(&cases)? } else { Suite::stored(self.record())? };
        if let Some(file) = &self.out {
            deliver(&suite.to_json()?, Some(file))?;
        }
        if self.measure_only {
            return Ok(Verdict::Done);
        }
        let (config, warning) = self.model.load(suite.card())?;
        warning.iter().for_each(warn);
        let threads = self.threads.count();
        let options = Options { assembler: self.assembler, threads, ..Options::default() };
        let bar = progress::bar(cases.len() as u64, "cases simulated, {eta} left");
        let accuracy = Accuracy::new(&suite, &cases, &config, &options, || bar.inc(1))?;
        drop(bar);

        if let Some(file) = &self.plot {
            deliver(&accuracy.plot().svg(), Some(file))?;
        }
        deliver(&if self.json { json_text(&accuracy)? } else { accuracy_text(&accuracy) }, None)?;
        for case in &accuracy.skipped {
            let severity = if case.failed { "error" } else { "warning" };
            tell(format_args!("{severity}: {} is left out: {}", case.name, case.reason));
        }
        Ok(if accuracy.skipped.iter().any(|case| case.failed) {
            Verdict::KernelAtFault
        } else {
            Verdict::Done
        })
    }

    fn record(&self) -> PathBuf {
        let is_stored =
            |name: &PathBuf| Suite::stored_cards().any(|card| name.as_os_str().eq_ignore_ascii_case(card));
        self.record.clone().or(self.model.config.clone().filter(is_stored)).unwrap_or_else(|| "h100".into())
    }

    /// The cases that were asked for, and their baselines.
    fn cases(&self) -> Result<Vec<Case>> {
        fn labels(case: &Case) -> impl Iterator<Item = &str> {
            [case.workload, if case.held_out { "held-out" } else { "tuned" }]
                .into_iter()
                .chain(case.effect.as_deref())
        }
        let means = |word: &String, case: &Case| {
            labels(case).any(|label| label.replace('_', "-").eq_ignore_ascii_case(&word.replace('_', "-")))
        };
        let mut all = cases()?;
        if let Some(unknown) = self.only.iter().find(|word| !all.iter().any(|case| means(word, case))) {
            let known: std::collections::BTreeSet<_> = all.iter().flat_map(labels).collect();
            let hint = job::suggestion(unknown, known);
            return Err(Error::new(format!(
                "`{unknown}` is neither a built-in workload nor an effect; {hint}"
            )));
        }
        let is_chosen = |case: &Case| self.only.is_empty() || self.only.iter().any(|word| means(word, case));
        let baselines: Vec<_> =
            all.iter().filter(|case| is_chosen(case)).filter_map(|case| case.baseline.clone()).collect();
        all.retain(|case| is_chosen(case) || baselines.contains(&case.name));
        Ok(all)
    }

    /// Measures the cases that fit this card.
    fn measure(&self, cases: &[Case]) -> Result<Suite> {
        let (gpu, options) = (self.card.open()?, self.card.options());
        let (bar, mut measurements) =
            (progress::bar(cases.len() as u64, "cases measured, {eta} left"), Vec::new());
        for case in bar.wrap_iter(cases.iter()) {
            match case.measure(&gpu, &options) {
                Ok(measurement) => measurements.push(measurement),
                Err(fault) if fault.kind() == ErrorKind::Kernel => return Err(fault.at(&case.name)),
                Err(refusal) => bar.suspend(|| warn(refusal.at(&case.name))),
            }
        }
        let cold =
            measurements.iter_mut().filter(|it| it.launches.iter().all(|launch| launch.cache == Cache::Cold));
        self.card.add_counters(&[measure::DURATION], cold.flat_map(|it| &mut it.launches).collect());
        Suite::new(measurements)
    }

    /// Makes the launches that [`measure`](Self::measure) wants the profiler's durations of.
    fn replay(&self, cases: &[Case]) -> Result<Verdict> {
        let (gpu, options) = (self.card.open()?, self.card.options());
        let replay = |gpu: &Gpu, case: &Case| -> Result<()> {
            let plan = case.plan()?;
            if !options.warm && plan.job.timed_launches().skip(1).all(|launch| launch.cache == Cache::Cold) {
                gpu.replay(CardCode::new(&plan, gpu, None)?.work(), &options)?;
            }
            Ok(())
        };
        // A case that does not fit the card was left out of the measurements too.
        cases.iter().for_each(|case| drop(replay(&gpu, case)));
        Ok(Verdict::Done)
    }
}
