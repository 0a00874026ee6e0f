//! Prints programs, kernels and instructions.

use std::collections::BTreeSet;
use std::fmt;

use super::names::{LAUNCH_CONSTANTS, quoted, spelled};
use super::places::{Place, address_words, places};
use super::{VERSION, implied};
use crate::abi::{LAUNCH_BANK, PARAMETERS};
use crate::{
    Dim3, Initialiser, Instruction, Kernel, Modifier, Op, Operand, OperandKind, Parameter, ParameterKind, Pc,
    Program, Signature, Value,
};

/// The column at which an annotation starts.
const ANNOTATION_COLUMN: usize = 60;
const WORDS_PER_LINE: usize = 8;

/// The text of a program.
pub fn print(program: &Program) -> String {
    print_annotated(program, |_, _| None)
}

/// The text of a program, with a comment beside each instruction for which `annotate` gives one.
pub fn print_annotated(program: &Program, mut annotate: impl FnMut(&Kernel, Pc) -> Option<String>) -> String {
    let mut lines = vec![format!(".machine {VERSION}")];
    let files = program.files.iter().enumerate();
    lines.extend(files.map(|(number, file)| format!(".file {number} {}", quoted(&file.path))));
    for variable in &program.variables {
        let (name, bytes) = (spelled(&variable.name), variable.bytes);
        let value = initialiser(&variable.initialiser, program);
        lines.push(match variable.constant_offset {
            Some(offset) => format!(".const {name}[{bytes}] at {offset}{value}"),
            None => format!(".global {name}[{bytes}]{value}"),
        });
    }
    for kernel in &program.kernels {
        lines.push(format!("\n.kernel {}\n{{", signature(&kernel.signature)));
        lines.extend(resources(kernel, program).into_iter().map(|line| format!("    {line}")));
        code(kernel, &mut annotate, &mut lines);
        lines.push("}".into());
    }
    lines.join("\n") + "\n"
}

/// One instruction of a kernel, which names the parameters that it reads. A label is `L` and its target.
pub fn instruction(kernel: &Kernel, pc: Pc) -> String {
    let named = |instruction| format_instruction(instruction, &kernel.signature.parameters);
    kernel.code.get(pc.index()).map(named).unwrap_or_default()
}

impl fmt::Display for Instruction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format_instruction(self, &[]))
    }
}

impl fmt::Display for Operand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = if matches!(self.value, Value::Immediate(bits) if bits >> 32 != 0) { 2 } else { 1 };
        f.pad(&operand(
            *self,
            Place { kind: OperandKind::Words(words), float_bits: None, default: None },
            &[],
        ))
    }
}

fn signature(signature: &Signature) -> String {
    let mut end = 0;
    let parameter = |parameter: &Parameter| {
        let Parameter { name, offset, bytes, kind } = parameter;
        let letter = match kind {
            ParameterKind::Integer => 'u',
            ParameterKind::Float => 'f',
            ParameterKind::Bytes => 'b',
        };
        let (declared, alignment) = match bytes {
            1 | 2 | 4 | 8 => (format!(".{letter}{} {}", 8 * bytes, spelled(name)), *bytes),
            _ => (format!(".b8 {}[{bytes}]", spelled(name)), 1),
        };
        let natural =
            std::mem::replace(&mut end, offset.saturating_add(*bytes)).checked_next_multiple_of(alignment);
        if natural == Some(*offset) { declared } else { format!("{declared} at {offset}") }
    };
    let parameters: Vec<_> = signature.parameters.iter().map(parameter).collect();
    format!("{}({})", spelled(&signature.name), parameters.join(", "))
}

fn resources(kernel: &Kernel, program: &Program) -> Vec<String> {
    let mut lines = vec![format!(".registers {}", kernel.registers)];
    let counts = [
        (".barriers", kernel.barriers, implied::barriers(&kernel.code)),
        (".shared_bytes", kernel.shared_bytes, implied::shared_bytes(&kernel.shared_variables)),
        (".stack_bytes", kernel.stack_bytes, 0),
        (".spill_bytes", kernel.spill_bytes, 0),
    ];
    let stated = counts.into_iter().filter(|(_, count, implied)| count != implied);
    lines.extend(stated.map(|(directive, count, _)| format!("{directive} {count}")));
    lines.extend(kernel.is_debug.then(|| ".debug".into()));
    lines.extend(kernel.dynamic_stack.then(|| ".dynamic_stack".into()));
    lines.extend(kernel.alloca_area.then(|| ".alloca_area".into()));
    lines.extend(kernel.signature.max_threads.map(|threads| format!(".maxntid {threads}")));
    lines.extend(kernel.signature.required_block.map(|Dim3 { x, y, z }| format!(".reqntid {x}, {y}, {z}")));
    let cluster = kernel.signature.cluster;
    lines.extend(cluster.required.map(|Dim3 { x, y, z }| format!(".reqnctapercluster {x}, {y}, {z}")));
    lines.extend(cluster.is_explicit.then(|| ".explicitcluster".into()));
    lines.extend(cluster.max_blocks.map(|blocks| format!(".maxclusterrank {blocks}")));
    lines.extend(cluster.counts_clusters.then(|| ".blocksareclusters".into()));
    lines.extend(kernel.is_cluster_aware.then(|| ".cluster_aware".into()));
    lines.extend(kernel.shared_variables.iter().map(|region| {
        format!(
            ".shared {}[{}] at {:#x}",
            spelled(&region.name),
            region.addresses.len(),
            region.addresses.start
        )
    }));
    lines.extend(
        kernel
            .banks
            .iter()
            .map(|bank| format!(".bank {}{}", bank.bank, initialiser(&bank.initialiser, program))),
    );
    lines
}

