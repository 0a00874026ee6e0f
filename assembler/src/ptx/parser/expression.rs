//! Constant expressions, folded as they are parsed, with C's precedence.

use super::{Parser, Token};
use crate::diagnostic::{Error, Result, quoted};
use crate::ptx::Constant;

/// The one predefined constant.
pub(super) const WARP_SIZE_NAME: &str = "WARP_SZ";

fn precedence(token: Token) -> Option<u8> {
    Some(match token {
        Token::OrOr => 1,
        Token::AndAnd => 2,
        Token::Or => 3,
        Token::Xor => 4,
        Token::And => 5,
        Token::Equal | Token::NotEqual => 6,
        Token::Less | Token::LessEqual | Token::Greater | Token::GreaterEqual => 7,
        Token::ShiftLeft | Token::ShiftRight => 8,
        Token::Plus | Token::Minus => 9,
        Token::Star | Token::Slash | Token::Percent => 10,
        _ => return None,
    })
}

impl Parser<'_> {
    pub(super) fn expression(&mut self) -> Result<Constant> {
        let condition = self.binary(1)?;
        if !self.eat(Token::Question) {
            return Ok(condition);
        }
        let if_true = self.nested(Self::expression)?;
        self.expect(Token::Colon, "`:`")?;
        let if_false = self.nested(Self::expression)?;
        Ok(if condition.integer() == Some(0) { if_false } else { if_true })
    }

    pub(super) fn integer_expression(&mut self) -> Result<i64> {
        let start = self.span;
        let value = self.expression()?.integer();
        value.ok_or_else(|| Error::new(start.to(self.previous), "expected an integer"))
    }

    /// A plain number, such as a line or an alignment.
    pub(super) fn count(&mut self, description: &str) -> Result<u32> {
        let value = Constant::parse(self.text()).and_then(Constant::integer);
        match value.and_then(|value| u32::try_from(value).ok()) {
            Some(value) if self.eat(Token::Number) => Ok(value),
            _ => Err(self.expected(description)),
        }
    }

    fn binary(&mut self, loosest: u8) -> Result<Constant> {
        let mut left = self.unary()?;
        while let Some(level) = precedence(self.token).filter(|&level| level >= loosest) {
            let operator = self.token;
            let span = self.advance().span;
            let right = self.nested(|parser| parser.binary(level + 1))?;
            left = left.binary(operator, right).map_err(|why| Error::new(span, why))?;
        }
        Ok(left)
    }

    fn unary(&mut self) -> Result<Constant> {
        match self.token {
            operator @ (Token::Plus | Token::Minus | Token::Bang | Token::Tilde) => {
                let span = self.advance().span;
                self.nested(Self::unary)?.unary(operator).map_err(|why| Error::new(span, why))
            }
            Token::OpenParen => {
                self.advance();
                self.nested(Self::parenthesized)
            }
            Token::Name if self.text() == WARP_SIZE_NAME => {
                self.advance();
                Ok(Constant::Signed(32))
            }
            Token::Number => self.literal(),
            // `.5` lexes like a modifier.
            Token::Dotted if self.text().as_bytes().get(1).is_some_and(u8::is_ascii_digit) => self.literal(),
            _ => Err(self.expected("a value")),
        }
    }

    /// What follows `(`: a cast or an expression.
    fn parenthesized(&mut self) -> Result<Constant> {
        let cast: fn(i64) -> Constant = match self.text() {
            ".s64" => Constant::Signed,
            ".u64" => |value| Constant::Unsigned(value as u64),
            _ => {
                let value = self.expression()?;
                return self.expect_end(Token::CloseParen, "`)`").map(|()| value);
            }
        };
        let span = self.advance().span;
        self.expect(Token::CloseParen, "`)`")?;
        self.unary()?.integer().map(cast).ok_or_else(|| Error::new(span, "only an integer can be cast"))
    }

    fn literal(&mut self) -> Result<Constant> {
        let word = self.advance();
        Constant::parse(word.text).ok_or_else(|| {
            Error::new(word.span, format!("{} is not a valid 64-bit number", quoted(word.text)))
                .with_help("numbers are written like 42, 0x2A, 1.5 or 0f3FC00000")
        })
    }
}
