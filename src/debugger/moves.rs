//! Moving through the run, either way.

use std::fmt::Write;

use sim_core::Cycle;

use super::replay::Moment;
use super::tape::{Found, Position, Step};
use super::{Debugger, Focus, Stop, number, scene};
use crate::simulation::MOST_BYTES;
use crate::{Error, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Direction {
    Forwards,
    Backwards,
}

/// How far one move goes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stride {
    Cycle,
    Instruction,
    Line,
    OverCalls,
    Breakpoint,
}

impl<'a> Debugger<'a> {
    pub(super) fn go(&mut self, text: &str, direction: Direction, stride: Stride) -> Result<String> {
        let (first, rest) = text.split_once(' ').unwrap_or((text, ""));
        match first {
            "back" => return self.go(rest.trim(), Direction::Backwards, stride),
            "cycle" => return self.go(rest.trim(), direction, Stride::Cycle),
            _ => {}
        }
        let (count, start, mut said) = (count(text)?, self.here.clone(), String::new());
        if stride == Stride::Cycle {
            self.pass_cycles(direction, count, &mut said)?;
        } else {
            for _ in 0..count {
                let goes_on = match direction {
                    Direction::Forwards => self.forwards(stride, &mut said)?,
                    Direction::Backwards => self.backwards(stride, &mut said)?,
                };
                if !goes_on || crate::is_interrupted() {
                    break;
                }
            }
        }
        self.trail.push(start);
        Ok(said + &self.describe()?)
    }

    pub(super) fn back(&mut self, text: &str) -> Result<String> {
        let kept = self.trail.len().saturating_sub(count(text)? as usize);
        self.here = self.trail.drain(kept..).next().ok_or_else(|| Error::new("there is no move to undo"))?;
        self.describe()
    }

