//! Read-only registers that tell a thread where and when it runs.

use strum::{Display, EnumString, VariantArray};

/// A special register. Sizes that are the same for the whole launch are constants: see [`crate::abi`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display, EnumString, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum SpecialRegister {
    /// The thread's x in its block.
    #[strum(serialize = "tid.x")]
    ThreadX,
    /// The thread's y in its block.
    #[strum(serialize = "tid.y")]
    ThreadY,
    /// The thread's z in its block.
    #[strum(serialize = "tid.z")]
    ThreadZ,
    /// The block's x in the grid.
    #[strum(serialize = "ctaid.x")]
    BlockX,
    /// The block's y in the grid.
    #[strum(serialize = "ctaid.y")]
    BlockY,
    /// The block's z in the grid.
    #[strum(serialize = "ctaid.z")]
    BlockZ,
    /// The thread's lane.
    Laneid,
    /// The warp's slot on its SM.
    Warpid,
    /// The warp slots on an SM.
    Nwarpid,
    /// [`Self::Warpid`] from bit 8 up, as SASS reads it.
    VirtualId,
    /// [`Self::Nwarpid`] from bit 8 up, as SASS reads it.
    VirtualConfig,
    /// The SM's number.
    Smid,
    /// The thread's lane, as a mask.
    LanemaskEq,
    /// The lanes below the thread's.
    LanemaskLt,
    /// The lanes up to the thread's.
    LanemaskLe,
    /// The lanes above the thread's.
    LanemaskGt,
    /// The lanes from the thread's up.
    LanemaskGe,
    /// The block's rank in its cluster.
    ClusterCtarank,
    /// The cluster's x in the grid.
    #[strum(serialize = "clusterid.x")]
    ClusterX,
    /// The cluster's y in the grid.
    #[strum(serialize = "clusterid.y")]
    ClusterY,
    /// The cluster's z in the grid.
    #[strum(serialize = "clusterid.z")]
    ClusterZ,
    /// The block's x in its cluster.
    #[strum(serialize = "cluster_ctaid.x")]
    ClusterBlockX,
    /// The block's y in its cluster.
    #[strum(serialize = "cluster_ctaid.y")]
    ClusterBlockY,
    /// The block's z in its cluster.
    #[strum(serialize = "cluster_ctaid.z")]
    ClusterBlockZ,
    /// The upper half of [`crate::abi::SHARED_WINDOW`].
    SharedWindowHi,
    /// The block's shared memory in bytes, static and dynamic.
    TotalSmemSize,
    /// The low half of the SM's cycle count.
    Clock,
    /// The high half of the SM's cycle count.
    ClockHi,
    /// The SM's cycle count: a pair.
    Clock64,
    /// The low half of the nanoseconds.
    GlobaltimerLo,
    /// The high half of the nanoseconds.
    GlobaltimerHi,
    /// Nanoseconds: a pair.
    Globaltimer,
    /// Zero, standing for what a register of the source holds before anything is put in it.
    Unset,
}

impl SpecialRegister {
    /// Its size in 32-bit words.
    pub const fn words(self) -> u8 {
        if matches!(self, Self::Clock64 | Self::Globaltimer) { 2 } else { 1 }
    }
}
