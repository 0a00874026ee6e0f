//! The program's kernels and variables: their registration at its start, and their loading when first used.

use std::collections::{BTreeMap, BTreeSet};

use sim_core::Address;

use super::attributes::Attributes;
use super::{Answer, Code, Runtime, Table};
use crate::catalogue::Compiled;
use crate::fatbin;

/// What the code that nvcc adds to each file calls before `main`, and at the program's end.
pub(super) const REGISTRATIONS: Table = &[
    ("__cudaRegisterFatBinary", |r, [wrapper, ..]| r.register_file(wrapper)),
    ("__cudaRegisterFatBinaryEnd", |_, _| Ok(())),
    ("__cudaRegisterFunction", |r, [file, stub, _, name, ..]| {
        let function =
            Function { symbol: r.symbol(file, name)?, compiled: None, attributes: Attributes::default() };
        r.kernels.functions.insert(stub, function);
        Ok(())
    }),
    ("__cudaRegisterVar", |r, [file, shadow, _, name, ..]| {
        let symbol = r.symbol(file, name)?;
        r.kernels.variables.insert(shadow, symbol);
        Ok(())
    }),
    ("__cudaRegisterManagedVar", |r, [file, pointer, _, name, ..]| r.register_managed(file, pointer, name)),
    ("__cudaRegisterHostVar", |_, _| Ok(())),
    ("__cudaInitModule", |r, _| {
        r.result = 1;
        Ok(())
    }),
    // A card finishes what was launched, and shows what it printed.
    ("__cudaUnregisterFatBinary", |r, _| Ok(r.machine.wait_for_all()?)),
    ("__cudaGetKernel", |r, [out, stub, ..]| r.put(out, stub)),
];

pub(super) const CALLS: Table = &[
    ("cudaGetKernel", |r, [out, stub, ..]| r.function(stub).map(drop).and_then(|()| r.put(out, stub))),
    ("cudaFuncGetName", |r, [out, stub, ..]| {
        r.function(stub).map(|it| it.symbol.name_address).and_then(|name| r.put(out, name))
    }),
    ("cudaGetSymbolAddress", |r, [out, shadow, ..]| {
        r.variable(shadow).and_then(|(address, _)| r.put(out, address.0))
    }),
    ("cudaGetSymbolSize", |r, [out, shadow, ..]| r.variable(shadow).and_then(|(_, bytes)| r.put(out, bytes))),
];

#[derive(Clone)]
struct Symbol {
    file: usize,
    name: String,
    /// Where the program has the name.
    name_address: u64,
}

pub(super) struct Function {
    symbol: Symbol,
    compiled: Option<Compiled>,
    pub attributes: Attributes,
}

/// The program knows a kernel by the address of its stub, and a variable by that of its shadow on the host.
#[derive(Default)]
pub(super) struct Kernels {
    functions: BTreeMap<u64, Function>,
    variables: BTreeMap<u64, Symbol>,
    /// The files whose code the driver would have put on the card by now.
    files_used: BTreeSet<usize>,
}

impl Runtime<'_> {
    /// A file that was linked on the device has a list of the fat binaries that went into it.
    fn register_file(&mut self, wrapper: u64) -> Answer {
        let [magic_and_version, own, list] = self.get::<[u64; 3]>(wrapper)?;
        let mut addresses = vec![own];
        if magic_and_version >> 32 == 2 && list != 0 {
            addresses.clear();
            while let address @ 1.. = self.get::<u64>(list + 8 * addresses.len() as u64)? {
                addresses.push(address);
            }
        }
        let mut fatbins = Vec::new();
        for address in addresses {
            let bytes = fatbin::size(&self.machine.host.read(address, fatbin::HEADER_BYTES)?)?;
            fatbins.push(self.machine.host.read(address, bytes)?);
        }
        self.result = self.catalogue.register(fatbins) as u64 + 1;
        Ok(())
    }

    fn symbol(&mut self, file: u64, name_address: u64) -> Answer<Symbol> {
        Ok(Symbol {
            file: file.wrapping_sub(1) as usize,
            name: self.machine.host.text(name_address)?,
            name_address,
        })
    }

    /// The program reaches a managed variable through a pointer, and names it by its address.
    fn register_managed(&mut self, file: u64, pointer: u64, name: u64) -> Answer {
        let symbol = self.symbol(file, name)?;
        let (address, bytes) = self.place_of(&symbol)?;
        self.add_variable(address, bytes, true)?;
        self.kernels.variables.insert(address.0, symbol);
        self.put(pointer, address.0)
    }

    fn place_of(&mut self, Symbol { file, name, .. }: &Symbol) -> Answer<(Address, u64)> {
        let place = self.catalogue.variable(&mut self.machine.gpu, *file, name)?;
        place.ok_or_else(|| Code::InvalidSymbol.because(format_args!("the PTX has no variable `{name}`")))
    }

    pub(super) fn variable(&mut self, shadow: u64) -> Answer<(Address, u64)> {
        let unknown =
            || Code::InvalidSymbol.because("the symbol is not a __device__ or __constant__ variable");
        let symbol = self.kernels.variables.get(&shadow).cloned().ok_or_else(unknown)?;
        let (address, bytes) = self.place_of(&symbol)?;
        if self.memory.find(address.0).is_none() {
            self.add_variable(address, bytes, false)?;
        }
        self.use_file(symbol.file)?;
        Ok((address, bytes))
    }

    /// The driver puts a file's code on the card when it is first needed.
    fn use_file(&mut self, file: usize) -> Answer {
        if self.kernels.files_used.insert(file) { self.spend(|host| host.module_load_us) } else { Ok(()) }
    }

    pub(super) fn function(&mut self, stub: u64) -> Answer<&mut Function> {
        self.kernels
            .functions
            .get_mut(&stub)
            .ok_or_else(|| Code::InvalidResourceHandle.because("the function is not a kernel"))
    }

    pub(super) fn compiled(&mut self, stub: u64) -> Answer<Compiled> {
        let function = self.function(stub)?;
        if let Some(compiled) = &function.compiled {
            return Ok(compiled.clone());
        }
        let Symbol { file, name, .. } = function.symbol.clone();
        let compiled = self.catalogue.compile(&mut self.machine.gpu, file, &name)?;
        self.use_file(file)?;
        self.spend(|host| host.kernel_load_us)?;
        Ok(self.function(stub)?.compiled.insert(compiled).clone())
    }
}
