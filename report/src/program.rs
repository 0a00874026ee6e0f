//! What a whole program did beside its launches: the work of its streams over time, and how it ended.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::Serialize;

/// The timeline keeps so many spans; the totals count all.
const MOST_SPANS: usize = 1_000_000;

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
