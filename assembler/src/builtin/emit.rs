//! Turns allocated functions into one kernel's machine code, and links them.

use std::collections::BTreeMap;

use isa::compute::Opcode as Arithmetic;
use isa::{
    BranchKind, Compute, Guard, Op, Operand, Origin, Pc, Register, RegisterFile, RegisterHome, Value, Width,
    abi,
};

use super::allocate::{Allocation, STACK_POINTER};
use super::calls::{CALLEE_ADDRESS, RETURN_ADDRESS};
use super::ir::{
    BlockId, Condition, Function, FunctionId, Instruction, Opcode, Reg, Source, Terminator, Word,
};

/// A function whose registers have places.
pub(super) struct Compiled {
    pub function: Function,
    pub allocation: Allocation,
    /// How far it moves the stack pointer.
    pub frame_bytes: u32,
    pub spill_bytes: u32,
    /// Whether lanes that enter it together are sure to return together.
    pub returns_together: bool,
    /// Whether to emit even a copy of a register to itself, as ptxas does for a debugger.
    pub keeps_copies: bool,
    /// Likewise, a jump of the source to the next instruction.
    pub keeps_jumps: bool,
}

/// The kernel's code comes first. Its table bank starts with the functions whose address is taken.
pub(super) fn link(kernel: &Compiled, functions: &BTreeMap<FunctionId, Compiled>) -> Linked {
    let is_indirect = |one: &Instruction| one.opcode == Opcode::CallIndirect;
    let calls_indirectly =
        functions.values().chain([kernel]).any(|one| one.function.instructions().any(is_indirect));
    let taken: Vec<_> =
        functions.iter().filter(|(_, one)| one.function.address_taken).map(|(&id, _)| id).collect();
    let entries = if calls_indirectly { taken.last().map_or(0, |last| last.address() / 4) + 1 } else { 0 };
    let mut linked = Linked { table: vec![Pc(0); entries as usize], ..Linked::default() };

    let stack_pointer = general(STACK_POINTER);
    let origin =
        kernel.function.instructions().next().map_or(kernel.function.blocks[0].origin, |first| first.origin);
    linked.load_constant(stack_pointer, abi::LAUNCH_BANK, Operand::ZERO, abi::STACK_POINTER, origin);
    Emitter::run(&mut linked, kernel);
    let mut starts = BTreeMap::new();
    for (&id, function) in functions {
        starts.insert(id, linked.here());
        Emitter::run(&mut linked, function);
    }
    // Where a call to no function ends.
    let nowhere = linked.here();
    if calls_indirectly {
        linked.push(None, Op::Trap, [], [], origin);
        linked.table[..entries as usize].fill(nowhere);
        taken.iter().for_each(|id| linked.table[id.address() as usize / 4] = starts[id]);
    }
    for (at, callee) in std::mem::take(&mut linked.calls) {
        linked.code[at.index()].sources[0] =
            Value::Code(starts.get(&callee).copied().unwrap_or(nowhere)).into();
    }
    linked
}

#[derive(Default)]
pub(super) struct Linked {
    pub code: Vec<isa::Instruction>,
    pub origins: Vec<Origin>,
    pub homes: Vec<RegisterHome>,
    /// The words of [`abi::TABLE_BANK`].
    pub table: Vec<Pc>,
    calls: Vec<(Pc, FunctionId)>,
}

impl Linked {
    fn here(&self) -> Pc {
        Pc(self.code.len() as u32)
    }

    fn push(
        &mut self,
        guard: Option<Guard>,
        op: Op,
        destinations: impl IntoIterator<Item = Option<Register>>,
        sources: impl IntoIterator<Item = Operand>,
        origin: Origin,
    ) {
        let (destinations, sources) = (destinations.into_iter().collect(), sources.into_iter().collect());
        self.code.push(isa::Instruction { guard, op, destinations, sources });
        self.origins.push(origin);
    }

    fn load_constant(&mut self, to: Register, bank: u8, index: Operand, offset: u32, origin: Origin) {
        let address = [index, Operand::ZERO, Operand::immediate(offset.into())];
        self.push(None, Op::LoadConstant { bank, width: Width::B32 }, [Some(to)], address, origin);
    }

    fn move_stack_pointer(&mut self, bytes: u32, origin: Origin) {
        if bytes != 0 {
            let (pointer, add) = (general(STACK_POINTER), Op::Compute(Compute::new(Arithmetic::Add)));
            self.push(None, add, [Some(pointer)], [pointer.into(), Operand::immediate(bytes.into())], origin);
        }
    }
}

fn general(index: u16) -> Register {
    Register::single(RegisterFile::General, index)
}

struct Emitter<'a> {
    out: &'a mut Linked,
    compiled: &'a Compiled,
    /// The branches, and the words of the table bank, that wait for a block's address.
    branches: Vec<(Pc, BlockId)>,
    entries: Vec<(usize, BlockId)>,
    /// By an instruction's `point`: where it, or the first after it, was put.
    points: Vec<Pc>,
}

