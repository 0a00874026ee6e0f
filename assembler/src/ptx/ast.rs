//! The syntax tree. Names borrow from the source, and constant expressions are already folded.

use smallvec::SmallVec;

use super::{Constant, Space, Type};
use crate::source::Span;

/// A name, or a dotted word without its dot.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Word<'s> {
    pub(crate) text: &'s str,
    pub(crate) span: Span,
}

#[derive(Debug, Default)]
pub(crate) struct Module<'s> {
    pub(crate) variables: Vec<Variable<'s>>,
    /// Declarations and definitions alike, in the file's order.
    pub(crate) functions: Vec<Function<'s>>,
    /// `.alias NEW, OLD`.
    pub(crate) aliases: Vec<(Word<'s>, Word<'s>)>,
    /// The paths that `.file` numbers, in the order of their numbers.
    pub(crate) files: Vec<(u32, String)>,
    /// Whether `.target` says `debug`, as after `nvcc -G`.
    pub(crate) is_debug: bool,
}

#[derive(Debug)]
pub(crate) struct Function<'s> {
    pub(crate) name: Word<'s>,
    pub(crate) is_kernel: bool,
    pub(crate) results: Vec<Variable<'s>>,
    pub(crate) parameters: Vec<Variable<'s>>,
    pub(crate) tuning: Tuning,
    /// Where the body is. Its syntax has been checked, but its tree is built only when the function
    /// is compiled, so that a huge library costs no more memory than the kernel taken from it.
    pub(crate) body: Option<Span>,
}

/// The directives between a kernel's parameters and its body.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tuning {
    pub(crate) max_registers: Option<u32>,
    pub(crate) max_threads: Option<[u32; 3]>,
    pub(crate) required_threads: Option<[u32; 3]>,
    pub(crate) min_blocks_per_sm: Option<u32>,
    pub(crate) required_cluster: Option<[u32; 3]>,
    pub(crate) is_explicit_cluster: bool,
    pub(crate) max_cluster_blocks: Option<u32>,
    pub(crate) blocks_are_clusters: bool,
}

/// A register, parameter or variable in memory.
#[derive(Debug)]
pub(crate) struct Variable<'s> {
    pub(crate) name: Word<'s>,
    pub(crate) space: Space,
    pub(crate) is_extern: bool,
    pub(crate) ty: Type,
    /// 1, or the length of a `.v2`, `.v4` or `.v8`.
    pub(crate) lanes: u32,
    pub(crate) align: u32,
    pub(crate) shape: Shape,
    pub(crate) initializer: Option<Box<Initializer<'s>>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shape {
    Single,
    /// This many elements, over all dimensions.
    Array(u64),
    /// `name[]`, whose size is given at launch.
    Unsized,
    /// `%r<8>`: the variables `%r0` to `%r7`.
    Numbered(u32),
}

impl Variable<'_> {
    pub(crate) fn element_bytes(&self) -> u32 {
        self.ty.bytes() * self.lanes
    }

    pub(crate) fn bytes(&self) -> u64 {
        let elements = match self.shape {
            Shape::Single | Shape::Numbered(_) => 1,
            Shape::Array(elements) => elements,
            Shape::Unsized => 0,
        };
        elements.saturating_mul(self.element_bytes().into())
    }
}

#[derive(Debug, Default)]
pub(crate) struct Initializer<'s> {
    /// The variable's first bytes. The rest are zero.
    pub(crate) bytes: Vec<u8>,
    pub(crate) addresses: Vec<InitialAddress<'s>>,
}

/// The address of a variable or function in an initialiser.
#[derive(Debug)]
pub(crate) struct InitialAddress<'s> {
    pub(crate) offset: u64,
    pub(crate) symbol: Word<'s>,
    pub(crate) addend: i64,
    /// `generic(name)`, not the address within its own state space.
    pub(crate) is_generic: bool,
    /// The first byte of the address that is stored: `0xFF00(name)` stores byte 1.
    pub(crate) first_byte: u32,
}

/// One item of a body. Nested blocks are flattened between `Open` and `Close`.
#[derive(Debug)]
pub(crate) enum Statement<'s> {
    Open,
    Close,
    Declaration(Variable<'s>),
    Label(Word<'s>),
    /// `NAME: .branchtargets A, B;`
    BranchTargets(Word<'s>, Vec<Word<'s>>),
    /// `NAME: .calltargets f, g;` or `NAME: .callprototype ...;`
    CallTargets(Word<'s>),
    Location(Location),
    /// `.pragma "nounroll";`
    NoUnroll,
    Instruction(Instruction<'s>),
}

/// `.loc`: where the instructions that follow came from.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Location {
    pub(crate) position: Position,
    pub(crate) inlined_at: Option<Position>,
}

#[derive(Clone, Copy, Debug, Hash, PartialEq, Eq)]
pub(crate) struct Position {
    pub(crate) file: u32,
    pub(crate) line: u32,
    pub(crate) column: u32,
}

#[derive(Debug)]
pub(crate) struct Instruction<'s> {
    pub(crate) guard: Option<Box<Operand<'s>>>,
    pub(crate) opcode: Word<'s>,
    pub(crate) modifiers: SmallVec<[Word<'s>; 3]>,
    pub(crate) operands: Vec<Operand<'s>>,
}

impl Instruction<'_> {
    /// The opcode with its modifiers.
    pub(crate) fn name_span(&self) -> Span {
        self.opcode.span.to(self.modifiers.last().unwrap_or(&self.opcode).span)
    }
}

#[derive(Debug)]
pub(crate) struct Operand<'s> {
    pub(crate) kind: OperandKind<'s>,
    pub(crate) span: Span,
}

#[derive(Debug)]
pub(crate) enum OperandKind<'s> {
    Constant(Constant),
    /// A register, variable, function or label.
    Name(&'s str),
    /// `%tid.x`, `%v.w`, `%r1.b0`.
    Component(&'s str, &'s str),
    /// `name+4`.
    Offset(&'s str, i64),
    /// `array[index]`.
    Element(&'s str, Box<Operand<'s>>),
    /// `_`: a result that is not wanted.
    Sink,
    /// `!p`.
    Not(Box<Operand<'s>>),
    /// `-a`, which only the video instructions take.
    Negated(Box<Operand<'s>>),
    /// `d|p`.
    Pair(Box<[Operand<'s>; 2]>),
    /// `[address]`, or `[texture, {x, y}]`.
    Address(Vec<Operand<'s>>),
    /// `{a, b}`.
    Vector(Vec<Operand<'s>>),
    /// `(a, b)` in a call.
    List(Vec<Operand<'s>>),
}
