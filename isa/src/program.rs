//! An assembled module: kernels, variables and where they came from.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use crate::{Instruction, Pc, Register};

/// Kernels and the variables that they share.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Program {
    /// The kernels that were asked for.
    pub kernels: Vec<Kernel>,
    /// The `.global` and `.const` variables.
    pub variables: Vec<Variable>,
    /// The files that [`SourceLine`]s point into.
    pub files: Vec<SourceFile>,
}

/// An entry point, with a copy of every function that it may call.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Kernel {
    /// Its name and parameters.
    pub signature: Signature,
    /// Every thread starts at the first instruction.
    pub code: Vec<Instruction>,
    /// Where each instruction came from.
    pub origins: Vec<Origin>,
    /// The dependence counters of the first so many instructions. With none, the timing model assigns its own.
    pub counters: Vec<crate::CounterUse>,
    /// The general registers that a thread is given, which decides occupancy.
    pub registers: u32,
    /// The block barriers that it uses.
    pub barriers: u32,
    /// Static shared memory. Dynamic shared memory starts right after, so this includes the padding for it.
    pub shared_bytes: u32,
    /// The stack that a thread needs, not counting recursion.
    pub stack_bytes: u32,
    /// Whether the stack's depth is only known at run time, so that the config's stack is added.
    pub dynamic_stack: bool,
    /// Whether it was compiled for a debugger, so that no instruction starts before the last has ended.
    pub is_debug: bool,
    /// Whether `alloca` needs an area of the config's stack size above the initial stack pointer.
    pub alloca_area: bool,
    /// Whether it can tell that it runs in a cluster, and so has its block's rank in its shared addresses.
    pub is_cluster_aware: bool,
    /// The part of the stack that holds spilled registers.
    pub spill_bytes: u32,
    /// Its own constant banks: all but the launch bank and the user bank.
    pub banks: Vec<ConstantBank>,
    /// Its shared variables, by shared address, for messages.
    pub shared_variables: Vec<Region>,
    /// Where the source's registers live, for the debugger.
    pub register_homes: Vec<RegisterHome>,
    /// What the source asked of some instructions, for the checkers.
    pub intents: BTreeMap<Pc, Intent>,
}

/// What the source meant by an instruction, where machine code does not show it. Never changes a result or a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Intent {
    /// A `bar.warp.sync`, which is a `nop` where the lanes are known to be together.
    WarpBarrier,
    /// A warp sync that only gathers the lanes for a shuffle or a vote.
    Gather,
    /// A block barrier that threads may reach at different instructions.
    Unaligned,
    /// A load or an atomic that acquires.
    Acquire,
    /// A load or a store that is volatile or only bypasses a cache, and so was not written as an atomic.
    Volatile,
    /// A load or a store in a loop that stands for an atomic.
    PartOfAtomic,
}

/// What a launch must know of a kernel.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Signature {
    /// The name in the PTX, which may be mangled.
    pub name: String,
    /// The parameters in order.
    pub parameters: Vec<Parameter>,
    /// The most threads that a block may have (`.maxntid`).
    pub max_threads: Option<u32>,
    /// The only block size allowed (`.reqntid`).
    pub required_block: Option<Dim3>,
    /// The clusters that it may run in.
    pub cluster: crate::ClusterRules,
}

impl Signature {
    /// The size of all the parameters, with their padding.
    pub fn parameter_bytes(&self) -> u32 {
        self.parameters.last().map_or(0, |last| last.offset + last.bytes)
    }
}

/// One parameter of a kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Parameter {
    /// The name in the PTX.
    pub name: String,
    /// Bytes from [`abi::PARAMETERS`](crate::abi::PARAMETERS).
    pub offset: u32,
    /// Its size.
    pub bytes: u32,
    /// What its declaration says of its contents.
    pub kind: ParameterKind,
}

/// What a parameter's declared type says of its contents.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParameterKind {
    /// An integer or a pointer.
    Integer,
    /// A floating-point number.
    Float,
    /// Untyped bits, or a struct.
    Bytes,
}

/// The size of a grid or a block, or a place in one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "these are the axes")]
pub struct Dim3 {
    pub x: u32,
    pub y: u32,
    pub z: u32,
}

impl Dim3 {
    /// A size along x alone.
    pub const fn linear(x: u32) -> Self {
        Self { x, y: 1, z: 1 }
    }

    /// How many places a size holds.
    pub const fn count(self) -> u64 {
        (self.x as u64 * self.y as u64).saturating_mul(self.z as u64)
    }

    /// The place with this number, counting along x first.
    #[doc(hidden)]
    pub const fn place(self, number: u64) -> Self {
        let (x, y) = (self.x as u64, self.y as u64);
        Self { x: (number % x) as u32, y: (number / x % y) as u32, z: (number / x / y) as u32 }
    }
}

impl fmt::Display for Dim3 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "({}, {}, {})", self.x, self.y, self.z)
    }
}

/// An index into [`Program::variables`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct VariableId(pub u32);

/// A variable that lasts from launch to launch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Variable {
    /// The name in the PTX.
    pub name: String,
    /// Its size.
    pub bytes: u64,
    /// For a `.const` variable, its offset in [`abi::USER_BANK`](crate::abi::USER_BANK).
    pub constant_offset: Option<u32>,
    /// What it starts as.
    pub initialiser: Initialiser,
}

/// The first bytes of a variable or a bank. The rest is zero.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Initialiser {
    /// The bytes that are known before loading.
    pub bytes: Vec<u8>,
    /// The addresses that are not.
    pub relocations: Vec<Relocation>,
}

impl Initialiser {
    /// Appends a variable's address, and returns its offset.
    pub fn push_address(&mut self, variable: VariableId, addend: i64) -> u32 {
        let offset = self.bytes.len();
        self.bytes.extend([0; 8]);
        self.relocations.push(Relocation { offset: offset as u64, variable, addend });
        offset as u32
    }
}

/// A place where the loader writes a variable's 64-bit generic address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Relocation {
    /// Where to write.
    pub offset: u64,
    /// Whose address.
    pub variable: VariableId,
    /// What is added to the address.
    pub addend: i64,
}

/// A constant bank that belongs to one kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConstantBank {
    /// Its number.
    pub bank: u8,
    /// Its contents.
    pub initialiser: Initialiser,
}

/// A named range of addresses.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Region {
    /// The name in the PTX.
    pub name: String,
    /// Its addresses.
    pub addresses: Range<u32>,
}

/// Where an instruction came from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Origin {
    /// The line, from 1, in the text that was assembled; 0 when unknown.
    pub line: u32,
    /// The line that the text was compiled from, where it says so with `.loc`.
    pub source: Option<SourceLine>,
    /// Whether the register allocator added the instruction to spill or reload a register.
    pub is_spill: bool,
}

impl Origin {
    /// Its line, if that is known.
    pub fn known_line(self) -> Option<u32> {
        (self.line > 0).then_some(self.line)
    }
}

/// A line in one of [`Program::files`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SourceLine {
    /// An index into [`Program::files`].
    pub file: u32,
    /// The line, from 1.
    pub line: u32,
}

/// A file that the PTX was compiled from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceFile {
    /// The path that `.file` gives.
    pub path: String,
}

/// Where a register of the source lives while a stretch of code runs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RegisterHome {
    /// The name in the PTX.
    pub name: String,
    /// The instructions before which it holds.
    pub code: Range<Pc>,
    /// The machine registers.
    pub register: Register,
}
