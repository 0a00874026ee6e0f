//! Does a loader's work: lays out code, gathers variables and banks, and resolves relocations.
//!
//! Optimised kernels carry their own copy of each function. In a debug build functions have sections of their
//! own, and their addresses may be stored in variables that all kernels share. So each such function is given
//! one address for the whole program, beyond the longest kernel.

use std::collections::BTreeSet;
use std::ops::Range;

use isa::abi::{self, ADDRESS_BANK, SHARED_START, TABLE_BANK};
use isa::{
    BranchKind, ConstantBank, Initialiser, Instruction, Kernel, MatrixOp, Op, Operand, Origin, Pc, Program,
    Region, Register, RegisterFile, Service, Signature, SourceFile, SourceLine, Value, Variable, VariableId,
};
use rustc_hash::FxHashMap;

use super::cubin::{Cubin, Relocation, Symbol};
use super::listing::{self, Code, Line};
use super::translate::{bare, translate};
use super::{Refusal, Sass, matrix, propagate};
use crate::diagnostic::quoted;

const GLOBAL_SECTIONS: [&str; 2] = [".nv.global", ".nv.global.init"];
const USER_SECTION: &str = ".nv.constant3";
const ADDRESS_SECTION: &str = ".nv.constant4";
/// A function of the runtime has the address of this instruction plus its symbol's index: beyond any code.
const RUNTIME: u32 = 0x0f00_0000;

pub(super) fn program(sass: &Sass, kernels: &[Signature]) -> Result<Program, Refusal> {
    let cubin = Cubin::parse(&sass.cubin).map_err(|error| format!("cannot read ptxas's output: {error}"))?;
    let mut linker = Linker::new(&cubin, &sass.listing);
    let variables = linker.variables()?;
    let kernels = kernels.iter().map(|signature| linker.kernel(signature)).collect::<Result<_, _>>()?;
    let files = linker.files.into_iter().map(|path| SourceFile { path: path.into() }).collect();
    Ok(Program { kernels, variables, files })
}

struct Linker<'a> {
    cubin: &'a Cubin<'a>,
    listings: FxHashMap<&'a str, &'a str>,
    /// Where each section of code that is no kernel starts.
    functions: FxHashMap<&'a str, u32>,
    /// The symbols that are variables, in the order of their [`VariableId`]s.
    variables: Vec<usize>,
    files: Vec<&'a str>,
}

/// What a relocation comes to.
enum Address {
    Code(Pc),
    Variable(VariableId),
    /// In shared or constant memory.
    Offset(u64),
}

