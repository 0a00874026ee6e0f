//! What an atomic leaves in memory.

use crate::compute::numeric::{Half2, canonical, flush_if, propagate};
use crate::compute::{Mode, Type};
use crate::{Atomic, AtomicOp, AtomicType, Space};

impl Atomic {
    /// The value that replaces `old`. Bits beyond the type's size are ignored, and are zero in the result.
    #[inline]
    pub fn apply(&self, old: u128, a: u128, b: u128) -> u128 {
        let bits = 8 * self.ty.width().bytes();
        let size = u128::MAX >> (128 - bits);
        let (old, a) = (old & size, a & size);
        let is_signed = matches!(self.ty, AtomicType::S32 | AtomicType::S64);
        let ordered = |x: u128| x ^ u128::from(is_signed) << (bits - 1);
        let new = match self.op {
            _ if let Some(ty) = self.ty.word() => Self { ty, ..*self }.on_each_word(old, a),
            AtomicOp::Add => self.add(old as u64, a as u64).into(),
            AtomicOp::Min | AtomicOp::Max if self.half_mode().is_some() => self.half_extreme(old, a),
            AtomicOp::Min => std::cmp::min_by_key(old, a, |&x| ordered(x)),
            AtomicOp::Max => std::cmp::max_by_key(old, a, |&x| ordered(x)),
            AtomicOp::Inc if old >= a => 0,
            AtomicOp::Inc | AtomicOp::Count => old.wrapping_add(1),
            AtomicOp::Dec if old == 0 || old > a => a,
            AtomicOp::Dec => old - 1,
            AtomicOp::And => old & a,
            AtomicOp::Or => old | a,
            AtomicOp::Xor => old ^ a,
            AtomicOp::Exch => a,
            AtomicOp::Cas | AtomicOp::CasSpin if old == a => b,
            AtomicOp::Cas | AtomicOp::CasSpin => old,
        };
        new & size
    }

    fn on_each_word(&self, old: u128, a: u128) -> u128 {
        (0..128).step_by(32).fold(0, |new, shift| new | self.apply(old >> shift, a >> shift, 0) << shift)
    }

    #[inline]
    fn add(&self, old: u64, a: u64) -> u64 {
        match (self.ty, self.half_mode()) {
            (AtomicType::F32, _) => {
                let flush = |x: f32| flush_if(self.space != Space::Shared, x);
                canonical(flush(flush(f32::from_bits(old as u32)) + flush(f32::from_bits(a as u32)))).into()
            }
            (AtomicType::F64, _) => {
                let (old, a) = (f64::from_bits(old), f64::from_bits(a));
                // Unlike the SM's adder, L2's does not make a NaN quiet.
                let nan = [a, old].into_iter().find(|x| x.is_nan() && self.space != Space::Shared);
                nan.unwrap_or_else(|| propagate(old + a, [a, old])).to_bits()
            }
            (_, Some(mode)) => {
                let (old, a) = (Half2::unpack(old as u32, mode), Half2::unpack(a as u32, mode));
                old.mul_add(Half2::splat(1.0), a, mode).pack(mode).into()
            }
            (_, None) => old.wrapping_add(a),
        }
    }

    fn half_extreme(&self, old: u128, a: u128) -> u128 {
        let mode = self.half_mode().unwrap_or(Mode::PLAIN);
        let sources = [old as u64, a as u64, u64::from(self.op == AtomicOp::Min)];
        let extreme = crate::Compute { opcode: crate::compute::Opcode::MinMaxHalf, mode };
        extreme
            .evaluate(&sources.map(|bits| (bits, crate::Modifier::empty())))
            .map_or(old, |new| new[0].into())
    }

    #[inline]
    fn half_mode(&self) -> Option<Mode> {
        match self.ty {
            AtomicType::F16 | AtomicType::F16x2 => Some(Mode { ty: Type::F16x2, ..Mode::PLAIN }),
            AtomicType::Bf16 | AtomicType::Bf16x2 => Some(Mode { ty: Type::Bf16x2, ..Mode::PLAIN }),
            _ => None,
        }
    }
}

impl AtomicType {
    /// For a vector of several words, the type of each.
    #[inline]
    fn word(self) -> Option<Self> {
        match self {
            Self::F16x4 | Self::F16x8 => Some(Self::F16x2),
            Self::Bf16x4 | Self::Bf16x8 => Some(Self::Bf16x2),
            Self::F32x2 | Self::F32x4 => Some(Self::F32),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Scope;

    #[test]
    fn each_kind_leaves_the_right_value() {
        use {AtomicOp::*, AtomicType::*};
        let cases = [
            (Add, U32, 0xffff_ffff, 2, 1),
            (Min, S32, 1, 0xffff_ffff, 0xffff_ffff),
            (Min, U32, 1, 0xffff_ffff, 1),
            (Inc, U32, 5, 5, 0),
            (Dec, U32, 0, 5, 5),
            (Cas, U16, 0x1_0007, 7, 9),
            (Cas, B128, 1 << 100, 0, 1 << 100),
            (Add, F32, 1, 1, 0),
            (Add, F32x2, 0x3f80_0000_4000_0000, 0x3f80_0000_4000_0000, 0x4000_0000_4080_0000),
            (Max, F16x2, 0x7e00_4000, 0x3c00_3c00, 0x3c00_4000),
        ];
        for (op, ty, old, a, new) in cases {
            assert_eq!(
                Atomic { space: Space::Global, op, ty, scope: Scope::Gpu }.apply(old, a, 9),
                new,
                "{op}.{ty}"
            );
        }
    }
}
