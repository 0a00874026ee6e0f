//! When each of a sub-core's warps can next issue, and which of them comes first.
//!
//! This is consulted for every instruction. So it is a table with a column for each warp, and each operation is a
//! loop without branches that the host does in a few vector instructions.

use std::hint::select_unpredictable;

use strum::EnumCount;

use crate::policy::{WarpId, WarpSet};
use crate::sm::plan::Unit;
use crate::{Cycle, Cycles};

const COLUMNS: usize = 16;
const RANK_BITS: u32 = 7;

/// Cycles since the table's epoch, short enough to share a word with a rank.
type Offset = i32;

/// The warp has no instruction that is ready at a known time.
const ASLEEP: Offset = Offset::MAX >> RANK_BITS;
/// Its unit is closed until further notice.
const SHUT_OUT: Offset = ASLEEP - 1;
/// How far the present may get from the epoch. That leaves 15 million cycles for the longest single wait.
const EPOCH_LENGTH: u64 = 1 << 20;
const NO_WARP: WarpId = WarpId(u8::MAX);

#[repr(C, align(64))]
struct Columns {
    /// When the warp's operands are ready and its unit is free.
    chance: [Offset; COLUMNS],
    unit: [i32; COLUMNS],
    /// For how many of the cycles before that only its unit holds it back.
    throttled: [Offset; COLUMNS],
    /// Its place in the order of priority, from 1.
    rank: [i32; COLUMNS],
    number: [i32; COLUMNS],
}

impl Columns {
    fn new(first: usize) -> Self {
        let (zeros, number) = ([0; COLUMNS], std::array::from_fn(|column| (first + column) as i32));
        Self { chance: [ASLEEP; COLUMNS], unit: zeros, throttled: zeros, rank: zeros, number }
    }

    /// See [`IssueTable::close`].
    #[inline(always)]
    fn close(&mut self, unit: Unit, until: Offset, next: Offset, issuing: WarpId) {
        for column in 0..COLUMNS {
            let chance =
                self.chance[column] | ASLEEP & -i32::from(self.number[column] == i32::from(issuing.0));
            let until = until & -i32::from(self.unit[column] == unit as i32);
            self.throttled[column] =
                self.throttled[column].wrapping_add(until.wrapping_sub(chance.max(next)).max(0));
            self.chance[column] = chance.max(until);
        }
    }

    /// The least of the warps' turns.
    #[inline(always)]
    fn first_turn(&self, floor: Offset) -> i32 {
        let mut first = i32::MAX;
        for column in 0..COLUMNS {
            first = first.min(self.chance[column].max(floor) << RANK_BITS | self.rank[column]);
        }
        first
    }
}

#[repr(C)]
pub(in crate::sm) struct IssueTable {
    first: Columns,
    epoch: Cycle,
    /// Nothing can issue before this.
    floor: Offset,
    /// The time of the next issue, and then the rank of the warp that a greedy scheduler would take.
    turn: i32,
    free_at: [Offset; Unit::COUNT],
    /// Only old GPUs have so many warps to a scheduler.
    others: Vec<Columns>,
    /// The last warp to issue has rank 0 as well as its own.
    by_rank: [WarpId; 1 << RANK_BITS],
}

impl IssueTable {
    pub(in crate::sm) fn new(warps: usize) -> Self {
        Self {
            first: Columns::new(0),
            epoch: Cycle(0),
            floor: 0,
            turn: i32::MAX,
            free_at: [0; _],
            others: (COLUMNS..warps).step_by(COLUMNS).map(Columns::new).collect(),
            by_rank: [NO_WARP; _],
        }
    }

    /// `cycle` is not in the past.
    #[inline(always)]
    fn offset(&self, cycle: Cycle) -> Offset {
        cycle.0.wrapping_sub(self.epoch.0).min(SHUT_OUT as u64 - 1) as Offset
    }

    #[inline(always)]
    fn column(&mut self, warp: WarpId) -> (&mut Columns, usize) {
        let (group, column) = (usize::from(warp.0) / COLUMNS, usize::from(warp.0) % COLUMNS);
        if group == 0 {
            return (&mut self.first, column);
        }
        std::hint::cold_path();
        (&mut self.others[group - 1], column)
    }

    fn columns(&self) -> impl Iterator<Item = &Columns> {
        std::iter::once(&self.first).chain(&self.others)
    }

