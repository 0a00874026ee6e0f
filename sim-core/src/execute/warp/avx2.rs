//! Loads of whole words with AVX2. Left to the compiler, they are written to the rows a word at a time, which is slow
//! in itself and stalls the next instruction that reads the rows as vectors.
#![expect(unsafe_code, reason = "a bounds check in every lane doubles the time of a load")]

use std::arch::x86_64::*;

use bytemuck::{Pod, cast};
use isa::{LaneMask, Row};

/// A row as four vectors of eight lanes.
type Octets = [__m256i; 4];

/// Loads `WORDS` words in each lane. Gives false, having done nothing, if a lane is misaligned or outside `memory`,
/// or if the host has no AVX2.
#[inline(always)]
pub(super) fn try_gather<const WORDS: usize>(
    rows: &mut [Row],
    memory: &[u8],
    offsets: &Row,
    lanes: LaneMask,
) -> bool {
    // SAFETY: the host has AVX2.
    is_x86_feature_detected!("avx2") && unsafe { gather::<WORDS>(rows, memory, offsets, lanes) }
}

/// Takes the warp eight lanes at a time, as in a block that is 8 or 16 wide only those follow one pattern.
#[inline]
#[target_feature(enable = "avx2")]
fn gather<const WORDS: usize>(rows: &mut [Row], memory: &[u8], offsets: &Row, lanes: LaneMask) -> bool {
    let (octets, misalignment) = (cast::<_, Octets>(*offsets), 4 * WORDS as u32 - 1);
    let (mut uneven, mut unstepped) = (_mm256_setzero_si256(), _mm256_setzero_si256());
    for (k, octet) in octets.into_iter().enumerate() {
        let steps = _mm256_sub_epi32(octet, _mm256_set1_epi32(offsets.0[8 * k] as i32));
        uneven = _mm256_or_si256(uneven, steps);
        unstepped = _mm256_or_si256(
            unstepped,
            _mm256_xor_si256(steps, _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28)),
        );
    }
    let firsts = [offsets.0[0], offsets.0[8], offsets.0[16], offsets.0[24]];
    let furthest = firsts[0].max(firsts[1]).max(firsts[2].max(firsts[3])) as usize;
    let fit = |bytes: usize| {
        (firsts[0] | firsts[1] | firsts[2] | firsts[3]) & misalignment == 0
            && furthest + bytes <= memory.len()
    };
    let mut words = [[_mm256_setzero_si256(); 4]; WORDS];
    if WORDS == 1 && _mm256_testz_si256(unstepped, unstepped) != 0 && fit(32) {
        for (octet, first) in words[0].iter_mut().zip(firsts) {
            // SAFETY: a vector fits at each octet's first offset.
            *octet = unsafe { read(memory, first) };
        }
    } else if _mm256_testz_si256(uneven, uneven) != 0 && fit(4 * WORDS) {
        for (k, first) in firsts.into_iter().enumerate() {
            // SAFETY: an element fits at each octet's first offset.
            for (row, word) in words.iter_mut().zip(unsafe { read::<[i32; WORDS]>(memory, first) }) {
                row[k] = _mm256_set1_epi32(word);
            }
        }
    } else {
        let Some(offsets) = checked(octets, lanes, memory.len(), misalignment) else { return false };
        // Words that come from memory are cheaper than words taken out of vectors.
        for (k, octet) in std::hint::black_box(&offsets).0.as_chunks().0.iter().enumerate() {
            // SAFETY: an element fits at each checked offset.
            for (row, word) in words.iter_mut().zip(unsafe { scattered::<WORDS>(memory, octet) }) {
                row[k] = word;
            }
        }
    }
    for (row, mut word) in rows[..WORDS].iter_mut().zip(words) {
        if lanes != LaneMask::ALL {
            for (k, old) in cast::<_, Octets>(*row).into_iter().enumerate() {
                word[k] = _mm256_blendv_epi8(old, word[k], spread(lanes, k));
            }
        }
        *row = cast(word);
    }
    true
}

