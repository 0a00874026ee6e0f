//! A queue in order of time.

use std::collections::VecDeque;

use crate::time::Time;

/// Items come nearly in order, so insertion from the back beats a heap. Ties go to the lesser item.
pub(super) struct TimedQueue<T>(VecDeque<(Time, T)>);

impl<T> Default for TimedQueue<T> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<T: Copy + Ord> TimedQueue<T> {
    #[inline(always)]
    pub(super) fn push(&mut self, time: Time, item: T) {
        match self.0.back() {
            Some(&last) if last > (time, item) => {
                let later = self.0.iter().rev().take_while(|&&other| other > (time, item)).count();
                self.0.insert(self.0.len() - later, (time, item));
            }
            _ => self.0.push_back((time, item)),
        }
    }

    /// The items that are due before `time`.
    pub(super) fn before(&self, time: Time) -> impl Iterator<Item = T> + Clone {
        self.0.iter().take_while(move |&&(due, _)| due < time).map(|&(_, item)| item)
    }

    #[inline(always)]
    pub(super) fn next_time(&self) -> Time {
        self.0.front().map_or(Time::NEVER, |&(time, _)| time)
    }

    #[inline(always)]
    pub(super) fn pop(&mut self) -> Option<(Time, T)> {
        self.0.pop_front()
    }
}
