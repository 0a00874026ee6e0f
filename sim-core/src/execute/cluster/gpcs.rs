//! Graphics processing clusters (GPCs): the sets of SMs that can reach each other's shared memory.

use crate::{Config, Occupancy};

/// Two SMs make a texture processing cluster (TPC), and have neighbouring numbers.
const SMS_PER_TPC: u32 = 2;

pub(crate) struct Gpcs {
    /// The SMs of each.
    members: Vec<Vec<usize>>,
    /// The one whose turn it is to take a cluster.
    next: usize,
}

/// Gives each GPC a TPC in turn, until all have their sizes.
fn deal(sizes: &[u32], sms: &mut impl Iterator<Item = usize>) -> Vec<Vec<usize>> {
    let mut members = vec![Vec::new(); sizes.len()];
    for dealt in (0..sizes.iter().copied().max().unwrap_or(0)).step_by(SMS_PER_TPC as usize) {
        for (gpc, size) in members.iter_mut().zip(sizes) {
            gpc.extend(sms.take(size.saturating_sub(dealt).min(SMS_PER_TPC) as usize));
        }
    }
    members
}

impl Gpcs {
    /// SMs are numbered as on the card, where TPCs that stand alone come last. The list of sizes is repeated or cut to
    /// fit `sm_count`.
    pub(crate) fn new(config: &Config) -> Self {
        let (sizes, mut members) = (&config.cluster.gpc_sms, Vec::new());
        let mut sms = (0..config.sm_count as usize).peekable();
        while sms.peek().is_some() && !sizes.is_empty() {
            // A GPU that is smaller than its list has fewer GPCs, and not smaller ones.
            let mut left = sms.len() as u32;
            let mut take = |&size: &u32| {
                let size = size.min(left);
                left -= size;
                size
            };
            let sizes: Vec<_> = sizes.iter().map(&mut take).filter(|&size| size > 0).collect();
            for alike in sizes.chunk_by(|a, b| (*a > SMS_PER_TPC) == (*b > SMS_PER_TPC)) {
                members.extend(deal(alike, &mut sms));
            }
        }
        Self { members, next: 0 }
    }

    /// The clusters that fit at once. The blocks of one never share an SM.
    pub(crate) fn capacity(&self, blocks: u32, blocks_per_sm: u32) -> u32 {
        let sizes = self.members.iter().map(|sms| sms.len() as u32);
        sizes.filter(|&sms| sms >= blocks).map(|sms| sms * blocks_per_sm / blocks).sum()
    }

    /// Whether a cluster can start, given how many more blocks each SM can take.
    pub(crate) fn has_room(&self, blocks: usize, room: &[u32]) -> bool {
        self.members.iter().any(|sms| sms.iter().filter(|&&sm| room[sm] > 0).count() >= blocks)
    }

    /// The SMs for a cluster, by rank: the emptiest of the GPC whose emptiest have the most room.
    pub(crate) fn place(&mut self, blocks: usize, room: &[u32]) -> Option<Vec<usize>> {
        let count = self.members.len();
        let offer = |gpc: usize| {
            let mut sms = self.members[gpc].clone();
            sms.sort_by_key(|&sm| std::cmp::Reverse(room[sm]));
            sms.truncate(blocks);
            let least = sms.get(blocks - 1).map(|&sm| room[sm]).filter(|&least| least > 0)?;
            Some((least, gpc, sms))
        };
        let in_turn = (self.next..count).chain(0..self.next);
        let (_, gpc, sms) = in_turn.filter_map(offer).min_by_key(|&(least, ..)| std::cmp::Reverse(least))?;
        self.next = (gpc + 1) % count;
        Some(sms)
    }
}

impl Occupancy {
    /// How many clusters of so many blocks the GPU holds at once: `cudaOccupancyMaxActiveClusters`.
    pub fn active_clusters(&self, config: &Config, blocks: u32) -> u32 {
        match blocks {
            _ if blocks == 0 || blocks > config.cluster.max_blocks => 0,
            _ => Gpcs::new(config).capacity(blocks, self.blocks_per_sm),
        }
    }
}
