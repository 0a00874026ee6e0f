//! CUDA's runtime API.
//!
//! Each module has a table of the calls that it answers, from the name to a function of the words of the arguments.
//! A call gives `cudaSuccess`, or an error code with a reason for the report, or it stops the program.

mod arrays;
mod attributes;
mod clusters;
mod copies;
mod device;
mod error;
mod kernels;
mod launches;
mod memory;
mod properties;
mod streams;
mod tensor_maps;

use std::collections::BTreeMap;

use bytemuck::{NoUninit, Pod};
use report::Ending;
use rustc_hash::FxHashMap;
use sim_core::{Gpu, Probe};

use crate::catalogue::Catalogue;
use crate::host::{Halt, Host, Order, Served};
use crate::machine::Machine;
use crate::{Binary, Options, Outcome};
pub(crate) use error::Code;
use error::{Answer, Failure, Failures, require};

/// The registers and stack slots in which a call's arguments came. An `int` is only the low half of its word.
pub(crate) type Words = [u64; 12];

/// What the headers add to a name: for a default stream of each thread's own, and for newer layouts of arguments.
pub(crate) const SUFFIXES: [&str; 5] = ["_v2_ptsz", "_ptsz", "_ptds", "_v2", ""];

pub(crate) struct Call {
    pub name: String,
    pub thread: u64,
    pub words: Words,
}

type Handler = fn(&mut Runtime<'_>, Words) -> Answer;
type Table = &'static [(&'static str, Handler)];

/// Calls that need no working GPU, and so succeed after a fault.
const FREE_OF_FAULTS: [Table; 3] = [device::QUERIES, kernels::REGISTRATIONS, properties::CALLS];
const TABLES: [Table; 10] = [
    arrays::CALLS,
    attributes::CALLS,
    clusters::CALLS,
    copies::CALLS,
    device::CALLS,
    kernels::CALLS,
    launches::CALLS,
    memory::CALLS,
    streams::CALLS,
    tensor_maps::CALLS,
];

pub(crate) fn names() -> impl Iterator<Item = &'static str> {
    TABLES.into_iter().chain(FREE_OF_FAULTS).flatten().map(|&(name, _)| name)
}

pub(crate) fn plain_name(name: &str) -> &str {
    SUFFIXES.into_iter().find_map(|suffix| name.strip_suffix(suffix)).unwrap_or(name)
}

struct Runtime<'a> {
    machine: Machine<'a>,
    catalogue: Catalogue,
    options: &'a Options,
    /// Each call's handler, and whether a fault makes it fail.
    handlers: FxHashMap<&'static str, (Handler, bool)>,
    /// The major version of CUDA that the program was built for.
    version: u32,
    /// The call being answered.
    call: Call,
    /// What the call gives in place of `cudaSuccess`.
    result: u64,
    last_errors: BTreeMap<u64, Code>,
    failures: Failures,
    is_polled: bool,
    handles: u64,
    arrays: arrays::Arrays,
    device: device::Device,
    kernels: kernels::Kernels,
    launches: launches::History,
    memory: memory::Allocations,
    streams: streams::Handles,
}

/// Answers the program's calls until there are no more.
pub(crate) fn serve<'a>(
    binary: &Binary,
    gpu: Gpu,
    options: &'a Options,
    host: &'a mut dyn Host,
    probe: &'a mut dyn Probe,
) -> Outcome {
    let stem = std::path::Path::new(&binary.name).file_stem().unwrap_or_default().to_string_lossy();
    let marked = |tables: &'static [Table], mark| {
        tables.iter().copied().flatten().map(move |&(name, handler)| (name, (handler, mark)))
    };
    let mut runtime = Runtime {
        catalogue: Catalogue::new(&stem, options.compiling.clone()),
        machine: Machine::new(gpu, options, host, probe),
        options,
        handlers: marked(&TABLES, true).chain(marked(&FREE_OF_FAULTS, false)).collect(),
        version: binary.version,
        call: Call { name: String::new(), thread: 0, words: Words::default() },
        result: 0,
        last_errors: BTreeMap::new(),
        failures: Failures::default(),
        is_polled: false,
        handles: 0,
        arrays: Default::default(),
        device: Default::default(),
        kernels: Default::default(),
        launches: Default::default(),
        memory: Default::default(),
        streams: Default::default(),
    };
    let halt = loop {
        if let Err(halt) = runtime.serve_one() {
            break halt;
        }
    };
    runtime.outcome(halt)
}

