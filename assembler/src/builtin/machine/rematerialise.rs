//! Computes a value again where it is read, instead of keeping it, if the registers saved let more warps be resident
//! or avoid a spill.
//!
//! A value qualifies if a few cheap instructions make it from what is live at each of its readers anyway. The
//! cheapest go first, until the function fits. As ptxas 13.0 was seen to, this aims at the lowest count that is worth
//! having and is at least three quarters of the need, and settles for a higher one or for none.

use std::ops::Range;

use isa::{Op, Pipe, RegisterFile, Target};
use rustc_hash::{FxHashMap, FxHashSet};

use super::schedule;
use crate::builtin::analysis::{Cfg, Liveness};
use crate::builtin::budget::Budget;
use crate::builtin::ir::{BlockId, Function, Instruction, Reg, Word};

/// The search is quadratic, so a larger function goes without.
const LARGEST_FUNCTION: usize = 5_000;
/// The most instructions that make one value again.
const LONGEST_RECIPE: usize = 4;
/// Readers within this many instructions of each other share a computation.
const NEARBY: usize = 12;
/// The most work that is added for the sake of occupancy, as a share of the function's.
const MOST_ADDED: f32 = 0.15;

pub(crate) fn run(function: &mut Function, cfg: &Cfg, budget: &mut Budget, target: &Target) {
    let highest = |function: &Function| {
        Liveness::compute(function, cfg).pressures(function).into_iter().max().unwrap_or_default()
    };
    if function.size() > LARGEST_FUNCTION || budget.leaner_pressures(highest(function)).is_empty() {
        return;
    }
    let mut thrifty = function.clone();
    schedule::save_registers(&mut thrifty, cfg, budget, target);
    let (survey, need) = (Survey::new(&thrifty, cfg), highest(&thrifty));
    let work: f32 =
        thrifty.block_ids().map(|id| thrifty[id].instructions.len() as f32 * cfg.frequency(id)).sum();
    let would_spill = need >= budget.limit.into();
    let plans = budget.leaner_pressures(need).into_iter().map(|goal| survey.plan(goal));
    let mut plans = plans.filter(|plan| would_spill || plan.fits && plan.cost <= MOST_ADDED * work);
    let Some(plan) = plans.next().filter(|plan| !plan.repeats.is_empty()) else { return };
    plan.apply(&mut thrifty);
    (*function, *budget) = (thrifty, budget.after_saving_from(need));
}

/// Instructions and terminators are numbered through the whole function.
type Place = usize;

/// What is known of a general register.
#[derive(Clone, Default)]
struct Life<'a> {
    definition: Option<(Place, &'a Instruction)>,
    readers: Vec<(BlockId, Place)>,
    /// The places before which it is live, in order.
    spans: Vec<Range<Place>>,
}

struct Survey<'a> {
    cfg: &'a Cfg,
    files: &'a [RegisterFile],
    lives: Vec<Life<'a>>,
    pressures: Vec<u32>,
}

/// One computation of a value, for the readers in `span`.
struct Repeat {
    reg: Reg,
    span: Range<Place>,
    recipe: Vec<Instruction>,
}

#[derive(Default)]
struct Plan {
    repeats: Vec<Repeat>,
    cost: f32,
    fits: bool,
    /// The values that are no longer kept, and those that a recipe counts on.
    dropped: FxHashSet<Reg>,
    needed: FxHashSet<Reg>,
}

impl<'a> Survey<'a> {
    fn new(function: &'a Function, cfg: &'a Cfg) -> Self {
        let liveness = Liveness::compute(function, cfg);
        let (mut lives, mut start) = (vec![Life::default(); function.files.len()], 0);
        for (id, block) in function.block_ids().zip(&function.blocks) {
            let end = start + block.instructions.len() + 1;
            let mut ends: FxHashMap<_, _> = liveness.live_out(id).iter().map(|&reg| (reg, end)).collect();
            let mut starts = FxHashMap::default();
            for (place, instruction) in (start..).zip(&block.instructions) {
                for reg in instruction.read_regs() {
                    lives[reg.index()].readers.push((id, place));
                    ends.entry(reg).and_modify(|end| *end = (*end).max(place + 1)).or_insert(place + 1);
                }
                for reg in instruction.writes() {
                    lives[reg.index()].definition = Some((place, instruction));
                    starts.insert(reg, place + 1);
                }
            }
            let last_reads = block.terminator.reads().filter_map(Word::reg);
            last_reads.for_each(|reg| lives[reg.index()].readers.push((id, end - 1)));
            for (reg, end) in
                ends.into_iter().filter(|(reg, _)| function.files[reg.index()] == RegisterFile::General)
            {
                lives[reg.index()].spans.push(starts.get(&reg).copied().unwrap_or(start)..end);
            }
            start = end;
        }
        let mut pressures = vec![0; start];
        lives
            .iter()
            .flat_map(|life| life.spans.iter().cloned().flatten())
            .for_each(|place| pressures[place] += 1);
        Self { cfg, files: &function.files, lives, pressures }
    }

