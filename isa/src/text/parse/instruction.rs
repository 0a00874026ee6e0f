//! Parses one instruction.

use std::collections::HashMap;

use super::tokens::{Cursor, Kind, Token};
use crate::abi::LAUNCH_BANK;
use crate::compute::Opcode;
use crate::text::names::{self, LAUNCH_CONSTANTS};
use crate::text::places::{Place, address_words, places};
use crate::text::{Error, mnemonic, near_miss};
use crate::{Guard, Instruction, Modifier, Op, Operand, OperandKind, Pc, Register, RegisterFile, Value};

/// What a name stands for.
#[derive(Clone, Copy)]
pub(super) enum Symbol {
    /// A parameter, a constant variable, or the address of a global one.
    Constant {
        bank: u8,
        offset: u32,
        bytes: u64,
    },
    /// The address of a shared variable.
    Shared(u32),
    Label(Pc),
}

pub(super) type Symbols = HashMap<String, Symbol>;

/// Reads an instruction and its semicolon.
pub(super) fn instruction(cursor: &mut Cursor<'_>, symbols: &Symbols) -> Result<Instruction, Error> {
    let mut parser = Parser { cursor, symbols };
    let guard = parser.cursor.eat("@").then(|| parser.guard()).transpose()?;
    if parser.cursor.peek().kind != Kind::Word {
        return Err(parser.cursor.expected("an instruction"));
    }
    let name = parser.cursor.take_dotted();
    let op = mnemonic::read(name.text).ok_or_else(|| {
        name.error(format!("unknown instruction `{}`", name.text)).with_help(mnemonic::suggest(name.text))
    })?;
    let mut instruction = Instruction { guard, ..op.into() };
    parser.destinations(&mut instruction)?;
    if !parser.special_register(&mut instruction) {
        parser.sources(&mut instruction, name.text)?;
    }
    parser.cursor.expect(";")?;
    Ok(instruction)
}

fn is_move(op: Op) -> bool {
    matches!(op, Op::Compute(compute) if matches!(compute.opcode, Opcode::Move | Opcode::Move64))
}

struct Parser<'a, 'text> {
    cursor: &'a mut Cursor<'text>,
    symbols: &'a Symbols,
}

impl Parser<'_, '_> {
    fn guard(&mut self) -> Result<Guard, Error> {
        let negated = self.cursor.eat("!");
        Ok(Guard {
            predicate: self.register(1)?.ok_or_else(|| self.cursor.expected("a predicate"))?,
            negated,
        })
    }

    /// `r2:3`, or `r2` for as many registers as are implied.
    fn register(&mut self, implied: u8) -> Result<Option<Register>, Error> {
        let Some(first) = names::register(self.cursor.peek().text) else { return Ok(None) };
        let start = self.cursor.take().start;
        if !self.cursor.eat(":") {
            let holds_words = matches!(first.file, RegisterFile::General | RegisterFile::Uniform);
            return Ok(Some(Register { count: if holds_words { implied } else { 1 }, ..first }));
        }
        let span = self.cursor.number::<u16>()?.checked_sub(first.index);
        let count = span.and_then(|span| u8::try_from(span).ok()?.checked_add(1));
        let wrong = || {
            Error::new(start..self.cursor.end(), "a range of registers is written first:last, as in `r2:3`")
        };
        Ok(Some(Register { count: count.ok_or_else(wrong)?, ..first }))
    }

    fn destinations(&mut self, instruction: &mut Instruction) -> Result<(), Error> {
        for (position, &kind) in instruction.op.shape().destinations.iter().enumerate() {
            let is_discarded = (position > 0 && !self.cursor.eat("|")) || self.cursor.eat("_");
            let register = if is_discarded { None } else { self.register(kind.registers())? };
            if register.is_none() && !is_discarded {
                return Err(self.cursor.expected("a register for the result"));
            }
            instruction.destinations.push(register);
        }
        Ok(())
    }

    /// Makes a move from a special register a read of it.
    fn special_register(&mut self, instruction: &mut Instruction) -> bool {
        let (name, axis) = (self.cursor.ahead(1), self.cursor.ahead(2));
        let axis = if axis.kind == Kind::Dotted && axis.start == name.span().end { axis.text } else { "" };
        let register = name.text.strip_prefix('%').and_then(|name| format!("{name}{axis}").parse().ok());
        let Some(register) = register.filter(|_| is_move(instruction.op) && self.cursor.eat(",")) else {
            return false;
        };
        self.cursor.take_dotted();
        instruction.op = Op::ReadSpecial(register);
        true
    }

