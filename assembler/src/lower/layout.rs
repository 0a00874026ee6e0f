//! Gives `.global`, `.const` and `.shared` variables their places.
//!
//! Global and constant variables belong to the program, and keep their places whichever kernels are
//! compiled. Shared memory is laid out for each kernel from the variables that it can reach.

use isa::{ConstantBank, Initialiser, Region, Relocation, VariableId, abi};
use rustc_hash::FxHashMap;

use super::module::Module;
use super::scope::Symbol;
use super::value::{Value, ZERO};
use crate::diagnostic::{Error, Result, quoted};
use crate::limits;
use crate::ptx::Space;
use crate::ptx::ast::{InitialAddress, Shape, Variable};
use crate::source::Span;

/// A variable is known by where it is declared, since functions may reuse a name.
type Declaration = u32;

fn declaration(variable: &Variable<'_>) -> Declaration {
    variable.name.span.start
}

#[derive(Default)]
pub(super) struct Layout {
    pub(super) variables: Vec<isa::Variable>,
    ids: FxHashMap<Declaration, VariableId>,
    constant_bytes: u64,
    /// What belongs to the kernel being lowered.
    pub(super) kernel: KernelLayout,
}

#[derive(Default)]
pub(super) struct KernelLayout {
    shared_addresses: FxHashMap<Declaration, u32>,
    shared_variables: Vec<Region>,
    shared_bytes: u32,
    /// Where the address bank holds each global variable's address.
    address_offsets: FxHashMap<VariableId, u32>,
    address_bank: Initialiser,
    pub(super) barriers: u32,
    pub(super) alloca_area: bool,
    pub(super) is_cluster_aware: bool,
    pub(super) may_resize: bool,
}

impl Layout {
    /// Adds the global and constant variables that are defined among `variables`, once each.
    pub(super) fn add<'v, 's: 'v>(
        &mut self,
        module: &Module<'s>,
        variables: impl Iterator<Item = &'v Variable<'s>>,
    ) -> Result<()> {
        let mut added = Vec::new();
        for variable in variables.filter(|variable| variable.space != Space::Shared && !variable.is_extern) {
            if !self.ids.contains_key(&declaration(variable)) {
                added.push((self.place(variable)?, variable));
            }
        }
        // Only now, as an initialiser may name a variable that is defined after it.
        for (id, variable) in added {
            self.variables[id.0 as usize].initialiser = self.initialiser(module, variable)?;
        }
        Ok(())
    }

    fn place(&mut self, variable: &Variable<'_>) -> Result<VariableId> {
        let mut constant_offset = None;
        if variable.space == Space::Const {
            let offset = self.constant_bytes.next_multiple_of(variable.align.into());
            self.constant_bytes = offset + variable.bytes();
            if self.constant_bytes > abi::BANK_BYTES.into() {
                let message = format!("constant memory is past its limit of {} KiB", abi::BANK_BYTES >> 10);
                return Err(Error::new(variable.name.span, message));
            }
            constant_offset = Some(offset as u32);
        }
        let id = VariableId(self.variables.len() as u32);
        let (name, bytes) = (variable.name.text.to_owned(), variable.bytes());
        self.variables.push(isa::Variable {
            name,
            bytes,
            constant_offset,
            initialiser: Initialiser::default(),
        });
        self.ids.insert(declaration(variable), id);
        Ok(id)
    }

    fn id(&self, variable: &Variable<'_>, used_at: Span) -> Result<VariableId> {
        self.ids.get(&declaration(variable)).copied().ok_or_else(|| {
            let name = quoted(variable.name.text);
            Error::new(used_at, format!("{name} is not a global or constant variable that this file defines"))
        })
    }

    fn initialiser(&self, module: &Module<'_>, variable: &Variable<'_>) -> Result<Initialiser> {
        let Some(initializer) = &variable.initializer else { return Ok(Initialiser::default()) };
        let mut result = Initialiser { bytes: initializer.bytes.clone(), relocations: Vec::new() };
        for address in &initializer.addresses {
            let InitialAddress { offset, symbol, addend, is_generic, first_byte } = *address;
            let known = match module.symbol(symbol.text) {
                Some(Symbol::Function(id)) => id.address(),
                Some(Symbol::Static(target)) => {
                    let id = self.id(target, symbol.span)?;
                    match self.variables[id.0 as usize].constant_offset {
                        Some(offset) if !is_generic => offset,
                        // A packed struct holds an address as eight single bytes: the first stands for all.
                        _ if first_byte > 0 => continue,
                        _ if matches!(variable.ty.bytes(), 1 | 8) && offset + 8 <= variable.bytes() => {
                            result.relocations.push(Relocation { offset, variable: id, addend });
                            continue;
                        }
                        _ => return Err(Error::new(symbol.span, "this address needs 64 bits")),
                    }
                }
                _ => {
                    let error = Error::new(symbol.span, format!("undeclared name {}", quoted(symbol.text)));
                    return Err(error.suggesting(symbol.text, module.names()));
                }
            };
            let bytes =
                i64::from(known).wrapping_add(addend).to_le_bytes().into_iter().skip(first_byte as usize);
            let place = result.bytes[offset as usize..].iter_mut().take(variable.ty.bytes() as usize);
            place.zip(bytes).for_each(|(place, byte)| *place = byte);
        }
        Ok(result)
    }

    /// A variable's address in its state space, as a base and an offset.
    pub(super) fn locate(&mut self, variable: &Variable<'_>, used_at: Span) -> Result<(Value, u32)> {
        if let Some(&address) = self.kernel.shared_addresses.get(&declaration(variable)) {
            return Ok((ZERO, address));
        }
        let id = self.id(variable, used_at)?;
        if let Some(offset) = self.variables[id.0 as usize].constant_offset {
            return Ok((ZERO, offset));
        }
        let KernelLayout { address_offsets, address_bank, .. } = &mut self.kernel;
        let offset = *address_offsets.entry(id).or_insert_with(|| {
            let offset = address_bank.bytes.len();
            address_bank.bytes.extend([0; 8]);
            address_bank.relocations.push(Relocation { offset: offset as u64, variable: id, addend: 0 });
            offset as u32
        });
        if offset >= abi::BANK_BYTES {
            let message = format!("the kernel is past the limit of {} global variables", abi::BANK_BYTES / 8);
            return Err(Error::new(used_at, message));
        }
        Ok((Value::constant(abi::ADDRESS_BANK, offset, 2), 0))
    }
}

