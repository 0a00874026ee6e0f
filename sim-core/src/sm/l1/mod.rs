//! The contents of L1: sectored, write-through, and holding real bytes.
//!
//! A load copies what L1 has, so a kernel that lacks a fence reads stale data, as on the card. An SM still sees its
//! own writes in order: a store updates the sectors that are there, and disowns any fill in flight for them, which
//! then serves only the loads that were already waiting.
//!
//! Accesses queue in `misses` and pass the `tag_stage`. Those that go on take one of the `entries`, and `packing` puts
//! their operands into requests. `replies` brings the answers back. `holding` spares the host the copying of bytes
//! that cannot be stale.

mod entries;
mod holding;
pub(super) mod misses;
mod packing;
pub(super) mod replies;
pub(super) mod tag_stage;

use self::entries::Entries;
use crate::device_memory::address::{LINE_BYTES, LineBytes};
use crate::memory::crossbar::SectorWrite;
use crate::policy::{CacheAccess, CachePolicy};
use crate::support::host::prefetch;
use crate::support::tags::{Set, Tag, Tags, Way};
use crate::{Config, Cycle, Line, Sectors};

#[derive(Clone, Copy, bytemuck::Zeroable)]
#[repr(align(64))]
struct Frame(LineBytes);

pub(super) struct L1 {
    tags: Tags,
    /// For each frame, the miss entry that last fetched each sector.
    fetchers: Vec<[u32; 4]>,
    data: Vec<Frame>,
    /// For each frame, the warp slot that brought its line in. Empty unless a scheduler wants to know.
    owners: Vec<u16>,
    keeps_owners: bool,
    size_bytes: u32,
    ways: u32,
    allocates_on_write: bool,
}

/// What L1 has of a line.
#[derive(Clone, Copy)]
pub(super) struct Presence {
    set: Set,
    way: Option<Way>,
    pub tag: Tag,
}

/// A line that an access has been given a place for.
#[derive(Clone, Copy)]
pub(super) struct Place {
    way: Way,
    pub frame: u32,
    /// The line that made room, with the slot that had brought it in.
    pub evicted: Option<(Line, u16)>,
}

impl L1 {
    pub(super) fn new(config: &Config, policy: Box<dyn CachePolicy>, keeps_owners: bool) -> Self {
        Self {
            tags: Tags::new(policy),
            fetchers: Vec::new(),
            data: Vec::new(),
            owners: Vec::new(),
            keeps_owners,
            size_bytes: config.sm.l1.size_kib * 1024,
            ways: config.sm.l1.ways,
            allocates_on_write: config.sm.l1.allocate_on_write,
        }
    }

    /// Empties the cache, and gives it what shared memory leaves.
    pub(super) fn configure(&mut self, carveout_bytes: u32) {
        self.tags.reset(self.size_bytes.saturating_sub(carveout_bytes) / LINE_BYTES as u32, self.ways);
        let frames = self.tags.frames();
        if self.data.len() < frames {
            (self.fetchers, self.data) = (bytemuck::zeroed_vec(frames), bytemuck::zeroed_vec(frames));
            self.owners = vec![0; if self.keeps_owners { frames } else { 0 }];
        }
    }

    pub(super) fn policy(&self) -> &dyn CachePolicy {
        &*self.tags.policy
    }

    pub(super) fn invalidate(&mut self) {
        self.tags.clear();
    }

