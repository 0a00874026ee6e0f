//! What kernels need of the runtime: textures, the heap, `alloca`, grid barriers and `assert`. Each check runs in
//! both engines, and on both assemblers' code.

use std::sync::Arc;

use isa::{Dim3, Program, Target};
use sim_core::{
    Address, AddressProblem, Channel, Engine, FaultKind, Gpu, Launch, LaunchError, ModuleId, Profile,
    Texture, TextureError,
};
use warpsim_assembler::{Assembler, Options, Source, assemble};

use crate::harness::{ENGINES, fixture, gpu, unzipped};

struct Rig {
    gpu: Gpu,
    program: Arc<Program>,
    module: ModuleId,
    engine: Engine,
}

impl Rig {
    fn new(program: &Arc<Program>, engine: Engine) -> Self {
        let mut gpu = gpu();
        Self { module: gpu.load(Arc::clone(program)).unwrap(), gpu, program: Arc::clone(program), engine }
    }

    fn buffer(&mut self, bytes: &[u8]) -> u64 {
        let address = self.gpu.memory_mut().allocate("a buffer", bytes.len() as u64).unwrap();
        self.gpu.memory_mut().write(address, bytes).unwrap();
        address.0
    }

    fn words(&mut self, words: impl IntoIterator<Item = u32>) -> u64 {
        self.buffer(&words.into_iter().flat_map(u32::to_le_bytes).collect::<Vec<_>>())
    }

    fn read(&self, address: u64, count: usize) -> Vec<u32> {
        let mut bytes = vec![0; 4 * count];
        self.gpu.memory().read(Address(address), &mut bytes).unwrap();
        bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect()
    }

    fn launch(&self, name: &str, shape: [u32; 2], arguments: &[u64]) -> Launch {
        let kernel = self.program.kernels.iter().position(|kernel| kernel.signature.name == name).unwrap();
        let arguments = arguments.iter().flat_map(|argument| argument.to_le_bytes()).collect();
        let [grid, block] = shape.map(Dim3::linear);
        let mut launch = Launch::new(self.module, kernel, grid, block, arguments);
        (launch.engine, launch.max_cycles) = (self.engine, Some(10_000_000));
        launch
    }

    fn run(&mut self, name: &str, shape: [u32; 2], arguments: &[u64]) -> Result<Profile, LaunchError> {
        self.gpu.run(self.launch(name, shape, arguments), &mut ())
    }

    fn fault(&mut self, name: &str, shape: [u32; 2], arguments: &[u64]) -> sim_core::Fault {
        match self.run(name, shape, arguments) {
            Err(LaunchError::Fault(fault)) => *fault,
            other => panic!("{name} gave {:?}", other.err()),
        }
    }

    /// A texture over words, which are read as they are.
    fn texture(&mut self, words: std::ops::Range<u32>, channels: u8) -> u64 {
        let (width, address) = (words.len() as u32 / u32::from(channels), Address(self.words(words)));
        let texture = Texture { address, width, channels, channel: Channel::U32, ..Texture::default() };
        self.gpu.memory_mut().create_texture(texture).unwrap()
    }
}

/// The texture that a line of the recording describes, and the kernel that reads it.
fn described(line: &str) -> (Texture, &'static str) {
    let field: Vec<_> = line.split(' ').collect();
    let (memory, kernel) = match field[0] {
        "linear" => ("linear", "fetch"),
        "array1d" => ("array", "sample1d"),
        "array2d" => ("array", "sample2d"),
        other => (other, "sample2d"),
    };
    let mut texture = Texture {
        memory: memory.parse().unwrap(),
        channel: field[1].parse().unwrap(),
        channels: field[2].parse().unwrap(),
        width: field[3].parse().unwrap(),
        height: (kernel == "sample2d").then(|| field[4].parse().unwrap()),
        address_modes: [5, 6].map(|k| field[k].parse().unwrap()),
        filter: field[7].parse().unwrap(),
        normalised_coordinates: field[8] == "normalised",
        normalised_read: field[9] == "normalised",
        border: [10, 11, 12, 13].map(|k| field[k].parse().unwrap()),
        ..Texture::default()
    };
    texture.pitch = (texture.width * texture.texel_bytes()).into();
    (texture, kernel)
}

