//! What the units count.

use std::ops::{Index, IndexMut};

use isa::LaneMask;
use strum::{EnumCount, IntoStaticStr, VariantArray};

use crate::{AccessKind, MemorySpace};

/// Why a warp does not issue in a cycle. The names are Nsight Compute's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, EnumCount, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Stall {
    /// It waits for a result of fixed latency.
    Wait,
    /// It waits for shared memory, a shuffle, a special function or an indexed constant.
    ShortScoreboard,
    /// It waits for global or local memory.
    LongScoreboard,
    /// It is ready, but another warp issues.
    NotSelected,
    /// Its execution pipe is busy.
    MathPipeThrottle,
    /// The queue for shared memory and special functions is full.
    MioThrottle,
    /// The queue for global and local memory is full.
    LgThrottle,
    /// The register banks are still reading earlier instructions' operands.
    DispatchStall,
    /// It waits for the rest of its block at a barrier.
    Barrier,
    /// It waits at a memory fence.
    Membar,
    /// It waits for a branch's target, or for a turn to another path.
    BranchResolving,
    /// It waits for its next instruction to be fetched.
    NoInstruction,
    /// A constant operand missed the constant cache.
    ImcMiss,
    /// It has exited, but its memory accesses have not all left.
    Drain,
    /// It asked to sleep.
    Sleeping,
    /// It waits for its warp group's matrix products, or for the group's other warps to issue theirs.
    Gmma,
}

impl Stall {
    /// Every reason.
    pub const ALL: &[Self] = Self::VARIANTS;

    /// Nsight Compute's name, such as `long_scoreboard`.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// Cycles that warps spent stalled, by reason.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stalls([u64; Stall::COUNT]);

impl Stalls {
    /// The sum over all reasons.
    pub fn total(&self) -> u64 {
        self.0.iter().sum()
    }

