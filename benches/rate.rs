//! The whole simulator's rate in warp instructions a second, on one thread, on a few built-in workloads.
//!
//! A run is timed from the workload's text to its report: compiling, filling buffers, set-up and reference
//! kernels and checks all count, while only the instructions of the launches under test are credited.

use std::time::Duration;

use criterion::{Criterion, SamplingMode, Throughput};
use warpsim::{Options, Plan, Report, Result, Simulation};

/// Streaming, scattered, shared-memory, divergent, latency-bound and arithmetic kernels.
const WORKLOADS: [&str; 7] =
    ["vector-add", "coalescing", "spmv-warp", "bank-conflicts", "divergence", "occupancy", "matmul-tiled"];

fn run(workload: &str, functional: bool) -> Result<Report> {
    let plan = Plan::workload(workload, &Default::default())?;
    let mut options = Options::default();
    options.functional = functional;
    Simulation::new(&plan, warpsim::load_config("h100")?, options)?.run(&mut ())
}

fn main() -> Result<()> {
    let mut criterion = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(500))
        .measurement_time(Duration::from_secs(3))
        .configure_from_args();
    for (engine, functional) in [("timed", false), ("functional", true)] {
        let mut group = criterion.benchmark_group(engine);
        group.sampling_mode(SamplingMode::Flat);
        for workload in WORKLOADS {
            let report = run(workload, true)?;
            assert!(report.passed(), "{workload} computes a wrong result");
            let instructions = report.kernels.iter().map(|kernel| kernel.warp_instructions).sum();
            group.throughput(Throughput::Elements(instructions));
            group.bench_function(workload, |bencher| {
                bencher.iter(|| run(workload, functional).expect("it ran a moment ago"));
            });
        }
        group.finish();
    }
    criterion.final_summary();
    Ok(())
}
