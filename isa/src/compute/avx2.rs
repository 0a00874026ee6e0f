//! Lane loops written by hand for AVX2 and F16C, for common instructions that the compiler vectorises badly.
//!
//! Each gives the same bits as its instruction's declared meaning, which a test checks. Rows go to and from vectors
//! by value, so nothing here is unsafe.

use std::arch::x86_64::*;

use bytemuck::{cast, cast_ref};

use super::inputs::{Source, Sources};
use super::numeric::{Half2, SIGN, canonical};
use super::outputs::Destinations;
use super::routine::{LaneLoop, Routine};
use super::{Comparison, Compute, Mode, Opcode, Rounding, Type, float, warp};
use crate::{Frame, LaneMask, Row, WARP_SIZE};

/// A row as four vectors of eight lanes.
type Octets = [__m256i; 4];
/// Both halves of each lane's word in single precision, in the order of their bits.
type Halves = [f32; 2 * WARP_SIZE];

const PLAIN_HALVES: Mode = Mode::PLAIN.ty(Type::F16x2);

/// Makes a lane loop of an expression in the routine and the frame.
macro_rules! lane_loop {
    (|$routine:ident, $frame:ident| $body:expr) => {{
        #[target_feature(enable = "avx2,fma,f16c")]
        fn lane_loop($routine: &Routine, $frame: &mut Frame<'_>) {
            $body
        }
        lane_loop as LaneLoop
    }};
}

/// Makes an array of an expression in the index. The standard library's loop would not be compiled for AVX2.
macro_rules! each {
    (|$index:ident| $item:expr; $count:expr) => {{
        let mut items: [_; $count] = bytemuck::Zeroable::zeroed();
        for ($index, item) in items.iter_mut().enumerate() {
            *item = $item;
        }
        items
    }};
}

pub(super) fn lane_loop(Compute { opcode, mode }: Compute) -> Option<LaneLoop> {
    use Opcode::*;
    let (is_plain, is_f16) = (mode == mode.plain(), mode == PLAIN_HALVES);
    Some(match opcode {
        Move64 => lane_loop!(|r, f| move_pair(r, f)),
        SetPredicate => lane_loop!(|r, f| compare_integers(r, f)),
        MadWide if mode.ty == Type::S32 => {
            lane_loop!(|r, f| multiply_wide(r, f, |a, b| _mm256_mul_epi32(a, b)))
        }
        MadWide => lane_loop!(|r, f| multiply_wide(r, f, |a, b| _mm256_mul_epu32(a, b))),
        ShuffleUp => lane_loop!(|r, f| shuffle(r, f, warp::up)),
        ShuffleDown => lane_loop!(|r, f| shuffle(r, f, warp::down)),
        ShuffleButterfly => lane_loop!(|r, f| shuffle(r, f, warp::butterfly)),
        ShuffleIndex => lane_loop!(|r, f| shuffle(r, f, warp::indexed)),
        FmaF32 if mode == mode.plain().rounding(Rounding::Down) => lane_loop!(|r, f| fma_down(r, f)),
        AddF64 if is_plain => lane_loop!(|r, f| doubles(r, f, AddF64, |[a, b]| _mm256_add_pd(a, b))),
        MulF64 if is_plain => lane_loop!(|r, f| doubles(r, f, MulF64, |[a, b]| _mm256_mul_pd(a, b))),
        FmaF64 if is_plain => lane_loop!(|r, f| doubles(r, f, FmaF64, |[a, b, c]| _mm256_fmadd_pd(a, b, c))),
        AddHalf if is_f16 => lane_loop!(|r, f| halves(r, f, |[a, b]| a + b)),
        MulHalf if is_f16 => lane_loop!(|r, f| halves(r, f, |[a, b]| a * b)),
        FmaHalf if is_f16 => lane_loop!(|r, f| halves(r, f, |[a, b, c]| Half2::fused(a, b, c, PLAIN_HALVES))),
        WidenHalf if is_plain => lane_loop!(|r, f| widen_low_half(r, f)),
        Pack if is_f16 => lane_loop!(|r, f| pack_halves(r, f)),
        _ => return None,
    })
}

/// The first `N` sources, as `T`.
#[inline(always)]
fn sources<'a, T: super::inputs::Input<'a>, const N: usize>(
    routine: &'a Routine,
    frame: &'a Frame<'_>,
) -> [Source<'a>; N] {
    let mut sources = Sources::new(routine, frame);
    let mut all = [sources.fetch::<T>(Mode::PLAIN); N];
    for source in &mut all[1..] {
        *source = sources.fetch::<T>(Mode::PLAIN);
    }
    all
}

#[inline(always)]
fn octets(row: &Row) -> &Octets {
    cast_ref(row)
}

#[inline(always)]
fn signs(octets: Octets) -> u32 {
    LaneMask::negative(cast(octets)).0
}

#[inline(always)]
fn move_pair(routine: &Routine, frame: &mut Frame<'_>) {
    let pair = Sources::new(routine, frame).fetch::<u64>(Mode::PLAIN);
    let rows = [*pair.low, *pair.high];
    Destinations::new(routine, frame).rows(&rows);
}

