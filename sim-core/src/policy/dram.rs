//! DRAM schedulers: which queued request a channel serves next.

use isa::Pc;

use super::{PolicyCounters, Registry, Time};

/// A read or a write of part of a line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DramRequest {
    /// Its row.
    pub row: u32,
    /// Its bank, an index into the channel's.
    pub bank: u16,
    /// The SM of the warp whose access caused it.
    pub sm: u16,
    /// That warp's slot.
    pub slot: u16,
    /// That warp's instruction.
    pub pc: Pc,
    pub(crate) sectors: u8,
    pub(crate) fetch: crate::memory::FetchId,
}

/// The requests that a scheduler can choose among.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct DramQueue<'a> {
    /// Only reads or only writes, oldest first. Never empty.
    pub requests: &'a [DramRequest],
    /// The oldest of them whose row is open.
    pub first_row_hit: Option<usize>,
}

/// The state of a bank once every request picked so far is done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Bank {
    /// The row in its row buffer.
    pub open_row: Option<u32>,
    /// When that row can first be read or written.
    pub column_ready: Time,
    /// When it can be closed.
    pub precharge_ready: Time,
}

/// Orders a channel's requests. The channel itself batches reads and writes, and keeps the timing rules.
pub trait DramScheduler: Send {
    /// An index into the queue's requests.
    fn pick(&mut self, queue: &DramQueue<'_>, banks: &[Bank], now: Time) -> usize;

    /// Adds any counters of its own.
    fn count(&self, _counters: &mut PolicyCounters) {}
}

pub(super) fn register(registry: &mut Registry<dyn DramScheduler>) {
    registry.register("fr_fcfs", |_| Box::new(FirstReady));
    registry.register("fcfs", |_| Box::new(FirstCome));
}

/// First-ready, first-come first-served (Rixner et al., ISCA 2000): the oldest request whose row is open,
/// or else the oldest of those whose bank can act soonest.
struct FirstReady;

impl DramScheduler for FirstReady {
    fn pick(&mut self, queue: &DramQueue<'_>, banks: &[Bank], now: Time) -> usize {
        queue.first_row_hit.unwrap_or_else(|| {
            let ready = queue.requests.iter().map(|request| banks[usize::from(request.bank)].precharge_ready);
            let soonest = || ready.clone().zip(0..).min().map_or(0, |(_, index)| index);
            ready.clone().position(|ready| ready <= now).unwrap_or_else(soonest)
        })
    }
}

/// In order of arrival.
struct FirstCome;

impl DramScheduler for FirstCome {
    fn pick(&mut self, _: &DramQueue<'_>, _: &[Bank], _: Time) -> usize {
        0
    }
}
