use std::path::Path;

use isa::Dim3;
use warpsim_job::{Argument, Cache, Role, Workload};

use crate::{assert_refused, workload};

pub(crate) const SAMPLE: &str = r#"// Größe: a comment that is not ASCII
(
    version: 1,
    source: "k.ptx",
    parameters: {"n": 100, "half": "n / 2"},
    defines: {"TILE": "half / 5"},
    buffers: {"a": "f32[n]:random(-1, 1)", "b": "u32[half, 2]:permutation", "want": "f32[n]"},
    setup: [(kernel: "build", grid: 1, block: (8, "half"), args: ["b"])],
    launches: [
        (repeat: 2, index: "level", launches: [
            (kernel: "step", grid: "ceil_div(n, 32), 2", block: 32, args: ["a", "u8:level + 1"]),
            (kernel: "swap", grid: 1, block: 1, functional: true),
        ]),
        (kernel: "last", grid: 1, block: 1, shared_bytes: "4 * n", cache: Cold),
    ],
    checks: [(buffer: "a", equals: "want", reference: (kernel: "truth", grid: 1, block: 1), tolerance: 1e-5)],
)
"#;

#[test]
fn launches_are_unrolled_with_helpers_first() {
    let job = workload(SAMPLE).unwrap();
    let order: Vec<_> =
        job.launches.iter().map(|l| (l.kernel.as_deref().unwrap(), l.role, l.cache)).collect();
    let expected = [
        ("build", Role::Helper, Cache::Cold),
        ("truth", Role::Helper, Cache::Cold),
        ("step", Role::Timed, Cache::Cold),
        ("swap", Role::Functional, Cache::Warm),
        ("step", Role::Timed, Cache::Warm),
        ("swap", Role::Functional, Cache::Warm),
        ("last", Role::Timed, Cache::Cold),
    ];
    assert_eq!(order, expected);
    assert_eq!(job.launches[0].block, Dim3 { x: 8, y: 50, z: 1 });
    assert_eq!(job.launches[2].grid, Dim3 { x: 4, y: 2, z: 1 });
    assert!(matches!(&job.launches[4].arguments[1], Argument::Value(level) if level.bytes == [2]));
    assert_eq!(job.launches[6].place.as_deref(), Some("w.ron:14"));
}

#[test]
fn an_override_reaches_what_depends_on_it() {
    let workload = Workload::parse(Path::new("my labs/w.ron"), SAMPLE).unwrap();
    let job = workload.job(&[("n".to_owned(), 10)].into()).unwrap();
    assert_eq!(job.buffers[1].layout.to_string(), "u32[5, 2]");
    assert_eq!(job.defines, ["TILE=1"]);
    assert_eq!(job.source, Path::new("my labs/k.ptx"));
    assert_refused(workload.job(&[("N".to_owned(), 10)].into()), "did you mean `n`?");
}

#[test]
fn a_file_as_people_save_it_is_the_same_job() {
    let saved = format!("\u{feff}{}", SAMPLE.trim_end().replace('\n', "\r\n").replace("    ", "\t"));
    assert_eq!(workload(&saved), workload(SAMPLE));
    assert_eq!(workload(&format!("{SAMPLE}// no newline after this")), workload(SAMPLE));
}

#[test]
fn mistakes_are_named_with_their_line() {
    for (right, wrong, message) in [
        ("version: 1", "novelty: 1, version: 2", "w.ron: this workload has version 2, but"),
        ("n / 2", "m / 2", "w.ron:5: `m` is not a parameter"),
        (r#""want": "f32"#, r#""a": "f32"#, "w.ron:7: `a` is declared twice"),
        (r#"args: ["b"]"#, r#"args: ["c"]"#, "w.ron:8: `c` is not a buffer"),
        (r#"args: ["b"]"#, r#"args: ["n"]"#, "such as i32:n"),
        ("repeat: 2", "repeat: 1000000000", "w.ron:10: too many launches"),
        ("repeat: 2", "repeat: 2, grid: 1", "not both"),
        ("block: 32,", "", "w.ron:11: a launch needs a `grid` and a `block`"),
        ("functional", "functionnal", "w.ron:12: Unexpected field named `functionnal`"),
        ("4 * n", "4 * level", "w.ron:14: `level` is not a parameter"),
        ("1e-5", "-1", "w.ron:16: a tolerance"),
    ] {
        assert_refused(workload(&SAMPLE.replace(right, wrong)), message);
    }
}
