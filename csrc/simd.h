/* One vector vocabulary for every instruction set. The only file with intrinsics.
 *
 * The build defines LSQ_ISA and one of LSQ_AVX512, LSQ_AVX2, LSQ_NEON or LSQ_BASELINE.
 * `real` is double, or float when LSQ_SINGLE is defined before this header.
 *
 *   vec, mask           LANES reals, and one flag for each
 *   v_load, v_store     any alignment; the _n forms touch only the first n <= LANES values
 *   v_fma, v_fnma       c + a*b and c - a*b, rounded once only where HAS_FMA
 *   v_min, v_max        unspecified for NaN
 *   v_lt, v_le, v_eq    false for NaN
 *   v_select(m, a, b)   a where m, else b
 *   m_bits              lane i as bit i
 *   v_transpose         LANES vectors, in place
 */
#ifndef LSQ_SIMD_H
#define LSQ_SIMD_H

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifdef _MSC_VER
#define INLINE static __forceinline
#define UNROLL
#else
#define INLINE static inline __attribute__((always_inline))
#ifdef __clang__
#define UNROLL _Pragma("clang loop unroll(full)")
#else
#define UNROLL _Pragma("GCC unroll 32")
#endif
#endif

/* An unrolled loop over first <= i < end, for bounds that only inlining makes constant.
 * Clang unrolls reliably only up to a literal, so `most` gives one. */
#define UNROLLED(i, first, end, most)                                                              \
    UNROLL for (int i = 0; i < (most); i++) if (i >= (first) && i < (end))

#define JOIN_(a, b) a##b
#define JOIN(a, b) JOIN_(a, b)
/* The name of a kernel table in this instruction set, as dispatch.h declares it. */
#define KERNEL_TABLE(family) JOIN(family##_, LSQ_ISA)

#ifdef LSQ_SINGLE
typedef float real;
#define BY_PRECISION(single, double_) single
#else
typedef double real;
#define BY_PRECISION(single, double_) double_
#endif

#if defined(__x86_64__) || defined(_M_X64)
/* ------------------------------------------------------------------ x86-64 */
#include <immintrin.h>

#if defined(LSQ_AVX512)
#define LANES BY_PRECISION(16, 8)
#define REGISTERS 32
#define HAS_FMA 1
#define WIDE(name) _mm512_##name
typedef BY_PRECISION(__m512, __m512d) vec;
typedef BY_PRECISION(__mmask16, __mmask8) mask;
#elif defined(LSQ_AVX2)
#define LANES BY_PRECISION(8, 4)
#define REGISTERS 16
#define HAS_FMA 1
#define WIDE(name) _mm256_##name
typedef BY_PRECISION(__m256, __m256d) vec;
typedef vec mask;
#else
#define LANES BY_PRECISION(4, 2)
#define REGISTERS 16
#define HAS_FMA 0
#define WIDE(name) _mm_##name
typedef BY_PRECISION(__m128, __m128d) vec;
typedef vec mask;
#endif
#define OP(name) BY_PRECISION(WIDE(name##_ps), WIDE(name##_pd))

INLINE void prefetch(const void *p) { _mm_prefetch((const char *)p, _MM_HINT_T1); }
INLINE vec v_set(real a) { return OP(set1)(a); }
INLINE vec v_load(const real *p) { return OP(loadu)(p); }
INLINE void v_store(real *p, vec a) { OP(storeu)(p, a); }
INLINE vec v_add(vec a, vec b) { return OP(add)(a, b); }
INLINE vec v_sub(vec a, vec b) { return OP(sub)(a, b); }
INLINE vec v_mul(vec a, vec b) { return OP(mul)(a, b); }
INLINE vec v_div(vec a, vec b) { return OP(div)(a, b); }
INLINE vec v_sqrt(vec a) { return OP(sqrt)(a); }
INLINE vec v_min(vec a, vec b) { return OP(min)(a, b); }
INLINE vec v_max(vec a, vec b) { return OP(max)(a, b); }
INLINE vec v_abs(vec a) { return OP(andnot)(v_set((real)-0.0), a); }
#if HAS_FMA
INLINE vec v_fma(vec a, vec b, vec c) { return OP(fmadd)(a, b, c); }
INLINE vec v_fnma(vec a, vec b, vec c) { return OP(fnmadd)(a, b, c); }
INLINE vec v_fms(vec a, vec b, vec c) { return OP(fmsub)(a, b, c); }
#endif