/// ` = { words }`, where an address takes the place of two unless it says where it is.
fn initialiser(initialiser: &Initialiser, program: &Program) -> String {
    let word = |bytes: &[u8]| bytes.iter().rev().fold(0, |word, &byte| word << 8 | u32::from(byte));
    let mut items: Vec<_> = initialiser.bytes.chunks(4).map(|bytes| format!("{:#x}", word(bytes))).collect();
    let mut unaligned = Vec::new();
    for relocation in &initialiser.relocations {
        let place = (relocation.offset / 4) as usize;
        let name =
            program.variables.get(relocation.variable.0 as usize).map_or("", |variable| &variable.name);
        let address = format!("&{}{}", spelled(name), offset(relocation.addend));
        if !relocation.offset.is_multiple_of(4) {
            unaligned.push(format!("{address} at {}", relocation.offset));
            continue;
        }
        items.resize(items.len().max(place + 2), "0x0".into());
        items[place] = address;
        items[place + 1].clear();
    }
    items.retain(|item| !item.is_empty());
    items.extend(unaligned);
    let rows: Vec<_> = items.chunks(WORDS_PER_LINE).map(|row| row.join(", ")).collect();
    if rows.is_empty() { String::new() } else { format!(" = {{ {} }}", rows.join(",\n        ")) }
}

/// The directives that follow an instruction: its dependence counters and its intent.
fn remarks(kernel: &Kernel, pc: Pc) -> String {
    let crate::CounterUse { write, read, waits } =
        kernel.counters.get(pc.index()).copied().unwrap_or_default();
    let waits = (0..8).filter(|counter| waits >> counter & 1 != 0).map(|counter| ("wait", counter));
    let raised =
        [("write", write), ("read", read)].into_iter().filter_map(|(name, counter)| Some((name, counter?)));
    let counters = waits.chain(raised).map(|(name, counter)| format!(" .{name} {counter}"));
    counters.chain(kernel.intents.get(&pc).map(|intent| format!(" .intent {intent}"))).collect()
}

fn code(kernel: &Kernel, annotate: &mut impl FnMut(&Kernel, Pc) -> Option<String>, lines: &mut Vec<String>) {
    let sources = kernel.code.iter().flat_map(|instruction| &instruction.sources);
    let targets: BTreeSet<_> = sources
        .filter_map(|source| if let Value::Code(pc) = source.value { Some(pc) } else { None })
        .collect();
    let mut source = None;
    for pc in (0..kernel.code.len() as u32).map(Pc) {
        let origin = kernel.origins.get(pc.index()).copied().unwrap_or_default();
        lines.extend(targets.contains(&pc).then(|| format!("L{}:", pc.0)));
        if std::mem::replace(&mut source, origin.source) != origin.source {
            let (file, line) = origin.source.map_or((0, 0), |source| (source.file, source.line));
            lines.push(format!("    .loc {file} {line}"));
        }
        let spill = if origin.is_spill { ".spill " } else { "" };
        let text = format!("    {spill}{};{}", instruction(kernel, pc), remarks(kernel, pc));
        lines.push(match annotate(kernel, pc) {
            Some(note) => format!("{text:<ANNOTATION_COLUMN$} // {}", note.replace(['\r', '\n'], " ")),
            None => text,
        });
    }
}

