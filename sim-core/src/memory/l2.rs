//! The contents of one L2 slice. It keeps only tags: the bytes stay in global memory.
//!
//! The slice is write-back and allocates on a write without fetching, so it keeps a mask of the bytes written to a
//! sector that it does not have. ECC covers whole sectors, so such a sector is read before it is written back.

use super::FetchId;
use crate::device_memory::address::LINE_BYTES;
use crate::policy::{CacheAccess, CachePolicy};
use crate::support::host::prefetch;
use crate::support::tags::{Set, Tag, Tags, Way};
use crate::{AccessKind, Config, Line, Sectors};

pub(super) struct SliceCache {
    pub tags: Tags,
    /// For each frame, its line's latest fetch. A hit on any of the line waits for that.
    fetches: Vec<FetchId>,
    /// For each frame, the bytes written to its partial sectors.
    written: Vec<u128>,
    fetch_bytes: u32,
    max_dirty_ways: u32,
    max_partial_ways: u32,
}

/// Dirty sectors on their way to DRAM.
#[derive(Clone, Copy)]
pub(super) struct WriteBack {
    pub line: Line,
    pub dirty: Sectors,
    /// Those that must be read first.
    pub partial: Sectors,
}

/// What a read found.
#[derive(Clone, Copy)]
pub(super) struct Lookup {
    /// The sectors that it must fetch.
    pub missing: Sectors,
    /// What the others may still wait for.
    pub fetch: FetchId,
    pub is_copied: bool,
    frame: Option<usize>,
}

impl SliceCache {
    pub(super) fn new(config: &Config, policy: Box<dyn CachePolicy>) -> Self {
        let (l2, mut tags) = (&config.l2, Tags::new(policy));
        tags.reset(l2.size_kib * (1024 / LINE_BYTES as u32) / l2.slices, l2.ways);
        let share = |percent: u32| (l2.ways * percent + 50) / 100;
        Self {
            fetches: bytemuck::zeroed_vec(tags.frames()),
            written: vec![0; tags.frames()],
            tags,
            fetch_bytes: l2.fetch_bytes,
            max_dirty_ways: share(l2.max_dirty_percent),
            max_partial_ways: share(l2.max_partial_percent),
        }
    }

    #[inline(always)]
    pub(super) fn prefetch(&self, set: Set) {
        self.tags.prefetch(set);
        prefetch(self.fetches.as_ptr().wrapping_add(self.tags.first_frame(set)));
    }

    /// For a store that will need its frame's mask: that of its line, or else of the likely victim.
    #[inline(always)]
    pub(super) fn prefetch_mask(&mut self, set: Set, line: Line) {
        if let Some(way) = self.tags.find(set, line).or_else(|| self.tags.victim(set)) {
            prefetch(&raw const self.written[self.tags.frame(way)]);
        }
    }

    /// The place of the access's line, which is given one unless the policy refuses.
    #[inline(always)]
    fn claim(
        &mut self,
        set: Set,
        access: &CacheAccess,
        write_backs: &mut Vec<WriteBack>,
    ) -> Option<(Way, Tag)> {
        let found = self.tags.find(set, access.line);
        let (way, evicted) = self.tags.claim(set, found, access)?;
        if found.is_some() {
            return Some((way, self.tags.get(way).1));
        }
        self.fetches[self.tags.frame(way)] = FetchId::NONE;
        if let Some((line, tag)) = evicted.filter(|(_, tag)| !tag.dirty.is_empty()) {
            write_backs.push(WriteBack { line, dirty: tag.dirty, partial: tag.partial() });
        }
        Some((way, Tag::default()))
    }

