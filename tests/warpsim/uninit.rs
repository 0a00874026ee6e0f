//! `--check uninit`.

use crate::races::assert_verdicts;
use crate::{ENGINES, Folder, Outcome, kernel};

const LAUNCH: &str = "--grid 2 --block 64 --arg i32[64] --arg i32[1024]:uninit --check uninit";

#[test]
fn what_is_used_is_found_and_what_is_only_read_is_not() {
    assert_verdicts("unset.ptx", LAUNCH);
}

#[test]
#[ignore = "needs nvcc"]
fn the_cards_own_code_gets_the_same_verdicts_needs_nvcc() {
    assert_verdicts("unset.ptx", &format!("{LAUNCH} --assembler ptxas"));
    unset_registers("--assembler ptxas");
}

fn run(body: &str, flags: &str) -> Outcome {
    let folder = Folder::new();
    folder.write("k.ptx", kernel("", &format!("mad.wide.u32 %a, %t, 4, %out;\n{body}")));
    folder.run(&format!("run k.ptx --grid 1 --block 64 --check uninit {flags}"))
}

fn unset_registers(flags: &str) {
    let run = |body: &str| run(body, &format!("--arg u32[64] {flags}"));
    run("add.u32 %t, %x, %t;\nst.global.u32 [%a], %t;").exits(1, &["register %x", "k.ptx:9", "k.ptx:10"]);
    let some = "setp.lt.u32 %p, %t, 40;\n@%p mov.u32 %x, 7;\n";
    run(&format!("{some}st.global.u32 [%a], %x;"))
        .exits(1, &["register %x", "thread (40, 0, 0)", "k.ptx:11"]);
    run(&format!("{some}@%p st.global.u32 [%a], %x;")).succeeds();
    run(&format!("{some}selp.u32 %x, %x, 0, %p;\nst.global.u32 [%a], %x;")).succeeds();
    run("@%p bra over;\nst.global.u32 [%a], %t;\nover:")
        .exits(1, &["register %p", "decides a branch", "k.ptx:9"]);
    run("st.global.u32 [%b], %t;").exits(1, &["register %b", "makes an address"]);
}

#[test]
fn a_register_is_unset_in_just_the_lanes_that_did_not_set_it() {
    ENGINES.into_iter().for_each(unset_registers);
}

#[test]
fn a_zeroed_buffer_counts_as_written() {
    let body = "ld.global.u32 %x, [%a];\nadd.u32 %x, %x, 1;\nst.global.u32 [%a], %x;";
    run(body, "--arg u32[64]").succeeds();
    insta::assert_snapshot!(run(body, "--arg u32[64]:uninit --functional").exits(1, &[]).stderr);
}

#[test]
#[ignore = "needs a release build"]
fn a_spill_keeps_what_is_known_of_a_value_needs_release() {
    let flags = "run spilling-ode --param n=256 --functional --check all --max-registers 24";
    assert_eq!(Folder::new().run(flags).succeeds().stderr, "");
}

#[test]
fn machine_code_starts_with_every_register_unset() {
    let folder = Folder::new();
    folder.write(
        "k.asm",
        ".machine 1\n.kernel k(.u64 out) {\nmov.b64 r2:3, out;\nst.global.b32 [r2:3], r5;\nexit;\n}",
    );
    folder
        .run("run k.asm --grid 1 --block 1 --arg u32[1] --check uninit")
        .exits(1, &["register r5", "k.asm:4"]);
}
