//! Repeats the body of a counted loop, so that the loads of several iterations can be in flight together.
//!
//! As in ptxas, the loop must be one block whose counter moves by a constant towards a fixed bound. A short
//! known count is unrolled whole, and a long one by a number that divides it. Otherwise a loop of four copies runs
//! while four iterations remain, then two copies if two do, and then the loop as it was.
//! The size limits were measured on ptxas 13.0.

use isa::compute::{Combine, Comparison, Opcode as Arithmetic, Type};
use isa::{Compute, Modifier, Op, RegisterFile, Space};
use rustc_hash::FxHashMap;
use smallvec::smallvec;

use super::control_flow::shape_loops;
use super::rules::{lone_comparison, opposite};
use crate::builtin::analysis::{Convergence, find_joins};
use crate::builtin::ir::{
    Block, BlockId, Condition, Edge, Function, Instruction, Reg, Source, Terminator, Word,
};

const COPIES: i32 = 4;
/// The largest body that is unrolled with an unknown count: with a global load, with another load, and with none.
const LARGEST_BODY: [f32; 3] = [44.0, 36.0, 24.0];
/// A known count is unrolled whole if what its iterations have beyond `FREE_PER_TRIP` comes to at most `WHOLE_EXCESS`,
/// and the result to at most `WHOLE_LOOP`.
const FREE_PER_TRIP: f32 = 20.0;
const WHOLE_EXCESS: f32 = 310.0;
const WHOLE_LOOP: f32 = 1100.0;
/// Otherwise a body of at most `LARGEST_REPEATED` is repeated up to about `REPEATED_LOOP`.
const LARGEST_REPEATED: f32 = 50.0;
const REPEATED_LOOP: f32 = 280.0;
/// A higher count is treated as unknown.
const MOST_TRIPS: usize = 4096;

pub(crate) fn run(function: &mut Function, is_kernel: bool) {
    let cfg = shape_loops(function);
    if cfg.loops.is_empty() {
        return;
    }
    let convergence = Convergence::analyse(function, &find_joins(function, &cfg), is_kernel);
    let uses = function.use_counts();
    for around in cfg.loops.iter().filter(|around| around.span().len() == 1) {
        let (header, preheader) = (around.header, cfg.dominator(around.header));
        let Some(counted) = Counted::recognise(&function[header], header) else { continue };
        let Some(size) = size(&function[header], convergence.is_convergent(header)) else { continue };
        let Terminator::Jump(Edge { arguments: initial, .. }) = function[preheader].terminator.clone() else {
            continue;
        };
        let trips = counted.trips(&initial, MOST_TRIPS);
        match trips.and_then(|trips| copies_for(trips, size)) {
            Some(copies) => {
                let is_whole = Some(copies) == trips;
                Unroller::new(function, header, counted, &uses).exactly(preheader, initial, copies, is_whole);
            }
            None if size <= largest_body(&function[header]) => {
                Unroller::new(function, header, counted, &uses).staged(preheader, initial);
            }
            None => {}
        }
    }
}

/// How many copies of its body a loop with a known count gets, if a good number divides the count.
fn copies_for(trips: usize, size: f32) -> Option<usize> {
    if trips as f32 * (size - FREE_PER_TRIP) <= WHOLE_EXCESS && trips as f32 * size <= WHOLE_LOOP {
        return Some(trips);
    }
    let most = if size <= LARGEST_REPEATED { (REPEATED_LOOP / size) as usize } else { 0 };
    (COPIES as usize..=most).rev().find(|&copies| trips.is_multiple_of(copies))
}

fn largest_body(body: &Block) -> f32 {
    let limit = |one: &Instruction| match one.op() {
        Some(Op::Load(access)) if access.space != Space::Shared => LARGEST_BODY[0],
        Some(Op::Load(_) | Op::LoadConstant { .. }) => LARGEST_BODY[1],
        _ => LARGEST_BODY[2],
    };
    body.instructions.iter().map(limit).fold(0.0, f32::max)
}

/// The size of a body that may be unrolled.
fn size(body: &Block, is_convergent: bool) -> Option<f32> {
    let mut size = 1.0;
    for instruction in &body.instructions {
        size += match instruction.op() {
            _ if instruction.is_call() => return None,
            Some(Op::Atomic(_)) if instruction.polls() || instruction.guard.is_some() => return None,
            Some(Op::Barrier(_) | Op::WarpSync) if !is_convergent => return None,
            Some(Op::WarpSync) => 0.0,
            // Shared loads are often merged.
            Some(Op::Load(access)) if access.space == Space::Shared => 0.6,
            _ => 1.0,
        };
    }
    (!body.never_unroll).then_some(size)
}

