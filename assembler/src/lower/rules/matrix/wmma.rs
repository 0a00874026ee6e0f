//! `wmma`, which is loads and stores of [`Fragment`]s and a few `mma`s between them.

use isa::matrix::Element::{self, *};

use super::emulated::{narrowed, widened};
use super::fragment::{Fragment, Placed, Role, is_done_transposed};
use super::warp::Multiplication;
use super::{Kind, Words, is_by_rows, kind, no_such_form, read, shape, synchronous, write};
use crate::diagnostic::Result;
use crate::lower::address::Region;
use crate::lower::function::Lowering;
use crate::lower::value::{ZERO, immediate};
use crate::ptx::ast::Operand;
use crate::ptx::{Space, Type};

pub(super) fn wmma(l: &mut Lowering) -> Result<()> {
    let operation: fn(&mut Lowering) -> Result<()> =
        l.required(&[("load", load as _), ("store", store as _), ("mma", mma as _)])?;
    synchronous(l)?;
    operation(l)
}

fn fragment(l: &Lowering, role: Role, shape: [u16; 3], kind: Kind) -> Result<Fragment> {
    let (factors, sums, nibbles): (&[Element], &[Element], _) = match shape {
        [16, 16, 16] | [32, 8, 16] | [8, 32, 16] => (&[F16, Bf16, S8, U8], &[F16, F32, S32], false),
        [16, 16, 8] => (&[Tf32], &[F32], false),
        [8, 8, 4] => (&[F64], &[F64], false),
        [8, 8, 32] => (&[S8, U8], &[S32], true),
        [8, 8, 128] => (&[B1], &[S32], false),
        _ => return Err(no_such_form(l)),
    };
    let exists = if role == Role::Sum {
        sums.contains(&kind.element)
    } else {
        factors.contains(&kind.element) && kind.is_nibble == nibbles
    };
    exists.then(|| Fragment::new(role, shape, kind)).ok_or_else(|| no_such_form(l))
}

/// Takes the layout and the state space, and reads the address and the stride.
fn placed<'a, 's>(
    l: &mut Lowering<'_, 's>,
    (fragment, kind): (&'a Fragment, Kind),
    address: &Operand<'s>,
    stride: Option<&Operand<'s>>,
) -> Result<Placed<'a>> {
    let is_by_rows = is_by_rows(l)?;
    let space =
        l.choice(&[("global", Space::Global), ("shared", Space::Shared), ("shared::cta", Space::Shared)]);
    let (start, runs_along, bits) =
        (l.address(address, space)?, fragment.runs_along(is_by_rows), u32::from(kind.bits()));
    let Region::Memory(space) = start.region else {
        return Err(l.expected(address, "an address in global or shared memory"));
    };
    if bits < 8 && !runs_along {
        return Err(l.error("has elements of less than a byte, so A must be `.row` and B `.col`"));
    }
    let stride = stride
        .map_or(Ok(immediate(fragment.packed_stride(is_by_rows))), |stride| l.read(stride, Type::U32))?;
    let stride_bytes = match l.known(stride) {
        Some(stride) => immediate((u64::from(stride) * u64::from(bits) / 8) as u32),
        None if bits < 8 => l.shift_right(stride, immediate((8 / bits).ilog2()), Type::U32),
        None => l.multiply_add(stride, immediate(bits / 8), ZERO),
    };
    Ok(Placed { fragment, start, space, stride_bytes, runs_along })
}

fn load(l: &mut Lowering) -> Result<()> {
    let (role, shape, kind) =
        (l.required(&[("a", Role::A), ("b", Role::B), ("c", Role::Sum)])?, shape(l)?, kind(l)?);
    let (fragment, ([d, address], stride)) =
        (fragment(l, role, shape, kind)?, l.operands_and(l.instruction.operands.len() > 2)?);
    let loaded = placed(l, (&fragment, kind), address, stride)?.load(l);
    write(l, d, &loaded.into_iter().cycle().take(fragment.words()).collect::<Words>(), kind.register())
}

fn store(l: &mut Lowering) -> Result<()> {
    l.required(&[("d", ())])?;
    let (shape, kind) = (shape(l)?, kind(l)?);
    let (fragment, ([address, d], stride)) =
        (fragment(l, Role::Sum, shape, kind)?, l.operands_and(l.instruction.operands.len() > 2)?);
    let words = read(l, d, fragment.words(), kind.register())?;
    placed(l, (&fragment, kind), address, stride)?.store(l, &words);
    Ok(())
}

/// The types of D, A, B and C. Factors of halves go unsaid.
fn kinds(l: &mut Lowering) -> Result<[Kind; 4]> {
    let (sum, second, half) = (kind(l)?, kind(l)?, Kind { element: F16, is_nibble: false });
    Ok(if matches!(second.element, F16 | F32) {
        [sum, half, half, second]
    } else {
        [sum, second, kind(l)?, kind(l)?]
    })
}

fn mma(l: &mut Lowering) -> Result<()> {
    // A load has already brought either layout into the same form.
    let (shape, _, [sum, left, right, old]) = (shape(l)?, [is_by_rows(l)?, is_by_rows(l)?], kinds(l)?);
    let ([d, a, b, c], ty) = (l.operands()?, sum.register());
    let mut operand = |operand, role, kind| -> Result<Words> {
        let fragment = fragment(l, role, shape, kind)?;
        Ok(read(l, operand, fragment.words(), ty)?[..fragment.distinct_words()].into())
    };
    let (a, b, mut c) =
        (operand(a, Role::A, left)?, operand(b, Role::B, right)?, operand(c, Role::Sum, old)?);
    let is_mixed = sum != old;
    if left != right || is_mixed && (left.element != F16 || !matches!(sum.element, F16 | F32)) {
        return Err(no_such_form(l));
    } else if is_mixed && old.element == F16 {
        c = c.into_iter().flat_map(|word| widened(l, word.into())).map(|value| value.words()[0]).collect();
    }
    let accumulated = if is_mixed { Kind { element: F32, ..sum } } else { sum };
    let mut sums = products(
        l,
        shape,
        [accumulated, left],
        if is_done_transposed(shape) { [b, a, c] } else { [a, b, c] },
    )?;
    if is_mixed && sum.element == F16 {
        sums = sums.chunks(2).map(|pair| narrowed(l, [pair[0].into(), pair[1].into()]).words()[0]).collect();
    }
    write(l, d, &sums, ty)
}

/// Covers the fragments with the machine's products. ptxas takes TF32 in two steps along k.
fn products(
    l: &mut Lowering,
    [m, n, k]: [u16; 3],
    [sum, factor]: [Kind; 2],
    [a, b, c]: [Words; 3],
) -> Result<Words> {
    let steps = if factor.element == Tf32 { 2 } else { 1 };
    let multiplication = Multiplication::new(l, [m.max(n).min(16), 8, k / steps], [sum, factor, factor])?;
    let ([a_words, b_words, sum_words], steps) =
        (multiplication.product.words().map(usize::from), usize::from(steps));
    let pairs = a.chunks(a_words * steps).flat_map(|a| b.chunks(b_words * steps).map(move |b| (a, b)));
    let tile = |((a, b), c): ((&[_], &[_]), &[_])| {
        a.chunks(a_words)
            .zip(b.chunks(b_words))
            .fold(c.to_vec(), |sums, (a, b)| multiplication.emit(l, [a, b, &sums]))
    };
    Ok(pairs.zip(c.chunks(sum_words)).flat_map(tile).collect())
}
