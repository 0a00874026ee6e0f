//! Reads and writes `config.ron`.
//!
//! A file is complete, or names a `base` and gives what differs, either nested as in a complete file or by
//! dotted path under `set`. The comment at the end of a setting's line is the source of its value.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Write};

use ron::value::RawValue;
use serde::Deserialize;
use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, Visitor};

use super::schema::{Field, Leaf, Node, Section, walk};
use super::{Config, ConfigError};

/// The settings that a complete file may leave out, with their values then. Each setting that is added after a release
/// goes here, with the value that leaves older configs' results alone.
const DEFAULTS: [(&str, &str); 2] =
    [("ideal.conflict_free_banks", "false"), ("ideal.coalesced_accesses", "false")];

/// A config with the source of each of its values.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ConfigFile {
    /// The settings.
    pub config: Config,
    /// Where each value comes from, by dotted path.
    pub sources: BTreeMap<String, String>,
}

/// What must be known before the settings are read.
#[derive(Deserialize)]
#[serde(rename = "Config")]
struct Header {
    base: Option<String>,
}

impl ConfigFile {
    /// The version of the format that is written. The caller of [`Self::parse`] refuses a later one.
    pub const VERSION: u32 = 1;

    /// Reads a file's text. `base` is given the name of its base, if it has one.
    pub fn parse<E: From<ConfigError>>(
        text: &str,
        base: impl FnOnce(&str) -> Result<Self, E>,
    ) -> Result<Self, E> {
        let text = text.trim_start_matches('\u{feff}');
        let options =
            ron::Options::default().with_default_extension(ron::extensions::Extensions::IMPLICIT_SOME);
        let header: Header = options.from_str(text).map_err(placed)?;
        let mut file = header.base.as_deref().map(base).transpose()?.unwrap_or_default();
        let inherited = file.config.clone();
        let mut progress = Progress::default();
        let reader =
            SectionReader { section: &mut file.config, prefix: String::new(), progress: &mut progress };
        options.from_str_seed(text, reader).map_err(|error| progress.place(text, placed(error)))?;
        let given = progress.given;

        if header.base.is_none() {
            complete(&mut file.config, &given)?;
        } else if !given.contains("validated") {
            file.config.validated &=
                Config { name: inherited.name.clone(), ..file.config.clone() } == inherited;
        }
        file.sources.retain(|path, _| !given.contains(path));
        file.sources.extend(trailing_comments(text).filter(|(path, _)| given.contains(path)));
        file.config.check()?;
        Ok(file)
    }

    /// Changes one setting by its dotted path, and records where the value comes from. Settings that must agree
    /// may be changed one by one, so follow this with [`Config::check`].
    pub fn set(&mut self, path: &str, value: &str, source: &str) -> Result<(), ConfigError> {
        self.config.set(path, value)?;
        self.sources.insert(path.to_owned(), source.to_owned());
        Ok(())
    }

    /// A complete `config.ron`, with the meaning and the source of each setting.
    pub fn to_ron(&self) -> String {
        let mut text = format!("(\n    version: {},\n", Self::VERSION);
        self.write_section(&mut text, &mut self.config.clone(), "");
        text + ")\n"
    }

    fn write_section(&self, text: &mut String, section: &mut dyn Section, prefix: &str) {
        let indent = "    ".repeat(1 + prefix.matches('.').count());
        for Field { name, meaning, node, .. } in section.fields() {
            // Every pipe has the same two settings, which its first appearance explains.
            let explanation: String = meaning.iter().map(|line| format!("{indent}//{line}\n")).collect();
            if !text.contains(&format!("{explanation}{indent}{name}:")) {
                *text += &explanation;
            }
            let path = format!("{prefix}{name}");
            match node {
                Node::Leaf(leaf) => {
                    let source =
                        self.sources.get(&path).map(|source| format!(" // {}", source.replace('\n', " ")));
                    let _ = writeln!(text, "{indent}{name}: {},{}", leaf.text(), source.unwrap_or_default());
                }
                Node::Section(inner) => {
                    let _ = writeln!(text, "{indent}{name}: (");
                    self.write_section(text, inner, &format!("{path}."));
                    let _ = writeln!(text, "{indent}),");
                }
            }
        }
    }
}

