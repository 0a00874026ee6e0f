//! Streams, events and host callbacks.

use std::collections::BTreeMap;

use super::{Answer, Code, Runtime, Table, require};
use crate::machine::{Stamp, StreamId, StreamKind, Task, Ticket};

const LEGACY_STREAM: u64 = 1;
const PER_THREAD_STREAM: u64 = 2;
const NON_BLOCKING: u32 = 1;
const DISABLE_TIMING: u32 = 2;
const HIGHEST_PRIORITY: i32 = -5;

pub(super) const CALLS: Table = &[
    ("cudaStreamCreate", |r, [out, ..]| r.create_stream(out, 0, 0)),
    ("cudaStreamCreateWithFlags", |r, [out, flags, ..]| r.create_stream(out, flags as u32, 0)),
    ("cudaStreamCreateWithPriority", |r, [out, flags, priority, ..]| {
        r.create_stream(out, flags as u32, priority as i32)
    }),
    ("cudaStreamDestroy", |r, [stream, ..]| {
        r.streams.streams.remove(&stream).map(drop).ok_or_else(|| unknown("stream"))
    }),
    ("cudaStreamGetFlags", |r, [stream, out, ..]| r.tell(stream, out, |kind| kind.is_non_blocking.into())),
    ("cudaStreamGetPriority", |r, [stream, out, ..]| r.tell(stream, out, |kind| kind.priority)),
    ("cudaStreamGetDevice", |r, [stream, out, ..]| r.tell(stream, out, |_| 0)),
    // No stream captures, since the call that would start it stops the program.
    ("cudaStreamIsCapturing", |r, [stream, out, ..]| r.tell(stream, out, |_| 0)),
    ("cudaStreamGetId", |r, [stream, out, ..]| {
        r.stream(stream).and_then(|id| r.put(out, u64::from(id.0) + 1))
    }),
    ("cudaDeviceGetStreamPriorityRange", |r, [least, greatest, ..]| {
        r.offer(least, 0).and_then(|()| r.offer(greatest, HIGHEST_PRIORITY))
    }),
    ("cudaStreamSynchronize", |r, [stream, ..]| r.tasks_of(stream).and_then(|tasks| r.wait(&tasks))),
    ("cudaStreamQuery", |r, [stream, ..]| r.tasks_of(stream).and_then(|tasks| r.query(&tasks))),
    ("cudaStreamWaitEvent", |r, [stream, event, ..]| {
        let last = r.event(event)?.last();
        last.into_iter().try_for_each(|ticket| r.submit(stream, Task::Wait(ticket)).map(drop))
    }),
    ("cudaLaunchHostFunc", |r, [stream, function, data, ..]| r.call_back(stream, function, [data, 0, 0])),
    ("cudaStreamAddCallback", |r, [stream, function, data, ..]| {
        r.call_back(stream, function, [stream, 0, data])
    }),
    ("cudaEventCreate", |r, [out, ..]| r.create_event(out, 0)),
    ("cudaEventCreateWithFlags", |r, [out, flags, ..]| r.create_event(out, flags as u32)),
    ("cudaEventDestroy", |r, [event, ..]| {
        r.streams.events.remove(&event).map(drop).ok_or_else(|| unknown("event"))
    }),
    ("cudaEventRecord", |r, [event, stream, ..]| r.record(event, stream)),
    ("cudaEventRecordWithFlags", |r, [event, stream, ..]| r.record(event, stream)),
    ("cudaEventSynchronize", |r, [event, ..]| r.wait(r.event(event)?.last().as_slice())),
    ("cudaEventQuery", |r, [event, ..]| r.query(r.event(event)?.last().as_slice())),
    ("cudaEventElapsedTime", |r, [out, start, end, ..]| r.put(out, r.elapsed_ms(start, end)?)),
];

struct Event {
    is_timed: bool,
    /// Its latest recording.
    recorded: Option<(Ticket, Stamp)>,
}

impl Event {
    fn last(&self) -> Option<Ticket> {
        self.recorded.as_ref().map(|&(ticket, _)| ticket)
    }
}

#[derive(Default)]
pub(super) struct Handles {
    streams: BTreeMap<u64, StreamId>,
    /// The default streams of threads that have their own.
    of_threads: BTreeMap<u64, StreamId>,
    events: BTreeMap<u64, Event>,
}

