//! The versions of warpsim's file formats, and the reading of files that have one.
//!
//! A file of a later version may hold anything. So its version is what it is refused for, wherever that stands in it.

use std::fmt::Display;
use std::path::Path;

use ron::extensions::Extensions;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::refuse;
use crate::{Error, Result};

/// A kind of file.
#[derive(Clone, Copy, Debug)]
pub struct Format {
    /// What messages call such a file.
    pub noun: &'static str,
    /// The version that is written. Every one from 1 to this is read.
    pub version: u32,
}

/// The fields that every JSON document starts with.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Stamp {
    /// The format's version.
    pub schema: u32,
    /// The version of warpsim that wrote it.
    pub version: &'static str,
}

/// The `version` of a RON file, which is 1 if it is left out.
pub trait Versioned {
    /// As the file gives it.
    fn version(&self) -> Option<u32>;
}

impl Format {
    /// What a JSON document of this format says of itself.
    pub const fn stamp(self) -> Stamp {
        Stamp { schema: self.version, version: env!("CARGO_PKG_VERSION") }
    }

    /// A JSON document of this format with these fields.
    pub fn document(self, mut fields: serde_json::Value) -> serde_json::Value {
        let Stamp { schema, version } = self.stamp();
        (fields["schema"], fields["version"]) = (schema.into(), version.into());
        fields
    }

    /// Reads the RON text of the file at `path`.
    pub fn read_ron<'a, T: Deserialize<'a> + Versioned>(self, path: &Path, text: &'a str) -> Result<T> {
        let text = text.trim_start_matches('\u{feff}');
        if text.trim().is_empty() {
            return Err(Error::in_file(path, "the file is empty"));
        }
        let options = ron::Options::default().with_default_extension(Extensions::IMPLICIT_SOME);
        let file = options.from_str::<T>(text);
        let version = file.as_ref().map_or_else(|_| version_of_any(text), T::version);
        self.check("version", version.unwrap_or(1)).map_err(|error| error.at(path.display()))?;
        file.map_err(|error| match error.code {
            ron::Error::ExceededRecursionLimit => {
                error_on_line(path, text, error.span.end.line, "nested deeper than the limit")
            }
            code => error_on_line(path, text, error.span.end.line, code),
        })
    }

    /// Refuses RON text for its version, if it has one that is not read.
    pub fn check_ron(self, path: &Path, text: &str) -> Result<()> {
        let version = version_of_any(text.trim_start_matches('\u{feff}'));
        self.check("version", version.unwrap_or(1)).map_err(|error| error.at(path.display()))
    }

    /// Reads the JSON text of the file at `path`, whose version is its `schema`.
    pub fn read_json<T: DeserializeOwned>(self, path: &Path, text: &str) -> Result<T> {
        #[derive(Deserialize)]
        #[serde(expecting = "an object")]
        struct Header {
            schema: u32,
        }
        let text = text.trim_start_matches('\u{feff}');
        let malformed = |error: serde_json::Error| {
            let place = format!("{}:{}", path.display(), error.line());
            Error::new(format!("not a {} that warpsim wrote, in UTF-8: {error}", self.noun)).at(place)
        };
        let Header { schema } = serde_json::from_str(text).map_err(malformed)?;
        self.check("schema", schema).map_err(|error| error.at(path.display()))?;
        serde_json::from_str(text).map_err(malformed)
    }

    fn check(self, field: &str, found: u32) -> Result<()> {
        let Self { noun, version } = self;
        match found {
            0 => refuse!("this {noun} has {field} 0, but they start at 1"),
            _ if found > version => {
                refuse!(
                    "this {noun} has {field} {found}, but this warpsim reads up to {version}; it needs a newer warpsim"
                )
            }
            _ => Ok(()),
        }
    }
}

/// The `version` of a file whose other fields are not known.
fn version_of_any(text: &str) -> Option<u32> {
    let ron::Value::Map(mut fields) = ron::from_str(text).ok()? else { return None };
    fields.remove(&"version".into())?.into_rust().ok()
}

/// An error at `FILE:LINE`, which quotes the line.
pub(crate) fn error_on_line(path: &Path, text: &str, line: usize, message: impl Display) -> Error {
    const MOST_QUOTED: usize = 160;
    let text = text.lines().nth(line.saturating_sub(1)).unwrap_or_default().trim();
    let quote = if text.is_empty() { String::new() } else { format!("\n{line:>5} | {text:.MOST_QUOTED$}") };
    Error::new(format!("{}:{line}: {message}{quote}", path.display()))
}
