//! The port that neighbouring SMs share for the data of their stores and atomics.
//!
//! The SMs run a window apart, so the port is booked afterwards, in the order in which they sent. No reply can have come
//! by then, and a busy port holds the SMs back through their entries.

use super::Sm;
use crate::memory::crossbar::{Port, Ticket};
use crate::{Config, Cycle, Cycles};

/// A request with data.
#[derive(Clone, Copy)]
pub(crate) struct Sent {
    pub cycle: Cycle,
    pub ticket: Ticket,
    pub flits: u32,
}

#[derive(Clone)]
pub(crate) struct SharedPort {
    port: Port,
    round_trip: Cycles,
}

impl SharedPort {
    pub(crate) fn new(config: &Config) -> Self {
        let crossbar = &config.crossbar;
        let round_trip = (crossbar.request_latency_cycles + crossbar.reply_latency_cycles).into();
        Self { port: Port::new(crossbar.sm_send_bytes_per_cycle, 1.0), round_trip }
    }

    /// Passes what `sms` have sent, one SM's after another's.
    pub(crate) fn pass(&mut self, sent: &mut Vec<Sent>, sms: &mut [Sm]) {
        sent.sort_by_key(|sent| sent.cycle);
        let first = sms[0].id;
        for Sent { cycle, ticket, flits } in sent.drain(..) {
            let unit = &mut sms[(u32::from(ticket.sm) - first) as usize].misses;
            let entries = if ticket.returns_data { &mut unit.reads } else { &mut unit.writes };
            entries.hold(ticket.number, self.port.pass(cycle.time(), flits).cycle() + self.round_trip);
        }
    }
}
