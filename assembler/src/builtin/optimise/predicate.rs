//! If-conversion: the short arms of a branch become guarded instructions in the block above them.
//!
//! Both arms of a diamond, the one arm of a triangle, or an arm that ends the thread can be converted. A value that
//! the arms disagree on is merged by its last instruction where possible, and otherwise by a selection. The size
//! limits were measured on ptxas 13.0.

use isa::compute::Opcode as Arithmetic;
use isa::{Op, RegisterFile, Space};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::smallvec;

use crate::builtin::analysis::{Cfg, Convergence, find_joins};
use crate::builtin::ir::{BlockId, Condition, Edge, Function, Instruction, Opcode, Reg, Terminator, Word};

/// The longest arm under a branch that may diverge, under one that cannot, and with a global load to start early.
const DIVERGENT_ARM: usize = 8;
const UNIFORM_ARM: usize = 6;
const LOADING_ARM: usize = 20;

/// Returns whether anything was converted.
pub(crate) fn run(function: &mut Function, is_kernel: bool) -> bool {
    let cfg = Cfg::arrange(function);
    let convergence = Convergence::analyse(function, &find_joins(function, &cfg), is_kernel);
    let mut changed = false;
    for head in function.block_ids().rev() {
        let Terminator::Branch(condition, edges) = function[head].terminator.clone() else { continue };
        let limit = if convergence.is_uniform(condition.predicate) { UNIFORM_ARM } else { DIVERGENT_ARM };
        let is_arm = |edge: &Edge| {
            let block = &function[edge.to];
            cfg.predecessors(edge.to) == [head]
                && block.parameters.is_empty()
                && !block.is_rare
                && fits(&block.instructions, limit)
        };
        let sides =
            [(condition, &edges[0]), (!condition, &edges[1])].map(|(condition, edge)| {
                match &function[edge.to].terminator {
                    Terminator::Jump(onward) if is_arm(edge) => {
                        Side { condition, arm: Some(edge.to), onward: onward.clone() }
                    }
                    _ => Side { condition, arm: None, onward: edge.clone() },
                }
            });
        let ends = |side: usize| {
            let (own, other) = (&function[edges[side].to], &function[edges[1 - side].to]);
            is_arm(&edges[side])
                && own.terminator == Terminator::Exit
                && !own.only_exits()
                && !other.only_exits()
        };
        if sides[0].onward.to == sides[1].onward.to && sides[0].onward.to > head {
            merge(function, head, sides);
        } else if let Some(side) = [1, 0].into_iter().find(|&side| ends(side) && cfg.depth(head) == 0) {
            let code = take_guarded(function, edges[side].to, sides[side].condition);
            function[head].instructions.extend(code);
        } else {
            continue;
        }
        changed = true;
    }
    changed
}

struct Side {
    condition: Condition,
    arm: Option<BlockId>,
    onward: Edge,
}

fn fits(code: &[Instruction], limit: usize) -> bool {
    let loads =
        |one: &Instruction| matches!(one.op(), Some(Op::Load(access)) if access.space != Space::Shared);
    let can_be_guarded = |one: &Instruction| match one.op() {
        Some(Op::Load(_) | Op::Store(_) | Op::LoadConstant { .. } | Op::Prefetch) => one.guard.is_none(),
        Some(Op::Async(isa::AsyncOp::Copy { .. })) => one.guard.is_none(),
        _ => one.is_pure(),
    };
    code.len() <= LOADING_ARM
        && (code.len() <= limit || code.iter().any(loads))
        && code.iter().all(can_be_guarded)
}

/// An instruction that has a guard already is pure, so the other lanes may run it too.
fn take_guarded(function: &mut Function, arm: BlockId, condition: Condition) -> Vec<Instruction> {
    let mut code = std::mem::take(&mut function[arm].instructions);
    let guards: FxHashSet<_> = code.iter().filter_map(|one| one.guard?.predicate.reg()).collect();
    for instruction in
        code.iter_mut().filter(|one| one.guard.is_none() && !one.writes().any(|reg| guards.contains(&reg)))
    {
        instruction.guard = Some(condition);
        instruction.otherwise = vec![Word::Undefined; instruction.writes().count()];
    }
    code
}

fn merge(function: &mut Function, head: BlockId, [first, second]: [Side; 2]) {
    // The side whose instructions come last can keep the other's values.
    let (early, late) =
        if first.arm.is_some() && second.arm.is_none() { (second, first) } else { (first, second) };
    let [mut code, mut late_code] = [&early, &late]
        .map(|side| side.arm.map(|arm| take_guarded(function, arm, side.condition)).unwrap_or_default());
    let mut keepers = FxHashMap::<Reg, (usize, usize)>::default();
    for (at, instruction) in late_code.iter().enumerate().filter(|(_, one)| one.guard == Some(late.condition))
    {
        let open = instruction
            .writes()
            .enumerate()
            .filter(|&(position, _)| instruction.otherwise[position] == Word::Undefined);
        keepers.extend(open.map(|(position, reg)| (reg, (at, position))));
    }
    let (origin, mut arguments) = (function[head].origin, Vec::new());
    for (position, (&kept, &taken)) in early.onward.arguments.iter().zip(&late.onward.arguments).enumerate() {
        arguments.push(if kept == taken || taken == Word::Undefined {
            kept
        } else if kept == Word::Undefined {
            taken
        } else if let Some((at, result)) = taken.reg().and_then(|reg| keepers.remove(&reg)) {
            late_code[at].otherwise[result] = kept;
            taken
        } else {
            let merged = function.new_like(function[late.onward.to].parameters[position]);
            late_code.push(selection(function, merged, late.condition, [taken, kept], origin));
            merged.into()
        });
    }
    code.append(&mut late_code);
    function[head].instructions.append(&mut code);
    function[head].terminator = Terminator::Jump(Edge { to: late.onward.to, arguments });
}

fn selection(
    function: &Function,
    merged: Reg,
    condition: Condition,
    [yes, no]: [Word; 2],
    origin: isa::Origin,
) -> Instruction {
    const IF_THEN_ELSE: u32 = 0xca;
    let (opcode, sources): (Opcode, _) = match function.files[merged.index()] {
        RegisterFile::General => (Arithmetic::Select.into(), vec![yes.into(), no.into(), condition.into()]),
        _ => (
            Arithmetic::PredicateLogic.into(),
            vec![condition.into(), yes.into(), no.into(), IF_THEN_ELSE.into()],
        ),
    };
    Instruction::new(opcode, [smallvec![merged]], sources, origin)
}
