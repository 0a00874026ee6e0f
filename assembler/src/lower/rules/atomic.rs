//! `atom` and `red`.

use isa::compute::{Comparison, Opcode};
use isa::{Access, Atomic, AtomicOp, AtomicType, Op, Scope, Space};

use super::float::{ADD, in_precision};
use super::memory::{Ordering, vector_length};
use super::{FLOATS, HALVES, Rules};
use crate::diagnostic::{Error, Result};
use crate::lower::address::Region;
use crate::lower::function::Lowering;
use crate::lower::operand::Fit;
use crate::lower::value::{Value, ZERO};
use crate::ptx::Type::{self, *};

pub(super) const RULES: Rules = &[("atom", |l| atomic(l, true)), ("red", |l| atomic(l, false))];

type Types = &'static [&'static [Type]];

const INTEGERS: &[Type] = &[U32, S32, U64, S64];
const BITS: &[Type] = &[B32, B64];

/// Each operation with its types. The last two have no `red`.
const OPERATIONS: [(&str, (AtomicOp, Types)); 10] = [
    ("add", (AtomicOp::Add, &[INTEGERS, FLOATS, HALVES])),
    ("min", (AtomicOp::Min, &[INTEGERS, HALVES])),
    ("max", (AtomicOp::Max, &[INTEGERS, HALVES])),
    ("inc", (AtomicOp::Inc, &[&[U32]])),
    ("dec", (AtomicOp::Dec, &[&[U32]])),
    ("and", (AtomicOp::And, &[BITS])),
    ("or", (AtomicOp::Or, &[BITS])),
    ("xor", (AtomicOp::Xor, &[BITS])),
    ("exch", (AtomicOp::Exch, &[BITS, &[B128]])),
    ("cas", (AtomicOp::Cas, &[BITS, &[B16, B128]])),
];

fn atomic(l: &mut Lowering, returns: bool) -> Result<()> {
    let (op, types) = l.required(&OPERATIONS[..if returns { 10 } else { 8 }])?;
    let (space, ordering, lanes, ty) = (l.space(), Ordering::read(l), vector_length(l), l.ty(types)?);
    if HALVES.contains(&ty) {
        l.ignore(&["noftz"]);
    }
    let expected =
        usize::from(returns) + 2 + usize::from(op == AtomicOp::Cas) + usize::from(l.has("L2::cache_hint"));
    let (d, operands) = l.operand_list(expected)?.split_at(returns.into());
    let address = l.address(&operands[0], space)?;
    let Region::Memory(space @ (Space::Global | Space::Shared | Space::Generic)) = address.region else {
        return Err(Error::new(operands[0].span, "an atomic's address must be in global or shared memory"));
    };
    let elements = l.read_elements(&operands[1], lanes, ty, Fit::Exact)?;
    let replacement = if op == AtomicOp::Cas { l.read(&operands[2], ty)? } else { ZERO };
    let atomic = Atomic { space, op, ty: atomic_type(ty), scope: ordering.scope.unwrap_or(Scope::Gpu) };
    // A vector is atomic only element by element.
    let old: Vec<Value> = ordering.around(l, |l| {
        let update = |(index, &element)| {
            update(l, atomic, ty, address.sources(index * ty.bytes()), [element, replacement])
        };
        (0..).zip(&elements).map(update).collect()
    });
    if let [d] = d {
        for (place, old) in l.places(d, lanes, ty, Fit::Exact)?.iter().zip(old) {
            l.store_words(&place.regs, old.words());
        }
    }
    Ok(())
}

fn atomic_type(ty: Type) -> AtomicType {
    match ty {
        B16 => AtomicType::U16,
        S32 => AtomicType::S32,
        U64 | B64 => AtomicType::U64,
        S64 => AtomicType::S64,
        B128 => AtomicType::B128,
        F16 => AtomicType::F16,
        Bf16 => AtomicType::Bf16,
        F16x2 => AtomicType::F16x2,
        Bf16x2 => AtomicType::Bf16x2,
        F32 => AtomicType::F32,
        F64 => AtomicType::F64,
        _ => AtomicType::U32,
    }
}

/// One read-modify-write. Returns the old value.
fn update(l: &mut Lowering, atomic: Atomic, ty: Type, address: [Value; 3], [a, b]: [Value; 2]) -> Value {
    let [base, uniform, offset] = address;
    // Shared memory's own arithmetic is for 32-bit integers. The rest is a compare-and-swap loop.
    let is_arithmetic = !matches!(atomic.op, AtomicOp::Exch | AtomicOp::Cas);
    let needs_loop = ty.bits() == 64 || (ty.bits() == 32 && ty.is_float() && atomic.op == AtomicOp::Add);
    if !(atomic.space == Space::Shared && is_arithmetic && needs_loop) {
        let [old] = l.effect(Op::Atomic(atomic), &[base, uniform, offset, a, b]);
        return old;
    }
    let bits = atomic_type(if ty.bits() == 64 { B64 } else { B32 });
    let load = Access::plain(Space::Shared, bits.width());
    let swap = Atomic { op: AtomicOp::CasSpin, ty: bits, ..atomic };
    let result = Value::new(l.new_words(ty.words()));
    l.branching_on_guard(|l| {
        l.repeat_until(|l| {
            let [old] = l.effect(Op::Load(load), &address);
            l.assign(result, old);
            let new = combine(l, atomic.op, ty, old, a);
            let [stored] = l.effect(Op::Atomic(swap), &[base, uniform, offset, old, new]);
            l.compare(stored, Comparison::Ne, ZERO, U32)
        });
    });
    result
}

fn combine(l: &mut Lowering, op: AtomicOp, ty: Type, old: Value, a: Value) -> Value {
    match op {
        AtomicOp::Min | AtomicOp::Max => l.min_max(op == AtomicOp::Min, old, a, ty),
        AtomicOp::And => l.bitwise(Opcode::And, old, a),
        AtomicOp::Or => l.bitwise(Opcode::Or, old, a),
        AtomicOp::Xor => l.bitwise(Opcode::Xor, old, a),
        _ if ty.is_float() => l.op(in_precision(ADD, ty), &[old, a]),
        _ => l.add(old, a),
    }
}
