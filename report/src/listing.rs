//! The text that a program came from, so that reports can quote it.

use std::fmt;

use isa::Origin;
use serde::Serialize;

/// The text behind a program.
#[derive(Clone, Debug, Default)]
pub struct Listing {
    /// The PTX or machine code that was assembled.
    pub assembled: Text,
    /// The program's source files, by their number in it; `None` for one that was not found.
    pub sources: Vec<Option<Text>>,
    /// The compiler that made the PTX, if that was part of this run.
    pub compiler: Option<String>,
    /// The macros that it was given, as `NAME` or `NAME=VALUE`.
    pub defines: Vec<String>,
    /// The limit on a thread's registers that was asked for.
    pub max_registers: Option<u32>,
    /// What made machine code of it, unless it was that already.
    pub assembler: Option<String>,
    /// The name of each of the program's kernels as it is in the source.
    pub kernel_names: Vec<String>,
}

/// A named text whose lines can be looked up.
#[derive(Clone, Debug, Default)]
pub struct Text {
    name: String,
    text: String,
    line_starts: Vec<usize>,
}

/// A line of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Quote<'a> {
    /// The file's name.
    pub file: &'a str,
    /// The line's number, from 1.
    pub line: u32,
    /// The line, without the white space round it.
    pub text: &'a str,
}

impl Text {
    /// Indexes `text`, which messages will call `name`.
    pub fn new(name: String, text: String) -> Self {
        let line_starts =
            std::iter::once(0).chain(text.match_indices('\n').map(|(end, _)| end + 1)).collect();
        Self { name, text, line_starts }
    }

    /// What messages call it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The line with this number, from 1.
    pub fn quote(&self, line: u32) -> Option<Quote<'_>> {
        Some(Quote { file: &self.name, line, text: self.line(line)?.trim() })
    }

    /// Its text, with its indentation.
    pub fn line(&self, line: u32) -> Option<&str> {
        let start = *self.line_starts.get((line as usize).checked_sub(1)?)?;
        Some(self.text[start..].lines().next()?.trim_start_matches('\u{feff}'))
    }
}

impl Listing {
    /// An instruction's line in the text that was assembled.
    pub fn assembled_line(&self, origin: Origin) -> Option<Quote<'_>> {
        self.assembled.quote(origin.line)
    }

    /// An instruction's line in the file that the PTX was compiled from.
    pub fn source_line(&self, origin: Origin) -> Option<Quote<'_>> {
        let source = origin.source?;
        self.sources.get(source.file as usize)?.as_ref()?.quote(source.line)
    }

    /// Both of those, as far as they are at hand: the source's first.
    pub fn lines_of(&self, origin: Origin) -> impl Iterator<Item = Quote<'_>> {
        self.source_line(origin).into_iter().chain(self.assembled_line(origin))
    }

    /// The line that the kernel's author wrote: the source's where it is at hand.
    pub fn written_line(&self, origin: Origin) -> Option<Quote<'_>> {
        self.lines_of(origin).next()
    }
}

impl Quote<'_> {
    /// The line in at most `width` characters, with single spaces and nothing that a terminal would obey.
    pub fn excerpt(&self, width: usize) -> String {
        let words =
            self.text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
        let spaced = words.flat_map(|word| std::iter::once(' ').chain(word.chars())).skip(1);
        let start: String = spaced.take(width + 1).collect();
        if start.chars().count() > width { format!("{start:.0$}...", width.saturating_sub(3)) } else { start }
    }
}

/// `FILE:LINE`.
impl fmt::Display for Quote<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}:{}", self.file, self.line))
    }
}
