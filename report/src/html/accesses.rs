//! Where the 32 lanes of one memory access land: on sectors, or on banks.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use isa::WARP_SIZE;
use maud::{Markup, html};
use sim_core::counters::Traffic;
use sim_core::{Actor, MemoryAccess, MemorySpace, Profile};

use super::Subject;
use super::glossary::prose;
use crate::chart::svg::Pixels;
use crate::words::{counted, percent};
use crate::{SECTOR_BYTES, ratio};

const LINE_BYTES: u64 = sim_core::Line::BYTES;
const WORD_BYTES: u64 = 4;
const MOST_PICTURES: usize = 12;
const OPEN_PICTURES: usize = 3;
/// After an instruction's first accesses, one in this many is looked at. A prime keeps out of step with loops.
const STRIDE: u64 = 61;
/// The width of a picture, and of a lane in it.
const WIDTH: f64 = 896.0;
const LANE: f64 = WIDTH / WARP_SIZE as f64;

/// For each instruction, the worst of the accesses that were looked at.
pub(super) struct AccessSamples {
    banks: u64,
    by_pc: Vec<(u64, Option<Box<Sample>>)>,
}

struct Sample {
    actor: Actor,
    access: MemoryAccess,
    /// Its sectors or the depth of its deepest bank, and then its lanes.
    badness: (usize, u32),
}

impl AccessSamples {
    pub(super) fn new(profile: &Profile) -> Self {
        let by_pc = profile.instructions.iter().map(|_| (0, None)).collect();
        Self { banks: profile.config.sm.shared_memory.banks.into(), by_pc }
    }

    pub(super) fn offer(&mut self, actor: Actor, access: &MemoryAccess) {
        let (seen, worst) = &mut self.by_pc[access.pc.index()];
        *seen += 1;
        let cost = match access.space {
            _ if *seen > 8 && !seen.is_multiple_of(STRIDE) => return,
            MemorySpace::Global => units(access, SECTOR_BYTES).len(),
            MemorySpace::Shared => stacks(access, self.banks).iter().map(Vec::len).max().unwrap_or(0),
            // The hardware interleaves the lanes' local memory, and constant memory has no banks to draw.
            _ => return,
        };
        let badness = (cost, access.lanes.count());
        if worst.as_ref().is_none_or(|worst| badness > worst.badness) {
            *worst = Some(Box::new(Sample { actor, access: access.clone(), badness }));
        }
    }
}

/// The number of each aligned unit of `bytes` that the access touches, with the lanes that do.
fn units(access: &MemoryAccess, bytes: u64) -> BTreeMap<u64, Vec<usize>> {
    let mut units = BTreeMap::<_, Vec<_>>::new();
    for lane in access.lanes.lanes() {
        let first = access.addresses[lane];
        for unit in first / bytes..=(first + u64::from(access.bytes) - 1) / bytes {
            units.entry(unit).or_default().push(lane);
        }
    }
    units
}

/// For each bank, the words wanted of it, each with its lanes.
fn stacks(access: &MemoryAccess, banks: u64) -> Vec<Vec<(u64, Vec<usize>)>> {
    let mut stacks = vec![Vec::new(); banks as usize];
    for (word, lanes) in units(access, WORD_BYTES) {
        stacks[(word % banks) as usize].push((word, lanes));
    }
    stacks
}

/// What an instruction took, what it would ideally take, and of what.
fn cost(space: MemorySpace, traffic: &Traffic) -> (u64, u64, &'static str) {
    match space {
        MemorySpace::Shared => (traffic.wavefronts, traffic.ideal_wavefronts, "passes"),
        _ => (traffic.sectors, traffic.ideal_sectors, "sectors"),
    }
}

pub(super) fn section(subject: &Subject<'_>) -> Option<Markup> {
    let samples = subject.recording.accesses.by_pc.iter().filter_map(|(_, sample)| sample.as_deref());
    let mut samples: Vec<_> = samples.collect();
    samples.sort_by_key(|Sample { access, badness, .. }| {
        let counters = &subject.profile.instructions[access.pc.index()];
        let (taken, ideal, _) = cost(access.space, &counters.traffic);
        Reverse((taken.saturating_sub(ideal), taken, *badness, counters.executed))
    });
    // An unrolled loop repeats one line's access.
    let mut seen = BTreeSet::new();
    samples.retain(|Sample { access, badness, .. }| {
        let line = subject.listing.written_line(subject.origin(access.pc.index()));
        seen.insert((line, access.space as u8, access.kind as u8, *badness))
    });
    (!samples.is_empty()).then(|| html! {
        p { (prose(
            "A [warp]'s 32 [lanes] access memory together. Global memory moves whole [sectors], so lanes that lie \
             side by side share the cost ([coalescing]). Shared memory reads one word from each [bank] in a pass, so \
             different words in one bank take turns (a [bank conflict]). The most wasteful accesses come first."
        )) }
        @for (index, sample) in samples.iter().take(MOST_PICTURES).enumerate() {
            details open[index < OPEN_PICTURES] { (sample.figure(subject)) }
        }
    })
}

