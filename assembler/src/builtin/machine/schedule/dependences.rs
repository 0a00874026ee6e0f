//! Which instructions of a stretch of code must come before which.

use isa::{Access, Atomic, CacheHint, Op, Space, Target};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::timing::latency;
use crate::builtin::ir::{Instruction, Reg, Source, Word};

/// How many earlier accesses one access is told apart from. It is taken to conflict with those before them.
const LOOKBACK: usize = 48;

/// For each instruction, those that it must follow, and by how many cycles.
pub(super) type Dependences = Vec<SmallVec<[(u32, u32); 4]>>;

/// `successions` gives, for a register, the one whose place it will take. It is best computed after the last read
/// of that one, so that no copy is needed.
pub(super) fn find(code: &[Instruction], successions: &FxHashMap<Reg, Reg>, target: &Target) -> Dependences {
    let mut dependences: Dependences = Vec::with_capacity(code.len());
    let mut definitions = FxHashMap::<Reg, u32>::default();
    let mut readers = FxHashMap::<Reg, SmallVec<[u32; 4]>>::default();
    let mut memory = Memory { code, spaces: Default::default() };
    for (instruction, at) in code.iter().zip(0..) {
        let producers = instruction.read_regs().filter_map(|reg| Some((reg, *definitions.get(&reg)?)));
        let mut before: SmallVec<_> = producers
            .map(|(reg, from)| (from, latency(&code[from as usize], reg, instruction.guard, target)))
            .collect();
        let succeeded = instruction.writes().filter_map(|reg| successions.get(&reg).copied());
        for replaced in succeeded.chain(instruction.otherwise.iter().copied().filter_map(Word::reg)) {
            before.extend(readers.remove(&replaced).into_iter().flatten().map(|reader| (reader, 0)));
        }
        memory.order(at, &mut |earlier| before.push((earlier, 0)));
        instruction.read_regs().for_each(|reg| readers.entry(reg).or_default().push(at));
        definitions.extend(instruction.writes().map(|reg| (reg, at)));
        dependences.push(before);
    }
    dependences
}

struct Memory<'a> {
    code: &'a [Instruction],
    /// Global, shared and local.
    spaces: [History; 3],
}

#[derive(Default)]
struct History {
    /// These keep their order, so following one is following all before it.
    writes: Vec<u32>,
    /// Those that no write follows yet.
    reads: Vec<u32>,
}

impl Memory<'_> {
    fn order(&mut self, at: u32, follow: &mut impl FnMut(u32)) {
        let instruction = &self.code[at as usize];
        let (space, writes) = match instruction.op() {
            Some(Op::Load(access)) => (access.space, access.strong.is_some()),
            Some(Op::Store(Access { space, .. }) | Op::Atomic(Atomic { space, .. })) => (space, true),
            Some(Op::Matrix(op)) if op.access().is_some() => (Space::Shared, instruction.has_effect()),
            Some(Op::ConvergeSetup) => return,
            Some(Op::BarrierResult) => (Space::Generic, true),
            _ if instruction.has_effect() => (Space::Generic, true),
            _ => return,
        };
        let conflicts = |other: u32| conflict(instruction, &self.code[other as usize]);
        let histories = self.spaces.iter_mut().zip([Space::Global, Space::Shared, Space::Local]);
        for (history, _) in histories.filter(|&(_, own)| space == own || space == Space::Generic) {
            if writes {
                history.writes.last().copied().into_iter().for_each(&mut *follow);
                let is_crowded = history.reads.len() > LOOKBACK;
                history.reads.extract_if(.., |read| is_crowded || conflicts(*read)).for_each(&mut *follow);
                history.writes.push(at);
            } else {
                let mut earlier = history.writes.iter().copied().rev().enumerate();
                earlier
                    .find(|&(age, write)| age == LOOKBACK || conflicts(write))
                    .into_iter()
                    .for_each(|(_, write)| follow(write));
                history.reads.push(at);
            }
        }
    }
}

/// The base and the bytes of a weak access.
fn extent(instruction: &Instruction) -> Option<(&[Source], std::ops::Range<i64>, Access)> {
    let (Op::Load(access) | Op::Store(access)) = instruction.op()? else { return None };
    let offset = instruction.sources[2].bits()? as i64;
    let bytes = offset..offset.checked_add(access.width.bytes().into())?;
    access.strong.is_none().then_some((&instruction.sources[..2], bytes, access))
}

fn conflict(first: &Instruction, second: &Instruction) -> bool {
    let (Some((base, bytes, access)), Some((other_base, other_bytes, other))) =
        (extent(first), extent(second))
    else {
        return true;
    };
    let are_apart = base == other_base && (bytes.end <= other_bytes.start || other_bytes.end <= bytes.start);
    !are_apart && access.hint != CacheHint::ReadOnly && other.hint != CacheHint::ReadOnly
}
