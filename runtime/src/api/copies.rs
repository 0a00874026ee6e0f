//! Copies and sets, in one, two and three dimensions, and which of them the host waits for.

use sim_core::GlobalMemory;

use super::device::check_device;
use super::{Answer, Code, Runtime, Table, Words, require};
use crate::machine::{Area, Copy, Extent, Memory, Task};

const HOST_TO_DEVICE: u32 = 1;
const DEVICE_TO_HOST: u32 = 2;
const DEVICE_TO_DEVICE: u32 = 3;
const INFERRED: u32 = 4;

/// A call's stream if it is asynchronous.
pub(super) type Mode = Option<u64>;

pub(super) const CALLS: Table = &[
    ("cudaMemcpy", |r, [to, from, bytes, kind, ..]| r.copy_row(to, from, bytes, kind, None)),
    ("cudaMemcpyAsync", |r, [to, from, bytes, kind, stream, ..]| {
        r.copy_row(to, from, bytes, kind, Some(stream))
    }),
    ("cudaMemcpyPeer", |r, words| r.copy_to_peer(words, None)),
    ("cudaMemcpyPeerAsync", |r, words| r.copy_to_peer(words, Some(words[5]))),
    ("cudaMemcpy2D", |r, words| r.copy_rows(words, None)),
    ("cudaMemcpy2DAsync", |r, words| r.copy_rows(words, Some(words[7]))),
    ("cudaMemcpy3D", |r, [parameters, ..]| r.copy_box(parameters, None)),
    ("cudaMemcpy3DAsync", |r, [parameters, stream, ..]| r.copy_box(parameters, Some(stream))),
    ("cudaMemcpyToSymbol", |r, words| r.copy_to_symbol(words, None)),
    ("cudaMemcpyToSymbolAsync", |r, words| r.copy_to_symbol(words, Some(words[5]))),
    ("cudaMemcpyFromSymbol", |r, words| r.copy_from_symbol(words, None)),
    ("cudaMemcpyFromSymbolAsync", |r, words| r.copy_from_symbol(words, Some(words[5]))),
    ("cudaMemset", |r, [to, value, bytes, ..]| {
        r.set(Side::rows(to, bytes), value, Extent::rows(bytes, 1), None)
    }),
    ("cudaMemsetAsync", |r, [to, value, bytes, stream, ..]| {
        r.set(Side::rows(to, bytes), value, Extent::rows(bytes, 1), Some(stream))
    }),
    ("cudaMemset2D", |r, words| r.set_rows(words, None)),
    ("cudaMemset2DAsync", |r, words| r.set_rows(words, Some(words[5]))),
    ("cudaMemset3D", |r, words| r.set_box(words, None)),
    ("cudaMemset3DAsync", |r, words| r.set_box(words, Some(words[7]))),
];

/// One side of a copy, as a call gives it.
#[derive(Clone, Copy)]
pub(super) struct Side {
    pub address: u64,
    pub pitch: u64,
    /// Rows in a slice.
    pub rows: u64,
}

impl Side {
    pub(super) fn rows(address: u64, pitch: u64) -> Self {
        Self { address, pitch, rows: 1 }
    }

    /// From byte `x` of row `y` of slice `z` on.
    pub(super) fn at(self, [x, y, z]: [u64; 3]) -> Self {
        let offset = z.wrapping_mul(self.rows).wrapping_add(y).wrapping_mul(self.pitch).wrapping_add(x);
        Self { address: self.address.wrapping_add(offset), ..self }
    }
}

/// Half of a `cudaMemcpy3DParms`.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct BoxSide {
    array: u64,
    position: [u64; 3],
    address: u64,
    pitch: u64,
    _width: u64,
    rows: u64,
}

