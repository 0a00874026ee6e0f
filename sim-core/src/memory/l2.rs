//! The contents of one L2 slice. It keeps only tags: the bytes stay in global memory.
//!
//! The slice is write-back and allocates on a write without fetching, so it keeps a mask of the bytes written to a
//! sector that it does not have. ECC covers whole sectors, so such a sector is read before it is written back.

use smallvec::SmallVec;

use crate::global::LINE_BYTES;
use crate::policy::{CacheAccess, CachePolicy};
use crate::tags::{Set, Tag, Tags};
use crate::{AccessKind, Config, Line, Sectors};

pub(super) struct SliceCache {
    pub tags: Tags,
    /// For each frame, the bytes written to its partial sectors.
    written: Vec<u128>,
    fetch_bytes: u32,
    max_dirty_ways: usize,
    max_partial_ways: usize,
}

/// Dirty sectors on their way to DRAM.
pub(super) struct WriteBack {
    pub line: Line,
    pub dirty: Sectors,
    /// Those that must be read first.
    pub partial: Sectors,
}

pub(super) type WriteBacks = SmallVec<[WriteBack; 2]>;

/// What a read lacks.
#[derive(Clone, Copy, Default)]
pub(super) struct Lookup {
    /// The sectors that it must fetch.
    pub fetch: Sectors,
    /// Those that an earlier miss is fetching.
    pub pending: Sectors,
}

impl WriteBack {
    /// Takes the dirty sectors out of a tag, which keeps them as clean ones.
    fn clean(tag: &mut Tag) -> Option<Self> {
        let write_back = Self { line: tag.line, dirty: tag.dirty, partial: tag.partial() };
        (tag.valid, tag.dirty) = (tag.valid | write_back.partial, Sectors::NONE);
        (!write_back.dirty.is_empty()).then_some(write_back)
    }
}

impl SliceCache {
    pub(super) fn new(config: &Config, policy: Box<dyn CachePolicy>) -> Self {
        let (l2, mut tags) = (&config.l2, Tags::new(policy));
        tags.reset(l2.size_kib * (1024 / LINE_BYTES as u32) / l2.slices, l2.ways);
        let share = |percent: u32| ((l2.ways * percent + 50) / 100) as usize;
        Self {
            written: vec![0; tags.frames()],
            tags,
            fetch_bytes: l2.fetch_bytes,
            max_dirty_ways: share(l2.max_dirty_percent),
            max_partial_ways: share(l2.max_partial_percent),
        }
    }

    /// The position of the access's line, which is given a place unless the policy refuses.
    #[inline(always)]
    fn claim(&mut self, set: Set, access: &CacheAccess, write_backs: &mut WriteBacks) -> Option<usize> {
        let found = self.tags.find(set, access.line);
        let (position, evicted) = self.tags.claim(set, found, access)?;
        write_backs.extend(evicted.and_then(|mut tag| WriteBack::clean(&mut tag)));
        Some(position)
    }

    /// Looks up a read or, at the line's home, an atomic.
    #[inline(always)]
    pub(super) fn read(&mut self, set: Set, access: &CacheAccess, write_backs: &mut WriteBacks) -> Lookup {
        let changed = if access.kind == AccessKind::Atomic { access.sectors } else { Sectors::NONE };
        let Some(position) = self.claim(set, access, write_backs) else {
            write_backs.extend(Self::write_through(access.line, changed, Sectors::NONE));
            return Lookup { fetch: access.sectors.rounded_to(self.fetch_bytes), pending: Sectors::NONE };
        };
        let tag = *self.tags.at(set, position).0;
        let absent = !(tag.valid | tag.pending);
        let fetch = match access.sectors & absent {
            Sectors::NONE => Sectors::NONE,
            missing => (missing.rounded_to(self.fetch_bytes) | self.tags.policy.prefetch(access)) & absent,
        };
        let (updated, _) = self.tags.at(set, position);
        (updated.pending, updated.dirty) = (tag.pending | fetch, tag.dirty | changed);
        if tag.dirty.is_empty() && !changed.is_empty() {
            self.clean_beyond(set, self.max_dirty_ways, |tag| tag.dirty, write_backs);
        }
        Lookup { fetch, pending: access.sectors & tag.pending & !tag.valid }
    }

    fn write_through(line: Line, dirty: Sectors, partial: Sectors) -> Option<WriteBack> {
        (!dirty.is_empty()).then_some(WriteBack { line, dirty, partial })
    }

    /// Takes a write at the line's home.
    #[inline(always)]
    pub(super) fn write(
        &mut self,
        set: Set,
        access: &CacheAccess,
        bytes: u128,
        write_backs: &mut WriteBacks,
    ) {
        let (touched, mut full) = Sectors::touched_and_full(bytes);
        let Some(position) = self.claim(set, access, write_backs) else {
            return write_backs.extend(Self::write_through(access.line, touched, touched & !full));
        };
        let (tag, frame) = self.tags.at(set, position);
        let before = *tag;
        if !(touched & !full & !tag.valid).is_empty() {
            let earlier = if tag.partial().is_empty() { 0 } else { self.written[frame] };
            self.written[frame] = earlier | bytes;
            full = Sectors::touched_and_full(earlier | bytes).1;
        }
        (tag.valid, tag.dirty) = (tag.valid | full, tag.dirty | touched);
        if before.partial().is_empty() && !tag.partial().is_empty() {
            self.clean_beyond(set, self.max_partial_ways, Tag::partial, write_backs);
        }
        if before.dirty.is_empty() {
            self.clean_beyond(set, self.max_dirty_ways, |tag| tag.dirty, write_backs);
        }
    }

    /// Keeps a clean copy of the whole sectors in a write that passes through on its way to another partition.
    #[inline(always)]
    pub(super) fn copy(&mut self, set: Set, access: &CacheAccess, bytes: u128, write_backs: &mut WriteBacks) {
        let (_, full) = Sectors::touched_and_full(bytes);
        if !full.is_empty()
            && let Some(position) = self.claim(set, access, write_backs)
        {
            let (tag, _) = self.tags.at(set, position);
            tag.valid = tag.valid | full;
        }
    }

    /// Cleans the next line to be evicted among those that have `sectors`, if there are more than `most`.
    #[inline(always)]
    fn clean_beyond(
        &mut self,
        set: Set,
        most: usize,
        sectors: impl Fn(&Tag) -> Sectors,
        write_backs: &mut WriteBacks,
    ) {
        let tags = self.tags.of(set);
        if tags.iter().filter(|tag| !sectors(tag).is_empty()).count() > most {
            write_backs
                .extend(tags.iter_mut().rfind(|tag| !sectors(tag).is_empty()).and_then(WriteBack::clean));
        }
    }

    /// Takes fetched sectors, unless their line has been evicted meanwhile.
    #[inline(always)]
    pub(super) fn fill(&mut self, set: Set, line: Line, sectors: Sectors) {
        if let Some(position) = self.tags.find(set, line) {
            let (tag, _) = self.tags.at(set, position);
            (tag.valid, tag.pending) = (tag.valid | sectors, tag.pending & !sectors);
        }
    }
}
