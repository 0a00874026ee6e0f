//! Accesses to addresses that are not allowed, and how they are told to the user.

use std::fmt;

use crate::{AccessKind, Buffer, MemorySpace};

/// A memory access that is not allowed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BadAddress {
    /// Where it went.
    pub space: MemorySpace,
    /// What it did.
    pub kind: AccessKind,
    /// The address in that space.
    pub address: u64,
    /// Its size.
    pub bytes: u32,
    /// What is wrong with it.
    pub problem: AddressProblem,
    /// The buffer or variable that holds the address, or else the closest.
    pub nearest: Option<Buffer>,
}

/// What is wrong with an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum AddressProblem {
    /// It is not inside anything.
    OutOfBounds,
    /// It is zero, or a small offset from zero.
    Null,
    /// It is not a multiple of the access's size.
    Misaligned,
    /// It is below the thread's stack.
    StackOverflow,
}

impl fmt::Display for BadAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { space, kind, address, bytes, problem, nearest } = self;
        let in_bytes = |count: u64| format!("{count} byte{}", if count == 1 { "" } else { "s" });
        let access = format!("{space} {kind} of {} at {address:#x}", in_bytes((*bytes).into()));
        match problem {
            AddressProblem::OutOfBounds => write!(f, "out-of-bounds {access}")?,
            AddressProblem::Null => return write!(f, "null pointer: {access}"),
            AddressProblem::Misaligned => {
                write!(f, "misaligned {access}, which is not a multiple of {bytes}")?
            }
            AddressProblem::StackOverflow => {
                write!(f, "stack overflow (see `launch.stack_bytes`): {access}")?
            }
        }
        let Some(Buffer { name, address: start, bytes: size }) = nearest else { return Ok(()) };
        let end = start.0 + size;
        match address.checked_sub(start.0) {
            None => write!(f, ": {} before the start of {name}", in_bytes(start.0 - address))?,
            Some(_) if *address == end => write!(f, ": just past the end of {name}")?,
            Some(_) if *address > end => write!(f, ": {} past the end of {name}", in_bytes(address - end))?,
            Some(offset) => write!(f, ": {} into {name}", in_bytes(offset))?,
        }
        write!(f, " ({})", in_bytes(*size))
    }
}
