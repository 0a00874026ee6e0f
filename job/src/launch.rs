//! One launch of a job, and the fit of its arguments to a kernel's parameters.

use isa::{Dim3, ParameterKind, Signature, TensorMap};
use serde::{Deserialize, Serialize};

use crate::{Argument, Error, Result};

/// One launch of a kernel.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Launch {
    /// The kernel's plain or mangled name. A source with one kernel needs none.
    pub kernel: Option<String>,
    /// The blocks.
    pub grid: Dim3,
    /// The threads of each block.
    pub block: Dim3,
    /// The blocks of each cluster. A kernel that requires a size needs none here.
    pub cluster: Option<Dim3>,
    /// Dynamic shared memory for each block.
    pub shared_bytes: u32,
    /// One for each of the kernel's parameters.
    pub arguments: Vec<Argument>,
    /// What the caches hold at its start.
    pub cache: Cache,
    /// What it is for.
    pub role: Role,
    /// The `FILE:LINE` that asked for it, unless flags did.
    pub place: Option<String>,
}

/// What the caches hold when a launch starts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cache {
    /// Nothing, as under Nsight Compute.
    #[default]
    Cold,
    /// What the launches before it left.
    Warm,
}

/// What a launch is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It is timed and reported.
    Timed,
    /// It is reported, but only its results count.
    Functional,
    /// It prepares inputs or expected results. It is not reported, and its kernel comes from the workload's own
    /// source even when another source is under test.
    Helper,
}

impl Launch {
    /// A timed launch of the source's only kernel, with cold caches and no arguments.
    pub fn new(grid: Dim3, block: Dim3) -> Self {
        Self {
            kernel: None,
            grid,
            block,
            cluster: None,
            shared_bytes: 0,
            arguments: Vec::new(),
            cache: Cache::Cold,
            role: Role::Timed,
            place: None,
        }
    }

    /// An error about this launch, with its place.
    pub fn error(&self, message: impl std::fmt::Display) -> Error {
        self.place.iter().fold(Error::new(message), Error::at)
    }

    /// Refuses arguments of the wrong number or size. Those of the right size but another kind are legal, and
    /// come back as warnings.
    pub fn check_arguments(&self, signature: &Signature) -> Result<Vec<String>> {
        let Signature { name, parameters, .. } = signature;
        if self.arguments.len() != parameters.len() {
            let list: Vec<_> =
                parameters.iter().map(|p| format!("\n  {} ({} bytes)", p.name, p.bytes)).collect();
            let (wanted, given) = (parameters.len(), self.arguments.len());
            let plural = if wanted == 1 { "" } else { "s" };
            let list = list.concat();
            return Err(
                self.error(format!("`{name}` takes {wanted} argument{plural}, but got {given}{list}"))
            );
        }
        let mut warnings = Vec::new();
        for (position, (argument, parameter)) in self.arguments.iter().zip(parameters).enumerate() {
            let given = || format!("argument {position} of `{name}` is {}", argument.describe());
            if argument.bytes() != parameter.bytes as usize {
                let (size, wanted) = (argument.bytes(), parameter.bytes);
                let problem = format!(
                    "{} with a size of {size} bytes, but `{}` takes {wanted}",
                    given(),
                    parameter.name
                );
                return Err(self.error(problem));
            }
            let declared = match (argument.kind(), parameter.kind) {
                (ParameterKind::Integer, ParameterKind::Float) => "a floating-point number",
                (ParameterKind::Float, ParameterKind::Integer) if parameter.bytes > 2 => "an integer",
                _ => continue,
            };
            let problem = format!(
                "{}, but `{}` is {declared}; its bits are passed as they are",
                given(),
                parameter.name
            );
            warnings.push(self.error(problem).to_string());
        }
        Ok(warnings)
    }

    /// The kernel's parameter block, given the address of each of the job's buffers.
    pub fn parameter_bytes(&self, signature: &Signature, addresses: &[u64]) -> Result<Vec<u8>> {
        self.parameter_bytes_with(signature, addresses, |map| Ok(map.encode()))
    }

    /// Likewise, for a device that has its own way to `encode` a tensor map.
    pub fn parameter_bytes_with<E: From<Error>>(
        &self,
        signature: &Signature,
        addresses: &[u64],
        encode: impl Fn(&TensorMap) -> std::result::Result<[u8; TensorMap::BYTES], E>,
    ) -> std::result::Result<Vec<u8>, E> {
        self.check_arguments(signature)?;
        let mut block = vec![0; signature.parameter_bytes() as usize];
        for (argument, parameter) in self.arguments.iter().zip(&signature.parameters) {
            let place = &mut block[parameter.offset as usize..][..argument.bytes()];
            match argument {
                Argument::Value(value) => place.copy_from_slice(&value.bytes),
                Argument::Buffer(id) => place.copy_from_slice(&addresses[id.0].to_le_bytes()),
                Argument::TensorMap(map) => place.copy_from_slice(&encode(&map.at(addresses))?),
            }
        }
        Ok(block)
    }
}