impl Runtime<'_> {
    fn serve_one(&mut self) -> Served {
        self.call = match self.machine.host.next_call() {
            Ok(call) => call,
            // A card would finish what a program had launched before it crashed.
            Err(halt) => return self.machine.wait_for_all().and(Err(halt)),
        };
        self.result = 0;
        let result = match self.answer() {
            Ok(()) => self.result,
            Err(Failure::Halt(halt)) => return Err(halt),
            Err(Failure::Error(code, why)) => {
                if code != Code::NotReady && !tensor_maps::is_of_driver(&self.call.name) {
                    self.last_errors.insert(self.call.thread, code);
                }
                self.failures.add(plain_name(&self.call.name), code, why);
                code as u64
            }
        };
        self.machine.host.order(Order::Return(result))
    }

    fn answer(&mut self) -> Answer {
        let name = plain_name(&self.call.name);
        let &(handler, needs_gpu) = self.handlers.get(name).ok_or_else(|| lacking(&format!("`{name}`")))?;
        if needs_gpu {
            self.check_faults()?;
            handler(self, self.call.words)?;
            self.check_faults()
        } else {
            handler(self, self.call.words)
        }
    }

    /// A fault is sticky: the GPU is of no more use to the program.
    fn check_faults(&self) -> Answer {
        let Some((fault, _)) = &self.machine.fault else { return Ok(()) };
        Err(Failure::Error(
            if self.device.was_reset { Code::DevicesUnavailable } else { Code::of(fault) },
            String::new(),
        ))
    }

    fn outcome(mut self, halt: Halt) -> Outcome {
        self.machine.collect_defects();
        let (elapsed_us, dropped) = (self.machine.elapsed_us(), self.machine.output_dropped());
        let Machine { mut report, timeline: mut streams, fault, defects, .. } = self.machine;
        (streams.elapsed_us, report.output_dropped) = (elapsed_us, dropped);
        Outcome {
            report,
            streams,
            ptx: self.catalogue.ptx,
            kernels: self.catalogue.kernels,
            fault,
            defects,
            warnings: self.failures.warnings(),
            failed_launch: self.failures.of_launch(),
            ending: Ending::Stopped,
            refusal: if let Halt::Refused(refusal) = halt { Some(refusal) } else { None },
        }
    }

    /// Reads a value of the program's.
    fn get<T: Pod>(&mut self, address: u64) -> Answer<T> {
        require(address != 0, Code::InvalidValue, "an argument is a null pointer")?;
        Ok(bytemuck::pod_read_unaligned(&self.machine.host.read(address, size_of::<T>() as u64)?))
    }

    /// Gives the program a result.
    fn put<T: NoUninit>(&mut self, address: u64, value: T) -> Answer {
        self.put_bytes(address, bytemuck::bytes_of(&value))
    }

    /// The same, for a result that the program need not ask for.
    fn offer<T: NoUninit>(&mut self, address: u64, value: T) -> Answer {
        if address == 0 { Ok(()) } else { self.put(address, value) }
    }

    fn put_bytes(&mut self, address: u64, bytes: &[u8]) -> Answer {
        require(address != 0, Code::InvalidValue, "the place for the result is a null pointer")?;
        Ok(self.machine.host.order(Order::Write(address, bytes))?)
    }

    /// A value for a stream, an event or the like, which no other has had.
    fn new_handle(&mut self) -> u64 {
        self.handles += 1;
        0x1000 + 16 * self.handles
    }

    /// Spends on the host what one of the `host` settings says.
    fn spend(&mut self, cost: fn(&sim_core::config::HostConfig) -> f64) -> Answer {
        Ok(self.machine.spend(cost(&self.machine.config.host))?)
    }

    /// From now on the program may wait for the GPU without a call.
    fn expect_silent_waits(&mut self) -> Answer {
        if !std::mem::replace(&mut self.is_polled, true) {
            self.machine.host.order(Order::Poll)?;
        }
        Ok(())
    }
}

/// Stops the program, which has asked for `what`.
fn lacking(what: &str) -> Failure {
    Halt::refused(format_args!("the program uses {what}, which warpsim's CUDA runtime does not have")).into()
}