fn textures_give_the_cards_bits(rig: &mut Rig) {
    let recording = String::from_utf8(unzipped("device/textures.txt.gz")).unwrap();
    assert_eq!(recording.matches("texture ").count(), 256);
    for case in recording.split("texture ").skip(1) {
        let lines: Vec<_> = case.lines().collect();
        let (mut texture, kernel) = described(lines[0]);
        if let Some(error) = lines[1].strip_prefix("refused cudaErrorInvalid") {
            let error =
                if error == "FilterSetting" { TextureError::Filter } else { TextureError::NormalisedRead };
            assert_eq!(rig.gpu.memory_mut().create_texture(texture), Err(error), "{}", lines[0]);
            continue;
        }
        let hex = |digits: &str| u32::from_str_radix(digits, 16).unwrap();
        let bytes: Vec<_> =
            (0..lines[1].len()).step_by(2).map(|at| hex(&lines[1][at..][..2]) as u8).collect();
        let reads: Vec<Vec<_>> = lines[2..].iter().map(|line| line.split(' ').map(hex).collect()).collect();
        texture.address = Address(rig.buffer(&bytes));
        let handle = rig.gpu.memory_mut().create_texture(texture).unwrap();
        let at = rig.words(reads.iter().flat_map(|read| [read[0], read[1]]));
        let out = rig.buffer(&vec![0xaa; 16 * reads.len()]);
        rig.run(kernel, [1, reads.len() as u32], &[out, at, handle]).unwrap();
        for (ours, read) in rig.read(out, 4 * reads.len()).chunks(4).zip(&reads) {
            assert_eq!(ours, &read[2..], "{} at {:x?}", lines[0], &read[..2]);
        }
    }
}

fn a_read_keeps_the_channels_that_are_used(rig: &mut Rig) {
    let (handle, at, out) = (rig.texture(10..22, 4), rig.words([0, 1, 2, 0]), rig.words([0; 4]));
    rig.run("some_channels", [1, 1], &[out, at, handle]).unwrap();
    assert_eq!(rig.read(out, 4), [12, 1715, 1918, 21]);
    assert!(rig.gpu.memory_mut().destroy_texture(handle) && !rig.gpu.memory_mut().destroy_texture(handle));
    assert_eq!(
        rig.fault("some_channels", [1, 1], &[out, at, handle]).kind,
        FaultKind::Texture(handle as u32)
    );
}

fn the_heap_serves_until_its_limit(rig: &mut Rig) {
    assert!(rig.gpu.memory_mut().set_heap_limit(16 << 10));
    let out = rig.words([0; 256]);
    rig.run("lists", [4, 64], &[out]).unwrap();
    let sums: Vec<u32> = (0..256).map(|thread| (0..=thread % 5).map(|i| thread + i).sum()).collect();
    assert_eq!(rig.read(out, 256), sums);
    // The lists gave everything back, so there is room for sixteen.
    rig.run("allocate", [4, 8], &[out]).unwrap();
    assert_eq!(rig.read(out, 64).chunks(2).filter(|pointer| pointer != &[0, 0]).count(), 16);
    assert!(!rig.gpu.memory_mut().set_heap_limit(1 << 20));
    assert_eq!(rig.fault("bad_free", [1, 1], &[out]).kind, FaultKind::Free(Address(out)));
}

fn alloca_is_given_back_on_return_and_can_overflow(rig: &mut Rig) {
    let (out, too_many) = (rig.words([0; 64]), rig.words([300; 64]));
    rig.run("on_stack", [1, 64], &[out]).unwrap();
    assert_eq!(rig.read(out, 64), (0..64).map(|thread: u32| (thread / 2).pow(2)).collect::<Vec<_>>());
    let fault = rig.fault("on_stack", [1, 1], &[too_many]);
    assert!(matches!(fault.kind, FaultKind::Address(bad) if bad.problem == AddressProblem::StackOverflow));
    let mut launch = rig.launch("on_stack", [1, 1], &[too_many]);
    (launch.stack_bytes, launch.max_cycles) = (Some(4096), None);
    rig.gpu.run(launch, &mut ()).unwrap();
}

