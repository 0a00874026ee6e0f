//! Accesses that go on after their instruction has issued: copies, and the tensor cores' reads of shared memory.
//!
//! Such an access comes after all that its thread was ordered after at issue. But it is not the thread's own: it belongs
//! to a [`Channel`], which the clocks take for a block of its own. So no barrier puts it before anything, until a wait
//! has put the channel's time into the waiter's clock. From there it is passed on like any other knowledge.

use std::collections::VecDeque;
use std::ops::Range;

use isa::{LaneMask, Pc, WARP_SIZE, abi};

use super::clock::{Clock, Time};
use super::history::{Accessor, Channel, Epoch, History, Visit};
use super::shadow::{PAGE_BYTES, Shadow, page_of};
use super::{Races, report};
use crate::check::defect::Log;
use crate::check::{Conflict, Deed, DefectKind, Remedy, Severity, Subject, Thread, Variable};
use crate::{Actor, AsyncEvent, Completion, CopyPart, MatrixRead, MemorySpace};

const WARPS_PER_GROUP: usize = 4;
/// A wait can leave no more groups unfinished than this.
const MOST_GROUPS: usize = 64;

/// What a warp has committed.
#[derive(Clone, Default)]
pub(super) struct Commits {
    /// The times at which its groups of copies were closed, the latest first.
    copies: VecDeque<Time>,
    /// Its batches of products. The warps of a group count alike, and this count is their channel's time.
    products: Time,
}

pub(super) struct Mbarrier {
    /// What the clocks know it as. Its time is the count of its phases.
    name: u64,
    phases: Time,
    /// Who initialised it, when and where.
    made: (Thread, Time, Pc),
    /// What has been released to it so far, and up to the end of its last phase.
    arrived: Clock,
    released: Clock,
}

/// The bytes that a flight reads or writes in one memory.
struct Span {
    space: MemorySpace,
    /// The block, for shared memory.
    owner: u64,
    addresses: Range<u64>,
    /// Stands for what is written: copies from the same place agree.
    value: u32,
}

/// The block that a shared address names, and the address there.
fn resolve(subject: &Subject, actor: &Actor, address: u64) -> (u64, u64) {
    let rank = (address >> abi::RANK_SHIFT) as u8;
    let is_own = !subject.has_peers;
    let owner =
        if is_own { actor.block } else { subject.clusters.peer(subject.grid.place(actor.block), rank) };
    (owner, address % abi::WINDOW_BYTES)
}

/// The mbarrier that an event needs to have been initialised, and what it does there.
fn use_of_mbarrier(event: &AsyncEvent) -> Option<(u32, Deed)> {
    match *event {
        AsyncEvent::Passed(address) => Some((address, Deed::Read)),
        AsyncEvent::Arrive(address)
        | AsyncEvent::ArriveAfterCopies(address)
        | AsyncEvent::Copy { completion: Completion::Mbarrier(address), .. } => Some((address, Deed::Atomic)),
        _ => None,
    }
}

impl Span {
    fn new(
        (subject, actor): (&Subject, &Actor),
        (space, address): (MemorySpace, u64),
        bytes: u32,
        value: u32,
    ) -> Self {
        let (owner, start) =
            if space == MemorySpace::Shared { resolve(subject, actor, address) } else { (0, address) };
        Self { space, owner, addresses: start..start + u64::from(bytes), value }
    }
}

