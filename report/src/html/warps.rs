//! What each warp of one SM does in each cycle of a window.

use std::collections::BTreeSet;
use std::ops::Range;

use isa::Pc;
use maud::{Markup, html};
use sim_core::{Event, EventKind, Profile, Stall};
use strum::VariantArray;

use super::Subject;
use super::glossary::prose;
use super::timeline::Timeline;
use super::waiting::State;
use crate::words::{awaited, counted, grouped, percent};
use crate::{View, ratio};

/// The window ends early once it holds this many marks.
const MOST_MARKS: usize = 16_000;
/// The longest marks say what they are under the pointer. In a short window all do.
const MOST_TITLES: usize = 1000;
/// The length of a window that nobody chose.
const USUAL_CYCLES: u64 = 4000;

pub(super) struct WarpHistory {
    pub sm: u32,
    launch_start: u64,
    /// Counted from the launch's start. Unless chosen, it opens with the SM's first event.
    window: Option<Range<u64>>,
    is_cut_short: bool,
    marks: Vec<Mark>,
}

struct Mark {
    slot: u32,
    block: u64,
    warp: u32,
    pc: Pc,
    /// `None` for an issue.
    stall: Option<Stall>,
    cycles: Range<u64>,
}

impl WarpHistory {
    pub(super) fn new(profile: &Profile, view: &View) -> Self {
        Self {
            sm: view.sms.iter().flatten().next().copied().unwrap_or(0),
            launch_start: profile.timing.as_ref().map_or(0, |timing| timing.start.0),
            window: if profile.timing.is_some() { view.cycles.clone() } else { Some(0..0) },
            is_cut_short: false,
            marks: Vec::new(),
        }
    }

    pub(super) fn offer(&mut self, &Event { cycle, actor, ref kind, .. }: &Event) {
        let (pc, stall, start, length) = match *kind {
            _ if actor.sm != self.sm => return,
            EventKind::Issue { pc, .. } => (pc, None, cycle.0, 1),
            EventKind::Stall { pc, reason, start, length, .. } => (pc, Some(reason), start.0, length.0),
            _ => return,
        };
        let [now, start] = [cycle.0, start].map(|cycle| cycle.saturating_sub(self.launch_start));
        let window = self.window.get_or_insert(start..start + USUAL_CYCLES);
        if self.marks.len() >= MOST_MARKS && now < window.end {
            (window.end, self.is_cut_short) = (now, true);
        }
        // A stall may be told long after its start, so a window that has ended still takes those that began in it.
        if start < window.end && start + length > window.start {
            let cycles = start.max(window.start)..start + length;
            self.marks.push(Mark {
                slot: actor.slot,
                block: actor.block,
                warp: actor.warp,
                pc,
                stall,
                cycles,
            });
        }
    }
}

impl Mark {
    fn state(&self) -> State {
        self.stall.map_or(State::Issue, State::of)
    }

    fn title(&self, subject: &Subject<'_>) -> String {
        let Range { start, end } = self.cycles;
        let what = match self.stall {
            None => "issues".to_owned(),
            Some(stall) => format!("waits {} for {}, at", counted(end - start, "cycle"), awaited(stall)),
        };
        let instruction = subject.instruction(self.pc.index());
        format!(
            "Cycle {}: warp {} of block {} {what} {instruction:.60}",
            grouped(start),
            self.warp,
            self.block
        )
    }
}

/// A sub-core's scheduler, or one of its warp slots. They sort in the order of the rows.
type Row = (u32, Option<u32>);

pub(super) fn section(subject: &Subject<'_>) -> Option<Markup> {
    let (history, timing) = (&subject.recording.warps, subject.profile.timing.as_ref()?);
    let (Some(window), Some(last)) =
        (&history.window, history.marks.iter().map(|mark| mark.cycles.end).max())
    else {
        return Some(html! { p {
            "SM " (history.sm) " held no warp in the chosen cycles. The launch took "
            (counted(timing.cycles.0, "cycle")) ", and the next section shows when each SM was busy."
        } });
    };
    let (cycles, sub_cores) = (window.start..window.end.min(last), subject.profile.config.sm.sub_cores);
    let rows = history.marks.iter().flat_map(|mark| rows_of(mark, sub_cores));
    let rows = Vec::from_iter(rows.collect::<BTreeSet<_>>());
    let issues =
        history.marks.iter().filter(|mark| mark.stall.is_none() && mark.cycles.start < cycles.end).count();
    let used = ratio(issues as u64, (cycles.end - cycles.start) * u64::from(sub_cores));
    let description = format!(
        "In cycles {} to {} of SM {}, the schedulers issue in {} of their cycles.",
        grouped(cycles.start),
        grouped(cycles.end),
        history.sm,
        percent(used)
    );
    let labels = rows.iter().map(|row| match *row {
        (sub_core, None) => html! { b { "scheduler " (sub_core) } },
        (_, Some(slot)) => html! { "slot " (slot) },
    });
    let row_height = if rows.len() > 40 { 11 } else { 16 };
    let marks = marks(subject, &rows, &cycles);
    let timeline =
        Timeline { id: subject.id("warp-zoom"), description, cycles, rows: labels.collect(), row_height };
    Some(html! {
        p { (prose(
            "Each row follows one [warp slot]. A [scheduler]'s row has a mark whenever one of its [warps] issues. \
             Where that row stays full although its warps wait, their [latency is hidden|latency hiding]; where it \
             is empty, all of them wait at once."
        )) }
        p {
            b { (timeline.description) }
            @if history.is_cut_short { " The chart holds no more marks, so it ends there." }
            " " code { "--sm N" } " and " code { "--cycles FROM..TO" } " move the window."
        }
        (State::legend())
        (timeline.draw(&marks, &html! {}))
    })
}

fn rows_of(mark: &Mark, sub_cores: u32) -> [Row; 2] {
    [None, Some(mark.slot)].map(|slot| (mark.slot % sub_cores, slot))
}

/// One path for all the marks of a state keeps the page small.
fn marks(subject: &Subject<'_>, rows: &[Row], cycles: &Range<u64>) -> Markup {
    let all = &subject.recording.warps.marks;
    let tops = |mark: &Mark| {
        rows_of(mark, subject.profile.config.sm.sub_cores)
            .map(|row| 10 * rows.partition_point(|&other| other < row))
    };
    let outline = |mark: &Mark, top: usize, (offset, height): (u32, u32)| {
        let (x, width) = (mark.cycles.start - cycles.start, mark.cycles.end - mark.cycles.start);
        format!("M{x} {}h{width}v{height}H{x}z", top + offset as usize)
    };
    let mut longest: Vec<_> = all.iter().collect();
    longest.sort_by_key(|mark| std::cmp::Reverse(mark.cycles.end - mark.cycles.start));
    html! {
        @for (index, _) in rows.iter().enumerate().filter(|(_, (_, slot))| slot.is_none()) {
            rect.scheduler y=(10 * index) width="100%" height="9" {}
        }
        @for &state in State::VARIANTS {
            path class=(state.class()) d={
                @for mark in all.iter().filter(|mark| mark.state() == state) {
                    @for top in tops(mark).into_iter().skip(usize::from(state != State::Issue)) {
                        (outline(mark, top, state.band()))
                    }
                }
            } {}
        }
        g.hover {
            @for mark in longest.into_iter().take(MOST_TITLES) {
                path d=(outline(mark, tops(mark)[1], State::Issue.band())) { title { (mark.title(subject)) } }
            }
        }
    }
}
