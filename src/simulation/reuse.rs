//! What lets one compiled simulation stand for another.

use std::io::Write;

use sha2::{Digest, Sha256};

use super::{Options, Simulation};
use crate::{Config, Error, Result};

impl Simulation {
    /// The same machine code on another GPU, with each launch kept and no buffer saved.
    pub(crate) fn on(&self, config: Config, threads: usize) -> Self {
        let options = Options { threads, keep_launches: true, save: None, ..self.options.clone() };
        Self { config, options, ..self.clone() }
    }

    pub(crate) fn threads(&self) -> usize {
        self.options.threads
    }

    /// Adds everything that the results depend on, but for warpsim itself. The compiled code stands for the
    /// sources, their headers and their compilers.
    pub(crate) fn digest(&self, digest: &mut Sha256) -> Result<()> {
        let options = Options { threads: 1, window: None, ..self.options.clone() };
        let programs = (&self.kernels.program, self.helpers.as_ref().map(|helpers| &helpers.program));
        write!(digest, "{:?}", (&self.job, &self.config, options, programs)).map_err(Error::new)?;
        Ok(self.job.read_files(|bytes| digest.update(bytes))?)
    }
}