impl KernelLayout {
    /// Lays out the shared variables among `variables` in the order of their declarations.
    pub(super) fn new(mut variables: Vec<&Variable<'_>>) -> Result<Self> {
        variables.retain(|variable| variable.space == Space::Shared);
        variables.sort_by_key(|variable| declaration(variable));
        variables.dedup_by_key(|variable| declaration(variable));
        let (dynamic, fixed): (Vec<&Variable>, _) =
            variables.iter().partition(|variable| variable.shape == Shape::Unsized);
        let mut layout = Self::default();
        for variable in fixed {
            let start = layout.reserve(variable)?;
            layout.shared_addresses.insert(declaration(variable), start);
            let addresses = start..abi::SHARED_START + layout.shared_bytes;
            layout.shared_variables.push(Region { name: variable.name.text.to_owned(), addresses });
        }
        // Every `name[]` is the start of the dynamic shared memory.
        if let Some(most_aligned) = dynamic.iter().max_by_key(|variable| variable.align) {
            let start = layout.reserve(most_aligned)?;
            layout.shared_addresses.extend(dynamic.iter().map(|variable| (declaration(variable), start)));
        }
        Ok(layout)
    }

    fn reserve(&mut self, variable: &Variable<'_>) -> Result<u32> {
        let start = u64::from(abi::SHARED_START + self.shared_bytes).next_multiple_of(variable.align.into());
        let bytes = start + variable.bytes() - u64::from(abi::SHARED_START);
        if bytes > limits::SHARED_BYTES {
            let message =
                format!("the kernel needs {bytes} bytes of shared memory, far more than any SM has");
            return Err(Error::new(variable.name.span, message));
        }
        self.shared_bytes = bytes as u32;
        Ok(start as u32)
    }

    pub(super) fn shared_bytes(&self) -> u32 {
        self.shared_bytes
    }

    /// Adds what lowering decided to the compiled kernel.
    pub(super) fn complete(self, kernel: &mut isa::Kernel) {
        kernel.barriers = self.barriers;
        kernel.alloca_area = self.alloca_area;
        kernel.is_cluster_aware = self.is_cluster_aware;
        kernel.shared_bytes = self.shared_bytes;
        kernel.shared_variables = self.shared_variables;
        if !self.address_bank.bytes.is_empty() {
            kernel.banks.push(ConstantBank { bank: abi::ADDRESS_BANK, initialiser: self.address_bank });
        }
    }
}
