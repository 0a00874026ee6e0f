//! The report for a terminal: one screen for each kernel.

mod program;
mod totals;

use isa::WARP_SIZE;
use sim_core::AccessKind::{Atomic, Load, Store};
use sim_core::MemorySpace::{Global, Local, Shared};
use sim_core::counters::InstructionCounters;
use sim_core::{FaultKind, Profile, Timing};

pub(crate) use self::program::headline;
pub use self::program::program_text;
pub(crate) use self::totals::launches;
use crate::bound::{active_cycles, dram_bytes_per_second, running_cycles};
use crate::lines::{ranked_stalls, warp_cycles};
use crate::words::{awaited, bytes, counted, duration, grouped, paragraphs, percent, shape, wrapped};
use crate::{Bound, KernelTotals, Listing, Report, findings, line_costs, ratio, utilisations};

const WIDTH: usize = 100;
const STALLS_SHOWN: usize = 4;
const LINES_SHOWN: usize = 4;
const BAR_WIDTH: usize = 20;
/// A smaller share of the warps' time is not listed.
pub(crate) const LEAST_SHOWN: f64 = 0.005;

/// The report as text. Faults and the details of failed checks are messages, and are not part of it.
pub fn text(report: &Report) -> String {
    let mut parts = screens(report);
    if report.kernels.iter().map(|totals| totals.launches).sum::<u64>() > 1 {
        parts.push(launches(report));
    }
    parts.push(notes(report));
    paragraphs(parts)
}

/// Each kernel's screen, without the totals and notes.
pub fn kernels_text(report: &Report) -> String {
    paragraphs(screens(report))
}

fn screens(report: &Report) -> Vec<Vec<String>> {
    report.kernels.iter().flat_map(|totals| kernel(report, totals)).collect()
}

fn kernel(report: &Report, totals: &KernelTotals) -> Vec<Vec<String>> {
    let (profile, listing) = (&totals.longest, &report.listing);
    let (name, total) = (report.kernel_name(profile), profile.total());
    let launch = format!("{} of {}", shape(profile.grid, "block"), shape(profile.block, "thread"));
    let which = if totals.launches > 1 {
        format!(" (the longest of {} launches)", grouped(totals.launches))
    } else {
        String::new()
    };
    let title = format!("{name} on {}: {launch}{which}", report.config.name);

    let timing = profile.timing.as_ref();
    let rows = rows(profile).into_iter().map(|(label, value)| format!("  {label:<15}{value}"));
    vec![
        std::iter::once(title).chain(rows).collect(),
        titled("What a warp waits for", stalls(&total)),
        titled(
            if timing.is_some() { "Costliest lines" } else { "Most executed lines" },
            lines(profile, listing),
        ),
        titled("Findings", advice(profile, listing)),
    ]
}

/// A launch's main figures, each with its label.
pub(crate) fn rows(profile: &Profile) -> Vec<(&'static str, String)> {
    let timing = profile.timing.as_ref();
    let mut rows = timing
        .map_or_else(|| vec![("Time", "not simulated".to_owned())], |timing| time_rows(profile, timing));
    rows.extend(sm_rows(profile, &profile.total()));
    rows.extend(timing.into_iter().flat_map(|timing| memory_rows(profile, timing)));
    let counters = timing.into_iter().flat_map(|timing| timing.policy.iter());
    rows.extend(counters.map(|(name, count)| ("Policy", format!("{name}: {}", grouped(count)))));
    rows
}

fn titled(title: &str, lines: Vec<String>) -> Vec<String> {
    let title = (!lines.is_empty()).then(|| title.to_owned());
    title.into_iter().chain(lines.into_iter().map(|line| format!("  {line}"))).collect()
}

fn time_rows(profile: &Profile, timing: &Timing) -> Vec<(&'static str, String)> {
    let time = format!(
        "{}, or {} cycles: {} to launch and {} to run",
        duration(profile.config.microseconds(timing.cycles.0 as f64)),
        grouped(timing.cycles.0),
        grouped(timing.launch_cycles.0),
        grouped(running_cycles(timing)),
    );
    let bound = Bound::of(profile);
    let busiest =
        utilisations(profile).into_iter().next().filter(|_| !matches!(bound, Some(Bound::Throughput(_))));
    let mut rows = vec![("Time", time)];
    rows.extend(bound.map(|bound| ("Bound by", bound.to_string())));
    rows.extend(busiest.map(|busiest| ("Busiest unit", busiest.to_string())));
    rows
}

