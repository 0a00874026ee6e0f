//! What the checkers find.

use std::sync::Arc;

use isa::{LaneMask, Pc, Program, SourceLine, abi};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Subject;
use crate::{Address, GlobalMemory, LaunchId, MemorySpace, Place};

/// Past this many of each severity, a run's defects say nothing new.
const MOST_DEFECTS: usize = 1000;

/// A bug in a kernel, or something that may be one.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Defect {
    /// What is wrong.
    pub kind: DefectKind,
    /// How sure it is to be a bug.
    pub severity: Severity,
    /// The launch in which it first showed.
    pub launch: LaunchId,
    /// The program that holds the kernel.
    pub program: Arc<Program>,
    /// An index into the program's kernels.
    pub kernel_index: usize,
    /// The one or two threads that show it, in the order in which they acted.
    pub sites: Vec<Site>,
    /// The memory that it concerns.
    pub variable: Option<Variable>,
}

/// How sure a defect is to be a bug.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Severity {
    /// Programs do this on purpose, and it works.
    Warning,
    /// The kernel is at fault.
    Error,
}

/// What is wrong.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DefectKind {
    /// Two threads access the same bytes, one of them writes, and nothing orders the two.
    Unordered(Conflict, Remedy),
    /// A value is used that was read from memory that nothing wrote.
    UnwrittenMemory,
    /// A value is used that was read from a register that nothing set, with its name if that is known.
    UnsetRegister(Option<String>),
    /// A value is used that a shuffle took from a lane that did not take part.
    AbsentLane,
    /// A thread executes a `*.sync` instruction with this mask, which leaves the thread out.
    NotInMask(LaneMask),
    /// A thread ends without coming to a barrier, or to a `*.sync` instruction whose mask names it.
    Absent {
        /// The mask, or none for a block barrier.
        mask: Option<LaneMask>,
    },
    /// Threads meet at one barrier from different instructions, or with different counts.
    DifferentBarriers,
}

/// Why two accesses that nothing orders are, or may not be, a race.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Conflict {
    /// The result depends on their order.
    Race,
    /// The threads store the same value.
    SameValue,
    /// Both are volatile, or one is and the other atomic.
    Volatile,
    /// They are in one warp, with a shuffle or a vote between them.
    Shuffled,
}

/// The synchronisation that is missing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Remedy {
    /// A warp barrier.
    WarpBarrier,
    /// A block barrier.
    BlockBarrier,
    /// Fences around the flag or the atomic by which threads of one block signal.
    BlockFences,
    /// Likewise for threads of different blocks.
    Fences,
    /// A scope that includes both threads, for an atomic or a fence that there is.
    WiderScope,
    /// An atomic, for one instruction by which many threads update one location.
    Atomic,
    /// A launch of its own, as no barrier reaches across blocks.
    AnotherLaunch,
    /// A cluster barrier, between blocks that reach the same shared memory.
    ClusterBarrier,
    /// A wait for the copy that makes the first access.
    WaitForCopy,
    /// A wait for the `wgmma` that makes the first access.
    WaitForProduct,
    /// A barrier or an mbarrier ahead of the copy that makes the second access.
    WaitBeforeCopy,
}

/// A thread at an instruction, and what it did there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Site {
    /// Who and where.
    pub place: Place,
    /// What.
    pub deed: Deed,
}

/// What a thread did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Deed {
    /// It read memory or a register.
    Read,
    /// It wrote memory.
    Write,
    /// It updated memory atomically.
    Atomic,
    /// It used a value.
    Use(Use),
    /// It came to a barrier or a `*.sync` instruction.
    Arrive,
    /// It ended.
    Exit,
    /// It went on to work that comes after a barrier.
    Bypass,
}

/// How a value changes what a kernel does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Use {
    /// It decides where the thread goes, or whether an instruction has its effect.
    Branch,
    /// It is part of an address.
    Address,
    /// It goes to global memory.
    Result,
}

/// A place in memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Variable {
    /// Which memory.
    pub space: MemorySpace,
    /// The address there.
    pub address: u64,
    /// The size of the access.
    pub bytes: u32,
    /// The buffer or shared variable that holds the address, with the offset in it.
    pub within: Option<(String, u64)>,
}

