//! Clusters: blocks that start together on one GPC, reach each other's shared memory and meet at a barrier.
//!
//! Nothing here is shared between blocks. Each keeps its own view of the [`barrier`], and a [`remote`] access is a
//! value that is carried to the block that it reaches. So the timing engine can step a cluster's SMs on different
//! threads, and the functional engine hands the same values over at once.

pub(crate) mod barrier;
pub(crate) mod gpcs;
pub(crate) mod remote;

use isa::{Dim3, Kernel, Op, abi};

use crate::{Config, Launch};

/// How a launch's blocks are grouped. Without clusters, each is a group of one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Clusters {
    /// The blocks of one.
    pub size: Dim3,
    /// The clusters of the grid.
    pub grid: Dim3,
    pub is_explicit: bool,
}

/// A mistake in the use of a cluster.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the messages explain the fields")]
pub enum ClusterFault {
    /// A shared address names a block that the cluster does not have.
    #[error("access to the shared memory of rank {rank}, but {}", match .blocks {
        1 => "the launch has no clusters, or clusters of one block; give their size with `--cluster`".to_owned(),
        blocks => format!("the cluster's blocks have the ranks 0 to {}", blocks - 1),
    })]
    Rank { rank: u32, blocks: u32 },
    /// A block is reached after its last warp has exited.
    #[error(
        "access to the shared memory of block {block}, rank {rank} of the cluster, which has exited; a block must \
         wait at a cluster barrier until the others are done with its memory"
    )]
    Exited { rank: u32, block: Dim3 },
}

fn by_axis(a: Dim3, b: Dim3, combine: impl Fn(u32, u32) -> u32) -> Dim3 {
    Dim3 { x: combine(a.x, b.x), y: combine(a.y, b.y), z: combine(a.z, b.z) }
}

/// The inverse of [`Dim3::place`].
fn number_in(size: Dim3, place: Dim3) -> u64 {
    (u64::from(place.z) * u64::from(size.y) + u64::from(place.y)) * u64::from(size.x) + u64::from(place.x)
}

impl Clusters {
    /// Groups the blocks of a grid, which must be a multiple of `size`.
    pub(crate) fn new(blocks: Dim3, size: Option<Dim3>) -> Self {
        let (is_explicit, size) = (size.is_some(), size.unwrap_or(Dim3::linear(1)));
        Self { size, grid: by_axis(blocks, size, |blocks, size| blocks / size), is_explicit }
    }

    /// The clusters of a launch, or why it cannot have them.
    pub(crate) fn of(launch: &Launch, kernel: &Kernel, config: &Config) -> Result<Self, String> {
        let (name, rules, most) =
            (&kernel.signature.name, kernel.signature.cluster, config.cluster.max_blocks);
        let Some(size) = launch.cluster.or(rules.required) else {
            return Err(if most == 0 && (rules.is_explicit || has_barrier(kernel)) {
                let user = if rules.is_explicit { ".explicitcluster" } else { "barrier.cluster" };
                format!("`{name}` has `{user}`, but {} has no clusters (`cluster.max_blocks`)", config.name)
            } else if rules.is_explicit {
                format!(
                    "`{name}` must be launched in clusters (.explicitcluster); give their size with `--cluster`"
                )
            } else {
                return Ok(Self::new(launch.grid, None));
            });
        };
        let (grid, blocks) = (launch.blocks(kernel), size.count());
        Err(if most == 0 {
            format!(
                "`{name}` runs in clusters of {size}, but {} has no clusters (`cluster.max_blocks`)",
                config.name
            )
        } else if blocks == 0 {
            format!("a cluster of {size} must be at least 1 in every direction")
        } else if let Some(required) = rules.required.filter(|&required| required != size) {
            format!("`{name}` requires clusters of {required} (.reqnctapercluster), not {size}")
        } else if let Some(most) = rules.max_blocks.filter(|&most| blocks > most.into()) {
            format!("a cluster of {size} has {blocks} blocks, but `{name}` allows {most} (.maxclusterrank)")
        } else if blocks > most.into() {
            format!("a cluster of {size} has {blocks} blocks, but {} allows {most}", config.name)
        } else if by_axis(grid, size, |blocks, size| blocks % size) != Dim3::default() {
            format!("the grid {grid} is not a multiple of the cluster {size} in every direction")
        } else if gpcs::Gpcs::new(config).capacity(blocks as u32, 1) == 0 {
            format!(
                "a cluster of {size} needs {blocks} SMs of one GPC, and no GPC of {} has so many",
                config.name
            )
        } else {
            return Ok(Self::new(grid, Some(size)));
        })
    }