impl Config {
    /// What the paths of the settings in [`Config::policy`] start with.
    #[doc(hidden)]
    pub const POLICY_PREFIX: &str = "policy.";

    /// Changes one setting by its dotted path, as `--set` does. Settings that must agree may be changed one by one, so
    /// they are checked only by [`Config::check`], and before a simulation.
    pub fn set(&mut self, path: &str, value: &str) -> Result<(), ConfigError> {
        assign_path(self, path.trim(), value.trim()).map_err(ConfigError::new)
    }

    /// The value of a setting that is a number, by its dotted path.
    pub fn number(&self, path: &str) -> Option<f64> {
        self.settings().into_iter().find(|(known, _)| known == path)?.1.parse().ok()
    }

    /// The dotted path of every setting, with its value as RON.
    pub fn settings(&self) -> Vec<(String, String)> {
        let mut settings = Vec::new();
        walk(&mut self.clone(), "", &mut |path, field| {
            if let Node::Leaf(leaf) = field.node
                && path != "policy"
            {
                settings.push((path.to_owned(), leaf.text()));
            }
        });
        settings.extend(
            self.policy.iter().map(|(name, value)| (format!("{}{name}", Self::POLICY_PREFIX), value.text())),
        );
        settings
    }
}

fn placed(error: ron::error::SpannedError) -> ConfigError {
    let place = error.span.end;
    ConfigError { message: error.code.to_string(), line: Some(place.line), column: Some(place.col) }
}

/// Gives a file without a base the defaults, and refuses it if it lacks any other setting.
fn complete(config: &mut Config, given: &BTreeSet<String>) -> Result<(), ConfigError> {
    let mut missing = Vec::new();
    for (path, _) in config.settings() {
        match DEFAULTS.iter().find(|(optional, _)| *optional == path) {
            _ if given.contains(&path) || path.starts_with(Config::POLICY_PREFIX) => {}
            Some((_, value)) => config.set(&path, value)?,
            None => missing.push(path),
        }
    }
    let Some(first) = missing.first() else { return Ok(()) };
    let others =
        if missing.len() > 1 { format!(" and {} other settings", missing.len() - 1) } else { String::new() };
    Err(ConfigError::new(format!(
        "this config lacks `{first}`{others}; give every setting, or add `base: \"h100\"` to inherit the rest"
    )))
}

fn assign(mut field: Field<'_>, path: &str, value: &str) -> Result<(), String> {
    if let Node::Leaf(leaf) = &mut field.node {
        leaf.assign(value).and_then(|()| field.check()).map_err(|why| format!("`{path}` {why}"))?;
    }
    Ok(())
}

fn assign_path(root: &mut dyn Section, path: &str, value: &str) -> Result<(), String> {
    if let Some(name) = path.strip_prefix(Config::POLICY_PREFIX) {
        let number: f64 =
            ron::from_str(value).map_err(|_| format!("`{path}` must be a number, not `{value}`"))?;
        return assign_path(root, "policy", &BTreeMap::from([(name.to_owned(), number)]).text());
    }
    let mut outcome = None;
    walk(root, "", &mut |candidate, field| {
        if candidate == path {
            outcome = Some(assign(field, path, value));
        }
    });
    outcome.unwrap_or_else(|| Err(unknown(path)))
}

/// The message for a path that names no setting.
fn unknown(path: &str) -> String {
    let paths: Vec<_> = Config::default().settings().into_iter().map(|(path, _)| path).collect();
    if let Some(inner) = paths.iter().find(|known| known.starts_with(&format!("{path}."))) {
        return format!("`{path}` is a section; name one of its settings, such as `{inner}`");
    }
    // A setting given without its section is as near as one with a slip in it.
    let depth = path.split('.').count();
    let likeness = |known: &str| {
        let parts: Vec<_> = known.split('.').collect();
        let ends =
            [parts[..depth.min(parts.len())].join("."), parts[parts.len().saturating_sub(depth)..].join(".")];
        ends.iter().map(|end| strsim::normalized_damerau_levenshtein(path, end)).fold(0.0, f64::max)
    };
    let nearest = paths.iter().rev().map(|known| (likeness(known), known)).max_by(|a, b| a.0.total_cmp(&b.0));
    match nearest {
        Some((likeness, known)) if likeness > 0.6 => {
            format!("there is no setting `{path}`; did you mean `{known}`?")
        }
        _ => format!("there is no setting `{path}`; `warpsim config h100` lists them all"),
    }
}

