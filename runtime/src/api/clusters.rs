//! Clusters: a kernel's attributes for them, the size that a launch gets, and how many fit.

use isa::{Dim3, Kernel};
use sim_core::Launch;

use super::attributes::occupancy;
use super::{Answer, Code, Runtime, Table, Words, require};

/// The most blocks that a cluster may have unless its kernel has asked for more.
const PORTABLE_BLOCKS: u32 = 8;
const MUST_BE_SET: u32 = 10;
const WIDTH: u32 = 11;
const NON_PORTABLE: u32 = 14;

pub(super) const CALLS: Table = &[
    ("cudaOccupancyMaxActiveClusters", |r, words| r.active_clusters(words)),
    ("cudaOccupancyMaxPotentialClusterSize", |r, words| r.largest_cluster(words)),
];

/// What `cudaFuncSetAttribute` has said of a kernel's clusters.
#[derive(Clone, Copy, Default)]
pub(super) struct ClusterAttributes {
    required: [u32; 3],
    allows_large: bool,
    /// Only the policy that spreads a cluster over different SMs is modelled.
    policy: u32,
}

impl ClusterAttributes {
    /// The fields of `cudaFuncAttributes` from `clusterDimMustBeSet` on.
    pub(super) fn numbers(self, kernel: &Kernel) -> [u32; 6] {
        let rules = kernel.signature.cluster;
        let [x, y, z] = rules.required.map_or(self.required, |Dim3 { x, y, z }| [x, y, z]);
        [rules.is_explicit.into(), x, y, z, self.policy, self.allows_large.into()]
    }
}

impl Runtime<'_> {
    pub(super) fn set_cluster_attribute(&mut self, stub: u64, number: u32, value: i32) -> Answer {
        let is_fixed = self.compiled(stub)?.kernel().signature.cluster.required.is_some();
        require(
            value >= 0 && number != MUST_BE_SET,
            Code::InvalidValue,
            "the attribute cannot have this value",
        )?;
        let attributes = &mut self.function(stub)?.attributes.cluster;
        match number {
            WIDTH..NON_PORTABLE => {
                require(
                    !is_fixed,
                    Code::InvalidValue,
                    "the kernel was compiled with the size of its clusters",
                )?;
                attributes.required[(number - WIDTH) as usize] = value as u32;
            }
            NON_PORTABLE => attributes.allows_large = value != 0,
            _ => attributes.policy = value as u32,
        }
        Ok(())
    }

    /// The size that a launch asks for, or else the one that its kernel requires.
    pub(super) fn cluster_size(&mut self, stub: u64, asked: Option<Dim3>) -> Answer<Option<Dim3>> {
        let compiled = self.compiled(stub)?;
        let [_, x, y, z, ..] = self.function(stub)?.attributes.cluster.numbers(compiled.kernel());
        let required = Some(Dim3 { x, y, z }).filter(|&size| size != Dim3::default());
        // Libraries ask for clusters of one block on any card.
        let has_clusters = self.machine.config.cluster.max_blocks > 0;
        let asked = asked.filter(|size| has_clusters || size.count() != 1);
        let why = format_args!("`{}` requires clusters of ({x}, {y}, {z})", compiled.name);
        require(
            asked.zip(required).is_none_or(|(asked, required)| asked == required),
            Code::InvalidClusterSize,
            why,
        )?;
        Ok(asked.or(required))
    }

    pub(super) fn check_cluster(&mut self, stub: u64, launch: &Launch) -> Answer {
        let compiled = self.compiled(stub)?;
        launch
            .check_cluster(compiled.kernel(), &self.machine.config)
            .map_err(|why| Code::InvalidClusterSize.because(why))?;
        let (blocks, most) = (launch.cluster.map_or(0, Dim3::count), self.most_cluster_blocks(stub)?);
        let why = format_args!(
            "a cluster may have {most} blocks, not {blocks}, unless cudaFuncSetAttribute allows more"
        );
        require(blocks <= most.into(), Code::InvalidClusterSize, why)
    }

    fn most_cluster_blocks(&mut self, stub: u64) -> Answer<u32> {
        let own = self.compiled(stub)?.kernel().signature.cluster.max_blocks.unwrap_or(u32::MAX);
        let portable =
            if self.function(stub)?.attributes.cluster.allows_large { u32::MAX } else { PORTABLE_BLOCKS };
        Ok(self.machine.config.cluster.max_blocks.min(own).min(portable))
    }

    /// For a `cudaLaunchConfig_t`: the size of its clusters, and how many fit of each size from 1 to the largest.
    fn clusters_that_fit(&mut self, stub: u64, config: u64) -> Answer<(Option<Dim3>, Vec<u32>)> {
        let (request, compiled) = (self.configured(config, stub, 0)?, self.compiled(stub)?);
        let (size, most) = (self.cluster_size(stub, request.cluster)?, self.most_cluster_blocks(stub)?);
        let (config, threads) = (&self.machine.config, request.block.count().min(u32::MAX.into()) as u32);
        let occupancy = occupancy(config, compiled.kernel(), threads, request.shared_bytes);
        let count =
            |blocks| occupancy.as_ref().map_or(0, |occupancy| occupancy.active_clusters(config, blocks));
        Ok((size, (1..=most).map(count).collect()))
    }

    fn active_clusters(&mut self, [out, stub, config, ..]: Words) -> Answer {
        let (size, counts) = self.clusters_that_fit(stub, config)?;
        let count = size.and_then(|size| counts.get(size.count().checked_sub(1)? as usize).copied());
        let why = || {
            Code::InvalidClusterSize
                .because(format_args!("a cluster needs from 1 to {} blocks", counts.len()))
        };
        self.put(out, count.ok_or_else(why)?)
    }

    fn largest_cluster(&mut self, [out, stub, config, ..]: Words) -> Answer {
        let (_, counts) = self.clusters_that_fit(stub, config)?;
        self.put(out, counts.partition_point(|&count| count > 0) as u32)
    }
}
