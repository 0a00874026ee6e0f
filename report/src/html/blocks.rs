//! Where and when the blocks ran.

use std::ops::Range;

use maud::{Markup, html};
use sim_core::{BlockSpan, Timing};

use super::Subject;
use super::glossary::prose;
use super::timeline::Timeline;
use crate::chart::svg::Pixels;
use crate::ratio;
use crate::words::{counted, grouped};

const MOST_SMS: usize = 256;
/// The intervals over which an SM's blocks are averaged.
const INTERVALS: usize = 120;
/// Of the watched SM's blocks, only the first are drawn one by one.
const MOST_BLOCKS: usize = 200;

pub(super) fn section(subject: &Subject<'_>) -> Option<Markup> {
    let (profile, timing) = (subject.profile, subject.profile.timing.as_ref()?);
    let cycles = timing.blocks.iter().map(|block| block.start.0).min()?..timing.cycles.0;
    let wave = profile.wave();
    Some(html! {
        p {
            (prose(
                "Each row is an [SM], filled as far as it is full of [blocks]. A ragged right edge is a [tail]. "
            ))
            "The GPU holds " (counted(wave, "block")) " at once, so this grid is "
            b { (format!("{:.2}", ratio(profile.grid.count(), wave))) " " (prose("[waves]")) } ". The first block starts at cycle "
            (grouped(cycles.start)) (prose(", because of the [launch cost]."))
            @if profile.config.sm_count as usize > MOST_SMS { " Only the first " (MOST_SMS) " SMs are drawn." }
        }
        (every_sm(subject, timing, cycles))
        @if let Some(blocks) = one_sm(subject, timing) { (blocks) }
    })
}

/// For each SM and each interval of `cycles`, the mean number of resident blocks.
fn residents(blocks: &[BlockSpan], sms: usize, cycles: &Range<u64>) -> Vec<[f64; INTERVALS]> {
    let place = |cycle: u64| INTERVALS as f64 * ratio(cycle - cycles.start, cycles.end - cycles.start);
    let mut residents = vec![[0.0; INTERVALS]; sms];
    for block in blocks.iter().filter(|block| (block.sm as usize) < sms) {
        let (start, end) = (place(block.start.0), place(block.end.0));
        let intervals = residents[block.sm as usize].iter_mut().enumerate();
        for (interval, mean) in intervals.take(end.ceil() as usize).skip(start as usize) {
            *mean += end.min(interval as f64 + 1.0) - start.max(interval as f64);
        }
    }
    residents
}

fn every_sm(subject: &Subject<'_>, timing: &Timing, cycles: Range<u64>) -> Markup {
    let sms = (subject.profile.config.sm_count as usize).min(MOST_SMS);
    let room = f64::from(subject.profile.occupancy.blocks_per_sm);
    let width = (cycles.end - cycles.start) as f64 / INTERVALS as f64;
    let marks = html! {
        g transform={ "scale(" (width) " 1)" } {
            @for (sm, means) in residents(&timing.blocks, sms, &cycles).iter().enumerate() {
                // An SM with any block at all must show.
                @let heights = means.map(|mean| if mean > 0.0 { (9.0 * mean / room).round().max(1.0) } else { 0.0 });
                path.resident d={
                    "M0 " (10 * sm + 10)
                    @for run in heights.chunk_by(|a, b| a == b) {
                        "V" (Pixels(10.0 * sm as f64 + 10.0 - run[0])) "h" (run.len())
                    }
                    "V" (10 * sm + 10)
                } { title { "SM " (sm) ": busy for " (counted(timing.active_cycles[sm].0, "cycle")) } }
            }
        }
    };
    let row_height = (400 / sms as u32).clamp(3, 32);
    let labelled = |sm: usize| sm.is_multiple_of(if row_height < 14 { 8 } else { 1 });
    let rows = (0..sms).map(|sm| html! { @if labelled(sm) { "SM " (sm) } }).collect();
    let description = "The blocks resident on each SM over time".to_owned();
    Timeline { id: subject.id("sm-zoom"), description, cycles, rows, row_height }.draw(&marks, &html! {})
}

/// The watched SM's blocks, each in the first row that is free.
fn one_sm(subject: &Subject<'_>, timing: &Timing) -> Option<Markup> {
    let sm = subject.recording.warps.sm;
    let all = timing.blocks.iter().enumerate().filter(|(_, block)| block.sm == sm);
    let (mut ends, mut placed) = (Vec::new(), Vec::new());
    for (number, block) in all.clone().take(MOST_BLOCKS) {
        let row = ends.iter().position(|&end| end <= block.start).unwrap_or(ends.len());
        ends.resize(ends.len().max(row + 1), block.end);
        ends[row] = block.end;
        placed.push((number, block.start.0, block.end.0, row));
    }
    let first = placed.iter().map(|&(_, start, ..)| start).min()?;
    let timeline = Timeline {
        id: subject.id("block-zoom"),
        description: format!("The blocks of SM {sm}"),
        cycles: first..ends.iter().max()?.0,
        rows: (0..ends.len()).map(|row| html! { "place " (row) }).collect(),
        row_height: 18,
    };
    let boxes = html! {
        @for &(number, start, end, row) in &placed {
            svg x=(timeline.across(start)) y=(18 * row) width=(timeline.across(first + end - start)) height="17" {
                title { "Block " (number) ": cycles " (grouped(start)) " to " (grouped(end)) }
                rect.block width="100%" height="17" {}
                text x="4" y="12" { (number) }
            }
        }
    };
    Some(html! {
        h3 { @if all.count() > MOST_BLOCKS { "The first " (MOST_BLOCKS) } @else { "The" } " blocks of SM " (sm) ", by number" }
        (timeline.draw(&html! {}, &boxes))
    })
}

#[cfg(test)]
mod tests {
    use sim_core::Cycles;

    use super::*;

    #[test]
    fn a_block_counts_for_the_part_of_an_interval_that_it_covers() {
        let block = |sm, start, end| {
            let mut span = BlockSpan::default();
            (span.sm, span.start, span.end) = (sm, Cycles(start), Cycles(end));
            span
        };
        let means =
            residents(&[block(1, 100, 125), block(1, 115, 120), block(2, 100, 1300)], 2, &(100..1300));
        assert_eq!(means[0], [0.0; INTERVALS]);
        assert_eq!(means[1][..4], [1.0, 1.5, 0.5, 0.0]);
    }
}
