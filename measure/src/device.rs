//! A job's kernels and buffers on the card, which can be put back as they began and run again.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::rc::Rc;
use std::time::Duration;

use assembler::Source;
use cudarc::driver::sys::CUresult;
use isa::{Signature, TensorMap};
use job::{Device, Job, Launch, MeasuredLaunch, Role};

use crate::driver::{Context, Kernel, KernelAttribute, Memory, Module, Rejection};
use crate::{Error, Result};

/// A job with the PTX of its kernels.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Work<'a> {
    /// The buffers, launches and checks.
    pub job: &'a Job,
    /// The kernels under test.
    pub ptx: &'a Source,
    /// The helpers' kernels, where they have a source of their own.
    pub helper_ptx: Option<&'a Source>,
    /// The most registers that the driver may give a thread of a kernel under test.
    pub max_registers: Option<u32>,
}

impl<'a> Work<'a> {
    /// A job whose kernels are all in `ptx`.
    pub fn new(job: &'a Job, ptx: &'a Source) -> Self {
        Self { job, ptx, helper_ptx: None, max_registers: None }
    }
}

/// One source's kernels on the card.
struct Loaded<'a> {
    source: &'a Source,
    max_registers: Option<u32>,
    module: Rc<Module>,
    /// Whether it has variables in global memory, which only loading it again sets back.
    has_variables: bool,
    /// Each kernel under the name that launches give it.
    signatures: BTreeMap<Option<String>, Signature>,
}

impl<'a> Loaded<'a> {
    fn new<'j>(
        context: &Rc<Context>,
        source: &'a Source,
        max_registers: Option<u32>,
        launches: impl Iterator<Item = &'j Launch>,
    ) -> Result<Self> {
        let module = load(context, source, max_registers)?;
        let parsed = assembler::Module::parse(source)?;
        let (known, mut signatures) = (parsed.signatures(), BTreeMap::new());
        for launch in launches {
            if !signatures.contains_key(&launch.kernel) {
                let name = parsed.find_kernel(launch.kernel.as_deref())?;
                let found = known.iter().filter(|signature| signature.name == name);
                signatures.extend(found.map(|signature| (launch.kernel.clone(), signature.clone())));
            }
        }
        let has_variables = source.text.split_whitespace().any(|word| word == ".global");
        Ok(Self { source, max_registers, module, has_variables, signatures })
    }
}

fn load(context: &Rc<Context>, source: &Source, max_registers: Option<u32>) -> Result<Rc<Module>> {
    let name = &source.name;
    if isa::text::is_machine_text(&source.text) {
        return Err(Error::refused(format_args!(
            "{name} is warpsim's machine code, and a real GPU needs PTX"
        )));
    }
    let text = CString::new(source.text.trim_start_matches('\u{feff}'))
        .map_err(|_| Error::refused(format_args!("{name} holds a NUL byte, and so is not PTX")))?;
    Module::load(context, &text, max_registers).map_err(|Rejection { failure, log }| {
        let remedy = match failure.code() {
            CUresult::CUDA_ERROR_UNSUPPORTED_PTX_VERSION => format!(
                "\nThe driver is too old for this PTX: update it, or compile with CUDA {} or earlier.",
                context.cuda_version()
            ),
            _ => String::new(),
        };
        let log: String = log.lines().map(|line| format!("\n  {}", placed(line, name))).collect();
        Error::refused(format_args!("the driver rejected {name}: {failure}{log}{remedy}"))
    })
}

/// A line of the driver's log, which knows no file's name, with its place as `FILE:LINE`.
fn placed(line: &str, file: &str) -> String {
    let parts = line.strip_prefix("ptxas application ptx input, line ").and_then(|rest| rest.split_once(';'));
    parts.map_or_else(|| line.to_owned(), |(number, message)| format!("{file}:{number}:{message}"))
}

/// A launch that is ready to be queued.
pub(crate) struct Ready<'a> {
    launch: &'a Launch,
    name: String,
    kernel: Kernel,
    parameters: Vec<u8>,
    /// Where each parameter starts, if any is large enough to be aligned in a way that differs between cards.
    offsets: Vec<u32>,
    required_cluster: Option<isa::Dim3>,
}

impl Ready<'_> {
    pub(crate) fn queue(&self) -> Result<()> {
        let Launch { grid, cluster, block, shared_bytes, .. } = *self.launch;
        self.kernel
            .launch_in_clusters((grid, cluster, block), shared_bytes, &self.parameters, &self.offsets)
            .map_err(|failure| {
                let problem = format!(
                    "the driver would not launch `{}` as {grid} blocks of {block} threads",
                    self.name
                );
                self.launch.error(format_args!("{problem}: {failure}")).into()
            })
    }

    /// Its record, but for the time.
    pub(crate) fn describe(&self) -> Result<MeasuredLaunch> {
        let (mut record, threads) = (MeasuredLaunch::default(), self.launch.block.count() as u32);
        (record.kernel, record.cache) = (self.name.clone(), self.launch.cache);
        record.registers_per_thread = self.kernel.attribute(KernelAttribute::CU_FUNC_ATTRIBUTE_NUM_REGS)?;
        record.blocks_per_sm = self.kernel.blocks_per_sm(threads, self.launch.shared_bytes)?;
        record.warps_per_sm = record.blocks_per_sm * threads.div_ceil(32);
        Ok(record)
    }

    /// Refuses a block that cannot run, in plainer words than the driver's.
    fn make_room(&self) -> Result<()> {
        use KernelAttribute::*;
        let Self { launch, name, kernel, .. } = self;
        let (threads, most) =
            (launch.block.count(), kernel.attribute(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?);
        if threads > most.into() {
            let registers = kernel.attribute(CU_FUNC_ATTRIBUTE_NUM_REGS)?;
            let limit = format!("this card runs at most {most} of `{name}`, at {registers} registers each");
            return Err(launch.error(format_args!("a block has {threads} threads, but {limit}")).into());
        }
        if let Some(size) = launch.cluster.or(self.required_cluster) {
            let refusal = |_| {
                launch
                    .error(format_args!("`{name}` runs in clusters of {size}, but this card has no clusters"))
            };
            kernel.allow_large_clusters().map_err(refusal)?;
        }
        let bytes = launch.shared_bytes;
        if bytes > kernel.attribute(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)? {
            kernel.allow_shared_bytes(bytes).map_err(|_| {
                launch.error(format_args!(
                    "a block of `{name}` cannot have {bytes} bytes of dynamic shared memory on this card"
                ))
            })?;
        }
        Ok(())
    }
}

