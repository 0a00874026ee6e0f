//! The calls of the CUDA driver that measuring needs, made safe.
//!
//! cudarc panics on a missing library or symbol, so [`Context::open`] first looks for everything that is called
//! here. Its safe layer drops the compiler's log, and calls functions that only the newest drivers have.
#![allow(unsafe_code)]

mod module;
mod tensor_map;

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::fmt;
use std::marker::PhantomData;
use std::ptr::null_mut;
use std::rc::Rc;
use std::time::{Duration, Instant};

use cudarc::driver::sys::{self, CUresult};
pub(crate) use cudarc::driver::sys::{
    CUdevice_attribute as Attribute, CUfunction_attribute as KernelAttribute,
};
use cudarc::driver::{DriverError, result};

pub(crate) use self::module::{Kernel, Module, Rejection};
use crate::{Error, Result};

/// CUDA 11.0, which came with driver 450.
const OLDEST_VERSION: c_int = 11_000;
const SYMBOLS: &str = "cuInit cuGetErrorName cuGetErrorString cuDeviceGetCount cuDeviceGet cuDeviceGetName \
    cuDeviceGetAttribute cuDeviceTotalMem_v2 cuDevicePrimaryCtxRetain cuCtxSetCurrent cuStreamQuery \
    cuStreamSynchronize cuMemAlloc_v2 cuMemFree_v2 cuMemsetD8_v2 cuMemcpyHtoD_v2 cuMemcpyDtoH_v2 cuModuleLoadDataEx \
    cuModuleUnload cuModuleGetFunction cuFuncGetAttribute cuFuncSetAttribute cuLaunchKernel \
    cuOccupancyMaxActiveBlocksPerMultiprocessor cuEventCreate cuEventRecord cuEventElapsedTime cuEventDestroy_v2 \
    cuProfilerStart cuProfilerStop";

/// A call that failed, which reads as the driver's own words.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Failure(DriverError);

impl Failure {
    pub(crate) fn code(self) -> CUresult {
        self.0.0
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.0.error_string(), self.0.error_name()) {
            (Ok(text), Ok(name)) => write!(f, "{} ({})", text.to_string_lossy(), name.to_string_lossy()),
            _ => write!(f, "CUDA error {}", self.code() as u32),
        }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self::refused(format_args!("the CUDA driver failed: {failure}"))
    }
}

pub(crate) type Call<T> = std::result::Result<T, Failure>;

fn checked(code: CUresult) -> Call<()> {
    code.result().map_err(Failure)
}

/// What a call writes through its first argument.
fn answer<T>(mut value: T, call: impl FnOnce(*mut T) -> CUresult) -> Call<T> {
    checked(call(&raw mut value)).map(|()| value)
}

/// A card's primary context, which is current on this thread. All work goes to its default stream.
pub(crate) struct Context {
    device: sys::CUdevice,
    version: c_int,
    /// Whether a kernel was left running. Freeing anything would then wait for it.
    hung: Cell<bool>,
    launches: Cell<u64>,
    on_one_thread: PhantomData<*const ()>,
}

impl Context {
    pub(crate) fn open(ordinal: u32) -> Result<Rc<Self>> {
        let version = usable_version()?;
        let count = result::init().and_then(|()| result::device::get_count()).map_err(|error| {
            let remedy = match error.0 {
                CUresult::CUDA_ERROR_NO_DEVICE => {
                    "see that nvidia-smi lists a card, and CUDA_VISIBLE_DEVICES allows it"
                }
                CUresult::CUDA_ERROR_STUB_LIBRARY => {
                    "the toolkit's stub of libcuda was loaded; install the driver"
                }
                _ => "see that nvidia-smi works; a driver that was just updated needs a restart",
            };
            Error::refused(format_args!("no GPU can be used: {}; {remedy}", Failure(error)))
        })?;
        let Some(ordinal) = c_int::try_from(ordinal).ok().filter(|&ordinal| ordinal < count) else {
            return Err(Error::refused(format_args!(
                "there is no GPU {ordinal}: the driver has {count}, counted from 0"
            )));
        };
        let device = result::device::get(ordinal).map_err(Failure)?;
        // SAFETY: the device is the driver's own, and its context is retained until the process ends.
        unsafe { result::primary_ctx::retain(device).and_then(|context| result::ctx::set_current(context)) }
            .map_err(|error| {
                Error::refused(format_args!("GPU {ordinal} cannot be used: {}", Failure(error)))
            })?;
        Ok(Rc::new(Self {
            device,
            version,
            hung: false.into(),
            launches: 0.into(),
            on_one_thread: PhantomData,
        }))
    }

    /// The newest CUDA that the driver supports, such as `13.0`.
    pub(crate) fn cuda_version(&self) -> String {
        version_text(self.version)
    }

    pub(crate) fn name(&self) -> Call<String> {
        result::device::get_name(self.device).map_err(Failure)
    }

    pub(crate) fn attribute(&self, attribute: Attribute) -> Call<u32> {
        // SAFETY: the device is open.
        answer(0, |value| unsafe { sys::cuDeviceGetAttribute(value, attribute, self.device) })
            .map(c_int::unsigned_abs)
    }

    pub(crate) fn memory_bytes(&self) -> Call<u64> {
        // SAFETY: the device is open.
        answer(0, |bytes| unsafe { sys::cuDeviceTotalMem_v2(bytes, self.device) }).map(|bytes| bytes as u64)
    }

    /// How many kernels have been launched.
    pub(crate) fn launches(&self) -> u64 {
        self.launches.get()
    }

