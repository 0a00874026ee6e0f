//! Instructions on virtual registers.

use isa::{Compute, Modifier, Op, Origin};
use smallvec::{SmallVec, smallvec};

use super::{FunctionId, Reg, Slot};

/// Thirty-two bits, or one predicate, that an instruction reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Word {
    Reg(Reg),
    /// A predicate is 0 or 1.
    Immediate(u32),
    Constant {
        bank: u8,
        offset: u32,
    },
    /// The local address of the function's stack frame.
    Frame,
    /// A value that nothing set, so that any bits will do.
    Undefined,
}

impl Word {
    pub(crate) const ZERO: Self = Self::Immediate(0);
    pub(crate) const TRUE: Self = Self::Immediate(1);

    pub(crate) fn reg(self) -> Option<Reg> {
        if let Self::Reg(reg) = self { Some(reg) } else { None }
    }

    pub(crate) fn immediate(self) -> Option<u32> {
        if let Self::Immediate(bits) = self { Some(bits) } else { None }
    }
}

impl From<Reg> for Word {
    fn from(reg: Reg) -> Self {
        Self::Reg(reg)
    }
}

impl From<u32> for Word {
    fn from(bits: u32) -> Self {
        Self::Immediate(bits)
    }
}

/// A source operand: one word, or a tuple of them with the lowest first.
///
/// The words of a tuple are unrelated values, and any kind of word may stand anywhere. The compiler moves
/// them into aligned consecutive registers where the hardware needs that.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Source {
    pub words: SmallVec<[Word; 2]>,
    modifier: u8,
}

impl Source {
    pub(crate) fn tuple(words: impl IntoIterator<Item = impl Into<Word>>) -> Self {
        Self { words: words.into_iter().map(Into::into).collect(), modifier: 0 }
    }

    /// A 64-bit immediate.
    pub(crate) fn wide(bits: u64) -> Self {
        Self::tuple([bits as u32, (bits >> 32) as u32])
    }

    pub(crate) fn modifier(&self) -> Modifier {
        Modifier::from_bits_retain(self.modifier)
    }

    /// With these modifiers in place of its own.
    pub(crate) fn with(self, modifier: Modifier) -> Self {
        Self { modifier: modifier.bits(), ..self }
    }

    /// Its only word, if it has no modifier.
    pub(crate) fn plain(&self) -> Option<Word> {
        (self.modifier == 0 && self.words.len() == 1).then(|| self.words[0])
    }

    /// Whether an instruction can hold it without registers: an immediate, or an aligned constant.
    pub(crate) fn is_literal(&self) -> bool {
        match self.words[..] {
            [Word::Constant { .. }] => true,
            [Word::Constant { bank, offset }, high] => {
                offset % 8 == 0 && high == Word::Constant { bank, offset: offset + 4 }
            }
            _ => self.bits().is_some() || self.words.iter().all(|&word| word == Word::ZERO),
        }
    }

    /// The bits of one or two immediate words, before the modifier.
    pub(crate) fn bits(&self) -> Option<u64> {
        match self.words[..] {
            [Word::Immediate(low)] => Some(low.into()),
            [Word::Immediate(low), Word::Immediate(high)] => Some(u64::from(high) << 32 | u64::from(low)),
            _ => None,
        }
    }
}

impl<T: Into<Word>> From<T> for Source {
    fn from(word: T) -> Self {
        Self { words: smallvec![word.into()], modifier: 0 }
    }
}

impl From<Condition> for Source {
    fn from(condition: Condition) -> Self {
        let modifier = if condition.negated { Modifier::NOT } else { Modifier::empty() };
        Self::from(condition.predicate).with(modifier)
    }
}

/// A predicate or its negation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Condition {
    pub predicate: Word,
    pub negated: bool,
}

impl Condition {
    pub(crate) fn new(predicate: impl Into<Word>, negated: bool) -> Self {
        Self { predicate: predicate.into(), negated }
    }

