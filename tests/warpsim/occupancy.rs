//! `warpsim occupancy`.

use serde_json::Value;

use crate::{Folder, kernel};

fn calculate(flags: &str) -> Value {
    Folder::new().run(&format!("occupancy {flags} --json")).succeeds().json()["kernels"][0].take()
}

#[test]
fn plain_numbers_give_the_limiter_and_the_steps() {
    let text =
        Folder::new().run("occupancy --block 256 --registers 72 --shared-bytes 16384").succeeds().stdout;
    assert!(include_str!("../../book/src/occupancy.md").contains(&text), "the book should show:\n{text}");
}

#[test]
fn the_next_step_cuts_every_limiter_and_no_more_than_it_must() {
    // 65,536 registers hold four such blocks at 64 a thread and five at 48; 228 KiB hold five of 45,568 + 1,024.
    let step = calculate("--block 256 --registers 64 --shared-bytes 50000")["next_step"].take();
    let figures =
        ["blocks_per_sm", "registers_per_thread", "shared_bytes_per_block"].map(|name| step[name].clone());
    assert_eq!(figures, [5, 48, 45_568]);
}

#[test]
fn small_blocks_need_a_larger_size_and_a_full_sm_needs_nothing() {
    let small = calculate("--block 32 --registers 16");
    assert_eq!((&small["occupancy_limiter"], &small["next_step"]), (&"blocks".into(), &Value::Null));
    assert_eq!(small["best_block"]["threads_per_block"], 64);
    let full = calculate("--block 16,16 --registers 32");
    assert!(full["occupancy"] == 1.0 && full["next_step"].is_null() && full["best_block"].is_null());
}

#[test]
fn a_block_that_does_not_fit_is_an_answer_and_one_that_cannot_exist_is_refused() {
    let large = calculate("--block 1024 --registers 4294967295 --shared-bytes 4294967295");
    assert!(large["blocks_per_sm"] == 0 && large["next_step"]["registers_per_thread"] == 64);
    Folder::new().run("occupancy --block 2048 --registers 32").exits(2, &["the limit is 1024"]);
    Folder::new().run("occupancy --registers 32").exits(2, &["--block"]);
}

#[test]
fn kernels_and_workloads_agree_with_their_runs() {
    let folder = Folder::new();
    folder.write(
        "k.ptx",
        kernel(".shared .align 4 .b8 tile[9000];", "st.volatile.shared.u32 [tile], %t;\nbar.sync 0;"),
    );
    for job in [
        "k.ptx --grid 1 --block 96 --shared-bytes 20000 --arg u32[1]",
        "vector-add --param n=9 --param block=32",
    ] {
        let [calculated, run] = ["occupancy", "run --functional"].map(|command| {
            folder.run(&format!("{command} {job} --json")).succeeds().json()["kernels"].take()
        });
        assert_eq!(calculated.as_array().unwrap().len(), 1);
        for name in ["source_name", "blocks_per_sm", "occupancy_limiter", "shared_bytes_per_block"] {
            assert_eq!(calculated[0][name], run[0][name], "{name} of {job}");
        }
    }
}
