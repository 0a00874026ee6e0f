//! What kernels print, up to a limit.

use std::ops::ControlFlow;

use report::{Report, grouped};
use sim_core::{Event, EventKind, Interests, Probe, Profile, Progress};

const MOST_CALLS: u64 = 100_000;
pub(crate) const MOST_BYTES: usize = 64 << 20;

/// A warning of any output that came past the limit.
pub(crate) fn dropped_output(report: &Report) -> Option<String> {
    let (dropped, calls, mebibytes) = (grouped(report.output_dropped), grouped(MOST_CALLS), MOST_BYTES >> 20);
    (report.output_dropped > 0)
        .then(|| format!("{dropped} calls of printf came past the limit of {calls} calls or {mebibytes} MiB"))
}

/// Keeps the kernels' output, and passes every event on to another probe but for output past the limit.
pub(super) struct Transcript<'a> {
    next: &'a mut dyn Probe,
    calls: u64,
    pub(super) text: String,
    pub(super) dropped: u64,
}

impl<'a> Transcript<'a> {
    pub(super) fn new(next: &'a mut dyn Probe) -> Self {
        Self { next, calls: 0, text: String::new(), dropped: 0 }
    }
}

impl Probe for Transcript<'_> {
    fn interests(&self) -> Interests {
        self.next.interests()
    }

    fn launch_started(&mut self, profile: &Profile) {
        self.next.launch_started(profile);
    }

    fn launch_ended(&mut self, profile: &Profile) {
        self.next.launch_ended(profile);
    }

    fn event(&mut self, event: &Event) {
        if let EventKind::Output(text) = &event.kind {
            if self.calls == MOST_CALLS || self.text.len() >= MOST_BYTES {
                self.dropped += 1;
                return;
            }
            self.calls += 1;
            self.text.push_str(text);
        }
        self.next.event(event);
    }

    fn progress(&mut self, progress: &Progress) -> ControlFlow<()> {
        self.next.progress(progress)
    }
}
