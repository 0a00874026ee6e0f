//! Breakpoints and watchpoints: which steps of the run a `continue` stops at.

use std::fmt::Write;

use isa::{LaneMask, Pc};
use sim_core::{AccessKind, MemoryAccess, MemorySpace};

use super::condition::{Condition, Coordinate};
use super::lines::{Line, entering};
use super::memory::{Format, Place};
use super::tape::Step;
use super::{Debugger, Scene, Stop, number, scene};
use crate::{Error, Result};

#[derive(Clone)]
pub(super) struct Breakpoint {
    number: u32,
    /// What it is on, in words.
    what: String,
    target: Target,
    condition: Condition,
    is_temporary: bool,
}

#[derive(Clone)]
enum Target {
    Line(Line),
    /// In a kernel, or in any.
    Instruction(Option<usize>, Pc),
    Memory {
        place: Place,
        reads: bool,
        writes: bool,
        block: Option<u64>,
    },
}

impl Breakpoint {
    /// The first lane for which it stops at a step.
    pub(super) fn hit(&self, step: &Step, scene: &Scene<'_>) -> Option<usize> {
        let lanes = match self.target {
            Target::Line(line) if Line::of(scene.kernel, step.pc, line.file.is_some()) == Some(line) => {
                entering(step, scene.kernel, line.file.is_some())
            }
            Target::Instruction(kernel, pc)
                if pc == step.pc && kernel.is_none_or(|it| it == scene.kernel_index) =>
            {
                step.active
            }
            Target::Memory { .. } => {
                self.access(step).map(|(_, lanes)| lanes).or_else(|| Some(self.copy(step)?.1))?
            }
            _ => return None,
        };
        self.condition.select((step.actor.block, step.actor.warp), lanes, scene).lanes().next()
    }

    /// The step's access to the watched place, and the lanes that make it.
    fn access<'s>(&self, step: &'s Step) -> Option<(&'s MemoryAccess, LaneMask)> {
        let Target::Memory { place, reads, writes, block } = self.target else { return None };
        let counts = |kind| reads && kind != AccessKind::Store || writes && kind != AccessKind::Load;
        let (_, access) = step.accesses.iter().find(|(owner, access)| {
            access.space == place.space && counts(access.kind) && block.is_none_or(|block| block == *owner)
        })?;
        let overlaps = |start: u64| {
            start < place.address + place.format.bytes() && place.address < start + u64::from(access.bytes)
        };
        let lanes = access.lanes & LaneMask::from_fn(|lane| overlaps(access.addresses[lane]));
        Some((access, lanes)).filter(|_| !lanes.is_empty())
    }

    /// What the copies that a step asks for will do to the watched place, and the lanes that ask.
    fn copy(&self, step: &Step) -> Option<(&'static str, LaneMask)> {
        let Target::Memory { place, reads, writes, block } = self.target else { return None };
        let covers = |(space, address): (MemorySpace, u64), bytes: u32, owner: u64| {
            let is_shared = space == MemorySpace::Shared;
            let start = if is_shared { address % (1 << isa::abi::RANK_SHIFT) } else { address };
            space == place.space
                && block.is_none_or(|block| block == owner)
                && start < place.address + place.format.bytes()
                && place.address < start + u64::from(bytes)
        };
        let (mut readers, mut writers) = (LaneMask::NONE, LaneMask::NONE);
        for &(owner, part) in &step.copies {
            if writes && covers(part.to, part.bytes, owner) {
                writers |= LaneMask::lane(part.lane);
            } else if reads && part.from.is_some_and(|from| covers(from, part.bytes, step.actor.block)) {
                readers |= LaneMask::lane(part.lane);
            }
        }
        [("written", writers), ("read", readers)].into_iter().find(|(_, lanes)| !lanes.is_empty())
    }

    fn name(&self) -> String {
        format!(
            "{} {}",
            if matches!(self.target, Target::Memory { .. }) { "Watchpoint" } else { "Breakpoint" },
            self.number
        )
    }
}

/// Splits `12 if block == 1`, or `12 block 1`, where the condition starts.
fn with_condition(text: &str) -> (&str, &str) {
    let starts = |word: &str| {
        ["if", "block", "thread", "warp", "lane"].contains(&word.split(['(', '=']).next().unwrap_or(word))
    };
    let mut words = text.split_inclusive(char::is_whitespace).take_while(|word| !starts(word.trim()));
    let (what, condition) = text.split_at(words.by_ref().map(str::len).sum());
    (what.trim(), condition.strip_prefix("if").unwrap_or(condition).trim())
}

