//! The network between the SMs of a GPC, which carries distributed shared memory and the cluster barrier.
//!
//! An SM has one port for sending and one for receiving, each of which serves packets in order. An access takes effect
//! when its request arrives, and is always answered, so that fences and exits can wait for it. No packet is quicker
//! than [`Config::network_lookahead`], and the engine's windows are no longer than that while one can be sent.

use std::collections::BTreeMap;

use isa::{Pc, abi};

use super::banks::{Sharing, passes};
use super::ordering::NETWORK_TIMER;
use super::plan::Plan;
use super::scoreboard::Counter;
use super::{Context, Kernel, SlotId, Sm};
use crate::cluster::barrier::Phases;
use crate::cluster::remote::{RemoteAccess, exited};
use crate::copies::Delivery;
use crate::dispatch::{BlockOrder, Stream};
use crate::global::{LINE_BYTES, SECTOR_BYTES};
use crate::grid::Grid;
use crate::time::{Ticks, Time};
use crate::{AccessKind, Config, Cycle, Cycles, Fault, FaultKind, LaunchId};

/// The SM of each block of a cluster, by rank.
pub(crate) type Peers = [u16; abi::MAX_CLUSTER_BLOCKS];

pub(crate) struct Packet {
    pub to: u32,
    pub arrival: Cycle,
    /// Its sender, and its number among that SM's packets, which order those that arrive together.
    from: (u32, u64),
    /// The block that it is for.
    block: (LaunchId, u64),
    stream: Stream,
    /// What it takes of a port.
    bytes: u32,
    payload: Payload,
}

enum Payload {
    /// The block of this rank has come so far at the cluster barrier.
    Arrived(u8, Phases),
    Request(Box<Transaction>),
    Reply(Box<Transaction>),
    /// A copy's data or a signal for an mbarrier, and what to report if the block has exited. It has no reply.
    Delivery(Box<(Delivery, FaultKind)>),
}

struct Transaction {
    access: RemoteAccess,
    /// The warp that waits for it, with its block.
    slot: SlotId,
    block: u64,
    counter: Counter,
    /// What to report if the block that it is for has exited.
    if_exited: Fault,
}

#[derive(Default)]
pub(super) struct Network {
    inbox: BTreeMap<(Cycle, (u32, u64)), Packet>,
    /// The resident blocks that can be reached, with their places in the SM's pool.
    members: Vec<((LaunchId, u64), u32)>,
    packets_sent: u64,
    /// When each port is free.
    sending: Time,
    receiving: Time,
}

impl Config {
    /// The least time from one SM to another.
    pub(crate) fn network_lookahead(&self) -> Cycles {
        self.cluster.latency_cycles.min(self.cluster.barrier_latency_cycles).into()
    }
}

/// Books a port, and gives the cycle in which the last of the bytes starts through it.
fn pass(port: &mut Time, now: Cycle, bytes: u32, config: &Config) -> Cycle {
    let time = |bytes: u32| Ticks::from_cycles(f64::from(bytes) / config.cluster.bytes_per_cycle);
    let start = now.time().max(*port);
    *port = start + time(bytes);
    (start + time(bytes.saturating_sub(SECTOR_BYTES))).cycle()
}

/// The data of an access as it travels: in the sectors that it touches, and an atomic's lane by lane.
fn data_bytes(access: &RemoteAccess) -> u32 {
    let mut sectors: Vec<_> = access.parts.iter().map(|part| part.offset / SECTOR_BYTES).collect();
    sectors.sort_unstable();
    sectors.dedup();
    let packed = if access.atomic.is_some() { access.lanes.count() * access.width.bytes() } else { 0 };
    (sectors.len() as u32 * SECTOR_BYTES).max(packed.next_multiple_of(SECTOR_BYTES))
}

impl Sm {
    /// Makes a block that has just started one that its cluster can reach.
    #[cold]
    pub(super) fn join_network(&mut self, grid: &Grid, order: &BlockOrder, index: u32) {
        self.blocks[index].peers = order.peers;
        self.network.get_or_insert_default().members.push(((grid.id, order.block), index));
    }

    /// Takes a packet that another SM has sent.
    pub(crate) fn expect_packet(&mut self, packet: Packet) {
        self.ordering.set_timer(NETWORK_TIMER, packet.arrival);
        self.network.get_or_insert_default().inbox.insert((packet.arrival, packet.from), packet);
    }

    pub(crate) fn expects_packets(&self) -> bool {
        self.network.as_ref().is_some_and(|network| !network.inbox.is_empty())
    }

