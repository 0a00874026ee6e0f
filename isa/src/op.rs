//! What an instruction does.

use strum::{Display, EnumString, VariantArray};

use crate::OperandKind::{Address, Convergence, Label, Predicate, Words};
use crate::{
    Access, Atomic, Compute, Modifier, Pipe, Scope, Shape, Space, SpecialRegister, TextureRead, Width,
};

/// An operation with its modifiers. Each variant's comment gives its operands as `destinations = sources`.
///
/// An *address* is three sources that are added up: a general register or pair, a uniform register or
/// pair, and a signed 64-bit immediate. An unused part is [`Operand::ZERO`](crate::Operand::ZERO).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// A function of the warp's registers alone.
    Compute(Compute),
    /// `value =`: reads a special register.
    ReadSpecial(SpecialRegister),
    /// An instruction of the tensor cores; see [`MatrixOp`](crate::MatrixOp) for its operands.
    Matrix(crate::MatrixOp),

    /// `data = address`.
    Load(Access),
    /// `data = address`, in a constant bank.
    LoadConstant {
        /// Which bank.
        bank: u8,
        /// How much.
        width: Width,
    },
    /// `= address, data`.
    Store(Access),
    /// `old = address, a, b`.
    Atomic(Atomic),
    /// `channels, further channels = handle, coordinates`.
    Texture(TextureRead),
    /// `= address`: asks for a global line to be brought into L2. A bad address is ignored.
    Prefetch,
    /// Waits until the warp's earlier writes are visible in the scope. Beyond the block it also empties L1.
    Fence(Scope),
    /// Empties L1, which makes a strong load an acquire (SASS's `CCTL.IVALL`).
    InvalidateL1,
    /// An asynchronous copy, or a way to wait for one; see [`AsyncOp`](crate::AsyncOp) for its operands.
    Async(crate::AsyncOp),

    /// `= label, condition`: the lanes that pass both the guard and the condition go to the label.
    Branch(BranchKind),
    /// `= register, offset`: each lane goes to the code byte address `register + offset`, modulo 2³².
    BranchIndirect(BranchKind),
    /// `= label, mask`: all the lanes here branch, unless those that pass the guard are just the mask's
    /// live lanes (SASS's `BRA.DIV`).
    BranchIfDiverged,
    /// `= condition`: the lanes that pass both the guard and the condition end.
    Exit,
    /// `barrier =`: the lanes here become the members of a convergence barrier (SASS's `BSSY`).
    ConvergeSetup,
    /// `= barrier`: waits until every member has arrived, exited or yielded; those that arrived go on
    /// together (SASS's `BSYNC`).
    Converge,
    /// `= barrier, condition`: the lanes that pass stop being members (SASS's `BREAK`).
    ConvergeBreak,
    /// `members = barrier`: saves a convergence barrier, and empties it.
    ConvergeSave,
    /// `barrier = members`: restores a convergence barrier.
    ConvergeRestore,
    /// Lets the warp's other paths run, and lets convergence barriers open without these lanes.
    Yield,
    /// `= mask`: waits until each lane of the mask has reached a warp sync or exited. Lanes at the same
    /// instruction go on together. Each lane brings its own mask.
    WarpSync,
    /// `= mask`: as `WarpSync`, but lanes with different masks go on apart, so that a vote or a reduction
    /// that follows covers one mask's lanes (SASS's `WARPSYNC.EXCLUSIVE`).
    WarpSyncExclusive,
    /// `= number, threads, vote`: a block barrier. `threads` is 0 for every thread that has not exited.
    /// The warp arrives once all its live lanes have. One register for both holds `threads` in its high half.
    Barrier(BarrierMode),
    /// `count, outcome =`: the result of the warp's last reducing barrier (SASS's `B2R.RESULT`).
    BarrierResult,
    /// One half of the cluster barrier (SASS's `UCGABAR`), which the warp takes once all its live lanes have come.
    ClusterBarrier(crate::ClusterStep),
    /// `done = count`: gives each of the warp's threads so many registers (SASS's `USETMAXREG`). `done` is always true.
    ResizeRegisters(crate::Resize),
    /// `= nanoseconds`: the warp rests.
    Sleep,
    /// Stops the launch with an error.
    Trap,
    /// Takes an issue slot and does nothing.
    Nop,
    /// A call to the runtime; see [`Service`] for its operands.
    Service(Service),
}

/// Why control moves. All kinds but the last behave alike: a call's return address is put in a register beforehand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display, EnumString, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum BranchKind {
    /// Within a function.
    Jump,
    /// Into a function.
    Call,
    /// Out of a function.
    Return,
    /// Within a function, and all the lanes here go if any would (SASS's `BRA.U.ANY`).
    Together,
}

/// What a warp does at a block barrier.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display, EnumString, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum BarrierMode {
    /// Arrives and waits.
    Sync,
    /// Arrives and goes on.
    Arrive,
    /// Waits, and counts the threads that voted true.
    Popc,
    /// Waits; the outcome is whether every thread voted true.
    And,
    /// Waits; the outcome is whether any thread voted true.
    Or,
}

/// A function that the runtime provides. Pointers are generic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display, EnumString, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Service {
    /// `arguments used = format, arguments`: `vprintf`.
    Printf,
    /// `= message, file, line, function`: `__assertfail`.
    AssertFail,
    /// `pointer = bytes`: `malloc`.
    Malloc,
    /// `= pointer`: `free`.
    Free,
}

