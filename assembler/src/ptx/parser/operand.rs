//! Instructions and their operands.

use smallvec::SmallVec;

use super::expression::WARP_SIZE_NAME;
use super::{Parser, Token};
use crate::diagnostic::Result;
use crate::ptx::ast::{Instruction, Operand, OperandKind, Word};

impl<'s> Parser<'s> {
    /// What follows an opcode, up to and with the `;`.
    pub(super) fn instruction(
        &mut self,
        guard: Option<Box<Operand<'s>>>,
        opcode: Word<'s>,
    ) -> Result<Instruction<'s>> {
        let mut modifiers = SmallVec::new();
        while self.token == Token::Dotted {
            modifiers.push(self.dotted());
        }
        // Only in a call does `(` open a list and not an expression.
        let operand = if opcode.text == "call" { Self::call_operand } else { Self::operand_or_pair };
        if self.token == Token::CloseBrace {
            self.expect_end(Token::Semicolon, "`;`")?;
        }
        let operands = self.list(Token::Semicolon, "`,` or `;`", operand)?;
        Ok(Instruction { guard, opcode, modifiers, operands })
    }

    /// The predicate after `@`.
    pub(super) fn guard(&mut self) -> Result<Operand<'s>> {
        let start = self.span;
        let negated = self.eat(Token::Bang);
        let name = self.expect(Token::Name, "a predicate")?;
        let operand = Operand { kind: OperandKind::Name(name.text), span: name.span };
        Ok(if negated {
            Operand { kind: OperandKind::Not(operand.into()), span: start.to(name.span) }
        } else {
            operand
        })
    }

    fn dotted(&mut self) -> Word<'s> {
        let word = self.advance();
        Word { text: &word.text[1..], ..word }
    }

    fn call_operand(&mut self) -> Result<Operand<'s>> {
        let start = self.span;
        if !self.eat(Token::OpenParen) {
            return self.operand();
        }
        let items = self.list(Token::CloseParen, "`,` or `)`", Self::operand)?;
        Ok(Operand { kind: OperandKind::List(items), span: start.to(self.previous) })
    }

    fn operand_or_pair(&mut self) -> Result<Operand<'s>> {
        let first = self.operand()?;
        if !self.eat(Token::Or) {
            return Ok(first);
        }
        let second = self.operand()?;
        let span = first.span.to(second.span);
        Ok(Operand { kind: OperandKind::Pair([first, second].into()), span })
    }

    fn operand(&mut self) -> Result<Operand<'s>> {
        let start = self.span;
        let kind = self.nested(Self::operand_kind)?;
        Ok(Operand { kind, span: start.to(self.previous) })
    }

    fn operand_kind(&mut self) -> Result<OperandKind<'s>> {
        Ok(match self.token {
            Token::Name if self.text() != WARP_SIZE_NAME => self.named_operand()?,
            Token::OpenBracket => {
                self.advance();
                let parts = self.list(Token::CloseBracket, "`]`", Self::operand)?;
                // `[a].unified` marks an address that every device shares, which changes nothing here.
                self.eat_word(".unified");
                OperandKind::Address(parts)
            }
            Token::OpenBrace => {
                self.advance();
                OperandKind::Vector(self.list(Token::CloseBrace, "`,` or `}`", Self::operand)?)
            }
            Token::Bang | Token::Minus if self.peek().0 == Token::Name && self.peek().1 != WARP_SIZE_NAME => {
                let wrap = if self.token == Token::Bang { OperandKind::Not } else { OperandKind::Negated };
                self.advance();
                wrap(self.operand()?.into())
            }
            Token::Comma | Token::Semicolon | Token::End => return Err(self.expected("an operand")),
            _ => OperandKind::Constant(self.expression()?),
        })
    }

    fn named_operand(&mut self) -> Result<OperandKind<'s>> {
        let name = self.advance().text;
        Ok(match self.token {
            _ if name == "_" => OperandKind::Sink,
            Token::Dotted if self.span.start == self.previous.end => {
                OperandKind::Component(name, self.dotted().text)
            }
            Token::Plus | Token::Minus => OperandKind::Offset(name, self.offset()?),
            Token::OpenBracket if self.span.start == self.previous.end => {
                self.advance();
                let index = self.operand()?;
                self.expect_end(Token::CloseBracket, "`]`")?;
                OperandKind::Element(name, index.into())
            }
            _ => OperandKind::Name(name),
        })
    }

    /// The `+4` or `-4` after a name, or zero.
    pub(super) fn offset(&mut self) -> Result<i64> {
        if self.token != Token::Minus && !self.eat(Token::Plus) {
            return Ok(0);
        }
        if self.token == Token::Name && self.text() != WARP_SIZE_NAME {
            let help = "only a constant can be added here: compute the sum with `add` first";
            return Err(self.expected("a constant offset").with_help(help));
        }
        self.integer_expression()
    }
}
