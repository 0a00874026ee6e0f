//! Vector clocks for a million threads.
//!
//! A clock names only the threads that it has heard of, a warp or a whole block to an entry. It is a persistent
//! Patricia tree (Okasaki and Gill, 1998), so a copy is free, and joining two that share their past costs only what
//! they differ by. A lock that every block takes in turn so costs a logarithm each time, and not all the blocks.

use std::rc::Rc;

use isa::WARP_SIZE;

use crate::check::Thread;

/// A block's count of its synchronisations. An access has the time at which its block then stood.
pub(super) type Time = u32;

/// The entry of a whole block, beside those of its warps.
const WHOLE_BLOCK: u64 = 32;

/// For each thread, the time before which all that it did is known.
#[derive(Clone, Default)]
pub(super) struct Clock(Option<Rc<Node>>);

struct Node {
    /// The bits above `bit` that all the keys below share.
    prefix: u64,
    /// The highest bit in which they differ; 0 in a leaf.
    bit: u64,
    below: Below,
}

enum Below {
    Times(Box<[Time; WARP_SIZE]>),
    Time(Time),
    Children([Rc<Node>; 2]),
}

impl Clock {
    pub(super) fn of_block(block: u64, time: Time) -> Self {
        Self::leaf(block << 6 | WHOLE_BLOCK, Below::Time(time))
    }

    pub(super) fn of_warp(block: u64, warp: usize, times: [Time; WARP_SIZE]) -> Self {
        Self::leaf(block << 6 | warp as u64, Below::Times(Box::new(times)))
    }

    fn leaf(prefix: u64, below: Below) -> Self {
        Self(Some(Rc::new(Node { prefix, bit: 0, below })))
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// Whether it knows of what `thread` did at `time`.
    #[inline]
    pub(super) fn covers(&self, thread: Thread, time: Time) -> bool {
        let Some(root) = &self.0 else { return false };
        [WHOLE_BLOCK, thread.warp() as u64]
            .iter()
            .any(|entry| time < root.time(thread.block << 6 | entry, thread.lane()))
    }

    pub(super) fn join(&mut self, other: &Self) {
        match (&self.0, &other.0) {
            (Some(mine), Some(theirs)) => self.0 = Some(join(mine, theirs)),
            (None, _) => self.clone_from(other),
            (_, None) => {}
        }
    }
}

impl Node {
    fn time(&self, key: u64, lane: usize) -> Time {
        match &self.below {
            Below::Children(children) => children[usize::from(key & self.bit != 0)].time(key, lane),
            _ if self.prefix != key => 0,
            Below::Times(times) => times[lane],
            Below::Time(time) => *time,
        }
    }

    fn holds(&self, key: u64) -> bool {
        above(key, self.bit) == self.prefix
    }
}

fn above(key: u64, bit: u64) -> u64 {
    key & !(bit | (bit - 1))
}

/// Gives one of the two itself wherever that is the answer, so that later joins find it shared.
fn join(a: &Rc<Node>, b: &Rc<Node>) -> Rc<Node> {
    if Rc::ptr_eq(a, b) {
        return Rc::clone(a);
    }
    let is_same_place = (a.prefix, a.bit) == (b.prefix, b.bit);
    let below = match (&a.below, &b.below) {
        (Below::Time(x), Below::Time(y)) if is_same_place => return Rc::clone(if y >= x { b } else { a }),
        (Below::Times(x), Below::Times(y)) if is_same_place => {
            match std::array::from_fn(|lane| x[lane].max(y[lane])) {
                times if times == **y => return Rc::clone(b),
                times if times == **x => return Rc::clone(a),
                times => Below::Times(Box::new(times)),
            }
        }
        (Below::Children(x), Below::Children(y)) if is_same_place => {
            let children = [0, 1].map(|side| join(&x[side], &y[side]));
            let is = |others: &[Rc<Node>; 2]| (0..2).all(|side| Rc::ptr_eq(&children[side], &others[side]));
            if is(x) || is(y) {
                return Rc::clone(if is(y) { b } else { a });
            }
            Below::Children(children)
        }
        (Below::Children(x), _) if a.bit > b.bit && a.holds(b.prefix) => {
            return replace(a, x, b, |child| join(child, b));
        }
        (_, Below::Children(y)) if b.bit > a.bit && b.holds(a.prefix) => {
            return replace(b, y, a, |child| join(a, child));
        }
        _ => {
            let bit = 1 << (a.prefix ^ b.prefix).ilog2();
            let children = if a.prefix & bit == 0 { [a, b] } else { [b, a] };
            return Rc::new(Node {
                prefix: above(a.prefix, bit),
                bit,
                below: Below::Children(children.map(Rc::clone)),
            });
        }
    };
    Rc::new(Node { prefix: a.prefix, bit: a.bit, below })
}

/// `parent` with the child under which `newcomer` belongs replaced.
fn replace(
    parent: &Rc<Node>,
    children: &[Rc<Node>; 2],
    newcomer: &Node,
    with: impl FnOnce(&Rc<Node>) -> Rc<Node>,
) -> Rc<Node> {
    let side = usize::from(newcomer.prefix & parent.bit != 0);
    let child = with(&children[side]);
    if Rc::ptr_eq(&child, &children[side]) {
        return Rc::clone(parent);
    }
    let mut children = children.clone();
    children[side] = child;
    Rc::new(Node { prefix: parent.prefix, bit: parent.bit, below: Below::Children(children) })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_join_knows_what_any_part_knew(entries in prop::collection::vec((0..9u64, 0..4usize, 0..9u32, 0..3usize), 0..40)) {
            let mut parts = [Clock::default(), Clock::default(), Clock::default()];
            for &(block, warp, time, part) in &entries {
                let entry = if warp == 3 { Clock::of_block(block, time) } else { Clock::of_warp(block, warp, [time; 32]) };
                parts[part].join(&entry);
            }
            let [mut all, second, third] = parts;
            all.join(&second);
            all.join(&third);
            for (block, warp, time) in (0..9).flat_map(|b| (0..3).flat_map(move |w| (0..9).map(move |t| (b, w, t)))) {
                let is_known = entries.iter().any(|&(b, w, t, _)| b == block && (w == warp || w == 3) && time < t);
                prop_assert_eq!(all.covers(Thread { block, number: 32 * warp as u32 + 5 }, time), is_known);
            }
        }
    }
}
