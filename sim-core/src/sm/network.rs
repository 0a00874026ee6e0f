//! The network between the SMs of a GPC, which carries distributed shared memory and the cluster barrier.
//!
//! An SM has one port for sending and one for receiving, each of which serves packets in order. An access takes effect
//! when its request arrives, and is always answered, so that fences and exits can wait for it. No packet is quicker
//! than [`Config::network_lookahead`], and the engine's windows are no longer than that while one can be sent.

use std::collections::BTreeMap;

use isa::{Pc, abi};

use super::load_store::bank_conflicts::{Sharing, passes};
use super::load_store::ordering::NETWORK_TIMER;
use super::plan::Plan;
use super::sub_core::scoreboard::Counter;
use super::{Context, Kernel, SlotId, Sm};
use crate::device_memory::address::{LINE_BYTES, SECTOR_BYTES};
use crate::dispatch::{BlockOrder, Stream};
use crate::execute::cluster::barrier::Phases;
use crate::execute::cluster::remote::{RemoteAccess, exited};
use crate::execute::copies::Delivery;
use crate::launch::grid::Grid;
use crate::support::time::{Ticks, Time};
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
    flits: u32,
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
    flits: Flits,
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
    /// Of what has been sent. No packet overtakes another.
    last_arrival: Cycle,
}

impl Config {
    /// The least time from one SM to another.
    pub(crate) fn network_lookahead(&self) -> Cycles {
        self.cluster.latency_cycles.min(self.cluster.barrier_latency_cycles).into()
    }
}

/// Books a port, and gives the cycle in which the last flit starts through it.
fn pass(port: &mut Time, now: Cycle, flits: u32, bytes_per_cycle: f64) -> Cycle {
    let time = |flits: u32| Ticks::from_cycles(f64::from(flits * SECTOR_BYTES) / bytes_per_cycle);
    let start = now.time().max(*port);
    *port = start + time(flits);
    (start + time(flits.saturating_sub(1))).cycle()
}

/// What an access takes of the network, in flits that each hold a sector.
#[derive(Clone, Copy, Default)]
struct Flits {
    request: u32,
    reply: u32,
    sectors: u32,
}

impl Flits {
    /// An access goes line by line. A load sends the line's address. An atomic sends that and its sectors, once for
    /// each lane at the most crowded address. A store's sectors carry their own addresses, but one that is partly
    /// filled needs a second flit for its mask. One lane's data always fits beside its address.
    fn of(access: &RemoteAccess) -> Self {
        let mut offsets: Vec<_> = access.parts.iter().map(|part| part.offset).collect();
        offsets.sort_unstable();
        if access.kind != AccessKind::Atomic {
            offsets.dedup();
        }
        let (mut flits, lanes_per_sector) = (Self::default(), (SECTOR_BYTES / access.width.bytes()) as usize);
        for line in offsets.chunk_by(|a, b| a / LINE_BYTES as u32 == b / LINE_BYTES as u32) {
            let by_sector = line.chunk_by(|a, b| a / SECTOR_BYTES == b / SECTOR_BYTES);
            let sectors = by_sector.clone().count() as u32;
            let masks = by_sector.filter(|lanes| (2..lanes_per_sector).contains(&lanes.len())).count() as u32;
            let rounds = line.chunk_by(|a, b| a == b).map(<[_]>::len).max().unwrap_or(1) as u32;
            let (request, reply) = match access.kind {
                AccessKind::Load => (1, sectors),
                AccessKind::Store => (sectors + masks, 0),
                AccessKind::Atomic => (rounds * (u32::from(line.len() > 1) + sectors), sectors),
            };
            flits = Self {
                request: flits.request + request,
                reply: flits.reply + reply,
                sectors: flits.sectors + sectors,
            };
        }
        flits
    }

    fn bytes(self) -> u64 {
        u64::from(self.sectors * SECTOR_BYTES)
    }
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
        (stream, ready, flits): (Stream, Cycle, u32),
        payload: Payload,
        context: &mut Context<'_>,
    ) -> Cycle {
        let (grid, network) = (&context.world.kernel(stream).grid, self.network.get_or_insert_default());
        let settings = &grid.config.cluster;
        let latency = match payload {
            Payload::Arrived(..) => settings.barrier_latency_cycles,
            _ => settings.latency_cycles,
        };
        let left = pass(&mut network.sending, ready, flits, settings.send_bytes_per_cycle);
        network.packets_sent += 1;
        network.last_arrival = network.last_arrival.max(left + latency.into());
        let (arrival, from) = (network.last_arrival, (self.id, network.packets_sent));
        context.outbox.packets.push(Packet {
            to,
            arrival,
            from,
            block: (grid.id, block),
            stream,
            flits,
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
            let (to, flits) = (self.peer(id, grid, access.rank), Flits::of(&access));
            if access.kind != AccessKind::Load {
                context.outbox.ledgers[stream.index()].sm.remote_bytes_written += flits.bytes();
            }
            let request = Transaction { access, flits, slot: id, block: block.number, counter, if_exited };
            left = self.send(to, (stream, ready, flits.request), Payload::Request(request.into()), context);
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
        let flits = (data / SECTOR_BYTES).max(1);
        self.send(to, (stream, context.now, flits), Payload::Delivery((delivery, if_exited).into()), context);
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
        let received = pass(
            &mut network.receiving,
            context.now,
            packet.flits,
            grid.config.cluster.receive_bytes_per_cycle,
        );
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
        let counters = &mut context.outbox.ledgers[stream.index()].sm;
        counters.other_wavefronts += u64::from(taken);
        let flits = request.flits.reply;
        counters.remote_bytes_read += u64::from(flits * SECTOR_BYTES);
        self.send((sender, request.block), (stream, ready, flits), Payload::Reply(request), context);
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
