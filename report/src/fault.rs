//! A kernel's fault, told with its place in the source.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use sim_core::{AddressProblem, Fault, FaultKind, Wait, WarpPath};

use crate::Listing;
use crate::words::{counted, readable};

const MOST_GROUPS_SHOWN: usize = 8;
pub(crate) const QUOTE_WIDTH: usize = 100;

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
    pub(crate) state: String,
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
            FaultKind::Async { .. } => "invalid_async",
            FaultKind::Cluster(_) => "invalid_cluster_access",
            FaultKind::Resize { .. } => "invalid_setmaxnreg",
            FaultKind::Descriptor { .. } => "invalid_descriptor",
            FaultKind::PartialWarpGroup { .. } => "partial_warp_group",
            FaultKind::Deadlock(_) => "deadlock",
            FaultKind::Hang { .. } => "hang",
            FaultKind::Interrupted(_) => "interrupted",
            FaultKind::CycleLimit { .. } => "cycle_limit",
            _ => "other",
        }
    }

    /// Where the warps of a kernel that hung were.
    pub(crate) fn waiting(&self) -> Vec<Waiting<'_>> {
        let mut groups: Vec<Waiting> = Vec::new();
        let mut indices = HashMap::new();
        for path in self.fault.paths() {
            // Each warp may spin on an address of its own.
            let wait = Some(path.wait).filter(|wait| !matches!(wait, Wait::Change { .. }));
            let index = *indices.entry((path.place.origin.line, wait)).or_insert_with(|| {
                groups.push(Waiting { first: path, paths: 0, state: self.state(path.wait) });
                groups.len() - 1
            });
            groups[index].paths += 1;
        }
        groups
    }

    /// What a path waits for, with the name of the memory that it spins on.
    fn state(&self, wait: Wait) -> String {
        if let (Wait::Change { space, address, value }, FaultKind::Hang { polled, .. }) =
            (wait, &self.fault.kind)
            && let Some((_, buffer)) = polled
                .iter()
                .find(|(its, buffer)| *its == space && address.wrapping_sub(buffer.address.0) < buffer.bytes)
        {
            let (offset, name) = (address - buffer.address.0, readable(&buffer.name));
            return format!("spinning on byte {offset} of {name} in {space} memory, which stays {value}");
        }
        wait.to_string()
    }
}

impl fmt::Display for KernelFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n  in kernel `{}`", self.fault, self.kernel)?;
        if let Some(place) = self.fault.place {
            write!(f, ", block {}, thread {}", place.block, place.thread)?;
            for line in self.listing.lines_of(place.origin) {
                write!(f, "\n  --> {line}\n   | {}", line.excerpt(QUOTE_WIDTH))?;
            }
        }
        let waiting = self.waiting();
        for Waiting { first, paths, state } in waiting.iter().take(MOST_GROUPS_SHOWN) {
            write!(f, "\n  block {}, warp {}, lanes {:#010x}", first.place.block, first.warp, first.lanes.0)?;
            if *paths > 1 {
                write!(f, " and {} like it", counted(paths - 1, "other"))?;
            }
            write!(f, ": {state}")?;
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
