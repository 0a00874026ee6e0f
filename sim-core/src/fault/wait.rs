//! Where the warps of a kernel that did not end are, and what they wait for.

use std::fmt;

use isa::LaneMask;

use crate::{MemorySpace, Place};

/// Lanes of one warp that are at the same instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WarpPath {
    /// The first of the lanes, and the instruction at which they wait or that they will execute next.
    pub place: Place,
    /// The warp's number in its block.
    pub warp: u32,
    /// The lanes.
    pub lanes: LaneMask,
    /// What they wait for.
    pub wait: Wait,
}

impl WarpPath {
    pub(super) fn is_at_mbarrier(&self) -> bool {
        matches!(self.wait, Wait::Mbarrier { .. })
    }
}

/// What a path waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Wait {
    /// Nothing but its turn.
    Running,
    /// Other lanes of its warp, at a reconvergence point.
    Reconvergence,
    /// These lanes of its warp, at a `*.sync` instruction or a block barrier.
    Lanes(LaneMask),
    /// Other warps, at a block barrier.
    Barrier {
        /// The barrier.
        number: u32,
        /// The threads that have arrived, counted in whole warps.
        arrived: u32,
        /// The threads that must.
        expected: u32,
    },
    /// Other warps, at the cluster barrier. One that has exited counts as there.
    ClusterBarrier {
        /// The blocks whose warps have all arrived, and the cluster's blocks.
        blocks: (u32, u32),
        /// The warps of its own block that have, and all of them.
        warps: (u32, u32),
    },
    /// Other warps of its block, to give up registers.
    Registers {
        /// The further registers that each of its threads asks for.
        wanted: u32,
        /// Those that the pool has for each.
        free: u32,
    },
    /// The other warps of their warp group, to commit its matrix products.
    WarpGroup {
        /// The threads that have.
        arrived: u32,
    },
    /// The end of an mbarrier's phase.
    Mbarrier {
        /// Its shared address.
        address: u32,
        /// Its phase and counts.
        state: isa::Mbarrier,
    },
    /// Another value in memory, which they read again and again.
    Change {
        /// Which memory.
        space: MemorySpace,
        /// What the first lane reads.
        address: u64,
        /// What it finds.
        value: u64,
    },
    /// Nothing: they are in a loop with no way out.
    Looping,
    /// Their turn, which other lanes of the warp never give up.
    Turn,
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Running => write!(f, "running"),
            Self::Reconvergence => write!(f, "waiting for the rest of the warp to reconverge"),
            Self::Lanes(lanes) => write!(f, "waiting for lanes {:#010x} of the warp", lanes.0),
            Self::Barrier { number, arrived, expected } => {
                write!(f, "waiting at barrier {number}, which {arrived} of {expected} threads have reached")
            }
            Self::ClusterBarrier { blocks, warps } => write!(
                f,
                "waiting at the cluster barrier, which {} of {} blocks have reached, and {} of this block's {} warps",
                blocks.0, blocks.1, warps.0, warps.1
            ),
            Self::Registers { wanted, free } => {
                write!(
                    f,
                    "waiting at `setmaxnreg` for {wanted} more registers a thread, of which the pool has {free}"
                )
            }
            Self::WarpGroup { arrived } => {
                write!(
                    f,
                    "waiting at a `wgmma` commit, which {arrived} of the warp group's 128 threads have reached"
                )
            }
            Self::Mbarrier { address, state } if *state == isa::Mbarrier::default() => {
                write!(f, "waiting at the mbarrier at {address:#x}, which is not initialised")
            }
            Self::Mbarrier { address, state: isa::Mbarrier { is_odd, expected, pending, transactions } } => {
                write!(
                    f,
                    "waiting at the mbarrier at {address:#x}, whose phase of parity {} has {pending} of {expected} \
                 arrivals pending and a transaction count of {transactions} bytes",
                    u8::from(*is_odd)
                )
            }
            Self::Change { space, address, value } => {
                write!(f, "spinning on {space} memory at {address:#x}, which stays {value}")
            }
            Self::Looping => write!(f, "in an endless loop"),
            Self::Turn => write!(f, "waiting for a turn, which the lanes that spin never give up"),
        }
    }
}