impl<'a> Emitter<'a> {
    fn run(out: &'a mut Linked, compiled: &'a Compiled) {
        let mut this = Self { out, compiled, branches: Vec::new(), entries: Vec::new(), points: Vec::new() };
        let function = &compiled.function;
        let origin = function.instructions().next().map_or(function.blocks[0].origin, |first| first.origin);
        this.out.move_stack_pointer(compiled.frame_bytes.wrapping_neg(), origin);
        let (layout, mut starts) = (layout(function), vec![Pc(0); function.blocks.len()]);
        for (position, &block) in layout.iter().enumerate() {
            starts[block.index()] = this.out.here();
            function[block].instructions.iter().for_each(|instruction| this.instruction(instruction));
            this.reach(compiled.allocation.terminator_points[block.index()]);
            this.terminator(block, layout.get(position + 1).copied());
        }
        for &(at, block) in &this.branches {
            this.out.code[at.index()].sources[0] = Value::Code(starts[block.index()]).into();
        }
        this.entries.iter().for_each(|&(word, block)| this.out.table[word] = starts[block.index()]);
        this.record_homes();
    }

    fn reach(&mut self, point: u32) {
        // Rare blocks come out of order, and no name has a home in them.
        self.points.resize(self.points.len().max(point as usize + 1), self.out.here());
    }

    fn record_homes(&mut self) {
        let pc = |point: u32| self.points.get(point as usize).copied().unwrap_or(self.out.here());
        let mut homes = Vec::new();
        for home in &self.compiled.allocation.homes {
            let places = home
                .regs
                .iter()
                .map(|reg| self.compiled.allocation.places.get(reg.index()).copied().flatten());
            let Some(places) = places.collect::<Option<Vec<_>>>() else { continue };
            // A value that is only copied, by no instruction, is still there before the next.
            let start = pc(home.points.start);
            let mut add = |suffix: &str, regs: &[Reg]| {
                let (name, code) =
                    (format!("{}{suffix}", home.name), start..pc(home.points.end).max(start.next()));
                homes.push(RegisterHome { name, code, register: self.register(regs) });
            };
            if places.windows(2).all(|pair| pair[1] == pair[0] + 1) {
                add("", &home.regs);
            } else if let [low, high] = home.regs[..] {
                add(".lo", &[low]);
                add(".hi", &[high]);
            }
        }
        self.out.homes.extend(homes);
    }

    fn register(&self, regs: &[Reg]) -> Register {
        let index = self.compiled.allocation.places[regs[0].index()].unwrap_or_default();
        Register { file: self.compiled.function.files[regs[0].index()], index, count: regs.len() as u8 }
    }

    fn operand(&self, source: &Source) -> Operand {
        let value = match source.words[0] {
            Word::Reg(reg) => {
                Value::Register(Register { count: source.words.len() as u8, ..self.register(&[reg]) })
            }
            Word::Immediate(_) | Word::Undefined => Value::Immediate(source.bits().unwrap_or_default()),
            Word::Constant { bank, offset } => Value::Constant { bank, offset },
            Word::Frame => Value::Register(general(STACK_POINTER)),
        };
        Operand { value, modifier: source.modifier() }
    }

    /// `None` if the condition never holds.
    fn guard(&self, condition: Option<Condition>) -> Option<Option<Guard>> {
        match condition {
            Some(Condition { predicate: Word::Reg(reg), negated }) => {
                Some(Some(Guard { predicate: self.register(&[reg]), negated }))
            }
            Some(condition) if condition.known() == Some(false) => None,
            _ => Some(None),
        }
    }

    fn instruction(&mut self, instruction: &Instruction) {
        instruction.point.into_iter().for_each(|point| self.reach(point));
        let Some(guard) = self.guard(instruction.guard) else { return };
        let results =
            instruction.destinations.iter().map(|regs| (!regs.is_empty()).then(|| self.register(regs)));
        let results: Vec<_> = results.collect();
        let sources: Vec<_> = instruction.sources.iter().map(|source| self.operand(source)).collect();
        let origin = instruction.origin;
        match instruction.opcode {
            Opcode::Machine(op) => self.out.push(guard, op, results, sources, origin),
            Opcode::Call(_) | Opcode::CallIndirect => self.call(instruction.opcode, origin),
            _ if instruction.sources[0].words[0] == Word::Undefined => {}
            _ => results.into_iter().flatten().for_each(|to| self.copy(guard, to, sources[0], origin)),
        }
    }

