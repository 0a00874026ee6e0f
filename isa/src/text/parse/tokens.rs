//! Splits the text into tokens, and reads them one by one.

use std::ops::Range;

use logos::Logos;

use crate::text::Error;

#[derive(Logos, Clone, Copy, Debug, PartialEq, Eq)]
#[logos(skip r"[\s\u{feff}]+")]
#[logos(skip(r"//[^\r\n]*", allow_greedy = true))]
#[logos(skip r"/\*[^*]*\*+([^*/][^*]*\*+)*/")]
pub(super) enum Kind {
    #[regex(r"[A-Za-z_$%][A-Za-z0-9_$]*")]
    Word,
    /// A directive, or a modifier of the word before.
    #[regex(r"\.[A-Za-z_][A-Za-z0-9_]*")]
    Dotted,
    #[regex(r"[0-9]+|0[xX][0-9a-fA-F]+|0[fF][0-9a-fA-F]{8}|0[dD][0-9a-fA-F]{16}")]
    #[regex(r"[0-9]+(\.[0-9]*([eE][+-]?[0-9]+)?|[eE][+-]?[0-9]+)")]
    Number,
    #[regex(r#""([^"\\\n]|\\[^\n])*""#)]
    Quoted,
    #[regex(r"[-+~!@&|=:;,(){}\[\]]")]
    Punctuation,
    End,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    pub start: usize,
}

impl Token<'_> {
    pub(super) fn span(self) -> Range<usize> {
        self.start..self.start + self.text.len()
    }

    pub(super) fn error(self, message: impl Into<String>) -> Error {
        Error::new(self.span(), message)
    }

    /// A word as it stands, or what is between quotes.
    pub(super) fn name(self) -> String {
        let Some(quoted) = self.text.strip_prefix('"').and_then(|text| text.strip_suffix('"')) else {
            return self.text.into();
        };
        let mut characters = quoted.chars();
        std::iter::from_fn(|| {
            characters.next().and_then(|c| if c == '\\' { characters.next() } else { Some(c) })
        })
        .collect()
    }
}

pub(in crate::text) fn first_word(text: &str) -> Option<&str> {
    let mut lexer = Kind::lexer(text);
    lexer.next()?.ok().map(|_| lexer.slice())
}

/// A place in the tokens of a text.
pub(super) struct Cursor<'a> {
    text: &'a str,
    /// The last is `End`, which is never passed.
    tokens: Vec<Token<'a>>,
    position: usize,
    line_starts: Vec<usize>,
}

impl<'a> Cursor<'a> {
    pub(super) fn new(text: &'a str) -> Result<Self, Error> {
        let token = |(kind, span): (Result<Kind, ()>, Range<usize>)| match kind {
            Ok(kind) => Ok(Token { kind, start: span.start, text: &text[span] }),
            Err(()) => {
                let (span, rest) = (span.start..text.ceil_char_boundary(span.start + 1), &text[span.start..]);
                let is_unclosed = rest.starts_with("/*") || rest.starts_with('"');
                let stray = format!("unexpected character `{}`", text[span.clone()].escape_debug());
                Err(Error::new(span, if is_unclosed { "this is never closed".into() } else { stray }))
            }
        };
        let mut tokens = Kind::lexer(text).spanned().map(token).collect::<Result<Vec<_>, _>>()?;
        tokens.push(Token { kind: Kind::End, text: "", start: text.trim_end().len() });
        let line_starts = [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        Ok(Self { text, tokens, position: 0, line_starts })
    }

    pub(super) fn tokens(&self) -> &[Token<'a>] {
        &self.tokens
    }

    /// The line of a byte, from 1.
    pub(super) fn line(&self, byte: usize) -> u32 {
        self.line_starts.partition_point(|&start| start <= byte) as u32
    }

    pub(super) fn peek(&self) -> Token<'a> {
        self.ahead(0)
    }

    pub(super) fn ahead(&self, distance: usize) -> Token<'a> {
        self.tokens[(self.position + distance).min(self.tokens.len() - 1)]
    }

    pub(super) fn take(&mut self) -> Token<'a> {
        let token = self.peek();
        self.position += usize::from(token.kind != Kind::End);
        token
    }

    /// The next token together with the modifiers that touch it, as in `ld.global.f32` or `%tid.x`.
    pub(super) fn take_dotted(&mut self) -> Token<'a> {
        let first = self.take();
        while self.peek().kind == Kind::Dotted && self.peek().start == self.end() {
            self.take();
        }
        Token { text: self.text.get(first.start..self.end()).unwrap_or_default(), ..first }
    }

    /// Where the last token taken ends.
    pub(super) fn end(&self) -> usize {
        self.position.checked_sub(1).map_or(0, |last| self.tokens[last].span().end)
    }

    pub(super) fn eat(&mut self, text: &str) -> bool {
        let is_next = self.peek().text == text;
        self.position += usize::from(is_next);
        is_next
    }

    pub(super) fn expect(&mut self, text: &str) -> Result<(), Error> {
        if self.eat(text) {
            return Ok(());
        }
        // What is missing at the end of a line is reported there, not on the next.
        let (error, end) = (self.expected(&format!("`{text}`")), self.end());
        Err(if self.line(end) < self.line(error.span.start) {
            Error { span: end..end, ..error }
        } else {
            error
        })
    }

    pub(super) fn expected(&self, what: &str) -> Error {
        let found = self.peek();
        match found.kind {
            Kind::End => found.error(format!("expected {what}, found the end of the file")),
            _ => found.error(format!("expected {what}, found `{}`", found.text)),
        }
    }

    /// A whole number, in decimal or hexadecimal, that `T` can hold.
    pub(super) fn number<T: TryFrom<u64>>(&mut self) -> Result<T, Error> {
        let token = self.peek();
        let number = match token.text.get(..2) {
            Some("0x" | "0X") => u64::from_str_radix(&token.text[2..], 16),
            _ if token.text.bytes().all(|byte| byte.is_ascii_digit()) && token.kind == Kind::Number => {
                token.text.parse()
            }
            _ => return Err(self.expected("a whole number")),
        };
        self.take();
        number
            .ok()
            .and_then(|number| number.try_into().ok())
            .ok_or_else(|| token.error("this number is too large"))
    }

    /// `+ n`, `- n` or nothing.
    pub(super) fn offset(&mut self) -> Result<i64, Error> {
        let is_negative = self.eat("-");
        let magnitude: u64 = if is_negative || self.eat("+") { self.number()? } else { 0 };
        Ok(if is_negative { magnitude.wrapping_neg() } else { magnitude } as i64)
    }

    /// Items with commas between them, up to `close`.
    pub(super) fn list(
        &mut self,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Result<(), Error>,
    ) -> Result<(), Error> {
        while !self.eat(close) {
            item(self)?;
            if !self.eat(",") {
                return self.expect(close);
            }
        }
        Ok(())
    }
}
