//! Imported SASS against a real GPU. The listings in `fixtures/sass` need no toolkit; the rest runs ptxas.

use isa::{Dim3, Program};
use sim_core::Engine;
use warpsim_assembler::ptxas::Sass;
use warpsim_assembler::{Assembler, Diagnostic, Module, Options, Source, assemble};

use crate::forms;
use crate::harness::{assert_as_recorded, digest, fixture, options, run, unzipped};

/// What ptxas made of `language/NAME.ptx`.
fn stored(name: &str) -> (Source, Sass) {
    let listing = String::from_utf8(unzipped(&format!("sass/{name}.sass.gz"))).unwrap();
    let sass = Sass { cubin: unzipped(&format!("sass/{name}.cubin.gz")), listing };
    (Source::read(&fixture(&format!("language/{name}.ptx"))).unwrap(), sass)
}

fn import(source: &Source, sass: &Sass, kernel: usize) -> Result<Program, Diagnostic> {
    sass.import(source, &Module::parse(source)?.signatures()[kernel..=kernel])
}

/// Runs each kernel of `source`, and looks for the digest of its results in the file `recorded`.
fn check(source: &Source, sass: &Sass, recorded: &str) {
    let signatures = Module::parse(source).unwrap().signatures();
    // CUB adds a kernel of its own, which takes no buffer.
    let kernels = (0..signatures.len()).filter(|&kernel| !signatures[kernel].parameters.is_empty());
    assert_as_recorded(kernels.map(|kernel| import(source, sass, kernel)), recorded);
}

#[test]
fn optimised_code_gives_the_gpus_results() {
    let (source, sass) = stored("optimised");
    check(&source, &sass, "language/results.txt");
}

#[test]
fn debug_code_is_linked_and_gives_the_gpus_results() {
    let (source, sass) = stored("debug");
    check(&source, &sass, "language/results.txt");
}

#[test]
fn imported_code_survives_its_text_form() {
    for name in ["optimised", "debug"] {
        let (source, sass) = stored(name);
        let program = sass.import(&source, &Module::parse(&source).unwrap().signatures()).unwrap();
        let again = isa::text::parse(&isa::text::print(&program)).unwrap();
        assert_eq!(again.variables, program.variables);
        for (again, kernel) in again.kernels.iter().zip(&program.kernels) {
            assert_eq!(
                (&again.signature, &again.code, &again.banks),
                (&kernel.signature, &kernel.code, &kernel.banks)
            );
            assert!(!again.counters.is_empty() && kernel.counters.starts_with(&again.counters));
        }
    }
}

#[test]
fn instructions_keep_their_ptx_lines() {
    let (source, sass) = stored("optimised");
    let kernel = import(&source, &sass, 0).unwrap().kernels.remove(0);
    let store =
        kernel.code.iter().rposition(|instruction| instruction.op.to_string().starts_with("st.global"));
    let line = source.text.lines().nth(kernel.origins[store.unwrap()].line as usize - 1).unwrap();
    assert!(line.contains("st.global"), "{line}");
}

#[test]
fn an_unknown_opcode_or_modifier_is_refused_by_name() {
    for unknown in ["TEX.E", "STG.NEW.E"] {
        let (source, mut sass) = stored("optimised");
        sass.listing = sass.listing.replace("STG.E", unknown);
        let error = import(&source, &sass, 0).unwrap_err();
        assert!(error.message().contains(unknown) && error.line().is_some(), "{error}");
    }
}

mod needs_nvcc {
    use warpsim_assembler::cuda;

    use super::*;
    use crate::harness::{ENGINES, words_of};

    fn with_ptxas(kernel: &str) -> Options {
        Options { assembler: Assembler::Ptxas, ..options(kernel) }
    }

