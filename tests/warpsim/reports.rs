//! What the reports say. Snapshots use the classroom GPU, whose numbers do not follow a real card's.

use serde_json::{Value, json};

use crate::{Folder, RUN_SCALE};

fn stdout(line: &str) -> String {
    Folder::new().run(line).succeeds().stdout
}

fn kernel_report(line: &str) -> Value {
    Folder::new().run(&format!("run {line} --json")).succeeds().json()["kernels"][0].take()
}

#[test]
fn timed() {
    insta::assert_snapshot!(stdout("run coalescing --config classroom --param n=4096"));
}

#[test]
fn functional() {
    insta::assert_snapshot!(stdout(&format!("{RUN_SCALE} --functional")));
}

#[test]
fn machine_code() {
    insta::assert_snapshot!(stdout("asm vector-add"));
}

#[test]
fn json_counts_what_the_kernel_did() {
    let kernel = kernel_report("coalescing --config classroom --param n=1024 --param stride=2");
    let metric = |name: &str| kernel["metrics"][name].as_f64().unwrap();
    assert_eq!(metric("l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum"), 32.0);
    assert_eq!(metric("l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum"), 256.0);
    assert_eq!(metric("dram__bytes_read.sum"), 8192.0);
    let cycles = kernel["cycles"].as_u64().unwrap();
    assert_eq!(
        (metric("gpc__cycles_elapsed.max"), &kernel["time_us"]),
        (cycles as f64, &json!(cycles as f64 / 1e3))
    );

    let blocks = kernel["blocks"].as_array().unwrap();
    assert_eq!(blocks.iter().map(|block| &block["sm"]).collect::<Vec<_>>(), [0, 1, 0, 1]);
    assert!(blocks.iter().all(|block| block["start"].as_u64() < block["end"].as_u64()));
    let by_line =
        kernel["lines"].as_array().unwrap().iter().map(|line| line["warp_instructions"].as_u64().unwrap());
    assert_eq!(kernel["warp_instructions"], by_line.sum::<u64>());
}

#[test]
fn the_book_explains_every_field_and_counter() {
    let book = [include_str!("../../book/src/json.md"), include_str!("../../book/src/counters.md")].concat();
    let report = Folder::new().run(&format!("{RUN_SCALE} --json")).succeeds().json();
    let kernel = &report["kernels"][0];
    for object in [&report, kernel, &kernel["metrics"], &kernel["lines"][0], &kernel["blocks"][0]] {
        for name in object.as_object().unwrap().keys() {
            let stall = name.strip_prefix("smsp__average_warps_issue_stalled_");
            let name = stall.and_then(|rest| rest.strip_suffix("_per_issue_active.ratio")).unwrap_or(name);
            assert!(book.contains(&format!("`{name}`")), "the book lacks {name}");
        }
    }
}

#[test]
fn what_is_not_simulated_is_absent() {
    let kernel = kernel_report("vector-add --param n=64 --functional");
    assert!(kernel.get("cycles").is_none() && kernel["metrics"].get("dram__bytes_read.sum").is_none());
}

#[test]
fn each_experiment_is_blamed_on_its_effect_and_its_baseline_is_not() {
    for (workload, baseline, kind, line) in [
        ("divergence --param iterations=40", "ways=1", "divergence", Some("switch")),
        ("coalescing --param n=262144", "stride=1", "coalescing", Some("in[i * stride + offset]")),
        ("bank-conflicts --param iterations=8", "stride=33", "bank_conflicts", Some("mine[32 * k]")),
        ("occupancy --param shared_kib=200", "shared_kib=12", "occupancy", None),
    ] {
        let first = &kernel_report(workload)["findings"][0];
        assert_eq!(first["kind"], kind, "{workload}");
        assert!(line.is_none_or(|line| first["source"]["text"].as_str().unwrap().contains(line)), "{first}");
        let clean = kernel_report(&format!("{workload} --param {baseline}"));
        assert!(
            clean["findings"].as_array().unwrap().iter().all(|finding| finding["kind"] != kind),
            "{baseline}"
        );
    }
}

#[test]
fn three_equal_blocks_on_two_sms_leave_a_tail() {
    let tail = |blocks| {
        let kernel = kernel_report(&format!(
            "bank-conflicts --config classroom --param stride=1 --param blocks={blocks}"
        ));
        kernel["findings"].as_array().unwrap().iter().any(|finding| finding["kind"] == "tail")
    };
    assert!(tail(3) && !tail(4));
}

#[test]
fn the_bound_is_the_launch_a_resource_or_latency() {
    assert_eq!(kernel_report("vector-add --param n=32")["bound"], "launch");
    assert_eq!(kernel_report("coalescing")["bound"], "dram");
    assert_eq!(kernel_report("bank-conflicts --param iterations=8")["bound"], "data_banks");
    assert_eq!(kernel_report("occupancy")["bound"], "latency");
}
