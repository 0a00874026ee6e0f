//! What kernels print, up to a limit.

use std::ops::ControlFlow;

use sim_core::{Event, EventKind, Interests, Probe, Profile, Progress};

pub(crate) const MOST_CALLS: u64 = 100_000;
pub(crate) const MOST_BYTES: usize = 64 << 20;

/// Keeps the kernels' output, and passes every event on to another probe but for output past the limit.
pub(crate) struct Transcript<'a> {
    next: &'a mut dyn Probe,
    calls: u64,
    pub(crate) text: String,
    pub(crate) dropped: u64,
}

impl<'a> Transcript<'a> {
    pub(crate) fn new(next: &'a mut dyn Probe) -> Self {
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
