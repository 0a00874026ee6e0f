//! What the warps of a block share: its place in the grid, its shared memory and its barriers.

use isa::{BarrierMode, ClusterStep, Dim3, WARP_SIZE, abi};

use crate::Wait;
use crate::execute::cluster::barrier::{ClusterBarrier, Phases};
use crate::execute::register_pool::{GRANULE, RegisterPool};
use crate::launch::grid::Grid;
use crate::support::bits;

/// A warp also stops as a whole for these, which are numbered far above the block's barriers.
pub(crate) const CLUSTER_ARRIVE: u8 = 64;
pub(crate) const CLUSTER_WAIT: u8 = CLUSTER_ARRIVE + 1;
pub(crate) const REGISTER_POOL: u8 = CLUSTER_ARRIVE + 2;

/// Those that instructions name, and then one for each warp group, at which it commits its matrix products.
pub(crate) const BARRIERS: usize = abi::BLOCK_BARRIERS + 8;

/// Whether a barrier is a warp group's.
#[inline(always)]
pub(crate) fn is_for_warp_group(number: u8) -> bool {
    (abi::BLOCK_BARRIERS..BARRIERS).contains(&number.into())
}

/// A warp's arrival at a block barrier.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Arrival {
    pub number: u8,
    pub mode: BarrierMode,
    /// The warps that the barrier waits for; 0 for all that have not exited.
    pub warps: u8,
    /// The lanes that arrive, and those of them that vote true.
    pub voters: u8,
    pub ayes: u8,
}

impl Arrival {
    pub(crate) fn at_cluster_barrier(step: ClusterStep) -> Self {
        let (number, mode) = match step {
            ClusterStep::Arrive => (CLUSTER_ARRIVE, BarrierMode::Arrive),
            ClusterStep::Wait => (CLUSTER_WAIT, BarrierMode::Sync),
        };
        Self { number, mode, warps: 0, voters: 0, ayes: 0 }
    }

    /// For `count` registers a thread, which `warps` holds in granules.
    pub(crate) fn at_register_pool(count: u32) -> Self {
        Self {
            number: REGISTER_POOL,
            mode: BarrierMode::Sync,
            warps: (count / GRANULE) as u8,
            voters: 0,
            ayes: 0,
        }
    }
}

/// A barrier that has opened.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Release {
    pub number: u8,
    /// Bit `n` is set if warp `n` of the block waited, and now goes on.
    pub waiting: u32,
    /// Likewise for all that arrived.
    pub arrived: u32,
    pub ayes: u32,
    pub outcome: bool,
}

impl Release {
    fn of(number: u8, waiting: u32) -> Option<Self> {
        (waiting != 0).then(|| Self { number, waiting, ..Self::default() })
    }
}

#[derive(Clone, Copy, Default)]
struct Barrier {
    expected: u8,
    count: u8,
    arrived: u32,
    waiting: u32,
    voters: u32,
    ayes: u32,
    unanimous: bool,
}

#[derive(Clone, Default)]
pub(crate) struct Block {
    /// Its number in the grid, counting along x first.
    pub number: u64,
    pub index: Dim3,
    pub shared: Vec<u8>,
    pub live_warps: u8,
    /// Its rank in its cluster; 0 unless the kernel can tell.
    pub rank: u8,
    /// Whether its shared addresses can name other blocks.
    pub has_peers: bool,
    /// The asynchronous copies that its warps have asked for and that are not done.
    pub copies_in_flight: u32,
    barriers: [Barrier; BARRIERS],
    /// Bit `n` is set while some warp has arrived at barrier `n`.
    in_use: u32,
    /// These are there if the kernel uses them.
    cluster_barrier: Option<Box<ClusterBarrier>>,
    pub register_pool: Option<Box<RegisterPool>>,
}

impl Block {
    /// Starts a block, reusing the storage of the last.
    pub(crate) fn start(&mut self, grid: &Grid, number: u64) {
        (self.number, self.index) = (number, grid.launch.grid.place(number));
        self.shared.clear();
        self.shared.resize(grid.shared_bytes as usize, 0);
        self.live_warps = grid.occupancy.warps_per_block as u8;
        self.in_use = 0;
        let (warps, clusters) = (grid.occupancy.warps_per_block, &grid.clusters);
        self.has_peers = grid.has_peers;
        self.rank = if grid.has_peers { clusters.locate(self.index).1 } else { 0 };
        self.cluster_barrier =
            grid.has_cluster_barrier.then(|| ClusterBarrier::new(warps, clusters.blocks()).into());
        self.register_pool =
            grid.has_register_pool.then(|| RegisterPool::new(warps, grid.kernel().registers).into());
    }

