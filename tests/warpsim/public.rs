//! The library, through its documented items alone.

use std::ops::ControlFlow;

use warpsim::policy::{BlockPlacement, NextBlock};
use warpsim::probe::Progress;
use warpsim::{Config, Options, Plan, Probe, Result, Simulation, load_config};

fn vector_add(config: Config, options: Options) -> Result<Simulation> {
    Simulation::new(&Plan::workload("vector-add", &[("n".to_owned(), 8192)].into())?, config, options)
}

#[test]
fn a_setting_is_read_and_changed_by_its_path() {
    let mut config = load_config("classroom").unwrap();
    config.set("l2.latency_cycles", "77").unwrap();
    assert_eq!(
        ["l2.latency_cycles", "l2.policy", "l2"].map(|path| config.number(path)),
        [Some(77.0), None, None]
    );
}

#[test]
fn a_config_is_checked_before_anything_is_compiled_for_it() {
    let error = vector_add(Config::default(), Options::default()).err().unwrap();
    assert!(error.to_string().contains("compute_capability"), "{error}");
}

#[test]
fn a_probe_that_breaks_off_leaves_a_report_that_does_not_pass() {
    struct Impatient;
    impl Probe for Impatient {
        fn progress(&mut self, progress: &Progress) -> ControlFlow<()> {
            if progress.blocks_done > 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        }
    }
    let simulation = vector_add(load_config("classroom").unwrap(), Options::default()).unwrap();
    let (part, whole) = (simulation.run(&mut Impatient).unwrap(), simulation.run(&mut ()).unwrap());
    assert!(whole.passed() && !part.passed());
    assert!((1..whole.kernels[0].warp_instructions).contains(&part.kernels[0].warp_instructions));
}

#[test]
fn a_placement_of_ones_own_chooses_the_sms() {
    struct Backwards;
    impl BlockPlacement for Backwards {
        fn place(&mut self, block: &NextBlock<'_>) -> usize {
            block.room.len() - 1 - block.number as usize
        }
    }
    let (mut config, mut options) = (load_config("h100").unwrap(), Options::default());
    options.policies.placements.register("backwards", |_| Box::new(Backwards));
    config.set("launch.placement", "backwards").unwrap();
    let report = vector_add(config, options).unwrap().run(&mut ()).unwrap();
    let blocks = &report.kernels[0].longest.timing.as_ref().unwrap().blocks;
    assert_eq!([blocks[0].sm, blocks[1].sm], [131, 130]);
}