    fn copy(&mut self, guard: Option<Guard>, to: Register, from: Operand, origin: Origin) {
        const FIRST_INPUT: Operand = Operand::immediate(0xf0);
        if from == to.into() && (!self.compiled.keeps_copies || to.file.is_uniform()) {
            return;
        }
        let (opcode, sources): (_, &[_]) = match to.file {
            RegisterFile::Predicate | RegisterFile::UniformPredicate => {
                (Arithmetic::PredicateLogic, &[from, Operand::TRUE, Operand::TRUE, FIRST_INPUT])
            }
            _ => (Arithmetic::Move, &[from]),
        };
        self.out.push(guard, Op::Compute(Compute::new(opcode)), [Some(to)], sources.iter().copied(), origin);
    }

    fn call(&mut self, call: Opcode, origin: Origin) {
        let callee = general(CALLEE_ADDRESS);
        if call == Opcode::CallIndirect {
            self.out.load_constant(callee, abi::TABLE_BANK, callee.into(), 0, origin);
        }
        let back = Value::Code(self.out.here().next().next());
        self.copy(None, general(RETURN_ADDRESS), back.into(), origin);
        if let Opcode::Call(id) = call {
            self.out.calls.push((self.out.here(), id));
            self.out.push(None, Op::Branch(BranchKind::Call), [], [Operand::ZERO, Operand::TRUE], origin);
        } else {
            self.out.push(
                None,
                Op::BranchIndirect(BranchKind::Call),
                [],
                [callee.into(), Operand::ZERO],
                origin,
            );
        }
    }

    fn terminator(&mut self, block: BlockId, next: Option<BlockId>) {
        let function = &self.compiled.function;
        let origin = function[block].origin;
        match &function[block].terminator {
            Terminator::Jump(edge) => {
                let is_kept = self.compiled.keeps_jumps && function[block].has_written_jump;
                self.go(None, edge.to, next.filter(|_| !is_kept), origin);
            }
            // Where ptxas calls a slow path, the common case branches over the call.
            Terminator::Branch(condition, [common, rare])
                if function[rare.to].is_rare && !function[block].is_rare =>
            {
                self.go(Some(*condition), common.to, None, origin);
                self.go(None, rare.to, next, origin);
            }
            Terminator::Branch(condition, [taken, other]) => {
                let turn = Some(taken.to) == next && !function[taken.to].only_exits()
                    || function[taken.to].only_exits() && Some(other.to) != next;
                let (condition, first, second) =
                    if turn { (!*condition, other, taken) } else { (*condition, taken, other) };
                self.go(Some(condition), first.to, None, origin);
                self.go(None, second.to, next, origin);
            }
            Terminator::Table(offset, edges) => {
                let target = self.operand(&Source::from(*offset));
                let first = self.out.table.len();
                self.entries.extend(edges.iter().zip(first..).map(|(edge, word)| (word, edge.to)));
                self.out.table.resize(first + edges.len(), Pc(0));
                if let Some(register) = target.register() {
                    self.out.load_constant(register, abi::TABLE_BANK, target, 4 * first as u32, origin);
                }
                self.out.push(
                    None,
                    Op::BranchIndirect(BranchKind::Jump),
                    [],
                    [target, Operand::ZERO],
                    origin,
                );
            }
            Terminator::Return(words) => {
                let back = words.last().map_or(Operand::ZERO, |&word| self.operand(&word.into()));
                self.out.move_stack_pointer(self.compiled.frame_bytes, origin);
                self.out.push(
                    None,
                    Op::BranchIndirect(BranchKind::Return),
                    [],
                    [back, Operand::ZERO],
                    origin,
                );
            }
            Terminator::Exit => self.out.push(None, Op::Exit, [], [Operand::TRUE], origin),
            Terminator::Trap => self.out.push(None, Op::Trap, [], [], origin),
        }
    }

    fn go(&mut self, condition: Option<Condition>, to: BlockId, next: Option<BlockId>, origin: Origin) {
        let Some(guard) = self.guard(condition).filter(|_| Some(to) != next) else { return };
        if self.compiled.function[to].only_exits() {
            self.out.push(guard, Op::Exit, [], [Operand::TRUE], origin);
        } else {
            self.branches.push((self.out.here(), to));
            self.out.push(guard, Op::Branch(BranchKind::Jump), [], [Operand::ZERO, Operand::TRUE], origin);
        }
    }
}

/// The blocks to emit. One that only exits is left out, unless a table needs its address.
fn layout(function: &Function) -> Vec<BlockId> {
    let mut needed: Vec<_> = function.blocks.iter().map(|block| !block.only_exits()).collect();
    needed[Function::ENTRY.index()] = true;
    for block in function.blocks.iter().filter(|block| matches!(block.terminator, Terminator::Table(..))) {
        block.successors().for_each(|target| needed[target.index()] = true);
    }
    let mut blocks: Vec<_> = function.block_ids().filter(|block| needed[block.index()]).collect();
    blocks[1..].sort_by_key(|&block| function[block].is_rare);
    blocks
}
