//! Lowers PTX to the compiler's intermediate representation, resolving names and checking types on
//! the way.
//!
//! Each PTX instruction becomes about what ptxas would emit for it alone; combining across
//! instructions is left to the compiler's passes. Only the kernels that are asked for and the
//! functions that they reach are lowered, so an instruction that we lack stops nothing else.
//!
//! To add an instruction, write one rule in the file of its family under `rules`.

mod address;
mod emit;
mod function;
mod layout;
mod modifiers;
mod module;
mod operand;
mod rules;
mod scope;
pub(crate) mod shared;
mod signature;
mod special;
mod survey;
mod value;

use std::collections::BTreeMap;

use isa::{Kernel, Program};
use rustc_hash::FxHashSet;

use crate::Options;
use crate::builtin::ir::FunctionId;
use crate::builtin::{self, Unit};
use crate::diagnostic::{Error, Result};
use crate::ptx::ast::Function;
use layout::{KernelLayout, Layout};
pub(crate) use module::Module;
use scope::Symbol;
use survey::Survey;

/// Compiles the kernels with these exact names, in the file's order.
pub(crate) fn compile(module: &Module<'_>, names: &FxHashSet<&str>, options: &Options) -> Result<Program> {
    let mut layout = Layout::default();
    layout.add(module, module.tree.variables.iter())?;
    let wanted = module.kernels().filter(|kernel| names.contains(kernel.name.text));
    let kernels =
        wanted.map(|kernel| compile_kernel(module, &mut layout, kernel, options)).collect::<Result<_>>()?;
    Ok(Program { kernels, variables: layout.variables, files: module.files() })
}

fn compile_kernel<'s>(
    module: &Module<'s>,
    layout: &mut Layout,
    kernel: &Function<'s>,
    options: &Options,
) -> Result<Kernel> {
    let unit = lower_kernel(module, layout, kernel, options)?;
    let mut compiled = builtin::compile(unit, &options.target, options.passes).map_err(|error| {
        Error::new(module.lines.span(module.text, error.line).unwrap_or(kernel.name.span), error.message)
    })?;
    compiled.signature = signature::of(kernel)?;
    std::mem::take(&mut layout.kernel).complete(&mut compiled);
    Ok(compiled)
}

fn lower_kernel<'s>(
    module: &Module<'s>,
    layout: &mut Layout,
    kernel: &Function<'s>,
    options: &Options,
) -> Result<Unit> {
    let tuning = kernel.tuning;
    let survey = Survey::of(module.text, kernel)?;
    let (callees, indirect) = reachable(module, &survey)?;

    let surveys = || callees.values().chain([&survey]);
    layout.add(module, surveys().flat_map(Survey::statics))?;
    let named = surveys().flat_map(|survey| &survey.mentioned).filter_map(|name| match module.symbol(name) {
        Some(Symbol::Static(variable)) => Some(variable),
        _ => None,
    });
    layout.kernel = KernelLayout::new(named.chain(surveys().flat_map(Survey::statics)).collect())?;
    layout.kernel.alloca_area = surveys().any(|survey| survey.allocates);
    layout.kernel.is_cluster_aware = surveys().any(|survey| survey.mentions_clusters);
    let max_threads = tuning.required_threads.or(tuning.max_threads).map(signature::thread_count);
    // As in ptxas, `setmaxnreg` means nothing unless the registers that a thread starts with are known.
    layout.kernel.may_resize = max_threads.or(tuning.max_registers).or(options.max_registers).is_some();

    let mut unit = Unit {
        kernel: function::lower(module, layout, kernel, &survey, &options.target)?,
        functions: BTreeMap::new(),
        max_threads,
        min_blocks_per_sm: tuning.min_blocks_per_sm,
        max_registers: tuning.max_registers.or(options.max_registers),
        shared_bytes: layout.kernel.shared_bytes(),
        debug: module.tree.is_debug,
    };
    for (&id, survey) in &callees {
        let mut lowered = function::lower(module, layout, module.function(id), survey, &options.target)?;
        lowered.address_taken = indirect.binary_search(&id).is_ok();
        unit.functions.insert(id, lowered);
    }
    Ok(unit)
}

/// The device functions that a kernel may call, and those of them that it may call indirectly.
fn reachable<'m, 's>(
    module: &'m Module<'s>,
    kernel: &Survey<'s>,
) -> Result<(BTreeMap<FunctionId, Survey<'s>>, &'m [FunctionId])> {
    let (mut callees, mut indirect) = (BTreeMap::new(), None);
    let mut names = kernel.called.clone();
    while let Some(name) = names.pop() {
        if module.symbol(name).is_none() && indirect.is_none() {
            // Not a function, so it is a register.
            let targets = *indirect.insert(module.address_taken()?);
            names.extend(targets.iter().map(|&id| module.function(id).name.text));
        } else if let Some(id) = module.device_function(name).filter(|id| !callees.contains_key(id)) {
            let survey = Survey::of(module.text, module.function(id))?;
            names.extend(&survey.called);
            callees.insert(id, survey);
        }
    }
    Ok((callees, indirect.unwrap_or_default()))
}
