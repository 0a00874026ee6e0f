//! What the pipeline must know of each instruction, worked out once for each launch.
//!
//! On the card the compiler does most of this, and writes it into the instructions' control bits (Huerta et al., MICRO
//! 2025).

mod dependences;
mod stall_counts;
mod unit;

use isa::compute::Opcode;
use isa::{Instruction, Location, MatrixOp, Op, PREDICATE_SLOTS, Pipe, Register, SpecialRegister, Value};
use smallvec::SmallVec;

pub(super) use self::dependences::Dependences;
use self::dependences::dependences;
use self::stall_counts::{StallCount, stall_counts};
pub(super) use self::unit::Unit;
use super::sub_core::fetch::ConstantAddress;
use super::sub_core::register_file::BankReads;
use crate::config::SmConfig;
use crate::execute::decode::{Action, AddressParts, Decoded, Layout};
use crate::launch::grid::Grid;
use crate::{Cycles, Stall};

/// How much of the pipeline an instruction needs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Class {
    /// Its latency is fixed, and it touches only its warp's registers.
    Fixed,
    /// Likewise, but it waits in a queue.
    Queued,
    /// Its time depends on its operands, or it has an effect beyond them.
    Dynamic,
}

/// An instruction's use of the two halves of the FP32 pipe.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Halves {
    Neither,
    Either,
    /// The one that can also multiply integers.
    Heavy,
}

#[repr(C, align(16))]
pub(super) struct Plan {
    pub(super) class: Class,
    pub(super) unit: Unit,
    /// Why a warp waits when that unit can take nothing.
    pub(super) throttle: Stall,
    pub(super) halves: Halves,
    /// Whether it has a 64-bit product, which holds up the other arithmetic units too.
    pub(super) is_wide: bool,
    /// Whether it takes a pass of the data banks even with no data to move.
    pub(super) uses_data_banks: bool,
    /// Whether it takes its interval once for each distinct result.
    pub(super) is_match: bool,
    pub(super) dependences: Dependences,
    /// The rows that it is likeliest to find outside the host's cache.
    pub(super) rows: [u16; 2],
    pub(super) interval: u32,
    pub(super) stall: StallCount,
    /// What it reads from the banks: in all, and right after the instruction before it.
    pub(super) bank_reads: [BankReads; 2],
    latency: u32,
    /// What a texture read adds to the latency of its lines.
    pub(super) filter_latency: u32,
    pub(super) constant: Option<ConstantAddress>,
    /// What a constant load reads, if that never changes.
    pub(super) fixed_load: Option<ConstantAddress>,
}

impl Plan {
    #[inline(always)]
    pub(super) fn latency(&self) -> Cycles {
        self.latency.into()
    }
}

/// Numbers a warp's predicates and rows together.
#[derive(Clone, Copy)]
struct Entries(Layout);

impl Entries {
    const MOST: usize = PREDICATE_SLOTS + 256 + 64;

    fn count(self) -> usize {
        PREDICATE_SLOTS + self.0.rows()
    }

    fn of(self, register: Register) -> std::ops::Range<usize> {
        let (first, count) = match self.0.locate(register) {
            Location::Predicate(slot) => (slot.into(), 1),
            Location::Row(row) => (PREDICATE_SLOTS + row as usize, register.count.into()),
            _ => (0, 0),
        };
        first..first + count
    }

    fn read_by(self, instruction: &Instruction) -> impl Iterator<Item = usize> {
        instruction.reads().flat_map(move |register| self.of(register))
    }

    fn written_by(self, instruction: &Instruction) -> impl Iterator<Item = usize> {
        instruction.writes().flat_map(move |register| self.of(register))
    }
}