fn unknown(what: &str) -> super::Failure {
    Code::InvalidResourceHandle.because(format_args!("the {what} was never created, or has been destroyed"))
}

impl Runtime<'_> {
    pub(super) fn stream(&mut self, handle: u64) -> Answer<StreamId> {
        let has_own_default = self.call.name.ends_with("_ptsz") || self.call.name.ends_with("_ptds");
        match handle {
            0 if !has_own_default => Ok(StreamId::LEGACY),
            LEGACY_STREAM => Ok(StreamId::LEGACY),
            0 | PER_THREAD_STREAM => {
                let create = || self.machine.create_stream(StreamKind::default());
                Ok(*self.streams.of_threads.entry(self.call.thread).or_insert_with(create))
            }
            _ => self.streams.streams.get(&handle).copied().ok_or_else(|| unknown("stream")),
        }
    }

    fn create_stream(&mut self, out: u64, flags: u32, priority: i32) -> Answer {
        require(flags <= NON_BLOCKING, Code::InvalidValue, "the flags are no stream's")?;
        let handle = self.new_handle();
        self.put(out, handle)?;
        let kind = StreamKind {
            is_non_blocking: flags == NON_BLOCKING,
            priority: priority.clamp(HIGHEST_PRIORITY, 0),
        };
        self.streams.streams.insert(handle, self.machine.create_stream(kind));
        Ok(())
    }

    fn tell(&mut self, stream: u64, out: u64, what: fn(StreamKind) -> i32) -> Answer {
        let stream = self.stream(stream)?;
        self.put(out, what(self.machine.kind(stream)))
    }

    fn tasks_of(&mut self, stream: u64) -> Answer<Vec<Ticket>> {
        self.stream(stream).map(|stream| self.machine.tasks_of(stream))
    }

    fn submit(&mut self, stream: u64, task: Task) -> Answer<Ticket> {
        let stream = self.stream(stream)?;
        self.spend(|host| host.call_us)?;
        Ok(self.machine.enqueue(stream, task)?)
    }

    fn wait(&mut self, tickets: &[Ticket]) -> Answer {
        self.spend(|host| host.query_us)?;
        Ok(self.machine.wait(tickets)?)
    }

    /// A query always takes some time, so a loop of them ends.
    fn query(&mut self, tickets: &[Ticket]) -> Answer {
        self.spend(|host| host.query_us)?;
        require(self.machine.is_done(tickets), Code::NotReady, "")?;
        Ok(self.machine.wait(tickets)?)
    }

    fn call_back(&mut self, stream: u64, function: u64, arguments: [u64; 3]) -> Answer {
        require(function != 0, Code::InvalidValue, "the function is a null pointer")?;
        self.expect_silent_waits()?;
        self.submit(stream, Task::Callback(function, arguments)).map(drop)
    }

    fn create_event(&mut self, out: u64, flags: u32) -> Answer {
        let handle = self.new_handle();
        self.put(out, handle)?;
        self.streams.events.insert(handle, Event { is_timed: flags & DISABLE_TIMING == 0, recorded: None });
        Ok(())
    }

    fn event(&self, handle: u64) -> Answer<&Event> {
        self.streams.events.get(&handle).ok_or_else(|| unknown("event"))
    }

    fn record(&mut self, event: u64, stream: u64) -> Answer {
        let (is_timed, stamp) = (self.event(event)?.is_timed, Stamp::default());
        let ticket = self.submit(stream, Task::Mark(stamp.clone()))?;
        self.streams.events.insert(event, Event { is_timed, recorded: Some((ticket, stamp)) });
        Ok(())
    }

    fn elapsed_ms(&self, start: u64, end: u64) -> Answer<f32> {
        let stamp = |handle| match self.event(handle)? {
            Event { is_timed: false, .. } => {
                Err(Code::InvalidResourceHandle.because("an event has its timing disabled"))
            }
            Event { recorded: None, .. } => {
                Err(Code::InvalidResourceHandle.because("an event was never recorded"))
            }
            Event { recorded: Some((_, stamp)), .. } => {
                Ok(stamp.get().map(|&time| self.machine.microseconds(time)))
            }
        };
        let early = || {
            Code::NotReady.because("the GPU has not reached an event yet; call cudaEventSynchronize first")
        };
        let (start, end) = stamp(start)?.zip(stamp(end)?).ok_or_else(early)?;
        Ok(((end - start) / 1e3) as f32)
    }
}
