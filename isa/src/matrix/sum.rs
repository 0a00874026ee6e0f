//! How a tensor core adds up products.
//!
//! It is no chain of fused multiply-adds. The products of 32 bytes of k are exact, and are not normalised. They and
//! the old sum are aligned to the largest exponent among them and cut off towards zero a fixed number of bits below
//! it. What is left is added exactly, and then cut to `f32` or rounded to `f16`. So the order of the products makes no
//! difference, and the work is two passes over them, each for 8 columns at once.

use multiversion::multiversion;

use super::fragments::Line;
use super::{Element, Product, TILE_ROWS};
use crate::Row;
use crate::compute::numeric::{Narrow, canonical};
use crate::compute::{Mode, Type};

const COLUMNS: usize = TILE_ROWS;
const WORDS: usize = 8;
/// A lane holds neighbouring columns in two registers, so in this order a row of sums is two runs of four lanes.
const COLUMN_ORDER: [usize; COLUMNS] = [0, 2, 4, 6, 1, 3, 5, 7];

/// The exponents that stand for zero, and for infinity or NaN. The second prevails in a product.
const NOTHING: i32 = -1000;
const NOT_FINITE: i32 = 3000;
/// While the largest exponent is within this of 0, `f32` holds exactly every product that is not cut off whole.
const MODERATE: i32 = 100;
/// Terms are never aligned to a smaller exponent than this.
const LEAST_ALIGNMENT: i32 = -133;

/// The bits that are kept below the largest exponent, and below the leading one of an `f32` result.
#[derive(Clone, Copy)]
struct Precision {
    aligned: i32,
    result: u32,
}

const FULL: Precision = Precision { aligned: 25, result: 23 };
const FP8: Precision = Precision { aligned: 13, result: 13 };

#[inline(always)]
const fn format(element: Element) -> Narrow {
    Narrow::of(match element {
        Element::Bf16 => Type::Bf16,
        Element::E4m3 => Type::E4m3x2,
        Element::E5m2 => Type::E5m2x2,
        _ => Type::F16,
    })
}

/// The element in the low bits of a word.
#[inline(always)]
fn value(bits: u32, element: Element) -> f32 {
    match element {
        Element::F32 => f32::from_bits(bits),
        Element::Tf32 => f32::from_bits(bits & !0x1fff),
        Element::S8 => f32::from(bits as i8),
        Element::U8 => f32::from(bits as u8),
        _ => format(element).widen(bits),
    }
}

/// A subnormal number has its type's least exponent.
#[inline(always)]
fn exponent(value: f32, element: Element) -> i32 {
    let least = match element {
        Element::F16 | Element::E5m2 => -14,
        Element::E4m3 => -6,
        _ => -126,
    };
    let own = (value.to_bits() >> 23 & 0xff) as i32 - 127;
    let finite = if value == 0.0 { NOTHING } else { own.max(least) };
    if own == 128 { NOT_FINITE } else { finite }
}

/// The pair of FP8 numbers in the low half of a word, as a pair of `f16`.
pub(super) fn widened_fp8(bits: u32, element: Element) -> u32 {
    to_half(value(bits, element)) | to_half(value(bits >> 8, element)) << 16
}

#[inline(always)]
fn to_half(x: f32) -> u32 {
    format(Element::F16).round(x, Mode::PLAIN)
}

/// An ordinary addition of two registers of sums.
pub(super) fn added(x: u32, y: u32, sum: Element) -> u32 {
    let add = |shift: u32| value(x >> shift, sum) + value(y >> shift, sum);
    if sum == Element::F32 { canonical(add(0)) } else { to_half(add(0)) | to_half(add(16)) << 16 }
}

/// `LENGTH` words of `PARTS` elements each, by the element's place in its word.
struct Unpacked<const PARTS: usize, const LENGTH: usize> {
    values: [[f32; LENGTH]; PARTS],
    exponents: [[i32; LENGTH]; PARTS],
}

/// By row and then word.
type Left<const PARTS: usize> = Unpacked<PARTS, { 16 * WORDS }>;
/// By word and then column.
type Right<const PARTS: usize> = Unpacked<PARTS, { WORDS * COLUMNS }>;

