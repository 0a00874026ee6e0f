//! The text form of a [`Program`](crate::Program). It reads like PTX, and what is printed parses again.
//!
//! ```
//! let program = warpsim_isa::text::parse(
//!     ".machine 1
//!      .kernel fill(.u64 out, .f32 value) {
//!          mov.u32 r0, %tid.x;
//!          mad.wide.u32 r2:3, r0, 4, out;
//!          st.global.f32 [r2:3], value;
//!          exit;
//!      }",
//! )?;
//! assert_eq!(program.kernels[0].registers, 4);
//! # Ok::<(), warpsim_isa::text::Error>(())
//! ```
//!
//! The text holds all that decides what a program does, how long it takes and what the checkers say of it. It leaves
//! out the debugger's register homes, and an instruction's line becomes its line in the text.

mod implied;
mod mnemonic;
mod names;
mod parse;
mod places;
mod print;
#[cfg(test)]
mod tests;

use std::ops::Range;

pub use parse::parse;
#[cfg(test)]
pub(crate) use parse::parse_immediates;
pub use print::{instruction, print, print_annotated};

/// The version of the text form that is printed, and the newest that is read.
pub const VERSION: u32 = 1;

/// Whether the text is meant as a program in this form: it starts with `.machine`, which PTX lacks.
pub fn is_machine_text(text: &str) -> bool {
    parse::first_word(text) == Some(".machine")
}

/// Why a text is not a program.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    /// The bytes of the text that are at fault.
    pub span: Range<usize>,
    /// The cause.
    pub message: String,
    /// What may have been meant.
    pub help: Option<String>,
}

impl Error {
    fn new(span: Range<usize>, message: impl Into<String>) -> Self {
        Self { span, message: message.into(), help: None }
    }

    fn with_help(self, help: Option<String>) -> Self {
        Self { help, ..self }
    }
}

/// The candidate that `word` is most likely a slip for, if any is close. Case is ignored, and ties go to the first
/// in alphabetical order, so that a hash map's order never shows.
pub fn nearest<S: AsRef<str>>(word: &str, candidates: impl IntoIterator<Item = S>) -> Option<S> {
    /// Edit distance is quadratic, and nobody types a longer name by hand.
    const LONGEST_COMPARED: usize = 100;
    const MOST_SLIPS: usize = 3;
    let word = Some(word).filter(|word| word.len() <= LONGEST_COMPARED)?.to_lowercase();
    let tolerance = word.len().div_ceil(3).min(MOST_SLIPS);
    candidates
        .into_iter()
        .filter(|candidate| candidate.as_ref().len().abs_diff(word.len()) <= tolerance)
        .map(|candidate| (strsim::osa_distance(&word, &candidate.as_ref().to_lowercase()), candidate))
        .filter(|(distance, _)| *distance <= tolerance)
        .min_by(|a, b| (a.0, a.1.as_ref()).cmp(&(b.0, b.1.as_ref())))
        .map(|(_, candidate)| candidate)
}

fn near_miss<S: AsRef<str>>(word: &str, candidates: impl IntoIterator<Item = S>) -> Option<String> {
    nearest(word, candidates).map(|candidate| format!("did you mean `{}`?", candidate.as_ref()))
}
