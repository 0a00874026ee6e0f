//! One DRAM channel: its queues, banks and data bus.
//!
//! As in gem5's controller (Hansson et al., ISPASS 2014), the channel does not step through commands. It picks a
//! request just early enough to open its row behind the transfers already booked, and works out at once when its
//! precharge, activation and burst can happen. Writes go in batches, since turning the bus round costs time.

use super::FetchId;
use super::crossbar::Port;
use super::dram_queue::Queue;
use crate::Config;
use crate::device_memory::address::SECTOR_BYTES;
use crate::observe::counters::DramCounters;
use crate::policy::{Bank, DramRequest, DramScheduler};
use crate::support::time::{Ticks, Time};

/// The JEDEC timings, in ticks.
struct Timings {
    rcd: Ticks,
    rp: Ticks,
    ras: Ticks,
    wr: Ticks,
    rrd: Ticks,
    turnaround: Ticks,
    refi: Ticks,
    rfc: Ticks,
    /// tCL and the controller's own time.
    delivery: Ticks,
}

pub(super) struct Channel {
    /// When it next picks a request.
    pub next: Time,
    /// Reads, then writes. The scheduler sees the first `window`; the others wait in their slices' miss entries.
    queues: [Queue; 2],
    window: usize,
    is_writing: bool,
    /// The requests served since the bus last turned.
    batch: usize,
    banks: Vec<Bank>,
    bus: Port,
    next_activation: Time,
    next_refresh: Time,
    timings: Timings,
    pub scheduler: Box<dyn DramScheduler>,
}

impl Channel {
    pub(super) fn new(number: u32, config: &Config, scheduler: Box<dyn DramScheduler>) -> Self {
        let (dram, ticks) = (&config.dram, |nanoseconds| config.nanoseconds(nanoseconds));
        let timings = Timings {
            rcd: ticks(dram.t_rcd_ns),
            rp: ticks(dram.t_rp_ns),
            ras: ticks(dram.t_ras_ns),
            wr: ticks(dram.t_wr_ns),
            rrd: ticks(dram.t_rrd_ns),
            turnaround: ticks(dram.turnaround_ns),
            refi: ticks(dram.t_refi_ns),
            rfc: ticks(dram.t_rfc_ns),
            delivery: ticks(dram.t_cl_ns + dram.controller_ns),
        };
        Self {
            next: Time::NEVER,
            queues: Default::default(),
            window: dram.queue_entries as usize,
            is_writing: false,
            batch: 0,
            banks: vec![Bank::default(); dram.banks as usize],
            bus: Port::new(dram.bytes_per_cycle, config.sm_clock_mhz / dram.clock_mhz),
            next_activation: Time(0),
            // The channels take turns, so an access that spans many of them usually meets a refresh in one.
            next_refresh: Time(timings.refi.0 * u64::from(number + 1) / u64::from(dram.channels)),
            timings,
            scheduler,
        }
    }

    #[inline(always)]
    pub(super) fn push(&mut self, request: DramRequest, is_write: bool, now: Time) {
        self.queues[usize::from(is_write)].push(request);
        self.schedule(now);
    }

    #[inline(always)]
    fn schedule(&mut self, now: Time) {
        let is_idle = self.queues[0].len() + self.queues[1].len() == 0;
        self.next = if is_idle {
            Time::NEVER
        } else {
            now.max(self.bus.free_at - (self.timings.rp + self.timings.rcd))
        };
    }

    /// Serves the next request, and gives the time at which its slice hears back.
    #[inline(always)]
    pub(super) fn serve(&mut self, counters: &mut DramCounters) -> (Time, FetchId) {
        let now = self.next;
        self.turn_bus();
        self.refresh(now);
        let queue = &mut self.queues[usize::from(self.is_writing)];
        let visible = queue.len().min(self.window);
        let choice = match visible {
            1 => 0,
            _ => self.scheduler.pick(&queue.visible(visible, &self.banks), &self.banks, now).min(visible - 1),
        };
        let request = queue.remove(choice);

        let (bank, timings) = (&mut self.banks[usize::from(request.bank)], &self.timings);
        if bank.open_row == Some(request.row) {
            counters.row_hits += 1;
        } else {
            counters.row_misses += 1;
            queue.opened(&request);
            let precharged =
                now.max(bank.precharge_ready) + if bank.open_row.is_some() { timings.rp } else { Ticks(0) };
            let activation = precharged.max(self.next_activation);
            // A bank that must wait does not hold up the others' activations.
            self.next_activation = self.next_activation.max(now) + timings.rrd;
            *bank = Bank {
                open_row: Some(request.row),
                column_ready: activation + timings.rcd,
                precharge_ready: activation + timings.ras,
            };
        }
        let end = self.bus.pass(now.max(bank.column_ready), request.sectors.into());
        let bytes = u64::from(request.sectors) * u64::from(SECTOR_BYTES);
        let (recovery, delivery) =
            if self.is_writing { (timings.wr, Ticks(0)) } else { (Ticks(0), timings.delivery) };
        *(if self.is_writing { &mut counters.write_bytes } else { &mut counters.read_bytes }) += bytes;
        bank.precharge_ready = bank.precharge_ready.max(end + recovery);
        self.batch += 1;
        self.schedule(now);
        (end + delivery, request.fetch)
    }

    /// Reads go first until the write queue is full; then each direction gets a batch of a queue's length.
    #[inline(always)]
    fn turn_bus(&mut self) {
        let [reads, writes] = [self.queues[0].len(), self.queues[1].len()];
        let has_had_its_batch = self.batch >= self.window;
        let turns = match self.is_writing {
            true => writes == 0 || reads > 0 && has_had_its_batch,
            false => reads == 0 || writes >= self.window && has_had_its_batch,
        };
        if turns {
            (self.is_writing, self.batch) = (!self.is_writing, 0);
            self.queues[usize::from(self.is_writing)].forget_rows();
            self.bus.free_at = self.bus.free_at + self.timings.turnaround;
        }
    }

    /// Catches up with refreshes, which stop the channel and close every row.
    #[inline(always)]
    fn refresh(&mut self, now: Time) {
        let (start, timings) = (now.max(self.bus.free_at), &self.timings);
        if start < self.next_refresh {
            return;
        }
        let latest =
            self.next_refresh + Ticks((start - self.next_refresh).0 / timings.refi.0 * timings.refi.0);
        self.next_refresh = latest + timings.refi;
        if timings.rfc > Ticks(1) {
            self.bus.free_at = self.bus.free_at.max(latest) + timings.rfc;
            self.banks.fill(Bank::default());
            self.queues.iter_mut().for_each(Queue::forget_rows);
        }
    }
}
