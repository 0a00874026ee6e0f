//! Turns PTX, CUDA source and assembly text into programs for warpsim.
//!
//! ```
//! use warpsim_assembler::{Options, Source, assemble};
//!
//! let source = Source::new("empty.ptx", ".version 8.0 .target sm_90 .entry nothing() { ret; }");
//! let program = assemble(&source, &Options::new(isa::Target::SM_90))?;
//! assert_eq!(program.kernels[0].signature.name, "nothing");
//! # Ok::<(), warpsim_assembler::Diagnostic>(())
//! ```
//!
//! PTX goes through `ptx` (syntax), `lower` (names, types and the meaning of each instruction) and
//! `builtin` (the optimising compiler), or else through [`ptxas`].
//!
//! This crate is internal to `warpsim`. Any release may change what that crate does not re-export and document.

mod builtin;
pub mod cuda;
mod diagnostic;
mod intent;
pub mod limits;
mod lower;
mod names;
mod ptx;
pub mod ptxas;
mod reserved;
mod source;

use isa::{Program, Signature, Target};
use rustc_hash::FxHashSet;

pub use builtin::{Pass, Passes};
pub use diagnostic::Diagnostic;
pub use names::demangle;
pub use source::Source;

/// What turns PTX into machine code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum Assembler {
    /// warpsim's own compiler, which needs nothing installed.
    #[default]
    Builtin,
    /// NVIDIA's, whose code is what the card runs.
    Ptxas,
}

/// What to compile, and how.
#[derive(Clone, Debug)]
pub struct Options {
    /// The machine to compile for.
    pub target: Target,
    /// The kernels to compile, named as for [`Module::find_kernel`]. Empty means all of them.
    pub kernels: Vec<String>,
    /// The most registers that a thread may use, unless the kernel says so itself with `.maxnreg`.
    pub max_registers: Option<u32>,
    /// The compiler to use.
    pub assembler: Assembler,
    /// The optimisations that `builtin` runs.
    pub passes: Passes,
}

impl Options {
    /// Every kernel, fully optimised.
    pub fn new(target: Target) -> Self {
        Self {
            target,
            kernels: Vec::new(),
            max_registers: None,
            assembler: Assembler::Builtin,
            passes: Passes::default(),
        }
    }
}

/// Parses and compiles `source`.
pub fn assemble(source: &Source, options: &Options) -> Result<Program, Diagnostic> {
    Module::parse(source)?.assemble(options)
}

/// A file whose syntax is right and whose kernels are known, but not yet compiled.
pub struct Module<'s> {
    source: &'s Source,
    signatures: Vec<Signature>,
    contents: Contents<'s>,
}

enum Contents<'s> {
    Ptx(lower::Module<'s>),
    Machine(Program),
}

impl<'s> Module<'s> {
    /// Parses PTX or the machine ISA's text, in time proportional to its length.
    pub fn parse(source: &'s Source) -> Result<Self, Diagnostic> {
        source::check_size(&source.name, source.text.len() as u64)?;
        if isa::text::is_machine_text(&source.text) {
            let program = isa::text::parse(&source.text).map_err(|error| {
                error
                    .help
                    .into_iter()
                    .fold(Diagnostic::at(source, error.span, error.message), Diagnostic::with_help)
            })?;
            let signatures = program.kernels.iter().map(|kernel| kernel.signature.clone()).collect();
            return Ok(Self { source, signatures, contents: Contents::Machine(program) });
        }
        let contents = lower::Module::parse(&source.text).map_err(|error| error.locate(source))?;
        let signatures = contents.signatures().map_err(|error| error.locate(source))?;
        Ok(Self { source, signatures, contents: Contents::Ptx(contents) })
    }

    /// The kernels' names and parameters, in the file's order.
    pub fn signatures(&self) -> Vec<Signature> {
        self.signatures.clone()
    }

    /// The name in the file of the kernel that `wanted` means: that name itself, or as much of the
    /// C++ name as tells it from the others. `None` means the only kernel.
    pub fn find_kernel(&self, wanted: Option<&str>) -> Result<&str, Diagnostic> {
        names::find(&self.source.name, &self.names().collect::<Vec<_>>(), wanted)
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        self.signatures.iter().map(|signature| signature.name.as_str())
    }

    /// Compiles the kernels that `options` asks for. The program has them in the file's order.
    pub fn assemble(&self, options: &Options) -> Result<Program, Diagnostic> {
        let names: FxHashSet<&str> = match &options.kernels[..] {
            [] => self.names().collect(),
            wanted => wanted.iter().map(|name| self.find_kernel(Some(name))).collect::<Result<_, _>>()?,
        };
        let mut program = match &self.contents {
            Contents::Ptx(_) if options.assembler == Assembler::Ptxas => {
                let mut kernels = self.signatures();
                kernels.retain(|kernel| names.contains(kernel.name.as_str()));
                ptxas::Sass::compile(self.source, options)?.import(self.source, &kernels)?
            }
            Contents::Ptx(module) => {
                lower::compile(module, &names, options).map_err(|error| error.locate(self.source))?
            }
            Contents::Machine(program) => {
                let mut program = program.clone();
                program.kernels.retain(|kernel| names.contains(kernel.signature.name.as_str()));
                return Ok(program);
            }
        };
        intent::mark(&mut program, &self.source.text);
        if let Contents::Ptx(module) = &self.contents {
            for kernel in &mut program.kernels {
                lower::shared::name_shared_variables(module, kernel, options);
                kernel.is_debug = module.is_debug();
            }
        }
        Ok(program)
    }
}
