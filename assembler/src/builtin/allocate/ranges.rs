//! Live ranges: the stretches of the laid-out code in which each register holds a value that will be read.
//!
//! Each read is followed backwards to the assignments that reach it, so the work is proportional to the size of
//! the answer. Registers may be assigned more than once, and blocks have no parameters.

use crate::builtin::analysis::Cfg;
use crate::builtin::ir::{BlockId, Function, Reg, Word};

/// A place in the code. An instruction has one for its reads, one for what a callee overwrites, and one for
/// its writes. Terminators count as instructions.
pub(crate) type Point = u32;

pub(super) const CLOBBER: Point = 1;
const WRITE: Point = 2;
pub(crate) const POINTS_PER_INSTRUCTION: Point = 4;

/// A stretch in which a register is live.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Segment {
    pub start: Point,
    pub end: Point,
    /// Names what it holds, usually by the register that it was first computed in. Two copies of one value may share a register while both live.
    pub value: Reg,
}

pub(crate) struct Ranges {
    /// Each register's segments, in order.
    pub segments: Vec<Vec<Segment>>,
    /// How often each register is read or written, by the guessed frequency of its blocks.
    pub traffic: Vec<f32>,
}

/// A read, or the assignment of a value.
#[derive(Clone, Copy)]
struct Event {
    point: Point,
    block: BlockId,
    assigns: Option<Reg>,
}

impl Ranges {
    /// Of the registers that `wanted` selects; the others get no segments.
    pub(crate) fn compute(function: &Function, cfg: &Cfg, wanted: impl Fn(Reg) -> bool) -> Self {
        let (events, values, starts) = collect_events(function, &wanted);
        let mut walk = Walk { cfg, starts, live_out: vec![None; function.blocks.len()] };
        let regs = (0..).map(Reg).zip(&events);
        let segments = regs.map(|(reg, events)| walk.segments(reg, events, values[reg.index()])).collect();
        let traffic =
            events.iter().map(|events| events.iter().map(|event| cfg.frequency(event.block)).sum()).collect();
        Self { segments, traffic }
    }
}

/// Each register's events, the value that it holds on entering a block, and where each block starts.
fn collect_events(
    function: &Function,
    wanted: &impl Fn(Reg) -> bool,
) -> (Vec<Vec<Event>>, Vec<Reg>, Vec<Point>) {
    let mut assignments = vec![0u32; function.files.len()];
    function.blocks.iter().flat_map(|block| block.writes()).for_each(|reg| assignments[reg.index()] += 1);
    let mut values: Vec<_> = (0..function.files.len() as u32).map(Reg).collect();
    let mut events = vec![Vec::new(); function.files.len()];
    let (mut starts, mut point) = (Vec::new(), 0);
    for block in function.block_ids() {
        let mut record = |reg: Reg, point, assigns| {
            if wanted(reg) {
                events[reg.index()].push(Event { point, block, assigns });
            }
        };
        starts.push(point);
        for instruction in &function[block].instructions {
            instruction.read_regs().for_each(|reg| record(reg, point, None));
            let copied =
                instruction.as_copy().and_then(|(_, from)| from.reg()).map(|from| values[from.index()]);
            for reg in instruction.writes() {
                // What a parameter's carrier is given for the next iteration is not what it brought to this one.
                let is_literal_carried = instruction.as_copy().is_some() && assignments[reg.index()] > 1;
                let own = if is_literal_carried { Reg(u32::MAX - point) } else { reg };
                record(reg, point + WRITE, Some(copied.unwrap_or(own)));
                if assignments[reg.index()] == 1 {
                    values[reg.index()] = copied.unwrap_or(reg);
                }
            }
            point += POINTS_PER_INSTRUCTION;
        }
        function[block].terminator.reads().filter_map(Word::reg).for_each(|reg| record(reg, point, None));
        point += POINTS_PER_INSTRUCTION;
    }
    starts.push(point);
    (events, values, starts)
}

struct Walk<'a> {
    cfg: &'a Cfg,
    starts: Vec<Point>,
    /// The last register found to be live at the end of each block.
    live_out: Vec<Option<Reg>>,
}

impl Walk<'_> {
    fn segments(&mut self, reg: Reg, events: &[Event], on_entry: Reg) -> Vec<Segment> {
        let mut segments: Vec<Segment> = Vec::new();
        let mut pending: Vec<BlockId> = Vec::new();
        // For each event, the segment that it belongs to.
        let mut owners = Vec::with_capacity(events.len());
        for (index, event) in events.iter().enumerate() {
            let end = event.point + 1;
            match (event.assigns, segments.last_mut()) {
                (Some(value), _) => segments.push(Segment { start: event.point, end, value }),
                (None, Some(last)) if events[index - 1].block == event.block => last.end = end,
                (None, _) => {
                    segments.push(Segment { start: self.starts[event.block.index()], end, value: on_entry });
                    pending.extend(self.cfg.predecessors(event.block));
                }
            }
            owners.push(segments.len() - 1);
        }
        while let Some(block) = pending.pop() {
            if self.live_out[block.index()].replace(reg) == Some(reg) {
                continue;
            }
            let (start, end) = (self.starts[block.index()], self.starts[block.index() + 1]);
            match events.partition_point(|event| event.point < end).checked_sub(1) {
                Some(last) if events[last].block == block => segments[owners[last]].end = end,
                _ => {
                    segments.push(Segment { start, end, value: on_entry });
                    pending.extend(self.cfg.predecessors(block));
                }
            }
        }
        segments.sort_unstable();
        segments.dedup_by(|next, kept| {
            let continues = kept.end == next.start && kept.value == next.value;
            if continues {
                kept.end = next.end;
            }
            continues
        });
        segments
    }
}