fn a_grid_barrier_needs_a_cooperative_launch_that_fits(rig: &mut Rig) {
    let out = rig.words([0; 256]);
    let mut launch = rig.launch("rotate", [4, 64], &[out]);
    launch.cooperative = true;
    rig.gpu.run(launch.clone(), &mut ()).unwrap();
    assert_eq!(rig.read(out, 256), (0..256).map(|thread| (thread + 192) % 256).collect::<Vec<_>>());
    launch.grid.x = 1000;
    assert!(rig.gpu.run(launch, &mut ()).unwrap_err().to_string().starts_with("a cooperative launch"));
    assert_eq!(rig.fault("rotate", [4, 64], &[out]).kind, FaultKind::Trap);
}

fn a_failed_assertion_has_cudas_message(rig: &mut Rig) {
    let line = |x| {
        format!(
            "kernels.cu:68: void asserts(int *): block: [0,0,0], thread: [{x},0,0] Assertion `threadIdx.x < 2` failed.\n"
        )
    };
    assert_eq!(rig.fault("asserts", [1, 4], &[0]).assertion_messages(), Some(line(2) + &line(3)));
}

fn program(assembler: Assembler) -> Arc<Program> {
    let (source, options) =
        (Source::read(&fixture("device/kernels.ptx")).unwrap(), Options::new(Target::SM_90));
    Arc::new(assemble(&source, &Options { assembler, ..options }).unwrap_or_else(|error| panic!("{error}")))
}

fn in_both_engines(assembler: Assembler, check: fn(&mut Rig)) {
    let program = program(assembler);
    ENGINES.into_iter().for_each(|engine| check(&mut Rig::new(&program, engine)));
}

macro_rules! with_both_assemblers {
    ($($check:ident),+) => {
        mod builtin {
            $(#[test]
            fn $check() {
                super::in_both_engines(super::Assembler::Builtin, super::$check);
            })+
        }
        mod needs_nvcc {
            $(#[test]
            #[ignore = "needs ptxas and nvdisasm"]
            fn $check() {
                super::in_both_engines(super::Assembler::Ptxas, super::$check);
            })+
        }
    };
}

with_both_assemblers!(
    textures_give_the_cards_bits,
    a_read_keeps_the_channels_that_are_used,
    the_heap_serves_until_its_limit,
    alloca_is_given_back_on_return_and_can_overflow,
    a_grid_barrier_needs_a_cooperative_launch_that_fits,
    a_failed_assertion_has_cudas_message
);

#[test]
fn a_fetch_that_hits_l1_takes_a_loads_latency_and_the_texture_units() {
    let mut rig = Rig::new(&program(Assembler::Builtin), Engine::Timed);
    let (handle, out) = (rig.texture(0..8, 1), rig.words([0]));
    let [_warm_up, short, long] = [64, 64, 128].map(|steps| {
        let steps = rig.words([steps]);
        rig.run("chase", [1, 1], &[out, steps, handle]).unwrap().timing.unwrap().cycles.0
    });
    let pipes = &rig.gpu.config().sm.pipes;
    assert_eq!(long - short, 64 * u64::from(pipes.global.latency + pipes.texture.latency));
}

#[test]
fn malloc_gives_the_same_addresses_whatever_the_window_and_threads() {
    let program = program(Assembler::Builtin);
    let [first, second] = [(1, 1), (u64::MAX, 3)].map(|(window, threads)| {
        let mut rig = Rig::new(&program, Engine::Timed);
        rig.gpu.set_window(window);
        rig.gpu.set_threads(threads);
        let out = rig.words([0; 2048]);
        rig.run("allocate", [16, 64], &[out]).unwrap();
        rig.read(out, 2048)
    });
    assert_eq!(first, second);
}
