//! Floating-point arithmetic as the GPU does it, from what every host does alike.
//!
//! The host only ever rounds to nearest. Other directions and narrower formats come from *rounding to odd*
//! (Boldo and Melquiond, 2008): an inexact result is kept in a wider format with its last bit set, and then
//! rounds correctly in any direction. Nothing here branches on a lane's data, so it all vectorises.

use super::{Flags, Mode, Rounding, Type};

/// The sign of an `f32`.
pub(super) const SIGN: u32 = 1 << 31;
/// The one NaN that single-precision arithmetic returns.
pub(super) const CANONICAL_NAN: u32 = !SIGN;
/// What double-precision arithmetic returns for an invalid operation.
const INVALID_F64: u64 = 0xfff8 << 48;
/// The bit that makes an `f64` NaN quiet.
pub(super) const QUIET_F64: u64 = 1 << 51;

#[inline(always)]
pub(crate) fn canonical(x: f32) -> u32 {
    if x.is_nan() { CANONICAL_NAN } else { x.to_bits() }
}

/// Zero of the same sign if `x` is smaller than the number whose bits are `limit`.
#[inline(always)]
fn flush_below(limit: u32, x: f32) -> f32 {
    let is_tiny = ((x.to_bits() & !SIGN) as i32) < limit as i32;
    f32::from_bits(x.to_bits() & if is_tiny { SIGN } else { u32::MAX })
}

#[inline(always)]
pub(crate) fn flush_if(wanted: bool, x: f32) -> f32 {
    flush_below(u32::from(wanted) * f32::MIN_POSITIVE.to_bits(), x)
}

/// `.ftz` flushes a result that is subnormal when rounded with no limit on the exponent, even if it then
/// rounds up to the least normal number. Twice the result shows that, as it still has all its digits.
#[inline(always)]
pub(super) fn flush_if_tiny(mode: Mode, result: f32, doubled: f32) -> f32 {
    let is_tiny = mode.has(Flags::FTZ) & (doubled.abs() < 2.0 * f32::MIN_POSITIVE);
    f32::from_bits(result.to_bits() & if is_tiny { SIGN } else { u32::MAX })
}

#[inline(always)]
pub(super) fn saturate_if(wanted: bool, x: f32) -> f32 {
    let positive = if x > 0.0 { x } else { 0.0 };
    let clamped = if positive < 1.0 { positive } else { 1.0 };
    if wanted { clamped } else { x }
}

/// Double-precision arithmetic passes on the first NaN among `sources`, made quiet.
#[inline(always)]
pub(crate) fn propagate<const N: usize>(result: f64, sources: [f64; N]) -> f64 {
    let mut nan = INVALID_F64;
    let mut position = N;
    while position > 0 {
        position -= 1;
        nan = if sources[position].is_nan() { sources[position].to_bits() | QUIET_F64 } else { nan };
    }
    f64::from_bits(if result.is_nan() { nan } else { result.to_bits() })
}

impl Rounding {
    /// Whether it takes an inexact number of this sign away from zero, and whether towards zero.
    #[inline(always)]
    fn pulls(self, negative: bool) -> (bool, bool) {
        let outwards = (negative & matches!(self, Self::Down)) | (!negative & matches!(self, Self::Up));
        (outwards, !outwards & !matches!(self, Self::Nearest))
    }
}

/// A result rounded to nearest, and on which side of it the exact one lies.
#[derive(Clone, Copy)]
pub(super) struct Inexact<T> {
    nearest: T,
    /// Whether the exact result is smaller in magnitude.
    too_large: bool,
    /// Whether it is larger.
    too_small: bool,
}

