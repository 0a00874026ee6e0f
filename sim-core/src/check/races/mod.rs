//! The race checker: two accesses race if they overlap, one writes, and PTX's memory model orders neither first.
//!
//! [`order`] keeps what each thread is ordered after, and each location keeps a [`history`] in the [`shadow`] of its
//! memory. The order is the program's and not the run's, so a race is found whether or not it did any harm this time.
//! [`flights`] adds copies, `wgmma` and mbarriers, and [`cluster`] the cluster barrier.

mod clock;
mod cluster;
mod flights;
mod history;
mod order;
mod shadow;

use std::hash::BuildHasher;

use isa::{ClusterStep, Intent, LaneMask, Op, Scope};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use self::clock::Time;
use self::cluster::{Cluster, Turns};
use self::flights::{Commits, Mbarrier};
use self::history::{Accessor, Channel, Epoch, Epochs, History, Visit, part};
use self::order::{BlockOrder, Signals, levels};
use self::shadow::{Shadow, page_of};
use super::defect::Log;
use super::{Conflict, Deed, DefectKind, Remedy, Severity, Subject, Thread, Variable};
use crate::{AccessKind, Actor, Event, EventKind, MemoryAccess, MemorySpace, SyncKind};

pub(super) struct Races {
    epochs: Epochs,
    global: Shadow<History>,
    /// Released to the whole GPU.
    signals: Signals,
    /// The blocks that are running.
    blocks: FxHashMap<u64, Box<Block>>,
    shared: FxHashMap<u64, Box<Shared>>,
    /// Their clusters, if the kernel has a cluster barrier.
    clusters: FxHashMap<u64, Cluster>,
    has_cluster_barrier: bool,
    /// Whether the kernel can acquire at all. If not, its atomics need not be followed.
    has_fences: bool,
}

struct Block {
    order: BlockOrder,
    /// By address.
    mbarriers: FxHashMap<u64, Mbarrier>,
    /// By warp. The lanes are those that have come to the cluster barrier ahead of the others.
    commits: Vec<Commits>,
    turns: Vec<(Turns, LaneMask)>,
}

/// A block's shared memory.
struct Shared {
    shadow: Shadow<History>,
    loads: Loads,
}

impl Shared {
    /// For an access that is not one of the block's threads'.
    fn changed_from_outside(&mut self) -> &mut Shadow<History> {
        self.loads.seen.clear();
        &mut self.shadow
    }
}

/// Fingerprints of the loads from a block's shared memory since it was last written or the block's time moved on.
/// A loop that makes one again can find nothing new, and leaves nothing new.
#[derive(Default)]
struct Loads {
    time: Time,
    seen: FxHashSet<u64>,
}

impl Loads {
    const MOST: usize = 1024;

    fn is_repeat(&mut self, warp: usize, access: &MemoryAccess, now: Time) -> bool {
        let is_load = access.kind == AccessKind::Load;
        if !is_load || std::mem::replace(&mut self.time, now) != now || self.seen.len() == Self::MOST {
            self.seen.clear();
        }
        is_load && !self.seen.insert(FxBuildHasher.hash_one((warp, access.pc, &access.addresses)))
    }
}

impl Races {
    pub(super) fn new(subject: &Subject) -> Self {
        let has_fences = fences(subject).next().is_some();
        let (global, signals, blocks, shared, clusters) = Default::default();
        let has_cluster_barrier = crate::execute::cluster::has_barrier(subject.kernel());
        Self {
            epochs: Epochs::new(subject),
            global,
            signals,
            blocks,
            shared,
            clusters,
            has_cluster_barrier,
            has_fences,
        }
    }

