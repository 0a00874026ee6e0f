//! The active lanes of one warp, from a branch that splits it until its lanes meet again.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use isa::{LaneMask, Op, Pc, WARP_SIZE};
use maud::{Markup, html};
use sim_core::{Actor, Profile};

use super::glossary::prose;
use super::{Subject, extent};
use crate::ratio;
use crate::words::{grouped, percent};

/// The branches that are followed, the steps kept of each, and the branches that are drawn.
const MOST_SPLITS: usize = 256;
const MOST_STEPS: usize = 40;
const MOST_PICTURES: usize = 4;

/// For each branch, the first time that it split a warp.
pub(super) struct Splits {
    /// By pc: whether a branch there is still to be followed.
    wanted: Vec<bool>,
    slots_per_sm: usize,
    slots: Vec<Slot>,
    splits: Vec<Split>,
}

/// A warp's last issue, and the splits of it that are being followed.
#[derive(Default)]
struct Slot {
    last: Option<(Actor, Pc, LaneMask)>,
    following: Vec<usize>,
}

struct Split {
    actor: Actor,
    /// The branch, and then each stretch that ran with the same lanes.
    steps: Vec<Step>,
}

#[derive(Clone, Copy)]
struct Step {
    pc: Pc,
    active: LaneMask,
    instructions: u64,
}

impl Splits {
    pub(super) fn new(profile: &Profile) -> Self {
        Self {
            wanted: profile.kernel().code.iter().map(|instruction| is_branch(instruction.op)).collect(),
            slots_per_sm: profile.config.sm.max_warps as usize,
            slots: Vec::new(),
            splits: Vec::new(),
        }
    }

    pub(super) fn issue(&mut self, actor: Actor, pc: Pc, active: LaneMask) {
        let index = actor.sm as usize * self.slots_per_sm + actor.slot as usize;
        if index >= self.slots.len() {
            self.slots.resize_with(index + 1, Slot::default);
        }
        let slot = &mut self.slots[index];
        let Some((_, branch, before)) = slot.last.replace((actor, pc, active)).filter(|last| last.0 == actor)
        else {
            return slot.following.clear();
        };
        let has_split = active != before && active & before == active;
        if has_split && self.splits.len() < MOST_SPLITS && std::mem::take(&mut self.wanted[branch.index()]) {
            slot.following.push(self.splits.len());
            self.splits
                .push(Split { actor, steps: vec![Step { pc: branch, active: before, instructions: 1 }] });
        }
        slot.following.retain(|&split| self.splits[split].follow(pc, active));
    }
}

impl Split {
    /// Adds an instruction, and says whether more are wanted.
    fn follow(&mut self, pc: Pc, active: LaneMask) -> bool {
        match self.steps.last_mut().filter(|step| step.active == active) {
            Some(step) => step.instructions += 1,
            None => self.steps.push(Step { pc, active, instructions: 1 }),
        }
        !self.has_met() && self.steps.len() < MOST_STEPS
    }

    fn has_met(&self) -> bool {
        matches!(self.steps[..], [first, .., last] if last.active & first.active == first.active)
    }

    /// The lanes' turns that went unused.
    fn waste(&self) -> u64 {
        let lanes = self.steps[0].active.count();
        self.steps
            .iter()
            .map(|step| step.instructions * u64::from(lanes.saturating_sub(step.active.count())))
            .sum()
    }

    fn figure(&self, subject: &Subject<'_>) -> Markup {
        let branch = self.steps[0].pc.index();
        let (counters, longest) =
            (&subject.profile.instructions[branch], self.steps.iter().map(|step| step.instructions).max());
        html! {
            summary {
                b { "branch" } " " (subject.quote(subject.origin(branch)))
                span.verdict { "splits " (percent(ratio(counters.divergent, counters.executed))) " of the time" }
            }
            figure {
                table.steps {
                    tr { th { "Lanes 0 to 31" } th { "Active" } th { "Instructions" } th { "Starting at" } }
                    @for (index, step) in self.steps.iter().enumerate() {
                        tr {
                            td { (lanes(step.active)) }
                            td.number { (step.active.count()) }
                            td.number.meter style={ "--share:" (extent(ratio(step.instructions, longest.unwrap_or(1)))) } {
                                @if index == 0 { "the branch" }
                                @else if index + 1 < self.steps.len() { (grouped(step.instructions)) }
                                @else if self.has_met() { "together again" }
                                @else if index + 1 == MOST_STEPS { "and so on" }
                                @else { (grouped(step.instructions)) ", and exit" }
                            }
                            td { (subject.quote(subject.origin(step.pc.index()))) }
                        }
                    }
                }
                figcaption { "Warp " (self.actor.warp) " of block " (self.actor.block) ", the first that this branch split." }
            }
        }
    }
}

fn is_branch(op: Op) -> bool {
    matches!(op, Op::Branch(_) | Op::BranchIndirect(_))
}

fn lanes(active: LaneMask) -> Markup {
    html! {
        svg.mask viewBox={ "0 0 " (10 * WARP_SIZE) " 12" } role="img" aria-label=(format!("mask {:#010x}", active.0)) {
            path.off d={ "M0 6h" (10 * WARP_SIZE) } {}
            path d={ @for lane in active.lanes() { "M" (10 * lane) " 0h8v12h-8z" } } {}
        }
    }
}

pub(super) fn section(subject: &Subject<'_>) -> Option<Markup> {
    let mut splits: Vec<_> = subject.recording.splits.splits.iter().collect();
    splits.sort_by_key(|split| {
        Reverse(
            split.waste().saturating_mul(subject.profile.instructions[split.steps[0].pc.index()].divergent),
        )
    });
    let mut seen = BTreeSet::new();
    splits
        .retain(|split| seen.insert(subject.listing.written_line(subject.origin(split.steps[0].pc.index()))));
    (!splits.is_empty()).then(|| html! {
        p { (prose(
            "When the [lanes] of a [warp] disagree at a branch, its paths take turns ([divergence]). Time runs \
             downwards here. A filled box is an [active lane], and a dash is one that sits idle."
        )) }
        @for (index, split) in splits.iter().take(MOST_PICTURES).enumerate() {
            details open[index == 0] { (split.figure(subject)) }
        }
    })
}