    /// Whether a move of this stride ends at a step.
    fn stops_at(&self, stride: Stride) -> impl Fn(&Step) -> bool + use<'a> {
        let (simulation, by_source, breakpoints) =
            (self.simulation, self.by_source, self.breakpoints.clone());
        let (focus, launch, depth) = match &self.here {
            Stop::At(position, focus, step) => {
                (Some(*focus), position.moment.launch, step.as_ref().map(|step| step.depth))
            }
            _ => (None, 0, None),
        };
        move |step| {
            let Ok(scene) = scene(simulation, step.position.moment.launch) else { return false };
            let is_ours =
                focus.is_none_or(|focus| focus.is(&step.actor) && step.position.moment.launch == launch);
            match stride {
                Stride::Breakpoint => {
                    !step.defects.is_empty() || breakpoints.iter().any(|one| one.hit(step, &scene).is_some())
                }
                Stride::OverCalls if depth.is_some_and(|depth| step.depth > depth) => false,
                Stride::Line | Stride::OverCalls => {
                    is_ours && !super::lines::entering(step, scene.kernel, by_source).is_empty()
                }
                Stride::Instruction | Stride::Cycle => is_ours,
            }
        }
    }

    /// Gives whether another move could follow.
    fn forwards(&mut self, stride: Stride, said: &mut String) -> Result<bool> {
        let (from, stops_at) = (self.position(), self.stops_at(stride));
        let (focus, is_at_step) = match &self.here {
            Stop::At(_, focus, step) => (Some(*focus), step.is_some()),
            Stop::Start => (None, false),
            Stop::End => {
                return Err(Error::new("the kernel has finished: use `back`, `reverse-continue` or `run`"));
            }
        };
        // A warp is shown at the instruction that it will execute next, so a move must pass that one.
        let mut to_pass = stride != Stride::Breakpoint && focus.is_some() && !is_at_step;
        let start = if to_pass { Position { rank: 0, ..from } } else { from };
        let mut has_ended = to_pass && self.has_exited()?;
        let found = self.tape.forwards(start, |step| {
            let is_ours = focus.is_some_and(|focus| focus.is(&step.actor));
            let is_passed = step.position == from && is_at_step || is_ours && std::mem::take(&mut to_pass);
            if step.position != from && has_ended || !is_passed && step.position != from && stops_at(step) {
                return true;
            }
            has_ended |= is_ours && step.ends_warp && stride != Stride::Breakpoint;
            if said.len() < MOST_BYTES {
                said.push_str(&step.output);
            }
            false
        })?;
        match found {
            Found::Step(step) if has_ended => {
                self.arrive(*step, "The warp has exited; turning to the next that issues.\n", said)
            }
            Found::Step(step) if stride == Stride::Breakpoint => return self.hit(*step, said).map(|()| true),
            Found::Step(step) => self.arrive(*step, "", said),
            Found::Interrupted(step) => self.arrive(*step, "Interrupted.\n", said),
            Found::End => return self.end(said).map(|()| false),
        }
        Ok(!has_ended)
    }

    fn backwards(&mut self, stride: Stride, said: &mut String) -> Result<bool> {
        if matches!(self.here, Stop::Start) {
            return Err(Error::new("this is the start of the run"));
        }
        let is_at_step = matches!(self.here, Stop::At(_, _, Some(_)));
        let end = if is_at_step || stride == Stride::Breakpoint {
            self.position()
        } else {
            Position { rank: 0, ..self.position() }
        };
        match self.tape.backwards(end, self.stops_at(stride))? {
            Some(step) if stride == Stride::Breakpoint => self.hit(step, said)?,
            Some(step) => self.arrive(step, "", said),
            None if stride == Stride::Breakpoint => {
                self.here = Stop::Start;
                return Ok(false);
            }
            None => {
                said.push_str("The warp has executed nothing before this.\n");
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn has_exited(&mut self) -> Result<bool> {
        let (moment, (_, focus)) = (self.position().moment, self.focus()?);
        Ok(self.warp_at(moment, focus).map_or(true, |warp| warp.paths().is_empty()))
    }

    /// Keeps the thread in focus if it is of the step's warp.
    pub(super) fn arrive(&mut self, step: Step, remark: &str, said: &mut String) {
        let lane = match self.here {
            Stop::At(_, focus, _) if focus.is(&step.actor) => focus.lane,
            _ => step.active.first(),
        };
        said.push_str(remark);
        let focus = Focus { block: step.actor.block, warp: step.actor.warp, lane };
        self.here = Stop::At(step.position, focus, Some(Box::new(step)));
    }

    /// After a fault the user is put at the instruction to blame, where the state can still be seen.
    fn end(&mut self, said: &mut String) -> Result<()> {
        self.here = Stop::End;
        let Some(fault) = self.tape.fault().cloned() else { return Ok(()) };
        self.has_seen_fault = true;
        let _ = writeln!(said, "The kernel is at fault: {fault}");
        let (simulation, Some(place)) = (self.simulation, fault.fault.place) else { return Ok(()) };
        let lane_in = |step: &Step| {
            let scene = scene(simulation, step.position.moment.launch).ok()?;
            let is_blamed = |&lane: &usize| {
                scene.block.place(u64::from(step.actor.warp) * 32 + lane as u64) == place.thread
            };
            step.active.lanes().find(is_blamed).filter(|_| scene.grid.place(step.actor.block) == place.block)
        };
        let is_hang = !fault.fault.paths().is_empty();
        if let Some(step) = self.tape.backwards(self.position(), |step| is_hang || lane_in(step).is_some())? {
            let Position { moment, .. } = step.position;
            let (scene, lane) = (scene(simulation, moment.launch)?, lane_in(&step));
            let number = |at: isa::Dim3, size: isa::Dim3| {
                u64::from(at.x) + u64::from(size.x) * (u64::from(at.y) + u64::from(size.y) * u64::from(at.z))
            };
            let thread = number(place.thread, scene.block);
            let focus = Focus {
                block: number(place.block, scene.grid),
                warp: thread as u32 / 32,
                lane: thread as usize % 32,
            };
            self.here = Stop::At(step.position, focus, lane.map(|_| Box::new(step)));
        }
        Ok(())
    }

    fn pass_cycles(&mut self, direction: Direction, count: u64, said: &mut String) -> Result<()> {
        let (from, (_, focus)) = (self.position(), self.focus()?);
        let Moment { launch, cycle: Cycle(now) } = from.moment;
        let cycle = Cycle(if direction == Direction::Forwards {
            now.saturating_add(count)
        } else {
            now.saturating_sub(count)
        });
        let to = Position { moment: Moment { launch, cycle }, rank: 0 };
        let found = self.tape.forwards(from.min(to), |step| {
            if step.position < to && said.len() < MOST_BYTES {
                said.push_str(&step.output);
            }
            step.position >= to
        })?;
        match found {
            Found::Step(next) if next.position.moment.launch != launch => {
                self.arrive(*next, "The launch has ended.\n", said)
            }
            Found::Step(next)
                if self
                    .tape
                    .backwards(to, |_| true)?
                    .is_none_or(|last| last.position.moment.launch != launch) =>
            {
                self.arrive(*next, "Nothing issued before this cycle.\n", said)
            }
            Found::Step(_) => self.here = Stop::At(to, focus, None),
            Found::Interrupted(step) => self.arrive(*step, "Interrupted.\n", said),
            Found::End => self.end(said)?,
        }
        Ok(())
    }
}

fn count(text: &str) -> Result<u64> {
    if text.is_empty() { Ok(1) } else { number(text) }
}
