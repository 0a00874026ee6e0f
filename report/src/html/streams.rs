//! A program's streams over time, in which copies and kernels that overlap lie above each other.

use maud::{Markup, html};

use super::timeline::Timeline;
use super::{LONGEST_NAME, MOST_NOTES};
use crate::program::stream_name;
use crate::text::headline;
use crate::words::{bytes, counted, duration, shortened};
use crate::{Activity, ProgramRun, Report, Span};

const MOST_STREAMS: usize = 32;
const MOST_SPANS_A_STREAM: usize = 500;

pub(super) fn section(report: &Report, run: &ProgramRun) -> Markup {
    html! {
        section id="streams" {
            h2 { "Streams" }
            p { (headline(report, run)) "." }
            ul.notes { @for warning in run.warnings.iter().take(MOST_NOTES) { li { (shortened(warning, 4 * LONGEST_NAME)) } } }
            @if let Some(extent) = run.streams.extent() { (picture(report, run, extent)) }
        }
    }
}

fn picture(report: &Report, run: &ProgramRun, (start, end): (f64, f64)) -> Markup {
    let cycle = |microseconds: f64| (microseconds * report.config.sm_clock_mhz).round() as u64;
    let mut lanes: Vec<_> = run.streams.lanes().into_iter().take(MOST_STREAMS).collect();
    for (_, spans) in &mut lanes {
        spans.sort_by(|a, b| (b.end_us - b.start_us).total_cmp(&(a.end_us - a.start_us)));
        spans.truncate(MOST_SPANS_A_STREAM);
    }
    let shown: usize = lanes.iter().map(|(_, spans)| spans.len()).sum();
    let left_out = (run.streams.timeline.len() - shown) as u64 + run.streams.timeline_dropped;
    let timeline = Timeline {
        id: "streams-zoom".to_owned(),
        description: "What each stream did over time".to_owned(),
        cycles: cycle(start)..cycle(end),
        rows: lanes.iter().map(|&(stream, _)| html! { (stream_name(stream)) }).collect(),
        row_height: 22,
    };
    let marks = html! {
        @for (row, (_, spans)) in lanes.iter().enumerate() {
            @for span in spans {
                rect class=(class(&span.activity)) x=(cycle(span.start_us) - cycle(start)) y=(10 * row + 1) height="8"
                    width=(cycle(span.end_us) - cycle(span.start_us)) { title { (tip(span)) } }
            }
        }
    };
    html! {
        p.legend {
            span.kernel-span { "kernel" } " " span.to-device { "to the device" } " " span.to-host { "to the host" } " "
            span.other-span { "other" }
        }
        (timeline.draw(&marks, &html! {}))
        @if left_out > 0 { p { "The picture leaves out " (counted(left_out, "span")) ", which the trace has." } }
    }
}

fn class(activity: &Activity) -> &'static str {
    match activity {
        Activity::Kernel(_) => "kernel-span",
        Activity::CopyToDevice | Activity::Migration => "to-device",
        Activity::CopyToHost => "to-host",
        _ => "other-span",
    }
}

fn tip(span: &Span) -> String {
    let size = if span.bytes > 0 { format!(", {}", bytes(span.bytes)) } else { String::new() };
    let (name, time) = (shortened(span.activity.name(), LONGEST_NAME), duration(span.end_us - span.start_us));
    format!("{name}{size}: {time}, from {}", duration(span.start_us))
}