    /// What its rank adds to the addresses of its own shared memory.
    #[inline(always)]
    pub(crate) fn shared_base(&self) -> u32 {
        u32::from(self.rank) << abi::RANK_SHIFT
    }

    pub(crate) fn arrive(&mut self, warp: u8, arrival: Arrival) -> Option<Release> {
        let Some(barrier) = self.barriers.get_mut(usize::from(arrival.number)) else {
            return self.arrive_elsewhere(warp, arrival);
        };
        if self.in_use & 1 << arrival.number == 0 {
            *barrier = Barrier::default();
            self.in_use |= 1 << arrival.number;
        }
        barrier.expected = arrival.warps;
        barrier.count += 1;
        barrier.arrived |= 1 << warp;
        barrier.waiting |= u32::from(arrival.mode != BarrierMode::Arrive) << warp;
        barrier.voters += u32::from(arrival.voters);
        barrier.ayes += u32::from(arrival.ayes);
        barrier.unanimous |= arrival.mode == BarrierMode::And;
        self.open(arrival.number)
    }

    #[cold]
    fn arrive_elsewhere(&mut self, warp: u8, Arrival { number, warps, .. }: Arrival) -> Option<Release> {
        let waiting = match number {
            CLUSTER_ARRIVE => self.cluster_barrier.as_mut()?.step(warp, ClusterStep::Arrive),
            CLUSTER_WAIT => self.cluster_barrier.as_mut()?.step(warp, ClusterStep::Wait),
            _ => self.register_pool.as_mut()?.resize(warp, u32::from(warps) * GRANULE),
        };
        Release::of(number, waiting)
    }

    /// What every block of its cluster must be told, after a warp has arrived or exited.
    #[inline(always)]
    pub(crate) fn take_cluster_news(&mut self) -> Option<Phases> {
        self.cluster_barrier.as_mut()?.take_news()
    }

    /// Takes that news from the block with this rank.
    pub(crate) fn hear_cluster_news(&mut self, rank: u8, phases: Phases) -> Option<Release> {
        Release::of(CLUSTER_WAIT, self.cluster_barrier.as_mut()?.hear(rank, phases))
    }

    /// A warp that exits no longer holds up a barrier for the whole block, or the cluster's.
    pub(crate) fn warp_exited(&mut self, warp: u8) -> Option<Release> {
        self.cluster_barrier.iter_mut().for_each(|barrier| barrier.exit(warp));
        self.live_warps -= 1;
        let in_use = self.in_use;
        bits(in_use.into()).find_map(|number| self.open(number as u8))
    }

    fn expected(&self, barrier: &Barrier) -> u8 {
        if barrier.expected == 0 { self.live_warps } else { barrier.expected }
    }

    fn open(&mut self, number: u8) -> Option<Release> {
        let barrier @ Barrier { waiting, arrived, ayes, .. } = self.barriers[usize::from(number)];
        if barrier.count < self.expected(&barrier) {
            return None;
        }
        self.in_use &= !(1 << number);
        let outcome = if barrier.unanimous { ayes == barrier.voters } else { ayes > 0 };
        Some(Release { number, waiting, arrived, ayes, outcome })
    }

    /// What a warp waits for, if it has arrived at a barrier.
    pub(crate) fn wait_of(&self, warp: u8) -> Option<Wait> {
        let in_cluster = || self.cluster_barrier.as_ref()?.wait_of(warp);
        self.wait_in_block(warp).or_else(in_cluster).or_else(|| self.register_pool.as_ref()?.wait_of(warp))
    }

    fn wait_in_block(&self, warp: u8) -> Option<Wait> {
        let number =
            bits(self.in_use.into()).find(|&number| self.barriers[number].waiting & 1 << warp != 0)?;
        let barrier = &self.barriers[number];
        let [arrived, expected] =
            [barrier.count, self.expected(barrier)].map(|warps| u32::from(warps) * WARP_SIZE as u32);
        let is_named = !is_for_warp_group(number as u8);
        Some(if is_named {
            Wait::Barrier { number: number as u32, arrived, expected }
        } else {
            Wait::WarpGroup { arrived }
        })
    }
}
