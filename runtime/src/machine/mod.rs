//! A GPU as a program meets it: streams of work that start in order, on the SMs and on the copy engines.
//!
//! There are two clocks, both in SM cycles. The host's moves by the cost of each call, and jumps when the host waits.
//! The GPU's follows it and is never ahead, so new work always lies in the GPU's future. Only the first task of each
//! stream can change state, and the GPU's clock goes from one such change to the next.

mod copy;
mod kernel;
mod managed;

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::rc::Rc;
use std::sync::Arc;

use report::{Activity, Report, Span, Streams};
use sim_core::check::{Checker, Defect};
use sim_core::{Address, Config, Cycle, Cycles, Fault, Gpu, LaunchId, Probe};

use crate::Options;
use crate::host::{Halt, Host, Order, Served};
pub(crate) use copy::{Area, Copy, Direction, Extent, Memory, Mirror};
use kernel::Watch;
pub(crate) use kernel::{KernelTask, MOST_OUTPUT_BYTES};
use managed::Managed;

/// The driver's queue holds about so many tasks; the call that would add another waits.
const MOST_QUEUED: usize = 1024;

/// A stream's number. Numbers are not reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct StreamId(pub u32);

impl StreamId {
    /// The default stream, which waits for every blocking stream, and they for it.
    pub(crate) const LEGACY: Self = Self(0);
}

/// A task's number, in the order of the calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticket(u64);

/// When an event was reached.
pub(crate) type Stamp = Rc<OnceCell<Cycle>>;

pub(crate) enum Task {
    Kernel(Box<KernelTask>),
    Copy(Copy),
    Set(Area, Extent, u8),
    Prefetch(Address, u64, Direction),
    Mark(Stamp),
    /// Nothing is done, but only after another task.
    Wait(Ticket),
    Callback(u64, [u64; 3]),
    Free(Address),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    /// Behind other tasks.
    Blocked,
    /// It starts at this time.
    Due(Cycle),
    /// On the SMs, which will tell when it ends.
    Launched(LaunchId),
    /// From the one time to the other.
    Running(Cycle, Cycle),
}

/// What does a task: the copy engine of a direction, or else the SMs.
type Unit = Option<Direction>;

struct Work {
    ticket: Ticket,
    task: Task,
    /// When it reaches the GPU.
    arrival: Cycle,
    /// Tasks of other streams that must end first.
    after: Vec<Ticket>,
    state: State,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct StreamKind {
    pub is_non_blocking: bool,
    /// A lower number goes first.
    pub priority: i32,
}

pub(crate) struct Machine<'a> {
    pub gpu: Gpu,
    pub host: &'a mut dyn Host,
    pub config: Arc<Config>,
    pub report: Report,
    pub timeline: Streams,
    /// With its kernel's number. It ends all work, for good.
    pub fault: Option<(Fault, usize)>,
    pub managed: Managed,
    pub mirrors: Vec<Mirror>,
    pub checker: Checker,
    /// Taken from the checker while the buffers that they name are there.
    pub defects: Vec<Defect>,
    probe: &'a mut dyn Probe,
    watch: Watch,
    /// Whether any launch may be timed.
    is_timed: bool,
    host_time: Cycle,
    gpu_time: Cycle,
    kinds: Vec<StreamKind>,
    /// Only streams that have work.
    queues: BTreeMap<StreamId, VecDeque<Work>>,
    unfinished: BTreeSet<Ticket>,
    tickets: u64,
    /// The unit that each stream last used, and when it was done.
    last_units: BTreeMap<StreamId, (Unit, Cycle)>,
    /// When the engine of each [`Direction`] is next free.
    engines: [Cycle; 2],
}

impl<'a> Machine<'a> {
    pub(crate) fn new(gpu: Gpu, options: &Options, host: &'a mut dyn Host, probe: &'a mut dyn Probe) -> Self {
        let config = Arc::new(gpu.config().clone());
        let mut report = Report::new(Arc::clone(&config), Arc::default());
        (report.launches, report.checked) = (options.keep_launches.then(Vec::new), options.checks);
        Self {
            gpu,
            host,
            config,
            report,
            timeline: Streams::default(),
            fault: None,
            managed: Managed::default(),
            mirrors: Vec::new(),
            checker: Checker::new(options.checks),
            defects: Vec::new(),
            probe,
            watch: Watch::default(),
            is_timed: !options.timed.launches.is_empty(),
            host_time: Cycle(0),
            gpu_time: Cycle(0),
            kinds: vec![StreamKind::default()],
            queues: BTreeMap::new(),
            unfinished: BTreeSet::new(),
            tickets: 0,
            last_units: BTreeMap::new(),
            engines: [Cycle(0); 2],
        }
    }

    pub(crate) fn create_stream(&mut self, kind: StreamKind) -> StreamId {
        self.kinds.push(kind);
        StreamId(self.kinds.len() as u32 - 1)
    }

