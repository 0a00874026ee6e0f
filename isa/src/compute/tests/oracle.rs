//! Rounding against rustc_apfloat, and approximations against libm in double precision.

use rustc_apfloat::ieee::{BFloat, Double, Float8E4M3FN, Float8E5M2, Half, Single};
use rustc_apfloat::{Float, FloatConvert, Round};
use strum::VariantArray;

use super::Awkward;
use crate::Modifier;
use crate::compute::float::direction;
use crate::compute::{Compute, Rounding};

const TRIALS: usize = 6000;

fn ours(compute: Compute, sources: &[u64]) -> u64 {
    let sources: Vec<_> = sources.iter().map(|&bits| (bits, Modifier::empty())).collect();
    compute.evaluate(&sources[..compute.shape().sources.len()]).unwrap()[0]
}

fn draw<F: Float>(random: &mut Awkward) -> F {
    F::from_bits(random.float((F::BITS - F::PRECISION) as u64, F::PRECISION as u64 - 1).into())
}

/// Tries each rounding that the instruction has. NaNs' payloads are for the recordings of a GPU to check.
fn check<From: Float, To: Float>(mnemonic: &str, oracle: impl Fn([From; 3], Round) -> To) {
    let (plain, mut random): (Compute, _) = (mnemonic.parse().unwrap(), Awkward::new());
    for compute in
        Rounding::VARIANTS.iter().map(|&rounding| plain.rounding(rounding)).filter(Compute::is_valid)
    {
        for _ in 0..TRIALS {
            let sources: [From; 3] = std::array::from_fn(|_| draw(&mut random));
            let bits = sources.map(|source| source.to_bits() as u64);
            let actual = To::from_bits(u128::from(ours(compute, &bits)) & ((1 << To::BITS) - 1));
            let expected = oracle(sources, direction(compute.mode.rounding));
            assert!(
                actual.bitwise_eq(expected) || actual.is_nan() && expected.is_nan(),
                "{compute} of {bits:x?}"
            );
        }
    }
}

fn check_arithmetic<F: Float>(ty: &str) {
    check(&format!("add.{ty}"), |[a, b, _]: [F; 3], round| a.add_r(b, round).value);
    check(&format!("mul.{ty}"), |[a, b, _]: [F; 3], round| a.mul_r(b, round).value);
    check(&format!("fma.{ty}"), |[a, b, c]: [F; 3], round| a.mul_add_r(b, c, round).value);
}

#[test]
fn arithmetic_rounds_once_in_every_direction() {
    check_arithmetic::<Single>("f32");
    check_arithmetic::<Double>("f64");
    check_arithmetic::<Half>("f16x2");
    check_arithmetic::<BFloat>("bf16x2");
    check("div.finish.f32", |[a, b, _]: [Single; 3], round| a.div_r(b, round).value);
}

fn check_conversion<From: Float + FloatConvert<To>, To: Float>(mnemonic: &str) {
    check(mnemonic, |[a, ..]: [From; 3], round| -> To { a.convert_r(round, &mut false).value });
}

#[test]
fn conversions_between_floats_round_once() {
    check_conversion::<Double, Single>("cvt.f32.f64");
    check_conversion::<Double, Half>("cvt.f16.f64");
    check_conversion::<Double, BFloat>("cvt.bf16.f64");
    check_conversion::<Single, Half>("cvt.f16.f32");
    check_conversion::<Half, BFloat>("cvt.bf16.f16");
    check_conversion::<Half, Double>("cvt.f64.f16");
    check("round.f32", |[a, ..]: [Single; 3], round| a.round_to_integral(round).value);
}

fn check_fp8<To: Float>(mnemonic: &str)
where
    Single: FloatConvert<To>,
{
    check(mnemonic, |[_, low, _]: [Single; 3], round| {
        let rounded: To = low.convert_r(round, &mut false).value;
        let largest = if low.is_negative() { -To::largest() } else { To::largest() };
        if rounded.is_finite() || low.is_nan() { rounded } else { largest }
    });
}

#[test]
fn eight_bit_floats_saturate() {
    check_fp8::<Float8E4M3FN>("pack.e4m3x2.f32");
    check_fp8::<Float8E5M2>("pack.e5m2x2.f32");
}

#[test]
fn conversions_with_integers_round_once() {
    let mut random = Awkward::new();
    for &rounding in Rounding::VARIANTS {
        let round = direction(rounding);
        let [from_s64, from_u64, from_s32, to_s32, to_u64] =
            ["f32.s64", "f64.u64", "f16.s32", "s32.f32", "u64.f64"]
                .map(|types| format!("cvt.{rounding}.{types}").parse().unwrap());
        for _ in 0..TRIALS {
            let n = random.integer();
            assert_eq!(
                Single::from_i128_r((n as i64).into(), round).value.to_bits(),
                ours(from_s64, &[n]).into()
            );
            assert_eq!(Double::from_u128_r(n.into(), round).value.to_bits(), ours(from_u64, &[n]).into());
            assert_eq!(
                Half::from_i128_r((n as i32).into(), round).value.to_bits(),
                ours(from_s32, &[n]).into()
            );
            let (single, double): (Single, Double) = (draw(&mut random), draw(&mut random));
            assert_eq!(
                single.to_i128_r(32, round, &mut false).value as u32,
                ours(to_s32, &[single.to_bits() as u64]) as u32
            );
            let expected =
                if double.is_nan() { 1 << 63 } else { double.to_u128_r(64, round, &mut false).value };
            assert_eq!(expected, ours(to_u64, &[double.to_bits() as u64]).into());
        }
    }
}

#[test]
fn approximations_keep_the_manuals_bounds() {
    use std::f64::consts::TAU;
    /// A mnemonic, its function, the range to try, and the powers of two that bound the relative and the
    /// absolute error. Either will do.
    type Bound = (&'static str, fn(f64) -> f64, [f64; 2], i32, i32);
    let bounds: [Bound; 7] = [
        ("rcp.approx.f32", f64::recip, [-9.0, 9.0], -23, -200),
        ("rsqrt.approx.f32", |x| x.sqrt().recip(), [0.0, 9.0], -23, -200),
        ("ex2.approx.f32", libm::exp2, [-126.0, 127.9], -22, -200),
        ("lg2.approx.f32", libm::log2, [0.0, 40.0], -22, -23),
        ("sin.turns.f32", |x| libm::sin(TAU * x), [-3.0, 3.0], -200, -21),
        ("cos.turns.f32", |x| libm::cos(TAU * x), [-3.0, 3.0], -200, -21),
        ("tanh.approx.f32", libm::tanh, [-9.0, 9.0], -11, -200),
    ];
    for (mnemonic, function, [least, greatest], relative, absolute) in bounds {
        let compute = mnemonic.parse().unwrap();
        for step in 0..TRIALS {
            let x = (least + (greatest - least) * (step as f64 + 0.37) / TRIALS as f64) as f32;
            let (actual, exact) =
                (f32::from_bits(ours(compute, &[x.to_bits().into()]) as u32), function(x.into()));
            let bound = (exact.abs() * 2_f64.powi(relative)).max(2_f64.powi(absolute));
            assert!((f64::from(actual) - exact).abs() <= bound, "{mnemonic} of {x} is {actual}, not {exact}");
        }
    }
}