#if defined(LSQ_AVX512)
#define COMPARE BY_PRECISION(_mm512_cmp_ps_mask, _mm512_cmp_pd_mask)
INLINE mask m_and(mask a, mask b) { return a & b; }
INLINE mask m_or(mask a, mask b) { return a | b; }
INLINE unsigned m_bits(mask m) { return m; }
INLINE vec v_select(mask m, vec a, vec b) { return OP(mask_blend)(m, b, a); }
#define HAS_PARTIAL_ACCESS
INLINE mask m_first(ptrdiff_t n) { return (mask)((1u << n) - 1); }
INLINE vec v_load_n(const real *p, ptrdiff_t n) { return OP(maskz_loadu)(m_first(n), p); }
INLINE void v_store_n(real *p, vec a, ptrdiff_t n) { OP(mask_storeu)(p, m_first(n), a); }
#else
INLINE mask m_and(mask a, mask b) { return OP(and)(a, b); }
INLINE mask m_or(mask a, mask b) { return OP(or)(a, b); }
INLINE unsigned m_bits(mask m) { return (unsigned)OP(movemask)(m); }
#endif

#if defined(LSQ_AVX2)
#define COMPARE OP(cmp)
INLINE vec v_select(mask m, vec a, vec b) { return OP(blendv)(b, a, m); }
#define HAS_PARTIAL_ACCESS
INLINE __m256i first_lanes(ptrdiff_t n)
{
    const int words = (int)n * BY_PRECISION(1, 2);
    return _mm256_cmpgt_epi32(_mm256_set1_epi32(words), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}
INLINE vec v_load_n(const real *p, ptrdiff_t n) { return OP(maskload)(p, first_lanes(n)); }
INLINE void v_store_n(real *p, vec a, ptrdiff_t n) { OP(maskstore)(p, first_lanes(n), a); }
#endif

#ifdef COMPARE
INLINE mask v_lt(vec a, vec b) { return COMPARE(a, b, _CMP_LT_OQ); }
INLINE mask v_le(vec a, vec b) { return COMPARE(a, b, _CMP_LE_OQ); }
INLINE mask v_eq(vec a, vec b) { return COMPARE(a, b, _CMP_EQ_OQ); }
#else
INLINE mask v_lt(vec a, vec b) { return OP(cmplt)(a, b); }
INLINE mask v_le(vec a, vec b) { return OP(cmple)(a, b); }
INLINE mask v_eq(vec a, vec b) { return OP(cmpeq)(a, b); }
INLINE vec v_select(mask m, vec a, vec b) { return OP(or)(OP(and)(m, a), OP(andnot)(m, b)); }
#endif

/* Evens, then odds, of the 128-bit pieces of a and b. */
#if defined(LSQ_AVX512)
#define PIECES BY_PRECISION(_mm512_shuffle_f32x4, _mm512_shuffle_f64x2)
INLINE vec even_pieces(vec a, vec b) { return PIECES(a, b, 0x88); }
INLINE vec odd_pieces(vec a, vec b) { return PIECES(a, b, 0xdd); }
#elif defined(LSQ_AVX2)
INLINE vec even_pieces(vec a, vec b) { return OP(permute2f128)(a, b, 0x20); }
INLINE vec odd_pieces(vec a, vec b) { return OP(permute2f128)(a, b, 0x31); }
#endif

/* Evens, then odds, of the lanes inside each 128-bit piece of a and b. */
#ifdef LSQ_SINGLE
INLINE vec even_lanes(vec a, vec b) { return OP(shuffle)(a, b, 0x88); }
INLINE vec odd_lanes(vec a, vec b) { return OP(shuffle)(a, b, 0xdd); }
#else
INLINE vec even_lanes(vec a, vec b) { return OP(unpacklo)(a, b); }
INLINE vec odd_lanes(vec a, vec b) { return OP(unpackhi)(a, b); }
#endif

/* Lanes 0, 2, 4, ... and 1, 3, 5, ... of a followed by b. */
#if defined(LSQ_AVX512)
INLINE vec every_other(vec a, vec b, int first)
{
    const __m512i evens = BY_PRECISION(
        _mm512_set_epi32(30, 28, 26, 24, 22, 20, 18, 16, 14, 12, 10, 8, 6, 4, 2, 0),
        _mm512_set_epi64(14, 12, 10, 8, 6, 4, 2, 0));
    const __m512i offset = BY_PRECISION(_mm512_set1_epi32, _mm512_set1_epi64)(first);
    return OP(permutex2var)(a, _mm512_or_si512(evens, offset), b);
}
INLINE vec v_evens(vec a, vec b) { return every_other(a, b, 0); }
INLINE vec v_odds(vec a, vec b) { return every_other(a, b, 1); }
#elif defined(LSQ_AVX2)
INLINE vec v_evens(vec a, vec b) { return even_lanes(even_pieces(a, b), odd_pieces(a, b)); }
INLINE vec v_odds(vec a, vec b) { return odd_lanes(even_pieces(a, b), odd_pieces(a, b)); }
#else
INLINE vec v_evens(vec a, vec b) { return even_lanes(a, b); }
INLINE vec v_odds(vec a, vec b) { return odd_lanes(a, b); }
#endif

#ifndef LSQ_SINGLE
/* a = mantissa * 2^exponent with the mantissa in [1, 2), for positive normal a. */
INLINE vec v_mantissa(vec a)
{
    return OP(or)(OP(andnot)(v_set(INFINITY), a), v_set(1.0));
}
INLINE vec v_exponent(vec a)
{
#if defined(LSQ_AVX512)
    const vec biased = _mm512_castsi512_pd(_mm512_srli_epi64(_mm512_castpd_si512(a), 52));
#elif defined(LSQ_AVX2)
    const vec biased = _mm256_castsi256_pd(_mm256_srli_epi64(_mm256_castpd_si256(a), 52));
#else
    const vec biased = _mm_castsi128_pd(_mm_srli_epi64(_mm_castpd_si128(a), 52));
#endif
    return v_sub(OP(or)(biased, v_set(0x1p52)), v_set(0x1p52 + 1023));
}
/* 2^k, for whole k from -1022 to 1023. */
INLINE vec v_power_of_two(vec k)
{
    const vec biased = v_add(k, v_set(0x1p52 + 1023));
#if defined(LSQ_AVX512)
    return _mm512_castsi512_pd(_mm512_slli_epi64(_mm512_castpd_si512(biased), 52));
#elif defined(LSQ_AVX2)
    return _mm256_castsi256_pd(_mm256_slli_epi64(_mm256_castpd_si256(biased), 52));
#else
    return _mm_castsi128_pd(_mm_slli_epi64(_mm_castpd_si128(biased), 52));
#endif
}

#if defined(LSQ_AVX512) || defined(LSQ_AVX2)
#define HAS_SUMS4
/* p[0..3] += the sums of the lanes of a, b, c and d. */
INLINE void v_add_sums4(double *p, vec a, vec b, vec c, vec d)
{
    const vec ab = v_add(even_lanes(a, b), odd_lanes(a, b));
    const vec cd = v_add(even_lanes(c, d), odd_lanes(c, d));
    const vec mixed = v_add(even_pieces(ab, cd), odd_pieces(ab, cd));
#ifdef LSQ_AVX512
    const __m256d sums =
        _mm512_castpd512_pd256(v_add(even_pieces(mixed, mixed), odd_pieces(mixed, mixed)));
#else
    const __m256d sums = mixed;
#endif
    _mm256_storeu_pd(p, _mm256_add_pd(_mm256_loadu_pd(p), sums));
}
#endif
#endif

INLINE real v_first(vec a) { return BY_PRECISION(WIDE(cvtss_f32), WIDE(cvtsd_f64))(a); }

#elif defined(LSQ_NEON)
/* -------------------------------------------------------------------- NEON */
#include <arm_neon.h>

#define LANES BY_PRECISION(4, 2)
#define REGISTERS 32
#define HAS_FMA 1
#define OP(name) BY_PRECISION(name##q_f32, name##q_f64)
#define MASK_OP(name) BY_PRECISION(name##q_u32, name##q_u64)
typedef BY_PRECISION(float32x4_t, float64x2_t) vec;
typedef BY_PRECISION(uint32x4_t, uint64x2_t) mask;

INLINE void prefetch(const void *p) { __builtin_prefetch(p, 0, 2); }
INLINE vec v_set(real a) { return BY_PRECISION(vdupq_n_f32, vdupq_n_f64)(a); }
INLINE vec v_load(const real *p) { return OP(vld1)(p); }
INLINE void v_store(real *p, vec a) { OP(vst1)(p, a); }
INLINE vec v_add(vec a, vec b) { return OP(vadd)(a, b); }
INLINE vec v_sub(vec a, vec b) { return OP(vsub)(a, b); }
INLINE vec v_mul(vec a, vec b) { return OP(vmul)(a, b); }
INLINE vec v_div(vec a, vec b) { return OP(vdiv)(a, b); }
INLINE vec v_sqrt(vec a) { return OP(vsqrt)(a); }
INLINE vec v_min(vec a, vec b) { return OP(vmin)(a, b); }
INLINE vec v_max(vec a, vec b) { return OP(vmax)(a, b); }
INLINE vec v_abs(vec a) { return OP(vabs)(a); }
INLINE vec v_fma(vec a, vec b, vec c) { return OP(vfma)(c, a, b); }
INLINE vec v_fnma(vec a, vec b, vec c) { return OP(vfms)(c, a, b); }
INLINE vec v_fms(vec a, vec b, vec c) { return OP(vfma)(OP(vneg)(c), a, b); }
INLINE mask v_lt(vec a, vec b) { return OP(vclt)(a, b); }
INLINE mask v_le(vec a, vec b) { return OP(vcle)(a, b); }
INLINE mask v_eq(vec a, vec b) { return OP(vceq)(a, b); }
INLINE vec v_select(mask m, vec a, vec b) { return OP(vbsl)(m, a, b); }
INLINE mask m_and(mask a, mask b) { return MASK_OP(vand)(a, b); }
INLINE mask m_or(mask a, mask b) { return MASK_OP(vorr)(a, b); }
INLINE unsigned m_bits(mask m)
{
    static const BY_PRECISION(uint32_t, uint64_t) bits[4] = {1, 2, 4, 8};
    return (unsigned)MASK_OP(vaddv)(m_and(m, MASK_OP(vld1)(bits)));
}
INLINE vec v_evens(vec a, vec b) { return OP(vuzp1)(a, b); }
INLINE vec v_odds(vec a, vec b) { return OP(vuzp2)(a, b); }
INLINE real v_first(vec a) { return BY_PRECISION(vgetq_lane_f32, vgetq_lane_f64)(a, 0); }

#ifndef LSQ_SINGLE
INLINE vec v_mantissa(vec a) { return vbslq_f64(vdupq_n_u64((1ull << 52) - 1), a, v_set(1.0)); }
INLINE vec v_exponent(vec a)
{
    return v_sub(vcvtq_f64_u64(vshrq_n_u64(vreinterpretq_u64_f64(a), 52)), v_set(1023.0));
}
INLINE vec v_power_of_two(vec k)
{
    const vec biased = v_add(k, v_set(0x1p52 + 1023));
    return vreinterpretq_f64_u64(vshlq_n_u64(vreinterpretq_u64_f64(biased), 52));
}
#endif

#else
/* ----------------------------------------------------------- any other CPU */
#define LANES 1
#define REGISTERS 16
#define HAS_FMA 0
typedef real vec;
typedef int mask;

INLINE void prefetch(const void *p) { (void)p; }
INLINE vec v_set(real a) { return a; }
INLINE vec v_load(const real *p)
{
    real a;
    memcpy(&a, p, sizeof a);
    return a;
}
INLINE void v_store(real *p, vec a) { memcpy(p, &a, sizeof a); }
INLINE vec v_add(vec a, vec b) { return a + b; }
INLINE vec v_sub(vec a, vec b) { return a - b; }
INLINE vec v_mul(vec a, vec b) { return a * b; }
INLINE vec v_div(vec a, vec b) { return a / b; }
INLINE vec v_sqrt(vec a) { return BY_PRECISION(sqrtf, sqrt)(a); }
INLINE vec v_min(vec a, vec b) { return a < b ? a : b; }
INLINE vec v_max(vec a, vec b) { return a > b ? a : b; }
INLINE vec v_abs(vec a) { return BY_PRECISION(fabsf, fabs)(a); }
INLINE mask v_lt(vec a, vec b) { return a < b; }
INLINE mask v_le(vec a, vec b) { return a <= b; }
INLINE mask v_eq(vec a, vec b) { return a == b; }
INLINE vec v_select(mask m, vec a, vec b) { return m ? a : b; }
INLINE mask m_and(mask a, mask b) { return a & b; }
INLINE mask m_or(mask a, mask b) { return a | b; }
INLINE unsigned m_bits(mask m) { return (unsigned)m; }
INLINE vec v_evens(vec a, vec b) { return (void)b, a; }
INLINE vec v_odds(vec a, vec b) { return (void)a, b; }
INLINE real v_first(vec a) { return a; }

#ifndef LSQ_SINGLE
INLINE vec v_power_of_two(vec k) { return exp2(k); }
INLINE vec v_exponent(vec a) { return logb(a); }
INLINE vec v_mantissa(vec a)
{
    int exponent;
    return 2 * frexp(a, &exponent);
}
#endif
#endif

/* ------------------------------------ two doubles, whatever the vector width */
#if defined(__x86_64__) || defined(_M_X64)
typedef __m128d duo;
INLINE duo duo_of(double first, double second) { return _mm_set_pd(second, first); }
INLINE void duo_add_to(double *p, duo a) { _mm_storeu_pd(p, _mm_add_pd(a, _mm_loadu_pd(p))); }
#elif defined(LSQ_NEON)
typedef float64x2_t duo;
INLINE duo duo_of(double a, double b) { return vsetq_lane_f64(b, vdupq_n_f64(a), 1); }
INLINE void duo_add_to(double *p, duo a) { vst1q_f64(p, vaddq_f64(a, vld1q_f64(p))); }
#else
typedef struct { double first, second; } duo;
INLINE duo duo_of(double first, double second) { return (duo){first, second}; }
INLINE void duo_add_to(double *p, duo a) { p[0] += a.first, p[1] += a.second; }
#endif

/* ------------------------------------------- written in terms of the above */
#define ALL_LANES ((1u << LANES) - 1)

INLINE vec v_zero(void) { return v_set(0); }

#if !HAS_FMA
INLINE vec v_fma(vec a, vec b, vec c) { return v_add(c, v_mul(a, b)); }
INLINE vec v_fnma(vec a, vec b, vec c) { return v_sub(c, v_mul(a, b)); }
INLINE vec v_fms(vec a, vec b, vec c) { return v_sub(v_mul(a, b), c); }
#endif

#ifndef HAS_PARTIAL_ACCESS
INLINE vec v_load_n(const real *p, ptrdiff_t n)
{
    real lanes[LANES] = {0};
    UNROLL for (int i = 0; i < LANES; i++)
        if (i < n) memcpy(lanes + i, p + i, sizeof(real));
    return v_load(lanes);
}
INLINE void v_store_n(real *p, vec a, ptrdiff_t n)
{
    real lanes[LANES];
    v_store(lanes, a);
    UNROLL for (int i = 0; i < LANES; i++)
        if (i < n) p[i] = lanes[i];
}
#endif

/* `count` vectors of records with `count` fields become one vector per field.
 * `count` is a power of two, known at compile time, and at most 16. */
INLINE void v_deinterleave(vec *v, const int count)
{
    UNROLL for (int round = 0; round < 4; round++) {
        vec next[16];
        if (1 << round >= count) continue;
        UNROLL for (int i = 0; i < 8; i++)
            if (i < count / 2) {
                next[i] = v_evens(v[2 * i], v[2 * i + 1]);
                next[i + count / 2] = v_odds(v[2 * i], v[2 * i + 1]);
            }
        UNROLL for (int i = 0; i < 16; i++)
            if (i < count) v[i] = next[i];
    }
}

INLINE void v_transpose(vec *v)
{
#if defined(LSQ_AVX2) && !defined(LSQ_SINGLE)
    /* Half the shuffles of the general way. */
    const vec a = even_lanes(v[0], v[1]), b = odd_lanes(v[0], v[1]);
    const vec c = even_lanes(v[2], v[3]), d = odd_lanes(v[2], v[3]);
    v[0] = even_pieces(a, c), v[1] = even_pieces(b, d);
    v[2] = odd_pieces(a, c), v[3] = odd_pieces(b, d);
#else
    v_deinterleave(v, LANES);
#endif
}

#define DEFINE_REDUCTION(name, combine)                                                            \
    INLINE real name(vec a)                                                                        \
    {                                                                                              \
        UNROLL for (int n = 1; n < LANES; n *= 2) a = combine(v_evens(a, a), v_odds(a, a));        \
        return v_first(a);                                                                         \
    }
DEFINE_REDUCTION(v_sum, v_add)
DEFINE_REDUCTION(v_product, v_mul)
DEFINE_REDUCTION(v_smallest, v_min)
DEFINE_REDUCTION(v_largest, v_max)

#if !defined(LSQ_SINGLE) && !defined(HAS_SUMS4)
INLINE void v_add_sums4(double *p, vec a, vec b, vec c, vec d)
{
    p[0] += v_sum(a), p[1] += v_sum(b), p[2] += v_sum(c), p[3] += v_sum(d);
}
#endif

#endif
