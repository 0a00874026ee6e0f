//! A run as a trace for Perfetto, in Chrome's JSON format, written as it happens.
//!
//! An SM is a process and a warp slot a thread, whose slices are its issues and its stalls. Viewers resolve no less
//! than a nanosecond, which is longer than a cycle, so a cycle is written as a microsecond.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::ops::{ControlFlow, Range};

use isa::Pc;
use job::Format;
use serde::Serialize;
use serde_json::json;
use sim_core::counters::{DramCounters, L2Counters};
use sim_core::{Actor, Event, EventKind, Interests, LaunchId, Probe, Profile, Progress};

use crate::program::stream_name;
use crate::{Report, SECTOR_BYTES, View, ratio};

/// The process of what belongs to no SM. SM `n` is process `n + 1`.
const GPU: u32 = 0;
/// Its threads for launches that run beside others, and for a program's streams. No SM's have these numbers.
const FIRST_LANE: u32 = 50_000_000;
const FIRST_STREAM: u32 = 60_000_000;
/// Counters are sampled this many cycles apart at first. In a long launch the samples spread out, so that each
/// doubling of its length adds only about as many.
const LEAST_SPACING: u64 = 100;
const SAMPLES_A_DOUBLING: u64 = 1000;

/// A probe that writes the timed launches to `out`.
///
/// Unless the view names SMs, the trace has the warps of SM 0 and the blocks of every SM.
pub struct Trace<W> {
    out: Writer<W>,
    view: View,
    demangle: fn(&str) -> String,
    launches: u64,
    running: BTreeMap<LaunchId, Running>,
    /// The processes and threads that have been given their names.
    named: BTreeSet<(u32, Option<u32>)>,
}

/// A launch in flight.
struct Running {
    /// Its number in the run.
    number: u64,
    /// Slices of one thread must nest, so launches in flight together each have a lane.
    lane: u32,
    profile: Profile,
    start: u64,
    /// The cycles to write, in the GPU's time.
    window: Range<u64>,
    now: u64,
    /// By pc.
    instructions: Vec<String>,
    /// The SM and the start of each resident block.
    blocks: BTreeMap<u64, (u32, u64)>,
    issued: u64,
    last_sample: Sample,
}

#[derive(Clone, Copy, Default)]
struct Sample {
    cycle: u64,
    issued: u64,
    l2: L2Counters,
    dram: DramCounters,
}

/// A warp's issue or stall. These are nearly all of a trace, so they are written without building a JSON value.
#[derive(Serialize)]
struct Slice<'a> {
    ph: char,
    cat: &'a str,
    name: &'a str,
    ts: u64,
    dur: u64,
    pid: u32,
    tid: u32,
    args: SliceArguments<'a>,
}

#[derive(Serialize)]
struct SliceArguments<'a> {
    block: u64,
    warp: u32,
    instruction: &'a str,
    line: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    source_line: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    active_lanes: Option<u32>,
}

/// Writes events until the first error, which it keeps.
struct Writer<W> {
    out: W,
    result: io::Result<()>,
}

impl<W: Write> Writer<W> {
    fn event(&mut self, event: &impl Serialize) {
        if self.result.is_ok() {
            self.result =
                self.out.write_all(b",\n").and_then(|()| Ok(serde_json::to_writer(&mut self.out, event)?));
        }
    }
}

impl<W: Write> Trace<W> {
    /// Starts a trace whose kernels go by the names that `demangle` gives. `out` should be buffered.
    pub fn new(mut out: W, view: View, demangle: fn(&str) -> String) -> Self {
        let name = json!({"ph": "M", "name": "process_name", "pid": GPU, "args": {"name": "GPU (1 µs here is 1 cycle)"}});
        let about = Format { noun: "trace", version: 1 }.document(json!({"time_unit": "cycle"}));
        let result = write!(out, "{{\"otherData\":{about},\"traceEvents\":[\n{name}");
        Self {
            out: Writer { out, result },
            view,
            demangle,
            launches: 0,
            running: BTreeMap::new(),
            named: BTreeSet::new(),
        }
    }

    /// Adds a track for each stream, if the run was a whole program's.
    pub fn add_streams(&mut self, report: &Report) {
        let cycle = |microseconds: f64| (microseconds * report.config.sm_clock_mhz).round() as u64;
        for (stream, spans) in report.program.iter().flat_map(|run| run.streams.lanes()) {
            let (tid, name) = (FIRST_STREAM + stream, json!({"name": stream_name(stream)}));
            self.out.event(&json!({"ph": "M", "name": "thread_name", "pid": GPU, "tid": tid, "args": name}));
            for span in spans {
                let (start, end) = (cycle(span.start_us), cycle(span.end_us));
                self.out.event(&json!({
                    "ph": "X", "cat": "stream", "name": span.activity.name(), "ts": start, "dur": end - start,
                    "pid": GPU, "tid": tid, "args": {"bytes": span.bytes},
                }));
            }
        }
    }

