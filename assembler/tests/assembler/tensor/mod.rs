//! The matrix instructions against what an H100 made of the same kernels: every bit of their results, and their cycles.

mod forms;
mod timings;

use std::collections::HashMap;

use isa::{Dim3, Program, Target};
use sim_core::{Address, ConfigError, ConfigFile, Engine, Gpu, Launch};
use warpsim_assembler::{Assembler, Options, Passes, Source, assemble};

use self::forms::{Case, PATTERNS};
use crate::harness::{ENGINES, digest, fixture};

/// One SM of the H100, with some cases' kernels loaded.
struct Bench {
    gpu: Gpu,
    program: std::sync::Arc<Program>,
    module: sim_core::ModuleId,
    inputs: HashMap<(&'static str, &'static str), Address>,
}

impl Bench {
    fn new(cases: &[Case], options: &Options) -> Self {
        let program = assemble(&Source::new("cases.ptx", forms::module(cases)), options);
        let program = std::sync::Arc::new(program.unwrap_or_else(|error| panic!("{error}")));
        let preset = std::fs::read_to_string(fixture("../../../configs/h100.ron")).unwrap();
        let no_base = |base: &str| -> Result<ConfigFile, ConfigError> { panic!("there is no {base}") };
        let mut config = ConfigFile::parse(&preset, no_base).unwrap().config;
        (config.sm_count, config.l2.size_kib) = (1, 1280);
        let mut gpu = Gpu::new(config).unwrap();
        Self { module: gpu.load(program.clone()).unwrap(), gpu, program, inputs: HashMap::new() }
    }

    fn run(&mut self, case: &Case, pattern: &'static str, engine: Engine) -> Vec<u8> {
        let mut buffer = |bytes: &[u8]| {
            let address = self.gpu.memory_mut().allocate("a buffer", bytes.len() as u64).unwrap();
            self.gpu.memory_mut().write(address, bytes).unwrap();
            address
        };
        let mut output = vec![0; case.output_bytes];
        let [a, b, c] = case.types.map(|ty| {
            *self.inputs.entry((ty, pattern)).or_insert_with(|| buffer(&forms::input(ty, pattern)))
        });
        let out = buffer(&output);
        let arguments =
            [a.0, b.0, c.0, out.0].into_iter().chain(case.descriptors).flat_map(u64::to_le_bytes).collect();
        let kernel =
            self.program.kernels.iter().position(|kernel| kernel.signature.name == case.kernel).unwrap();
        let mut launch =
            Launch::new(self.module, kernel, Dim3::linear(1), Dim3::linear(case.threads as u32), arguments);
        (launch.engine, launch.max_cycles) = (engine, Some(5_000_000));
        self.gpu.run(launch, &mut ()).unwrap_or_else(|error| panic!("{}: {error}", case.name));
        self.gpu.memory().read(out, &mut output).unwrap();
        output
    }
}

/// What the card gave in each case of a family.
fn recorded(family: &str) -> HashMap<String, Vec<String>> {
    let text = std::fs::read_to_string(fixture(&format!("tensor/{family}.txt"))).unwrap();
    let lines = text.lines().filter_map(|line| line.strip_prefix(family)?.trim().split_once(' '));
    lines.map(|(name, figures)| (name.into(), figures.split(' ').map(String::from).collect())).collect()
}

fn options(assembler: Assembler) -> Options {
    Options { assembler, passes: Passes::ALL.verified(), ..Options::new(Target::SM_90) }
}

/// The engines share their arithmetic, so the timed one runs only the first pattern.
fn assert_the_cards_bits(cases: &[Case], options: &Options) {
    let (mut bench, recorded, mut wrong) = (Bench::new(cases, options), recorded("results"), Vec::new());
    for case in cases {
        let patterns =
            PATTERNS.into_iter().enumerate().take(if case.is_movement() { 1 } else { PATTERNS.len() });
        for (index, pattern) in patterns {
            for &engine in &ENGINES[..if index == 0 { 2 } else { 1 }] {
                let ours = digest(bench.run(case, pattern, engine));
                if recorded.get(&case.name).map(|digests| &digests[index]) != Some(&ours) {
                    wrong.push(format!("{} {pattern} {engine:?} {ours}", case.name));
                }
            }
        }
    }
    assert!(wrong.is_empty(), "these do not give the GPU's bits:\n{}", wrong.join("\n"));
}

/// Each case's cycles over the card's, for its slowest warp.
fn cycle_ratios(cases: &[Case], assembler: Assembler) -> Vec<(&str, f64)> {
    let (mut bench, recorded) = (Bench::new(cases, &options(assembler)), recorded("cycles"));
    let mut ratios = Vec::new();
    for case in cases {
        let output = bench.run(case, PATTERNS[0], Engine::Timed);
        let ours = output.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).max().unwrap();
        let cards = recorded[&case.name].iter().map(|cycles| cycles.parse::<u32>().unwrap()).max().unwrap();
        println!("{} {ours} {cards}", case.name);
        ratios.push((case.name.as_str(), f64::from(ours) / f64::from(cards)));
    }
    ratios
}

#[test]
fn every_form_gives_the_gpus_bits() {
    assert_the_cards_bits(&forms::cases(), &options(Assembler::Builtin));
}

#[test]
fn fp8_gives_the_same_bits_where_one_instruction_does_it() {
    let mut cases = forms::cases();
    cases.retain(|case| case.name.starts_with("mma") && case.types[0].starts_with('e'));
    assert_the_cards_bits(&cases, &Options::new(Target { compute_capability: 89, ..Target::SM_90 }));
}

#[test]
#[ignore = "needs ptxas and nvdisasm"]
fn needs_nvcc_every_form_gives_the_gpus_bits() {
    assert_the_cards_bits(&forms::cases(), &options(Assembler::Ptxas));
}

#[test]
#[ignore = "needs ptxas and nvdisasm"]
fn needs_nvcc_microbenchmarks_take_the_gpus_time() {
    let cases = timings::cases();
    let errors: Vec<_> =
        cycle_ratios(&cases, Assembler::Ptxas).iter().map(|(_, ratio)| (ratio - 1.0).abs()).collect();
    let (mean, near) = (
        errors.iter().sum::<f64>() / errors.len() as f64,
        errors.iter().filter(|&&error| error <= 0.1).count(),
    );
    // The book's figures.
    assert!(
        mean < 0.06 && near >= 461,
        "the mean error is {mean}, and {near} of {} are within 10%",
        errors.len()
    );
}
