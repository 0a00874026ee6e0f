//! Allocating and freeing: device, pinned, managed and stream-ordered memory, and registering the program's own.

use std::collections::BTreeMap;
use std::ops::Range;

use sim_core::{Address, GlobalMemory};

use super::device::check_device;
use super::properties::TEXTURE_ALIGNMENT;
use super::{Answer, Code, Runtime, Table, Words, require};
use crate::host::{Halt, Order, Share};
use crate::machine::{Direction, Memory, Mirror, Task};

/// The driver gets memory from the system in blocks of this size, and parts them among allocations of up to half.
const BLOCK_BYTES: u64 = 2 << 20;
const DEFAULT_POOL: u64 = 0x10;

pub(super) const CALLS: Table = &[
    ("cudaMalloc", |r, [out, bytes, ..]| r.malloc(out, bytes)),
    ("cudaMallocPitch", |r, [out, pitch_out, width, height, ..]| {
        r.malloc(out, pitch(width).saturating_mul(height))?;
        r.put(pitch_out, pitch(width))
    }),
    ("cudaMalloc3D", |r, [out, width, height, depth, ..]| {
        r.malloc(out, pitch(width).saturating_mul(height).saturating_mul(depth))?;
        r.put(out.wrapping_add(8), [pitch(width), width, height])
    }),
    ("cudaMallocHost", |r, [out, bytes, ..]| r.malloc_shared(out, bytes, Memory::Pinned, 0)),
    ("cudaHostAlloc", |r, [out, bytes, flags, ..]| r.malloc_shared(out, bytes, Memory::Pinned, flags as u32)),
    ("cudaMallocManaged", |r, [out, bytes, flags, ..]| {
        require(matches!(flags as u32, 1 | 2), Code::InvalidValue, "the flags are no cudaMemAttach value")?;
        r.malloc_shared(out, bytes, Memory::Managed, 0)
    }),
    ("cudaFree", |r, [address, ..]| r.free(address, Memory::is_on_card)),
    ("cudaFreeHost", |r, [address, ..]| r.free(address, |memory| memory == Memory::Pinned)),
    ("cudaMemGetInfo", |r, [free, total, ..]| {
        r.offer(free, r.machine.gpu.memory().free_bytes())?;
        r.offer(total, u64::from(r.machine.config.dram.size_mib) << 20)
    }),
    ("cudaPointerGetAttributes", |r, [out, pointer, ..]| r.describe_pointer(out, pointer)),
    ("cudaHostRegister", |r, [address, bytes, flags, ..]| r.register(address, bytes, flags as u32)),
    ("cudaHostUnregister", |r, [address, ..]| r.unregister(address)),
    ("cudaHostGetDevicePointer", |r, [out, pointer, ..]| {
        let address = r.device_pointer(pointer)?;
        r.put(out, address)
    }),
    ("cudaHostGetFlags", |r, [out, pointer, ..]| r.put(out, r.memory.on_host(pointer)?.1.flags)),
    ("cudaMemPrefetchAsync", |r, words| r.prefetch(words)),
    // Advice changes no result, and the model of migration takes none.
    ("cudaMemAdvise", |r, [address, bytes, ..]| r.check_managed(address, bytes)),
    ("cudaStreamAttachMemAsync", |r, [stream, address, bytes, ..]| {
        r.stream(stream).and(r.check_managed(address, bytes))
    }),
    // Every pool draws on the card's memory, and keeps nothing back.
    ("cudaMallocAsync", |r, [out, bytes, stream, ..]| r.malloc_in_stream(out, bytes, stream)),
    ("cudaMallocFromPoolAsync", |r, [out, bytes, _, stream, ..]| r.malloc_in_stream(out, bytes, stream)),
    ("cudaFreeAsync", |r, [address, stream, ..]| r.free_in_stream(address, stream)),
    ("cudaDeviceGetDefaultMemPool", |r, [out, device, ..]| {
        check_device(device).and_then(|()| r.put(out, DEFAULT_POOL))
    }),
    ("cudaDeviceGetMemPool", |r, [out, device, ..]| {
        check_device(device).and_then(|()| r.put(out, DEFAULT_POOL))
    }),
    ("cudaMemPoolCreate", |r, [out, ..]| {
        let pool = r.new_handle();
        r.put(out, pool)
    }),
    ("cudaMemPoolDestroy", |_, [pool, ..]| {
        require(pool != DEFAULT_POOL, Code::InvalidValue, "it is the default pool")
    }),
    ("cudaMemPoolTrimTo", |_, _| Ok(())),
    ("cudaMemPoolSetAttribute", |r, [pool, number, value, ..]| {
        let value = r.machine.host.read(value, pool_attribute_bytes(number)?)?;
        r.memory.pool_attributes.insert((pool, number as u32), value);
        Ok(())
    }),
    ("cudaMemPoolGetAttribute", |r, [pool, number, out, ..]| {
        let usual =
            u64::from(number as u32 <= 3).to_le_bytes()[..pool_attribute_bytes(number)? as usize].to_vec();
        r.put_bytes(out, &r.memory.pool_attributes.get(&(pool, number as u32)).cloned().unwrap_or(usual))
    }),
];