    /// Ends the trace, with a launch that faulted as far as it came. A failure to write stops the GPU, and is
    /// returned here.
    pub fn finish(mut self) -> io::Result<()> {
        while let Some((_, running)) = self.running.pop_first() {
            self.end_launch(running, None);
        }
        let Writer { mut out, result } = self.out;
        result.and_then(|()| out.write_all(b"\n]}\n")).and_then(|()| out.flush())
    }

    /// Names an SM's process, or one of its threads, when it is first used.
    fn name(&mut self, sm: u32, slot: Option<u32>) {
        if !self.named.insert((sm, slot)) {
            return;
        }
        let (kind, name, index) = match slot {
            None => ("process", format!("SM {sm}"), sm + 1),
            Some(slot) => ("thread", format!("warp slot {slot}"), slot),
        };
        for (what, args) in [("name", json!({"name": name})), ("sort_index", json!({"sort_index": index}))] {
            let (name, tid) = (format!("{kind}_{what}"), thread(sm, slot));
            self.out.event(&json!({"ph": "M", "name": name, "pid": sm + 1, "tid": tid, "args": args}));
        }
    }

    fn slice(
        &mut self,
        actor: Actor,
        pc: Pc,
        cycles: Range<u64>,
        stall: Option<&str>,
        active_lanes: Option<u32>,
    ) {
        let is_shown = self.view.sms.as_ref().map_or(actor.sm == 0, |sms| sms.contains(&actor.sm));
        let Some(cycles) =
            self.running.get(&actor.launch).filter(|_| is_shown).and_then(|running| running.clip(cycles))
        else {
            return;
        };
        self.name(actor.sm, None);
        self.name(actor.sm, Some(actor.slot));
        let Some(running) = self.running.get(&actor.launch) else { return };
        let instruction = &running.instructions[pc.index()];
        let origin = running.profile.kernel().origins[pc.index()];
        let mnemonic = instruction.split([' ', ';']).find(|word| !word.starts_with('@'));
        let source_line = origin.source.map(|source| source.line);
        self.out.event(&Slice {
            ph: 'X',
            cat: if stall.is_some() { "stall" } else { "issue" },
            name: stall.or(mnemonic).unwrap_or_default(),
            ts: cycles.start,
            dur: cycles.end - cycles.start,
            pid: actor.sm + 1,
            tid: thread(actor.sm, Some(actor.slot)),
            args: SliceArguments {
                block: actor.block,
                warp: actor.warp,
                instruction,
                line: origin.line,
                source_line,
                active_lanes,
            },
        });
    }

    /// Blocks overlap without nesting, so each is a pair of asynchronous events.
    fn block(&mut self, (lane, block): (u32, u64), sm: u32, cycles: Option<Range<u64>>) {
        let Some(cycles) = cycles.filter(|_| self.view.sms.as_ref().is_none_or(|sms| sms.contains(&sm)))
        else {
            return;
        };
        self.name(sm, None);
        for (phase, cycle) in [("b", cycles.start), ("e", cycles.end)] {
            self.out.event(&json!({
                "ph": phase, "cat": "block", "name": "block", "id2": {"local": format!("{:#x}", u128::from(lane) << 64 | u128::from(block))}, "ts": cycle,
                "pid": sm + 1, "tid": thread(sm, None), "args": {"block": block},
            }));
        }
    }

    fn end_launch(&mut self, mut running: Running, last: Option<Sample>) {
        let is_alone = self.running.is_empty();
        if let Some(sample) = last.filter(|_| is_alone) {
            running.sample(sample, &mut self.out);
        }
        let end = last.map_or(running.now, |sample| sample.cycle);
        for (&block, &(sm, start)) in &running.blocks {
            self.block((running.lane, block), sm, running.clip(start..end));
        }
        let Some(cycles) = running.clip(running.start..end) else { return };
        let Profile { grid, block, .. } = &running.profile;
        self.out.event(&json!({
            "ph": "X", "cat": "launch", "name": (self.demangle)(&running.profile.kernel().signature.name), "ts": cycles.start,
            "dur": cycles.end - cycles.start, "pid": GPU, "tid": if running.lane == 0 { GPU } else { FIRST_LANE + running.lane },
            "args": {"launch": running.number, "grid": grid.to_string(), "block": block.to_string()},
        }));
        for (name, _) in running.rates(&Sample::default()).into_iter().filter(|_| is_alone) {
            self.out.event(&counter(name, cycles.end, 0.0));
        }
    }
}

/// Viewers take a thread's number to be unique in the whole trace, and a process's own to be its first thread's.
fn thread(sm: u32, slot: Option<u32>) -> u32 {
    slot.map_or(sm + 1, |slot| (sm + 1) * 10_000 + slot)
}

fn counter(name: &str, cycle: u64, value: f64) -> impl Serialize {
    json!({"ph": "C", "name": name, "ts": cycle, "pid": GPU, "args": {"value": (value * 100.0).round() / 100.0}})
}

