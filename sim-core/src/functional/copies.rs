//! Asynchronous copies without timing: each is done as soon as it is asked for.

use std::collections::VecDeque;

use isa::LaneMask;

use super::Resident;
use super::cluster::peer;
use crate::execute::block::Block;
use crate::execute::cluster::remote::exited;
use crate::execute::copies::{AsyncEvent, AsyncInstruction, Effect, Execution};
use crate::execute::warp::Warp;
use crate::execute::warp::access::Footprint;
use crate::fault::LaneFault;
use crate::launch::grid::Grid;
use crate::{EventKind, GlobalMemory};

/// What an instruction reaches beside its warp.
pub(super) struct Reach<'a> {
    pub grid: &'a Grid,
    pub block: &'a mut Block,
    pub memory: &'a mut GlobalMemory,
    pub footprint: &'a mut Footprint,
    /// The other blocks that have started.
    pub others: &'a mut VecDeque<Resident>,
    /// There if a probe wants the events, each with the number of its block.
    pub tell: Option<&'a mut dyn FnMut(u64, EventKind)>,
}

/// Executes an instruction and moves on. Says whether the warp waits for another, and so should give way.
#[inline(never)]
pub(super) fn execute(
    warp: &mut Warp,
    instruction: &AsyncInstruction,
    lanes: LaneMask,
    Reach { grid, block, memory, footprint, others, mut tell }: Reach<'_>,
) -> Result<bool, LaneFault> {
    let (pc, own, is_heard) = (warp.paths.pc, block.number, tell.is_some());
    let mut announce = |block, lanes, event| {
        if let Some(tell) = &mut tell {
            tell(block, EventKind::Async { pc, lanes, event: Box::new(event) });
        }
    };
    let listener = &mut |lanes, event| announce(own, lanes, event);
    let listener = is_heard.then_some(listener as _);
    let execution = Execution { instruction, lanes, warp, grid, block, memory, footprint, listener };
    let effect = execution.run()?;
    let waits = matches!(effect, Effect::Unfinished(_) | Effect::Sleep(_));
    let (mut ended, mut deliveries) = (Vec::new(), Vec::new());
    match effect {
        Effect::Copy(copy) => copy.carry_out(&mut block.shared, memory, footprint),
        Effect::Signalled { ended: phases, remote } => (ended, deliveries) = (phases, remote),
        Effect::Deliver(all) | Effect::DeliverAfterCopies(all) => deliveries = all,
        Effect::Transfers(transfers) => {
            for transfer in transfers {
                let mut array = transfer.start(&block.shared);
                transfer.exchange(&mut array, memory);
                deliveries.extend(transfer.finish(array));
            }
        }
        _ => {}
    }
    ended.into_iter().for_each(|address| announce(own, lanes, AsyncEvent::Phase(address)));
    for delivery in deliveries {
        let (rank, fault) = (delivery.mbarrier.rank, |kind| Box::new((lanes.first(), kind)));
        let owner = match rank == block.rank {
            true => &mut *block,
            false => {
                &mut peer(others, (grid, block), rank).ok_or_else(|| fault(exited(grid, block, rank)))?.block
            }
        };
        if owner.receive(&delivery).map_err(|refused| fault(refused.kind))? {
            announce(owner.number, lanes, AsyncEvent::Phase(delivery.mbarrier.address()));
        }
    }
    warp.paths.advance();
    Ok(waits)
}
