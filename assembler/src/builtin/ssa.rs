//! Puts a function in SSA form (Cytron et al., TOPLAS 1991).
//!
//! A register that is live across blocks becomes a parameter of each block in the iterated dominance frontier
//! of its assignments. A walk of the dominator tree then gives every assignment a new register. A guarded
//! instruction also reads the values that it may leave in place. Parameters that nothing reads are left for
//! dead-code elimination.

use super::analysis::Cfg;
use super::ir::{BlockId, Function, Name, Reg, Word};

pub(super) fn construct(function: &mut Function) {
    let cfg = Cfg::arrange(function);
    place_parameters(function, &cfg);
    let variables: Vec<_> = function.blocks.iter().map(|block| block.parameters.clone()).collect();
    let mut renamer = Renamer::new(function);
    let mut scopes: Vec<(BlockId, usize)> = Vec::new();
    for block in cfg.preorder() {
        while let Some((_, mark)) = scopes.pop_if(|(above, _)| !cfg.dominates(*above, block)) {
            renamer.undo(mark);
        }
        scopes.push((block, renamer.log.len()));
        renamer.rename(function, block, &variables);
    }
}

fn place_parameters(function: &mut Function, cfg: &Cfg) {
    let frontiers = dominance_frontiers(function, cfg);
    let mut last_placed = vec![None; function.blocks.len()];
    for (variable, mut pending) in merging_assignments(function, cfg) {
        while let Some(block) = pending.pop() {
            for &meet in &frontiers[block.index()] {
                if last_placed[meet.index()].replace(variable) != Some(variable) {
                    function[meet].parameters.push(variable);
                    pending.push(meet);
                }
            }
        }
    }
}

/// The assigning blocks of each register that may need parameters: one that some block reads before it assigns
/// it, unless a single assignment dominates all such reads.
fn merging_assignments(function: &Function, cfg: &Cfg) -> Vec<(Reg, Vec<BlockId>)> {
    let mut assignments = vec![Vec::new(); function.files.len()];
    let mut exposed = Vec::new();
    for id in function.block_ids() {
        let block = &function[id];
        let is_exposed =
            |assignments: &[Vec<BlockId>], reg: Reg| assignments[reg.index()].last() != Some(&id);
        block.parameters.iter().for_each(|reg| assignments[reg.index()].push(id));
        for instruction in &block.instructions {
            let kept = instruction.writes().filter(|_| instruction.guard.is_some());
            let reads = instruction.read_regs().chain(kept);
            exposed.extend(reads.filter(|&reg| is_exposed(&assignments, reg)).map(|reg| (reg, id)));
            for reg in instruction.writes() {
                if is_exposed(&assignments, reg) {
                    assignments[reg.index()].push(id);
                }
            }
        }
        let reads = block.terminator.reads().filter_map(Word::reg);
        exposed.extend(reads.filter(|&reg| is_exposed(&assignments, reg)).map(|reg| (reg, id)));
    }
    let mut merging = Vec::new();
    for (reg, reader) in exposed {
        match assignments[reg.index()][..] {
            [] => {}
            [only] if only != reader && cfg.dominates(only, reader) => {}
            _ => merging.push((reg, std::mem::take(&mut assignments[reg.index()]))),
        }
    }
    merging
}

fn dominance_frontiers(function: &Function, cfg: &Cfg) -> Vec<Vec<BlockId>> {
    let mut frontiers = vec![Vec::new(); function.blocks.len()];
    for meet in function.block_ids() {
        for &from in cfg.predecessors(meet) {
            let mut runner = from;
            while runner != cfg.dominator(meet) && frontiers[runner.index()].last() != Some(&meet) {
                frontiers[runner.index()].push(meet);
                runner = cfg.dominator(runner);
            }
        }
    }
    frontiers
}

struct Renamer {
    variable_files: Vec<isa::RegisterFile>,
    current: Vec<Word>,
    /// What each assignment on the way down the tree replaced.
    log: Vec<(Reg, Word)>,
    /// The name that ends with each variable: assigning that word completes a new value of the name.
    names: Vec<Option<Name>>,
}

impl Renamer {
    fn new(function: &mut Function) -> Self {
        let variable_files = std::mem::take(&mut function.files);
        let mut names = vec![None; variable_files.len()];
        for name in std::mem::take(&mut function.names) {
            if let Some(Word::Reg(last)) = name.words.last().copied() {
                names[last.index()] = Some(name);
            }
        }
        Self { current: vec![Word::Undefined; variable_files.len()], variable_files, log: Vec::new(), names }
    }

    fn rename(&mut self, function: &mut Function, id: BlockId, variables: &[Vec<Reg>]) {
        let mut block = std::mem::take(&mut function[id]);
        block.parameters.iter_mut().for_each(|parameter| self.assign(function, parameter));
        for instruction in &mut block.instructions {
            if instruction.guard.is_some() {
                instruction.otherwise = instruction.writes().map(Word::Reg).collect();
            }
            instruction.reads_mut().for_each(|word| *word = self.read(*word));
            instruction.writes_mut().for_each(|reg| self.assign(function, reg));
        }
        for edge in block.terminator.edges_mut() {
            edge.arguments = variables[edge.to.index()].iter().copied().map(Word::Reg).collect();
        }
        block.terminator.reads_mut().for_each(|word| *word = self.read(*word));
        function[id] = block;
    }

    fn read(&self, word: Word) -> Word {
        word.reg().map_or(word, |variable| self.current[variable.index()])
    }

    fn assign(&mut self, function: &mut Function, reg: &mut Reg) {
        let variable = *reg;
        *reg = function.new_reg(self.variable_files[variable.index()]);
        self.log.push((variable, std::mem::replace(&mut self.current[variable.index()], Word::Reg(*reg))));
        if let Some(name) = &self.names[variable.index()] {
            let words = name.words.iter().map(|&word| self.read(word)).collect();
            function.names.push(Name { text: name.text.clone(), words });
        }
    }

    fn undo(&mut self, mark: usize) {
        for (variable, word) in self.log.drain(mark..).rev() {
            self.current[variable.index()] = word;
        }
    }
}
