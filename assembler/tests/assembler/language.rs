//! Whole kernels from nvcc that use the corners of PTX, against a real GPU.

use warpsim_assembler::{Module, Source};

use crate::harness::{assert_as_recorded, fixture, options};

/// Runs each kernel that `source` has, and returns how many that is.
pub(crate) fn check(source: &Source) -> usize {
    let module = Module::parse(source).unwrap_or_else(|error| panic!("{error}"));
    let programs =
        module.signatures().into_iter().map(|signature| module.assemble(&options(&signature.name)));
    assert_as_recorded(programs, "language/results.txt");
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
