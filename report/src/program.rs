//! What a whole program did beside its launches: the work of its streams over time, and how it ended.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::Serialize;

use crate::words::{bytes, counted, duration, grouped, shortened};
use crate::{Bound, KernelTotals, Report, findings, text};

/// The timeline keeps so many spans; the totals count all.
const MOST_SPANS: usize = 1_000_000;
const MOST_STREAMS_SHOWN: usize = 16;
const COLUMNS: usize = 84;
const NAME_WIDTH: usize = 40;

/// A program's run.
#[derive(Clone, Debug, Serialize)]
pub struct ProgramRun {
    /// What the user called it.
    pub name: String,
    /// Its arguments.
    pub arguments: Vec<String>,
    /// How it ended.
    #[serde(flatten)]
    pub ending: Ending,
    /// The calls that failed.
    pub warnings: Vec<String>,
    /// What its streams did.
    #[serde(flatten)]
    pub streams: Streams,
}

/// How a program ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case", tag = "ending", content = "code")]
#[non_exhaustive]
pub enum Ending {
    /// With this exit code.
    Exited(i32),
    /// By this signal, such as a segmentation fault.
    Killed(i32),
    /// By this signal to warpsim.
    Interrupted(i32),
    /// It needed something that warpsim cannot do.
    Stopped,
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exited(code) => write!(f, "exited with code {code}"),
            Self::Killed(6) => write!(f, "aborted"),
            Self::Killed(11) => write!(f, "crashed with a segmentation fault"),
            Self::Killed(signal) => write!(f, "was ended by signal {signal}"),
            Self::Interrupted(_) => write!(f, "was interrupted"),
            Self::Stopped => write!(f, "was stopped"),
        }
    }
}

/// What a stream can be doing.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case", tag = "kind", content = "name")]
#[non_exhaustive]
#[expect(missing_docs, reason = "`name` explains the variants")]
pub enum Activity {
    Kernel(Arc<str>),
    CopyToDevice,
    CopyToHost,
    CopyWithinDevice,
    CopyWithinHost,
    Set,
    Migration,
    Callback,
}

impl Activity {
    /// A kernel's name, or else a description.
    pub fn name(&self) -> &str {
        if let Self::Kernel(name) = self { name } else { self.kind().1 }
    }

    /// Its mark in a timeline, and what the mark stands for.
    pub(crate) fn kind(&self) -> (char, &'static str) {
        match self {
            Self::Kernel(_) => ('#', "kernel"),
            Self::CopyToDevice => ('>', "copy to device"),
            Self::CopyToHost => ('<', "copy to host"),
            Self::CopyWithinDevice => ('=', "copy within device"),
            Self::CopyWithinHost => ('-', "copy within host"),
            Self::Set => ('0', "set"),
            Self::Migration => ('~', "migration"),
            Self::Callback => ('f', "callback"),
        }
    }
}

/// One piece of a stream's work.
#[derive(Clone, Debug, Serialize)]
pub struct Span {
    /// Streams count from 1 in the order of their creation; 0 is the default stream.
    pub stream: u32,
    /// What it was.
    #[serde(flatten)]
    pub activity: Activity,
    /// The bytes that it moved or set.
    pub bytes: u64,
    /// When it began, in simulated time from the program's start.
    pub start_us: f64,
    /// When it ended.
    pub end_us: f64,
}

/// All the spans of one kind.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Total {
    /// How many there were.
    pub count: u64,
    /// Their bytes.
    pub bytes: u64,
    /// Their time.
    pub time_us: f64,
}

/// The work of all streams.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Streams {
    /// The simulated time from the program's start to its end.
    pub elapsed_us: f64,
    /// By kind, such as `copy_to_device`.
    pub totals: BTreeMap<String, Total>,
    /// In the order of their ends.
    pub timeline: Vec<Span>,
    /// The spans past the limit, which only the totals have.
    pub timeline_dropped: u64,
}

impl Streams {
    /// Adds a span.
    pub fn record(&mut self, span: Span) {
        let total = self.totals.entry(span.activity.kind().1.replace(' ', "_")).or_default();
        total.count += 1;
        total.bytes += span.bytes;
        total.time_us += span.end_us - span.start_us;
        if self.timeline.len() < MOST_SPANS { self.timeline.push(span) } else { self.timeline_dropped += 1 }
    }

    /// The spans of each stream.
    pub(crate) fn lanes(&self) -> BTreeMap<u32, Vec<&Span>> {
        let mut lanes: BTreeMap<_, Vec<_>> = BTreeMap::new();
        self.timeline.iter().for_each(|span| lanes.entry(span.stream).or_default().push(span));
        lanes
    }

    /// The start of the first span and the end of the last, if any time lies between.
    pub(crate) fn extent(&self) -> Option<(f64, f64)> {
        let start = self.timeline.iter().map(|span| span.start_us).reduce(f64::min)?;
        Some((start, self.timeline.iter().map(|span| span.end_us).fold(start, f64::max)))
            .filter(|(_, end)| *end > start)
    }
}

pub(crate) fn stream_name(stream: u32) -> String {
    if stream == 0 { "default".to_owned() } else { format!("stream {stream}") }
}

/// A program's report for a terminal: a line for each kernel, the totals, and a timeline of its streams.
pub fn program_text(report: &Report, run: &ProgramRun) -> String {
    let is_timed = report.cycles().is_some() || report.kernels.is_empty();
    let mut paragraphs = vec![vec![headline(report, run)], kernels(report), transfers(&run.streams)];
    paragraphs.extend([if is_timed { timeline(&run.streams) } else { Vec::new() }, text::notes(report)]);
    text::joined(paragraphs)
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
    let name = |totals: &KernelTotals| short_name(&report.listing.kernel_names[totals.longest.kernel_index]);
    let width =
        report.kernels.iter().map(|totals| name(totals).chars().count()).fold("Kernel".len(), usize::max);
    let row = |name: &str, launches, instructions, cycles: Option<u64>, remark: &str| {
        let time =
            cycles.map_or("-".to_owned(), |cycles| duration(report.config.microseconds(cycles as f64)));
        let (launches, instructions) = (grouped(launches), grouped(instructions));
        format!("{name:width$}  {launches:>8}  {instructions:>17}  {time:>11}  {remark}")
            .trim_end()
            .to_owned()
    };
    let rows = report.kernels.iter().map(|totals| {
        let bound = Bound::of(&totals.longest).map(|bound| bound.name().to_string());
        let finding = findings(&totals.longest).into_iter().next().map(|finding| {
            let line = finding.origin.and_then(|origin| report.listing.source_line(origin));
            line.map_or(finding.kind.to_string(), |line| format!("{} at {line}", finding.kind))
        });
        let remark = bound.into_iter().chain(finding).collect::<Vec<_>>().join("; ");
        row(&name(totals), totals.launches, totals.warp_instructions, totals.cycles, &remark)
    });
    let sum = |count: fn(&KernelTotals) -> u64| report.kernels.iter().map(count).sum();
    let all = row(
        "All",
        sum(|totals| totals.launches),
        sum(|totals| totals.warp_instructions),
        report.cycles(),
        "",
    );
    let head =
        format!("{:width$}  Launches  Warp instructions  {:>11}  Bound by; main finding", "Kernel", "Time");
    if report.kernels.is_empty() { Vec::new() } else { [head].into_iter().chain(rows).chain([all]).collect() }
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
