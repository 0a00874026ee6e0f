//! The report for programs. Fields are only ever added; any other change raises `schema`.

use std::collections::BTreeMap;
use std::io;

use isa::{Dim3, Origin};
use job::{Format, Stamp};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};
use sim_core::MemorySpace::{Global, Local};
use sim_core::{BlockSpan, Profile, Timing};

use crate::bound::active_cycles;
use crate::defect::deed_words;
use crate::lines::{ranked_stalls, warp_cycles};
use crate::{
    Bound, KernelDefect, KernelFault, LineCost, Listing, Report, findings, line_costs, ratio, utilisations,
};

pub(crate) const FORMAT: Format = Format { noun: "report", version: 1 };

/// Writes the report as one line of JSON.
pub fn json(report: &Report, out: impl io::Write) -> io::Result<()> {
    json_with(report, Value::Null, &|_| Value::Null, out)
}

/// Likewise, with the fields of `more`, and for each launch those that `more_of_launch` gives for its number.
pub fn json_with(
    report: &Report,
    more: Value,
    more_of_launch: &dyn Fn(usize) -> Value,
    mut out: impl io::Write,
) -> io::Result<()> {
    #[derive(Serialize)]
    struct Document<'a> {
        #[serde(flatten)]
        stamp: Stamp,
        #[serde(flatten)]
        fields: Value,
        #[serde(skip_serializing_if = "Option::is_none")]
        program: &'a Option<crate::ProgramRun>,
        kernels: Launches<'a>,
    }
    let of_kind = |kind: &str, mut check: Value| {
        check["kind"] = kind.into();
        check
    };
    let checks = report.checks.iter().map(|check| of_kind("buffer", json!(check)));
    let checks: Value =
        checks.chain(report.bounds.iter().map(|bound| of_kind("bound", json!(bound)))).collect();
    let fields = json!({
        "passed": report.passed(),
        "source": report.listing.assembled.name(),
        "compiler": report.listing.compiler,
        "defines": Some(&report.listing.defines).filter(|defines| !defines.is_empty()),
        "max_registers": report.listing.max_registers,
        "assembler": report.listing.assembler,
        "config": *report.config,
        "overrides": report.overrides,
        "parameters": report.parameters,
        "cycles": report.cycles(),
        "time_us": report.cycles().map(|cycles| report.config.microseconds(cycles as f64)),
        "checks": checks,
        "defects": (!report.checked.is_empty()).then(|| report.defects.iter().map(defect).collect::<Value>()),
        "fault": report.fault.as_ref().map(fault),
        "output": report.output,
        "output_dropped": report.output_dropped,
    });
    let (fields, kernels) = (merged(fields, more), Launches { report, more: more_of_launch });
    serde_json::to_writer(
        &mut out,
        &Document { stamp: FORMAT.stamp(), fields, program: &report.program, kernels },
    )?;
    writeln!(out)
}

/// Launches and blocks can number millions, so each is written as soon as it is described.
struct Launches<'a> {
    report: &'a Report,
    more: &'a dyn Fn(usize) -> Value,
}

impl Serialize for Launches<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Launch<'a> {
            #[serde(flatten)]
            fields: Value,
            #[serde(serialize_with = "blocks", skip_serializing_if = "<[_]>::is_empty")]
            blocks: &'a [BlockSpan],
        }
        let profiles = self.report.launches.iter().flatten().enumerate();
        serializer.collect_seq(profiles.map(|(number, profile)| Launch {
            fields: merged(launch(profile, self.report), (self.more)(number)),
            blocks: profile.timing.as_ref().map_or(&[], |timing| &timing.blocks),
        }))
    }
}

fn blocks<S: Serializer>(blocks: &&[BlockSpan], serializer: S) -> Result<S::Ok, S::Error> {
    #[derive(Serialize)]
    struct Block {
        sm: u32,
        start: u64,
        end: u64,
    }
    serializer.collect_seq(blocks.iter().map(|block| Block {
        sm: block.sm,
        start: block.start.0,
        end: block.end.0,
    }))
}

/// What is unknown or not modelled is absent.
fn without_nulls(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    object
}

/// `object` with the fields of `more`.
fn merged(mut object: Value, more: Value) -> Value {
    if let (Some(fields), Value::Object(more)) = (object.as_object_mut(), more) {
        fields.extend(more);
    }
    without_nulls(object)
}

fn axes(Dim3 { x, y, z }: Dim3) -> [u32; 3] {
    [x, y, z]
}

fn place(origin: Option<Origin>, listing: &Listing) -> Value {
    json!({
        "line": origin.and_then(Origin::known_line),
        "source": origin.and_then(|origin| listing.source_line(origin)),
    })
}

fn launch(profile: &Profile, report: &Report) -> Value {
    let (listing, timed) = (&report.listing, profile.timing.is_some());
    let findings = findings(profile).into_iter().map(|finding| {
        merged(json!({"kind": finding.kind, "message": finding.message}), place(finding.origin, listing))
    });
    let lines = line_costs(profile, |origin| Some(origin.line));
    let fields = json!({
        "name": profile.kernel().signature.name,
        "source_name": report.kernel_name(profile),
        "findings": findings.collect::<Value>(),
        "lines": lines.iter().map(|cost| line(cost, listing, timed)).collect::<Value>(),
    });
    merged(fields, counts(profile))
}

