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
//! The text holds all that decides what a program does and how long it takes. It leaves out the debugger's
//! register homes, and an instruction's line becomes its line in the text.

mod mnemonic;
mod names;
mod operands;
mod parse;
mod print;
#[cfg(test)]
mod tests;
mod tokens;

use std::ops::Range;

#[cfg(test)]
pub(crate) use operands::parse_immediates;
pub use parse::parse;
pub use print::{instruction, print, print_annotated};

/// The version of the text form that is printed, and the newest that is read.
pub const VERSION: u32 = 1;

/// Whether the text is meant as a program in this form: it starts with `.machine`, which PTX lacks.
pub fn is_machine_text(text: &str) -> bool {
    tokens::first_word(text) == Some(".machine")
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

/// A suggestion of the candidate that `word` is most like, if any is close.
fn near_miss<S: AsRef<str>>(word: &str, candidates: impl IntoIterator<Item = S>) -> Option<String> {
    const LONGEST_COMPARED: usize = 100;
    let close = candidates.into_iter().filter(|_| word.len() <= LONGEST_COMPARED).filter_map(|candidate| {
        let distance = strsim::osa_distance(word, candidate.as_ref());
        (distance <= word.len().div_ceil(3).min(3)).then(|| (distance, candidate.as_ref().to_owned()))
    });
    close.min().map(|(_, candidate)| format!("did you mean `{candidate}`?"))
}