impl Variable {
    pub(super) fn at(space: MemorySpace, address: u64, bytes: u32) -> Option<Self> {
        Some(Self { space, address, bytes, within: None })
    }

    fn holder(&self, kernel: &isa::Kernel, memory: &GlobalMemory) -> Option<(String, u64)> {
        let (name, start) = match self.space {
            MemorySpace::Global => {
                let buffer = memory.nearest(Address(self.address))?;
                (buffer.name.clone(), buffer.address.0)
            }
            MemorySpace::Shared => {
                let (address, dynamic) = (self.address as u32, abi::SHARED_START + kernel.shared_bytes);
                let holds = |region: &&isa::Region| {
                    region.addresses.contains(&address)
                        || address >= dynamic && region.addresses.start == dynamic
                };
                match kernel.shared_variables.iter().find(holds) {
                    Some(region) => (format!("`{}`", region.name), region.addresses.start.into()),
                    None if address >= dynamic => ("the dynamic array".to_owned(), dynamic.into()),
                    None => return None,
                }
            }
            _ => return None,
        };
        Some((name, self.address.checked_sub(start)?))
    }
}

/// A line that the kernel's author wrote: the source's if it is known, as a compiler repeats it in the PTX.
type Line = Result<SourceLine, u32>;

/// What tells defects apart: the kernel, the kind and the lines.
type Key = (String, std::mem::Discriminant<DefectKind>, [Option<Line>; 2]);

impl Defect {
    /// Whether the two tell of the same lines in the same way, whichever compilation they were found in.
    pub fn repeats(&self, other: &Self) -> bool {
        self.key() == other.key()
    }

    fn key(&self) -> Key {
        let line = |site: &Site| site.place.origin.source.ok_or(site.place.origin.line);
        let mut lines = [0, 1].map(|index| self.sites.get(index).map(line));
        match self.kind {
            DefectKind::Unordered(..) | DefectKind::DifferentBarriers => lines.sort(),
            _ => lines[1] = None,
        }
        (
            self.program.kernels[self.kernel_index].signature.name.clone(),
            std::mem::discriminant(&self.kind),
            lines,
        )
    }
}

/// Keeps the first of each defect.
#[derive(Default)]
pub(super) struct Log {
    fresh: Vec<Defect>,
    worst: FxHashMap<Key, Severity>,
    /// By severity.
    pub counts: [usize; 2],
    /// What the latest launches have come across, which a buggy kernel does millions of times.
    met: FxHashSet<(LaunchId, [Pc; 2], Severity)>,
}

impl Log {
    /// Notes the defect that `describe` gives, unless these instructions have been noted before.
    #[inline]
    pub(super) fn add(
        &mut self,
        subject: &Subject,
        (instructions, severity): ([Pc; 2], Severity),
        describe: impl FnOnce() -> (DefectKind, Vec<Site>, Option<Variable>),
    ) {
        if self.met.insert((subject.launch, instructions, severity)) {
            let (kind, sites, variable) = describe();
            let (launch, program, kernel_index) =
                (subject.launch, Arc::clone(&subject.program), subject.kernel_index);
            self.keep(Defect { kind, severity, launch, program, kernel_index, sites, variable });
        }
    }

    fn keep(&mut self, defect: Defect) {
        let (key, count) = (defect.key(), &mut self.counts[defect.severity as usize]);
        if self.worst.get(&key) < Some(&defect.severity) && *count < MOST_DEFECTS {
            *count += 1;
            self.fresh.retain(|milder| defect.severity == Severity::Warning || milder.key() != key);
            self.worst.insert(key, defect.severity);
            self.fresh.push(defect);
        }
    }

    pub(super) fn take(&mut self, memory: &GlobalMemory) -> Vec<Defect> {
        self.met.clear();
        for Defect { variable, program, kernel_index, .. } in &mut self.fresh {
            if let Some(variable) = variable {
                variable.within = variable.holder(&program.kernels[*kernel_index], memory);
            }
        }
        std::mem::take(&mut self.fresh)
    }
}