fn sm_rows(profile: &Profile, total: &InstructionCounters) -> [(&'static str, String); 4] {
    let Profile { occupancy, demand, config, .. } = profile;
    let mut instructions = counted(total.executed, "warp instruction");
    let mut resident =
        format!("{} possible", percent(ratio(occupancy.warps_per_sm().into(), config.sm.max_warps.into())));
    if let Some(timing) = &profile.timing {
        let active = active_cycles(timing);
        instructions += &format!(
            "; an SM issues {:.2} a cycle, of {}",
            ratio(total.executed, active),
            config.sm.sub_cores
        );
        resident += &format!(
            ", {} achieved",
            percent(ratio(warp_cycles(total), active * u64::from(config.sm.max_warps)))
        );
    }
    let blocks = counted(occupancy.blocks_per_sm.into(), "block");
    let clusters = profile.cluster.map_or_else(String::new, |size| {
        let (clusters, blocks) =
            (counted(profile.wave() / size.count(), "cluster"), counted(size.count(), "block"));
        format!("; the GPU holds {clusters} of {blocks}")
    });
    let mut resources = format!("{} a thread", counted(demand.registers_per_thread.into(), "register"));
    if demand.shared_bytes > 0 {
        resources += &format!(", {} of shared memory a block", counted(demand.shared_bytes.into(), "byte"));
    }
    let (lanes, branches) = (ratio(total.active_lanes, total.executed), profile.branches());
    let enabled = ratio(total.enabled_lanes, total.executed);
    let diverged = match branches.executed {
        0 => String::new(),
        all => format!("; {} of {} branches diverged", grouped(branches.divergent), grouped(all)),
    };
    [
        ("Instructions", instructions),
        ("Occupancy", format!("{resident}; {blocks} an SM, limited by {}{clusters}", occupancy.limiter)),
        ("Resources", resources),
        ("Active lanes", format!("{lanes:.1} of {WARP_SIZE}, {enabled:.1} not predicated off{diverged}")),
    ]
}

fn memory_rows(profile: &Profile, timing: &Timing) -> [(&'static str, String); 4] {
    let [global, shared, cached] =
        [&[Global][..], &[Shared], &[Global, Local]].map(|spaces| timing.sm.traffic_to(spaces));
    let if_used = |count: u64, text: String| if count == 0 { "not used".to_owned() } else { text };
    let kinds = [(Load, "load"), (Store, "store"), (Atomic, "atomic")];
    let kinds = kinds.map(|(kind, name)| (timing.sm.traffic(Global, kind), name));
    let sectors = kinds.iter().filter(|(traffic, _)| traffic.requests > 0).map(|(traffic, name)| {
        let [actual, ideal] =
            [traffic.sectors, traffic.ideal_sectors].map(|sectors| ratio(sectors, traffic.requests));
        format!("{name} {actual:.1} (best {ideal:.1})")
    });
    let sectors = format!("sectors a request: {}", sectors.collect::<Vec<_>>().join(", "));
    let conflicts = format!(
        "{}; {:.1} passes a request, {:.1} without conflicts",
        counted(shared.wavefronts.saturating_sub(shared.ideal_wavefronts), "bank conflict"),
        ratio(shared.wavefronts, shared.requests),
        ratio(shared.ideal_wavefronts, shared.requests),
    );
    let (l1_hits, l2_hits) =
        (ratio(cached.sector_hits, cached.sectors), ratio(timing.l2.hit_sectors, timing.l2.sectors()));
    let (rate, peak) = (dram_bytes_per_second(profile, timing), profile.config.dram.peak_bytes_per_second());
    let dram = format!(
        "{} read, {} written; {} GB/s while running, {} of {}",
        bytes(timing.dram.read_bytes),
        bytes(timing.dram.write_bytes),
        grouped((rate / 1e9).round() as u64),
        percent(rate / peak),
        grouped((peak / 1e9).round() as u64),
    );
    [
        ("Global memory", if_used(global.requests, sectors)),
        ("Shared memory", if_used(shared.requests, conflicts)),
        ("Hit rates", if_used(cached.sectors, format!("L1 {}, L2 {}", percent(l1_hits), percent(l2_hits)))),
        ("DRAM", if_used(timing.dram.read_bytes + timing.dram.write_bytes, dram)),
    ]
}

fn stalls(total: &InstructionCounters) -> Vec<String> {
    let shares =
        ranked_stalls(total).into_iter().map(|(stall, cycles)| (stall, ratio(cycles, warp_cycles(total))));
    let shown = shares.filter(|&(_, share)| share >= LEAST_SHOWN).take(STALLS_SHOWN);
    shown
        .map(|(stall, share)| {
            let bar = "#".repeat((share * BAR_WIDTH as f64).ceil() as usize);
            format!("{:>4}  {bar:BAR_WIDTH$}  {} ({})", percent(share), awaited(stall), stall.name())
        })
        .collect()
}

fn lines(profile: &Profile, listing: &Listing) -> Vec<String> {
    let (costs, all) =
        (line_costs(profile, |origin| listing.written_line(origin)), warp_cycles(&profile.total()));
    let shares = costs.iter().filter_map(|cost| {
        Some((ratio(warp_cycles(&cost.counters), all), listing.written_line(cost.origin)?))
    });
    let shown: Vec<_> = shares.filter(|&(share, _)| share >= LEAST_SHOWN).take(LINES_SHOWN).collect();
    let place_width = shown.iter().map(|(_, line)| line.to_string().chars().count()).max().unwrap_or(0);
    let room = WIDTH.saturating_sub(place_width + 10).max(WIDTH / 2);
    shown
        .iter()
        .map(|(share, line)| format!("{:>4}  {line:place_width$}  {}", percent(*share), line.excerpt(room)))
        .collect()
}

fn advice(profile: &Profile, listing: &Listing) -> Vec<String> {
    let mut lines = Vec::new();
    for finding in findings(profile) {
        lines.push(match finding.origin.and_then(|origin| listing.written_line(origin)) {
            Some(line) => format!("{} at {line}: {}", finding.kind, line.excerpt(WIDTH / 2)),
            None => finding.kind.to_string(),
        });
        lines.extend(wrapped(&finding.message, WIDTH - 4).iter().map(|line| format!("  {line}")));
    }
    lines
}

pub(crate) fn notes(report: &Report) -> Vec<String> {
    let mut notes = Vec::new();
    if !report.parameters.is_empty() {
        let parameters: Vec<_> =
            report.parameters.iter().map(|(name, value)| format!("{name}={value}")).collect();
        notes.push(format!("Parameters: {}", parameters.join(", ")));
    }
    notes.extend(report.listing.compiler.iter().map(|compiler| format!("Compiled by {compiler}")));
    if !report.overrides.is_empty() {
        notes.push(format!("Changed from {}: {}", report.config.name, report.overrides.join(", ")));
    }
    if !report.config.validated && report.cycles().is_some() {
        notes.push(format!("The timing of {} has not been checked against a real card", report.config.name));
    }
    if report.fault.as_ref().is_some_and(|fault| matches!(fault.fault.kind, FaultKind::Interrupted(_))) {
        notes.push("Interrupted: these are the figures so far".to_owned());
    }
    if !report.checked.is_empty() {
        let errors = report.defects.iter().filter(|defect| defect.is_error()).count();
        let [errors, warnings] = [(errors, "error"), (report.defects.len() - errors, "warning")]
            .map(|(count, noun)| counted(count as u64, noun));
        notes.push(format!("Found by --check: {errors}, {warnings}"));
    }
    let checks = report.checks.iter().map(|check| (check.passed, check.to_string()));
    for (passed, text) in checks.chain(report.bounds.iter().map(|bound| (bound.passed, bound.to_string()))) {
        let verdict = if passed { "passed" } else { "FAILED" };
        notes.push(format!("Check {verdict}: {}", text.lines().next().unwrap_or_default()));
    }
    notes
}
