//! `warpsim config`.

use std::path::PathBuf;

use clap::{ArgGroup, Args};
use job::Measurement;
use report::grouped;

use super::flags::{open_gpu, profile};
use super::{Verdict, check_destination, deliver, tell};
use crate::validation::{config_from_gpu, nearest_preset};
use crate::{Options, Result, load_config, load_config_file, parallel, presets};

/// List the presets, or print a config in full with the meaning and the source of each setting
#[derive(Args)]
#[command(group = ArgGroup::new("subject").multiple(true))]
pub(super) struct Config {
    /// A preset's name or a config.ron
    #[arg(value_name = "NAME|FILE", group = "subject")]
    name: Option<PathBuf>,
    /// Fit a config to the card in this machine, starting from NAME or else from the nearest preset
    #[arg(long, group = "subject")]
    from_gpu: bool,
    /// The card's number, from 0
    #[arg(long, value_name = "N", default_value_t = 0, requires = "from_gpu")]
    device: u32,
    /// Override one setting by its dotted path
    #[arg(long = "set", value_name = "PATH=VALUE", requires = "subject")]
    overrides: Vec<String>,
    /// Write it to a file
    #[arg(long, value_name = "FILE", requires = "subject")]
    out: Option<PathBuf>,
}

impl Config {
    pub(super) fn execute(self) -> Result<Verdict> {
        let text = match &self.name {
            _ if self.from_gpu => self.fit()?,
            Some(name) => {
                let mut file = load_config_file(name, &self.overrides)?;
                // The file will not show that it was changed, as a run's report does.
                file.config.validated &= self
                    .overrides
                    .iter()
                    .all(|text| text.starts_with("name=") || text.starts_with("validated="));
                file.to_ron()
            }
            None => table()?,
        };
        deliver(&text, self.out.as_deref())
    }

    /// `--set` applies to the config that the fit starts from.
    fn fit(&self) -> Result<String> {
        check_destination(self.out.as_deref())?;
        let named = self.name.as_ref().map(|name| load_config_file(name, &self.overrides)).transpose()?;
        let gpu = open_gpu(self.device, None)?;
        let base =
            named.map_or_else(|| load_config_file(nearest_preset(gpu.card())?, &self.overrides), Ok)?;
        tell(format_args!("fitting `{}` to the {}", base.config.name, gpu.card().name));
        let options = Options { threads: parallel::cores(), ..Options::default() };
        let add_duration = |measured: &mut Measurement| {
            let command = ["measure".to_owned(), format!("--device={}", self.device)];
            let words = command.into_iter().chain(measured.arguments.clone()).map(Into::into);
            // Without the profiler another timer serves, and the setting's source says which.
            let _ = profile(words, &[measure::DURATION], measured.launches.iter_mut().collect());
        };
        let starting = |workload: &str| tell(format_args!("  {workload}"));
        Ok(config_from_gpu(&gpu, base, &options, starting, add_duration)?.to_ron())
    }
}

fn table() -> Result<String> {
    let row = |[name, sms, clock, l2, dram, checked]: [&str; 6]| {
        format!("{name:<12}{sms:>5}{clock:>8}{l2:>10}{dram:>11}  {checked}\n")
    };
    let mut table = row(["Preset", "SMs", "MHz", "L2 KiB", "DRAM GB/s", "Checked against the card"]);
    for name in presets() {
        let config = load_config(name)?;
        let figures = [
            config.sm_count.into(),
            config.sm_clock_mhz,
            config.l2.size_kib.into(),
            config.dram.peak_bytes_per_second() / 1e9,
        ];
        let [sms, clock, l2, dram] = figures.map(|figure| grouped(figure.round() as u64));
        table += &row([name, &sms, &clock, &l2, &dram, if config.validated { "yes" } else { "no" }]);
    }
    Ok(table)
}
