//! Conditions on a thread's place in the grid, such as `block == 1 && threadIdx.x < 4`.

use std::cmp::Ordering;

use isa::{Dim3, LaneMask};

use super::{Focus, Scene, number};
use crate::{Error, Result};

const NAMES: [&str; 10] = [
    "block",
    "thread",
    "warp",
    "lane",
    "blockIdx.x",
    "blockIdx.y",
    "blockIdx.z",
    "threadIdx.x",
    "threadIdx.y",
    "threadIdx.z",
];
const OPERATORS: [(&str, &[Ordering]); 7] = {
    use Ordering::{Equal, Greater, Less};
    [
        ("==", &[Equal]),
        ("!=", &[Less, Greater]),
        ("<=", &[Less, Equal]),
        (">=", &[Greater, Equal]),
        ("<", &[Less]),
        (">", &[Greater]),
        ("=", &[Equal]),
    ]
};

/// A number that tells threads apart.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Coordinate {
    /// Along an axis, or else counted along x first.
    Block(Option<usize>),
    Thread(Option<usize>),
    Warp,
    Lane,
}

impl Coordinate {
    pub(super) fn named(name: &str) -> Option<Self> {
        let name = name.trim_start_matches(['%', '$']).to_lowercase();
        let (name, axis) = match name.split_once('.') {
            Some((name, axis)) => (name, Some(["x", "y", "z"].iter().position(|known| *known == axis)?)),
            None => (name.as_str(), None),
        };
        match (name, axis) {
            ("block" | "blockidx" | "ctaid", _) => Some(Self::Block(axis)),
            ("thread" | "threadidx" | "tid", _) => Some(Self::Thread(axis)),
            ("warp", None) => Some(Self::Warp),
            ("lane" | "laneid", None) => Some(Self::Lane),
            _ => None,
        }
    }

    pub(super) fn of(self, thread: Focus, scene: &Scene<'_>) -> u64 {
        let along = |size: Dim3, number: u64, axis: Option<usize>| {
            let Dim3 { x, y, z } = size.place(number);
            axis.map_or(number, |axis| [x, y, z][axis].into())
        };
        match self {
            Self::Block(axis) => along(scene.grid, thread.block, axis),
            Self::Thread(axis) => along(scene.block, thread.thread(), axis),
            Self::Warp => thread.warp.into(),
            Self::Lane => thread.lane as u64,
        }
    }
}

type Comparison = (Coordinate, &'static [Ordering], u64);

/// Holds if all the comparisons of any one list do.
#[derive(Clone)]
pub(super) struct Condition(Vec<Vec<Comparison>>);

impl Condition {
    /// Takes C's spelling and cuda-gdb's, `block (1, 2) thread 3`. An empty condition always holds.
    pub(super) fn parse(text: &str) -> Result<Self> {
        let text = text.replace(" or ", "||").replace(" and ", "&&");
        Ok(Self(text.split("||").map(comparisons).collect::<Result<_>>()?))
    }

    pub(super) fn names(&self, is_of: impl Fn(Coordinate) -> bool) -> bool {
        self.0.iter().flatten().any(|&(coordinate, ..)| is_of(coordinate))
    }

    /// Those of a warp's lanes in which it holds.
    pub(super) fn select(&self, (block, warp): (u64, u32), lanes: LaneMask, scene: &Scene<'_>) -> LaneMask {
        let holds = |lane| {
            let is_true = |&(coordinate, orders, value): &Comparison| {
                orders.contains(&coordinate.of(Focus { block, warp, lane }, scene).cmp(&value))
            };
            self.0.iter().any(|all| all.iter().all(is_true))
        };
        LaneMask::from_fn(|lane| lanes.contains(lane) && holds(lane))
    }
}

fn comparisons(text: &str) -> Result<Vec<Comparison>> {
    let (mut rest, mut all) = (text, Vec::new());
    loop {
        rest = rest.trim_start_matches(|c: char| c.is_whitespace() || "&,()".contains(c));
        if rest.is_empty() {
            return Ok(all);
        }
        let (name, after) = rest
            .split_at(rest.find(|c: char| c.is_whitespace() || "=!<>(".contains(c)).unwrap_or(rest.len()));
        let coordinate = Coordinate::named(name).ok_or_else(|| {
            Error::new(format!(
                "a condition is on blocks and threads, not on `{name}`; {}",
                job::suggestion(name, NAMES)
            ))
        })?;
        let after = after.trim_start();
        let operator = OPERATORS.iter().find_map(|&(sign, orders)| Some((after.strip_prefix(sign)?, orders)));
        let (after, orders) = operator.unwrap_or((after, OPERATORS[0].1));
        let values;
        (values, rest) = value(after.trim_start());
        match (coordinate, &values[..]) {
            (_, [one]) => all.push((coordinate, orders, number(one)?)),
            (Coordinate::Block(None) | Coordinate::Thread(None), [_, _] | [_, _, _])
                if orders == OPERATORS[0].1 =>
            {
                let along = if coordinate == Coordinate::Block(None) {
                    Coordinate::Block
                } else {
                    Coordinate::Thread
                };
                for (axis, value) in values.iter().enumerate() {
                    all.push((along(Some(axis)), orders, number(value)?));
                }
            }
            _ => return Err(Error::new(format!("`{name}` cannot be compared with that many numbers"))),
        }
    }
}

/// The parts of `7`, `1,2` or `(1, 2, 0)`, and what follows.
fn value(text: &str) -> (Vec<&str>, &str) {
    let bare =
        || text.split_at(text.find(|c: char| c.is_whitespace() || "&)".contains(c)).unwrap_or(text.len()));
    let (value, rest) = text.strip_prefix('(').and_then(|text| text.split_once(')')).unwrap_or_else(bare);
    (value.trim_end_matches(',').split(',').collect(), rest)
}
