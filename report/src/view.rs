//! The part of a run that a page or a trace shows cycle by cycle.

use std::ops::Range;

/// Where to look. What is not set is left to the page or the trace.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct View {
    /// Only this launch. Launches count from 0, in the order of [`Report::launches`](crate::Report::launches).
    pub launch: Option<u64>,
    /// Only these cycles, counted from each launch's start.
    pub cycles: Option<Range<u64>>,
    /// Only these SMs.
    pub sms: Option<Vec<u32>>,
}

impl View {
    pub(crate) fn has_launch(&self, number: u64) -> bool {
        self.launch.is_none_or(|chosen| chosen == number)
    }
}
