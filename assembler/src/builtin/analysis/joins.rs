//! Where the lanes of a warp can meet again after they have parted.
//!
//! A join is a block that post-dominates the branches above it, leaving aside the lanes that end or that break
//! out of the loop. Its region is what lies between the join and its nearest dominator that runs as often.
//! Regions are found from the dominator tree rather than the post-dominator tree, which would put the join of
//! `if (a) { if (b) break; }` outside the loop.

use super::Cfg;
use crate::builtin::ir::{BlockId, Function, Terminator};

/// Regions may hold each block this many times on average. Past that, the remaining ones go without a join,
/// which keeps the search linear and changes no result.
const VISITS_PER_BLOCK: usize = 300;

/// A place to reconverge.
#[derive(Debug)]
pub(crate) struct Join {
    /// The lanes that leave this block together are the ones to wait for.
    pub start: BlockId,
    pub block: BlockId,
    /// The blocks on the paths between the two, without either.
    pub region: Vec<BlockId>,
    /// The edges on which a lane leaves for elsewhere, and neither arrives nor ends at once.
    pub breaks: Vec<(BlockId, usize)>,
    /// Whether a lane may yield on the way, which lets the others go on without it.
    pub may_yield: bool,
}

impl Join {
    /// Whether every live lane that started arrives.
    pub(crate) fn is_complete(&self) -> bool {
        self.breaks.is_empty() && !self.may_yield
    }
}

/// The joins in block order, so that inner ones come first.
pub(crate) fn find_joins(function: &Function, cfg: &Cfg) -> Vec<Join> {
    let polls = |block: BlockId| {
        let instructions = &function[block].instructions;
        instructions.iter().any(|one| one.polls() && (one.is_call() || cfg.depth(block) > 0))
    };
    let mut search = Search {
        function,
        cfg,
        tangled: tangled_blocks(function, cfg),
        polls: function.block_ids().map(polls).collect(),
        visited: vec![Function::ENTRY; function.blocks.len()],
        budget: VISITS_PER_BLOCK * function.blocks.len(),
    };
    function.block_ids().skip(1).filter_map(|block| search.join_at(block)).collect()
}

struct Search<'a> {
    function: &'a Function,
    cfg: &'a Cfg,
    tangled: Vec<bool>,
    polls: Vec<bool>,
    /// The last join whose region was found to hold each block.
    visited: Vec<BlockId>,
    budget: usize,
}

impl Search<'_> {
    fn join_at(&mut self, block: BlockId) -> Option<Join> {
        let is_header = self.cfg.predecessors(block).iter().any(|&from| from >= block);
        if is_header || self.tangled[block.index()] || self.ends_at_once(block) {
            return None;
        }
        let start = self.start_of(block);
        if self.cfg.predecessors(block) == [start] {
            return None;
        }
        let region = self.region(start, block)?;
        let breaks = self.breaks(start, block, &region)?;
        let may_yield = region.iter().any(|inner| self.polls[inner.index()] || self.tangled[inner.index()]);
        Some(Join { start, block, region, breaks, may_yield })
    }

    /// The nearest dominator that is in no cycle that the join is outside of.
    fn start_of(&self, block: BlockId) -> BlockId {
        let mut start = self.cfg.dominator(block);
        loop {
            match self.cfg.loop_of(start) {
                Some(inner) if !inner.contains(block) => start = self.cfg.dominator(inner.header),
                _ if self.tangled[start.index()] => start = self.cfg.dominator(start),
                _ => return start,
            }
        }
    }

    fn region(&mut self, start: BlockId, block: BlockId) -> Option<Vec<BlockId>> {
        let mut region = Vec::new();
        let mut pending = self.cfg.predecessors(block).to_vec();
        while let Some(inner) = pending.pop() {
            self.budget = self.budget.checked_sub(1)?;
            if inner == block {
                return None;
            }
            if inner != start && std::mem::replace(&mut self.visited[inner.index()], block) != block {
                region.push(inner);
                pending.extend(self.cfg.predecessors(inner));
            }
        }
        Some(region)
    }

    /// `None` if a lane may pass the block by and go on in the same loop, so that it is no join.
    fn breaks(&self, start: BlockId, block: BlockId, region: &[BlockId]) -> Option<Vec<(BlockId, usize)>> {
        let mut breaks = Vec::new();
        for &from in region.iter().chain([&start]) {
            for (edge, to) in self.function[from].successors().enumerate() {
                if to == block || self.visited[to.index()] == block || self.ends_at_once(to) {
                    continue;
                }
                let leaves_loop = self.cfg.loop_of(block).is_some_and(|around| !around.contains(to));
                let is_dead_end =
                    self.function[to].terminator == Terminator::Exit && self.cfg.predecessors(to) == [from];
                if !leaves_loop && !is_dead_end {
                    return None;
                }
                breaks.push((from, edge));
            }
        }
        Some(breaks)
    }

    fn ends_at_once(&self, block: BlockId) -> bool {
        self.function[block].only_exits() || self.function[block].terminator == Terminator::Trap
    }
}

/// The blocks that may lie on a cycle with more than one entry.
fn tangled_blocks(function: &Function, cfg: &Cfg) -> Vec<bool> {
    let mut until = 0;
    let tangled = |block: BlockId| {
        for &from in cfg.predecessors(block) {
            if from > block && !cfg.dominates(block, from) {
                until = until.max(from.0 + 1);
            }
        }
        block.0 < until
    };
    function.block_ids().map(tangled).collect()
}
