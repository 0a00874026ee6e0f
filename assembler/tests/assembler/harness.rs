//! Assembles kernels and runs them on buffers.

use std::io::Read;
use std::path::{Path, PathBuf};

use isa::{Dim3, Program, Target};
use sim_core::{ConfigError, ConfigFile, Engine, Gpu, Launch, LaunchError};
use warpsim_assembler::{Diagnostic, Options, Source, assemble};

pub(crate) const ENGINES: [Engine; 2] = [Engine::Functional, Engine::Timed];

/// A path under `tests/fixtures`.
pub(crate) fn fixture(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(path)
}

pub(crate) fn unzipped(path: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    flate2::read::GzDecoder::new(std::fs::File::open(fixture(path)).unwrap())
        .read_to_end(&mut bytes)
        .unwrap();
    bytes
}

pub(crate) fn options(kernel: &str) -> Options {
    Options { kernels: vec![kernel.to_owned()], ..Options::new(Target::SM_90) }
}

/// Panics with the diagnostic as the user would see it.
pub(crate) fn compile(source: &Source, kernel: &str) -> Program {
    assemble(source, &options(kernel)).unwrap_or_else(|error| panic!("{error}"))
}

/// A small GPU, which is quick to set up.
pub(crate) fn gpu() -> Gpu {
    let preset = |name: &str| {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../configs/{name}.ron"));
        std::fs::read_to_string(path).unwrap()
    };
    let no_base = |base: &str| -> Result<ConfigFile, ConfigError> { panic!("{base} should not have a base") };
    let file =
        ConfigFile::parse(&preset("classroom"), |base| ConfigFile::parse(&preset(base), no_base)).unwrap();
    Gpu::new(file.config).unwrap()
}

/// Runs the program's first kernel with one pointer for each buffer, and leaves the results in the buffers.
pub(crate) fn run(
    program: &Program,
    engine: Engine,
    [grid, block]: [Dim3; 2],
    buffers: &mut [Vec<u8>],
) -> Result<(), LaunchError> {
    let mut gpu = gpu();
    let mut addresses = Vec::new();
    for buffer in buffers.iter() {
        let address = gpu.memory_mut().allocate("a buffer", buffer.len() as u64)?;
        gpu.memory_mut().write(address, buffer)?;
        addresses.push(address);
    }
    let arguments = addresses.iter().flat_map(|address| address.0.to_le_bytes()).collect();
    let mut launch = Launch::new(gpu.load(program.clone())?, 0, grid, block, arguments);
    (launch.engine, launch.max_cycles) = (engine, Some(50_000_000));
    gpu.run(launch, &mut ())?;
    for (buffer, address) in buffers.iter_mut().zip(addresses) {
        gpu.memory().read(address, buffer)?;
    }
    Ok(())
}

/// Runs a kernel whose one parameter points to a word for each thread, and returns the words.
pub(crate) fn words_of(program: &Program, engine: Engine, blocks: u32, threads: u32) -> Vec<u32> {
    let mut buffers = [vec![0; 4 * (blocks * threads) as usize]];
    let shape = [blocks, threads].map(Dim3::linear);
    run(program, engine, shape, &mut buffers).unwrap_or_else(|error| panic!("{error}"));
    buffers[0].as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect()
}

/// FNV-1a, which is all that is kept of most recorded results.
pub(crate) fn digest(bytes: impl IntoIterator<Item = u8>) -> String {
    let hash = bytes
        .into_iter()
        .fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    format!("{hash:08x}")
}

/// Runs each program's kernel in both engines, and looks for the digest of its results in the fixture `recorded`.
pub(crate) fn assert_as_recorded(
    programs: impl Iterator<Item = Result<Program, Diagnostic>>,
    recorded: &str,
) {
    let recorded = std::fs::read_to_string(fixture(recorded)).unwrap();
    let mut wrong = Vec::new();
    for program in programs {
        let program = program.unwrap_or_else(|error| panic!("{error}"));
        let name = &program.kernels[0].signature.name;
        for engine in ENGINES {
            let results = words_of(&program, engine, 2, 64).into_iter().flat_map(u32::to_le_bytes);
            let line = format!("{} {name}", digest(results));
            if !recorded.lines().any(|recorded| recorded == line) {
                wrong.push((name.clone(), engine));
            }
        }
    }
    assert!(wrong.is_empty(), "these do not give the GPU's results: {wrong:?}");
}
