//! The tag array of a sectored, set-associative cache, for L1 and L2 alike.
//!
//! A set is stored field by field, so that the host compares or reorders all its ways in a few vector instructions.

use isa::CacheHint;

use crate::policy::{CacheAccess, CachePolicy};
use crate::support::host::{prefetch, top_bits};
use crate::{Line, Sectors};

const GROUP: usize = 16;
/// The rank of the ways that pad a group.
const UNUSED: u16 = u16::MAX;

/// What a cache has of a line.
#[derive(Clone, Copy, Default)]
pub(crate) struct Tag {
    /// Here, or on their way.
    pub valid: Sectors,
    /// Those of them that may still be on their way.
    pub pending: Sectors,
    pub dirty: Sectors,
    /// Whether another cache may hold a copy.
    pub is_copied: bool,
}

impl Tag {
    #[inline(always)]
    fn unpack(bits: u16) -> Self {
        let field = |shift: u32| Sectors((bits >> shift) as u8 & Sectors::ALL.0);
        Self { valid: field(0), dirty: field(4), pending: field(8), is_copied: bits >> 12 != 0 }
    }

    #[inline(always)]
    fn pack(self) -> u16 {
        u16::from(self.valid.0 | self.dirty.0 << 4)
            | u16::from(self.pending.0) << 8
            | u16::from(self.is_copied) << 12
    }

    /// The sectors of which only some bytes are known.
    #[inline(always)]
    pub(crate) fn partial(self) -> Sectors {
        self.dirty & !self.valid
    }
}

/// Sixteen ways of a set.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Ways {
    lines: [u32; GROUP],
    /// Each way's place in the policy's order. The last is the victim.
    ranks: [u16; GROUP],
    tags: [u16; GROUP],
}

impl Ways {
    /// No access reaches this line: it lies above all of local memory.
    const NO_LINE: u32 = u32::MAX;

    fn empty(first: usize, ways: usize) -> Self {
        let ranks = std::array::from_fn(|way| if first + way < ways { (first + way) as u16 } else { UNUSED });
        Self { lines: [Self::NO_LINE; GROUP], ranks, tags: [0; GROUP] }
    }
}

