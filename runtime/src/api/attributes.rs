//! What a program can ask and set of a kernel: its attributes and its occupancy.

use isa::Kernel;
use sim_core::{BlockDemand, Config, Occupancy};

use super::clusters::ClusterAttributes;
use super::{Answer, Code, Runtime, Table, Words, require};

const MAX_DYNAMIC_SHARED_MEMORY: u32 = 8;
const PREFERRED_CARVEOUT: u32 = 9;

pub(super) const CALLS: Table = &[
    ("cudaFuncGetAttributes", |r, [out, stub, ..]| r.function_attributes(out, stub)),
    ("cudaFuncSetAttribute", |r, [stub, number, value, ..]| {
        r.set_function_attribute(stub, number as u32, value as i32)
    }),
    // Preferences, as for the device.
    ("cudaFuncSetCacheConfig", |r, [stub, ..]| r.function(stub).map(drop)),
    ("cudaFuncSetSharedMemConfig", |r, [stub, ..]| r.function(stub).map(drop)),
    ("cudaOccupancyMaxActiveBlocksPerMultiprocessor", |r, words| r.occupancy(words)),
    ("cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags", |r, words| r.occupancy(words)),
    ("cudaOccupancyAvailableDynamicSMemPerBlock", |r, words| r.spare_shared_memory(words)),
];

/// What `cudaFuncSetAttribute` has said of a kernel.
#[derive(Default)]
pub(super) struct Attributes {
    most_dynamic_shared: Option<u32>,
    carveout: Option<i32>,
    pub cluster: ClusterAttributes,
}

fn blocks_per_sm(config: &Config, kernel: &Kernel, threads: u32, dynamic_shared: u64) -> u32 {
    occupancy(config, kernel, threads, dynamic_shared).map_or(0, |occupancy| occupancy.blocks_per_sm)
}

pub(super) fn occupancy(
    config: &Config,
    kernel: &Kernel,
    threads: u32,
    dynamic_shared: u64,
) -> Option<Occupancy> {
    let shared_bytes = u64::from(kernel.shared_bytes).saturating_add(dynamic_shared).min(1 << 30) as u32;
    let demand = BlockDemand {
        threads,
        registers_per_thread: kernel.registers,
        shared_bytes,
        barriers: kernel.barriers,
    };
    let is_allowed = (1..=config.launch.max_threads_per_block).contains(&threads);
    is_allowed.then(|| Occupancy::of(config, demand))
}

/// The largest block that the kernel's registers and launch bounds allow.
pub(super) fn most_threads(config: &Config, kernel: &Kernel) -> u32 {
    let mut sizes = (1..=config.launch.max_threads_per_block / 32).rev().map(|warps| 32 * warps);
    let fitting = sizes.find(|&threads| blocks_per_sm(config, kernel, threads, 0) > 0).unwrap_or(0);
    fitting.min(kernel.signature.max_threads.unwrap_or(u32::MAX))
}

impl Runtime<'_> {
    /// Without asking for more, a kernel has as much shared memory in all as it may declare.
    pub(super) fn most_dynamic_shared(&mut self, stub: u64, kernel: &Kernel) -> Answer<u32> {
        let usual =
            (self.machine.config.sm.shared_memory.max_static_kib << 10).saturating_sub(kernel.shared_bytes);
        Ok(self.function(stub)?.attributes.most_dynamic_shared.unwrap_or(usual))
    }

    fn function_attributes(&mut self, out: u64, stub: u64) -> Answer {
        let compiled = self.compiled(stub)?;
        let (kernel, config) = (compiled.kernel(), std::sync::Arc::clone(&self.machine.config));
        let constants = compiled
            .program
            .variables
            .iter()
            .filter_map(|it| Some(u64::from(it.constant_offset?) + it.bytes));
        let sizes = [kernel.shared_bytes.into(), constants.max().unwrap_or(0), kernel.stack_bytes.into()];
        let (dynamic, carveout) = (
            self.most_dynamic_shared(stub, kernel)?,
            self.function(stub)?.attributes.carveout.unwrap_or(-1) as u32,
        );
        let numbers = [
            most_threads(&config, kernel),
            kernel.registers,
            compiled.architecture,
            config.compute_capability,
            0,
            dynamic,
            carveout,
        ];
        let cluster = self.function(stub)?.attributes.cluster.numbers(kernel);
        let parts = [bytemuck::bytes_of(&sizes), bytemuck::bytes_of(&numbers), bytemuck::bytes_of(&cluster)];
        // The rest is reserved.
        self.put_bytes(out, &[parts.concat(), vec![0; 64]].concat())
    }

    fn set_function_attribute(&mut self, stub: u64, number: u32, value: i32) -> Answer {
        let (fixed, limit) = (
            self.compiled(stub)?.kernel().shared_bytes,
            self.machine.config.sm.shared_memory.bytes_per_block(),
        );
        match number {
            MAX_DYNAMIC_SHARED_MEMORY => {
                let fits = value >= 0 && value as u32 <= limit.saturating_sub(fixed);
                require(
                    fits,
                    Code::InvalidValue,
                    format_args!("a block can have {limit} bytes of shared memory in all"),
                )?;
                self.function(stub)?.attributes.most_dynamic_shared = Some(value as u32);
            }
            PREFERRED_CARVEOUT => {
                require((-1..=100).contains(&value), Code::InvalidValue, "a carve-out is a percentage")?;
                self.function(stub)?.attributes.carveout = Some(value);
            }
            10..=15 => return self.set_cluster_attribute(stub, number, value),
            _ => {
                return Err(Code::InvalidValue.because(format_args!("there is no attribute number {number}")));
            }
        }
        Ok(())
    }

    fn occupancy(&mut self, [out, stub, threads, dynamic_shared, ..]: Words) -> Answer {
        let compiled = self.compiled(stub)?;
        require(threads as i32 > 0, Code::InvalidValue, "a block needs a thread")?;
        let is_allowed = dynamic_shared <= self.most_dynamic_shared(stub, compiled.kernel())?.into();
        let blocks = blocks_per_sm(&self.machine.config, compiled.kernel(), threads as u32, dynamic_shared);
        self.put(out, if is_allowed { blocks } else { 0 })
    }

    fn spare_shared_memory(&mut self, [out, stub, blocks, threads, ..]: Words) -> Answer {
        let compiled = self.compiled(stub)?;
        let sizes: Vec<_> = (0..=u64::from(self.most_dynamic_shared(stub, compiled.kernel())?)).collect();
        let fits = |&bytes: &u64| {
            blocks_per_sm(&self.machine.config, compiled.kernel(), threads as u32, bytes) >= blocks as u32
        };
        let most = sizes.partition_point(fits).checked_sub(1);
        self.put(
            out,
            most.ok_or_else(|| Code::InvalidValue.because("so many blocks never fit an SM"))? as u64,
        )
    }
}
