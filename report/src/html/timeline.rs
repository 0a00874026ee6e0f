//! Rows of marks along an axis of cycles, which can be stretched and scrolled.

use std::ops::Range;

use maud::{Markup, html};

use crate::chart::Axis;
use crate::ratio;
use crate::words::grouped;

/// The height of the axis, in pixels.
const AXIS: u32 = 20;
const ZOOMS: [u32; 4] = [1, 4, 16, 64];

pub(super) struct Timeline {
    /// Unique on the page.
    pub id: String,
    /// What a screen reader says.
    pub description: String,
    pub cycles: Range<u64>,
    /// Each row's label, which may be empty.
    pub rows: Vec<Markup>,
    /// In pixels.
    pub row_height: u32,
}

impl Timeline {
    /// Where a cycle lies across the picture, as an SVG length.
    pub(super) fn across(&self, cycle: u64) -> String {
        format!("{:.3}%", 100.0 * ratio(cycle.saturating_sub(self.cycles.start), self.length()))
    }

    fn length(&self) -> u64 {
        self.cycles.end.saturating_sub(self.cycles.start).max(1)
    }

    /// In `marks`, x counts cycles from the first and a row is ten units high. `text` is not stretched: its x comes
    /// from [`Self::across`] and its y is in pixels.
    pub(super) fn draw(&self, marks: &Markup, text: &Markup) -> Markup {
        let height = self.rows.len() as u32 * self.row_height;
        html! {
            div.timeline {
                fieldset {
                    legend { "Zoom" }
                    @for zoom in ZOOMS {
                        label { input type="radio" name=(self.id) value=(zoom) checked[zoom == 1]; (zoom) "×" }
                    }
                }
                div.rows style={ "--row:" (self.row_height) "px" } {
                    div.labels { div.caption { "cycle" } @for label in &self.rows { div { (label) } } }
                    div.scroll tabindex="0" role="img" aria-label=(self.description) {
                        svg.sheet height=(AXIS + height) {
                            (self.ticks())
                            svg y=(AXIS) height=(height) preserveAspectRatio="none"
                                viewBox={ "0 0 " (self.length()) " " (10 * self.rows.len()) } { (marks) }
                            g transform={ "translate(0 " (AXIS) ")" } { (text) }
                        }
                    }
                }
            }
        }
    }

    /// A set of ticks for each zoom, of which the style sheet shows one.
    fn ticks(&self) -> Markup {
        html! {
            @for zoom in ZOOMS {
                @let scale = Axis::linear("").fit([self.length() as f64 / f64::from(zoom)].into_iter());
                @let step = scale.ticks.get(1).map_or(1, |(value, _)| (*value as u64).max(1));
                g class={ "ticks zoom-" (zoom) } {
                    @for cycle in (self.cycles.start.next_multiple_of(step)..self.cycles.end).step_by(step as usize) {
                        svg x=(self.across(cycle)) { path d="M.5 4V9999" {} text x="4" y="13" { (grouped(cycle)) } }
                    }
                }
            }
        }
    }
}
