//! Parses a kernel: its parameters, resources, labels and statements.

use std::ops::Range;

use strum::VariantNames;

use super::instruction::{Symbol, Symbols, bracketed, instruction};
use super::tokens::{Cursor, Kind, Token};
use super::{ALIGNMENT, Parser, declared_name, placement, twice, unknown_directive};
use crate::abi::{ADDRESS_BANK, LAUNCH_BANK, PARAMETERS, SHARED_START, USER_BANK};
use crate::text::{Error, implied, names};
use crate::{
    ConstantBank, CounterUse, Dim3, Initialiser, Intent, Kernel, Origin, Parameter, ParameterKind, Pc,
    Region, SourceLine,
};

const DIRECTIVES: &[&str] = &[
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
    ".intent",
];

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
    addresses: Initialiser,
}

impl Draft {
    fn declare(&mut self, name: Token<'_>, symbol: Symbol) -> Result<(), Error> {
        self.symbols.insert(name.name(), symbol).map_or(Ok(()), |_| Err(twice(name)))
    }

    fn finish(self, name: Token<'_>) -> Result<Kernel, Error> {
        let mut kernel = self.kernel;
        kernel.registers = self.registers.unwrap_or_else(|| implied::registers(&kernel.code));
        kernel.barriers = self.barriers.unwrap_or_else(|| implied::barriers(&kernel.code));
        kernel.shared_bytes =
            self.shared_bytes.unwrap_or_else(|| implied::shared_bytes(&kernel.shared_variables));
        if !self.addresses.bytes.is_empty() {
            kernel.banks.push(ConstantBank { bank: ADDRESS_BANK, initialiser: self.addresses });
        }
        let place = |pc: Option<Pc>| pc.map_or(name.span(), |pc| self.spans[pc.index()].clone());
        kernel.validate().map_err(|invalid| Error::new(place(invalid.pc), invalid.message))?;
        Ok(kernel)
    }
}

impl Parser<'_> {
    pub(super) fn kernel(&mut self) -> Result<(), Error> {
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
                _ => is_in_instruction = token.text != "at" && !follows(&[".shared", ".intent"]),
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
                Symbol::Constant { bank: ADDRESS_BANK, offset: draft.addresses.push_address(id, 0), bytes: 8 }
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
                draft.kernel.code.push(instruction(&mut self.cursor, &draft.symbols)?);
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
            ".wait" | ".write" | ".read" => counter(cursor, directive, kernel)?,
            ".intent" => intent(cursor, directive, kernel)?,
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
            _ => return Err(unknown_directive(directive, DIRECTIVES)),
        }
        Ok(())
    }
}

/// A dependence counter of the last instruction.
fn counter(cursor: &mut Cursor<'_>, directive: Token<'_>, kernel: &mut Kernel) -> Result<(), Error> {
    let counter: u8 = cursor.number()?;
    kernel.counters.resize(kernel.code.len(), CounterUse::default());
    let counters = kernel.counters.last_mut().filter(|_| counter < CounterUse::COUNTERS);
    let counters = counters
        .ok_or_else(|| directive.error("this follows an instruction, and names a counter from 0 to 5"))?;
    match directive.text {
        ".wait" => counters.waits |= 1 << counter,
        ".write" => counters.write = Some(counter),
        _ => counters.read = Some(counter),
    }
    Ok(())
}

/// What the last instruction was meant as.
fn intent(cursor: &mut Cursor<'_>, directive: Token<'_>, kernel: &mut Kernel) -> Result<(), Error> {
    let last =
        kernel.code.len().checked_sub(1).ok_or_else(|| directive.error("this follows an instruction"))?;
    let unknown = |_| cursor.expected(&format!("one of {}", Intent::VARIANTS.join(", ")));
    kernel.intents.insert(Pc(last as u32), cursor.peek().text.parse().map_err(unknown)?);
    cursor.take();
    Ok(())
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
