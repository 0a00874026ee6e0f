//! Our own kernels, which put the card into a known state and read its clock.
//!
//! CUDA has no call that empties the caches. Writing over a large buffer would leave L2 dirty, and the kernel under
//! test would pay for the write-backs. So a cold launch follows a kernel too long for the instruction caches, and then
//! one that only reads, which also pushes the job's own dirty lines out.

use std::ffi::CString;
use std::rc::Rc;
use std::time::Duration;

use isa::Dim3;
use job::{Cache, Card};

use crate::driver::{Context, Kernel, Memory, Module};
use crate::{Error, Result};

/// The PTX of a kernel that does nothing. It is launched as one warp.
pub const EMPTY_KERNEL: &str = include_str!("empty.ptx");
const INSTRUMENTS: &str = include_str!("instruments.ptx");

/// Replacement in L2 is not exactly by age, so its size is read several times over.
const L2_SIZES_READ: u64 = 4;
/// 256 KiB of code, twice the largest instruction cache of an SM.
const EVICTING_INSTRUCTIONS: usize = 16_384;
/// Long enough for the host to queue the next launch behind it, so that an event does not time the host.
const PAUSE: Duration = Duration::from_micros(100);
const CLOCK_READING: Duration = Duration::from_micros(500);
/// An idle card takes a while to raise its clock.
const WAKING: Duration = Duration::from_millis(200);
const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) struct Instruments {
    context: Rc<Context>,
    sm_count: u32,
    zeros: Memory,
    reading: Memory,
    evict_code: Kernel,
    evict_data: Kernel,
    spin: Kernel,
    empty: Kernel,
}

impl Instruments {
    pub(crate) fn new(context: &Rc<Context>, card: &Card) -> Result<Self> {
        let load = |ptx: &str| {
            Module::load(context, &CString::new(ptx).unwrap_or_default(), None).map_err(|rejection| {
                let (failure, log) = (rejection.failure, rejection.log);
                Error::refused(format_args!("the driver rejected warpsim's own kernels: {failure}\n{log}"))
            })
        };
        let copies = |line: &str| if line.ends_with("// repeated") { EVICTING_INSTRUCTIONS } else { 1 };
        let module = load(
            &INSTRUMENTS.lines().map(|line| format!("{line}\n").repeat(copies(line))).collect::<String>(),
        )?;
        Ok(Self {
            context: Rc::clone(context),
            sm_count: card.sm_count,
            zeros: Memory::zeroed(context, L2_SIZES_READ * 1024 * u64::from(card.l2_kib))?,
            reading: Memory::zeroed(context, 16)?,
            evict_code: module.kernel("evict_code")?,
            evict_data: module.kernel("evict_data")?,
            spin: module.kernel("spin")?,
            empty: load(EMPTY_KERNEL)?.kernel("empty")?,
        })
    }

    /// Queues what must come just before a timed launch.
    pub(crate) fn prepare(&self, cache: Cache) -> Result<()> {
        if cache == Cache::Warm {
            return self.spin(PAUSE);
        }
        let zeros = parameters(self.zeros.address, self.zeros.bytes);
        // Four warps reach every sub-core, and more blocks than SMs reach every SM.
        self.evict_code.launch(Dim3::linear(2 * self.sm_count), Dim3::linear(128), 0, &zeros)?;
        Ok(self.evict_data.launch(Dim3::linear(8 * self.sm_count), Dim3::linear(256), 0, &zeros)?)
    }

    pub(crate) fn launch_empty(&self) -> Result<()> {
        Ok(self.empty.launch(Dim3::linear(1), Dim3::linear(32), 0, &[])?)
    }

    /// Keeps the card busy until its clock is up.
    pub(crate) fn wake(&self) -> Result<()> {
        self.spin(WAKING)?;
        self.finish()
    }

    /// The SMs' clock at this moment.
    pub(crate) fn clock_khz(&self) -> Result<u64> {
        self.spin(CLOCK_READING)?;
        self.finish()?;
        let mut words = [[0; 8]; 2];
        self.context.read(self.reading.address, words.as_flattened_mut())?;
        let [cycles, nanoseconds] = words.map(u64::from_le_bytes);
        Ok((cycles as f64 / nanoseconds as f64 * 1e6) as u64)
    }

    /// Waits for kernels of our own.
    pub(crate) fn finish(&self) -> Result<()> {
        let busy = || Error::refused("the GPU does not answer; another program may be holding it");
        self.context.finish(PATIENCE)?.then_some(()).ok_or_else(busy)
    }

    fn spin(&self, time: Duration) -> Result<()> {
        let one = Dim3::linear(1);
        Ok(self.spin.launch(one, one, 0, &parameters(self.reading.address, time.as_nanos() as u64))?)
    }
}

fn parameters(address: u64, amount: u64) -> Vec<u8> {
    [address, amount].map(u64::to_le_bytes).concat()
}
