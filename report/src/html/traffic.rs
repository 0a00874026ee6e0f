//! The bytes that pass between the levels of memory, and how busy each unit is.

use maud::{Markup, PreEscaped, html};
use sim_core::MemorySpace::{Global, Local, Shared};
use sim_core::counters::DramCounters;
use sim_core::{AccessKind, Cycle, MemorySpace, Profile, Timing};

use super::Subject;
use super::glossary::prose;
use crate::chart::{Axis, BarChart, Chart};
use crate::words::{bytes, counted, percent};
use crate::{SECTOR_BYTES, ratio, utilisations};

const MOST_SAMPLES: usize = 160;
const UNITS_SHOWN: usize = 8;

/// DRAM's counters at times that move further apart as the launch grows longer.
#[derive(Default)]
pub(super) struct DramHistory {
    samples: Vec<(Cycle, [u64; 2])>,
    spacing: u64,
}

impl DramHistory {
    pub(super) fn offer(&mut self, now: Cycle, dram: &DramCounters) {
        if self.samples.last().is_none_or(|(last, _)| now.0 > last.0 + self.spacing) {
            self.samples.push((now, [dram.read_bytes, dram.write_bytes]));
        }
        if self.samples.len() > MOST_SAMPLES {
            self.samples = self.samples.iter().copied().step_by(2).collect();
            self.spacing = 2 * (now.0 - self.samples[0].0.0) / MOST_SAMPLES as u64;
        }
    }

    fn chart(&self, profile: &Profile, timing: &Timing) -> Chart {
        let cycle = |cycle: Cycle| cycle.0.saturating_sub(timing.start.0) as f64;
        let rates = |direction: usize| {
            self.samples.windows(2).map(move |ends| {
                let (from, to) = (cycle(ends[0].0), cycle(ends[1].0));
                let moved = (ends[1].1[direction] - ends[0].1[direction]) as f64;
                ((from + to) / 2.0, moved / profile.config.microseconds(to - from) / 1e3)
            })
        };
        let peak = profile.config.dram.peak_bytes_per_second() / 1e9;
        Chart::new("DRAM bandwidth over time", Axis::tight("cycle"), Axis::linear("GB/s"))
            .line("read", rates(0))
            .line("written", rates(1))
            .guide(
                "peak, for both together",
                [timing.launch_cycles, timing.cycles].map(|end| (end.0 as f64, peak)),
            )
    }
}

pub(super) fn section(subject: &Subject<'_>) -> Option<Markup> {
    let (profile, timing) = (subject.profile, subject.profile.timing.as_ref()?);
    let busiest: Vec<_> = utilisations(profile).into_iter().take(UNITS_SHOWN).collect();
    let axis = Axis::linear("% of its peak").including(100.0);
    let units =
        BarChart::new("The busiest units", axis, busiest.iter().map(|unit| unit.resource.to_string()))
            .series("busy", busiest.iter().map(|unit| (100.0 * unit.busy).round()));
    Some(html! {
        p { (prose(
            "A load tries [L1], then [L2], then [DRAM]. Each level is larger and slower than the one before, and \
             passes on only what it lacks. Thicker arrows carry more bytes."
        )) }
        (hierarchy(timing))
        div.charts {
            (PreEscaped(units.svg()))
            @if timing.dram.read_bytes + timing.dram.write_bytes > 0 {
                (PreEscaped(subject.recording.dram.chart(profile, timing).svg()))
            }
        }
    })
}

fn hierarchy(timing: &Timing) -> Markup {
    let Timing { sm, l2, dram, .. } = timing;
    let (cached, shared) = (sm.traffic_to(&[Global, Local]), sm.traffic_to(&[Shared]));
    let loaded = |space: MemorySpace| sm.traffic(space, AccessKind::Load).sectors;
    let loaded = loaded(Global) + loaded(Local);
    let links = [
        [loaded, cached.sectors - loaded].map(|sectors| sectors * SECTOR_BYTES),
        [l2.read_sectors, l2.write_sectors + l2.atomic_sectors].map(|sectors| sectors * SECTOR_BYTES),
        [dram.read_bytes, dram.write_bytes],
    ];
    let most = links.as_flattened().iter().copied().max().unwrap_or(0);
    let link = |[read, written]: [u64; 2]| {
        html! {
            div.link {
                @for (class, moved) in [("read", read), ("written", written)] {
                    span { (bytes(moved)) " " (class) }
                    div.arrow.(class) style=(format!("--width:{:.0}px", 1.0 + 13.0 * ratio(moved, most))) {}
                }
            }
        }
    };
    let level = |name: &str, hits: u64, all: u64, what: &str| {
        html! {
            div.level { b { (prose(name)) } @if all > 0 { (percent(ratio(hits, all))) " " (prose(what)) } @else { "not used" } }
        }
    };
    html! {
        div.hierarchy {
            div.level {
                b { (prose("[Warps]")) }
                span { (counted(cached.requests, "request")) " to L1" }
                span { (counted(shared.requests, "request")) " to " (prose("[shared memory]")) }
            }
            (link(links[0]))
            (level("[L1]", cached.sector_hits, cached.sectors, "[hit rate]"))
            (link(links[1]))
            (level("[L2]", l2.hit_sectors, l2.sectors(), "[hit rate]"))
            (link(links[2]))
            (level("[DRAM]", dram.row_hits, dram.row_hits + dram.row_misses, "[row hits]"))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_history_stays_small_and_even() {
        let mut history = DramHistory::default();
        (0..100_000).for_each(|window| history.offer(Cycle(200 * window), &DramCounters::default()));
        assert!((MOST_SAMPLES / 2..=MOST_SAMPLES).contains(&history.samples.len()));
        assert!(history.samples.windows(2).all(|ends| ends[1].0.0 - ends[0].0.0 < 20_000_000 / 40));
    }
}