impl Debugger<'_> {
    pub(super) fn set_breakpoint(&mut self, text: &str, is_temporary: bool) -> Result<String> {
        let ((location, condition), kernels) = (with_condition(text), &self.simulation.kernels);
        let named = |index: &usize| {
            [&kernels.listing.kernel_names[*index], &kernels.program.kernels[*index].signature.name]
                .iter()
                .any(|name| *name == location)
        };
        let (target, what) = if let Some(pc) = location.strip_prefix('*') {
            let pc = u32::try_from(number(pc)?).ok().map(Pc);
            let exists =
                |pc: &Pc| kernels.program.kernels.iter().any(|kernel| pc.index() < kernel.code.len());
            let pc = pc
                .filter(exists)
                .ok_or_else(|| Error::new("there is no such instruction; `disassemble` numbers them"))?;
            (Target::Instruction(None, pc), format!("at instruction {}", pc.0))
        } else if let Some(index) = (0..kernels.program.kernels.len()).find(named) {
            (Target::Instruction(Some(index), Pc(0)), format!("at the start of {location}"))
        } else {
            let line = if location.is_empty() {
                self.current_line()?
            } else {
                self.line_named(location).and_then(|line| self.next_with_code(line))?
            };
            (Target::Line(line), format!("at {}", self.quote(line)))
        };
        self.add(target, what, (condition, Condition::parse(condition)?), is_temporary)
    }

    pub(super) fn set_watchpoint(&mut self, text: &str, (reads, writes): (bool, bool)) -> Result<String> {
        let (format, text) = Format::split(text)?;
        let (name, words) = with_condition(text);
        let (place, condition) = (self.place(name, format)?, Condition::parse(words)?);
        let is_private =
            place.space != MemorySpace::Global && !condition.names(|it| matches!(it, Coordinate::Block(_)));
        let block = is_private.then(|| self.focus().map_or(0, |(_, focus)| focus.block));
        let owner = block.map_or(String::new(), |block| format!(" of block {block}"));
        let what = format!("on {name}, in {} memory{owner} at {:#x}", place.space, place.address);
        self.add(Target::Memory { place, reads, writes, block }, what, (words, condition), false)
    }

    fn add(
        &mut self,
        target: Target,
        what: String,
        (words, condition): (&str, Condition),
        is_temporary: bool,
    ) -> Result<String> {
        self.breakpoints_made += 1;
        let what = if words.is_empty() { what } else { format!("{what}\n    if {words}") };
        let breakpoint = Breakpoint { number: self.breakpoints_made, what, target, condition, is_temporary };
        let said = format!("{} {}\n", breakpoint.name(), breakpoint.what);
        self.breakpoints.push(breakpoint);
        Ok(said)
    }

    pub(super) fn delete(&mut self, text: &str) -> Result<String> {
        let numbers =
            text.split([' ', ',']).filter(|word| !word.is_empty()).map(number).collect::<Result<Vec<_>>>()?;
        if let Some(unknown) =
            numbers.iter().find(|&&number| self.breakpoints.iter().all(|one| number != u64::from(one.number)))
        {
            return Err(Error::new(format!("there is no breakpoint {unknown}; see `info breakpoints`")));
        }
        self.breakpoints.retain(|one| !numbers.is_empty() && !numbers.contains(&one.number.into()));
        Ok(String::new())
    }

    pub(super) fn list_breakpoints(&self) -> String {
        let lines: String =
            self.breakpoints.iter().map(|one| format!("{} {}\n", one.name(), one.what)).collect();
        if lines.is_empty() { "There are no breakpoints or watchpoints.\n".to_owned() } else { lines }
    }

    /// Goes to a step at which a breakpoint or the checker stops, and says which.
    pub(super) fn hit(&mut self, step: Step, said: &mut String) -> Result<()> {
        let scene = scene(self.simulation, step.position.moment.launch)?;
        let hits: Vec<_> =
            self.breakpoints.iter().filter_map(|one| Some((one.clone(), one.hit(&step, &scene)?))).collect();
        self.has_seen_fault |= !step.defects.is_empty();
        let remark: String =
            step.defects.iter().map(|defect| format!("The kernel is at fault: {defect}\n")).collect();
        let blamed = step.defects.first().and_then(|found| found.defect.sites.last()).and_then(|site| {
            step.active.lanes().find(|&lane| {
                scene.block.place(u64::from(step.actor.warp) * 32 + lane as u64) == site.place.thread
            })
        });
        self.arrive(step.clone(), &remark, said);
        if let (Stop::At(_, focus, _), Some(lane)) =
            (&mut self.here, blamed.or(hits.first().map(|&(_, lane)| lane)))
        {
            focus.lane = lane;
        }
        for (breakpoint, lane) in hits {
            let detail = match (&breakpoint.target, breakpoint.access(&step)) {
                (&Target::Memory { place, .. }, Some((access, _))) => {
                    self.describe_access(place, access, lane)?
                }
                _ => breakpoint
                    .copy(&step)
                    .map_or_else(String::new, |(deed, _)| format!(": to be {deed} by an asynchronous copy")),
            };
            let _ = writeln!(said, "{}{detail}", breakpoint.name());
            self.breakpoints.retain(|one| !one.is_temporary || one.number != breakpoint.number);
        }
        Ok(())
    }
}