impl<const PARTS: usize, const LENGTH: usize> Unpacked<PARTS, LENGTH> {
    #[inline(always)]
    fn new(words: &[u32; LENGTH], element: Element) -> Self {
        // Each arm is compiled for its type.
        match (PARTS, element) {
            (1, _) => Self::of(words, Element::Tf32),
            (2, Element::F16) => Self::of(words, Element::F16),
            (2, _) => Self::of(words, Element::Bf16),
            (_, Element::E4m3) => Self::of(words, Element::E4m3),
            (_, Element::E5m2) => Self::of(words, Element::E5m2),
            (_, Element::S8) => Self::of(words, Element::S8),
            _ => Self::of(words, Element::U8),
        }
    }

    #[inline(always)]
    fn of(words: &[u32; LENGTH], element: Element) -> Self {
        let mut this = Self { values: [[0.0; LENGTH]; PARTS], exponents: [[0; LENGTH]; PARTS] };
        for part in 0..PARTS {
            for (index, word) in words.iter().enumerate() {
                this.values[part][index] = value(word >> (32 / PARTS * part), element);
                this.exponents[part][index] = exponent(this.values[part][index], element);
            }
        }
        this
    }
}

#[inline(always)]
fn by_word(columns: &[Line; COLUMNS]) -> [u32; WORDS * COLUMNS] {
    let mut words = [0; WORDS * COLUMNS];
    for (index, word) in words.iter_mut().enumerate() {
        *word = columns[COLUMN_ORDER[index % COLUMNS]][index / COLUMNS];
    }
    words
}

/// Calls `visit` with each product of a row: its column, its place in the word, and its indices in the two factors.
#[inline(always)]
fn for_products<const PARTS: usize>(row: usize, mut visit: impl FnMut(usize, usize, usize, usize)) {
    for part in 0..PARTS {
        for word in 0..WORDS {
            for column in 0..COLUMNS {
                visit(column, part, row % 16 * WORDS + word, word * COLUMNS + column);
            }
        }
    }
}

/// Replaces the bits of each row of sums of 8 columns. Those of an `f16` are in the low half of their word.
#[inline(always)]
fn update_rows(
    sums: &mut [Row],
    sum: Element,
    mut update: impl FnMut(usize, [u32; COLUMNS]) -> [u32; COLUMNS],
) {
    for row in 0..16 {
        let (group, first, mut old) = (row / TILE_ROWS, row % TILE_ROWS * 4, [0; COLUMNS]);
        for (column, old) in old.iter_mut().enumerate() {
            let (side, lane) = (column / 4, first + column % 4);
            *old = if sum == Element::F16 {
                sums[group].0[lane] >> (16 * side)
            } else {
                sums[2 * group + side].0[lane]
            };
        }
        let new = update(row, old);
        for pair in 0..4 {
            if sum == Element::F16 {
                sums[group].0[first + pair] = new[pair] | new[4 + pair] << 16;
            } else {
                (sums[2 * group].0[first + pair], sums[2 * group + 1].0[first + pair]) =
                    (new[pair], new[4 + pair]);
            }
        }
    }
}

/// Adds the product of 16 rows and some groups of 8 columns to `sums`, which are registers.
#[multiversion(targets("x86_64+avx2+fma+popcnt"))]
pub(super) fn accumulate(product: Product, rows: &[Line; 16], columns: &[[Line; COLUMNS]], sums: &mut [Row]) {
    let rows: &[u32; 16 * WORDS] = bytemuck::cast_ref(rows);
    match (product.a.bits(), product.sum) {
        (1, _) => count_bits(rows, columns, sums),
        (_, Element::S32) => add_integers(product, rows, columns, sums),
        (8, Element::F16) => add_floats::<4>(product, (Element::F16, FP8), rows, columns, sums),
        (8, _) => add_floats::<4>(product, (Element::F32, FP8), rows, columns, sums),
        (16, Element::F16) => add_floats::<2>(product, (Element::F16, FULL), rows, columns, sums),
        (16, _) => add_floats::<2>(product, (Element::F32, FULL), rows, columns, sums),
        _ => add_floats::<1>(product, (Element::F32, FULL), rows, columns, sums),
    }
}

