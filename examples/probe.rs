//! A probe that counts how often each line of global memory is asked for: `cargo run --release --example probe`.

use std::collections::{BTreeMap, BTreeSet};

use warpsim::probe::{Event, EventKind, Interests, Probe};
use warpsim::{MemorySpace, Options, Plan, Simulation, load_config};

/// For each 128-byte line, the warp instructions that touched it.
#[derive(Default)]
struct Reuse(BTreeMap<u64, u64>);

impl Probe for Reuse {
    fn interests(&self) -> Interests {
        Interests::ACCESSES
    }

    fn event(&mut self, event: &Event) {
        if let EventKind::Access(access) = &event.kind
            && access.space == MemorySpace::Global
        {
            let lines: BTreeSet<_> = access.lanes.lanes().map(|lane| access.addresses[lane] / 128).collect();
            lines.into_iter().for_each(|line| *self.0.entry(line).or_default() += 1);
        }
    }
}

fn main() -> warpsim::Result<()> {
    for workload in ["matmul-naive", "matmul-tiled"] {
        let plan = Plan::workload(workload, &[("n".to_owned(), 64)].into())?;
        let mut reuse = Reuse::default();
        Simulation::new(&plan, load_config("h100")?, Options::default())?.run(&mut reuse)?;
        println!("{workload}: {} requests for {} lines", reuse.0.values().sum::<u64>(), reuse.0.len());
    }
    Ok(())
}