pub(super) fn plan(grid: &Grid) -> Vec<Plan> {
    let (code, entries, config) = (&grid.kernel().code, Entries(grid.code.layout), &grid.config.sm);
    let (stalls, dependences) = (
        stall_counts(grid.kernel(), entries, config),
        dependences(grid.kernel(), entries, config.dependence_counters),
    );
    let mut last_touched = vec![0; entries.count()];
    let plans = code.iter().zip(&grid.code.instructions).enumerate().map(|(pc, (instruction, decoded))| {
        let (pipe, unit) = (instruction.pipe(), Unit::of(instruction.pipe()));
        let is_match = matches!(instruction.op, Op::Compute(compute) if compute.opcode == Opcode::MatchAny);
        let latency = latency(instruction, config);
        let fixed_load = fixed_load(decoded, grid).filter(|_| instruction.guard.is_none());
        Plan {
            class: match is_self_contained(decoded) && !is_match || fixed_load.is_some() {
                true if unit.is_queued() => Class::Queued,
                true => Class::Fixed,
                false => Class::Dynamic,
            },
            unit,
            throttle: unit.throttle(),
            halves: match unit {
                Unit::Fp32 if config.pipes.split_fp32 => Halves::Either,
                Unit::IntMul => Halves::Heavy,
                _ => Halves::Neither,
            },
            is_wide: pipe == Pipe::IntMulWide,
            uses_data_banks: matches!(unit, Unit::Shared | Unit::Global)
                || pipe == Pipe::SpecialRegister && !instruction.is_uniform(),
            is_match,
            fixed_load,
            dependences: dependences[pc],
            rows: coldest_rows(instruction, pc, entries, &mut last_touched),
            interval: interval(instruction, config),
            stall: stalls[pc],
            bank_reads: [None, pc.checked_sub(1).map(|pc| &code[pc])]
                .map(|previous| BankReads::of(instruction, previous, &config.register_file)),
            latency,
            filter_latency: match instruction.op {
                Op::Texture(read) => latency + u32::from(read.is_sampled) * config.pipes.sampling_cycles,
                _ => 0,
            },
            constant: instruction.sources.iter().find_map(|source| match source.value {
                Value::Constant { bank, offset } => Some(ConstantAddress::new(bank, offset)),
                _ => None,
            }),
        }
    });
    plans.collect()
}

fn coldest_rows(
    instruction: &Instruction,
    pc: usize,
    entries: Entries,
    last_touched: &mut [usize],
) -> [u16; 2] {
    let touched = entries.read_by(instruction).chain(entries.written_by(instruction));
    let rows = touched.filter(|&entry| entry >= PREDICATE_SLOTS);
    let mut rows: SmallVec<[_; 8]> =
        rows.map(|entry| (std::mem::replace(&mut last_touched[entry], pc + 1), entry)).collect();
    rows.sort_unstable();
    [0, 1].map(|k| rows.get(k).or(rows.first()).map_or(0, |&(_, entry)| (entry - PREDICATE_SLOTS) as u16))
}

/// Cycles until a sub-core can issue to the pipe's unit again.
fn interval(instruction: &Instruction, config: &SmConfig) -> u32 {
    // The intervals of the first two are over the whole SM.
    match (instruction.pipe(), instruction.op) {
        (Pipe::Barrier, _) => config.pipes.control.interval,
        (Pipe::Texture, _) => config.pipes.global.interval,
        (_, Op::Matrix(MatrixOp::Multiply(product))) => config.product_interval(product),
        (_, Op::Matrix(MatrixOp::MultiplyInGroup(product, _))) => config.group_product_interval(product),
        (pipe, _) => config.pipes.of(pipe).interval,
    }
}

/// Cycles until another instruction may touch its results.
fn latency(instruction: &Instruction, config: &SmConfig) -> u32 {
    match instruction.op {
        Op::Matrix(MatrixOp::Multiply(product)) => config.product_latency(product),
        // Nothing guards these but a wait for their batch.
        Op::Matrix(MatrixOp::MultiplyInGroup(..)) => 1,
        _ => config.pipes.of(instruction.pipe()).latency,
    }
}

fn fixed_load(instruction: &Decoded, grid: &Grid) -> Option<ConstantAddress> {
    let Action::Other(other) = &instruction.action else { return None };
    let (Op::LoadConstant { bank, width }, AddressParts { per_lane: None, uniform: None, offset }) =
        (other.op, other.address)
    else {
        return None;
    };
    let is_valid = offset.is_multiple_of(width.bytes().into())
        && offset.saturating_add(width.bytes().into()) <= grid.banks.bytes(bank).len() as u64;
    is_valid.then(|| ConstantAddress::new(bank, offset as u32))
}

/// Whether it makes no difference when the instruction is executed, as long as its warp's are in order.
fn is_self_contained(instruction: &Decoded) -> bool {
    use SpecialRegister::{Clock, Clock64, ClockHi, Globaltimer, GlobaltimerHi, GlobaltimerLo};
    match &instruction.action {
        Action::Compute(_) => true,
        Action::Other(other) => match other.op {
            Op::ReadSpecial(Clock | ClockHi | Clock64 | Globaltimer | GlobaltimerLo | GlobaltimerHi) => false,
            op => matches!(op, Op::Compute(_) | Op::ReadSpecial(_) | Op::ConvergeSetup | Op::Nop),
        },
        Action::Memory(_) | Action::Async(_) => false,
    }
}
