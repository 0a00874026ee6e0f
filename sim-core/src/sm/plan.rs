//! What the pipeline must know of each instruction, worked out once for each launch.

use isa::{Instruction, Location, Op, PREDICATE_SLOTS, Pipe, Register, RegisterFile, Value};
use smallvec::SmallVec;

use super::register_file::BankReads;
use super::scoreboard::{Entry, Forwarding, Needs};
use crate::config::PipeConfig;
use crate::decode::Layout;
use crate::grid::Grid;
use crate::{Config, Cycles, Stall};

/// What a sub-core issues to. Pipes that share hardware share a unit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::EnumCount)]
pub(super) enum Unit {
    #[default]
    Fp32,
    Alu,
    IntMul,
    Fp16,
    Fp64,
    Uniform,
    Control,
    Special,
    Constant,
    Shared,
    Global,
}

impl Unit {
    pub(super) fn of(pipe: Pipe) -> Self {
        match pipe {
            Pipe::Fp32 => Self::Fp32,
            Pipe::Alu | Pipe::ConvertFast | Pipe::Vote => Self::Alu,
            Pipe::IntAdd | Pipe::IntMul | Pipe::IntMulWide => Self::IntMul,
            Pipe::Fp16 => Self::Fp16,
            Pipe::Fp64 => Self::Fp64,
            Pipe::Uniform => Self::Uniform,
            Pipe::Control | Pipe::Barrier => Self::Control,
            Pipe::Special | Pipe::Convert | Pipe::ConvertWide | Pipe::BitCount => Self::Special,
            Pipe::Constant | Pipe::SpecialRegister => Self::Constant,
            Pipe::Shared | Pipe::Shuffle | Pipe::Collective => Self::Shared,
            Pipe::Global | Pipe::Texture => Self::Global,
        }
    }

    /// Whether instructions wait for it in a queue, so that their latency varies.
    #[inline(always)]
    pub(super) fn is_queued(self) -> bool {
        matches!(self, Self::Special | Self::Constant | Self::Shared | Self::Global)
    }

    fn throttle(self) -> Stall {
        match self {
            Self::Global => Stall::LgThrottle,
            Self::Special | Self::Constant | Self::Shared => Stall::MioThrottle,
            _ => Stall::MathPipeThrottle,
        }
    }

    /// Units whose results reach each other without the extra forwarding cycle.
    fn forwarding(self) -> Forwarding {
        match self {
            Self::Fp32 | Self::IntMul => Forwarding::Multiplier,
            Self::Alu => Forwarding::Alu,
            Self::Uniform => Forwarding::Uniform,
            _ => Forwarding::None,
        }
    }
}

pub(super) struct Plan {
    pub(super) needs: Needs,
    pub(super) writes: SmallVec<[Entry; 4]>,
    /// Some of the rows that it touches, for the host to prefetch.
    pub(super) rows: [u16; 3],
    pub(super) unit: Unit,
    /// Why a warp waits when that unit can take nothing.
    pub(super) throttle: Stall,
    /// Whether it takes a pass of the data banks even with no data to move.
    pub(super) uses_data_banks: bool,
    pub(super) also_takes_fp32: bool,
    /// Whether a later instruction overwrites an operand that this one may still be waiting to read.
    pub(super) holds_operands: bool,
    pub(super) interval: u32,
    /// The latency of its results, with the forwarding cycles.
    pub(super) latency: u32,
    /// What a texture read adds to the latency of its lines.
    pub(super) filter_latency: u32,
    /// Cycles until the warp's next instruction.
    pub(super) gap: u32,
    /// The line of its constant operand.
    pub(super) constant_line: Option<u32>,
    /// What it reads from the banks: in all, and right after the instruction before it.
    pub(super) bank_reads: [BankReads; 2],
}

impl Plan {
    #[inline(always)]
    pub(super) fn latency(&self) -> Cycles {
        self.latency.into()
    }
}

pub(super) fn constant_line(config: &Config, bank: u8, offset: u32) -> u32 {
    (u32::from(bank) << 24) + (offset >> config.sm.constant_cache.line_bytes.trailing_zeros()) % (1 << 24)
}

