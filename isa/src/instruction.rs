//! One machine instruction.

use smallvec::SmallVec;

use crate::{Op, Operand, Pipe, Register};

/// The index of an instruction in its kernel's code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Pc(pub u32);

impl Pc {
    /// The size of every instruction.
    #[doc(hidden)]
    pub const INSTRUCTION_BYTES: u32 = 16;

    /// The instruction that follows.
    #[inline(always)]
    pub const fn next(self) -> Self {
        Self(self.0 + 1)
    }

    /// As an index into the code.
    #[inline(always)]
    pub const fn index(self) -> usize {
        self.0 as usize
    }

    /// As data: bytes from the start of the kernel's code.
    #[inline(always)]
    #[doc(hidden)]
    pub const fn byte_address(self) -> u32 {
        self.0 * Self::INSTRUCTION_BYTES
    }
}

/// The predicate that a lane must satisfy to execute an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Guard {
    /// A predicate or a uniform predicate.
    pub predicate: Register,
    /// Whether it must be false.
    pub negated: bool,
}

/// An operation and its operands, as [`Op::shape`] lists them.
#[derive(Clone, Debug, PartialEq)]
pub struct Instruction {
    /// Which lanes execute it; all when absent.
    pub guard: Option<Guard>,
    /// What it does.
    pub op: Op,
    /// What it writes. `None` discards that result.
    pub destinations: SmallVec<[Option<Register>; 2]>,
    /// What it reads.
    pub sources: SmallVec<[Operand; 4]>,
}

impl From<Op> for Instruction {
    /// With no guard and no operands.
    fn from(op: Op) -> Self {
        Self { guard: None, op, destinations: SmallVec::new(), sources: SmallVec::new() }
    }
}

impl Instruction {
    /// The registers that it reads, the guard among them.
    pub fn reads(&self) -> impl Iterator<Item = Register> {
        let guard = self.guard.map(|guard| guard.predicate);
        self.sources.iter().filter_map(|source| source.register()).chain(guard)
    }

    /// The registers that it writes.
    pub fn writes(&self) -> impl Iterator<Item = Register> {
        self.destinations.iter().flatten().copied()
    }

    /// Whether it writes uniform registers, and so one result for the whole warp.
    pub fn is_uniform(&self) -> bool {
        self.writes().next().is_some_and(|register| register.file.is_uniform())
    }

    /// Whether no lane goes on to the next instruction.
    pub fn never_falls_through(&self) -> bool {
        let always = |position: usize| self.sources.get(position) == Some(&Operand::TRUE);
        self.guard.is_none()
            && match self.op {
                Op::Exit => always(0),
                Op::Branch(_) => always(1),
                Op::BranchIndirect(_) | Op::Trap => true,
                _ => false,
            }
    }

    /// The pipe that executes it. Arithmetic on uniform registers alone runs on the uniform datapath.
    pub fn pipe(&self) -> Pipe {
        let scalar = self.is_uniform() && self.reads().all(|register| register.file.is_uniform());
        match self.op.pipe() {
            Pipe::Alu | Pipe::IntAdd | Pipe::IntMul | Pipe::IntMulWide | Pipe::BitCount if scalar => {
                Pipe::Uniform
            }
            pipe => pipe,
        }
    }
}
