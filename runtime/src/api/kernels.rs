//! The program's kernels and variables: their registration at its start, launches, attributes and occupancy.

use std::collections::{BTreeMap, BTreeSet};

use isa::{Dim3, Kernel};
use sim_core::{Address, BlockDemand, Config, Engine, Launch, Occupancy};

use super::clusters::ClusterAttributes;
use super::{Answer, Code, Runtime, Table, Words, lacking, require};
use crate::catalogue::Compiled;
use crate::fatbin;
use crate::machine::{KernelTask, Memory, Task};

const MAX_DYNAMIC_SHARED_MEMORY: u32 = 8;
const PREFERRED_CARVEOUT: u32 = 9;
/// The size of a `cudaLaunchAttribute`.
const ATTRIBUTE_BYTES: u64 = 72;

/// What the code that nvcc adds to each file calls before `main`, and at the program's end.
pub(super) const REGISTRATIONS: Table = &[
    ("__cudaRegisterFatBinary", |r, [wrapper, ..]| r.register_file(wrapper)),
    ("__cudaRegisterFatBinaryEnd", |_, _| Ok(())),
    ("__cudaRegisterFunction", |r, [file, stub, _, name, ..]| {
        let function = Function {
            symbol: r.symbol(file, name)?,
            compiled: None,
            most_dynamic_shared: None,
            carveout: -1,
            cluster: ClusterAttributes::default(),
        };
        r.kernels.functions.insert(stub, function);
        Ok(())
    }),
    ("__cudaRegisterVar", |r, [file, shadow, _, name, ..]| {
        let symbol = r.symbol(file, name)?;
        r.kernels.variables.insert(shadow, symbol);
        Ok(())
    }),
    ("__cudaRegisterManagedVar", |r, [file, pointer, _, name, ..]| r.register_managed(file, pointer, name)),
    ("__cudaRegisterHostVar", |_, _| Ok(())),
    ("__cudaInitModule", |r, _| {
        r.result = 1;
        Ok(())
    }),
    // A card finishes what was launched, and shows what it printed.
    ("__cudaUnregisterFatBinary", |r, _| Ok(r.machine.wait_for_all()?)),
    ("__cudaGetKernel", |r, [out, stub, ..]| r.put(out, stub)),
];

pub(super) const CALLS: Table = &[
    ("__cudaLaunchKernel", |r, words| r.launch(Request::new(words))),
    ("cudaLaunchKernel", |r, words| r.launch(Request::new(words))),
    ("cudaLaunchCooperativeKernel", |r, words| {
        r.launch(Request { is_cooperative: true, ..Request::new(words) })
    }),
    ("cudaLaunchKernelExC", |r, [config, stub, arguments, ..]| {
        r.configured(config, stub, arguments).and_then(|request| r.launch(request))
    }),
    ("cudaGetKernel", |r, [out, stub, ..]| r.function(stub).map(drop).and_then(|()| r.put(out, stub))),
    ("cudaFuncGetName", |r, [out, stub, ..]| {
        r.function(stub).map(|it| it.symbol.name_address).and_then(|name| r.put(out, name))
    }),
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
    ("cudaGetSymbolAddress", |r, [out, shadow, ..]| {
        r.variable(shadow).and_then(|(address, _)| r.put(out, address.0))
    }),
    ("cudaGetSymbolSize", |r, [out, shadow, ..]| r.variable(shadow).and_then(|(_, bytes)| r.put(out, bytes))),
];

#[derive(Clone)]
struct Symbol {
    file: usize,
    name: String,
    /// Where the program has the name.
    name_address: u64,
}

pub(super) struct Function {
    symbol: Symbol,
    compiled: Option<Compiled>,
    most_dynamic_shared: Option<u32>,
    carveout: i32,
    pub cluster: ClusterAttributes,
}

