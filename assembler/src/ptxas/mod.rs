//! The front end that imports NVIDIA's own machine code.
//!
//! ptxas compiles the PTX and nvdisasm lists the SASS; neither needs a GPU. Each SASS instruction then becomes
//! one machine instruction at the same address, so what differs from the card is the hardware model alone.
//!
//! `tools` runs the programs, `cubin` reads data and attributes, `listing` and `argument` read the code,
//! `arithmetic` and `machine` translate one instruction, and `link` makes kernels of them.

mod argument;
mod arithmetic;
mod copies;
mod cubin;
mod floating;
mod input;
mod link;
mod listing;
mod machine;
mod matrix;
mod propagate;
mod tools;
mod translate;

use isa::{Program, Signature};

use crate::source::Lines;
use crate::{Diagnostic, Options, Source};

/// What NVIDIA's tools make of a PTX file.
#[derive(Clone, Debug)]
pub struct Sass {
    /// The output of `ptxas -lineinfo`.
    pub cubin: Vec<u8>,
    /// The output of `nvdisasm -c -g -gp -hex` on it.
    pub listing: String,
}

impl Sass {
    /// Runs ptxas and nvdisasm, or finds what they made of the same input before.
    pub fn compile(source: &Source, options: &Options) -> Result<Self, Diagnostic> {
        tools::compile(source, options)
    }

    /// Translates these kernels of the PTX in `source`.
    pub fn import(&self, source: &Source, kernels: &[Signature]) -> Result<Program, Diagnostic> {
        link::program(self, kernels).map_err(|refusal| {
            let diagnostic = match Lines::new(&source.text).span(&source.text, refusal.line) {
                Some(span) => Diagnostic::at(source, span.range(), refusal.message),
                None => Diagnostic::new(format!("{}: {}", source.name, refusal.message)),
            };
            diagnostic.with_help("`--assembler builtin` does not depend on what ptxas emits")
        })
    }
}

/// Why ptxas's output cannot be imported.
struct Refusal {
    /// The line of PTX, or 0.
    line: u32,
    message: String,
}

impl From<String> for Refusal {
    fn from(message: String) -> Self {
        Self { line: 0, message }
    }
}
