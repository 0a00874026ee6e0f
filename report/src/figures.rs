//! A whole run as named numbers. They are the fields of the JSON report, so a number has one name and one definition.

use std::collections::BTreeMap;

use isa::{Dim3, Pipe};
use sim_core::Profile;
use strum::VariantArray;

use crate::Report;
use crate::json::counts;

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
const PROGRAM_FIGURES: [&str; 3] = [ELAPSED, "copy_to_device_us", "copy_to_host_us"];
/// The whole simulated time of a program or a pipeline.
pub const ELAPSED: &str = "elapsed_us";

fn of_launch(profile: &Profile) -> Figures {
    let counts = counts(profile);
    let parts = [("", &counts), ("utilisation.", &counts["utilisation"]), ("", &counts["metrics"])];
    let numbers = parts.into_iter().flat_map(|(prefix, object)| {
        let fields = object.as_object().into_iter().flatten();
        fields.filter_map(move |(name, value)| Some((format!("{prefix}{name}"), value.as_f64()?)))
    });
    numbers.collect()
}

/// The name of every figure that a run can have, given any timed launch. What only some launches have is added to it.
pub fn figure_names(mut launch: Profile) -> impl Iterator<Item = String> {
    launch.cluster = Some(Dim3::linear(1));
    launch.timing.iter_mut().for_each(|timing| timing.sm.copies.thread_copies = 1);
    let pipes = Pipe::VARIANTS.iter().map(|pipe| format!("utilisation.{}", <&str>::from(pipe)));
    of_launch(&launch).into_keys().chain(pipes).chain(PROGRAM_FIGURES.map(str::to_owned))
}

/// The figures of a report that kept its launches. Amounts are summed over the timed launches, and the rest are
/// their mean weighted by cycles. If none was timed, all count, weighted by instructions.
pub fn figures(report: &Report) -> Figures {
    let launches: Vec<_> = report.launches.iter().flatten().map(of_launch).collect();
    let mut figures =
        combined(&launches, if report.cycles().is_some() { "cycles" } else { "warp_instructions" });
    if let Some(run) =
        report.program.as_ref().filter(|_| report.cycles().is_some() || report.kernels.is_empty())
    {
        let time = |kind: &str| run.streams.totals.get(kind).map_or(0.0, |total| total.time_us);
        let times = [run.streams.elapsed_us, time("copy_to_device"), time("copy_to_host")];
        figures.extend(PROGRAM_FIGURES.map(str::to_owned).into_iter().zip(times));
    }
    figures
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
