//! A request's way through the L2 slices of a shard.
//!
//! It visits the slice in its SM's partition. If that is not the line's home, a miss, a write or an atomic goes on to
//! the home slice, and from there a miss goes to DRAM. The request books all the units on that way when it arrives, and
//! waits for the one with the longest queue; the fixed latencies between them are added to its reply. So each unit's
//! rate holds exactly, and a request is one event instead of five.

use isa::{AtomicType, CacheHint, Pc};

use super::address_map::AddressMap;
use super::coalescer::Coalescer;
use super::crossbar::{Body, Port, Request, distance};
use super::fetches::{FetchId, Reply};
use super::l2::{SliceCache, WriteBack};
use crate::device_memory::address::SECTOR_BYTES;
use crate::execute::warp::access::Charge;
use crate::observe::counters::L2Counters;
use crate::policy::{CacheAccess, CacheLevel, Policies, PolicyCounters};
use crate::support::tags::Set;
use crate::support::time::{Ticks, Time};
use crate::{AccessKind, Config, ConfigError, Cycles, Line, Sectors};

/// A request that has reached its shard.
#[derive(Clone, Copy)]
pub(super) struct Arrival {
    pub request: Request,
    /// The bytes of the line that a store writes.
    written: u128,
    near: Place,
    home: Place,
}

#[derive(Clone, Copy)]
struct Place {
    slice: u16,
    set: Set,
}

struct Slice {
    cache: SliceCache,
    /// From the crossbar, and to other partitions.
    input: Port,
    link: Port,
    /// When its tags and data are free.
    free_at: Time,
    /// When its atomic unit is, and the line that that had last.
    atomics_free_at: Time,
    last_atomic: Line,
    coalescer: Coalescer,
}

impl Slice {
    #[inline(always)]
    fn book(&mut self, now: Time, busy: Ticks) -> Time {
        self.free_at = self.free_at.max(now) + busy;
        self.free_at
    }
}

/// What a slice's work takes.
struct Costs {
    tag: Ticks,
    read_sector: Ticks,
    write_sector: Ticks,
    atomic: Ticks,
    float_atomic: Ticks,
    latency: Ticks,
    atomic_latency: Ticks,
    link_round_trip: Ticks,
    reply_latency: Ticks,
    distance: Ticks,
    coalesced_reads: u8,
}

/// What the slices need of DRAM.
pub(super) trait Beyond {
    /// Starts reading sectors for an access.
    fn fetch(&mut self, access: &CacheAccess, sectors: Sectors, now: Time) -> FetchId;
    /// Stands for the data of a fetch, which is not handed on before `now`.
    fn not_before(&mut self, fetch: FetchId, now: Time) -> FetchId;
}

pub(super) struct Slices {
    slices: Vec<Slice>,
    /// The number of the first in the GPU.
    first: u32,
    costs: Costs,
    pub counters: L2Counters,
    /// What the last request has pushed out.
    pub write_backs: Vec<WriteBack>,
}

/// How far a request has got.
struct Progress {
    /// When every unit so far has served it.
    served: Time,
    fetch: FetchId,
    /// Whether it crosses to another partition, and whether its data does.
    goes_far: bool,
    data_way: Ticks,
}

impl Slices {
    pub(super) fn new(
        shard: u32,
        config: &Config,
        map: &AddressMap,
        policies: &Policies,
    ) -> Result<Self, ConfigError> {
        let (l2, period) = (&config.l2, config.sm_clock_mhz / config.l2.clock_mhz);
        let cycles = |count: f64| config.ticks_at(l2.clock_mhz, count);
        let slice = |_| {
            Ok(Slice {
                cache: SliceCache::new(config, policies.l2(config)?),
                input: Port::new(l2.input_bytes_per_cycle, period),
                link: Port::new(l2.link_bytes_per_cycle, period),
                free_at: Time(0),
                atomics_free_at: Time(0),
                last_atomic: Line(0),
                coalescer: Coalescer::new(),
            })
        };
        let costs = Costs {
            tag: cycles(1.0),
            read_sector: cycles(f64::from(SECTOR_BYTES) / l2.read_bytes_per_cycle),
            write_sector: cycles(f64::from(SECTOR_BYTES) / l2.write_bytes_per_cycle),
            atomic: cycles(l2.atomic_cycles),
            float_atomic: cycles(l2.float_atomic_cycles),
            latency: cycles(l2.latency_cycles.into()),
            atomic_latency: cycles(l2.atomic_latency_cycles.into()),
            link_round_trip: cycles(l2.link_latency_cycles.into()).times(2),
            distance: Cycles::from(config.crossbar.distance_cycles).ticks(),
            reply_latency: Cycles::from(config.crossbar.reply_latency_cycles).ticks(),
            coalesced_reads: l2.coalesced_reads as u8,
        };
        let slices = (0..map.slices()).map(slice).collect::<Result<_, _>>()?;
        Ok(Self {
            slices,
            first: shard * map.slices(),
            costs,
            counters: L2Counters::default(),
            write_backs: Vec::new(),
        })
    }