impl Service {
    /// The one that PTX calls by this name.
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "vprintf" => Self::Printf,
            "__assertfail" => Self::AssertFail,
            "malloc" => Self::Malloc,
            "free" => Self::Free,
            _ => return None,
        })
    }
}

impl Op {
    /// The operands that it takes.
    pub fn shape(&self) -> Shape {
        const WORD: crate::OperandKind = Words(1);
        const PAIR: crate::OperandKind = Words(2);
        match *self {
            Self::Compute(compute) => compute.shape(),
            Self::Matrix(op) => op.shape(),
            Self::ReadSpecial(register) => Shape::new(&[Words(register.words())], &[]),
            Self::Load(Access { width, .. }) | Self::LoadConstant { width, .. } => {
                Shape::new(&[Words(width.words())], &[Address; 3])
            }
            Self::Store(access) => Shape::new(&[], &[Address, Address, Address, Words(access.width.words())]),
            Self::Atomic(atomic) => {
                let data = Words(atomic.ty.width().words());
                let result = if atomic.op == crate::AtomicOp::CasSpin { WORD } else { data };
                Shape::new(&[result], &[Address, Address, Address, data, data])
            }
            Self::Texture(read) => Shape {
                destinations: read.result_words().map(Words).collect(),
                ..Shape::new(&[], &[WORD, if read.is_2d { PAIR } else { WORD }])
            },
            Self::Prefetch => Shape::new(&[], &[Address; 3]),
            Self::Async(op) => op.shape(),
            Self::Branch(_) => Shape::new(&[], &[Label, Predicate]),
            Self::BranchIndirect(_) => Shape::new(&[], &[WORD, WORD]),
            Self::BranchIfDiverged => Shape::new(&[], &[Label, WORD]),
            Self::Exit => Shape::new(&[], &[Predicate]),
            Self::ConvergeSetup => Shape::new(&[Convergence], &[]),
            Self::Converge => Shape::new(&[], &[Convergence]),
            Self::ConvergeBreak => Shape::new(&[], &[Convergence, Predicate]),
            Self::ConvergeSave => Shape::new(&[WORD], &[Convergence]),
            Self::ConvergeRestore => Shape::new(&[Convergence], &[WORD]),
            Self::WarpSync | Self::WarpSyncExclusive | Self::Sleep => Shape::new(&[], &[WORD]),
            Self::Barrier(_) => Shape::new(&[], &[WORD, WORD, Predicate]),
            Self::ClusterBarrier(_) => Shape::default(),
            Self::ResizeRegisters(_) => Shape::new(&[Predicate], &[WORD]),
            Self::BarrierResult => Shape::new(&[WORD, Predicate], &[]),
            Self::Service(Service::Printf) => Shape::new(&[WORD], &[PAIR, PAIR]),
            Self::Service(Service::AssertFail) => Shape::new(&[], &[PAIR, PAIR, WORD, PAIR]),
            Self::Service(Service::Malloc) => Shape::new(&[PAIR], &[PAIR]),
            Self::Service(Service::Free) => Shape::new(&[], &[PAIR]),
            Self::Fence(_) | Self::InvalidateL1 | Self::Yield | Self::Trap | Self::Nop => Shape::default(),
        }
    }

    /// The state space of a load, a store or an atomic.
    #[inline]
    pub fn space(&self) -> Option<Space> {
        match *self {
            Self::Load(access) | Self::Store(access) => Some(access.space),
            Self::Atomic(atomic) => Some(atomic.space),
            _ => None,
        }
    }

    /// The modifiers that the source at this position may carry.
    pub fn accepts(&self, source: usize) -> Modifier {
        match self {
            Self::Compute(compute) => compute.accepts(source),
            _ if self.shape().sources.get(source) == Some(&Predicate) => Modifier::NOT,
            _ => Modifier::empty(),
        }
    }

    /// The pipe that executes it on general registers; see also [`Instruction::pipe`](crate::Instruction::pipe).
    pub fn pipe(&self) -> Pipe {
        match *self {
            Self::Compute(compute) => compute.pipe(),
            Self::Matrix(op) => op.pipe(),
            // The clock is wired to the ALU, so that reading it disturbs little.
            Self::ReadSpecial(
                SpecialRegister::Clock | SpecialRegister::ClockHi | SpecialRegister::Clock64,
            ) => Pipe::Alu,
            Self::ReadSpecial(_) | Self::BarrierResult => Pipe::SpecialRegister,
            Self::LoadConstant { .. } => Pipe::Constant,
            _ if self.space() == Some(Space::Shared) => Pipe::Shared,
            Self::Load(_) | Self::Store(_) | Self::Atomic(_) => Pipe::Global,
            Self::Prefetch | Self::Fence(_) | Self::InvalidateL1 => Pipe::Global,
            Self::Service(Service::Malloc | Service::Free) => Pipe::Global,
            Self::Texture(_) => Pipe::Texture,
            Self::Async(op) => op.pipe(),
            Self::Barrier(_) | Self::ClusterBarrier(_) => Pipe::Barrier,
            _ => Pipe::Control,
        }
    }
}
