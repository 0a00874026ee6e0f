//! DRAM schedulers: which queued request a channel serves next.

use isa::Pc;

use super::{Registry, Time};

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
    /// Who is told when it is done.
    pub(crate) ticket: crate::memory::Ticket,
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
    /// An index into `queue`, which is not empty and holds only reads or only writes, oldest first.
    fn pick(&mut self, queue: &[DramRequest], banks: &[Bank], now: Time) -> usize;
}

pub(super) fn register(registry: &mut Registry<dyn DramScheduler>) {
    registry.register("fr_fcfs", |_| Box::new(FirstReady));
    registry.register("fcfs", |_| Box::new(FirstCome));
}

/// First-ready, first-come first-served (Rixner et al., ISCA 2000): the oldest request whose row is open,
/// or else the oldest of those whose bank can act soonest.
struct FirstReady;

impl DramScheduler for FirstReady {
    fn pick(&mut self, queue: &[DramRequest], banks: &[Bank], now: Time) -> usize {
        let (mut best, mut soonest) = (0, Time::NEVER);
        for (index, request) in queue.iter().enumerate() {
            let bank = &banks[usize::from(request.bank)];
            if bank.open_row == Some(request.row) {
                return index;
            }
            let ready = bank.precharge_ready.max(now);
            (best, soonest) = if ready < soonest { (index, ready) } else { (best, soonest) };
        }
        best
    }
}

/// In order of arrival.
struct FirstCome;

impl DramScheduler for FirstCome {
    fn pick(&mut self, _: &[DramRequest], _: &[Bank], _: Time) -> usize {
        0
    }
}