    pub(super) fn event(&mut self, event: &Event, subject: &Subject, log: &mut Log) {
        let actor = &event.actor;
        match &event.kind {
            EventKind::BlockStart => {
                let order = BlockOrder::new(actor.block, subject.warps());
                let (warps, mbarriers) = (subject.warps().count(), FxHashMap::default());
                let (commits, turns) = (vec![Commits::default(); warps], vec![Default::default(); warps]);
                self.blocks.insert(actor.block, Box::new(Block { order, mbarriers, commits, turns }));
                self.shared.insert(
                    actor.block,
                    Box::new(Shared { shadow: Shadow::dense(), loads: Loads::default() }),
                );
            }
            EventKind::BlockEnd => {
                self.blocks.remove(&actor.block);
                self.shared.remove(&actor.block);
                if self.has_cluster_barrier {
                    self.leave_cluster(actor, subject);
                }
            }
            EventKind::Access(access) if access.space != MemorySpace::Local => {
                self.access(actor, (actor.block, access), subject, log)
            }
            EventKind::RemoteAccess { owner, access } => self.access(actor, (*owner, access), subject, log),
            EventKind::Async { pc, lanes, event } => {
                _ = self.asynchronous((actor, *pc, *lanes), event, subject, log)
            }
            EventKind::MatrixRead { pc, lanes, read } => {
                _ = self.read_matrices((actor, *pc, *lanes), read, subject, log)
            }
            &EventKind::ClusterBarrier { waiting } => self.leave_cluster_barrier(actor, waiting, subject),
            &EventKind::Sync { lanes, kind, .. } => self.synchronise(actor, lanes, kind, subject),
            &EventKind::Barrier { number, waiting, .. } => self
                .blocks
                .get_mut(&actor.block)
                .into_iter()
                .for_each(|block| block.order.open(number as usize, waiting)),
            _ => {}
        }
    }

    fn synchronise(&mut self, actor: &Actor, lanes: LaneMask, kind: SyncKind, subject: &Subject) {
        let Some(Block { order, .. }) = self.blocks.get_mut(&actor.block).map(Box::as_mut) else { return };
        let warp = actor.warp as usize;
        order.settle(warp, &self.signals, matches!(kind, SyncKind::Barrier { .. }));
        match kind {
            SyncKind::Fence(scope) => order.fence(warp, lanes, scope, true),
            SyncKind::Acquire => order.fence(warp, lanes, Scope::Gpu, false),
            SyncKind::Warp { mask, orders: true } => order.warp_barrier(warp, lanes, mask),
            SyncKind::Collective => order.collective(warp, lanes),
            SyncKind::Barrier { number, threads: 1.. } => order.arrive(warp, lanes, number as usize),
            SyncKind::Exit => {
                order.exit(warp, lanes);
                if self.has_cluster_barrier {
                    self.arrive_in_cluster(actor, lanes, true, subject);
                }
            }
            SyncKind::Cluster(ClusterStep::Arrive) => self.arrive_in_cluster(actor, lanes, false, subject),
            SyncKind::MatrixCommit => self.commit_products(actor),
            SyncKind::MatrixWait { pending } => self.wait_for_products(actor, lanes, pending),
            _ => {}
        }
    }