#[inline(always)]
fn count_bits(rows: &[u32; 16 * WORDS], columns: &[[Line; COLUMNS]], sums: &mut [Row]) {
    for (columns, sums) in columns.iter().zip(sums.chunks_mut(4)) {
        let columns = by_word(columns);
        update_rows(
            sums,
            Element::S32,
            #[inline(always)]
            |row, mut sums| {
                for_products::<1>(
                    row,
                    #[inline(always)]
                    |column, _, a, b| {
                        sums[column] = sums[column].wrapping_add((rows[a] & columns[b]).count_ones());
                    },
                );
                sums
            },
        );
    }
}

/// 32 products of bytes add up to less than 2²⁴, so `f32` holds them exactly.
#[inline(always)]
fn add_integers(product: Product, rows: &[u32; 16 * WORDS], columns: &[[Line; COLUMNS]], sums: &mut [Row]) {
    let left = Left::<4>::new(rows, product.a);
    for (columns, sums) in columns.iter().zip(sums.chunks_mut(4)) {
        let right = Right::<4>::new(&by_word(columns), product.b);
        update_rows(
            sums,
            Element::S32,
            #[inline(always)]
            |row, mut sums| {
                let mut totals = [0.0; COLUMNS];
                for_products::<4>(
                    row,
                    #[inline(always)]
                    |column, part, a, b| totals[column] += left.values[part][a] * right.values[part][b],
                );
                for (sum, total) in sums.iter_mut().zip(totals) {
                    let (old, total) = (*sum as i32, total as i32);
                    *sum = if product.saturates { old.saturating_add(total) } else { old.wrapping_add(total) }
                        as u32;
                }
                sums
            },
        );
    }
}

#[inline(always)]
fn add_floats<const PARTS: usize>(
    product: Product,
    (sum, precision): (Element, Precision),
    rows: &[u32; 16 * WORDS],
    columns: &[[Line; COLUMNS]],
    sums: &mut [Row],
) {
    let left = Left::<PARTS>::new(rows, product.a);
    for (columns, sums) in columns.iter().zip(sums.chunks_mut(usize::from(sum.bits()) / 8)) {
        let right = Right::<PARTS>::new(&by_word(columns), product.b);
        update_rows(
            sums,
            sum,
            #[inline(always)]
            |row, old| {
                let mut terms = Terms {
                    left: &left,
                    right: &right,
                    row,
                    old: [0.0; COLUMNS],
                    largest: [0; COLUMNS],
                    sum,
                    precision,
                };
                terms.find_largest(old);
                terms.add_moderate().unwrap_or_else(|| terms.add_any())
            },
        );
    }
}

/// What is added up in one row of 8 columns.
struct Terms<'a, const PARTS: usize> {
    left: &'a Left<PARTS>,
    right: &'a Right<PARTS>,
    row: usize,
    old: [f32; COLUMNS],
    /// The exponent to which each column's terms are aligned.
    largest: [i32; COLUMNS],
    sum: Element,
    precision: Precision,
}

#[inline(always)]
fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

