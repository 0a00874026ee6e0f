//! Files that appear whole and together, or not at all.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use crate::{Error, Result};

/// The files that a command writes. Each is written beside its destination, and takes that name only in
/// [`commit`](Self::commit); dropping the set leaves earlier files as they were.
#[derive(Debug, Default)]
pub struct Outputs {
    /// Each temporary file with its destination.
    staged: Vec<(PathBuf, PathBuf)>,
}

impl Outputs {
    /// Opens the file that will become `path`.
    pub fn create(&mut self, path: &Path) -> Result<File> {
        // A link is written through, and a device or a pipe is written to rather than replaced.
        let destination = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
        let is_special = path.metadata().is_ok_and(|existing| !existing.is_file());
        if is_special {
            return File::create(path).map_err(|error| cannot_write(path, error));
        }
        let name = format!(".warpsim-{}-{}.tmp", std::process::id(), self.staged.len());
        let temporary = destination.with_file_name(name);
        let file = File::create(&temporary).map_err(|error| cannot_write(path, error))?;
        self.staged.push((temporary, destination));
        Ok(file)
    }

    /// Adds a file with these contents.
    pub fn write(&mut self, path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
        self.create(path)?.write_all(contents.as_ref()).map_err(|error| cannot_write(path, error))
    }

    /// Gives every file its name.
    pub fn commit(mut self) -> Result<()> {
        for (temporary, destination) in &self.staged {
            fs::rename(temporary, destination).map_err(|error| cannot_write(destination, error))?;
        }
        self.staged.clear();
        Ok(())
    }
}

impl Drop for Outputs {
    fn drop(&mut self) {
        for (temporary, _) in &self.staged {
            // The command is already failing, with a better message than this could give.
            let _ = fs::remove_file(temporary);
        }
    }
}

pub(crate) fn cannot_write(path: &Path, error: std::io::Error) -> Error {
    Error::new(format!("cannot write {}: {error}", path.display()))
}
