//! What the page's terms mean. A term shows its meaning under the pointer or the keyboard's focus.

use maud::{Markup, html};
use sim_core::Stall;

use crate::words::awaited;

#[rustfmt::skip]
const TERMS: &[(&str, &str)] = &[
    ("active lane", "A lane that is on the path that its warp is running. The others sit idle, yet the instruction takes as long."),
    ("arithmetic intensity", "The operations that a kernel does for each byte that it moves."),
    ("atomic", "A read, a change and a write of memory that nothing can come between. Atomics on one address take turns."),
    ("bank", "One of the columns of shared memory. Consecutive 4-byte words lie in consecutive banks."),
    ("bank conflict", "Lanes of one access want different words of one bank, so the access takes a pass for each."),
    ("block", "A group of threads that run on one SM, share its shared memory and can wait for each other at a barrier."),
    ("bound by", "What sets the time: the launch, a unit that is close to its peak, or else latency."),
    ("busiest unit", "The part of the GPU that came closest to its peak while the kernel ran."),
    ("coalescing", "Serving the lanes of one access with few sectors. It works when neighbouring lanes use neighbouring addresses."),
    ("cycle", "One tick of the SMs' clock. In each, a resident warp either issues or stalls."),
    ("divergence", "The lanes of a warp take different paths at a branch. The paths then run one after another."),
    ("DRAM", "The GPU's main memory, off the chip. It is the largest level and the slowest."),
    ("global memory", "The memory that every thread can reach. It lives in DRAM, and passes through L2 and L1."),
    ("hit rate", "The share of the sectors asked of a cache that it already held."),
    ("instruction", "A machine instruction, counted once for a whole warp."),
    ("issue", "To start a warp's next instruction. A scheduler issues at most one in a cycle."),
    ("L1", "The small, fast cache in each SM."),
    ("L2", "The large cache that all SMs share."),
    ("lane", "One of the 32 threads of a warp."),
    ("latency", "The cycles from an instruction's issue until its result can be used."),
    ("latency hiding", "Running other warps while one waits, so that its wait costs nothing."),
    ("launch cost", "The fixed time that even an empty kernel takes."),
    ("limiter", "The resource of an SM that runs out first: warp slots, block slots, registers, shared memory or barriers."),
    ("machine code", "The instructions that the simulated GPU runs. The assembler makes them from PTX, and may merge, drop or reorder lines."),
    ("occupancy", "The warps resident on an SM, as a share of the most that it can hold."),
    ("PTX", "The portable assembly language that CUDA compilers write."),
    ("resource", "The registers and shared memory that a block holds for as long as it is on an SM."),
    ("roofline", "The lesser of the peak rate of arithmetic and the memory's bandwidth times the arithmetic intensity."),
    ("row hit", "A DRAM access to the row that its bank already has open. Opening another row takes time."),
    ("scheduler", "The unit that picks, in each cycle, one ready warp of its part of the SM."),
    ("sector", "32 aligned bytes: the least that the caches move. A cache line has four."),
    ("shared memory", "Fast memory in the SM that a block's threads share, and that the program itself fills."),
    ("SM", "A streaming multiprocessor: one of the GPU's cores, with its own schedulers, registers, L1 and shared memory."),
    ("spill", "A value that found no free register, and is kept in slower local memory."),
    ("stall", "A cycle in which a warp does not issue. Each has a reason."),
    ("tail", "The end of a launch, when some SMs have run out of blocks and others still work."),
    ("time", "From the launch until the last write is done, with the launch cost."),
    ("warp", "32 threads that issue each instruction together."),
    ("warp slot", "The room for one warp on an SM. When a block ends, its slots pass to the next block's warps."),
    ("wave", "As many blocks as the whole GPU holds at once. A wave that is barely begun can take as long as a full one."),
];

/// Our own text, in which `[warps]` or `[shown text|term]` is a term of the glossary.
pub(super) fn prose(text: &str) -> Markup {
    html! {
        @for (index, part) in text.split(['[', ']']).enumerate() {
            @let (shown, name) = part.split_once('|').unwrap_or((part, part));
            @match find(name).filter(|_| index % 2 == 1) {
                Some((name, meaning)) => (link(shown, name, meaning)),
                None => (shown),
            }
        }
    }
}

fn find(word: &str) -> Option<(&'static str, &'static str)> {
    let is_named =
        |name: &str| [word, word.trim_end_matches('s')].iter().any(|word| word.eq_ignore_ascii_case(name));
    TERMS.iter().copied().find(|(name, _)| is_named(name))
}

pub(super) fn stall_term(stall: Stall) -> Markup {
    link(stall.name(), stall.name(), &stall_meaning(stall))
}

/// For a table of many rows, where a meaning in each would bloat the page and a tab stop in each would be a chore.
pub(super) fn stall_link(stall: Stall) -> Markup {
    html! { a href={ "#" (id(stall.name())) } tabindex="-1" { (stall.name()) } }
}

fn stall_meaning(stall: Stall) -> String {
    format!("Nsight Compute's name for a stall in which a warp waits for {}.", awaited(stall))
}

fn id(name: &str) -> String {
    format!("term-{}", name.replace(' ', "-"))
}

fn link(shown: &str, name: &str, meaning: &str) -> Markup {
    html! { a.term href={ "#" (id(name)) } data-meaning=(meaning) { (shown) } }
}

pub(super) fn section() -> Markup {
    html! {
        section #glossary {
            h2 { "Glossary" }
            dl { @for (name, meaning) in TERMS { div id=(id(name)) { dt { (name) } dd { (meaning) } } } }
            h3 { "Stall reasons, under Nsight Compute's names: a warp waits for" }
            dl { @for &stall in Stall::ALL { div id=(id(stall.name())) { dt { (stall.name()) } dd { (awaited(stall)) } } } }
        }
    }
}

#[cfg(test)]
mod tests {
    use strum::VariantArray;

    use super::*;
    use crate::FindingKind;

    #[test]
    fn a_term_links_to_its_meaning() {
        let text = prose("two [Warps] hide [it|latency]; a warp").into_string();
        assert!(
            text.starts_with("two <a class=\"term\" href=\"#term-warp\" data-meaning=\"32 threads"),
            "{text}"
        );
        assert!(text.contains("#term-latency") && text.ends_with(">it</a>; a warp"), "{text}");
    }

    #[test]
    fn every_kind_of_finding_is_a_term() {
        for kind in FindingKind::VARIANTS {
            assert!(find(&kind.to_string()).is_some(), "{kind}");
        }
    }
}
