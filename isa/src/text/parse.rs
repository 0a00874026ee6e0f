//! Parses a program: its variables, and each kernel's parameters, resources and labels.

use std::collections::HashMap;
use std::ops::Range;

use super::mnemonic::Place;
use super::operands::{self, Symbol, Symbols, bracketed};
use super::tokens::{Cursor, Kind, Token};
use super::{Error, VERSION, names, near_miss};
use crate::abi::{ADDRESS_BANK, BLOCK_BARRIERS, LAUNCH_BANK, PARAMETERS, SHARED_START, USER_BANK};
use crate::{
    ConstantBank, Dim3, Initialiser, Instruction, Kernel, Op, OperandKind, Origin, Parameter, ParameterKind,
    Pc, Program, Region, RegisterFile, Relocation, SourceFile, SourceLine, Value, Variable, VariableId,
};

/// Where a variable starts when the text does not say, so that any access to it can be aligned.
const ALIGNMENT: u32 = 16;
const PROGRAM_DIRECTIVES: &[&str] = &[".kernel", ".global", ".const", ".file"];
const KERNEL_DIRECTIVES: &[&str] = &[
    ".registers",
    ".barriers",
    ".shared",
    ".shared_bytes",
    ".stack_bytes",
    ".spill_bytes",
    ".debug",
    ".dynamic_stack",
    ".alloca_area",
    ".maxntid",
    ".reqntid",
    ".reqnctapercluster",
    ".explicitcluster",
    ".maxclusterrank",
    ".blocksareclusters",
    ".cluster_aware",
    ".bank",
    ".loc",
    ".spill",
    ".wait",
    ".write",
    ".read",
];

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

/// The block barriers that the code needs.
pub(super) fn barriers_used(code: &[Instruction]) -> u32 {
    let barriers = code.iter().filter(|instruction| matches!(instruction.op, Op::Barrier(_)));
    let needed = barriers.filter_map(|barrier| barrier.sources.first()).map(|number| match number.value {
        Value::Immediate(number) => number.saturating_add(1).min(BLOCK_BARRIERS as u64) as u32,
        _ => BLOCK_BARRIERS as u32,
    });
    needed.max().unwrap_or(0)
}

/// The static shared memory that these variables need.
pub(super) fn shared_bytes_used(variables: &[Region]) -> u32 {
    variables.iter().map(|region| region.addresses.end.saturating_sub(SHARED_START)).max().unwrap_or(0)
}

