//! A source's kernels, compiled and found again by the names that launches give them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use isa::Program;
use report::Listing;
use sim_core::{Engine, ModuleId};

use super::Options;
use crate::{Code, Result};

/// The compiled kernels of one source.
#[derive(Clone)]
pub(crate) struct Kernels {
    pub(crate) program: Arc<Program>,
    pub(crate) listing: Arc<Listing>,
    pub(crate) is_handwritten: bool,
    /// The index in the program of each kernel, under the name that launches give it.
    indices: BTreeMap<Option<String>, usize>,
}

impl Kernels {
    /// Compiles the kernels of these names, or all if there are no names.
    pub(crate) fn compile(
        code: &Code,
        names: BTreeSet<Option<&str>>,
        mut options: assembler::Options,
    ) -> Result<Self> {
        let module = assembler::Module::parse(&code.source)?;
        for &name in &names {
            options.kernels.push(module.find_kernel(name)?.to_owned());
        }
        let program = module.assemble(&options)?;
        let index = |full: &String| program.kernels.iter().position(|kernel| kernel.signature.name == *full);
        let indices = names.iter().zip(&options.kernels);
        let indices =
            indices.filter_map(|(name, full)| Some((name.map(str::to_owned), index(full)?))).collect();
        let is_handwritten = isa::text::is_machine_text(&code.source.text);
        Ok(Self {
            listing: Arc::new(code.listing(&program, (!is_handwritten).then_some(&options))),
            is_handwritten,
            program: Arc::new(program),
            indices,
        })
    }

    pub(crate) fn index(&self, launch: &job::Launch) -> job::Result<usize> {
        self.indices.get(&launch.kernel).copied().ok_or_else(|| launch.error("the kernel was not compiled"))
    }

    /// What to ask of a GPU that has them loaded as `module`, and the job's buffers at `addresses`.
    pub(crate) fn request(
        &self,
        module: ModuleId,
        launch: &job::Launch,
        addresses: &[u64],
        options: &Options,
    ) -> job::Result<sim_core::Launch> {
        let index = self.index(launch)?;
        let arguments = launch.parameter_bytes(&self.program.kernels[index].signature, addresses)?;
        let mut request = sim_core::Launch::new(module, index, launch.grid, launch.block, arguments);
        (request.cluster, request.shared_bytes) = (launch.cluster, launch.shared_bytes);
        request.max_cycles = options.max_cycles.filter(|_| launch.role != job::Role::Helper);
        if !options.times(launch) {
            request.engine = Engine::Functional;
        }
        Ok(request)
    }
}