    /// Gives its lines the bytes that `source` has for them.
    #[cold]
    pub(super) fn copy_lines<'a>(&mut self, source: impl Fn(Line) -> Option<&'a LineBytes>) {
        for (frame, line) in self.tags.lines() {
            if let Some(bytes) = source(line) {
                self.data[frame].0 = *bytes;
            }
        }
    }

    #[inline(always)]
    pub(super) fn prefetch(&self, line: Line) {
        self.tags.prefetch(self.tags.set(line.0));
    }

    #[inline(always)]
    pub(super) fn prefetch_frame(&self, frame: u32) {
        prefetch(self.fetchers.as_ptr().wrapping_add(frame as usize));
        prefetch(self.data.as_ptr().wrapping_add(frame as usize));
    }

    /// Changes nothing, so that an access that must stall can try again. Of `sectors`, only those that have not come
    /// are given as pending.
    #[inline(always)]
    pub(super) fn look_up(
        &mut self,
        (line, sectors): (Line, Sectors),
        reads: &Entries,
        now: Cycle,
    ) -> Presence {
        let set = self.tags.set(line.0);
        let Some(way) = self.tags.find(set, line) else {
            return Presence { set, way: None, tag: Tag::default() };
        };
        let (_, mut tag) = self.tags.get(way);
        for sector in (tag.pending & sectors).indices() {
            let has_come = reads.arrival(self.fetchers[self.tags.frame(way)][sector % 4]) <= now;
            tag.pending.0 &= !(u8::from(has_come) << sector);
        }
        Presence { set, way: Some(way), tag }
    }

    /// Marks a line as used, giving it a place unless the policy refuses.
    #[inline(always)]
    pub(super) fn claim(&mut self, presence: Presence, access: &CacheAccess) -> Option<Place> {
        let (way, evicted) = self.tags.claim(presence.set, presence.way, access)?;
        self.tags.put(way, presence.tag);
        let frame = self.tags.frame(way);
        let owner = self.owners.get_mut(frame).filter(|_| presence.way.is_none());
        let owner = owner.map(|owner| std::mem::replace(owner, access.slot));
        Some(Place { way, frame: frame as u32, evicted: evicted.map(|(line, _)| line).zip(owner) })
    }

    #[inline(always)]
    pub(super) fn bytes(&self, place: Place) -> &LineBytes {
        &self.data[place.frame as usize].0
    }

    /// The miss entry that is fetching a pending sector.
    #[inline(always)]
    pub(super) fn fetcher(&self, place: Place, sector: usize) -> u32 {
        self.fetchers[place.frame as usize][sector % 4]
    }

    #[inline(always)]
    fn set_fetchers(&mut self, frame: u32, sectors: Sectors, entry: u32) {
        for (sector, fetcher) in self.fetchers[frame as usize].iter_mut().enumerate() {
            *fetcher = if sectors.0 >> sector & 1 != 0 { entry } else { *fetcher };
        }
    }

    /// Marks a miss's sectors, and any that the policy adds, as being fetched by `entry`. Gives them all.
    #[inline(always)]
    pub(super) fn start_fill(
        &mut self,
        (place, tag): (Place, Tag),
        access: &CacheAccess,
        entry: u32,
    ) -> Sectors {
        let sectors = (access.sectors | self.tags.sectors_to_prefetch(access)) & !tag.valid;
        self.tags.put(place.way, Tag { valid: tag.valid | sectors, pending: tag.pending | sectors, ..tag });
        match tag.valid {
            // This way the host need not wait for what was there.
            Sectors::NONE => self.fetchers[place.frame as usize] = [entry; 4],
            _ => self.set_fetchers(place.frame, sectors, entry),
        }
        sectors
    }

    /// Takes the sectors that a frame still expects of a miss entry.
    #[inline(always)]
    pub(super) fn fill(&mut self, frame: u32, entry: u32, sectors: Sectors, bytes: &LineBytes) {
        let (fetchers, data) = (self.fetchers[frame as usize], &mut self.data[frame as usize].0);
        if fetchers == [entry; 4] {
            *data = *bytes;
            return;
        }
        for sector in sectors.indices().filter(|&sector| fetchers[sector % 4] == entry) {
            data.as_chunks_mut::<32>().0[sector % 4] = bytes.as_chunks::<32>().0[sector % 4];
        }
    }

    /// Lets a store through, which writes `full` sectors whole. Local memory's bytes stay with the warp, so any store to
    /// it makes its sectors valid.
    #[inline(always)]
    pub(super) fn write(
        &mut self,
        presence: Presence,
        access: &CacheAccess,
        full: Sectors,
        writes: &[SectorWrite],
        reads: &Entries,
    ) -> Option<Place> {
        let is_local = access.line.is_local();
        let known = match (is_local, self.allocates_on_write) {
            (true, _) => access.sectors,
            (_, true) => full,
            _ => Sectors::NONE,
        };
        if known.is_empty() && presence.way.is_none() {
            return None;
        }
        let place = self.claim(presence, access)?;
        let (tag, disowned) = (presence.tag, presence.tag.pending & access.sectors);
        self.tags.put(
            place.way,
            Tag { valid: tag.valid & !disowned | known, pending: tag.pending & !disowned, ..tag },
        );
        if !is_local {
            // An entry so far ahead is in no fill's way.
            let nobody = reads.next.wrapping_add(1 << 31);
            match tag.valid {
                Sectors::NONE => self.fetchers[place.frame as usize] = [nobody; 4],
                _ => self.set_fetchers(place.frame, access.sectors, nobody),
            }
            for (sector, write) in access.sectors.indices().zip(writes) {
                write.apply(&mut self.data[place.frame as usize].0, sector);
            }
        }
        Some(place)
    }

    /// Drops sectors that an atomic or a strong load finds in L2 instead.
    #[inline(always)]
    pub(super) fn drop_sectors(&mut self, presence: Presence, sectors: Sectors) {
        if let Presence { way: Some(way), tag, .. } = presence {
            self.tags.put(way, Tag { valid: tag.valid & !sectors, pending: tag.pending & !sectors, ..tag });
        }
    }
}
