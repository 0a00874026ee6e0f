//! Lays out a kernel's parameters.

use isa::{ClusterRules, Dim3, Parameter, ParameterKind, Signature};

use crate::diagnostic::{Error, Result};
use crate::limits;
use crate::ptx::ast::{Function, Shape, Variable};
use crate::ptx::{Class, Space};

pub(super) fn of(kernel: &Function<'_>) -> Result<Signature> {
    let mut parameters = Vec::new();
    let mut end: u64 = 0;
    for variable in &kernel.parameters {
        if variable.space != Space::Param {
            return Err(Error::new(
                variable.name.span,
                "a kernel's parameters must be declared with `.param`",
            ));
        }
        // What is aligned is the place in the launch bank.
        let start = u64::from(isa::abi::PARAMETERS);
        let offset = (start + end).next_multiple_of(variable.align.into()) - start;
        end = offset + variable.bytes();
        if end > limits::PARAMETER_BYTES {
            let message = format!("the parameters are past the limit of {} bytes", limits::PARAMETER_BYTES);
            return Err(Error::new(variable.name.span, message));
        }
        let name = variable.name.text.to_owned();
        parameters.push(Parameter {
            name,
            offset: offset as u32,
            bytes: variable.bytes() as u32,
            kind: kind(variable),
        });
    }
    Ok(Signature {
        name: kernel.name.text.to_owned(),
        parameters,
        max_threads: kernel.tuning.max_threads.map(thread_count),
        required_block: kernel.tuning.required_threads.map(|[x, y, z]| Dim3 { x, y, z }),
        cluster: ClusterRules {
            required: kernel.tuning.required_cluster.map(|[x, y, z]| Dim3 { x, y, z }),
            is_explicit: kernel.tuning.is_explicit_cluster,
            max_blocks: kernel.tuning.max_cluster_blocks,
            counts_clusters: kernel.tuning.blocks_are_clusters,
        },
    })
}

pub(super) fn thread_count(extents: [u32; 3]) -> u32 {
    extents.into_iter().fold(1, u32::saturating_mul)
}

fn kind(variable: &Variable<'_>) -> ParameterKind {
    match variable.ty.class() {
        _ if variable.shape != Shape::Single || variable.lanes > 1 => ParameterKind::Bytes,
        Class::Signed | Class::Unsigned => ParameterKind::Integer,
        Class::Float => ParameterKind::Float,
        Class::Bits | Class::Predicate => ParameterKind::Bytes,
    }
}
