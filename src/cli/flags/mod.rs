//! The flags that several commands take, a file for each group.

mod card;
mod job;
mod pictures;
mod program;
mod simulator;

use std::ops::Range;
use std::path::PathBuf;

pub(super) use self::card::{CardFlags, ModelFlags, open_gpu, profile};
pub(super) use self::job::JobFlags;
pub(super) use self::pictures::PictureFlags;
pub(super) use self::program::ProgramFlags;
pub(super) use self::simulator::{CompilerFlags, EngineFlags, GpuFlags, ThreadFlags, assemblers};
use crate::files::has_extension;

/// A file for a plot. One whose name promises another format would not open.
pub(super) fn svg_file(text: &str) -> Result<PathBuf, &'static str> {
    let path = PathBuf::from(text);
    let is_svg = path.extension().is_none() || has_extension(&path, "svg");
    if is_svg { Ok(path) } else { Err("plots are SVG, so end the name with .svg") }
}

/// Reads `FROM..TO`, of which either end may be left out.
fn range(text: &str, example: &str, unit: &str) -> Result<Range<u64>, String> {
    let (from, to) = text.split_once("..").ok_or(format!("expected FROM..TO, such as {example}"))?;
    // Reports write cycles with commas.
    let end = |text: &str, open| match text.trim() {
        "" => Ok(open),
        text => text
            .replace([',', '_'], "")
            .parse()
            .map_err(|_| format!("`{text}` is not a whole number of {unit}")),
    };
    let range = end(from, 0)?..end(to, u64::MAX)?;
    if range.is_empty() { Err("the end must come after the start".to_owned()) } else { Ok(range) }
}