    /// Each reason with its cycles.
    pub fn iter(&self) -> impl Iterator<Item = (Stall, u64)> + use<> {
        Stall::ALL.iter().copied().zip(self.0)
    }
}

impl Index<Stall> for Stalls {
    type Output = u64;
    #[inline(always)]
    fn index(&self, reason: Stall) -> &u64 {
        &self.0[reason as usize]
    }
}

impl IndexMut<Stall> for Stalls {
    #[inline(always)]
    fn index_mut(&mut self, reason: Stall) -> &mut u64 {
        &mut self.0[reason as usize]
    }
}

/// Counts that can be added up over units and instructions.
pub trait Tally {
    /// Adds `other` to these counts.
    fn add(&mut self, other: &Self);
}

impl Tally for u64 {
    fn add(&mut self, other: &Self) {
        *self += other;
    }
}

impl<T: Tally, const N: usize> Tally for [T; N] {
    fn add(&mut self, other: &Self) {
        self.iter_mut().zip(other).for_each(|(mine, theirs)| mine.add(theirs));
    }
}

impl Tally for Stalls {
    fn add(&mut self, other: &Self) {
        self.0.add(&other.0);
    }
}

macro_rules! counters {
    ($($(#[$doc:meta])* pub struct $name:ident { $($(#[$field_doc:meta])* $visibility:vis $field:ident: $ty:ty,)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[non_exhaustive]
        #[repr(C)]
        pub struct $name {
            $($(#[$field_doc])* $visibility $field: $ty,)*
        }

        impl Tally for $name {
            fn add(&mut self, other: &Self) {
                $(Tally::add(&mut self.$field, &other.$field);)*
            }
        }
    )*};
}

counters! {
    /// What one instruction did, over all warps. The functional engine counts only executions and lanes.
    pub struct InstructionCounters {
        /// The times that a warp executed it.
        pub executed: u64,
        /// The lanes on those warps' running paths.
        pub active_lanes: u64,
        /// Those of them that passed the guard.
        pub enabled_lanes: u64,
        /// The cycles that warps waited to issue it.
        pub stalls: Stalls,
        /// For a branch, the times that the lanes disagreed.
        pub divergent: u64,
        /// For a memory instruction, its accesses.
        pub traffic: Traffic,
    }

    /// Accesses to L1 or shared memory.
    pub struct Traffic {
        /// Warp instructions with at least one lane enabled.
        pub requests: u64,
        /// The 32-byte sectors that they touched. Shared memory has none.
        pub sectors: u64,
        /// The sectors that would have held the lanes' data, were it packed and aligned.
        pub ideal_sectors: u64,
        /// The sectors that L1 had, or had already asked for.
        pub sector_hits: u64,
        /// Passes of the data banks.
        pub wavefronts: u64,
        /// The passes that accesses so wide take without bank conflicts.
        pub ideal_wavefronts: u64,
    }

    /// What the SMs did.
    pub struct SmCounters {
        /// See [`SmCounters::traffic`].
        by_space: [[Traffic; 3]; 3],
        /// Passes of the data banks for shuffles, special registers and distributed shared memory.
        pub other_wavefronts: u64,
        /// Passes of the data banks for the factors of `wgmma`.
        pub tensor_wavefronts: u64,
        /// Cycles for which L1 stalled because all its miss entries were in use.
        pub miss_entry_stall_cycles: u64,
        /// Likewise for its write entries.
        pub write_entry_stall_cycles: u64,
        /// Likewise for a full queue to the crossbar.
        pub crossbar_stall_cycles: u64,
        /// Instruction lines that an SM fetched from beyond its L1.
        pub instruction_misses: u64,
        /// Misses in the constant cache.
        pub constant_misses: u64,
        /// The loads, stores and atomics that reached another block's shared memory.
        #[doc(hidden)]
        pub remote_requests: [u64; 3],
        /// The bytes of data, in whole sectors, that requests took to other SMs.
        pub remote_bytes_written: u64,
        /// Those that replies brought back.
        pub remote_bytes_read: u64,
        /// Asynchronous copies.
        #[doc(hidden)]
        pub copies: CopyCounters,
    }

    /// The asynchronous copies that the SMs made.
    pub struct CopyCounters {
        /// Warp instructions of `cp.async`, which also count as global loads.
        pub thread_copies: u64,
        /// Bulk and tensor copies from global memory.
        pub bulk_loads: u64,
        /// The bytes that they read there.
        pub bulk_load_bytes: u64,
        /// Bulk and tensor copies to global memory, reductions among them.
        pub bulk_stores: u64,
        /// The bytes that they wrote there.
        pub bulk_store_bytes: u64,
        /// The bytes that they reduced there.
        pub bulk_reduction_bytes: u64,
    }

    /// What the L2 slices did, in sectors unless a counter says otherwise.
    pub struct L2Counters {
        /// Read by SMs.
        pub read_sectors: u64,
        /// Written by SMs.
        pub write_sectors: u64,
        /// Changed by SMs' atomics.
        pub atomic_sectors: u64,
        /// Asked for by another partition.
        pub link_sectors: u64,
        /// Of all those, the ones that needed nothing fetched or sent on.
        pub hit_sectors: u64,
        /// SM cycles for which slices stalled because all their miss entries were in use.
        pub miss_entry_stall_cycles: u64,
    }

    /// What the DRAM channels did.
    pub struct DramCounters {
        /// Bytes read.
        pub read_bytes: u64,
        /// Bytes written. What is still dirty in L2 at the end is not counted.
        pub write_bytes: u64,
        /// Accesses that found their row open.
        pub row_hits: u64,
        /// Accesses that had to open it.
        pub row_misses: u64,
    }
}

impl InstructionCounters {
    #[inline(always)]
    pub(crate) fn count_issue(&mut self, active: LaneMask, enabled: LaneMask) {
        self.executed += 1;
        // Baseline x86-64 counts bits slowly, and most warps are full.
        let [active, enabled] =
            if enabled == LaneMask::ALL { [32; 2] } else { [active.count(), enabled.count()] };
        self.active_lanes += u64::from(active);
        self.enabled_lanes += u64::from(enabled);
    }
}

impl SmCounters {
    /// The accesses of one kind to one space. Constant loads are not counted.
    pub fn traffic(&self, space: MemorySpace, kind: AccessKind) -> Traffic {
        self.by_space.get(space as usize).map_or_else(Traffic::default, |by_kind| by_kind[kind as usize])
    }

    /// The accesses of every kind to these spaces.
    pub fn traffic_to(&self, spaces: &[MemorySpace]) -> Traffic {
        sum(spaces.iter().filter_map(|&space| self.by_space.get(space as usize)).flatten())
    }

    #[inline(always)]
    pub(crate) fn traffic_mut(&mut self, space: MemorySpace, kind: AccessKind) -> &mut Traffic {
        &mut self.by_space[space as usize][kind as usize]
    }
}

impl L2Counters {
    /// All the sectors looked up.
    pub fn sectors(&self) -> u64 {
        self.read_sectors + self.write_sectors + self.atomic_sectors + self.link_sectors
    }
}

/// The sum of some counts.
pub fn sum<'a, T: Tally + Default + 'a>(parts: impl IntoIterator<Item = &'a T>) -> T {
    let mut total = T::default();
    parts.into_iter().for_each(|part| total.add(part));
    total
}
