// The device side of CUDA that a course's kernels use, for clang without NVIDIA's toolkit.
#pragma once

#define __host__ __attribute__((host))
#define __device__ __attribute__((device))
#define __global__ __attribute__((global))
#define __shared__ __attribute__((shared))
#define __constant__ __attribute__((constant))
#define __managed__ __device__
#define __forceinline__ inline __attribute__((always_inline))
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __launch_bounds__(...) __attribute__((launch_bounds(__VA_ARGS__)))
#if __clang_major__ < 15
#define __noinline__ __attribute__((noinline))
#endif
#ifndef __CUDACC__
#define __CUDACC__
#endif

#include <__clang_cuda_builtin_vars.h>
#include <float.h>
#include <limits.h>
#include <stddef.h>
#include <stdint.h>

// With no debug information of their own, these count towards the line that calls them.
#define WARPSIM_FUNCTION static inline __attribute__((device, always_inline, nodebug))

typedef unsigned uint;
typedef long long warpsim_s64;
typedef unsigned long long warpsim_u64;

// Vectors

#define WARPSIM_VECTORS(name, T)                                                                      \
    struct __align__(2 * sizeof(T)) name##2 { T x, y; };                                              \
    struct name##3 { T x, y, z; };                                                                    \
    struct __align__(sizeof(T) > 4 ? 16 : 4 * sizeof(T)) name##4 { T x, y, z, w; };                   \
    WARPSIM_FUNCTION name##2 make_##name##2(T x, T y) { return {x, y}; }                              \
    WARPSIM_FUNCTION name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }                      \
    WARPSIM_FUNCTION name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
WARPSIM_VECTORS(char, signed char)
WARPSIM_VECTORS(uchar, unsigned char)
WARPSIM_VECTORS(short, short)
WARPSIM_VECTORS(ushort, unsigned short)
WARPSIM_VECTORS(int, int)
WARPSIM_VECTORS(uint, unsigned)
WARPSIM_VECTORS(longlong, warpsim_s64)
WARPSIM_VECTORS(ulonglong, warpsim_u64)
WARPSIM_VECTORS(float, float)
WARPSIM_VECTORS(double, double)

struct dim3 {
    unsigned x, y, z;
    __host__ __device__ constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};

#define WARPSIM_AXES(name)                                                                            \
    __device__ inline __cuda_builtin_##name##_t::operator dim3() const { return {x, y, z}; }          \
    __device__ inline __cuda_builtin_##name##_t::operator uint3() const { return {x, y, z}; }
WARPSIM_AXES(threadIdx)
WARPSIM_AXES(blockIdx)
WARPSIM_AXES(blockDim)
WARPSIM_AXES(gridDim)

// The runtime

extern "C" __device__ int printf(const char *format, ...);
extern "C" __device__ void __assertfail(const char *, const char *, unsigned, const char *, size_t)
    __attribute__((noreturn));
#ifdef NDEBUG
#define assert(condition) ((void)0)
#else
#define assert(condition) ((condition) ? (void)0 : __assertfail(#condition, __FILE__, __LINE__, __func__, 1))
#endif

WARPSIM_FUNCTION void *memcpy(void *to, const void *from, size_t bytes) { return __builtin_memcpy(to, from, bytes); }
WARPSIM_FUNCTION void *memset(void *to, int value, size_t bytes) { return __builtin_memset(to, value, bytes); }
WARPSIM_FUNCTION void __trap() { asm volatile("trap;"); }
WARPSIM_FUNCTION void __nanosleep(unsigned time) { asm volatile("nanosleep.u32 %0;" : : "r"(time)); }
WARPSIM_FUNCTION int clock() { return __nvvm_read_ptx_sreg_clock(); }
WARPSIM_FUNCTION warpsim_s64 clock64() { return __nvvm_read_ptx_sreg_clock64(); }
template <class T> WARPSIM_FUNCTION T __ldg(const T *address) { return *address; }

// Synchronisation and warps. clang has `__syncthreads` built in.