/// A loop that goes on while `parameter + lead` compares so with `bound`.
struct Counted {
    parameter: usize,
    step: i32,
    lead: i32,
    comparison: Compute,
    bound: Word,
    /// Which of the branch's edges is the back edge.
    back: usize,
    /// The value of the branch's predicate that takes it.
    stays_if: bool,
}

impl Counted {
    fn recognise(body: &Block, header: BlockId) -> Option<Self> {
        let Terminator::Branch(condition, edges) = &body.terminator else { return None };
        let back =
            edges.iter().position(|edge| edge.to == header).filter(|back| edges[1 - back].to != header)?;
        let definition = |word: Word| {
            body.instructions
                .iter()
                .find(|one| one.guard.is_none() && one.writes().any(|reg| word == reg.into()))
        };
        let test = definition(condition.predicate).filter(|test| test.is(Arithmetic::SetPredicate))?;
        let stays_if = condition.negated == (back == 1);
        let comparison =
            lone_comparison(test).and_then(|test| if stays_if { Some(test) } else { opposite(test) })?;
        let counter = |word: Word| {
            let sum = definition(word).and_then(|sum| sum.operands_of(Arithmetic::Add));
            let (base, lead) =
                sum.map_or(Some((word, 0)), |[a, b]| Some((a.plain()?, b.plain()?.immediate()? as i32)))?;
            Some((body.parameters.iter().position(|&parameter| base == parameter.into())?, lead))
        };
        let (a, b) = (test.sources[0].plain()?, test.sources[1].plain()?);
        let swapped = comparison.comparison(comparison.mode.comparison.swapped());
        [(a, b, comparison), (b, a, swapped)].into_iter().find_map(|(tested, bound, comparison)| {
            let (parameter, lead) = counter(tested)?;
            let (_, step) =
                counter(edges[back].arguments[parameter]).filter(|&(next, _)| next == parameter)?;
            let approaches = match comparison.mode.comparison {
                Comparison::Lt | Comparison::Le => step > 0,
                Comparison::Gt | Comparison::Ge => step < 0,
                other => other == Comparison::Ne && step != 0,
            };
            let is_fixed = body.writes().all(|reg| bound != reg.into());
            let is_small = step.checked_mul(2 * COPIES).is_some();
            (approaches && is_fixed && is_small).then_some(Self {
                parameter,
                step,
                lead,
                comparison,
                bound,
                back,
                stays_if,
            })
        })
    }

    /// How often the body runs, if that is known and no more than `most`.
    fn trips(&self, initial: &[Word], most: usize) -> Option<usize> {
        let (first, bound) =
            (initial[self.parameter].immediate()?.wrapping_add_signed(self.lead), self.bound.immediate()?);
        let goes_on = |tested: u32| {
            let sources = [tested, bound, 1].map(|bits| (bits.into(), Modifier::empty()));
            self.comparison.evaluate(&sources).is_none_or(|results| results[0] != 0)
        };
        (1..=most)
            .find(|&trips| !goes_on(first.wrapping_add_signed(self.step.wrapping_mul(trips as i32 - 1))))
    }

    /// A comparison that orders the counter and the bound, and implies the loop's own.
    fn ordering(&self) -> Compute {
        match self.comparison.mode.comparison {
            Comparison::Ne => self.strict().ty(Type::S32),
            _ => self.comparison,
        }
    }

    fn strict(&self) -> Compute {
        self.comparison.comparison(if self.step > 0 { Comparison::Lt } else { Comparison::Gt })
    }
}

struct Unroller<'a> {
    function: &'a mut Function,
    counted: Counted,
    body: Block,
    /// The loop's old block becomes its exit, and takes the values that are read later as parameters under their
    /// old names. So nothing after the loop changes.
    exit: BlockId,
    /// The values that are read later and are no part of the next iteration's state.
    carried: Vec<Reg>,
}

/// What the last copy of the body has made of the body's registers.
type Renaming = FxHashMap<Reg, Word>;

