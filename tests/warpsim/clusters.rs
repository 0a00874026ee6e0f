//! Clusters, distributed shared memory and `setmaxnreg`.

use std::collections::BTreeSet;

use serde_json::Value;
use warpsim::load_config;
use warpsim::sim_core::{BlockDemand, Occupancy};

use crate::{ENGINES, Folder, Outcome};

/// Runs a kernel `k(out)` with 256 bytes of `tile`. Its body starts on line 8 with `%t`, `%rank` and `%out` set.
fn run(directives: &str, body: &str, flags: &str) -> Outcome {
    let folder = Folder::new();
    folder.write(
        "k.ptx",
        format!(
            ".version 8.0\n.target sm_90a\n.address_size 64\n.shared .align 4 .b8 tile[256];\n\
             .visible .entry k(.param .u64 out) {directives} {{\n.reg .pred %p; .reg .b32 %t, %rank, %x, %y; .reg .b64 %out;\n\
             mov.u32 %t, %tid.x; mov.u32 %rank, %cluster_ctarank; ld.param.u64 %out, [out];\n{body}\nret;\n}}\n"
        ),
    );
    folder.run(&format!("run k.ptx --arg u32[64] {flags}"))
}

fn launch(outcome: Outcome) -> Value {
    outcome.succeeds().json()["kernels"][0].clone()
}

const MEET: &str = "barrier.cluster.arrive; barrier.cluster.wait;";
const SMALL: [&str; 2] =
    ["cluster-ring --param blocks=16 --param steps=3", "cluster-histogram --param n=9000 --param blocks=16"];

#[test]
fn cycles_and_counters_are_the_same_for_any_threads_and_window() {
    let folder = Folder::new();
    for workload in SMALL {
        let run = |flags| launch(folder.run(&format!("run {workload} --set sm_count=8 --json {flags}")));
        let plain = run("--threads 1");
        assert_eq!(plain["metrics"]["launch__cluster_size"], 4.0);
        for flags in ["--threads 3 --window 7", "--window 1", "--check all"] {
            assert_eq!(run(flags), plain, "{workload} {flags}");
        }
    }
}

#[test]
fn a_cluster_starts_at_once_on_different_sms_of_one_gpc() {
    // TPCs are dealt in turn, so one GPC has SMs 0, 1, 4, 5, 8 and 9, and the other 2, 3, 6 and 7.
    let gpu = "--set sm_count=10 --set cluster.gpc_sms=[6,4] --shared-bytes 200000";
    let launch = launch(run("", MEET, &format!("--grid 6,4 --cluster 2,2 --block 32 {gpu} --json")));
    assert_eq!(launch["cluster"], serde_json::json!([2, 2, 1]));
    assert_eq!(launch["metrics"]["launch__cluster_max_active"], 2.0);
    let mut gpcs = BTreeSet::new();
    for corner in [0, 2, 4, 12, 14, 16] {
        let blocks = [0, 1, 6, 7].map(|offset| &launch["blocks"][corner + offset]);
        let sms = BTreeSet::from(blocks.map(|block| block["sm"].as_u64().unwrap()));
        let own: BTreeSet<_> = sms.iter().map(|sm| sm / 2 % 2).collect();
        assert!(sms.len() == 4 && own.len() == 1, "{blocks:?}");
        assert!(blocks.iter().all(|block| block["start"] == blocks[0]["start"] && block["start"].is_u64()));
        gpcs.extend(own);
    }
    assert_eq!(gpcs.len(), 2);
}

#[test]
fn as_many_clusters_fit_as_on_the_card() {
    // What `workloads/hardware/clusters.cu` printed on an H100, for sizes from 1.
    let measured = [
        (204_800, [132, 66, 39, 30, 22, 17, 15, 15, 9, 7, 7, 7, 7, 7, 7, 7]),
        (102_400, [264, 132, 79, 62, 47, 39, 32, 30, 23, 21, 16, 16, 14, 14, 14, 14]),
        (16_384, [1056, 528, 327, 248, 193, 163, 139, 124, 102, 88, 81, 74, 67, 65, 58, 58]),
    ];
    let config = load_config("h100").unwrap();
    for (shared_bytes, counts) in measured {
        let demand = BlockDemand { threads: 256, registers_per_thread: 16, shared_bytes, barriers: 0 };
        let occupancy = Occupancy::of(&config, demand);
        assert_eq!(std::array::from_fn(|index| occupancy.active_clusters(&config, index as u32 + 1)), counts);
    }
}

