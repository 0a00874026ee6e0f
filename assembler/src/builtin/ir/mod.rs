//! The compiler's intermediate representation: machine operations on virtual registers.
//!
//! Every virtual register is one 32-bit word or one predicate, and a 64-bit value or a vector is only a tuple
//! of them at the operand that needs one. Packing and unpacking are then plain copies, and an unused upper half
//! is plain dead code.
//!
//! Lowering builds functions in which a register may be assigned many times. The compiler then puts them in SSA
//! form, where blocks take parameters in place of phi instructions.

mod builder;
mod instruction;
mod query;
mod text;

use std::ops::{Index, IndexMut};

use isa::{Origin, RegisterFile};

pub(crate) use builder::Builder;
pub(crate) use instruction::{Behaviour, Condition, Destination, Instruction, Opcode, Source, Word};

macro_rules! identifier {
    ($(#[$doc:meta] $name:ident),* $(,)?) => {$(
        #[$doc]
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub(crate) struct $name(pub u32);

        impl $name {
            pub(crate) fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

identifier! {
    /// A virtual register.
    Reg,
    /// A basic block.
    BlockId,
    /// A variable in a function's stack frame.
    Slot,
    /// A device function, by its number in the whole module.
    FunctionId,
}

impl FunctionId {
    /// The function's address as data. Each kernel has its own copy of the code, so this is an offset into a
    /// table, which means the same in every kernel and in a variable's initialiser.
    pub(crate) fn address(self) -> u32 {
        (self.index() as u32 + 1) * 4
    }
}

/// A kernel's body or a device function.
#[derive(Clone, Debug, Default)]
pub(crate) struct Function {
    pub name: String,
    /// The first is the entry, which nothing jumps to. Its parameters are the function's.
    pub blocks: Vec<Block>,
    /// The file that each virtual register belongs in.
    pub files: Vec<RegisterFile>,
    pub slots: Vec<SlotLayout>,
    /// The words that it returns.
    pub results: usize,
    /// The source's names for registers.
    pub names: Vec<Name>,
    /// Whether an indirect call may reach it.
    pub address_taken: bool,
}

/// The size and alignment of a [`Slot`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct SlotLayout {
    pub bytes: u32,
    pub alignment: u32,
}

/// A register of the source, and the virtual registers that hold it.
#[derive(Clone, Debug)]
pub(crate) struct Name {
    pub text: std::rc::Rc<str>,
    pub words: smallvec::SmallVec<[Word; 2]>,
}

/// Instructions that run in order.
#[derive(Clone, Debug, Default)]
pub(crate) struct Block {
    pub parameters: Vec<Reg>,
    pub instructions: Vec<Instruction>,
    pub terminator: Terminator,
    /// Where the terminator came from.
    pub origin: Origin,
    /// Whether it holds `.pragma "nounroll"`, which applies to the loop that it heads.
    pub never_unroll: bool,
    /// Whether it is rarely run. It then stays behind its branch however short it is, and is laid out last.
    pub is_rare: bool,
    /// Whether the source ends it with a jump, and does not just go on.
    pub has_written_jump: bool,
    /// Whether part of a warp may run it while the rest is elsewhere. Set once the blocks are final.
    pub may_diverge: bool,
}

/// A way into a block.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Edge {
    pub to: BlockId,
    /// The values of the block's parameters; none before SSA form.
    pub arguments: Vec<Word>,
}

impl From<BlockId> for Edge {
    fn from(to: BlockId) -> Self {
        Self { to, arguments: Vec::new() }
    }
}

/// How a block ends.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Terminator {
    Jump(Edge),
    /// Takes the first edge if the condition holds, and the second if not.
    Branch(Condition, [Edge; 2]),
    /// Takes the edge with this index.
    Table(Word, Vec<Edge>),
    /// Leaves a device function with these results.
    Return(Vec<Word>),
    /// Ends the thread.
    #[default]
    Exit,
    /// Stops the launch with an error.
    Trap,
}

impl Function {
    pub(crate) const ENTRY: BlockId = BlockId(0);

    pub(crate) fn new_reg(&mut self, file: RegisterFile) -> Reg {
        self.files.push(file);
        Reg(self.files.len() as u32 - 1)
    }

    pub(crate) fn add_block(&mut self, block: Block) -> BlockId {
        self.blocks.push(block);
        BlockId(self.blocks.len() as u32 - 1)
    }

    pub(crate) fn add_slot(&mut self, bytes: u32, alignment: u32) -> Slot {
        self.slots.push(SlotLayout { bytes, alignment });
        Slot(self.slots.len() as u32 - 1)
    }
}

impl Index<BlockId> for Function {
    type Output = Block;
    fn index(&self, block: BlockId) -> &Block {
        &self.blocks[block.index()]
    }
}

impl IndexMut<BlockId> for Function {
    fn index_mut(&mut self, block: BlockId) -> &mut Block {
        &mut self.blocks[block.index()]
    }
}
