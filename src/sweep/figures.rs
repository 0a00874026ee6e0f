//! A whole run as named numbers. They are read from the JSON report, so a number has one name and one definition.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::{Error, Report, Result};

/// Every number that the JSON report has for a launch, such as `cycles`, `ipc`, `utilisation.dram` or
/// `dram__bytes_read.sum`.
pub type Figures = BTreeMap<String, f64>;

/// The figures that are amounts, beside those that end in `.sum`, `.max`, `.avg` or `cycles`.
const AMOUNTS: [&str; 7] = [
    "time_us",
    "warp_instructions",
    "branches",
    "divergent_branches",
    "cycles_without_issue",
    "dram_row_hits",
    "dram_row_misses",
];

/// What only a program or a pipeline has: its whole simulated time, and that of its copies each way.
pub(super) const PROGRAM_FIGURES: [&str; 3] = [ELAPSED, "copy_to_device_us", "copy_to_host_us"];
pub(super) const ELAPSED: &str = "elapsed_us";

#[derive(Deserialize)]
struct Document {
    kernels: Vec<Launch>,
}

#[derive(Deserialize)]
struct Launch {
    metrics: BTreeMap<String, Option<f64>>,
    #[serde(default)]
    utilisation: BTreeMap<String, Option<f64>>,
    // These are long, and would otherwise be held among `fields`.
    #[serde(default, rename = "blocks")]
    _blocks: IgnoredAny,
    #[serde(default, rename = "lines")]
    _lines: IgnoredAny,
    #[serde(flatten)]
    fields: BTreeMap<String, Value>,
}

impl Launch {
    fn figures(self) -> Figures {
        let fields = self.fields.into_iter().map(|(name, value)| (name, value.as_f64()));
        let busy = self.utilisation.into_iter().map(|(unit, busy)| (format!("utilisation.{unit}"), busy));
        fields.chain(busy).chain(self.metrics).filter_map(|(name, value)| Some((name, value?))).collect()
    }
}

/// The figures of a report that kept its launches. Amounts are summed over the timed launches, and the rest are
/// their mean weighted by cycles. If none was timed, all count, weighted by instructions.
pub fn figures(report: &Report) -> Result<Figures> {
    let mut json = Vec::new();
    report::json(report, &mut json).map_err(Error::new)?;
    let document: Document = serde_json::from_slice(&json).map_err(Error::new)?;
    let launches: Vec<_> = document.kernels.into_iter().map(Launch::figures).collect();
    let mut figures =
        combined(&launches, if report.cycles().is_some() { "cycles" } else { "warp_instructions" });
    if let Some(run) =
        report.program.as_ref().filter(|_| report.cycles().is_some() || report.kernels.is_empty())
    {
        let time = |kind: &str| run.streams.totals.get(kind).map_or(0.0, |total| total.time_us);
        let times = [run.streams.elapsed_us, time("copy_to_device"), time("copy_to_host")];
        figures.extend(PROGRAM_FIGURES.map(str::to_owned).into_iter().zip(times));
    }
    Ok(figures)
}

fn combined(launches: &[Figures], weight: &str) -> Figures {
    let weighed = || launches.iter().filter_map(|launch| Some((launch, *launch.get(weight)?)));
    let total = weighed().map(|(_, weight)| weight).sum::<f64>().max(1.0);
    let mut figures = Figures::new();
    for (launch, weight) in weighed() {
        for (name, value) in launch {
            let share = if is_amount(name) { 1.0 } else { weight / total };
            *figures.entry(name.clone()).or_default() += share * value;
        }
    }
    figures
}

fn is_amount(name: &str) -> bool {
    AMOUNTS.contains(&name) || [".sum", ".max", ".avg", "cycles"].iter().any(|end| name.ends_with(end))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_add_up_and_rates_are_weighted_by_time() {
        let launch = |cycles, ipc| Figures::from([("cycles".to_owned(), cycles), ("ipc".to_owned(), ipc)]);
        let untimed = Figures::from([("warp_instructions".to_owned(), 9.0)]);
        assert_eq!(
            combined(&[launch(100.0, 4.0), untimed, launch(300.0, 2.0)], "cycles"),
            launch(400.0, 2.5)
        );
    }
}