WARPSIM_FUNCTION void __threadfence_block() { __nvvm_membar_cta(); }
WARPSIM_FUNCTION void __threadfence() { __nvvm_membar_gl(); }
WARPSIM_FUNCTION void __threadfence_system() { __nvvm_membar_sys(); }
WARPSIM_FUNCTION int __syncthreads_count(int vote) { return __nvvm_bar0_popc(vote); }
WARPSIM_FUNCTION int __syncthreads_and(int vote) { return __nvvm_bar0_and(vote); }
WARPSIM_FUNCTION int __syncthreads_or(int vote) { return __nvvm_bar0_or(vote); }
WARPSIM_FUNCTION void __syncwarp(unsigned mask = ~0u) { __nvvm_bar_warp_sync(mask); }
WARPSIM_FUNCTION int __all_sync(unsigned mask, int vote) { return __nvvm_vote_all_sync(mask, vote); }
WARPSIM_FUNCTION int __any_sync(unsigned mask, int vote) { return __nvvm_vote_any_sync(mask, vote); }
WARPSIM_FUNCTION unsigned __ballot_sync(unsigned mask, int vote) { return __nvvm_vote_ballot_sync(mask, vote); }
WARPSIM_FUNCTION unsigned __match_any_sync(unsigned mask, unsigned x) { return __nvvm_match_any_sync_i32(mask, x); }
WARPSIM_FUNCTION unsigned __activemask() {
    unsigned mask;
    asm volatile("activemask.b32 %0;" : "=r"(mask));
    return mask;
}

#define WARPSIM_SHUFFLE(name, mode, last_lane)                                                        \
    template <class T> WARPSIM_FUNCTION T name(unsigned mask, T value, int lane, int width = 32) {    \
        int words[(sizeof(T) + 3) / 4] = {};                                                          \
        memcpy(words, &value, sizeof(T));                                                             \
        for (int &word : words)                                                                       \
            word = __nvvm_shfl_sync_##mode##_i32(mask, word, lane, (32 - width) << 8 | last_lane);    \
        memcpy(&value, words, sizeof(T));                                                             \
        return value;                                                                                 \
    }
WARPSIM_SHUFFLE(__shfl_sync, idx, 31)
WARPSIM_SHUFFLE(__shfl_up_sync, up, 0)
WARPSIM_SHUFFLE(__shfl_down_sync, down, 31)
WARPSIM_SHUFFLE(__shfl_xor_sync, bfly, 31)

// Atomics

#define WARPSIM_ATOMIC(name, T, builtin)                                                              \
    WARPSIM_FUNCTION T name(T *address, T value) { return builtin(address, value, __ATOMIC_RELAXED); }
#define WARPSIM_ATOMICS(T)                                                                            \
    WARPSIM_ATOMIC(atomicAdd, T, __atomic_fetch_add)                                                  \
    WARPSIM_ATOMIC(atomicSub, T, __atomic_fetch_sub)                                                  \
    WARPSIM_ATOMIC(atomicMin, T, __atomic_fetch_min)                                                  \
    WARPSIM_ATOMIC(atomicMax, T, __atomic_fetch_max)                                                  \
    WARPSIM_ATOMIC(atomicAnd, T, __atomic_fetch_and)                                                  \
    WARPSIM_ATOMIC(atomicOr, T, __atomic_fetch_or)                                                    \
    WARPSIM_ATOMIC(atomicXor, T, __atomic_fetch_xor)                                                  \
    WARPSIM_ATOMIC(atomicExch, T, __atomic_exchange_n)                                                \
    WARPSIM_FUNCTION T atomicCAS(T *address, T old, T value) {                                        \
        __atomic_compare_exchange_n(address, &old, value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED); \
        return old;                                                                                   \
    }
