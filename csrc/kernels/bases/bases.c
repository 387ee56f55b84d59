#include "simd.h"

#include <float.h>

#include "bases.h"

/* Adding this rounds to a whole number, and leaves it in the lowest bits. */
#define ROUNDER 6755399441055744.0

INLINE vec get(const double *p, ptrdiff_t left) { return left < LANES ? v_load_n(p, left) : v_load(p); }

INLINE void put(double *p, vec a, ptrdiff_t left)
{
    if (left < LANES) v_store_n(p, a, left);
    else v_store(p, a);
}

INLINE vec nearest_whole(vec a) { return v_sub(v_add(a, v_set(ROUNDER)), v_set(ROUNDER)); }

INLINE vec horner(vec x, const double *coef, const int count)
{
    vec sum = v_set(coef[count - 1]);
    UNROLL for (int k = 14; k >= 0; k--) if (k < count - 1) sum = v_fma(sum, x, v_set(coef[k]));
    return sum;
}

static void climb(double *columns, ptrdiff_t ld, ptrdiff_t count, int degree, int legendre)
{
    for (int k = 2; k <= degree; k++) {
        const vec back = v_set(legendre ? (k - 1.0) / k : 1);
        double *out = columns + (k - 1) * ld;
        for (ptrdiff_t i = 0; i < count; i += LANES) {
            const vec product = v_mul(get(columns + i, count - i), get(out - ld + i, count - i));
            const vec before = k > 2 ? get(out - 2 * ld + i, count - i) : v_set(1);
            put(out + i, v_fma(back, v_sub(product, before), product), count - i);
        }
    }
}

/* x less a whole number of periods, exactly. */
INLINE vec within_period(vec x, double period)
{
    const vec turns = v_mul(x, v_set(1 / period));
    const vec quick = v_fnma(nearest_whole(turns), v_set(period), x);
    const mask slow = v_lt(v_set(HAS_FMA ? 1e12 : 0), v_abs(turns));
    double each[LANES];
    if (!m_bits(slow)) return quick;
    v_store(each, x);
    for (int d = 0; d < LANES; d++) each[d] = fmod(each[d], period);
    return v_select(slow, v_load(each), quick);
}

/* Taylor's series, for angles up to pi / 4. */
static const double SINE[] = {1, -1 / 6.0, 1 / 120.0, -1 / 5040.0, 1 / 362880.0, -1 / 39916800.0,
                              1 / 6227020800.0, -1 / 1307674368000.0};
static const double COSINE[] = {1, -1 / 2.0, 1 / 24.0, -1 / 720.0, 1 / 40320.0, -1 / 3628800.0,
                                1 / 479001600.0, -1 / 87178291200.0, 1 / 20922789888000.0};

static void waves(const double *x, ptrdiff_t count, double phase, double period, ptrdiff_t order,
                  double *out, ptrdiff_t ld)
{
    for (ptrdiff_t i = 0; i < count; i += LANES) {
        const vec given = get(x + i, count - i);
        const vec first = v_div(v_add(within_period(given, period), v_set(phase)), v_set(period / 4));
        const vec blur = v_mul(v_add(v_abs(given), v_set(fabs(phase))), v_set(8 * DBL_EPSILON / period));
        for (ptrdiff_t k = 1; k <= order; k++) {
            const vec quarters = v_mul(first, v_set((double)k)), whole = nearest_whole(quarters);
            const vec rest = v_sub(quarters, whole);
            /* Within x's own rounding of a node is on it: a wave that is sampled only at its
             * nodes must give zeros, since a fit would scale up rounding errors and use them. */
            const mask on_node = v_le(v_abs(rest), v_min(v_mul(blur, v_set((double)k)), v_set(1e-8)));
            const vec angle = v_select(on_node, v_zero(), v_mul(rest, v_set(1.5707963267948966)));
            const vec square = v_mul(angle, angle);
            const vec sine = v_mul(angle, horner(square, SINE, 8)), cosine = horner(square, COSINE, 9);
            const vec quadrant = v_fnma(v_set(4), nearest_whole(v_mul(whole, v_set(0.25))), whole);
            const vec along = v_sub(v_set(1), v_abs(quadrant));
            const vec across = v_mul(quadrant, v_sub(v_set(2), v_abs(quadrant)));
            put(out + (2 * k - 2) * ld + i, v_fma(sine, along, v_mul(cosine, across)), count - i);
            put(out + (2 * k - 1) * ld + i, v_fnma(sine, across, v_mul(cosine, along)), count - i);
        }
    }
}

static void add_squares(const double *x, ptrdiff_t count, double centre, double stretch, double *sums)
{
    for (ptrdiff_t i = 0; i < count; i += LANES) {
        const vec distance = v_mul(v_sub(get(x + i, count - i), v_set(centre)), v_set(stretch));
        put(sums + i, v_fma(distance, distance, get(sums + i, count - i)), count - i);
    }
}

static const double EXPONENTIAL[] = {1, 1, 1 / 2.0, 1 / 6.0, 1 / 24.0, 1 / 120.0, 1 / 720.0, 1 / 5040.0,
                                     1 / 40320.0, 1 / 362880.0, 1 / 3628800.0, 1 / 39916800.0,
                                     1 / 479001600.0, 1 / 6227020800.0};

static void bell(double *squares, ptrdiff_t count)
{
    /* The first part of log 2 has few enough bits for its multiples to be exact. */
    const double log2_high = 0.693145751953125, log2_low = 1.42860682030941723212e-6;
    for (ptrdiff_t i = 0; i < count; i += LANES) {
        const vec given = v_mul(get(squares + i, count - i), v_set(-0.5));
        const mask vanishes = v_lt(given, v_set(-700));
        const vec x = v_select(vanishes, v_zero(), given);
        vec power = v_fma(x, v_set(1.4426950408889634), v_set(ROUNDER + 1023));
        const vec whole = v_sub(power, v_set(ROUNDER + 1023));
        const vec rest = v_fnma(whole, v_set(log2_low), v_fnma(whole, v_set(log2_high), x));
        uint64_t bits[LANES];
        memcpy(bits, &power, sizeof bits);
        for (int d = 0; d < LANES; d++) bits[d] <<= 52;
        memcpy(&power, bits, sizeof bits);
        put(squares + i, v_select(vanishes, v_zero(), v_mul(horner(rest, EXPONENTIAL, 14), power)), count - i);
    }
}

const lsq_bases_kernels KERNEL_TABLE(lsq_bases) = {climb, waves, add_squares, bell};
