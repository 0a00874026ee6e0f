//! Clusters in the functional engine, where a block reaches the others at once.

use std::collections::VecDeque;

use super::{Functional, Host, Resident};
use crate::execute::block::{Block, Release, is_for_warp_group};
use crate::execute::cluster::barrier::Phases;
use crate::execute::cluster::remote::{RemoteAccess, exited};
use crate::execute::warp::Warp;
use crate::fault::LaneFault;
use crate::launch::grid::Grid;
use crate::{EventKind, Interests};

/// The block of this rank in the cluster of `block`, which is another, unless it has ended.
pub(super) fn peer<'a>(
    residents: &'a mut VecDeque<Resident>,
    (grid, block): (&Grid, &Block),
    rank: u8,
) -> Option<&'a mut Resident> {
    let number = grid.clusters.peer(block.index, rank);
    residents.iter_mut().rfind(|resident| resident.block.number == number)
}

/// Carries out the parts of an access that go to other blocks.
#[cold]
pub(super) fn reach(
    residents: &mut VecDeque<Resident>,
    (grid, block, warp): (&Grid, &Block, &mut Warp),
    accesses: &mut Vec<RemoteAccess>,
) -> Result<(), LaneFault> {
    for mut access in accesses.drain(..) {
        let gone = || Box::new((access.lanes.first(), exited(grid, block, access.rank)));
        let owner = peer(residents, (grid, block), access.rank).ok_or_else(gone)?;
        access.apply(&mut owner.block.shared);
        access.deliver(warp);
    }
    Ok(())
}

impl Functional {
    /// Tells every block of the cluster how far `own` has come.
    #[cold]
    pub(super) fn tell_cluster(&mut self, own: &mut Resident, phases: Phases, host: &mut Host<'_>) {
        let (sender, mut others) = (own.block.rank, std::mem::take(&mut self.resident));
        for rank in 0..self.grid.clusters.blocks() as u8 {
            let hearer = if rank == sender {
                Some(&mut *own)
            } else {
                peer(&mut others, (&self.grid, &own.block), rank)
            };
            let Some(hearer) = hearer else { continue };
            let release = hearer.block.hear_cluster_news(sender, phases);
            let first = release.map_or(0, |release| release.waiting.trailing_zeros());
            self.open_barrier(hearer, first as u8, release, host);
        }
        self.resident = others;
    }

    pub(super) fn open_barrier(
        &self,
        resident: &mut Resident,
        opener: u8,
        release: Option<Release>,
        host: &mut Host<'_>,
    ) {
        let Some(release) = release else { return };
        resident.release(&release);
        if host.interests.contains(Interests::BARRIERS) && !is_for_warp_group(release.number) {
            self.tell(host, &resident.block, opener, EventKind::barrier(&release));
        }
    }
}