macro_rules! inexact {
    ($($float:ty: $bits:ty),+) => {$(
        impl Inexact<$float> {
            /// The exact result is `nearest + error`.
            #[inline(always)]
            pub(super) fn new(nearest: $float, error: $float) -> Self {
                let sign = nearest.to_bits() & !(<$bits>::MAX >> 1);
                let outwards = <$float>::from_bits(error.to_bits() ^ sign);
                Self { nearest, too_large: outwards < 0.0, too_small: outwards > 0.0 }
            }

            /// `a + b`, by Knuth's two-sum.
            #[inline(always)]
            pub(super) fn sum(a: $float, b: $float) -> Self {
                let sum = a + b;
                let part = sum - a;
                Self::new(sum, (a - (sum - part)) + (b - part))
            }

            #[inline(always)]
            pub(super) fn to_odd(self) -> $float {
                let truncated = self.nearest.to_bits().wrapping_sub(self.too_large as $bits);
                <$float>::from_bits(truncated | (self.too_large | self.too_small) as $bits)
            }

            #[inline(always)]
            pub(super) fn round(self, rounding: Rounding) -> $float {
                let (outwards, inwards) = rounding.pulls(self.nearest.is_sign_negative());
                let grown = self.nearest.to_bits().wrapping_add((self.too_small & outwards) as $bits);
                <$float>::from_bits(grown.wrapping_sub((self.too_large & inwards) as $bits))
            }
        }
    )+};
}
inexact!(f32: u32, f64: u64);

/// `x` in single precision.
#[inline(always)]
pub(super) fn single(x: f64) -> Inexact<f32> {
    let nearest = x as f32;
    let magnitude = f64::from(nearest).abs();
    Inexact { nearest, too_large: magnitude > x.abs(), too_small: magnitude < x.abs() }
}

/// `a + b` in single precision, rounded once.
#[inline(always)]
pub(super) fn rounded_sum(a: f64, b: f64, rounding: Rounding) -> f32 {
    // Only when rounding down is `x - x` a negative zero: mirroring the sum gives that.
    let mirror = if matches!(rounding, Rounding::Down) { -1.0 } else { 1.0 };
    single(mirror * Inexact::<f64>::sum(mirror * a, mirror * b).to_odd()).round(rounding)
}

/// The whole number that `x` rounds to.
#[inline(always)]
pub(super) fn integral(x: f64, rounding: Rounding) -> f64 {
    // A `match` on the rounding would keep the loop from vectorising.
    let nearest = x.round_ties_even();
    let up = if matches!(rounding, Rounding::Up) { 1.0 } else { 0.0 };
    let down = if matches!(rounding, Rounding::Down) { -1.0 } else { 0.0 };
    let step = if nearest < x { up } else { 0.0 } + if nearest > x { down } else { 0.0 };
    if matches!(rounding, Rounding::Zero) { x.trunc() } else { (nearest + step).copysign(x) }
}

/// A format narrower than `f32`, whose every number is an `f32` too.
#[derive(Clone, Copy)]
pub(crate) struct Narrow {
    exponent_bits: u32,
    fraction_bits: u32,
    /// The bits of the largest finite number. Those that follow are infinity, or NaN if it has none.
    largest: u32,
}

impl Narrow {
    const F16: Self = Self { exponent_bits: 5, fraction_bits: 10, largest: 0x7bff };
    const BF16: Self = Self { exponent_bits: 8, fraction_bits: 7, largest: 0x7f7f };
    const TF32: Self = Self { exponent_bits: 8, fraction_bits: 10, largest: 0x3_fbff };
    const E4M3: Self = Self { exponent_bits: 4, fraction_bits: 3, largest: 0x7e };
    const E5M2: Self = Self { exponent_bits: 5, fraction_bits: 2, largest: 0x7b };

    #[inline(always)]
    pub(crate) const fn of(ty: Type) -> Self {
        match ty {
            Type::Bf16 | Type::Bf16x2 => Self::BF16,
            Type::Tf32 => Self::TF32,
            Type::E4m3x2 => Self::E4M3,
            Type::E5m2x2 => Self::E5M2,
            _ => Self::F16,
        }
    }

    #[inline(always)]
    const fn sign(self) -> u32 {
        1 << (self.exponent_bits + self.fraction_bits)
    }

    /// An `f32`'s biased exponent less this format's.
    #[inline(always)]
    const fn rebias(self) -> u32 {
        128 - (1 << (self.exponent_bits - 1))
    }

