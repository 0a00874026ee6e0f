//! NumPy's `.npy` files, as streams of little-endian elements in row-major order.
//!
//! A file is a magic string, a version, a Python dictionary with three keys, and the raw array. The dictionary
//! is read here because the crates that do it trust the header's sizes and its depth of nesting.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use strum::VariantArray;

use crate::buffer::Stream;
use crate::error::refuse;
use crate::{Element, Error, Layout, Result};

const MAGIC: &[u8] = b"\x93NUMPY";
const MOST_HEADER_BYTES: usize = 1 << 16;
/// How much of a column-major array is reordered at a time.
const SLAB_BYTES: usize = 64 << 20;

/// Where and how a file stores its array.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Data {
    path: PathBuf,
    offset: u64,
    big_endian: bool,
    column_major: bool,
}

/// Reads a file's header, and checks that the array is all there.
pub(crate) fn inspect(path: &Path) -> Result<(Layout, Data)> {
    read_header(path).map_err(|error| error.at(path.display()))
}

fn read_header(path: &Path) -> Result<(Layout, Data)> {
    let metadata = path.metadata().map_err(Error::new)?;
    if !metadata.is_file() {
        refuse!("not a regular file");
    }
    let mut start = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MOST_HEADER_BYTES as u64).read_to_end(&mut start));
    read.map_err(Error::new)?;
    let (text, offset) = dictionary(&start)?;
    let (element, complex, big_endian) = parse_dtype(field(text, "descr")?)?;
    let layout = Layout::new(element, parse_shape(field(text, "shape")?)?, complex)?;
    let column_major = match field(text, "fortran_order")? {
        value if value.starts_with("True") => layout.shape.len() > 1 && layout.bytes() > 0,
        value if value.starts_with("False") => false,
        _ => refuse!("the header's fortran_order is neither True nor False"),
    };
    let present = metadata.len().saturating_sub(offset);
    if present < layout.bytes() {
        refuse!("the file is cut short: {layout} takes {} bytes, and it has {present}", layout.bytes());
    }
    Ok((layout, Data { path: path.to_owned(), offset, big_endian, column_major }))
}

/// The header's text, and the offset of the array.
fn dictionary(start: &[u8]) -> Result<(&str, u64)> {
    let (length, rest) = match start.strip_prefix(MAGIC) {
        Some([1, _, a, b, rest @ ..]) => (usize::from(u16::from_le_bytes([*a, *b])), rest),
        Some([2 | 3, _, a, b, c, d, rest @ ..]) => (u32::from_le_bytes([*a, *b, *c, *d]) as usize, rest),
        Some([version @ 4..=255, ..]) => refuse!("version {version} of the .npy format is not supported"),
        Some(_) => refuse!("the header is cut short"),
        None if start.starts_with(b"PK") => refuse!("this is a .npz archive; save one array with numpy.save"),
        None => refuse!("not a .npy file; save the array with numpy.save"),
    };
    let Some(text) = rest.get(..length) else {
        refuse!("the header is cut short, or longer than the limit of {MOST_HEADER_BYTES} bytes");
    };
    let text = str::from_utf8(text).map_err(|_| Error::new("the header is not text"))?;
    Ok((text, (start.len() - rest.len() + length) as u64))
}

/// The text from the value of `key` on.
fn field<'a>(dictionary: &'a str, key: &str) -> Result<&'a str> {
    let after_key = dictionary.split_once(key).and_then(|(_, rest)| rest.strip_prefix(['\'', '"']));
    let value = after_key.and_then(|rest| rest.trim_start().strip_prefix(':'));
    value.map(str::trim_start).ok_or_else(|| Error::new(format!("the header has no {key}")))
}

/// The element type, whether it is complex, and whether it is big-endian.
fn parse_dtype(value: &str) -> Result<(Element, bool, bool)> {
    let Some(name) = value.strip_prefix(['\'', '"']).and_then(|rest| rest.split(['\'', '"']).next()) else {
        refuse!("a structured dtype is not supported; save its bytes with array.view(numpy.uint8)");
    };
    let code = name.trim_start_matches(['<', '>', '|', '=']);
    let plain = Element::VARIANTS.iter().map(|&element| (element, false));
    let mut known = plain.chain([(Element::F32, true), (Element::F64, true)]);
    let Some((element, complex)) = known.find(|&(element, complex)| dtype_code(element, complex) == code)
    else {
        let kind = match code.chars().next() {
            Some('O') => "Python objects",
            Some('U' | 'S') => "strings",
            Some('M' | 'm') => "dates or times",
            Some('f' | 'c') => "extended precision",
            _ => "raw or unknown data",
        };
        refuse!("dtype `{name}` ({kind}) is not supported; convert the array with astype or view");
    };
    Ok((element, complex, name.starts_with('>')))
}

