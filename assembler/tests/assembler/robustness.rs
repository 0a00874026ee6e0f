//! Whatever is done to a PTX file, the assembler gives a program or a diagnostic: no panic, no hang.

use isa::Target;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use warpsim_assembler::{Options, Source, assemble};

const SAMPLE: &str = include_str!("../fixtures/sample.ptx");

/// Words that are likely to be at the edge of something.
const AWKWARD: [&str; 16] = [
    "0",
    "-1",
    "255",
    "4294967295",
    "9223372036854775807",
    "-9223372036854775808",
    "_",
    "{}",
    "()",
    "[]",
    ".v8",
    ".b128",
    ".pred",
    ".extern",
    "é",
    "",
];

/// Returns whether `text` assembled.
fn check(text: &str) -> bool {
    match assemble(&Source::new("k.ptx", text), &Options::new(Target::SM_90)) {
        Ok(program) => program.validate().unwrap_or_else(|invalid| panic!("{invalid:?} from\n{text}")),
        Err(diagnostic) => {
            assert!(diagnostic.to_string().starts_with("error: "));
            assert!(diagnostic.line().is_some_and(|line| line <= text.lines().count() + 1), "{diagnostic}");
            return false;
        }
    }
    true
}

fn runner(cases: u32) -> TestRunner {
    let config = Config { cases, failure_persistence: None, ..Config::default() };
    TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::XorShift))
}

/// `text` cut into names, numbers, dotted words and single other characters.
fn pieces(text: &str) -> Vec<&str> {
    let continues = |a: &u8, b: &u8| {
        (a.is_ascii_alphanumeric() || b"._%$".contains(a)) && (b.is_ascii_alphanumeric() || *b == b'_')
    };
    text.as_bytes().chunk_by(continues).map(|piece| str::from_utf8(piece).unwrap()).collect()
}

#[test]
fn a_file_cut_short_is_refused_unless_it_ends_between_items() {
    assert!(check(SAMPLE));
    let kernel = SAMPLE.find(".entry").unwrap() + 1..SAMPLE.rfind('}').unwrap();
    for end in 0..SAMPLE.len() {
        assert!(!(check(&SAMPLE[..end]) && kernel.contains(&end)), "cut at {end}");
    }
}

#[test]
fn replacing_words_never_panics() {
    let sample = pieces(SAMPLE);
    let places: Vec<usize> = (0..sample.len()).filter(|&place| !sample[place].trim().is_empty()).collect();
    // A word of the same kind gets past the parser, to where the rules and the compiler are.
    let edit = (select(places), any::<Index>(), proptest::option::weighted(0.3, select(&AWKWARD[..])));
    let test = |edits: Vec<(usize, Index, Option<&str>)>| {
        let mut text = sample.clone();
        for (place, choice, awkward) in edits {
            let kind = |piece: &str| {
                piece.bytes().next().map(|byte| {
                    if byte.is_ascii_digit() {
                        b'0'
                    } else if byte.is_ascii_alphabetic() {
                        b'a'
                    } else {
                        byte
                    }
                })
            };
            let alike: Vec<&str> =
                sample.iter().copied().filter(|piece| kind(piece) == kind(sample[place])).collect();
            text[place] = awkward.unwrap_or(alike[choice.index(alike.len())]);
        }
        check(&text.concat());
        Ok(())
    };
    runner(1500).run(&proptest::collection::vec(edit, 1..3), test).unwrap();
}

#[test]
fn moving_lines_never_panics() {
    let test = |moves: Vec<(Index, Index, bool)>| {
        let mut lines: Vec<&str> = SAMPLE.lines().collect();
        for (from, to, keep) in moves {
            let line = lines.remove(from.index(lines.len()));
            if keep {
                lines.insert(to.index(lines.len()), line);
            }
        }
        check(&lines.join("\n"));
        Ok(())
    };
    runner(500).run(&proptest::collection::vec(any::<(Index, Index, bool)>(), 1..4), test).unwrap();
}
