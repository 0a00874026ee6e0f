//! The checker of values that nothing set: in memory, in registers, and in lanes that miss a shuffle.
//!
//! Reading such a value is no bug by itself. Compilers merge loads, read ahead of a test and copy a struct's padding,
//! and programs compute what they then discard. So, as in Memcheck (Seward and Nethercote, 2005), the value is
//! followed, and the read is reported once it decides a branch, makes an address or reaches global memory.

mod access;
mod copies;
mod matrix;
mod memory;
mod taint;

use std::rc::Rc;

use isa::compute::Opcode;
use isa::{Instruction, LaneMask, Op, OperandKind, Pc, Pipe, Register, Row, SpecialRegister};
use rustc_hash::FxHashMap;

use self::access::BlockMemory;
pub(super) use self::memory::Unwritten;
use self::taint::{CLEAN, Cause, Registers, Taint, Taints, WHOLE, route, spread, words};
use super::defect::Log;
use super::{Deed, DefectKind, Severity, Subject, Thread, Use, Variable};
use crate::execute::warp::announce::shows_operands;
use crate::{Actor, Event, EventKind};

const UNSET: Taint = Taint { bytes: WHOLE, is_computed: false, cause: None, name: None };
/// An access has three sources for its address, and then its data.
const DATA: usize = 3;

pub(super) struct Uninit {
    blocks: FxHashMap<u64, BlockState>,
    /// How a warp starts. A compiler may read what it has not set, where it knows that nothing comes of it.
    at_start: Registers,
}

struct BlockState {
    warps: Vec<Registers>,
    memory: BlockMemory,
}

/// A warp at an instruction.
struct Step<'a> {
    subject: &'a Subject,
    actor: &'a Actor,
    pc: Pc,
    instruction: &'a Instruction,
    registers: &'a mut Registers,
    log: &'a mut Log,
}

impl Uninit {
    pub(super) fn new(subject: &Subject) -> Self {
        let mut at_start = Registers::default();
        let read =
            subject.kernel().code.iter().filter(|_| subject.is_handwritten).flat_map(Instruction::reads);
        for register in read.filter(|register| register.file != isa::RegisterFile::Convergence) {
            (0..register.count.into())
                .for_each(|k| at_start.set(register, k, LaneMask::ALL, &everywhere(UNSET)));
        }
        Self { blocks: FxHashMap::default(), at_start }
    }

    pub(super) fn event(&mut self, event: &Event, subject: &Subject, global: &mut Unwritten, log: &mut Log) {
        let actor = &event.actor;
        let pc = match &event.kind {
            EventKind::BlockStart => {
                let (warps, memory) =
                    (subject.warps().map(|_| self.at_start.clone()).collect(), Default::default());
                return drop(self.blocks.insert(actor.block, BlockState { warps, memory }));
            }
            EventKind::BlockEnd => return drop(self.blocks.remove(&actor.block)),
            EventKind::Async { pc, event, .. } => {
                return self.copy((actor, *pc), event, subject, global, log);
            }
            EventKind::Issue { pc, .. } | EventKind::Operands { pc, .. } => *pc,
            EventKind::MatrixRead { pc, .. } => *pc,
            EventKind::Access(access) => access.pc,
            EventKind::RemoteAccess { owner, access } => {
                if let [Some(own), Some(other)] = self.blocks.get_disjoint_mut([&actor.block, owner]) {
                    let (pc, registers) = (access.pc, &mut own.warps[actor.warp as usize]);
                    let mut step =
                        Step { subject, actor, pc, instruction: subject.instruction(pc), registers, log };
                    step.access(access, &mut other.memory, global);
                }
                return;
            }
            _ => return,
        };
        let Some(BlockState { warps, memory }) = self.blocks.get_mut(&actor.block) else { return };
        let (instruction, registers) = (subject.instruction(pc), &mut warps[actor.warp as usize]);
        let mut step = Step { subject, actor, pc, instruction, registers, log };
        match &event.kind {
            &EventKind::Issue { active, enabled, .. } => step.issue(active, enabled),
            EventKind::Operands { lanes, values, .. } => step.route(*lanes, values),
            EventKind::Access(access) if let Op::Matrix(op) = instruction.op => {
                step.access_tiles(op, access, memory)
            }
            EventKind::MatrixRead { lanes, read, .. } if let Op::Matrix(op) = instruction.op => {
                step.multiply_in_group(op, read, *lanes, memory)
            }
            EventKind::Access(access)
                if matches!(instruction.op, Op::Load(_) | Op::Store(_) | Op::Atomic(_)) =>
            {
                step.access(access, memory, global)
            }
            _ => {}
        }
    }
}

