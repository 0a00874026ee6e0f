//! The programs in `examples`, which extend warpsim through its public library.

use std::process::Command;

use crate::{Folder, Outcome};

const THRASHING: &str = "spmv-scalar --param rows=2000 --config classroom";

fn example(name: &str, words: &str) -> Outcome {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["run", "--quiet", "--example", name, "--"]).args(words.split_whitespace());
    Outcome::of(cargo.current_dir(env!("CARGO_MANIFEST_DIR")))
}

fn numbers(line: &str) -> Vec<f64> {
    line.split([' ', ',']).filter_map(|word| word.parse().ok()).collect()
}

#[test]
fn a_kernel_takes_longer_on_fewer_sms() {
    let rows: Vec<_> = example("simulate", "").succeeds().stdout.lines().map(numbers).collect();
    assert!(rows[0][1] < rows[1][1] && rows[0][2] >= 800_000.0, "{rows:?}");
}

#[test]
fn a_probe_sees_that_tiles_ask_for_the_same_lines_less_often() {
    let rows: Vec<_> = example("probe", "").succeeds().stdout.lines().map(numbers).collect();
    assert_eq!([rows[0][1], rows[1][1]], [3.0 * 64.0 * 64.0 * 4.0 / 128.0; 2]);
    assert!(rows[0][0] > 8.0 * rows[1][0], "{rows:?}");
}

#[test]
fn a_registered_scheduler_is_swept_by_its_own_setting_and_counter() {
    let folder = Folder::new();
    let flags =
        "--set sm.scheduler=ccws --vary policy.ccws.throttle=0,8 --metric policy.ccws.victim_hits.sum";
    let csv = folder.path("out.csv");
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["run", "--quiet", "--example", "policies", "--", "sweep", "--no-store", "--csv"]).arg(&csv);
    cargo.args(format!("{THRASHING} {flags}").split(' ')).current_dir(env!("CARGO_MANIFEST_DIR"));
    Outcome::of(&mut cargo).succeeds();
    let mut table = csv::Reader::from_path(csv).unwrap();
    let rows: Vec<std::collections::BTreeMap<String, String>> =
        table.deserialize().map(Result::unwrap).collect();
    let figure = |row: usize, name: &str| rows[row][name].parse::<f64>().unwrap();
    assert!(
        figure(1, "policy.ccws.victim_hits.sum") < 0.5 * figure(0, "policy.ccws.victim_hits.sum"),
        "{rows:?}"
    );
    assert!(figure(1, "cycles") < figure(0, "cycles"), "{rows:?}");

    // With no throttling it is greedy-then-oldest.
    let plain = folder
        .run(&format!("run {THRASHING} --set sm.scheduler=greedy_then_oldest --json"))
        .succeeds()
        .json();
    assert_eq!(plain["cycles"].as_f64(), Some(figure(0, "cycles")));
}

#[test]
fn a_registered_cache_policy_reports_its_settings_and_counters() {
    let run = |flags: &str| {
        example("policies", &format!("run vector-add --param n=65536 --config classroom {flags}"))
    };
    let json = run("--set sm.l1.policy=bypass --set policy.bypass.patience=0 --set sm_count=1 --json")
        .succeeds()
        .json();
    assert_eq!(json["config"]["policy"]["bypass.sampling"], 32.0);
    // Of two buffers' lines, all but one in 32.
    assert_eq!(json["kernels"][0]["metrics"]["policy.bypass.lines.sum"], 2.0 * 2048.0 * 31.0 / 32.0);
    assert!(run("--set sm.l1.policy=bypass").succeeds().stdout.contains("Policy         bypass.lines: "));

    run("--set policy.bypass.sampling=0").exits(2, &["`policy.bypass.sampling` must be from 1 to"]);
    run("--set policy.bypass.patients=1")
        .exits(2, &["no setting `policy.bypass.patients`", "bypass.patience"]);
    Folder::new()
        .run("run vector-add --set policy.bypass.patience=1")
        .exits(2, &["the program that registers"]);
}

#[test]
fn completions_know_the_commands_and_flags() {
    let script = Folder::new().run("completions bash").succeeds().stdout;
    assert!(["sweep", "--assembler", "builtin ptxas"].iter().all(|word| script.contains(word)));
}
