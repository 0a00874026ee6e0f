//! Checks that a function is in well-formed SSA form. It shares no code with the passes or their analyses.

use isa::{OperandKind, RegisterFile};

use super::ir::{BlockId, Function, Instruction, Opcode, Reg, Word};

pub(super) fn check(function: &Function) -> Result<(), String> {
    let reachable = reachable_avoiding(function, None);
    let blocks = || function.block_ids().filter(|block| reachable[block.index()]);
    let mut definitions = vec![None; function.files.len()];
    for id in blocks() {
        let parameters = function[id].parameters.iter().map(|&reg| (reg, 0));
        let numbered = function[id].instructions.iter().zip(1..);
        for (reg, position) in
            parameters.chain(numbered.flat_map(|(one, at)| one.writes().map(move |reg| (reg, at))))
        {
            if definitions[reg.index()].replace((id, position)).is_some() {
                return Err(format!("register {} is assigned twice", reg.0));
            }
        }
    }
    let mut bypassed = vec![None; function.blocks.len()];
    for id in blocks() {
        let block = &function[id];
        let numbered = block.instructions.iter().zip(1..);
        let reads = numbered.flat_map(|(one, at)| one.read_regs().map(move |reg| (reg, at)));
        for (reg, position) in
            reads.chain(block.terminator.reads().filter_map(Word::reg).map(|reg| (reg, usize::MAX)))
        {
            let is_dominated =
                definitions[reg.index()].is_some_and(|(home, defined_at): (BlockId, usize)| {
                    let bypassed = bypassed[home.index()]
                        .get_or_insert_with(|| reachable_avoiding(function, Some(home)));
                    if home == id { defined_at < position } else { !bypassed[id.index()] }
                });
            if !is_dominated {
                return Err(format!("b{} may read register {} before it is assigned", id.0, reg.0));
            }
        }
        for instruction in &block.instructions {
            check_operands(function, instruction)
                .map_err(|why| format!("`{}` {why}", function.instruction_text(instruction)))?;
        }
        for edge in block.terminator.edges() {
            let parameters = &function[edge.to].parameters;
            let fits = |(&to, &from): (&Reg, &Word)| fits(function, from, kind_of(function, to));
            if edge.to == Function::ENTRY
                || parameters.len() != edge.arguments.len()
                || !parameters.iter().zip(&edge.arguments).all(fits)
            {
                return Err(format!("the edge from b{} does not fit b{}", id.0, edge.to.0));
            }
        }
    }
    Ok(())
}

fn reachable_avoiding(function: &Function, avoided: Option<BlockId>) -> Vec<bool> {
    let mut seen = vec![false; function.blocks.len()];
    let mut pending = vec![Function::ENTRY];
    while let Some(block) = pending.pop() {
        if Some(block) != avoided && !std::mem::replace(&mut seen[block.index()], true) {
            pending.extend(function[block].successors());
        }
    }
    seen
}

fn check_operands(function: &Function, instruction: &Instruction) -> Result<(), &'static str> {
    let kept = if instruction.guard.is_some() { instruction.writes().count() } else { 0 };
    if instruction.otherwise.len() != kept {
        return Err("does not say what each result is where its guard fails");
    }
    if instruction.guard.is_some_and(|guard| !fits(function, guard.predicate, OperandKind::Predicate)) {
        return Err("is not guarded by a predicate");
    }
    let Opcode::Machine(op) = instruction.opcode else { return Ok(()) };
    let shape = op.shape();
    if (shape.destinations.len(), shape.sources.len())
        != (instruction.destinations.len(), instruction.sources.len())
    {
        return Err("has the wrong number of operands");
    }
    let matches = |words: &[Word], kind: OperandKind| {
        let count_fits = match kind {
            OperandKind::Words(count) => words.len() == usize::from(count),
            OperandKind::Address => matches!(words.len(), 1 | 2),
            _ => words.len() == 1,
        };
        count_fits && words.iter().all(|&word| fits(function, word, kind))
    };
    for (regs, &kind) in instruction.destinations.iter().zip(&shape.destinations) {
        if !regs.is_empty() && !matches(&regs.iter().copied().map(Word::Reg).collect::<Vec<_>>(), kind) {
            return Err("has a destination of the wrong kind");
        }
    }
    for (position, (source, &kind)) in instruction.sources.iter().zip(&shape.sources).enumerate() {
        if !matches(&source.words, kind) {
            return Err("has a source of the wrong kind");
        }
        let others = if kind == OperandKind::Predicate { isa::Modifier::NOT } else { isa::Modifier::empty() };
        if !instruction
            .compute()
            .map_or(others, |compute| compute.accepts(position))
            .contains(source.modifier())
        {
            return Err("has a modifier that it does not take");
        }
    }
    Ok(())
}

fn kind_of(function: &Function, reg: Reg) -> OperandKind {
    match function.files[reg.index()] {
        RegisterFile::General | RegisterFile::Uniform => OperandKind::Address,
        RegisterFile::Predicate | RegisterFile::UniformPredicate => OperandKind::Predicate,
        RegisterFile::Convergence => OperandKind::Convergence,
    }
}

fn fits(function: &Function, word: Word, kind: OperandKind) -> bool {
    let kind = if let OperandKind::Words(_) = kind { OperandKind::Address } else { kind };
    match word {
        Word::Reg(reg) => kind_of(function, reg) == kind,
        Word::Immediate(0 | 1) | Word::Undefined => true,
        Word::Immediate(_) | Word::Constant { .. } | Word::Frame => kind == OperandKind::Address,
    }
}
