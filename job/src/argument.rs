//! A kernel's arguments, and the sizes of its grid and blocks, as people type them.

use isa::{Dim3, ParameterKind};

use crate::error::refuse;
use crate::{BufferId, BufferMap, Element, Error, Parameters, Result, expression};

/// What a launch passes for one parameter.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Argument {
    /// A number or a struct.
    Value(Value),
    /// The address of one of the job's buffers.
    Buffer(BufferId),
    /// A tensor map, by value.
    TensorMap(BufferMap),
}

/// An argument that is passed by value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Value {
    /// Its type, unless it was given as bytes.
    pub element: Option<Element>,
    /// Its little-endian bytes.
    pub bytes: Vec<u8>,
}

impl Argument {
    /// The bytes that it takes among the parameters.
    pub(crate) fn bytes(&self) -> usize {
        match self {
            Self::Value(value) => value.bytes.len(),
            Self::Buffer(_) => size_of::<u64>(),
            Self::TensorMap(_) => isa::TensorMap::BYTES,
        }
    }

    pub(crate) fn kind(&self) -> ParameterKind {
        match self {
            Self::Value(Value { element: None, .. }) | Self::TensorMap(_) => ParameterKind::Bytes,
            Self::Value(Value { element: Some(element), .. }) if element.is_float() => ParameterKind::Float,
            _ => ParameterKind::Integer,
        }
    }

    pub(crate) fn describe(&self) -> String {
        match self {
            Self::Value(Value { element: Some(element), .. }) => format!("a value of type {element}"),
            Self::Value(_) => "a struct".to_owned(),
            Self::Buffer(_) => "a buffer's address".to_owned(),
            Self::TensorMap(_) => "a tensor map (its address is written with `&`)".to_owned(),
        }
    }
}

impl Value {
    /// Reads `TYPE:NUMBER` or `bytes:HEX`.
    pub(crate) fn parse(text: &str, parameters: &Parameters) -> Result<Self> {
        let Some((kind, value)) = text.split_once(':') else {
            refuse!(
                "`{text}` has no type; write a value such as i32:5 or f32:0.5, or a buffer such as \
                 f32[1024] or @a.npy"
            );
        };
        if kind.trim() == "bytes" {
            return Ok(Self { element: None, bytes: parse_hexadecimal(value)? });
        }
        let element = Element::named(kind.trim())?;
        let bits = element.encode(expression::number(value, element, parameters)?)?;
        Ok(Self { element: Some(element), bytes: bits.to_le_bytes()[..element.bytes()].to_vec() })
    }
}

fn parse_hexadecimal(text: &str) -> Result<Vec<u8>> {
    let digit =
        |c: char| c.to_digit(16).ok_or_else(|| Error::new(format!("`{c}` is not a hexadecimal digit")));
    let digits = text.chars().filter(|c| !c.is_whitespace()).map(digit).collect::<Result<Vec<_>>>()?;
    match digits.as_chunks() {
        (pairs, []) => Ok(pairs.iter().map(|[high, low]| (high << 4 | low) as u8).collect()),
        _ => refuse!("a byte is two hexadecimal digits, and there are {}", digits.len()),
    }
}

/// Reads `X[,Y[,Z]]`.
pub fn parse_dim3(text: &str, parameters: &Parameters) -> Result<Dim3> {
    let mut sizes = [1; 3];
    let is_product = text.split('x').all(|size| size.trim().parse::<u32>().is_ok_and(|size| size > 0));
    let items =
        if is_product { text.split('x').map(str::trim).collect() } else { expression::split_list(text) };
    if !(1..=sizes.len()).contains(&items.len()) {
        refuse!("expected X, X,Y or X,Y,Z, but there are {} sizes", items.len());
    }
    for (size, item) in sizes.iter_mut().zip(items) {
        if item.len() > 1 && item.starts_with('0') && item.bytes().all(|byte| byte.is_ascii_digit()) {
            refuse!("`{item}` starts with a zero; commas part X, Y and Z, so write thousands without them");
        }
        *size = expression::count(item, parameters)?;
        if *size == 0 {
            refuse!("a size must be at least 1, and `{item}` is zero");
        }
    }
    let [x, y, z] = sizes;
    Ok(Dim3 { x, y, z })
}