    fn sources(&mut self, instruction: &mut Instruction, mnemonic: &str) -> Result<(), Error> {
        let op = instruction.op;
        let places = places(op);
        // Moves and stores are untyped, but `mov.f32 r0, 1` means 1.0.
        let is_untyped = is_move(op) || matches!(op, Op::Store(_));
        let typed =
            [(".f32", 32), (".f64", 64)].into_iter().find(|(ty, _)| is_untyped && mnemonic.ends_with(ty));
        while let Some(&place) = places.get(instruction.sources.len()) {
            let is_first = instruction.destinations.is_empty() && instruction.sources.is_empty();
            let is_stated = if is_first { self.cursor.peek().text != ";" } else { self.cursor.eat(",") };
            match (is_stated, place.kind, place.default) {
                (true, OperandKind::Address, _) => instruction
                    .sources
                    .extend(self.address(op, address_words(op, instruction.sources.len()))?),
                (true, ..) => {
                    let float_bits = typed.map(|(_, bits)| bits).or(place.float_bits);
                    instruction.sources.push(self.operand(Place { float_bits, ..place })?);
                }
                (false, _, Some(default)) => instruction.sources.push(Operand::immediate(default)),
                (false, OperandKind::Address, _) => return Err(self.cursor.expected("`,` and an address")),
                (false, kind, None) => return Err(self.cursor.expected(&format!("another operand, {kind}"))),
            }
        }
        Ok(())
    }

    /// `[r2:3 + ur4 + name - 8]`, with any of its terms.
    fn address(&mut self, op: Op, implied_words: u8) -> Result<[Operand; 3], Error> {
        self.cursor.expect("[")?;
        let (mut registers, mut sum) = ([None; 2], 0_u64);
        loop {
            let term = self.cursor.peek();
            if let Some(register) = self.register(implied_words)? {
                let is_uniform = register.file.is_uniform();
                if registers[usize::from(is_uniform)].replace(register).is_some() {
                    return Err(term.error("an address adds at most one general and one uniform register"));
                }
            } else {
                sum = sum.wrapping_add(self.displacement(op, implied_words)?);
            }
            if !self.cursor.eat("+") && self.cursor.peek().text != "-" {
                self.cursor.expect("]")?;
                let [general, uniform] = registers.map(|part| part.map_or(Operand::ZERO, Operand::from));
                return Ok([general, uniform, Operand::immediate(sum)]);
            }
        }
    }

    fn displacement(&mut self, op: Op, implied_words: u8) -> Result<u64, Error> {
        match self.cursor.peek().kind {
            Kind::Word | Kind::Quoted => {}
            _ if self.cursor.eat("-") => return self.cursor.number().map(u64::wrapping_neg),
            _ => return self.cursor.number(),
        }
        let name = self.cursor.take();
        match (self.symbol(name)?, op) {
            (Symbol::Shared(address), _) if implied_words == 1 => Ok(address.into()),
            (Symbol::Constant { bank, offset, .. }, Op::LoadConstant { bank: read, .. }) if bank == read => {
                Ok(offset.into())
            }
            _ => Err(name
                .error(format!("`{}` cannot be part of this address", name.text))
                .with_help(Some(format!("put it in registers first: `mov.b64 r2:3, {};`", name.text)))),
        }
    }

    fn operand(&mut self, place: Place) -> Result<Operand, Error> {
        let mut modifier = Modifier::empty();
        modifier.set(Modifier::NOT, self.cursor.eat("~") || self.cursor.eat("!"));
        modifier.set(Modifier::NEGATE, !is_number(self.cursor.ahead(1)) && self.cursor.eat("-"));
        modifier.set(Modifier::ABSOLUTE, self.cursor.eat("|"));
        let is_bracketed = self.cursor.eat("(");
        let value = self.value(place)?;
        if is_bracketed {
            self.cursor.expect(")")?;
        }
        let is_swapped = self.cursor.eat(".swap");
        modifier.set(Modifier::LOW_HALF, is_swapped || self.cursor.eat(".h0"));
        modifier.set(Modifier::HIGH_HALF, is_swapped || self.cursor.eat(".h1"));
        if modifier.contains(Modifier::ABSOLUTE) {
            self.cursor.expect("|")?;
        }
        Ok(Operand { value, modifier })
    }

    fn value(&mut self, place: Place) -> Result<Value, Error> {
        if let Some(register) = self.register(place.kind.registers())? {
            return Ok(Value::Register(register));
        }
        let token = self.cursor.peek();
        match token.text {
            "true" | "false" => Ok(Value::Immediate((self.cursor.take().text == "true").into())),
            _ if token.text == "-" || is_number(token) => number(self.cursor, place).map(Value::Immediate),
            "c" if self.cursor.ahead(1).text == "[" => self.constant(),
            _ if token.text.starts_with('%') => self.launch_constant(),
            _ if matches!(token.kind, Kind::Word | Kind::Quoted) => self.named(place),
            _ => Err(self.cursor.expected(&place.kind.to_string())),
        }
    }

    /// `c[bank][offset]`.
    fn constant(&mut self) -> Result<Value, Error> {
        self.cursor.take();
        Ok(Value::Constant { bank: bracketed(self.cursor)?, offset: bracketed(self.cursor)? })
    }

