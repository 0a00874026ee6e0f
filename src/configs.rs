//! Finds a config, its bases and its overrides.

use std::path::{Path, PathBuf};

use assembler::{Diagnostic, Source};
use job::Format;
use sim_core::{Config, ConfigError, ConfigFile};

use crate::files::{built_in_names, folder_of, read_named};
use crate::{Error, Result};

const FORMAT: Format = Format { noun: "config", version: ConfigFile::VERSION };
const MOST_BASES: usize = 16;

/// The names of the built-in configs.
pub fn presets() -> impl Iterator<Item = &'static str> {
    built_in_names("configs")
}

/// A preset or a `config.ron`. [`Config::set`] changes it.
pub fn load_config(name: impl AsRef<Path>) -> Result<Config> {
    Ok(load_config_file(name, &[])?.config)
}

/// The same with its values' sources, after `--set` flags of the form `PATH=VALUE`.
pub(crate) fn load_config_file(name: impl AsRef<Path>, overrides: &[String]) -> Result<ConfigFile> {
    let mut file = load(name.as_ref(), Path::new(""), 0)?;
    // A copy of a preset keeps that one's name and claim, whatever is then changed in it.
    let own = PathBuf::from(&file.config.name);
    if file.config.validated && own != name.as_ref() && presets().any(|preset| preset == file.config.name) {
        file.config.validated = load(&own, Path::new(""), 0)?.config == file.config;
    }
    crate::policy::installed().fill_defaults(&mut file.config);
    for text in overrides {
        let blame = |problem: &dyn std::fmt::Display| Error::new(format!("--set {text}: {problem}"));
        let (path, value) =
            text.split_once('=').ok_or_else(|| blame(&"expected PATH=VALUE, such as sm_count=66"))?;
        file.set(path.trim(), value, "--set").map_err(|error| blame(&error))?;
    }
    file.config.check().map_err(|error| Error::new(format!("after --set: {error}")))?;
    Ok(file)
}

/// A mistake in a file, or in one of its bases.
#[derive(thiserror::Error, Debug)]
enum Mistake {
    #[error(transparent)]
    Here(#[from] ConfigError),
    #[error(transparent)]
    InBase(Error),
}

fn load(name: &Path, from: &Path, depth: usize) -> Result<ConfigFile> {
    if depth > MOST_BASES {
        let name = name.display();
        return Err(Error::new(format!(
            "{name}: `base` goes round in a circle, or deeper than {MOST_BASES} files"
        )));
    }
    let (_, source) = read_named(name, "configs", from, "preset")?;
    FORMAT.check_ron(Path::new(&source.name), &source.text)?;
    let base = |base: &str| load(Path::new(base), folder_of(Path::new(&source.name)), depth + 1);
    ConfigFile::parse(&source.text, |name| base(name).map_err(Mistake::InBase)).map_err(|mistake| {
        match mistake {
            Mistake::Here(error) => placed(&source, &error),
            Mistake::InBase(error) if depth == 0 => error.within(format_args!("the base of {}", source.name)),
            Mistake::InBase(error) => error,
        }
    })
}

fn placed(source: &Source, error: &ConfigError) -> Error {
    let Some(line) = error.line else { return Error::new(format!("{}: {error}", source.name)) };
    let text = source.text.trim_start_matches('\u{feff}');
    let line_start: usize = text.split_inclusive('\n').take(line.saturating_sub(1)).map(str::len).sum();
    let column = error.column.unwrap_or(1).saturating_sub(1);
    let start = line_start + text[line_start..].chars().take(column).map(char::len_utf8).sum::<usize>();
    Diagnostic::at(&Source::new(&source.name, text), start..start, &error.message).into()
}