impl<'a> Linker<'a> {
    fn new(cubin: &'a Cubin<'a>, listing: &'a str) -> Self {
        let length = |section: &str| (cubin.section(section).size / u64::from(Pc::INSTRUCTION_BYTES)) as u32;
        let kernels: BTreeSet<_> =
            cubin.symbols.iter().filter(|symbol| symbol.is_kernel).map(|kernel| kernel.section).collect();
        let mut end = kernels.iter().map(|kernel| length(kernel)).max().unwrap_or(0);
        let mut functions = FxHashMap::default();
        for (section, _) in listing::sections(listing).filter(|(section, _)| !kernels.contains(section)) {
            functions.insert(section, end);
            end += length(section);
        }
        let is_variable = |symbol: &Symbol<'_>| {
            symbol.is_data && (GLOBAL_SECTIONS.contains(&symbol.section) || symbol.section == USER_SECTION)
        };
        let variables =
            (0..cubin.symbols.len()).filter(|&index| is_variable(&cubin.symbols[index])).collect();
        Self {
            cubin,
            listings: listing::sections(listing).collect(),
            functions,
            variables,
            files: Vec::new(),
        }
    }

    fn address(&self, relocation: &Relocation) -> Address {
        let symbol = &self.cubin.symbols[relocation.symbol];
        let offset = symbol.offsets.start.wrapping_add_signed(relocation.addend);
        match self.variables.binary_search(&relocation.symbol) {
            Ok(id) if symbol.section != USER_SECTION || relocation.is_generic => {
                Address::Variable(VariableId(id as u32))
            }
            _ if symbol.section.starts_with(".text.") => {
                let start = self.functions.get(symbol.section).copied().unwrap_or(0);
                Address::Code(Pc(start + offset as u32 / Pc::INSTRUCTION_BYTES))
            }
            _ if symbol.section.is_empty() && !symbol.is_data => {
                Address::Code(Pc(RUNTIME + relocation.symbol as u32))
            }
            _ => Address::Offset(offset),
        }
    }

    /// A range of a section of data, with its relocations applied or left to the loader.
    fn initialiser(&self, section: &str, range: Range<u64>) -> Result<Initialiser, Refusal> {
        let data = self.cubin.section(section);
        let bytes = data.bytes.get(range.start as usize..range.end as usize).unwrap_or_default().to_vec();
        let mut initialiser = Initialiser { bytes, relocations: Vec::new() };
        let first = data.relocations.partition_point(|relocation| relocation.offset < range.start);
        for relocation in
            data.relocations[first..].iter().take_while(|relocation| relocation.offset < range.end)
        {
            let offset = relocation.offset - range.start;
            let place = initialiser.bytes.get_mut(offset as usize..).and_then(<[u8]>::first_chunk_mut);
            let place = place
                .ok_or_else(|| format!("{section} holds a part of an address, which is not supported"))?;
            match self.address(relocation) {
                Address::Code(pc) => *place = u64::from(pc.byte_address()).to_le_bytes(),
                Address::Offset(offset) => *place = offset.to_le_bytes(),
                Address::Variable(variable) => {
                    initialiser.relocations.push(isa::Relocation {
                        offset,
                        variable,
                        addend: relocation.addend,
                    });
                }
            }
        }
        Ok(initialiser)
    }

    fn variables(&self) -> Result<Vec<Variable>, Refusal> {
        let variable = |&index: &usize| {
            let Symbol { name, section, offsets, .. } = self.cubin.symbols[index].clone();
            Ok(Variable {
                name: name.into(),
                bytes: offsets.end - offsets.start,
                constant_offset: (section == USER_SECTION).then_some(offsets.start as u32),
                initialiser: self.initialiser(section, offsets)?,
            })
        };
        self.variables.iter().map(variable).collect()
    }

    /// The functions that a kernel's section refers to, directly or not, and those that data refers to.
    fn callees(&self, kernel: &str) -> BTreeSet<(u32, &'a str)> {
        let mut found = BTreeSet::new();
        let mut pending = vec![kernel, GLOBAL_SECTIONS[1], USER_SECTION, ADDRESS_SECTION];
        while let Some(section) = pending.pop() {
            for relocation in &self.cubin.section(section).relocations {
                let target = self.cubin.symbols[relocation.symbol].section;
                if self.functions.get(target).is_some_and(|&start| found.insert((start, target))) {
                    pending.push(target);
                }
            }
        }
        found
    }

    fn kernel(&mut self, signature: &Signature) -> Result<Kernel, Refusal> {
        let name = &signature.name;
        let resources =
            self.cubin.resources(name).ok_or_else(|| format!("ptxas made no kernel {}", quoted(name)))?;
        let shared = format!(".nv.shared.{name}");
        let in_shared = self.cubin.symbols.iter().filter(|symbol| symbol.is_data && symbol.section == shared);
        let region = |symbol: &Symbol<'_>| Region {
            name: symbol.name.into(),
            addresses: symbol.offsets.start as u32..symbol.offsets.end as u32,
        };
        let mut kernel = Kernel {
            signature: signature.clone(),
            registers: resources.registers,
            barriers: resources.barriers,
            shared_bytes: (self.cubin.section(&shared).size as u32).saturating_sub(SHARED_START),
            shared_variables: in_shared.map(region).filter(|region| !region.addresses.is_empty()).collect(),
            stack_bytes: resources.stack_bytes.unwrap_or(0),
            ..Kernel::default()
        };
        for (bank, section) in
            [(TABLE_BANK, format!(".nv.constant2.{name}")), (ADDRESS_BANK, ADDRESS_SECTION.into())]
        {
            let initialiser = self.initialiser(&section, 0..self.cubin.section(&section).size)?;
            kernel.banks.push(ConstantBank { bank, initialiser });
        }
        let own = format!(".text.{name}");
        for (start, section) in [(0, own.as_str())].into_iter().chain(self.callees(&own)) {
            kernel.code.resize(start as usize, bare(Op::Trap));
            kernel.origins.resize(start as usize, Origin::default());
            kernel.counters.resize(start as usize, isa::CounterUse::default());
            self.append(&mut kernel, section)?;
        }
        let reads_rank =
            |one: &isa::Instruction| one.op == Op::ReadSpecial(isa::SpecialRegister::ClusterCtarank);
        let reads_window =
            |one: &isa::Instruction| one.op == Op::ReadSpecial(isa::SpecialRegister::SharedWindowHi);
        kernel.is_cluster_aware = signature.cluster != isa::ClusterRules::default()
            || kernel.code.iter().any(|one| reads_rank(one) || reads_window(one));
        kernel.banks.retain(|bank| !bank.initialiser.bytes.is_empty());
        kernel.dynamic_stack = resources.stack_bytes.is_none() || has_inner_frames(&kernel.code);
        kernel.spill_bytes = spill_bytes(&kernel);
        kernel.validate().map_err(|invalid| {
            let line = invalid.pc.map_or(0, |pc| kernel.origins[pc.index()].line);
            Refusal {
                line,
                message: format!("ptxas's code for {} is not supported: {invalid}", quoted(name)),
            }
        })?;
        Ok(kernel)
    }

    /// Translates a section onto the end of the kernel's code.
    fn append(&mut self, kernel: &mut Kernel, section: &str) -> Result<(), Refusal> {
        let code = Code::parse(
            self.listings.get(section).ok_or_else(|| format!("nvdisasm did not list {section}"))?,
        );
        let (start, relocations) = (kernel.code.len(), &self.cubin.section(section).relocations);
        let (spills, mut implied) = (self.cubin.spills(section), Vec::new());
        for (position, line) in code.lines.iter().enumerate() {
            let offset = position as u64 * u64::from(Pc::INSTRUCTION_BYTES);
            let relocation = relocations.binary_search_by_key(&offset, |relocation| relocation.offset).ok();
            let relocated = relocation.map(|found| self.operand(&relocations[found], kernel));
            let label =
                |name: &str| code.labels.get(name).map(|&target| Value::Code(Pc((start + target) as u32)));
            let refusal = |message| Refusal { line: line.ptx_line, message };
            let (instruction, known) =
                translate(line, Pc(kernel.code.len() as u32), |name| relocated.or_else(|| label(name)))
                    .ok_or_else(|| {
                        refusal(format!("the SASS instruction {} is not supported", quoted(line.text)))
                    })?;
            check_launch_constants(&instruction).map_err(refusal)?;
            let instruction = if matrix::only_commits(&instruction, &kernel.code) {
                Instruction { guard: instruction.guard, ..Op::from(MatrixOp::Commit).into() }
            } else {
                instruction
            };
            kernel.code.push(self.with_service(instruction, kernel).map_err(refusal)?);
            kernel.origins.push(Origin { is_spill: spills.contains(&offset), ..self.origin(line) });
            kernel.counters.push(line.counters);
            implied.extend(known.map(|known| (kernel.code.len(), known)));
        }
        for (next, (register, value)) in implied {
            propagate::forwards(&mut kernel.code[next..], register, value);
        }
        Ok(())
    }

    /// The operand for a relocation in code. A variable's address is not known until loading, so it is read
    /// from the address bank.
    fn operand(&self, relocation: &Relocation, kernel: &mut Kernel) -> Value {
        let variable = match self.address(relocation) {
            Address::Code(_) | Address::Offset(_) if relocation.is_high_half => return Value::Immediate(0),
            Address::Code(pc) => return Value::Code(pc),
            Address::Offset(offset) => return Value::Immediate(offset),
            Address::Variable(variable) => variable,
        };
        let [.., ConstantBank { initialiser: bank, .. }] = &mut kernel.banks[..] else {
            return Value::Immediate(0);
        };
        let is_same =
            |entry: &&isa::Relocation| (entry.variable, entry.addend) == (variable, relocation.addend);
        let offset = bank.relocations.iter().find(is_same).map(|entry| entry.offset).unwrap_or_else(|| {
            let offset = bank.bytes.len() as u64;
            bank.bytes.extend([0; 8]);
            bank.relocations.push(isa::Relocation { offset, variable, addend: relocation.addend });
            offset
        });
        Value::Constant { bank: ADDRESS_BANK, offset: offset as u32 + 4 * u32::from(relocation.is_high_half) }
    }

    /// Makes a call to the runtime a service, with its operands where the calling convention has them.
    fn with_service(&self, call: Instruction, kernel: &Kernel) -> Result<Instruction, String> {
        let is_call = matches!(call.op, Op::Branch(BranchKind::Call) | Op::BranchIndirect(BranchKind::Call));
        let target =
            is_call.then(|| propagate::backwards(&kernel.code, &kernel.banks, call.sources[0])).flatten();
        let symbol = target.and_then(|address| (address as u32 / Pc::INSTRUCTION_BYTES).checked_sub(RUNTIME));
        let Some(function) = symbol.and_then(|symbol| self.cubin.symbols.get(symbol as usize)) else {
            return Ok(call);
        };
        let register = |&(index, count): &(u16, u8)| Register { file: RegisterFile::General, index, count };
        let (service, results, arguments): (_, &[_], &[_]) = match function.name {
            "vprintf" => (Service::Printf, &[(4, 1)], &[(4, 2), (6, 2)]),
            "__assertfail" => (Service::AssertFail, &[], &[(4, 2), (6, 2), (8, 1), (10, 2)]),
            "malloc" => (Service::Malloc, &[(4, 2)], &[(4, 2)]),
            "free" => (Service::Free, &[], &[(4, 2)]),
            other => return Err(format!("the runtime's function {} is not supported", quoted(other))),
        };
        Ok(Instruction {
            op: Op::Service(service),
            destinations: results.iter().map(|result| Some(register(result))).collect(),
            sources: arguments.iter().map(|argument| register(argument).into()).collect(),
            ..call
        })
    }

    fn origin(&mut self, line: &Line<'a>) -> Origin {
        let source = line.source.map(|(path, line)| {
            let file = self.files.iter().position(|known| *known == path).unwrap_or_else(|| {
                self.files.push(path);
                self.files.len() - 1
            });
            SourceLine { file: file as u32, line }
        });
        Origin { line: line.ptx_line, source, is_spill: false }
    }
}

