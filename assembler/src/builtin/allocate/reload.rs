//! Spends the registers that spilling has left free on making the spills cheap.
//!
//! A value that was in a register shortly before stays there instead of being fetched again, the shortest gaps
//! first. A fetch that remains moves up its block, to be done by the time it is needed. A value that is then never
//! fetched is not put away either.

use isa::{Op, Space};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Bundle;
use super::ranges::{POINTS_PER_INSTRUCTION, Ranges};
use crate::builtin::ir::{Destination, Function, Instruction, Reg};

/// The longest gap, in instructions, over which a value stays in its register.
const LONGEST_GAP: usize = 256;
/// How many instructions a fetch rises.
const RISE: usize = 32;
/// The registers that are kept for fetches to rise into, unless a gap is no longer than the rise.
pub(super) const HEADROOM: usize = 5;

/// A fetch from the stack, or a store to it, that spilling added.
pub(super) struct Transfer {
    pub is_fetch: bool,
    /// The place in the frame, in words.
    pub words: std::ops::Range<i64>,
    pub regs: Destination,
}

impl Transfer {
    pub(super) fn of(instruction: &Instruction) -> Option<Self> {
        let (is_fetch, regs): (_, Destination) =
            match instruction.op().filter(|_| instruction.origin.is_spill)? {
                Op::Load(access) if access.space == Space::Local => (true, instruction.writes().collect()),
                Op::Store(_) => (false, instruction.read_regs().collect()),
                _ => return None,
            };
        let first = instruction.address()?.1 / 4;
        Some(Self { is_fetch, words: first..first + regs.len() as i64, regs })
    }
}

/// `ranges` are those of the general registers, of which no more than `limit` may be live at once.
pub(super) fn run(function: &mut Function, bundles: &mut Vec<Bundle>, ranges: &Ranges, limit: usize) {
    let mut pressures = pressures(function, ranges);
    let stand_ins = bundles.iter().filter(|bundle| !bundle.is_spillable).map(|bundle| bundle.regs.clone());
    let stand_ins: FxHashSet<_> = stand_ins.collect();
    let (mut gone, mut stretched, mut start) = (FxHashSet::default(), FxHashSet::default(), 0);
    for block in &mut function.blocks {
        let length = block.instructions.len();
        let mut this = Reloader {
            code: &mut block.instructions,
            pressures: &mut pressures[start..start + length],
            stand_ins: &stand_ins,
            stretched: &mut stretched,
            limit,
        };
        let renamed = this.keep_values(|reg| {
            let last = ranges.segments[reg.index()].last().map_or(0, |segment| segment.end - 1);
            ((last / POINTS_PER_INSTRUCTION) as usize).saturating_sub(start)
        });
        this.raise_fetches(&renamed);
        block.rename(|reg| renamed.get(&reg).copied().unwrap_or(reg));
        gone.extend(renamed.into_keys());
        start += length + 1;
    }
    let transfers = function.instructions().filter_map(Transfer::of);
    let fetched: FxHashSet<_> = transfers.filter(|one| one.is_fetch).flat_map(|fetch| fetch.words).collect();
    for block in &mut function.blocks {
        block.instructions.retain(|one| {
            Transfer::of(one).is_none_or(|mut transfer| transfer.words.any(|word| fetched.contains(&word)))
        });
    }
    bundles.retain(|bundle| !gone.contains(&bundle.regs[0]));
    bundles.iter_mut().for_each(|bundle| bundle.is_spillable |= stretched.contains(&bundle.regs[0]));
}

/// For each instruction and terminator, the registers that are live just after it.
fn pressures(function: &Function, ranges: &Ranges) -> Vec<usize> {
    let mut changes = vec![0isize; function.size() + 1];
    for segment in ranges.segments.iter().flatten() {
        changes[(segment.start / POINTS_PER_INSTRUCTION) as usize] += 1;
        changes[((segment.end + 1) / POINTS_PER_INSTRUCTION) as usize] -= 1;
    }
    let running = |live: &mut isize, change| {
        *live += change;
        Some(*live as usize)
    };
    changes.into_iter().scan(0, running).collect()
}

