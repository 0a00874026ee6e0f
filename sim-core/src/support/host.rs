//! What is particular to the processor that runs the simulator. None of it changes a result.

/// Starts bringing a value into the host's cache.
#[inline(always)]
pub(crate) fn prefetch<T>(value: *const T) {
    #[cfg(target_arch = "x86_64")]
    for offset in (0..size_of::<T>()).step_by(64) {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        #[expect(unsafe_code, reason = "the intrinsic is only callable as unsafe")]
        // SAFETY: a prefetch reads nothing and cannot fault, and every x86-64 has it.
        unsafe {
            _mm_prefetch::<_MM_HINT_T0>(value.cast::<i8>().wrapping_add(offset));
        }
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = value;
}

/// The top bit of each byte.
#[inline(always)]
pub(crate) fn top_bits(bytes: [u8; 16]) -> u16 {
    #[cfg(target_arch = "x86_64")]
    #[expect(unsafe_code, reason = "the compiler takes ten instructions for this one")]
    // SAFETY: every x86-64 has SSE2.
    unsafe {
        std::arch::x86_64::_mm_movemask_epi8(bytemuck::cast(bytes)) as u16
    }
    #[cfg(not(target_arch = "x86_64"))]
    (0..16).fold(0, |bits, byte| bits | u16::from(bytes[byte] >> 7) << byte)
}

/// Subtracts byte from byte, stopping at zero.
#[inline(always)]
pub(crate) fn bytes_less(bytes: u64, other: u64) -> u64 {
    #[cfg(target_arch = "x86_64")]
    #[expect(unsafe_code, reason = "the compiler takes twenty instructions for this one")]
    // SAFETY: every x86-64 has SSE2.
    unsafe {
        use std::arch::x86_64::{_mm_cvtsi64_si128, _mm_cvtsi128_si64, _mm_subs_epu8};
        _mm_cvtsi128_si64(_mm_subs_epu8(_mm_cvtsi64_si128(bytes as i64), _mm_cvtsi64_si128(other as i64)))
            as u64
    }
    #[cfg(not(target_arch = "x86_64"))]
    u64::from_le_bytes(std::array::from_fn(|byte| {
        bytes.to_le_bytes()[byte].saturating_sub(other.to_le_bytes()[byte])
    }))
}

/// Asks for large pages behind bytes of which most will be used. They spare the host page faults and TLB misses.
pub(crate) fn expect_dense_use(bytes: &mut [u8]) {
    const LARGE_PAGE: usize = 2 << 20;
    let padding = bytes.as_ptr().addr().wrapping_neg() % LARGE_PAGE;
    let pages = bytes.get_mut(padding..).unwrap_or_default().as_chunks_mut::<LARGE_PAGE>().0;
    if !pages.is_empty() {
        #[cfg(target_os = "linux")]
        #[expect(unsafe_code, reason = "there is no safe interface for memory that a `Vec` owns")]
        // SAFETY: this advice changes no byte, and the range is ours.
        unsafe {
            libc::madvise(pages.as_mut_ptr().cast(), size_of_val(pages), libc::MADV_HUGEPAGE);
        }
    }
}

/// Compiles functions of lane loops for each width of vector, and picks the host's at run time. What they call
/// must be `#[inline(always)]` to be compiled likewise, which the standard library's `map` and `fold` are not.
macro_rules! vectorised {
    // Mostly scalar code, which wider vectors would not repay compiling again.
    (@large $function:item) => {
        #[multiversion::multiversion(targets("x86_64+avx2+bmi1+bmi2+popcnt"))]
        $function
    };
    ($($function:item)*) => {$(
        #[multiversion::multiversion(targets(
            "x86_64+avx512f+avx512bw+avx512vl+avx512dq+bmi1+bmi2+popcnt",
            "x86_64+avx2+bmi1+bmi2+popcnt",
        ))]
        $function
    )*};
}
pub(crate) use vectorised;
