//! Moves values out of a register file that is too small for them.
//!
//! A spilled value is put away after each assignment and fetched before each read. General registers go to the
//! stack, and those of the other files to general registers. A value that is cheap to compute from nothing is
//! computed again instead, and so is a comparison of one register with a literal.

use std::collections::BTreeSet;

use isa::compute::{Comparison, Opcode as Arithmetic, Type};
use isa::{Access, Compute, MatrixOp, Op, Origin, RegisterFile, Space, Width};
use rustc_hash::FxHashMap;
use smallvec::smallvec;

use super::ranges::Ranges;
use super::{Bundle, SUMS, alignment};
use crate::builtin::ir::{Destination, Function, Instruction, Reg, Source, Word};

/// The most registers that are live at once, and the bundles to spill so that no more than `limit` are.
///
/// Wherever too many are live, the least used for its length goes.
pub(super) fn relieve_pressure(bundles: &[Bundle], ranges: &Ranges, limit: usize) -> (usize, Vec<usize>) {
    let mut events = Vec::new();
    for (index, bundle) in bundles.iter().enumerate() {
        for segment in bundle.regs.iter().flat_map(|reg| &ranges.segments[reg.index()]) {
            events.extend([(segment.start, true, index), (segment.end, false, index)]);
        }
    }
    events.sort_unstable();
    let weights: Vec<_> = bundles.iter().map(|bundle| bundle.weight(ranges).to_bits()).collect();
    let mut live_words = vec![Some(0); bundles.len()];
    let (mut candidates, mut spilled) = (BTreeSet::new(), Vec::new());
    let (mut pressure, mut peak) = (0, 0);
    for (_, starts, index) in events {
        let Some(words) = &mut live_words[index] else { continue };
        (*words, pressure) = if starts { (*words + 1, pressure + 1) } else { (*words - 1, pressure - 1) };
        if *words == 0 {
            candidates.remove(&(weights[index], index));
        } else if bundles[index].is_spillable() {
            candidates.insert((weights[index], index));
        }
        peak = peak.max(pressure);
        while pressure > limit
            && let Some((_, victim)) = candidates.pop_first()
        {
            pressure -= live_words[victim].take().unwrap_or_default();
            spilled.push(victim);
        }
    }
    (peak, spilled)
}

/// Where a spilled register's value is kept.
#[derive(Clone)]
enum Home {
    /// Bytes above the stack pointer.
    Stack(u32),
    General(Reg),
    Recomputed(Box<Instruction>),
}

/// Rewrites the function without the spilled bundles, and returns the bundles of the short-lived registers that
/// stand in for them. The frame grows as needed.
pub(super) fn rewrite(function: &mut Function, spilled: &[Bundle], frame_bytes: &mut u32) -> Vec<Bundle> {
    let homes = choose_homes(function, spilled, frame_bytes);
    let mut this = Rewriter { function, homes, stand_ins: Vec::new(), code: Vec::new(), fresh: None };
    for id in this.function.block_ids() {
        for instruction in std::mem::take(&mut this.function[id].instructions) {
            this.instruction(instruction);
        }
        let (mut terminator, origin) =
            (std::mem::take(&mut this.function[id].terminator), this.function[id].origin);
        terminator.reads_mut().for_each(|word| this.fetch(std::slice::from_mut(word), origin));
        this.function[id].terminator = terminator;
        this.function[id].instructions = std::mem::take(&mut this.code);
        this.fresh = None;
    }
    this.stand_ins
}