fn registers_used(code: &[Instruction]) -> u32 {
    let registers = code.iter().flat_map(|instruction| instruction.reads().chain(instruction.writes()));
    let general = registers.filter(|register| register.file == RegisterFile::General);
    let needed = general.map(|register| u32::from(register.index) + u32::from(register.count)).max();
    needed.unwrap_or(1).min(RegisterFile::General.size().into())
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

/// A kernel while it is read.
#[derive(Default)]
struct Draft {
    kernel: Kernel,
    symbols: Symbols,
    spans: Vec<Range<usize>>,
    /// That of the next instruction.
    origin: Origin,
    registers: Option<u32>,
    barriers: Option<u32>,
    shared_bytes: Option<u32>,
    shared_end: u32,
    /// What the address bank will hold, unless the kernel declares that bank itself.
    addresses: Vec<Relocation>,
}

impl Draft {
    fn declare(&mut self, name: Token<'_>, symbol: Symbol) -> Result<(), Error> {
        self.symbols.insert(name.name(), symbol).map_or(Ok(()), |_| Err(twice(name)))
    }

    fn finish(self, name: Token<'_>) -> Result<Kernel, Error> {
        let mut kernel = self.kernel;
        kernel.registers = self.registers.unwrap_or_else(|| registers_used(&kernel.code));
        kernel.barriers = self.barriers.unwrap_or_else(|| barriers_used(&kernel.code));
        kernel.shared_bytes =
            self.shared_bytes.unwrap_or_else(|| shared_bytes_used(&kernel.shared_variables));
        if !self.addresses.is_empty() {
            let initialiser =
                Initialiser { bytes: vec![0; 8 * self.addresses.len()], relocations: self.addresses };
            kernel.banks.push(ConstantBank { bank: ADDRESS_BANK, initialiser });
        }
        let place = |pc: Option<Pc>| pc.map_or(name.span(), |pc| self.spans[pc.index()].clone());
        kernel.validate().map_err(|invalid| Error::new(place(invalid.pc), invalid.message))?;
        Ok(kernel)
    }
}

impl<'a> Parser<'a> {
    fn item(&mut self) -> Result<(), Error> {
        let directive = self.cursor.take();
        match directive.text {
            ";" => Ok(()),
            ".file" => self.file(),
            ".global" | ".const" => self.variable(directive.text == ".const"),
            ".kernel" => self.kernel(),
            _ => Err(unknown_directive(directive, PROGRAM_DIRECTIVES)),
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
                let is_float = !digits.starts_with("0x") && digits.contains(['.', 'e', 'n']);
                let place =
                    Place { kind: OperandKind::Words(1), float_bits: is_float.then_some(32), default: None };
                value.bytes.extend((operands::number(cursor, place)? as u32).to_le_bytes());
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

    fn kernel(&mut self) -> Result<(), Error> {
        let name = declared_name(&mut self.cursor)?;
        let mut draft = Draft { shared_end: SHARED_START, ..Draft::default() };
        draft.kernel.signature.name = name.name();
        if self.program.kernels.iter().any(|kernel| kernel.signature.name == draft.kernel.signature.name) {
            return Err(twice(name));
        }
        if self.cursor.eat("(") {
            self.cursor.list(")", |cursor| parameter(cursor, &mut draft))?;
        }
        self.cursor.expect("{")?;
        self.look_ahead(&mut draft)?;
        while !self.cursor.eat("}") {
            self.statement(&mut draft)?;
        }
        self.program.kernels.push(draft.finish(name)?);
        Ok(())
    }

    /// Declares the kernel's labels, and the variables that its instructions name.
    fn look_ahead(&self, draft: &mut Draft) -> Result<(), Error> {
        let (mut pc, mut depth, mut is_in_instruction) = (Pc(0), 0, false);
        let mut named = Vec::new();
        for distance in 0.. {
            let (token, next) = (self.cursor.ahead(distance), self.cursor.ahead(distance + 1));
            let is_name = matches!(token.kind, Kind::Word | Kind::Quoted) && !names::is_reserved(token.text);
            let follows =
                |texts: &[&str]| distance > 0 && texts.contains(&self.cursor.ahead(distance - 1).text);
            match token.text {
                "" => break,
                "}" if depth == 0 => break,
                "{" => depth += 1,
                "}" => depth -= 1,
                ";" if std::mem::take(&mut is_in_instruction) => pc = pc.next(),
                _ if !is_name || depth > 0 => {}
                _ if next.text == ":" => draft.declare(token, Symbol::Label(pc))?,
                _ if is_in_instruction => named.push(token),
                _ => is_in_instruction = token.text != "at" && !follows(&[".shared"]),
            }
        }
        named.into_iter().for_each(|name| self.import(draft, name.name()));
        Ok(())
    }

    /// Lets a kernel use a variable that is declared before it, unless a name of its own hides it.
    fn import(&self, draft: &mut Draft, name: String) {
        let Some(&id) = self.variables.get(&name).filter(|_| !draft.symbols.contains_key(&name)) else {
            return;
        };
        let Some(variable) = self.program.variables.get(id.0 as usize) else { return };
        let symbol = match variable.constant_offset {
            Some(offset) => Symbol::Constant { bank: USER_BANK, offset, bytes: variable.bytes },
            None => {
                let offset = 8 * draft.addresses.len() as u32;
                draft.addresses.push(Relocation { offset: offset.into(), variable: id, addend: 0 });
                Symbol::Constant { bank: ADDRESS_BANK, offset, bytes: 8 }
            }
        };
        draft.symbols.insert(name, symbol);
    }

    fn statement(&mut self, draft: &mut Draft) -> Result<(), Error> {
        let first = self.cursor.peek();
        match first.kind {
            Kind::End => Err(self.cursor.expected("`}`")),
            Kind::Dotted => self.directive(draft),
            _ if self.cursor.eat(";") => Ok(()),
            _ if self.cursor.ahead(1).text == ":" => {
                declared_name(&mut self.cursor).and(self.cursor.expect(":"))
            }
            _ => {
                draft.kernel.code.push(operands::instruction(&mut self.cursor, &draft.symbols)?);
                draft.kernel.origins.push(Origin { line: self.cursor.line(first.start), ..draft.origin });
                draft.origin.is_spill = false;
                draft.spans.push(first.start..self.cursor.end());
                Ok(())
            }
        }
    }

    fn directive(&mut self, draft: &mut Draft) -> Result<(), Error> {
        let directive = self.cursor.take();
        let (cursor, kernel) = (&mut self.cursor, &mut draft.kernel);
        match directive.text {
            ".registers" => draft.registers = Some(cursor.number()?),
            ".barriers" => draft.barriers = Some(cursor.number()?),
            ".shared_bytes" => draft.shared_bytes = Some(cursor.number()?),
            ".stack_bytes" => kernel.stack_bytes = cursor.number()?,
            ".spill_bytes" => kernel.spill_bytes = cursor.number()?,
            ".debug" => kernel.is_debug = true,
            ".dynamic_stack" => kernel.dynamic_stack = true,
            ".alloca_area" => kernel.alloca_area = true,
            ".spill" => draft.origin.is_spill = true,
            ".wait" | ".write" | ".read" => {
                let counter: u8 = cursor.number()?;
                kernel.counters.resize(kernel.code.len(), crate::CounterUse::default());
                let counters = kernel.counters.last_mut().filter(|_| counter < crate::CounterUse::COUNTERS);
                let counters = counters.ok_or_else(|| {
                    directive.error("this follows an instruction, and names a counter from 0 to 5")
                })?;
                match directive.text {
                    ".wait" => counters.waits |= 1 << counter,
                    ".write" => counters.write = Some(counter),
                    _ => counters.read = Some(counter),
                }
            }
            ".maxntid" => kernel.signature.max_threads = Some(cursor.number()?),
            ".explicitcluster" => kernel.signature.cluster.is_explicit = true,
            ".maxclusterrank" => kernel.signature.cluster.max_blocks = Some(cursor.number()?),
            ".blocksareclusters" => kernel.signature.cluster.counts_clusters = true,
            ".cluster_aware" => kernel.is_cluster_aware = true,
            ".reqntid" | ".reqnctapercluster" => {
                let x = cursor.number()?;
                let mut further = || if cursor.eat(",") { cursor.number() } else { Ok(1) };
                let size = Some(Dim3 { x, y: further()?, z: further()? });
                match directive.text {
                    ".reqntid" => kernel.signature.required_block = size,
                    _ => kernel.signature.cluster.required = size,
                }
            }
            ".loc" => {
                let (file, line) = (cursor.number()?, cursor.number()?);
                if line != 0 && file as usize >= self.program.files.len() {
                    return Err(directive.error(format!("there is no `.file {file}` before this")));
                }
                draft.origin.source = (line != 0).then_some(SourceLine { file, line });
            }
            ".bank" => {
                kernel.banks.push(ConstantBank { bank: cursor.number()?, initialiser: self.initialiser()? })
            }
            ".shared" => shared_variable(cursor, draft)?,
            _ => return Err(unknown_directive(directive, KERNEL_DIRECTIVES)),
        }
        Ok(())
    }
}

/// `.u64 name`, or `.b8 name[bytes]`.
fn parameter(cursor: &mut Cursor<'_>, draft: &mut Draft) -> Result<(), Error> {
    cursor.eat(".param");
    let (kind, size) = match cursor.peek().text.split_at_checked(2) {
        Some((".u" | ".s", size)) => (ParameterKind::Integer, size),
        Some((".f", size)) => (ParameterKind::Float, size),
        Some((".b", size)) => (ParameterKind::Bytes, size),
        _ => (ParameterKind::Bytes, ""),
    };
    let Ok(bits @ (8 | 16 | 32 | 64)) = size.parse::<u32>() else {
        return Err(cursor.expected("a parameter's type, such as `.u64`"));
    };
    cursor.take();
    let name = declared_name(cursor)?;
    let count: u32 = if cursor.peek().text == "[" { bracketed(cursor)? } else { 1 };
    let parameters = &mut draft.kernel.signature.parameters;
    let end = parameters.last().map_or(0, |last| last.offset.saturating_add(last.bytes));
    let (offset, bytes) = (placement(cursor, end, bits / 8)?, count.saturating_mul(bits / 8));
    let kind = if count == 1 { kind } else { ParameterKind::Bytes };
    parameters.push(Parameter { name: name.name(), offset, bytes, kind });
    let offset = offset.saturating_add(PARAMETERS);
    draft.declare(name, Symbol::Constant { bank: LAUNCH_BANK, offset, bytes: bytes.into() })
}

fn shared_variable(cursor: &mut Cursor<'_>, draft: &mut Draft) -> Result<(), Error> {
    let name = declared_name(cursor)?;
    let bytes: u32 = bracketed(cursor)?;
    let is_placed = cursor.peek().text == "at";
    let start = placement(cursor, draft.shared_end, ALIGNMENT)?;
    draft.shared_end = start.checked_add(bytes).ok_or_else(|| name.error("this variable is too large"))?;
    draft.kernel.shared_variables.push(Region { name: name.name(), addresses: start..draft.shared_end });
    // A compiler may place several of one name, from different functions.
    if is_placed && draft.symbols.contains_key(&name.name()) {
        Ok(())
    } else {
        draft.declare(name, Symbol::Shared(start))
    }
}
