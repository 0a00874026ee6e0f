//! The `builtin` compiler: from lowered PTX to a kernel's machine code.

mod allocate;
mod analysis;
mod budget;
mod calls;
mod emit;
pub(crate) mod ir;
mod machine;
mod optimise;
mod passes;
mod pipeline;
mod reconverge;
mod ssa;
#[cfg(test)]
mod tests;
mod unset;
mod verify;

use std::collections::BTreeMap;

use isa::{ConstantBank, Initialiser, RegisterFile, Target, abi};

use self::allocate::Footprint;
use self::budget::Budget;
use self::emit::Compiled;
use self::ir::{Behaviour, Function, FunctionId, Opcode};
pub use self::passes::{Pass, Passes};
use self::pipeline::Pipeline;

/// A kernel, the functions that it reaches, and what its directives ask of the compiler.
#[derive(Debug, Default)]
pub(crate) struct Unit {
    pub kernel: Function,
    /// Every function that it may call, directly or not.
    pub functions: BTreeMap<FunctionId, Function>,
    /// The largest block, from `.maxntid` or `.reqntid`.
    pub max_threads: Option<u32>,
    /// From `.minnctapersm`.
    pub min_blocks_per_sm: Option<u32>,
    /// From `.maxnreg`, or else from the user.
    pub max_registers: Option<u32>,
    /// Its static shared memory, which bounds the occupancy that is worth saving registers for.
    pub shared_bytes: u32,
    /// Whether the module's `.target` says `debug`.
    pub debug: bool,
}

/// Why a kernel cannot be compiled.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct Error {
    /// The line in the PTX; 0 when the whole kernel is at fault.
    pub line: u32,
    pub message: String,
}

impl Error {
    fn new(message: String) -> Self {
        Self { line: 0, message }
    }
}

/// What a call to a function costs its caller, the function's own calls included.
#[derive(Clone, Copy, Default)]
struct Summary {
    footprint: Footprint,
    stack_bytes: u64,
    behaviour: Behaviour,
}

impl Summary {
    fn union(self, other: Self) -> Self {
        Self {
            footprint: self.footprint.union(other.footprint),
            stack_bytes: self.stack_bytes.max(other.stack_bytes),
            behaviour: self.behaviour.max(other.behaviour),
        }
    }
}

/// Compiles a kernel. The caller adds the signature, barriers, shared memory and the address bank.
pub(crate) fn compile(unit: Unit, target: &Target, passes: Passes) -> Result<isa::Kernel, Error> {
    let debug = unit.debug;
    let passes = if debug { passes.for_debugging() } else { passes };
    let budget = Budget::new(&unit, target);
    let (at_start, budget) =
        budget.resized(&unit, target).map_or((None, budget), |(count, raised)| (Some(count), raised));
    let Unit { mut kernel, mut functions, .. } = unit;
    functions.values_mut().chain([&mut kernel]).for_each(calls::isolate);
    let components = calls::bottom_up(&kernel, &functions);
    let slots = functions.values().chain([&kernel]).flat_map(|function| &function.slots);
    let frame_alignment =
        slots.map(|slot| slot.alignment).fold(analysis::known_bits::FRAME_ALIGNMENT, u32::max);
    let mut driver = Driver {
        target,
        passes,
        debug,
        budget,
        frame_alignment,
        address_taken: calls::callees(Opcode::CallIndirect, &functions),
        summaries: BTreeMap::new(),
        recursion: Behaviour::Polls,
    };
    let mut compiled = BTreeMap::new();
    for component in &components {
        let polls =
            component.members.iter().filter_map(|id| functions.get(id)).any(|member| driver.polls(member));
        driver.recursion = if polls { Behaviour::Polls } else { Behaviour::Scatters };
        let mut summary = Summary {
            behaviour: if polls { Behaviour::Polls } else { Behaviour::Together },
            ..Summary::default()
        };
        for (id, function) in component.members.iter().filter_map(|id| functions.remove_entry(id)) {
            let (function, own) = driver.compile(function, false)?;
            summary = summary.union(own);
            compiled.insert(id, function);
        }
        driver.summaries.extend(component.members.iter().map(|&id| (id, summary)));
    }
    let (kernel, summary) = driver.compile(kernel, true)?;
    let dynamic_stack = components.iter().any(|component| component.is_recursive);
    let finished = finish(&kernel, &compiled, summary)?;
    Ok(isa::Kernel { dynamic_stack, registers: at_start.unwrap_or(finished.registers), ..finished })
}