/// The program knows a kernel by the address of its stub, and a variable by that of its shadow on the host.
#[derive(Default)]
pub(super) struct Kernels {
    functions: BTreeMap<u64, Function>,
    variables: BTreeMap<u64, Symbol>,
    /// The files whose code the driver would have put on the card by now.
    files_used: BTreeSet<usize>,
    /// The launches whose kernels the filter names.
    chosen: u64,
    /// Whether the driver has allocated what cooperative launches meet at.
    has_grid_barrier: bool,
}

pub(super) struct Request {
    stub: u64,
    grid: Dim3,
    pub block: Dim3,
    pub cluster: Option<Dim3>,
    /// The address of the arguments' addresses.
    arguments: u64,
    pub shared_bytes: u64,
    stream: u64,
    is_cooperative: bool,
}

impl Request {
    fn new([stub, grid_xy, grid_z, block_xy, block_z, arguments, shared_bytes, stream, ..]: Words) -> Self {
        let shape = |xy: u64, z: u64| Dim3 { x: xy as u32, y: (xy >> 32) as u32, z: z as u32 };
        let (grid, block) = (shape(grid_xy, grid_z), shape(block_xy, block_z));
        Self { stub, grid, block, cluster: None, arguments, shared_bytes, stream, is_cooperative: false }
    }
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
fn most_threads(config: &Config, kernel: &Kernel) -> u32 {
    let mut sizes = (1..=config.launch.max_threads_per_block / 32).rev().map(|warps| 32 * warps);
    let fitting = sizes.find(|&threads| blocks_per_sm(config, kernel, threads, 0) > 0).unwrap_or(0);
    fitting.min(kernel.signature.max_threads.unwrap_or(u32::MAX))
}

impl Runtime<'_> {
    /// A file that was linked on the device has a list of the fat binaries that went into it.
    fn register_file(&mut self, wrapper: u64) -> Answer {
        let [magic_and_version, own, list] = self.get::<[u64; 3]>(wrapper)?;
        let mut addresses = vec![own];
        if magic_and_version >> 32 == 2 && list != 0 {
            addresses.clear();
            while let address @ 1.. = self.get::<u64>(list + 8 * addresses.len() as u64)? {
                addresses.push(address);
            }
        }
        let mut fatbins = Vec::new();
        for address in addresses {
            let bytes = fatbin::size(&self.machine.host.read(address, fatbin::HEADER_BYTES)?)?;
            fatbins.push(self.machine.host.read(address, bytes)?);
        }
        self.result = self.catalogue.register(fatbins) as u64 + 1;
        Ok(())
    }

    fn symbol(&mut self, file: u64, name_address: u64) -> Answer<Symbol> {
        Ok(Symbol {
            file: file.wrapping_sub(1) as usize,
            name: self.machine.host.text(name_address)?,
            name_address,
        })
    }

    /// The program reaches a managed variable through a pointer, and names it by its address.
    fn register_managed(&mut self, file: u64, pointer: u64, name: u64) -> Answer {
        let symbol = self.symbol(file, name)?;
        let (address, bytes) = self.place_of(&symbol)?;
        self.add_variable(address, bytes, true)?;
        self.kernels.variables.insert(address.0, symbol);
        self.put(pointer, address.0)
    }

    fn place_of(&mut self, Symbol { file, name, .. }: &Symbol) -> Answer<(Address, u64)> {
        let place = self.catalogue.variable(&mut self.machine.gpu, *file, name)?;
        place.ok_or_else(|| Code::InvalidSymbol.because(format_args!("the PTX has no variable `{name}`")))
    }

    pub(super) fn variable(&mut self, shadow: u64) -> Answer<(Address, u64)> {
        let unknown =
            || Code::InvalidSymbol.because("the symbol is not a __device__ or __constant__ variable");
        let symbol = self.kernels.variables.get(&shadow).cloned().ok_or_else(unknown)?;
        let (address, bytes) = self.place_of(&symbol)?;
        if self.memory.find(address.0).is_none() {
            self.add_variable(address, bytes, false)?;
        }
        self.use_file(symbol.file)?;
        Ok((address, bytes))
    }

