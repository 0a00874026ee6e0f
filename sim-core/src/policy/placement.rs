//! Block placement: which SM gets the next block.

use super::Registry;
use crate::Config;

/// Chooses the SM for each block.
pub trait BlockPlacement: Send {
    /// `room` holds, for each SM, how many more blocks of this launch it could take; some SM has room. An SM
    /// without room is replaced by the first that has some.
    fn place(&mut self, block: u64, room: &[u32]) -> usize;
}

pub(super) fn register(registry: &mut Registry<dyn BlockPlacement>) {
    registry.register("most_room", |config| Box::new(MostRoom(RoundRobin::new(config))));
    registry.register("round_robin", |config| Box::new(RoundRobin::new(config)));
    registry.register("first_fit", |_| Box::new(FirstFit));
}

/// The next SM in turn that has room. One SM of each cluster has its turn before the second of any.
struct RoundRobin {
    order: Vec<usize>,
    next: usize,
}

impl RoundRobin {
    fn new(config: &Config) -> Self {
        let mut order: Vec<_> = (0..config.sm_count as usize).collect();
        order.sort_by_key(|sm| sm % config.crossbar.sms_per_port as usize);
        Self { order, next: 0 }
    }

    fn next_with(&mut self, least: u32, room: &[u32]) -> usize {
        let find = |order: &[usize]| order.iter().position(|&sm| room[sm] >= least);
        let further = find(&self.order[self.next..]).map(|further| self.next + further);
        let turn = further.or_else(|| find(&self.order)).unwrap_or(0);
        self.next = turn + 1;
        self.order[turn]
    }
}

impl BlockPlacement for RoundRobin {
    fn place(&mut self, _: u64, room: &[u32]) -> usize {
        self.next_with(1, room)
    }
}

/// The SM with room for the most further blocks, as measured on NVIDIA's cards (Gilman et al., 2020).
struct MostRoom(RoundRobin);

impl BlockPlacement for MostRoom {
    fn place(&mut self, _: u64, room: &[u32]) -> usize {
        self.0.next_with(room.iter().fold(0, |most, &blocks| most.max(blocks)), room)
    }
}

/// Fills one SM before the next, so that neighbouring blocks share an L1.
struct FirstFit;

impl BlockPlacement for FirstFit {
    fn place(&mut self, _: u64, room: &[u32]) -> usize {
        room.iter().position(|&blocks| blocks > 0).unwrap_or(0)
    }
}
