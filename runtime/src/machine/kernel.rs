//! Kernels in streams: from their start on the SMs to their end or their fault.

use std::ops::{ControlFlow, Range};

use report::Activity;
use rustc_hash::FxHashSet;
use sim_core::{
    AccessKind, Address, Cycle, Engine, Event, EventKind, Fault, Interests, Launch, LaunchError, LaunchId,
    MemorySpace, Probe, Profile, Progress, Sectors,
};

use super::{Direction, Machine, State, StreamId, Task};
use crate::catalogue::Compiled;
use crate::host::{Halt, Host, Order, Served};

/// What kernels may print between two waits of the host. A real card keeps 8 MiB, and drops the rest too.
pub(crate) const MOST_OUTPUT_BYTES: usize = 64 << 20;

pub(crate) struct KernelTask {
    pub compiled: Compiled,
    pub launch: Launch,
    /// The buffers in the host's memory that its arguments point into.
    pub mapped: Vec<Range<u64>>,
}

/// What the machine keeps of the kernels' events.
#[derive(Default)]
pub(super) struct Watch {
    pub output: String,
    pub dropped: u64,
    crossings: Vec<Crossing>,
}

/// The sectors of the host's memory that a launch in flight has touched, each of which crosses the link.
struct Crossing {
    launch: LaunchId,
    mapped: Vec<Range<u64>>,
    read: FxHashSet<u64>,
    written: FxHashSet<u64>,
}

struct Watcher<'a> {
    watch: &'a mut Watch,
    host: &'a mut dyn Host,
}

impl Probe for Watcher<'_> {
    fn interests(&self) -> Interests {
        if self.watch.crossings.is_empty() { Interests::empty() } else { Interests::ACCESSES }
    }

    fn event(&mut self, event: &Event) {
        let watch = &mut *self.watch;
        match &event.kind {
            EventKind::Output(_) if watch.output.len() >= MOST_OUTPUT_BYTES => watch.dropped += 1,
            EventKind::Output(text) => watch.output.push_str(text),
            EventKind::Access(access) if access.space == MemorySpace::Global => {
                let Some(crossing) = watch.crossings.iter_mut().find(|it| it.launch == event.actor.launch)
                else {
                    return;
                };
                let Crossing { mapped, read, written, .. } = crossing;
                let crossed = access
                    .lanes
                    .lanes()
                    .map(|lane| access.addresses[lane])
                    .filter(|at| mapped.iter().any(|range| range.contains(at)));
                let sectors = if access.kind == AccessKind::Load { read } else { written };
                sectors.extend(crossed.map(|address| address / Sectors::BYTES));
            }
            _ => {}
        }
    }

    fn progress(&mut self, _: &Progress) -> ControlFlow<()> {
        if self.host.is_gone() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}

impl KernelTask {
    /// Every word of the arguments, any of which may be a pointer.
    pub(crate) fn pointers(arguments: &[u8]) -> impl Iterator<Item = Address> {
        arguments.as_chunks().0.iter().map(|&word| Address(u64::from_le_bytes(word)))
    }
}