/// Finds which lanes are less and which equal, and makes the comparison of those two sets.
#[inline]
#[target_feature(enable = "avx2")]
fn compare_integers(routine: &Routine, frame: &mut Frame<'_>) {
    let (mode, mut sources) = (routine.mode, Sources::new(routine, frame));
    let (a, b) = (octets(sources.fetch::<u32>(mode).low), octets(sources.fetch::<u32>(mode).low));
    let other = sources.fetch::<LaneMask>(mode).lanes.0;
    let bias = _mm256_set1_epi32(if mode.ty == Type::S32 { 0 } else { i32::MIN });
    let less =
        signs(each!(|k| _mm256_cmpgt_epi32(_mm256_xor_si256(b[k], bias), _mm256_xor_si256(a[k], bias)); 4));
    let equal = signs(each!(|k| _mm256_cmpeq_epi32(a[k], b[k]); 4));
    let asks = |outcome: Comparison| u32::from(mode.comparison as u8 & outcome as u8 != 0).wrapping_neg();
    let holds =
        less & asks(Comparison::Lt) | equal & asks(Comparison::Eq) | !(less | equal) & asks(Comparison::Gt);
    let mut destinations = Destinations::new(routine, frame);
    destinations.predicate(|| mode.combine.apply(holds, other));
    destinations.predicate(|| mode.combine.apply(!holds, other));
}

/// The even and the odd lanes of a pair of registers, as 64-bit numbers. No word moves far, which is cheap.
#[inline]
#[target_feature(enable = "avx2")]
fn join(low: __m256i, high: __m256i) -> [__m256i; 2] {
    [
        _mm256_blend_epi32::<0xaa>(low, _mm256_slli_epi64::<32>(high)),
        _mm256_blend_epi32::<0xaa>(_mm256_srli_epi64::<32>(low), high),
    ]
}

/// Writes each octet's even and odd lanes to a pair of registers.
#[inline]
#[target_feature(enable = "avx2")]
fn write_pairs(routine: &Routine, frame: &mut Frame<'_>, pairs: [[__m256i; 2]; 4]) {
    // Joining is its own inverse.
    let words = each!(|k| join(pairs[k][0], pairs[k][1]); 4);
    Destinations::new(routine, frame)
        .rows(&[cast(each!(|k| words[k][0]; 4)), cast(each!(|k| words[k][1]; 4))]);
}

#[inline]
#[target_feature(enable = "avx2,fma,f16c")]
fn multiply_wide(routine: &Routine, frame: &mut Frame<'_>, multiply: impl Fn(__m256i, __m256i) -> __m256i) {
    let mut sources = Sources::new(routine, frame);
    let (a, b) =
        (octets(sources.fetch::<u32>(Mode::PLAIN).low), octets(sources.fetch::<u32>(Mode::PLAIN).low));
    let c = sources.fetch::<u64>(Mode::PLAIN);
    if c.has_modifier() {
        return declared(Opcode::MadWide, routine, frame);
    }
    let sums = each!(|k| {
        let [even, odd] = join(octets(c.low)[k], octets(c.high)[k]);
        let of_odd = multiply(_mm256_srli_epi64::<32>(a[k]), _mm256_srli_epi64::<32>(b[k]));
        [_mm256_add_epi64(even, multiply(a[k], b[k])), _mm256_add_epi64(odd, of_odd)]
    }; 4);
    write_pairs(routine, frame, sums);
}

/// Bets that no result is NaN, whose payload takes work.
#[inline]
#[target_feature(enable = "avx2,fma,f16c")]
fn doubles<const N: usize>(
    routine: &Routine,
    frame: &mut Frame<'_>,
    opcode: Opcode,
    operation: impl Fn([__m256d; N]) -> __m256d,
) {
    let sources = sources::<f64, N>(routine, frame);
    let highs = each!(|n| Row::from_fn(|lane| sources[n].signed(sources[n].high.0[lane], SIGN)); N);
    let mut nans = _mm256_setzero_pd();
    let results = each!(|k| {
        let operands = each!(|n| join(octets(sources[n].low)[k], octets(&highs[n])[k]); N);
        let [even, odd] = each!(|parity| operation(each!(|n| cast(operands[n][parity]); N)); 2);
        nans = _mm256_or_pd(nans, _mm256_cmp_pd::<_CMP_UNORD_Q>(even, odd));
        [cast(even), cast(odd)]
    }; 4);
    match _mm256_movemask_pd(nans) {
        0 => write_pairs(routine, frame, results),
        _ => declared(opcode, routine, frame),
    }
}

/// Runs the declared loop instead, for what a bet does not cover.
#[cold]
#[target_feature(enable = "avx2,fma,f16c")]
fn declared(opcode: Opcode, routine: &Routine, frame: &mut Frame<'_>) {
    routine.with_loop(opcode.declaration().lane_loop(routine.mode, super::Simd::detect(), false)).run(frame);
}

