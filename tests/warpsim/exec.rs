//! `warpsim exec`: the programs of `tests/programs` against a real H100, and what happens round a program.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};

use serde_json::Value;

use crate::{Folder, Outcome};

/// How far a time of over 100 µs may be from the card's.
const TOLERANCE: f64 = 0.15;

/// The times that are known to miss it, which the book explains, and how far they may.
const KNOWN_MISSES: [&str; 3] =
    ["100 grid barriers", "a kernel that faults its pages in", "prefetches and the kernel"];
const WORST_MISS: f64 = 0.30;

/// Does one thing or another, by its argument. One build so serves many cases.
const MOODS: &str = r#"#include <cstdio>
#include <cstring>
#include <cuda_profiler_api.h>
#include <unistd.h>
#ifndef STEPS
#define STEPS 1000
#endif
__global__ void quick(int *out) { *out += 1; }
__global__ void slow(int *out, int steps) { for (int i = 0; i < steps; i++) atomicAdd(out, i); }
__global__ void race(int *out) { out[0] = threadIdx.x; }
__global__ void greet() { printf("hello"); }
int main(int count, char **words) {
    int *data, host[4];
    cudaMalloc(&data, 4);
    cudaMemset(data, 0, 4);
    quick<<<1, 1>>>(data);
    cudaDeviceSynchronize();
    printf("%d\n", getpid());
    fflush(stdout);
    auto is = [&](const char *mood) { return count > 1 && !strcmp(words[1], mood); };
    if (is("crash")) slow<<<1, 1>>>(data, 10), printf("%d", *data);
    if (is("host")) quick<<<1, 1>>>(host);
    if (is("unchecked")) quick<<<1, 2000>>>(data);
    if (is("graph")) printf("so far"), cudaStreamBeginCapture(0, cudaStreamCaptureModeGlobal);
    if (is("long")) slow<<<1000, 256>>>(data, 1 << 30);
    if (is("sleep")) pause();
    if (is("race")) race<<<2, 32>>>(data);
    if (is("unwritten")) return cudaMalloc(&data, 4), quick<<<1, 1>>>(data), cudaFree(data);
    if (is("hasty")) return greet<<<1, 1>>>(), 0;
    if (cudaDeviceProp old; is("old")) return cudaGetDeviceProperties(&old, 0), old.memoryClockRate != 2619000 || !old.deviceOverlap;
    if (is("child")) return system("test -z \"$LD_PRELOAD$WARPSIM_LINK\" && ! ls -l /proc/self/fd | grep -e socket -e memfd");
    cudaStream_t streams[2];
    for (auto &stream : streams) cudaStreamCreate(&stream), slow<<<1, 32, 0, stream>>>(data, STEPS);
    cudaMemcpy(host, data, 4, cudaMemcpyDeviceToHost);
}
"#;

fn programs() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/programs")
}

/// Runs a program as `record.sh` did on the card, and compares what it prints and its exit code.
fn as_on_the_card(name: &str, more: &[&str]) {
    let (folder, source) = (Folder::new(), format!("{name}.cu"));
    let mut command = folder.command(["exec", &source].into_iter().chain(more.iter().copied()));
    command.current_dir(programs()).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(b"the quick brown fox jumps over the lazy dog\n").unwrap();
    let output = child.wait_with_output().unwrap();
    let (stdout, stderr) =
        (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap());
    let ours = format!("{stdout}exit code {}\n", output.status.code().unwrap());
    let cards = fs::read_to_string(programs().join(format!("h100/{name}.out"))).unwrap();
    assert_eq!(ours.lines().count(), cards.lines().count(), "{ours}{stderr}");
    for (ours, cards) in ours.lines().zip(cards.lines()) {
        let timed = |line: &str| {
            let (what, time) = line.strip_prefix("time in us of ")?.split_once(": ")?;
            Some((what.to_owned(), time.parse::<f64>().ok()?))
        };
        let (Some((what, simulated)), Some((same, measured))) = (timed(ours), timed(cards)) else {
            assert_eq!(ours, cards, "{stderr}");
            continue;
        };
        let (error, is_known) = ((simulated / measured - 1.0).abs(), KNOWN_MISSES.contains(&what.as_str()));
        let is_close = measured <= 100.0 || error <= if is_known { WORST_MISS } else { TOLERANCE };
        assert!(what == same && is_close, "{ours}, not {measured}");
    }
}

macro_rules! programs {
    ($($name:ident $($word:literal)*,)*) => {
        mod prints_what_the_card_printed_needs_nvcc {$(
            #[test]
            #[ignore = "needs nvcc"]
            fn $name() {
                super::as_on_the_card(stringify!($name), &[$($word),*]);
            }
        )*}
    };
}