    /// The driver puts a file's code on the card when it is first needed.
    fn use_file(&mut self, file: usize) -> Answer {
        if self.kernels.files_used.insert(file) { self.spend(|host| host.module_load_us) } else { Ok(()) }
    }

    pub(super) fn function(&mut self, stub: u64) -> Answer<&mut Function> {
        self.kernels
            .functions
            .get_mut(&stub)
            .ok_or_else(|| Code::InvalidResourceHandle.because("the function is not a kernel"))
    }

    pub(super) fn compiled(&mut self, stub: u64) -> Answer<Compiled> {
        let function = self.function(stub)?;
        if let Some(compiled) = &function.compiled {
            return Ok(compiled.clone());
        }
        let Symbol { file, name, .. } = function.symbol.clone();
        let compiled = self.catalogue.compile(&mut self.machine.gpu, file, &name)?;
        self.use_file(file)?;
        self.spend(|host| host.kernel_load_us)?;
        Ok(self.function(stub)?.compiled.insert(compiled).clone())
    }

    /// Without asking for more, a kernel has as much shared memory in all as it may declare.
    fn most_dynamic_shared(&mut self, stub: u64, kernel: &Kernel) -> Answer<u32> {
        let usual =
            (self.machine.config.sm.shared_memory.max_static_kib << 10).saturating_sub(kernel.shared_bytes);
        Ok(self.function(stub)?.most_dynamic_shared.unwrap_or(usual))
    }

    fn launch(&mut self, request: Request) -> Answer {
        let (stream, compiled) = (self.stream(request.stream)?, self.compiled(request.stub)?);
        let arguments = self.arguments(compiled.kernel(), request.arguments)?;
        let mut launch =
            Launch::new(compiled.module, compiled.number, request.grid, request.block, arguments);
        launch.shared_bytes = request.shared_bytes.min(1 << 30) as u32;
        launch.cluster = self.cluster_size(request.stub, request.cluster)?;
        self.check_cluster(request.stub, &launch)?;
        self.check_launch(&request, &launch, &compiled)?;
        (launch.cooperative, launch.stack_bytes) = (request.is_cooperative, self.device.stack_bytes());
        (launch.engine, launch.max_cycles) = (self.engine_for(&compiled), self.options.max_cycles);

        let pointers = || KernelTask::pointers(&launch.arguments);
        let mapped: Vec<_> = pointers().filter_map(|pointer| self.mapped_range(pointer)).collect();
        let is_managed = |pointer: Address| {
            self.memory.find(pointer.0).is_some_and(|(_, it)| it.memory == Memory::Managed)
        };
        if !mapped.is_empty() || pointers().any(is_managed) {
            self.expect_silent_waits()?;
        }
        if request.is_cooperative && !std::mem::replace(&mut self.kernels.has_grid_barrier, true) {
            self.spend(|host| host.allocation_us)?;
        }
        self.spend(|host| host.launch_call_us)?;
        self.machine.enqueue(stream, Task::Kernel(Box::new(KernelTask { compiled, launch, mapped })))?;
        Ok(())
    }

    fn arguments(&mut self, kernel: &Kernel, list: u64) -> Answer<Vec<u8>> {
        let parameters = &kernel.signature.parameters;
        let mut arguments = vec![0; kernel.signature.parameter_bytes() as usize];
        if parameters.is_empty() {
            return Ok(arguments);
        }
        require(list != 0, Code::InvalidValue, "the list of arguments is a null pointer")?;
        let addresses = self.machine.host.read(list, 8 * parameters.len() as u64)?;
        let parts: Vec<_> = KernelTask::pointers(&addresses)
            .zip(parameters)
            .map(|(at, it)| (at.0, it.bytes.into()))
            .collect();
        let values = self.machine.host.gather(&parts)?;
        let mut rest = &values[..];
        for parameter in parameters {
            let (offset, bytes) = (parameter.offset as usize, parameter.bytes as usize);
            arguments[offset..][..bytes].copy_from_slice(rest.split_off(..bytes).unwrap_or_default());
        }
        Ok(arguments)
    }

