//! A workload as one chunk of a larger job, whose data comes from the host and goes back to it through streams.

use std::sync::Arc;

use job::{Device, Role, Session};
use runtime::Step;
use sim_core::{Address, Gpu, ModuleId};

use super::Point;
use crate::simulation::Kernels;
use crate::{Error, Options, Report, Result};

pub(super) const PATHS: [&str; 4] = ["chunks", "streams", "copy_in", "copy_out"];
const MOST_CHUNKS: u32 = 4096;

/// How a workload is repeated and fed.
#[derive(Clone, Debug, Default)]
pub(crate) struct Pipeline {
    chunks: Option<u32>,
    streams: Option<u32>,
    /// The names of the buffers that are copied in before a chunk's launches, and out after them.
    inputs: Vec<String>,
    outputs: Vec<String>,
}

impl Pipeline {
    /// Sets one of [`PATHS`].
    pub(super) fn set(&mut self, path: &str, value: &str) -> std::result::Result<(), String> {
        let count = value.parse().ok().filter(|count| (1..=MOST_CHUNKS).contains(count));
        let count = count.map(Some).ok_or_else(|| format!("expected 1 to {MOST_CHUNKS}"));
        let names = || value.split_whitespace().map(str::to_owned).collect();
        match path {
            "chunks" => self.chunks = count?,
            "streams" => self.streams = count?,
            "copy_in" => self.inputs = names(),
            _ => self.outputs = names(),
        }
        Ok(())
    }

    /// Without a number of streams, each chunk has its own.
    pub(super) fn run(&self, point: &Point, options: &Options) -> Result<Report> {
        let (job, target, chunks) = (&point.plan.job, point.config.target(), self.chunks.unwrap_or(1));
        let names = job.launches.iter().map(|launch| launch.kernel.as_deref()).collect();
        let kernels = Kernels::compile(&point.plan.code(&target)?, names, options.compiling(target.clone()))?;
        let prepare = |gpu: &mut Gpu, module| {
            let mut device = Planner { gpu, module, kernels: &kernels, options, steps: Vec::new() };
            (0..chunks).map(|_| self.chunk(job, &mut device)).collect()
        };
        let (gpu, streams) = (options.gpu(&point.config)?, self.streams.unwrap_or(chunks));
        let mut report =
            runtime::run_pipeline(gpu, &options.for_programs(target), &kernels.program, streams, prepare)?;
        report.listing = Arc::clone(&kernels.listing);
        Ok(report)
    }

    fn chunk(&self, job: &job::Job, device: &mut Planner) -> Result<Vec<Step>> {
        let mut session = Session::upload(job, device)?;
        session.launch_all()?;
        let copies = |names: &[String], step: fn(Address, u64) -> Step| {
            let copy = |name: &String| {
                let index = job.buffer_named(name)?.0;
                Ok(step(Address(session.addresses()[index]), job.buffers[index].layout.bytes()))
            };
            names.iter().map(copy).collect::<Result<Vec<_>>>()
        };
        let (inputs, outputs) = (copies(&self.inputs, Step::CopyIn)?, copies(&self.outputs, Step::CopyOut)?);
        Ok([inputs, std::mem::take(&mut device.steps), outputs].concat())
    }
}

/// Sets a chunk's buffers up at once, and puts its launches by.
struct Planner<'a> {
    gpu: &'a mut Gpu,
    module: ModuleId,
    kernels: &'a Kernels,
    options: &'a Options,
    steps: Vec<Step>,
}

impl Device for Planner<'_> {
    type Error = Error;

    fn allocate(&mut self, name: &str, bytes: u64) -> Result<u64> {
        Ok(self.gpu.memory_mut().allocate(&format!("`{name}`"), bytes).map_err(Error::new)?.0)
    }

    fn write(&mut self, address: u64, bytes: &[u8]) -> Result<()> {
        self.gpu.memory_mut().write(Address(address), bytes).map_err(Error::new)
    }

    fn read(&mut self, address: u64, bytes: &mut [u8]) -> Result<()> {
        self.gpu.memory().read(Address(address), bytes).map_err(Error::new)
    }

    fn launch(&mut self, launch: &job::Launch, addresses: &[u64]) -> Result<()> {
        let request = self.kernels.request(self.module, launch, addresses, self.options)?;
        match launch.role {
            Role::Helper if self.steps.is_empty() => {
                drop(self.gpu.run(request, &mut ()).map_err(Error::new)?)
            }
            _ => self.steps.push(Step::Launch(request)),
        }
        Ok(())
    }
}
