//! Every preset against its card's published peaks.

use warpsim::sweep::{Choice, Figures, Point, Sweep};
use warpsim::{load_config, presets};

use crate::Folder;

/// A card's FP32 lanes, clock in MHz and bandwidth in GB/s, as published rather than as its preset has them.
const PUBLISHED: [(&str, f64, f64, f64); 10] = [
    ("g80", 128.0, 1350.0, 86.4),
    ("gtx580", 512.0, 1544.0, 192.4),
    ("gtx1060", 1280.0, 1708.0, 192.2),
    ("v100", 5120.0, 1530.0, 900.0),
    ("a100", 6912.0, 1410.0, 1555.0),
    ("rtx3060ti", 4864.0, 1665.0, 448.0),
    ("rtx4090", 16384.0, 2520.0, 1008.0),
    ("h100", 16896.0, 1980.0, 3352.0),
    ("h200", 16896.0, 1980.0, 4800.0),
    ("b200", 18944.0, 1980.0, 7700.0),
];

/// Runs three blocks of a microbenchmark for each SM of each card. `share` is given the blocks, the microseconds
/// after the launch, and the card's peaks in operations and bytes a microsecond.
fn assert_near_peak(workload: &str, iterations: u32, share: impl Fn(f64, f64, [f64; 2]) -> f64) {
    let blocks = |preset| 3 * load_config(preset).unwrap().sm_count;
    let outcomes = Sweep::default().run(PUBLISHED.len(), |index| {
        let preset = PUBLISHED[index].0;
        Point::workload(
            workload,
            preset,
            &[Choice::new("blocks", blocks(preset)), Choice::new("iterations", iterations)],
        )
    });
    for ((preset, lanes, mhz, bandwidth), outcome) in PUBLISHED.into_iter().zip(outcomes) {
        let figures: Figures = outcome.unwrap();
        let microseconds = figures["time_us"] * (1.0 - figures["launch_cycles"] / figures["cycles"]);
        let share = share(blocks(preset).into(), microseconds, [lanes * 2.0 * mhz, bandwidth * 1e3]);
        assert!((0.7..=1.0).contains(&share), "{workload} reaches {share:.2} of {preset}'s peak");
    }
}

#[test]
fn arithmetic_reaches_most_of_each_cards_peak() {
    assert_near_peak("fp32-peak", 12, |blocks, time, [peak, _]| {
        blocks * 256.0 * 12.0 * 128.0 * 2.0 / time / peak
    });
}

#[test]
fn reading_reaches_most_of_each_cards_bandwidth() {
    assert_near_peak("dram-bandwidth", 6, |blocks, time, [_, peak]| blocks * 6.0 * 16384.0 / time / peak);
}

#[test]
fn every_preset_adds_vectors_and_says_if_it_was_never_checked() {
    for preset in presets() {
        let report =
            Folder::new().run(&format!("run vector-add --param n=10000 --config {preset}")).succeeds().stdout;
        assert!(report.contains("Check passed"), "{report}");
        assert_eq!(report.contains("not been checked"), !["h100", "h200"].contains(&preset), "{report}");
    }
}

#[test]
fn only_cards_before_volta_have_a_reconvergence_stack() {
    for preset in presets() {
        let config = load_config(preset).unwrap();
        assert_eq!(config.sm.branch.independent_threads, config.compute_capability >= 70, "{preset}");
    }
}

#[test]
fn a_changed_copy_of_a_preset_is_not_validated() {
    let is_validated =
        |flags| Folder::new().run(&format!("config h100 {flags}")).stdout.contains("validated: true");
    assert_eq!(["", "--set name=mine", "--set sm_count=8"].map(is_validated), [true, true, false]);
}

#[test]
fn nor_is_one_that_is_changed_in_an_editor() {
    let folder = Folder::new();
    let copy = folder.run("config h100").stdout;
    let is_validated = |text: String| {
        folder.write("copy.ron", text);
        folder.run("config copy.ron").succeeds().stdout.contains("validated: true")
    };
    assert_eq!([copy.replace("sm_count: 132", "sm_count: 66"), copy].map(is_validated), [false, true]);
}