WARPSIM_ATOMICS(int)
WARPSIM_ATOMICS(unsigned)
WARPSIM_ATOMICS(warpsim_s64)
WARPSIM_ATOMICS(warpsim_u64)
WARPSIM_ATOMIC(atomicAdd, float, __atomic_fetch_add)
WARPSIM_ATOMIC(atomicAdd, double, __atomic_fetch_add)
WARPSIM_FUNCTION unsigned atomicInc(unsigned *address, unsigned most) { return __nvvm_atom_inc_gen_ui(address, most); }
WARPSIM_FUNCTION unsigned atomicDec(unsigned *address, unsigned most) { return __nvvm_atom_dec_gen_ui(address, most); }
WARPSIM_FUNCTION float atomicExch(float *address, float value) {
    return __builtin_bit_cast(float, atomicExch((int *)address, __builtin_bit_cast(int, value)));
}

// Integers and bits

template <class A, class B> WARPSIM_FUNCTION auto min(A a, B b) { return b < a || a != a ? +b : +a; }
template <class A, class B> WARPSIM_FUNCTION auto max(A a, B b) { return b > a || a != a ? +b : +a; }
template <class T> WARPSIM_FUNCTION T abs(T x) { return x <= 0 ? 0 - x : x; }
WARPSIM_FUNCTION int __popc(unsigned x) { return __builtin_popcount(x); }
WARPSIM_FUNCTION int __popcll(warpsim_u64 x) { return __builtin_popcountll(x); }
WARPSIM_FUNCTION int __clz(int x) { return x ? __builtin_clz(x) : 32; }
WARPSIM_FUNCTION int __clzll(warpsim_s64 x) { return x ? __builtin_clzll(x) : 64; }
WARPSIM_FUNCTION int __ffs(int x) { return __builtin_ffs(x); }
WARPSIM_FUNCTION int __ffsll(warpsim_s64 x) { return __builtin_ffsll(x); }
WARPSIM_FUNCTION unsigned __brev(unsigned x) { return __builtin_bitreverse32(x); }
WARPSIM_FUNCTION unsigned __byte_perm(unsigned a, unsigned b, unsigned bytes) { return __nvvm_prmt(a, b, bytes & 0x7777); }
WARPSIM_FUNCTION int __mulhi(int a, int b) { return warpsim_s64(a) * b >> 32; }
WARPSIM_FUNCTION unsigned __umulhi(unsigned a, unsigned b) { return warpsim_u64(a) * b >> 32; }

#define WARPSIM_REINTERPRET(name, To, From)                                                           \
    WARPSIM_FUNCTION To name(From x) { return __builtin_bit_cast(To, x); }
WARPSIM_REINTERPRET(__float_as_int, int, float)
WARPSIM_REINTERPRET(__float_as_uint, unsigned, float)
WARPSIM_REINTERPRET(__int_as_float, float, int)
WARPSIM_REINTERPRET(__uint_as_float, float, unsigned)
WARPSIM_REINTERPRET(__double_as_longlong, warpsim_s64, double)
WARPSIM_REINTERPRET(__longlong_as_double, double, warpsim_s64)

// Floating point that the hardware has

#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")
#define M_E 2.718281828459045
#define M_LN2 0.6931471805599453
#define M_LOG2E 1.4426950408889634
#define M_LOG10E 0.4342944819032518
#define M_PI 3.141592653589793