fn choose_homes(function: &mut Function, spilled: &[Bundle], frame_bytes: &mut u32) -> FxHashMap<Reg, Home> {
    let mut recipes: FxHashMap<Reg, Option<Instruction>> = FxHashMap::default();
    let singles: rustc_hash::FxHashSet<_> =
        spilled.iter().filter(|one| one.regs.len() == 1).map(|one| one.regs[0]).collect();
    let mut assignments = vec![0u32; function.files.len()];
    function.blocks.iter().flat_map(|block| block.writes()).for_each(|reg| assignments[reg.index()] += 1);
    let is_steady =
        |reg: Reg| function.files[reg.index()] == RegisterFile::General && assignments[reg.index()] == 1;
    for instruction in function.instructions() {
        let is_cheap = match instruction.read_regs().collect::<Destination>()[..] {
            [] => true,
            [compared] => instruction.is(Arithmetic::SetPredicate) && is_steady(compared),
            _ => false,
        };
        let is_recipe = is_cheap && instruction.is_pure() && instruction.writes().count() == 1;
        for reg in instruction.writes().filter(|reg| singles.contains(reg)) {
            recipes
                .entry(reg)
                .and_modify(|twice| *twice = None)
                .or_insert_with(|| is_recipe.then(|| instruction.clone()));
        }
    }
    let mut homes = FxHashMap::default();
    for bundle in spilled {
        if let Some(Some(recipe)) = recipes.remove(&bundle.regs[0]) {
            homes.insert(bundle.regs[0], Home::Recomputed(Box::new(recipe)));
        } else if function.files[bundle.regs[0].index()] == RegisterFile::General {
            let first = frame_bytes.next_multiple_of(4 * alignment(bundle.regs.len()) as u32);
            *frame_bytes = first + 4 * bundle.regs.len() as u32;
            homes
                .extend(bundle.regs.iter().zip(0..).map(|(&reg, word)| (reg, Home::Stack(first + 4 * word))));
        } else {
            homes.extend(
                bundle.regs.iter().map(|&reg| (reg, Home::General(function.new_reg(RegisterFile::General)))),
            );
        }
    }
    homes
}

struct Rewriter<'a> {
    function: &'a mut Function,
    homes: FxHashMap<Reg, Home>,
    stand_ins: Vec<Bundle>,
    code: Vec<Instruction>,
    /// The predicate that has just been put away, its stand-in, and the length of `code` after that.
    fresh: Option<(Reg, Reg, usize)>,
}

impl Rewriter<'_> {
    fn instruction(&mut self, mut instruction: Instruction) {
        let origin = instruction.origin;
        if instruction.writes().any(|reg| matches!(self.homes.get(&reg), Some(Home::Recomputed(_)))) {
            return;
        }
        let is_group_product = matches!(instruction.op(), Some(Op::Matrix(MatrixOp::MultiplyInGroup(..))));
        if is_group_product && instruction.writes().next().is_some_and(|reg| self.homes.contains_key(&reg)) {
            return self.group_product(instruction);
        }
        instruction.sources.iter_mut().for_each(|source| self.fetch(&mut source.words, origin));
        if let Some(guard) = &mut instruction.guard {
            self.fetch(std::slice::from_mut(&mut guard.predicate), origin);
        }
        let written = instruction.only_result().filter(|reg| self.homes.contains_key(reg));
        let is_undefined = instruction.as_copy().is_some_and(|(_, from)| from == Word::Undefined);
        let (mut after, mut position) = (Vec::new(), 0);
        for regs in &mut instruction.destinations {
            let previous = instruction.otherwise.get_mut(position..position + regs.len()).unwrap_or_default();
            position += regs.len();
            let Some(spilled) =
                regs.first().is_some_and(|reg| self.homes.contains_key(reg)).then(|| regs.clone())
            else {
                continue;
            };
            if is_undefined {
                return;
            }
            *regs = self.stand_in(&spilled);
            if previous.iter().any(|&word| word != Word::Undefined) {
                let fetches = self.transfers(&spilled, regs, Direction::Fetch, origin);
                self.code.extend(fetches);
                previous.iter_mut().zip(regs.iter()).for_each(|(word, &reg)| *word = reg.into());
            }
            after.extend(self.transfers(&spilled, regs, Direction::PutAway, origin));
        }
        let result = instruction
            .only_result()
            .filter(|reg| self.function.files[reg.index()] == RegisterFile::Predicate);
        self.code.push(instruction);
        self.code.extend(after);
        self.fresh = written.zip(result).map(|(written, result)| (written, result, self.code.len()));
    }

    /// A warp group's product adds to its sums in place, and must end before they are put away. ptxas calls that
    /// serialising it.
    fn group_product(&mut self, mut product: Instruction) {
        let (origin, spilled) = (product.origin, product.destinations[0].clone());
        let is_in_place = product.sources[SUMS] == Source::tuple(spilled.clone());
        product.sources.iter_mut().for_each(|source| self.fetch(&mut source.words, origin));
        let sums = match is_in_place {
            true => product.sources[SUMS].words.iter().filter_map(|word| word.reg()).collect(),
            false => self.stand_in(&spilled),
        };
        let stores = self.transfers(&spilled, &sums, Direction::PutAway, origin);
        product.destinations[0] = sums;
        let [fence, commit] =
            [MatrixOp::Fence, MatrixOp::Commit].map(|op| Instruction::new(Op::from(op), [], [], origin));
        let wait = Instruction::new(Op::from(MatrixOp::Wait), [], [Word::ZERO.into()], origin);
        self.code.extend([fence, product, commit, wait].into_iter().chain(stores));
    }

    /// The words of a tuple are in one bundle, so all are spilled or none is.
    fn fetch(&mut self, words: &mut [Word], origin: Origin) {
        if let Some((_, stand_in, _)) =
            self.fresh.filter(|&(reg, _, end)| words[0] == reg.into() && end == self.code.len())
        {
            words[0] = stand_in.into();
        } else if words[0].reg().is_some_and(|reg| self.homes.contains_key(&reg)) {
            let spilled: Destination = words.iter().filter_map(|word| word.reg()).collect();
            let regs = self.stand_in(&spilled);
            let fetches = self.transfers(&spilled, &regs, Direction::Fetch, origin);
            self.code.extend(fetches);
            words.iter_mut().zip(regs).for_each(|(word, reg)| *word = reg.into());
        }
    }

    fn stand_in(&mut self, spilled: &[Reg]) -> Destination {
        let regs: Destination = spilled.iter().map(|&reg| self.function.new_like(reg)).collect();
        self.stand_ins.push(Bundle { is_spillable: false, ..Bundle::new(regs.clone()) });
        regs
    }

    fn transfers(
        &self,
        mut spilled: &[Reg],
        mut regs: &[Reg],
        direction: Direction,
        origin: Origin,
    ) -> Vec<Instruction> {
        let origin = Origin { is_spill: true, ..origin };
        let mut code = Vec::new();
        while let [reg, ..] = *regs {
            let mut words = 1;
            code.push(match &self.homes[&spilled[0]] {
                &Home::Stack(offset) => {
                    words = 1 << regs.len().min(4).ilog2();
                    on_stack(&regs[..words], offset, direction, origin)
                }
                &Home::General(home) => {
                    in_general(reg, self.function.files[reg.index()], home, direction, origin)
                }
                Home::Recomputed(recipe) => {
                    let mut again = (**recipe).clone();
                    again.writes_mut().for_each(|written| *written = reg);
                    again
                }
            });
            (spilled, regs) = (&spilled[words..], &regs[words..]);
        }
        code
    }
}

