//! The contents of L1: sectored, write-through, and holding real bytes.
//!
//! A load copies what L1 has, so a kernel that lacks a fence reads stale data, as on the card. An SM still sees its
//! own writes in order: a store updates the sectors that are there, and disowns any fill in flight for them, which
//! then serves only the loads that were already waiting.

use crate::global::{LINE_BYTES, LineBytes};
use crate::memory::crossbar::{Packet, Payload};
use crate::policy::{CacheAccess, CachePolicy};
use crate::tags::{Set, Tags};
use crate::{Config, Line, Sectors};

#[derive(Clone, Copy, Default)]
struct Frame {
    /// The miss entry that is fetching each pending sector.
    fetchers: [u32; 4],
    /// The warp slot that brought the line in.
    owner: u16,
}

pub(super) struct L1 {
    tags: Tags,
    frames: Vec<Frame>,
    data: Vec<LineBytes>,
    size_bytes: u32,
    ways: u32,
    allocates_on_write: bool,
}

/// What L1 has of a line.
#[derive(Clone, Copy)]
pub(super) struct Presence {
    set: Set,
    position: Option<usize>,
    pub valid: Sectors,
    pub pending: Sectors,
}

/// A line that a load has been given a place for.
#[derive(Clone, Copy)]
pub(super) struct Place {
    set: Set,
    position: usize,
    frame: usize,
    /// The line that made room, with the slot that had brought it in.
    pub evicted: Option<(Line, u16)>,
}

impl L1 {
    pub(super) fn new(config: &Config, policy: Box<dyn CachePolicy>) -> Self {
        let (size_bytes, ways) = (config.sm.l1.size_kib * 1024, config.sm.l1.ways);
        Self {
            tags: Tags::new(policy),
            frames: Vec::new(),
            data: Vec::new(),
            size_bytes,
            ways,
            allocates_on_write: config.sm.l1.allocate_on_write,
        }
    }

    /// Empties the cache, and gives it what shared memory leaves.
    pub(super) fn configure(&mut self, carveout_bytes: u32) {
        self.tags.reset(self.size_bytes.saturating_sub(carveout_bytes) / LINE_BYTES as u32, self.ways);
        if self.data.len() < self.tags.frames() {
            self.frames = vec![Frame::default(); self.tags.frames()];
            self.data = bytemuck::zeroed_vec(self.tags.frames());
        }
    }

    pub(super) fn invalidate(&mut self) {
        self.tags.clear();
    }

    #[inline(always)]
    pub(super) fn prefetch(&self, line: Line) {
        self.tags.prefetch(self.tags.set(line.0));
    }

    #[inline(always)]
    pub(super) fn prefetch_frame(&mut self, line: Line) {
        if let Presence { set, position: Some(position), .. } = self.look_up(line) {
            let (_, frame) = self.tags.at(set, position);
            crate::host::prefetch(&raw const self.frames[frame]);
            crate::host::prefetch(&raw const self.data[frame]);
        }
    }

    /// Changes nothing, so that an access that must stall can try again.
    #[inline(always)]
    pub(super) fn look_up(&mut self, line: Line) -> Presence {
        let set = self.tags.set(line.0);
        let position = self.tags.find(set, line);
        let tag = position.map(|position| *self.tags.at(set, position).0);
        let (valid, pending) = tag.map_or((Sectors::NONE, Sectors::NONE), |tag| (tag.valid, tag.pending));
        Presence { set, position, valid, pending }
    }

    /// Marks a line as used, giving it a place unless the policy refuses.
    #[inline(always)]
    pub(super) fn claim(&mut self, presence: Presence, access: &CacheAccess) -> Option<Place> {
        let (position, evicted) = self.tags.claim(presence.set, presence.position, access)?;
        let (_, frame) = self.tags.at(presence.set, position);
        let mut place = Place { set: presence.set, position, frame, evicted: None };
        if presence.position.is_none() {
            let owner = std::mem::replace(&mut self.frames[frame].owner, access.slot);
            place.evicted = evicted.map(|tag| (tag.line, owner));
        }
        Some(place)
    }

    #[inline(always)]
    pub(super) fn bytes(&self, place: Place) -> &LineBytes {
        &self.data[place.frame]
    }

    /// The miss entry that is fetching a pending sector.
    #[inline(always)]
    pub(super) fn fetcher(&self, place: Place, sector: usize) -> u32 {
        self.frames[place.frame].fetchers[sector]
    }

    /// Marks a miss's sectors, and any that the policy adds, as being fetched by `entry`. Gives them all.
    #[inline(always)]
    pub(super) fn start_fill(
        &mut self,
        place: Place,
        access: &CacheAccess,
        missing: Sectors,
        entry: u32,
    ) -> Sectors {
        let extra = self.tags.policy.prefetch(access);
        let (tag, _) = self.tags.at(place.set, place.position);
        let sectors = missing | extra & !(tag.valid | tag.pending);
        tag.pending = tag.pending | sectors;
        sectors.indices().for_each(|sector| self.frames[place.frame].fetchers[sector] = entry);
        sectors
    }

    /// Takes the sectors of a reply that are still expected of it, and says whether there were any.
    #[inline(always)]
    pub(super) fn fill(&mut self, reply: &Packet) -> bool {
        let Presence { set, position: Some(position), pending, .. } = self.look_up(reply.access.line) else {
            return false;
        };
        let (tag, frame) = self.tags.at(set, position);
        let fetchers = self.frames[frame].fetchers;
        let mine = (0..4).fold(0, |set, sector| set | u8::from(fetchers[sector] == reply.entry) << sector);
        let sectors = Sectors(mine) & pending & reply.access.sectors;
        if tag.valid.is_empty() || sectors == Sectors::ALL {
            self.data[frame] = reply.payload.bytes;
        } else {
            let (to, from) =
                (self.data[frame].as_chunks_mut::<32>().0, reply.payload.bytes.as_chunks::<32>().0);
            sectors.indices().for_each(|sector| to[sector] = from[sector]);
        }
        (tag.valid, tag.pending) = (tag.valid | sectors, tag.pending & !sectors);
        !sectors.is_empty()
    }

    /// Lets a store through. Local memory's bytes stay with the warp, so any store to it makes its sectors valid.
    #[inline(always)]
    pub(super) fn write(
        &mut self,
        presence: Presence,
        access: &CacheAccess,
        payload: &Payload,
    ) -> Option<Place> {
        let is_local = access.line.is_local();
        let known = match (is_local, self.allocates_on_write) {
            (true, _) => access.sectors,
            (_, true) => Sectors::touched_and_full(payload.written).1,
            _ => Sectors::NONE,
        };
        let place =
            (!known.is_empty() || presence.position.is_some()).then(|| self.claim(presence, access))??;
        let (tag, _) = self.tags.at(place.set, place.position);
        (tag.valid, tag.pending) = (tag.valid | known, tag.pending & !access.sectors);
        if !is_local {
            payload.write_to(&mut self.data[place.frame]);
        }
        Some(place)
    }

    /// Drops sectors that an atomic or a strong load finds in L2 instead.
    #[inline(always)]
    pub(super) fn drop_sectors(&mut self, presence: Presence, sectors: Sectors) {
        if let Some(position) = presence.position {
            let (tag, _) = self.tags.at(presence.set, position);
            (tag.valid, tag.pending) = (tag.valid & !sectors, tag.pending & !sectors);
        }
    }
}
