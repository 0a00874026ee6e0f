//! Errors in the input, told as rustc tells them: the place, the line with a caret, and a hint.
//!
//! Inside the crate an [`Error`] is only a span and words, so it is cheap to make and to pass up.
//! It becomes a [`Diagnostic`], which owns its line of source, at the crate's boundary.

use std::fmt;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};

use crate::source::{Source, Span};

/// A line longer than this is named but not quoted.
const LONGEST_QUOTED_LINE: usize = 4096;

/// Why a source could not be assembled. `Display` gives the whole message, starting with `error:`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    message: String,
    place: Option<Box<Place>>,
    help: Vec<String>,
    /// What another program printed.
    log: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Place {
    file: String,
    line: usize,
    /// The line's text and the bytes of it to underline.
    quote: Option<(String, Range<usize>)>,
}

impl Diagnostic {
    /// An error that belongs to no line.
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), place: None, help: Vec::new(), log: None }
    }

    /// An error in the given bytes of `source`. Only their first line is underlined.
    pub fn at(source: &Source, bytes: Range<usize>, message: impl Into<String>) -> Self {
        let text = &source.text;
        let start = text.floor_char_boundary(bytes.start);
        let line_start = text[..start].rfind('\n').map_or(0, |newline| newline + 1);
        let line_text = text[line_start..].lines().next().unwrap_or_default();
        let in_line = |offset: usize| line_text.floor_char_boundary(offset - line_start);
        let underlined = in_line(start)..in_line(bytes.end.max(start));
        let place = Place {
            file: source.name.clone(),
            line: text[..line_start].matches('\n').count() + 1,
            quote: (line_text.len() <= LONGEST_QUOTED_LINE).then(|| (line_text.to_owned(), underlined)),
        };
        Self { place: Some(Box::new(place)), ..Self::new(message) }
    }

    /// Adds a line of advice.
    #[must_use]
    pub fn with_help(mut self, help: impl Into<String>) -> Self {
        self.help.push(help.into());
        self
    }

    pub(crate) fn with_log(self, log: &str) -> Self {
        Self { log: Some(log.to_owned()), ..self }
    }

    /// What is wrong, without the place or the advice.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The line at fault, counted from 1.
    pub fn line(&self) -> Option<usize> {
        self.place.as_ref().map(|place| place.line)
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut group = Group::with_title(Level::ERROR.primary_title(&self.message));
        match self.place.as_deref() {
            Some(Place { file, line, quote: Some((text, underlined)) }) => {
                let caret = AnnotationKind::Primary.span(underlined.clone());
                group = group.element(Snippet::source(text).path(file).line_start(*line).annotation(caret));
            }
            Some(Place { file, line, quote: None }) => group = group.element(Origin::path(file).line(*line)),
            None => {}
        }
        let group = group.elements(self.help.iter().map(|help| Level::HELP.message(help)));
        f.write_str(&Renderer::plain().render(&[group]))?;
        self.log.iter().try_for_each(|log| write!(f, "\n{log}"))
    }
}

impl std::error::Error for Diagnostic {}

/// An error at a span of the source being assembled.
#[derive(Debug)]
pub(crate) struct Error {
    span: Span,
    message: String,
    help: Vec<String>,
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub(crate) fn new(span: Span, message: impl Into<String>) -> Self {
        Self { span, message: message.into(), help: Vec::new() }
    }

    pub(crate) fn with_help(mut self, help: impl Into<String>) -> Self {
        self.help.push(help.into());
        self
    }

    /// Suggests the candidate closest to `wrong`, if one is close.
    pub(crate) fn suggesting<S: AsRef<str>>(
        self,
        wrong: &str,
        candidates: impl IntoIterator<Item = S>,
    ) -> Self {
        match isa::text::nearest(wrong, candidates) {
            Some(name) => self.with_help(format!("did you mean `{}`?", name.as_ref())),
            None => self,
        }
    }

    pub(crate) fn locate(self, source: &Source) -> Diagnostic {
        let diagnostic = Diagnostic::at(source, self.span.range(), self.message);
        self.help.into_iter().fold(diagnostic, Diagnostic::with_help)
    }
}

/// `text` in backticks, cut short if it would swamp a message.
pub(crate) fn quoted(text: &str) -> String {
    match text.char_indices().nth(120) {
        Some((end, _)) => format!("`{}...`", &text[..end]),
        None => format!("`{text}`"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_the_line_under_its_place() {
        let source = Source::new("k.ptx", "ret;\r\n  mult %r1;\r\n");
        let diagnostic = Diagnostic::at(&source, 7..11, "unknown").with_help("try `mul`");
        let expected =
            "error: unknown\n --> k.ptx:2:3\n  |\n2 |   mult %r1;\n  |   ^^^^\n  |\n  = help: try `mul`";
        assert_eq!(diagnostic.to_string(), expected);
    }

    #[test]
    fn any_range_of_any_text_renders() {
        let source = Source::new("k.ptx", "é\r\n\n\tß x");
        for start in 0..12 {
            for end in 0..12 {
                assert!(Diagnostic::at(&source, start..end, "bad").to_string().contains("k.ptx"));
            }
        }
    }
}
