//! The flags of the commands that use a real GPU, or its records.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use job::{Card, MeasuredLaunch, Timer};
use measure::{Gpu, Outcome, Profiler};
use sim_core::Config;

use super::JobFlags;
use crate::cli::warn;
use crate::validation::{CardCode, mismatches, nearest_preset};
use crate::{Error, Plan, Result, load_config_file};

/// Which card, and how to time it.
#[derive(Args, Clone)]
#[command(next_help_heading = "The real GPU")]
#[group(id = "card")]
pub(crate) struct CardFlags {
    /// The card's number, from 0
    #[arg(long, value_name = "N", default_value_t = 0)]
    device: u32,
    /// Where times come from [default: cupti if it is installed, and otherwise events]
    #[arg(long, value_name = "NAME")]
    #[arg(value_parser = PossibleValuesParser::new(["cupti", "events"]).try_map(|name| name.parse::<Timer>()))]
    timer: Option<Timer>,
    /// How often to time the job
    #[arg(long, value_name = "N", default_value_t = measure::Options::default().repeats)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=100_000))]
    repeats: u32,
    /// Make the launches twice and time the second round, as a benchmark's loop does
    #[arg(long)]
    warm: bool,
    /// The longest that a launch may take
    #[arg(long, value_name = "SECONDS", default_value_t = measure::Options::default().timeout.as_secs())]
    #[arg(value_parser = clap::value_parser!(u64).range(1..))]
    timeout: u64,
    /// Add counters from Nsight Compute
    #[arg(long)]
    counters: bool,
    /// Only make the launches: this is the copy of the command that Nsight Compute watches
    #[arg(long, hide = true)]
    under_profiler: bool,
}

impl CardFlags {
    pub(crate) fn open(&self) -> Result<Gpu> {
        open_gpu(self.device, if self.under_profiler { Some(Timer::Events) } else { self.timer })
    }

    pub(crate) fn options(&self) -> measure::Options {
        let mut options = measure::Options::default();
        (options.repeats, options.warm, options.timeout) =
            (self.repeats, self.warm, Duration::from_secs(self.timeout));
        options
    }

    pub(crate) fn is_under_profiler(&self) -> bool {
        self.under_profiler
    }

    /// Measures one job, counters and all. The copy that a profiler watches has no outcome.
    pub(crate) fn measure(
        &self,
        job: &JobFlags,
        plan: &Plan,
        options: &measure::Options,
    ) -> Result<Option<Outcome>> {
        let gpu = self.open()?;
        let code = CardCode::new(plan, &gpu, job.compiler.max_registers)?;
        if self.under_profiler {
            gpu.replay(code.work(), options)?;
            return Ok(None);
        }
        let mut outcome = gpu.measure(code.work(), options)?;
        outcome.warnings.iter().for_each(warn);
        outcome.measurement.arguments = job.words();
        self.add_counters(measure::COUNTERS, outcome.measurement.launches.iter_mut().collect());
        Ok(Some(outcome))
    }

    /// With `--counters`, runs this command again under Nsight Compute. If that fails, the times still stand.
    pub(crate) fn add_counters(&self, counters: &[&str], launches: Vec<&mut MeasuredLaunch>) {
        let words = std::env::args_os().skip(1);
        if let Some(Err(error)) = self.counters.then(|| profile(words, counters, launches)) {
            warn(format_args!("the times stand, but there are no counters: {error}"));
        }
    }
}

/// Has Nsight Compute watch warpsim with these words, of which the first is a command that makes these launches.
pub(crate) fn profile(
    words: impl Iterator<Item = OsString>,
    counters: &[&str],
    mut launches: Vec<&mut MeasuredLaunch>,
) -> Result<()> {
    let program = std::env::current_exe().map_err(Error::new)?.into_os_string();
    let mut line: Vec<OsString> = std::iter::once(program).chain(words).collect();
    line.insert(2, "--under-profiler".into());
    Ok(Profiler::find()?.count(&line, counters, &mut launches)?)
}

pub(crate) fn open_gpu(device: u32, timer: Option<Timer>) -> Result<Gpu> {
    let gpu = Gpu::open(device, timer)?;
    if let Some(reason) = gpu.fallback() {
        warn(format_args!("timing with CUDA events, which add microseconds to each launch: {reason}"));
    }
    Ok(gpu)
}

/// The config that stands for a real card.
#[derive(Args, Clone)]
#[command(next_help_heading = "The simulated GPU")]
pub(crate) struct ModelFlags {
    /// A preset's name or a config.ron [default: the preset nearest to the card]
    #[arg(long, value_name = "NAME|FILE")]
    pub(crate) config: Option<PathBuf>,
    /// Override one setting by its dotted path; the clock is always the measured one
    #[arg(long = "set", value_name = "PATH=VALUE")]
    overrides: Vec<String>,
}

impl ModelFlags {
    /// Finds a mistake in the flags before time is spent on measuring.
    pub(crate) fn check(&self) -> Result<()> {
        if self
            .overrides
            .iter()
            .any(|text| text.split('=').next().is_some_and(|path| path.trim() == "sm_clock_mhz"))
        {
            return Err(Error::new(
                "--set sm_clock_mhz: a comparison is simulated at the clock that was measured",
            ));
        }
        self.config.iter().try_for_each(|name| load_config_file(name, &self.overrides).map(drop))
    }

    /// The config, and a warning if it is not the card's.
    pub(crate) fn load(&self, card: &Card) -> Result<(Config, Option<String>)> {
        let name = self.config.clone().map_or_else(|| nearest_preset(card).map(PathBuf::from), Ok)?;
        let config = load_config_file(name, &self.overrides)?.config;
        let warning = Some(mismatches(&config, card)).filter(|found| !found.is_empty()).map(|found| {
            let (name, card, found) = (&config.name, &card.name, found.join(", "));
            format!("the config `{name}` is not the {card}: it has {found}; `warpsim config --from-gpu` makes one that is")
        });
        Ok((config, warning))
    }
}
