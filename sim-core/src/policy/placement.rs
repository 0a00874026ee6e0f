//! Block placement: which SM gets the next block.

use super::{PolicyCounters, Registry};

/// A block that waits for an SM.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct NextBlock<'a> {
    /// Its number in the grid, counting along x first.
    pub number: u64,
    /// For each SM, how many more blocks of this launch it could take. Some SM has room.
    pub room: &'a [u32],
}

/// Chooses the SM for each block that is in no cluster.
pub trait BlockPlacement: Send {
    /// An SM's number. One without room is replaced by the first that has some.
    fn place(&mut self, block: &NextBlock<'_>) -> usize;

    /// Adds any counters of its own.
    fn count(&self, _counters: &mut PolicyCounters) {}
}

pub(super) fn register(registry: &mut Registry<dyn BlockPlacement>) {
    registry.register("most_room", |_| Box::new(MostRoom(RoundRobin::default())));
    registry.register("round_robin", |_| Box::new(RoundRobin::default()));
    registry.register("first_fit", |_| Box::new(FirstFit));
}

/// The next SM in turn that has room.
#[derive(Default)]
struct RoundRobin {
    next: usize,
}

impl RoundRobin {
    fn next_with(&mut self, least: u32, room: &[u32]) -> usize {
        let find = |room: &[u32]| room.iter().position(|&blocks| blocks >= least);
        let sm =
            find(&room[self.next..]).map(|further| self.next + further).or_else(|| find(room)).unwrap_or(0);
        self.next = sm + 1;
        sm
    }
}

impl BlockPlacement for RoundRobin {
    fn place(&mut self, &NextBlock { room, .. }: &NextBlock<'_>) -> usize {
        self.next_with(1, room)
    }
}

/// The SM with room for the most further blocks, as measured on NVIDIA's cards (Gilman et al., 2020).
struct MostRoom(RoundRobin);

impl BlockPlacement for MostRoom {
    fn place(&mut self, &NextBlock { room, .. }: &NextBlock<'_>) -> usize {
        self.0.next_with(room.iter().fold(0, |most, &blocks| most.max(blocks)), room)
    }
}

/// Fills one SM before the next, so that neighbouring blocks share an L1.
struct FirstFit;

impl BlockPlacement for FirstFit {
    fn place(&mut self, &NextBlock { room, .. }: &NextBlock<'_>) -> usize {
        room.iter().position(|&blocks| blocks > 0).unwrap_or(0)
    }
}
