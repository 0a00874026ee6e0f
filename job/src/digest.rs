//! What tells the job of a record from any other. Stored records hold these checksums, so they never change for a job
//! that could be written before.

use serde::{Deserialize, Serialize};

use crate::{Argument, Buffer, Cache, Job, Role};

/// Checksums that show a record to be of another job, or of an earlier state of this one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobDigest {
    /// Of the buffers' sizes and the launches.
    pub launches: u32,
    /// Of the PTX, apart from its comments, spacing and source lines.
    pub code: u32,
}

impl JobDigest {
    /// The digest of a job whose kernels are in `ptx`.
    pub fn of(job: &Job, ptx: &str) -> Self {
        Self { launches: digest_launches(job), code: digest_code(ptx) }
    }
}

fn digest_launches(job: &Job) -> u32 {
    let mut digest = crc32fast::Hasher::new();
    job.buffers.iter().for_each(|buffer| digest.update(&buffer.layout.bytes().to_le_bytes()));
    job.buffers.iter().filter_map(Buffer::tensor_map).for_each(|map| digest.update(&map.fingerprint()));
    for launch in &job.launches {
        let (grid, block) = (launch.grid, launch.block);
        let kind = [launch.cache == Cache::Cold, launch.role == Role::Timed].map(u32::from);
        for word in
            [grid.x, grid.y, grid.z, block.x, block.y, block.z, launch.shared_bytes].iter().chain(&kind)
        {
            digest.update(&word.to_le_bytes());
        }
        launch
            .cluster
            .iter()
            .flat_map(|size| [size.x, size.y, size.z])
            .for_each(|word| digest.update(&word.to_le_bytes()));
        digest.update(launch.kernel.as_deref().unwrap_or_default().as_bytes());
        for argument in &launch.arguments {
            match argument {
                Argument::Value(value) => digest.update(&value.bytes),
                Argument::Buffer(id) => digest.update(&(id.0 as u64).to_le_bytes()),
                Argument::TensorMap(map) => digest.update(&map.fingerprint()),
            }
        }
    }
    digest.finalize()
}

fn digest_code(ptx: &str) -> u32 {
    let mut digest = crc32fast::Hasher::new();
    for line in ptx.trim_start_matches('\u{feff}').lines() {
        let mut words = line.split("//").next().unwrap_or_default().split_whitespace().peekable();
        if !matches!(words.peek(), Some(&".loc" | &".file")) {
            words.for_each(|word| digest.update(word.as_bytes()));
        }
    }
    digest.finalize()
}