pub(super) fn pitch(width: u64) -> u64 {
    width.checked_next_multiple_of(TEXTURE_ALIGNMENT).unwrap_or(u64::MAX)
}

fn pool_attribute_bytes(number: u64) -> Answer<u64> {
    match number as u32 {
        1..=3 => Ok(4),
        4 => Ok(8),
        _ => Err(super::lacking("a memory pool's statistics")),
    }
}

#[derive(Clone, Copy)]
pub(super) struct Allocation {
    pub memory: Memory,
    pub bytes: u64,
    flags: u32,
    share: Option<Share>,
    /// A variable, which lasts as long as the program.
    is_static: bool,
}

#[derive(Default)]
pub(super) struct Allocations {
    all: BTreeMap<u64, Allocation>,
    made: u64,
    /// The bytes of the allocations that share blocks.
    small_bytes: u64,
    pool_attributes: BTreeMap<(u64, u32), Vec<u8>>,
}

impl Allocations {
    /// The allocation that holds `pointer`, with its start.
    pub(super) fn find(&self, pointer: u64) -> Option<(u64, Allocation)> {
        let (&start, &allocation) = self.all.range(..=pointer).next_back()?;
        (pointer - start < allocation.bytes).then_some((start, allocation))
    }

    fn on_host(&self, pointer: u64) -> Answer<(u64, Allocation)> {
        let found = self.find(pointer).filter(|(_, allocation)| allocation.memory != Memory::Device);
        found.ok_or_else(|| Code::InvalidValue.because(format_args!("{pointer:#x} is not in pinned memory")))
    }

    fn add(&mut self, address: u64, memory: Memory, bytes: u64) -> &mut Allocation {
        let allocation = Allocation { memory, bytes, flags: 0, share: None, is_static: false };
        self.all.entry(address).insert_entry(allocation).into_mut()
    }

    /// Notes a change in what is allocated, and says whether the driver has to go to the system for it.
    fn needs_system(&mut self, bytes: u64, is_added: bool) -> bool {
        if bytes > BLOCK_BYTES / 2 {
            return true;
        }
        let before = self.small_bytes;
        self.small_bytes = if is_added { before + pitch(bytes) } else { before.saturating_sub(pitch(bytes)) };
        before.div_ceil(BLOCK_BYTES) != self.small_bytes.div_ceil(BLOCK_BYTES)
    }
}

