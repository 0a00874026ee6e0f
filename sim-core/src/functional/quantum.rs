//! One warp's quantum: its instructions, one after another, until it must stop or give way.

use isa::{Op, Pc};

use super::{Functional, Host, cluster, copies};
use crate::execute::block::Block;
use crate::execute::decode::Action;
use crate::execute::warp::Warp;
use crate::execute::warp::control::Surroundings;
use crate::execute::warp::paths::Flow;
use crate::fault::LaneFault;
use crate::support::host::vectorised;
use crate::{Actor, Cycle, Event, EventKind, Interests};

impl Functional {
    /// Gives the reason why the warp cannot go on, or else `Switched` if it gave way and `Next` if its quantum ended.
    #[inline(always)]
    pub(super) fn run_warp<const WATCHED: bool>(
        &mut self,
        warp: &mut Warp,
        block: &mut Block,
        quantum: u64,
        host: &mut Host<'_>,
    ) -> Result<Flow, (Pc, LaneFault)> {
        let grid = &self.grid;
        let (actor, mut output) = (self.actor(block, warp.number), Vec::new());
        let end = self.executed + quantum;
        loop {
            if !WATCHED {
                let most = (end - self.executed) as usize;
                self.executed += self.stretches.run(warp, most, (grid, block, host.memory)) as u64;
            }
            if self.executed == end {
                return Ok(Flow::Next);
            }
            let (pc, active, now) = (warp.paths.pc, warp.paths.active, Cycle(self.executed));
            let instruction = &grid.code.instructions[pc.index()];
            let enabled = warp.enabled(instruction);
            let counters = &mut self.counters[pc.index()];
            counters.count_issue(active, enabled);
            self.executed += 1;
            if WATCHED {
                let tell = &mut |kind| host.probe.event(&Event { cycle: now, actor, kind });
                warp.announce(grid, host.interests, enabled, tell);
            }
            match &instruction.action {
                _ if enabled.is_empty() => {}
                Action::Compute(routine) => warp.compute(grid, instruction, routine, enabled),
                Action::Memory(op) => {
                    let footprint = &mut self.footprint;
                    warp.access(op, enabled, (grid, block, host.memory), footprint)
                        .map_err(|fault| (pc, fault))?;
                    warp.transfer_global(op, grid, host.memory, footprint);
                    if WATCHED && host.interests.contains(Interests::ACCESSES) {
                        let tell = &mut |kind| host.probe.event(&Event { cycle: now, actor, kind });
                        warp.announce_access((grid, block, pc), op, footprint, tell);
                    }
                    if !footprint.remote.is_empty() {
                        cluster::reach(&mut self.resident, (grid, block, warp), &mut footprint.remote)
                            .map_err(|fault| (pc, fault))?;
                    }
                }
                Action::Async(instruction) => {
                    let tell = &mut |block, kind| {
                        let actor =
                            if block == actor.block { actor } else { Actor { block, warp: 0, ..actor } };
                        host.probe.event(&Event { cycle: now, actor, kind })
                    };
                    let tell = (WATCHED && host.interests.contains(Interests::SYNC)).then_some(tell as _);
                    let (footprint, others) = (&mut self.footprint, &mut self.resident);
                    let reach = copies::Reach { grid, block, memory: host.memory, footprint, others, tell };
                    match copies::execute(warp, instruction, enabled, reach).map_err(|fault| (pc, fault))? {
                        true => return Ok(Flow::Switched),
                        false => continue,
                    }
                }
                Action::Other(other) => {
                    let Actor { sm, slot, .. } = actor;
                    let mut around = Surroundings {
                        grid,
                        block,
                        memory: host.memory,
                        sm,
                        slot,
                        now,
                        is_settled: true,
                        output: &mut output,
                    };
                    let flow = warp.control(other, enabled, enabled | instruction.broadcast, &mut around);
                    while !output.is_empty() {
                        host.probe.event(&Event {
                            cycle: now,
                            actor,
                            kind: EventKind::Output(output.remove(0)),
                        });
                    }
                    match flow.map_err(|fault| (pc, fault))? {
                        flow @ (Flow::Barrier(_) | Flow::Stuck | Flow::Exited) => return Ok(flow),
                        Flow::Diverged => counters.divergent += 1,
                        _ if matches!(other.op, Op::Yield | Op::Sleep) => return Ok(Flow::Switched),
                        _ => {}
                    }
                    continue;
                }
            }
            warp.paths.advance();
        }
    }
}

vectorised! {
    @large
    pub(super) fn run_unwatched(
        engine: &mut Functional,
        warp: &mut Warp,
        block: &mut Block,
        quantum: u64,
        host: &mut Host<'_>,
    ) -> Result<Flow, (Pc, LaneFault)> {
        engine.run_warp::<false>(warp, block, quantum, host)
    }
}