    fn launch_constant(&mut self) -> Result<Value, Error> {
        let name = self.cursor.take_dotted();
        if let Some(&(_, offset)) = LAUNCH_CONSTANTS.iter().find(|named| named.0 == name.text) {
            return Ok(Value::Constant { bank: LAUNCH_BANK, offset });
        }
        if names::special_registers().any(|special| special == name.text) {
            let help = format!("copy it to a register first: `mov.b32 r0, {};`", name.text);
            return Err(name.error(format!("only `mov` reads `{}`", name.text)).with_help(Some(help)));
        }
        let known = names::special_registers().chain(LAUNCH_CONSTANTS.map(|named| named.0.to_owned()));
        Err(name.error(format!("unknown register `{}`", name.text)).with_help(near_miss(name.text, known)))
    }

    /// `name` or `name + offset`.
    fn named(&mut self, place: Place) -> Result<Value, Error> {
        let name = self.cursor.take();
        let has_offset = matches!(self.cursor.peek().text, "+" | "-");
        let (symbol, added) = (self.symbol(name)?, self.cursor.offset()?);
        let read = 4 * i64::from(place.kind.registers());
        match symbol {
            Symbol::Label(pc) if !has_offset => Ok(Value::Code(pc)),
            Symbol::Label(_) => Err(name.error("a label takes no offset")),
            Symbol::Shared(address) => Ok(Value::Immediate(address.wrapping_add(added as u32).into())),
            Symbol::Constant { bank, offset, bytes } => {
                let is_inside = added >= 0 && added.saturating_add(read) as u64 <= bytes;
                if is_inside && (has_offset || read as u64 == bytes) {
                    return Ok(Value::Constant { bank, offset: offset.saturating_add(added as u32) });
                }
                let help = is_inside.then(|| format!("to read just its start, write `{} + 0`", name.text));
                let message =
                    format!("`{}` has {bytes} bytes, but {read} are read here from byte {added}", name.text);
                Err(name.error(message).with_help(help))
            }
        }
    }

    fn symbol(&self, name: Token<'_>) -> Result<Symbol, Error> {
        self.symbols.get(&name.name()).copied().ok_or_else(|| {
            name.error(format!("unknown name `{}`", name.text))
                .with_help(near_miss(name.text, self.symbols.keys()))
        })
    }
}

fn is_number(token: Token<'_>) -> bool {
    token.kind == Kind::Number || matches!(token.text, "inf" | "nan")
}

/// `[n]`.
pub(super) fn bracketed<T: TryFrom<u64>>(cursor: &mut Cursor<'_>) -> Result<T, Error> {
    cursor.expect("[")?;
    let number = cursor.number()?;
    cursor.expect("]").map(|()| number)
}

/// The bits of a number. A hexadecimal one is bits; a decimal one is of the type that its place has.
pub(super) fn number(cursor: &mut Cursor<'_>, place: Place) -> Result<u64, Error> {
    let is_negative = cursor.eat("-");
    let token = cursor.peek();
    let bits = if place.kind.registers() == 1 { 32 } else { 64 };
    let sign = u64::from(is_negative) << (bits - 1);
    let float_bits = match (token.text.get(..2), place.float_bits) {
        _ if !is_number(token) => return Err(cursor.expected("a number")),
        (Some("0f" | "0F" | "0d" | "0D"), _) if token.text.len() != 2 + bits / 4 => {
            return Err(token.error(format!("expected a {bits}-bit number")));
        }
        (Some("0f" | "0F" | "0d" | "0D"), _) => u64::from_str_radix(&token.text[2..], 16).ok(),
        (Some("0x" | "0X"), None) => None,
        (Some("0x" | "0X"), Some(_)) => return Ok(integer(cursor, bits, false)? ^ sign),
        (_, Some(32)) => token.text.parse::<f32>().ok().map(|x| x.to_bits().into()),
        (_, Some(_)) => token.text.parse::<f64>().ok().map(f64::to_bits),
        (_, None) => None,
    };
    match float_bits {
        Some(magnitude) => {
            cursor.take();
            Ok(magnitude ^ sign)
        }
        None => integer(cursor, bits, is_negative),
    }
}

fn integer(cursor: &mut Cursor<'_>, bits: usize, is_negative: bool) -> Result<u64, Error> {
    let token = cursor.peek();
    let (magnitude, all) = (cursor.number::<u64>()?, u64::MAX >> (64 - bits));
    if magnitude > if is_negative { all / 2 + 1 } else { all } {
        return Err(token.error(format!("this number does not fit in {bits} bits")));
    }
    Ok(if is_negative { magnitude.wrapping_neg() & all } else { magnitude })
}

/// Operands with commas between them, in these formats.
#[cfg(test)]
pub(crate) fn parse_immediates(
    text: &str,
    formats: &[crate::compute::Format],
) -> Result<Vec<(u64, Modifier)>, Error> {
    let mut parser = Parser { cursor: &mut Cursor::new(text)?, symbols: &Symbols::new() };
    let mut read = |format: &crate::compute::Format| {
        let Operand { value: Value::Immediate(bits), modifier } = parser.operand((*format).into())? else {
            return Err(parser.cursor.expected("a number"));
        };
        parser.cursor.eat(",");
        Ok((bits, modifier))
    };
    formats.iter().map(&mut read).collect()
}
