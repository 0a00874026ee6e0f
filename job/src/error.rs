//! What is wrong with a job, and where.

use std::fmt::Display;
use std::path::Path;

/// Input that is refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

/// A value, or why the input was refused.
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// An error with this text.
    pub fn new(message: impl Display) -> Self {
        Self(message.to_string())
    }

    /// An error about a file.
    pub fn in_file(path: &Path, message: impl Display) -> Self {
        Self::new(message).at(path.display())
    }

    /// A file or a folder could not be written.
    pub fn cannot_write(path: &Path, error: std::io::Error) -> Self {
        Self::new(format!("cannot write {}: {error}", path.display()))
    }

    /// Puts a place, such as `FILE:LINE` or a flag, in front.
    pub fn at(self, place: impl Display) -> Self {
        Self(format!("{place}: {}", self.0))
    }
}

/// Returns an [`Error`] made from a format string.
macro_rules! refuse {
    ($($format:tt)*) => {
        return Err($crate::Error::new(format_args!($($format)*)))
    };
}
pub(crate) use refuse;

/// What to tell someone who asked for `unknown`: the near miss, or else the names there are.
pub fn suggestion<'a>(unknown: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    const MOST_LISTED: usize = 12;
    let known: Vec<&str> = known.into_iter().collect();
    // Among names of a letter or two, any is near any other.
    match isa::text::nearest(unknown, &known)
        .filter(|name| unknown.len() > 3 || name.eq_ignore_ascii_case(unknown))
    {
        Some(name) => format!("did you mean `{name}`?"),
        _ if known.is_empty() => "there are none".to_owned(),
        _ if known.len() > MOST_LISTED => format!("there are {}, ...", known[..MOST_LISTED].join(", ")),
        _ => format!("expected one of: {}", known.join(", ")),
    }
}