impl Runtime<'_> {
    /// Finds what kind of memory a side is, and checks that it holds the box.
    fn area(&self, what: &str, Side { address, pitch, rows }: Side, extent: Extent) -> Answer<Area> {
        require(address != 0, Code::InvalidValue, format_args!("the {what} is a null pointer"))?;
        require(
            pitch >= extent.width,
            Code::InvalidPitchValue,
            format_args!("the {what}'s pitch is less than the width"),
        )?;
        let area = Area { memory: Memory::Pageable, address, pitch, slice_pitch: pitch.saturating_mul(rows) };
        let Some((start, allocation)) = self.memory.find(address) else {
            let why = format!("the {what} {address:#x} is in no allocation; it may have been freed");
            return require(!GlobalMemory::ADDRESSES.contains(&address), Code::InvalidValue, why)
                .map(|()| area);
        };
        let (room, reach) = (allocation.bytes - (address - start), area.reach(extent));
        require(
            reach <= room,
            Code::InvalidValue,
            format_args!("{reach} bytes do not fit the {room} that the {what} has"),
        )?;
        Ok(Area { memory: allocation.memory, ..area })
    }

    /// With unified addresses the pointers say where a copy goes; its kind only has to be possible.
    pub(super) fn copy(&mut self, to: Side, from: Side, extent: Extent, kind: u64, mode: Mode) -> Answer {
        let (kind, stream) = (kind as u32, self.stream(mode.unwrap_or(0))?);
        require(kind <= INFERRED, Code::InvalidMemcpyDirection, format_args!("{kind} is no cudaMemcpyKind"))?;
        if extent.bytes() == 0 {
            return Ok(());
        }
        let (to, from) = (self.area("destination", to, extent)?, self.area("source", from, extent)?);
        for (what, area, towards) in [("destination", to, HOST_TO_DEVICE), ("source", from, DEVICE_TO_HOST)] {
            let is_possible = area.memory != Memory::Pageable || ![towards, DEVICE_TO_DEVICE].contains(&kind);
            let why =
                format!("the copy's kind puts the {what} on the device, but it is in the host's memory");
            require(is_possible, Code::InvalidValue, why)?;
        }
        let is_within_card = to.memory.is_on_card() && from.memory.is_on_card();
        self.spend(if is_within_card { |host| host.launch_call_us } else { |host| host.copy_call_us })?;
        // An asynchronous copy takes a small pageable source with it, and returns at once.
        let is_staged = mode.is_some()
            && from.memory == Memory::Pageable
            && to.memory.is_on_card()
            && extent.bytes() <= self.machine.config.host.inline_copy_bytes.into();
        let staged = is_staged.then(|| self.machine.stage(from, extent)).transpose()?;
        let ticket = self.machine.enqueue(stream, Task::Copy(Copy { from, to, extent, staged }))?;
        let sides = [from.memory, to.memory];
        let must_wait = match mode {
            _ if is_staged => false,
            None => sides != [Memory::Device; 2],
            // The CPU has to do part of the work.
            Some(_) => sides.contains(&Memory::Pageable) || !sides.into_iter().any(Memory::is_on_card),
        };
        if must_wait {
            self.machine.wait(&[ticket])?;
        }
        Ok(())
    }

    pub(super) fn copy_row(&mut self, to: u64, from: u64, bytes: u64, kind: u64, mode: Mode) -> Answer {
        self.copy(Side::rows(to, bytes), Side::rows(from, bytes), Extent::rows(bytes, 1), kind, mode)
    }

    fn copy_to_peer(&mut self, [to, to_device, from, from_device, bytes, ..]: Words, mode: Mode) -> Answer {
        check_device(to_device).and(check_device(from_device))?;
        self.copy_row(to, from, bytes, DEVICE_TO_DEVICE.into(), mode)
    }

    fn copy_rows(
        &mut self,
        [to, to_pitch, from, from_pitch, width, height, kind, ..]: Words,
        mode: Mode,
    ) -> Answer {
        self.copy(
            Side::rows(to, to_pitch),
            Side::rows(from, from_pitch),
            Extent::rows(width, height),
            kind,
            mode,
        )
    }

    /// Where an array takes part, widths count its elements.
    fn copy_box(&mut self, parameters: u64, mode: Mode) -> Answer {
        let sides: [BoxSide; 2] = self.get(parameters)?;
        let [width, height, depth, kind] = self.get::<[u64; 4]>(parameters + size_of_val(&sides) as u64)?;
        let mut element = 1;
        let [from, to] = sides.map(|BoxSide { array, position: [x, y, z], address, pitch, rows, .. }| {
            if array == 0 {
                return Answer::Ok(Side { address, pitch, rows }.at([x, y, z]));
            }
            let array = self.array(array)?;
            element = array.element_bytes();
            Ok(array.side().at([x.wrapping_mul(element), y, z]))
        });
        self.copy(to?, from?, Extent { width: width.saturating_mul(element), height, depth }, kind, mode)
    }

    /// The address of some bytes of a variable, for a copy whose kind must be `own_kind` or leave the host out.
    fn in_symbol(&mut self, symbol: u64, offset: u64, bytes: u64, kind: u64, own_kind: u32) -> Answer<u64> {
        let (address, size) = self.variable(symbol)?;
        let is_possible = [own_kind, DEVICE_TO_DEVICE, INFERRED].contains(&(kind as u32));
        require(is_possible, Code::InvalidMemcpyDirection, "the copy's kind puts the variable on the host")?;
        let why = format!("{bytes} bytes at offset {offset} do not fit a variable of {size}");
        require(offset.saturating_add(bytes) <= size, Code::InvalidValue, why).map(|()| address.0 + offset)
    }

    fn copy_to_symbol(&mut self, [symbol, from, bytes, offset, kind, ..]: Words, mode: Mode) -> Answer {
        let to = self.in_symbol(symbol, offset, bytes, kind, HOST_TO_DEVICE)?;
        self.copy_row(to, from, bytes, kind, mode)
    }

    fn copy_from_symbol(&mut self, [to, symbol, bytes, offset, kind, ..]: Words, mode: Mode) -> Answer {
        let from = self.in_symbol(symbol, offset, bytes, kind, DEVICE_TO_HOST)?;
        self.copy_row(to, from, bytes, kind, mode)
    }

    fn set(&mut self, to: Side, value: u64, extent: Extent, mode: Mode) -> Answer {
        let stream = self.stream(mode.unwrap_or(0))?;
        if extent.bytes() == 0 {
            return Ok(());
        }
        let to = self.area("destination", to, extent)?;
        require(
            to.memory != Memory::Pageable,
            Code::InvalidValue,
            "the destination is in the host's memory",
        )?;
        let is_inline = extent.bytes() <= self.machine.config.host.inline_set_bytes.into();
        self.spend(if is_inline { |host| host.call_us } else { |host| host.launch_call_us })?;
        let ticket = self.machine.enqueue(stream, Task::Set(to, extent, value as u8))?;
        if mode.is_none() && to.memory != Memory::Device {
            self.machine.wait(&[ticket])?;
        }
        Ok(())
    }

    fn set_rows(&mut self, [to, pitch, value, width, height, ..]: Words, mode: Mode) -> Answer {
        self.set(Side::rows(to, pitch), value, Extent::rows(width, height), mode)
    }

    fn set_box(
        &mut self,
        [address, pitch, rows, value, width, height, depth, ..]: Words,
        mode: Mode,
    ) -> Answer {
        self.set(Side { address, pitch, rows }, value, Extent { width, height, depth }, mode)
    }
}
