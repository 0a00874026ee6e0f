//! Saving, checking and printing what kernels compute.

use std::fs;

use serde_json::json;

use crate::{ENGINES, Folder, RUN_SCALE, kernel};

#[test]
fn saved_buffers_hold_the_results_and_can_be_read_back() {
    for engine in ENGINES {
        let folder = Folder::new();
        folder.run(&format!("{RUN_SCALE} {engine} --save out")).succeeds();
        let doubled: Vec<u8> = (0..64u8).flat_map(|i| (2.0 * f32::from(i)).to_le_bytes()).collect();
        assert_eq!(fs::read(folder.path("out/arg1.npy")).unwrap()[128..], doubled);
        let halve = RUN_SCALE.replace("f32[64]:range", "@out/arg1.npy").replace("f32:2", "f32:0.5");
        assert!(
            folder
                .run(&format!("{halve} --expect 1=out/arg0.npy"))
                .succeeds()
                .stdout
                .contains("Check passed")
        );
    }
}

#[test]
fn a_failed_check_is_reported_and_leaves_earlier_outputs_alone() {
    let folder = Folder::new();
    folder.run(&format!("{RUN_SCALE} --save out")).succeeds();
    let earlier = fs::read(folder.path("out/arg1.npy")).unwrap();
    let nearly = format!("{} --save out --expect 1=out/arg1.npy", RUN_SCALE.replace("f32:2", "f32:2.125"));

    let report = folder.run(&format!("{nearly} --json")).exits(1, &["63 of 64 elements"]).json();
    assert_eq!(report["checks"][0]["first_wrong"][0], json!({"index": 1, "expected": 2.0, "actual": 2.125}));
    assert_eq!(fs::read(folder.path("out/arg1.npy")).unwrap(), earlier);
    assert_eq!(fs::read_dir(folder.path("out")).unwrap().count(), 2);
    folder.run(&format!("{nearly} --tolerance 0.05")).succeeds();
}

#[test]
fn sizes_and_arguments_may_use_parameters() {
    let line = "run scale.ptx --param n=100 --grid ceil_div(n,32) --block 32 \
                --arg f32[n] --arg f32[n] --arg f32:1/n --arg u32:n --json";
    assert_eq!(Folder::new().run(line).succeeds().json()["kernels"][0]["grid"], json!([4, 1, 1]));
}

#[test]
fn printed_machine_code_runs_in_the_same_cycles() {
    let folder = Folder::new();
    folder.run("asm scale.ptx --out scale.asm").succeeds();
    folder.run(&format!("{RUN_SCALE} --save out")).succeeds();
    let cycles = |line: &str| {
        folder.run(&format!("{line} --expect 1=out/arg1.npy --json")).succeeds().json()["cycles"]
            .as_u64()
            .unwrap()
    };
    assert_eq!(cycles(&RUN_SCALE.replace(".ptx", ".asm")), cycles(RUN_SCALE));
}

#[test]
fn printf_keeps_out_of_the_json_and_has_a_limit() {
    let folder = Folder::new();
    let declarations = ".extern .func (.param .b32 r) vprintf(.param .b64 a, .param .b64 b); \
                        .global .b8 text[4] = {104, 105, 10, 0};";
    folder.write("k.ptx", kernel(declarations, "cvta.global.u64 %a, text; call (%x), vprintf, (%a, %out);"));
    let run = |flags| folder.run(&format!("run k.ptx --arg u32[1] {flags}"));
    assert!(run("--grid 1 --block 2").succeeds().stdout.starts_with("hi\nhi\n\nk on h100"));
    assert_eq!(run("--grid 1 --block 2 --json").succeeds().json()["output"], "hi\nhi\n");
    let flood = run("--grid 101 --block 1000 --functional").exits(0, &["1,000 calls of printf"]);
    assert_eq!(flood.stdout.lines().filter(|line| *line == "hi").count(), 100_000);
}