impl Machine<'_> {
    /// The calls of `printf` that came past the limit.
    pub(crate) fn output_dropped(&self) -> u64 {
        self.watch.dropped
    }

    pub(super) fn start_kernel(&mut self, stream: StreamId, task: &mut KernelTask) -> Served<State> {
        let is_timed = task.launch.engine == Engine::Timed;
        if let Some(end) = is_timed.then(|| self.fault_in(stream, &task.launch.arguments)).flatten() {
            return Ok(State::Due(end));
        }
        self.reconcile_mirrors()?;
        if is_timed {
            // The SMs may have been idle, or be a little behind.
            self.advance(Some(self.gpu_time)).map_err(Halt::refused)?;
        }
        let mut launch = task.launch.clone();
        (launch.cold, launch.priority) = (false, self.kind(stream).priority.saturating_neg());
        launch.hidden_cycles = self.config.host.hidden_launch_cycles;
        let id = self.gpu.submit(launch).map_err(Halt::refused)?;
        if let Some(profile) = self.gpu.profiles().into_iter().find(|profile| profile.launch == id) {
            self.checker.launch_started(&profile);
            self.probe.launch_started(&profile);
        }
        if is_timed {
            let (mapped, (read, written)) = (std::mem::take(&mut task.mapped), Default::default());
            self.watch.crossings.extend((!mapped.is_empty()).then_some(Crossing {
                launch: id,
                mapped,
                read,
                written,
            }));
            return Ok(State::Launched(id));
        }
        match self.advance(None) {
            Ok(profile) => profile.into_iter().for_each(|profile| self.keep(profile)),
            Err(error) => self.fail(error, Some(&task.compiled))?,
        }
        Ok(State::Running(self.gpu_time, self.gpu_time))
    }

    /// Runs the SMs until `stop` or the end of a kernel.
    pub(super) fn run_kernels(&mut self, stop: Option<Cycle>) -> Served {
        let profile = match self.advance(stop) {
            Ok(Some(profile)) => profile,
            Ok(None) => {
                self.gpu_time = stop.ok_or_else(|| Halt::refused("a launch was lost"))?;
                return Ok(());
            }
            Err(error) => return self.fail(error, None),
        };
        let (start, cycles) =
            profile.timing.as_ref().map(|timing| (timing.start, timing.cycles)).unwrap_or_default();
        self.gpu_time = self.gpu_time.max(start + cycles);
        let crossing = self.watch.crossings.extract_if(.., |it| it.launch == profile.launch).next();
        let bytes = crossing.map_or(0, |it| it.read.len().max(it.written.len()) as u64 * Sectors::BYTES);
        let bytes = bytes + bytes.min(u64::from(self.config.host.cpu_cache_kib) << 10);
        let crossed = start + self.cycles(super::copy::transfer_us(bytes, self.config.host.mapped_gb_per_s));
        let mut heads = self.queues.values_mut().filter_map(|queue| queue.front_mut());
        if let Some(work) = heads.find(|work| work.state == State::Launched(profile.launch)) {
            work.state = State::Running(start, self.gpu_time.max(crossed));
        }
        self.keep(profile);
        Ok(())
    }

    pub(super) fn end_kernel(&mut self, task: &KernelTask) -> Served<Activity> {
        self.reconcile_mirrors()?;
        Ok(Activity::Kernel(task.compiled.name.clone()))
    }

    fn advance(&mut self, stop: Option<Cycle>) -> Result<Option<Profile>, LaunchError> {
        let mut watcher = Watcher { watch: &mut self.watch, host: self.host };
        let mut own = (&mut watcher as &mut dyn Probe, &mut self.checker as &mut dyn Probe);
        self.gpu.advance_until(stop, &mut (&mut own as &mut dyn Probe, &mut *self.probe as &mut dyn Probe))
    }

    fn keep(&mut self, profile: Profile) {
        self.checker.launch_ended(&profile);
        self.probe.launch_ended(&profile);
        self.report.record(profile);
    }

    /// Brings over the managed memory that a kernel's arguments point into, and gives the end if there is any.
    fn fault_in(&mut self, stream: StreamId, arguments: &[u8]) -> Option<Cycle> {
        let claim = |pointer| self.managed.claim_buffer(self.gpu.memory(), pointer);
        let bytes = Some(KernelTask::pointers(arguments).map(claim).sum()).filter(|&bytes| bytes > 0)?;
        let span =
            self.book(Direction::ToDevice, super::copy::migration_us(&self.config.host.page_faults, bytes));
        self.record(stream, Activity::Migration, bytes, span);
        Some(span.1).filter(|&end| end > self.gpu_time)
    }

    /// Ends all work after a fault of `kernel`, or else of one of those in flight.
    fn fail(&mut self, error: LaunchError, kernel: Option<&Compiled>) -> Served {
        let fault: Fault = match error {
            LaunchError::Fault(fault) => *fault,
            LaunchError::Paused => return Err(Halt::Gone),
            other => return Err(Halt::refused(other)),
        };
        let in_flight = self.heads().filter_map(|(_, work)| match (&work.task, work.state) {
            (Task::Kernel(task), State::Launched(_)) => Some(&task.compiled),
            _ => None,
        });
        let is_elsewhere = |compiled: &&Compiled| {
            fault
                .place
                .is_some_and(|place| compiled.kernel().origins.get(place.pc.index()) != Some(&place.origin))
        };
        let number = kernel.into_iter().chain(in_flight).min_by_key(is_elsewhere).map_or(0, |it| it.number);
        let messages = fault.assertion_messages();
        self.fault = Some((fault, number));
        self.queues.clear();
        self.unfinished.clear();
        self.flush_output()?;
        messages.map_or(Ok(()), |messages| self.host.order(Order::Complain(&messages)))
    }
}
