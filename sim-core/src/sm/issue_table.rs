//! When each of a sub-core's warps can next issue.
//!
//! This is consulted for every instruction. So it is a table with a column for each warp, and each operation is a
//! loop without branches that the host does in a few vector instructions.

use std::hint::select_unpredictable;

use strum::EnumCount;

use super::plan::Unit;
use crate::policy::{WarpId, WarpSet};
use crate::{Cycle, Cycles};

const COLUMNS: usize = 16;

/// Cycles since the table's epoch, short enough for the host's vectors.
type Offset = i32;

/// The warp has no instruction that is ready at a known time.
const ASLEEP: Offset = Offset::MAX;
/// Its unit is closed until further notice. Every real time is earlier.
const SHUT_OUT: Offset = 3 << 29;
/// How far the present may get from the epoch.
const EPOCH_LENGTH: u64 = 1 << 28;

#[repr(C, align(64))]
struct Columns {
    /// When the warp's operands are ready and its unit is free.
    chance: [Offset; COLUMNS],
    unit: [i32; COLUMNS],
    /// For how many of the cycles before that only its unit holds it back.
    throttled: [Offset; COLUMNS],
    /// Its place in the order of priority, then its number.
    rank: [i32; COLUMNS],
    number: [i32; COLUMNS],
}

impl Columns {
    fn new(first: usize) -> Self {
        let (zeros, number) = ([0; COLUMNS], std::array::from_fn(|column| (first + column) as i32));
        Self { chance: [ASLEEP; COLUMNS], unit: zeros, throttled: zeros, rank: number, number }
    }
}

#[repr(C)]
pub(super) struct IssueTable {
    first: Columns,
    /// Only old GPUs have so many warps to a scheduler.
    others: Vec<Columns>,
    epoch: Cycle,
    /// The least of all the chances.
    first_chance: Offset,
    free_at: [Offset; Unit::COUNT],
}

/// Runs a body on every group of columns. A closure would not be compiled for the host's vectors.
macro_rules! each {
    ($columns:ident in $first:expr, $others:expr => $body:block) => {
        let $columns = $first;
        $body
        for $columns in $others {
            $body
        }
    };
}

impl IssueTable {
    pub(super) fn new(warps: usize) -> Self {
        let others = (COLUMNS..warps).step_by(COLUMNS).map(Columns::new).collect();
        Self {
            first: Columns::new(0),
            others,
            epoch: Cycle(0),
            first_chance: ASLEEP,
            free_at: [0; Unit::COUNT],
        }
    }

    #[inline(always)]
    fn offset(&self, cycle: Cycle) -> Offset {
        (cycle - self.epoch).0.min(SHUT_OUT as u64 - 1) as Offset
    }

    #[inline(always)]
    fn column(&mut self, warp: WarpId) -> (&mut Columns, usize) {
        let (group, column) = (usize::from(warp.0) / COLUMNS, usize::from(warp.0) % COLUMNS);
        (if group == 0 { &mut self.first } else { &mut self.others[group - 1] }, column)
    }

    /// Makes room for the cycles around `soon`.
    #[inline(always)]
    pub(super) fn move_epoch(&mut self, soon: Cycle) {
        if (soon - self.epoch).0 > EPOCH_LENGTH {
            let epoch = soon - Cycles(EPOCH_LENGTH / 2);
            let shift = self.offset(epoch);
            let earlier =
                |time: &mut Offset| *time = if *time >= SHUT_OUT { *time } else { (*time - shift).max(0) };
            each!(columns in &mut self.first, &mut self.others => {
                for (chance, throttled) in columns.chance.iter_mut().zip(&mut columns.throttled) {
                    *throttled = if *chance == SHUT_OUT { throttled.saturating_add(shift) } else { *throttled };
                    earlier(chance);
                }
            });
            self.free_at.iter_mut().chain([&mut self.first_chance]).for_each(earlier);
            self.epoch = epoch;
        }
    }

    /// Sets the order of priority, the highest first.
    pub(super) fn rank(&mut self, warps: impl Iterator<Item = WarpId>) {
        for (place, warp) in (1..).zip(warps) {
            let (columns, column) = self.column(warp);
            columns.rank[column] = place << u8::BITS | i32::from(warp.0);
        }
    }

    /// Has a warp want `unit` from `cycle` on.
    #[inline(always)]
    pub(super) fn wake(&mut self, warp: WarpId, cycle: Cycle, unit: Unit) {
        let ready = self.offset(cycle);
        let chance = ready.max(self.free_at[unit as usize]);
        let (columns, column) = self.column(warp);
        (columns.chance[column], columns.unit[column], columns.throttled[column]) =
            (chance, unit as i32, chance - ready);
        self.first_chance = self.first_chance.min(chance);
    }

