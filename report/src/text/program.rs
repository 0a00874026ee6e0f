//! A whole program's report: its kernels, its transfers and its streams over time.

use std::collections::BTreeMap;

use super::{notes, totals};
use crate::program::stream_name;
use crate::words::{bytes, counted, duration, grouped, paragraphs, shortened};
use crate::{Bound, KernelTotals, ProgramRun, Report, Streams, Total, findings};

const MOST_STREAMS_SHOWN: usize = 16;
const COLUMNS: usize = 84;
const NAME_WIDTH: usize = 40;

/// A program's report for a terminal: a line for each kernel, the totals, and a timeline of its streams.
pub fn program_text(report: &Report, run: &ProgramRun) -> String {
    let is_timed = report.cycles().is_some() || report.kernels.is_empty();
    let timeline = if is_timed { timeline(&run.streams) } else { Vec::new() };
    paragraphs([
        vec![headline(report, run)],
        kernels(report),
        transfers(&run.streams),
        timeline,
        notes(report),
    ])
}

pub(crate) fn headline(report: &Report, run: &ProgramRun) -> String {
    let untimed = match report.kernels.iter().map(|totals| totals.launches - totals.timed_launches).sum() {
        0 => String::new(),
        1 => ", not counting 1 untimed launch".to_owned(),
        count => format!(", not counting {} untimed launches", grouped(count)),
    };
    let (name, time) = (shortened(&run.name, 200), duration(run.streams.elapsed_us));
    format!("{name} on {} {} after {time} of simulated time{untimed}", report.config.name, run.ending)
}

fn kernels(report: &Report) -> Vec<String> {
    let remark = |totals: &KernelTotals| {
        let bound = Bound::of(&totals.longest).map(|bound| bound.name().to_owned());
        let finding = findings(&totals.longest).into_iter().next().map(|finding| {
            let line = finding.origin.and_then(|origin| report.listing.source_line(origin));
            line.map_or(finding.kind.to_string(), |line| format!("{} at {line}", finding.kind))
        });
        bound.into_iter().chain(finding).collect::<Vec<_>>().join("; ")
    };
    let heading = "Bound by; main finding".to_owned();
    let remarks = [heading].into_iter().chain(report.kernels.iter().map(remark)).chain([String::new()]);
    let rows = totals::rows(report, short_name).into_iter().zip(remarks);
    let lines =
        rows.map(|(row, remark)| format!("{}  {}  {remark}", row.counts, row.time).trim_end().to_owned());
    lines.filter(|_| !report.kernels.is_empty()).collect()
}

/// Libraries' kernels have names of thousands of characters, of which the function's own tells most.
fn short_name(name: &str) -> String {
    let function = name.split('<').next().and_then(|path| path.rsplit("::").next()).unwrap_or(name);
    shortened(if name.chars().count() <= NAME_WIDTH { name } else { function }, NAME_WIDTH)
}

fn transfers(streams: &Streams) -> Vec<String> {
    let moved = streams.totals.iter().filter(|(_, total)| total.bytes > 0);
    let rows = moved.map(|(kind, Total { count, bytes: size, time_us })| {
        let (kind, rate) = (kind.replace('_', " "), *size as f64 / time_us.max(1e-3) / 1e3);
        format!(
            "{kind:20}  {:>8}  {:>12}  {:>11}  {rate:>7.1}",
            grouped(*count),
            bytes(*size),
            duration(*time_us)
        )
    });
    let head = format!("{:20}  {:>8}  {:>12}  {:>11}  {:>7}", "Transfer", "Count", "Size", "Time", "GB/s");
    Some([head].into_iter().chain(rows).collect::<Vec<_>>())
        .filter(|lines| lines.len() > 1)
        .unwrap_or_default()
}

/// A line for each stream, in which a column shows what the stream did most of.
fn timeline(streams: &Streams) -> Vec<String> {
    let Some((start, end)) = streams.extent() else { return Vec::new() };
    let (lanes, step) = (streams.lanes(), (end - start) / COLUMNS as f64);
    let mut lines =
        vec![format!("Streams from {} to {}, {} a column", duration(start), duration(end), duration(step))];
    let mut legend = BTreeMap::new();
    for (&stream, spans) in lanes.iter().take(MOST_STREAMS_SHOWN) {
        let mut columns = vec![BTreeMap::new(); COLUMNS];
        for span in spans {
            let (from, to) = ((span.start_us - start) / step, (span.end_us - start) / step);
            for (column, shares) in
                columns.iter_mut().enumerate().take(to.ceil() as usize).skip(from as usize)
            {
                let share = to.min(column as f64 + 1.0) - from.max(column as f64);
                *shares.entry(span.activity.kind()).or_insert(0.0) += share;
            }
        }
        let marks = columns.into_iter().map(|shares| {
            let most = shares.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)).map(|(kind, _)| kind);
            legend.extend(most);
            most.map_or(' ', |(mark, _)| mark)
        });
        lines.push(format!("  {:10} |{}|", stream_name(stream), marks.collect::<String>()));
    }
    if lanes.len() > MOST_STREAMS_SHOWN {
        lines.push(format!("  and {}", counted((lanes.len() - MOST_STREAMS_SHOWN) as u64, "more stream")));
    }
    lines.push(format!(
        "  {}",
        legend.iter().map(|(mark, kind)| format!("{mark} {kind}")).collect::<Vec<_>>().join("   ")
    ));
    lines
}
