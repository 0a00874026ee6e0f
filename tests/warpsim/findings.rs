//! Each kind of finding, on a kernel that has that fault and no other.

use serde_json::Value;

use crate::{Folder, kernel};

/// Enough threads to fill the classroom GPU several times.
pub(crate) const FULL: &str = "run k.ptx --config classroom --grid 32 --block 256 --arg u32[4096]";
pub(crate) const TILE: &str = ".shared .align 4 .b8 tile[4096];";

/// A body that repeats `step` 32 times. `setup` is on line 8, and `step` starts on line 10.
pub(crate) fn repeated(setup: &str, step: &str) -> String {
    format!(
        ".reg .b32 %i, %s, %v; .reg .pred %q; mov.u32 %i, 0; mov.u32 %x, %t; {setup}\nagain: .pragma \"nounroll\";\n{step}\n\
         add.u32 %i, %i, 1; setp.lt.u32 %p, %i, 32; @%p bra again;\nst.global.u32 [%out], %x;"
    )
}

/// Lanes read global words that lie `stride` apart.
pub(crate) fn global_loads(stride: u32) -> String {
    let setup = format!("and.b32 %s, %t, 31; mul.wide.u32 %a, %s, {}; add.u64 %a, %a, %out;", 4 * stride);
    repeated(&setup, "ld.volatile.global.u32 %v, [%a];\nadd.u32 %x, %x, %v;")
}

/// Lanes read shared words that lie `stride` apart.
pub(crate) fn shared_loads(stride: u32) -> String {
    let setup = format!("and.b32 %s, %t, 31; mov.u32 %v, tile; mad.lo.u32 %s, %s, {}, %v;", 4 * stride);
    repeated(&setup, "ld.volatile.shared.u32 %v, [%s];\nadd.u32 %x, %x, %v;")
}

/// Threads take one of two long paths, by this bit of their index.
pub(crate) fn branches(bit: u32) -> String {
    let path = |factor: u32| format!("mad.lo.u32 %x, %x, %x, {factor}; ").repeat(24);
    let step = format!("@%q bra other;\n{} bra joined;\nother: {}\njoined:", path(3), path(5));
    repeated(&format!("and.b32 %s, %t, {}; setp.ne.u32 %q, %s, 0;", 1 << bit), &step)
}

fn findings(body: &str, command: &str) -> Vec<Value> {
    let folder = Folder::new();
    folder.write("k.ptx", kernel(TILE, body));
    let report = folder.run(&format!("{command} --json")).succeeds().json();
    report["kernels"][0]["findings"].as_array().unwrap().clone()
}

#[track_caller]
fn assert_first(body: &str, command: &str, kind: &str, line: Option<u64>, evidence: &str) {
    let found = findings(body, command);
    let first = found.first().expect("no finding");
    assert_eq!((first["kind"].as_str(), first["line"].as_u64()), (Some(kind), line), "{found:?}");
    assert!(first["message"].as_str().unwrap().contains(evidence), "{found:?}");
}

#[test]
fn a_fault_of_one_instruction_is_found_at_its_line() {
    assert_first(&branches(0), FULL, "divergence", Some(10), "split its warp 100% of the time");
    assert_first(&global_loads(8), FULL, "coalescing", Some(10), "32.0 sectors where 4.0");
    assert_first(&shared_loads(16), FULL, "bank_conflicts", Some(10), "16.0 passes");
    let atomics = repeated("", "red.global.max.u32 [%out], %i;\nred.global.add.f32 [%out + 4], 1.0;");
    let found = findings(&atomics, FULL);
    assert!(found[0]["kind"] == "atomics" && matches!(found[0]["line"].as_u64(), Some(10 | 11)), "{found:?}");
}

#[test]
fn clean_kernels_are_not_blamed() {
    let misaligned = global_loads(1).replace("[%a]", "[%a + 4]");
    let clean =
        [branches(5), global_loads(0), global_loads(1), misaligned, shared_loads(0), shared_loads(31)];
    // The second launch leaves half of each block's last warp empty.
    for (body, command) in
        clean.iter().flat_map(|body| [(body, FULL.to_owned()), (body, FULL.replace("256", "48"))])
    {
        let found = findings(body, &command);
        assert!(found.iter().all(|finding| finding["line"].is_null()), "{body}\n{found:?}");
    }
}

#[test]
fn a_fault_of_the_launch_names_its_limit() {
    let (body, small) = (global_loads(0), "run k.ptx --arg u32[64] --block 64 --set sm_count=4");
    let one_an_sm = format!("{small} --shared-bytes 200000");
    assert_first(&body, &format!("{one_an_sm} --grid 16"), "occupancy", None, "Shared memory is the limit");
    assert_first(&body, &format!("{small} --grid 4"), "occupancy", None, "launch more threads");
    assert_first(&body, &format!("{small} --grid 1"), "tail", None, "Only 1 of 4 SMs");
    let late = "run k.ptx --arg u32[64] --block 256 --set sm_count=32 --shared-bytes 100000 --grid 65";
    assert!(findings(&body, late).iter().any(|finding| finding["kind"] == "tail"));
}

#[test]
fn spills_are_found_only_when_registers_are_short() {
    let each = |line: fn(u32) -> String| (0..40).map(line).collect::<String>();
    let setup = format!(".reg .b32 %k<41>; {}", each(|k| format!("add.u32 %k{k}, %t, {k}; ")));
    let body =
        repeated(&setup, &each(|k| format!("mad.lo.u32 %k{k}, %k{k}, %x, %i; xor.b32 %x, %x, %k{k}; ")));
    let command = FULL.replace("32", "8");
    assert_eq!(findings(&body, &format!("{command} --max-registers 24"))[0]["kind"], "spills");
    assert!(findings(&body, &command).iter().all(|finding| finding["kind"] != "spills"));
}
