//! `warpsim explain`: each prediction against the kernel or the GPU that really lacks the cost.

use serde_json::Value;

use crate::{Folder, RUN_SCALE, kernel};

/// A kernel whose threads each make eight accesses, `stride` bytes from their neighbours'.
fn strided(space: &str, stride: u32) -> String {
    let base = if space == "shared" { "mov.u64 %out, tile;" } else { "" };
    let access = |step: u32| format!("st.volatile.{space}.u32 [%a + {}], %t;\n", step * 256 * stride);
    let accesses: String = (0..8).map(|step| access(if space == "shared" { 0 } else { step })).collect();
    kernel(
        ".shared .align 4 .b8 tile[8192];",
        &format!("{base} mad.wide.u32 %a, %t, {stride}, %out;\n{accesses}"),
    )
}

fn json(command: &str, source: &str, flags: &str) -> Value {
    let folder = Folder::new();
    folder.write("k.ptx", source);
    folder
        .run(&format!("{command} k.ptx --config classroom --arg u32[16384] {flags} --json"))
        .succeeds()
        .json()
}

fn without(kind: &str, json: &Value) -> Option<f64> {
    json["what_if"].as_array().unwrap().iter().find(|entry| entry["kind"] == kind)?["cycles"].as_f64()
}

#[track_caller]
fn assert_predicts(kind: &str, slow: &Value, cured: &Value) {
    let (predicted, actual) = (without(kind, slow).unwrap(), cured["cycles"].as_f64().unwrap());
    assert!((predicted / actual - 1.0).abs() < 0.1, "predicted {predicted}, but the cure takes {actual}");
    assert!(slow["cycles"].as_f64().unwrap() > 1.3 * actual, "{} against {actual}", slow["cycles"]);
    assert_eq!(without(kind, cured), None);
}

#[test]
fn removing_conflicts_or_scatter_predicts_the_kernel_without_them() {
    for (kind, space) in [("bank_conflicts", "shared"), ("coalescing", "global")] {
        let [slow, cured] =
            [32, 4].map(|stride| json("explain", &strided(space, stride), "--grid 16 --block 256"));
        assert_predicts(kind, &slow, &cured);
        assert_eq!(slow["what_if"][0]["kind"], kind);
        assert_eq!(without(kind, &slow["kernels"][0]), without(kind, &slow));
    }
}

#[test]
fn removing_the_limiter_predicts_the_launch_without_it() {
    let source = kernel("", "ld.global.u32 %x, [%out];\nst.global.u32 [%out + 4], %x;");
    let [slow, cured] = [40_000, 0]
        .map(|bytes| json("explain", &source, &format!("--grid 128 --block 256 --shared-bytes {bytes}")));
    assert_predicts("occupancy", &slow, &cured);
}

#[test]
fn the_overrides_repeat_each_answer() {
    let source =
        kernel("", "mad.wide.u32 %a, %t, 4, %out;\nld.global.u32 %x, [%a];\nred.global.add.u32 [%out], %x;");
    let explained = json("explain", &source, "--grid 8 --block 256");
    let answers = explained["what_if"].as_array().unwrap();
    let mut kinds: Vec<_> = answers.iter().map(|answer| answer["kind"].as_str().unwrap()).collect();
    kinds.sort_unstable();
    assert_eq!(kinds, ["atomics", "dram_bandwidth", "memory_latency"]);
    for answer in answers {
        let overrides = answer["overrides"].as_array().unwrap().iter().map(|text| text.as_str().unwrap());
        let flags: String = overrides.flat_map(|text| [" --set ", text]).collect();
        assert_eq!(json("run", &source, &format!("--grid 8 --block 256{flags}"))["cycles"], answer["cycles"]);
    }
}

#[test]
fn the_text_follows_the_report_and_names_what_is_absent() {
    let (folder, line) = (Folder::new(), RUN_SCALE.replacen("run", "explain", 1));
    let text = folder.run(&line).succeeds().stdout;
    let table = text.strip_prefix(&folder.run(RUN_SCALE).stdout).unwrap();
    assert!(table.contains("\n  the launch cost") && table.contains("Absent: bank conflicts, uncoalesced"));
    folder.run(&format!("{line} --functional")).exits(2, &["compares times"]);
}

#[test]
fn a_fault_is_reported_and_not_explained() {
    let folder = Folder::new();
    folder.write("k.ptx", kernel("", "trap;"));
    let json =
        folder.run("explain k.ptx --grid 1 --block 1 --arg u32[1] --json").exits(1, &["k.ptx:8"]).json();
    assert_eq!((&json["fault"]["kind"], &json["what_if"]), (&"trap".into(), &Value::Array(Vec::new())));
}
