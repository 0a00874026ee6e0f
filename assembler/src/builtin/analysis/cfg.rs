//! The control-flow graph: block order, dominators and loops.
//!
//! Blocks are numbered in the order in which they will be laid out. Every block comes after its dominators,
//! only an edge that closes a cycle goes backwards, and a loop's blocks are consecutive. So a pass that walks
//! the blocks in order sees each definition before its uses, and a loop is a range.

use std::ops::Range;

use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::DfsPostOrder;
use smallvec::SmallVec;

use crate::builtin::ir::{BlockId, Function};

/// A natural loop.
#[derive(Clone, Debug)]
pub(crate) struct Loop {
    pub header: BlockId,
    /// The block after its last.
    end: BlockId,
    /// An index into [`Cfg::loops`].
    pub parent: Option<usize>,
    depth: u32,
}

impl Loop {
    pub(crate) fn contains(&self, block: BlockId) -> bool {
        (self.header..self.end).contains(&block)
    }

    pub(crate) fn span(&self) -> Range<usize> {
        self.header.index()..self.end.index()
    }

    pub(crate) fn blocks(&self) -> impl DoubleEndedIterator<Item = BlockId> + use<> {
        (self.header.0..self.end.0).map(BlockId)
    }
}

/// The shape of a function, until a pass changes its edges.
#[derive(Debug)]
pub(crate) struct Cfg {
    /// Each predecessor once, in order.
    predecessors: Vec<SmallVec<[BlockId; 2]>>,
    dominators: Vec<BlockId>,
    /// The block's subtree in a preorder numbering of the dominator tree.
    subtrees: Vec<Range<u32>>,
    /// Inner loops come before the loops around them.
    pub loops: Vec<Loop>,
    innermost: Vec<Option<usize>>,
}

impl Cfg {
    /// Drops unreachable blocks, numbers the rest in layout order, and analyses them.
    pub(crate) fn arrange(function: &mut Function) -> Self {
        renumber(function, &reverse_postorder(function));
        let cfg = Self::analyse(function);
        let order = cfg.with_loops_together();
        if order.is_sorted() {
            return cfg;
        }
        renumber(function, &order);
        Self::analyse(function)
    }

    fn analyse(function: &Function) -> Self {
        let count = function.blocks.len();
        let mut predecessors = vec![SmallVec::<[BlockId; 2]>::new(); count];
        for block in function.block_ids() {
            for successor in function[block].successors() {
                if predecessors[successor.index()].last() != Some(&block) {
                    predecessors[successor.index()].push(block);
                }
            }
        }
        let dominators = find_dominators(&predecessors);
        let subtrees = number_subtrees(&dominators);
        let mut cfg =
            Self { predecessors, dominators, subtrees, loops: Vec::new(), innermost: vec![None; count] };
        cfg.find_loops();
        cfg
    }

    /// Walks backwards from each back edge, inner loops first, stepping over a finished loop at its header.
    fn find_loops(&mut self) {
        let mut outermost: Vec<usize> = Vec::new();
        for header in (0..self.dominators.len() as u32).rev().map(BlockId) {
            let latches = self.predecessors(header).iter().filter(|&&latch| self.dominates(header, latch));
            let mut pending: Vec<_> = latches.copied().collect();
            if pending.is_empty() {
                continue;
            }
            let (id, mut end) = (self.loops.len(), header.0 + 1);
            outermost.push(id);
            self.innermost[header.index()] = Some(id);
            while let Some(mut block) = pending.pop() {
                if let Some(mut inner) = self.innermost[block.index()] {
                    while outermost[inner] != inner {
                        outermost[inner] = outermost[outermost[inner]];
                        inner = outermost[inner];
                    }
                    if inner == id {
                        continue;
                    }
                    (outermost[inner], self.loops[inner].parent) = (id, Some(id));
                    (block, end) = (self.loops[inner].header, end.max(self.loops[inner].end.0));
                } else {
                    self.innermost[block.index()] = Some(id);
                    end = end.max(block.0 + 1);
                }
                pending.extend(self.predecessors(block));
            }
            self.loops.push(Loop { header, end: BlockId(end), parent: None, depth: 1 });
        }
        for id in (0..self.loops.len()).rev() {
            self.loops[id].depth += self.loops[id].parent.map_or(0, |parent| self.loops[parent].depth);
        }
    }

    /// The present order, with all the blocks of each loop moved up to follow its header.
    fn with_loops_together(&self) -> Vec<BlockId> {
        let mut members = vec![Vec::new(); self.loops.len()];
        let mut pending = Vec::new();
        for block in (0..self.dominators.len() as u32).rev().map(BlockId) {
            let owner =
                self.headed_by(block).map_or(self.innermost[block.index()], |id| self.loops[id].parent);
            owner.map_or(&mut pending, |owner| &mut members[owner]).push(block);
        }
        let mut order = Vec::new();
        while let Some(block) = pending.pop() {
            order.push(block);
            if let Some(id) = self.headed_by(block) {
                pending.append(&mut members[id]);
            }
        }
        order
    }

