//! Input that is refused. A simulated kernel's fault is not an error but a result, and is part of the report.

/// Why nothing could be run, or its results could not be kept.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A source does not compile.
    #[error(transparent)]
    Source(#[from] assembler::Diagnostic),
    /// A flag, a file or a launch is wrong.
    #[error("error: {0}")]
    Input(#[from] job::Error),
    /// A kernel faulted or failed a check where there is no report to say so: on a real GPU, or beside one.
    #[error("error: {0}")]
    Kernel(String),
}

impl From<measure::Error> for Error {
    fn from(error: measure::Error) -> Self {
        match error {
            measure::Error::Refused(error) => Self::Input(error),
            measure::Error::Source(diagnostic) => Self::Source(diagnostic),
            measure::Error::Fault(message) => Self::Kernel(message),
        }
    }
}

/// A value, or why the input was refused.
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub(crate) fn new(message: impl std::fmt::Display) -> Self {
        job::Error::new(message).into()
    }

    /// The text without its opening `error:`, to be part of another message.
    pub(crate) fn message(&self) -> String {
        let text = self.to_string();
        text.strip_prefix("error: ").unwrap_or(&text).to_owned()
    }

    /// Puts a place, such as a flag, in front.
    pub(crate) fn at(self, place: impl std::fmt::Display) -> Self {
        job::Error::new(self.message()).at(place).into()
    }
}
