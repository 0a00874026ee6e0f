//! Each instruction with every type and modifier that ptxas accepts for it, against a real GPU.
//!
//! `fixtures/README.md` describes the forms and their operands.

use std::collections::HashSet;
use std::fmt::Write;

use isa::Dim3;
use sim_core::Engine;
use warpsim_assembler::{Source, assemble};

use crate::harness::{digest, fixture, options, run};

pub(crate) const THREADS: usize = 512;
/// Each thread has a place for a number, and then a byte for each of two predicates.
pub(crate) const RESULT_BYTES: usize = 16;
/// Forms that share a kernel, and so the loading of the operands.
const BATCH: usize = 16;

pub(crate) fn kernel(forms: &[&str]) -> Source {
    let mut text = include_str!("../fixtures/forms/prologue.ptx").to_owned();
    for form in forms {
        writeln!(text, "{form}").unwrap();
        for (register, ty) in [("%H", "b16"), ("%R", "b32"), ("%D", "b64")] {
            if form.contains(register) {
                writeln!(text, "st.global.{ty} [%at], {register};").unwrap();
            }
        }
        for (predicate, offset) in [("%P", 8), ("%Q", 9)] {
            if form.contains(predicate) {
                writeln!(text, "selp.b32 %t, 1, 0, {predicate}; st.global.u8 [%at+{offset}], %t;").unwrap();
            }
        }
        writeln!(text, "add.u64 %at, %at, {};", THREADS * RESULT_BYTES).unwrap();
    }
    Source::new("forms.ptx", text + "}")
}

/// The results of each form in turn.
pub(crate) fn results(forms: &[&str], engine: Engine) -> Result<Vec<u8>, Box<dyn std::error::Error>> {
    let program = assemble(&kernel(forms), &options("forms"))?;
    let operands = std::fs::read(fixture("forms/operands.bin"))?;
    let mut buffers = [operands, vec![0; forms.len() * THREADS * RESULT_BYTES]];
    run(&program, engine, [1, THREADS as u32].map(Dim3::linear), &mut buffers)?;
    let [_, results] = buffers;
    Ok(results)
}

fn check(engine: Engine, is_chosen: impl Fn(&str) -> bool) {
    let recorded = std::fs::read_to_string(fixture("forms/results.txt")).unwrap();
    let known = std::fs::read_to_string(fixture("forms/known_differences.txt")).unwrap();
    let known: HashSet<&str> = known.lines().collect();
    let lines = recorded.lines().map(|line| line.split_once(' ').unwrap());
    let (digests, forms): (Vec<&str>, Vec<&str>) =
        lines.filter(|(_, form)| is_chosen(form) && !known.contains(form)).unzip();
    assert!(forms.len() > 100);
    let mut wrong: Vec<&str> = Vec::new();
    for (digests, forms) in digests.chunks(BATCH).zip(forms.chunks(BATCH)) {
        let results = results(forms, engine).unwrap_or_else(|error| panic!("{error}\nin {forms:#?}"));
        let ours = results.chunks(THREADS * RESULT_BYTES).map(|results| digest(results.iter().copied()));
        wrong.extend(
            ours.zip(digests).zip(forms).filter(|((ours, gpu), _)| ours != *gpu).map(|(_, form)| form),
        );
    }
    assert!(wrong.is_empty(), "{} forms do not give the GPU's results: {wrong:#?}", wrong.len());
}

#[test]
fn conversions_give_the_gpus_bits() {
    check(Engine::Functional, |form| form.starts_with("cvt"));
}

#[test]
fn other_forms_give_the_gpus_bits() {
    check(Engine::Functional, |form| !form.starts_with("cvt"));
}

/// The engines share their arithmetic, but each has its own way to memory.
#[test]
fn memory_forms_give_the_gpus_bits_in_the_timing_model() {
    check(Engine::Timed, |form| form.contains('['));
}
