//! The ways in which a kernel can go wrong.

mod address;
mod wait;

use isa::{Dim3, Origin, Pc};

pub use self::address::{AddressProblem, BadAddress};
pub use self::wait::{Wait, WarpPath};
use crate::{Address, Buffer, MemorySpace};

/// A kernel's error, which ends its launch.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{kind}")]
#[non_exhaustive]
pub struct Fault {
    /// What happened.
    pub kind: FaultKind,
    /// The thread at fault; for a hang, the first that runs or else the first that waits.
    pub place: Option<Place>,
}

impl Fault {
    /// What CUDA prints for a failed `assert`: a line for each thread, here those of the first warp to fail.
    pub fn assertion_messages(&self) -> Option<String> {
        let FaultKind::Assertion { condition, file, line, function, threads } = &self.kind else {
            return None;
        };
        let (block, triple) = (self.place?.block, |Dim3 { x, y, z }| format!("[{x},{y},{z}]"));
        let message = |&thread| {
            let (block, thread) = (triple(block), triple(thread));
            format!(
                "{file}:{line}: {function}: block: {block}, thread: {thread} Assertion `{condition}` failed.\n"
            )
        };
        Some(threads.iter().map(message).collect())
    }

    /// The end of a run that the user has stopped, with where the warps were.
    pub fn interrupted(paths: Vec<WarpPath>) -> Box<Self> {
        Self::with_paths(paths, FaultKind::Interrupted)
    }

    pub(crate) fn deadlock(paths: Vec<WarpPath>) -> Box<Self> {
        Self::with_paths(paths, FaultKind::Deadlock)
    }

    pub(crate) fn hang(paths: Vec<WarpPath>, polled: Vec<(MemorySpace, Buffer)>) -> Box<Self> {
        let spins = |path: &WarpPath| matches!(path.wait, Wait::Looping | Wait::Change { .. });
        if paths.iter().any(WarpPath::is_at_mbarrier) && !paths.iter().any(spins) {
            return Self::deadlock(paths);
        }
        Self::with_paths(paths, |paths| FaultKind::Hang { paths, polled })
    }

    pub(crate) fn cycle_limit(limit: u64, paths: Vec<WarpPath>) -> Box<Self> {
        Self::with_paths(paths, |paths| FaultKind::CycleLimit { limit, paths })
    }

    /// Blames a path that runs, if any does: the others only wait for it.
    fn with_paths(mut paths: Vec<WarpPath>, kind: impl FnOnce(Vec<WarpPath>) -> FaultKind) -> Box<Self> {
        paths.sort_by_key(|path| (path.place.block.z, path.place.block.y, path.place.block.x, path.warp));
        let runs =
            |path: &&WarpPath| matches!(path.wait, Wait::Running | Wait::Looping | Wait::Change { .. });
        let blamed =
            paths.iter().find(runs).or(paths.iter().find(|path| path.is_at_mbarrier())).or(paths.first());
        Box::new(Self { place: blamed.map(|path| path.place), kind: kind(paths) })
    }

    /// Where the warps were, if the kernel did not end.
    pub fn paths(&self) -> &[WarpPath] {
        match &self.kind {
            FaultKind::Deadlock(paths) | FaultKind::Interrupted(paths) => paths,
            FaultKind::Hang { paths, .. } | FaultKind::CycleLimit { paths, .. } => paths,
            _ => &[],
        }
    }
}

/// A thread at an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    /// The block in the grid.
    pub block: Dim3,
    /// The thread in the block.
    pub thread: Dim3,
    /// The instruction.
    pub pc: Pc,
    /// Its source line.
    pub origin: Origin,
}