fn format_instruction(instruction: &Instruction, parameters: &[Parameter]) -> String {
    let Instruction { guard, op, destinations, sources } = instruction;
    let mut operands = Vec::new();
    if !destinations.is_empty() {
        let needed = destinations.iter().rposition(Option::is_some).unwrap_or(0) + 1;
        let names =
            destinations[..needed].iter().map(|kept| kept.map_or("_".into(), |kept| kept.to_string()));
        operands.push(names.collect::<Vec<_>>().join("|"));
    }
    if let Op::ReadSpecial(register) = op {
        operands.push(format!("%{register}"));
    }
    let placed: Vec<_> = sources.iter().copied().zip(places(*op)).collect();
    let is_stated =
        |(source, place): &(Operand, Place)| place.default.map(Operand::immediate) != Some(*source);
    let stated = &placed[..placed.iter().rposition(is_stated).map_or(0, |last| last + 1)];
    let is_address = |(_, place): &(Operand, Place)| place.kind == OperandKind::Address;
    let groups = stated.chunk_by(|first, second| is_address(first) && is_address(second));
    let mut position = 0;
    for group in groups.flat_map(|group| group.chunks(3)) {
        operands.push(match group {
            [only] if !is_address(only) => operand(only.0, only.1, parameters),
            parts => address(parts.iter().map(|part| part.0), address_words(*op, position)),
        });
        position += group.len();
    }
    let guard = guard.map(|guard| format!("@{}{} ", if guard.negated { "!" } else { "" }, guard.predicate));
    format!("{}{op} {}", guard.unwrap_or_default(), operands.join(", ")).trim_end().into()
}

fn address(parts: impl Iterator<Item = Operand>, implied_words: u8) -> String {
    let (mut terms, mut sum) = (Vec::new(), 0_u64);
    for part in parts {
        match part.value {
            Value::Immediate(bits) => sum = sum.wrapping_add(bits),
            Value::Register(single) if single.count < implied_words => {
                terms.push(format!("{single}:{}", single.index))
            }
            _ => terms.push(part.to_string()),
        }
    }
    if terms.is_empty() {
        format!("[{sum:#x}]")
    } else {
        format!("[{}{}]", terms.join(" + "), offset(sum as i64))
    }
}

fn offset(bytes: i64) -> String {
    match bytes {
        0 => String::new(),
        1.. => format!(" + {bytes}"),
        _ => format!(" - {}", bytes.unsigned_abs()),
    }
}

fn operand(Operand { value, modifier }: Operand, place: Place, parameters: &[Parameter]) -> String {
    let mut text = match value {
        Value::Register(register) => register.to_string(),
        Value::Immediate(bits) if modifier.contains(Modifier::NEGATE) => {
            format!("({})", immediate(bits, place))
        }
        Value::Immediate(bits) => immediate(bits, place),
        Value::Constant { bank, offset } => constant(bank, offset, place, parameters),
        Value::Code(pc) => format!("L{}", pc.0),
    };
    text += match (modifier.contains(Modifier::LOW_HALF), modifier.contains(Modifier::HIGH_HALF)) {
        (true, true) => " .swap",
        (true, false) => " .h0",
        (false, true) => " .h1",
        (false, false) => "",
    }
    // Straight after a number, a dot would be a decimal point.
    .trim_start_matches(|c| c == ' ' && !matches!(value, Value::Immediate(_)));
    let mark = |flag: Modifier, mark: &'static str| if modifier.contains(flag) { mark } else { "" };
    let not = mark(Modifier::NOT, if place.kind == OperandKind::Predicate { "!" } else { "~" });
    format!("{not}{}{bar}{text}{bar}", mark(Modifier::NEGATE, "-"), bar = mark(Modifier::ABSOLUTE, "|"))
}

fn immediate(bits: u64, place: Place) -> String {
    const SMALL: std::ops::RangeInclusive<i64> = -4096..=4096;
    let (single, double) = (f32::from_bits(bits as u32), f64::from_bits(bits));
    match (place.kind, place.float_bits) {
        (OperandKind::Predicate, _) => (bits != 0).to_string(),
        (_, Some(32)) if !single.is_nan() => format!("{single:?}"),
        (_, Some(64)) if !double.is_nan() => format!("{double:?}"),
        (OperandKind::Words(1), None) if SMALL.contains(&(bits as i32).into()) => (bits as i32).to_string(),
        (OperandKind::Words(1), _) => format!("{:#x}", bits as u32),
        (_, None) if SMALL.contains(&(bits as i64)) => (bits as i64).to_string(),
        _ => format!("{bits:#x}"),
    }
}

fn constant(bank: u8, at: u32, place: Place, parameters: &[Parameter]) -> String {
    let bytes = 4 * u32::from(place.kind.registers());
    let parameter = || {
        let at = at.checked_sub(PARAMETERS)?;
        let holder = parameters.iter().rfind(|parameter| parameter.offset <= at)?;
        let within = at - holder.offset;
        let fits = within.saturating_add(bytes) <= holder.bytes;
        // Half of a pointer says so.
        let suffix = if within == 0 && bytes < holder.bytes { " + 0".into() } else { offset(within.into()) };
        fits.then(|| spelled(&holder.name) + &suffix)
    };
    let launch =
        || LAUNCH_CONSTANTS.iter().find(|named| named.1 == at && bytes == 4).map(|named| named.0.into());
    let name = (bank == LAUNCH_BANK).then(|| parameter().or_else(launch)).flatten();
    name.unwrap_or_else(|| format!("c[{bank}][{at:#x}]"))
}