/// The ways that pass a test, as a mask.
#[inline(always)]
fn those(test: impl Fn(usize) -> bool) -> u32 {
    let mut flags = [0; GROUP];
    for (way, flag) in flags.iter_mut().enumerate() {
        *flag = u8::from(test(way)).wrapping_neg();
    }
    top_bits(flags).into()
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Set(u32);

/// A line's place.
#[derive(Clone, Copy)]
pub(crate) struct Way {
    /// Its group among all the cache's, and its place there.
    group: u32,
    column: u32,
    frame: u32,
}

pub(crate) struct Tags {
    groups: Vec<Ways>,
    sets: u32,
    ways: u32,
    groups_per_set: usize,
    is_empty: bool,
    pub policy: Box<dyn CachePolicy>,
    is_lru: bool,
}

impl Tags {
    /// A cache of no lines.
    pub(crate) fn new(policy: Box<dyn CachePolicy>) -> Self {
        Self {
            groups: Vec::new(),
            sets: 0,
            ways: 0,
            groups_per_set: 0,
            is_empty: true,
            is_lru: policy.is_lru(),
            policy,
        }
    }

    /// Empties the cache and gives it as many whole sets as `lines` allows.
    pub(crate) fn reset(&mut self, lines: u32, ways: u32) {
        let ways = ways.min(lines);
        let sets = lines.checked_div(ways).unwrap_or(0);
        if (sets, ways) != (self.sets, self.ways) {
            (self.sets, self.ways, self.is_empty) = (sets, ways, false);
            self.groups_per_set = (ways as usize).div_ceil(GROUP);
        }
        self.clear();
    }

    pub(crate) fn clear(&mut self) {
        if !std::mem::replace(&mut self.is_empty, true) {
            self.groups.clear();
            self.groups
                .extend((0..self.groups_per_set).map(|group| Ways::empty(group * GROUP, self.ways as usize)));
            (1..self.sets).for_each(|_| self.groups.extend_from_within(..self.groups_per_set));
        }
    }

    pub(crate) fn frames(&self) -> usize {
        (self.sets * self.ways) as usize
    }

    /// Each line, with its frame.
    pub(crate) fn lines(&self) -> impl Iterator<Item = (usize, Line)> {
        let groups = if self.is_empty { &[] } else { &self.groups[..] };
        let sets = groups.chunks(self.groups_per_set.max(1));
        let lines = sets.flat_map(|set| set.iter().flat_map(|ways| ways.lines).take(self.ways as usize));
        lines.map(Line).enumerate().filter(|(_, line)| line.0 != Ways::NO_LINE)
    }

    /// The further sectors that the policy wants fetched with a miss.
    #[inline(always)]
    pub(crate) fn sectors_to_prefetch(&mut self, access: &CacheAccess) -> Sectors {
        if self.is_lru { Sectors::NONE } else { self.policy.prefetch(access) }
    }

    /// The number of a way among all the cache's.
    #[inline(always)]
    pub(crate) fn frame(&self, at: Way) -> usize {
        at.frame as usize
    }

    #[inline(always)]
    pub(crate) fn first_frame(&self, set: Set) -> usize {
        (set.0 * self.ways) as usize
    }

    /// The set for the line with this number among those that can reach the cache. Fibonacci hashing spreads any
    /// stride evenly over any number of sets.
    #[inline(always)]
    pub(crate) fn set(&self, number: u32) -> Set {
        Set(((u64::from(number.wrapping_mul(0x9e37_79b9)) * u64::from(self.sets)) >> 32) as u32)
    }

    #[inline(always)]
    fn of(&mut self, set: Set) -> &mut [Ways] {
        &mut self.groups[set.0 as usize * self.groups_per_set..][..self.groups_per_set]
    }

    #[inline(always)]
    fn at(&mut self, at: Way) -> (&mut Ways, usize) {
        (&mut self.groups[at.group as usize], at.column as usize % GROUP)
    }

    #[inline(always)]
    pub(crate) fn prefetch(&self, set: Set) {
        prefetch(self.groups.as_ptr().wrapping_add(set.0 as usize * self.groups_per_set));
    }

    #[inline(always)]
    fn first(&mut self, set: Set, test: impl Fn(&Ways, usize) -> bool) -> Option<Way> {
        let (mut group, mut way) = (set.0 * self.groups_per_set as u32, 0);
        loop {
            let ways = self.groups.get(group as usize)?;
            let found = those(|way| test(ways, way));
            if found != 0 {
                let column = found.trailing_zeros();
                return Some(Way { group, column, frame: set.0 * self.ways + way + column });
            }
            (group, way) = (group + 1, way + GROUP as u32);
            if way >= self.ways {
                return None;
            }
            std::hint::cold_path();
        }
    }

    #[inline(always)]
    fn count(&mut self, set: Set, test: impl Fn(&Ways, usize) -> bool) -> u32 {
        let mut count = 0;
        for ways in self.of(set) {
            count += those(|way| test(ways, way)).count_ones();
        }
        count
    }

    #[inline(always)]
    pub(crate) fn find(&mut self, set: Set, line: Line) -> Option<Way> {
        self.first(set, |ways, way| ways.lines[way] == line.0)
    }

    #[inline(always)]
    pub(crate) fn victim(&mut self, set: Set) -> Option<Way> {
        let last = self.ways.wrapping_sub(1) as u16;
        self.first(set, |ways, way| ways.ranks[way] == last)
    }

    #[inline(always)]
    pub(crate) fn get(&mut self, at: Way) -> (Line, Tag) {
        let (ways, way) = self.at(at);
        (Line(ways.lines[way]), Tag::unpack(ways.tags[way]))
    }

    #[inline(always)]
    pub(crate) fn put(&mut self, at: Way, tag: Tag) {
        let (ways, way) = self.at(at);
        ways.tags[way] = tag.pack();
    }

    /// Of the lines with dirty sectors, or with partly written ones, the next to be evicted, if there are more than
    /// `most`.
    #[inline(always)]
    pub(crate) fn last_dirty_beyond(&mut self, set: Set, most: u32, only_partial: bool) -> Option<Way> {
        let valid = if only_partial { u16::from(Sectors::ALL.0) } else { 0 };
        let counts = |ways: &Ways, way: usize| {
            ways.tags[way] >> 4 & u16::from(Sectors::ALL.0) & !(ways.tags[way] & valid) != 0
        };
        if self.count(set, counts) <= most {
            return None;
        }
        let mut last = 0;
        for ways in self.of(set) {
            for way in 0..GROUP {
                last = last.max(ways.ranks[way] & u16::from(counts(ways, way)).wrapping_neg());
            }
        }
        self.first(set, |ways, way| ways.ranks[way] == last)
    }

    /// Tells the policy of an access whose line was `found` or not. Gives the line's place, unless it bypasses the
    /// cache, and the line that it evicted.
    #[inline(always)]
    pub(crate) fn claim(
        &mut self,
        set: Set,
        found: Option<Way>,
        access: &CacheAccess,
    ) -> Option<(Way, Option<(Line, Tag)>)> {
        let at = if self.is_lru
            && self.groups_per_set == 1
            && !matches!(access.hint, CacheHint::NoAllocate | CacheHint::EvictFirst)
        {
            let at = match found {
                Some(at) => at,
                None => self.victim(set)?,
            };
            let (ways, way) = self.at(at);
            let from = ways.ranks[way];
            for rank in &mut ways.ranks {
                *rank = if *rank == from { 0 } else { *rank + u16::from(*rank < from) };
            }
            at
        } else {
            self.move_as_told(set, found, *access)?
        };
        if found.is_some() {
            return Some((at, None));
        }
        let (old, (ways, way)) = (self.get(at), self.at(at));
        (ways.lines[way], ways.tags[way], self.is_empty) = (access.line.0, 0, false);
        Some((at, (old.0.0 != Ways::NO_LINE).then_some(old)))
    }

    /// Moves the line that was `found`, or else the victim, to where the policy says.
    #[inline(never)]
    fn move_as_told(&mut self, set: Set, found: Option<Way>, access: CacheAccess) -> Option<Way> {
        let last = self.ways.checked_sub(1)? as u16;
        let (at, from, to) = match found {
            Some(at) => {
                let (ways, way) = self.at(at);
                let rank = ways.ranks[way];
                (at, rank, self.policy.promote(&access, rank.into()))
            }
            None => {
                let to = self.policy.insert(&access, self.ways as usize)?;
                (self.victim(set)?, last, to)
            }
        };
        // Lines stand before empty ways, so that no line is evicted while a way is empty.
        let used = if to == 0 { 0 } else { self.count(set, |ways, way| ways.lines[way] != Ways::NO_LINE) };
        let to = to.min((used as usize).saturating_sub(found.is_some().into())).min(last.into()) as u16;
        for ways in self.of(set) {
            for rank in &mut ways.ranks {
                let closed_up = *rank - u16::from((*rank > from) & (*rank != UNUSED));
                let moved = closed_up + u16::from((closed_up >= to) & (*rank != UNUSED));
                *rank = if *rank == from { to } else { moved };
            }
        }
        Some(at)
    }
}
