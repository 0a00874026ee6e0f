//! `warpsim occupancy`.

use std::collections::BTreeSet;

use clap::Args;
use clap::builder::ArgPredicate;
use isa::{Dim3, Kernel};
use job::Format;
use report::Calculation;
use serde_json::{Value, json};
use sim_core::BlockDemand;

use super::flags::{GpuFlags, JobFlags};
use super::{Verdict, deliver};
use crate::{Config, Error, Result};

const FORMAT: Format = Format { noun: "calculation", version: 1 };
/// The block of a kernel that is given none.
const USUAL_THREADS: u32 = 256;

const EXAMPLES: &str = "\
Examples:
  warpsim occupancy vector-add
  warpsim occupancy my.cu --block 16,16
  warpsim occupancy --block 256 --registers 72 --shared-bytes 16384";

/// Say how many blocks fit an SM, what limits them, and what would fit more
#[derive(Args)]
#[command(after_help = EXAMPLES)]
#[command(mut_arg("input", |input| {
    input.required(false).required_unless_present("registers").default_value_if("registers", ArgPredicate::IsPresent, "-")
}))]
pub(super) struct Occupancy {
    #[command(flatten)]
    job: JobFlags,
    /// The registers of a thread, in place of a kernel; with --block, and --shared-bytes for all its shared memory
    #[arg(long, value_name = "N", help_heading = "Plain numbers", requires = "block")]
    #[arg(conflicts_with_all = ["input", "kernel", "source", "max_registers"])]
    registers: Option<u32>,
    /// The barriers that a block uses [default: 0]
    #[arg(long, value_name = "N", help_heading = "Plain numbers", conflicts_with = "input")]
    #[arg(value_parser = clap::value_parser!(u32).range(..=16))]
    barriers: Option<u32>,
    /// Print it as JSON
    #[arg(long, help_heading = "Results")]
    json: bool,
    #[command(flatten)]
    gpu: GpuFlags,
}

/// A calculation, with the kernel's name if it is of one.
type Named<'a> = (Option<String>, Calculation<'a>);

impl Occupancy {
    pub(super) fn execute(self) -> Result<Verdict> {
        let config = self.gpu.load()?;
        let calculations = match self.registers {
            Some(registers) => vec![(None, self.of_numbers(&config, registers)?)],
            None => self.of_kernels(&config)?,
        };
        deliver(&if self.json { json(&config, &calculations) } else { text(&config, &calculations) }, None)
    }

    fn of_numbers<'a>(&self, config: &'a Config, registers_per_thread: u32) -> Result<Calculation<'a>> {
        let most = config.launch.max_threads_per_block;
        let block = BlockDemand {
            threads: threads(self.job.block()?, most)?,
            registers_per_thread,
            shared_bytes: self.job.shared_bytes.unwrap_or(0),
            barriers: self.barriers.unwrap_or(0),
        };
        Ok(Calculation::new(config, block, most).in_clusters(blocks_of(self.job.cluster()?, config)?))
    }

    /// Each different launch of a workload, or each kernel of a file. The flags replace the launches' shapes.
    fn of_kernels<'a>(&self, config: &'a Config) -> Result<Vec<Named<'a>>> {
        let (job, kernels) = self.job.compile(config.target())?;

        let (block, cluster, mut calculations) = (self.job.block()?, self.job.cluster()?, Vec::new());
        for (index, kernel) in kernels.program.kernels.iter().enumerate() {
            let own = job.launches_under_test().filter(|launch| kernels.index(launch) == Ok(index));
            let mut shapes: Vec<_> =
                own.map(|launch| (Some(launch.block), launch.cluster, launch.shared_bytes)).collect();
            shapes.extend(shapes.is_empty().then_some((kernel.signature.required_block, None, 0)));
            let mut seen = BTreeSet::new();
            for (own_block, own_cluster, own_bytes) in shapes {
                let (block, bytes) = (block.or(own_block), self.job.shared_bytes.unwrap_or(own_bytes));
                let cluster =
                    blocks_of(cluster.or(own_cluster).or(kernel.signature.cluster.required), config)?;
                if seen.insert((block.map(|block| block.count()), cluster, bytes)) {
                    let name = kernels.listing.kernel_names[index].clone();
                    let calculation =
                        of_kernel(config, kernel, block, bytes).map(|plain| plain.in_clusters(cluster));
                    calculations.push((Some(name.clone()), calculation.map_err(|error| error.at(name))?));
                }
            }
        }
        Ok(calculations)
    }
}

fn of_kernel<'a>(
    config: &'a Config,
    kernel: &Kernel,
    block: Option<Dim3>,
    dynamic_bytes: u32,
) -> Result<Calculation<'a>> {
    let signature = &kernel.signature;
    let most = config.launch.max_threads_per_block.min(signature.max_threads.unwrap_or(u32::MAX));
    let demand = BlockDemand {
        threads: threads(block, most)?,
        registers_per_thread: kernel.registers,
        shared_bytes: kernel.shared_bytes.saturating_add(dynamic_bytes),
        barriers: kernel.barriers,
    };
    Ok(Calculation::new(config, demand, if signature.required_block.is_some() { 0 } else { most }))
}

fn blocks_of(cluster: Option<Dim3>, config: &Config) -> Result<u32> {
    let (blocks, most) = (cluster.map_or(1, |size| size.count()), config.cluster.max_blocks.max(1));
    let too_many = || format!("a cluster has {blocks} blocks, but the limit on {} is {most}", config.name);
    u32::try_from(blocks).ok().filter(|&blocks| blocks <= most).ok_or_else(|| Error::new(too_many()))
}

fn threads(block: Option<Dim3>, most: u32) -> Result<u32> {
    let Some(block) = block else { return Ok(USUAL_THREADS.min(most)) };
    let threads = u32::try_from(block.count()).ok().filter(|&threads| threads <= most);
    let too_many = || format!("a block of {block} has {} threads, but the limit is {most}", block.count());
    threads.ok_or_else(|| Error::new(too_many()))
}

fn text(config: &Config, calculations: &[Named]) -> String {
    let paragraph = |(name, calculation): &Named| {
        format!("{} on {}\n{calculation}", name.as_deref().unwrap_or("A kernel"), config.name)
    };
    calculations.iter().map(paragraph).collect::<Vec<_>>().join("\n")
}

fn json(config: &Config, calculations: &[Named]) -> String {
    let kernels = calculations.iter().map(|(name, calculation)| {
        let mut fields = calculation.json();
        if let Some(name) = name {
            fields["source_name"] = json!(name);
        }
        fields
    });
    format!("{}\n", FORMAT.document(json!({"config": config, "kernels": kernels.collect::<Value>()})))
}