#define WARPSIM_UNARY(name, single, full)                                                             \
    WARPSIM_FUNCTION float name##f(float x) { return single; }                                        \
    WARPSIM_FUNCTION float name(float x) { return name##f(x); }                                       \
    template <class T> WARPSIM_FUNCTION double name(T number) { double x = number; return full; }
#define WARPSIM_BINARY(name, single, full)                                                            \
    WARPSIM_FUNCTION float name##f(float x, float y) { return single; }                               \
    WARPSIM_FUNCTION float name(float x, float y) { return name##f(x, y); }                           \
    template <class A, class B> WARPSIM_FUNCTION double name(A a, B b) { double x = a, y = b; return full; }
#define WARPSIM_BUILTIN(name) WARPSIM_UNARY(name, __builtin_##name##f(x), __builtin_##name(x))
WARPSIM_BUILTIN(fabs)
WARPSIM_BUILTIN(floor)
WARPSIM_BUILTIN(ceil)
WARPSIM_BUILTIN(trunc)
WARPSIM_BUILTIN(rint)
WARPSIM_BUILTIN(round)
WARPSIM_UNARY(sqrt, __nvvm_sqrt_rn_f(x), __nvvm_sqrt_rn_d(x))
WARPSIM_UNARY(rsqrt, __nvvm_rsqrt_approx_f(x), __nvvm_rsqrt_approx_d(x))
WARPSIM_BINARY(fmin, __builtin_fminf(x, y), __builtin_fmin(x, y))
WARPSIM_BINARY(fmax, __builtin_fmaxf(x, y), __builtin_fmax(x, y))
WARPSIM_BINARY(copysign, __builtin_copysignf(x, y), __builtin_copysign(x, y))
WARPSIM_FUNCTION float fmaf(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
WARPSIM_FUNCTION float fma(float a, float b, float c) { return fmaf(a, b, c); }
WARPSIM_FUNCTION double fma(double a, double b, double c) { return __builtin_fma(a, b, c); }
template <class T> WARPSIM_FUNCTION bool isnan(T x) { return __builtin_isnan(x); }
template <class T> WARPSIM_FUNCTION bool isinf(T x) { return __builtin_isinf(x); }
template <class T> WARPSIM_FUNCTION bool isfinite(T x) { return __builtin_isfinite(x); }
WARPSIM_FUNCTION float __expf(float x) { return __nvvm_ex2_approx_f(x * float(M_LOG2E)); }
WARPSIM_FUNCTION float __log2f(float x) { return __nvvm_lg2_approx_f(x); }
WARPSIM_FUNCTION float __logf(float x) { return __log2f(x) * float(M_LN2); }
WARPSIM_FUNCTION float __powf(float x, float y) { return __nvvm_ex2_approx_f(y * __log2f(x)); }
WARPSIM_FUNCTION float __sinf(float x) { return __nvvm_sin_approx_f(x); }
WARPSIM_FUNCTION float __cosf(float x) { return __nvvm_cos_approx_f(x); }
WARPSIM_FUNCTION float __fdividef(float x, float y) { return __nvvm_div_approx_f(x, y); }
WARPSIM_FUNCTION float __saturatef(float x) { return __nvvm_saturate_f(x); }
WARPSIM_FUNCTION int __float2int_rn(float x) { return __nvvm_f2i_rn(x); }

// The rest of the mathematics, in place of NVIDIA's libdevice: a range reduction and a series each.

namespace warpsim {

// A constant as the sum of two numbers, so that a multiple of it can be taken off almost exactly.
template <class T> WARPSIM_FUNCTION T reduce(T x, T multiple, double constant, double remainder) {
    T high = T(constant), low = T(constant - high + remainder);
    return fma(-multiple, low, fma(-multiple, high, x));
}

WARPSIM_FUNCTION double power_of_two(int n) { return __longlong_as_double(warpsim_s64(n + 1023) << 52); }

// e^x - 1, for |x| up to about 0.35.
template <class T> WARPSIM_FUNCTION T exp_series(T x) {
    T sum = 1;
#pragma unroll
    for (int k = sizeof(T) == 4 ? 7 : 13; k > 1; k--) sum = fma(sum, x * T(1.0 / k), T(1));
    return sum * x;
}

WARPSIM_FUNCTION float exp(float x) {
    float n = fminf(fmaxf(rintf(x * float(M_LOG2E)), -126), 127);
    float fraction = fmaf(x, float(M_LOG2E - float(M_LOG2E)), fmaf(x, float(M_LOG2E), -n));
    return __nvvm_ex2_approx_f(fraction) * __int_as_float((int(n) + 127) << 23);
}

WARPSIM_FUNCTION double exp(double x) {
    x = x < -750 ? -750 : x > 750 ? 750 : x;
    int n = rint(x * M_LOG2E);
    double fraction = 1 + exp_series(reduce<double>(x, n, M_LN2, 2.3190468138462996e-17));
    return fraction * power_of_two(n / 2) * power_of_two(n - n / 2);
}

template <class T> WARPSIM_FUNCTION T log(T x) {
    constexpr bool single = sizeof(T) == 4;
    if (!(x > 0) || isinf(x)) return x == 0 ? -INFINITY : x > 0 ? x : NAN;
    // x = mantissa * 2^n, with the mantissa between the roots of 1/2 and 2.
    bool tiny = x < T(FLT_MIN);
    T mantissa = tiny ? x * T(0x1p60) : x;
    int n;
    if constexpr (single) {
        n = (__float_as_int(mantissa) - 0x3f3504f3) >> 23;
        mantissa = __uint_as_float(__float_as_uint(mantissa) - (unsigned(n) << 23));
    } else {
        n = (__double_as_longlong(mantissa) - 0x3fe6a09e667f3bcd) >> 52;
        mantissa = __longlong_as_double(__double_as_longlong(mantissa) - (warpsim_u64(n) << 52));
    }
    T s = (mantissa - 1) / (mantissa + 1), sum = 0;
#pragma unroll
    for (int k = single ? 9 : 21; k > 0; k -= 2) sum = fma(sum, s * s, T(2.0 / k));
    return fma(T(tiny ? n - 60 : n), T(M_LN2), sum * s);
}

// The sine of x plus so many quarter turns. It loses accuracy beyond |x| = 10^5 (10^14 for a double).
template <class T> WARPSIM_FUNCTION T sine(T x, int quarters) {
    T n = rint(x * T(2 / M_PI)), r = reduce(x, n, M_PI / 2, 6.123233995736766e-17), odd = 1, even = 1;
#pragma unroll
    for (int k = sizeof(T) == 4 ? 10 : 18; k > 0; k -= 2) {
        odd = fma(odd, r * r * T(-1.0 / (k * (k + 1))), T(1));
        even = fma(even, r * r * T(-1.0 / (k * (k - 1))), T(1));
    }
    quarters += warpsim_s64(n) & 3;
    T magnitude = quarters & 1 ? even : odd * r;
    return quarters & 2 ? -magnitude : magnitude;
}

template <class T> WARPSIM_FUNCTION T tanh(T x) {
    T twice = 2 * fabs(x), grown = twice < T(0.35) ? exp_series(twice) : exp(twice > 80 ? 80 : twice) - 1;
    return copysign(grown / (grown + 2), x);
}

WARPSIM_FUNCTION double pow(double x, double y) {
    if (y == 0 || x == 1) return 1;
    if (x < 0 && y != rint(y)) return NAN;
    double magnitude = exp(y * log(fabs(x)));
    // A whole power of a whole number is whole.
    if (x == rint(x) && y == rint(y) && y > 0) magnitude = rint(magnitude);
    return x < 0 && y / 2 != rint(y / 2) ? -magnitude : magnitude;
}

}  // namespace warpsim

WARPSIM_UNARY(exp, warpsim::exp(x), warpsim::exp(x))
WARPSIM_UNARY(exp2, __nvvm_ex2_approx_f(x), warpsim::pow(2, x))
WARPSIM_UNARY(log, warpsim::log(x), warpsim::log(x))
WARPSIM_UNARY(log2, warpsim::log(x) * float(M_LOG2E), warpsim::log(x) * M_LOG2E)
WARPSIM_UNARY(log10, warpsim::log(x) * float(M_LOG10E), warpsim::log(x) * M_LOG10E)
WARPSIM_UNARY(sin, warpsim::sine(x, 0), warpsim::sine(x, 0))
WARPSIM_UNARY(cos, warpsim::sine(x, 1), warpsim::sine(x, 1))
WARPSIM_UNARY(tan, sin(x) / cos(x), sin(x) / cos(x))
WARPSIM_UNARY(tanh, warpsim::tanh(x), warpsim::tanh(x))
WARPSIM_BINARY(pow, warpsim::pow(x, y), warpsim::pow(x, y))

namespace std {
using ::abs, ::ceil, ::cos, ::exp, ::fabs, ::floor, ::fmax, ::fmin, ::log, ::pow, ::sin, ::sqrt, ::tan, ::tanh;
using ::int8_t, ::int16_t, ::int32_t, ::int64_t, ::size_t, ::uint8_t, ::uint16_t, ::uint32_t, ::uint64_t;
}  // namespace std
