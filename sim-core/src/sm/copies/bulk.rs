//! The SM's unit for bulk and tensor copies: NVIDIA's Tensor Memory Accelerator.
//!
//! It takes transfers in order and turns each into requests of at most a line, which go round L1 but take its entries
//! and the SM's ports. A load's data is written to shared memory, and its mbarrier told, once all of it has come. A store
//! reads shared memory when the unit starts on it, and is done once all of it has left the SM.

use std::collections::VecDeque;

use isa::{Pc, Route, TensorMap, abi};

use super::{Due, Fetch};
use crate::device_memory::address::LINE_BYTES;
use crate::execute::copies::{Run, Transfer};
use crate::sm::{Context, SlotId, Sm};
use crate::support::pool::Pool;
use crate::{Address, Cycle, Cycles, GlobalMemory, LaunchId, Stall};

/// The requests that are sent in one step, which spares the host some steps.
const BATCH: usize = 4;
/// How often a unit that lacks an entry or the port tries again.
const RETRY: Cycles = Cycles(8);

#[derive(Default)]
pub(super) struct BulkUnit {
    jobs: Pool<Option<Job>>,
    /// The transfers that have requests left to send, each with the cycle in which it reaches the unit.
    queue: VecDeque<(Cycle, u32)>,
    free_at: Cycle,
    /// The cached tensor maps, the least recently used first, each with whether it has arrived.
    maps: VecDeque<(u64, bool)>,
    maps_of: LaunchId,
    /// The map that the first transfer waits for.
    awaits_map: Option<u64>,
}

struct Job {
    transfer: Transfer,
    warp: SlotId,
    pc: Pc,
    /// For a store, its number in its warp's queue.
    item: Option<u64>,
    /// Whether its warp waits for it to find room in the queue.
    holds_warp: bool,
    array: Vec<u8>,
    /// Once it has started: the requests to be sent, the last first.
    unsent: Option<Vec<Run>>,
    /// The replies that it waits for, and one more until all is sent.
    outstanding: u32,
    ready: Cycle,
}

impl BulkUnit {
    pub(super) fn forget_map(&mut self, address: u64) {
        self.maps.retain(|&(cached, _)| cached != address);
    }

    fn job(&mut self, number: u32) -> &mut Job {
        self.jobs[number].as_mut().expect("a transfer is kept until it has finished")
    }
}

impl Sm {
    pub(super) fn ask_for_transfer(
        &mut self,
        id: SlotId,
        pc: Pc,
        transfer: Transfer,
        context: &mut Context<'_>,
    ) {
        let arrival = context.now + self.config_of(id, context).bulk_start_cycles.into();
        self.count_transfer(id, &transfer, context);
        self.start_flight(id);
        let item = (transfer.route == Route::Store).then(|| self.copies_of(id).queue.push_bulk());
        let unit = &mut self.copies().bulk;
        let number = unit.jobs.take();
        unit.jobs[number] = Some(Job {
            transfer,
            warp: id,
            pc,
            item,
            holds_warp: false,
            array: Vec::new(),
            unsent: None,
            outstanding: 1,
            ready: Cycle(0),
        });
        unit.queue.push_back((arrival, number));
        if unit.queue.len() == 1 {
            self.schedule_first_transfer();
        }
    }

    /// Says whether the latest transfer has found the queue full. If so, its warp is resumed once there is room.
    pub(super) fn must_wait_for_room(&mut self, id: SlotId, context: &mut Context<'_>) -> bool {
        let (room, unit) = (self.config_of(id, context).bulk_queue_entries, &mut self.copies().bulk);
        let latest =
            unit.queue.back().map(|&(_, number)| number).filter(|_| unit.queue.len() > room as usize);
        latest.map(|number| unit.job(number).holds_warp = true).is_some()
    }

    fn schedule_first_transfer(&mut self) {
        let unit = &self.copies().bulk;
        if let Some(start) = unit.queue.front().map(|&(arrival, _)| arrival.max(unit.free_at)) {
            self.schedule(start, Due::Unit);
        }
    }

    /// Sends the first transfer's next requests.
    pub(super) fn step_bulk_unit(&mut self, context: &mut Context<'_>) {
        let (now, unit) = (context.now, &mut self.copies().bulk);
        let Some(&(_, number)) = unit.queue.front() else { return };
        let Some(mut job) = unit.jobs[number].take() else { return };
        let config = self.config_of(job.warp, context);
        let next = match &mut job.unsent {
            None => self.start_transfer(&mut job, context),
            Some(unsent) => {
                let (before, mut fetched) = (unsent.len(), 0);
                while let Some(&run) = unsent.last().filter(|_| before - unsent.len() < BATCH) {
                    let Some(access) =
                        self.request((job.warp, job.pc), &job.transfer, run, &job.array, context)
                    else {
                        break;
                    };
                    access.into_iter().for_each(|access| self.note_fetch(access, Fetch::Run(number, run)));
                    fetched += u32::from(access.is_some());
                    unsent.pop();
                }
                job.outstanding += fetched;
                let sent = (before - unsent.len()) as f64;
                let time = if sent == 0.0 {
                    RETRY
                } else {
                    Cycles((sent * config.bulk_request_cycles).ceil() as u64)
                };
                Some(now + time)
            }
        };
        let is_sent = job.unsent.as_ref().is_some_and(Vec::is_empty);
        let end = job.item.map(|_| self.misses.all_sent_at());
        let unit = &mut self.copies().bulk;
        unit.jobs[number] = Some(job);
        let Some(next) = next else { return };
        if !is_sent {
            return self.schedule(next, Due::Unit);
        }
        unit.queue.pop_front();
        unit.free_at = unit.free_at.max(next);
        let admitted = unit.queue.get(config.bulk_queue_entries as usize - 1).map(|&(_, number)| number);
        if let Some(job) = admitted.map(|number| unit.job(number)).filter(|job| job.holds_warp) {
            let id = job.warp;
            self.resume(id, now.next(), Stall::MioThrottle, context);
        }
        self.count_off(number, end.map_or(next, |end| end.max(next)));
        self.schedule_first_transfer();
    }

