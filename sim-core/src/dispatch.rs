//! The block dispatcher, which hands blocks to SMs that have room and sees launches end.

use std::cmp::Reverse;

use crate::execute::cluster::Clusters;
use crate::execute::cluster::gpcs::Gpcs;
use crate::launch::grid::Grid;
use crate::policy::{BlockPlacement, NextBlock};
use crate::sm::Peers;
use crate::support::time::{Ticks, Time};
use crate::{BlockSpan, Config, Cycle, Cycles};

/// A launch's place among those in flight, which is reused once it ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Stream(pub u8);

impl Stream {
    #[inline(always)]
    pub(crate) fn index(self) -> usize {
        self.0.into()
    }
}

/// From the dispatcher to an SM.
#[derive(Clone, Copy)]
pub(crate) struct BlockOrder {
    pub arrival: Cycle,
    pub stream: Stream,
    pub block: u64,
    pub peers: Peers,
}

/// From an SM to the dispatcher.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Notice {
    pub sent: Cycle,
    pub sm: u32,
    pub stream: Stream,
    pub news: News,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum News {
    /// This block's resources are free.
    BlockLeft(u64),
    /// So many more blocks have left, and all their writes are done.
    Settled(u64),
}

/// Warp slots, block slots, registers, shared memory and barriers.
type Resources = [u32; 5];

struct Dispatch {
    stream: Stream,
    priority: i32,
    start: Cycle,
    /// When its fixed cost has passed.
    ready: Cycle,
    demand: Resources,
    blocks_per_sm: u32,
    resident: Vec<u32>,
    blocks: u64,
    clusters: Clusters,
    left: u64,
    settled: u64,
    /// One for each block dispatched so far, in that order.
    spans: Vec<BlockSpan>,
}

pub(crate) struct Dispatcher {
    /// The latest first.
    notices: Vec<Notice>,
    /// The launches in flight, by priority and then oldest first. A launch dispatches once all before it have.
    launches: Vec<Dispatch>,
    free: Vec<Resources>,
    /// For each SM, the further blocks that it can take of the launch that is dispatching.
    room: Vec<u32>,
    total_room: u64,
    free_at: Time,
    interval: Ticks,
    latency: Cycles,
    notice_latency: Cycles,
    pub placement: Box<dyn BlockPlacement>,
    gpcs: Gpcs,
}

impl Dispatcher {
    pub(crate) fn new(config: &Config, placement: Box<dyn BlockPlacement>) -> Self {
        let (sm, count) = (&config.sm, config.sm_count as usize);
        let capacity = [
            sm.max_warps,
            sm.max_blocks,
            sm.register_file.registers,
            sm.shared_memory.bytes_per_sm(),
            sm.barriers,
        ];
        Self {
            notices: Vec::new(),
            launches: Vec::new(),
            free: vec![capacity; count],
            room: vec![0; count],
            total_room: 0,
            free_at: Time(0),
            interval: Ticks::from_cycles(config.launch.block_interval_cycles),
            latency: config.launch.dispatch_latency_cycles.into(),
            notice_latency: config.crossbar.request_latency_cycles.into(),
            placement,
            gpcs: Gpcs::new(config),
        }
    }

    pub(crate) fn submit(&mut self, stream: Stream, grid: &Grid, now: Cycle) {
        let (occupancy, warps) = (&grid.occupancy, grid.occupancy.warps_per_block);
        let priority = grid.launch.priority;
        let place = self.launches.partition_point(|launch| launch.priority >= priority);
        self.launches.insert(
            place,
            Dispatch {
                stream,
                priority,
                start: now,
                ready: now + grid.launch.overhead(&grid.config) - grid.launch.final_fence(&grid.config),
                demand: [
                    warps,
                    1,
                    warps * occupancy.registers_per_warp,
                    occupancy.shared_bytes_per_block,
                    grid.kernel().barriers,
                ],
                blocks_per_sm: occupancy.blocks_per_sm,
                resident: vec![0; self.free.len()],
                blocks: grid.launch.grid.count(),
                clusters: grid.clusters,
                left: 0,
                settled: 0,
                spans: Vec::new(),
            },
        );
        self.measure_room(0..self.free.len());
    }

    pub(crate) fn receive(&mut self, notices: &mut Vec<Notice>) {
        if !notices.is_empty() {
            self.notices.append(notices);
            self.notices.sort_by_key(|&notice| Reverse(notice));
        }
    }

    /// The blocks that have left, and all blocks, of the launches in flight.
    pub(crate) fn progress(&self) -> (u64, u64) {
        self.launches
            .iter()
            .fold((0, 0), |(left, all), launch| (left + launch.left, all.saturating_add(launch.blocks)))
    }

    pub(crate) fn spans(&self, stream: Stream) -> &[BlockSpan] {
        self.launches.iter().find(|launch| launch.stream == stream).map_or(&[], |launch| &launch.spans)
    }

