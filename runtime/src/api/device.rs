//! The one device: choosing it, its flags and limits, waiting for it, and the last error.

use std::collections::BTreeMap;

use super::{Answer, Code, Failure, Runtime, Table, require};

const STACK_SIZE: u32 = 0;
const PRINTF_FIFO_SIZE: u32 = 1;
const MALLOC_HEAP_SIZE: u32 = 2;
const MAP_HOST: u32 = 8;
/// How long the GPU runs for a program that is silent, before the program's other threads get a turn.
const IDLE_SLICE_US: f64 = 50.0;

/// Calls that work whatever became of the GPU.
pub(super) const QUERIES: Table = &[
    ("cudaGetLastError", |r, _| r.last_error(true)),
    ("cudaPeekAtLastError", |r, _| r.last_error(false)),
    ("cudaGetDeviceCount", |r, [out, ..]| r.put(out, 1)),
    ("cudaGetDevice", |r, [out, ..]| r.put(out, 0)),
    ("cudaChooseDevice", |r, [out, ..]| r.put(out, 0)),
    ("cudaSetDevice", |_, [device, ..]| check_device(device)),
    ("cudaInitDevice", |_, [device, ..]| check_device(device)),
    ("cudaRuntimeGetVersion", |r, [out, ..]| r.put(out, 1000 * r.version)),
    ("cudaDriverGetVersion", |r, [out, ..]| r.put(out, 1000 * r.version)),
    ("cudaDeviceReset", |r, _| r.reset()),
    ("cudaThreadExit", |r, _| r.reset()),
    ("idle", |r, _| r.idle()),
];

pub(super) const CALLS: Table = &[
    ("cudaDeviceSynchronize", |r, _| r.synchronize()),
    ("cudaThreadSynchronize", |r, _| r.synchronize()),
    ("cudaSetDeviceFlags", |r, [flags, ..]| {
        r.device.flags = flags as u32;
        Ok(())
    }),
    ("cudaGetDeviceFlags", |r, [out, ..]| r.put(out, r.device.flags | MAP_HOST)),
    ("cudaDeviceSetLimit", |r, [limit, value, ..]| r.set_limit(limit as u32, value)),
    ("cudaThreadSetLimit", |r, [limit, value, ..]| r.set_limit(limit as u32, value)),
    ("cudaDeviceGetLimit", |r, [out, limit, ..]| r.put(out, r.limit(limit as u32)?)),
    ("cudaThreadGetLimit", |r, [out, limit, ..]| r.put(out, r.limit(limit as u32)?)),
    // Preferences, which a card is free to pass over. The model takes the least shared memory that holds the blocks.
    ("cudaDeviceSetCacheConfig", |r, [preference, ..]| r.prefer_cache(preference)),
    ("cudaThreadSetCacheConfig", |r, [preference, ..]| r.prefer_cache(preference)),
    ("cudaDeviceGetCacheConfig", |r, [out, ..]| r.put(out, r.device.cache_preference)),
    ("cudaThreadGetCacheConfig", |r, [out, ..]| r.put(out, r.device.cache_preference)),
    // Since Maxwell, banks are four bytes wide whatever is asked.
    ("cudaDeviceSetSharedMemConfig", |_, _| Ok(())),
    ("cudaDeviceGetSharedMemConfig", |r, [out, ..]| r.put(out, 1)),
    // These do nothing unless a profiler is attached.
    ("cudaProfilerStart", |_, _| Ok(())),
    ("cudaProfilerStop", |_, _| Ok(())),
    ("cudaDeviceCanAccessPeer", |r, [out, device, peer, ..]| {
        check_device(device).and(check_device(peer)).and_then(|()| r.put(out, 0))
    }),
    ("cudaDeviceEnablePeerAccess", |_, _| Err(Code::InvalidDevice.because("there is only one device"))),
    ("cudaDeviceDisablePeerAccess", |_, _| Err(Code::InvalidDevice.because("there is only one device"))),
];

#[derive(Default)]
pub(super) struct Device {
    /// Whether the program has reset it since a fault, which does not bring it back.
    pub was_reset: bool,
    flags: u32,
    cache_preference: u32,
    limits: BTreeMap<u32, u64>,
}

impl Device {
    /// The stack that the program has asked for.
    pub(super) fn stack_bytes(&self) -> Option<u32> {
        self.limits.get(&STACK_SIZE).map(|&bytes| bytes as u32)
    }
}

pub(super) fn check_device(device: u64) -> Answer {
    require(
        device as i32 == 0,
        Code::InvalidDevice,
        format_args!("there is no device {}, only device 0", device as i32),
    )
}

impl Runtime<'_> {
    fn last_error(&mut self, is_cleared: bool) -> Answer {
        let (errors, thread) = (&mut self.last_errors, &self.call.thread);
        let last = if is_cleared { errors.remove(thread) } else { errors.get(thread).copied() };
        self.result = last.unwrap_or(Code::Success) as u64;
        Ok(())
    }

    pub(super) fn synchronize(&mut self) -> Answer {
        self.spend(|host| host.query_us)?;
        Ok(self.machine.wait_for_all()?)
    }

    fn idle(&mut self) -> Answer {
        if self.machine.is_idle() {
            return Ok(());
        }
        self.machine.spend(IDLE_SLICE_US)?;
        Err(Code::NotReady.because(""))
    }

    fn reset(&mut self) -> Answer {
        self.machine.wait_for_all()?;
        self.free_everything()?;
        self.catalogue.reset(&mut self.machine.gpu)?;
        (self.arrays, self.streams) = Default::default();
        self.device = Device { was_reset: self.machine.fault.is_some(), ..Device::default() };
        Ok(())
    }

    fn prefer_cache(&mut self, preference: u64) -> Answer {
        self.device.cache_preference = preference as u32;
        Ok(())
    }

    fn limit(&self, limit: u32) -> Answer<u64> {
        let usual = match limit {
            STACK_SIZE => self.machine.config.launch.stack_bytes.into(),
            PRINTF_FIFO_SIZE => crate::machine::MOST_OUTPUT_BYTES as u64,
            MALLOC_HEAP_SIZE => self.machine.gpu.memory().heap_limit(),
            _ => {
                return Err(
                    Code::UnsupportedLimit.because(format_args!("warpsim has no limit number {limit}"))
                );
            }
        };
        Ok(self.device.limits.get(&limit).copied().unwrap_or(usual))
    }

    fn set_limit(&mut self, limit: u32, value: u64) -> Result<(), Failure> {
        self.limit(limit)?;
        self.machine.wait_for_all()?;
        require(
            limit != STACK_SIZE || value <= 512 << 10,
            Code::InvalidValue,
            "a stack has at most 512 KiB",
        )?;
        let is_set = limit != MALLOC_HEAP_SIZE || self.machine.gpu.memory_mut().set_heap_limit(value);
        require(is_set, Code::InvalidValue, "a kernel has already used the heap")?;
        self.device.limits.insert(limit, value);
        Ok(())
    }
}