/// The scoreboard's entries for a register: predicates first, then rows.
pub(super) fn entries(layout: Layout, register: Register) -> impl Iterator<Item = Entry> {
    let (first, count) = match layout.locate(register) {
        Location::Predicate(slot) => (slot.into(), 1),
        Location::Row(row) => (PREDICATE_SLOTS as u16 + row as u16, register.count.into()),
        _ => (0, 0),
    };
    (first..first + count).map(Entry)
}

/// What is known of a scoreboard entry on reaching an instruction from the one before.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Known {
    Ready,
    /// A result of fixed latency may be on its way. A later write cannot overtake it.
    Fixed,
    Variable,
}

pub(super) fn plan(grid: &Grid) -> Vec<Plan> {
    let (code, layout, config) = (&grid.kernel().code, grid.code.layout, &*grid.config);
    let written = |instruction: &Instruction| {
        instruction.writes().flat_map(move |to| entries(layout, to)).collect::<SmallVec<[_; 4]>>()
    };
    let kind = |instruction: &Instruction| {
        if Unit::of(instruction.pipe()).is_queued() { Known::Variable } else { Known::Fixed }
    };
    let mut at_joins = vec![Known::Fixed; PREDICATE_SLOTS + layout.rows()];
    for instruction in code.iter().filter(|instruction| kind(instruction) == Known::Variable) {
        written(instruction).iter().for_each(|entry| at_joins[entry.index()] = Known::Variable);
    }

    // Checking an entry that an earlier instruction has waited for changes nothing, so such checks are left out.
    let (is_join, mut known) = (joins(code), at_joins.clone());
    let hazards = write_after_read(code, layout, &is_join);
    let plans = code.iter().enumerate().map(|(pc, instruction)| {
        if is_join[pc] {
            known.copy_from_slice(&at_joins);
        }
        let (pipe, writes) = (instruction.pipe(), written(instruction));
        let (unit, &PipeConfig { interval, latency }) = (Unit::of(pipe), config.sm.pipes.of(pipe));
        let is_guard = |register: &Register| {
            instruction.guard.is_some_and(|guard| guard.predicate == *register)
                || unit == Unit::Control && register.file == RegisterFile::Predicate
        };
        let guards = instruction.reads().filter(is_guard).flat_map(|register| entries(layout, register));
        let reads = instruction
            .reads()
            .filter(|register| !is_guard(register))
            .flat_map(|register| entries(layout, register));
        let mut waits: SmallVec<[Entry; 8]> = SmallVec::new();
        for (entry, is_read) in
            reads.map(|entry| (entry, true)).chain(writes.iter().map(|&entry| (entry, false)))
        {
            let state = &mut known[entry.index()];
            if *state == Known::Variable || is_read && *state == Known::Fixed {
                waits.push(entry);
                *state = Known::Ready;
            }
        }
        waits.extend(hazards[pc].overwrites.then_some(Entry::OPERANDS_READ));
        writes.iter().for_each(|entry| known[entry.index()] = kind(instruction));

        let constant = instruction.sources.iter().find_map(|source| match source.value {
            Value::Constant { bank, offset } => Some(constant_line(config, bank, offset)),
            _ => None,
        });
        let forwarding = unit.forwarding();
        let previous = pc.checked_sub(1).filter(|_| !is_join[pc]).map(|pc| &code[pc]);
        Plan {
            needs: Needs::new(&waits, guards, forwarding),
            writes,
            rows: rows(instruction, layout),
            unit,
            throttle: unit.throttle(),
            also_takes_fp32: pipe == Pipe::IntMulWide,
            holds_operands: hazards[pc].holds,
            uses_data_banks: matches!(unit, Unit::Shared | Unit::Global)
                || pipe == Pipe::SpecialRegister && !instruction.is_uniform(),
            // The intervals of these two are over the whole SM.
            interval: match pipe {
                Pipe::Barrier => config.sm.pipes.control.interval,
                Pipe::Texture => config.sm.pipes.global.interval,
                _ => interval,
            },
            filter_latency: match instruction.op {
                Op::Texture(read) => latency + u32::from(read.is_sampled) * config.sm.pipes.sampling_cycles,
                _ => 0,
            },
            latency: latency
                + if forwarding == Forwarding::None { 0 } else { config.sm.pipes.forwarding_cycles },
            gap: if redirects(instruction.op) { config.sm.pipes.control.latency } else { 1 },
            constant_line: constant,
            bank_reads: [None, previous]
                .map(|previous| BankReads::of(instruction, previous, &config.sm.register_file)),
        }
    });
    plans.collect()
}