impl Running {
    /// The part of `cycles` that is in the window, if any is.
    fn clip(&self, cycles: Range<u64>) -> Option<Range<u64>> {
        Some(cycles.start.max(self.window.start)..cycles.end.min(self.window.end))
            .filter(|part| !part.is_empty())
    }

    /// The whole GPU's counters, from the last sample to `now`.
    fn rates(&self, now: &Sample) -> [(&'static str, f64); 6] {
        let change = |count: fn(&Sample) -> u64| count(now).saturating_sub(count(&self.last_sample));
        let (config, cycles) = (&self.profile.config, change(|sample| sample.cycle));
        let bandwidth = |bytes: u64| ratio(bytes, cycles) / config.microseconds(1.0) / 1e3;
        let sectors = change(|sample| sample.l2.sectors());
        [
            ("IPC an SM", ratio(change(|sample| sample.issued), cycles * u64::from(config.sm_count))),
            ("resident blocks", self.blocks.len() as f64),
            ("L2 GB/s", bandwidth(SECTOR_BYTES * sectors)),
            ("L2 hit %", 100.0 * ratio(change(|sample| sample.l2.hit_sectors), sectors)),
            ("DRAM read GB/s", bandwidth(change(|sample| sample.dram.read_bytes))),
            ("DRAM write GB/s", bandwidth(change(|sample| sample.dram.write_bytes))),
        ]
    }

    fn sample(&mut self, now: Sample, out: &mut Writer<impl Write>) {
        if let Some(cycles) = self.clip(self.last_sample.cycle..now.cycle) {
            self.rates(&now)
                .into_iter()
                .for_each(|(name, value)| out.event(&counter(name, cycles.start, value)));
        }
        self.last_sample = now;
    }
}

impl<W: Write> Probe for Trace<W> {
    fn interests(&self) -> Interests {
        let wanted = Interests::ISSUE | Interests::STALLS | Interests::BLOCKS | Interests::MEMORY;
        if self.running.is_empty() { Interests::empty() } else { wanted }
    }

    fn launch_started(&mut self, profile: &Profile) {
        let timing = profile.timing.as_ref().filter(|_| self.view.has_launch(self.launches));
        self.launches += 1;
        let lane = (0..).find(|&lane| self.running.values().all(|other| other.lane != lane)).unwrap_or(0);
        let running = timing.map(|timing| {
            let (kernel, start) = (profile.kernel(), timing.start.0);
            let window = self.view.cycles.clone().unwrap_or(0..u64::MAX);
            Running {
                number: self.launches - 1,
                lane,
                profile: profile.clone(),
                start,
                window: start.saturating_add(window.start)..start.saturating_add(window.end),
                now: start,
                instructions: (0..kernel.code.len() as u32)
                    .map(|pc| isa::text::instruction(kernel, Pc(pc)))
                    .collect(),
                blocks: BTreeMap::new(),
                issued: 0,
                last_sample: Sample { cycle: start, ..Sample::default() },
            }
        });
        self.running.extend(running.map(|running| (profile.launch, running)));
    }

    fn launch_ended(&mut self, profile: &Profile) {
        let Some(running) = self.running.remove(&profile.launch) else { return };
        self.end_launch(
            running,
            profile.timing.as_ref().map(|timing| Sample {
                cycle: timing.start.0 + timing.cycles.0,
                issued: profile.total().executed,
                l2: timing.l2,
                dram: timing.dram,
            }),
        );
    }

    fn event(&mut self, &Event { cycle, actor, ref kind, .. }: &Event) {
        let Some(running) = self.running.get_mut(&actor.launch) else { return };
        running.now = cycle.0 + 1;
        match *kind {
            EventKind::Issue { pc, active, .. } => {
                running.issued += 1;
                self.slice(actor, pc, cycle.0..cycle.0 + 1, None, Some(active.count()));
            }
            EventKind::Stall { pc, reason, start, length, .. } => {
                self.slice(actor, pc, start.0..start.0 + length.0, Some(reason.name()), None);
            }
            EventKind::BlockStart => running.blocks.extend([(actor.block, (actor.sm, cycle.0))]),
            EventKind::BlockEnd => {
                let cycles =
                    running.blocks.remove(&actor.block).and_then(|(_, start)| running.clip(start..cycle.0));
                let lane = running.lane;
                self.block((lane, actor.block), actor.sm, cycles);
            }
            _ => {}
        }
    }

    fn progress(&mut self, progress: &Progress) -> ControlFlow<()> {
        // The counters are one launch's, and say little of the GPU while others run beside it.
        let is_alone = self.running.len() == 1;
        if let (Some(running), Some((l2, dram))) =
            (self.running.values_mut().find(|_| is_alone), progress.memory)
        {
            let cycle = progress.cycle.0;
            let spacing = LEAST_SPACING.max(cycle.saturating_sub(running.window.start) / SAMPLES_A_DOUBLING);
            if cycle >= running.last_sample.cycle + spacing {
                running.sample(Sample { cycle, issued: running.issued, l2, dram }, &mut self.out);
            }
        }
        if self.out.result.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    }
}
