//! The names of a kernel's shared variables, for messages about them.

use isa::{Kernel, Region, abi};

use super::layout::Layout;
use super::survey::Survey;
use super::{Module, lower_kernel};
use crate::Options;
use crate::ptx::Space;
use crate::ptx::ast::Shape;

/// Adds what a compiler left out: ptxas names no variable, and neither names the dynamic array.
pub(crate) fn name_shared_variables(module: &Module<'_>, kernel: &mut Kernel, options: &Options) {
    let Some(function) = module.kernels().find(|function| function.name.text == kernel.signature.name) else {
        return;
    };
    if kernel.shared_variables.is_empty() && kernel.shared_bytes > 0 {
        let (mut layout, mut ours) = (Layout::default(), Kernel::default());
        let lowered = layout
            .add(module, module.tree.variables.iter())
            .and_then(|()| lower_kernel(module, &mut layout, function, options));
        layout.kernel.complete(&mut ours);
        // Both lay variables out in the order of their declarations, but ptxas may have dropped some.
        if lowered.is_ok() && ours.shared_bytes == kernel.shared_bytes {
            kernel.shared_variables = ours.shared_variables;
        }
    }
    let Ok(survey) = Survey::of(module.text, function) else { return };
    let dynamic = module
        .tree
        .variables
        .iter()
        .filter(|variable| variable.space == Space::Shared && variable.shape == Shape::Unsized);
    let start = abi::SHARED_START + kernel.shared_bytes;
    for variable in dynamic.filter(|variable| survey.mentioned.contains(&variable.name.text)) {
        kernel.shared_variables.push(Region { name: variable.name.text.to_owned(), addresses: start..start });
    }
}
