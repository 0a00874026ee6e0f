//! What a probe hears of asynchronous copies and mbarriers.

use crate::MemorySpace;

/// A step of an asynchronous copy or of an mbarrier. A shared address has its block's rank in the cluster in its top
/// byte.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum AsyncEvent {
    /// A copy has been asked for. A multicast comes once for each block that it goes to.
    Copy {
        /// The bytes that it will move.
        parts: Vec<CopyPart>,
        /// The number of the block whose shared memory it writes, or else of the warp's own.
        block: u64,
        /// Whether it combines them with what is there, atomically.
        is_reduction: bool,
        /// How its end is made known.
        completion: Completion,
    },
    /// The warp's copies so far become a group.
    Commit,
    /// The warp waits until at most so many of its latest groups are unfinished.
    Wait(u32),
    /// The mbarrier at this address will be told once the lanes' copies so far are done.
    ArriveAfterCopies(u32),
    /// An mbarrier is made at this address.
    Init(u32),
    /// The lanes arrive at the mbarrier at this address, which releases what they did before.
    Arrive(u32),
    /// A phase of the mbarrier at this address has ended. The event's warp is one of that block's.
    Phase(u32),
    /// The lanes have found the phase that they wait for to be over, which acquires.
    Passed(u32),
    /// A fence between the warp's own accesses and those of the asynchronous units.
    ProxyFence,
}

/// Consecutive bytes that a copy moves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CopyPart {
    /// The lane that asked for it.
    pub lane: usize,
    /// Where they are read, unless they are a filling or come from registers.
    pub from: Option<(MemorySpace, u64)>,
    /// Where they are written.
    pub to: (MemorySpace, u64),
    /// How many.
    pub bytes: u32,
}

/// How a thread learns that a copy is done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Completion {
    /// It waits for the group, or has an mbarrier told of it.
    Group,
    /// The copy completes transactions of the mbarrier at this address.
    Mbarrier(u32),
}