    /// `owner` is the block whose shared memory it reaches, if it does.
    fn access(
        &mut self,
        actor: &Actor,
        (owner, access): (u64, &MemoryAccess),
        subject: &Subject,
        log: &mut Log,
    ) {
        let Some(Block { order, .. }) = self.blocks.get_mut(&actor.block).map(Box::as_mut) else { return };
        let warp = actor.warp as usize;
        order.settle(warp, &self.signals, false);
        if let Op::Service(service) = subject.instruction(access.pc).op {
            return order.use_heap(warp, access.lanes, service, (&mut self.signals, subject.is_timed));
        }
        let Some(accessor) = self.epochs.accessor_at(access.pc) else { return };
        let is_shared = access.space == MemorySpace::Shared;
        let shadow = match is_shared.then(|| self.shared.get_mut(&owner)) {
            None => Some(&mut self.global),
            Some(None) => None,
            Some(Some(shared)) if owner != actor.block => Some(shared.changed_from_outside()),
            Some(Some(shared)) => {
                (!shared.loads.is_repeat(warp, access, order.now)).then_some(&mut shared.shadow)
            }
        };
        let found = |earlier, later, address: u64, conflict| {
            let is_there = |&lane: &usize| address.wrapping_sub(access.addresses[lane]) < access.bytes.into();
            let is_crowded =
                || accessor.deed == Deed::Write && access.lanes.lanes().filter(is_there).count() > 1;
            let place = (access.space, address, access.bytes);
            report((subject, &self.epochs), [earlier, later], place, (conflict, is_crowded()), log)
        };
        if let Some(shadow) = shadow {
            visit(shadow, (&self.epochs, order, &accessor), actor, access, found);
        }

        let Some(scope) = accessor.scope.filter(|_| self.has_fences) else { return };
        // In a cluster, a flag in shared memory can signal to other blocks, and needs a name that they all know.
        let (scope, base) = match (is_shared, subject.has_peers) {
            (true, true) => (Scope::Gpu, 1 << 63 | owner << isa::abi::RANK_SHIFT),
            (true, false) => (Scope::Cta, 0),
            (false, _) => (scope, 0),
        };
        let mut last = None;
        let words = access.lanes.lanes().map(|lane| base | access.addresses[lane] & !3);
        for address in words.filter(|&address| last.replace(address) != Some(address)) {
            // The lanes of one atomic see each other.
            if accessor.deed != Deed::Read {
                order.signal(warp, address, scope, &mut self.signals);
            }
            if accessor.deed != Deed::Write {
                order.observe(warp, address, scope, (&self.signals, subject.is_timed));
            }
        }
        // A wider acquire has an instruction of its own to follow.
        if accessor.intent == Some(Intent::Acquire) {
            order.fence(warp, access.lanes, Scope::Cta, false);
        }
    }
}

/// Takes each lane's access to the histories of its locations, a page at a time.
#[inline(always)]
fn visit(
    shadow: &mut Shadow<History>,
    (epochs, order, accessor): (&Epochs, &BlockOrder, &Accessor),
    actor: &Actor,
    access: &MemoryAccess,
    mut found: impl FnMut(Epoch, Epoch, u64, Conflict),
) {
    let MemoryAccess { addresses, bytes, lanes: mut left, .. } = *access;
    let (first, shortcut) =
        (epochs.pack(accessor, Thread::of(actor, 0), order.now), epochs.shortcut(order.synced_at));
    shadow.prefetch(left.lanes().map(|lane| addresses[lane]));
    while !left.is_empty() {
        let number = page_of(addresses[left.first()]);
        let lanes = left & LaneMask::from_fn(|lane| page_of(addresses[lane]) == number);
        left &= !lanes;
        let page = shadow.page(number, lanes.lanes().map(|lane| addresses[lane]), bytes);
        let size = page.location_bytes();
        // The last two addresses that were loaded plainly: a third lane there would add nothing.
        let mut loaded = [u64::MAX; 2];
        for lane in lanes.lanes() {
            let (address, epoch) = (addresses[lane], epochs.in_lane(first, lane));
            if loaded == [address; 2] {
                continue;
            }
            let cells = page.cells(address, bytes);
            let value = |index: usize| {
                let offset = index as u32 * size;
                access.data.get(offset as usize / 4).map_or(0, |word| part(word[lane], offset % 4, size))
            };
            let settled = match accessor.deed {
                Deed::Read => cells.iter_mut().position(|history| !shortcut.load(history, epoch)),
                Deed::Write => cells
                    .iter_mut()
                    .enumerate()
                    .position(|(k, history)| !shortcut.store(history, epoch, value(k))),
                _ => Some(0),
            };
            let Some(settled) = settled else {
                loaded = [loaded[1], if accessor.deed == Deed::Read { address } else { u64::MAX }];
                continue;
            };
            let visit = Visit {
                epochs,
                order,
                accessor,
                thread: Thread::of(actor, lane),
                epoch,
                space: access.space,
            };
            for (index, history) in cells.iter_mut().enumerate().skip(settled) {
                let address = address + index as u64 * u64::from(size);
                history.visit(&visit, value(index), |earlier, conflict| {
                    found(earlier, epoch, address, conflict)
                });
            }
        }
    }
}

