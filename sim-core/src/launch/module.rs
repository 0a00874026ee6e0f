//! A program whose variables have been given their places in memory.

use std::sync::Arc;

use isa::{Initialiser, Program};

use crate::{Address, GlobalMemory, MemoryError};

/// A program that a [`Gpu`](crate::Gpu) has loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ModuleId(pub(crate) usize);

pub(crate) struct Module {
    pub program: Arc<Program>,
    /// The generic address of each variable.
    pub variables: Vec<Address>,
    /// The `.const` variables live in global memory, where the host can change them between launches.
    pub user_bank: Address,
    pub user_bank_bytes: u64,
}

impl Module {
    /// Places the variables, but for those that `first`, which came from the same source, has placed already.
    pub(crate) fn load(
        program: Arc<Program>,
        first: Option<&Self>,
        memory: &mut GlobalMemory,
    ) -> Result<Self, MemoryError> {
        let ends = program.variables.iter().filter_map(|v| Some(u64::from(v.constant_offset?) + v.bytes));
        let user_bank_bytes = ends.max().unwrap_or(0);
        let user_bank = match (first, user_bank_bytes) {
            (_, 0) => Address(0),
            (Some(first), _) if first.user_bank_bytes > 0 => first.user_bank,
            (_, bytes) => memory.allocate("the constant variables", bytes)?,
        };
        // The variables of the file come before those of its functions, in the same order for any kernels.
        let placed = first.map_or(&[][..], |first| &first.variables);
        let own =
            program.variables.iter().skip(placed.len()).map(|variable| match variable.constant_offset {
                Some(offset) => Ok(user_bank.offset(offset.into())),
                None => memory.allocate(&format!("`{}`", variable.name), variable.bytes),
            });
        let variables = placed.iter().copied().map(Ok).chain(own).collect::<Result<_, _>>()?;
        let module = Self { program, variables, user_bank, user_bank_bytes };
        module.write_initialisers(placed.len(), memory)?;
        Ok(module)
    }

    /// Puts every variable back as it was when loaded.
    pub(crate) fn reset(&self, memory: &mut GlobalMemory) -> Result<(), MemoryError> {
        for (variable, &address) in self.program.variables.iter().zip(&self.variables) {
            memory.fill(address, variable.bytes, 0)?;
        }
        self.write_initialisers(0, memory)
    }

    fn write_initialisers(&self, from: usize, memory: &mut GlobalMemory) -> Result<(), MemoryError> {
        for (variable, &address) in self.program.variables.iter().zip(&self.variables).skip(from) {
            memory.write(address, &variable.initialiser.bytes)?;
            for (offset, value) in self.relocations(&variable.initialiser) {
                memory.write(address.offset(offset), &value)?;
            }
        }
        Ok(())
    }

    /// Each place in `initialiser` that takes an address, with the address's bytes.
    pub(crate) fn relocations(&self, initialiser: &Initialiser) -> impl Iterator<Item = (u64, [u8; 8])> {
        initialiser.relocations.iter().filter_map(|relocation| {
            let variable = self.variables.get(relocation.variable.0 as usize)?;
            Some((relocation.offset, variable.0.wrapping_add_signed(relocation.addend).to_le_bytes()))
        })
    }
}
