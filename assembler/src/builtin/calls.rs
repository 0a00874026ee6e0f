//! Device functions: the order in which they are compiled, and the calling convention. Like ptxas, the
//! compiler inlines nothing: what is left as a call in PTX was meant to be one.
//!
//! A call passes the return address in `R2`, the address of an indirect callee in `R3`, and arguments and results
//! from `R4` up. Those that do not fit travel through a slot in the caller's frame, whose address is one more
//! argument. A callee saves nothing: callees are compiled first, so the caller knows which registers they leave
//! alone, and in a recursion it keeps on the stack whatever lives across the call.
//!
//! Everything here runs before SSA form.

use std::collections::BTreeMap;

use isa::compute::Opcode as Arithmetic;
use isa::{Access, Compute, Op, Origin, RegisterFile, Space, Width};
use petgraph::algo::kosaraju_scc;
use petgraph::graph::DiGraph;
use smallvec::smallvec;

use super::ir::{Block, BlockId, Function, FunctionId, Instruction, Opcode, Reg, Source, Terminator, Word};

pub(super) const RETURN_ADDRESS: u16 = 2;
pub(super) const CALLEE_ADDRESS: u16 = 3;
pub(super) const FIRST_ARGUMENT: u16 = 4;
/// The arguments, and the results, that travel in registers. They fit under the tightest register limit.
const IN_REGISTERS: usize = 8;

pub(super) type Functions = BTreeMap<FunctionId, Function>;

/// Functions that may call each other, or a single one.
pub(super) struct Component {
    pub members: Vec<FunctionId>,
    pub is_recursive: bool,
}

/// The functions that a call may reach.
pub(super) fn callees(call: Opcode, functions: &Functions) -> Vec<FunctionId> {
    match call {
        Opcode::Call(callee) => vec![callee],
        Opcode::CallIndirect => {
            functions.iter().filter(|(_, one)| one.address_taken).map(|(&id, _)| id).collect()
        }
        _ => Vec::new(),
    }
}

fn all_callees(function: &Function, functions: &Functions) -> Vec<FunctionId> {
    let calls = function.instructions().filter(|one| one.is_call()).map(|call| call.opcode);
    let distinct: rustc_hash::FxHashSet<_> = calls.collect();
    let mut all: Vec<_> = distinct.into_iter().flat_map(|call| callees(call, functions)).collect();
    all.sort_unstable();
    all
}

/// The functions that the kernel reaches, callees first.
pub(super) fn bottom_up(kernel: &Function, functions: &Functions) -> Vec<Component> {
    let mut graph = DiGraph::<FunctionId, ()>::new();
    let mut nodes = BTreeMap::new();
    let mut pending: Vec<_> =
        all_callees(kernel, functions).into_iter().map(|callee| (None, callee)).collect();
    while let Some((caller, id)) = pending.pop() {
        let Some(function) = functions.get(&id) else { continue };
        let node = *nodes.entry(id).or_insert_with(|| {
            let node = graph.add_node(id);
            pending.extend(all_callees(function, functions).into_iter().map(|callee| (Some(node), callee)));
            node
        });
        if let Some(caller) = caller {
            graph.add_edge(caller, node, ());
        }
    }
    let component = |nodes: Vec<_>| Component {
        is_recursive: nodes.len() > 1 || graph.contains_edge(nodes[0], nodes[0]),
        members: nodes.into_iter().map(|node| graph[node]).collect(),
    };
    kosaraju_scc(&graph).into_iter().map(component).collect()
}

/// Ends a block at each call, turns a call's guard into a branch, and leaves one block that returns.
pub(super) fn isolate(function: &mut Function) {
    for id in function.block_ids() {
        if function[id].instructions.iter().any(Instruction::is_call) {
            isolate_calls(function, id);
        }
    }
    let results: Vec<_> = (0..function.results).map(|_| function.new_reg(RegisterFile::General)).collect();
    let terminator = Terminator::Return(results.iter().copied().map(Word::Reg).collect());
    let end = function.add_block(Block { terminator, ..Block::default() });
    for id in function.block_ids().filter(|&id| id != end) {
        let block = &mut function[id];
        if let Terminator::Return(words) = &block.terminator {
            let origin = block.origin;
            block
                .instructions
                .extend(results.iter().zip(words).map(|(&to, &from)| Instruction::copy(to, from, origin)));
            block.terminator = Terminator::Jump(end.into());
            function[end].origin = origin;
        }
    }
}