    pub(crate) fn forget(&mut self, stream: Stream) {
        self.launches.retain(|launch| launch.stream != stream);
    }

    fn dispatching(&self) -> Option<usize> {
        self.launches.iter().position(|launch| (launch.spans.len() as u64) < launch.blocks)
    }

    fn next_notice(&self) -> Cycle {
        self.notices.last().map_or(Cycle::NEVER, |notice| notice.sent + self.notice_latency)
    }

    fn next_dispatch(&self) -> Time {
        let has_room = |&launch: &usize| match self.launches[launch].clusters.blocks() {
            1 => self.total_room > 0,
            blocks => self.gpcs.has_room(blocks as usize, &self.room),
        };
        let launch = self.dispatching().filter(has_room);
        launch.map_or(Time::NEVER, |launch| self.free_at.max(self.launches[launch].ready.time()))
    }

    pub(crate) fn next_event(&self) -> Cycle {
        self.next_notice().min(self.next_dispatch().cycle())
    }

    /// Runs until `until`, or until a launch ends, which it gives with the time.
    pub(crate) fn run(
        &mut self,
        until: Cycle,
        mut send: impl FnMut(usize, BlockOrder),
    ) -> Option<(Stream, Cycle)> {
        loop {
            let (heard, dispatched) = (self.next_notice(), self.next_dispatch());
            if heard.min(dispatched.cycle()) >= until {
                return None;
            }
            if dispatched.cycle() < heard {
                self.dispatch(dispatched, &mut send);
            } else if let Some(stream) = self.hear(heard) {
                return Some((stream, heard));
            }
        }
    }

    /// Dispatches a block, or all the blocks of a cluster, which reach their SMs in the same cycle.
    fn dispatch(&mut self, now: Time, send: &mut impl FnMut(usize, BlockOrder)) {
        let Some(index) = self.dispatching() else { return };
        let launch = &self.launches[index];
        let (blocks, mut peers) = (launch.clusters.blocks(), Peers::default());
        if blocks == 1 {
            let chosen = Some(
                self.placement.place(&NextBlock { number: launch.spans.len() as u64, room: &self.room }),
            )
            .filter(|&sm| self.room.get(sm).is_some_and(|&room| room > 0));
            peers[0] = chosen.or_else(|| self.room.iter().position(|&room| room > 0)).unwrap_or(0) as u16;
        } else {
            let sms = self.gpcs.place(blocks as usize, &self.room).unwrap_or_default();
            peers.iter_mut().zip(sms).for_each(|(peer, sm)| *peer = sm as u16);
        }
        let arrival = now.cycle() + self.latency;
        // Finding room for a cluster takes a turn of its own.
        self.free_at = now + self.interval.times(blocks + u32::from(blocks > 1));
        for sm in peers[..blocks as usize].iter().map(|&sm| usize::from(sm)) {
            let launch = &mut self.launches[index];
            let (block, start) =
                (launch.clusters.block_in_turn(launch.spans.len() as u64), arrival - launch.start);
            send(sm, BlockOrder { arrival, stream: launch.stream, block, peers });
            launch.spans.push(BlockSpan { sm: sm as u32, start, end: start });
            launch.resident[sm] += 1;
            self.free[sm].iter_mut().zip(launch.demand).for_each(|(free, demand)| *free -= demand);
            let was_last = launch.spans.len() as u64 == launch.blocks;
            self.measure_room(if was_last { 0..self.free.len() } else { sm..sm + 1 });
        }
    }

    /// Takes the next notice, and gives the launch that it ends.
    fn hear(&mut self, now: Cycle) -> Option<Stream> {
        let Notice { sent, sm, stream, news } = self.notices.pop()?;
        let (launch, sm) = (self.launches.iter_mut().find(|launch| launch.stream == stream)?, sm as usize);
        match news {
            News::Settled(blocks) => {
                launch.settled += blocks;
                (launch.settled == launch.blocks).then_some(stream)
            }
            News::BlockLeft(block) => {
                launch.spans[launch.clusters.turn_of(block) as usize].end = sent - launch.start;
                launch.resident[sm] -= 1;
                launch.left += 1;
                self.free[sm].iter_mut().zip(launch.demand).for_each(|(free, demand)| *free += demand);
                self.free_at = self.free_at.max(now.time());
                self.measure_room(sm..sm + 1);
                None
            }
        }
    }

    fn measure_room(&mut self, sms: std::ops::Range<usize>) {
        let launch = self.dispatching().map(|launch| &self.launches[launch]);
        for sm in sms {
            let room = launch.map_or(0, |launch| {
                let fits = self.free[sm]
                    .iter()
                    .zip(launch.demand)
                    .filter_map(|(free, demand)| free.checked_div(demand));
                fits.fold(launch.blocks_per_sm - launch.resident[sm], u32::min)
            });
            self.total_room =
                self.total_room + u64::from(room) - u64::from(std::mem::replace(&mut self.room[sm], room));
        }
    }
}
