//! A recursive-descent parser with one token of lookahead. It stops at the first error.
//!
//! This file is the cursor over the tokens; the grammar is in the modules below.

mod body;
mod expression;
mod module;
mod operand;
mod variable;

use logos::{Lexer, Logos};

use super::ast::{Module, Statement, Word};
use super::lexer::Token;
use crate::diagnostic::{Error, Result, quoted};
use crate::limits;
use crate::source::Span;

/// Parses a file, checking the syntax of all of it.
pub(crate) fn parse_module(text: &str) -> Result<Module<'_>> {
    Parser::new(text, 0).module()
}

/// Builds the tree of a body that [`parse_module`] found.
pub(crate) fn parse_body(text: &str, body: Span) -> Result<Vec<Statement<'_>>> {
    let mut statements = Vec::new();
    Parser::new(text, body.start as usize).body(&mut |statement| statements.push(statement))?;
    Ok(statements)
}

struct Parser<'s> {
    lexer: Lexer<'s, Token>,
    token: Token,
    span: Span,
    /// The span of the token before `token`.
    previous: Span,
    depth: usize,
    initialized_bytes: u64,
    /// The `.file` directives so far, which may stand anywhere.
    files: Vec<(u32, String)>,
}

impl<'s> Parser<'s> {
    fn new(text: &'s str, start: usize) -> Self {
        let mut lexer = Token::lexer(text);
        lexer.bump(start);
        let (span, previous) = Default::default();
        let mut parser = Self {
            lexer,
            token: Token::End,
            span,
            previous,
            depth: 0,
            initialized_bytes: 0,
            files: Vec::new(),
        };
        parser.advance();
        parser
    }

    /// Moves on, and returns the text and span of the token left behind.
    fn advance(&mut self) -> Word<'s> {
        let word = Word { text: self.text(), span: self.span };
        self.previous = self.span;
        self.token = self.lexer.next().map_or(Token::End, |token| token.unwrap_or(Token::Stray));
        self.span = self.lexer.span().into();
        word
    }

    fn text(&self) -> &'s str {
        self.lexer.source().get(self.span.range()).unwrap_or_default()
    }

    /// The token after the current one, and its text.
    fn peek(&self) -> (Token, &'s str) {
        let mut lexer = self.lexer.clone();
        (lexer.next().and_then(|token| token.ok()).unwrap_or(Token::End), lexer.slice())
    }

    fn eat(&mut self, token: Token) -> bool {
        let found = self.token == token;
        if found {
            self.advance();
        }
        found
    }

    /// Skips the current token if it is spelt `text`.
    fn eat_word(&mut self, text: &str) -> bool {
        self.text() == text && self.eat(self.token)
    }

    fn expect(&mut self, token: Token, description: &str) -> Result<Word<'s>> {
        if self.token == token { Ok(self.advance()) } else { Err(self.expected(description)) }
    }

    /// Like `expect`, for a token that ends something. If it is missing from the end of a line,
    /// that line is the one at fault, not the next.
    fn expect_end(&mut self, token: Token, description: &str) -> Result<()> {
        if self.eat(token) {
            return Ok(());
        }
        let gap = self.lexer.source().get(self.previous.end as usize..self.span.start as usize);
        let at_line_end = gap.is_some_and(|gap| gap.contains('\n'));
        Err(self.expected_at(if at_line_end { self.after_previous() } else { self.span }, description))
    }

    fn after_previous(&self) -> Span {
        Span { start: self.previous.end, end: self.previous.end }
    }

    fn expected(&self, description: &str) -> Error {
        self.expected_at(self.span, description)
    }

    fn expected_at(&self, span: Span, description: &str) -> Error {
        let found = |what: &str| format!("expected {description}, found {what}");
        match self.token {
            Token::End => Error::new(self.after_previous(), found("the end of the file")),
            Token::UnclosedComment => Error::new(self.span, "this comment is never closed: expected `*/`"),
            Token::Stray if self.text().starts_with('"') => {
                Error::new(self.span, "this string is never closed: expected `\"`")
            }
            Token::Stray => {
                let character = self.text().chars().next().unwrap_or_default();
                let name = format!("the character {character:?} (U+{:04X})", u32::from(character));
                Error::new(self.span, found(&name))
            }
            Token::Hash => Error::new(self.span, found("a preprocessor directive"))
                .with_help("PTX has no preprocessor, and its comments start with `//`"),
            _ => Error::new(span, found(&quoted(self.text()))),
        }
    }

    /// Parses `item, item, ...` and the `close` after it. The opening token has been taken.
    fn list<T>(
        &mut self,
        close: Token,
        description: &str,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = Vec::new();
        if self.token != close {
            items.push(item(self)?);
            while self.eat(Token::Comma) {
                items.push(item(self)?);
            }
        }
        self.expect_end(close, description)?;
        Ok(items)
    }

    /// Runs a rule that may recur, within the limit that keeps it from overflowing the stack.
    fn nested<T>(&mut self, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.check_depth(self.depth)?;
        self.depth += 1;
        let result = rule(self);
        self.depth -= 1;
        result
    }

    fn check_depth(&self, depth: usize) -> Result<()> {
        if depth >= limits::NESTING {
            let message = format!("this is nested deeper than the limit of {} levels", limits::NESTING);
            return Err(Error::new(self.span, message));
        }
        Ok(())
    }
}
