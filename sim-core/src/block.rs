//! What the warps of a block share: its place in the grid, its shared memory and its barriers.

use isa::{BarrierMode, Dim3, WARP_SIZE, abi};

use crate::Wait;
use crate::grid::Grid;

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
    barriers: [Barrier; abi::BLOCK_BARRIERS],
    /// Bit `n` is set while some warp has arrived at barrier `n`.
    in_use: u16,
}

impl Block {
    /// Starts a block, reusing the storage of the last.
    pub(crate) fn start(&mut self, grid: &Grid, number: u64) {
        (self.number, self.index) = (number, grid.launch.grid.place(number));
        self.shared.clear();
        self.shared.resize(grid.shared_bytes as usize, 0);
        self.live_warps = grid.occupancy.warps_per_block as u8;
        self.in_use = 0;
    }

    pub(crate) fn arrive(&mut self, warp: u8, arrival: Arrival) -> Option<Release> {
        let barrier = &mut self.barriers[usize::from(arrival.number)];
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

    /// A warp that exits no longer holds up a barrier for the whole block.
    pub(crate) fn warp_exited(&mut self) -> Option<Release> {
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
        let number =
            bits(self.in_use.into()).find(|&number| self.barriers[number].waiting & 1 << warp != 0)?;
        let barrier = &self.barriers[number];
        let [arrived, expected] =
            [barrier.count, self.expected(barrier)].map(|warps| u32::from(warps) * WARP_SIZE as u32);
        Some(Wait::Barrier { number: number as u32, arrived, expected })
    }
}

/// The positions of the set bits, lowest first.
#[inline(always)]
pub(crate) fn bits(mut mask: u64) -> impl Iterator<Item = usize> + Clone {
    std::iter::from_fn(move || {
        let position = (mask != 0).then(|| mask.trailing_zeros() as usize)?;
        mask &= mask - 1;
        Some(position)
    })
}
