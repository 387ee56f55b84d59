/* Vector exp, log, sin, cos, pow and hypot, good to about 2 units in the last place of a double.
 * A vector with an unusual lane goes through the C library. The polynomials are Chebyshev fits. */
#ifndef LSQ_ELEMENTARY_H
#define LSQ_ELEMENTARY_H

#include <float.h>

#include "simd.h"

/* The high part has 40 bits, so its product with any exponent is exact. */
#define LN2_HIGH 0x1.62e42fefa2p-1
#define LN2_LOW 0x1.9ef35793c7673p-41

INLINE int m_all(mask m) { return m_bits(m) == ALL_LANES; }

/* The nearest whole number, for |a| < 2^51. */
INLINE vec v_round(vec a) { return v_sub(v_add(a, v_set(0x1.8p52)), v_set(0x1.8p52)); }

/* c[0] + c[1] z + ..., as two chains in z^2 that run side by side. `count` is even. */
INLINE vec v_polynomial(vec z, const double *c, const int count)
{
    const vec square = v_mul(z, z);
    vec even = v_set(c[count - 2]), odd = v_set(c[count - 1]);
    UNROLL for (int i = count - 4; i >= 0; i -= 2) {
        even = v_fma(even, square, v_set(c[i]));
        odd = v_fma(odd, square, v_set(c[i + 1]));
    }
    return v_fma(odd, z, even);
}

INLINE vec by_lane(double (*function)(double), vec a)
{
    double lanes[LANES];
    v_store(lanes, a);
    for (int i = 0; i < LANES; i++) lanes[i] = function(lanes[i]);
    return v_load(lanes);
}

/* exp(a + tail) / 2^k, where k is a / log(2) rounded. */
INLINE vec exp_mantissa(vec a, vec tail, vec k)
{
    static const double c[] = {
        0.5000000000000001, 0.16666666666666669, 0.04166666666662404, 0.008333333333330055,
        0.0013888888917258759, 0.00019841269863088255, 2.4801521225986432e-05,
        2.7557268406190795e-06, 2.7620121717381933e-07, 2.51004110820149e-08,
    };
    const vec r = v_add(v_fnma(k, v_set(LN2_HIGH), a), v_fnma(k, v_set(LN2_LOW), tail));
    return v_add(v_fma(v_mul(r, r), v_polynomial(r, c, 10), r), v_set(1));
}

INLINE vec doublings(vec a) { return v_round(v_mul(a, v_set(1.4426950408889634))); }

INLINE vec v_exp(vec a)
{
    if (m_all(v_lt(v_abs(a), v_set(708)))) {
        const vec k = doublings(a);
        return v_mul(exp_mantissa(a, v_zero(), k), v_power_of_two(k));
    }
    /* The tails of a peak come here. Underflow is slow on some CPUs, so zero is set outright. */
    const mask zero = v_lt(a, v_set(-746));
    a = v_select(zero, v_zero(), v_select(v_lt(v_set(710), a), v_set(710), a));
    const vec k = doublings(a), half = v_round(v_mul(k, v_set(0.5)));
    const vec partial = v_mul(exp_mantissa(a, v_zero(), k), v_power_of_two(half));
    return v_select(zero, v_zero(), v_mul(partial, v_power_of_two(v_sub(k, half))));
}

INLINE int all_positive_normal(vec a)
{
    return m_all(m_and(v_le(v_set(DBL_MIN), a), v_le(a, v_set(DBL_MAX))));
}

/* log(a) as the result plus *tail, from log(m) = 2 atanh((m - 1) / (m + 1)). */
INLINE vec log_with_tail(vec a, vec *tail)
{
    static const double c[] = {
        0.6666666666666666, 0.4000000000000088, 0.28571428570803253, 0.22222222391794727,
        0.18181795631498238, 0.15386240172448068, 0.13268760562031515, 0.1308675766699928,
    };
    const vec mantissa = v_mantissa(a);
    const mask high = v_lt(v_set(1.4142135623730951), mantissa);
    const vec k = v_add(v_exponent(a), v_select(high, v_set(1), v_zero()));
    const vec f = v_sub(v_select(high, v_mul(mantissa, v_set(0.5)), mantissa), v_set(1));
    const vec s = v_div(f, v_add(f, v_set(2))), z = v_mul(s, s);
    /* 2s = f - sf, which leaves the largest term free of rounding. */
    const vec rest = v_fma(s, v_fms(z, v_polynomial(z, c, 8), f), v_mul(k, v_set(LN2_LOW)));
    const vec whole = v_mul(k, v_set(LN2_HIGH)), head = v_add(whole, f);
    const vec small = v_add(v_add(v_sub(whole, head), f), rest), sum = v_add(head, small);
    *tail = v_add(v_sub(head, sum), small);
    return sum;
}

