//! The built-in workloads, and what workload files can do.

use std::fs;

use crate::{Folder, SCALE};

#[test]
fn threads_and_windows_change_nothing() {
    let run = |flags| Folder::new().run(&format!("run vector-add --param n=50000 --json {flags}")).succeeds();
    let alone = run("--threads 1");
    assert!(alone == run("--threads 2") && alone == run("--threads 1 --window 1"));
}

#[test]
fn another_source_is_held_to_the_workloads_own_reference() {
    let folder = Folder::new();
    folder.run("workloads vector-add --out .").succeeds();
    let ptx = fs::read_to_string(folder.path("kernels/vector_add.ptx")).unwrap();
    folder.write("kernels/vector_add.ptx", ptx.replace("add.f32", "sub.f32"));
    folder
        .run("run vector-add --param n=100 --source kernels/vector_add.ptx")
        .exits(1, &["100 of 100 elements"]);
    folder.run("workloads vector-add --out .").exits(2, &["vector_add.ptx exists and differs"]);
}

#[test]
fn launches_share_memory_and_a_warm_cache() {
    let folder = Folder::new();
    folder.write("scale.ptx", SCALE);
    folder.write(
        "chain.ron",
        r#"(source: "scale.ptx", buffers: {"x": "f32[64]:constant(1)"},
            launches: [
                (grid: 2, block: 32, args: ["x", "x", "f32:10", "u32:64"], functional: true),
                (grid: 2, block: 32, args: ["x", "x", "f32:i + 2", "u32:64"], repeat: 2, index: "i"),
                (grid: 2, block: 32, args: ["x", "x", "f32:-1", "u32:64"], cache: Cold),
            ],
            checks: [(buffer: "x", equals: "f32[64]:constant(-60)")])"#,
    );
    let report = folder.run("run chain.ron --config classroom --json").succeeds().json();
    let read = |launch: usize| report["kernels"][launch]["metrics"]["dram__bytes_read.sum"].as_f64();
    assert_eq!([0, 1, 2, 3].map(read), [None, Some(256.0), Some(0.0), Some(256.0)]);
    assert!(folder.run("run chain.ron --config classroom").stdout.contains("the longest of 4 launches"));
}

#[test]
#[ignore = "needs nvcc"]
fn a_students_cuda_file_needs_nvcc() {
    let folder = Folder::new();
    folder.write(
        "my add.cu",
        "#include <cstdio>\n\
         __global__ void vector_add(const float *a, const float *b, float *c, int n) {\n\
             int i = blockIdx.x * blockDim.x + threadIdx.x;\n\
             if (i < n) c[i] = a[i] OPERATOR b[i];\n\
         }\n\
         int main() { printf(\"hello\"); }\n",
    );
    let run =
        |define| folder.run_words(["run", "vector-add", "--param=n=999", "--source", "my add.cu", define]);
    let report = run("-DOPERATOR=+").succeeds().stdout;
    assert!(report.contains("my add.cu:4") && report.contains("Compiled by nvcc"), "{report}");
    run("-DOPERATOR=-").exits(1, &["does not match"]);
}
