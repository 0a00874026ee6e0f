//! `--check races`.

use serde_json::{Value, json};
use warpsim::report::KernelDefect;
use warpsim::sim_core::check::Checks;
use warpsim::{Options, Plan, Report, Simulation, load_config, workloads};

use crate::library::small_sizes;
use crate::{ENGINES, Folder, kernel};

/// A folder with one of `tests/kernels`, and the names of its kernels.
pub(crate) fn specimens(name: &str) -> (Folder, Vec<String>) {
    let (folder, kernels) = (Folder::new(), concat!(env!("CARGO_MANIFEST_DIR"), "/tests/kernels"));
    let read = |extension: &str| std::fs::read_to_string(format!("{kernels}/{name}.{extension}")).unwrap();
    ["cu", "ptx"].iter().for_each(|extension| folder.write(&format!("{name}.{extension}"), read(extension)));
    let names: Vec<_> =
        read("ptx").split(".entry ").skip(1).map(|rest| rest.split('(').next().unwrap().to_owned()).collect();
    assert!(names.len() > 10);
    (folder, names)
}

/// Runs each kernel with `flags`, and holds the worst defect to the start of its name.
pub(crate) fn assert_verdicts(file: &str, flags: &str) {
    let (folder, names) = specimens(file.split('.').next().unwrap());
    let mut wrong = Vec::new();
    for (name, engine) in names.iter().flat_map(|name| ENGINES.map(|engine| (name, engine))) {
        let outcome =
            folder.run(&format!("run {file} --kernel {name} --json --set sm_count=4 {flags} {engine}"));
        assert_ne!(outcome.code, Some(2), "{}", outcome.stderr);
        let defects = outcome.json()["defects"].as_array().unwrap().clone();
        let is_named = |defect: &Value| {
            defect["severity"] == "error" && name.starts_with(defect["kind"].as_str().unwrap())
        };
        let is_right = match outcome.code {
            Some(0) => name.starts_with(if defects.is_empty() { "clean" } else { "warning" }),
            _ => defects.iter().any(is_named) && outcome.json()["fault"].is_null(),
        };
        wrong.extend((!is_right).then(|| format!("{name} {engine}:\n{}", outcome.stderr)));
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

const LAUNCH: &str = "--grid 6 --block 64 --arg i32[1024] --check races";

#[test]
fn each_way_to_synchronise_passes_and_each_omission_is_found() {
    assert_verdicts("ordering.ptx", LAUNCH);
}

#[test]
#[ignore = "needs nvcc"]
fn the_cards_own_code_gets_the_same_verdicts_needs_nvcc() {
    assert_verdicts("ordering.ptx", &format!("{LAUNCH} --assembler ptxas"));
}

#[test]
fn the_advice_fits_the_race() {
    let (folder, _) = specimens("ordering");
    for (name, advice) in [
        ("race_between_lanes", "__syncwarp()"),
        ("race_across_warps_despite_a_warp_barrier", "__syncthreads()"),
        ("race_of_increments", "atomicAdd()"),
        ("race_of_the_first_block_with_the_last", "second launch"),
        ("race_without_a_release", "__threadfence()"),
        ("race_in_a_lock_without_fences", "__threadfence"),
        ("race_with_fences_of_block_scope", "widen"),
        ("race_of_atomics_of_block_scope", "widen"),
    ] {
        folder.run(&format!("run ordering.ptx --kernel {name} {LAUNCH} --functional")).exits(1, &[advice]);
    }
}

#[test]
fn a_race_is_told_once_with_both_accesses() {
    let folder = Folder::new();
    let body = "mov.u32 %x, tile; mad.lo.u32 %x, %t, 4, %x; mad.wide.u32 %a, %t, 4, %out;\n\
                st.shared.u32 [%x], %t;\nxor.b32 %x, %x, 128;\nld.shared.u32 %x, [%x];\nst.global.u32 [%a], %x;";
    folder.write("k.ptx", kernel(".shared .align 256 .u32 tile[64];", body));
    let run = |flags: &str| {
        folder.run(&format!("run k.ptx --grid 1 --block 64 --arg u32[64] --functional {flags}"))
    };
    insta::assert_snapshot!(run("--check races").exits(1, &[]).stderr);
    let report = run("--check all --json --save out").exits(1, &[]).json();
    let race = report["defects"].as_array().unwrap().iter().find(|defect| defect["kind"] == "race").unwrap();
    assert_eq!(
        (&report["passed"], &race["variable"], &race["offset"]),
        (&json!(false), &json!("tile"), &json!(128))
    );
    assert_eq!(
        race["sites"][0],
        json!({"action": "read", "block": [0, 0, 0], "thread": [0, 0, 0], "line": 11})
    );
    assert_eq!(
        race["sites"][1],
        json!({"action": "write", "block": [0, 0, 0], "thread": [32, 0, 0], "line": 9})
    );
    assert!(!folder.path("out/arg0.npy").exists() && run("--json").succeeds().json()["defects"].is_null());
    run("--check race").exits(2, &["races"]);
}

#[test]
fn checking_changes_no_figure_and_its_report_depends_on_no_thread_or_window() {
    let (folder, _) = specimens("ordering");
    for name in ["race_without_an_acquire", "clean_lock"] {
        let run = |flags: &str| {
            folder
                .run(&format!(
                    "run ordering.ptx --kernel {name} --grid 6 --block 64 --arg i32[1024] --json {flags}"
                ))
                .json()
        };
        let checked = run("--check all --threads 1");
        assert_eq!(checked["kernels"], run("")["kernels"]);
        assert_eq!(checked, run("--check all --threads 3 --window 7"));
    }
}

fn checked(plan: &Plan, checks: Checks) -> Report {
    let mut options = Options::default();
    // Without its barrier a kernel may compute anything, and loop on it.
    (options.functional, options.checks, options.max_cycles) = (true, checks, Some(3_000_000));
    Simulation::new(plan, load_config("h100").unwrap(), options).unwrap().run(&mut ()).unwrap()
}

fn errors(report: &Report) -> impl Iterator<Item = &KernelDefect> {
    report.defects.iter().filter(|defect| defect.is_error())
}

/// The race that comes of taking out the barrier on a line, if there is one.
fn without_line(plan: &Plan, text: &str, line: u32) -> Option<KernelDefect> {
    let (folder, mut plan) = (Folder::new(), plan.clone());
    let lines: Vec<_> =
        text.lines().zip(1..).map(|(text, number)| if number == line { "" } else { text }).collect();
    folder.write("seeded.ptx", lines.join("\n"));
    plan.source = Some(folder.path("seeded.ptx"));
    errors(&checked(&plan, Checks::RACES)).next().cloned()
}

/// The lines of the block barriers that a run executed, in the file's order.
fn barriers(report: &Report) -> Vec<u32> {
    let mut lines = Vec::new();
    for profile in report.launches.iter().flatten() {
        let code = profile.kernel().code.iter().zip(&profile.kernel().origins).zip(&profile.instructions);
        let executed = code.filter(|((one, _), counters)| {
            matches!(one.op, warpsim::isa::Op::Barrier(_)) && counters.executed > 0
        });
        lines.extend(executed.map(|((_, origin), _)| origin.line));
    }
    lines.sort_unstable();
    lines.dedup();
    lines
}

/// These read, with plain loads, distances that other threads are lowering. Either value will do for them.
const RACY: [&str; 2] = ["bfs", "graph-relaxation"];

/// Whether a workload, which must have no race, gets one when its first barrier is taken out; if it has a barrier.
fn seed(name: &str) -> Option<bool> {
    let plan = Plan::workload(name, &small_sizes(name)).unwrap();
    let text = plan.code(&load_config("h100").unwrap().target()).unwrap().source.text;
    let report = text.contains("bar.sync").then(|| checked(&plan, Checks::RACES))?;
    assert_eq!(report.failures().next(), None, "{name}");
    let race = without_line(&plan, &text, *barriers(&report).first()?);
    Some(
        race.is_some_and(|race| {
            race.defect.sites.iter().filter(|site| site.place.origin.line > 0).count() == 2
        }),
    )
}

#[test]
fn the_classic_kernels_race_once_their_first_barrier_is_taken_out() {
    for name in [
        "transpose-tiled",
        "matmul-tiled",
        "reduce-sequential",
        "reduce-shuffle",
        "scan",
        "histogram-private",
    ] {
        assert_eq!(seed(name), Some(true), "{name}");
    }
}

#[test]
#[ignore = "needs a release build"]
fn so_does_the_whole_library_needs_release() {
    let seeded = workloads().filter(|name| !RACY.contains(name)).filter_map(|name| Some((name, seed(name)?)));
    let (found, missed): (Vec<_>, Vec<_>) = seeded.partition(|&(_, is_found)| is_found);
    println!("{} found", found.len());
    assert_eq!(missed.iter().map(|&(name, _)| name).collect::<Vec<_>>(), [""; 0]);
    assert!(found.len() >= 20);
}

#[test]
fn library_code_that_synchronises_in_subtle_ways_passes_every_check() {
    for name in ["cub-scan", "cholesky", "hash-table"] {
        let report = checked(&Plan::workload(name, &small_sizes(name)).unwrap(), Checks::all());
        assert_eq!(report.failures().next(), None, "{name}");
    }
}