impl<const PARTS: usize> Terms<'_, PARTS> {
    #[inline(always)]
    fn find_largest(&mut self, old: [u32; COLUMNS]) {
        let (left, right, mut largest) = (&self.left.exponents, &self.right.exponents, [0; COLUMNS]);
        for column in 0..COLUMNS {
            self.old[column] = value(old[column], self.sum);
            largest[column] = exponent(self.old[column], self.sum);
        }
        for_products::<PARTS>(
            self.row,
            #[inline(always)]
            |column, part, a, b| {
                largest[column] = largest[column].max(left[part][a] + right[part][b]);
            },
        );
        self.largest = largest;
    }

    /// The fast way, in `f32` and `i32`, unless an exponent is extreme.
    #[inline(always)]
    fn add_moderate(&self) -> Option<[u32; COLUMNS]> {
        let (mut is_extreme, mut scales) = (false, [0.0; COLUMNS]);
        for (scale, largest) in scales.iter_mut().zip(self.largest) {
            is_extreme |= (largest > NOTHING / 2) & (largest.abs() > MODERATE);
            *scale = f32::from_bits(((127 + self.precision.aligned - largest.max(-MODERATE)) as u32) << 23);
        }
        if is_extreme {
            return None;
        }
        #[expect(
            unsafe_code,
            reason = "the saturating conversion is not vectorised, and takes five times as long"
        )]
        // SAFETY: no term has an exponent above `largest`, so each is finite and, scaled, below 2²⁷.
        let whole = |term: f32, scale: f32| unsafe { (term * scale).to_int_unchecked::<i32>() };
        let (left, right, mut totals) = (&self.left.values, &self.right.values, [0; COLUMNS]);
        // Sixteen such terms just fit.
        for_products::<PARTS>(
            self.row,
            #[inline(always)]
            |column, part, a, b| {
                totals[column] =
                    whole(left[part][a] * right[part][b], scales[column]).wrapping_add(totals[column]);
            },
        );
        let mut sums = [0; COLUMNS];
        for column in 0..COLUMNS {
            let total = f64::from(totals[column]) + f64::from(whole(self.old[column], scales[column]));
            sums[column] = self
                .finish(total * power_of_two(self.largest[column].max(-MODERATE) - self.precision.aligned));
        }
        Some(sums)
    }

    #[cold]
    #[inline(never)]
    fn add_any(&self) -> [u32; COLUMNS] {
        // Infinities and NaN pass through this as through any sum.
        let units = self
            .largest
            .map(|largest| power_of_two(largest.clamp(LEAST_ALIGNMENT, 300) - self.precision.aligned));
        let cut = |term: f64, unit: f64| (term / unit).trunc() * unit + 0.0;
        let mut totals: [f64; COLUMNS] =
            std::array::from_fn(|column| cut(self.old[column].into(), units[column]));
        for_products::<PARTS>(self.row, |column, part, a, b| {
            totals[column] += cut(
                f64::from(self.left.values[part][a]) * f64::from(self.right.values[part][b]),
                units[column],
            );
        });
        totals.map(|total| self.finish(cut(total, f32::from_bits(1).into())))
    }

    /// The bits of the result for an exact total.
    #[inline(always)]
    fn finish(&self, total: f64) -> u32 {
        let kept = if self.sum == Element::F16 { FULL.result } else { self.precision.result };
        let (bits, dropped) = (total.to_bits(), (1 << (52 - kept)) - 1);
        let cut = f64::from_bits(bits & !dropped) as f32;
        match self.sum {
            // Rounding to odd first makes the second rounding right. No result is a negative zero.
            Element::F16 => match to_half(f32::from_bits(cut.to_bits() | u32::from(bits & dropped != 0))) {
                0x8000 => 0,
                half => half,
            },
            _ => canonical(cut),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn the_fast_way_agrees_with_the_general_one(words in prop::collection::vec(any::<u32>(), 200), is_half: bool) {
            let (element, finite) = if is_half { (Element::F16, 0xbfff_bfff) } else { (Element::Bf16, 0xdfff_dfff) };
            let words: Vec<_> = words.into_iter().map(|word| word & finite).collect();
            let left = Left::<2>::new(words.first_chunk().unwrap(), element);
            let right = Right::<2>::new(words.last_chunk().unwrap(), element);
            for (row, sum) in (0..16).flat_map(|row| [(row, Element::F32), (row, Element::F16)]) {
                let mut terms =
                    Terms { left: &left, right: &right, row, old: [0.0; COLUMNS], largest: [0; COLUMNS], sum, precision: FULL };
                terms.find_largest(*words[128..].first_chunk().unwrap());
                if let Some(fast) = terms.add_moderate() {
                    prop_assert_eq!(fast, terms.add_any());
                } else {
                    prop_assert!(!is_half);
                }
            }
        }
    }
}
