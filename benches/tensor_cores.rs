//! The host's time for a 2048 x 2048 x 2048 product of halves, with timing and on one thread.
//!
//! Only the launch under test is timed, and not the reference kernel that checks it, which takes longer.

use std::time::{Duration, Instant};

use warpsim::sim_core::Profile;
use warpsim::{Options, Plan, Probe, Result, Simulation};

const SIZE: u32 = 2048;
const WORKLOADS: [&str; 3] = ["matmul-wmma", "matmul-mma", "matmul-wgmma"];

/// Adds up the time of the launches that multiply matrices.
#[derive(Default)]
struct Stopwatch {
    started: Option<Instant>,
    total: Duration,
}

impl Probe for Stopwatch {
    fn launch_started(&mut self, profile: &Profile) {
        self.started = profile.tensor_work().next().map(|_| Instant::now());
    }

    fn launch_ended(&mut self, _: &Profile) {
        self.total += self.started.take().map_or(Duration::ZERO, |started| started.elapsed());
    }
}

fn main() -> Result<()> {
    println!("| Workload | Seconds | Thousand million multiply-adds a second |\n|---|--:|--:|");
    for workload in WORKLOADS {
        let plan = Plan::workload(workload, &[("n".to_owned(), SIZE.into())].into())?;
        let (config, mut stopwatch) = (warpsim::load_config("h100")?, Stopwatch::default());
        let report = Simulation::new(&plan, config, Options::default())?.run(&mut stopwatch)?;
        assert!(report.passed(), "{workload} computes a wrong result");
        let seconds = stopwatch.total.as_secs_f64();
        println!("| `{workload}` | {seconds:.1} | {:.1} |", f64::from(SIZE).powi(3) / seconds / 1e9);
    }
    Ok(())
}
