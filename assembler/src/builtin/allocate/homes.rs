//! Where the source's registers live, for the debugger.

use std::ops::Range;
use std::rc::Rc;

use super::ranges::{POINTS_PER_INSTRUCTION, Point, Ranges};
use crate::builtin::ir::{Block, Destination, Function};

/// A stretch of code in which some registers hold one of the source's.
#[derive(Debug)]
pub(crate) struct Home {
    pub name: Rc<str>,
    pub regs: Destination,
    /// The instructions before which it holds, by their `point`. Terminators are counted too.
    pub points: Range<u32>,
}

/// Gives each instruction its `point`, and returns those of the terminators.
pub(super) fn number(function: &mut Function) -> Vec<u32> {
    let mut points = 0..;
    let number_block = |block: &mut Block| {
        block.instructions.iter_mut().for_each(|instruction| instruction.point = points.next());
        points.next()
    };
    function.blocks.iter_mut().filter_map(number_block).collect()
}

/// Finds where all the words of each named value are live.
pub(super) fn collect(function: &mut Function, ranges: &Ranges) -> Vec<Home> {
    let mut homes = Vec::new();
    for name in std::mem::take(&mut function.names) {
        let Some(regs) = name.words.iter().map(|word| word.reg()).collect::<Option<Destination>>() else {
            continue;
        };
        let spans = regs
            .iter()
            .map(|reg| ranges.segments[reg.index()].iter().map(|one| one.start..one.end).collect());
        for span in spans.reduce(intersect).unwrap_or_default() {
            let points =
                span.start.div_ceil(POINTS_PER_INSTRUCTION)..span.end.div_ceil(POINTS_PER_INSTRUCTION);
            homes.push(Home { name: name.text.clone(), regs: regs.clone(), points });
        }
    }
    homes
}

fn intersect(first: Vec<Range<Point>>, second: Vec<Range<Point>>) -> Vec<Range<Point>> {
    let (mut common, mut i, mut j) = (Vec::new(), 0, 0);
    while let (Some(a), Some(b)) = (first.get(i), second.get(j)) {
        common.extend(Some(a.start.max(b.start)..a.end.min(b.end)).filter(|both| !both.is_empty()));
        if a.end < b.end { i += 1 } else { j += 1 }
    }
    common
}
