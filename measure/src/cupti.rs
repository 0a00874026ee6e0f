//! Kernels' start and end times, from CUPTI's activity records.
//!
//! The serial kind of record is used. The concurrent kind puts code into each kernel, which slows short blocks.
#![allow(unsafe_code)]

use std::ffi::c_void;
use std::path::PathBuf;
use std::sync::{Mutex, OnceLock, PoisonError};

use cudarc::cupti::result::activity;
use cudarc::cupti::sys::{self, CUpti_ActivityKind};
use cudarc::driver::sys::CUcontext;

/// CUPTI wants its buffers aligned to eight bytes.
type RecordBuffer = [u64; 8192];

/// Where `start` and `end` lie in every version of a kernel's record, in eight-byte words.
const START: usize = 2;
const END: usize = 3;
const FLUSH_FORCED: u32 = 1;
const SYMBOLS: [&str; 4] = [
    "cuptiActivityRegisterCallbacks",
    "cuptiActivityEnable",
    "cuptiActivityFlushAll",
    "cuptiActivityGetNextRecord",
];

/// The start and the end of each kernel that CUPTI has reported. Its callbacks carry no state of ours.
static SPANS: Mutex<Vec<(u64, u64)>> = Mutex::new(Vec::new());

/// Proof that CUPTI is recording kernels.
#[derive(Clone, Copy)]
pub(crate) struct Cupti(());

impl Cupti {
    /// Starts recording, or says why that cannot be done.
    pub(crate) fn start() -> Result<Self, String> {
        static STARTED: OnceLock<Result<Cupti, String>> = OnceLock::new();
        STARTED.get_or_init(Self::load).clone()
    }

    fn load() -> Result<Self, String> {
        // SAFETY: loading CUPTI runs only its own initialisers.
        let is_present = || unsafe { sys::is_culib_present() };
        // cudarc asks the loader by name, which also finds a library that is already loaded under that name.
        // SAFETY: as above.
        let preload =
            || installed().into_iter().find_map(|path| unsafe { libloading::Library::new(path) }.ok());
        let _preloaded = if is_present() { None } else { preload() };
        if !is_present() {
            return Err("CUPTI was not found; it comes with the CUDA toolkit, or from `pip install nvidia-cuda-cupti`".to_owned());
        }
        // SAFETY: the library is there, and the symbol is not used.
        let lacks = |symbol: &&str| unsafe { sys::culib().get::<*const c_void>(symbol.as_bytes()) }.is_err();
        if let Some(symbol) = SYMBOLS.into_iter().find(lacks) {
            return Err(format!("CUPTI is too old, and lacks {symbol}"));
        }
        activity::register_callbacks(Some(lend_buffer), Some(take_buffer))
            .and_then(|()| activity::enable(CUpti_ActivityKind::CUPTI_ACTIVITY_KIND_KERNEL))
            .map_err(|error| {
                format!("CUPTI would not start ({:?}); it may be newer than the driver", error.0)
            })?;
        Ok(Self(()))
    }

    /// The durations in nanoseconds of the kernels that have ended since the last call, in order.
    pub(crate) fn durations(self) -> Vec<u64> {
        // A failure shows as missing records, which the caller counts.
        let _ = activity::flush_all(FLUSH_FORCED);
        let mut spans = std::mem::take(&mut *SPANS.lock().unwrap_or_else(PoisonError::into_inner));
        spans.sort_unstable();
        spans
            .into_iter()
            .filter(|&(start, end)| 0 < start && start < end)
            .map(|(start, end)| end - start)
            .collect()
    }
}

/// The copies of CUPTI that a toolkit or pip has installed, which are seldom on the loader's path.
fn installed() -> Vec<PathBuf> {
    let folders = ["extras/CUPTI/lib64", "lib64", "lib"];
    let folders = assembler::cuda::toolkits().flat_map(|toolkit| folders.map(|folder| toolkit.join(folder)));
    let files = folders.flat_map(|folder| folder.read_dir().into_iter().flatten().flatten());
    let is_cupti = |name: &str| name.starts_with("libcupti.so") || name.starts_with("cupti64_");
    files.filter(|file| is_cupti(&file.file_name().to_string_lossy())).map(|file| file.path()).collect()
}

unsafe extern "C" fn lend_buffer(buffer: *mut *mut u8, size: *mut usize, most_records: *mut usize) {
    let lent = Box::into_raw(Box::<RecordBuffer>::new([0; _]));
    // SAFETY: CUPTI passes three places to fill. Zero records means as many as fit.
    unsafe { (*buffer, *size, *most_records) = (lent.cast(), size_of::<RecordBuffer>(), 0) };
}

unsafe extern "C" fn take_buffer(_: CUcontext, _: u32, buffer: *mut u8, _: usize, filled: usize) {
    let mut spans = SPANS.lock().unwrap_or_else(PoisonError::into_inner);
    let mut record = std::ptr::null_mut();
    // SAFETY: the buffer is one of `lend_buffer`'s, which CUPTI is done with, and kernels' records are the only
    // kind that is enabled.
    unsafe {
        while activity::get_next_record(buffer, filled, &raw mut record).is_ok() {
            let word = |index| record.cast::<u64>().add(index).read_unaligned();
            spans.push((word(START), word(END)));
        }
        drop(Box::from_raw(buffer.cast::<RecordBuffer>()));
    }
}
