//! The schedule of the banks of L1 and shared memory, which serve instructions in order of issue.

use std::collections::VecDeque;

use crate::Cycle;

pub(in crate::sm) struct DataBanks {
    free_at: Cycle,
    /// When the first of `reserved` falls due.
    next_due: Cycle,
    /// Passes that the tensor cores will want later, the earliest first. Other accesses may go before them until then.
    reserved: VecDeque<(Cycle, u32)>,
}

impl DataBanks {
    pub(in crate::sm) fn new() -> Self {
        Self { free_at: Cycle(0), next_due: Cycle::NEVER, reserved: VecDeque::new() }
    }

    /// Books passes, and gives the cycle of the first.
    #[inline(always)]
    pub(in crate::sm) fn book(&mut self, passes: u32, now: Cycle) -> Cycle {
        let mut start = now.max(self.free_at);
        if self.next_due <= start {
            start = self.serve_reserved(now);
        }
        self.free_at = start + passes.into();
        start
    }

    /// Reserves passes from `due` on. Gives their end if nothing more is booked before it.
    pub(in crate::sm) fn reserve(&mut self, passes: u32, due: Cycle, now: Cycle) -> Cycle {
        self.serve_reserved(now);
        let place = self.reserved.partition_point(|&(other, _)| other <= due);
        self.reserved.insert(place, (due, passes));
        self.next_due = self.next_due.min(due);
        let up_to_these = self.reserved.range(..=place);
        up_to_these.fold(self.free_at, |free_at, &(due, passes)| free_at.max(due) + passes.into())
    }

    /// Books the reserved passes that come before an access made `now`, and gives that access's start.
    #[cold]
    #[inline(never)]
    fn serve_reserved(&mut self, now: Cycle) -> Cycle {
        while let Some((due, passes)) = self.reserved.pop_front_if(|(due, _)| *due <= now.max(self.free_at)) {
            self.free_at = self.free_at.max(due) + passes.into();
        }
        self.next_due = self.reserved.front().map_or(Cycle::NEVER, |&(due, _)| due);
        now.max(self.free_at)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_access_goes_before_reserved_passes_until_they_are_due() {
        let mut banks = DataBanks::new();
        assert_eq!(banks.reserve(20, Cycle(100), Cycle(0)), Cycle(120));
        assert_eq!(banks.book(4, Cycle(98)), Cycle(98));
        assert_eq!(banks.book(4, Cycle(99)), Cycle(122));
        assert_eq!(banks.reserve(20, Cycle(110), Cycle(100)), Cycle(146));
    }
}