struct Driver<'a> {
    target: &'a Target,
    passes: Passes,
    debug: bool,
    budget: Budget,
    frame_alignment: u32,
    address_taken: Vec<FunctionId>,
    summaries: BTreeMap<FunctionId, Summary>,
    /// What is assumed of a call within the recursion that is being compiled.
    recursion: Behaviour,
}

impl Driver<'_> {
    /// The summaries of what a call may reach; `None` for a function in the caller's own recursion.
    fn reached(&self, call: Opcode) -> Vec<Option<Summary>> {
        let direct = if let Opcode::Call(id) = call { &[id][..] } else { &self.address_taken };
        direct.iter().map(|id| self.summaries.get(id).copied()).collect()
    }

    fn polls(&self, function: &Function) -> bool {
        let calls = function.instructions().filter(|one| one.is_call());
        let mut callees = calls.flat_map(|call| self.reached(call.opcode)).flatten();
        function.instructions().any(|one| one.polls())
            || callees.any(|callee| callee.behaviour == Behaviour::Polls)
    }

    fn behaviour(&self, call: Opcode) -> Behaviour {
        let least = match call {
            _ if !self.passes.has(Pass::Reconverge) => Behaviour::Polls,
            Opcode::CallIndirect => Behaviour::Scatters,
            _ => Behaviour::Together,
        };
        self.reached(call)
            .into_iter()
            .map(|one| one.map_or(self.recursion, |one| one.behaviour))
            .fold(least, Behaviour::max)
    }

    fn compile(&self, mut function: Function, is_kernel: bool) -> Result<(Compiled, Summary), Error> {
        let calls =
            function.blocks.iter_mut().flat_map(|block| &mut block.instructions).filter(|one| one.is_call());
        calls.for_each(|call| call.callee = self.behaviour(call.opcode));
        let clobbers = |call| {
            let footprints = self
                .reached(call)
                .into_iter()
                .map(|one| one.map_or(Footprint::EVERYTHING, |one| one.footprint));
            let footprint = footprints.fold(Footprint::CALL, Footprint::union);
            if self.debug { footprint.scratch() } else { footprint }
        };
        let Self { target, passes, debug, budget, frame_alignment, .. } = *self;
        let budget = if is_kernel { budget } else { budget.for_device_function() };
        let compiled =
            Pipeline { target, passes, debug, budget, frame_alignment, is_kernel, clobbers: &clobbers }
                .run(function)?;
        let calls = compiled.function.instructions().filter(|one| one.is_call());
        let callees = calls
            .flat_map(|call| self.reached(call.opcode))
            .flatten()
            .fold(Summary::default(), Summary::union);
        let own = if is_kernel {
            compiled.allocation.footprint
        } else {
            compiled.allocation.footprint.union(Footprint::CALL)
        };
        let stack_bytes = callees.stack_bytes + u64::from(compiled.frame_bytes);
        let behaviour = if compiled.returns_together { Behaviour::Together } else { Behaviour::Scatters };
        Ok((compiled, Summary { footprint: callees.footprint.union(own), stack_bytes, behaviour }))
    }
}

fn finish(
    kernel: &Compiled,
    functions: &BTreeMap<FunctionId, Compiled>,
    summary: Summary,
) -> Result<isa::Kernel, Error> {
    let name = &kernel.function.name;
    if summary.stack_bytes > pipeline::STACK_LIMIT {
        return Err(pipeline::stack_too_large(name, summary.stack_bytes));
    }
    // A function whose only call was optimised away is still emitted.
    let footprint =
        functions.values().fold(summary.footprint, |all, one| all.union(one.allocation.footprint));
    let linked = emit::link(kernel, functions);
    let bytes: Vec<_> = linked.table.iter().flat_map(|pc| pc.byte_address().to_le_bytes()).collect();
    if bytes.len() > abi::BANK_BYTES as usize {
        let limit = abi::BANK_BYTES / 4;
        return Err(Error::new(format!(
            "`{name}` has more than {limit} entries in its branch and function tables"
        )));
    }
    let table =
        ConstantBank { bank: abi::TABLE_BANK, initialiser: Initialiser { bytes, relocations: Vec::new() } };
    Ok(isa::Kernel {
        code: linked.code,
        origins: linked.origins,
        registers: budget::reported(footprint.of(RegisterFile::General)),
        stack_bytes: summary.stack_bytes as u32,
        spill_bytes: functions
            .values()
            .chain([kernel])
            .map(|one| one.spill_bytes)
            .sum::<u32>()
            .min(summary.stack_bytes as u32),
        banks: if linked.table.is_empty() { Vec::new() } else { vec![table] },
        register_homes: linked.homes,
        ..isa::Kernel::default()
    })
}
