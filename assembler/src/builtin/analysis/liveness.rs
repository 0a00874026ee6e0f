//! The registers that are live at the end of each block, in SSA form.

use isa::RegisterFile;

use super::Cfg;
use crate::builtin::ir::{BlockId, Function, Instruction, Reg, Word};

#[derive(Debug)]
pub(crate) struct Liveness {
    /// What is read after each block's last instruction, by its terminator or later.
    live_out: Vec<Vec<Reg>>,
}

impl Liveness {
    /// Follows each read backwards to the block that defines the register.
    pub(crate) fn compute(function: &Function, cfg: &Cfg) -> Self {
        let mut homes = vec![Function::ENTRY; function.files.len()];
        let mut reads = Vec::new();
        for block in function.block_ids() {
            function[block].writes().for_each(|reg| homes[reg.index()] = block);
            for reg in function[block].instructions.iter().flat_map(Instruction::read_regs) {
                if homes[reg.index()] != block {
                    reads.extend(cfg.predecessors(block).iter().map(|&from| (reg, from)));
                }
            }
            reads.extend(function[block].terminator.reads().filter_map(Word::reg).map(|reg| (reg, block)));
        }
        reads.sort_unstable();
        let mut live_out = vec![Vec::new(); function.blocks.len()];
        while let Some((reg, block)) = reads.pop() {
            if live_out[block.index()].last() != Some(&reg) {
                live_out[block.index()].push(reg);
                if homes[reg.index()] != block {
                    reads.extend(cfg.predecessors(block).iter().map(|&from| (reg, from)));
                }
            }
        }
        Self { live_out }
    }

    pub(crate) fn live_out(&self, block: BlockId) -> &[Reg] {
        &self.live_out[block.index()]
    }

    /// The most general registers that are live at once in each block, as it is ordered now.
    pub(crate) fn pressures(&self, function: &Function) -> Vec<u32> {
        let mut live_in = vec![None; function.files.len()];
        let is_general = |reg: &Reg| function.files[reg.index()] == RegisterFile::General;
        let pressure = |block: BlockId| {
            let mut set = |reg: Reg, live: bool| {
                std::mem::replace(&mut live_in[reg.index()], live.then_some(block)) == Some(block)
            };
            let mut live = self
                .live_out(block)
                .iter()
                .copied()
                .filter(is_general)
                .filter(|&reg| !set(reg, true))
                .count();
            let mut peak = live;
            for instruction in function[block].instructions.iter().rev() {
                live -= instruction.writes().filter(is_general).filter(|&reg| set(reg, false)).count();
                live += instruction.read_regs().filter(is_general).filter(|&reg| !set(reg, true)).count();
                peak = peak.max(live);
            }
            peak as u32
        };
        function.block_ids().map(pressure).collect()
    }
}