    /// Sends a packet that is ready at `ready`, and gives the cycle in which it leaves.
    fn send(
        &mut self,
        (to, block): (u32, u64),
        (stream, ready, bytes): (Stream, Cycle, u32),
        payload: Payload,
        context: &mut Context<'_>,
    ) -> Cycle {
        let (grid, network) = (&context.world.kernel(stream).grid, self.network.get_or_insert_default());
        let settings = &grid.config.cluster;
        let latency = match payload {
            Payload::Arrived(..) => settings.barrier_latency_cycles,
            _ => settings.latency_cycles,
        };
        let left = pass(&mut network.sending, ready, bytes, &grid.config);
        network.packets_sent += 1;
        let (arrival, from) = (left + latency.into(), (self.id, network.packets_sent));
        context.outbox.packets.push(Packet {
            to,
            arrival,
            from,
            block: (grid.id, block),
            stream,
            bytes,
            payload,
        });
        left
    }

    /// The SM and the number of the block that has `rank` in a warp's cluster.
    fn peer(&self, id: SlotId, grid: &Grid, rank: u8) -> (u32, u64) {
        let resident = &self.blocks[self.slots[id.index()].block];
        (resident.peers[usize::from(rank)].into(), grid.clusters.peer(resident.block.index, rank))
    }

    /// After a warp has arrived at a barrier or exited, tells the cluster if its whole block now has.
    #[inline(always)]
    pub(super) fn tell_cluster(&mut self, id: SlotId, counted: Cycle, context: &mut Context<'_>) {
        let slot = &self.slots[id.index()];
        let (stream, block) = (slot.stream, &mut self.blocks[slot.block].block);
        let Some(phases) = block.take_cluster_news() else { return };
        let (sender, grid) = (block.rank, &context.world.kernel(stream).grid);
        for rank in 0..grid.clusters.blocks() as u8 {
            self.send(
                self.peer(id, grid, rank),
                (stream, counted, 0),
                Payload::Arrived(sender, phases),
                context,
            );
        }
    }

    /// Sends the parts of an access that go to other blocks. Gives their passes of this SM's data banks.
    #[cold]
    pub(super) fn send_remote(
        &mut self,
        id: SlotId,
        (kernel, pc, plan): (&Kernel, Pc, &Plan),
        context: &mut Context<'_>,
    ) -> u32 {
        let (grid, stream) = (&kernel.grid, self.slots[id.index()].stream);
        let accesses = std::mem::take(&mut context.outbox.footprint.remote);
        let (count, counters) = (accesses.len() as u32, &mut context.outbox.ledgers[stream.index()].sm);
        counters.remote_requests[accesses[0].kind as usize] += 1;
        counters.other_wavefronts += u64::from(count);
        let ready = self.data_banks.book(0, context.now);
        let mut left = ready;
        for access in accesses {
            let slot = &mut self.slots[id.index()];
            let counter =
                if access.destination.is_some() { plan.dependences.write } else { Counter::UNWATCHED };
            slot.loads += 1;
            slot.scoreboard.raise(counter);
            let block = &self.blocks[slot.block].block;
            let if_exited =
                *slot.warp.fault(grid, block, pc, (access.lanes.first(), exited(grid, block, access.rank)));
            let data = if access.kind == AccessKind::Load { 0 } else { data_bytes(&access) };
            context.outbox.ledgers[stream.index()].sm.remote_bytes_written += u64::from(data);
            let to = self.peer(id, grid, access.rank);
            let request = Transaction { access, slot: id, block: block.number, counter, if_exited };
            let bytes = grid.config.cluster.header_bytes + data;
            left = self.send(to, (stream, ready, bytes), Payload::Request(request.into()), context);
        }
        // A full queue at the port holds up the load-store unit.
        let backlog = (left - ready).0.saturating_sub(grid.config.crossbar.queue_cycles.into());
        count.max(backlog as u32)
    }

    /// Sends what a warp's copy or arrival has for another block.
    pub(super) fn send_delivery(&mut self, id: SlotId, delivery: Delivery, context: &mut Context<'_>) {
        let (slot, rank) = (&self.slots[id.index()], delivery.mbarrier.rank);
        let (stream, grid) = (slot.stream, &context.world.kernel(slot.stream).grid);
        let (if_exited, to) = (exited(grid, &self.blocks[slot.block].block, rank), self.peer(id, grid, rank));
        // L2's replies to a multicast are copied on their way, and take no SM's port for sending.
        let data = if delivery.is_multicast() { 0 } else { delivery.bytes().next_multiple_of(SECTOR_BYTES) };
        context.outbox.ledgers[stream.index()].sm.remote_bytes_written += u64::from(data);
        let bytes = grid.config.cluster.header_bytes + data;
        self.send(to, (stream, context.now, bytes), Payload::Delivery((delivery, if_exited).into()), context);
    }

