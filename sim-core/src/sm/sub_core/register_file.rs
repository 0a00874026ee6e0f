//! A sub-core's register banks and their reuse cache, after Huerta et al. (MICRO 2025).
//!
//! There is no operand collector. An instruction books reads of its operands' banks in the few cycles after its
//! issue, so a conflict never lengthens its latency: it holds up the next issue instead.

use isa::{Instruction, Op, Register, RegisterFile};

use crate::config::{RegisterFileConfig, SmConfig};
use crate::sm::plan::Unit;
use crate::support::host::bytes_less;
use crate::{Cycle, Cycles};

const MAX_BANKS: usize = 8;

/// The registers that an instruction reads from each bank.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(in crate::sm) struct BankReads([u8; MAX_BANKS]);

impl BankReads {
    /// `previous` is the instruction that the same warp issued just before, whose operands may be reused.
    pub(in crate::sm) fn of(
        instruction: &Instruction,
        previous: Option<&Instruction>,
        config: &RegisterFileConfig,
    ) -> Self {
        // Queued instructions read their operands later, in cycles that the others leave free.
        let is_late = |instruction: &Instruction| {
            Unit::of(instruction.pipe()).is_queued()
                || matches!(instruction.op, Op::Matrix(op) if op.is_for_group())
        };
        let general = |instruction: &Instruction, position: usize| -> Option<Register> {
            let register = instruction.sources.get(position)?.register()?;
            (register.file == RegisterFile::General && !is_late(instruction)).then_some(register)
        };
        let mut reads = Self::default();
        for position in 0..instruction.sources.len() {
            let Some(register) = general(instruction, position) else { continue };
            let is_cached = previous.filter(|_| config.reuse_cache).is_some_and(|previous| {
                general(previous, position) == Some(register)
                    && previous.writes().all(|written| written != register)
            });
            if !is_cached && (0..position).all(|earlier| general(instruction, earlier) != Some(register)) {
                register.indices().for_each(|index| reads.0[usize::from(index) % config.banks as usize] += 1);
            }
        }
        reads
    }
}

/// One in each byte.
const ONES: u64 = u64::MAX / 0xff;

pub(in crate::sm) struct RegisterBanks {
    /// The reads booked on each bank, as of `last_issue`: a byte for each.
    backlog: u64,
    last_issue: Cycle,
    ports: u64,
    /// In each byte, the reads that fit in the window.
    room: u64,
    /// Until then a warp group's product streams its sums through the banks,
    product_end: Cycle,
    /// and any other instruction that reads them holds up the next for so long.
    product_stall: Cycles,
}

impl RegisterBanks {
    pub(in crate::sm) fn new(sm: &SmConfig) -> Self {
        let config = &sm.register_file;
        // This leaves a byte room for any instruction's reads.
        let room = u64::from(config.ports_per_bank * config.read_window_cycles).min(96) * ONES;
        Self {
            backlog: 0,
            last_issue: Cycle(0),
            ports: config.ports_per_bank.into(),
            room,
            product_end: Cycle(0),
            product_stall: (sm.tensor.group_dispatch_cycles - 1).into(),
        }
    }

    /// Shares the banks with a warp group's product until `end`.
    pub(in crate::sm) fn lend_until(&mut self, end: Cycle) {
        self.product_end = end;
    }

    /// Books an instruction's reads, and gives the cycles for which the next issue must wait.
    #[inline(always)]
    pub(in crate::sm) fn read(&mut self, reads: &BankReads, now: Cycle) -> Cycles {
        let done = (now.0.wrapping_sub(std::mem::replace(&mut self.last_issue, now).0) * self.ports).min(127);
        self.backlog = bytes_less(self.backlog, done * ONES) + u64::from_le_bytes(reads.0);
        if now < self.product_end && *reads != BankReads::default() {
            std::hint::cold_path();
            return self.product_stall.min(self.product_end - now);
        }
        match bytes_less(self.backlog, self.room) {
            0 => Cycles(0),
            excess => {
                Cycles(u64::from(excess.to_le_bytes().into_iter().fold(0, u8::max)).div_ceil(self.ports))
            }
        }
    }
}
