//! Files that appear whole and together, or not at all.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use crate::{Error, Result};

/// The files that a command writes. Each is written beside its destination, and takes that name only in
/// [`commit`](Self::commit); dropping the set leaves earlier files as they were.
#[derive(Debug, Default)]
pub struct Outputs {
    /// Each temporary file with its destination.
    staged: Vec<(PathBuf, PathBuf)>,
}

impl Outputs {
    /// Refuses a folder that could not be made or written in, before a long run is spent on it.
    pub fn check_folder(folder: &Path) -> Result<()> {
        let existing = folder.ancestors().find(|path| path.exists()).unwrap_or(Path::new(""));
        let trial = existing.join(temporary_name());
        let tried = File::create(&trial).and_then(|_| fs::remove_file(&trial));
        tried.map_err(|error| cannot_write(folder, error))
    }

    /// Opens the file that will become `path`.
    pub fn create(&mut self, path: &Path) -> Result<File> {
        // A link is written through, and a device or a pipe is written to rather than replaced.
        let destination = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
        let is_special = path.metadata().is_ok_and(|existing| !existing.is_file());
        if is_special {
            return File::create(path).map_err(|error| cannot_write(path, error));
        }
        let temporary = destination.with_file_name(temporary_name());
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

/// A name that no other process or thread is using.
fn temporary_name() -> String {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    format!(".warpsim-{}-{}.tmp", std::process::id(), NEXT.fetch_add(1, Ordering::Relaxed))
}

pub(crate) fn cannot_write(path: &Path, error: std::io::Error) -> Error {
    Error::new(format!("cannot write {}: {error}", path.display()))
}
