//! Barriers and `*.sync` masks that the threads do not match.
//!
//! Neither waits for a thread that has ended, so an early `return` works, and gets a warning. A thread that goes
//! *round* one, to work that comes after it, is an error: on another day it would meet the wrong barrier.

use isa::{Intent, LaneMask, Op, Pc, Value, WARP_SIZE, abi};
use rustc_hash::FxHashMap;

use super::defect::Log;
use super::{Deed, DefectKind, Severity, Subject, Thread};
use crate::{AccessKind, Actor, Event, EventKind, MemorySpace, SyncKind};

#[derive(Default)]
pub(super) struct Barriers {
    blocks: FxHashMap<u64, BlockState>,
    flow: ControlFlow,
}

struct BlockState {
    warps: Vec<WarpState>,
    /// The first to come to each barrier that has not opened, and the thread count that it gave.
    first: [Option<(Arrival, u32)>; abi::BLOCK_BARRIERS],
}

#[derive(Clone, Copy)]
struct Arrival {
    thread: Thread,
    pc: Pc,
}

#[derive(Default)]
struct WarpState {
    live: LaneMask,
    ended: LaneMask,
    /// Each lane's last write since it last synchronised, and where it ended.
    writes: [Option<Pc>; WARP_SIZE],
    exits: [Pc; WARP_SIZE],
    /// Each mask at which lanes wait, those lanes, and the first of them.
    waiting: Vec<(LaneMask, LaneMask, Arrival)>,
}

/// For some instructions, those that can come after.
#[derive(Default)]
struct ControlFlow(FxHashMap<Pc, Vec<bool>>);

/// What is needed to judge and to tell.
struct Judge<'a> {
    subject: &'a Subject,
    flow: &'a mut ControlFlow,
    log: &'a mut Log,
}

impl Barriers {
    pub(super) fn event(&mut self, event: &Event, subject: &Subject, log: &mut Log) {
        let actor = &event.actor;
        match &event.kind {
            EventKind::BlockStart => {
                let warps = subject.warps().map(|live| WarpState { live, ..WarpState::default() }).collect();
                self.blocks.insert(actor.block, BlockState { warps, first: Default::default() });
            }
            EventKind::BlockEnd => drop(self.blocks.remove(&actor.block)),
            EventKind::Access(_) | EventKind::Sync { .. } | EventKind::Barrier { .. } => {
                let Some(block) = self.blocks.get_mut(&actor.block) else { return };
                block.event(actor, &event.kind, &mut Judge { subject, flow: &mut self.flow, log });
            }
            _ => {}
        }
    }
}

impl BlockState {
    fn event(&mut self, actor: &Actor, kind: &EventKind, judge: &mut Judge<'_>) {
        let warp = &mut self.warps[actor.warp as usize];
        match *kind {
            EventKind::Access(ref access)
                if access.kind != AccessKind::Load && access.space != MemorySpace::Local =>
            {
                access.lanes.lanes().for_each(|lane| warp.writes[lane] = Some(access.pc))
            }
            EventKind::Sync { pc, lanes, kind: SyncKind::Exit } => warp.exit(actor, pc, lanes, judge),
            // Compilers add warp syncs of their own, with masks that they know to be harmless.
            EventKind::Sync { pc, lanes, kind: SyncKind::Warp { mask, .. } }
                if judge.subject.is_handwritten || judge.subject.intent(pc).is_some() =>
            {
                warp.sync(actor, pc, (lanes, mask), judge)
            }
            EventKind::Sync { pc, lanes, kind: SyncKind::Barrier { number, threads } } => {
                lanes.lanes().for_each(|lane| warp.writes[lane] = None);
                let arrival = (Arrival { thread: Thread::of(actor, lanes.first()), pc }, threads);
                if let Some(first) = self.first.get_mut(number as usize) {
                    judge.compare(*first.get_or_insert(arrival), arrival);
                }
            }
            EventKind::Barrier { number, .. } => {
                let Some((arrival, 0)) = self.first[number as usize].take() else { return };
                for (state, warp) in self.warps.iter().zip(0..) {
                    state.judge_absent(&Actor { warp, ..*actor }, (arrival, None), state.ended, judge);
                }
            }
            _ => {}
        }
    }
}

