//! The machine instructions that warpsim runs.
//!
//! PTX is a virtual ISA, so timing it as written misleads. This ISA is shaped like the hardware's: 32-bit
//! physical registers, predicates, uniform registers, constant operands and convergence barriers. One SASS
//! instruction is one [`Instruction`].
//!
//! An instruction is either [`Compute`], whose meaning on 32 lanes is declared here, or one of the other
//! [`Op`]s, which touch memory or control flow and so are carried out by an engine.
//!
//! This crate is internal to `warpsim`. Any release may change what that crate does not re-export and document.

pub mod abi;
mod asynchronous;
mod atomic;
mod cluster;
pub mod compute;
mod counters;
mod instruction;
mod lanes;
pub mod matrix;
mod mbarrier;
mod memory;
mod op;
mod operand;
mod pipe;
mod program;
mod special_register;
mod target;
mod tensor_map;
pub mod text;
mod validate;

pub use asynchronous::{AsyncOp, Change, Route};
pub use cluster::{ClusterRules, ClusterStep, Resize};
pub use compute::Compute;
pub use counters::CounterUse;
pub use instruction::{Guard, Instruction, Pc};
pub use lanes::{Frame, LANE_BITS, LaneMask, Location, PREDICATE_SLOTS, Row, WARP_SIZE};
pub use matrix::MatrixOp;
pub use mbarrier::Mbarrier;
pub use memory::{Access, Atomic, AtomicOp, AtomicType, CacheHint, Scope, Space, TextureRead, Width};
pub use op::{BarrierMode, BranchKind, Op, Service};
pub use operand::{Modifier, Operand, OperandKind, Register, RegisterFile, Shape, Value};
pub use pipe::Pipe;
pub use program::{
    ConstantBank, Dim3, Initialiser, Intent, Kernel, Origin, Parameter, ParameterKind, Program, Region,
    RegisterHome, Relocation, Signature, SourceFile, SourceLine, Variable, VariableId,
};
pub use special_register::SpecialRegister;
pub use target::Target;
pub use tensor_map::{MapField, TensorDimension, TensorElement, TensorMap};
pub use validate::Invalid;
