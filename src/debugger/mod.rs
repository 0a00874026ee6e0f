//! The debugger, with gdb's habits.
//!
//! It never changes the run: it only chooses a [`Position`] in it. Breakpoints and steps, forwards or backwards, are
//! searches of the [`tape`] of what every warp executed. State is read from a [`replay`] that is brought to the
//! position only when something is asked, and started again if it is past.

mod breakpoints;
mod commands;
mod condition;
mod lines;
mod memory;
mod moves;
mod registers;
mod replay;
mod tape;
mod warps;

use assembler::{Pass, Passes};
use isa::{Dim3, Kernel, WARP_SIZE};
use report::Listing;
use sim_core::{Actor, ResidentWarp};

use self::breakpoints::Breakpoint;
pub(crate) use self::commands::{completions, repeats};
use self::memory::RecentStores;
use self::replay::{Moment, Replay};
use self::tape::{Position, Step, Tape};
use crate::{Error, Result, Simulation};

pub(crate) const PROMPT: &str = "(warpsim) ";
/// As with `nvcc -G`, every line keeps its instructions, in order, and every register its value.
pub(crate) const UNOPTIMISED: Passes = Passes::NONE.with(Pass::Reconverge);

pub(crate) struct Debugger<'a> {
    simulation: &'a Simulation,
    tape: Tape<'a>,
    /// The replay that is looked into, with the stores that it has seen issue.
    shown: Option<(Replay<'a>, RecentStores)>,
    here: Stop,
    /// Where each move started, for `back`.
    trail: Vec<Stop>,
    breakpoints: Vec<Breakpoint>,
    breakpoints_made: u32,
    /// Whether a line is one of the source, and not of the PTX.
    by_source: bool,
    /// Where `list` goes on.
    listed: Option<lines::Line>,
    pub(crate) has_seen_fault: bool,
    pub(crate) has_quit: bool,
}

/// Where the user is.
#[derive(Clone)]
enum Stop {
    Start,
    /// Inside a launch. If there is a step, it is about to be executed.
    At(Position, Focus, Option<Box<Step>>),
    End,
}

/// The thread that commands are about.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Focus {
    block: u64,
    warp: u32,
    lane: usize,
}

impl Focus {
    fn is(self, actor: &Actor) -> bool {
        (self.block, self.warp) == (actor.block, actor.warp)
    }

    /// Its number in its block.
    fn thread(self) -> u64 {
        u64::from(self.warp) * WARP_SIZE as u64 + self.lane as u64
    }
}

/// A launch of the job, with its kernel.
#[derive(Clone, Copy)]
struct Scene<'a> {
    grid: Dim3,
    block: Dim3,
    kernel: &'a Kernel,
    kernel_index: usize,
    is_timed: bool,
}

impl Scene<'_> {
    fn name(&self, focus: Focus) -> String {
        format!("block {}, thread {}", self.grid.place(focus.block), self.block.place(focus.thread()))
    }
}

impl<'a> Debugger<'a> {
    /// `by_source` says that the user thinks in lines of the source, if there are any.
    pub(crate) fn new(simulation: &'a Simulation, by_source: bool) -> Result<Self> {
        let mut debugger = Self {
            simulation,
            tape: Tape::new(simulation)?,
            shown: None,
            here: Stop::Start,
            trail: Vec::new(),
            breakpoints: Vec::new(),
            breakpoints_made: 0,
            by_source: false,
            listed: None,
            has_seen_fault: false,
            has_quit: false,
        };
        debugger.by_source = by_source && debugger.has_source();
        // A launch that the GPU refuses is the input's fault, and is best told before the first prompt.
        debugger.tape.forwards(Position::default(), |_| true)?;
        Ok(debugger)
    }

    fn listing(&self) -> &'a Listing {
        &self.simulation.kernels.listing
    }

    fn position(&self) -> Position {
        match self.here {
            Stop::Start => Position::default(),
            Stop::At(position, ..) => position,
            Stop::End => Position { moment: Moment { launch: usize::MAX, ..Moment::default() }, rank: 0 },
        }
    }

    /// The launch and the thread that the user is at.
    fn focus(&self) -> Result<(Scene<'a>, Focus)> {
        match self.here {
            Stop::At(position, focus, _) => Ok((scene(self.simulation, position.moment.launch)?, focus)),
            Stop::Start => Err(Error::new("the kernel has not started: use `start`, or `break` and `run`")),
            Stop::End => Err(Error::new("the kernel has finished: use `back`, `reverse-continue` or `run`")),
        }
    }

    fn replay_to(&mut self, moment: Moment) -> Result<&(Replay<'a>, RecentStores)> {
        let (mut replay, mut stores) = match self.shown.take().filter(|(replay, _)| replay.now <= moment) {
            Some(shown) => shown,
            None => (Replay::new(self.simulation)?, RecentStores::default()),
        };
        if replay.now.launch != moment.launch {
            stores = RecentStores::default();
        }
        replay.run_to(moment, &mut stores)?;
        Ok(self.shown.insert((replay, stores)))
    }

    fn warp_at(&mut self, moment: Moment, focus: Focus) -> Result<ResidentWarp<'_>> {
        let found = self.replay_to(moment)?.0.machine.gpu.warps().find(|warp| focus.is(&warp.actor));
        found
            .ok_or_else(|| Error::new("that block is not on the GPU now: `info blocks` lists those that are"))
    }
}

fn scene<'a>(simulation: &'a Simulation, launch: usize) -> Result<Scene<'a>> {
    let launch = simulation.job.launches.get(launch).ok_or_else(|| Error::new("there is no such launch"))?;
    let kernel_index = simulation.kernels.index(launch)?;
    let kernel = &simulation.kernels.program.kernels[kernel_index];
    Ok(Scene {
        grid: launch.grid,
        block: launch.block,
        kernel,
        kernel_index,
        is_timed: simulation.is_timed(launch),
    })
}

/// A whole number, in decimal or with `0x`.
fn number(text: &str) -> Result<u64> {
    let text = text.trim();
    let parsed =
        text.strip_prefix("0x").map_or_else(|| text.parse(), |digits| u64::from_str_radix(digits, 16));
    parsed.map_err(|_| Error::new(format!("expected a whole number, not `{text}`")))
}

/// Lanes as ranges, such as `0-3, 8`, or as a mask if they are scattered.
fn lane_list(lanes: isa::LaneMask) -> String {
    const MOST_RANGES: u32 = 4;
    if (lanes.0 & !(lanes.0 << 1)).count_ones() > MOST_RANGES {
        return format!("lanes {:#010x}", lanes.0);
    }
    let lanes: Vec<_> = lanes.lanes().collect();
    let runs = lanes.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    format!("lane{} {}", if lanes.len() == 1 { "" } else { "s" }, runs.collect::<Vec<_>>().join(", "))
}