/// The driver puts more in the launch bank than we do, and reading the rest as zero would go unnoticed.
fn check_launch_constants(instruction: &Instruction) -> Result<(), String> {
    /// Zero is right for these: the reserved bytes that `SR_SMEMSZ` counts, and whether `fence.proxy.alias` may make do
    /// with the GPU's scope.
    const ZEROS: [u32; 2] = [0x114, 0x18c];
    let offset = |source: &Operand| match (instruction.op, source.value) {
        (_, Value::Constant { bank: abi::LAUNCH_BANK, offset }) => Some(offset),
        (Op::LoadConstant { bank: abi::LAUNCH_BANK, .. }, Value::Immediate(offset)) => Some(offset as u32),
        _ => None,
    };
    let is_filled = |offset: &u32| abi::is_launch_constant(*offset) || ZEROS.contains(offset);
    let is_indexed = matches!(instruction.op, Op::LoadConstant { .. })
        && instruction.sources.iter().any(|source| source.register().is_some());
    match instruction.sources.iter().filter_map(offset).find(|offset| !is_filled(offset)) {
        Some(offset) if !is_indexed => {
            Err(format!("the driver's constant c[0][{offset:#x}] is not supported"))
        }
        _ => Ok(()),
    }
}

/// Whether the stack pointer moves after the kernel has loaded it and made its own frame. ptxas's figure for
/// the stack leaves out recursion.
fn has_inner_frames(code: &[Instruction]) -> bool {
    let stack_pointer = Register::single(RegisterFile::General, 1);
    code.iter().flat_map(Instruction::writes).filter(|&written| written == stack_pointer).count() > 2
}

/// The size of the distinct places on the stack that spills are stored to.
fn spill_bytes(kernel: &Kernel) -> u32 {
    let spills = kernel.code.iter().zip(&kernel.origins).filter(|(_, origin)| origin.is_spill);
    let words = spills.filter_map(|(spill, _)| match (spill.op, spill.sources.get(2)?.value) {
        (Op::Store(access), Value::Immediate(offset)) => {
            Some((0..access.width.words().into()).map(move |word: u64| offset / 4 + word))
        }
        _ => None,
    });
    4 * words.flatten().collect::<BTreeSet<_>>().len() as u32
}