    fn check_launch(&mut self, request: &Request, launch: &Launch, compiled: &Compiled) -> Answer {
        let (kernel, name, bytes) = (compiled.kernel(), &compiled.name, request.shared_bytes);
        let most = self.most_dynamic_shared(request.stub, kernel)?;
        let why = format_args!(
            "`{name}` may have {most} bytes of dynamic shared memory, not {bytes}, unless cudaFuncSetAttribute allows more"
        );
        require(bytes <= most.into(), Code::InvalidValue, why)?;
        let (config, threads) = (&self.machine.config, request.block.count());
        let occupancy = launch.check(kernel, config).map_err(|why| {
            let is_bounded = kernel.signature.max_threads.is_some_and(|most| threads > most.into());
            let lacks_registers = threads <= config.launch.max_threads_per_block.into()
                && threads > most_threads(config, kernel).into();
            match self.version {
                _ if is_bounded => Code::InvalidValue,
                _ if lacks_registers => Code::LaunchOutOfResources,
                12 => Code::InvalidConfiguration,
                _ => Code::InvalidValue,
            }
            .because(why)
        })?;
        let cluster_blocks = launch.cluster.map_or(1, |size| size.count() as u32);
        let (blocks, resident) = (request.grid.count(), occupancy.wave(config, cluster_blocks));
        let why = format_args!("the GPU holds {resident} blocks of `{name}` at once, not {blocks}");
        require(!request.is_cooperative || blocks <= resident, Code::CooperativeLaunchTooLarge, why)
    }

    fn engine_for(&mut self, compiled: &Compiled) -> Engine {
        let (filter, number) = (&self.options.timed, self.kernels.chosen);
        let is_named =
            filter.names.is_empty() || filter.names.iter().any(|name| compiled.name.contains(name.as_str()));
        self.kernels.chosen += u64::from(is_named);
        if is_named && filter.launches.contains(&number) { Engine::Timed } else { Engine::Functional }
    }

    /// What a `cudaLaunchConfig_t` asks for.
    pub(super) fn configured(&mut self, config: u64, stub: u64, arguments: u64) -> Answer<Request> {
        let [gx, gy, gz, bx, by, bz] = self.get::<[u32; 6]>(config)?;
        let [shared_bytes, stream, attributes, count] = self.get::<[u64; 4]>(config + 24)?;
        let (grid, block) = (Dim3 { x: gx, y: gy, z: gz }, Dim3 { x: bx, y: by, z: bz });
        let mut request = Request {
            stub,
            grid,
            block,
            cluster: None,
            arguments,
            shared_bytes,
            stream,
            is_cooperative: false,
        };
        for index in 0..u64::from(count as u32) {
            match self.get::<[u32; 5]>(attributes.wrapping_add(index * ATTRIBUTE_BYTES))? {
                [2, _, is_cooperative, ..] => request.is_cooperative = is_cooperative != 0,
                // Hints on caching, waiting and scheduling, and leave to start early.
                [0 | 1 | 3 | 5 | 6 | 8 | 9 | 10 | 14, ..] => {}
                [4, _, x, y, z] => request.cluster = Some(Dim3 { x, y, z }),
                [other, ..] => return Err(lacking(&format!("launch attribute number {other}"))),
            }
        }
        Ok(request)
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
        let (dynamic, carveout) =
            (self.most_dynamic_shared(stub, kernel)?, self.function(stub)?.carveout as u32);
        let numbers = [
            most_threads(&config, kernel),
            kernel.registers,
            compiled.architecture,
            config.compute_capability,
            0,
            dynamic,
            carveout,
        ];
        let cluster = self.function(stub)?.cluster.numbers(kernel);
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
                self.function(stub)?.most_dynamic_shared = Some(value as u32);
            }
            PREFERRED_CARVEOUT => {
                require((-1..=100).contains(&value), Code::InvalidValue, "a carve-out is a percentage")?;
                self.function(stub)?.carveout = value;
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