programs! {
    clusters, cooperative, cub, device_calls, errors, jacobi, letters "--" "one" "two words", managed, matmul,
    nbody "-rdc=true" "nbody_force.cu", streams, textures, threads, thrust, vector_add,
}

/// Builds `moods.cu` as a Makefile would, with these flags.
fn build(folder: &Folder, flags: &str) {
    folder.write("moods.cu", MOODS);
    let words: Vec<_> = flags.split_whitespace().map(Into::into).collect();
    let built = warpsim::assembler::cuda::build(&folder.path("moods.cu"), &words, 90).unwrap();
    fs::copy(&built.path, folder.path("moods")).unwrap();
}

fn json(folder: &Folder) -> Value {
    serde_json::from_slice(&fs::read(folder.path("out.json")).unwrap()).unwrap()
}

/// Starts a run, and gives it with the program's process number once that is printed.
fn start(folder: &Folder, mood: &str) -> (Child, PathBuf) {
    let mut command = folder.command(["exec", "moods", "--config", "classroom", "--", mood]);
    let (mut child, mut line) =
        (command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap(), String::new());
    BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    (child, Path::new("/proc").join(line.trim()))
}

#[test]
#[ignore = "needs nvcc"]
fn however_a_program_ends_its_kernels_are_reported_and_it_is_gone_needs_nvcc() {
    let folder = Folder::new();
    build(&folder, "-arch=sm_80");
    let run = |mood| folder.run(&format!("exec moods --json out.json -- {mood}"));
    run("crash").exits(139, &["crashed with a segmentation fault", "quick", "slow"]);
    assert_eq!(
        (&json(&folder)["program"]["ending"], json(&folder)["kernels"].as_array().unwrap().len()),
        (&"killed".into(), 2)
    );
    run("host").exits(0, &["looks like a host pointer", "in kernel `quick", "moods.cu:8"]);
    run("unchecked").exits(0, &["a launch failed with cudaErrorInvalidValue", "2000 threads"]);
    let stopped = run("graph").exits(2, &["`cudaStreamBeginCapture`", "quick"]);
    assert!(stopped.stdout.ends_with("so far"));
    run("child").succeeds();
    run("old").succeeds();
    assert!(run("hasty").succeeds().stdout.ends_with("hello"));
    folder.run("exec moods --check uninit -- unwritten").exits(1, &["allocation 2", "moods.cu:8"]);
    folder.run("exec moods --check all --functional").succeeds();
    folder.run("exec moods --check all -- host").exits(1, &["only with --functional"]);
    folder
        .run("exec moods --time-launches 9 --html p.html --launch 3")
        .exits(0, &["chose no launch", "made 3"]);
    folder.run("sweep moods -- unchecked").exits(1, &["2000 threads"]);
    folder.run("exec moods.cu 512").exits(2, &["go after `--`"]);
    folder.run("exec moods --check races -- race").exits(1, &["race", "moods.cu:10"]);

    for mood in ["long", "sleep"] {
        let (child, process) = start(&folder, mood);
        assert!(
            std::process::Command::new("sh")
                .args(["-c", &format!("kill {}", child.id())])
                .status()
                .unwrap()
                .success()
        );
        let output = child.wait_with_output().unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert!(
            output.status.code() == Some(143)
                && stderr.contains("was interrupted")
                && stderr.contains("quick"),
            "{stderr}"
        );
        assert!(!process.exists());
    }
    let (mut child, process) = start(&folder, "sleep");
    child.kill().unwrap();
    // The pipes close only once the program is dead too.
    child.wait_with_output().unwrap();
    assert!(fs::read(process.join("cmdline")).unwrap_or_default().is_empty());
}