fn dtype_code(element: Element, complex: bool) -> String {
    let kind = match element {
        Element::Bool => 'b',
        // NumPy lacks it, so a file holds its bits.
        Element::Bf16 => 'u',
        _ if complex => 'c',
        _ if element.is_float() => 'f',
        _ if element.is_signed() => 'i',
        _ => 'u',
    };
    format!("{kind}{}", element.bytes() << usize::from(complex))
}

fn parse_shape(value: &str) -> Result<Vec<u64>> {
    let bad = || Error::new("the header's shape is not a tuple of sizes");
    let (sizes, _) = value.strip_prefix('(').and_then(|rest| rest.split_once(')')).ok_or_else(bad)?;
    sizes.trim().split_terminator(',').map(|size| size.trim().parse().map_err(|_| bad())).collect()
}

/// What comes before the array in a file that we write.
pub(crate) fn header(layout: &Layout) -> Vec<u8> {
    const ALIGNMENT: usize = 64;
    let shape: String = layout.shape.iter().map(|size| format!("{size},")).collect();
    let code = dtype_code(layout.element, layout.complex);
    let text = format!("{{'descr': '<{code}', 'fortran_order': False, 'shape': ({shape}), }}");
    let before = MAGIC.len() + 4;
    let length = (before + text.len() + 1).next_multiple_of(ALIGNMENT) - before;
    let text = format!("{text:width$}\n", width = length - 1);
    [MAGIC, &[1, 0], &(length as u16).to_le_bytes(), text.as_bytes()].concat()
}

impl Data {
    pub(crate) fn stream<'a>(&'a self, layout: &'a Layout) -> Result<Stream<'a>> {
        let failed = |error| Error::in_file(&self.path, error);
        let mut file = File::open(&self.path).map_err(failed)?;
        file.seek(SeekFrom::Start(self.offset)).map_err(failed)?;
        let mut reader: Box<dyn Read> = if self.column_major {
            Box::new(RowMajor::new(BufReader::new(file), self.offset, layout, SLAB_BYTES))
        } else {
            Box::new(file)
        };
        Ok(Box::new(move |chunk| {
            reader.read_exact(chunk).map_err(failed)?;
            if self.big_endian {
                chunk.chunks_exact_mut(layout.element.bytes()).for_each(<[u8]>::reverse);
            }
            Ok(())
        }))
    }
}

/// Reads a column-major array in row-major order, a slab of rows at a time. A row is all the items that share a
/// first index, so each column holds one contiguous run of every slab.
struct RowMajor<'a, R> {
    file: R,
    offset: u64,
    layout: &'a Layout,
    rows_per_slab: u64,
    next_row: u64,
    slab: io::Cursor<Vec<u8>>,
}

impl<'a, R: Read + Seek> RowMajor<'a, R> {
    fn new(file: R, offset: u64, layout: &'a Layout, slab_bytes: usize) -> Self {
        let rows_per_slab = (slab_bytes as u64 / (layout.bytes() / layout.shape[0])).max(1);
        Self { file, offset, layout, rows_per_slab, next_row: 0, slab: io::Cursor::default() }
    }

    fn read_slab(&mut self) -> io::Result<()> {
        let (height, others) = (self.layout.shape[0], &self.layout.shape[1..]);
        let (item, columns) = (self.layout.item_bytes(), others.iter().product::<u64>());
        let rows = self.rows_per_slab.min(height - self.next_row);
        let mut run = vec![0; rows as usize * item];
        self.slab.set_position(0);
        let slab = self.slab.get_mut();
        slab.resize(run.len() * columns as usize, 0);
        self.file.seek(SeekFrom::Start(self.offset + self.next_row * item as u64))?;
        for column in 0..columns {
            self.file.read_exact(&mut run)?;
            self.file.seek_relative((height - rows) as i64 * item as i64)?;
            // The same indices, with the last varying fastest instead of the first.
            let (place, _) = others
                .iter()
                .fold((0, column), |(place, rest), size| (place * size + rest % size, rest / size));
            for (row, value) in (0..).zip(run.chunks_exact(item)) {
                slab[(row * columns + place) as usize * item..][..item].copy_from_slice(value);
            }
        }
        self.next_row += rows;
        Ok(())
    }
}

impl<R: Read + Seek> Read for RowMajor<'_, R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.slab.position() == self.slab.get_ref().len() as u64 {
            self.read_slab()?;
        }
        self.slab.read(into)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_slab_size_gives_row_major_order() {
        let layout = Layout::new(Element::U8, vec![5, 2, 3], false).unwrap();
        let column_major: Vec<u8> = (0..30).map(|n| n % 5 * 6 + n / 5 % 2 * 3 + n / 10).collect();
        for slab_bytes in 1..40 {
            let mut read = Vec::new();
            let file = io::Cursor::new(&column_major);
            RowMajor::new(file, 0, &layout, slab_bytes).read_to_end(&mut read).unwrap();
            assert_eq!(read, (0..30).collect::<Vec<u8>>(), "slabs of {slab_bytes} bytes");
        }
    }
}