#[test]
fn a_remote_load_takes_the_networks_latency_each_way_and_its_bytes_the_ports_time() {
    let loads = "mov.u32 %x, tile; xor.b32 %y, %rank, 1; mapa.shared::cluster.u32 %x, %x, %y; mad.lo.u32 %x, %t, 4, %x;"
        .to_owned()
        + &"ld.volatile.shared::cluster.u32 %y, [%x]; add.u32 %x, %x, %y;".repeat(10)
        + "st.global.u32 [%out], %x;";
    let cycles = |settings: &str| {
        let flags = format!("--grid 2 --cluster 2 --block 32 --config classroom --json {settings}");
        let launch = launch(run("", &format!("{MEET} {loads} {MEET}"), &flags));
        assert_eq!(launch["metrics"]["l1tex__t_requests_pipe_lsu_mem_dshared_op_ld.sum"], 20.0);
        assert_eq!(launch["metrics"]["l1tex__m_xbar2l1tex_read_bytes_mem_dshared.sum"], 20.0 * 128.0);
        launch["cycles"].as_u64().unwrap()
    };
    assert_eq!(cycles("--set cluster.latency_cycles=70") - cycles(""), 10 * 2 * 50);
    assert_eq!(cycles("--set cluster.barrier_latency_cycles=70") - cycles(""), 2 * 50);
    assert!(cycles("--set cluster.send_bytes_per_cycle=1") - cycles("") >= 10 * 96);
}

#[test]
fn a_launch_that_cannot_have_its_clusters_says_why() {
    for (directives, flags, words) in [
        ("", "--grid 6 --cluster 4", "the grid (6, 1, 1) is not a multiple of the cluster (4, 1, 1)"),
        ("", "--grid 4,3 --cluster 2,2", "not a multiple"),
        ("", "--grid 32 --cluster 32", "h100 allows 16"),
        ("", "--grid 8 --cluster 8 --set sm_count=4", "needs 8 SMs of one GPC"),
        ("", "--grid 4 --cluster 2 --config a100", "a100 has no clusters"),
        ("", "--grid 4 --config a100", "`barrier.cluster`, but a100 has no clusters"),
        (".explicitcluster", "--grid 4", "give their size with `--cluster`"),
        (".reqnctapercluster 2", "--grid 4 --cluster 4", "requires clusters of (2, 1, 1)"),
        (".maxclusterrank 2", "--grid 4 --cluster 4", "allows 2 (.maxclusterrank)"),
    ] {
        run(directives, MEET, &format!("{flags} --block 32")).exits(2, &[words]);
    }
}

#[test]
fn a_workload_gives_the_size() {
    let folder = Folder::new();
    folder.write(
        "w.ron",
        r#"(source: "scale.ptx", parameters: {"size": 2}, buffers: {"x": "f32[128]"},
            launches: [(grid: 4, cluster: "size", block: 32, args: ["x", "x", "f32:2", "u32:128"])])"#,
    );
    assert_eq!(launch(folder.run("run w.ron --json"))["cluster"], serde_json::json!([2, 1, 1]));
    folder.run("run w.ron --param size=3").exits(2, &["w.ron:2", "not a multiple"]);
}

