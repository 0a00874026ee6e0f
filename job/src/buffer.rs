//! Arrays in device memory, and what they start as.
//!
//! The command line and workload files describe a buffer in the same way: `f32[n, 3]:random(-1, 1)`, or
//! `@points.npy`.

use std::fmt;
use std::path::Path;

use crate::error::refuse;
use crate::generate::Generator;
use crate::{Element, Parameters, Result, expression, npy};

/// The most bytes that move at once between a file, the host and a device. They stay in the host's cache.
pub(crate) const CHUNK_BYTES: usize = 1 << 18;
const MOST_BYTES: u64 = 1 << 48;
const MOST_DIMENSIONS: usize = 64;

/// An index into [`Job::buffers`](crate::Job::buffers).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BufferId(pub usize);

/// An array in device memory.
#[derive(Clone, Debug, PartialEq)]
pub struct Buffer {
    /// Its name in messages, and of the file that it is saved to.
    pub name: String,
    /// Its type and shape.
    pub layout: Layout,
    pub(crate) contents: Contents,
}

/// The type and shape of an array in row-major order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    pub(crate) element: Element,
    pub(crate) shape: Vec<u64>,
    /// Whether each item of the shape is two elements, real then imaginary.
    pub(crate) complex: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Contents {
    Zeros,
    /// Zeros that a kernel has no right to expect.
    Uninitialised,
    Generated(Generator),
    File(npy::Data),
    /// A tensor map, which only the device can encode.
    TensorMap(crate::BufferMap),
}

pub(crate) type Stream<'a> = Box<crate::Filler<'a>>;

impl Layout {
    pub(crate) fn new(element: Element, shape: Vec<u64>, complex: bool) -> Result<Self> {
        if shape.len() > MOST_DIMENSIONS {
            refuse!("{} dimensions are more than the limit of {MOST_DIMENSIONS}", shape.len());
        }
        let layout = Self { element, shape, complex };
        let item = layout.item_bytes() as u64;
        if layout.shape.iter().fold(item, |bytes, &size| bytes.saturating_mul(size.max(1))) > MOST_BYTES {
            refuse!("{layout} is larger than any GPU's memory");
        }
        Ok(layout)
    }

    /// The type of its elements.
    pub fn element(&self) -> Element {
        self.element
    }

    /// How many elements it has. A complex number is two.
    pub fn elements(&self) -> u64 {
        self.bytes() / self.element.bytes() as u64
    }

    /// Its size.
    pub fn bytes(&self) -> u64 {
        self.shape.iter().product::<u64>() * self.item_bytes() as u64
    }

    pub(crate) fn item_bytes(&self) -> usize {
        self.element.bytes() << usize::from(self.complex)
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}{:?}", if self.complex { "complex " } else { "" }, self.element, self.shape)
    }
}

/// What a description is read against.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub(crate) parameters: &'a Parameters,
    /// Where relative paths start.
    pub(crate) folder: &'a Path,
    /// The seed of random contents that give none.
    pub(crate) seed: u64,
}

impl Buffer {
    /// Whether `text` describes a buffer, rather than a value or a name.
    pub(crate) fn is_description(text: &str) -> bool {
        file_path(text).is_some() || text.contains('[')
    }

    pub(crate) fn parse(name: &str, text: &str, context: Context) -> Result<Self> {
        if let Some(path) = file_path(text) {
            return Self::from_file(name, &context.folder.join(path));
        }
        let parts = text.split_once('[').and_then(|(element, rest)| Some((element, rest.split_once(']')?)));
        let Some((element, (shape, rest))) = parts else {
            refuse!("expected a buffer such as f32[1024], f32[1024]:random or @a.npy, not `{text}`");
        };
        let sizes = expression::split_list(shape).into_iter();
        let shape =
            sizes.map(|size| expression::count(size, context.parameters)).collect::<Result<Vec<_>>>()?;
        if shape.is_empty() {
            refuse!("the buffer needs a size between its brackets");
        }
        let layout = Layout::new(Element::named(element.trim())?, shape, false)?;
        let contents = match rest.trim().strip_prefix(':').map(str::trim) {
            None if rest.trim().is_empty() => Contents::Zeros,
            None => refuse!("expected `:` before `{}`; a matrix is written f32[rows, columns]", rest.trim()),
            Some("zeros") => Contents::Zeros,
            Some("uninit") => Contents::Uninitialised,
            Some(generator) => Contents::Generated(Generator::parse(generator, &layout, context)?),
        };
        Ok(Self { name: name.to_owned(), layout, contents })
    }

    /// The array in a `.npy` file. Only the header is read now.
    pub fn from_file(name: &str, path: &Path) -> Result<Self> {
        let (layout, data) = npy::inspect(path)?;
        Ok(Self { name: name.to_owned(), layout, contents: Contents::File(data) })
    }

    /// Whether it is to count as unwritten at first, like memory from `cudaMalloc`.
    pub fn is_uninitialised(&self) -> bool {
        self.contents == Contents::Uninitialised
    }

    /// The tensor map that it holds, if that is all that it is for.
    pub(crate) fn tensor_map(&self) -> Option<&crate::BufferMap> {
        if let Contents::TensorMap(map) = &self.contents { Some(map) } else { None }
    }

    /// Starts reading what the buffer holds at first.
    pub(crate) fn stream(&self) -> Result<Stream<'_>> {
        Ok(match &self.contents {
            Contents::Zeros | Contents::Uninitialised | Contents::TensorMap(_) => Box::new(|chunk| {
                chunk.fill(0);
                Ok(())
            }),
            Contents::Generated(generator) => generator.stream(&self.layout),
            Contents::File(data) => data.stream(&self.layout)?,
        })
    }
}

fn file_path(text: &str) -> Option<&str> {
    text.strip_prefix('@').or_else(|| text.strip_prefix("file:"))
}

/// Splits `total` units into consecutive pieces of at most `most`: the start and the length of each.
pub(crate) fn pieces(total: u64, most: usize) -> impl Iterator<Item = (u64, usize)> {
    (0..total).step_by(most).map(move |start| (start, (total - start).min(most as u64) as usize))
}