    /// Looks up a read or, at the line's home, an atomic. `copies` says that another partition will keep the data.
    #[inline(always)]
    pub(super) fn read(
        &mut self,
        set: Set,
        access: &CacheAccess,
        copies: bool,
        write_backs: &mut Vec<WriteBack>,
    ) -> Lookup {
        let changed = if access.kind == AccessKind::Atomic { access.sectors } else { Sectors::NONE };
        let Some((way, tag)) = self.claim(set, access, write_backs) else {
            write_backs.extend((!changed.is_empty()).then_some(WriteBack {
                line: access.line,
                dirty: changed,
                partial: Sectors::NONE,
            }));
            return Lookup {
                missing: access.sectors.rounded_to(self.fetch_bytes),
                fetch: FetchId::NONE,
                is_copied: true,
                frame: None,
            };
        };
        let missing = match access.sectors & !tag.valid {
            Sectors::NONE => Sectors::NONE,
            missing => {
                (missing.rounded_to(self.fetch_bytes) | self.tags.sectors_to_prefetch(access)) & !tag.valid
            }
        };
        self.tags.put(
            way,
            Tag {
                valid: tag.valid | missing,
                dirty: tag.dirty | changed,
                is_copied: tag.is_copied | copies,
                ..tag
            },
        );
        if !changed.is_empty() && tag.dirty.is_empty() {
            self.clean_beyond(set, self.max_dirty_ways, false, write_backs);
        }
        let frame = self.tags.frame(way);
        Lookup { missing, fetch: self.fetches[frame], is_copied: tag.is_copied, frame: Some(frame) }
    }

    /// Says what is fetching the sectors that a read lacked.
    #[inline(always)]
    pub(super) fn await_fetch(&mut self, lookup: Lookup, fetch: FetchId) {
        if let Some(frame) = lookup.frame {
            self.fetches[frame] = fetch;
        }
    }

    /// Takes a write at the line's home, and says whether another partition may have held a copy.
    #[inline(always)]
    pub(super) fn write(
        &mut self,
        set: Set,
        access: &CacheAccess,
        bytes: u128,
        copies: bool,
        write_backs: &mut Vec<WriteBack>,
    ) -> bool {
        let (touched, mut full) = Sectors::touched_and_full(bytes);
        let Some((way, before)) = self.claim(set, access, write_backs) else {
            write_backs.push(WriteBack { line: access.line, dirty: touched, partial: touched & !full });
            return true;
        };
        let is_copied = before.is_copied | copies & !full.is_empty();
        if !(touched & !full & !before.valid).is_empty() {
            let written = &mut self.written[self.tags.frame(way)];
            *written = bytes | if before.partial().is_empty() { 0 } else { *written };
            full = Sectors::touched_and_full(*written).1;
        }
        let after = Tag { valid: before.valid | full, dirty: before.dirty | touched, is_copied, ..before };
        self.tags.put(way, after);
        if before.partial().is_empty() && !after.partial().is_empty() {
            self.clean_beyond(set, self.max_partial_ways, true, write_backs);
        }
        if before.dirty.is_empty() {
            self.clean_beyond(set, self.max_dirty_ways, false, write_backs);
        }
        before.is_copied
    }

    /// Keeps a clean copy of the whole sectors in a write that passes through on its way to another partition.
    #[inline(always)]
    pub(super) fn copy(
        &mut self,
        set: Set,
        access: &CacheAccess,
        bytes: u128,
        write_backs: &mut Vec<WriteBack>,
    ) {
        let (_, full) = Sectors::touched_and_full(bytes);
        if !full.is_empty()
            && let Some((way, tag)) = self.claim(set, access, write_backs)
        {
            self.tags.put(way, Tag { valid: tag.valid | full, ..tag });
        }
    }

    /// Drops a copy's sectors, which have changed at their home.
    #[inline(always)]
    pub(super) fn invalidate(&mut self, set: Set, line: Line, sectors: Sectors) {
        if let Some(way) = self.tags.find(set, line) {
            let (_, tag) = self.tags.get(way);
            self.tags.put(way, Tag { valid: tag.valid & !sectors, ..tag });
        }
    }

    /// Cleans the next dirty or partly written line to be evicted, if the set has more than `most` of them.
    #[inline(always)]
    fn clean_beyond(&mut self, set: Set, most: u32, only_partial: bool, write_backs: &mut Vec<WriteBack>) {
        if let Some(way) = self.tags.last_dirty_beyond(set, most, only_partial) {
            let (line, tag) = self.tags.get(way);
            write_backs.push(WriteBack { line, dirty: tag.dirty, partial: tag.partial() });
            self.tags.put(way, Tag { valid: tag.valid | tag.dirty, dirty: Sectors::NONE, ..tag });
        }
    }
}