/// The card, as a job's [`Device`].
pub(crate) struct RealGpu<'a> {
    context: Rc<Context>,
    timeout: Duration,
    kernels: Loaded<'a>,
    helpers: Option<Loaded<'a>>,
    buffers: Vec<Memory>,
    /// What was uploaded, by address.
    inputs: Vec<(u64, Vec<u8>)>,
}

impl<'a> RealGpu<'a> {
    pub(crate) fn new(context: &Rc<Context>, work: Work<'a>, timeout: Duration) -> Result<Self> {
        let is_apart = |launch: &&Launch| launch.role == Role::Helper && work.helper_ptx.is_some();
        let launches = || work.job.launches.iter();
        let kernels = Loaded::new(
            context,
            work.ptx,
            work.max_registers,
            launches().filter(|launch| !is_apart(launch)),
        )?;
        let helpers = work.helper_ptx.map(|ptx| Loaded::new(context, ptx, None, launches().filter(is_apart)));
        let (context, helpers) = (Rc::clone(context), helpers.transpose()?);
        Ok(Self { context, timeout, kernels, helpers, buffers: Vec::new(), inputs: Vec::new() })
    }

    /// Puts the buffers and the modules' variables back as they were before the first launch.
    pub(crate) fn reset(&mut self) -> Result<()> {
        self.buffers.iter().try_for_each(Memory::clear)?;
        self.inputs.iter().try_for_each(|(address, bytes)| self.context.write(*address, bytes))?;
        for loaded in self.helpers.iter_mut().chain([&mut self.kernels]).filter(|loaded| loaded.has_variables)
        {
            loaded.module = load(&self.context, loaded.source, loaded.max_registers)?;
        }
        Ok(())
    }

    /// What is legal in a launch's arguments but looks like a mistake.
    pub(crate) fn check_arguments(&self, launch: &Launch) -> Result<Vec<String>> {
        Ok(launch.check_arguments(self.kernel_of(launch)?.1)?)
    }

    pub(crate) fn ready<'l>(&self, launch: &'l Launch, addresses: &[u64]) -> Result<Ready<'l>> {
        let (module, signature) = self.kernel_of(launch)?;
        let (kernel, parameters) = (
            module.kernel(&signature.name)?,
            launch.parameter_bytes_with(signature, addresses, |map| self.encode_map(map))?,
        );
        let has_large = signature.parameters.iter().any(|parameter| parameter.bytes >= 32);
        let ready = Ready {
            launch,
            offsets: signature
                .parameters
                .iter()
                .filter(|_| has_large)
                .map(|parameter| parameter.offset)
                .collect(),
            name: assembler::demangle(&signature.name),
            kernel,
            parameters,
            required_cluster: signature.cluster.required,
        };
        ready.make_room().map(|()| ready)
    }

    /// Waits for a launch that was queued.
    pub(crate) fn finish(&self, ready: &Ready) -> Result<()> {
        let problem = match self.context.finish(self.timeout) {
            Ok(true) => return Ok(()),
            Ok(false) => {
                format!("was still running on the card after {:?}; --timeout allows more", self.timeout)
            }
            Err(failure) => {
                format!("faulted on the card: {failure}; `warpsim run` can name the line and the thread")
            }
        };
        Err(Error::Fault(ready.launch.error(format_args!("`{}` {problem}", ready.name)).to_string()))
    }

    fn kernel_of(&self, launch: &Launch) -> Result<(&Rc<Module>, &Signature)> {
        let loaded = self.helpers.as_ref().filter(|_| launch.role == Role::Helper).unwrap_or(&self.kernels);
        let signature =
            loaded.signatures.get(&launch.kernel).ok_or_else(|| launch.error("the kernel was not loaded"))?;
        Ok((&loaded.module, signature))
    }
}

impl Device for RealGpu<'_> {
    type Error = Error;

    fn allocate(&mut self, name: &str, bytes: u64) -> Result<u64> {
        let memory = Memory::zeroed(&self.context, bytes).map_err(|failure| {
            Error::refused(format_args!("the card has no room for the {bytes} bytes of `{name}`: {failure}"))
        })?;
        Ok(self.buffers.push_mut(memory).address)
    }

    fn write(&mut self, address: u64, bytes: &[u8]) -> Result<()> {
        self.inputs.push((address, bytes.to_vec()));
        Ok(self.context.write(address, bytes)?)
    }

    fn read(&mut self, address: u64, bytes: &mut [u8]) -> Result<()> {
        Ok(self.context.read(address, bytes)?)
    }

    fn encode_map(&self, map: &TensorMap) -> Result<[u8; TensorMap::BYTES]> {
        self.context.encode_map(map)
    }

    fn launch(&mut self, launch: &Launch, addresses: &[u64]) -> Result<()> {
        let ready = self.ready(launch, addresses)?;
        ready.queue()?;
        self.finish(&ready)
    }
}
