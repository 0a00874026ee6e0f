//! Bad input exits with 2 and names its cause; files as people save them are as good as clean ones.

use crate::{Folder, RUN_SCALE, SCALE, kernel};

#[test]
fn bad_flags_are_refused_with_their_cause() {
    let folder = Folder::new();
    for (right, wrong, cause) in [
        ("scale.ptx", "missing.ptx", "cannot read missing.ptx"),
        ("--grid 2", "", "--grid is missing"),
        ("--grid 2", "--grid 0", "at least 1"),
        ("--block 32", "--block 32,33", "1056 threads, but the limit is 1024"),
        ("--arg u32:64", "", "takes 4 arguments, but got 3"),
        ("u32:64", "u64:64", "8 bytes, but `n` takes 4"),
        ("f32[64]:range", "@missing.npy", "argument 0: missing.npy"),
        ("f32[64]:range", "f32[1<<40]", "`dram.size_mib`"),
        ("run", "run --kernel scal", "scale"),
        ("run", "run --shared-bytes 1000000", "does not fit an SM"),
        ("run", "run --config h1000", "did you mean `h100`?"),
        ("run", "run --set sm_cont=66", "sm_count"),
        ("run", "run --set sm_count=0", "sm_count"),
        ("run", "run --set sm_count", "PATH=VALUE"),
        ("run", "run --expect 2=c.npy", "not a buffer"),
        ("run", "run -D TILE=4", ".cu"),
        ("run", "run --save scale.ptx", "cannot write scale.ptx"),
    ] {
        let outcome = folder.run(&format!("{} --json", RUN_SCALE.replace(right, wrong))).exits(2, &[cause]);
        assert_eq!(outcome.stdout, "");
    }
}

#[test]
fn bad_workload_flags_are_refused_with_their_cause() {
    let folder = Folder::new();
    folder.run("run vector-ad").exits(2, &["did you mean `vector-add`?"]);
    folder.run("run vector-add --param m=1").exits(2, &["`m` is not a parameter", "block, n"]);
    folder.run("run vector-add --param n=1.5").exits(2, &["not a whole number"]);
    folder.run("run vector-add --grid 4").exits(2, &["--grid", "--param"]);
    folder
        .run("run vector-add --param n=9 --param block=2048")
        .exits(2, &["vector-add.ron:", "2048 threads"]);
}

#[test]
fn broken_ptx_is_refused_at_its_line() {
    let folder = Folder::new();
    for (body, cause) in [
        ("add.u32 %x, %t 1;", "expected `,`"),
        ("mult.lo.u32 %x, %t, %t;", "did you mean `mul`?"),
        ("add.u32 %y, %t, 1;", "undeclared register `%y`"),
        ("bra nowhere;", "undeclared label"),
        ("add.u64 %a, %out, %t;", "type mismatch"),
        ("suld.b.1d.b32.zero {%x}, [%out, {%t}];", "not implemented"),
    ] {
        folder.write("k.ptx", kernel("", body));
        folder.run("run k.ptx --grid 1 --block 1 --arg u32[1]").exits(2, &["k.ptx:8", cause]);
    }
    for (text, cause) in [("", "empty"), ("#include <cstdio>\n", ".cu"), (&SCALE[..400], "end of the file")] {
        folder.write("scale.ptx", text);
        folder.run(RUN_SCALE).exits(2, &["scale.ptx:", cause]);
    }
}

#[test]
fn an_argument_of_another_kind_gets_a_warning() {
    Folder::new().run(&RUN_SCALE.replace("f32:2", "i32:2")).exits(0, &["warning", "`factor`"]);
}

#[test]
fn a_config_file_is_complete_or_names_its_base() {
    let folder = Folder::new();
    folder.run("config classroom --set sm_count=3 --out gpus.ron").succeeds();
    folder.write("mine/gpu.ron", r#"(base: "../gpus.ron", sm: (max_blocks: 5))"#);
    let report =
        folder.run(&format!("{RUN_SCALE} --config mine/gpu.ron --set l2.ways=4 --json")).succeeds().json();
    let config = &report["config"];
    assert_eq!(
        [&config["sm_count"], &config["l2"]["ways"], &report["kernels"][0]["blocks_per_sm"]],
        [3, 4, 5]
    );
}

#[test]
fn a_mistake_in_a_config_is_placed() {
    let folder = Folder::new();
    folder.write("typo.ron", "(\n  base: \"h100\",\n  sm_cuont: 4,\n)");
    folder.run("config typo.ron").exits(2, &["typo.ron:3", "sm_count"]);
    folder.write("circle.ron", r#"(base: "circle.ron")"#);
    folder.run("config circle.ron").exits(2, &["circle"]);
}

#[test]
fn files_as_people_save_them_give_the_same_report() {
    let workload = r#"(
    source: "the kernel.ptx",
    buffers: {"x": "f32[64]:range"},
    launches: [(grid: 2, block: 32, args: ["x", "x", "f32:3", "u32:64"])],
    checks: [(buffer: "x", equals: "f32[64]:range(0, 3)")],
)
"#;
    let report = |save: fn(&str) -> String| {
        let folder = Folder::new();
        folder.write("week 1/the kernel.ptx", save(SCALE));
        folder.write("week 1/my lab.ron", save(workload));
        folder.write("my gpu.ron", save("(\n    base: \"classroom\",\n    sm_count: 1,\n)\n"));
        folder.run_words(["run", "week 1/my lab.ron", "--config", "my gpu.ron"]).succeeds()
    };
    let on_windows = |text: &str| {
        format!("\u{feff}{} // größer", text.trim_end().replace("    ", "\t").replace('\n', "\r\n"))
    };
    assert_eq!(report(on_windows), report(str::to_owned));
}
