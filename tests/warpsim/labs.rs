//! `warpsim lab`, and the book's chapters that it writes.

use std::fs;
use std::path::{Path, PathBuf};

use crate::Folder;

/// A teacher's own lab, whose figures can be worked out by hand: n floats are n / 8 sectors.
const LAB: &str = r#"(
    title: "Sectors <script>",
    prediction: (question: "How many times as many?", of: ("loads", "256"), over: ("loads", "64")),
    definitions: [("bytes", "32"), ("fetched", "bytes * l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum")],
    plots: [(
        title: "Bytes",
        set: ["workload=scale.ron", "config=classroom"],
        vary: "n=64,256",
        x: (label: "floats"),
        y: (label: "bytes", formula: "fetched"),
        curves: [(name: "loads"), (name: "halved", set: ["bytes=16"])],
    )],
)"#;

fn course(lab: &str) -> Folder {
    let folder = Folder::new();
    folder.write("week 1/mine.ron", lab);
    folder.write(
        "week 1/scale.ron",
        r#"(source: "../scale.ptx", parameters: {"n": 64}, buffers: {"x": "f32[n]:constant(1)"},
            launches: [(grid: "n / 32", block: 32, args: ["x", "x", "f32:2", "u32:n"])],
            checks: [(buffer: "x", values: [2])])"#,
    );
    folder
}

fn run(folder: &Folder, flags: &str) -> crate::Outcome {
    folder.run_words(["lab", "week 1/mine.ron"].into_iter().chain(flags.split_whitespace()))
}

fn chapters() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("book/src/labs")
}

#[test]
fn a_teachers_lab_asks_plots_and_answers() {
    let folder = course(&format!("\u{feff}{}", LAB.replace('\n', "\r\n")));
    let text = run(&folder, "--predict 3 --save out").succeeds().stdout;
    for part in [
        "Predict: How many",
        "| 256    |  1024 |    512 |",
        "You predicted 3. The simulator gives 4. The timing of classroom",
    ] {
        assert!(text.contains(part), "{text}");
    }
    let read = |name| fs::read_to_string(folder.path(name)).unwrap();
    assert!(
        read("out/mine.md").starts_with("# Sectors \\<script>") && read("out/mine-1.svg").starts_with("<svg")
    );
    assert!(run(&folder, "--set bytes=1").succeeds().stdout.contains("| 256    |    32 |    512 |"));
}

#[test]
fn mistakes_in_a_lab_are_named() {
    for (right, wrong, cause) in [
        ("title: \"Bytes\"", "titel: \"Bytes\"", "mine.ron:6: Unexpected field named `titel`"),
        ("title: \"Sectors", "version: 2, title: \"Sectors", "has version 2"),
        ("of: (\"loads\"", "of: (\"load\"", "did you mean `loads`"),
        ("\"256\")", "\"257\")", "only at 64, 256"),
        ("\"workload=scale.ron\", ", "", "nothing says what to run"),
        ("config=classroom", "classroom", "expected PATH=VALUE"),
        ("formula: \"fetched\"", "formula: \"fetchd\"", "did you mean `fetched`"),
        ("n=64,256", "n=1..20000", "10000 points"),
    ] {
        assert!(LAB.contains(right));
        run(&course(&LAB.replace(right, wrong)), "").exits(2, &["mine.ron", cause]);
    }
    Folder::new().run("lab coalesing").exits(2, &["did you mean `coalescing`"]);
}

#[test]
fn a_kernel_at_fault_names_its_point() {
    let folder = course(LAB);
    folder.write("scale.ptx", crate::SCALE.replace("mul.f32", "add.f32"));
    run(&folder, "--save out").exits(1, &["n=64", "does not match"]);
    assert!(!folder.path("out/mine.md").exists());
}

