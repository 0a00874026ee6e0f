//! Declarations of registers, parameters and variables, with their initialisers.

use strum::VariantNames;

use super::expression::WARP_SIZE_NAME;
use super::{Parser, Token};
use crate::diagnostic::{Error, Result};
use crate::limits;
use crate::ptx::ast::{InitialAddress, Initializer, Shape, Variable};
use crate::ptx::{Constant, Space, Type};

/// What the names of one declaration have in common.
#[derive(Clone, Copy)]
struct Specifiers {
    space: Space,
    is_extern: bool,
    ty: Type,
    lanes: u32,
    align: u32,
}

impl<'s> Parser<'s> {
    /// The state space that the current token names.
    pub(super) fn space(&self) -> Option<Space> {
        self.text().strip_prefix('.')?.parse().ok()
    }

    /// `.reg .b32 a, b<4>;`
    pub(super) fn declarations(&mut self, is_extern: bool) -> Result<Vec<Variable<'s>>> {
        let specifiers = self.specifiers(is_extern)?;
        if self.token == Token::Semicolon {
            return Err(self.expected("a name"));
        }
        self.list(Token::Semicolon, "`,` or `;`", |parser| parser.declarator(specifiers))
    }

    pub(super) fn parameter(&mut self) -> Result<Variable<'s>> {
        if !matches!(self.space(), Some(Space::Param | Space::Reg)) {
            return Err(self.expected("a parameter such as `.param .u64 name`"));
        }
        let specifiers = self.specifiers(false)?;
        self.declarator(specifiers)
    }

    /// `.attribute(.managed)` and the like say where a variable lives on the host.
    pub(super) fn skip_attribute(&mut self) -> Result<()> {
        if self.eat_word(".attribute") {
            self.expect(Token::OpenParen, "`(`")?;
            self.list(Token::CloseParen, "`)`", |parser| {
                parser.expect(Token::Dotted, "an attribute")?;
                if parser.eat(Token::OpenParen) {
                    parser.list(Token::CloseParen, "`)`", Self::expression)?;
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    fn specifiers(&mut self, is_extern: bool) -> Result<Specifiers> {
        let space = self.space().ok_or_else(|| self.expected("a state space"))?;
        self.advance();
        let (mut ty, mut lanes, mut align) = (None::<Type>, 1, 1);
        while self.token == Token::Dotted {
            match self.text() {
                ".align" => align = self.alignment()?,
                ".attribute" => self.skip_attribute()?,
                ".ptr" => self.skip_pointee()?,
                vector @ (".v2" | ".v4" | ".v8") => {
                    lanes = u32::from(vector.as_bytes()[2] - b'0');
                    self.advance();
                }
                _ if ty.is_some() => return Err(self.expected("a name")),
                text => {
                    let unknown = |_| self.expected("a type").suggesting(text, Type::VARIANTS);
                    ty = Some(text[1..].parse().map_err(unknown)?);
                    self.advance();
                }
            }
        }
        let ty = ty.ok_or_else(|| self.expected("a type such as `.b32`"))?;
        if ty == Type::Pred && (space != Space::Reg || lanes > 1) {
            return Err(Error::new(self.previous, "a predicate can only be a single register"));
        }
        Ok(Specifiers { space, is_extern, ty, lanes, align: align.max(ty.bytes() * lanes) })
    }

    fn alignment(&mut self) -> Result<u32> {
        self.advance();
        let align = self.count("an alignment")?;
        if !align.is_power_of_two() {
            return Err(Error::new(self.previous, "an alignment must be a power of two"));
        }
        Ok(align)
    }

    /// `.ptr .global .align 16` describes what a parameter points to, not the parameter.
    fn skip_pointee(&mut self) -> Result<()> {
        self.advance();
        if self.space().is_some() {
            self.advance();
        }
        if self.text() == ".align" {
            self.alignment()?;
        }
        Ok(())
    }

    fn declarator(&mut self, specifiers: Specifiers) -> Result<Variable<'s>> {
        let Specifiers { space, is_extern, ty, lanes, align } = specifiers;
        let name = self.expect(Token::Name, "a name")?;
        let mut variable =
            Variable { name, space, is_extern, ty, lanes, align, shape: Shape::Single, initializer: None };
        if self.eat(Token::Less) {
            variable.shape = Shape::Numbered(self.count("a count")?);
            self.expect_end(Token::Greater, "`>`")?;
            return Ok(variable);
        }
        let mut extents = self.array_extents()?;
        if self.eat(Token::Assign) {
            variable.initializer = Some(self.initializer(&variable, &mut extents)?.into());
        }
        variable.shape = match extents[..] {
            [] => Shape::Single,
            [0, ..] => Shape::Unsized,
            _ => Shape::Array(product(&extents)),
        };
        if variable.bytes() > limits::VARIABLE_BYTES {
            let message = format!("this variable is past the limit of {} GiB", limits::VARIABLE_BYTES >> 30);
            return Err(Error::new(name.span, message));
        }
        Ok(variable)
    }

    /// `[2][3]`. An extent left out is 0.
    fn array_extents(&mut self) -> Result<Vec<u64>> {
        let mut extents = Vec::new();
        while self.eat(Token::OpenBracket) {
            self.check_depth(extents.len())?;
            let is_open = extents.is_empty() && self.token == Token::CloseBracket;
            let extent = if is_open { 0 } else { self.integer_expression()? };
            extents.push(
                u64::try_from(extent).map_err(|_| Error::new(self.previous, "a size cannot be negative"))?,
            );
            self.expect_end(Token::CloseBracket, "`]`")?;
        }
        Ok(extents)
    }

    /// What follows `=`. An extent that was left out is filled in.
    fn initializer(&mut self, variable: &Variable<'s>, extents: &mut [u64]) -> Result<Initializer<'s>> {
        if !matches!(variable.space, Space::Global | Space::Const) {
            return Err(Error::new(
                self.previous,
                "only `.global` and `.const` variables can be initialised",
            ));
        }
        let mut initializer = Initializer::default();
        let mut levels = extents.to_vec();
        levels.extend((variable.lanes > 1).then_some(u64::from(variable.lanes)));
        let end = self.initial_values(variable.ty, &levels, 0, &mut initializer)?;
        if let Some(open @ 0) = extents.first_mut() {
            *open = end.div_ceil(product(&levels[1..]).max(1));
        }
        Ok(initializer)
    }

    /// Parses a value, or a list in braces for an array with these `extents`, into the elements from
    /// `first` on. Returns the element after the last that it covers.
    fn initial_values(
        &mut self,
        ty: Type,
        extents: &[u64],
        first: u64,
        into: &mut Initializer<'s>,
    ) -> Result<u64> {
        let Some((&outer, inner)) = extents.split_first() else {
            self.initial_value(ty, first.saturating_mul(ty.bytes().into()), into)?;
            return Ok(first + 1);
        };
        self.expect(Token::OpenBrace, "`{`")?;
        let end = first.saturating_add(product(extents));
        let mut next = first;
        self.list(Token::CloseBrace, "`,` or `}`", |parser| {
            if outer != 0 && next >= end {
                return Err(Error::new(parser.span, "there are more values than the array has elements"));
            }
            // As in C, the braces around the rows may be left out.
            let row = if parser.token == Token::OpenBrace { inner } else { &[] };
            next = parser.nested(|parser| parser.initial_values(ty, row, next, into))?;
            Ok(())
        })?;
        Ok(next.max(end))
    }

    fn initial_value(&mut self, ty: Type, offset: u64, into: &mut Initializer<'s>) -> Result<()> {
        let start = self.span;
        let end = offset.saturating_add(ty.bytes().into());
        let growth = end.saturating_sub(into.bytes.len() as u64);
        self.initialized_bytes = self.initialized_bytes.saturating_add(growth);
        if self.initialized_bytes > limits::INITIALIZED_BYTES {
            let limit = limits::INITIALIZED_BYTES >> 20;
            return Err(Error::new(start, format!("initialisers fill more than the limit of {limit} MiB")));
        }
        let mask = self.byte_mask()?;
        let mut bits = 0;
        if self.token == Token::Name && self.text() != WARP_SIZE_NAME {
            into.addresses.push(self.initial_address(offset, mask.unwrap_or(0))?);
        } else {
            let value = self.expression()?.to_bits(ty);
            let mismatch = || Error::new(start.to(self.previous), format!("expected a value of type `{ty}`"));
            bits = value.ok_or_else(mismatch)?;
        }
        if let Some(byte) = mask {
            self.expect_end(Token::CloseParen, "`)`")?;
            bits = (bits >> (8 * byte)) & 0xff;
        }
        into.bytes.resize(offset as usize, 0);
        into.bytes.extend(&u128::from(bits).to_le_bytes()[..ty.bytes() as usize]);
        Ok(())
    }

    /// The `0xFF00(` that picks one byte of what follows.
    fn byte_mask(&mut self) -> Result<Option<u32>> {
        if self.token != Token::Number || self.peek().0 != Token::OpenParen {
            return Ok(None);
        }
        let mask = Constant::parse(self.text()).and_then(Constant::integer);
        let byte = (0..8).find(|byte| mask == Some(0xff << (8 * byte)));
        let byte = byte.ok_or_else(|| self.expected("a mask of one byte, such as `0xFF00`"))?;
        self.advance();
        self.advance();
        Ok(Some(byte))
    }

    fn initial_address(&mut self, offset: u64, first_byte: u32) -> Result<InitialAddress<'s>> {
        let mut symbol = self.advance();
        let is_generic = symbol.text == "generic" && self.eat(Token::OpenParen);
        if is_generic {
            symbol = self.expect(Token::Name, "a variable")?;
            self.expect_end(Token::CloseParen, "`)`")?;
        }
        Ok(InitialAddress { offset, symbol, addend: self.offset()?, is_generic, first_byte })
    }
}

fn product(extents: &[u64]) -> u64 {
    extents.iter().fold(1, |product, &extent| product.saturating_mul(extent))
}
