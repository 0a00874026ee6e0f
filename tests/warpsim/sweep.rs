//! `warpsim sweep`.

use std::collections::BTreeMap;
use std::fs;
use std::process::{Command, Stdio};

use crate::{Folder, Outcome, RUN_SCALE, SCALE, kernel};

/// Follows `run` or `sweep`.
const ADD: &str = "vector-add --config classroom --param n=4096";
const SCALE_ARGUMENTS: &str = "--config classroom --arg f32[64] --arg f32[64] --arg f32:2";

type Row = BTreeMap<String, String>;

impl Folder {
    /// Sweeps into `out.csv`, with a store of its own.
    fn sweep(&self, line: &str) -> Outcome {
        self.run(&format!("sweep {line} --csv out.csv --store points"))
    }

    fn column(&self, name: &str) -> Vec<String> {
        let mut reader = csv::Reader::from_path(self.path("out.csv")).unwrap();
        reader.deserialize().map(|row: csv::Result<Row>| row.unwrap()[name].clone()).collect()
    }

    fn numbers(&self, name: &str) -> Vec<f64> {
        self.column(name).iter().map(|text| text.parse().unwrap()).collect()
    }

    fn cycles_of_run(&self, line: &str) -> f64 {
        self.run(&format!("run {line} --json")).succeeds().json()["cycles"].as_f64().unwrap()
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }
}

#[test]
fn each_row_is_what_run_gives_on_any_number_of_threads() {
    let folder = Folder::new();
    let line = format!("{ADD} --vary sm_count=1..2 --vary block=64,256 --metric dram__bytes_read.sum");
    let table = folder.sweep(&format!("{line} --threads 3 --plot out.svg")).succeeds().stdout;
    let runs = [(1, 64), (1, 256), (2, 64), (2, 256)].map(|(sms, block)| {
        folder.cycles_of_run(&format!("{ADD} --set sm_count={sms} --param block={block}"))
    });
    assert_eq!(folder.numbers("cycles"), runs);
    assert_eq!(folder.column("sm_count"), ["1", "1", "2", "2"]);
    assert_eq!(folder.numbers("dram__bytes_read.sum"), [2.0 * 4.0 * 4096.0; 4]);
    assert!(folder.read("out.svg").contains("sm_count=2") && table.contains("dram__bytes_read.sum by block"));

    folder.run(&format!("sweep {line} --threads 1 --no-store --csv again.csv")).succeeds();
    assert_eq!(folder.read("again.csv"), folder.read("out.csv"));
}

#[test]
fn shapes_and_parameters_vary_for_a_kernels_file() {
    let folder = Folder::new();
    let scale = format!("scale.ptx {SCALE_ARGUMENTS}");
    folder.sweep(&format!("{scale} --arg u32:64 --vary grid:block=2:32,1:64,[2,1]:32x2")).succeeds();
    let runs = [("2", "32"), ("1", "64"), ("2", "32,2")].map(|(grid, block)| {
        folder.cycles_of_run(&format!("{scale} --arg u32:64 --grid {grid} --block {block}"))
    });
    assert_eq!(folder.numbers("cycles"), runs);

    let loads = "l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum";
    folder
        .sweep(&format!("{scale} --arg u32:n --grid n/32 --block 32 --vary param.n=32,64 --metric {loads}"))
        .succeeds();
    assert_eq!(folder.numbers(loads), [1.0, 2.0]);
}

#[test]
fn every_figure_of_any_kernel_is_a_metric() {
    let folder = Folder::new();
    // It has clusters, bulk copies and tensor cores.
    let job = "matmul-multicast --param n=256";
    let json = folder.sweep(&format!("{job} --json")).succeeds().json();
    let names: Vec<_> = json["points"][0]["figures"].as_object().unwrap().keys().cloned().collect();
    assert!(
        !folder.sweep(&format!("{job} --metric {}", names.join(","))).succeeds().stderr.contains("warning")
    );
    assert_eq!(folder.numbers("launch__cluster_size"), [2.0]);
    for name in ["smsp__inst_executed_op_tma_ld.sum", "utilisation.tensor"] {
        assert!(folder.numbers(name)[0] > 0.0, "{name}");
    }
    folder.sweep(&format!("{ADD} --metric launch__cluster_size")).exits(0, &["no point has this number"]);
    folder.sweep("vector-add --param n=4096 --vary cluster=2,4 --metric launch__cluster_size").succeeds();
    assert_eq!(folder.numbers("launch__cluster_size"), [2.0, 4.0]);
}

#[test]
fn speedups_are_by_time_and_their_mean_is_geometric() {
    let folder = Folder::new();
    folder.write("fast.ron", "(base: \"classroom\", sm_clock_mhz: 2000)");
    let line =
        "vector-add --config fast.ron --config classroom --vary n=256,4096 --baseline config=classroom";
    let json = folder.sweep(&format!("{line} --json")).succeeds().json();
    let (times, speedups) = (folder.numbers("time_us"), folder.numbers("speedup"));
    assert_eq!(speedups, [times[2] / times[0], times[3] / times[1], 1.0, 1.0]);
    let (mean, expected) = (&json["geometric_means"][0], (speedups[0] * speedups[1]).sqrt());
    assert_eq!(mean["choices"]["config"], "fast.ron");
    assert!((mean["speedup"].as_f64().unwrap() - expected).abs() < 1e-12 && expected > 1.0);
    assert!(folder.sweep(line).stdout.contains(&format!("over n:\n{expected:8.2}  config=fast.ron\n")));
}

