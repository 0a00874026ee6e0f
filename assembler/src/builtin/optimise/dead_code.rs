//! Removes the instructions and block parameters that no effect depends on.
//!
//! Liveness spreads backwards from effects and terminators, so a value that only feeds itself round a loop goes
//! too. What a guarded instruction leaves in the other lanes is live only if something may read those lanes.

use isa::compute::Opcode as Arithmetic;
use isa::{Access, Op, Width};

use crate::builtin::ir::{Condition, Function, Instruction, Reg, Source, Word};

pub(crate) fn run(function: &mut Function) {
    let demands = Marker::mark(function);
    let is_live = |reg: &Reg| demands[reg.index()] != Demand::None;
    let kept: Vec<Vec<bool>> =
        function.blocks.iter().map(|block| block.parameters.iter().map(is_live).collect()).collect();
    for (index, block) in function.blocks.iter_mut().enumerate() {
        if index > 0 {
            block.parameters.retain(is_live);
        }
        block.instructions.retain(|one| one.has_effect() || one.writes().any(|reg| is_live(&reg)));
        block.instructions.iter_mut().for_each(|instruction| trim(instruction, &demands));
        for edge in block.terminator.edges_mut() {
            let mut keep = kept[edge.to.index()].iter();
            edge.arguments.retain(|_| keep.next() == Some(&true));
        }
    }
    function.names.retain(|name| name.words.iter().all(|word| word.reg().as_ref().is_some_and(is_live)));
}

/// Discards the results that nothing reads.
fn trim(instruction: &mut Instruction, demands: &[Demand]) {
    if is_narrow(instruction, demands) {
        instruction.destinations[0].truncate(1);
        instruction.sources.iter_mut().for_each(|source| source.words.truncate(1));
        instruction.opcode = Arithmetic::Mad.into();
    }
    narrow_load(instruction, demands);
    let (guard, is_call) = (instruction.guard, instruction.is_call());
    let mut previous = std::mem::take(&mut instruction.otherwise).into_iter();
    for destination in &mut instruction.destinations {
        let is_read = is_call || destination.iter().any(|reg| demands[reg.index()] != Demand::None);
        for (reg, word) in destination.iter().zip(&mut previous).filter(|_| is_read) {
            let is_seen = demands[reg.index()].reaches_beyond(guard);
            instruction.otherwise.push(if is_seen { word } else { Word::Undefined });
        }
        if !is_read {
            destination.clear();
        }
    }
}

/// Halves a load while nothing reads one half. Whatever reused that half's registers would wait for the load.
fn narrow_load(instruction: &mut Instruction, demands: &[Demand]) {
    while let Some(Op::Load(access @ Access { width: Width::B64 | Width::B128, strong: None, .. })) =
        instruction.op()
        && let Some((_, offset)) = instruction.address()
    {
        let words = instruction.destinations[0].len() / 2;
        let is_idle = |half: &[Reg]| half.iter().all(|reg| demands[reg.index()] == Demand::None);
        let Some(idle) = instruction.destinations[0].chunks(words.max(1)).position(is_idle) else { return };
        let dropped = idle * words..(idle + 1) * words;
        if !instruction.otherwise.is_empty() {
            instruction.otherwise.drain(dropped.clone());
        }
        instruction.destinations[0].drain(dropped);
        instruction.sources[2] = Source::wide(offset.wrapping_add((4 * words * (1 - idle)) as i64) as u64);
        let width = if words == 1 { Width::B32 } else { Width::B64 };
        instruction.opcode = Op::Load(Access { width, ..access }).into();
    }
}

/// Whether only the low word of a 64-bit multiply-add is read, as in a shared or a local address.
fn is_narrow(instruction: &Instruction, demands: &[Demand]) -> bool {
    instruction.is_wide_multiply_add()
        && instruction.guard.is_none()
        && instruction.writes().nth(1).is_some_and(|high| demands[high.index()] == Demand::None)
}

/// The lanes in which a value is read.
#[derive(Clone, Copy, PartialEq)]
enum Demand {
    None,
    Under(Condition),
    All,
}

impl Demand {
    fn reaches_beyond(self, guard: Option<Condition>) -> bool {
        self != Self::None && guard.map(Self::Under) != Some(self)
    }
}

enum Definition<'a> {
    Result(&'a Instruction, usize),
    Parameter(Vec<Word>),
}

struct Marker {
    demands: Vec<Demand>,
    pending: Vec<Reg>,
}

impl Marker {
    fn mark(function: &Function) -> Vec<Demand> {
        let mut this = Self { demands: vec![Demand::None; function.files.len()], pending: Vec::new() };
        let mut definitions: Vec<_> =
            function.files.iter().map(|_| Definition::Parameter(Vec::new())).collect();
        for block in &function.blocks {
            for instruction in &block.instructions {
                for (position, reg) in instruction.writes().enumerate() {
                    definitions[reg.index()] = Definition::Result(instruction, position);
                }
                if instruction.has_effect() {
                    this.demand_sources(instruction);
                }
            }
            block.terminator.operands().iter().for_each(|&word| this.demand(word, Demand::All));
            for edge in block.terminator.edges() {
                for (parameter, &argument) in function[edge.to].parameters.iter().zip(&edge.arguments) {
                    if let Definition::Parameter(arguments) = &mut definitions[parameter.index()] {
                        arguments.push(argument);
                    }
                }
            }
        }
        while let Some(reg) = this.pending.pop() {
            match &definitions[reg.index()] {
                Definition::Parameter(arguments) => {
                    arguments.iter().for_each(|&word| this.demand(word, Demand::All))
                }
                &Definition::Result(instruction, position) => {
                    this.demand_sources(instruction);
                    if let Some(&previous) = instruction.otherwise.get(position)
                        && this.demands[reg.index()].reaches_beyond(instruction.guard)
                    {
                        this.demand(previous, Demand::All);
                    }
                }
            }
        }
        this.demands
    }

    fn demand_sources(&mut self, instruction: &Instruction) {
        let lanes = instruction.guard.map_or(Demand::All, Demand::Under);
        let width = if is_narrow(instruction, &self.demands) { 1 } else { usize::MAX };
        let words = instruction.sources.iter().flat_map(|source| source.words.iter().take(width));
        words.for_each(|&word| self.demand(word, lanes));
        instruction.guard.iter().for_each(|guard| self.demand(guard.predicate, Demand::All));
    }

    fn demand(&mut self, word: Word, lanes: Demand) {
        let Word::Reg(reg) = word else { return };
        let old = self.demands[reg.index()];
        if old != lanes && old != Demand::All {
            self.demands[reg.index()] = if old == Demand::None { lanes } else { Demand::All };
            self.pending.push(reg);
        }
    }
}