/// Libraries round down to floor a product, by adding a large number. The result is then so near the addend that
/// their difference is exact, and one more multiply-add gives the sign of the rounding error.
#[inline]
#[target_feature(enable = "avx2,fma")]
fn fma_down(routine: &Routine, frame: &mut Frame<'_>) {
    /// From here up, a product has no digit that the error could lose.
    const LEAST_PRODUCT: f32 = 1e-28;
    let sources = sources::<f32, 3>(routine, frame);
    let [a, b, c] = each!(|n| each!(|lane| f32::from_bits(sources[n].signed(sources[n].low.0[lane], SIGN)); WARP_SIZE); 3);
    let mut is_exact = true;
    let mut result = Row::from_fn(|lane| {
        let (a, b, c) = (a[lane], b[lane], c[lane]);
        let nearest = a.mul_add(b, c);
        let has_digits = ((a * b).abs() >= LEAST_PRODUCT) | (a == 0.0) | (b == 0.0);
        is_exact &= ((nearest.to_bits() ^ c.to_bits()) >> 23 == 0)
            & (nearest > 0.0)
            & (nearest < f32::INFINITY)
            & has_digits;
        nearest.to_bits().wrapping_sub((a.mul_add(b, c - nearest) < 0.0).into())
    });
    if !is_exact {
        let down = Mode::PLAIN.rounding(Rounding::Down);
        result = Row::from_fn(|lane| canonical(float::fused(a[lane], b[lane], c[lane], down)));
    }
    Destinations::new(routine, frame).rows(&[result]);
}

#[inline]
#[target_feature(enable = "avx2")]
fn shuffle(routine: &Routine, frame: &mut Frame<'_>, route: impl Fn(u32, u32, u32) -> warp::Route) {
    let [values, b, c] = sources::<u32, 3>(routine, frame);
    let mut in_range = Row::default();
    let from: Octets = cast(Row::from_fn(|lane| {
        let (source, is_in_range) = route(lane as u32, b.low.0[lane], c.low.0[lane]);
        in_range.0[lane] = u32::from(is_in_range).wrapping_neg();
        source
    }));
    let shuffled = each!(|k| {
        let of = each!(|octet| _mm256_permutevar8x32_ps(cast(octets(values.low)[octet]), from[k]); 4);
        let (is_odd, is_upper) = (cast(_mm256_slli_epi32::<28>(from[k])), cast(_mm256_slli_epi32::<27>(from[k])));
        _mm256_blendv_ps(_mm256_blendv_ps(of[0], of[1], is_odd), _mm256_blendv_ps(of[2], of[3], is_odd), is_upper)
    }; 4);
    let mut destinations = Destinations::new(routine, frame);
    destinations.rows(&[cast(shuffled)]);
    destinations.predicate(|| signs(cast(in_range)));
}

#[inline]
#[target_feature(enable = "avx2,f16c")]
fn widen(source: &Source<'_>) -> Halves {
    let bits: [__m128i; 8] = match source.has_modifier() {
        true => cast(Row::from_fn(|lane| source.signed(source.swizzled(lane), 0x8000_8000))),
        false => cast(*source.low),
    };
    cast(each!(|k| _mm256_cvtph_ps(bits[k]); 8))
}

#[inline]
#[target_feature(enable = "avx2,f16c")]
fn narrow(numbers: Halves) -> Row {
    let numbers: [__m256; 8] = cast(numbers);
    let bits: [i16; 2 * WARP_SIZE] =
        cast(each!(|k| _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(numbers[k]); 8));
    cast(each!(|k| if bits[k] & i16::MAX > 0x7c00 { i16::MAX } else { bits[k] }; 2 * WARP_SIZE))
}

#[inline]
#[target_feature(enable = "avx2,fma,f16c")]
fn halves<const N: usize>(routine: &Routine, frame: &mut Frame<'_>, operation: impl Fn([f32; N]) -> f32) {
    let sources = sources::<u32, N>(routine, frame);
    let operands = each!(|n| widen(&sources[n]); N);
    let result = narrow(each!(|k| operation(each!(|n| operands[n][k]; N)); 2 * WARP_SIZE));
    Destinations::new(routine, frame).rows(&[result]);
}

#[inline]
#[target_feature(enable = "avx2,f16c")]
fn widen_low_half(routine: &Routine, frame: &mut Frame<'_>) {
    let halves = widen(&sources::<u32, 1>(routine, frame)[0]);
    Destinations::new(routine, frame).rows(&[Row::from_fn(|lane| canonical(halves[2 * lane]))]);
}

#[inline]
#[target_feature(enable = "avx2,f16c")]
fn pack_halves(routine: &Routine, frame: &mut Frame<'_>) {
    let [high, low] = sources::<f32, 2>(routine, frame);
    let number = |source: &Source<'_>, lane: usize| f32::from_bits(source.signed(source.low.0[lane], SIGN));
    let result = narrow(cast(each!(|lane| [number(&low, lane), number(&high, lane)]; WARP_SIZE)));
    Destinations::new(routine, frame).rows(&[result]);
}
