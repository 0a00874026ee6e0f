//! The warps on the GPU: turning to one, its divergent paths, and why each cannot issue.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Write;

use isa::{LaneMask, WARP_SIZE};
use report::{awaited, grouped};
use sim_core::{Actor, Cycle, Cycles, Event, EventKind, Interests, Probe, Stall, Wait};

use super::condition::{Condition, Coordinate};
use super::replay::{Moment, Replay};
use super::{Debugger, Focus, Stop, lane_list, number};
use crate::{Error, Result};

/// How far to look ahead for the ends of stalls, and in what strides.
const LOOK_AHEAD: u64 = 1 << 16;
const STRIDE: usize = 256;
const MOST_SMS_LISTED: usize = 16;

/// What each warp of an SM does in one cycle, as the counters will have it: issue, or stall until some cycle.
struct Activities {
    sm: u32,
    now: Cycle,
    found: HashMap<Actor, Option<(Stall, Cycle)>>,
}

impl Probe for Activities {
    fn interests(&self) -> Interests {
        Interests::ISSUE | Interests::STALLS
    }

    fn event(&mut self, event: &Event) {
        let activity = match event.kind {
            _ if event.actor.sm != self.sm => return,
            EventKind::Issue { .. } if event.cycle == self.now => None,
            EventKind::Stall { reason, start, length, .. } if (start..start + length).contains(&self.now) => {
                Some((reason, start + length))
            }
            _ => return,
        };
        self.found.insert(event.actor, activity);
    }
}

impl Debugger<'_> {
    pub(super) fn turn(&mut self, text: &str) -> Result<String> {
        if text.split_whitespace().count() == 1 {
            return self.describe();
        }
        let (position, (scene, focus), condition) = (self.position(), self.focus()?, Condition::parse(text)?);
        let stays = !condition.names(|it| matches!(it, Coordinate::Block(_)));
        let chosen = |actor: Actor| {
            let threads = LaneMask::from_fn(|lane| {
                (actor.warp as usize * WARP_SIZE + lane) < scene.block.count() as usize
            });
            let lane = condition.select((actor.block, actor.warp), threads, &scene).lanes().next()?;
            Some(Focus { block: actor.block, warp: actor.warp, lane })
                .filter(|_| !stays || actor.block == focus.block)
        };
        let found =
            self.replay_to(position.moment)?.0.machine.gpu.warps().find_map(|warp| chosen(warp.actor));
        let new = found.ok_or_else(|| {
            let shape = format!("the grid is {} and a block {}", scene.grid, scene.block);
            Error::new(format!("no such thread is on the GPU now ({shape}); see `info blocks`, or wait for it with `break if {text}`"))
        })?;
        if let Stop::At(_, focus, step) = &mut self.here {
            (*focus, *step) = (new, step.take().filter(|step| new.is(&step.actor)));
        }
        self.describe()
    }

    pub(super) fn paths(&mut self) -> Result<String> {
        let (moment, (scene, focus)) = (self.position().moment, self.focus()?);
        let paths = self.warp_at(moment, focus)?.paths();
        let mut gone = LaneMask::from_fn(|lane| Focus { lane, ..focus }.thread() < scene.block.count());
        let mut said = String::new();
        for (index, path) in paths.iter().enumerate() {
            let state = if index > 0 && path.wait == Wait::Running {
                "waiting for a turn".to_owned()
            } else {
                path.wait.to_string()
            };
            let _ = writeln!(
                said,
                "{}: {state}\n  {}",
                lane_list(path.lanes),
                self.quote_at(scene.kernel, path.place.pc)
            );
            gone &= !path.lanes;
        }
        Ok(if gone.is_empty() { said } else { format!("{said}{}: exited\n", lane_list(gone)) })
    }

    pub(super) fn blocks(&mut self) -> Result<String> {
        let (moment, (scene, _)) = (self.position().moment, self.focus()?);
        let mut by_sm = BTreeMap::<_, Vec<_>>::new();
        for warp in self.replay_to(moment)?.0.machine.gpu.warps().filter(|warp| warp.actor.warp == 0) {
            by_sm.entry(warp.actor.sm).or_default().push(scene.grid.place(warp.actor.block).to_string());
        }
        let lines =
            by_sm.iter().take(MOST_SMS_LISTED).map(|(sm, blocks)| format!("SM {sm}: {}\n", blocks.join(" ")));
        let more = by_sm
            .len()
            .checked_sub(MOST_SMS_LISTED + 1)
            .map(|more| format!("and {} more SMs; `info warps SM` shows any\n", more + 1));
        Ok(lines.chain(more).collect())
    }

    pub(super) fn warps(&mut self, text: &str) -> Result<String> {
        let (moment, (scene, focus)) = (self.position().moment, self.focus()?);
        let sm = if text.is_empty() { self.warp_at(moment, focus)?.actor.sm.into() } else { number(text)? };
        let on_sm =
            self.replay_to(moment)?.0.machine.gpu.warps().filter(|warp| sm == u64::from(warp.actor.sm));
        let warps: Vec<_> = on_sm.filter_map(|warp| Some((warp.actor, *warp.paths().first()?))).collect();
        let Some(&(Actor { sm, .. }, _)) = warps.first() else {
            return Err(Error::new(format!("no warp is running on SM {sm} now; see `info blocks`")));
        };
        let mut activities = Activities { sm, now: moment.cycle, found: HashMap::new() };
        if scene.is_timed {
            self.look_ahead(moment, &mut activities, |found| {
                warps.iter().all(|(actor, _)| found.contains_key(actor))
            })?;
        }
        let mut said = match scene.is_timed {
            true => format!("SM {sm} in cycle {}:\n", grouped(moment.cycle.0)),
            false => format!("SM {sm}; without timing, only barriers hold a warp up:\n"),
        };
        for (actor, path) in warps {
            let state = match (activities.found.get(&actor), path.wait) {
                (Some(None), _) => "issues".to_owned(),
                (Some(&Some((stall, end))), wait) => {
                    let Cycles(left) = end - moment.cycle;
                    let what = if wait == Wait::Running {
                        format!("waiting for {}", awaited(stall))
                    } else {
                        wait.to_string()
                    };
                    format!(
                        "{}, {what}, for {} cycle{}",
                        stall.name(),
                        grouped(left),
                        if left == 1 { "" } else { "s" }
                    )
                }
                (None, Wait::Running) if scene.is_timed => {
                    "has not started, or waits for longer than can be seen".to_owned()
                }
                (None, wait) => wait.to_string(),
            };
            let (mark, place) =
                (if focus.is(&actor) { "*" } else { " " }, self.quote_at(scene.kernel, path.place.pc));
            let _ = writeln!(
                said,
                "{mark} block {}, warp {}: {state}\n      {place}",
                path.place.block, actor.warp
            );
        }
        Ok(said)
    }

    /// A stall is told when its length is known, which may be at its start or at its end.
    fn look_ahead(
        &self,
        now: Moment,
        activities: &mut Activities,
        is_enough: impl Fn(&HashMap<Actor, Option<(Stall, Cycle)>>) -> bool,
    ) -> Result<()> {
        let mut replay = Replay::new(self.simulation)?;
        for ahead in (1..LOOK_AHEAD).step_by(STRIDE) {
            replay.run_to(Moment { cycle: now.cycle + Cycles(ahead), ..now }, activities)?;
            if is_enough(&activities.found) {
                break;
            }
        }
        Ok(())
    }
}