/// What went wrong.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum FaultKind {
    /// A memory access that is not allowed.
    #[error("{0}")]
    Address(BadAddress),
    /// A `trap` instruction.
    #[error("the kernel executed `trap`")]
    Trap,
    /// A failed `assert`.
    #[error("assertion `{condition}` failed in {function} at {file}:{line}")]
    #[expect(missing_docs, reason = "the message explains the fields")]
    Assertion { condition: String, file: String, line: u32, function: String, threads: Vec<Dim3> },
    /// A read through a handle that names no texture object.
    #[error("invalid texture object {0:#x}: it was never created, or has been destroyed")]
    Texture(u32),
    /// A `free` of something that is not allocated. It is found as the launch ends, so it has no place.
    #[error(
        "the kernel called `free` on {0}, which did not come from the device's `malloc` or was freed before"
    )]
    Free(Address),
    /// An indirect branch or call to something that is not an instruction.
    #[error("invalid jump or call to code address {0:#x}")]
    Jump(u32),
    /// A block barrier with an impossible number or thread count.
    #[error(
        "invalid barrier {number} for {threads} threads: the number must be below 16, the count a multiple of 32"
    )]
    #[expect(missing_docs, reason = "the message explains the fields")]
    Barrier { number: u32, threads: u32 },
    /// A mistake in the use of a cluster.
    #[error("{0}")]
    Cluster(crate::ClusterFault),
    /// A `setmaxnreg` that goes the wrong way, or to an impossible count.
    #[error(
        "`setmaxnreg.{resize}` to {count} registers in a warp whose threads have {held}: `inc` may not lower the \
         count nor `dec` raise it, and it must be a multiple of 8 from 24 to 256"
    )]
    #[expect(missing_docs, reason = "the message explains the fields")]
    Resize { resize: isa::Resize, held: u32, count: u32 },
    /// A `wgmma` whose descriptor of a factor cannot be used.
    #[error("`{op}` has a bad descriptor {bits:#018x} for {factor}: {problem}")]
    #[expect(missing_docs, reason = "the message explains the fields")]
    Descriptor { op: isa::MatrixOp, factor: char, bits: u64, problem: isa::matrix::BadDescriptor },
    /// A `wgmma` in a warp that belongs to no whole warp group.
    #[error(
        "`{op}` needs a whole warp group of 128 threads, but the block of {threads} ends within this one"
    )]
    #[expect(missing_docs, reason = "the message explains the fields")]
    PartialWarpGroup { op: isa::MatrixOp, threads: u32 },
    /// An asynchronous copy or an mbarrier's instruction with operands that are not allowed.
    #[error("`{instruction}`: {problem}")]
    #[expect(missing_docs, reason = "the message explains the fields")]
    Async { instruction: &'static str, problem: String },
    /// No warp can ever go on.
    #[error("deadlock: every warp that is left waits for {}", match .0.iter().any(WarpPath::is_at_mbarrier) {
        true => "an mbarrier whose phase cannot end, or for warps that do",
        false => "threads that cannot arrive",
    })]
    Deadlock(Vec<WarpPath>),
    /// Some warps go round loops for ever, and the others wait for them.
    #[error("hang: the kernel can never finish, as {}", match .polled.is_empty() {
        true => "its warps are in endless loops or wait for ones that are",
        false => "every warp waits, or spins on memory that no thread will change",
    })]
    Hang {
        /// Where the warps are.
        paths: Vec<WarpPath>,
        /// The buffers and variables that the loops read.
        polled: Vec<(MemorySpace, Buffer)>,
    },
    /// The user stopped the run, and the kernel may be at no fault.
    #[error("interrupted")]
    Interrupted(Vec<WarpPath>),
    /// The launch ran past its limit.
    #[error("the kernel was still running at the limit of {limit} cycles (`--max-cycles`)")]
    CycleLimit {
        /// Cycles or, in the functional engine, one warp's instructions.
        limit: u64,
        /// Where the warps were.
        paths: Vec<WarpPath>,
    },
}

/// A fault whose warp and instruction only the caller knows. Boxed, so that results on the hot path stay small.
pub(crate) type LaneFault = Box<(usize, FaultKind)>;