#[test]
fn each_workload_is_its_own_baseline() {
    let folder = Folder::new();
    folder.write("copy.ptx", SCALE.replace("mul.f32", "div.rn.f32"));
    let launch = format!("--grid 2 --block 32 {SCALE_ARGUMENTS} --arg u32:64");
    let table =
        folder.sweep(&format!("scale.ptx copy.ptx {launch} --vary sm_clock_mhz=1000,2000")).succeeds();
    let times = folder.numbers("time_us");
    assert_eq!(folder.numbers("speedup"), [1.0, times[0] / times[1], 1.0, times[2] / times[3]]);
    assert!(table.stdout.contains("Geometric mean over workload:"));
}

#[test]
fn a_failed_point_loses_no_other() {
    let folder = Folder::new();
    let line =
        format!("scale.ptx --block 32 --grid 64 {SCALE_ARGUMENTS} --arg u32:n --vary param.n=32,2048,64");
    folder.sweep(&line).exits(1, &["scale.ptx:25", "param.n=2048"]);
    assert_eq!(folder.column("status"), ["ok", "failed", "ok"]);
    assert_eq!(folder.column("cycles")[1], "");

    folder.sweep(&format!("{ADD} --vary block=64,2048,32")).exits(2, &["limit is 1024", "1 of 3 points"]);
    assert_eq!(folder.column("status"), ["ok", "refused", "ok"]);
}