fn renamed(renaming: &Renaming, word: Word) -> Word {
    word.reg().and_then(|reg| renaming.get(&reg).copied()).unwrap_or(word)
}

impl<'a> Unroller<'a> {
    fn new(function: &'a mut Function, header: BlockId, counted: Counted, uses: &[u32]) -> Self {
        let body = std::mem::take(&mut function[header]);
        let (back, onward) =
            (&body.terminator.edges()[counted.back], &body.terminator.edges()[1 - counted.back]);
        let mut inside = FxHashMap::<Word, u32>::default();
        let reads = body.instructions.iter().flat_map(Instruction::reads);
        let reads = reads.chain(back.arguments.iter().chain(body.terminator.operands()).copied());
        reads.for_each(|word| *inside.entry(word).or_default() += 1);
        let escapes =
            |reg: &Reg| uses[reg.index()] > inside.get(&Word::Reg(*reg)).copied().unwrap_or_default();
        let carried =
            body.writes().filter(escapes).filter(|&reg| !back.arguments.contains(&reg.into())).collect();
        let (parameters, terminator) =
            (body.writes().filter(escapes).collect(), Terminator::Jump(onward.clone()));
        function[header] = Block { parameters, terminator, origin: body.origin, ..Block::default() };
        Self { function, counted, body, exit: header, carried }
    }

    /// For a count that is a multiple of `copies`.
    fn exactly(&mut self, preheader: BlockId, initial: Vec<Word>, copies: usize, is_whole: bool) {
        let block = self.stage();
        self.function[preheader].terminator = Terminator::Jump(Edge { to: block, arguments: initial });
        let renaming = self.repeat(block, copies);
        if is_whole {
            self.function[block].terminator =
                Terminator::Jump(Edge { to: self.exit, arguments: self.leave(&renaming) });
        } else {
            self.close(block, &renaming);
        }
    }

    /// Ends a block with the loop's own test.
    fn close(&mut self, block: BlockId, renaming: &Renaming) {
        let stays = self.stays(renamed(renaming, self.body.terminator.operands()[0]));
        self.branch(block, stays, [(block, self.next(renaming)), (self.exit, self.leave(renaming))]);
    }

    /// Lanes meet after each stage, so that a warp runs each at most once.
    fn staged(&mut self, preheader: BlockId, initial: Vec<Word>) {
        let [four, two, one] = [(); 3].map(|()| self.stage());
        let [after_four, after_two] = [(); 2].map(|()| self.meeting());
        // If `bound - 3 steps` does not wrap, a counter short of it stays short of the bound for three more steps.
        let [far, near] =
            [COPIES - 1, 1].map(|steps| self.add(preheader, self.counted.bound, -steps * self.counted.step));
        let strict = self.counted.strict().ty(self.counted.ordering().mode.ty);
        let is_safe = self.compare(preheader, strict, [far, self.counted.bound, Word::TRUE]);

        let is_short = self.is_short(preheader, &initial, far, is_safe);
        let unset = std::iter::repeat_n(Word::Undefined, self.carried.len());
        let skip = initial
            .iter()
            .copied()
            .chain(unset)
            .chain([Word::Immediate(self.counted.stays_if.into())])
            .collect();
        self.branch(preheader, !is_short, [(after_four, skip), (four, initial)]);

        let renaming = self.repeat(four, COPIES as usize);
        let (next, done) = (self.next(&renaming), self.function.add_block(Block::default()));
        let is_short = self.is_short(four, &next, far, Word::TRUE);
        self.branch(four, is_short, [(four, next), (done, Vec::new())]);
        self.jump_to_meeting(done, &renaming, after_four);

        let (met, state) = self.received(after_four);
        let is_short = self.is_short(after_four, &state, near, is_safe);
        self.branch(after_four, !is_short, [(after_two, met), (two, state)]);
        let renaming = self.repeat(two, 2);
        self.jump_to_meeting(two, &renaming, after_two);

        let (met, state) = self.received(after_two);
        let passed = self.body.terminator.edges()[self.counted.back].arguments.iter().map(|word| word.reg());
        let names = passed.chain(self.carried.iter().copied().map(Some)).zip(met.iter().copied());
        let results = self.leave(&names.filter_map(|(reg, word)| Some((reg?, word))).collect());
        self.branch(after_two, !self.stays(met[met.len() - 1]), [(self.exit, results), (one, state)]);
        let renaming = self.repeat(one, 1);
        self.close(one, &renaming);
    }