impl Races {
    pub(super) fn asynchronous(
        &mut self,
        (actor, pc, lanes): (&Actor, Pc, LaneMask),
        event: &AsyncEvent,
        subject: &Subject,
        log: &mut Log,
    ) -> Option<()> {
        let (warp, place) = (actor.warp as usize, |address: u32| resolve(subject, actor, address.into()));
        if let &AsyncEvent::Phase(address) = event {
            let mbarrier = self.mbarrier(place(address))?;
            mbarrier.phases += 1;
            mbarrier.arrived.join(&Clock::of_block(mbarrier.name, mbarrier.phases));
            mbarrier.released = mbarrier.arrived.clone();
            return Some(());
        }
        let block = self.blocks.get_mut(&actor.block)?;
        block.order.settle(warp, &self.signals, false);
        // In a cluster, `fence.mbarrier_init` may be what orders the two, and that leaves no trace in machine code.
        if let Some((address, deed)) = use_of_mbarrier(event).filter(|_| !self.has_cluster_barrier)
            && let Some(&Mbarrier { made: (maker, time, made_at), .. }) =
                block.mbarriers.get(&place(address).1)
            && let user = Thread::of(actor, lanes.first())
            && maker.warp() != user.warp()
            && !block.order.is_before((maker, time), user)
        {
            log.add(subject, ([made_at, pc], Severity::Error), || {
                let sites = vec![subject.site(maker, made_at, Deed::Write), subject.site(user, pc, deed)];
                let variable = Variable::at(MemorySpace::Shared, place(address).1, 8);
                (DefectKind::Unordered(Conflict::Race, Remedy::BlockBarrier), sites, variable)
            });
        }
        let channel = self.epochs.in_channel(Thread::of(actor, 0), Channel::Groups).block;
        let copies_before = |time| {
            Clock::of_warp(
                channel,
                warp,
                std::array::from_fn(|lane| if lanes.contains(lane) { time } else { 0 }),
            )
        };
        match *event {
            AsyncEvent::Copy { ref parts, completion, .. } => {
                self.copy((actor, pc, lanes), parts, completion, subject, log)?
            }
            AsyncEvent::Commit => {
                let groups = &mut block.commits[warp].copies;
                groups.truncate(MOST_GROUPS);
                groups.push_front(block.order.tick());
            }
            AsyncEvent::Wait(pending) => {
                let closed = *block.commits[warp].copies.get(pending as usize)?;
                block.order.acquire(warp, lanes, &copies_before(closed));
            }
            AsyncEvent::ArriveAfterCopies(address) => {
                let mut known = block.order.release(warp, lanes);
                known.join(&copies_before(block.order.now));
                self.mbarrier(place(address))?.arrived.join(&known);
            }
            AsyncEvent::Init(address) => {
                let (name, arrived, released) =
                    (self.epochs.name_mbarrier(), Clock::default(), Clock::default());
                let made = (Thread::of(actor, lanes.first()), block.order.now, pc);
                block
                    .mbarriers
                    .insert(place(address).1, Mbarrier { name, phases: 0, made, arrived, released });
            }
            AsyncEvent::Arrive(address) => {
                let known = block.order.release(warp, lanes);
                self.mbarrier(place(address))?.arrived.join(&known);
            }
            AsyncEvent::Passed(address) => {
                block.order.acquire(warp, lanes, &block.mbarriers.get(&place(address).1)?.released)
            }
            AsyncEvent::Phase(_) | AsyncEvent::ProxyFence => {}
        }
        Some(())
    }

    fn mbarrier(&mut self, (owner, address): (u64, u64)) -> Option<&mut Mbarrier> {
        self.blocks.get_mut(&owner)?.mbarriers.get_mut(&address)
    }

    fn copy(
        &mut self,
        (actor, pc, lanes): (&Actor, Pc, LaneMask),
        parts: &[CopyPart],
        completion: Completion,
        subject: &Subject,
        log: &mut Log,
    ) -> Option<()> {
        let order = &mut self.blocks.get_mut(&actor.block)?.order;
        let (channel, time) = match completion {
            Completion::Group => (Channel::Groups, order.now),
            Completion::Mbarrier(address) => {
                // This also moves the block's time on, which so tells this copy from all others.
                let (known, time) = (order.release(actor.warp as usize, lanes), order.now);
                let mbarrier = self.mbarrier(resolve(subject, actor, address.into()))?;
                mbarrier.arrived.join(&known);
                let end = (mbarrier.name, mbarrier.phases);
                self.epochs.ends_with((actor.block, time), end);
                (Channel::Mbarriers, time)
            }
        };
        let [read, write] = self.epochs.accessors_at(pc);
        for &CopyPart { lane, from, to, bytes } in parts {
            // Data from registers is never taken for another's.
            let value = from.map_or(time ^ (actor.block as u32).reverse_bits() ^ lane as u32, |from| {
                from.1.wrapping_sub(to.1) as u32
            });
            for (accessor, place) in [read.zip(from), write.zip(Some(to))].into_iter().flatten() {
                let span = Span::new((subject, actor), place, bytes, value);
                self.fly((Thread::of(actor, lane), channel, time), &accessor, &span, subject, log);
            }
        }
        Some(())
    }

