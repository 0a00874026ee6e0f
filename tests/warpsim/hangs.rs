//! Hangs, which need no cycle limit, and Ctrl-C.

use crate::races::specimens;
use crate::{ENGINES, Folder, kernel};

const RUN: &str = "run spinning.ptx --grid 3 --block 64 --arg i32[8] --arg i32[128] --set sm_count=2";

fn assert_verdicts(flags: &str) {
    let (folder, names) = specimens("spinning");
    for (name, engine) in names.iter().flat_map(|name| ENGINES.map(|engine| (name, engine))) {
        // The limit only keeps a failure from hanging the test.
        let outcome =
            folder.run(&format!("{RUN} --kernel {name} --json --max-cycles 30000000 {engine} {flags}"));
        let expected = name.starts_with("hang").then_some("hang");
        assert_eq!(outcome.json()["fault"]["kind"].as_str(), expected, "{name} {engine}: {}", outcome.stderr);
    }
}

#[test]
fn what_never_ends_is_found_and_what_is_slow_is_left_alone() {
    assert_verdicts("");
}

#[test]
#[ignore = "needs nvcc"]
fn the_cards_own_code_gets_the_same_verdicts_needs_nvcc() {
    assert_verdicts("--assembler ptxas");
}

#[test]
fn a_hang_says_who_waits_where_whatever_the_engine_threads_and_window() {
    let (folder, _) = specimens("spinning");
    for flags in ["--threads 1", "--threads 3", "--window 5", "--functional"] {
        let outcome = folder.run(&format!("{RUN} --kernel hang_while_the_block_waits {flags}"));
        insta::allow_duplicates! {
            insta::assert_snapshot!(outcome.exits(1, &[]).stderr);
        }
    }
}

#[test]
fn blocks_that_wait_for_one_that_cannot_start() {
    let (folder, _) = specimens("spinning");
    for engine in ENGINES {
        let flags = format!(
            "--kernel hang_on_a_count_that_falls_short --config classroom --grid 300 --block 256 {engine}"
        );
        folder
            .run(&format!("run spinning.ptx --arg i32[8] --arg i32[8] {flags}"))
            .exits(1, &["hang", "`arg0`"]);
    }
}

#[test]
fn a_loop_with_no_way_out() {
    let folder = Folder::new();
    folder.write(
        "k.ptx",
        kernel("", "mov.u32 %x, 0;\nagain: add.u32 %x, %x, 1;\nst.global.u32 [%out], %x;\nbra again;"),
    );
    for engine in ENGINES {
        folder
            .run(&format!("run k.ptx --grid 2 --block 1024 --arg u32[1] --max-cycles 1000000 {engine}"))
            .exits(1, &["endless loop", "k.ptx:"]);
    }
}

#[test]
#[cfg(unix)]
fn ctrl_c_gives_the_report_so_far_and_where_the_warps_are() {
    use std::io::{BufRead, BufReader, Read};
    use std::process::{Command, Stdio};

    let folder = Folder::new();
    let declarations =
        ".extern .func (.param .b32 r) vprintf(.param .b64 a, .param .b64 b); .global .b8 text[2] = {10, 0};";
    let body = "cvta.global.u64 %a, text; mov.u64 %b, 0; call (%x), vprintf, (%a, %b);\n\
                again: add.u64 %b, %b, 1; setp.lt.u64 %p, %b, 0x7fffffffffffff; @%p bra again;\nst.global.u64 [%out], %b;";
    folder.write("k.ptx", kernel(declarations, body));
    for engine in ENGINES {
        let line = format!("run k.ptx --grid 1 --block 1 --arg u64[1] --json --save out {engine}");
        let mut child = folder
            .command(line.split_whitespace())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        // The kernel's line says that it is running.
        let (mut stderr, mut message) = (BufReader::new(child.stderr.take().unwrap()), String::new());
        stderr.read_line(&mut message).unwrap();
        assert!(
            Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap().success()
        );
        let output = child.wait_with_output().unwrap();
        stderr.read_to_string(&mut message).unwrap();
        let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(
            (output.status.code(), report["fault"]["kind"].as_str()),
            (Some(130), Some("interrupted"))
        );
        assert!(
            report["kernels"][0]["warp_instructions"].as_u64() > Some(0)
                && !folder.path("out/arg0.npy").exists()
        );
        assert!(message.contains("block (0, 0, 0), warp 0, lanes 0x00000001: running"), "{message}");
    }
}
