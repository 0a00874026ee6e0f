//! How an instruction's sources are written, on which printing and parsing must agree.

use crate::compute::{Format, Parameter};
use crate::{AsyncOp, Atomic, AtomicOp, AtomicType, Op, OperandKind, TextureRead};

/// How one source of an instruction is written.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub kind: OperandKind,
    /// The size of the floating-point number that it is, if it is one.
    pub float_bits: Option<u32>,
    /// The immediate that stands for it when it is left out.
    pub default: Option<u64>,
}

pub(super) fn places(op: Op) -> Vec<Place> {
    if let Op::Compute(compute) = op {
        let place = |parameter: &Parameter| Place {
            default: parameter.default,
            ..(parameter.format)(compute.mode).into()
        };
        return compute.parameters().map(place).collect();
    }
    let place = |(position, &kind): (usize, &OperandKind)| {
        let default = match (op, position, kind) {
            (_, _, OperandKind::Predicate) => Some(1),
            (Op::WarpSync, ..) => Some(u32::MAX.into()),
            (Op::Async(AsyncOp::Copy { width, .. }), 6, _) => Some(width.bytes().into()),
            (Op::Atomic(Atomic { op: AtomicOp::Cas | AtomicOp::CasSpin, .. }), ..) => None,
            (Op::Atomic(_), 4, _) | (Op::BranchIndirect(_) | Op::Barrier(_), 1, _) => Some(0),
            _ => None,
        };
        let float_bits = match op {
            Op::Atomic(Atomic { ty: AtomicType::F32, .. }) => Some(32),
            Op::Atomic(Atomic { ty: AtomicType::F64, .. }) => Some(64),
            Op::Texture(TextureRead { is_sampled: true, is_2d: false, .. }) if position == 1 => Some(32),
            _ => None,
        };
        Place { kind, float_bits: float_bits.filter(|_| kind != OperandKind::Address), default }
    };
    op.shape().sources.iter().enumerate().map(place).collect()
}

impl From<Format> for Place {
    fn from(format: Format) -> Self {
        let float_bits = match format {
            Format::F32 => Some(32),
            Format::F64 => Some(64),
            _ => None,
        };
        Self { kind: format.kind(), float_bits, default: None }
    }
}

/// The registers that a part of the address at a source's position takes when the text does not say.
pub(super) fn address_words(op: Op, position: usize) -> u8 {
    match op {
        _ if let Some(space) = op.space() => space.address_words(),
        Op::LoadConstant { .. } | Op::Matrix(_) => 1,
        Op::Async(_) if position == 0 => 1,
        _ => 2,
    }
}
