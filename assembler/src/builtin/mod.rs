//! The `builtin` compiler: from lowered PTX to a kernel's machine code.

pub(crate) mod ir;

use std::collections::BTreeMap;

use ir::{Function, FunctionId};

/// A kernel, the functions that it reaches, and what its directives ask of the compiler.
#[derive(Debug, Default)]
pub(crate) struct Unit {
    pub kernel: Function,
    /// Every function that it may call, directly or not.
    pub functions: BTreeMap<FunctionId, Function>,
    /// The largest block, from `.maxntid` or `.reqntid`.
    pub max_threads: Option<u32>,
    /// From `.minnctapersm`.
    pub min_blocks_per_sm: Option<u32>,
    /// From `.maxnreg`, or else from the user.
    pub max_registers: Option<u32>,
    /// Its static shared memory, which bounds the occupancy that is worth saving registers for.
    pub shared_bytes: u32,
    /// Whether the module's `.target` says `debug`.
    pub debug: bool,
}

/// The optimisations that are switched on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Passes {}

/// Why a kernel cannot be compiled.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct Error {
    /// The line in the PTX; 0 when the whole kernel is at fault.
    pub line: u32,
    pub message: String,
}

/// Compiles a kernel. The caller adds the signature, barriers, shared memory and the address bank.
pub(crate) fn compile(unit: Unit, _: &isa::Target, _: Passes) -> Result<isa::Kernel, Error> {
    Err(Error { line: 0, message: format!("`{}` cannot be compiled yet", unit.kernel.name) })
}
