//! The numeric types of values and buffers, and their little-endian bits.

use std::fmt;

use half::{bf16, f16};
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantArray, VariantNames};

use crate::error::refuse;
use crate::{Error, Result, suggestion};

/// The type of a value, or of a buffer's elements.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, VariantArray, VariantNames, Serialize, Deserialize,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[expect(missing_docs, reason = "the names are Rust's")]
pub enum Element {
    Bool,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F16,
    Bf16,
    F32,
    F64,
}

/// The value of an element of any type.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Number {
    /// A whole number.
    Integer(i128),
    /// A floating-point number.
    Float(f64),
}

impl Number {
    /// The nearest `f64`.
    pub fn to_f64(self) -> f64 {
        match self {
            Self::Integer(integer) => integer as f64,
            Self::Float(float) => float,
        }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Integer(integer) => write!(f, "{integer}"),
            Self::Float(float) if f64::from(float as f32) == float => write!(f, "{:?}", float as f32),
            Self::Float(float) => write!(f, "{float:?}"),
        }
    }
}

impl Element {
    pub(crate) fn named(name: &str) -> Result<Self> {
        name.parse().map_err(|_| {
            let hint = suggestion(name, <Self as VariantNames>::VARIANTS.iter().copied());
            Error::new(format!("`{name}` is not a type; {hint}"))
        })
    }

    /// The size of one element.
    pub const fn bytes(self) -> usize {
        match self {
            Self::Bool | Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 | Self::F16 | Self::Bf16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
        }
    }

    /// Whether it is a floating-point type.
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::Bf16 | Self::F32 | Self::F64)
    }

    pub(crate) const fn is_signed(self) -> bool {
        matches!(self, Self::I8 | Self::I16 | Self::I32 | Self::I64)
    }

    /// The least and the greatest value of an integer type.
    pub(crate) const fn bounds(self) -> (i128, i128) {
        let values = 1i128 << (8 * self.bytes());
        match self {
            Self::Bool => (0, 1),
            _ if self.is_signed() => (-values / 2, values / 2 - 1),
            _ => (0, values - 1),
        }
    }

    /// The bits of `number`, which must fit.
    pub(crate) fn encode(self, number: Number) -> Result<u64> {
        let (least, most) = self.bounds();
        match number {
            _ if self.is_float() => {
                let bits = self.round(number.to_f64());
                if number.to_f64().is_finite() && self.widen(bits).is_infinite() {
                    refuse!("{number} is too large for {self}");
                }
                Ok(bits)
            }
            Number::Integer(integer) if (least..=most).contains(&integer) => Ok(integer as u64),
            _ => refuse!("{number} does not fit {self}, which holds whole numbers from {least} to {most}"),
        }
    }

    /// The bits of the nearest value of a floating-point type.
    #[inline]
    pub(crate) fn round(self, value: f64) -> u64 {
        match self {
            Self::F16 => f16::from_f32(round_to_odd(value)).to_bits().into(),
            Self::Bf16 => bf16::from_f32(round_to_odd(value)).to_bits().into(),
            Self::F32 => (value as f32).to_bits().into(),
            _ => value.to_bits(),
        }
    }

    /// The value of a floating-point type's bits.
    #[inline]
    pub(crate) fn widen(self, bits: u64) -> f64 {
        match self {
            Self::F16 => f16::from_bits(bits as u16).to_f64(),
            Self::Bf16 => bf16::from_bits(bits as u16).to_f64(),
            Self::F32 => f32::from_bits(bits as u32).into(),
            _ => f64::from_bits(bits),
        }
    }

    /// The value of one element's bytes.
    #[inline]
    pub fn decode(self, bytes: &[u8]) -> Number {
        let bits = bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
        let unused = 64 - 8 * self.bytes();
        match self {
            _ if self.is_float() => Number::Float(self.widen(bits)),
            _ if self.is_signed() => Number::Integer(((bits << unused) as i64 >> unused).into()),
            _ => Number::Integer(bits.into()),
        }
    }
}

/// Narrows with a sticky last bit, so that rounding again to half precision is as good as rounding once.
fn round_to_odd(value: f64) -> f32 {
    let nearest = value as f32;
    if !nearest.is_finite() || f64::from(nearest) == value {
        return nearest;
    }
    let overshot = f64::from(nearest).abs() > value.abs();
    f32::from_bits((nearest.to_bits() - u32::from(overshot)) | 1)
}