    /// Waits for the work so far, and says whether it ended in time.
    pub(crate) fn finish(&self, limit: Duration) -> Call<bool> {
        let started = Instant::now();
        // SAFETY: the null stream is the default one.
        while unsafe { sys::cuStreamQuery(null_mut()) } == CUresult::CUDA_ERROR_NOT_READY {
            if started.elapsed() > limit {
                self.hung.set(true);
                return Ok(false);
            }
            std::thread::sleep(started.elapsed() / 16);
        }
        // SAFETY: as above. This reports a fault, and delivers what the kernels printed.
        checked(unsafe { sys::cuStreamSynchronize(null_mut()) }).map(|()| true)
    }

    /// Tells a profiler that watches this process whether to look at the launches that follow.
    pub(crate) fn profile(&self, on: bool) -> Call<()> {
        // SAFETY: neither takes an argument.
        checked(unsafe { if on { sys::cuProfilerStart() } else { sys::cuProfilerStop() } })
    }

    pub(crate) fn write(&self, address: u64, bytes: &[u8]) -> Call<()> {
        // SAFETY: the host's side is a slice, and the driver checks the card's.
        checked(unsafe { sys::cuMemcpyHtoD_v2(address, bytes.as_ptr().cast(), bytes.len()) })
    }

    pub(crate) fn read(&self, address: u64, bytes: &mut [u8]) -> Call<()> {
        // SAFETY: the host's side is a slice, and the driver checks the card's.
        checked(unsafe { sys::cuMemcpyDtoH_v2(bytes.as_mut_ptr().cast(), address, bytes.len()) })
    }

    /// Gives something back to the driver. After a fault that fails, and there is nothing to be done about it.
    fn release(&self, call: impl FnOnce() -> CUresult) {
        if !self.hung.get() {
            let _ = call();
        }
    }
}

/// The driver's version of CUDA, if there is a driver and it has all that is called here.
fn usable_version() -> Result<c_int> {
    // SAFETY: loading NVIDIA's driver runs only its own initialisers.
    if !unsafe { sys::is_culib_present() } {
        return Err(Error::refused(
            "no NVIDIA driver was found (libcuda), and measuring needs one with a GPU; without them, `warpsim run` \
             simulates and `warpsim validate` compares with stored measurements",
        ));
    }
    // SAFETY: the library is there, and the symbol is not used.
    let has = |symbol: &&str| unsafe { sys::culib().get::<*const c_void>(symbol.as_bytes()) }.is_ok();
    // SAFETY: the function is there, and needs no initialised driver.
    let ask = || answer(0, |version| unsafe { sys::cuDriverGetVersion(version) }).ok();
    let version = has(&"cuDriverGetVersion").then(ask).flatten().unwrap_or(0);
    let problem = match SYMBOLS.split_whitespace().find(|symbol| !has(symbol)) {
        _ if (1..OLDEST_VERSION).contains(&version) => format!("supports CUDA {}", version_text(version)),
        Some(symbol) => format!("lacks {symbol}"),
        None => return Ok(version),
    };
    let oldest = version_text(OLDEST_VERSION);
    Err(Error::refused(format_args!(
        "the NVIDIA driver is too old: it {problem}; update it to one for CUDA {oldest} or later"
    )))
}

fn version_text(version: c_int) -> String {
    format!("{}.{}", version / 1000, version % 1000 / 10)
}

/// Memory on the card.
pub(crate) struct Memory {
    context: Rc<Context>,
    pub(crate) address: u64,
    pub(crate) bytes: u64,
}

impl Memory {
    pub(crate) fn zeroed(context: &Rc<Context>, bytes: u64) -> Call<Self> {
        // SAFETY: the context is current. The driver refuses a size of zero.
        let address = answer(0, |address| unsafe { sys::cuMemAlloc_v2(address, bytes.max(1) as usize) })?;
        let memory = Self { context: Rc::clone(context), address, bytes };
        memory.clear().map(|()| memory)
    }

    pub(crate) fn clear(&self) -> Call<()> {
        // SAFETY: this is the allocation's own range.
        checked(unsafe { sys::cuMemsetD8_v2(self.address, 0, self.bytes as usize) })
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: it was allocated, and is freed once.
        self.context.release(|| unsafe { sys::cuMemFree_v2(self.address) });
    }
}

/// A mark in the stream, at which the card notes its time.
pub(crate) struct Event {
    context: Rc<Context>,
    handle: sys::CUevent,
}

impl Event {
    pub(crate) fn new(context: &Rc<Context>) -> Call<Self> {
        // SAFETY: the context is current. No flags means an event that keeps time.
        let handle = answer(null_mut(), |event| unsafe { sys::cuEventCreate(event, 0) })?;
        Ok(Self { context: Rc::clone(context), handle })
    }

    pub(crate) fn record(&self) -> Call<()> {
        // SAFETY: the event is alive.
        checked(unsafe { sys::cuEventRecord(self.handle, null_mut()) })
    }

    pub(crate) fn nanoseconds_since(&self, start: &Self) -> Call<u64> {
        // cudarc calls the second version of this, which drivers have only from CUDA 12.8 on.
        type Elapsed = unsafe extern "C" fn(*mut f32, sys::CUevent, sys::CUevent) -> CUresult;
        // SAFETY: that is the function's type, and both events are alive.
        let milliseconds = answer(0.0, |time| unsafe {
            let elapsed = sys::culib().get::<Elapsed>(b"cuEventElapsedTime");
            elapsed.map_or(CUresult::CUDA_ERROR_NOT_FOUND, |elapsed| elapsed(time, start.handle, self.handle))
        })?;
        Ok((f64::from(milliseconds) * 1e6).round() as u64)
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: it was made, and is destroyed once.
        self.context.release(|| unsafe { sys::cuEventDestroy_v2(self.handle) });
    }
}
