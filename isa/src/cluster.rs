//! Clusters of blocks, and the pool of registers that a block's warps share.

use strum::{Display, EnumString, VariantArray};

use crate::Dim3;

/// One half of the cluster barrier. It orders no memory: a fence goes before, and an invalidation after.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display, EnumString, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum ClusterStep {
    /// The warp arrives and goes on.
    Arrive,
    /// It waits until every warp of the cluster has arrived or exited.
    Wait,
}

/// How a warp changes its share of the registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display, EnumString, VariantArray)]
pub enum Resize {
    /// It takes more from its block's pool, and waits until they are there.
    #[strum(serialize = "inc")]
    Increase,
    /// It gives some to the pool.
    #[strum(serialize = "dec")]
    Decrease,
}

/// What a kernel says of the clusters that it runs in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ClusterRules {
    /// The only size allowed, which a launch need not repeat (`.reqnctapercluster`).
    pub required: Option<Dim3>,
    /// Whether it must have a size (`.explicitcluster`).
    pub is_explicit: bool,
    /// The most blocks in one (`.maxclusterrank`).
    pub max_blocks: Option<u32>,
    /// Whether a launch's grid counts clusters, and not blocks (`.blocksareclusters`).
    pub counts_clusters: bool,
}
