//! Source, PTX and machine code side by side, each line tinted by its cost.

use std::cmp::Reverse;

use isa::{Origin, SourceLine};
use maud::{Markup, html};
use sim_core::counters::{InstructionCounters, sum};

use super::glossary::{prose, stall_link};
use super::{LONGEST_NAME, Subject};
use crate::lines::{ranked_stalls, warp_cycles};
use crate::words::{awaited, counted, grouped, percent, shortened};
use crate::{findings, ratio};

/// Only the costliest instructions of a longer kernel are listed.
const MOST_INSTRUCTIONS: usize = 1200;
/// Source lines without code are shown between those with, if they are no more than this many together.
const MOST_BETWEEN: u32 = 6;
/// A source line with many instructions shows this many, and the rest on request.
const ROWS_IN_VIEW: usize = 6;

/// The id of the line that a finding points at.
pub(super) fn anchor(subject: &Subject<'_>, origin: Origin) -> String {
    match source_of(subject, origin) {
        Some(SourceLine { file, line }) => subject.id(format_args!("source-{file}-{line}")),
        None => subject.id(format_args!("line-{}", origin.line)),
    }
}

/// An instruction's source line, if its text is at hand.
fn source_of(subject: &Subject<'_>, origin: Origin) -> Option<SourceLine> {
    subject.listing.source_line(origin).and(origin.source)
}

struct Table<'a> {
    subject: &'a Subject<'a>,
    /// The cost of the kernel.
    total: u64,
    has_source: bool,
}

pub(super) fn section(subject: &Subject<'_>) -> Markup {
    let (profile, listed) = (subject.profile, listed(subject));
    let source = |pc: usize| source_of(subject, subject.origin(pc));
    let has_source = listed.iter().any(|&pc| source(pc).is_some());
    let table = Table { subject, total: warp_cycles(&profile.total()), has_source };
    let groups: Vec<_> = listed.chunk_by(|&a, &b| source(a) == source(b)).collect();
    let previous = std::iter::once(None).chain(groups.iter().map(|group| source(group[0])));
    html! {
        p {
            @if profile.timing.is_some() {
                (prose(
                    "A line's cost is its share of all the [cycles] that [warps] spent, and a darker line costs more. \
                     A [stall] belongs to the instruction that waits, so a slow load shows where its value is used. "
                ))
            } @else { "A line's cost is its share of the instructions executed, and a darker line costs more. " }
            (prose("[Machine code] stands beside the [PTX] that it came from, rather than in the order that it runs."))
            @if listed.len() < profile.instructions.len() {
                " Of " (counted(profile.instructions.len() as u64, "instruction")) ", the " (grouped(listed.len() as u64))
                @if listed.len() < MOST_INSTRUCTIONS { " that ran" } @else { " costliest" } " are listed."
            }
        }
        @if has_source { label.alone { input type="checkbox"; " Show the source alone" } }
        div.code.with-source[has_source] tabindex="0" role="region" aria-label="Code" {
            div.group.heading {
                @if has_source { div.source { "Source" } }
                div.machine { table { tr {
                    th.ptx { "PTX" } th.sass { "Machine code" } th.cost { "Cost" } th.runs { "Runs" }
                    th.lanes { "Lanes" } th.waits { "Waits most for" }
                } } }
            }
            @for (group, previous) in groups.iter().zip(previous) {
                @if let Some(line) = source(group[0]) { (table.between(previous, line)) }
                (table.group(source(group[0]), group))
            }
        }
    }
}

/// The instructions to list, in the order of their lines.
fn listed(subject: &Subject<'_>) -> Vec<usize> {
    let counters = &subject.profile.instructions;
    let found: Vec<_> = findings(subject.profile).iter().filter_map(|finding| finding.origin).collect();
    let mut listed: Vec<_> = (0..counters.len()).filter(|&pc| counters[pc].executed > 0).collect();
    listed.sort_by_cached_key(|&pc| Reverse(warp_cycles(&counters[pc])));
    // A finding's line is always there to link to.
    let pinned =
        found.iter().filter_map(|&origin| listed.iter().copied().find(|&pc| subject.origin(pc) == origin));
    let mut listed: Vec<_> = pinned.chain(listed.iter().copied().take(MOST_INSTRUCTIONS)).collect();
    listed.sort_by_key(|&pc| {
        let (origin, source) = (subject.origin(pc), source_of(subject, subject.origin(pc)));
        (source.is_none(), source, origin.line, pc)
    });
    listed.dedup();
    listed
}

