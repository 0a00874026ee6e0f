//! Source text and places in it.

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::Path;

use crate::{Diagnostic, limits};

/// The text of a PTX or machine-code file, with the name that messages call it by.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Source {
    /// Usually the path as the user gave it.
    pub name: String,
    /// The whole text.
    pub text: String,
}

impl Source {
    /// A source from text in memory. Lines may end in LF, CR LF or CR.
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Self {
        Self { name: name.into(), text: text.into().replace("\r\n", "\n").replace('\r', "\n") }
    }

    /// Reads a file of at most [`limits::SOURCE_BYTES`].
    ///
    /// Bytes that are not UTF-8 are replaced: in a valid file only a comment can hold them.
    pub fn read(path: &Path) -> Result<Self, Diagnostic> {
        let name = path.display().to_string();
        let unreadable = |error| Diagnostic::new(format!("cannot read {name}: {error}"));
        let file = File::open(path).map_err(unreadable)?;
        check_size(&name, file.metadata().map_err(unreadable)?.len())?;
        // A pipe has no length to check beforehand.
        let mut bytes = Vec::new();
        file.take(limits::SOURCE_BYTES + 1).read_to_end(&mut bytes).map_err(unreadable)?;
        check_size(&name, bytes.len() as u64)?;
        Ok(Self::new(name, String::from_utf8_lossy(&bytes)))
    }
}

pub(crate) fn check_size(name: &str, bytes: u64) -> Result<(), Diagnostic> {
    if bytes > limits::SOURCE_BYTES {
        let limit = limits::SOURCE_BYTES >> 20;
        return Err(Diagnostic::new(format!(
            "{name} is larger than the limit of {limit} MiB for a source file"
        )));
    }
    Ok(())
}

/// A range of bytes in a source. The size limit lets 32 bits hold an offset.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Span {
    pub(crate) start: u32,
    pub(crate) end: u32,
}

impl Span {
    /// From the start of `self` to the end of `last`.
    pub(crate) fn to(self, last: Span) -> Span {
        Span { start: self.start, end: last.end }
    }

    pub(crate) fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

impl From<Range<usize>> for Span {
    fn from(range: Range<usize>) -> Self {
        Span { start: range.start as u32, end: range.end as u32 }
    }
}

/// Finds the line that a byte is on.
pub(crate) struct Lines {
    newlines: Vec<u32>,
}

impl Lines {
    pub(crate) fn new(text: &str) -> Self {
        Self { newlines: text.match_indices('\n').map(|(offset, _)| offset as u32).collect() }
    }

    /// The line on which `span` starts, counted from 1.
    pub(crate) fn of(&self, span: Span) -> u32 {
        self.newlines.partition_point(|&newline| newline < span.start) as u32 + 1
    }

    /// The text of a line, without the white space round it.
    pub(crate) fn span(&self, text: &str, line: u32) -> Option<Span> {
        let start = match line.checked_sub(1)? {
            0 => 0,
            index => *self.newlines.get(index as usize - 1)? as usize + 1,
        };
        let whole = text[start..].lines().next()?.trim_end();
        Some((start + whole.len() - whole.trim_start().len()..start + whole.len()).into())
    }
}
