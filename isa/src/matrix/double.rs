//! Double-precision products, which are chains of fused multiply-adds in the order of k.
//!
//! A pair of registers holds 8 lines of 4 elements.

use multiversion::multiversion;

use super::{Product, TILE_ROWS};
use crate::compute::numeric::propagate;
use crate::compute::{Rounding, directed_fma};
use crate::{Row, WARP_SIZE};

#[inline(always)]
fn element(registers: &[Row], pair: usize, lane: usize) -> f64 {
    f64::from_bits(u64::from(registers[2 * pair + 1].0[lane]) << 32 | u64::from(registers[2 * pair].0[lane]))
}

#[multiversion(targets("x86_64+avx2+fma"))]
pub(super) fn accumulate(product: Product, a: &[Row], b: &[Row], sums: &mut [Row]) {
    let groups = usize::from(product.m) / TILE_ROWS;
    for pair in 0..2 * groups {
        let (group, side) = (pair / 2, pair % 2);
        for lane in 0..WARP_SIZE {
            let (row, column, mut sum) = (lane / 4, lane % 4 * 2 + side, element(sums, pair, lane));
            for k in 0..usize::from(product.k) {
                let (x, y) = (
                    element(a, k / 4 * groups + group, 4 * row + k % 4),
                    element(b, k / 4, 4 * column + k % 4),
                );
                let next = match product.rounding {
                    Rounding::Nearest => x.mul_add(y, sum),
                    rounding => directed_fma(x, y, sum, rounding),
                };
                sum = if next.is_nan() { propagate(next, [y, sum, x]) } else { next };
            }
            (sums[2 * pair].0[lane], sums[2 * pair + 1].0[lane]) =
                (sum.to_bits() as u32, (sum.to_bits() >> 32) as u32);
        }
    }
}
