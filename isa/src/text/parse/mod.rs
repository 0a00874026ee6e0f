//! Parses a program: its version, files and variables. [`kernel`] and [`instruction`] parse the rest.

mod instruction;
mod kernel;
mod tokens;

use std::collections::HashMap;

use self::instruction::bracketed;
#[cfg(test)]
pub(crate) use self::instruction::parse_immediates;
pub(super) use self::tokens::first_word;
use self::tokens::{Cursor, Kind, Token};
use super::{Error, VERSION, names, near_miss};
use crate::compute::Format;
use crate::{Initialiser, Program, Relocation, SourceFile, Variable, VariableId};

/// Where a variable starts when the text does not say, so that any access to it can be aligned.
const ALIGNMENT: u32 = 16;
const DIRECTIVES: &[&str] = &[".kernel", ".global", ".const", ".file"];

/// The program that a text describes, which is valid.
pub fn parse(text: &str) -> Result<Program, Error> {
    let mut cursor = Cursor::new(text)?;
    cursor.expect(".machine")?;
    let version = cursor.peek();
    if !(1..=VERSION).contains(&cursor.number()?) {
        return Err(version.error(format!("this warpsim reads machine text up to version {VERSION}")));
    }
    let mut parser =
        Parser { variables: variable_names(&cursor), cursor, program: Program::default(), constant_end: 0 };
    while parser.cursor.peek().kind != Kind::End {
        parser.item()?;
    }
    parser.program.validate().map_err(|invalid| version.error(invalid.message))?;
    Ok(parser.program)
}

/// An initial value may hold the address of a variable that is declared further on.
fn variable_names(cursor: &Cursor<'_>) -> HashMap<String, VariableId> {
    let is_declaration = |tokens: &&[Token<'_>]| {
        let is_modifier =
            tokens[0].span().end == tokens[1].start && matches!(tokens[0].kind, Kind::Word | Kind::Dotted);
        matches!(tokens[1].text, ".global" | ".const") && !is_modifier
    };
    let names = cursor.tokens().windows(3).filter(is_declaration).map(|tokens| tokens[2].name());
    let mut numbered = HashMap::new();
    for (name, number) in names.zip(0..) {
        numbered.entry(name).or_insert(VariableId(number));
    }
    numbered
}

fn declared_name<'a>(cursor: &mut Cursor<'a>) -> Result<Token<'a>, Error> {
    let name = cursor.peek();
    match name.kind {
        Kind::Word if names::is_reserved(name.text) => {
            Err(name.error(format!("`{}` already means something, so it cannot be a name", name.text)))
        }
        Kind::Word | Kind::Quoted => Ok(cursor.take()),
        _ => Err(cursor.expected("a name")),
    }
}

/// `at n`, or else the first place from `end` on that is aligned.
fn placement(cursor: &mut Cursor<'_>, end: u32, alignment: u32) -> Result<u32, Error> {
    let is_stated = cursor.peek().text == "at" && cursor.ahead(1).kind == Kind::Number && cursor.eat("at");
    if is_stated { cursor.number() } else { Ok(end.checked_next_multiple_of(alignment).unwrap_or(end)) }
}

fn twice(name: Token<'_>) -> Error {
    name.error(format!("`{}` is declared twice", name.text))
}

fn unknown_directive(directive: Token<'_>, known: &[&str]) -> Error {
    let help =
        near_miss(directive.text, known).unwrap_or_else(|| format!("here there can be {}", known.join(", ")));
    directive.error(format!("unexpected `{}`", directive.text)).with_help(Some(help))
}

struct Parser<'a> {
    cursor: Cursor<'a>,
    program: Program,
    variables: HashMap<String, VariableId>,
    /// The end of the constant variables so far.
    constant_end: u32,
}

impl Parser<'_> {
    fn item(&mut self) -> Result<(), Error> {
        let directive = self.cursor.take();
        match directive.text {
            ";" => Ok(()),
            ".file" => self.file(),
            ".global" | ".const" => self.variable(directive.text == ".const"),
            ".kernel" => self.kernel(),
            _ => Err(unknown_directive(directive, DIRECTIVES)),
        }
    }

    fn file(&mut self) -> Result<(), Error> {
        self.cursor.expect(&self.program.files.len().to_string())?;
        if self.cursor.peek().kind != Kind::Quoted {
            return Err(self.cursor.expected("a path in quotes"));
        }
        self.program.files.push(SourceFile { path: self.cursor.take().name() });
        Ok(())
    }

    fn variable(&mut self, is_constant: bool) -> Result<(), Error> {
        let name = declared_name(&mut self.cursor)?;
        if self.variables.get(&name.name()) != Some(&VariableId(self.program.variables.len() as u32)) {
            return Err(twice(name));
        }
        let bytes: u64 = bracketed(&mut self.cursor)?;
        let place =
            is_constant.then(|| placement(&mut self.cursor, self.constant_end, ALIGNMENT)).transpose()?;
        if let Some(offset) = place {
            self.constant_end = offset.saturating_add(bytes.try_into().unwrap_or(u32::MAX));
        }
        let mut initialiser = self.initialiser()?;
        // The last word may be padded with zeros.
        while initialiser.bytes.len() as u64 > bytes && initialiser.bytes.pop_if(|byte| *byte == 0).is_some()
        {
        }
        if initialiser.bytes.len() as u64 > bytes {
            return Err(name.error(format!("the initial value is longer than the variable's {bytes} bytes")));
        }
        self.program.variables.push(Variable {
            name: name.name(),
            bytes,
            constant_offset: place,
            initialiser,
        });
        Ok(())
    }

    /// `= { 1, 2.5, &name + 4 }`, if it is there.
    fn initialiser(&mut self) -> Result<Initialiser, Error> {
        let mut value = Initialiser::default();
        if !self.cursor.eat("=") {
            return Ok(value);
        }
        self.cursor.expect("{")?;
        self.cursor.list("}", |cursor| {
            if !cursor.eat("&") {
                let digits = cursor.ahead(usize::from(cursor.peek().text == "-")).text;
                let is_float =
                    !matches!(digits.get(..2), Some("0x" | "0X")) && digits.contains(['.', 'e', 'E', 'n']);
                let format = if is_float { Format::F32 } else { Format::Word };
                value.bytes.extend((instruction::number(cursor, format.into())? as u32).to_le_bytes());
                return Ok(());
            }
            let name = declared_name(cursor)?;
            let unknown = || name.error(format!("unknown variable `{}`", name.text));
            let variable = *self.variables.get(&name.name()).ok_or_else(unknown)?;
            let (addend, end) = (cursor.offset()?, value.bytes.len() as u64);
            let offset = if cursor.eat("at") { cursor.number::<u32>()?.into() } else { end };
            if offset == end {
                value.bytes.extend([0; 8]);
            } else if offset + 8 > end {
                return Err(name.error("this address lies beyond the words before it"));
            }
            value.relocations.push(Relocation { offset, variable, addend });
            Ok(())
        })?;
        Ok(value)
    }
}
