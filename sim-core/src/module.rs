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
    pub(crate) fn load(program: Arc<Program>, memory: &mut GlobalMemory) -> Result<Self, MemoryError> {
        let ends = program.variables.iter().filter_map(|v| Some(u64::from(v.constant_offset?) + v.bytes));
        let user_bank_bytes = ends.max().unwrap_or(0);
        let user_bank = match user_bank_bytes {
            0 => Address(0),
            bytes => memory.allocate("the constant variables", bytes)?,
        };
        let variables = program.variables.iter().map(|variable| match variable.constant_offset {
            Some(offset) => Ok(user_bank.offset(offset.into())),
            None => memory.allocate(&format!("`{}`", variable.name), variable.bytes),
        });
        let variables = variables.collect::<Result<_, _>>()?;
        let module = Self { program, variables, user_bank, user_bank_bytes };
        for (variable, &address) in module.program.variables.iter().zip(&module.variables) {
            memory.write(address, &variable.initialiser.bytes)?;
            for (offset, value) in module.relocations(&variable.initialiser) {
                memory.write(address.offset(offset), &value)?;
            }
        }
        Ok(module)
    }

    /// Each place in `initialiser` that takes an address, with the address's bytes.
    pub(crate) fn relocations(&self, initialiser: &Initialiser) -> impl Iterator<Item = (u64, [u8; 8])> {
        initialiser.relocations.iter().filter_map(|relocation| {
            let variable = self.variables.get(relocation.variable.0 as usize)?;
            Some((relocation.offset, variable.0.wrapping_add_signed(relocation.addend).to_le_bytes()))
        })
    }
}
