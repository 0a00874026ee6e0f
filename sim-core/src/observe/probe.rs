//! Watching a simulation.
//!
//! A probe says which events it wants, and gets them in simulated order. Each unit buffers its events, and the
//! engine merges them by (time, SM) between windows, so a probe sees the same on any number of threads. A probe
//! never changes timing, and events that nobody wants cost one untaken branch.

use std::ops::ControlFlow;

use isa::{LaneMask, Pc, Row, Scope, WARP_SIZE};

use crate::execute::block::{CLUSTER_WAIT, REGISTER_POOL, Release};
use crate::observe::counters::{DramCounters, L2Counters};
use crate::{AccessKind, Cycle, Cycles, LaunchId, MemorySpace, Profile, Stall};

bitflags::bitflags! {
    /// The kinds of event that a probe wants. [`EventKind::Output`] always comes.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Interests: u32 {
        /// [`EventKind::Issue`].
        const ISSUE = 1;
        /// [`EventKind::Stall`].
        const STALLS = 1 << 1;
        /// [`EventKind::Access`] and [`EventKind::RemoteAccess`].
        const ACCESSES = 1 << 2;
        /// [`EventKind::Barrier`], [`EventKind::ClusterBarrier`] and [`EventKind::Resized`].
        const BARRIERS = 1 << 3;
        /// [`EventKind::BlockStart`] and [`EventKind::BlockEnd`].
        const BLOCKS = 1 << 4;
        /// [`Progress::memory`].
        const MEMORY = 1 << 5;
        /// [`EventKind::Sync`] and [`EventKind::Async`].
        #[doc(hidden)]
        const SYNC = 1 << 6;
        /// [`EventKind::Operands`].
        #[doc(hidden)]
        const OPERANDS = 1 << 7;
    }
}

impl Interests {
    /// Those that a warp tells of as it issues.
    pub(crate) const AT_ISSUE: Self = Self::ISSUE.union(Self::SYNC).union(Self::OPERANDS);
}

/// An observer of a running GPU.
pub trait Probe {
    /// Asked each time that the GPU starts or resumes. Where other probes or checkers want more, that comes too.
    fn interests(&self) -> Interests {
        Interests::empty()
    }

    /// A launch is about to start. Its profile has counted nothing yet.
    fn launch_started(&mut self, _profile: &Profile) {}

    /// That launch has ended without a fault.
    fn launch_ended(&mut self, _profile: &Profile) {}

    /// Something happened.
    fn event(&mut self, _event: &Event) {}

    /// Called between windows. `Break` stops the GPU, which ends a simulation as Ctrl-C does.
    fn progress(&mut self, _progress: &Progress) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }
}

/// No probe.
impl Probe for () {}

/// Two probes at once.
impl Probe for (&mut dyn Probe, &mut dyn Probe) {
    fn interests(&self) -> Interests {
        self.0.interests() | self.1.interests()
    }

    fn launch_started(&mut self, profile: &Profile) {
        self.0.launch_started(profile);
        self.1.launch_started(profile);
    }

    fn launch_ended(&mut self, profile: &Profile) {
        self.0.launch_ended(profile);
        self.1.launch_ended(profile);
    }

    fn event(&mut self, event: &Event) {
        self.0.event(event);
        self.1.event(event);
    }

    fn progress(&mut self, progress: &Progress) -> ControlFlow<()> {
        let first = self.0.progress(progress);
        self.1.progress(progress)?;
        first
    }
}

/// How far the launches in flight have come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// The time, as in [`Event::cycle`]. Every event before it has been delivered.
    pub cycle: Cycle,
    /// The blocks that have finished.
    pub blocks_done: u64,
    /// All their blocks.
    pub blocks: u64,
    /// What L2 and DRAM have counted since a launch in flight started, if it is timed and the probe asks.
    pub memory: Option<(L2Counters, DramCounters)>,
}

/// Something that a warp or a block did.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Event {
    /// When. The functional engine counts the launch's warp instructions instead.
    pub cycle: Cycle,
    /// Who.
    pub actor: Actor,
    /// What.
    pub kind: EventKind,
}

/// A warp. For an event of a whole block, it is the warp that set the event off.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Actor {
    /// Its launch.
    pub launch: LaunchId,
    /// Its block's number in the grid, counting along x first.
    pub block: u64,
    /// Its number in the block.
    pub warp: u32,
    /// Its SM.
    pub sm: u32,
    /// Its slot on the SM. The sub-core is this modulo `sm.sub_cores`.
    pub slot: u32,
}

