//! Each kind of fault exits with 1 and names its block, thread and line, in both engines.

use serde_json::json;

use crate::{ENGINES, Folder, Outcome, kernel};

const RUN: &str = "run k.ptx --config classroom --grid 1 --block 64 --arg u32[64] --max-cycles 200000";

fn run(declarations: &str, body: &str, flags: &str) -> Outcome {
    let folder = Folder::new();
    folder.write("k.ptx", kernel(declarations, body));
    folder.run(&format!("{RUN} {flags}"))
}

#[track_caller]
fn assert_fault(declarations: &str, body: &str, kind: &str, words: &[&str]) {
    for engine in ENGINES {
        let report = run(declarations, body, &format!("{engine} --json")).exits(1, words).json();
        assert_eq!((&report["passed"], &report["fault"]["kind"]), (&json!(false), &json!(kind)));
    }
}

#[test]
fn a_store_just_past_a_buffer() {
    let body = "mad.wide.u32 %a, %t, 4, %out;\nst.global.u32 [%a+4], %t;";
    let words =
        ["just past the end of `arg0`", "block (0, 0, 0), thread (63, 0, 0)", "k.ptx:9", "[%a+4], %t;"];
    assert_fault("", body, "out_of_bounds", &words);
}

#[test]
fn a_load_before_a_buffer() {
    let body = "ld.global.u32 %x, [%out+-64];\nst.global.u32 [%out], %x;";
    assert_fault("", body, "out_of_bounds", &["64 bytes before the start of `arg0`", "k.ptx:8"]);
}

#[test]
fn shared_memory_out_of_bounds() {
    let body = "mov.u32 %x, tile; mad.lo.u32 %x, %t, 4, %x;\nst.volatile.shared.u32 [%x], %t;";
    assert_fault(
        ".shared .u32 tile[40];",
        body,
        "out_of_bounds",
        &["`tile`", "thread (40, 0, 0)", "k.ptx:9"],
    );
}

#[test]
fn local_memory_out_of_bounds() {
    let body = ".local .u32 mine[4]; mov.u64 %a, mine; mad.wide.u32 %a, %t, 4096, %a;\n\
                ld.local.u32 %x, [%a];\nst.global.u32 [%out], %x;";
    assert_fault("", body, "out_of_bounds", &["local load", "thread (1, 0, 0)", "k.ptx:9"]);
}

#[test]
fn constant_memory_out_of_bounds() {
    let body =
        "mov.u64 %a, table; mad.wide.u32 %a, %t, 4, %a;\nld.const.u32 %x, [%a];\nst.global.u32 [%out], %x;";
    let words = ["constant load", "`table`", "thread (8, 0, 0)", "k.ptx:9"];
    assert_fault(".const .u32 table[8];", body, "out_of_bounds", &words);
}

#[test]
fn a_null_pointer() {
    assert_fault("", "ld.global.u64 %a, [%out];\nst.global.u32 [%a+8], %t;", "null", &["null", "k.ptx:9"]);
}

#[test]
fn a_misaligned_access() {
    assert_fault("", "st.global.u32 [%out+2], %t;", "misaligned", &["2 bytes into `arg0`", "k.ptx:8"]);
}

#[test]
fn endless_recursion() {
    let dive = ".func dive() { .local .u32 mine; st.volatile.local.u32 [mine], 1; call dive; ret; }";
    assert_fault(dive, "call dive;", "stack_overflow", &["stack overflow", "k.ptx:4"]);
}

#[test]
fn a_trap() {
    assert_fault("", "setp.eq.u32 %p, %t, 37;\n@%p trap;", "trap", &["thread (37, 0, 0)", "k.ptx:9"]);
}

#[test]
fn a_failed_assertion() {
    let declarations = ".extern .func __assertfail(.param .b64 a, .param .b64 b, .param .b32 c, .param .b64 d, \
                        .param .b64 e); .global .b8 text[3] = {111, 107, 0};";
    let body = "cvta.global.u64 %a, text; mov.u64 %b, 1; mov.u32 %x, 12; setp.eq.u32 %p, %t, 5;\n\
                @%p call __assertfail, (%a, %a, %x, %a, %b);";
    assert_fault(declarations, body, "assertion", &["assertion `ok` failed", "thread (5, 0, 0)", "k.ptx:9"]);
}

#[test]
fn a_deadlock_says_who_waits_where() {
    let body = "setp.lt.u32 %p, %t, 32;\n@%p bar.sync 1, 64;\n@!%p bar.sync 2, 64;";
    for engine in ENGINES {
        insta::allow_duplicates! {
            insta::assert_snapshot!(run("", body, engine).exits(1, &[]).stderr);
        }
    }
}

#[test]
fn a_loop_that_outlasts_the_cycle_limit() {
    let body = "again: atom.global.add.u32 %x, [%out], 1; setp.lt.u32 %p, %x, 1000000000; @%p bra again;";
    assert_fault("", body, "cycle_limit", &["limit of 200000", "k.ptx:8"]);
}

#[test]
fn a_fault_in_a_workload_names_the_buffer_and_quotes_the_cuda_line() {
    let folder = Folder::new();
    folder.run("workloads coalescing --out .").succeeds();
    let text = std::fs::read_to_string(folder.path("coalescing.ron")).unwrap();
    folder.write("coalescing.ron", text.replace("u32[n * stride + offset]", "u32[n]"));
    let words =
        ["past the end of `in`", "coalescing.cu:5", "out[i] = in[i * stride + offset];", "coalescing.ptx:"];
    folder.run("run coalescing.ron --param n=64").exits(1, &words);
}
