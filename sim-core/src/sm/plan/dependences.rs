//! Which dependence counters each instruction raises and waits for.
//!
//! An instruction of variable latency raises a counter until its result has come, and a reader waits for that counter
//! to fall to zero. There are few counters, so a reader may wait for more than it needs. Code from ptxas brings its own
//! assignment, and other code is given one here. Either way a data-flow pass adds whatever wait is missing, so that no
//! instruction touches a register that a load has yet to fill.

use std::collections::BTreeSet;

use isa::{BranchKind, CounterUse, Instruction, Kernel, Op, Value};

use super::{Entries, Unit};
use crate::sm::sub_core::scoreboard::{COUNTERS, Counter, CounterSet};
use crate::support::bits;

#[derive(Clone, Copy, Default)]
pub(in crate::sm) struct Dependences {
    pub waits: CounterSet,
    /// Raised until its results are written.
    pub write: Counter,
    /// Raised until its operands have been read.
    pub read: Counter,
    /// Whether any access that goes through L1 raises one of `waits`.
    pub may_wait_for_l1: bool,
}

pub(super) fn dependences(kernel: &Kernel, entries: Entries, counters: u32) -> Vec<Dependences> {
    let (code, mut all) = (&kernel.code[..], vec![Dependences::default(); kernel.code.len()]);
    let starts = block_starts(code);
    let is_assigned = !kernel.counters.is_empty() && counters == u32::from(CounterUse::COUNTERS);
    if is_assigned {
        for (dependences, given) in all.iter_mut().zip(&kernel.counters) {
            let counter = |number: Option<u8>| number.map_or(Counter::UNWATCHED, Counter::numbered);
            let waits = bits(given.waits.into()).map(|number| Counter::numbered(number as u8)).collect();
            *dependences =
                Dependences { waits, write: counter(given.write), read: counter(given.read), ..*dependences };
        }
    } else {
        assign_results(code, entries, counters, &mut all);
        assign_operands(code, entries, &starts, &mut all);
        if kernel.is_debug {
            let raised: CounterSet = all
                .iter()
                .flat_map(|each| [each.write, each.read])
                .filter(|&counter| counter != Counter::UNWATCHED)
                .collect();
            all.iter_mut().for_each(|each| each.waits = raised);
        }
    }
    // ptxas knows which of the other units answer in order, and their data is at hand in any case.
    let is_tracked = |instruction: &Instruction| match Unit::of(instruction.pipe()) {
        Unit::Global => true,
        unit => unit.is_queued() && !is_assigned,
    };
    for (instruction, dependences) in code.iter().zip(&mut all) {
        if is_tracked(instruction)
            && dependences.write == Counter::UNWATCHED
            && instruction.writes().count() > 0
        {
            dependences.write = Counter::SPARE;
        }
    }
    add_waits(code, entries, &starts, is_tracked, &mut all);
    let through_l1 =
        code.iter().zip(&all).filter(|(instruction, _)| Unit::of(instruction.pipe()) == Unit::Global);
    let long: CounterSet =
        through_l1.flat_map(|(_, dependences)| [dependences.write, dependences.read]).collect();
    all.iter_mut().for_each(|dependences| dependences.may_wait_for_l1 = dependences.waits.meets(long));
    all
}

fn target(instruction: &Instruction) -> Option<usize> {
    match (instruction.op, instruction.sources.first().map(|source| source.value)) {
        (Op::Branch(_) | Op::BranchIfDiverged, Some(Value::Code(target))) => Some(target.index()),
        _ => None,
    }
}

/// Whether each instruction is the target of a direct branch.
fn block_starts(code: &[Instruction]) -> Vec<bool> {
    let mut starts = vec![false; code.len()];
    code.iter().filter_map(target).chain([0]).filter(|&pc| pc < code.len()).for_each(|pc| starts[pc] = true);
    starts
}

/// Linear scan over the spans from each result to its first use. When none is free, a result shares the counter that is
/// needed at about the same time. Loads through L1 never share with the quicker units.
fn assign_results(code: &[Instruction], entries: Entries, counters: u32, all: &mut [Dependences]) {
    let per_class = counters as usize - 1;
    let mut needed_at = vec![0; 2 * per_class];
    for Span { start, end, pc } in spans(code, entries) {
        let first = usize::from(Unit::of(code[pc].pipe()) == Unit::Global);
        // The classes alternate, so that small kernels keep to the first counters.
        let class = (first..needed_at.len()).step_by(2);
        let free = class.clone().find(|&counter| needed_at[counter] <= start);
        let counter = free.or(class.min_by_key(|&counter| needed_at[counter].abs_diff(end))).unwrap_or(first);
        needed_at[counter] = if free.is_some() { end } else { needed_at[counter].min(end) };
        all[pc].write = Counter::numbered(counter as u8);
    }
}

/// Where the result of the instruction at `pc` may be on its way.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Span {
    start: usize,
    pc: usize,
    end: usize,
}

/// In order of their starts. A result that a loop's next turn uses spans the whole loop.
fn spans(code: &[Instruction], entries: Entries) -> Vec<Span> {
    let (mut last_read, mut read_before) = (vec![None; entries.count()], Vec::with_capacity(code.len()));
    for (pc, instruction) in code.iter().enumerate() {
        entries.read_by(instruction).for_each(|entry| last_read[entry] = Some(pc));
        read_before.push(entries.written_by(instruction).filter_map(|entry| last_read[entry]).max());
    }
    let (mut next_use, mut loops, mut spans) = (vec![code.len(); entries.count()], Vec::new(), Vec::new());
    for (pc, instruction) in code.iter().enumerate().rev() {
        while loops.pop_if(|&mut (head, _)| head > pc).is_some() {}
        loops.extend(target(instruction).filter(|&head| head <= pc).map(|head| (head, pc)));
        let first_use = entries.written_by(instruction).map(|entry| next_use[entry]).min();
        if let Some(end) = first_use.filter(|_| Unit::of(instruction.pipe()).is_queued()) {
            let carried = loops.last().filter(|&&(head, tail)| end > tail && read_before[pc] >= Some(head));
            spans.push(carried.map_or(Span { start: pc, end, pc }, |&(start, end)| Span { start, end, pc }));
        }
        entries
            .read_by(instruction)
            .chain(entries.written_by(instruction))
            .for_each(|entry| next_use[entry] = pc);
    }
    spans.sort_unstable();
    spans
}