/// All ones in those of an octet's lanes that are in the mask.
#[inline]
#[target_feature(enable = "avx2")]
fn spread(lanes: LaneMask, octet: usize) -> __m256i {
    let bits = _mm256_sllv_epi32(
        _mm256_setr_epi32(1, 2, 4, 8, 16, 32, 64, 128),
        _mm256_set1_epi32(8 * octet as i32),
    );
    _mm256_cmpeq_epi32(_mm256_and_si256(_mm256_set1_epi32(lanes.0 as i32), bits), bits)
}

/// The offsets, with zero in the lanes that do not load, if an aligned element at each lies within `size` bytes.
#[inline]
#[target_feature(enable = "avx2")]
fn checked(mut octets: Octets, lanes: LaneMask, size: usize, misalignment: u32) -> Option<Row> {
    let last = _mm256_set1_epi32(u32::try_from(size).ok()?.checked_sub(misalignment + 1)? as i32);
    let (mut furthest, mut bits) = (last, _mm256_setzero_si256());
    for (k, octet) in octets.iter_mut().enumerate() {
        *octet = _mm256_and_si256(*octet, spread(lanes, k));
        (furthest, bits) = (_mm256_max_epu32(furthest, *octet), _mm256_or_si256(bits, *octet));
    }
    let misaligned = _mm256_and_si256(bits, _mm256_set1_epi32(misalignment as i32));
    let wrong = _mm256_or_si256(_mm256_xor_si256(furthest, last), misaligned);
    (_mm256_testz_si256(wrong, wrong) != 0).then_some(cast(octets))
}

/// The first `WORDS` words at each offset, a vector for each word.
///
/// # Safety
/// So many words must lie in `memory` at each offset.
#[inline]
#[target_feature(enable = "avx2")]
unsafe fn scattered<const WORDS: usize>(memory: &[u8], at: &[u32; 8]) -> [__m256i; 4] {
    macro_rules! element {
        ($lane:expr) => {
            // SAFETY: each arm below reads `WORDS` words.
            unsafe { read(memory, at[$lane]) }
        };
    }
    match WORDS {
        1 => {
            [_mm256_setr_epi32(
                element!(0),
                element!(1),
                element!(2),
                element!(3),
                element!(4),
                element!(5),
                element!(6),
                element!(7),
            ); 4]
        }
        2 => {
            let a = cast(_mm256_setr_epi64x(element!(0), element!(1), element!(4), element!(5)));
            let b = cast(_mm256_setr_epi64x(element!(2), element!(3), element!(6), element!(7)));
            let (low, high) = (_mm256_shuffle_ps::<0x88>(a, b), _mm256_shuffle_ps::<0xdd>(a, b));
            cast([low, high, low, high])
        }
        _ => {
            let (a, b) =
                (_mm256_setr_m128i(element!(0), element!(4)), _mm256_setr_m128i(element!(1), element!(5)));
            let (c, d) =
                (_mm256_setr_m128i(element!(2), element!(6)), _mm256_setr_m128i(element!(3), element!(7)));
            let (ab, cd) = (_mm256_unpacklo_epi32(a, b), _mm256_unpacklo_epi32(c, d));
            let (ab2, cd2) = (_mm256_unpackhi_epi32(a, b), _mm256_unpackhi_epi32(c, d));
            [
                _mm256_unpacklo_epi64(ab, cd),
                _mm256_unpackhi_epi64(ab, cd),
                _mm256_unpacklo_epi64(ab2, cd2),
                _mm256_unpackhi_epi64(ab2, cd2),
            ]
        }
    }
}

/// # Safety
/// A whole `T` must lie in `memory` at `offset`.
#[inline(always)]
unsafe fn read<T: Pod>(memory: &[u8], offset: u32) -> T {
    // SAFETY: the caller vouches for the bounds, and any bytes are a `T`.
    unsafe { memory.as_ptr().add(offset as usize).cast::<T>().read_unaligned() }
}