#[test]
fn every_built_in_lab_loads_copies_and_has_a_chapter() {
    let folder = Folder::new();
    let (list, contents) = (folder.run("lab").succeeds().stdout, include_str!("../../book/src/SUMMARY.md"));
    assert_eq!(list.lines().count(), warpsim::labs().count());
    for name in warpsim::labs() {
        assert!(
            contents.contains(&format!("(labs/{name}.md)")) && chapters().join(format!("{name}.md")).exists(),
            "{name}"
        );
    }
    folder.run("lab atomics --out mine.ron").succeeds();
    folder.run("lab caches --out mine.ron").exits(2, &["exists and differs"]);
    let text = folder.run("lab mine.ron --threads 2").succeeds().stdout;
    // One chapter stands for all, which only a release build is fast enough to repeat.
    let chapter = fs::read_to_string(chapters().join("atomics.md")).unwrap();
    for row in text.lines().filter(|line| line.starts_with("| ")) {
        assert!(chapter.contains(row), "{row} is new; run `warpsim lab --all --save book/src/labs`");
    }
    assert!(text.contains("| real H100 |") && text.contains("and a real H100"), "{text}");
}

#[test]
#[ignore = "needs a release build"]
fn the_books_chapters_are_what_the_labs_write_needs_release() {
    let folder = Folder::new();
    folder.run("lab --all --save labs").succeeds();
    let files = |folder: &Path| {
        let entries = fs::read_dir(folder).unwrap().map(Result::unwrap);
        entries
            .map(|entry| (entry.file_name(), fs::read_to_string(entry.path()).unwrap()))
            .collect::<std::collections::BTreeMap<_, _>>()
    };
    assert!(
        files(&folder.path("labs")) == files(&chapters()),
        "run `warpsim lab --all --save book/src/labs`"
    );
}

#[test]
#[ignore = "needs a release build"]
fn the_exercises_commands_work_needs_release() {
    for name in warpsim::labs() {
        let chapter = fs::read_to_string(chapters().join(format!("{name}.md"))).unwrap();
        let (_, exercises) = chapter.split_once("## Going further").unwrap();
        for command in exercises.lines().filter_map(|line| line.strip_prefix("    warpsim ")) {
            let no_store = if command.starts_with("sweep") { "--no-store" } else { "" };
            Folder::new().run(&format!("{command} {no_store}")).succeeds();
        }
    }
}

#[test]
fn the_three_bugs_show_as_the_book_says_and_in_a_copy() {
    let folder = Folder::new();
    let text = folder.run("lab bugs --save out").succeeds().stdout;
    for part in ["race on byte", "uninitialised read of byte 128 of `bins`", "hang: ", "best[0] = 50"] {
        assert!(text.contains(part), "{text}");
    }
    let read = |folder: PathBuf| fs::read_to_string(folder.join("bugs.md")).unwrap();
    assert!(read(folder.path("out")) == read(chapters()), "run `warpsim lab bugs --save book/src/labs`");

    folder.run("lab bugs --out bugs.ron").succeeds();
    assert!(folder.run("lab bugs.ron").succeeds().stdout.contains("race on byte"));
    folder.run("run bugs/prefix-sum.ron").succeeds();
    folder.run("run bugs/prefix-sum.ron --functional --param n=64").exits(1, &["does not match"]);
    folder.run("run bugs/histogram.ron --param threads=256 --check all").succeeds();
    folder.run("run bugs/auction.ron").exits(1, &["hang", "`lock`"]);
    folder.write("bugs/bugs.cu", "// mine");
    folder.run("lab bugs --out bugs.ron").exits(2, &["bugs.cu exists and differs"]);
}

#[test]
#[ignore = "needs nvcc"]
fn the_three_cures_work_needs_nvcc() {
    let folder = Folder::new();
    folder.run("lab bugs --out bugs.ron").succeeds();
    let cured = fs::read_to_string(folder.path("bugs/bugs.cu"))
        .unwrap()
        .replace("sums[t] += below;", "__syncthreads(); sums[t] += below;")
        .replace(
            "if (t < 64) bins[t] = 0;",
            "for (unsigned bin = t; bin < 64; bin += blockDim.x) bins[bin] = 0;",
        )
        .replace("if (bid <= best[0]) return;", "if (bid > best[0]) {")
        .replace("best[1] = blockIdx.x;", "best[1] = blockIdx.x; }");
    for name in ["prefix-sum", "histogram", "auction"] {
        folder.write("cured.cu", &cured);
        folder.run(&format!("run bugs/{name}.ron --check all --source bugs/bugs.cu")).exits(1, &[]);
        folder.run(&format!("run bugs/{name}.ron --check all --source cured.cu")).succeeds();
    }
}
