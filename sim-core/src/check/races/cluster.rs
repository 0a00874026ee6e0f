//! What the cluster barrier orders.
//!
//! An arrival passes on what its warp's last fence covered, so a relaxed one with no fence before it orders nothing.

use isa::LaneMask;

use super::Races;
use super::clock::Clock;
use crate::Actor;
use crate::check::Subject;
use crate::support::bits;

#[derive(Default)]
pub(super) struct Cluster {
    /// What has been released in even and in odd phases. No warp can be two phases ahead of one that waits.
    released: [Clock; 2],
    /// Its blocks that have ended.
    ended: u32,
}

/// Whether a warp's next arrival, and its next wait, are for an odd phase.
#[derive(Clone, Copy, Default)]
pub(super) struct Turns {
    arrival: bool,
    wait: bool,
}

fn cluster_of(actor: &Actor, subject: &Subject) -> u64 {
    subject.clusters.locate(subject.grid.place(actor.block)).0
}

impl Races {
    /// Lanes arrive or, if they `exit`, count as having arrived with all that they did.
    pub(super) fn arrive_in_cluster(
        &mut self,
        actor: &Actor,
        lanes: LaneMask,
        exit: bool,
        subject: &Subject,
    ) {
        let Some(block) = self.blocks.get_mut(&actor.block) else { return };
        let (warp, cluster) =
            (actor.warp as usize, self.clusters.entry(cluster_of(actor, subject)).or_default());
        let (turns, came) = &mut block.turns[warp];
        let known = if exit { block.order.release(warp, lanes) } else { block.order.fenced(warp).clone() };
        cluster.released[usize::from(turns.arrival)].join(&known);
        // The lanes of a warp may come one path after another.
        *came |= lanes;
        if (block.order.live(warp) & !*came).is_empty() {
            (turns.arrival, *came) = (!turns.arrival, LaneMask::NONE);
        }
    }

    pub(super) fn leave_cluster_barrier(&mut self, actor: &Actor, warps: u32, subject: &Subject) {
        let Some(block) = self.blocks.get_mut(&actor.block) else { return };
        let cluster = self.clusters.entry(cluster_of(actor, subject)).or_default();
        for warp in bits(warps.into()) {
            let is_odd = &mut block.turns[warp].0.wait;
            block.order.acquire(warp, LaneMask::ALL, &cluster.released[usize::from(*is_odd)]);
            *is_odd = !*is_odd;
        }
    }

    pub(super) fn leave_cluster(&mut self, actor: &Actor, subject: &Subject) {
        let number = cluster_of(actor, subject);
        let cluster = self.clusters.entry(number).or_default();
        cluster.ended += 1;
        if cluster.ended == subject.clusters.blocks() {
            self.clusters.remove(&number);
        }
    }
}