struct Reloader<'a> {
    code: &'a mut Vec<Instruction>,
    pressures: &'a mut [usize],
    stand_ins: &'a FxHashSet<Destination>,
    /// The stand-ins that now live long enough to be worth spilling again.
    stretched: &'a mut FxHashSet<Reg>,
    limit: usize,
}

impl Reloader<'_> {
    /// Each fetch with the last transfer of the same value before it.
    fn repeats(&self) -> Vec<(usize, Destination, Destination)> {
        let (mut holders, mut repeats) = (FxHashMap::<i64, Destination>::default(), Vec::new());
        for (at, instruction) in self.code.iter().enumerate() {
            if instruction.is_call() {
                holders.clear();
            }
            let Some(Transfer { is_fetch, words, regs }) = Transfer::of(instruction) else { continue };
            let previous: Vec<_> = words.filter_map(|word| holders.insert(word, regs.clone())).collect();
            if let Some(holder) = previous.first()
                && is_fetch
                && [holder.len(), previous.len()] == [regs.len(); 2]
                && previous.iter().all(|other| other == holder)
                && [holder, &regs].iter().all(|regs| self.stand_ins.contains(*regs))
            {
                repeats.push((at, holder.clone(), regs));
            }
        }
        repeats
    }

    /// Returns the registers that take the place of those of the fetches that are no longer needed.
    fn keep_values(&mut self, last_read: impl Fn(Reg) -> usize) -> FxHashMap<Reg, Reg> {
        let repeats = self.repeats();
        let gap = |index: usize| {
            let (fetch, holder, _) = &repeats[index];
            last_read(holder[0]).min(*fetch)..*fetch
        };
        let mut order: Vec<_> = (0..repeats.len()).filter(|&index| gap(index).len() <= LONGEST_GAP).collect();
        order.sort_by_key(|&index| gap(index).len());
        order.retain(|&index| {
            let (words, pressures) = (repeats[index].1.len(), &mut self.pressures[gap(index)]);
            let limit = self.limit.saturating_sub(if pressures.len() > RISE { HEADROOM } else { 0 });
            let fits = pressures.iter().all(|&pressure| pressure + words <= limit);
            pressures.iter_mut().filter(|_| fits).for_each(|pressure| *pressure += words);
            fits
        });
        order.sort_unstable();
        let mut renamed = FxHashMap::default();
        for (_, holder, regs) in order.into_iter().map(|index| &repeats[index]) {
            for (&reg, holder) in regs.iter().zip(holder) {
                let holder = *renamed.get(holder).unwrap_or(holder);
                renamed.insert(reg, holder);
                self.stretched.insert(holder);
            }
        }
        renamed
    }

    /// Also drops the fetches into registers that have been renamed.
    fn raise_fetches(&mut self, renamed: &FxHashMap<Reg, Reg>) {
        let mut placed: Vec<(Instruction, usize)> = Vec::with_capacity(self.code.len());
        for (instruction, &pressure) in self.code.drain(..).zip(&*self.pressures) {
            let Some(fetch) = Transfer::of(&instruction).filter(|transfer| transfer.is_fetch) else {
                placed.push((instruction, pressure));
                continue;
            };
            if renamed.contains_key(&fetch.regs[0]) {
                continue;
            }
            let can_pass = |pair: &&[(Instruction, usize)]| {
                let [(_, before), (passed, after)] = pair else { return false };
                let clashes = Transfer::of(passed).is_some_and(|other| {
                    other.words.start < fetch.words.end && fetch.words.start < other.words.end
                });
                !clashes
                    && passed.pipe() != isa::Pipe::Control
                    && before.max(after) + fetch.regs.len() <= self.limit
            };
            let rise = placed.windows(2).rev().take(RISE).take_while(can_pass).count();
            let at = placed.len() - rise;
            placed[at..].iter_mut().for_each(|(_, pressure)| *pressure += fetch.regs.len());
            self.stretched.extend(fetch.regs.first().filter(|_| rise > 0));
            let pressure = if rise > 0 { placed[at - 1].1 + fetch.regs.len() } else { pressure };
            placed.insert(at, (instruction, pressure));
        }
        self.code.extend(placed.into_iter().map(|(instruction, _)| instruction));
    }
}