/// The fields of a launch that need no listing. They hold all its [`figures`](crate::figures()).
pub(crate) fn counts(profile: &Profile) -> Value {
    let (total, branches) = (profile.total(), profile.branches());
    let fields = json!({
        "cluster": profile.cluster.map(axes),
        "grid": axes(profile.grid),
        "block": axes(profile.block),
        "registers_per_thread": profile.demand.registers_per_thread,
        "shared_bytes_per_block": profile.demand.shared_bytes,
        "spill_bytes_per_thread": profile.kernel().spill_bytes,
        "blocks_per_sm": profile.occupancy.blocks_per_sm,
        "occupancy_limiter": profile.occupancy.limiter,
        "warp_instructions": total.executed,
        "branches": branches.executed,
        "divergent_branches": branches.divergent,
        "metrics": profile.metrics(),
    });
    merged(fields, profile.timing.as_ref().map_or(Value::Null, |timing| time(profile, timing)))
}

fn time(profile: &Profile, timing: &Timing) -> Value {
    let (executed, active) = (profile.total().executed, active_cycles(timing));
    let cached = timing.sm.traffic_to(&[Global, Local]);
    let per_thousand = |misses: u64| 1000.0 * ratio(misses, executed);
    let busy =
        utilisations(profile).into_iter().map(|utilisation| (utilisation.resource.name(), utilisation.busy));
    json!({
        "cycles": timing.cycles.0,
        "launch_cycles": timing.launch_cycles.0,
        "time_us": profile.microseconds(),
        "bound": Bound::of(profile).map(|bound| bound.name()),
        "utilisation": busy.collect::<BTreeMap<_, _>>(),
        "ipc": ratio(executed, active),
        "cycles_without_issue": (active * u64::from(profile.config.sm.sub_cores)).saturating_sub(executed),
        "l1_mpki": per_thousand(cached.sectors.saturating_sub(cached.sector_hits)),
        "l2_mpki": per_thousand(timing.l2.sectors().saturating_sub(timing.l2.hit_sectors)),
        "l1_miss_entry_stall_cycles": timing.sm.miss_entry_stall_cycles,
        "l2_miss_entry_stall_cycles": timing.l2.miss_entry_stall_cycles,
        "dram_row_hits": timing.dram.row_hits,
        "dram_row_misses": timing.dram.row_misses,
    })
}

fn line(LineCost { origin, counters }: &LineCost, listing: &Listing, timed: bool) -> Value {
    let stalls = ranked_stalls(counters).into_iter().map(|(stall, cycles)| (stall.name(), cycles));
    let of_memory = |count: u64| (timed && counters.traffic.requests > 0).then_some(count);
    let fields = json!({
        "warp_instructions": counters.executed,
        "active_lanes": ratio(counters.active_lanes, counters.executed),
        "divergent_branches": counters.divergent,
        "warp_cycles": timed.then(|| warp_cycles(counters)),
        "stalls": timed.then(|| stalls.collect::<BTreeMap<_, _>>()),
        "requests": of_memory(counters.traffic.requests),
        "sectors": of_memory(counters.traffic.sectors),
        "wavefronts": of_memory(counters.traffic.wavefronts),
    });
    merged(fields, place(Some(*origin), listing))
}

fn defect(found: &KernelDefect) -> Value {
    let sites = found.defect.sites.iter().map(|site| {
        let (block, thread) = (axes(site.place.block), axes(site.place.thread));
        let fields = json!({"action": deed_words(site.deed).0, "block": block, "thread": thread});
        merged(fields, place(Some(site.place.origin), &found.listing))
    });
    let (variable, named) = (found.defect.variable.as_ref(), found.variable());
    without_nulls(json!({
        "kind": found.kind(),
        "severity": found.defect.severity.to_string(),
        "message": found.message(),
        "help": found.help(),
        "kernel": found.kernel,
        "space": variable.map(|variable| variable.space.to_string()),
        "address": variable.map(|variable| variable.address),
        "variable": named.as_ref().map(|(name, _)| name.trim_matches('`')),
        "offset": named.as_ref().map(|(_, offset)| offset),
        "sites": sites.collect::<Value>(),
    }))
}

fn fault(fault: &KernelFault) -> Value {
    let waiting = fault.waiting().into_iter().map(|group| {
        let first = group.first;
        let fields = json!({
            "block": axes(first.place.block),
            "warp": first.warp,
            "lanes": first.lanes.0,
            "state": group.state,
            "paths": group.paths,
        });
        merged(fields, place(Some(first.place.origin), &fault.listing))
    });
    let thread = fault.fault.place;
    let fields = json!({
        "kind": fault.kind(),
        "message": fault.fault.to_string(),
        "kernel": fault.kernel,
        "block": thread.map(|place| axes(place.block)),
        "thread": thread.map(|place| axes(place.thread)),
        "waiting": Some(waiting.collect::<Vec<_>>()).filter(|groups| !groups.is_empty()),
    });
    merged(fields, place(thread.map(|place| place.origin), &fault.listing))
}
