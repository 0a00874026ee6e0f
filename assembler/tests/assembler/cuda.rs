//! `.cu` files, through each compiler.

use isa::Dim3;
use sim_core::Engine;
use warpsim_assembler::Source;
use warpsim_assembler::cuda::{self, Compiler};

use crate::harness::{compile, fixture, run, words_of};

fn ptx(path: &str, compiler: Option<Compiler>, defines: &[&str]) -> Source {
    let compiler = Some(compiler.expect("the compiler is installed"));
    let defines = defines.iter().map(|&define| define.to_owned()).collect();
    let options = cuda::Options { defines, compiler, ..Default::default() };
    cuda::compile(&fixture(path), &options).unwrap_or_else(|error| panic!("{error}")).ptx
}

const FUNCTIONS: [fn(f64) -> f64; 9] = [
    f64::exp,
    |x| x.abs().ln(),
    f64::sin,
    f64::cos,
    f64::tan,
    f64::tanh,
    |x| x.abs().powf(1.5),
    |x| x.abs().sqrt(),
    f64::exp2,
];

/// From a number to its bytes, and back.
type Codec<const SIZE: usize> = (fn(f64) -> [u8; SIZE], fn([u8; SIZE]) -> f64);

/// Compares a kernel that tabulates `FUNCTIONS` with the host's library.
fn check_mathematics<const SIZE: usize>(
    source: &Source,
    kernel: &str,
    (encode, decode): Codec<SIZE>,
    tolerance: f64,
) {
    let arguments = (0..128).map(|index| (f64::from(index) - 63.7).powi(3) / 4000.0);
    let mut table = [arguments.flat_map(|x| [encode(x); 10]).flatten().collect::<Vec<u8>>()];
    run(&compile(source, kernel), Engine::Functional, [1, 128].map(Dim3::linear), &mut table).unwrap();
    for row in table[0].as_chunks().0.chunks(10) {
        let x = decode(row[0]);
        for (index, (function, &result)) in FUNCTIONS.iter().zip(&row[1..]).enumerate() {
            let error = (decode(result) / function(x) - 1.0).abs();
            assert!(error < tolerance, "{kernel}: function {index} of {x} is off by {error}");
        }
    }
}

fn check_course(compiler: Option<Compiler>) {
    let source = ptx("cuda/course.cu", compiler, &[]);
    let together = compile(&source, "together");
    assert_eq!(words_of(&together, Engine::Functional, 1, 64), [2191; 64]);
    let lines = together.kernels[0].origins.iter().filter_map(|origin| origin.source);
    let mut in_course = lines.filter(|line| together.files[line.file as usize].path.ends_with("course.cu"));
    assert!(in_course.any(|line| line.line == 26), "the atomic add keeps its line");
    check_mathematics(
        &source,
        "singles",
        (|x| (x as f32).to_le_bytes(), |x| f32::from_le_bytes(x).into()),
        1e-6,
    );
    check_mathematics(&source, "doubles", (f64::to_le_bytes, f64::from_le_bytes), 2e-14);
}

#[test]
fn a_missing_file_is_named() {
    let error = cuda::compile("no such.cu".as_ref(), &Default::default()).unwrap_err();
    assert!(error.message().starts_with("cannot compile no such.cu: "), "{error}");
}

mod needs_nvcc {
    use super::*;

    #[test]
    #[ignore = "needs nvcc"]
    fn a_students_file_runs_by_its_kernels_plain_name() {
        let source = ptx("cuda/homework.cu", Compiler::find_nvcc(), &["SCALE=3"]);
        assert_eq!(words_of(&compile(&source, "fill<2>"), Engine::Functional, 1, 4), [2, 5, 8, 11]);
    }

    #[test]
    #[ignore = "needs nvcc"]
    fn an_error_is_passed_on_with_the_compilers_name() {
        let options = cuda::Options { compiler: Compiler::find_nvcc(), ..Default::default() };
        let message = cuda::compile(&fixture("cuda/homework.cu"), &options).unwrap_err().to_string();
        assert!(
            message.contains("nvcc 1") && message.contains("scale.h:1") && message.contains("SCALE"),
            "{message}"
        );
    }

    #[test]
    #[ignore = "needs nvcc"]
    fn a_courses_kernels_run() {
        check_course(Compiler::find_nvcc());
    }
}

mod needs_clang {
    use super::*;

    #[test]
    #[ignore = "needs clang"]
    fn a_courses_kernels_run() {
        check_course(Compiler::find_clang());
    }

    #[test]
    #[ignore = "needs clang"]
    fn clangs_ptx_gives_the_results_of_nvccs_on_the_gpu() {
        let source = ptx("language/kernels.cu", Compiler::find_clang(), &["WITHOUT_LIBRARIES"]);
        assert!(crate::language::check(&source) >= 3);
    }
}
