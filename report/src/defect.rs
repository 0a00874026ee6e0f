//! What a checker found, told with its places in the source and what to do about it.

use std::fmt;
use std::sync::Arc;

use sim_core::check::{Conflict, Deed, Defect, DefectKind, Remedy, Severity, Use, Variable};

use crate::Listing;
use crate::fault::QUOTE_WIDTH;
use crate::words::readable;

/// A defect with what is needed to explain it. `Display` gives the whole message, without its severity.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct KernelDefect {
    /// What was found.
    pub defect: Defect,
    /// The kernel's name in the source.
    pub kernel: String,
    /// The text that the kernel came from.
    pub listing: Arc<Listing>,
}

impl KernelDefect {
    /// `listing` is that of the defect's program.
    pub fn new(defect: Defect, listing: Arc<Listing>) -> Self {
        let plain = || defect.program.kernels[defect.kernel_index].signature.name.clone();
        Self {
            kernel: listing.kernel_names.get(defect.kernel_index).cloned().unwrap_or_else(plain),
            defect,
            listing,
        }
    }

    /// Whether the kernel is at fault.
    pub fn is_error(&self) -> bool {
        self.defect.severity == Severity::Error
    }

    /// A word for programs, such as `race`.
    pub fn kind(&self) -> &'static str {
        match self.defect.kind {
            DefectKind::Unordered(Conflict::SameValue, _) => "same_value",
            DefectKind::Unordered(Conflict::Volatile, _) => "volatile",
            DefectKind::Unordered(Conflict::Shuffled, _) => "shuffle_as_barrier",
            DefectKind::Unordered(..) => "race",
            DefectKind::UnwrittenMemory => "uninitialised_memory",
            DefectKind::UnsetRegister(_) => "uninitialised_register",
            DefectKind::AbsentLane => "absent_lane",
            DefectKind::NotInMask(_) | DefectKind::Absent { mask: Some(_) } => "mask_mismatch",
            DefectKind::Absent { mask: None } | DefectKind::DifferentBarriers => "barrier_mismatch",
            _ => "other",
        }
    }

    /// The name of the buffer or variable, and the offset in it.
    pub(crate) fn variable(&self) -> Option<(String, u64)> {
        let (name, offset) = self.defect.variable.as_ref()?.within.as_ref()?;
        Some((readable(name), *offset))
    }

    fn location(&self) -> String {
        match (&self.defect.variable, self.variable()) {
            (Some(Variable { space, .. }), Some((name, offset))) => {
                format!("byte {offset} of {name} in {space} memory")
            }
            (Some(Variable { space, address, .. }), None) => format!("{space} memory at {address:#x}"),
            (None, _) => "memory".to_owned(),
        }
    }

    /// What is wrong, in a line.
    pub(crate) fn message(&self) -> String {
        let location = self.location();
        let how = if self.is_error() { "goes round" } else { "exits without reaching" };
        match &self.defect.kind {
            DefectKind::Unordered(Conflict::SameValue, _) => {
                format!("threads store the same value, in no order, to {location}")
            }
            DefectKind::Unordered(Conflict::Volatile, _) => {
                format!("volatile accesses in no order to {location}")
            }
            DefectKind::Unordered(Conflict::Shuffled, _) => {
                format!("only a shuffle or a vote comes between two accesses to {location}")
            }
            DefectKind::Unordered(..) => format!("race on {location}"),
            DefectKind::UnwrittenMemory => format!("uninitialised read of {location}, which nothing wrote"),
            DefectKind::UnsetRegister(Some(name)) => {
                format!("uninitialised read of register {name}, which was never set")
            }
            DefectKind::UnsetRegister(None) => {
                "uninitialised read of a register that was never set".to_owned()
            }
            DefectKind::AbsentLane => {
                "a shuffle reads a lane that takes no part in it, so its result is undefined".to_owned()
            }
            DefectKind::NotInMask(mask) => {
                format!("mask mismatch: a thread is not in its own `sync` mask {:#010x}", mask.0)
            }
            DefectKind::Absent { mask: Some(mask) } => {
                format!("mask mismatch: a thread {how} a `sync` whose mask {:#010x} names it", mask.0)
            }
            DefectKind::Absent { mask: None } => {
                format!("barrier mismatch: a thread {how} a barrier of its whole block")
            }
            DefectKind::DifferentBarriers => {
                "barrier mismatch: threads meet from different barriers, or give different counts".to_owned()
            }
            _ => "a defect".to_owned(),
        }
    }

    /// What would put it right.
    pub(crate) fn help(&self) -> &'static str {
        match self.defect.kind {
            DefectKind::Unordered(Conflict::SameValue, _) => {
                "this is harmless while the values agree; otherwise let one thread store"
            }
            DefectKind::Unordered(Conflict::Volatile, _) => {
                "this suits a flag; for data add __syncwarp() or __syncthreads(), as volatile orders nothing"
            }
            DefectKind::Unordered(Conflict::Shuffled, _) => {
                "PTX does not promise that these order memory: add __syncwarp()"
            }
            DefectKind::Unordered(_, remedy) => remedy_text(remedy),
            DefectKind::UnwrittenMemory => {
                "write it first: shared and local memory, and a new buffer, hold whatever was there before"
            }
            DefectKind::UnsetRegister(_) => "set it on every path that leads here",
            DefectKind::AbsentLane => {
                "let every lane run the shuffle, with a neutral value, or ignore what comes from those that do not"
            }
            DefectKind::NotInMask(_) | DefectKind::Absent { mask: Some(_) } => {
                "name just the lanes that come here: take the mask from __ballot_sync() before the branch"
            }
            _ => "every thread of the block should reach the same __syncthreads(): move it out of the branch",
        }
    }
}