    fn columns_mut(&mut self) -> impl Iterator<Item = &mut Columns> {
        std::iter::once(&mut self.first).chain(&mut self.others)
    }

    /// Makes room for the cycles around `soon`.
    #[inline(always)]
    pub(in crate::sm) fn move_epoch(&mut self, soon: Cycle) {
        if (soon - self.epoch).0 <= EPOCH_LENGTH {
            return;
        }
        let epoch = soon - Cycles(EPOCH_LENGTH / 2);
        let shift = (epoch - self.epoch).0.min(Offset::MAX as u64) as Offset;
        let earlier =
            |time: &mut Offset| *time = if *time >= SHUT_OUT { *time } else { (*time - shift).max(0) };
        for columns in self.columns_mut() {
            for (chance, throttled) in columns.chance.iter_mut().zip(&mut columns.throttled) {
                *throttled = if *chance == SHUT_OUT { throttled.saturating_add(shift) } else { *throttled };
                earlier(chance);
            }
        }
        self.free_at.iter_mut().chain([&mut self.floor]).for_each(earlier);
        self.epoch = epoch;
        self.find_turn();
    }

    /// Sets the order of priority, the highest first.
    pub(in crate::sm) fn rank(&mut self, warps: impl Iterator<Item = WarpId>) {
        for (rank, warp) in (1..).zip(warps) {
            let (columns, column) = self.column(warp);
            (columns.rank[column], self.by_rank[rank]) = (rank as i32, warp);
        }
        self.find_turn();
    }

    /// Says that a warp is gone.
    pub(super) fn forget(&mut self, warp: WarpId) {
        self.by_rank[0] = if self.by_rank[0] == warp { NO_WARP } else { self.by_rank[0] };
    }

    #[inline(always)]
    fn find_turn(&mut self) {
        let mut turn = self.first.first_turn(self.floor);
        for columns in &self.others {
            turn = turn.min(columns.first_turn(self.floor));
        }
        if self.by_rank[0] != NO_WARP {
            let (floor, (columns, column)) = (self.floor, self.column(self.by_rank[0]));
            turn = turn.min(columns.chance[column].max(floor) << RANK_BITS);
        }
        self.turn = turn;
    }

    /// Has a warp want `unit` from `cycle` on.
    #[inline(always)]
    pub(in crate::sm) fn wake(&mut self, warp: WarpId, cycle: Cycle, unit: Unit) {
        let (ready, floor, was_last) = (self.offset(cycle), self.floor, self.by_rank[0] == warp);
        let chance = ready.max(self.free_at[unit as usize]);
        let (columns, column) = self.column(warp);
        (columns.chance[column], columns.unit[column], columns.throttled[column]) =
            (chance, unit as i32, chance - ready);
        let turn = chance.max(floor) << RANK_BITS | select_unpredictable(was_last, 0, columns.rank[column]);
        self.turn = self.turn.min(turn);
    }

    /// The first cycle in which any warp can issue.
    #[inline(always)]
    pub(super) fn first_chance(&self) -> Cycle {
        let first = self.turn >> RANK_BITS;
        select_unpredictable(first >= SHUT_OUT, Cycle::NEVER, self.epoch + Cycles(first as u64))
    }

    /// Of the warps that can then: the last to issue, or else the first in rank.
    #[inline(always)]
    pub(super) fn favourite(&self) -> WarpId {
        self.by_rank[self.turn as usize % (1 << RANK_BITS)]
    }

    /// Notes that a warp issues, whose unit must be closed next.
    /// Gives the cycles for which it was throttled, and whether it was also the last to issue.
    #[inline(always)]
    pub(super) fn issue(&mut self, warp: WarpId) -> (Cycles, bool) {
        let was_last = std::mem::replace(&mut self.by_rank[0], warp) == warp;
        let (columns, column) = self.column(warp);
        (Cycles(columns.throttled[column] as u64), was_last)
    }

    /// Lets nothing issue before `cycle`.
    #[inline(always)]
    pub(in crate::sm) fn hold(&mut self, cycle: Cycle) {
        self.floor = cycle.0.wrapping_sub(self.epoch.0) as Offset;
    }

    /// Takes the issuing warp out, and lets a unit take no further instruction before `cycle`, which is after `now`.
    #[inline(always)]
    pub(in crate::sm) fn close(&mut self, unit: Unit, cycle: Cycle, now: Cycle) {
        self.close_until(unit, self.offset(cycle), now);
    }

