//! What a run found, for people and for programs.
//!
//! A [`Report`] gathers the profiles of a run with its checks and its fault. [`text`] and [`json`] show it,
//! and so does [`html`], with what a [`Recorder`] saw. A [`Trace`] is written during the run, and a [`Diff`] after two.
//! What they share is worked out from a profile alone: what bounds it, the [`Finding`]s and the [`LineCost`]s.
//!
//! This crate is internal to `warpsim`. Any release may change what that crate does not re-export and document.

mod bound;
pub mod chart;
mod defect;
mod diff;
mod fault;
mod figures;
mod findings;
mod html;
mod json;
mod lines;
mod listing;
mod occupancy;
mod program;
mod run;
mod text;
mod trace;
mod view;
mod words;

use bound::{Bound, utilisations};
pub use defect::KernelDefect;
pub use diff::{Diff, SavedRun};
pub use fault::KernelFault;
pub use figures::{ELAPSED, Figures, figure_names, figures};
pub use findings::{Finding, FindingKind, findings};
pub use html::{Recorder, html};
pub use json::{json, json_with};
pub use lines::{LineCost, line_costs};
pub use listing::{Listing, Quote, Text};
pub use occupancy::Calculation;
pub use program::{Activity, Ending, ProgramRun, Span, Streams, Total};
pub use run::{KernelTotals, Report};
pub use text::{kernels_text, program_text, text};
pub use trace::Trace;
pub use view::View;
pub use words::{awaited, counted, grouped, readable, wrapped};

const SECTOR_BYTES: u64 = sim_core::Sectors::BYTES;

/// A ratio of nothing is zero.
fn ratio(part: u64, whole: u64) -> f64 {
    if whole == 0 { 0.0 } else { part as f64 / whole as f64 }
}
