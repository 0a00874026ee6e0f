//! The simulator against the stored measurements.

use std::collections::BTreeMap;

use serde_json::Value;
use warpsim::job::JobDigest;
use warpsim::validation::{Suite, cases, mismatches, nearest_preset};

use crate::Folder;

/// Workloads that are quick to simulate: streaming, bank conflicts, divergence and barriers, and latencies.
const WATCHED: &str = "vector-add transpose-tiled reduce-divergent sfu-latency l2-latency dram-latency";
/// How many points worse than its published error one case may get, and how many their mean may.
const SLACK: [f64; 2] = [2.0, 0.25];

#[test]
fn accuracy_is_no_worse_than_published() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/accuracy.json");
    let published: BTreeMap<String, BTreeMap<String, f64>> =
        serde_json::from_str(&std::fs::read_to_string(path).unwrap()).unwrap();
    let advice =
        "if that is the price of a gain elsewhere, run `cargo run --release --example publish_accuracy`";
    for card in Suite::stored_cards() {
        let accuracy = Folder::new().run(&format!("validate {WATCHED} --config {card} --json")).succeeds();
        assert_eq!(accuracy.stderr, "");
        let (accuracy, mut total) = (accuracy.json(), 0.0);
        let scores = accuracy["workloads"].as_array().unwrap();
        for score in scores {
            let (name, now) = (score["name"].as_str().unwrap(), score["error_percent"].as_f64().unwrap());
            let before = published[card][name];
            assert!(
                now.abs() <= before.abs() + SLACK[0],
                "{name} on {card}: {before}% is now {now:.1}%; {advice}"
            );
            total += now.abs() - before.abs();
        }
        let worse = total / scores.len() as f64;
        assert!(worse <= SLACK[1], "the mean error on {card} has grown by {worse:.2} points; {advice}");
    }
}

#[test]
fn every_case_was_measured_as_it_stands_on_both_cards() {
    assert_eq!(Suite::stored_cards().collect::<Vec<_>>(), ["h100", "h200"]);
    for card in Suite::stored_cards() {
        let (suite, config) = (Suite::stored(card).unwrap(), warpsim::load_config(card).unwrap());
        assert_eq!(
            (nearest_preset(suite.card()).unwrap(), mismatches(&config, suite.card())),
            (card, Vec::new())
        );
        for case in cases().unwrap() {
            let plan = case.plan().unwrap();
            let digest = JobDigest::of(&plan.job, &plan.code(&config.target()).unwrap().source.text);
            let measured = suite.measurements().iter().any(|measured| measured.digest == digest);
            assert!(measured, "{} has changed; see \"Measuring again\" in book/src/validation.md", case.name);
        }
    }
}

#[test]
fn a_slowdown_is_the_ratio_of_two_listed_times() {
    let folder = Folder::new();
    let accuracy = folder.run("validate transpose-tiled --json --plot plot.svg").succeeds().json();
    let ([padded, tiled], [slowdown]) =
        (&accuracy["workloads"].as_array().unwrap()[..], &accuracy["slowdowns"].as_array().unwrap()[..])
    else {
        panic!("expected a workload, its baseline and their slowdown in {accuracy}");
    };
    assert_eq!((&tiled["effect"], &slowdown["baseline"]), (&Value::from("bank_conflicts"), &padded["name"]));
    for side in ["simulated", "measured"] {
        let time = |score: &Value| score[format!("{side}_us")].as_f64().unwrap();
        assert!((slowdown[side].as_f64().unwrap() - time(tiled) / time(padded)).abs() < 1e-9);
    }
    assert!(std::fs::read_to_string(folder.path("plot.svg")).unwrap().contains("transpose-tiled"));
}

#[test]
fn a_stored_measurement_can_be_compared_alone() {
    let folder = Folder::new();
    let text = folder.run("compare coalescing --param stride=2 --record h200").succeeds().stdout;
    assert!(
        text.contains("NVIDIA H200") && text.contains("`h200`") && text.contains("bit for bit"),
        "{text}"
    );
    folder.run("compare l2-latency --record h200 --config h100").exits(0, &["`h100` is not the NVIDIA H200"]);
    folder.run("compare vector-add --param n=77 --record h100").exits(2, &["this job was not measured"]);
    folder.run("validate --record h300").exits(2, &["`h300`", "h100"]);
    folder.run("validate divergance").exits(2, &["did you mean `divergence`?"]);
    folder.run("validate --repeats 3").exits(2, &["--gpu"]);
}

#[test]
fn a_comparison_does_not_hide_a_race() {
    Folder::new().run("compare bfs --record h100 --check races").exits(1, &["in the simulator", "race"]);
}
