//! Merges accesses to adjacent words of shared, local or constant memory, where their alignment can be proved.
//!
//! Loads that no effect separates move up to the first of them. Stores that nothing else in memory separates,
//! and that share a base, move down to the last.

use std::collections::BTreeMap;

use isa::{Access, Op, Space, Width};
use rustc_hash::FxHashMap;

use crate::builtin::analysis::known_bits::{all_zeros, zeros_of};
use crate::builtin::ir::{Condition, Function, Instruction, Source, Word};

/// Accesses further apart than this are not merged, since the values would hold registers for too long.
const REACH: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Stream {
    op: Op,
    base: Word,
    guard: Option<Condition>,
}

pub(crate) fn run(function: &mut Function) {
    if !function.instructions().any(|instruction| stream_of(instruction).is_some()) {
        return;
    }
    let zeros = all_zeros(function);
    for block in &mut function.blocks {
        let groups = find_groups(&block.instructions);
        let mut code: Vec<_> = block.instructions.drain(..).map(Some).collect();
        for (stream, mut offsets) in groups {
            let alignment = 1i64 << zeros_of(stream.base, |reg| zeros[reg]).trailing_ones().min(4);
            for width in
                [Width::B128, Width::B64].into_iter().filter(|width| i64::from(width.bytes()) <= alignment)
            {
                merge_runs(&mut code, stream, &mut offsets, width);
            }
        }
        block.instructions = code.into_iter().flatten().collect();
    }
}

/// The same access with a greater width, if it can have that, and the bytes that it has now.
fn widened(op: Op, width: Width) -> Option<(Op, u32)> {
    let may_merge =
        |access: Access| access.strong.is_none() && matches!(access.space, Space::Shared | Space::Local);
    let (wider, own) = match op {
        Op::Load(access) if may_merge(access) => (Op::Load(Access { width, ..access }), access.width),
        Op::Store(access) if may_merge(access) => (Op::Store(Access { width, ..access }), access.width),
        Op::LoadConstant { bank, width: own } if width == Width::B64 => {
            (Op::LoadConstant { bank, width }, own)
        }
        _ => return None,
    };
    (4..width.bytes()).contains(&own.bytes()).then_some((wider, own.bytes()))
}

fn stream_of(instruction: &Instruction) -> Option<(Stream, i64)> {
    let (op, (base, offset)) = (instruction.op()?, instruction.address()?);
    let is_plain = instruction.otherwise.iter().all(|&word| word == Word::Undefined);
    let is_candidate = [Width::B128, Width::B64].into_iter().any(|width| widened(op, width).is_some());
    let has_data = instruction.has_effect() || instruction.writes().next().is_some();
    (is_plain && is_candidate && has_data)
        .then_some((Stream { op, base: base.plain()?, guard: instruction.guard }, offset))
}

/// The accesses that may be reordered among themselves, by offset.
fn find_groups(code: &[Instruction]) -> Vec<(Stream, BTreeMap<i64, usize>)> {
    let mut groups: Vec<(Stream, BTreeMap<i64, usize>)> = Vec::new();
    let mut open = FxHashMap::<Stream, usize>::default();
    let mut storing = None;
    for (at, instruction) in code.iter().enumerate() {
        let found = stream_of(instruction);
        let store = found.filter(|_| instruction.has_effect());
        let repeats = store.is_some_and(|(stream, offset)| {
            open.get(&stream).is_some_and(|&group| groups[group].1.contains_key(&offset))
        });
        let touches_memory = instruction.has_effect()
            || matches!(instruction.op(), Some(Op::Load(_) | Op::Matrix(isa::MatrixOp::Load(_))));
        let store = store.map(|(stream, _)| stream);
        if touches_memory && (store != storing || repeats || instruction.has_effect() && store.is_none()) {
            (open, storing) = (FxHashMap::default(), store);
        }
        if let Some((stream, offset)) = found {
            let group = *open.entry(stream).or_insert_with(|| {
                groups.push((stream, BTreeMap::new()));
                groups.len() - 1
            });
            groups[group].1.entry(offset).or_insert(at);
        }
    }
    groups
}

fn merge_runs(
    code: &mut [Option<Instruction>],
    stream: Stream,
    offsets: &mut BTreeMap<i64, usize>,
    width: Width,
) {
    let Some((wider, part)) = widened(stream.op, width) else { return };
    let (part, whole) = (part as usize, i64::from(width.bytes()));
    for start in offsets.keys().copied().filter(|offset| offset % whole == 0).collect::<Vec<_>>() {
        let run = (start..start + whole).step_by(part);
        let Some(places) =
            run.clone().map(|offset| offsets.get(&offset).copied()).collect::<Option<Vec<_>>>()
        else {
            continue;
        };
        let (first, last) =
            places.iter().fold((usize::MAX, 0), |(first, last), &at| (first.min(at), last.max(at)));
        if last - first > REACH {
            continue;
        }
        run.for_each(|offset| _ = offsets.remove(&offset));
        let parts: Vec<_> = places.iter().filter_map(|&at| code[at].take()).collect();
        let mut merged = Instruction { opcode: wider.into(), ..parts[0].clone() };
        if merged.has_effect() {
            merged.sources[3] =
                Source::tuple(parts.iter().flat_map(|part| part.sources[3].words.iter().copied()));
            code[last] = Some(merged);
        } else {
            merged.destinations[0] = parts.iter().flat_map(Instruction::writes).collect();
            merged.otherwise = parts.iter().flat_map(|part| part.otherwise.iter().copied()).collect();
            code[first] = Some(merged);
        }
    }
}