    pub(crate) fn kind(&self, stream: StreamId) -> StreamKind {
        self.kinds[stream.0 as usize]
    }

    pub(crate) fn free(&mut self, address: Address) -> Served {
        self.collect_defects();
        self.checker.freed(address);
        self.managed.remove(address);
        self.gpu.memory_mut().free(address).map_err(Halt::refused)
    }

    pub(crate) fn collect_defects(&mut self) {
        self.defects.extend(self.checker.take_defects(self.gpu.memory()));
    }

    /// Lets time pass on the host.
    pub(crate) fn spend(&mut self, microseconds: f64) -> Served {
        self.host_time = self.host_time + self.cycles(microseconds);
        self.run(Some(self.host_time), |_| false)
    }

    pub(crate) fn enqueue(&mut self, stream: StreamId, task: Task) -> Served<Ticket> {
        self.wait_until(|machine| machine.unfinished.len() < MOST_QUEUED)?;
        self.tickets += 1;
        let (ticket, mut after) = (Ticket(self.tickets), self.last_tasks(stream));
        if let Task::Wait(other) = task {
            after.push(other);
        }
        if self.fault.is_none() {
            let arrival = self.host_time + self.cycles(self.config.host.submit_us);
            let work = Work { ticket, task, arrival, after, state: State::Blocked };
            self.queues.entry(stream).or_default().push_back(work);
            self.unfinished.insert(ticket);
        }
        Ok(ticket)
    }

    /// What a new task of `stream` would wait for.
    fn last_tasks(&self, stream: StreamId) -> Vec<Ticket> {
        let is_tied = |other: StreamId| {
            let both_block = !self.kind(stream).is_non_blocking && !self.kind(other).is_non_blocking;
            other == stream || both_block && [stream, other].contains(&StreamId::LEGACY)
        };
        let tied = self.queues.iter().filter(|(other, _)| is_tied(**other));
        tied.filter_map(|(_, queue)| Some(queue.back()?.ticket)).collect()
    }

    /// What a wait for `stream` is for. The default stream stands for all that are tied to it.
    pub(crate) fn tasks_of(&self, stream: StreamId) -> Vec<Ticket> {
        let own = self.queues.get(&stream).and_then(VecDeque::back).map(|work| work.ticket);
        if stream == StreamId::LEGACY { self.last_tasks(stream) } else { own.into_iter().collect() }
    }

    pub(crate) fn is_done(&self, tickets: &[Ticket]) -> bool {
        !tickets.iter().any(|ticket| self.unfinished.contains(ticket))
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.unfinished.is_empty()
    }

    /// The host waits for these tasks, and then shows what kernels have printed.
    pub(crate) fn wait(&mut self, tickets: &[Ticket]) -> Served {
        self.wait_until(|machine| machine.is_done(tickets))?;
        if self.is_idle() {
            self.managed.release(self.gpu.memory());
        }
        self.flush_output()
    }

    pub(crate) fn wait_for_all(&mut self) -> Served {
        self.wait_until(Self::is_idle)?;
        self.wait(&[])
    }

    /// The simulated time so far.
    pub(crate) fn elapsed_us(&self) -> f64 {
        self.microseconds(self.host_time.max(self.gpu_time))
    }

    pub(crate) fn microseconds(&self, time: Cycle) -> f64 {
        self.config.microseconds(time.0 as f64)
    }

    fn cycles(&self, microseconds: f64) -> Cycles {
        Cycles((microseconds * self.config.sm_clock_mhz).round() as u64)
    }

    fn wait_until(&mut self, is_met: impl Fn(&Self) -> bool) -> Served {
        if is_met(self) {
            return Ok(());
        }
        self.run(None, is_met)?;
        self.host_time = self.host_time.max(self.gpu_time);
        self.spend(self.config.host.wake_us)
    }

    fn flush_output(&mut self) -> Served {
        match std::mem::take(&mut self.watch.output) {
            text if text.is_empty() => Ok(()),
            text => self.host.order(Order::Print(&text)),
        }
    }

    /// Runs the GPU until `limit`, or until `is_met`, or until it has nothing to do.
    fn run(&mut self, limit: Option<Cycle>, is_met: impl Fn(&Self) -> bool) -> Served {
        loop {
            while self.step()? {}
            if self.is_idle() || is_met(self) || limit.is_some_and(|limit| self.gpu_time >= limit) {
                return Ok(());
            }
            let next = self.heads().filter_map(|(_, work)| match work.state {
                State::Due(time) | State::Running(_, time) => Some(time).filter(|&time| time > self.gpu_time),
                State::Blocked | State::Launched(_) => None,
            });
            let next = next.chain(limit).min();
            if self.kernels_in_flight() > 0 {
                self.run_kernels(next)?;
            } else {
                self.gpu_time = next.ok_or_else(|| Halt::refused("the streams wait for each other"))?;
            }
        }
    }

