//! Registers and the other things that an instruction reads.

use bitflags::bitflags;
use smallvec::SmallVec;

use crate::Pc;

/// One of a warp's sets of registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum RegisterFile {
    /// 32 bits in each lane.
    General,
    /// 32 bits for the whole warp.
    Uniform,
    /// One bit in each lane.
    Predicate,
    /// One bit for the whole warp.
    UniformPredicate,
    /// A convergence barrier: the lanes that will meet at it.
    Convergence,
}

impl RegisterFile {
    /// How many registers an instruction can name in this file.
    pub const fn size(self) -> u16 {
        match self {
            Self::General => 255,
            Self::Uniform => 63,
            Self::Predicate | Self::UniformPredicate => 7,
            Self::Convergence => 16,
        }
    }

    /// Whether the warp has one value for all its lanes.
    pub const fn is_uniform(self) -> bool {
        matches!(self, Self::Uniform | Self::UniformPredicate)
    }
}

/// `count` consecutive registers: one, a 64-bit pair with the low half first, or a vector.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Register {
    /// The file that holds them.
    pub file: RegisterFile,
    /// The number of the first.
    pub index: u16,
    /// How many.
    pub count: u8,
}

impl Register {
    /// One register.
    pub const fn single(file: RegisterFile, index: u16) -> Self {
        Self { file, index, count: 1 }
    }

    /// The number of each register.
    pub fn indices(self) -> std::ops::Range<u16> {
        self.index..self.index + u16::from(self.count)
    }
}

/// Where a source operand comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Value {
    /// Registers.
    Register(Register),
    /// Bits in the instruction. A predicate is 0 or 1; SASS's `RZ` is 0 and its `PT` is 1.
    Immediate(u64),
    /// A word or a pair of words in a constant bank.
    Constant {
        /// Which bank.
        bank: u8,
        /// The offset in bytes.
        offset: u32,
    },
    /// An instruction's place: a branch target or, as data, its byte address.
    Code(Pc),
}

bitflags! {
    /// What a [`Compute`](crate::Compute) instruction does to a source before using it. Other
    /// instructions take only `NOT`, on predicates.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct Modifier: u8 {
        /// `-x`, in the type that the instruction gives the operand; after `ABSOLUTE`.
        const NEGATE = 1;
        /// `|x|` of a floating-point number.
        const ABSOLUTE = 1 << 1;
        /// `~x` of an integer, `!p` of a predicate.
        const NOT = 1 << 2;
        /// The low 16 bits in both halves. With `HIGH_HALF`, the halves swapped.
        const LOW_HALF = 1 << 3;
        /// The high 16 bits in both halves.
        const HIGH_HALF = 1 << 4;
    }
}

/// A source operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Operand {
    /// Where it comes from.
    pub value: Value,
    /// What is done to it on the way.
    pub modifier: Modifier,
}

impl Operand {
    /// The number 0, or the predicate that is always false.
    pub const ZERO: Self = Self::immediate(0);
    /// The predicate that is always true.
    pub const TRUE: Self = Self::immediate(1);

    /// These bits.
    pub const fn immediate(bits: u64) -> Self {
        Self { value: Value::Immediate(bits), modifier: Modifier::empty() }
    }

    /// The registers that it reads, if any.
    pub fn register(self) -> Option<Register> {
        match self.value {
            Value::Register(register) => Some(register),
            _ => None,
        }
    }
}

impl From<Value> for Operand {
    fn from(value: Value) -> Self {
        Self { value, modifier: Modifier::empty() }
    }
}

impl From<Register> for Operand {
    fn from(register: Register) -> Self {
        Value::Register(register).into()
    }
}

/// What an instruction expects in one operand position.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum OperandKind {
    /// So many 32-bit words: registers, an immediate or a constant.
    Words(u8),
    /// A part of an address: one register, which is zero-extended, a pair, or an immediate.
    Address,
    /// A predicate.
    Predicate,
    /// A convergence barrier.
    Convergence,
    /// A [`Value::Code`].
    Label,
}

impl OperandKind {
    /// The registers that it takes. A part of an address may also take two.
    pub const fn registers(self) -> u8 {
        if let Self::Words(words) = self { words } else { 1 }
    }
}

/// The operands that an instruction takes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Shape {
    /// What it writes.
    pub destinations: SmallVec<[OperandKind; 4]>,
    /// What it reads.
    pub sources: SmallVec<[OperandKind; 8]>,
}

impl Shape {
    /// The shape with these operands.
    pub fn new(destinations: &[OperandKind], sources: &[OperandKind]) -> Self {
        Self { destinations: destinations.into(), sources: sources.into() }
    }
}
