//! `--check races` on copies, `wgmma`, mbarriers and clusters.

use serde_json::Value;

use crate::races::{assert_verdicts, specimens};
use crate::{ENGINES, Folder};

const LAUNCH: &str = "--grid 4 --block 64 --arg i32[1024] --check races";

#[test]
fn each_way_to_wait_passes_and_each_omission_is_found() {
    assert_verdicts("asynchrony.ptx", LAUNCH);
}

#[test]
#[ignore = "needs nvcc"]
fn the_cards_own_code_gets_the_same_verdicts_needs_nvcc() {
    assert_verdicts("asynchrony.ptx", &format!("{LAUNCH} --assembler ptxas"));
}

#[test]
fn the_advice_fits_the_race() {
    let (folder, _) = specimens("asynchrony");
    for (name, advice) in [
        ("race_with_the_newer_group", "cp.async.wait_group"),
        ("race_of_a_relaxed_cluster_barrier", "cluster.sync()"),
    ] {
        folder.run(&format!("run asynchrony.ptx --kernel {name} {LAUNCH} --functional")).exits(1, &[advice]);
    }
}

/// A workload, its source, its size, and waits to spoil: each with what replaces it, and the two instructions that race.
type Seeded = (&'static str, &'static str, &'static str, &'static [[&'static str; 4]]);

const SEEDED: [Seeded; 5] = [
    (
        "matmul-mma",
        "matmul_tensor",
        "--param n=128",
        &[
            ["cp.async.wait_group 1;", "", "cp.async", "ldmatrix"],
            ["bar.sync \t0;", "", "cp.async", "ldmatrix"],
        ],
    ),
    (
        "matmul-wgmma",
        "matmul_hopper",
        "--param n=384",
        &[
            ["bar.sync \t0;", "", "mbarrier.init", "mbarrier.try_wait"],
            ["wait_group.sync.aligned 1;", "wait_group.sync.aligned 2;", "wgmma", "cp.async.bulk.tensor"],
            [
                "mbarrier.try_wait.parity.shared::cta.b64 p, [%r19], %r20;",
                "setp.eq.u32 p, 0, 0;",
                "cp.async.bulk.tensor",
                "cp.async.bulk.tensor",
            ],
            [
                "mbarrier.try_wait.parity.shared::cta.b64 p, [%r10], %r11;",
                "setp.eq.u32 p, 0, 0;",
                "cp.async.bulk.tensor",
                "wgmma",
            ],
        ],
    ),
    ("matmul-multicast", "matmul_hopper", "--param n=256", &[]),
    ("matmul-wmma", "matmul_tensor", "--param n=128", &[["bar.sync \t0;", "", "st.shared", "wmma.load"]]),
    (
        "cluster-ring",
        "clusters",
        "--param blocks=4 --param steps=2",
        &[["barrier.cluster.arrive;", "barrier.cluster.arrive.relaxed;", "st.", "ld."]],
    ),
];

#[test]
fn the_workloads_have_no_race_until_a_wait_is_taken_out() {
    let folder = Folder::new();
    for (workload, source, size, seeds) in SEEDED {
        let path = format!("{}/workloads/kernels/{source}.ptx", env!("CARGO_MANIFEST_DIR"));
        let (text, run) =
            (std::fs::read_to_string(path).unwrap(), format!("run {workload} {size} --check races --json"));
        for engine in ENGINES {
            assert_eq!(
                folder.run(&format!("{run} {engine}")).succeeds().json()["defects"],
                Value::Array(Vec::new())
            );
        }
        for &[wait, spoiled, first, second] in seeds {
            let seeded = text.replace(wait, spoiled);
            folder.write("seeded.ptx", &seeded);
            let report =
                folder.run(&format!("{run} --source seeded.ptx --functional")).exits(1, &["race on"]).json();
            let line =
                |site: &Value| seeded.lines().nth(site["line"].as_u64().unwrap() as usize - 1).unwrap();
            let is_expected = |defect: &Value| {
                let [a, b] = [0, 1].map(|index| line(&defect["sites"][index]));
                a.contains(first) && b.contains(second) || b.contains(first) && a.contains(second)
            };
            assert!(
                report["defects"].as_array().unwrap().iter().any(is_expected),
                "{workload} without {wait}"
            );
        }
    }
}