impl Table<'_> {
    fn share(&self, counters: &InstructionCounters) -> f64 {
        ratio(warp_cycles(counters), self.total)
    }

    /// The class that tints a line of this cost.
    fn heat(&self, counters: &InstructionCounters) -> &'static str {
        match self.share(counters) {
            ..0.01 => "heat-0",
            ..0.04 => "heat-1",
            ..0.12 => "heat-2",
            ..0.3 => "heat-3",
            _ => "heat-4",
        }
    }

    fn source_line(&self, SourceLine { file, line }: SourceLine) -> Markup {
        let text = self.subject.listing.sources[file as usize].as_ref().and_then(|text| text.line(line));
        html! { span.place { (line) } code { (shortened(text.unwrap_or_default(), 2 * LONGEST_NAME)) } }
    }

    /// What comes between two source lines: the lines without code, or the name of a new file.
    fn between(&self, previous: Option<SourceLine>, next: SourceLine) -> Markup {
        let name = self.subject.listing.sources[next.file as usize].as_ref().map_or("", |text| text.name());
        html! {
            @match previous.filter(|previous| previous.file == next.file) {
                Some(previous) if next.line - previous.line <= MOST_BETWEEN + 1 => {
                    @for line in previous.line + 1..next.line {
                        div.group { div.source.cold { (self.source_line(SourceLine { line, ..next })) } }
                    }
                }
                Some(_) => div.gap { "⋮" },
                None => div.gap { (shortened(name, LONGEST_NAME)) },
            }
        }
    }

    /// A source line beside its instructions.
    fn group(&self, source: Option<SourceLine>, group: &[usize]) -> Markup {
        let subject = self.subject;
        let counters: InstructionCounters = sum(group.iter().map(|&pc| &subject.profile.instructions[pc]));
        let stalls = ranked_stalls(&counters)
            .into_iter()
            .map(|(stall, cycles)| (stall, ratio(cycles, warp_cycles(&counters))));
        let (shown, folded) = if source.is_some() { self.fold(group) } else { (group.to_vec(), Vec::new()) };
        html! {
            div.group id=[source.map(|_| anchor(subject, subject.origin(group[0])))] {
                @if self.has_source {
                    div.source.(self.heat(&counters)) {
                        @if let Some(line) = source { (self.source_line(line)) } @else { span {} i { "No source line" } }
                        @if self.share(&counters) >= 0.005 {
                            b { (percent(self.share(&counters))) }
                            small {
                                @for (stall, share) in stalls.take(3).filter(|&(_, share)| share >= 0.1) {
                                    span { (percent(share)) " for " (awaited(stall)) }
                                }
                            }
                        }
                    }
                }
                div.machine {
                    (self.rows(&shown, source.is_none()))
                    @if !folded.is_empty() {
                        details { summary { (counted(folded.len() as u64, "cheaper instruction")) } (self.rows(&folded, false)) }
                    }
                }
            }
        }
    }

    /// A source line's costliest instructions, and the rest if they are worth hiding.
    fn fold(&self, group: &[usize]) -> (Vec<usize>, Vec<usize>) {
        let mut by_cost = group.to_vec();
        by_cost.sort_by_key(|&pc| Reverse(warp_cycles(&self.subject.profile.instructions[pc])));
        by_cost.truncate(if group.len() > 2 * ROWS_IN_VIEW { ROWS_IN_VIEW } else { group.len() });
        group.iter().partition(|pc| by_cost.contains(pc))
    }

    fn rows(&self, instructions: &[usize], are_anchors: bool) -> Markup {
        let line = |pc: usize| self.subject.origin(pc).line;
        html! {
            table {
                @for same_line in instructions.chunk_by(|&a, &b| line(a) == line(b)) {
                    @for (index, &pc) in same_line.iter().enumerate() { (self.row(pc, index == 0, are_anchors)) }
                }
            }
        }
    }

    /// An instruction. The first of a PTX line quotes that line.
    fn row(&self, pc: usize, is_first: bool, is_anchor: bool) -> Markup {
        let (subject, origin) = (self.subject, self.subject.origin(pc));
        let counters = &subject.profile.instructions[pc];
        html! {
            tr class=(self.heat(counters)) id=[(is_first && is_anchor).then(|| anchor(subject, origin))] {
                td.ptx {
                    @if let Some(line) = subject.listing.assembled_line(origin).filter(|_| is_first) {
                        i { (line.line) } (line.excerpt(LONGEST_NAME))
                    }
                }
                td.sass { i { (pc) } (subject.instruction(pc)) }
                td.cost { (format!("{:.1}%", 100.0 * self.share(counters))) }
                td.runs { (grouped(counters.executed)) }
                td.lanes { (format!("{:.0}", ratio(counters.active_lanes, counters.executed))) }
                td.waits { @if let Some((stall, _)) = ranked_stalls(counters).first() { (stall_link(*stall)) } }
            }
        }
    }
}
