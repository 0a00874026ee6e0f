//! The commonest use of streams, without a program: chunks of data go to the card, through kernels and back.

use std::sync::Arc;

use assembler::Diagnostic;
use isa::Program;
use report::{Ending, ProgramRun, Report};
use sim_core::{Address, Gpu, Launch, ModuleId};

use crate::Options;
use crate::catalogue::Compiled;
use crate::host::{Halt, Nobody, Served};
use crate::machine::{Area, Copy, Extent, KernelTask, Machine, Memory, StreamId, StreamKind, Task};

/// What is done for a chunk.
#[derive(Clone, Debug)]
pub enum Step {
    /// So many bytes at an address are moved to pinned memory beforehand, and arrive from there.
    CopyIn(Address, u64),
    /// A kernel runs.
    Launch(Launch),
    /// So many bytes at an address are copied to pinned memory.
    CopyOut(Address, u64),
}

/// Deals chunks to `streams` streams in turn, and waits for them all. `prepare` is given the GPU with `program`
/// loaded, sets up its memory at no cost, and gives each chunk's steps.
pub fn run_pipeline<E: From<Diagnostic>>(
    gpu: Gpu,
    options: &Options,
    program: &Arc<Program>,
    streams: u32,
    prepare: impl FnOnce(&mut Gpu, ModuleId) -> Result<Vec<Vec<Step>>, E>,
) -> Result<Report, E> {
    let (mut host, mut probe) = (Nobody, ());
    let mut machine = Machine::new(gpu, options, &mut host, &mut probe);
    let module = machine.gpu.load(Arc::clone(program)).map_err(|error| Diagnostic::new(error.to_string()))?;
    let chunks = prepare(&mut machine.gpu, module)?;
    let streams: Vec<_> = (0..streams.max(1)).map(|_| machine.create_stream(StreamKind::default())).collect();
    let mut steps = chunks
        .into_iter()
        .zip(streams.into_iter().cycle())
        .flat_map(|(steps, stream)| steps.into_iter().map(move |step| (step, stream)));
    let done = steps.try_for_each(|(step, stream)| submit(&mut machine, program, stream, step));
    match (done.and_then(|()| machine.wait_for_all()), machine.fault.take()) {
        (Err(Halt::Refused(refusal)), _) => return Err(refusal.into()),
        (_, Some((fault, _))) => return Err(Diagnostic::new(fault.to_string()).into()),
        _ => machine.timeline.elapsed_us = machine.elapsed_us(),
    }
    let (name, (arguments, warnings)) = ("the pipeline".to_owned(), Default::default());
    machine.report.program =
        Some(ProgramRun { name, arguments, ending: Ending::Exited(0), warnings, streams: machine.timeline });
    Ok(machine.report)
}

fn submit(machine: &mut Machine, program: &Arc<Program>, stream: StreamId, step: Step) -> Served {
    let (task, cost) = match step {
        Step::CopyIn(address, bytes) => {
            (copy(machine, address, bytes, true)?, machine.config.host.copy_call_us)
        }
        Step::CopyOut(address, bytes) => {
            (copy(machine, address, bytes, false)?, machine.config.host.copy_call_us)
        }
        Step::Launch(launch) => {
            let kernel =
                program.kernels.get(launch.kernel).ok_or_else(|| Halt::refused("there is no such kernel"))?;
            let compiled = Compiled {
                module: launch.module,
                program: Arc::clone(program),
                number: launch.kernel,
                name: assembler::demangle(&kernel.signature.name).into(),
                architecture: machine.config.compute_capability,
            };
            (
                Task::Kernel(Box::new(KernelTask { compiled, launch, mapped: Vec::new() })),
                machine.config.host.launch_call_us,
            )
        }
    };
    machine.spend(cost)?;
    machine.enqueue(stream, task).map(drop)
}

/// A copy between a buffer and a new one that stands for pinned memory.
fn copy(machine: &mut Machine, address: Address, bytes: u64, is_in: bool) -> Served<Task> {
    let memory = machine.gpu.memory_mut();
    let pinned = memory.allocate("a pinned buffer", bytes).map_err(Halt::refused)?;
    if is_in {
        let mut data = vec![0; bytes as usize];
        let moved = memory.read(address, &mut data).and_then(|()| memory.write(pinned, &data));
        moved.and_then(|()| memory.fill(address, bytes, 0)).map_err(Halt::refused)?;
    }
    let area = |memory, Address(address)| Area { memory, address, pitch: bytes, slice_pitch: bytes };
    let (host, device) = (area(Memory::Pinned, pinned), area(Memory::Device, address));
    let (from, to) = if is_in { (host, device) } else { (device, host) };
    Ok(Task::Copy(Copy { from, to, extent: Extent::rows(bytes, 1), staged: None }))
}
