//! Damaged files are read or refused with their name, and never panic or hang.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};
use warpsim_job::Session;

use crate::{Memory, files, npy, workload, workloads};

const SPLINTERS: &[&str] = &[
    "",
    "(",
    ")",
    "[",
    "]",
    "{",
    "}",
    ",",
    ":",
    "\"",
    "'",
    "-",
    "0",
    "99999999999999999999",
    "<<",
    "/*",
    "//",
    "é",
    "\\",
    "r#",
    "\0",
    "nan",
    "1e400",
    "True",
    "..",
];

/// `original` with a few stretches replaced, and sometimes cut short.
fn mutated(original: Vec<u8>) -> impl Strategy<Value = Vec<u8>> {
    let edits = prop::collection::vec((any::<Index>(), 0..4usize, select(SPLINTERS)), 1..4);
    (edits, prop::option::weighted(0.1, any::<Index>())).prop_map(move |(edits, cut)| {
        let mut bytes = original.clone();
        for (place, removed, splinter) in edits {
            let start = place.index(bytes.len());
            bytes.splice(start..bytes.len().min(start + removed), splinter.bytes());
        }
        bytes.truncate(cut.map_or(bytes.len(), |cut| cut.index(bytes.len())));
        bytes
    })
}

proptest! {
    #![proptest_config(Config { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn workloads(bytes in mutated(workloads::SAMPLE.into())) {
        match workload(&String::from_utf8_lossy(&bytes)) {
            Ok(job) => drop(Session::upload(&job, &mut Memory::default()).and_then(|mut session| session.check())),
            Err(error) => prop_assert!(error.to_string().contains("w.ron"), "{error}"),
        }
    }

    #[test]
    fn tensor_maps(bytes in mutated(crate::tensor_maps::SAMPLE.into())) {
        if let Err(error) = workload(&String::from_utf8_lossy(&bytes)) {
            prop_assert!(error.to_string().contains("w.ron"), "{error}");
        }
    }

    #[test]
    fn arrays(bytes in mutated(npy("'>i2'", "True", "(2, 3, 2)", &[7; 24]))) {
        match files::read(&bytes) {
            Ok(data) => prop_assert!(data.len() < bytes.len()),
            Err(error) => prop_assert!(error.to_string().contains(".npy"), "{error}"),
        }
    }

    #[test]
    fn arguments(bytes in mutated("i16[3 * 4, 2]:random(-5, 1 << 9, seed = 3)".into())) {
        if let Err(error) = crate::single(&[&String::from_utf8_lossy(&bytes)]) {
            prop_assert!(error.to_string().starts_with("argument 0: "), "{error}");
        }
    }
}