#[derive(Clone, Copy)]
enum Direction {
    Fetch,
    PutAway,
}

fn on_stack(regs: &[Reg], offset: u32, direction: Direction, origin: Origin) -> Instruction {
    let width = match regs.len() {
        1 => Width::B32,
        2 => Width::B64,
        _ => Width::B128,
    };
    let access = Access::plain(Space::Local, width);
    let address = [Word::Frame.into(), Word::ZERO.into(), Source::wide(offset.into())];
    match direction {
        Direction::Fetch => Instruction::new(Op::Load(access), [regs.into()], address, origin),
        Direction::PutAway => {
            let sources = address.into_iter().chain([Source::tuple(regs.iter().copied())]);
            Instruction::new(Op::Store(access), [], sources, origin)
        }
    }
}

fn in_general(reg: Reg, file: RegisterFile, home: Reg, direction: Direction, origin: Origin) -> Instruction {
    match (file, direction) {
        (RegisterFile::Convergence, Direction::Fetch) => {
            Instruction::new(Op::ConvergeRestore, [smallvec![reg]], [home.into()], origin)
        }
        (RegisterFile::Convergence, Direction::PutAway) => {
            Instruction::new(Op::ConvergeSave, [smallvec![home]], [reg.into()], origin)
        }
        (_, Direction::Fetch) => {
            let differs = Compute::new(Arithmetic::SetPredicate).ty(Type::U32).comparison(Comparison::Ne);
            Instruction::new(
                differs,
                [smallvec![reg], smallvec![]],
                [home.into(), 0.into(), Word::TRUE.into()],
                origin,
            )
        }
        (_, Direction::PutAway) => Instruction::new(
            Compute::new(Arithmetic::Select),
            [smallvec![home]],
            [1.into(), 0.into(), reg.into()],
            origin,
        ),
    }
}
