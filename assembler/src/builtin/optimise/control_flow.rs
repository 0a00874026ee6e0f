//! Tidies the control-flow graph, and gives loops a standard shape.

use crate::builtin::analysis::Cfg;
use crate::builtin::ir::{Block, BlockId, Edge, Function, Instruction, Terminator, Word};

/// Decides branches on constants, jumps over empty blocks, and joins blocks that always run one after the other.
pub(crate) fn tidy(function: &mut Function) {
    function.blocks.iter_mut().for_each(|block| decide(&mut block.terminator));
    Cfg::arrange(function);
    skip_empty_blocks(function);
    let cfg = Cfg::arrange(function);
    merge_blocks(function, &cfg);
}

fn decide(terminator: &mut Terminator) {
    let edge = match terminator {
        Terminator::Branch(_, [taken, other]) if taken == other => Some(&*taken),
        Terminator::Branch(condition, edges) => condition.known().map(|holds| &edges[usize::from(!holds)]),
        Terminator::Table(Word::Immediate(index), edges) => edges.get(*index as usize),
        _ => None,
    };
    if let Some(edge) = edge {
        *terminator = Terminator::Jump(edge.clone());
    }
}

/// Goes from the last block to the first, so that a chain of empty blocks takes one step each.
fn skip_empty_blocks(function: &mut Function) {
    let uses = function.use_counts();
    for id in function.block_ids().rev() {
        let mut terminator = std::mem::take(&mut function[id].terminator);
        for edge in terminator.edges_mut().iter_mut().filter(|edge| edge.to > id) {
            if let Some(onward) = forwarded(&function[edge.to], edge, &uses) {
                function[onward.to].never_unroll |= function[edge.to].never_unroll;
                *edge = onward;
            }
        }
        decide(&mut terminator);
        if let Terminator::Jump(edge) = &terminator
            && edge.to != id
            && function[edge.to].only_exits()
        {
            (terminator, function[id].origin) = (Terminator::Exit, function[edge.to].origin);
        }
        function[id].terminator = terminator;
    }
}

/// Where an edge into a block that only jumps leads, if nothing further on reads that block's parameters.
fn forwarded(block: &Block, edge: &Edge, uses: &[u32]) -> Option<Edge> {
    let Terminator::Jump(onward) = &block.terminator else { return None };
    if !block.instructions.is_empty() || onward.to <= edge.to {
        return None;
    }
    let passed: rustc_hash::FxHashMap<_, _> = block.parameters.iter().zip(&edge.arguments).collect();
    let argument = |word: &Word| word.reg().and_then(|reg| passed.get(&reg).copied().copied());
    let reads: u32 = block.parameters.iter().map(|parameter| uses[parameter.index()]).sum();
    (onward.arguments.iter().filter_map(argument).count() == reads as usize).then(|| Edge {
        to: onward.to,
        arguments: onward.arguments.iter().map(|word| argument(word).unwrap_or(*word)).collect(),
    })
}

fn merge_blocks(function: &mut Function, cfg: &Cfg) {
    for id in function.block_ids() {
        while let Terminator::Jump(edge) = &function[id].terminator
            && cfg.predecessors(edge.to).len() == 1
        {
            let edge = edge.clone();
            let next = std::mem::take(&mut function[edge.to]);
            let block = &mut function[id];
            let copies = next.parameters.iter().zip(edge.arguments);
            block.instructions.extend(copies.map(|(&to, from)| Instruction::copy(to, from, next.origin)));
            block.instructions.extend(next.instructions);
            (block.terminator, block.origin) = (next.terminator, next.origin);
            block.never_unroll |= next.never_unroll;
            block.is_rare &= next.is_rare;
        }
    }
}

/// Gives each loop one way in, from a block that goes nowhere else, and one back edge.
pub(crate) fn shape_loops(function: &mut Function) -> Cfg {
    let cfg = Cfg::arrange(function);
    let blocks = function.blocks.len();
    for shaped in &cfg.loops {
        let (latches, entries): (Vec<_>, Vec<_>) =
            cfg.predecessors(shaped.header).iter().partition(|&&from| shaped.contains(from));
        if !matches!(entries[..], [only] if matches!(function[only].terminator, Terminator::Jump(_))) {
            funnel(function, &entries, shaped.header);
        }
        let back_edges = latches.iter().flat_map(|&latch| function[latch].successors());
        if back_edges.filter(|&to| to == shaped.header).count() > 1 {
            funnel(function, &latches, shaped.header);
        }
    }
    if function.blocks.len() == blocks { cfg } else { Cfg::arrange(function) }
}

/// Gives a block of its own to the edge on which a loop's last block passes values out, so that work for those
/// values need not be done in the loop.
pub(crate) fn split_loop_exits(function: &mut Function) -> Cfg {
    let cfg = Cfg::arrange(function);
    let blocks = function.blocks.len();
    for around in &cfg.loops {
        let Some(last) = around.blocks().next_back() else { continue };
        let edges = function[last].terminator.edges();
        if let Some(exit) =
            edges.iter().position(|edge| !around.contains(edge.to) && !edge.arguments.is_empty())
        {
            function.split_edge(last, exit);
        }
    }
    if function.blocks.len() == blocks { cfg } else { Cfg::arrange(function) }
}

/// Leads the edges from `sources` to `target` through one new block.
pub(crate) fn funnel(function: &mut Function, sources: &[BlockId], target: BlockId) -> BlockId {
    let edges = sources.iter().flat_map(|&from| function[from].successors()).filter(|&to| to == target);
    if let ([from], 1) = (sources, edges.count()) {
        let edge = function[*from].successors().position(|to| to == target).unwrap_or_default();
        return function.split_edge(*from, edge);
    }
    let parameters = function[target].parameters.clone();
    let parameters: Vec<_> = parameters.into_iter().map(|parameter| function.new_like(parameter)).collect();
    let onward = Edge { to: target, arguments: parameters.iter().copied().map(Word::Reg).collect() };
    let origin = sources.last().map(|&from| function[from].origin).unwrap_or_default();
    let middle = function.add_block(Block {
        parameters,
        terminator: Terminator::Jump(onward),
        origin,
        ..Block::default()
    });
    for &from in sources {
        let edges = function[from].terminator.edges_mut().iter_mut();
        edges.filter(|edge| edge.to == target).for_each(|edge| edge.to = middle);
    }
    middle
}
