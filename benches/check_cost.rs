//! What `--check races` costs beside an unchecked timed run, in time and in memory, against its budget.
//!
//! Each run is a process of its own on one thread, so that its processor time and peak memory are its own. Linux only.

use std::collections::HashSet;
use std::error::Error;
use std::process::Command;
use std::{env, fs};

use warpsim::sim_core::check::Checks;
use warpsim::sim_core::{Event, EventKind, Interests, MemorySpace};
use warpsim::{Options, Plan, Probe, Simulation};

/// Streaming, strided, scattered, byte-wide, shared-memory, barrier and atomic kernels, each with its parameters.
const WORKLOADS: [&str; 12] = [
    "vector-add n=4000000",
    "coalescing n=1000000 stride=32",
    "gather",
    "sobel",
    "transpose-tiled",
    "matmul-tiled",
    "shared-bandwidth",
    "reduce-sequential",
    "histogram-global",
    "histogram-private",
    "cub-sort",
    "hash-table",
];
const MOST_TIMES_AS_LONG: f64 = 5.0;
const FIXED_BYTES: f64 = (200 << 20) as f64;
const BYTES_PER_LOCATION: f64 = 32.0;
const REPEATS: usize = 2;

/// The addresses in global memory that a launch accesses, a word at a time. Shared memory is left to the fixed part.
#[derive(Default)]
struct Locations(HashSet<u64>);

impl Probe for Locations {
    fn interests(&self) -> Interests {
        Interests::ACCESSES
    }

    fn event(&mut self, event: &Event) {
        if let EventKind::Access(access) = &event.kind
            && access.space == MemorySpace::Global
        {
            let starts = access.lanes.lanes().map(|lane| access.addresses[lane]);
            self.0.extend(starts.flat_map(|start| (start..start + u64::from(access.bytes)).step_by(4)));
        }
    }
}

/// Runs a workload in this process, and prints its cycles or locations, processor seconds and peak bytes.
fn measure(mode: &str, workload: &str) -> Result<(), Box<dyn Error>> {
    let (name, parameters) = workload.split_once(' ').unwrap_or((workload, ""));
    let parameters =
        parameters.split_whitespace().map(warpsim::job::parse_parameter).collect::<Result<_, _>>()?;
    let (plan, mut options, mut locations) =
        (Plan::workload(name, &parameters)?, Options::default(), Locations::default());
    (options.functional, options.checks) =
        (mode == "count", if mode == "checked" { Checks::RACES } else { Checks::empty() });
    let simulation = Simulation::new(&plan, warpsim::load_config("h100")?, options)?;
    let report = if mode == "count" { simulation.run(&mut locations)? } else { simulation.run(&mut ())? };
    let (schedule, status) =
        (fs::read_to_string("/proc/self/stat")?, fs::read_to_string("/proc/self/status")?);
    let ticks: f64 = schedule.split(' ').skip(13).take(2).filter_map(|ticks| ticks.parse::<f64>().ok()).sum();
    let peak = status
        .split("VmHWM:")
        .nth(1)
        .and_then(|rest| rest.split_whitespace().next())
        .ok_or("no peak memory")?;
    println!(
        "{} {} {}",
        report.cycles().unwrap_or(locations.0.len() as u64),
        ticks / 100.0,
        1024 * peak.parse::<u64>()?
    );
    Ok(())
}

fn in_child(mode: &str, workload: &str) -> Result<[f64; 3], Box<dyn Error>> {
    let output = Command::new(env::current_exe()?).args(["--measure", mode, workload]).output()?;
    let figures = String::from_utf8(output.stdout)?
        .split_whitespace()
        .map(str::parse)
        .collect::<Result<Vec<_>, _>>()?;
    Ok(figures.try_into().map_err(|_| String::from_utf8_lossy(&output.stderr).into_owned())?)
}

fn quickest(mode: &str, workload: &str) -> Result<[f64; 3], Box<dyn Error>> {
    let runs = (0..REPEATS).map(|_| in_child(mode, workload)).collect::<Result<Vec<_>, _>>()?;
    Ok(runs.into_iter().min_by(|a, b| a[1].total_cmp(&b[1])).ok_or("no run")?)
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = env::args().skip(1).filter(|argument| argument != "--bench").collect();
    if let [flag, mode, workload] = &arguments[..]
        && flag == "--measure"
    {
        return measure(mode, workload);
    }
    println!(
        "| Workload | Unchecked | Checked | Ratio | Locations | More memory | Allowed |\n|---|--:|--:|--:|--:|--:|--:|"
    );
    let mut failures = Vec::new();
    for workload in WORKLOADS.iter().filter(|name| arguments.first().is_none_or(|part| name.contains(part))) {
        let [cycles, seconds, bytes] = quickest("plain", workload)?;
        let ([checked_cycles, checked_seconds, checked_bytes], [locations, ..]) =
            (quickest("checked", workload)?, in_child("count", workload)?);
        let (ratio, more, allowed) =
            (checked_seconds / seconds, checked_bytes - bytes, FIXED_BYTES + BYTES_PER_LOCATION * locations);
        let [more_mib, allowed_mib] = [more, allowed].map(|bytes| bytes / f64::from(1 << 20));
        println!(
            "| {workload} | {seconds:.2} s | {checked_seconds:.2} s | {ratio:.1} | {locations} | {more_mib:.0} MiB | {allowed_mib:.0} MiB |"
        );
        failures.extend(
            (ratio > MOST_TIMES_AS_LONG || more > allowed || cycles != checked_cycles).then_some(*workload),
        );
    }
    if failures.is_empty() {
        Ok(())
    } else {
        Err(format!("over the budget, or with other cycles: {failures:?}").into())
    }
}