    /// Takes the first packet, which arrives now.
    #[cold]
    pub(super) fn receive_packet(&mut self, context: &mut Context<'_>) {
        let Some(network) = &mut self.network else { return };
        let Some((_, packet)) = network.inbox.pop_first() else { return };
        // A block's last news can outlive its launch.
        let kernel = context.world.kernels[packet.stream.index()].as_ref();
        let Some(Kernel { grid, .. }) = kernel.filter(|kernel| kernel.grid.id == packet.block.0) else {
            return;
        };
        let member =
            network.members.iter().find(|(block, _)| *block == packet.block).map(|&(_, index)| index);
        let received = pass(&mut network.receiving, context.now, packet.bytes, &grid.config);
        match (packet.payload, member) {
            (Payload::Arrived(rank, phases), Some(index)) => {
                let resident = &mut self.blocks[index];
                if let Some(release) = resident.block.hear_cluster_news(rank, phases) {
                    let first = resident.slots[release.waiting.trailing_zeros() as usize];
                    self.open_barrier(first, Some(release), context.now, context);
                }
            }
            (Payload::Arrived(..), None) => {}
            (Payload::Request(request), Some(index)) => {
                self.serve(request, index, (packet.from.0, packet.stream, received), context)
            }
            (Payload::Request(request), None) => self.fail(request.if_exited, context),
            (Payload::Delivery(sent), Some(index)) => {
                self.data_banks.book(sent.0.bytes().div_ceil(LINE_BYTES as u32), context.now);
                self.receive_delivery(index, &sent.0, context)
            }
            (Payload::Delivery(sent), None) => {
                self.fail(Fault { kind: sent.1, place: Some(sent.0.sender.0) }, context)
            }
            (Payload::Reply(reply), _) => self.take_reply(&reply, (grid, received), context),
        }
    }

    /// No packet reaches a block whose last warp has exited.
    #[inline(always)]
    pub(super) fn leave_network(&mut self, index: u32) {
        if let Some(network) = &mut self.network {
            network.members.retain(|&(_, member)| member != index);
        }
    }

    pub(super) fn fail(&self, fault: Fault, context: &mut Context<'_>) {
        let when = (context.now, self.id);
        let earlier = context.outbox.fault.take().filter(|&(earlier, _)| earlier <= when);
        context.outbox.fault = earlier.or(Some((when, fault.into())));
    }

    fn serve(
        &mut self,
        mut request: Box<Transaction>,
        index: u32,
        (sender, stream, received): (u32, Stream, Cycle),
        context: &mut Context<'_>,
    ) {
        let (config, access) = (&context.world.kernel(stream).grid.config, &mut request.access);
        access.apply(&mut self.blocks[index].block.shared);
        let sharing = if access.atomic.is_some() { Sharing::Serial } else { Sharing::Merged };
        let (model, banks) = (&mut context.outbox.banks, config.sm.shared_memory.banks);
        let taken = passes(model, banks, &access.addresses(), access.lanes, access.width, sharing).taken;
        let ready = self.data_banks.book(taken, context.now).max(received) + (taken - 1).into();
        let data = if access.destination.is_some() { data_bytes(access) } else { 0 };
        let counters = &mut context.outbox.ledgers[stream.index()].sm;
        counters.other_wavefronts += u64::from(taken);
        counters.remote_bytes_read += u64::from(data);
        let bytes = if data == 0 { 0 } else { config.cluster.header_bytes + data };
        self.send((sender, request.block), (stream, ready, bytes), Payload::Reply(request), context);
    }

    fn take_reply(
        &mut self,
        reply: &Transaction,
        (grid, received): (&Grid, Cycle),
        context: &mut Context<'_>,
    ) {
        let slot = &mut self.slots[reply.slot.index()];
        let ready = received + grid.config.sm.pipes.shared.latency.into();
        reply.access.deliver(&mut slot.warp);
        (slot.loads, slot.loaded_at) = (slot.loads - 1, slot.loaded_at.max(ready));
        slot.scoreboard.lower(reply.counter, ready);
        self.release_warp(reply.slot, context);
        self.time_fences();
    }
}