    /// A warp's part of a `wgmma` reads these shared addresses.
    pub(super) fn read_matrices(
        &mut self,
        (actor, pc, lanes): (&Actor, Pc, LaneMask),
        read: &MatrixRead,
        subject: &Subject,
        log: &mut Log,
    ) -> Option<()> {
        let (block, accessor) = (self.blocks.get_mut(&actor.block)?, self.epochs.accessor_at(pc)?);
        block.order.settle(actor.warp as usize, &self.signals, false);
        let flight = (
            Thread::of(actor, lanes.first()),
            Channel::Products,
            block.commits[actor.warp as usize].products,
        );
        let mut ranges: Vec<_> = read.ranges().collect();
        ranges.sort_unstable_by_key(|range| range.start);
        for run in ranges.chunk_by(|a, b| b.start <= a.end) {
            let addresses = run[0].start.into()..run[run.len() - 1].end.into();
            let span = Span { space: MemorySpace::Shared, owner: actor.block, addresses, value: 0 };
            self.fly(flight, &accessor, &span, subject, log);
        }
        Some(())
    }

    pub(super) fn commit_products(&mut self, actor: &Actor) {
        self.blocks
            .get_mut(&actor.block)
            .into_iter()
            .for_each(|block| block.commits[actor.warp as usize].products += 1);
    }

    /// A product is one operation of four warps, so a wait by any of them is a wait for all four parts.
    pub(super) fn wait_for_products(&mut self, actor: &Actor, lanes: LaneMask, pending: u32) {
        let Some(block) = self.blocks.get_mut(&actor.block) else { return };
        let (warp, channel) =
            (actor.warp as usize, self.epochs.in_channel(Thread::of(actor, 0), Channel::Products).block);
        let (done, mut known) = (block.commits[warp].products.saturating_sub(pending), Clock::default());
        for member in (warp - warp % WARPS_PER_GROUP..).take(WARPS_PER_GROUP) {
            known.join(&Clock::of_warp(channel, member, [done; WARP_SIZE]));
        }
        block.order.acquire(warp, lanes, &known);
    }

    /// Takes one access of a flight to the histories of its locations.
    fn fly(
        &mut self,
        (thread, channel, time): (Thread, Channel, Time),
        accessor: &Accessor,
        span: &Span,
        subject: &Subject,
        log: &mut Log,
    ) {
        let (Some(block), epochs) = (self.blocks.get(&thread.block), &self.epochs) else { return };
        let shadow = match (span.space, self.shared.get_mut(&span.owner)) {
            (MemorySpace::Global, _) => &mut self.global,
            (_, Some(shared)) => shared.changed_from_outside(),
            (_, None) => return,
        };
        let epoch = epochs.pack(accessor, epochs.in_channel(thread, channel), time);
        let visit = Visit { epochs, order: &block.order, accessor, thread, epoch, space: span.space };
        visit_span(shadow, &visit, span, |earlier, address, conflict| {
            let bytes = (span.addresses.end - address).min(4) as u32;
            report((subject, epochs), [earlier, epoch], (span.space, address, bytes), (conflict, false), log)
        });
    }
}

fn visit_span(
    shadow: &mut Shadow<History>,
    visit: &Visit<'_>,
    span: &Span,
    mut found: impl FnMut(Epoch, u64, Conflict),
) {
    let Range { mut start, end } = span.addresses;
    let unit = 1 << (start | end | 4).trailing_zeros();
    // Neighbours mostly have one past, and then need one visit between them.
    let mut last: Option<[History; 2]> = None;
    while start < end {
        let stop = end.min((page_of(start) + 1) * PAGE_BYTES);
        let page = shadow.page(page_of(start), (start..stop).step_by(unit as usize), unit);
        let addresses = (start..).step_by(page.location_bytes() as usize);
        for (history, address) in page.cells(start, (stop - start) as u32).iter_mut().zip(addresses) {
            if let Some([_, after]) = last.filter(|[before, _]| before == history) {
                *history = after;
                continue;
            }
            let before = *history;
            history.visit(visit, span.value, |earlier, conflict| found(earlier, address, conflict));
            last = Some([before, *history]);
        }
        start = stop;
    }
}
