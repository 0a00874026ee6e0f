//! Literals and the arithmetic of constant expressions, which follows C's on 64 bits.

use std::cmp::Ordering;

use super::lexer::Token;
use super::{Class, Type};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Constant {
    Signed(i64),
    Unsigned(u64),
    /// `0f3F800000`: exactly these bits.
    Single(u32),
    Double(f64),
}

impl Constant {
    pub(super) fn parse(text: &str) -> Option<Constant> {
        let hexadecimal = |digits| u64::from_str_radix(digits, 16).ok();
        match text.split_at_checked(2) {
            Some(("0f" | "0F", digits)) if digits.len() == 8 => {
                Some(Self::Single(hexadecimal(digits)? as u32))
            }
            Some(("0d" | "0D", digits)) if digits.len() == 16 => {
                Some(Self::Double(f64::from_bits(hexadecimal(digits)?)))
            }
            Some(("0x" | "0X", digits)) => Self::parse_integer(digits, 16),
            Some(("0b" | "0B", digits)) => Self::parse_integer(digits, 2),
            _ if text.contains(['.', 'e', 'E']) => text.parse().ok().map(Self::Double),
            _ => Self::parse_integer(text, if text.starts_with('0') { 8 } else { 10 }),
        }
    }

    fn parse_integer(text: &str, radix: u32) -> Option<Constant> {
        let digits = text.strip_suffix('U');
        let value = u64::from_str_radix(digits.unwrap_or(text), radix).ok()?;
        Some(match i64::try_from(value) {
            Ok(value) if digits.is_none() => Self::Signed(value),
            _ => Self::Unsigned(value),
        })
    }

    pub(crate) fn integer(self) -> Option<i64> {
        match self {
            Self::Signed(value) => Some(value),
            Self::Unsigned(value) => Some(value as i64),
            Self::Single(_) | Self::Double(_) => None,
        }
    }

    fn float(self) -> f64 {
        match self {
            Self::Signed(value) => value as f64,
            Self::Unsigned(value) => value as f64,
            Self::Single(bits) => f32::from_bits(bits).into(),
            Self::Double(value) => value,
        }
    }

    /// The bits of this constant as a `ty`, if it can stand for one. An integer is not cut to size.
    pub(crate) fn to_bits(self, ty: Type) -> Option<u64> {
        match (self, ty) {
            // As in ptxas, a 64-bit type takes these bits as they are, not the number that they mean.
            (Self::Single(bits), Type::F32 | Type::B32 | Type::F64 | Type::B64) => Some(bits.into()),
            (Self::Double(_), Type::B32) | (_, Type::F32) => Some((self.float() as f32).to_bits().into()),
            (Self::Double(_), Type::B64) | (_, Type::F64) => Some(self.float().to_bits()),
            _ if ty.class() == Class::Float => None,
            _ => self.integer().map(|value| value as u64),
        }
    }

    pub(super) fn unary(self, operator: Token) -> Result<Constant, &'static str> {
        Ok(match (operator, self) {
            (Token::Minus, Self::Signed(value)) => Self::Signed(value.wrapping_neg()),
            (Token::Minus, Self::Unsigned(value)) => Self::Unsigned(value.wrapping_neg()),
            (Token::Minus, Self::Single(bits)) => Self::Single(bits ^ (1 << 31)),
            (Token::Minus, Self::Double(value)) => Self::Double(-value),
            (Token::Bang, _) => Self::from(self.integer().ok_or(NEEDS_INTEGERS)? == 0),
            (Token::Tilde, _) => Self::Unsigned(!self.integer().ok_or(NEEDS_INTEGERS)? as u64),
            _ => self,
        })
    }

    pub(super) fn binary(self, operator: Token, right: Constant) -> Result<Constant, &'static str> {
        let (Some(a), Some(b)) = (self.integer(), right.integer()) else {
            return float_binary(self.float(), operator, right.float());
        };
        let unsigned = matches!(self, Self::Unsigned(_)) || matches!(right, Self::Unsigned(_));
        let usual = |value: i64| if unsigned { Self::Unsigned(value as u64) } else { Self::Signed(value) };
        Ok(match (operator, self) {
            (Token::Slash | Token::Percent, _) if b == 0 => return Err("this constant divides by zero"),
            (Token::Plus, _) => usual(a.wrapping_add(b)),
            (Token::Minus, _) => usual(a.wrapping_sub(b)),
            (Token::Star, _) => usual(a.wrapping_mul(b)),
            (Token::Slash, _) if unsigned => Self::Unsigned(a as u64 / b as u64),
            (Token::Slash, _) => Self::Signed(a.wrapping_div(b)),
            (Token::Percent, _) => Self::Signed((a as u64 % b as u64) as i64),
            (Token::ShiftLeft, Self::Signed(_)) => Self::Signed(a.unbounded_shl(b as u32)),
            (Token::ShiftLeft, _) => Self::Unsigned((a as u64).unbounded_shl(b as u32)),
            (Token::ShiftRight, Self::Signed(_)) => Self::Signed(a.unbounded_shr(b as u32)),
            (Token::ShiftRight, _) => Self::Unsigned((a as u64).unbounded_shr(b as u32)),
            (Token::And, _) => Self::Unsigned((a & b) as u64),
            (Token::Or, _) => Self::Unsigned((a | b) as u64),
            (Token::Xor, _) => Self::Unsigned((a ^ b) as u64),
            (Token::AndAnd, _) => Self::from(a != 0 && b != 0),
            (Token::OrOr, _) => Self::from(a != 0 || b != 0),
            _ if unsigned => compare(operator, (a as u64).partial_cmp(&(b as u64)))?,
            _ => compare(operator, a.partial_cmp(&b))?,
        })
    }
}

impl From<bool> for Constant {
    fn from(truth: bool) -> Self {
        Self::Signed(truth.into())
    }
}

const NEEDS_INTEGERS: &str = "this operator needs integers";

fn float_binary(a: f64, operator: Token, b: f64) -> Result<Constant, &'static str> {
    Ok(Constant::Double(match operator {
        Token::Plus => a + b,
        Token::Minus => a - b,
        Token::Star => a * b,
        Token::Slash => a / b,
        _ => return compare(operator, a.partial_cmp(&b)),
    }))
}

fn compare(operator: Token, order: Option<Ordering>) -> Result<Constant, &'static str> {
    Ok(Constant::from(match operator {
        Token::Less => order.is_some_and(Ordering::is_lt),
        Token::LessEqual => order.is_some_and(Ordering::is_le),
        Token::Greater => order.is_some_and(Ordering::is_gt),
        Token::GreaterEqual => order.is_some_and(Ordering::is_ge),
        Token::Equal => order == Some(Ordering::Equal),
        Token::NotEqual => order != Some(Ordering::Equal),
        _ => return Err(NEEDS_INTEGERS),
    }))
}
