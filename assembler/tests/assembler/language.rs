//! Whole kernels from nvcc that use the corners of PTX, against a real GPU.

use warpsim_assembler::{Module, Source};

use crate::harness::{ENGINES, digest, fixture, options, words_of};

/// Runs each kernel that `source` has, and returns how many that is.
pub(crate) fn check(source: &Source) -> usize {
    let recorded = std::fs::read_to_string(fixture("language/results.txt")).unwrap();
    let module = Module::parse(source).unwrap_or_else(|error| panic!("{error}"));
    let mut wrong = Vec::new();
    for signature in module.signatures() {
        let program = module.assemble(&options(&signature.name)).unwrap_or_else(|error| panic!("{error}"));
        for engine in ENGINES {
            let results = words_of(&program, engine, 2, 64).into_iter().flat_map(u32::to_le_bytes);
            let line = format!("{} {}", digest(results), signature.name);
            if !recorded.lines().any(|recorded| recorded == line) {
                wrong.push((signature.name.clone(), engine));
            }
        }
    }
    assert!(wrong.is_empty(), "these do not give the GPU's results: {wrong:?}");
    module.signatures().len()
}

#[test]
fn optimised_kernels_give_the_gpus_results() {
    assert_eq!(check(&Source::read(&fixture("language/optimised.ptx")).unwrap()), 9);
}

#[test]
fn debug_builds_give_the_gpus_results() {
    assert_eq!(check(&Source::read(&fixture("language/debug.ptx")).unwrap()), 4);
}
