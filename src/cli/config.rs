//! `warpsim config`.

use std::path::PathBuf;

use clap::Args;
use report::grouped;

use super::{Verdict, deliver};
use crate::{Result, load_config, presets};

/// List the presets, or print a config in full with the meaning and the source of each setting
#[derive(Args)]
pub(super) struct Config {
    /// A preset's name or a config.ron
    #[arg(value_name = "NAME|FILE")]
    name: Option<PathBuf>,
    /// Override one setting by its dotted path
    #[arg(long = "set", value_name = "PATH=VALUE", requires = "name")]
    overrides: Vec<String>,
    /// Write it to a file
    #[arg(long, value_name = "FILE", requires = "name")]
    out: Option<PathBuf>,
}

impl Config {
    pub(super) fn execute(self) -> Result<Verdict> {
        let text = match &self.name {
            Some(name) => load_config(name, &self.overrides)?.to_ron(),
            None => table()?,
        };
        deliver(&text, self.out.as_deref())
    }
}

fn table() -> Result<String> {
    let row = |[name, sms, clock, l2, dram, checked]: [&str; 6]| {
        format!("{name:<12}{sms:>5}{clock:>8}{l2:>10}{dram:>11}  {checked}\n")
    };
    let mut table = row(["Preset", "SMs", "MHz", "L2 KiB", "DRAM GB/s", "Checked against the card"]);
    for name in presets() {
        let config = load_config(name, &[])?.config;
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
