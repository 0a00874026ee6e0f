//! Checks that bound counters, and the book's example of grading with them.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use serde_json::json;

use crate::{Folder, Outcome};

/// Two launches that each load 8 sectors, with these checks on line 3.
fn run(folder: &Folder, checks: &str, flags: &str) -> Outcome {
    let text = r#"(source: "scale.ptx", parameters: {"n": 64}, buffers: {"x": "f32[n]:constant(1)"},
        launches: [(grid: 2, block: 32, args: ["x", "x", "f32:2", "u32:n"], repeat: 2)],
        checks: [CHECKS])"#;
    folder.write("homework.ron", text.replace("CHECKS", &checks.replace("SECTORS", SECTORS)));
    folder.run(&format!("run homework.ron --config classroom {flags}"))
}

const SECTORS: &str = "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum";

#[test]
fn a_bound_holds_the_sum_over_the_launches() {
    let folder = Folder::new();
    let exact =
        r#"(counter: "SECTORS", at_least: 16, at_most: "n / 4"), (counter: "n / SECTORS", at_most: 4)"#;
    assert!(run(&folder, exact, "").succeeds().stdout.contains("is 16, which is at least 16 and at most 16"));
    run(&folder, r#"(counter: "SECTORS", at_least: 17)"#, "").exits(1, &["is 16, but must be at least 17"]);

    let report =
        run(&folder, r#"(counter: "SECTORS", at_most: 15)"#, "--json --save out").exits(1, &[]).json();
    assert_eq!(
        report["checks"],
        json!([{"kind": "bound", "counter": SECTORS, "value": 16.0, "at_most": 15.0, "passed": false}])
    );
    assert!(report["passed"] == false && !folder.path("out/x.npy").exists());
}

#[test]
fn a_ratio_of_nothing_fails() {
    run(&Folder::new(), r#"(counter: "divergent_branches / divergent_branches", at_most: 1)"#, "")
        .exits(1, &["NaN"]);
}

#[test]
fn without_timing_a_warning_says_that_bounds_are_not_checked() {
    run(&Folder::new(), r#"(counter: "cycles", at_most: 1)"#, "--functional").exits(0, &["are not checked"]);
}

#[test]
fn mistakes_in_a_bound_are_named_and_placed() {
    for (check, cause) in [
        (r#"(counter: "cylces", at_most: 1)"#, "did you mean `cycles`"),
        (r#"(counter: "cycles")"#, "with `at_least` or `at_most`"),
        (r#"(counter: "cycles", buffer: "x", at_most: 1)"#, "with `at_least` or `at_most`"),
        (r#"(buffer: "x", values: [4], at_most: 1)"#, "with `at_least` or `at_most`"),
        (r#"(counter: "cycles", at_least: 2, at_most: 1)"#, "more than `at_most`"),
        (r#"(counter: "cycles", at_most: "1 / 0")"#, "must be finite"),
    ] {
        run(&Folder::new(), check, "").exits(2, &["homework.ron:3", cause]);
    }
}

#[test]
#[ignore = "needs nvcc"]
fn the_books_submissions_get_the_books_verdicts_needs_nvcc() {
    let (example, folder) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/grading"), Folder::new());
    for entry in fs::read_dir(example.join("submissions")).unwrap().map(Result::unwrap) {
        fs::copy(entry.path(), folder.0.path().join(entry.file_name())).unwrap();
    }
    let binaries = Path::new(env!("CARGO_BIN_EXE_warpsim")).parent().unwrap().to_owned();
    let path = env::join_paths([binaries].into_iter().chain(env::split_paths(&env::var_os("PATH").unwrap())));
    let mut grade = Command::new("bash");
    grade
        .args(["grade.sh", "homework.ron"])
        .arg(folder.0.path())
        .current_dir(&example)
        .env("PATH", path.unwrap());
    let verdicts = String::from_utf8(grade.output().unwrap().stdout).unwrap();
    assert_eq!(verdicts, fs::read_to_string(example.join("verdicts.txt")).unwrap());
    for (name, cause) in [
        ("broken", "\"row\" is undefined"),
        ("copy", "does not match"),
        ("endless", "hang: the kernel can never finish"),
        ("scattered", "op_st.sum` is 262144, but must be at most 32768"),
    ] {
        let report = fs::read_to_string(folder.path(&format!("{name}.txt"))).unwrap();
        assert!(report.contains(cause), "{report}");
    }
    folder.run_words(["run", example.join("homework.ron").to_str().unwrap()]).succeeds();
}
