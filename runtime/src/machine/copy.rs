//! Copies and sets: what they move, and how long they hold an engine.

use report::Activity;
use sim_core::config::MigrationConfig;
use sim_core::{Address, Config, Cycle};

use super::Machine;
use crate::host::{Halt, Order, Served};

/// A large copy goes in pieces, so that it needs no second copy of its bytes.
const PIECE_BYTES: u64 = 4 << 20;

/// Where bytes live.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Memory {
    Device,
    Managed,
    /// On the host, and allocated by the runtime.
    Pinned,
    /// The program's own, which it has pinned.
    Registered,
    /// The program's own, which reaches the link through the driver's staging buffer.
    Pageable,
}

impl Memory {
    pub(crate) fn is_on_card(self) -> bool {
        matches!(self, Self::Device | Self::Managed)
    }

    /// Whether only the program's process has the bytes.
    fn is_private(self) -> bool {
        matches!(self, Self::Registered | Self::Pageable)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    ToDevice,
    ToHost,
}

/// A box of bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Extent {
    pub width: u64,
    pub height: u64,
    pub depth: u64,
}

impl Extent {
    pub(crate) fn rows(width: u64, height: u64) -> Self {
        Self { width, height, depth: 1 }
    }

    pub(crate) fn bytes(self) -> u64 {
        self.width.saturating_mul(self.height).saturating_mul(self.depth)
    }
}

/// Where a box of bytes lies.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Area {
    pub memory: Memory,
    pub address: u64,
    /// From one row to the next.
    pub pitch: u64,
    /// From one slice to the next.
    pub slice_pitch: u64,
}

impl Area {
    /// From its first byte to just past its last.
    pub(crate) fn reach(&self, Extent { width, height, depth }: Extent) -> u64 {
        let before = |count: u64, step: u64| count.saturating_sub(1).saturating_mul(step);
        before(depth, self.slice_pitch).saturating_add(before(height, self.pitch)).saturating_add(width)
    }

    /// The address and length of each piece, in order.
    fn pieces(self, extent: Extent) -> impl Iterator<Item = (u64, u64)> {
        let rows = (0..extent.depth).flat_map(move |z| (0..extent.height).map(move |y| (z, y)));
        rows.flat_map(move |(z, y)| {
            let row = self
                .address
                .wrapping_add(z.wrapping_mul(self.slice_pitch))
                .wrapping_add(y.wrapping_mul(self.pitch));
            let starts = (0..extent.width).step_by(PIECE_BYTES as usize);
            starts.map(move |x| (row.wrapping_add(x), PIECE_BYTES.min(extent.width - x)))
        })
    }
}

pub(crate) struct Copy {
    pub from: Area,
    pub to: Area,
    pub extent: Extent,
    /// The source's bytes, if the call took them with it.
    pub staged: Option<Vec<u8>>,
}

impl Copy {
    pub(crate) fn direction(&self) -> Option<Direction> {
        match (self.from.memory.is_on_card(), self.to.memory.is_on_card()) {
            (false, true) => Some(Direction::ToDevice),
            (true, false) => Some(Direction::ToHost),
            _ => None,
        }
    }

    pub(super) fn activity(&self) -> Activity {
        match self.direction() {
            Some(Direction::ToDevice) => Activity::CopyToDevice,
            Some(Direction::ToHost) => Activity::CopyToHost,
            None if self.to.memory.is_on_card() => Activity::CopyWithinDevice,
            None => Activity::CopyWithinHost,
        }
    }
}

/// A buffer that kernels use in place of registered memory, which only the program's process has.
pub(crate) struct Mirror {
    pub host: u64,
    pub device: Address,
    /// What both held when they were last made the same.
    pub agreed: Vec<u8>,
}

pub(super) fn transfer_us(bytes: u64, gb_per_s: f64) -> f64 {
    bytes as f64 / gb_per_s / 1e3
}

pub(super) fn migration_us(cost: &MigrationConfig, bytes: u64) -> f64 {
    cost.latency_us + transfer_us(bytes, cost.gb_per_s)
}

pub(super) fn set_us(config: &Config, bytes: u64) -> f64 {
    if bytes <= config.host.inline_set_bytes.into() {
        config.host.event_us
    } else {
        driver_kernel_us(config, bytes)
    }
}

/// The driver sets and copies the card's memory with kernels of its own, which DRAM bounds.
fn driver_kernel_us(config: &Config, bytes: u64) -> f64 {
    let launch = config.launch.overhead_cycles.saturating_sub(config.host.hidden_launch_cycles);
    let gb_per_s = config.dram.peak_bytes_per_second() / 1e9 * config.host.device_copy_percent / 100.0;
    config.microseconds(launch.into()) + transfer_us(bytes, gb_per_s)
}