    fn headed_by(&self, block: BlockId) -> Option<usize> {
        self.innermost[block.index()].filter(|&id| self.loops[id].header == block)
    }

    pub(crate) fn predecessors(&self, block: BlockId) -> &[BlockId] {
        &self.predecessors[block.index()]
    }

    /// The immediate dominator. The entry is its own.
    pub(crate) fn dominator(&self, block: BlockId) -> BlockId {
        self.dominators[block.index()]
    }

    pub(crate) fn dominates(&self, above: BlockId, below: BlockId) -> bool {
        self.subtrees[above.index()].contains(&self.subtrees[below.index()].start)
    }

    /// The blocks in a depth-first order of the dominator tree.
    pub(crate) fn preorder(&self) -> Vec<BlockId> {
        let mut order = vec![Function::ENTRY; self.subtrees.len()];
        for (block, subtree) in self.subtrees.iter().enumerate() {
            order[subtree.start as usize] = BlockId(block as u32);
        }
        order
    }

    /// The innermost loop that holds the block.
    pub(crate) fn loop_of(&self, block: BlockId) -> Option<&Loop> {
        self.innermost[block.index()].map(|id| &self.loops[id])
    }

    /// That loop's index in [`Self::loops`].
    pub(crate) fn loop_id(&self, block: BlockId) -> Option<usize> {
        self.innermost[block.index()]
    }

    /// How many loops hold the block.
    pub(crate) fn depth(&self, block: BlockId) -> u32 {
        self.loop_of(block).map_or(0, |inner| inner.depth)
    }

    /// A guess at how often the block runs, for weighing one cost against another.
    pub(crate) fn frequency(&self, block: BlockId) -> f32 {
        8f32.powi(self.depth(block).min(8) as i32)
    }
}

/// Cooper, Harvey and Kennedy's iteration. Taking a block's predecessors from the last keeps it linear where thousands
/// of branches lead to one exit; petgraph's is quadratic there.
fn find_dominators(predecessors: &[SmallVec<[BlockId; 2]>]) -> Vec<BlockId> {
    let mut dominators = vec![Function::ENTRY];
    let mut has_changed = true;
    while std::mem::take(&mut has_changed) {
        for (block, predecessors) in predecessors.iter().enumerate().skip(1) {
            let common = |mut a: BlockId, mut b: BlockId| {
                while a != b {
                    (a, b) = (dominators[a.max(b).index()], a.min(b));
                }
                a
            };
            let seen = predecessors.iter().copied().filter(|from| from.index() < dominators.len());
            let dominator = seen.rev().reduce(common).unwrap_or(Function::ENTRY);
            has_changed |= dominators.get(block) != Some(&dominator);
            dominators.resize(dominators.len().max(block + 1), dominator);
            dominators[block] = dominator;
        }
    }
    dominators
}

fn node(block: BlockId) -> NodeIndex {
    NodeIndex::new(block.index())
}

fn block_of(node: NodeIndex) -> BlockId {
    BlockId(node.index() as u32)
}

fn graph(function: &Function) -> DiGraph<(), ()> {
    let mut graph = DiGraph::with_capacity(function.blocks.len(), 2 * function.blocks.len());
    for _ in &function.blocks {
        graph.add_node(());
    }
    for block in function.block_ids() {
        for successor in function[block].successors() {
            graph.add_edge(node(block), node(successor), ());
        }
    }
    graph
}

/// A branch's first edge is searched first, which leaves its second edge to fall through.
fn reverse_postorder(function: &Function) -> Vec<BlockId> {
    let graph = graph(function);
    let mut search = DfsPostOrder::new(&graph, node(Function::ENTRY));
    let mut order: Vec<_> = std::iter::from_fn(|| search.next(&graph)).map(block_of).collect();
    order.reverse();
    order
}

fn renumber(function: &mut Function, order: &[BlockId]) {
    let mut numbers = vec![Function::ENTRY; function.blocks.len()];
    for (number, block) in order.iter().enumerate() {
        numbers[block.index()] = BlockId(number as u32);
    }
    function.blocks = order.iter().map(|&block| std::mem::take(&mut function[block])).collect();
    for edge in function.blocks.iter_mut().flat_map(|block| block.terminator.edges_mut()) {
        edge.to = numbers[edge.to.index()];
    }
}

/// Needs no search, since every block's dominator has a lower number.
fn number_subtrees(dominators: &[BlockId]) -> Vec<Range<u32>> {
    let mut sizes = vec![1; dominators.len()];
    for block in (1..dominators.len()).rev() {
        sizes[dominators[block].index()] += sizes[block];
    }
    let mut subtrees: Vec<_> = sizes.iter().map(|&size| 0..size).collect();
    let mut next_free = vec![1; dominators.len()];
    for block in 1..dominators.len() {
        let start = next_free[dominators[block].index()];
        next_free[dominators[block].index()] += sizes[block];
        (subtrees[block], next_free[block]) = (start..start + sizes[block], start + 1);
    }
    subtrees
}
