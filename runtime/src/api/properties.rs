//! What the device says of itself: its attributes, and `cudaDeviceProp`, whose every field is one of them.

use sim_core::Config;

use super::device::check_device;
use super::{Answer, Code, Runtime, Table};

pub(super) const CALLS: Table = &[
    ("cudaGetDeviceProperties", |r, [out, device, ..]| {
        check_device(device)?;
        r.put_bytes(out, &properties(&r.machine.config, r.version))
    }),
    ("cudaDeviceGetAttribute", |r, [out, number, device, ..]| r.attribute(out, number as u32, device)),
];

/// One past the last `cudaDeviceAttr` of CUDA 13.0.
const ATTRIBUTES: u32 = 148;
/// Where the reserved bytes of its `cudaDeviceProp` start.
const RESERVED_SINCE_13: usize = 784;
pub(super) const TEXTURE_ALIGNMENT: u64 = 512;
pub(super) const TEXTURE_PITCH_ALIGNMENT: u64 = 32;

/// The value of a `cudaDeviceAttr`. What the config does not say is as on an H100, and what warpsim lacks is 0.
fn attribute(config: &Config, number: u32) -> u64 {
    let (sm, shared, dram) = (&config.sm, &config.sm.shared_memory, &config.dram);
    let kilohertz = |megahertz: f64| (megahertz * 1e3).round() as u32;
    u64::from(match number {
        1..=3 => config.launch.max_threads_per_block,
        4 => 64,                   // a block's depth
        5 | 11 => i32::MAX as u32, // a grid's width, a pitch
        6 | 7 => 65_535,           // a grid's height and depth
        8 => shared.max_static_kib << 10,
        9 => isa::abi::BANK_BYTES,
        10 => isa::WARP_SIZE as u32,
        12 | 82 => sm.register_file.registers,
        13 => kilohertz(config.sm_clock_mhz),
        14 | 30 => TEXTURE_ALIGNMENT as u32,
        16 => config.sm_count,
        21 | 22 | 70 => 131_072, // the widths of textures
        23 => 65_536,            // and their heights
        71 => 65_000,
        69 => 1 << 28,   // the width of one in linear memory
        72 => 2_097_120, // the pitch of one
        31 => (config.host.concurrent_kernels > 1).into(),
        36 => kilohertz(dram.clock_mhz),
        // The bus's width in bits, which carries data on both edges of the clock.
        37 => (f64::from(dram.channels) * dram.bytes_per_cycle * 4.0).round() as u32,
        38 => config.l2.size_kib.saturating_mul(1024),
        39 => sm.max_warps * isa::WARP_SIZE as u32,
        40 => config.host.copy_engines,
        51 => TEXTURE_PITCH_ALIGNMENT as u32,
        75 => config.compute_capability / 10,
        76 => config.compute_capability % 10,
        81 => shared.bytes_per_sm(),
        87 => sm.pipes.fp64.interval / sm.pipes.fp32.interval,
        97 => shared.bytes_per_block(),
        106 => sm.max_blocks,
        111 => shared.reserved_bytes_per_block,
        120 => (config.cluster.max_blocks > 0).into(),
        // Overlapped copies, mapped memory, unified addresses, priorities, L1 for global and for local data, managed
        // memory, concurrent access to it, cooperative launches, registered memory and memory pools.
        15 | 19 | 41 | 78 | 79 | 80 | 83 | 89 | 95 | 99 | 115 => 1,
        _ => 0,
    })
}

/// Fields of `cudaDeviceProp` in a row, by their attributes.
enum Fields {
    Ints(&'static [u32]),
    Sizes(&'static [u32]),
    /// An `int` that CUDA 13 dropped.
    Old(u32),
}

/// From `sharedMemPerBlock` to `clusterLaunch`. The rest is zero.
#[rustfmt::skip]
const LAYOUT: &[Fields] = {
    use Fields::{Ints, Old, Sizes};
    &[
        Sizes(&[8]), Ints(&[12, 10]), Sizes(&[11]), Ints(&[1, 2, 3, 4, 5, 6, 7]), Old(13), Sizes(&[9]),
        Ints(&[75, 76]), Sizes(&[14, 51]), Old(15), Ints(&[16]), Old(17), Ints(&[18, 19]), Old(20),
        // Textures and surfaces.
        Ints(&[21, 77]), Old(69), Ints(&[22, 23, 73, 74, 70, 71, 72, 45, 46, 24, 25, 26, 47, 48, 49, 52]),
        Ints(&[42, 43, 27, 28, 29, 53, 54, 55, 56, 57, 58, 59, 60, 61, 62, 63, 64, 65, 66, 67, 68]), Sizes(&[30]),
        // From `concurrentKernels` on.
        Ints(&[31, 32, 33, 34, 50, 35, 40, 41]), Old(36), Ints(&[37, 38, 108, 39, 78, 79, 80]), Sizes(&[81]),
        Ints(&[82, 83, 84, 85, 86]), Old(87), Ints(&[88, 89, 90, 91, 95]), Old(96), Sizes(&[97]),
        Ints(&[100, 101, 106, 109]), Sizes(&[111]), Ints(&[99, 112, 113, 114, 115]), Ints(&[116, 117, 118, 119, 121, 125, 120]),
    ]
};

fn properties(config: &Config, version: u32) -> Vec<u8> {
    let name = format!("warpsim {}", config.name.to_uppercase());
    let mut bytes = name.as_bytes()[..name.floor_char_boundary(255)].to_vec();
    // The name's field, then the UUID and Windows' names for the device.
    bytes.resize(288, 0);
    bytes.extend((u64::from(config.dram.size_mib) << 20).to_le_bytes());
    for fields in LAYOUT {
        let (size, numbers) = match fields {
            Fields::Ints(numbers) => (4, *numbers),
            Fields::Sizes(numbers) => (8, *numbers),
            Fields::Old(number) if version < 13 => (4, std::slice::from_ref(number)),
            Fields::Old(_) => continue,
        };
        bytes.resize(bytes.len().next_multiple_of(size), 0);
        numbers.iter().for_each(|&number| bytes.extend(&attribute(config, number).to_le_bytes()[..size]));
    }
    if version >= 13 {
        // For a program that warpsim has built, whose struct has the dropped fields here.
        bytes.resize(RESERVED_SINCE_13, 0);
        let dropped = LAYOUT
            .iter()
            .filter_map(|fields| if let Fields::Old(number) = fields { Some(*number) } else { None });
        bytes.extend(dropped.flat_map(|number| (attribute(config, number) as u32).to_le_bytes()));
    }
    bytes.resize(if version < 13 { 1032 } else { 1008 }, 0);
    bytes
}

impl Runtime<'_> {
    fn attribute(&mut self, out: u64, number: u32, device: u64) -> Answer {
        check_device(device)?;
        if !(1..ATTRIBUTES).contains(&number) {
            return Err(Code::InvalidValue.because(format_args!("there is no attribute number {number}")));
        }
        self.put(out, attribute(&self.machine.config, number) as u32)
    }
}
