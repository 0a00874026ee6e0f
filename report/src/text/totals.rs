//! The table of a run's kernels, each with all its launches together.

use crate::words::{duration, grouped};
use crate::{KernelTotals, Report};

/// The cells of a row, padded to their columns.
pub(super) struct Row {
    /// The name, the launches and the warp instructions.
    pub counts: String,
    pub cycles: String,
    pub time: String,
}

/// The table of a run that had several launches.
pub(crate) fn launches(report: &Report) -> Vec<String> {
    let line = |Row { counts, cycles, time }| format!("{counts}  {cycles}  {time}");
    rows(report, str::to_owned).into_iter().map(line).collect()
}

/// The headings, a row for each kernel under the name that `shown` gives it, and their sum.
pub(super) fn rows(report: &Report, shown: fn(&str) -> String) -> Vec<Row> {
    let name = |totals: &KernelTotals| shown(report.kernel_name(&totals.longest));
    let width =
        report.kernels.iter().map(|totals| name(totals).chars().count()).fold("Kernel".len(), usize::max);
    let padded = |name: &str, [launches, instructions, cycles, time]: [&str; 4]| Row {
        counts: format!("{name:width$}  {launches:>8}  {instructions:>17}"),
        cycles: format!("{cycles:>13}"),
        time: format!("{time:>11}"),
    };
    let row = |name: &str, launches, instructions, cycles: Option<u64>| {
        let time = cycles.map(|cycles| duration(report.config.microseconds(cycles as f64)));
        let [cycles, time] = [cycles.map(grouped), time].map(|cell| cell.unwrap_or_else(|| "-".to_owned()));
        padded(name, [&grouped(launches), &grouped(instructions), &cycles, &time])
    };
    let sum = |count: fn(&KernelTotals) -> u64| report.kernels.iter().map(count).sum();
    let mut rows = vec![padded("Kernel", ["Launches", "Warp instructions", "Cycles", "Time"])];
    rows.extend(report.kernels.iter().map(|it| row(&name(it), it.launches, it.warp_instructions, it.cycles)));
    rows.push(row("All", sum(|it| it.launches), sum(|it| it.warp_instructions), report.cycles()));
    rows
}