/// The comment after each setting that has a line to itself, with the setting's path.
fn trailing_comments(text: &str) -> impl Iterator<Item = (String, String)> {
    let mut sections: Vec<&str> = Vec::new();
    text.lines().filter_map(move |line| {
        let (code, comment) = line.split_once("//").unwrap_or((line, ""));
        if code.trim_start().starts_with(')') {
            sections.pop();
        }
        let (name, value) = code.trim().split_once(':')?;
        if value.trim() == "(" {
            sections.push(name);
            return None;
        }
        let path = [&sections[..], &[name.trim_matches('"')]].concat().join(".");
        (!comment.trim().is_empty()).then(|| (path, comment.trim().to_owned()))
    })
}

/// A field's name, which RON writes without quotes.
#[derive(Deserialize)]
#[serde(field_identifier)]
enum Key {
    Other(String),
}

/// What has been read of a file so far.
#[derive(Default)]
struct Progress {
    given: BTreeSet<String>,
    /// The address of a value that was refused. By then the parser is already past it, perhaps on a later line.
    refused: Option<usize>,
}

impl Progress {
    fn take<E: de::Error>(
        &mut self,
        path: &str,
        value: &RawValue,
        assign: impl FnOnce(&str) -> Result<(), String>,
    ) -> Result<(), E> {
        let value = value.trim().get_ron();
        let outcome = if self.given.insert(path.to_owned()) {
            assign(value)
        } else {
            Err(format!("`{path}` is given twice"))
        };
        self.refused = outcome.is_err().then(|| value.as_ptr().addr());
        outcome.map_err(E::custom)
    }

    fn place(&self, text: &str, error: ConfigError) -> ConfigError {
        let offset = self.refused.and_then(|address| address.checked_sub(text.as_ptr().addr()));
        let Some(before) = offset.and_then(|offset| text.get(..offset)) else { return error };
        let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
        ConfigError { line: Some(before.matches('\n').count() + 1), column: Some(column), ..error }
    }
}

/// Reads a struct over the values that a section already has.
struct SectionReader<'a> {
    section: &'a mut dyn Section,
    prefix: String,
    progress: &'a mut Progress,
}

impl SectionReader<'_> {
    fn read_field<'de, A: MapAccess<'de>>(&mut self, name: &str, map: &mut A) -> Result<(), A::Error> {
        let path = format!("{}{name}", self.prefix);
        let field = self.section.fields().into_iter().find(|field| field.name == name);
        match field.ok_or_else(|| de::Error::custom(unknown(&path)))? {
            Field { node: Node::Section(section), .. } => map.next_value_seed(SectionReader {
                section,
                prefix: format!("{path}."),
                progress: self.progress,
            }),
            field => self.progress.take(&path, map.next_value()?, |value| assign(field, &path, value)),
        }
    }
}

impl<'de> DeserializeSeed<'de> for SectionReader<'_> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_struct("Config", &[], self)
    }
}

impl<'de> Visitor<'de> for SectionReader<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("settings in parentheses")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<(), A::Error> {
        while let Some(Key::Other(name)) = map.next_key()? {
            match (self.prefix.as_str(), name.as_str()) {
                ("", "version" | "base") => drop(map.next_value::<IgnoredAny>()?),
                ("", "set") => {
                    for (path, value) in map.next_value::<BTreeMap<String, &RawValue>>()? {
                        self.progress.take(&path, value, |value| assign_path(self.section, &path, value))?;
                    }
                }
                _ => self.read_field(&name, &mut map)?,
            }
        }
        Ok(())
    }
}