impl Machine<'_> {
    /// When a copy starts and ends.
    pub(super) fn book_copy(&mut self, copy: &Copy) -> (Cycle, Cycle) {
        let (host, bytes, now) = (&self.config.host, copy.extent.bytes(), self.gpu_time);
        let Some(direction) = copy.direction() else {
            let within_card = driver_kernel_us(&self.config, bytes.saturating_mul(2));
            let within_host = transfer_us(bytes, host.to_host.pageable_gb_per_s);
            return (
                now,
                now + self.cycles(if copy.to.memory.is_on_card() { within_card } else { within_host }),
            );
        };
        let link = if direction == Direction::ToDevice { &host.to_device } else { &host.to_host };
        let start = now.max(self.engines[self.engine(direction)]);
        let is_duplex = self.engines.iter().any(|&free| free > start);
        let gb_per_s = link.pinned_gb_per_s * if is_duplex { host.duplex_percent / 100.0 } else { 1.0 };
        let mut microseconds = transfer_us(bytes, gb_per_s);
        if [copy.from.memory, copy.to.memory].contains(&Memory::Pageable) {
            // The CPU's copy through the staging buffer overlaps the link's, but for one buffer's worth.
            let (staging, last) =
                (transfer_us(bytes, link.pageable_gb_per_s), u64::from(host.staging_kib) << 10);
            microseconds = staging.max(microseconds)
                + transfer_us(bytes.min(last), gb_per_s.max(link.pageable_gb_per_s));
        }
        self.book(direction, link.latency_us + microseconds)
    }

    pub(super) fn book_prefetch(
        &mut self,
        address: Address,
        bytes: u64,
        direction: Direction,
    ) -> (Cycle, Cycle) {
        let moved = match direction {
            Direction::ToDevice => self.managed.claim(self.gpu.memory(), address, bytes),
            Direction::ToHost => self.managed.evict(address, bytes),
        };
        self.book(direction, if moved > 0 { migration_us(&self.config.host.prefetches, moved) } else { 0.0 })
    }

    /// Takes the next turn on a direction's engine.
    pub(super) fn book(&mut self, direction: Direction, microseconds: f64) -> (Cycle, Cycle) {
        let engine = self.engine(direction);
        let start = self.gpu_time.max(self.engines[engine]);
        self.engines[engine] = start + self.cycles(microseconds);
        (start, self.engines[engine])
    }

    fn engine(&self, direction: Direction) -> usize {
        if self.config.host.copy_engines > 1 { direction as usize } else { 0 }
    }

    /// All of a source's bytes.
    pub(crate) fn stage(&mut self, from: Area, extent: Extent) -> Served<Vec<u8>> {
        self.host.gather(&from.pieces(extent).collect::<Vec<_>>())
    }

    /// Moves the bytes, and gives their number.
    pub(super) fn transfer(&mut self, copy: &Copy) -> Served<u64> {
        let (mut sources, mut targets) = (copy.from.pieces(copy.extent), copy.to.pieces(copy.extent));
        let rows_at_once = (PIECE_BYTES / copy.extent.width.max(1)).clamp(1, 1 << 16) as usize;
        loop {
            let batch: Vec<_> = sources.by_ref().take(rows_at_once).collect();
            if batch.is_empty() {
                break;
            }
            let bytes = match &copy.staged {
                Some(bytes) => bytes.clone(),
                None => self.load(copy.from.memory, &batch)?,
            };
            let mut rest = &bytes[..];
            for (&(source, _), (address, length)) in batch.iter().zip(targets.by_ref()) {
                self.checker.copied(Address(address), Address(source), length);
                self.store(copy.to.memory, address, rest.split_off(..length as usize).unwrap_or_default())?;
            }
        }
        self.arrived(copy.to, copy.extent)?;
        Ok(copy.extent.bytes())
    }

    pub(super) fn set(&mut self, area: Area, extent: Extent, value: u8) -> Served<u64> {
        for (address, length) in area.pieces(extent) {
            if area.memory.is_private() {
                self.store(area.memory, address, &vec![value; length as usize])?;
            } else {
                self.gpu.memory_mut().fill(Address(address), length, value).map_err(freed)?;
                self.checker.written(Address(address), length);
            }
        }
        self.arrived(area, extent)?;
        Ok(extent.bytes())
    }

    /// What is written to the card goes through L2, which keeps the last of it.
    fn arrived(&mut self, area: Area, extent: Extent) -> Served {
        self.managed.claim(self.gpu.memory(), Address(area.address), area.reach(extent));
        if !self.is_timed || !area.memory.is_on_card() {
            return Ok(());
        }
        let mut left = extent.bytes();
        for (address, length) in area.pieces(extent) {
            left -= length;
            if left < u64::from(self.config.l2.size_kib) << 10 {
                self.gpu.warm_l2(Address(address), length).map_err(Halt::refused)?;
            }
        }
        Ok(())
    }

    fn load(&mut self, memory: Memory, pieces: &[(u64, u64)]) -> Served<Vec<u8>> {
        if memory.is_private() {
            return self.host.gather(pieces);
        }
        let mut bytes = Vec::new();
        for &(address, length) in pieces {
            let start = bytes.len();
            bytes.resize(start + length as usize, 0);
            self.gpu.memory().read(Address(address), &mut bytes[start..]).map_err(freed)?;
        }
        Ok(bytes)
    }

    fn store(&mut self, memory: Memory, address: u64, bytes: &[u8]) -> Served {
        if memory.is_private() {
            return self.host.order(Order::Write(address, bytes));
        }
        self.gpu.memory_mut().write(Address(address), bytes).map_err(freed)
    }

    /// Gives each side of every mirror the bytes that the other has changed.
    pub(super) fn reconcile_mirrors(&mut self) -> Served {
        for Mirror { host, device, agreed } in &mut self.mirrors {
            let mut on_host = self.host.read(*host, agreed.len() as u64)?;
            let mut on_device = vec![0; agreed.len()];
            self.gpu.memory().read(*device, &mut on_device).map_err(freed)?;
            if on_device != *agreed {
                for ((byte, new), old) in on_host.iter_mut().zip(on_device).zip(&*agreed) {
                    *byte = if new == *old { *byte } else { new };
                }
                self.host.order(Order::Write(*host, &on_host))?;
            }
            self.gpu.memory_mut().write(*device, &on_host).map_err(freed)?;
            *agreed = on_host;
        }
        Ok(())
    }
}

fn freed(error: sim_core::MemoryError) -> Halt {
    Halt::refused(format_args!(
        "the program freed memory in one stream that a copy in another still needed: {error}"
    ))
}