    /// The number in the low bits of `bits`. A NaN keeps its payload.
    #[inline(always)]
    pub(crate) fn widen(self, bits: u32) -> f32 {
        let magnitude = bits & (self.sign() - 1);
        let aligned = magnitude << (23 - self.fraction_bits);
        let wide = if self.rebias() == 0 {
            aligned
        } else if magnitude > self.largest {
            aligned | f32::INFINITY.to_bits()
        } else if magnitude >> self.fraction_bits == 0 {
            let unit = f32::from_bits((self.rebias() + 1 - self.fraction_bits) << 23);
            (magnitude as i32 as f32 * unit).to_bits()
        } else {
            aligned + (self.rebias() << 23)
        };
        f32::from_bits(wide | (bits & self.sign()) << (31 - self.exponent_bits - self.fraction_bits))
    }

    /// The bits of `x` in this format, under the mode's rounding, `.relu` and `.satfinite`.
    #[inline(always)]
    pub(crate) fn round(self, x: f32, mode: Mode) -> u32 {
        let (negative, magnitude) = (x.is_sign_negative(), x.to_bits() & !SIGN);
        // At this exponent and below, the format's last place has the same value.
        let least_normal = self.rebias() + 1;
        let exponent = (magnitude >> 23).max(1);
        let floor = exponent.min(least_normal);
        let scaled = magnitude - ((floor - 1) << 23);
        let dropped = (23 - self.fraction_bits + least_normal - floor).min(25);

        let (outwards, inwards) = mode.rounding.pulls(negative);
        let fraction = (1 << dropped) - 1;
        let to_nearest = (fraction >> 1) + (scaled >> dropped & 1);
        let push = if outwards { fraction } else { to_nearest };
        let rounded = (scaled + if inwards { 0 } else { push }) >> dropped;

        let stays_finite = mode.has(Flags::SATFINITE) | (inwards & x.is_finite());
        let limited = rounded.min(self.largest + u32::from(!stays_finite));
        let signed = if mode.has(Flags::RELU) { 0 } else { limited | self.sign() };
        let number = if negative { signed } else { limited };
        if x.is_nan() { self.sign() - 1 } else { number }
    }

    #[inline(always)]
    fn flush_if(self, wanted: bool, bits: u32) -> u32 {
        let is_tiny = bits & (self.sign() - 1) < u32::from(wanted) << self.fraction_bits;
        if is_tiny { bits & self.sign() } else { bits }
    }
}

/// Two 16-bit floating-point numbers of the mode's type. An inexact result is held rounded to odd.
#[derive(Clone, Copy)]
pub(crate) struct Half2 {
    pub low: f32,
    pub high: f32,
}

impl Half2 {
    #[inline(always)]
    pub(crate) fn unpack(bits: u32, mode: Mode) -> Self {
        let (format, flush) = (Narrow::of(mode.ty), mode.has(Flags::FTZ));
        let low = format.widen(format.flush_if(flush, bits & 0xffff));
        Self { low, high: format.widen(format.flush_if(flush, bits >> 16)) }
    }

    #[inline(always)]
    pub(crate) fn pack(self, mode: Mode) -> u32 {
        Self::narrow(self.low, mode) | Self::narrow(self.high, mode) << 16
    }

    #[inline(always)]
    fn narrow(x: f32, mode: Mode) -> u32 {
        let format = Narrow::of(mode.ty);
        // The least number that rounds to a normal one when the exponent has no limit.
        let limit = ((format.rebias() + 1) << 23) - (1 << (22 - format.fraction_bits));
        let limit = u32::from(mode.has(Flags::FTZ)) * limit;
        format.round(saturate_if(mode.has(Flags::SAT), flush_below(limit, x)), mode)
    }

    #[inline(always)]
    pub(crate) const fn splat(x: f32) -> Self {
        Self { low: x, high: x }
    }

    /// `self * b + c`.
    #[inline(always)]
    pub(crate) fn mul_add(self, b: Self, c: Self, mode: Mode) -> Self {
        let low = Self::fused(self.low, b.low, c.low, mode);
        Self { low, high: Self::fused(self.high, b.high, c.high, mode) }
    }

    #[inline(always)]
    pub(super) fn fused(a: f32, b: f32, c: f32, mode: Mode) -> f32 {
        // A product of two f16 is an f32, but one of two bf16 can leave its range.
        if matches!(mode.ty, Type::F16x2) {
            Inexact::<f32>::sum(a * b, c).to_odd()
        } else {
            single(Inexact::<f64>::sum(f64::from(a) * f64::from(b), c.into()).to_odd()).to_odd()
        }
    }
}
