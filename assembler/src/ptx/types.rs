//! PTX's fundamental types and state spaces, spelt as in the manual.

use strum::{Display, EnumString, VariantNames};

#[derive(Clone, Copy, Debug, Display, EnumString, VariantNames, PartialEq, Eq)]
#[strum(serialize_all = "lowercase", prefix = ".")]
pub(crate) enum Type {
    Pred,
    B8,
    B16,
    B32,
    B64,
    B128,
    U8,
    U16,
    U32,
    U64,
    S8,
    S16,
    S32,
    S64,
    U16x2,
    S16x2,
    F16,
    F16x2,
    Bf16,
    Bf16x2,
    Tf32,
    F32,
    F64,
    E4m3x2,
    E5m2x2,
    Texref,
    Samplerref,
    Surfref,
}

/// How the bits of a type are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    Predicate,
    Bits,
    Unsigned,
    Signed,
    Float,
}

impl Type {
    pub(crate) fn bits(self) -> u32 {
        use Type::*;
        match self {
            Pred => 1,
            B8 | U8 | S8 => 8,
            B16 | U16 | S16 | F16 | Bf16 | E4m3x2 | E5m2x2 => 16,
            B32 | U32 | S32 | U16x2 | S16x2 | F16x2 | Bf16x2 | Tf32 | F32 => 32,
            B64 | U64 | S64 | F64 | Texref | Samplerref | Surfref => 64,
            B128 => 128,
        }
    }

    pub(crate) fn bytes(self) -> u32 {
        self.bits().div_ceil(8)
    }

    /// The 32-bit registers that a value takes.
    pub(crate) fn words(self) -> usize {
        self.bits().div_ceil(32) as usize
    }

    pub(crate) fn class(self) -> Class {
        use Type::*;
        match self {
            Pred => Class::Predicate,
            B8 | B16 | B32 | B64 | B128 | Texref | Samplerref | Surfref => Class::Bits,
            U8 | U16 | U32 | U64 | U16x2 => Class::Unsigned,
            S8 | S16 | S32 | S64 | S16x2 => Class::Signed,
            F16 | F16x2 | Bf16 | Bf16x2 | Tf32 | F32 | F64 | E4m3x2 | E5m2x2 => Class::Float,
        }
    }

    pub(crate) fn is_signed(self) -> bool {
        self.class() == Class::Signed
    }

    pub(crate) fn is_float(self) -> bool {
        self.class() == Class::Float
    }
}

#[derive(Clone, Copy, Debug, Display, EnumString, PartialEq, Eq)]
#[strum(serialize_all = "lowercase", prefix = ".")]
pub(crate) enum Space {
    Reg,
    Const,
    Global,
    Local,
    Param,
    Shared,
}