INLINE vec v_log(vec a)
{
    vec tail;
    return all_positive_normal(a) ? log_with_tail(a, &tail) : by_lane(log, a);
}

INLINE vec v_hypot(vec a, vec b)
{
    double first[LANES], second[LANES];
    const vec square = v_fma(a, a, v_mul(b, b));
    if (all_positive_normal(square)) return v_sqrt(square);
    v_store(first, a), v_store(second, b);
    for (int i = 0; i < LANES; i++) first[i] = hypot(first[i], second[i]);
    return v_load(first);
}

/* The error grows to about |b| / 4 units in the last place. */
INLINE vec v_pow(vec a, vec b)
{
    double bases[LANES], powers[LANES];
    if (HAS_FMA && all_positive_normal(a)) {
        vec tail;
        const vec logarithm = log_with_tail(a, &tail), product = v_mul(b, logarithm);
        if (m_all(m_and(v_lt(v_abs(product), v_set(708)), v_lt(v_abs(b), v_set(64))))) {
            const vec k = doublings(product);
            tail = v_fma(b, tail, v_fms(b, logarithm, product));
            return v_mul(exp_mantissa(product, tail, k), v_power_of_two(k));
        }
    }
    v_store(bases, a), v_store(powers, b);
    for (int i = 0; i < LANES; i++) bases[i] = pow(bases[i], powers[i]);
    return v_load(bases);
}

/* sin(a + shift * pi), for a shift of 0 or 1/2, and |a| up to LARGEST_ANGLE. */
#define LARGEST_ANGLE (HAS_FMA ? 1e13 : 1e7)
INLINE vec shifted_sine(vec a, const double shift)
{
    static const double c[] = {
        -0.16666666666666666, 0.008333333333333316, -0.00019841269841254513,
        2.755731921903942e-06, -2.5052107601268488e-08, 1.6058976295353712e-10,
        -7.643937905979402e-13, 2.7310419180978796e-15,
    };
#if HAS_FMA
    static const double pi[] = {
        0x1.921fb54442d18p+1, 0x1.1a62633145c06p-53, 0x1.c1cd129024e09p-106,
    };
#else /* pieces of 30 bits, whose products are exact */
    static const double pi[] = {
        0x1.921fb54p+1, 0x1.10b46118p-29, 0x1.313198ap-60, 0x1.701b839a252p-91,
    };
#endif
    const vec turns = v_round(v_fma(a, v_set(0.3183098861837907), v_set(shift)));
    const vec k = v_sub(turns, v_set(shift)), half = v_mul(turns, v_set(0.5));
    vec r = a;
    UNROLL for (size_t i = 0; i < sizeof pi / sizeof *pi; i++) r = v_fnma(k, v_set(pi[i]), r);
    r = v_select(v_eq(half, v_round(half)), r, v_sub(v_zero(), r));
    const vec z = v_mul(r, r);
    const vec sine = v_fma(v_mul(r, z), v_polynomial(z, c, 8), r);
    return v_max(v_min(sine, v_set(1)), v_set(-1));
}

INLINE vec v_sin(vec a)
{
    return m_all(v_lt(v_abs(a), v_set(LARGEST_ANGLE))) ? shifted_sine(a, 0) : by_lane(sin, a);
}

INLINE vec v_cos(vec a)
{
    return m_all(v_lt(v_abs(a), v_set(LARGEST_ANGLE))) ? shifted_sine(a, 0.5) : by_lane(cos, a);
}

#endif