/// A queued instruction reads its operands late, so one that overwrites them must wait, unless the queued one's result
/// has been used meanwhile. Across a branch that takes long enough.
fn assign_operands(code: &[Instruction], entries: Entries, starts: &[bool], all: &mut [Dependences]) {
    // The queued instructions that last read and wrote each entry, and whether each has read its operands for sure.
    let (mut reader, mut writer) = (vec![None; entries.count()], vec![None; entries.count()]);
    let (mut has_read, mut block_start) = (vec![false; code.len()], 0);
    for (pc, instruction) in code.iter().enumerate() {
        block_start = if starts[pc] || target(instruction).is_some() { pc } else { block_start };
        let queued = Unit::of(instruction.pipe()).is_queued().then_some(pc);
        let reads = || {
            instruction
                .sources
                .iter()
                .filter_map(|source| source.register())
                .flat_map(|from| entries.of(from))
        };
        reads().filter_map(|entry| writer[entry]).for_each(|producer: usize| has_read[producer] = true);
        for entry in entries.written_by(instruction) {
            writer[entry] = queued;
            let earlier =
                reader[entry].take().filter(|&earlier: &usize| earlier >= block_start && !has_read[earlier]);
            // One unit serves its queue in order.
            if let Some(earlier) = earlier.filter(|&earlier| code[earlier].pipe() != instruction.pipe()) {
                (all[earlier].read, has_read[earlier]) = (Counter::SPARE, true);
                all[pc].waits.insert(Counter::SPARE);
            }
        }
        reads()
            .filter(|&entry| queued.is_some() && writer[entry] != queued)
            .for_each(|entry| reader[entry] = queued);
    }
}

/// For each counter, the entries whose results it may stand for.
#[derive(Clone, Default, PartialEq, Eq)]
struct InFlight {
    raised: CounterSet,
    entries: [[u64; Entries::MOST.div_ceil(64)]; COUNTERS],
}

impl InFlight {
    fn raise(&mut self, counter: Counter, entry: usize) {
        self.raised.insert(counter);
        self.entries[counter.index()][entry / 64] |= 1 << (entry % 64);
    }

    fn counters_of(&self, entry: usize) -> impl Iterator<Item = Counter> {
        self.raised
            .iter()
            .filter(move |counter| self.entries[counter.index()][entry / 64] >> (entry % 64) & 1 != 0)
    }

    fn wait(&mut self, counters: CounterSet) {
        for counter in counters.iter() {
            self.raised.remove(counter);
            self.entries[counter.index()].fill(0);
        }
    }

    /// Says whether `other` added anything.
    fn merge(&mut self, other: &Self) -> bool {
        let mut added = 0;
        for counter in other.raised.iter() {
            self.raised.insert(counter);
            for (mine, theirs) in self.entries[counter.index()].iter_mut().zip(other.entries[counter.index()])
            {
                added |= theirs & !*mine;
                *mine |= theirs;
            }
        }
        added != 0
    }
}

/// Calls and indirect branches wait for everything, so that nothing is in flight at their targets.
fn add_waits(
    code: &[Instruction],
    entries: Entries,
    starts: &[bool],
    is_tracked: impl Fn(&Instruction) -> bool,
    all: &mut [Dependences],
) {
    let mut at_starts: Vec<Option<Box<InFlight>>> = vec![None; code.len()];
    let mut changed: BTreeSet<_> = (0..code.len()).filter(|&pc| starts[pc]).collect();
    while let Some(start) = changed.pop_first() {
        let mut state = at_starts[start].as_deref().cloned().unwrap_or_default();
        for (pc, instruction) in code.iter().enumerate().skip(start) {
            let dependences = &mut all[pc];
            state.wait(dependences.waits);
            let touched = entries.read_by(instruction).chain(entries.written_by(instruction));
            let missing = match instruction.op {
                Op::BranchIndirect(_) | Op::Branch(BranchKind::Call | BranchKind::Return) => state.raised,
                _ => touched.flat_map(|entry| state.counters_of(entry)).collect(),
            };
            missing.iter().for_each(|counter| dependences.waits.insert(counter));
            state.wait(missing);
            if is_tracked(instruction) {
                entries.written_by(instruction).for_each(|entry| state.raise(dependences.write, entry));
            }
            let mut flow_to = |next: usize| {
                if next < code.len()
                    && state.raised.any()
                    && at_starts[next].get_or_insert_default().merge(&state)
                {
                    changed.insert(next);
                }
            };
            target(instruction).into_iter().for_each(&mut flow_to);
            let is_unconditional = instruction.reads().next().is_none()
                && instruction
                    .sources
                    .iter()
                    .all(|source| source.modifier.is_empty() && source.value != Value::Immediate(0));
            if matches!(instruction.op, Op::Branch(_) | Op::Exit) && is_unconditional {
                state = InFlight::default();
            } else if starts.get(pc + 1) == Some(&true) {
                flow_to(pc + 1);
            }
            if starts.get(pc + 1) == Some(&true) {
                break;
            }
        }
    }
}
