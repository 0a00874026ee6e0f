//! What the terminal shows while kernels run: their output, and a progress bar once a run proves long.

use std::io::{self, IsTerminal, Write};
use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use job::Job;
use sim_core::{Event, EventKind, Interests, Probe, Progress};

use crate::interrupt::catch_interrupt;

const PATIENCE: Duration = Duration::from_millis(700);
const REDRAW: Duration = Duration::from_millis(100);

/// A bar that is gone when it is dropped. `ending` is the part of its template that follows the count.
pub(super) fn bar(length: u64, ending: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(&format!(
        "{{elapsed:>4}} {{wide_bar}} {{human_pos}}/{{human_len}} {ending}"
    ));
    let style = style.unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(length).with_style(style).with_finish(ProgressFinish::AndClear)
}

pub(super) struct Watcher {
    /// Whether the kernels' output goes to stdout, rather than to stderr.
    owns_stdout: bool,
    on_terminal: bool,
    blocks: u64,
    blocks_started: u64,
    blocks_done: u64,
    started: Instant,
    next_draw: Duration,
    bar: Option<ProgressBar>,
}

impl Watcher {
    /// From now on Ctrl-C ends a run with its report so far.
    pub(super) fn new(job: &Job, owns_stdout: bool) -> Self {
        catch_interrupt();
        let watched = job.launches_under_test();
        Self {
            owns_stdout,
            on_terminal: io::stderr().is_terminal(),
            blocks: watched.map(|launch| launch.grid.count()).fold(0, u64::saturating_add),
            blocks_started: 0,
            blocks_done: 0,
            started: Instant::now(),
            next_draw: PATIENCE,
            bar: None,
        }
    }

    fn draw(&mut self) {
        let bar = self
            .bar
            .get_or_insert_with(|| bar(self.blocks, "blocks{msg}").with_elapsed(self.started.elapsed()));
        // Blocks finish in waves. So the pace is taken from the start, and means little within the first wave.
        if 2 * self.blocks_done > self.blocks_started {
            let left = self.blocks.saturating_sub(self.blocks_done) as f64 / self.blocks_done as f64;
            let left = Duration::try_from_secs_f64(self.started.elapsed().as_secs_f64() * left);
            bar.set_message(format!(", {:#} left", indicatif::HumanDuration(left.unwrap_or(Duration::MAX))));
        }
        bar.set_position(self.blocks_done);
        bar.tick();
    }
}

impl Probe for Watcher {
    fn interests(&self) -> Interests {
        if self.on_terminal { Interests::BLOCKS } else { Interests::empty() }
    }

    fn event(&mut self, event: &Event) {
        match &event.kind {
            EventKind::BlockStart => self.blocks_started += 1,
            EventKind::BlockEnd => self.blocks_done += 1,
            EventKind::Output(text) => {
                let out: &mut dyn Write =
                    if self.owns_stdout { &mut io::stdout() } else { &mut io::stderr() };
                // If this fails, so will the report, which says why.
                let mut print = || drop(out.write_all(text.as_bytes()));
                match &self.bar {
                    Some(bar) => bar.suspend(print),
                    None => print(),
                }
            }
            _ => {}
        }
    }

    fn progress(&mut self, _: &Progress) -> ControlFlow<()> {
        if self.on_terminal && self.started.elapsed() >= self.next_draw {
            self.next_draw = self.started.elapsed() + REDRAW;
            self.draw();
        }
        ControlFlow::Continue(())
    }
}