#[test]
fn a_bad_remote_access_names_its_line_and_cause() {
    let load = |rank, offset| {
        format!(
            "mov.u32 %x, tile; mapa.shared::cluster.u32 %x, %x, {rank}; ld.volatile.shared::cluster.u32 %x, [%x+{offset}];"
        )
    };
    let late = format!("setp.eq.u32 %p, %rank, 0; @%p ret; {MEET} {}", load(0, 0));
    for engine in ENGINES {
        for (body, cluster, words) in [
            (&load(2, 0), "--cluster 2", "rank 2, but the cluster's blocks have the ranks 0 to 1"),
            (&load(1, 0), "", "rank 1, but the launch has no clusters"),
            (&load(1, 256), "--cluster 2", "just past the end of `tile`"),
            (&late, "--cluster 2", "block (0, 0, 0), rank 0 of the cluster, which has exited"),
        ] {
            run("", body, &format!("--grid 2 --block 32 {cluster} {engine}")).exits(1, &[words, "k.ptx:8"]);
        }
    }
}

#[test]
fn a_cluster_barrier_that_cannot_open_is_a_deadlock_or_a_hang() {
    let stray = |instead| {
        format!(
            "setp.eq.u32 %p, %rank, 1; setp.ge.and.u32 %p, %t, 32, %p; @!%p bra meet; {instead} meet: {MEET}"
        )
    };
    let spin = "spin: ld.volatile.shared.u32 %x, [tile]; setp.eq.u32 %p, %x, 0; @%p bra spin;";
    for (engine, (instead, kind)) in
        ENGINES.into_iter().flat_map(|it| [(it, ("bar.sync 0;", "deadlock")), (it, (spin, "hang"))])
    {
        let counts = "the cluster barrier, which 1 of 2 blocks have reached, and 1 of this block's 2 warps";
        run("", &stray(instead), &format!("--grid 2 --cluster 2 --block 64 {engine}"))
            .exits(1, &[kind, counts]);
    }
}

#[test]
fn what_another_block_stored_counts_as_written() {
    let body = |offset| {
        format!(
            "mov.u32 %x, tile; xor.b32 %y, %rank, 1; mapa.shared::cluster.u32 %x, %x, %y; {MEET} \
             st.shared::cluster.u32 [%x], %t; {MEET} ld.shared.u32 %y, [tile]; ld.shared::cluster.u32 %x, [%x+{offset}]; \
             add.u32 %x, %x, %y; st.global.u32 [%out], %x; {MEET}"
        )
    };
    let flags = "--grid 2 --cluster 2 --block 1 --check uninit";
    run("", &body(0), flags).succeeds();
    run("", &body(4), flags).exits(1, &["uninitialised read of byte 4 of `tile`"]);
}

#[test]
fn an_increase_of_registers_waits_for_a_decrease() {
    let body = |less, more| {
        format!(
            "setp.lt.u32 %p, %t, 128; @%p bra more; nanosleep.u32 1000; setmaxnreg.dec.sync.aligned.u32 {less}; ret;\n\
             more: setmaxnreg.inc.sync.aligned.u32 {more}; nanosleep.u32 1000;"
        )
    };
    let run = |less, more, flags: &str| {
        run(".maxnreg 64", &body(less, more), &format!("--grid 1 --block 256 {flags}"))
    };
    // The sleeps overlap only if nothing has to be waited for.
    let [apart, together] = [96, 64].map(|more| launch(run(32, more, "--config classroom --json")));
    assert_eq!(apart["registers_per_thread"], 64);
    assert!(apart["cycles"].as_u64().unwrap() > together["cycles"].as_u64().unwrap() + 900);
    for engine in ENGINES {
        run(56, 128, engine)
            .exits(1, &["deadlock", "for 64 more registers a thread, of which the pool has 32"]);
        run(72, 64, engine).exits(1, &["`setmaxnreg.dec` to 72 registers in a warp whose threads have 64"]);
    }
    run(30, 64, "").exits(2, &["a multiple of 8 from 24 to 256"]);
    run(32, 64, "--config a100").exits(2, &["setmaxnreg", "a100"]);
}

#[test]
#[ignore = "needs nvcc"]
fn the_cards_own_code_runs_in_clusters_needs_nvcc() {
    for (workload, engine) in SMALL.into_iter().flat_map(|workload| ENGINES.map(|engine| (workload, engine)))
    {
        Folder::new().run(&format!("run {workload} --assembler ptxas --check all {engine}")).succeeds();
    }
}
