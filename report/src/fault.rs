//! A kernel's fault, told with its place in the source.

use std::fmt;
use std::sync::Arc;

use sim_core::{AddressProblem, Fault, FaultKind, WarpPath};

use crate::Listing;
use crate::words::counted;

const MOST_GROUPS_SHOWN: usize = 8;
const QUOTE_WIDTH: usize = 100;

/// A fault with what is needed to explain it. `Display` gives the whole message.
#[derive(Clone, Debug)]
pub struct KernelFault {
    /// What happened.
    pub fault: Fault,
    /// The kernel's name in the source.
    pub kernel: String,
    /// The text that the kernel came from.
    pub listing: Arc<Listing>,
}

/// Paths that wait at the same instruction for the same thing.
pub(crate) struct Waiting<'a> {
    pub(crate) first: &'a WarpPath,
    pub(crate) paths: u64,
}

impl KernelFault {
    /// A word for programs, such as `out_of_bounds`.
    pub fn kind(&self) -> &'static str {
        match &self.fault.kind {
            FaultKind::Address(address) => match address.problem {
                AddressProblem::Null => "null",
                AddressProblem::Misaligned => "misaligned",
                AddressProblem::StackOverflow => "stack_overflow",
                _ => "out_of_bounds",
            },
            FaultKind::Trap => "trap",
            FaultKind::Assertion { .. } => "assertion",
            FaultKind::Texture(_) => "invalid_texture",
            FaultKind::Free(_) => "invalid_free",
            FaultKind::Jump(_) => "invalid_jump",
            FaultKind::Barrier { .. } => "invalid_barrier",
            FaultKind::Deadlock(_) => "deadlock",
            FaultKind::CycleLimit { .. } => "cycle_limit",
            _ => "other",
        }
    }

    /// Where the warps of a kernel that hung were.
    pub(crate) fn waiting(&self) -> Vec<Waiting<'_>> {
        let (FaultKind::Deadlock(paths) | FaultKind::CycleLimit { paths, .. }) = &self.fault.kind else {
            return Vec::new();
        };
        let mut groups: Vec<Waiting> = Vec::new();
        for path in paths {
            let alike = |group: &&mut Waiting| {
                (group.first.place.origin.line, group.first.wait) == (path.place.origin.line, path.wait)
            };
            match groups.iter_mut().find(alike) {
                Some(group) => group.paths += 1,
                None => groups.push(Waiting { first: path, paths: 1 }),
            }
        }
        groups
    }
}

impl fmt::Display for KernelFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n  in kernel `{}`", self.fault, self.kernel)?;
        if let Some(place) = self.fault.place {
            write!(f, ", block {}, thread {}", place.block, place.thread)?;
            let lines = [self.listing.source_line(place.origin), self.listing.assembled_line(place.origin)];
            for line in lines.into_iter().flatten() {
                write!(f, "\n  --> {line}\n   | {}", line.excerpt(QUOTE_WIDTH))?;
            }
        }
        let waiting = self.waiting();
        for Waiting { first, paths } in waiting.iter().take(MOST_GROUPS_SHOWN) {
            write!(f, "\n  block {}, warp {}, lanes {:#010x}", first.place.block, first.warp, first.lanes.0)?;
            if *paths > 1 {
                write!(f, " and {} like it", counted(paths - 1, "other"))?;
            }
            write!(f, ": {}", first.wait)?;
            if let Some(line) = self.listing.written_line(first.place.origin) {
                write!(f, "\n      {line}: {}", line.excerpt(QUOTE_WIDTH))?;
            }
        }
        if waiting.len() > MOST_GROUPS_SHOWN {
            write!(f, "\n  and at {}", counted((waiting.len() - MOST_GROUPS_SHOWN) as u64, "more place"))?;
        }
        Ok(())
    }
}