impl WarpState {
    fn sync(&mut self, actor: &Actor, pc: Pc, (lanes, mask): (LaneMask, LaneMask), judge: &mut Judge<'_>) {
        let strangers = lanes & !mask;
        if !strangers.is_empty() {
            let site = judge.subject.site(Thread::of(actor, strangers.first()), pc, Deed::Arrive);
            let describe = || (DefectKind::NotInMask(mask), vec![site], None);
            judge.log.add(judge.subject, ([pc; 2], Severity::Error), describe);
        }
        let arrival = Arrival { thread: Thread::of(actor, lanes.first()), pc };
        self.judge_absent(actor, (arrival, Some(mask)), mask & self.ended, judge);
        lanes.lanes().for_each(|lane| self.writes[lane] = None);
        self.waiting.retain(|&(_, came, _)| (came & lanes).is_empty());
        match self.waiting.iter_mut().find(|(other, ..)| *other == mask) {
            Some((_, came, _)) => *came |= lanes,
            None => self.waiting.push((mask, lanes, arrival)),
        }
        self.waiting.retain(|&(mask, came, _)| !(mask & self.live & !came).is_empty());
    }

    fn exit(&mut self, actor: &Actor, pc: Pc, lanes: LaneMask, judge: &mut Judge<'_>) {
        (self.live, self.ended) = (self.live & !lanes, self.ended | lanes);
        lanes.lanes().for_each(|lane| self.exits[lane] = pc);
        for &(mask, came, arrival) in &self.waiting {
            self.judge_absent(actor, (arrival, Some(mask)), mask & lanes & !came, judge);
        }
        self.waiting.retain(|&(mask, came, _)| !(mask & self.live & !came).is_empty());
    }

    /// The `absent` lanes have ended, while `arrival` came to a mask or a barrier that includes them.
    fn judge_absent(
        &self,
        actor: &Actor,
        (arrival, mask): (Arrival, Option<LaneMask>),
        mut absent: LaneMask,
        Judge { subject, flow, log }: &mut Judge<'_>,
    ) {
        while !absent.is_empty() {
            let lane = absent.first();
            absent &= LaneMask::from_fn(|other| self.writes[other] != self.writes[lane]);
            // In a loop, a write may come after the barrier and still be one that the thread had a right to.
            let mut is_beyond = |&write: &Pc| {
                flow.reaches(subject, arrival.pc, write) && !flow.reaches(subject, write, arrival.pc)
            };
            let (pc, deed, severity) = match self.writes[lane].filter(&mut is_beyond) {
                Some(write) => (write, Deed::Bypass, Severity::Error),
                None => (self.exits[lane], Deed::Exit, Severity::Warning),
            };
            log.add(subject, ([arrival.pc, pc], severity), || {
                let present = subject.site(arrival.thread, arrival.pc, Deed::Arrive);
                (
                    DefectKind::Absent { mask },
                    vec![present, subject.site(Thread::of(actor, lane), pc, deed)],
                    None,
                )
            });
        }
    }
}

impl Judge<'_> {
    /// Two arrivals at one barrier must give one count. With none, it is a `__syncthreads()`, and must be the same.
    fn compare(&mut self, (first, count): (Arrival, u32), (second, threads): (Arrival, u32)) {
        let subject = self.subject;
        let sites = [first, second].map(|Arrival { thread, pc }| subject.site(thread, pc, Deed::Arrive));
        let [a, b] = sites.map(|site| site.place.origin);
        let is_same_line = a.line == b.line || a.source.is_some() && a.source == b.source;
        let is_aligned =
            [first, second].iter().all(|arrival| subject.intent(arrival.pc) != Some(Intent::Unaligned));
        let whole = (subject.block.count() as u32).next_multiple_of(WARP_SIZE as u32);
        let [count_a, count_b] = [count, threads].map(|count| if count == 0 { whole } else { count });
        if count_a != count_b || count == 0 && threads == 0 && is_aligned && !is_same_line {
            let describe = || (DefectKind::DifferentBarriers, sites.to_vec(), None);
            self.log.add(subject, ([first.pc, second.pc], Severity::Error), describe);
        }
    }
}

impl ControlFlow {
    /// Follows direct branches, and takes a call to return.
    fn reaches(&mut self, subject: &Subject, from: Pc, to: Pc) -> bool {
        let code = &subject.kernel().code;
        self.0.entry(from).or_insert_with(|| {
            let (mut reached, mut pending) = (vec![false; code.len()], vec![from.next()]);
            while let Some(pc) = pending.pop() {
                if reached.get_mut(pc.index()).is_none_or(|seen| std::mem::replace(seen, true)) {
                    continue;
                }
                let instruction = &code[pc.index()];
                let is_conditional =
                    instruction.reads().any(|register| register.file != isa::RegisterFile::General);
                let leaves = match instruction.op {
                    Op::Branch(kind) | Op::BranchIndirect(kind) => kind != isa::BranchKind::Call,
                    op => matches!(op, Op::Exit | Op::Trap),
                };
                if let (Op::Branch(_) | Op::BranchIfDiverged, Some(Value::Code(target))) =
                    (instruction.op, instruction.sources.first().map(|source| source.value))
                {
                    pending.push(target);
                }
                pending.extend((is_conditional || !leaves).then(|| pc.next()));
            }
            reached
        })[to.index()]
    }
}
