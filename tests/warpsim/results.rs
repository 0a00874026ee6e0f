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

#[test]
fn no_output_replaces_a_source_or_a_changed_config() {
    let folder = Folder::new();
    for line in [format!("{RUN_SCALE} --html scale.ptx"), "asm scale.ptx --out scale.ptx".to_owned()] {
        folder.run(&line).exits(2, &["scale.ptx exists", "never replaces"]);
    }
    assert_eq!(fs::read_to_string(folder.path("scale.ptx")).unwrap(), crate::SCALE);
    for (flags, code) in [("", 0), ("", 0), ("--set sm_count=8", 2)] {
        folder.run(&format!("config h100 --out config.ron {flags}")).exits(code, &[]);
    }
}

#[test]
fn a_source_that_is_newer_than_its_ptx_gets_a_warning() {
    let folder = Folder::new();
    folder.run("workloads vector-add --out mine").succeeds();
    let run = || folder.run("run mine/vector-add.ron --param n=32").succeeds().stderr;
    let changed_at = |name: &str, seconds| {
        let file = fs::File::options().write(true).open(folder.path("mine/kernels").join(name)).unwrap();
        file.set_modified(std::time::UNIX_EPOCH + std::time::Duration::from_secs(seconds)).unwrap();
    };
    changed_at("vector_add.ptx", 1000);
    changed_at("vector_add.cu", 1001);
    assert_eq!(run(), "");
    changed_at("vector_add.cu", 1060);
    assert!(run().contains("vector_add.cu is newer than"));
}

#[test]
fn bf16_is_rounded_to_nearest_and_saved_as_its_bits() {
    let folder = Folder::new();
    folder.write("k.ptx", crate::kernel("", ""));
    let run = |flags| folder.run(&format!("run k.ptx --grid 1 --block 1 --functional {flags}"));
    run("--arg bf16[3]:values(1,-2.5,3.1415) --save out").succeeds();
    let saved = fs::read(folder.path("out/arg0.npy")).unwrap();
    assert!(
        saved.ends_with(&[0x80, 0x3f, 0x20, 0xc0, 0x49, 0x40])
            && String::from_utf8_lossy(&saved).contains("<u2")
    );
    run("--arg bf16[3]:values(1,-2.5,3.14) --expect 0=out/arg0.npy").succeeds();
    run("--arg bf16[3]:values(1,-2.5,3.2) --expect 0=out/arg0.npy").exits(1, &["3.140625", "3.203125"]);
}

#[test]
fn a_shape_may_be_written_as_reports_write_it() {
    let block = |shape| {
        let line = RUN_SCALE.replace("--block 32", &format!("--json --block {shape}"));
        Folder::new().run(&line).succeeds().json()["kernels"][0]["block"].to_string()
    };
    assert_eq!(["16x2", "16,2", "0x20"].map(block), ["[16,2,1]", "[16,2,1]", "[32,1,1]"]);
}

#[test]
fn a_flag_for_another_purpose_gets_the_right_one() {
    let folder = Folder::new();
    folder.write("whole.cu", "");
    folder.run("run vector-add --set n=100").exits(2, &["write --param n=100"]);
    folder.run("run whole.cu").exits(2, &["`warpsim exec`"]);
    folder.run("sweep vector-add --plot p.png").exits(2, &["plots are SVG"]);
}