    /// Starts a transfer, unless its map has yet to come. Gives the cycle in which to go on, if that is known.
    fn start_transfer(&mut self, job: &mut Job, context: &mut Context<'_>) -> Option<Cycle> {
        let (now, config) = (context.now, self.config_of(job.warp, context));
        if let Some(map) = job.transfer.tensor.map(|tensor| tensor.map) {
            match self.fetch_map(job.warp, job.pc, map, context) {
                None => return Some(now + RETRY),
                Some(false) => {
                    self.copies().bulk.awaits_map = Some(map);
                    return None;
                }
                Some(true) => {}
            }
        }
        job.array = job.transfer.start(&self.blocks[self.slots[job.warp.index()].block].block.shared);
        let mut requests: Vec<_> = job.transfer.runs.iter().flat_map(|run| run.by_line()).collect();
        requests.reverse();
        // Bytes that need no request, such as a filling, still pass through the unit and the banks.
        let requested: u32 = requests.iter().map(|run| run.bytes).sum();
        let passes = (job.array.len() as u32).saturating_sub(requested).div_ceil(LINE_BYTES as u32);
        self.data_banks.book(passes, now);
        job.unsent = Some(requests);
        self.copies().bulk.free_at = now + config.bulk_interval_cycles.into();
        Some(now + passes.into())
    }

    /// Takes in the bytes of a request, from the staging row that they were loaded into.
    pub(super) fn take_run(&mut self, number: u32, run: Run, (ready, row): (Cycle, Option<u16>)) {
        let id = self.copies().bulk.job(number).warp;
        if let Some(row) = row {
            let line = self.slots[id.index()].warp.rows[usize::from(row)];
            self.copies_of(id).free_rows.push(row);
            let job = self.copies().bulk.job(number);
            job.transfer.take_in(&mut job.array, run, &bytemuck::bytes_of(&line)[run.in_line()]);
        }
        self.count_off(number, ready);
    }

    fn count_off(&mut self, number: u32, ready: Cycle) {
        let job = self.copies().bulk.job(number);
        (job.outstanding, job.ready) = (job.outstanding - 1, job.ready.max(ready));
        if job.outstanding == 0 {
            let ready = job.ready;
            self.schedule(ready, Due::Transfer(number));
        }
    }

    pub(super) fn finish_transfer(&mut self, number: u32, context: &mut Context<'_>) {
        let unit = &mut self.copies().bulk;
        let Some(Job { transfer, warp, item, array, .. }) = unit.jobs[number].take() else { return };
        unit.jobs.release(number);
        transfer.finish(array).for_each(|delivery| self.deliver(warp, delivery, context));
        match item {
            Some(item) => self.finish_item(warp, item, context),
            None => self.end_flight(warp, context),
        }
    }

    /// A prefetch is dropped if its address is bad or it finds no room.
    pub(super) fn prefetch_map(&mut self, id: SlotId, pc: Pc, address: u64, context: &mut Context<'_>) {
        let exists =
            context.world.memory.aligned_bytes(Address(address), TensorMap::ALIGNMENT as usize).is_some();
        if exists
            && GlobalMemory::ADDRESSES.contains(&address)
            && address.is_multiple_of(TensorMap::ALIGNMENT)
        {
            self.fetch_map(id, pc, address, context);
        }
    }

    /// Whether a map is in the cache. One that is not on its way is asked for, or nothing given if there is no room.
    fn fetch_map(&mut self, id: SlotId, pc: Pc, address: u64, context: &mut Context<'_>) -> Option<bool> {
        let (launch, room) = (self.slots[id.index()].actor.launch, self.config_of(id, context).cached_maps);
        let unit = &mut self.copies().bulk;
        if std::mem::replace(&mut unit.maps_of, launch) < launch {
            unit.maps.clear();
        }
        let cached =
            unit.maps.iter().position(|&(cached, _)| cached == address).and_then(|at| unit.maps.remove(at));
        if cached.is_none() {
            let grid = &context.world.kernel(self.slots[id.index()].stream).grid;
            if address.wrapping_sub(grid.launch_bank.0) < abi::BANK_BYTES.into() {
                self.schedule(
                    context.now + grid.config.sm.copies.parameter_map_cycles.into(),
                    Due::Map(id.number, address),
                );
            } else {
                let run = Run { address: Address(address), offset: 0, bytes: TensorMap::ALIGNMENT as u32 };
                let access = self.request_read((id, pc), run, false, context)?;
                self.note_fetch(access, Fetch::Map(address));
            }
            self.start_flight(id);
        }
        let (maps, entry) = (&mut self.copies().bulk.maps, cached.unwrap_or((address, false)));
        maps.drain(..(maps.len() + 1).saturating_sub(room as usize));
        maps.push_back(entry);
        Some(entry.1)
    }

    /// A map has arrived.
    pub(super) fn finish_map(&mut self, id: SlotId, address: u64, context: &mut Context<'_>) {
        let (unit, now) = (&mut self.copies().bulk, context.now);
        unit.maps
            .iter_mut()
            .filter(|(cached, _)| *cached == address)
            .for_each(|(_, has_arrived)| *has_arrived = true);
        if unit.awaits_map.take_if(|awaited| *awaited == address).is_some() {
            self.schedule(now, Due::Unit);
        }
        self.end_flight(id, context);
    }
}