    #[test]
    #[ignore = "needs ptxas and nvdisasm"]
    fn every_form_of_every_instruction_gives_the_gpus_bits() {
        let recorded = std::fs::read_to_string(fixture("forms/results.txt")).unwrap();

        let lines = recorded.lines().map(|line| line.split_once(' ').unwrap());
        let (digests, texts): (Vec<&str>, Vec<&str>) = lines.unzip();
        let mut wrong = Vec::new();
        for (digests, texts) in digests.chunks(128).zip(texts.chunks(128)) {
            let program = assemble(&forms::kernel(texts), &with_ptxas("forms"))
                .unwrap_or_else(|error| panic!("{error}"));
            let each = forms::THREADS * forms::RESULT_BYTES;
            let mut buffers =
                [std::fs::read(fixture("forms/operands.bin")).unwrap(), vec![0; texts.len() * each]];
            run(&program, Engine::Functional, [1, forms::THREADS as u32].map(Dim3::linear), &mut buffers)
                .unwrap();
            let ours = buffers[1].chunks(each).map(|results| digest(results.iter().copied()));
            wrong.extend(
                ours.zip(digests).zip(texts).filter(|((ours, gpu), _)| ours != *gpu).map(|(_, text)| *text),
            );
        }
        assert!(wrong.is_empty(), "{wrong:#?}");
    }

    #[test]
    #[ignore = "needs nvcc, ptxas and nvdisasm"]
    fn tiles_of_several_warps_reduce_with_either_assembler() {
        let ptx = cuda::compile(&fixture("cuda/tiles.cu"), &cuda::Options::default()).unwrap().ptx;
        for options in [options("tiles"), with_ptxas("tiles")] {
            let program = assemble(&ptx, &options).unwrap_or_else(|error| panic!("{error}"));
            for engine in ENGINES {
                assert_eq!(words_of(&program, engine, 1, 128), [[2016; 64], [6112; 64]].concat());
            }
        }
    }

    #[test]
    #[ignore = "needs ptxas and nvdisasm"]
    fn a_serialised_commit_reads_no_matrix() {
        let text = ".version 8.0 .target sm_90a, debug .address_size 64 .entry k(.param .u64 out) {
        wgmma.fence.sync.aligned; wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0; ret; }
        .section .debug_info {} .section .debug_abbrev {}";
        let program = assemble(&Source::new("k.ptx", text), &with_ptxas("k")).unwrap();
        assert!(program.kernels[0].code.iter().any(|one| one.op == isa::MatrixOp::Commit.into()));
        assert_eq!(words_of(&program, Engine::Timed, 1, 128), [0; 128]);
    }

    #[test]
    #[ignore = "needs ptxas and nvdisasm"]
    fn spills_are_told_from_other_accesses_to_the_stack() {
        let each = |line: fn(usize) -> String| (0..60).map(line).collect::<String>();
        let text = format!(
            ".version 9.9 .target sm_90 .address_size 64 .entry k(.param .u64 out) {{
            .reg .u32 r<60>; .reg .u64 a; ld.param.u64 a, [out]; {} {} }}",
            each(|word| format!("ld.volatile.global.u32 r{word}, [a+{}];\n", 4 * word)),
            each(|word| format!("st.volatile.global.u32 [a+{}], r{word};\n", 8 * word)),
        );
        let options = Options { max_registers: Some(32), ..with_ptxas("k") };
        let kernel = assemble(&Source::new("k.ptx", text), &options).unwrap().kernels.remove(0);
        assert!((4 * 28..=kernel.stack_bytes).contains(&kernel.spill_bytes), "{}", kernel.spill_bytes);
        for (instruction, origin) in kernel.code.iter().zip(&kernel.origins) {
            assert_eq!(origin.is_spill, instruction.op.space() == Some(isa::Space::Local));
        }
    }

    #[test]
    #[ignore = "needs nvcc, ptxas and nvdisasm"]
    fn libraries_give_the_gpus_results() {
        let compiled = cuda::compile(&fixture("sass/libraries.cu"), &cuda::Options::default())
            .unwrap_or_else(|error| panic!("{error}"));
        let sass = Sass::compile(&compiled.ptx, &Options::new(isa::Target::SM_90))
            .unwrap_or_else(|error| panic!("{error}"));
        check(&compiled.ptx, &sass, "sass/libraries.txt");
    }
}