    /// Its outcome, if that is the same on every run.
    pub(crate) fn known(self) -> Option<bool> {
        match self.predicate {
            Word::Immediate(bit) => Some((bit != 0) != self.negated),
            Word::Undefined => Some(self.negated),
            _ => None,
        }
    }
}

impl std::ops::Not for Condition {
    type Output = Self;
    fn not(self) -> Self {
        Self { negated: !self.negated, ..self }
    }
}

/// A destination operand: the registers of one result, lowest first. An empty one discards the result.
pub(crate) type Destination = SmallVec<[Reg; 4]>;

/// What an instruction does: a machine operation, or one that the compiler turns into some.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Opcode {
    /// With the operands of [`Op::shape`]. Never a branch or an exit, which are terminators.
    Machine(Op),
    /// `register = word`, of any one file. A predicate may be negated.
    Copy,
    /// `register =`: the local address of a slot in the function's stack frame.
    SlotAddress(Slot),
    /// `pair = a * b + c`, all of 64 bits. Only the optimiser makes it.
    WideMad,
    /// `results = arguments`, with an operand for each word.
    Call(FunctionId),
    /// `results = address, arguments`, where the address is a [`FunctionId::address`].
    CallIndirect,
}

impl From<Op> for Opcode {
    fn from(op: Op) -> Self {
        Self::Machine(op)
    }
}

impl From<isa::compute::Opcode> for Opcode {
    fn from(opcode: isa::compute::Opcode) -> Self {
        Self::Machine(opcode.into())
    }
}

impl From<Compute> for Opcode {
    fn from(compute: Compute) -> Self {
        Self::Machine(Op::Compute(compute))
    }
}

/// What a function and its callees may do to the lanes that enter it together.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Behaviour {
    /// They return together.
    #[default]
    Together,
    /// They may return apart, and can be waited for.
    Scatters,
    /// They may be waiting for another thread, and yield.
    Polls,
}

/// An operation and its operands.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Instruction {
    pub opcode: Opcode,
    pub guard: Option<Condition>,
    pub destinations: SmallVec<[Destination; 1]>,
    pub sources: Vec<Source>,
    /// In SSA form, under a guard: what each written register holds in the lanes that do not pass.
    pub otherwise: Vec<Word>,
    /// Whether a floating-point multiply or add may become part of a fused multiply-add.
    pub fusable: bool,
    /// Whether it is done even where an equal instruction has the result already.
    pub is_unshared: bool,
    /// For a call, what the callee may do to the warp.
    pub callee: Behaviour,
    pub origin: Origin,
    /// Its place before coalescing, by which the debugger's names find it again.
    pub point: Option<u32>,
}

impl Instruction {
    pub(crate) fn new(
        opcode: impl Into<Opcode>,
        destinations: impl IntoIterator<Item = Destination>,
        sources: impl IntoIterator<Item = Source>,
        origin: Origin,
    ) -> Self {
        Self {
            opcode: opcode.into(),
            guard: None,
            destinations: destinations.into_iter().collect(),
            sources: sources.into_iter().collect(),
            otherwise: Vec::new(),
            fusable: false,
            is_unshared: false,
            callee: Behaviour::default(),
            origin,
            point: None,
        }
    }

    /// Computes the same first result in another way. Returns true, for the rule that does so.
    pub(crate) fn rewrite(
        &mut self,
        opcode: impl Into<Opcode>,
        sources: impl IntoIterator<Item = Source>,
    ) -> bool {
        (self.opcode, self.sources, self.fusable) = (opcode.into(), sources.into_iter().collect(), false);
        self.destinations.resize(self.op().map_or(1, |op| op.shape().destinations.len()), smallvec![]);
        true
    }

    pub(crate) fn copy(to: Reg, from: impl Into<Word>, origin: Origin) -> Self {
        Self::new(Opcode::Copy, [smallvec![to]], [Source::from(from.into())], origin)
    }
}
