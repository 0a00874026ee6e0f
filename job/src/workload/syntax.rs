//! The shape of a workload file. Sizes, arguments and buffers stay as slices of its text until the parameters
//! are known, which also tells where each one stands.

use std::fmt;
use std::marker::PhantomData;
use std::path::Path;

use ron::value::RawValue;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::format::error_on_line;
use crate::{Cache, Error, Format, Parameters, Result, Versioned, Workload};

const FORMAT: Format = Format { noun: "workload", version: 1 };

/// A number, or a string that holds an expression or a description.
pub(super) type Text<'a> = &'a RawValue;

#[derive(Deserialize)]
#[serde(rename = "Workload", deny_unknown_fields)]
pub(super) struct File<'a> {
    version: Option<u32>,
    #[serde(default)]
    pub(super) description: String,
    pub(super) effect: Option<String>,
    pub(super) baseline: Option<String>,
    #[serde(default)]
    pub(super) series: Vec<Parameters>,
    #[serde(default)]
    pub(super) held_out: bool,
    pub(super) source: String,
    #[serde(default, borrow)]
    pub(super) parameters: Table<'a>,
    #[serde(default, borrow)]
    pub(super) defines: Table<'a>,
    #[serde(default, borrow)]
    pub(super) buffers: Table<'a>,
    #[serde(default, borrow)]
    pub(super) tensor_maps: Table<'a, Map<'a>>,
    #[serde(default, borrow)]
    pub(super) setup: Vec<Step<'a>>,
    #[serde(borrow)]
    pub(super) launches: Vec<Step<'a>>,
    #[serde(default, borrow)]
    pub(super) checks: Vec<Claim<'a>>,
}

/// A tensor map on a buffer.
#[derive(Deserialize)]
#[serde(rename = "TensorMap", deny_unknown_fields)]
pub(super) struct Map<'a> {
    #[serde(borrow)]
    pub(super) buffer: Text<'a>,
    #[serde(rename = "box")]
    pub(super) box_sizes: Text<'a>,
    pub(super) element: Option<Text<'a>>,
    pub(super) offset: Option<Text<'a>>,
    pub(super) size: Option<Text<'a>>,
    pub(super) strides: Option<Text<'a>>,
    pub(super) element_strides: Option<Text<'a>>,
    pub(super) swizzle: Option<Text<'a>>,
    pub(super) l2_promotion: Option<Text<'a>>,
    #[serde(default)]
    pub(super) fill: Fill,
}

/// What a tensor reads as outside its bounds.
#[derive(Default, PartialEq, Deserialize)]
pub(super) enum Fill {
    #[default]
    Zero,
    Nan,
}

/// A launch, or with `launches` a group of them.
#[derive(Deserialize)]
#[serde(rename = "Launch", deny_unknown_fields)]
pub(super) struct Step<'a> {
    #[serde(borrow)]
    pub(super) kernel: Option<Text<'a>>,
    pub(super) grid: Option<Text<'a>>,
    pub(super) block: Option<Text<'a>>,
    pub(super) cluster: Option<Text<'a>>,
    pub(super) shared_bytes: Option<Text<'a>>,
    #[serde(default)]
    pub(super) args: Vec<Text<'a>>,
    pub(super) cache: Option<Cache>,
    #[serde(default)]
    pub(super) functional: bool,
    pub(super) repeat: Option<Text<'a>>,
    pub(super) index: Option<Text<'a>>,
    #[serde(default)]
    pub(super) launches: Vec<Step<'a>>,
}

/// A claim about a buffer, or with `counter` a bound.
#[derive(Deserialize)]
#[serde(rename = "Check", deny_unknown_fields)]
pub(super) struct Claim<'a> {
    #[serde(borrow)]
    pub(super) buffer: Option<Text<'a>>,
    pub(super) equals: Option<Text<'a>>,
    #[serde(default)]
    pub(super) values: Vec<Text<'a>>,
    pub(super) at: Option<Text<'a>>,
    pub(super) reference: Option<Step<'a>>,
    #[serde(default)]
    pub(super) tolerance: f64,
    pub(super) counter: Option<Text<'a>>,
    pub(super) at_least: Option<Text<'a>>,
    pub(super) at_most: Option<Text<'a>>,
}

impl Versioned for File<'_> {
    fn version(&self) -> Option<u32> {
        self.version
    }
}

/// A map that keeps its order.
pub(super) struct Table<'a, V = Text<'a>>(pub(super) Vec<(Text<'a>, V)>);

impl<V> Default for Table<'_, V> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'a, 'de: 'a, V: Deserialize<'de>> Deserialize<'de> for Table<'a, V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        struct Entries<'a, V>(PhantomData<Table<'a, V>>);
        impl<'a, 'de: 'a, V: Deserialize<'de>> Visitor<'de> for Entries<'a, V> {
            type Value = Table<'a, V>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("names and values in braces")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> std::result::Result<Self::Value, A::Error> {
                std::iter::from_fn(|| map.next_entry().transpose())
                    .collect::<std::result::Result<_, _>>()
                    .map(Table)
            }
        }
        deserializer.deserialize_map(Entries(PhantomData))
    }
}

/// A file's text, which can say where a part of it stands.
pub(super) struct Document<'a> {
    pub(super) path: &'a Path,
    text: &'a str,
    line_starts: Vec<usize>,
}

impl<'a> Document<'a> {
    pub(super) fn new(path: &'a Path, text: &'a str) -> Result<Self> {
        if text.len() > Workload::MOST_BYTES {
            let problem = "larger than the limit of 1 MiB for a workload; put long arrays in .npy files";
            return Err(Error::in_file(path, problem));
        }
        let line_starts =
            std::iter::once(0).chain(text.match_indices('\n').map(|(end, _)| end + 1)).collect();
        Ok(Self { path, text, line_starts })
    }

    pub(super) fn parse(&self) -> Result<File<'a>> {
        FORMAT.read_ron(self.path, self.text)
    }

    /// What `read` makes of a value's text. An error gets the value's place.
    pub(super) fn read<T>(&self, value: Text, read: impl FnOnce(&str) -> Result<T>) -> Result<T> {
        let raw = value.trim().get_ron();
        let string = raw.starts_with(['"', 'r']).then(|| ron::from_str::<String>(raw).ok()).flatten();
        // A tuple or a list stands for its items with commas between.
        let list = || raw.strip_prefix(['(', '[']).and_then(|rest| rest.strip_suffix([')', ']']));
        let text = string.or_else(|| list().map(|items| items.replace('"', "")));
        read(text.as_deref().unwrap_or(raw).trim()).map_err(|error| self.error(value, error))
    }

    /// `FILE:LINE`.
    pub(super) fn place(&self, value: Text) -> String {
        format!("{}:{}", self.path.display(), self.line_of(value))
    }

    pub(super) fn error(&self, value: Text, message: impl fmt::Display) -> Error {
        error_on_line(self.path, self.text, self.line_of(value), message)
    }

    fn line_of(&self, value: Text) -> usize {
        let offset = value.trim().get_ron().as_ptr().addr().saturating_sub(self.text.as_ptr().addr());
        self.line_starts.partition_point(|&start| start <= offset)
    }
}