impl Sample {
    fn figure(&self, subject: &Subject<'_>) -> Markup {
        let (access, pc) = (&self.access, self.access.pc.index());
        let traffic = &subject.profile.instructions[pc].traffic;
        let (taken, ideal, unit) = cost(access.space, traffic);
        let (picture, caption) = match access.space {
            MemorySpace::Shared => on_banks(access, subject.recording.accesses.banks),
            _ => on_sectors(access),
        };
        html! {
            summary {
                b { (access.space) " " (access.kind) } " " (subject.quote(subject.origin(pc)))
                @if traffic.requests > 0 {
                    span.verdict.wasteful[2 * taken >= 3 * ideal] {
                        (format!("{:.1} {unit}, ", ratio(taken, traffic.requests)))
                        (format!("ideally {:.1}", ratio(ideal, traffic.requests)))
                    }
                }
            }
            figure {
                (picture)
                figcaption {
                    "Warp " (self.actor.warp) " of block " (self.actor.block) " at " code { (subject.instruction(pc)) }
                    ", the worst of a sample. " (caption)
                }
            }
        }
    }
}

/// Lanes above, and below them the cache lines that they touch, in order of address.
fn on_sectors(access: &MemoryAccess) -> (Markup, String) {
    let (sectors, lines) =
        (units(access, SECTOR_BYTES), Vec::from_iter(units(access, LINE_BYTES).into_keys()));
    let pitch = WIDTH / lines.len() as f64;
    let byte = (pitch - 6.0) / LINE_BYTES as f64;
    let x = |address: u64| {
        let line = lines.partition_point(|&line| line < address / LINE_BYTES);
        3.0 + pitch * line as f64 + byte * (address % LINE_BYTES) as f64
    };
    let size = byte * f64::from(access.bytes);
    let used = units(access, 1).len() as u64;
    let caption = format!(
        "It touches {} in {} and uses {} of their bytes. Dark marks are the bytes used, tinted boxes the sectors \
         moved, and dashed ones the rest of each line.",
        counted(sectors.len() as u64, "sector"),
        counted(lines.len() as u64, "line"),
        percent(ratio(used, SECTOR_BYTES * sectors.len() as u64)),
    );
    let picture = html! {
        svg.picture viewBox={ "0 0 " (WIDTH) " 122" } role="img" aria-label="Lanes on sectors" {
            @for sector in lines.iter().flat_map(|line| 4 * line..4 * line + 4) {
                rect class=(if sectors.contains_key(&sector) { "sector" } else { "unused" }) y="78" height="26"
                    x=(Pixels(x(sector * SECTOR_BYTES))) width=(Pixels(byte * SECTOR_BYTES as f64)) {}
            }
            @for line in lines.iter().step_by(lines.len().div_ceil(8)) {
                text.address x=(Pixels(x(line * LINE_BYTES))) y="118" { "+" ((line - lines[0]) * LINE_BYTES) " B" }
            }
            @for lane in 0..WARP_SIZE {
                @let (middle, address) = (LANE * (lane as f64 + 0.5), access.addresses[lane]);
                g.lane.idle[!access.lanes.contains(lane)] {
                    rect x=(middle - 12.0) y="1" width="24" height="18" rx="3" {}
                    text x=(middle) y="14" { (lane) }
                    @if access.lanes.contains(lane) {
                        title { "Lane " (lane) ": " (format!("{address:#x}")) }
                        path.wire d={ "M" (middle) " 19L" (Pixels(x(address) + size / 2.0)) " 84" } {}
                        path.used d={ "M" (Pixels(x(address))) " 84h" (Pixels((0.9 * size).max(1.0))) "v14H" (Pixels(x(address))) } {}
                    }
                }
            }
        }
    };
    (picture, caption)
}

/// The banks side by side, each with a pile of the words wanted of it.
fn on_banks(access: &MemoryAccess, banks: u64) -> (Markup, String) {
    let stacks = stacks(access, banks);
    let (depth, pitch) = (stacks.iter().map(Vec::len).max().unwrap_or(0), WIDTH / banks as f64);
    let row = if depth > 8 { 12 } else { 20 };
    let mut caption = format!(
        "It wants up to {} of one bank. A box is a word, with the number of its lane, or × the lanes that share it.",
        counted(depth as u64, "different word"),
    );
    if u64::from(access.bytes) > WORD_BYTES {
        caption += " So wide an access is served in groups of lanes, and only lanes of one group conflict.";
    }
    let picture = html! {
        svg.picture viewBox={ "0 0 " (WIDTH) " " (row * depth + 38) } role="img" aria-label="Lanes on banks" {
            text.address y="10" { "bank" }
            @for (bank, words) in stacks.iter().enumerate() {
                @let (left, middle) = (Pixels(pitch * bank as f64 + 1.0), Pixels(pitch * (bank as f64 + 0.5)));
                rect.unused x=(left) y="32" width=(Pixels(pitch - 2.0)) height=(row * depth + 4) {}
                text x=(middle) y="26" { (bank) }
                @for (level, (word, lanes)) in words.iter().enumerate() {
                    g.lane.later[level > 0] {
                        title { (format!("{:#x}: lanes {lanes:?}", word * WORD_BYTES)) }
                        rect x=(left) y=(34 + row * level) width=(Pixels(pitch - 2.0)) height=(row - 1) rx="2" {}
                        text x=(middle) y=(37 + row * level + row / 2) {
                            @if let [lane] = lanes[..] { (lane) } @else { "×" (lanes.len()) }
                        }
                    }
                }
            }
        }
    };
    (picture, caption)
}
