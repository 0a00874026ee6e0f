//! Random programs compute the same however they are compiled and run.
//!
//! `WARPSIM_RANDOM_PROGRAMS=5000` tries more than the usual few, and `=5000..6000` goes on from there.

use isa::{Dim3, Program};
use sim_core::Engine;
use strum::VariantArray;
use warpsim_assembler::{Options, Pass, Passes, Source, assemble};

use super::generator::{BLOCKS, THREAD_BYTES, THREADS, program};
use crate::harness::{options, run};

const USUAL_PROGRAMS: u64 = 6;
/// A program in which lanes at different depths of a recursion come to share a path.
const UNEVEN_RECURSION: u64 = 22;

fn compile(source: &Source, passes: Passes, max_registers: Option<u32>) -> Program {
    let options = Options { passes: passes.verified(), max_registers, ..options("random") };
    assemble(source, &options).unwrap_or_else(|error| panic!("{error}"))
}

fn results(program: &Program, engine: Engine) -> Result<Vec<u8>, String> {
    let bytes = (BLOCKS * THREADS + 1) * THREAD_BYTES;
    let mut buffers = [(0..bytes).map(|index| (index * 37 + index / 251) as u8).collect()];
    program.validate().map_err(|error| error.to_string())?;
    run(program, engine, [BLOCKS, THREADS].map(Dim3::linear), &mut buffers)
        .map_err(|error| error.to_string())?;
    let [buffer] = buffers;
    Ok(buffer)
}

fn seeds() -> Vec<u64> {
    let Ok(wanted) = std::env::var("WARPSIM_RANDOM_PROGRAMS") else {
        return (0..USUAL_PROGRAMS).chain([UNEVEN_RECURSION]).collect();
    };
    let (first, end) = wanted.split_once("..").unwrap_or(("0", &wanted));
    (first.parse().unwrap()..end.parse().unwrap()).collect()
}

#[test]
fn no_pass_register_limit_or_engine_changes_a_result() {
    for seed in seeds() {
        let source = Source::new(format!("seed {seed}"), program(seed));
        let expected = results(&compile(&source, Passes::NONE, None), Engine::Functional).unwrap();
        let pass = Pass::VARIANTS[seed as usize % Pass::VARIANTS.len()];
        let debug = Source::new(&source.name, source.text.replace("sm_90", "sm_90, debug"));
        for (what, source, passes, max_registers, engine) in [
            ("a debug build", &debug, Passes::ALL, Some(32), Engine::Functional),
            ("every pass", &source, Passes::ALL, None, Engine::Functional),
            ("every pass, 24 registers and timing", &source, Passes::ALL, Some(24), Engine::Timed),
            (&format!("all but `{pass}`"), &source, Passes::ALL.without(pass), None, Engine::Functional),
            (
                &format!("only `{pass}`, and 24 registers"),
                &source,
                Passes::NONE.with(pass),
                Some(24),
                Engine::Functional,
            ),
        ] {
            let actual = results(&compile(source, passes, max_registers), engine);
            if actual.as_ref() != Ok(&expected) {
                let path = format!("{}/random-{seed}.ptx", env!("CARGO_TARGET_TMPDIR"));
                std::fs::write(&path, &source.text).unwrap();
                panic!(
                    "with {what}, {path} {}",
                    actual.map_or_else(|error| error, |_| "computes something else".into())
                );
            }
        }
    }
}
