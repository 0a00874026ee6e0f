//! The report as one page that needs no script and no network.
//!
//! A [`Recorder`] watches the run and keeps a bounded sample of it. Each section of the page is a module, which
//! holds the sample that it needs beside the picture that it draws. All markup goes through `maud`, so names and
//! source text stay text.

mod accesses;
mod blocks;
mod code;
mod glossary;
mod limits;
mod recorder;
mod splits;
mod streams;
mod summary;
mod timeline;
mod traffic;
mod waiting;
mod warps;

use isa::Origin;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use sim_core::Profile;

use crate::words::{counted, shape, shortened};
use crate::{Listing, Report, text};
pub use recorder::Recorder;
use recorder::Recording;

/// The page shows at most this many kernels in full: the longest.
const MOST_KERNELS: usize = 4;
/// A name, a line of code or a message is cut after this many characters.
const LONGEST_NAME: usize = 120;
const LONGEST_MESSAGE: usize = 4000;
const MOST_FAILURES: usize = 20;
const MOST_NOTES: usize = 200;
/// Should escaping ever fail, the browser still runs and fetches nothing.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";

/// The page for a run that `recorder` watched.
pub fn html(report: &Report, recorder: &Recorder) -> String {
    let subjects: Vec<_> = recorder.recordings().map(|recording| Subject::new(report, recording)).collect();
    let what = match (&report.program, &subjects[..]) {
        (Some(run), _) => shortened(&run.name, LONGEST_NAME),
        (_, [only]) => only.name(),
        _ => shortened(report.listing.assembled.name(), LONGEST_NAME),
    };
    let title = format!("{what} on {}", shortened(&report.config.name, LONGEST_NAME));
    let kernels: Vec<_> = subjects.iter().map(|subject| (subject, subject.sections())).collect();
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                title { (title) " – warpsim" }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                (contents(&kernels))
                main {
                    h1 { (title) }
                    (whole_run(report, subjects.len()))
                    @for (subject, sections) in &kernels { (subject.article(sections, kernels.len() > 1)) }
                    (glossary::section())
                    footer { "Simulated by warpsim " (env!("CARGO_PKG_VERSION")) "." }
                }
            }
        }
    };
    page.into_string()
}

fn contents(kernels: &[(&Subject<'_>, Vec<Section>)]) -> Markup {
    html! {
        nav aria-label="Contents" {
            p.brand { "warpsim" }
            @for (subject, sections) in kernels {
                @if kernels.len() > 1 { a.kernel href={ "#" (subject.id("top")) } { (subject.name()) } }
                @for section in sections { a href={ "#" (subject.id(section.key)) } { (section.title) } }
            }
            a href="#glossary" { "Glossary" }
        }
    }
}

/// What belongs to no one kernel: faults, checks, settings and the totals.
fn whole_run(report: &Report, shown: usize) -> Markup {
    let launches: u64 = report.kernels.iter().map(|totals| totals.launches).sum();
    html! {
        ul.notes { @for note in text::notes(report).iter().take(MOST_NOTES) { li { (shortened(note, 4 * LONGEST_NAME)) } } }
        @for failure in report.failures().take(MOST_FAILURES) { pre.failure { (shortened(&failure, LONGEST_MESSAGE)) } }
        @if launches > 1 {
            pre.totals tabindex="0" {
                @for line in text::launches(report).iter().take(MOST_NOTES) { (shortened(line, 4 * LONGEST_NAME)) "\n" }
            }
        }
        @if let Some(run) = &report.program { (streams::section(report, run)) }
        @if shown < report.kernels.len() {
            p { "This page shows " (shown) " of " (counted(report.kernels.len() as u64, "kernel")) ". "
                code { "--launch N" } " chooses another." }
        }
    }
}

/// One launch on the page.
struct Subject<'a> {
    listing: &'a Listing,
    profile: &'a Profile,
    recording: &'a Recording,
    launches: u64,
}

struct Section {
    key: &'static str,
    title: &'static str,
    body: Markup,
}

impl<'a> Subject<'a> {
    fn new(report: &'a Report, recording: &'a Recording) -> Self {
        let profile = &recording.profile;
        let totals = report.kernels.iter().find(|totals| totals.longest.kernel_index == profile.kernel_index);
        Self {
            listing: &report.listing,
            profile,
            recording,
            launches: totals.map_or(1, |totals| totals.launches),
        }
    }

    /// The sections that have something to show.
    fn sections(&self) -> Vec<Section> {
        let sections = [
            ("summary", "Summary", Some(summary::overview(self))),
            ("findings", "Findings", summary::findings(self)),
            ("code", "Code", Some(code::section(self))),
            ("accesses", "Memory accesses", accesses::section(self)),
            ("splits", "Divergence", splits::section(self)),
            ("warps", "Warps by cycle", warps::section(self)),
            ("blocks", "Blocks on SMs", blocks::section(self)),
            ("traffic", "Memory traffic", traffic::section(self)),
            ("roofline", "Roofline", limits::roofline(self)),
            ("occupancy", "Occupancy", Some(limits::occupancy(self))),
        ];
        sections
            .into_iter()
            .filter_map(|(key, title, body)| Some(Section { key, title, body: body? }))
            .collect()
    }

    fn article(&self, sections: &[Section], among_others: bool) -> Markup {
        html! {
            article id=(self.id("top")) {
                @if among_others { h2.kernel { (self.name()) } }
                p.launch {
                    (shape(self.profile.grid, "block")) " of " (shape(self.profile.block, "thread"))
                    @if self.launches > 1 { "; launch " (self.recording.number) ", one of this kernel's " (self.launches) }
                }
                @for section in sections {
                    section id=(self.id(section.key)) { h2 { (section.title) } (section.body) }
                }
            }
        }
    }

    fn name(&self) -> String {
        shortened(&self.listing.kernel_names[self.profile.kernel_index], LONGEST_NAME)
    }

    /// An element's id, which no other kernel's shares.
    fn id(&self, key: impl std::fmt::Display) -> String {
        format!("k{}-{key}", self.profile.kernel_index)
    }

    fn origin(&self, pc: usize) -> Origin {
        self.profile.kernel().origins.get(pc).copied().unwrap_or_default()
    }

    /// The line that the kernel's author wrote, with its place.
    fn quote(&self, origin: Origin) -> Markup {
        html! {
            @if let Some(line) = self.listing.written_line(origin) {
                span.place { (shortened(&line.to_string(), LONGEST_NAME)) } " " code { (line.excerpt(LONGEST_NAME)) }
            }
        }
    }

    fn instruction(&self, pc: usize) -> String {
        shortened(&isa::text::instruction(self.profile.kernel(), isa::Pc(pc as u32)), LONGEST_NAME)
    }
}

/// A share as a length in CSS or SVG.
fn extent(share: f64) -> String {
    format!("{:.2}%", 100.0 * share.clamp(0.0, 1.0))
}
