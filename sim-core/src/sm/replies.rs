//! Replies from the crossbar, which fill L1 and the registers of the warps that wait.

use super::misses::{Operation, Shortage};
use super::{Context, Sm};
use crate::policy::CacheAccess;
use crate::warp::access::Charge;
use crate::warp::lanes::gather;
use crate::AccessKind;

impl Sm {
    /// Takes the next reply off the crossbar.
    pub(super) fn take_reply(&mut self, context: &mut Context<'_>) {
        let (unit, now) = (&mut self.misses, context.now);
        let Some(reply) = unit.replies.pop() else { return };
        let CacheAccess { kind, line, sectors, .. } = reply.access;
        if reply.returns_data && reply.charge != Charge::Free {
            unit.receive.pass(reply.arrival, sectors.count());
            if kind == AccessKind::Load && self.l1.fill(&reply) {
                self.data_banks.book(1, now);
            }
        }
        unit.schedule_reply();
        unit.credits[usize::from(kind != AccessKind::Load)] += u32::from(reply.charge != Charge::Free);
        if matches!(unit.stalled, Some((Shortage::MissEntry | Shortage::WriteEntry, _))) {
            unit.next_tag = now;
        }
        let mut waiters = std::mem::take(&mut unit.entries[reply.entry]);
        for (number, lanes) in waiters.drain(..) {
            let access = &mut self.misses.accesses[number];
            access.ready = access.ready.max(now + self.misses.hit_latency);
            if let Some(Operation { destination: Some(row), width, atomic, .. }) =
                access.op.filter(|_| !line.is_local())
            {
                let rows = &mut self.slots[access.slot.index()].warp.rows[row.into()..];
                match atomic {
                    Some(atomic) => reply.payload.lanes.iter().for_each(|lane| lane.deliver(atomic, rows)),
                    None => gather(rows, &reply.payload.bytes, &access.offsets, lanes, width),
                }
            }
            self.answer(number, context);
        }
        let unit = &mut self.misses;
        unit.entries[reply.entry] = waiters;
        unit.entries.release(reply.entry);
        unit.payloads.push(reply.payload);
    }

    /// Counts off one thing that an access waits for, and ends the access if that was the last.
    #[inline(always)]
    pub(super) fn answer(&mut self, number: u32, context: &mut Context<'_>) {
        let access = &mut self.misses.accesses[number];
        access.outstanding -= 1;
        if access.outstanding > 0 {
            return;
        }
        self.access_ended(number, context);
        self.misses.accesses.release(number);
    }
}