    pub(super) fn count_policies(&self, counters: &mut PolicyCounters) {
        self.slices.iter().for_each(|slice| slice.cache.tags.policy.count(counters));
    }

    /// Dirty lines are dropped, as if written back beforehand.
    pub(super) fn flush(&mut self) {
        self.slices.iter_mut().for_each(|slice| slice.cache.tags.clear());
    }

    /// Puts a line in its home slice, in no time. What it evicts is dropped likewise.
    pub(super) fn preload(&mut self, line: Line, map: &AddressMap) {
        let ([_, home], (kind, hint, sectors)) =
            (map.slices_of(line, 0), (AccessKind::Store, CacheHint::Normal, Sectors::ALL));
        let access =
            CacheAccess { level: CacheLevel::L2, line, sectors, kind, hint, pc: Pc(0), sm: 0, slot: 0 };
        for at in map.copies_of(line) {
            let cache = &mut self.slices[usize::from(at.slice)].cache;
            match at.slice == home.slice {
                true => cache.copy(cache.tags.set(at.number), &access, u128::MAX, &mut self.write_backs),
                false => cache.invalidate(cache.tags.set(at.number), line, sectors),
            }
        }
        self.write_backs.clear();
    }

    /// The longest that a reply can take more for data that has come than for data that was there.
    pub(super) fn longest_data_way(&self) -> Ticks {
        self.slices.iter().map(|slice| slice.link.per_sector.times(4)).fold(Ticks(0), Ticks::max)
            + self.costs.link_round_trip
    }

    #[inline(always)]
    pub(super) fn route(&self, request: &Request, written: u128, map: &AddressMap) -> Arrival {
        let [near, home] = map.slices_of(request.access.line, request.access.sm);
        let place = |at: super::address_map::SliceAddress| Place {
            slice: at.slice,
            set: self.slices[usize::from(at.slice)].cache.tags.set(at.number),
        };
        Arrival { request: *request, written, near: place(near), home: place(home) }
    }

    #[inline(always)]
    pub(super) fn prefetch(&self, arrival: &Arrival) {
        self.slices[usize::from(arrival.near.slice)].coalescer.prefetch(arrival.request.access.line);
        for place in [arrival.near, arrival.home] {
            self.slices[usize::from(place.slice)].cache.prefetch(place.set);
        }
    }

    /// Some time after [`Self::prefetch`], when the tags are there.
    #[inline(always)]
    pub(super) fn prefetch_further(&mut self, arrival: &Arrival) {
        let (touched, full) = Sectors::touched_and_full(arrival.written);
        if touched != full {
            self.slices[usize::from(arrival.home.slice)]
                .cache
                .prefetch_mask(arrival.home.set, arrival.request.access.line);
        }
    }

    /// Gives a request's reply, and the fetch that it waits for.
    #[inline(always)]
    pub(super) fn serve(
        &mut self,
        arrival: &Arrival,
        now: Time,
        map: &AddressMap,
        beyond: &mut impl Beyond,
    ) -> (Reply, FetchId) {
        let request = &arrival.request;
        let mut progress =
            Progress { served: now, fetch: FetchId::NONE, goes_far: false, data_way: Ticks(0) };
        match request.access.kind {
            _ if request.charge == Charge::Free => {}
            AccessKind::Load => self.read(arrival, now, &mut progress, beyond),
            _ => self.write(arrival, now, map, &mut progress, beyond),
        }
        let costs = &self.costs;
        let wire = distance(request.access.sm, self.first + u32::from(arrival.near.slice), costs.distance);
        let extra = costs.atomic_latency.times((request.access.kind == AccessKind::Atomic).into());
        let way_back = request.delay + costs.latency + extra + costs.reply_latency + wire;
        let earliest = progress.served + costs.link_round_trip.times(progress.goes_far.into()) + way_back;
        (Reply { ticket: request.ticket, earliest, way_back: progress.data_way + way_back }, progress.fetch)
    }

