//! The `isa` and `control` cases of the reference suite, against a real GPU, in both engines.

use std::io::Read;

use half::f16;
use isa::Dim3;
use warpsim_assembler::{Module, Source};

use crate::harness::{ENGINES, fixture, options, run};

/// One line of `cases.txt`, with its share of `buffers.bin.gz`.
struct Case<'a> {
    kernel: &'a str,
    shape: [Dim3; 2],
    buffers: Vec<Vec<u8>>,
    outputs: Vec<Output<'a>>,
}

struct Output<'a> {
    argument: usize,
    expected: &'a [u8],
    /// For an approximate instruction, the size of its numbers and their relative tolerance.
    tolerance: Option<(usize, f64)>,
}

fn parse<'a>(line: &'a str, data: &mut &'a [u8]) -> (&'a str, Case<'a>) {
    let words: Vec<_> = line.split(' ').collect();
    let shape = [words[2], words[3]].map(|size| {
        let axes: Vec<_> = size.split(',').map(|axis| axis.parse().unwrap()).collect();
        Dim3 { x: axes[0], y: axes[1], z: axes[2] }
    });
    let mut case = Case { kernel: words[1], shape, buffers: Vec::new(), outputs: Vec::new() };
    for (argument, word) in words[4..].iter().enumerate() {
        let fields: Vec<_> = word.split(':').collect();
        let bytes = data.split_off(..fields[1].parse().unwrap()).unwrap();
        if fields[0] == "in" {
            case.buffers.push(bytes.to_vec());
            continue;
        }
        let tolerance = fields.get(2).map(|size| (size.parse().unwrap(), fields[3].parse().unwrap()));
        case.buffers.push(vec![0; bytes.len()]);
        case.outputs.push(Output { argument, expected: bytes, tolerance });
    }
    (words[0], case)
}

fn numbers(bytes: &[u8], size: usize) -> Vec<f64> {
    match size {
        2 => bytes.as_chunks().0.iter().map(|&bits| f16::from_le_bytes(bits).into()).collect(),
        4 => bytes.as_chunks().0.iter().map(|&bits| f32::from_le_bytes(bits).into()).collect(),
        _ => bytes.as_chunks().0.iter().map(|&bits| f64::from_le_bytes(bits)).collect(),
    }
}

impl Output<'_> {
    /// The first byte of `actual` that is wrong.
    fn first_error(&self, actual: &[u8]) -> Option<usize> {
        let Some((size, tolerance)) = self.tolerance else {
            return actual.iter().zip(self.expected).position(|(actual, expected)| actual != expected);
        };
        let (actual, expected) = (numbers(actual, size), numbers(self.expected, size));
        let mean = expected.iter().map(|number| number.abs()).sum::<f64>() / expected.len() as f64;
        let is_close =
            |actual: f64, expected: f64| (actual - expected).abs() <= tolerance * (expected.abs() + mean);
        actual
            .into_iter()
            .zip(expected)
            .position(|(actual, expected)| !is_close(actual, expected))
            .map(|index| index * size)
    }
}

fn check(prefix: &str, expected_count: usize) {
    let mut data = Vec::new();
    let compressed = std::fs::File::open(fixture("suite/buffers.bin.gz")).unwrap();
    flate2::read::GzDecoder::new(compressed).read_to_end(&mut data).unwrap();
    let (list, mut data) = (std::fs::read_to_string(fixture("suite/cases.txt")).unwrap(), &data[..]);
    let mut cases: Vec<_> = list.lines().map(|line| parse(line, &mut data)).collect();
    cases.retain(|(file, _)| file.starts_with(prefix));
    assert_eq!(cases.len(), expected_count);

    let mut wrong = Vec::new();
    for cases in cases.chunk_by(|a, b| a.0 == b.0) {
        let source = Source::read(&fixture("suite").join(cases[0].0)).unwrap();
        let module = Module::parse(&source).unwrap_or_else(|error| panic!("{error}"));
        for (_, case) in cases {
            let program = module.assemble(&options(case.kernel)).unwrap_or_else(|error| panic!("{error}"));
            for engine in ENGINES {
                let mut buffers = case.buffers.clone();
                let mut complain =
                    |what: String| wrong.push(format!("{} in {engine:?}: {what}", case.kernel));
                if let Err(error) = run(&program, engine, case.shape, &mut buffers) {
                    complain(error.to_string());
                    continue;
                }
                for output in &case.outputs {
                    if let Some(byte) = output.first_error(&buffers[output.argument]) {
                        complain(format!("argument {} differs at byte {byte}", output.argument));
                    }
                }
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn instructions_give_the_gpus_results() {
    check("isa_", 434);
}

#[test]
fn control_flow_gives_the_gpus_results() {
    check("control_", 10);
}
