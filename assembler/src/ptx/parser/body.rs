//! The statements between a function's braces.

use super::{Parser, Token};
use crate::diagnostic::{Error, Result};
use crate::limits;
use crate::ptx::ast::{Location, Position, Statement, Word};
use crate::source::Span;

const DIRECTIVES: [&str; 8] = [".reg", ".shared", ".local", ".param", ".const", ".global", ".loc", ".pragma"];

/// Receives each statement as it is parsed.
type Sink<'a, 's> = &'a mut dyn FnMut(Statement<'s>);

impl<'s> Parser<'s> {
    /// Parses from `{` to the matching `}`.
    pub(super) fn body(&mut self, sink: Sink<'_, 's>) -> Result<Span> {
        let start = self.span;
        let (mut depth, mut instructions) = (0, 0);
        loop {
            match self.token {
                Token::OpenBrace => {
                    self.check_depth(depth)?;
                    self.advance();
                    depth += 1;
                    sink(Statement::Open);
                }
                Token::CloseBrace => {
                    self.advance();
                    depth -= 1;
                    sink(Statement::Close);
                }
                Token::Semicolon => drop(self.advance()),
                Token::Dotted => self.body_directive(sink)?,
                Token::At | Token::Name => {
                    let statement = self.instruction_or_label()?;
                    instructions += usize::from(matches!(statement, Statement::Instruction(_)));
                    sink(statement);
                }
                _ => return Err(self.expected("an instruction or `}`")),
            }
            if instructions > limits::INSTRUCTIONS {
                let message =
                    format!("this function is past the limit of {} instructions", limits::INSTRUCTIONS);
                return Err(Error::new(start, message));
            }
            if depth == 0 {
                return Ok(start.to(self.previous));
            }
        }
    }

    fn instruction_or_label(&mut self) -> Result<Statement<'s>> {
        let guard = if self.eat(Token::At) { Some(self.guard()?.into()) } else { None };
        let name = self.expect(Token::Name, "an instruction")?;
        if guard.is_none() && self.eat(Token::Colon) {
            return self.labelled(name);
        }
        self.instruction(guard, name).map(Statement::Instruction)
    }

    fn labelled(&mut self, label: Word<'s>) -> Result<Statement<'s>> {
        let names = |parser: &mut Self| {
            parser.list(Token::Semicolon, "`,` or `;`", |parser| parser.expect(Token::Name, "a name"))
        };
        if self.eat_word(".branchtargets") {
            Ok(Statement::BranchTargets(label, names(self)?))
        } else if self.eat_word(".calltargets") {
            names(self)?;
            Ok(Statement::CallTargets(label))
        } else if self.eat_word(".callprototype") {
            self.function_header(false)?;
            self.expect_end(Token::Semicolon, "`;`")?;
            Ok(Statement::CallTargets(label))
        } else {
            Ok(Statement::Label(label))
        }
    }

    fn body_directive(&mut self, sink: Sink<'_, 's>) -> Result<()> {
        match self.text() {
            ".loc" => sink(Statement::Location(self.location()?)),
            ".file" => self.file()?,
            ".pragma" => {
                if self.pragma()?.iter().any(|pragma| pragma.text == "\"nounroll\"") {
                    sink(Statement::NoUnroll);
                }
            }
            ".entry" | ".func" | ".visible" => {
                return Err(self.expected("`}`").with_help("the function before this one is never closed"));
            }
            _ => {
                let is_extern = self.eat_word(".extern");
                if self.space().is_none() {
                    let error = self.expected("an instruction or a declaration");
                    return Err(error.suggesting(self.text(), DIRECTIVES));
                }
                self.declarations(is_extern)?.into_iter().map(Statement::Declaration).for_each(sink);
            }
        }
        Ok(())
    }

    pub(super) fn pragma(&mut self) -> Result<Vec<Word<'s>>> {
        self.advance();
        self.list(Token::Semicolon, "`;`", |parser| parser.expect(Token::String, "a string"))
    }

    /// `.loc FILE LINE COLUMN [, function_name LABEL [+N], inlined_at FILE LINE COLUMN]`
    pub(super) fn location(&mut self) -> Result<Location> {
        self.advance();
        let mut location = Location { position: self.position()?, inlined_at: None };
        while self.eat(Token::Comma) {
            if self.eat_word("inlined_at") {
                location.inlined_at = Some(self.position()?);
            } else if self.eat_word("function_name") && (self.eat(Token::Name) || self.eat(Token::Dotted)) {
                self.offset()?;
            } else {
                return Err(self.expected("`function_name` or `inlined_at`"));
            }
        }
        Ok(location)
    }

    fn position(&mut self) -> Result<Position> {
        let (file, line) = (self.count("a file number")?, self.count("a line number")?);
        let column = if self.token == Token::Number { self.count("a column")? } else { 0 };
        Ok(Position { file, line, column })
    }
}