    #[inline(always)]
    fn read(&mut self, arrival: &Arrival, now: Time, progress: &mut Progress, beyond: &mut impl Beyond) {
        let (access, costs, counters) = (&arrival.request.access, &self.costs, &mut self.counters);
        let (is_home, near) =
            (arrival.near.slice == arrival.home.slice, &mut self.slices[usize::from(arrival.near.slice)]);
        let busy = |sectors: Sectors| costs.read_sector.times(sectors.count()).max(costs.tag);
        let lookup = near.cache.read(arrival.near.set, access, false, &mut self.write_backs);
        let may_join = !arrival.request.ticket.is_bulk;
        progress.served =
            match may_join.then(|| near.coalescer.join(access.line, access.sectors, now)).flatten() {
                Some(served) => served.max(now + costs.tag),
                None => {
                    counters.read_sectors += u64::from(access.sectors.count());
                    counters.hit_sectors += u64::from((access.sectors & !lookup.missing).count());
                    let served = near.book(now, busy(access.sectors)).max(near.input.pass(now, 1));
                    near.coalescer.open(
                        access.line,
                        access.sectors,
                        [served, served + costs.latency],
                        costs.coalesced_reads - 1,
                    );
                    served
                }
            };
        (progress.fetch, progress.data_way) = (lookup.fetch, costs.link_round_trip.times((!is_home).into()));
        if lookup.missing.is_empty() {
            return;
        }
        if is_home {
            progress.fetch = beyond.fetch(access, lookup.missing, now);
        } else {
            let (home, access) = (
                &mut self.slices[usize::from(arrival.home.slice)],
                CacheAccess { sectors: lookup.missing, ..*access },
            );
            let at_home = home.cache.read(arrival.home.set, &access, true, &mut self.write_backs);
            counters.link_sectors += u64::from(access.sectors.count());
            counters.hit_sectors += u64::from((access.sectors & !at_home.missing).count());
            let sent = home.book(now, busy(access.sectors)).max(home.link.pass(now, access.sectors.count()));
            (progress.served, progress.goes_far) = (progress.served.max(sent), true);
            progress.data_way += home.link.free_at - now;
            progress.fetch = if at_home.missing.is_empty() {
                beyond.not_before(at_home.fetch, now)
            } else {
                let fetch = beyond.fetch(&access, at_home.missing, now);
                home.cache.await_fetch(at_home, fetch);
                fetch
            };
        }
        self.slices[usize::from(arrival.near.slice)].cache.await_fetch(lookup, progress.fetch);
    }

    /// Stores and atomics are made at the line's home.
    #[inline(always)]
    fn write(
        &mut self,
        arrival: &Arrival,
        now: Time,
        map: &AddressMap,
        progress: &mut Progress,
        beyond: &mut impl Beyond,
    ) {
        let (request, costs, counters) = (&arrival.request, &self.costs, &mut self.counters);
        let (access, sectors) = (&request.access, request.access.sectors.count());
        let (is_store, is_far) = (access.kind == AccessKind::Store, arrival.near.slice != arrival.home.slice);
        *(if is_store { &mut counters.write_sectors } else { &mut counters.atomic_sectors }) +=
            u64::from(sectors);
        let near = &mut self.slices[usize::from(arrival.near.slice)];
        (progress.served, progress.goes_far) = (near.input.pass(now, request.flits.into()), is_far);
        if is_far {
            counters.link_sectors += u64::from(sectors);
            progress.served =
                progress.served.max(near.book(now, costs.tag)).max(near.link.pass(now, sectors));
            if is_store {
                near.cache.copy(arrival.near.set, access, arrival.written, &mut self.write_backs);
            }
        }

        let home = &mut self.slices[usize::from(arrival.home.slice)];
        progress.served =
            progress.served.max(home.book(now, costs.write_sector.times(sectors).max(costs.tag)));
        let was_copied = if let Body::Atomic { atomic, work, .. } = request.body {
            // A floating-point add takes longer than the unit's interval, which shows when the next needs its result.
            let chain =
                work.depth - u8::from(std::mem::replace(&mut home.last_atomic, access.line) != access.line);
            let is_float =
                !matches!(atomic.ty, AtomicType::U32 | AtomicType::S32 | AtomicType::U64 | AtomicType::S64);
            let busy = costs
                .atomic
                .times(work.passes.into())
                .max(costs.float_atomic.times(u32::from(chain) * u32::from(is_float)));
            home.atomics_free_at = home.atomics_free_at.max(now) + busy;
            progress.served = progress.served.max(home.atomics_free_at);
            if is_far && request.ticket.returns_data {
                progress.served = progress.served.max(home.link.pass(now, sectors));
            }
            let lookup = home.cache.read(arrival.home.set, access, false, &mut self.write_backs);
            counters.hit_sectors += u64::from((access.sectors & !lookup.missing).count());
            (progress.fetch, progress.data_way) = (lookup.fetch, costs.link_round_trip.times(is_far.into()));
            if !lookup.missing.is_empty() {
                progress.fetch = beyond.fetch(access, lookup.missing, now);
                home.cache.await_fetch(lookup, progress.fetch);
            }
            lookup.is_copied
        } else {
            counters.hit_sectors += u64::from(sectors);
            home.cache.write(arrival.home.set, access, arrival.written, is_far, &mut self.write_backs)
        };

        if was_copied {
            // A store has brought the copy that it passed through up to date.
            let is_stale = |slice| slice != arrival.home.slice && !(is_store && slice == arrival.near.slice);
            for at in map.copies_of(access.line).filter(|at| is_stale(at.slice)) {
                let cache = &mut self.slices[usize::from(at.slice)].cache;
                cache.invalidate(cache.tags.set(at.number), access.line, access.sectors);
            }
        }
    }
}
