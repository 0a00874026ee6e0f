//! The tag array of a sectored, set-associative cache, for L1 and L2 alike.

use crate::policy::{CacheAccess, CachePolicy};
use crate::{Line, Sectors};

/// No access reaches this line: it lies above all of local memory.
const NO_LINE: Line = Line(u32::MAX);

#[derive(Clone, Copy)]
pub(crate) struct Tag {
    pub line: Line,
    /// Where in its set the line's data is. Tags move as the policy reorders them; data does not.
    way: u8,
    pub valid: Sectors,
    /// Asked for, and not yet here.
    pub pending: Sectors,
    pub dirty: Sectors,
}

impl Tag {
    const fn empty(line: Line, way: u8) -> Self {
        Self { line, way, valid: Sectors::NONE, pending: Sectors::NONE, dirty: Sectors::NONE }
    }

    pub(crate) fn is_used(&self) -> bool {
        self.line != NO_LINE
    }

    /// The sectors of which only some bytes are known.
    #[inline(always)]
    pub(crate) fn partial(&self) -> Sectors {
        self.dirty & !self.valid & !self.pending
    }
}

/// The index of a set's first tag.
#[derive(Clone, Copy, Default)]
pub(crate) struct Set(u32);

pub(crate) struct Tags {
    tags: Vec<Tag>,
    sets: u32,
    ways: usize,
    is_empty: bool,
    pub policy: Box<dyn CachePolicy>,
}

impl Tags {
    /// A cache of no lines.
    pub(crate) fn new(policy: Box<dyn CachePolicy>) -> Self {
        Self { tags: Vec::new(), sets: 0, ways: 0, is_empty: true, policy }
    }

    /// Empties the cache and gives it as many whole sets as `lines` allows.
    pub(crate) fn reset(&mut self, lines: u32, ways: u32) {
        let ways = ways.min(lines);
        let sets = lines.checked_div(ways).unwrap_or(0);
        if (sets, ways as usize) != (self.sets, self.ways) {
            (self.sets, self.ways, self.is_empty) = (sets, ways as usize, false);
            self.tags.resize(self.sets as usize * self.ways, Tag::empty(NO_LINE, 0));
        }
        self.clear();
    }

    pub(crate) fn clear(&mut self) {
        if !std::mem::replace(&mut self.is_empty, true) {
            for set in self.tags.chunks_mut(self.ways.max(1)) {
                set.iter_mut().enumerate().for_each(|(way, tag)| *tag = Tag::empty(NO_LINE, way as u8));
            }
        }
    }

    pub(crate) fn frames(&self) -> usize {
        self.tags.len()
    }

    /// The set for the line with this number among those that can reach the cache. Fibonacci hashing spreads any
    /// stride evenly over any number of sets.
    #[inline(always)]
    pub(crate) fn set(&self, number: u32) -> Set {
        let set = (u64::from(number.wrapping_mul(0x9e37_79b9)) * u64::from(self.sets)) >> 32;
        Set(set as u32 * self.ways as u32)
    }

    /// A set's tags, the next victim last.
    #[inline(always)]
    pub(crate) fn of(&mut self, set: Set) -> &mut [Tag] {
        &mut self.tags[set.0 as usize..][..self.ways]
    }

    #[inline(always)]
    pub(crate) fn prefetch(&self, set: Set) {
        crate::host::prefetch(self.tags.as_ptr().wrapping_add(set.0 as usize).cast::<[Tag; 16]>());
    }

    /// A line's position in its set.
    #[inline(always)]
    pub(crate) fn find(&mut self, set: Set, line: Line) -> Option<usize> {
        self.of(set).iter().position(|tag| tag.line == line)
    }

    /// The tag at a position, and the frame that holds its data.
    #[inline(always)]
    pub(crate) fn at(&mut self, set: Set, position: usize) -> (&mut Tag, usize) {
        let tag = &mut self.tags[set.0 as usize + position];
        let frame = set.0 as usize + usize::from(tag.way);
        (tag, frame)
    }

    /// Tells the policy of an access whose line was `found` or not. Gives the line's new position, unless it
    /// bypasses the cache, and the tag that it evicted.
    #[inline(always)]
    pub(crate) fn claim(
        &mut self,
        set: Set,
        found: Option<usize>,
        access: &CacheAccess,
    ) -> Option<(usize, Option<Tag>)> {
        let last = self.ways.checked_sub(1)?;
        let (from, to) = match found {
            Some(position) => (position, self.policy.promote(access, position)),
            None => (last, self.policy.insert(access, self.ways)?),
        };
        let tags = self.of(set);
        // Lines stand before empty ways, so that no line is evicted while a way is empty.
        let to = if to == 0 { 0 } else { to.min(tags.iter().position(|tag| !tag.is_used()).unwrap_or(last)) };
        let old = tags[from];
        if to < from {
            tags.copy_within(to..from, to + 1);
        } else if to > from {
            tags.copy_within(from + 1..=to, from);
        }
        tags[to] = if found.is_some() { old } else { Tag::empty(access.line, old.way) };
        self.is_empty = false;
        Some((to, (found.is_none() && old.is_used()).then_some(old)))
    }
}
