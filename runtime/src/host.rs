//! The program, as the runtime reaches it during one of its calls.

use assembler::Diagnostic;
use sim_core::Backing;

use crate::api::Call;

/// Why the runtime stops serving.
#[derive(Debug)]
pub(crate) enum Halt {
    /// The program has ended, or is to.
    Gone,
    /// It needs something that warpsim cannot do.
    Refused(Diagnostic),
}

impl Halt {
    pub(crate) fn refused(why: impl ToString) -> Self {
        Self::Refused(Diagnostic::new(why.to_string()))
    }
}

impl From<Diagnostic> for Halt {
    fn from(diagnostic: Diagnostic) -> Self {
        Self::Refused(diagnostic)
    }
}

pub(crate) type Served<T = ()> = Result<T, Halt>;

/// What the runtime has the program's process do.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Order<'a> {
    /// Ends the call with this result.
    Return(u64),
    /// Stores bytes at an address.
    Write(u64, &'a [u8]),
    /// Prints to its `stdout`.
    Print(&'a str),
    /// Prints to its `stderr`.
    Complain(&'a str),
    /// Calls one of its functions.
    Call(u64, [u64; 3]),
    /// Maps what [`Host::share`] gave at an address.
    Map { address: u64, share: Share },
    /// Undoes that.
    Unmap { address: u64, share: Share },
    /// Makes the call `idle` whenever it has made no other for a while, since it may be waiting for the GPU.
    Poll,
}

/// A part of the memory that both processes can map.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Share {
    pub offset: u64,
    pub bytes: u64,
}

pub(crate) trait Host {
    /// Waits for the program's next call.
    fn next_call(&mut self) -> Served<Call>;

    /// The bytes of each (address, length), end to end. A bad address crashes the program, as it would by itself.
    fn gather(&mut self, parts: &[(u64, u64)]) -> Served<Vec<u8>>;

    /// The C string at an address.
    fn text(&mut self, address: u64) -> Served<String>;

    fn order(&mut self, order: Order<'_>) -> Served;

    /// Zeroed memory that the program can map too, if the system has so much.
    fn share(&mut self, bytes: u64) -> Option<(Backing, Share)>;

    /// Whether simulating is in vain, since the program has ended or the user has asked it to.
    fn is_gone(&mut self) -> bool;

    fn read(&mut self, address: u64, bytes: u64) -> Served<Vec<u8>> {
        self.gather(&[(address, bytes)])
    }
}

/// No program, for work that stays within the simulator's memory.
pub(crate) struct Nobody;

impl Host for Nobody {
    fn next_call(&mut self) -> Served<Call> {
        Err(Halt::Gone)
    }

    fn gather(&mut self, _: &[(u64, u64)]) -> Served<Vec<u8>> {
        Err(Halt::Gone)
    }

    fn text(&mut self, _: u64) -> Served<String> {
        Err(Halt::Gone)
    }

    fn order(&mut self, _: Order<'_>) -> Served {
        Err(Halt::Gone)
    }

    fn share(&mut self, _: u64) -> Option<(Backing, Share)> {
        None
    }

    fn is_gone(&mut self) -> bool {
        false
    }
}