    /// Takes a warp that issues out of the table, and gives the cycles for which it was throttled. Its unit must be
    /// closed next.
    #[inline(always)]
    pub(super) fn take(&mut self, warp: WarpId) -> Cycles {
        let (columns, its_column) = self.column(warp);
        for column in 0..COLUMNS {
            columns.chance[column] |= ASLEEP & -i32::from(columns.number[column] == i32::from(warp.0));
        }
        Cycles(columns.throttled[its_column] as u64)
    }

    /// Lets a unit take no further instruction before `cycle`.
    #[inline(always)]
    pub(super) fn close(&mut self, unit: Unit, cycle: Cycle, now: Cycle) {
        self.close_until(unit, self.offset(cycle), now);
    }

    /// When a unit can take its next instruction.
    #[inline(always)]
    pub(super) fn free_at(&self, unit: Unit) -> Cycle {
        self.epoch + Cycles(self.free_at[unit as usize] as u64)
    }

    /// Closes a unit until [`Self::reopen`].
    #[inline(always)]
    pub(super) fn shut(&mut self, unit: Unit, now: Cycle) {
        self.close_until(unit, SHUT_OUT, now);
    }

    #[inline(always)]
    fn close_until(&mut self, unit: Unit, until: Offset, now: Cycle) {
        let next = self.offset(now) + 1;
        self.free_at[unit as usize] = self.free_at[unit as usize].max(until);
        each!(columns in &mut self.first, &mut self.others => {
            for column in 0..COLUMNS {
                let (until, chance) = (until & -i32::from(columns.unit[column] == unit as i32), columns.chance[column]);
                columns.throttled[column] = columns.throttled[column].wrapping_add(until.wrapping_sub(chance.max(next)).max(0));
                columns.chance[column] = chance.max(until);
            }
        });
        self.find_first_chance();
    }

    #[inline(always)]
    pub(super) fn reopen(&mut self, unit: Unit, now: Cycle) {
        let now = self.offset(now);
        self.free_at[unit as usize] = now;
        each!(columns in &mut self.first, &mut self.others => {
            for column in 0..COLUMNS {
                // A warp whose operands are still to come was counted as throttled from when they do.
                let spared = columns.throttled[column].min(SHUT_OUT - now) & -i32::from(columns.chance[column] == SHUT_OUT);
                columns.throttled[column] = columns.throttled[column].wrapping_sub(spared);
                columns.chance[column] = columns.chance[column].wrapping_sub(spared);
            }
        });
        self.find_first_chance();
    }

    #[inline(always)]
    fn find_first_chance(&mut self) {
        let mut first = ASLEEP;
        each!(columns in &self.first, &self.others => {
            for column in 0..COLUMNS {
                first = first.min(columns.chance[column]);
            }
        });
        self.first_chance = first;
    }

    /// The first cycle in which any warp can issue.
    #[inline(always)]
    pub(super) fn first_chance(&self) -> Cycle {
        select_unpredictable(
            self.first_chance >= SHUT_OUT,
            Cycle::NEVER,
            self.epoch + Cycles(self.first_chance as u64),
        )
    }

    /// The first cycle after `now` in which a further warp can.
    pub(super) fn next_chance(&self, now: Cycle) -> Cycle {
        let chances = std::iter::once(&self.first).chain(&self.others).flat_map(|columns| columns.chance);
        let next = chances.filter(|chance| (self.offset(now) + 1..SHUT_OUT).contains(chance)).min();
        next.map_or(Cycle::NEVER, |next| self.epoch + Cycles(next as u64))
    }

    /// The warps that can issue.
    #[inline(always)]
    pub(super) fn ready(&self, now: Cycle) -> WarpSet {
        let (now, mut ready) = (self.offset(now), 0);
        each!(columns in &self.first, &self.others => {
            let mut these = 0u32;
            for column in 0..COLUMNS {
                these |= u32::from(columns.chance[column] <= now) << column;
            }
            ready |= u64::from(these) << columns.number[0];
        });
        WarpSet(ready)
    }

    /// Of the warps that can issue, of which there must be one: `favourite`, or else the first in rank.
    #[inline(always)]
    pub(super) fn best(&mut self, now: Cycle, favourite: Option<WarpId>) -> WarpId {
        let (now, mut best) = (self.offset(now), u32::MAX);
        each!(columns in &self.first, &self.others => {
            for column in 0..COLUMNS {
                // The sign bit of the difference puts the warps that cannot issue last.
                best = best.min((columns.rank[column] | now.wrapping_sub(columns.chance[column]) & i32::MIN) as u32);
            }
        });
        let Some(favourite) = favourite else { return WarpId(best as u8) };
        let (columns, column) = self.column(favourite);
        select_unpredictable(columns.chance[column] <= now, favourite, WarpId(best as u8))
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
        assert_eq!([3, 40].map(|warp| table.take(WarpId(warp))), [Cycles(17), Cycles(0)]);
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
