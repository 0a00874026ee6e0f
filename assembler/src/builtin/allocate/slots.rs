//! Lets spilled values that are never on the stack at the same time share a place there, so that the spills of a
//! warp take few lines of the cache.

use std::collections::BTreeMap;
use std::ops::Range;

use isa::{Access, CacheHint, Op};

use super::reload::Transfer;
use super::steps;
use crate::builtin::ir::{Function, Source};

/// The words that one transfer or several overlapping ones move.
#[derive(Clone)]
struct Slot {
    words: i64,
    /// In instructions, counted through the whole function.
    life: Range<usize>,
    /// Whether its value may come from another block, or from an earlier run of its own.
    is_carried: bool,
}

/// Lays the spills out again above the first `taken` bytes of the frame, and returns the frame's new size.
pub(super) fn pack(function: &mut Function, taken: u32) -> u32 {
    let mut slots: Vec<_> = find(function).into_iter().collect();
    slots.sort_by_key(|(_, slot)| slot.life.start);
    // For each word of the frame, when it becomes free.
    let mut free_from = vec![usize::MAX; taken.div_ceil(4) as usize];
    let mut moves = BTreeMap::new();
    for (first, slot) in slots {
        let words = slot.words as usize;
        let is_free = |place: &[usize]| place.iter().all(|&from| from <= slot.life.start);
        let place = free_from.chunks(words).position(is_free).map(|index| index * words);
        let place = place.unwrap_or(free_from.len().next_multiple_of(words));
        free_from.resize(free_from.len().max(place + words), 0);
        free_from[place..place + words].fill(slot.life.end);
        moves.insert(first, (place as i64 - first, slot.life.end));
    }
    let code =
        function.blocks.iter_mut().flat_map(|block| block.instructions.iter_mut().map(Some).chain([None]));
    for (at, instruction) in code.enumerate().filter_map(|(at, step)| Some((at, step?))) {
        let Some(transfer) = Transfer::of(instruction) else { continue };
        let Some((_, &(by, end))) = moves.range(..=transfer.words.start).next_back() else { continue };
        instruction.sources[2] = Source::wide(4 * (transfer.words.start + by) as u64);
        if let Some(Op::Load(access)) = instruction.op().filter(|_| at + 1 == end) {
            instruction.opcode = Op::Load(Access { hint: CacheHint::EvictFirst, ..access }).into();
        }
    }
    4 * free_from.len() as u32
}

/// The slots by their first word. Each is aligned to its size, so of two that overlap one holds the other.
fn find(function: &Function) -> BTreeMap<i64, Slot> {
    let mut transfers: Vec<_> =
        function.instructions().filter_map(Transfer::of).map(|one| one.words).collect();
    transfers.sort_by_key(|words| (words.start, -words.end));
    transfers.dedup_by(|inner, outer| inner.end <= outer.end);
    let unused = |words: Range<i64>| {
        (words.start, Slot { words: words.end - words.start, life: 0..0, is_carried: false })
    };
    let mut slots: BTreeMap<_, _> = transfers.into_iter().map(unused).collect();
    let mut block_start = 0;
    for (at, step) in steps(function).enumerate() {
        let Some(instruction) = step else {
            block_start = at + 1;
            continue;
        };
        let Some(transfer) = Transfer::of(instruction) else { continue };
        let Some((_, slot)) = slots.range_mut(..=transfer.words.start).next_back() else { continue };
        if slot.life.is_empty() {
            slot.life.start = at;
            slot.is_carried = transfer.is_fetch || (transfer.regs.len() as i64) < slot.words;
        }
        slot.is_carried |= slot.life.start < block_start;
        slot.life.end = at + 1;
    }
    let cycles = cycles(function);
    let around = |at: usize| {
        cycles.get(cycles.partition_point(|cycle| cycle.end <= at)).filter(|one| one.contains(&at))
    };
    for Slot { life, .. } in slots.values_mut().filter(|slot| slot.is_carried) {
        *life = around(life.start).unwrap_or(life).start..around(life.end - 1).unwrap_or(life).end;
    }
    slots
}

/// The stretches of the code, in order and apart, that hold every cycle.
fn cycles(function: &Function) -> Vec<Range<usize>> {
    let (mut starts, mut cycles) = (vec![0], Vec::<Range<usize>>::new());
    for id in function.block_ids() {
        let end = starts[id.index()] + function[id].instructions.len() + 1;
        starts.push(end);
        if let Some(header) = function[id].successors().filter(|&to| to <= id).min() {
            let mut start = starts[header.index()];
            while let Some(inner) = cycles.pop_if(|inner| inner.end > start) {
                start = start.min(inner.start);
            }
            cycles.push(start..end);
        }
    }
    cycles
}