/// An instruction's part in write-after-read hazards.
#[derive(Clone, Copy, Default)]
struct Hazard {
    holds: bool,
    overwrites: bool,
}

/// A queued instruction reads its operands late, so one that overwrites them must wait, unless the queued one's result
/// has been used meanwhile. Across a join the branch takes long enough.
fn write_after_read(code: &[Instruction], layout: Layout, is_join: &[bool]) -> Vec<Hazard> {
    let mut hazards = vec![Hazard::default(); code.len()];
    // The queued instructions that last read and wrote each entry, and whether each has read its operands for sure.
    let (mut reader, mut writer) =
        (vec![None; PREDICATE_SLOTS + layout.rows()], vec![None; PREDICATE_SLOTS + layout.rows()]);
    let (mut has_read, mut block_start) = (vec![false; code.len()], 0);
    for (pc, instruction) in code.iter().enumerate() {
        block_start = if is_join[pc] { pc } else { block_start };
        let queued = Unit::of(instruction.pipe()).is_queued().then_some(pc);
        let reads = || {
            instruction
                .sources
                .iter()
                .filter_map(|source| source.register())
                .flat_map(|from| entries(layout, from))
        };
        reads()
            .filter_map(|entry| writer[entry.index()])
            .for_each(|producer: usize| has_read[producer] = true);
        for entry in instruction.writes().flat_map(|to| entries(layout, to)) {
            writer[entry.index()] = queued;
            let earlier = reader[entry.index()]
                .take()
                .filter(|&earlier: &usize| earlier >= block_start && !has_read[earlier]);
            // One unit serves its queue in order.
            if let Some(earlier) = earlier.filter(|&earlier| code[earlier].pipe() != instruction.pipe()) {
                (hazards[earlier].holds, hazards[pc].overwrites, has_read[earlier]) = (true, true, true);
            }
        }
        reads()
            .filter(|entry| queued.is_some() && writer[entry.index()] != queued)
            .for_each(|entry| reader[entry.index()] = queued);
    }
    hazards
}

fn rows(instruction: &Instruction, layout: Layout) -> [u16; 3] {
    let registers = instruction.writes().chain(instruction.reads());
    let all = registers.flat_map(|register| entries(layout, register));
    let mut rows: SmallVec<[u16; 8]> = SmallVec::new();
    for row in all.filter_map(|entry| entry.0.checked_sub(PREDICATE_SLOTS as u16)) {
        if !rows.contains(&row) {
            rows.push(row);
        }
    }
    std::array::from_fn(|k| rows.get(k).or(rows.first()).copied().unwrap_or(0))
}

/// Whether an instruction may change what the warp executes next, so that the warp must wait for it.
fn redirects(op: Op) -> bool {
    use Op::*;
    matches!(
        op,
        Branch(_)
            | BranchIndirect(_)
            | BranchIfDiverged
            | Exit
            | Converge
            | WarpSync
            | WarpSyncExclusive
            | Barrier(_)
    )
}

/// The instructions that a warp can reach other than straight from the one before.
fn joins(code: &[Instruction]) -> Vec<bool> {
    // The targets of a jump table are data, so they could be anywhere.
    let has_table =
        code.iter().any(|instruction| instruction.op == Op::BranchIndirect(isa::BranchKind::Jump));
    let mut joins = vec![has_table; code.len() + 1];
    joins[0] = true;
    for (pc, instruction) in code.iter().enumerate() {
        joins[pc + 1] |= redirects(instruction.op) || instruction.op == Op::Yield;
        for source in &instruction.sources {
            if let Value::Code(target) = source.value
                && let Some(join) = joins.get_mut(target.index())
            {
                *join = true;
            }
        }
    }
    joins
}
