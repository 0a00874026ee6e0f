//! Files that appear whole and together, or not at all.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::{NamedTempFile, TempPath};

use crate::error::refuse;
use crate::{Error, Result};

/// The extensions of the source code that kernels are compiled from.
pub const SOURCE_EXTENSIONS: [&str; 12] =
    ["cu", "cuh", "c", "cc", "cpp", "cxx", "h", "hpp", "inl", "py", "jl", "rs"];

/// The files that a command writes. Each is written beside its destination, and takes that name only in
/// [`commit`](Self::commit); dropping the set leaves earlier files as they were.
#[derive(Debug, Default)]
pub struct Outputs {
    /// Each temporary file with its destination.
    staged: Vec<(TempPath, PathBuf)>,
}

impl Outputs {
    /// Refuses a folder that could not be made or written in, before a long run is spent on it.
    pub fn check_folder(folder: &Path) -> Result<()> {
        let existing = folder.ancestors().find(|path| path.exists()).unwrap_or(Path::new(""));
        temporary_in(existing).map(drop).map_err(|error| Error::cannot_write(folder, error))
    }

    /// Likewise a file.
    pub fn check_file(path: &Path) -> Result<()> {
        // Opening a pipe would tell its reader that all has been said.
        let is_pipe = path.metadata().is_ok_and(|existing| !existing.is_file() && !existing.is_dir());
        if is_pipe { Ok(()) } else { Self::default().create(path).map(drop) }
    }

    /// Makes a folder, with any above it.
    pub fn create_folder(folder: &Path) -> Result<()> {
        fs::create_dir_all(folder).map_err(|error| Error::cannot_write(folder, error))
    }

    /// Writes one file.
    pub fn write_one(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
        let mut outputs = Self::default();
        outputs.write(path, contents)?;
        outputs.commit()
    }

    /// Opens the file that will become `path`.
    pub fn create(&mut self, path: &Path) -> Result<File> {
        let failed = |error| Error::cannot_write(path, error);
        // A link is written through, and a device or a pipe is written to rather than replaced.
        if path.metadata().is_ok_and(|existing| !existing.is_file()) {
            return File::create(path).map_err(failed);
        }
        if is_handwritten(path) {
            let path = path.display();
            refuse!(
                "{path} exists, and warpsim never replaces a source or a .ron file; move it, or choose another name"
            );
        }
        let destination = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
        let folder = destination.parent().unwrap_or(Path::new(""));
        let (file, temporary) = temporary_in(folder).map_err(failed)?.into_parts();
        self.staged.push((temporary, destination));
        Ok(file)
    }

    /// Adds a file with these contents.
    pub fn write(&mut self, path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
        if is_handwritten(path) && fs::read(path).is_ok_and(|old| old == contents.as_ref()) {
            return Ok(());
        }
        self.create(path)?.write_all(contents.as_ref()).map_err(|error| Error::cannot_write(path, error))
    }

    /// Gives every file its name.
    pub fn commit(self) -> Result<()> {
        self.staged.into_iter().try_for_each(|(temporary, destination)| {
            temporary
                .persist(&destination)
                .map_err(|failure| Error::cannot_write(&destination, failure.error))
        })
    }
}

/// Whether a file exists, and is of a kind that people write by hand.
fn is_handwritten(path: &Path) -> bool {
    let is_known = |extension: &OsStr| {
        SOURCE_EXTENSIONS.iter().chain(&["ptx", "ron"]).any(|known| extension.eq_ignore_ascii_case(known))
    };
    path.is_file() && path.extension().is_some_and(is_known)
}

/// A file with the usual permissions, whose name no other process is using, on this machine or on one that shares the
/// folder.
fn temporary_in(folder: &Path) -> io::Result<NamedTempFile> {
    tempfile::Builder::new().prefix(".warpsim-").suffix(".tmp").make_in(folder, |path| File::create_new(path))
}