fn remedy_text(remedy: Remedy) -> &'static str {
    match remedy {
        Remedy::WarpBarrier => {
            "put a barrier between the two: __syncthreads() (bar.sync), or __syncwarp() if only lanes of one warp share this"
        }
        Remedy::BlockFences => {
            "put __syncthreads() (bar.sync) between the two or, if a flag or a lock guards this, a fence \
             (__threadfence_block()) before it is released and after it is taken"
        }
        Remedy::Fences => {
            "if a flag or an atomic guards this, it needs a fence (__threadfence()) before it is set and after it is seen; \
             no barrier reaches across blocks"
        }
        Remedy::WiderScope => {
            "the scope of a block (.cta, _block) does not reach another block: widen the atomic or the fence to the GPU"
        }
        Remedy::Atomic => {
            "update it with an atomic such as atomicAdd(), or give each thread a place of its own"
        }
        Remedy::AnotherLaunch => {
            "no barrier reaches across blocks: use atomics, another buffer, or a second launch for the later access"
        }
        Remedy::ClusterBarrier => {
            "put a cluster barrier between the two: cluster.sync() (barrier.cluster), whose arrival must not be .relaxed"
        }
        Remedy::WaitForCopy => {
            "the first is a copy that may still be under way: wait for its group (cp.async.wait_group) or its mbarrier, \
             and then pass a barrier if another thread waited"
        }
        Remedy::WaitForProduct => {
            "the tensor cores may still be reading: wait for them (wgmma.wait_group), and tell whoever writes next by a \
             barrier or an mbarrier"
        }
        Remedy::WaitBeforeCopy => {
            "the second is a copy: start it only after a barrier or an mbarrier that the first thread has come to"
        }
        _ => "put a barrier, __syncthreads() (bar.sync), between the two",
    }
}

/// A word for programs, and words for people.
pub(crate) fn deed_words(deed: Deed) -> (&'static str, &'static str) {
    match deed {
        Deed::Read => ("read", "read by"),
        Deed::Write => ("write", "write by"),
        Deed::Atomic => ("atomic", "atomic write by"),
        Deed::Use(Use::Branch) => ("branch", "it decides a branch of"),
        Deed::Use(Use::Address) => ("address", "it makes an address of"),
        Deed::Use(_) => ("result", "it is stored by"),
        Deed::Arrive => ("arrive", "reached by"),
        Deed::Exit => ("exit", "exit of"),
        Deed::Bypass => ("bypass", "passed, on the way to this write, by"),
        _ => ("other", "by"),
    }
}

impl fmt::Display for KernelDefect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n  in kernel `{}`", self.message(), self.kernel)?;
        for site in &self.defect.sites {
            let place = site.place;
            write!(f, "\n  {} block {}, thread {}", deed_words(site.deed).1, place.block, place.thread)?;
            for line in self.listing.lines_of(place.origin) {
                write!(f, "\n      {line}: {}", line.excerpt(QUOTE_WIDTH))?;
            }
        }
        write!(f, "\n  help: {}", self.help())
    }
}
