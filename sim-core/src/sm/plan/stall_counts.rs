//! Stall counts: how long a warp rests after each instruction.
//!
//! The card has no interlock for results of fixed latency. Its compiler writes into each instruction the cycles that
//! must pass before the next, and those run from the actual issue. So a warp that was held up between a result and its
//! reader still pays the whole latency, which a scoreboard would have hidden. The counts are worked out here, from the
//! config, so that a changed latency takes effect.

use isa::{Kernel, Op, Pipe, RegisterFile};
use strum::EnumCount;

use super::{Entries, Unit};
use crate::config::SmConfig;

const LONGEST_COUNT: u32 = 15;

/// Cycles from an instruction's issue until the warp's next.
#[derive(Clone, Copy, Default)]
pub(in crate::sm) struct StallCount {
    /// If that is the one after it.
    pub onwards: u32,
    /// If it may be any other: until, with the branch's own delay, every result so far is ready.
    pub elsewhere: u32,
}

/// A result of fixed latency.
#[derive(Clone, Copy)]
struct Produced {
    issued: u64,
    latency: u32,
    unit: Unit,
}

pub(super) fn stall_counts(kernel: &Kernel, entries: Entries, config: &SmConfig) -> Vec<StallCount> {
    let (code, shortest) = (&kernel.code, if kernel.is_debug { config.debug_stall_cycles } else { 1 });
    let (pipes, mut counts) = (&config.pipes, Vec::<StallCount>::with_capacity(code.len()));
    let guard_latency =
        config.branch.guard_latency_cycles.saturating_sub(pipes.alu.latency + pipes.forwarding_cycles);
    let (mut produced, mut free_at) = (vec![None::<Produced>; entries.count()], [0; Unit::COUNT]);
    let (mut now, mut all_ready) = (0, 0u64);
    for instruction in code {
        let (pipe, unit) = (instruction.pipe(), Unit::of(instruction.pipe()));
        let ready = instruction.reads().flat_map(|register| {
            let is_guard = instruction.guard.is_some_and(|guard| guard.predicate == register)
                || unit == Unit::Control && register.file == RegisterFile::Predicate;
            entries.of(register).filter_map(|entry| produced[entry]).map(move |result| {
                let forwarding =
                    if is_guard || !result.unit.forwards_to(unit) { pipes.forwarding_cycles } else { 0 };
                result.issued + u64::from(result.latency + forwarding + u32::from(is_guard) * guard_latency)
            })
        });
        // The compiler also keeps one warp from running into its own unit's interval.
        let is_spaced =
            !matches!(pipe, Pipe::Uniform | Pipe::Control | Pipe::Barrier | Pipe::SpecialRegister);
        let earliest = ready.fold(if is_spaced { free_at[unit as usize] } else { 0 }, u64::max);
        if let Some(last) = counts.last_mut() {
            last.onwards = last.onwards.max(earliest.saturating_sub(now) as u32);
            now += u64::from(last.onwards);
        }

        free_at[unit as usize] = now + u64::from(super::interval(instruction, config));
        let result = (!unit.is_queued()).then_some(Produced {
            issued: now,
            latency: super::latency(instruction, config),
            unit,
        });
        for entry in entries.written_by(instruction) {
            produced[entry] = result;
            all_ready = all_ready.max(result.map_or(0, |result| now + u64::from(result.latency)));
        }
        let least = if redirects(instruction.op) { shortest.max(pipes.control.latency) } else { shortest };
        counts.push(StallCount {
            onwards: least,
            elsewhere: least
                .max((all_ready.saturating_sub(now) as u32).saturating_sub(config.branch.taken_cycles)),
        });
    }
    for pc in (1..code.len()).filter(|&pc| code[pc].op == Op::Nop) {
        // A count has four bits, and a NOP is there to carry the rest of a longer one.
        let moved = (counts[pc].onwards - 1).min(LONGEST_COUNT.saturating_sub(counts[pc - 1].onwards));
        counts[pc - 1].onwards += moved;
        counts[pc].onwards -= moved;
    }
    counts
}

/// Whether an instruction may change what the warp executes next, so that the warp must wait for it.
fn redirects(op: Op) -> bool {
    use Op::*;
    matches!(
        op,
        Branch(_)
            | BranchIndirect(_)
            | BranchIfDiverged
            | Exit
            | Converge
            | WarpSync
            | WarpSyncExclusive
            | Barrier(_)
    )
}