    fn heads(&self) -> impl Iterator<Item = (StreamId, &Work)> {
        self.queues.iter().filter_map(|(&stream, queue)| Some((stream, queue.front()?)))
    }

    fn kernels_in_flight(&self) -> usize {
        self.heads().filter(|(_, work)| matches!(work.state, State::Launched(_))).count()
    }

    /// Moves on the oldest task that can at this time, and says whether there was one.
    fn step(&mut self) -> Served<bool> {
        let has_room = self.kernels_in_flight() < self.config.host.concurrent_kernels as usize;
        let can_move = |(_, work): &(StreamId, &Work)| match work.state {
            State::Blocked => self.is_done(&work.after),
            State::Due(time) => time <= self.gpu_time && (has_room || !matches!(work.task, Task::Kernel(_))),
            State::Running(_, end) => end <= self.gpu_time,
            State::Launched(_) => false,
        };
        let oldest = self.heads().filter(can_move).min_by_key(|(_, work)| work.ticket);
        let Some(stream) = oldest.map(|(stream, _)| stream) else { return Ok(false) };
        let Some(mut work) = self.queues.get_mut(&stream).and_then(VecDeque::pop_front) else {
            return Ok(false);
        };
        work.state = match work.state {
            State::Running(start, end) => return self.finish(stream, work, start, end).map(|()| true),
            State::Due(_) => self.start(stream, &mut work.task)?,
            _ => State::Due(self.earliest_start(stream, &work)),
        };
        if self.fault.is_none() {
            self.queues.entry(stream).or_default().push_front(work);
        }
        Ok(true)
    }

    fn unit(&self, task: &Task) -> Option<Unit> {
        match task {
            Task::Copy(copy) if copy.extent.bytes() > self.config.host.inline_copy_bytes.into() => {
                Some(copy.direction())
            }
            Task::Kernel(_) | Task::Set(..) => Some(None),
            _ => None,
        }
    }

    fn earliest_start(&self, stream: StreamId, work: &Work) -> Cycle {
        let last = self.last_units.get(&stream).zip(self.unit(&work.task));
        let switch = self.cycles(self.config.host.engine_switch_us);
        let switched = last.filter(|((last, _), unit)| last != unit).map(|(&(_, end), _)| end + switch);
        work.arrival.max(self.gpu_time).max(switched.unwrap_or_default())
    }

    fn start(&mut self, stream: StreamId, task: &mut Task) -> Served<State> {
        let (config, now) = (Arc::clone(&self.config), self.gpu_time);
        let (start, end) = match task {
            Task::Kernel(kernel) => return self.start_kernel(stream, kernel),
            Task::Copy(copy) => self.book_copy(copy),
            Task::Set(_, extent, _) => (now, now + self.cycles(copy::set_us(&config, extent.bytes()))),
            &mut Task::Prefetch(address, bytes, direction) => self.book_prefetch(address, bytes, direction),
            Task::Mark(_) => (now, now + self.cycles(config.host.event_us)),
            Task::Callback(..) => (now, now + self.cycles(config.host.callback_us)),
            Task::Wait(_) | Task::Free(_) => (now, now),
        };
        Ok(State::Running(start, end))
    }

    /// A task has its effect when it ends, so a program that does not wait for it sees the old data.
    fn finish(&mut self, stream: StreamId, work: Work, start: Cycle, end: Cycle) -> Served {
        self.unfinished.remove(&work.ticket);
        if let Some(unit) = self.unit(&work.task) {
            self.last_units.insert(stream, (unit, end));
        }
        self.queues.retain(|_, queue| !queue.is_empty());
        let (activity, bytes) = match work.task {
            Task::Kernel(kernel) => (self.end_kernel(&kernel)?, 0),
            Task::Copy(copy) => (copy.activity(), self.transfer(&copy)?),
            Task::Set(area, extent, value) => (Activity::Set, self.set(area, extent, value)?),
            Task::Prefetch(_, bytes, _) => (Activity::Migration, bytes),
            Task::Callback(function, arguments) => {
                self.flush_output()?;
                self.host.order(Order::Call(function, arguments))?;
                (Activity::Callback, 0)
            }
            Task::Mark(stamp) => {
                stamp.get_or_init(|| end);
                return Ok(());
            }
            Task::Free(address) => return self.free(address),
            Task::Wait(_) => return Ok(()),
        };
        self.record(stream, activity, bytes, (start, end));
        Ok(())
    }

    fn record(&mut self, stream: StreamId, activity: Activity, bytes: u64, (start, end): (Cycle, Cycle)) {
        let (start_us, end_us) = (self.microseconds(start), self.microseconds(end));
        self.timeline.record(Span { stream: stream.0, activity, bytes, start_us, end_us });
    }
}