#[cold]
fn report(
    (subject, epochs): (&Subject, &Epochs),
    pair: [Epoch; 2],
    (space, address, bytes): (MemorySpace, u64, u32),
    (conflict, is_crowded): (Conflict, bool),
    log: &mut Log,
) {
    let (accessors, issuers) =
        (pair.map(|epoch| epochs.accessor(epoch)), pair.map(|epoch| epochs.issuer(epochs.unpack(epoch).0)));
    let threads = issuers.map(|(thread, _)| thread);
    let severity = if conflict == Conflict::Race { Severity::Error } else { Severity::Warning };
    log.add(subject, (accessors.map(|accessor| accessor.pc), severity), || {
        let sites = (0..2).map(|k| subject.site(threads[k], accessors[k].pc, accessors[k].deed)).collect();
        let remedy = match issuers.map(|(_, channel)| channel) {
            [Channel::Products, _] => Remedy::WaitForProduct,
            [Channel::Groups | Channel::Mbarriers, _] => Remedy::WaitForCopy,
            [_, Channel::Groups | Channel::Mbarriers] => Remedy::WaitBeforeCopy,
            _ if space == MemorySpace::Shared && threads[0].block != threads[1].block => {
                Remedy::ClusterBarrier
            }
            _ => remedy(subject, epochs, accessors, threads, is_crowded),
        };
        (DefectKind::Unordered(conflict, remedy), sites, Variable::at(space, address, bytes))
    });
}

fn fences(subject: &Subject) -> impl Iterator<Item = Scope> {
    subject
        .kernel()
        .code
        .iter()
        .filter_map(|one| if let Op::Fence(scope) = one.op { Some(scope) } else { None })
}

/// Guesses what the author meant from who races, and from what else the kernel holds. `is_crowded` says that
/// several lanes store to the place at once.
fn remedy(
    subject: &Subject,
    epochs: &Epochs,
    pair: [&Accessor; 2],
    [first, second]: [Thread; 2],
    is_crowded: bool,
) -> Remedy {
    let flags = || epochs.accessors().filter(|accessor| pair.iter().all(|racer| racer.pc != accessor.pc));
    let waits = |accessor: &Accessor| subject.instruction(accessor.pc).writes().next().is_some();
    let signals = flags().any(|accessor| accessor.scope.is_some() && waits(accessor));
    let is_narrow = |scope| levels(scope) == 1;
    let has_barriers = subject.kernel().code.iter().any(|one| matches!(one.op, Op::Barrier(_)));
    let origins =
        pair.map(|accessor| subject.kernel().origins.get(accessor.pc.index()).copied().unwrap_or_default());
    let is_update =
        pair[0].pc == pair[1].pc || origins[0].source.is_some() && origins[0].source == origins[1].source;
    let is_across = first.block != second.block;
    if pair.iter().all(|accessor| accessor.scope.is_some())
        && is_across
        && pair.iter().any(|one| one.scope.is_some_and(is_narrow))
    {
        Remedy::WiderScope
    } else if signals && is_across {
        let narrow_flags = flags().filter(|flag| waits(flag)).filter_map(|flag| flag.scope).all(is_narrow);
        if narrow_flags || fences(subject).any(is_narrow) { Remedy::WiderScope } else { Remedy::Fences }
    } else if signals && (!has_barriers || is_update) {
        Remedy::BlockFences
    } else if is_crowded {
        Remedy::Atomic
    } else if is_across {
        Remedy::AnotherLaunch
    } else if first.warp() == second.warp() {
        Remedy::WarpBarrier
    } else {
        Remedy::BlockBarrier
    }
}