    /// Likewise until [`Self::reopen`].
    #[inline(always)]
    pub(super) fn shut(&mut self, unit: Unit, now: Cycle) {
        self.close_until(unit, SHUT_OUT, now);
    }

    #[inline(always)]
    fn close_until(&mut self, unit: Unit, until: Offset, now: Cycle) {
        let next = now.next().0.wrapping_sub(self.epoch.0) as Offset;
        self.free_at[unit as usize] = self.free_at[unit as usize].max(until);
        self.first.close(unit, until, next, self.by_rank[0]);
        self.turn = self.first.first_turn(self.floor);
        if !self.others.is_empty() {
            self.close_others(unit, until, next);
        }
    }

    #[cold]
    #[inline(never)]
    fn close_others(&mut self, unit: Unit, until: Offset, next: Offset) {
        self.others.iter_mut().for_each(|columns| columns.close(unit, until, next, self.by_rank[0]));
        self.find_turn();
    }

    /// When a unit can take its next instruction.
    #[inline(always)]
    pub(in crate::sm) fn free_at(&self, unit: Unit) -> Cycle {
        self.epoch + Cycles(self.free_at[unit as usize] as u64)
    }

    pub(super) fn reopen(&mut self, unit: Unit, now: Cycle) {
        let now = self.offset(now);
        self.free_at[unit as usize] = now;
        for columns in self.columns_mut() {
            for (chance, throttled) in columns.chance.iter_mut().zip(&mut columns.throttled) {
                // A warp whose operands are still to come was counted as throttled from when they do.
                let spared = (*throttled).min(SHUT_OUT - now) & -i32::from(*chance == SHUT_OUT);
                (*throttled, *chance) = (throttled.wrapping_sub(spared), chance.wrapping_sub(spared));
            }
        }
        self.find_turn();
    }

    /// The first cycle after `now` in which a further warp can issue.
    pub(super) fn next_chance(&self, now: Cycle) -> Cycle {
        let chances = self.columns().flat_map(|columns| columns.chance);
        let next = chances.filter(|chance| (self.offset(now) + 1..SHUT_OUT).contains(chance)).min();
        next.map_or(Cycle::NEVER, |next| self.epoch + Cycles(next as u64))
    }

    /// The warps that can issue.
    pub(in crate::sm) fn ready(&self, now: Cycle) -> WarpSet {
        let now = self.offset(now);
        self.those(|columns, column| columns.chance[column] <= now)
    }

    /// The warps that wanted a unit when they were last woken.
    pub(super) fn wanting(&self, unit: Unit) -> WarpSet {
        self.those(|columns, column| columns.unit[column] == unit as i32)
    }

    fn those(&self, test: impl Fn(&Columns, usize) -> bool) -> WarpSet {
        let of = |columns: &Columns| {
            (0..COLUMNS).fold(0, |set, column| set | u64::from(test(columns, column)) << column)
                << columns.number[0]
        };
        WarpSet(self.columns().map(of).fold(0, |all, some| all | some))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_warp_is_throttled_only_while_its_operands_are_ready_and_its_unit_is_closed() {
        let mut table = IssueTable::new(48);
        table.wake(WarpId(3), Cycle(10), Unit::Global);
        table.wake(WarpId(40), Cycle(50), Unit::Global);
        table.shut(Unit::Global, Cycle(12));
        assert_eq!(table.first_chance(), Cycle::NEVER);
        table.reopen(Unit::Global, Cycle(30));
        assert_eq!((table.first_chance(), table.ready(Cycle(49))), (Cycle(30), WarpSet(1 << 3)));
        assert_eq!([3, 40].map(|warp| table.issue(WarpId(warp)).0), [Cycles(17), Cycles(0)]);
    }

    #[test]
    fn times_survive_a_new_epoch() {
        let (mut table, late) = (IssueTable::new(16), Cycle(EPOCH_LENGTH + 7));
        table.wake(WarpId(1), late, Unit::Alu);
        table.shut(Unit::Global, late);
        table.wake(WarpId(2), late + Cycles(9), Unit::Global);
        table.move_epoch(late);
        table.reopen(Unit::Global, late);
        assert_eq!((table.first_chance(), table.next_chance(late)), (late, late + Cycles(9)));
    }
}