/// What happened.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum EventKind {
    /// A block reached its SM.
    BlockStart,
    /// A block's last warp left.
    BlockEnd,
    /// An instruction issued. Its other events follow.
    #[non_exhaustive]
    Issue {
        /// Which.
        pc: Pc,
        /// The lanes of the running path.
        active: LaneMask,
        /// Those that passed the guard.
        enabled: LaneMask,
    },
    /// A warp did not issue for a while. This comes once the stall's length is known, which may be at its start.
    #[non_exhaustive]
    Stall {
        /// The instruction that waited.
        pc: Pc,
        /// Why.
        reason: Stall,
        /// The first cycle.
        start: Cycle,
        /// How long.
        length: Cycles,
    },
    /// A load, store or atomic issued. A generic one comes once for each space that it reaches.
    Access(Box<MemoryAccess>),
    /// The part of an access that reaches the shared memory of another block, as it issues.
    #[non_exhaustive]
    RemoteAccess {
        /// That block's number in the grid.
        owner: u64,
        /// With the addresses as that block knows them.
        access: Box<MemoryAccess>,
    },
    /// Warps of a block go on from the cluster barrier.
    #[non_exhaustive]
    ClusterBarrier {
        /// Bit `n` is set if warp `n` does.
        waiting: u32,
    },
    /// Warps of a block go on from `setmaxnreg`.
    #[doc(hidden)]
    Resized {
        /// Bit `n` is set if warp `n` does.
        waiting: u32,
    },
    /// A block barrier opened.
    #[non_exhaustive]
    Barrier {
        /// Which.
        number: u32,
        /// Bit `n` is set if warp `n` of the block arrived.
        arrived: u32,
        /// Those of them that waited.
        waiting: u32,
    },
    /// Lanes are about to take their part in ordering the threads.
    #[doc(hidden)]
    Sync {
        /// The instruction.
        pc: Pc,
        /// The lanes.
        lanes: LaneMask,
        /// What they do.
        kind: SyncKind,
    },
    /// A step of an asynchronous copy or of an mbarrier.
    #[doc(hidden)]
    Async {
        /// The instruction.
        pc: Pc,
        /// The lanes that take it.
        lanes: LaneMask,
        /// What it is.
        event: Box<crate::AsyncEvent>,
    },
    /// What an instruction reads whose results may not depend on all of it: a select, a shuffle, a mask.
    #[doc(hidden)]
    Operands {
        /// The instruction.
        pc: Pc,
        /// The lanes that execute it.
        lanes: LaneMask,
        /// Each word of each source in turn. A predicate is 0 or 1 in each lane.
        values: Vec<Row>,
    },
    /// A warp issues its part of a `wgmma`, which reads shared memory until it is waited for.
    #[doc(hidden)]
    MatrixRead {
        /// The instruction.
        pc: Pc,
        /// The lanes that execute it.
        lanes: LaneMask,
        /// What it reads.
        read: Box<crate::MatrixRead>,
    },
    /// One thread's `printf`.
    Output(String),
}

/// How an instruction orders threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SyncKind {
    /// A fence, which both acquires and releases.
    Fence(Scope),
    /// The end of an acquire at the scope of the GPU.
    Acquire,
    /// The lanes wait for others of their warp. Those with another mask have an event of their own.
    Warp {
        /// The lanes that they name.
        mask: LaneMask,
        /// Whether it orders memory, as `bar.warp.sync` does and the wait before a shuffle does not.
        orders: bool,
    },
    /// The lanes exchange registers, in a shuffle or a vote.
    Collective,
    /// The warp closes a batch of `wgmma`, and waits until the other warps of its group have.
    MatrixCommit,
    /// The warp waits for its group's batches of `wgmma`.
    MatrixWait {
        /// How many of the latest may stay unfinished.
        pending: u32,
    },
    /// The lanes come to a block barrier. [`EventKind::Barrier`] says when it opens.
    Barrier {
        /// Which.
        number: u32,
        /// The threads that it waits for; 0 for the whole block.
        threads: u32,
    },
    /// The lanes come to one half of the cluster barrier. [`EventKind::ClusterBarrier`] says when a wait ends.
    Cluster(isa::ClusterStep),
    /// The lanes end.
    Exit,
}

/// The addresses of one warp's access.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryAccess {
    /// The instruction.
    pub pc: Pc,
    /// Where it goes.
    pub space: MemorySpace,
    /// What it does.
    pub kind: AccessKind,
    /// The size of each lane's part.
    pub bytes: u32,
    /// The lanes that take part.
    pub lanes: LaneMask,
    /// Each lane's address in that space.
    pub addresses: [u64; WARP_SIZE],
    /// Each word of what a store writes. Other accesses have none.
    pub data: Vec<[u32; WARP_SIZE]>,
}

impl EventKind {
    pub(crate) fn barrier(release: &Release) -> Self {
        let &Release { number, arrived, waiting, .. } = release;
        match number {
            CLUSTER_WAIT => Self::ClusterBarrier { waiting },
            REGISTER_POOL => Self::Resized { waiting },
            _ => Self::Barrier { number: number.into(), arrived, waiting },
        }
    }
}
