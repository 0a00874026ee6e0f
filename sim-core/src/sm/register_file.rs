//! A sub-core's register banks and their reuse cache, after Huerta et al. (MICRO 2025).
//!
//! There is no operand collector. An instruction books reads of its operands' banks in the few cycles after its
//! issue, so a conflict never lengthens its latency: it holds up the next issue instead.

use isa::{Instruction, Register, RegisterFile};

use super::plan::Unit;
use crate::config::RegisterFileConfig;
use crate::{Cycle, Cycles};

const MAX_BANKS: usize = 8;

/// The registers that an instruction reads from each bank.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct BankReads([u8; MAX_BANKS]);

impl BankReads {
    /// `previous` is the instruction that the same warp issued just before, whose operands may be reused.
    pub(super) fn of(
        instruction: &Instruction,
        previous: Option<&Instruction>,
        config: &RegisterFileConfig,
    ) -> Self {
        // Queued instructions read their operands later, in cycles that the others leave free.
        let general = |instruction: &Instruction, position: usize| -> Option<Register> {
            let register = instruction.sources.get(position)?.register()?;
            (register.file == RegisterFile::General && !Unit::of(instruction.pipe()).is_queued())
                .then_some(register)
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

pub(super) struct RegisterBanks {
    /// The reads booked on each bank, as of `last_issue`.
    backlog: [u8; MAX_BANKS],
    last_issue: Cycle,
    ports: u8,
    window: u8,
}

impl RegisterBanks {
    pub(super) fn new(config: &RegisterFileConfig) -> Self {
        let (ports, window) = (config.ports_per_bank as u8, config.read_window_cycles as u8);
        Self { backlog: [0; MAX_BANKS], last_issue: Cycle(0), ports, window }
    }

    /// Books an instruction's reads, and gives the cycles for which the next issue must wait.
    #[inline(always)]
    pub(super) fn read(&mut self, reads: BankReads, now: Cycle) -> Cycles {
        let done = ((now - self.last_issue).0.min(255) as u8).saturating_mul(self.ports);
        self.last_issue = now;
        let mut most = 0;
        for (backlog, reads) in self.backlog.iter_mut().zip(reads.0) {
            *backlog = backlog.saturating_sub(done).saturating_add(reads);
            most = most.max(*backlog);
        }
        match most.saturating_sub(self.window * self.ports) {
            0 => Cycles(0),
            excess => Cycles(excess.div_ceil(self.ports).into()),
        }
    }
}