    /// A new block that takes the loop's state, what it carries, and the predicate of its test.
    fn meeting(&mut self) -> BlockId {
        let block = self.stage();
        let mut more: Vec<_> = self.carried.iter().map(|&reg| self.function.new_like(reg)).collect();
        more.push(self.function.new_reg(RegisterFile::Predicate));
        self.function[block].parameters.extend(more);
        block
    }

    fn jump_to_meeting(&mut self, block: BlockId, renaming: &Renaming, to: BlockId) {
        let more = self.carried.iter().map(|&reg| reg.into()).chain([self.body.terminator.operands()[0]]);
        let arguments =
            self.next(renaming).into_iter().chain(more.map(|word| renamed(renaming, word))).collect();
        self.function[block].terminator = Terminator::Jump(Edge { to, arguments });
        self.function[block].origin = self.body.origin;
    }

    /// A meeting's parameters, and those of them that are the loop's state.
    fn received(&self, meeting: BlockId) -> (Vec<Word>, Vec<Word>) {
        let all: Vec<_> = self.function[meeting].parameters.iter().copied().map(Word::Reg).collect();
        let state = all[..self.body.parameters.len()].to_vec();
        (all, state)
    }

    /// A new block with parameters like the loop's.
    fn stage(&mut self) -> BlockId {
        let parameters =
            self.body.parameters.iter().map(|&parameter| self.function.new_like(parameter)).collect();
        self.function.add_block(Block {
            parameters,
            origin: self.body.origin,
            never_unroll: true,
            ..Block::default()
        })
    }

    fn repeat(&mut self, block: BlockId, copies: usize) -> Renaming {
        let mut state: Vec<_> = self.function[block].parameters.iter().copied().map(Word::Reg).collect();
        let mut renaming = Renaming::default();
        for _ in 0..copies {
            renaming.extend(self.body.parameters.iter().copied().zip(state));
            for instruction in &self.body.instructions {
                let copy = self.function.repeat(instruction.clone(), &mut renaming);
                self.function[block].instructions.push(copy);
            }
            state = self.next(&renaming);
        }
        renaming
    }

    /// The parameters of the next iteration.
    fn next(&self, renaming: &Renaming) -> Vec<Word> {
        self.body.terminator.edges()[self.counted.back]
            .arguments
            .iter()
            .map(|&word| renamed(renaming, word))
            .collect()
    }

    /// The arguments for the exit.
    fn leave(&self, renaming: &Renaming) -> Vec<Word> {
        self.function[self.exit].parameters.iter().map(|&reg| renamed(renaming, reg.into())).collect()
    }

    fn stays(&self, predicate: Word) -> Condition {
        Condition::new(predicate, !self.counted.stays_if)
    }

    fn branch(&mut self, block: BlockId, condition: Condition, edges: [(BlockId, Vec<Word>); 2]) {
        self.function[block].terminator =
            Terminator::Branch(condition, edges.map(|(to, arguments)| Edge { to, arguments }));
    }

    /// Whether the iteration before `state` was short of `limit`.
    fn is_short(&mut self, block: BlockId, state: &[Word], limit: Word, is_safe: Word) -> Condition {
        let tested =
            self.add(block, state[self.counted.parameter], self.counted.lead.wrapping_sub(self.counted.step));
        Condition::new(self.compare(block, self.counted.ordering(), [tested, limit, is_safe]), false)
    }

    fn add(&mut self, block: BlockId, word: Word, constant: i32) -> Word {
        let sum = self.function.new_reg(RegisterFile::General);
        let sources = [word.into(), Source::from(constant as u32)];
        self.function[block].instructions.push(Instruction::new(
            Arithmetic::Add,
            [smallvec![sum]],
            sources,
            self.body.origin,
        ));
        sum.into()
    }

    fn compare(&mut self, block: BlockId, compute: Compute, sources: [Word; 3]) -> Word {
        let outcome = self.function.new_reg(RegisterFile::Predicate);
        let (compute, results) = (compute.combine(Combine::And), [smallvec![outcome], smallvec![]]);
        self.function[block].instructions.push(Instruction::new(
            compute,
            results,
            sources.map(Source::from),
            self.body.origin,
        ));
        outcome.into()
    }
}
