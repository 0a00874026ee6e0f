//! Input that is refused. A simulated kernel's fault is not an error but a result, and is part of the report.

use std::fmt;

/// Why nothing could be run, or its results could not be kept. Its text names the cause and the place.
#[derive(Clone)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// What is to blame for an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A source cannot be read or compiled, or a config has a mistake on some line.
    Source,
    /// Any other input is wrong: a flag, a setting, a workload, a launch or a file to write.
    Input,
    /// A kernel faulted or failed a check where there is no report to say so: on a real GPU, or beside one.
    Kernel,
}

/// A value, or why the input was refused.
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// What is to blame.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn new(message: impl fmt::Display) -> Self {
        Self { kind: ErrorKind::Input, message: message.to_string() }
    }

    pub(crate) fn of_kernel(message: impl fmt::Display) -> Self {
        Self { kind: ErrorKind::Kernel, ..Self::new(message) }
    }

    /// Puts a place, such as a flag, in front.
    pub(crate) fn at(self, place: impl fmt::Display) -> Self {
        Self { message: format!("{place}: {self}"), ..self }
    }

    /// Likewise, unless it is a source's, which has a place of its own.
    pub(crate) fn within(self, place: impl fmt::Display) -> Self {
        if self.kind == ErrorKind::Source { self } else { self.at(place) }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// The same text, since this is the form that `main` and `unwrap` show.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<sim_core::ConfigError> for Error {
    fn from(error: sim_core::ConfigError) -> Self {
        Self::new(error)
    }
}

#[doc(hidden)]
impl From<job::Error> for Error {
    fn from(error: job::Error) -> Self {
        Self::new(error)
    }
}

#[doc(hidden)]
impl From<assembler::Diagnostic> for Error {
    fn from(diagnostic: assembler::Diagnostic) -> Self {
        let text = diagnostic.to_string();
        Self { kind: ErrorKind::Source, ..Self::new(text.strip_prefix("error: ").unwrap_or(&text)) }
    }
}

#[doc(hidden)]
impl From<measure::Error> for Error {
    fn from(error: measure::Error) -> Self {
        match error {
            measure::Error::Refused(error) => error.into(),
            measure::Error::Source(diagnostic) => diagnostic.into(),
            measure::Error::Fault(message) => Self::of_kernel(message),
        }
    }
}