fn everywhere(taint: Taint) -> Taints {
    std::array::from_fn(|_| Some(taint.clone()))
}

impl Step<'_> {
    fn issue(&mut self, active: LaneMask, lanes: LaneMask) {
        let op = self.instruction.op;
        if op == Op::ReadSpecial(SpecialRegister::Unset) {
            return self.write(lanes, |_| everywhere(UNSET));
        } else if self.registers.is_clean() {
            return;
        }
        let guard = self.instruction.guard.map_or(CLEAN, |guard| self.read(guard.predicate, 0));
        let only_computes = matches!(op, Op::Compute(_) | Op::ReadSpecial(_)) && !shows_operands(op);
        let sources = self.sources();
        match op {
            _ if lanes.is_empty() => {}
            Op::Compute(_) if shows_operands(op) => {}
            Op::Compute(_) if self.is_copy() => {
                let position = self.instruction.sources.iter().position(|source| source.register().is_some());
                self.write(lanes, |word| {
                    position.and_then(|first| sources.get(first + word).cloned()).unwrap_or(CLEAN)
                })
            }
            Op::Compute(compute) => self.write(lanes, |_| spread(compute, &sources, lanes)),
            Op::Matrix(op) => self.issue_matrix(op, &sources, lanes),
            Op::Load(_) | Op::Store(_) | Op::Atomic(_) => {
                sources[..DATA].iter().for_each(|word| self.report(word, lanes, Use::Address))
            }
            _ => {
                let usage = if op.pipe() == Pipe::Control || op.pipe() == Pipe::Barrier {
                    Use::Branch
                } else {
                    Use::Address
                };
                sources.iter().for_each(|word| self.report(word, lanes, usage));
                self.write(lanes, |_| CLEAN);
            }
        }
        // Whichever way a tainted guard falls, what it guards is in doubt.
        let doubtful = active & LaneMask::from_fn(|lane| guard[lane].is_some());
        match op {
            _ if doubtful.is_empty() => {}
            _ if only_computes => self.write(doubtful, |_| guard.clone()),
            Op::Compute(_) | Op::Load(_) => self.write(doubtful & !lanes, |_| guard.clone()),
            _ => self.report(&guard, active, Use::Branch),
        }
    }

    /// Whether it is a move, or the multiply-add of zero that stands for one.
    fn is_copy(&self) -> bool {
        let (Op::Compute(compute), sources) = (self.instruction.op, &self.instruction.sources) else {
            return false;
        };
        matches!(compute.opcode, Opcode::Move | Opcode::Move64)
            || compute.opcode == Opcode::Mad && sources[..2] == [isa::Operand::ZERO; 2]
    }

    fn route(&mut self, lanes: LaneMask, values: &[Row]) {
        let Op::Compute(compute) = self.instruction.op else { return };
        let misses_lanes = compute.pipe() == Pipe::Shuffle && lanes != LaneMask::ALL;
        if self.registers.is_clean() && !misses_lanes {
            return;
        }
        let mut sources = self.sources();
        if misses_lanes {
            let absent = Taint { cause: self.cause(DefectKind::AbsentLane, lanes.first(), None), ..UNSET };
            (!lanes).lanes().for_each(|lane| sources[0][lane] = Some(absent.clone()));
        }
        if sources.iter().flatten().all(Option::is_none) {
            return self.write(lanes, |_| CLEAN);
        }
        let results = route(self.instruction, compute, (values, &sources), lanes);
        self.write(lanes, |word| results[word].clone());
    }

    fn cause(&self, kind: DefectKind, lane: usize, variable: Option<Variable>) -> Option<Rc<Cause>> {
        Some(Rc::new(Cause { kind, thread: Thread::of(self.actor, lane), pc: self.pc, variable }))
    }

    /// Each word of each source in turn. A part of an address is one word, whatever its size.
    fn sources(&self) -> Vec<Taints> {
        let mut all = Vec::new();
        for (source, kind) in self.instruction.sources.iter().zip(self.instruction.op.shape().sources) {
            let word = |k| source.register().map_or(CLEAN, |register| self.read(register, k));
            all.extend((0..words(kind)).map(word));
            if let (OperandKind::Address, Some(Register { count: 2, .. }), Some(low)) =
                (kind, source.register(), all.last_mut())
            {
                low.iter_mut().zip(word(1)).for_each(|(low, high)| *low = low.take().or(high));
            }
        }
        all
    }

    /// Word `k` of a register. The first instruction of the source that does more than copy an unset one is its cause.
    fn read(&self, register: Register, k: usize) -> Taints {
        let Some(taints) = self.registers.get(register.file, register.index + k as u16) else { return CLEAN };
        let kernel = self.subject.kernel();
        let origin = kernel.origins.get(self.pc.index()).copied().unwrap_or_default();
        let mut taints = taints.clone();
        if taints.iter().flatten().all(|taint| taint.cause.is_some()) {
            return taints;
        }
        let is_cause = origin.line > 0 && !origin.is_spill && !self.is_copy();
        let holds = |home: &&isa::RegisterHome| {
            home.code.contains(&self.pc)
                && home.register.file == register.file
                && home.register.indices().contains(&(register.index + k as u16))
        };
        let name: Option<Rc<str>> = match kernel.register_homes.iter().find(holds) {
            Some(home) => home.name.split('.').next().map(Rc::from),
            None => self.subject.is_handwritten.then(|| register.to_string().into()),
        };
        for (lane, taint) in taints.iter_mut().enumerate() {
            let Some(taint) = taint.as_mut().filter(|taint| taint.cause.is_none()) else { continue };
            taint.name = name.clone().or(taint.name.take());
            if is_cause {
                taint.cause = self.cause(
                    DefectKind::UnsetRegister(taint.name.as_deref().map(str::to_owned)),
                    lane,
                    None,
                );
            }
        }
        taints
    }

    /// Sets each word of the results in turn.
    fn write(&mut self, lanes: LaneMask, taints: impl Fn(usize) -> Taints) {
        let mut first = 0;
        for (result, kind) in
            self.instruction.destinations.iter().zip(self.instruction.op.shape().destinations)
        {
            for (register, k) in result
                .iter()
                .filter(|_| !lanes.is_empty())
                .flat_map(|&to| (0..words(kind)).map(move |k| (to, k)))
            {
                self.registers.set(register, k, lanes, &taints(first + k));
            }
            first += words(kind);
        }
    }

    fn report(&mut self, taints: &Taints, lanes: LaneMask, usage: Use) {
        if let Some((lane, taint)) = lanes.lanes().find_map(|lane| Some((lane, taints[lane].as_ref()?))) {
            self.report_one(taint, lane, usage);
        }
    }

    fn report_one(&mut self, taint: &Taint, lane: usize, usage: Use) {
        let (subject, user) = (self.subject, Thread::of(self.actor, lane));
        let Some(cause) =
            taint.cause.clone().or_else(|| self.cause(DefectKind::UnsetRegister(None), lane, None))
        else {
            return;
        };
        self.log.add(subject, ([cause.pc, self.pc], Severity::Error), || {
            let reader = if cause.kind == DefectKind::AbsentLane { user } else { cause.thread };
            let sites = vec![
                subject.site(reader, cause.pc, Deed::Read),
                subject.site(user, self.pc, Deed::Use(usage)),
            ];
            (cause.kind.clone(), sites, cause.variable.clone())
        });
    }
}
