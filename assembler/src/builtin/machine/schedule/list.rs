//! Orders one stretch of code, from its last instruction to its first.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};

use isa::{Pipe, RegisterFile};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::Stretch;
use crate::builtin::ir::{Instruction, Reg};

/// How many instructions are weighed for one place.
const CHOICES: usize = 12;

/// A count for each register file.
pub(super) type Pressure = [i32; 5];

pub(super) const GENERAL: usize = RegisterFile::General as usize;

/// The registers that are live at the point that the scheduler has reached.
#[derive(Clone)]
pub(super) struct Live<'a> {
    files: &'a [RegisterFile],
    regs: FxHashSet<Reg>,
    pub pressure: Pressure,
    /// The most general registers so far.
    pub peak: i32,
}

impl<'a> Live<'a> {
    pub(super) fn new(files: &'a [RegisterFile], regs: &[Reg]) -> Self {
        let mut pressure = Pressure::default();
        regs.iter().for_each(|reg| pressure[files[reg.index()] as usize] += 1);
        Self { files, regs: regs.iter().copied().collect(), pressure, peak: pressure[GENERAL] }
    }

    pub(super) fn holds(&self, reg: Reg) -> bool {
        self.regs.contains(&reg)
    }

    pub(super) fn count(&self, regs: impl Iterator<Item = Reg>) -> Pressure {
        let mut count = Pressure::default();
        regs.for_each(|reg| count[self.files[reg.index()] as usize] += 1);
        count
    }

    fn change(&self, instruction: &Instruction) -> Pressure {
        let mut change = Pressure::default();
        let mut born = SmallVec::<[Reg; 8]>::new();
        for reg in instruction.read_regs().filter(|reg| !self.regs.contains(reg)) {
            if !born.contains(&reg) {
                born.push(reg);
                change[self.files[reg.index()] as usize] += 1;
            }
        }
        instruction
            .writes()
            .filter(|reg| self.regs.contains(reg))
            .for_each(|reg| change[self.files[reg.index()] as usize] -= 1);
        change
    }

    pub(super) fn step_over(&mut self, instruction: &Instruction) {
        for reg in instruction.writes().filter(|reg| self.regs.remove(reg)) {
            self.pressure[self.files[reg.index()] as usize] -= 1;
        }
        for reg in instruction.read_regs().filter(|&reg| self.regs.insert(reg)) {
            self.pressure[self.files[reg.index()] as usize] += 1;
        }
        self.peak = self.peak.max(self.pressure[GENERAL]);
    }

    /// By how much an instruction would take the files further past their limits. Negative if it relieves them.
    fn excess(&self, instruction: &Instruction, limits: Pressure) -> i32 {
        let change = self.change(instruction);
        let over = |file: usize, change: i32| (self.pressure[file] + change - limits[file]).max(0);
        (0..change.len())
            .map(|file| (over(file, change[file]) - over(file, 0)) * if file == GENERAL { 1 } else { 3 })
            .sum()
    }
}

/// Returns the new order, last first, and leaves `live` as it is before the code. No instruction is placed while
/// one that was written more than `window` instructions after it is still waiting.
pub(super) fn order(stretch: &Stretch<'_>, live: &mut Live<'_>, limits: Pressure, window: u32) -> Vec<u32> {
    let Stretch { code, dependences, tails, .. } = stretch;
    let mut followers = vec![0u32; code.len()];
    dependences.iter().flatten().for_each(|&(before, _)| followers[before as usize] += 1);
    let mut due: Vec<u64> = tails.iter().copied().map(u64::from).collect();
    let mut queue = Queue { window, ..Queue::default() };
    (0..code.len()).filter(|&at| followers[at] == 0).for_each(|at| queue.add(at as u32, due[at]));
    let mut order = Vec::with_capacity(code.len());
    while let Some(at) =
        queue.choose(|at| (live.excess(&code[at as usize], limits), live.change(&code[at as usize])[GENERAL]))
    {
        live.step_over(&code[at as usize]);
        order.push(at);
        for &(before, latency) in &dependences[at as usize] {
            let index = before as usize;
            due[index] = due[index].max(queue.now + u64::from(latency));
            followers[index] -= 1;
            if followers[index] == 0 {
                queue.add(before, due[index]);
            }
        }
        queue.now += match code[at as usize].pipe() {
            Pipe::Fp32 => 1,
            Pipe::Tensor => super::timing::TENSOR_INTERVAL.into(),
            _ => 2,
        };
    }
    order
}

/// The instructions whose followers have all been placed.
#[derive(Default)]
struct Queue {
    /// Cycles before the end of the code.
    now: u64,
    window: u32,
    all: BTreeSet<u32>,
    /// Those whose latency is covered.
    timely: BTreeSet<u32>,
    /// The others, by when theirs will be. It may still hold some that have been placed.
    waiting: BinaryHeap<(Reverse<u64>, u32)>,
}

impl Queue {
    fn add(&mut self, at: u32, due: u64) {
        self.all.insert(at);
        self.waiting.push((Reverse(due), at));
    }

    /// The latest timely instruction that fits in the registers. If none fits, the one that needs the fewest.
    fn choose(&mut self, cost: impl Fn(u32) -> (i32, i32)) -> Option<u32> {
        let first = self.all.last()?.saturating_sub(self.window);
        while let Some(&(Reverse(due), at)) = self.waiting.peek() {
            if self.all.contains(&at) {
                if due > self.now && self.timely.last().is_some_and(|&last| last >= first) {
                    break;
                }
                self.now = self.now.max(due);
                self.timely.insert(at);
            }
            self.waiting.pop();
        }
        let fitting = self.timely.range(first..).rev().take(CHOICES).find(|&&at| cost(at).0 <= 0);
        let at = *fitting.or_else(|| self.all.iter().rev().take(CHOICES).min_by_key(|&&at| cost(at)))?;
        self.all.remove(&at);
        self.timely.remove(&at);
        Some(at)
    }
}