    fn plan(&self, goal: u32) -> Plan {
        let (mut plan, mut pressures) = (Plan::default(), self.pressures.clone());
        let regs = (0..self.lives.len() as u32).map(Reg);
        let mut offers: Vec<_> = regs.filter_map(|reg| Some((self.offer(reg, &plan)?.1, reg))).collect();
        let length = |reg: Reg| self.lives[reg.index()].spans.iter().map(Range::len).sum::<usize>() as f32;
        offers.sort_by_cached_key(|&(cost, reg)| (cost / length(reg)).to_bits());
        // A value gets dearer when an operand of it is dropped, and then waits for a second round.
        let rounds = offers.iter().copied().chain(offers.iter().map(|&(_, reg)| (f32::INFINITY, reg)));
        for (most, reg) in rounds {
            let offer =
                self.offer(reg, &plan).filter(|offer| offer.1 <= most && !plan.dropped.contains(&reg));
            let Some((repeats, cost, kept)) = offer else { continue };
            let is_kept = |place: &Place| *place < kept || repeats.iter().any(|one| one.span.contains(place));
            let freed =
                self.lives[reg.index()].spans.iter().cloned().flatten().filter(|place| !is_kept(place));
            if freed.clone().any(|place| pressures[place] > goal) {
                freed.for_each(|place| pressures[place] -= 1);
                plan.dropped.insert(reg);
                plan.needed
                    .extend(repeats.iter().flat_map(|one| &one.recipe).flat_map(Instruction::read_regs));
                plan.repeats.extend(repeats);
                plan.cost += cost;
            }
        }
        Plan { fits: pressures.iter().all(|&pressure| pressure <= goal), ..plan }
    }

    /// What it takes not to keep a value: the computations, their cost, and the end of the readers of the first one.
    fn offer(&self, reg: Reg, plan: &Plan) -> Option<(Vec<Repeat>, f32, Place)> {
        let life = &self.lives[reg.index()];
        let (defined, _) =
            life.definition.filter(|_| !life.spans.is_empty() && !plan.needed.contains(&reg))?;
        let (mut repeats, mut cost, mut kept) = (Vec::new(), 0.0, defined);
        for run in life.readers.chunk_by(|a, b| a.0 == b.0 && b.1 - a.1 <= NEARBY) {
            let (block, span) = (run[0].0, run[0].1..run[run.len() - 1].1 + 1);
            if span.start - defined <= NEARBY && life.spans[0].contains(&span.start) {
                kept = span.end;
                continue;
            }
            let mut recipe = Vec::new();
            self.add_recipe(reg, span.start, plan, &mut recipe, LONGEST_RECIPE)?;
            cost += recipe.len() as f32 * self.cfg.frequency(block);
            repeats.push(Repeat { reg, span, recipe });
        }
        (!repeats.is_empty()).then_some((repeats, cost, kept))
    }

    fn add_recipe(
        &self,
        reg: Reg,
        place: Place,
        plan: &Plan,
        recipe: &mut Vec<Instruction>,
        depth: usize,
    ) -> Option<()> {
        let (_, instruction) = self.lives[reg.index()].definition.filter(|(_, one)| is_cheap(one))?;
        for operand in instruction.read_regs().filter(|reg| !self.files[reg.index()].is_uniform()) {
            let is_live = self.lives[operand.index()].spans.iter().any(|span| span.contains(&place));
            if !is_live || plan.dropped.contains(&operand) {
                self.add_recipe(operand, place, plan, recipe, depth.checked_sub(1)?)?;
            }
        }
        recipe.push(instruction.clone());
        (recipe.len() <= LONGEST_RECIPE).then_some(())
    }
}

fn is_cheap(instruction: &Instruction) -> bool {
    let is_quick =
        matches!(instruction.pipe(), Pipe::Alu | Pipe::IntAdd | Pipe::IntMul | Pipe::IntMulWide | Pipe::Fp32)
            || matches!(instruction.op(), Some(Op::ReadSpecial(_)));
    is_quick && instruction.is_pure() && instruction.guard.is_none()
}

impl Plan {
    fn apply(mut self, function: &mut Function) {
        self.repeats.sort_by_key(|repeat| repeat.span.start);
        let (mut repeats, mut place) = (self.repeats.into_iter().peekable(), 0);
        // For a value that is not kept, its latest computation and the end of that one's readers.
        let mut latest = FxHashMap::<Reg, (Reg, Place)>::default();
        for id in function.block_ids() {
            let mut block = std::mem::take(&mut function[id]);
            for mut step in std::mem::take(&mut block.instructions).into_iter().map(Some).chain([None]) {
                while let Some(Repeat { reg, span, recipe }) = repeats.next_if(|one| one.span.start == place)
                {
                    let mut names = FxHashMap::default();
                    block.instructions.extend(recipe.into_iter().map(|one| function.repeat(one, &mut names)));
                    latest.extend(names[&reg].reg().map(|again| (reg, (again, span.end))));
                }
                let rename = |word: &mut Word| {
                    let again = word.reg().and_then(|reg| latest.get(&reg)).filter(|&&(_, end)| place < end);
                    again.into_iter().for_each(|&(again, _)| *word = again.into());
                };
                match &mut step {
                    Some(instruction) => instruction.reads_mut().for_each(rename),
                    None => block.terminator.reads_mut().for_each(rename),
                }
                block.instructions.extend(step);
                place += 1;
            }
            function[id] = block;
        }
        remove_unread(function);
    }
}

/// Last first, so that a whole chain goes.
fn remove_unread(function: &mut Function) {
    let mut uses = function.use_counts();
    for block in function.blocks.iter_mut().rev() {
        block.instructions.reverse();
        block.instructions.retain(|one| {
            let is_unread = is_cheap(one) && one.writes().all(|reg| uses[reg.index()] == 0);
            one.read_regs().filter(|_| is_unread).for_each(|reg| uses[reg.index()] -= 1);
            !is_unread
        });
        block.instructions.reverse();
    }
}