impl Runtime<'_> {
    /// What a fault's message calls the next allocation.
    fn next_name(&mut self) -> String {
        self.memory.made += 1;
        format!("allocation {}, from {}", self.memory.made, super::plain_name(&self.call.name))
    }

    /// Device memory, or null for no bytes.
    pub(super) fn allocate(&mut self, bytes: u64) -> Answer<u64> {
        if bytes == 0 {
            return Ok(0);
        }
        let name = self.next_name();
        let allocated = self.machine.gpu.memory_mut().allocate(&name, bytes);
        let address = allocated.map_err(|error| Code::MemoryAllocation.because(error))?;
        self.memory.add(address.0, Memory::Device, bytes);
        self.machine.checker.allocated(address, bytes);
        Ok(address.0)
    }

    fn spend_on_allocation(&mut self, bytes: u64, is_added: bool) -> Answer {
        let needs_system = self.memory.needs_system(bytes, is_added);
        self.spend(if needs_system { |host| host.allocation_us } else { |host| host.call_us })
    }

    fn malloc(&mut self, out: u64, bytes: u64) -> Answer {
        self.put(out, 0_u64)?;
        let address = self.allocate(bytes)?;
        self.spend_on_allocation(bytes, true)?;
        self.put(out, address)
    }

    /// Memory that the program and the GPU both reach, at one address.
    fn malloc_shared(&mut self, out: u64, bytes: u64, memory: Memory, flags: u32) -> Answer {
        self.put(out, 0_u64)?;
        if bytes == 0 {
            return Ok(());
        }
        let (name, full) = (self.next_name(), || {
            Code::MemoryAllocation.because(format_args!("there is no room for {bytes} bytes"))
        });
        let (backing, share) = self.machine.host.share(bytes).ok_or_else(full)?;
        let address = self.machine.gpu.memory_mut().adopt(&name, bytes, backing).map_err(|_| full())?;
        self.map(address, memory, bytes, share)?.flags = flags;
        self.spend_on_allocation(bytes, true)?;
        self.put(out, address.0)
    }

    fn map(&mut self, address: Address, memory: Memory, bytes: u64, share: Share) -> Answer<&mut Allocation> {
        self.machine.host.order(Order::Map { address: address.0, share })?;
        if memory == Memory::Managed {
            self.machine.managed.add(address, bytes);
        }
        let allocation = self.memory.add(address.0, memory, bytes);
        allocation.share = Some(share);
        Ok(allocation)
    }

    /// Lets copies reach a variable, and the program too if it is managed.
    pub(super) fn add_variable(&mut self, address: Address, bytes: u64, is_managed: bool) -> Answer {
        let allocation = if is_managed {
            let full = || Halt::refused("there is no room for the program's managed variables");
            let (backing, share) = self.machine.host.share(bytes).ok_or_else(full)?;
            self.machine.gpu.memory_mut().rehouse(address, backing).map_err(Halt::refused)?;
            self.expect_silent_waits()?;
            self.map(address, Memory::Managed, bytes, share)?
        } else {
            self.memory.add(address.0, Memory::Device, bytes)
        };
        allocation.is_static = true;
        Ok(())
    }

    fn freeable(&self, address: u64, is_right_kind: fn(Memory) -> bool) -> Answer<Allocation> {
        let found = self.memory.all.get(&address).filter(|it| is_right_kind(it.memory) && !it.is_static);
        let why = || format!("{address:#x} is not an allocation of this kind, or was freed before");
        found.copied().ok_or_else(|| Code::InvalidValue.because(why()))
    }

    pub(super) fn free(&mut self, address: u64, is_right_kind: fn(Memory) -> bool) -> Answer {
        if address == 0 {
            return Ok(());
        }
        let allocation = self.freeable(address, is_right_kind)?;
        self.machine.wait_for_all()?;
        self.spend_on_allocation(allocation.bytes, false)?;
        self.release(address)
    }

    fn release(&mut self, address: u64) -> Answer {
        let Some(allocation) = self.memory.all.remove(&address) else { return Ok(()) };
        if allocation.memory == Memory::Registered {
            let mirror = self.machine.mirrors.extract_if(.., |mirror| mirror.host == address).next();
            return mirror.map_or(Ok(()), |mirror| self.release(mirror.device.0));
        }
        self.machine.free(Address(address))?;
        Ok(allocation
            .share
            .map_or(Ok(()), |share| self.machine.host.order(Order::Unmap { address, share }))?)
    }

    pub(super) fn free_everything(&mut self) -> Answer {
        let dynamic: Vec<_> =
            self.memory.all.iter().filter(|(_, it)| !it.is_static).map(|(&start, _)| start).collect();
        self.memory.small_bytes = 0;
        dynamic.into_iter().try_for_each(|address| self.release(address))
    }

    fn malloc_in_stream(&mut self, out: u64, bytes: u64, stream: u64) -> Answer {
        self.stream(stream)?;
        self.spend(|host| host.call_us)?;
        // What streams are yet to free counts as room.
        if bytes > self.machine.gpu.memory().free_bytes() {
            self.machine.wait_for_all()?;
        }
        let address = self.allocate(bytes)?;
        self.put(out, address)
    }

    fn free_in_stream(&mut self, address: u64, stream: u64) -> Answer {
        let stream = self.stream(stream)?;
        if address != 0 {
            self.freeable(address, |memory| memory == Memory::Device)?;
            self.memory.all.remove(&address);
            self.spend(|host| host.call_us)?;
            self.machine.enqueue(stream, Task::Free(Address(address)))?;
        }
        Ok(())
    }

    fn register(&mut self, address: u64, bytes: u64, flags: u32) -> Answer {
        let is_own = address != 0 && bytes != 0 && !GlobalMemory::ADDRESSES.contains(&address);
        require(is_own, Code::InvalidValue, "the range is not in the program's own memory")?;
        let last = self.memory.all.range(..address.saturating_add(bytes)).next_back();
        let is_new = last.is_none_or(|(start, allocation)| start.saturating_add(allocation.bytes) <= address);
        require(is_new, Code::HostMemoryAlreadyRegistered, "part of the range is registered already")?;
        self.memory.add(address, Memory::Registered, bytes).flags = flags;
        Ok(())
    }

    fn unregister(&mut self, address: u64) -> Answer {
        let is_registered = self.memory.all.get(&address).is_some_and(|it| it.memory == Memory::Registered);
        require(
            is_registered,
            Code::HostMemoryNotRegistered,
            format_args!("{address:#x} was not registered"),
        )?;
        self.machine.wait_for_all()?;
        self.release(address)
    }

    /// Where kernels find a byte of the host's memory.
    pub(super) fn device_pointer(&mut self, pointer: u64) -> Answer<u64> {
        let (host, Allocation { memory, bytes, .. }) = self.memory.on_host(pointer)?;
        if memory != Memory::Registered {
            return Ok(pointer);
        }
        let known =
            self.machine.mirrors.iter().find(|mirror| mirror.host == host).map(|mirror| mirror.device.0);
        let device = known.map_or_else(|| self.allocate(bytes), Ok)?;
        if known.is_none() {
            self.machine.checker.written(Address(device), bytes);
            self.machine.mirrors.push(Mirror {
                host,
                device: Address(device),
                agreed: vec![0; bytes as usize],
            });
        }
        Ok(device + (pointer - host))
    }

    /// The buffer that `pointer` is in, if kernels reach it over the link.
    pub(super) fn mapped_range(&self, pointer: Address) -> Option<Range<u64>> {
        let (start, Allocation { memory, bytes, .. }) = self.memory.find(pointer.0)?;
        let is_mirror = self.machine.mirrors.iter().any(|mirror| mirror.device.0 == start);
        (memory == Memory::Pinned || is_mirror).then_some(start..start + bytes)
    }

    fn describe_pointer(&mut self, out: u64, pointer: u64) -> Answer {
        let (kind, device, on_device, on_host) = match self.memory.find(pointer).map(|(_, it)| it.memory) {
            None | Some(Memory::Pageable) => (0, -2, 0, pointer),
            Some(Memory::Pinned | Memory::Registered) => (1, 0, self.device_pointer(pointer)?, pointer),
            Some(Memory::Device) => (2, 0, pointer, 0),
            Some(Memory::Managed) => (3, 0, pointer, pointer),
        };
        self.put(out, [kind, device])?;
        self.put(out + 8, [on_device, on_host])
    }

    fn check_managed(&self, address: u64, bytes: u64) -> Answer {
        let fits = |(start, it): (u64, Allocation)| {
            it.memory == Memory::Managed && bytes <= it.bytes - (address - start)
        };
        require(
            self.memory.find(address).is_some_and(fits),
            Code::InvalidValue,
            "the range is not in managed memory",
        )
    }

    /// CUDA 12 names the destination by a device's number, and 13 by a `cudaMemLocation`, which flags follow.
    fn prefetch(&mut self, [address, bytes, place, fourth, fifth, ..]: Words) -> Answer {
        let has_location = self.version >= 13 || self.call.name.contains("_v2");
        let (is_to_device, stream) =
            if has_location { (place as u32 == 1, fifth) } else { (place as i32 >= 0, fourth) };
        let direction = if is_to_device { Direction::ToDevice } else { Direction::ToHost };
        let stream = self.stream(stream)?;
        self.check_managed(address, bytes)?;
        self.spend(|host| host.launch_call_us)?;
        self.machine.enqueue(stream, Task::Prefetch(Address(address), bytes, direction))?;
        Ok(())
    }
}