fn isolate_calls(function: &mut Function, mut current: BlockId) {
    let (terminator, origin) = (std::mem::take(&mut function[current].terminator), function[current].origin);
    let has_written_jump = std::mem::take(&mut function[current].has_written_jump);
    for mut instruction in std::mem::take(&mut function[current].instructions) {
        if !instruction.is_call() {
            function[current].instructions.push(instruction);
            continue;
        }
        let (guard, origin) = (instruction.guard.take(), instruction.origin);
        let after = function.add_block(Block::default());
        let (instructions, terminator) = (vec![instruction], Terminator::Jump(after.into()));
        let call = function.add_block(Block { instructions, terminator, origin, ..Block::default() });
        function[current].origin = origin;
        function[current].terminator = match guard {
            Some(guard) => Terminator::Branch(!guard, [after.into(), call.into()]),
            None => Terminator::Jump(call.into()),
        };
        current = after;
    }
    (function[current].terminator, function[current].origin) = (terminator, origin);
    function[current].has_written_jump = has_written_jump;
}

/// Sends the arguments and results that do not fit in registers through memory, on both sides of each call.
pub(super) fn pass_excess_in_memory(function: &mut Function) {
    receive_excess(function);
    for id in function.block_ids() {
        let Some(mut call) = function[id].instructions.pop_if(|last| last.is_call()) else { continue };
        let first_excess = IN_REGISTERS + usize::from(call.opcode == Opcode::CallIndirect);
        let arguments: Vec<_> =
            call.sources.iter().skip(first_excess).map(|source| source.words[0]).collect();
        let results: Vec<_> = call.writes().skip(IN_REGISTERS).collect();
        let (origin, words) = (call.origin, arguments.len().max(results.len()));
        let area = function.new_reg(RegisterFile::General);
        if words > 0 {
            let slot = function.add_slot(4 * words as u32, 4);
            let address = Instruction::new(Opcode::SlotAddress(slot), [smallvec![area]], [], origin);
            function[id].instructions.extend([address].into_iter().chain(stores(area, &arguments, origin)));
            call.sources.truncate(first_excess);
            call.sources.push(area.into());
            call.destinations.truncate(IN_REGISTERS);
        }
        function[id].instructions.extend([call].into_iter().chain(loads(area, &results, origin)));
    }
}

fn receive_excess(function: &mut Function) {
    if function[Function::ENTRY].parameters.len().max(function.results) <= IN_REGISTERS {
        return;
    }
    let area = function.new_reg(RegisterFile::General);
    let entry = &mut function[Function::ENTRY];
    let excess = entry.parameters.split_off(IN_REGISTERS.min(entry.parameters.len()));
    entry.parameters.push(area);
    entry.instructions.splice(0..0, loads(area, &excess, entry.origin));
    for block in &mut function.blocks {
        if let Terminator::Return(results) = &mut block.terminator {
            let excess = results.split_off(IN_REGISTERS.min(results.len()));
            block.instructions.extend(stores(area, &excess, block.origin));
        }
    }
}

const STACK_WORD: Access = Access::plain(Space::Local, Width::B32);

fn address(area: Reg, index: usize) -> [Source; 3] {
    [area.into(), Word::ZERO.into(), Source::wide(4 * index as u64)]
}

fn loads(area: Reg, regs: &[Reg], origin: Origin) -> impl Iterator<Item = Instruction> {
    let load = move |(index, &reg)| {
        Instruction::new(Op::Load(STACK_WORD), [smallvec![reg]], address(area, index), origin)
    };
    regs.iter().enumerate().map(load)
}

fn stores(area: Reg, words: &[Word], origin: Origin) -> impl Iterator<Item = Instruction> {
    words.iter().enumerate().map(move |(index, &word)| {
        Instruction::new(
            Op::Store(STACK_WORD),
            [],
            address(area, index).into_iter().chain([word.into()]),
            origin,
        )
    })
}

/// Gives each slot its place above the stack pointer, and returns the bytes that they take. That is whole words,
/// since saved registers come next.
pub(super) fn lay_out_frame(function: &mut Function) -> u64 {
    let mut end = 0u64;
    let mut offsets = vec![None; function.slots.len()];
    for instruction in function.blocks.iter_mut().flat_map(|block| &mut block.instructions) {
        if let Opcode::SlotAddress(slot) = instruction.opcode {
            let offset = *offsets[slot.index()].get_or_insert_with(|| {
                let layout = function.slots[slot.index()];
                let offset = end.next_multiple_of(layout.alignment.max(1).into());
                end = offset + u64::from(layout.bytes);
                offset as u32
            });
            instruction.opcode = Compute::new(Arithmetic::Add).into();
            instruction.sources = vec![Word::Frame.into(), offset.into()];
        }
    }
    end.next_multiple_of(4)
}