    /// The blocks of one.
    pub(crate) fn blocks(&self) -> u32 {
        self.size.count() as u32
    }

    /// Whether a block has others in its cluster, and can tell.
    pub(crate) fn give_peers(&self, kernel: &Kernel) -> bool {
        self.blocks() > 1 && (kernel.is_cluster_aware || has_barrier(kernel))
    }

    /// The index of a block's cluster in the grid, and its own in the cluster.
    pub(crate) fn split(&self, block: Dim3) -> [Dim3; 2] {
        [
            by_axis(block, self.size, |index, size| index / size),
            by_axis(block, self.size, |index, size| index % size),
        ]
    }

    /// The number of a block's cluster, and its rank there.
    pub(crate) fn locate(&self, block: Dim3) -> (u64, u8) {
        let [cluster, within] = self.split(block);
        (number_in(self.grid, cluster), number_in(self.size, within) as u8)
    }

    /// The index of a cluster's block.
    pub(crate) fn member(&self, cluster: u64, rank: u8) -> Dim3 {
        let corner = by_axis(self.grid.place(cluster), self.size, |index, size| index * size);
        by_axis(corner, self.size.place(rank.into()), |corner, within| corner + within)
    }

    /// The number of the block that has `rank` in the cluster of `block`.
    pub(crate) fn peer(&self, block: Dim3, rank: u8) -> u64 {
        self.number(self.member(self.locate(block).0, rank))
    }

    /// The number of the block that starts in this turn: cluster by cluster, and in each by rank.
    pub(crate) fn block_in_turn(&self, turn: u64) -> u64 {
        match u64::from(self.blocks()) {
            1 => turn,
            blocks => self.number(self.member(turn / blocks, (turn % blocks) as u8)),
        }
    }

    /// The inverse of [`Self::block_in_turn`].
    pub(crate) fn turn_of(&self, block: u64) -> u64 {
        if self.blocks() == 1 {
            return block;
        }
        let (cluster, rank) = self.locate(self.all_blocks().place(block));
        cluster * u64::from(self.blocks()) + u64::from(rank)
    }

    /// Puts what is listed by turn in the order of the blocks' numbers, once all have had their turn.
    pub(crate) fn by_number<T: Copy>(&self, by_turn: Vec<T>) -> Vec<T> {
        let count = self.all_blocks().count();
        if self.size.y * self.size.z == 1 || (by_turn.len() as u64) < count {
            return by_turn;
        }
        (0..count).map(|block| by_turn[self.turn_of(block) as usize]).collect()
    }

    fn all_blocks(&self) -> Dim3 {
        by_axis(self.grid, self.size, |clusters, size| clusters * size)
    }

    fn number(&self, block: Dim3) -> u64 {
        number_in(self.all_blocks(), block)
    }

    /// What the launch bank says of them, by offset.
    pub(crate) fn constants(&self) -> [(u32, Vec<u32>); 5] {
        let axes = |Dim3 { x, y, z }| vec![x, y, z];
        // A product is cut to a whole number, so a reciprocal may not be too small.
        let reciprocal = |size: u32| match size.is_power_of_two() {
            true => (size as f32).recip().to_bits(),
            false => (size as f32).recip().next_up().to_bits(),
        };
        [
            (abi::IS_EXPLICIT_CLUSTER, vec![self.is_explicit.into()]),
            (abi::CLUSTER_SIZE, axes(self.size)),
            (abi::CLUSTER_SIZE_RECIPROCALS, axes(self.size).into_iter().map(reciprocal).collect()),
            (abi::GRID_CLUSTERS, axes(self.grid)),
            (abi::CLUSTER_BLOCKS, vec![self.blocks()]),
        ]
    }
}

pub(crate) fn has_barrier(kernel: &Kernel) -> bool {
    kernel.code.iter().any(|one| matches!(one.op, Op::ClusterBarrier(_)))
}

impl Launch {
    /// The part of [`Launch::check`] that is about clusters.
    pub fn check_cluster(&self, kernel: &Kernel, config: &Config) -> Result<(), String> {
        Clusters::of(self, kernel, config).map(drop)
    }

    /// The grid in blocks, which it is already unless the kernel counts it in clusters.
    pub(crate) fn blocks(&self, kernel: &Kernel) -> Dim3 {
        let rules = kernel.signature.cluster;
        let size = rules.required.filter(|_| rules.counts_clusters);
        size.map_or(self.grid, |size| by_axis(self.grid, size, u32::saturating_mul))
    }
}