#[test]
fn a_killed_sweep_resumes() {
    let folder = Folder::new();
    folder.write(
        "loop.ptx",
        kernel("", "again: ld.volatile.global.u32 %x, [%out];\nsetp.ne.u32 %p, %x, 0;\n@%p bra again;"),
    );
    // The second point never ends.
    let line = "loop.ptx --config classroom --grid 1 --block 32 --arg u32[1]:constant(n) --threads 1 --vary param.n=0";
    let mut child = Command::new(env!("CARGO_BIN_EXE_warpsim"));
    child.args(format!("sweep {line},1 --store points").split(' ')).current_dir(folder.path(""));
    let mut child = child.stdout(Stdio::null()).spawn().unwrap();
    let is_kept = |entry: fs::DirEntry| entry.path().extension().is_some_and(|end| end == "json");
    while !fs::read_dir(folder.path("points")).into_iter().flatten().flatten().any(is_kept) {
        assert_eq!(child.try_wait().unwrap(), None);
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    child.kill().unwrap();
    child.wait().unwrap();
    folder.sweep(line).exits(0, &["resumed 1 of 1"]);
}

#[test]
fn no_point_is_resumed_from_another_kernel_config_input_or_build() {
    let folder = Folder::new();
    folder.run(&format!("{RUN_SCALE} --functional --save data")).succeeds();
    folder.write("gpu.ron", "(base: \"classroom\")");
    let line = "scale.ptx --config gpu.ron --grid 2 --block 32 --arg @data/arg0.npy --arg f32[64] --arg f32:2 \
                --arg u32:64 --expect 1=data/arg1.npy";
    let resumes = || folder.sweep(line).stderr.contains("resumed");
    let changed = |name: &str| {
        let mut bytes = fs::read(folder.path(name)).unwrap();
        *bytes.last_mut().unwrap() ^= 1;
        bytes
    };
    assert!(!resumes() && resumes());
    for (name, contents) in [
        ("scale.ptx", SCALE.replace("mul.f32", "add.f32").into_bytes()),
        ("gpu.ron", b"(base: \"classroom\", sm_count: 1)".to_vec()),
        ("data/arg0.npy", changed("data/arg0.npy")),
        ("data/arg1.npy", changed("data/arg1.npy")),
    ] {
        folder.write(name, contents);
        assert!(!resumes() && resumes(), "{name}");
    }
    for point in fs::read_dir(folder.path("points")).unwrap() {
        fs::write(point.unwrap().path(), "{\"Ok\": {\"cyc").unwrap();
    }
    assert!(!resumes() && resumes(), "a damaged point");

    if cfg!(target_os = "linux") {
        let rebuild = "cp \"$0\" other && echo >>other && exec ./other \"$@\" --store points";
        let mut other = Command::new("sh");
        other.args(["-c", rebuild, env!("CARGO_BIN_EXE_warpsim"), "sweep"]).args(line.split_whitespace());
        let stderr = String::from_utf8(other.current_dir(folder.path("")).output().unwrap().stderr).unwrap();
        assert!(stderr.contains("does not match") && !stderr.contains("resumed"), "{stderr}");
    }
}

#[test]
fn text_in_the_csv_stays_text() {
    let folder = Folder::new();
    folder.sweep(&format!("{ADD} --vary name==1+1,@a,-5,(a,\"b\") --plot out.svg")).succeeds();
    assert_eq!(folder.column("name"), ["'=1+1", "'@a", "-5", "(a,\"b\")"]);
}

#[test]
fn mistakes_are_refused_and_leave_an_earlier_csv() {
    let folder = Folder::new();
    folder.write("out.csv", "earlier");
    for (flags, cause) in [
        ("--vary sm_cont=1,2", "did you mean `sm_count`"),
        ("--vary sm_count", "expected PATH=V1,V2"),
        ("--vary sm_count=1 --vary sm_count=2", "varied twice"),
        ("--vary n=1..2000 --vary block=1..2000", "at most 1,000,000 points"),
        ("--vary define.TILE=8,16", "applies to a .cu source"),
        ("--metric dram__bytes_read", "dram__bytes_read.sum"),
        ("--vary sm_count=1,2 --baseline sm_count=3", "no point has that value"),
        ("--baseline sm_count=3", "is not varied"),
        ("--plot absent/out.svg", "cannot write absent/out.svg"),
    ] {
        folder.sweep(&format!("{ADD} {flags}")).exits(2, &[cause]);
    }
    assert_eq!(folder.read("out.csv"), "earlier");
}

#[test]
#[ignore = "needs nvcc"]
fn varying_a_macro_needs_nvcc() {
    let folder = Folder::new();
    folder.write(
        "tile.cu",
        "__global__ void k(int *a) { __shared__ volatile int t[N]; t[*a] = 1; *a = t[0]; }",
    );
    let launch = "tile.cu --grid 1 --block 1 --arg i32[1] -D N=1";
    folder.sweep(&format!("{launch} --vary define.N=64,256 --metric shared_bytes_per_block")).succeeds();
    assert_eq!(folder.numbers("shared_bytes_per_block"), [256.0, 1024.0]);
}

/// `.ci/with-slurm` gives these a cluster.
mod needs_slurm {
    use super::*;

    #[test]
    #[ignore = "needs Slurm"]
    fn an_array_gives_the_same_csv_and_no_word_is_interpreted() {
        let folder = Folder::new();
        let name = "a $(touch hit) `touch hit`;'\" *.ptx";
        folder.write(name, SCALE);
        let line = format!("--block 32 --grid 64 {SCALE_ARGUMENTS} --arg u32:n --vary param.n=32,2048,x,64");
        let sweep = |more: &[&str]| {
            folder.run_words(["sweep", name].into_iter().chain(line.split(' ')).chain(more.iter().copied()))
        };
        sweep(&["--no-store", "--csv", "local.csv"]).exits(2, &[]);
        for store in ["%j $HOME", "a\\b %a"] {
            let on_slurm =
                ["--slurm", "--tasks", "2", "--sbatch=--time=5", "--csv", "out.csv", "--store", store];
            sweep(&on_slurm).exits(2, &["submitted 3 points"]);
            assert_eq!(folder.read("out.csv"), folder.read("local.csv"));
            assert!(!sweep(&on_slurm).exits(2, &["resumed 3 of 4"]).stderr.contains("submitted"));
        }
        assert_eq!(folder.column("status"), ["ok", "failed", "refused", "ok"]);
        assert!(!folder.path("hit").exists());
    }

    #[test]
    #[ignore = "needs Slurm"]
    fn an_array_that_slurm_refuses_says_why() {
        let line = format!("{ADD} --slurm --sbatch=--partition=absent");
        Folder::new().sweep(&line).exits(2, &["invalid partition", "sbatch did not take it"]);
    }

    #[test]
    #[ignore = "needs Slurm"]
    fn a_task_that_sees_another_kernel_contributes_nothing() {
        let folder = Folder::new();
        folder.write("copy.ptx", SCALE);
        let launch = format!("--grid 2 --block 32 {SCALE_ARGUMENTS} --arg u32:64");
        let line =
            format!("sweep scale.ptx copy.ptx {launch} --slurm --sbatch=--hold --store points --csv out.csv");
        let mut child = Command::new(env!("CARGO_BIN_EXE_warpsim"));
        child.args(line.split(' ')).current_dir(folder.path("")).stdout(Stdio::null()).stderr(Stdio::piped());
        let mut child = child.spawn().unwrap();
        let mut news = String::new();
        std::io::BufRead::read_line(&mut std::io::BufReader::new(child.stderr.as_mut().unwrap()), &mut news)
            .unwrap();
        let job = news.split_once("job ").unwrap().1.split(',').next().unwrap();

        folder.write("copy.ptx", SCALE.replace("mul.f32", "add.f32"));
        assert!(Command::new("scontrol").args(["release", job]).status().unwrap().success());
        assert_eq!(child.wait().unwrap().code(), Some(2));
        assert_eq!(folder.column("status"), ["ok", "refused"]);
        let message = &folder.column("message")[1];
        assert!(folder.read(message.split_once("see ").unwrap().1).contains("differs here"));
    }
}
