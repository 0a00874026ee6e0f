//! Numbers and terms as a reader would say them.

use isa::Dim3;
use sim_core::Stall;

/// A count with commas between the thousands.
pub fn grouped(count: u64) -> String {
    match count {
        0..1000 => count.to_string(),
        _ => format!("{},{:03}", grouped(count / 1000), count % 1000),
    }
}

/// A count and its noun, whose plural adds an s.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count), if count == 1 { "" } else { "s" })
}

pub(crate) fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

pub(crate) fn bytes(bytes: u64) -> String {
    match bytes {
        0..10_000 => counted(bytes, "byte"),
        10_000..1_000_000 => format!("{:.0} kB", bytes as f64 / 1e3),
        1_000_000..1_000_000_000 => format!("{:.1} MB", bytes as f64 / 1e6),
        _ => format!("{:.2} GB", bytes as f64 / 1e9),
    }
}

pub(crate) fn duration(microseconds: f64) -> String {
    if microseconds < 1000.0 {
        format!("{microseconds:.2} µs")
    } else {
        format!("{:.3} ms", microseconds / 1000.0)
    }
}

/// A grid or a block, such as `16 x 8 threads`.
pub(crate) fn shape(size: Dim3, noun: &str) -> String {
    match size {
        Dim3 { x, y: 1, z: 1 } => counted(x.into(), noun),
        Dim3 { x, y, z: 1 } => format!("{x} x {y} {noun}s"),
        Dim3 { x, y, z } => format!("{x} x {y} x {z} {noun}s"),
    }
}

/// What a warp that is stalled for this reason waits for.
pub fn awaited(stall: Stall) -> &'static str {
    match stall {
        Stall::Wait => "an arithmetic result",
        Stall::ShortScoreboard => "shared memory or a special function",
        Stall::LongScoreboard => "global or local memory",
        Stall::NotSelected => "a turn to issue",
        Stall::MathPipeThrottle => "a busy arithmetic pipe",
        Stall::MioThrottle => "room in the shared-memory queue",
        Stall::LgThrottle => "room in the global-memory queue",
        Stall::DispatchStall => "the register banks",
        Stall::Barrier => "other warps at a barrier",
        Stall::Membar => "a memory fence",
        Stall::BranchResolving => "a branch",
        Stall::NoInstruction => "the instruction cache",
        Stall::ImcMiss => "the constant cache",
        Stall::Drain => "its last stores to leave",
        Stall::Sleeping => "the end of a sleep",
        Stall::Gmma => "its warp group's matrix products",
        other => other.name(),
    }
}

/// Users' text, cut to `most` characters and without any that a terminal would obey.
pub(crate) fn shortened(text: &str, most: usize) -> String {
    let mut kept = text.chars().filter(|&c| !c.is_control() || c == '\n' || c == '\t');
    let start: String = kept.by_ref().take(most).collect();
    if kept.next().is_some() { start + "..." } else { start }
}

/// Breaks text into lines of at most `width` characters, at spaces.
pub fn wrapped(text: &str, width: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split(' ') {
        match lines.last_mut() {
            Some(line) if line.chars().count() + word.chars().count() < width => line.extend([" ", word]),
            _ => lines.push(word.to_owned()),
        }
    }
    lines
}

/// A variable's name without what C++ adds to one inside a function: `_ZZ6kernelE4tile` is `tile`.
pub fn readable(name: &str) -> String {
    let inner = name.strip_prefix("`_ZZ").and_then(|mangled| {
        mangled.rmatch_indices('E').find_map(|(end, _)| {
            let counted = &mangled[end + 1..];
            let rest = counted.trim_start_matches(|c: char| c.is_ascii_digit());
            let (own, suffix) = rest.split_at_checked(counted[..counted.len() - rest.len()].parse().ok()?)?;
            suffix.chars().all(|c| c.is_ascii_digit() || "_`".contains(c)).then_some(own)
        })
    });
    inner.map_or_else(|| name.to_owned(), |own| format!("`{own}`"))
}

/// Paragraphs of lines with a blank line between. Those that have no lines are left out.
pub(crate) fn paragraphs(paragraphs: impl IntoIterator<Item = Vec<String>>) -> String {
    let filled = paragraphs.into_iter().filter(|lines| !lines.is_empty());
    filled.map(|lines| lines.join("\n") + "\n").collect::<Vec<_>>().join("\n")
}
