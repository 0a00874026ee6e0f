//! Launches: their arguments, the checks that the driver makes, and which engine runs them.

use isa::{Dim3, Kernel};
use sim_core::{Address, Engine, Launch};

use super::attributes::most_threads;
use super::{Answer, Code, Runtime, Table, Words, lacking, require};
use crate::catalogue::Compiled;
use crate::machine::{KernelTask, Memory, Task};

/// The size of a `cudaLaunchAttribute`.
const ATTRIBUTE_BYTES: u64 = 72;

pub(super) const CALLS: Table = &[
    ("__cudaLaunchKernel", |r, words| r.launch(Request::new(words))),
    ("cudaLaunchKernel", |r, words| r.launch(Request::new(words))),
    ("cudaLaunchCooperativeKernel", |r, words| {
        r.launch(Request { is_cooperative: true, ..Request::new(words) })
    }),
    ("cudaLaunchKernelExC", |r, [config, stub, arguments, ..]| {
        r.configured(config, stub, arguments).and_then(|request| r.launch(request))
    }),
];

/// What earlier launches mean for the next.
#[derive(Default)]
pub(super) struct History {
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

impl Runtime<'_> {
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
        if request.is_cooperative && !std::mem::replace(&mut self.launches.has_grid_barrier, true) {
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
        let (filter, number) = (&self.options.timed, self.launches.chosen);
        let is_named =
            filter.names.is_empty() || filter.names.iter().any(|name| compiled.name.contains(name.as_str()));
        self.launches.chosen += u64::from(is_named);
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
}
