//! What the `warpsim` command costs from start to exit: its rate with and without timing, its use of threads, its memory,
//! and how these grow. Each figure is the least of a few runs, since other work on the machine only ever adds time.

use std::collections::BTreeSet;
use std::error::Error;
use std::process::{Command, Stdio};
use std::time::Instant;

use wait4::Wait4;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const RUNS: usize = 3;
/// Streaming, scattered, tiled and arithmetic kernels, each of which fills the GPU many times over.
const LARGE: [&str; 6] = [
    "vector-add --param n=16000000",
    "spmv-warp --param rows=200000",
    "stencil --param width=4000 --param height=4000",
    "matmul-tiled --param n=640",
    "matmul-registers --param n=768",
    "mandelbrot --param width=1600 --param height=1200",
];
const TINY: &str = "vector-add --param n=32";
const MANY_LAUNCHES: &str = r#"(
    version: 1,
    source: "SOURCE",
    parameters: {"launches": 1},
    buffers: {"a": "f32[256]"},
    launches: [(kernel: "vector_add", grid: 1, block: 256, args: ["a", "a", "a", "i32:256"], repeat: "launches")],
)"#;

#[derive(Clone, Copy)]
struct Cost {
    seconds: f64,
    cpu_seconds: f64,
    mebibytes: f64,
}

fn command(words: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_warpsim"));
    command.arg("run").args(words.split(' '));
    command
}

fn cost(words: &str) -> Result<Cost> {
    let once = |_| -> Result<Cost> {
        let start = Instant::now();
        let ended = command(words).stdout(Stdio::null()).spawn()?.wait4()?;
        let (usage, seconds) = (ended.rusage, start.elapsed().as_secs_f64());
        let cost = Cost {
            seconds,
            cpu_seconds: (usage.utime + usage.stime).as_secs_f64(),
            mebibytes: usage.maxrss as f64 / f64::from(1 << 20),
        };
        if ended.status.success() { Ok(cost) } else { Err(format!("`warpsim run {words}` failed").into()) }
    };
    let runs = (0..RUNS).map(once).collect::<Result<Vec<_>>>()?;
    Ok(runs.into_iter().min_by(|a, b| a.seconds.total_cmp(&b.seconds)).ok_or("no run")?)
}

fn warp_instructions(words: &str) -> Result<f64> {
    let report: serde_json::Value =
        serde_json::from_slice(&command(words).args(["--functional", "--json"]).output()?.stdout)?;
    let kernels = report["kernels"].as_array().ok_or("no kernels")?;
    Ok(kernels.iter().filter_map(|kernel| kernel["warp_instructions"].as_f64()).sum())
}

fn main() -> Result<()> {
    let cores = std::thread::available_parallelism()?.get();
    let teams = BTreeSet::from([2, cores.max(2)]);
    let headings: String = teams.iter().map(|threads| format!(" {threads} threads |")).collect();
    println!("| Workload | Million warp instructions per CPU second | Functional |{headings} Peak MiB |");
    println!("|---|{}", "--:|".repeat(3 + teams.len()));
    for workload in LARGE {
        let with = |flags: &str| cost(&format!("{workload} {flags}"));
        let (one, functional) = (with("--threads 1")?, with("--functional")?);
        let speed_up =
            |threads| Ok(format!(" {:.2}x |", one.seconds / with(&format!("--threads {threads}"))?.seconds));
        println!(
            "| `{workload}` | {:.1} | {:.1}x |{} {:.0} |",
            warp_instructions(workload)? / one.cpu_seconds / 1e6,
            one.cpu_seconds / functional.cpu_seconds,
            teams.iter().map(speed_up).collect::<Result<String>>()?,
            one.mebibytes
        );
    }

    let milliseconds = |words: &str| cost(words).map(|cost| 1e3 * cost.seconds);
    println!(
        "\nA tiny kernel: {:.0} ms, and {:.0} ms with one thread",
        milliseconds(TINY)?,
        milliseconds(&format!("{TINY} --threads 1"))?
    );
    let add = |n: u32| milliseconds(&format!("vector-add --threads 1 --param n={n}"));
    println!("Ten times the work: {:.1} times as long", add(40_000_000)? / add(4_000_000)?);

    let file = tempfile::Builder::new().suffix(".ron").tempfile()?;
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/workloads/kernels/vector_add.ptx");
    std::fs::write(&file, MANY_LAUNCHES.replace("\"SOURCE\"", &format!("{source:?}")))?;
    for launches in [100, 10_000] {
        let Cost { seconds, mebibytes, .. } =
            cost(&format!("{} --param launches={launches}", file.path().display()))?;
        println!("{launches} launches: {seconds:.2} s, {mebibytes:.0} MiB");
    }
    Ok(())
}
