//! Why nothing was measured.

use std::fmt::Display;

/// Why nothing was measured.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The input or the machine is at fault: no driver or card, PTX that is rejected, a launch that does not fit.
    #[error(transparent)]
    Refused(#[from] job::Error),
    /// The source does not hold the kernel.
    #[error(transparent)]
    Source(#[from] assembler::Diagnostic),
    /// The kernel is at fault: it made a bad access, trapped, never ended or failed a check.
    #[error("{0}")]
    Fault(String),
}

/// A value, or why nothing was measured.
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub(crate) fn refused(message: impl Display) -> Self {
        job::Error::new(message).into()
    }
}