#[test]
#[ignore = "needs nvcc"]
fn the_options_of_run_apply_to_a_program_needs_nvcc() {
    let folder = Folder::new();
    build(&folder, "--no-compress");
    let timed = |flags: &str| {
        let Outcome { stderr, .. } =
            folder.run(&format!("exec moods --json out.json --report out.txt {flags}")).succeeds();
        assert_eq!(stderr, "");
        let report = json(&folder);
        let launches = report["kernels"].as_array().unwrap().iter().map(|launch| launch["cycles"].is_u64());
        (launches.collect::<Vec<_>>(), report["program"]["elapsed_us"].as_f64().unwrap())
    };
    let (all, elapsed) = timed("--html out.html --trace out.trace");
    assert_eq!(all, [true; 3]);
    let spans = json(&folder)["program"]["timeline"].as_array().unwrap().clone();
    let of_stream = |stream: u64| spans.iter().find(|span| span["stream"] == stream).unwrap();
    assert!(of_stream(2)["start_us"].as_f64() < of_stream(1)["end_us"].as_f64(), "the kernels overlap");
    let read = |name| fs::read_to_string(folder.path(name)).unwrap();
    assert!(read("out.txt").contains("stream 2") && read("out.html").contains("stream 2"));
    let trace: Value = serde_json::from_str(&read("out.trace")).unwrap();
    assert_eq!(
        trace["traceEvents"].as_array().unwrap().iter().filter(|event| event["cat"] == "launch").count(),
        3
    );

    assert_eq!(timed("--threads 2 --window 1").1, elapsed);
    assert!(timed("--set host.concurrent_kernels=1").1 > elapsed);
    assert_eq!(timed("--assembler ptxas").0, [true; 3]);
    assert_eq!(timed("--functional").0, [false; 3]);
    assert_eq!(
        timed("--time-kernel slow --time-launches 1").0.iter().filter(|&&is_timed| is_timed).count(),
        1
    );

    let sweep =
        folder.run("sweep moods.cu --vary define.STEPS=10,1000 --vary args=calm,crash --json --no-store");
    let points = sweep.exits(1, &["crashed with a segmentation fault"]).json()["points"].clone();
    assert!(
        points[2]["figures"]["elapsed_us"].as_f64().unwrap()
            > points[0]["figures"]["elapsed_us"].as_f64().unwrap()
    );
}

#[test]
#[ignore = "needs nvcc"]
fn a_binary_that_cannot_run_gets_the_flags_to_rebuild_it_with_needs_nvcc() {
    let folder = Folder::new();
    build(&folder, "-gencode arch=compute_90,code=sm_90");
    folder.run("exec moods").exits(2, &["only machine code", "-cudart shared -arch=compute_90"]);
    build(&folder, "-lcudart_static");
    folder.run("exec moods").exits(2, &["statically", "-cudart shared -arch=compute_90"]);
    folder.write("bad.cu", "int main() { return x; }");
    folder.run("exec bad.cu").exits(2, &["bad.cu:1: error"]);
}

#[test]
fn what_is_no_cuda_program_is_refused() {
    let folder = Folder::new();
    folder.run("exec missing.cu").exits(2, &["missing.cu"]);
    folder.run("exec scale.ptx").exits(2, &["neither a Linux executable nor a source file"]);
    folder.run("exec .").exits(2, &["neither a Linux executable"]);
    folder.run("exec /bin/sh").exits(2, &["does not load CUDA's runtime"]);
    folder.run("exec /bin/sh 1024").exits(2, &["`1024`", "go after `--`"]);
    folder.run("exec a.cu --json b.cu").exits(2, &["b.cu is part of a program"]);
}

/// On the classroom GPU, 40,000 bytes cross the link in 2 + 4 µs.
#[test]
fn chunks_in_streams_overlap_as_far_as_the_copy_engines_allow() {
    let vary = "--vary n=10000 --vary degree=1 --vary chunks=4 --vary copy_in=x --vary copy_out=y";
    let fast = "--set host.launch_call_us=0 --set host.copy_call_us=0 --set sm_count=32";
    let axes = "--vary streams:host.copy_engines=1:2,4:1,4:2 --json --no-store";
    let sweep = Folder::new()
        .run(&format!("sweep polynomial --config classroom {vary} {fast} {axes}"))
        .succeeds()
        .json();
    assert!(sweep["points"][0]["figures"]["cycles"].is_u64());
    let figure = |point: usize, name: &str| sweep["points"][point]["figures"][name].as_f64().unwrap();
    let (kernels, submit_and_wake) = (figure(0, "time_us"), 4.0);
    assert!((figure(0, "copy_to_device_us") - 24.0).abs() < 0.01);
    assert!((figure(0, "elapsed_us") - (48.0 + kernels + submit_and_wake)).abs() < 0.01);
    assert!((figure(1, "elapsed_us") - (48.0 + submit_and_wake)).abs() < 0.01);
    assert!((figure(2, "elapsed_us") - (30.0 + kernels / 4.0 + submit_and_wake)).abs() < 1.0);
}

#[test]
fn a_pipeline_is_plotted_by_its_whole_time() {
    let line = "sweep vector-add --param n=64 --config classroom --vary chunks=1,2 --no-store";
    assert!(Folder::new().run(line).succeeds().stdout.contains("elapsed_us by chunks"));
}
