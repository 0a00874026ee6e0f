//! Text files, on disk or built in.

use std::path::Path;

use assembler::Source;

use crate::{Error, Result};

/// The path and the text of each file in `configs/`, `labs/` and `workloads/`.
const EMBEDDED: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/embedded.rs"));

/// Where paths lead.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Files {
    Disk,
    BuiltIn,
}

impl Files {
    pub(crate) fn read(self, path: &Path) -> Result<Source> {
        match self {
            Self::Disk => Ok(Source::read(path)?),
            Self::BuiltIn => {
                let file = EMBEDDED.iter().find(|(known, _)| Path::new(known) == path);
                let (name, text) =
                    file.ok_or_else(|| Error::new(format!("{} is not built in", path.display())))?;
                Ok(Source::new(*name, *text))
            }
        }
    }

    pub(crate) fn has(self, path: &Path) -> bool {
        match self {
            Self::Disk => path.is_file(),
            Self::BuiltIn => EMBEDDED.iter().any(|(known, _)| Path::new(known) == path),
        }
    }
}

/// The names of the RON files that are built in directly under `folder`.
pub(crate) fn built_in_names(folder: &str) -> impl Iterator<Item = &'static str> {
    embedded_under(folder).filter_map(|name| name.strip_suffix(".ron")).filter(|name| !name.contains('/'))
}

/// The path from `folder` of each file that is built in under it.
pub(crate) fn embedded_under(folder: &str) -> impl Iterator<Item = &'static str> {
    EMBEDDED.iter().filter_map(move |(path, _)| path.strip_prefix(folder)?.strip_prefix('/'))
}

/// Reads what a user means by `name`: a RON file that is built in under `folder`, or else a path from `from`.
pub(crate) fn read_named(name: &Path, folder: &str, from: &Path, noun: &str) -> Result<(Files, Source)> {
    let typed = name.to_string_lossy();
    let spelling = typed.to_lowercase().replace('_', "-");
    if built_in_names(folder).any(|known| known == spelling) {
        return Ok((Files::BuiltIn, Files::BuiltIn.read(Path::new(&format!("{folder}/{spelling}.ron")))?));
    }
    let path = from.join(name);
    if name.extension().is_none() && name.components().count() <= 1 && !path.is_file() {
        let hint = job::suggestion(&spelling, built_in_names(folder));
        return Err(Error::new(format!("`{typed}` is neither a {noun} nor a file; {hint}")));
    }
    Ok((Files::Disk, Files::Disk.read(&path)?))
}

pub(crate) fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|actual| actual.eq_ignore_ascii_case(extension))
}

/// The folder that a file's relative paths start from.
pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new(""))
}
