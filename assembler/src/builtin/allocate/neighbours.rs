//! What makes one place better than another for a register.

use isa::RegisterFile;

use crate::builtin::analysis::Cfg;
use crate::builtin::ir::{Destination, Function, Instruction, Reg};

#[derive(Clone, Default)]
pub(super) struct Neighbours {
    /// Those that it is copied to or from. Sharing a place removes the copy.
    pub partners: Vec<Reg>,
    /// Those that it is computed from, the accumulator first.
    pub operands: Destination,
    /// Those that are fetched together with it, and how often. Sharing a bank costs a cycle.
    pub rivals: Vec<(Reg, f32)>,
}

pub(super) fn find(function: &Function, cfg: &Cfg, file: RegisterFile) -> Vec<Neighbours> {
    let mut all = vec![Neighbours::default(); function.files.len()];
    let in_file = |reg: &Reg| function.files[reg.index()] == file;
    for block in function.block_ids() {
        let mut previous = None;
        for instruction in &function[block].instructions {
            if let Some((to, from)) = instruction.as_copy()
                && let Some(from) = from.reg().filter(|from| in_file(from) && in_file(&to))
            {
                all[to.index()].partners.push(from);
                all[from.index()].partners.push(to);
            }
            if let Some(result) = instruction.only_result().filter(in_file) {
                let operands = instruction.sources.iter().rev().filter_map(|source| source.words[0].reg());
                all[result.index()].operands = operands.filter(in_file).collect();
            }
            let read: Destination =
                fetched(instruction, previous.replace(instruction)).filter(in_file).take(3).collect();
            for &reg in &read {
                let others = read.iter().filter(|&&other| other != reg);
                all[reg.index()].rivals.extend(others.map(|&other| (other, cfg.frequency(block))));
            }
        }
    }
    all
}

/// The operands that arithmetic takes from the banks. One that the last instruction read in the same position comes
/// from the reuse cache instead.
fn fetched<'a>(instruction: &'a Instruction, previous: Option<&'a Instruction>) -> impl Iterator<Item = Reg> {
    let sources = instruction.sources.iter().enumerate().filter(|_| instruction.compute().is_some());
    let reused = move |position: usize| previous?.sources.get(position).map(|source| &source.words);
    sources
        .filter(move |&(position, source)| reused(position) != Some(&source.words))
        .filter_map(|(_, source)| source.words[0].reg())
}
