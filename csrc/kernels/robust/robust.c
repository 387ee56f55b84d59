#include "simd.h"

#include "robust.h"

/* The root of Tukey's weight. */
INLINE vec taper(vec u, double k)
{
    const vec t = v_mul(u, v_set(1 / k));
    return v_select(v_lt(v_abs(u), v_set(k)), v_fnma(t, t, v_set(1)), v_zero());
}

static double bend(double *u, ptrdiff_t rows, double stretch, double k, int tukey)
{
    vec cost = v_zero();
    for (ptrdiff_t i = 0; i < rows; i += LANES) {
        const vec given = v_mul(v_load(u + i), v_set(stretch));
        const vec clipped = v_max(v_min(given, v_set(k)), v_set(-k));
        if (tukey) {
            const vec t = taper(given, k), weight = v_mul(t, t);
            cost = v_fma(v_fnma(weight, t, v_set(1)), v_set(k * k / 3), cost);
            v_store(u + i, v_mul(clipped, weight));
        } else {
            cost = v_fma(clipped, v_sub(v_add(given, given), clipped), cost);
            v_store(u + i, clipped);
        }
    }
    return v_sum(cost);
}

INLINE vec weight_of(vec u, double k, int tukey)
{
    if (tukey) return v_mul(taper(u, k), taper(u, k));
    return v_select(v_eq(u, u), v_div(v_set(k), v_max(v_abs(u), v_set(k))), v_zero());
}

static void weigh(const double *residuals, ptrdiff_t count, double stretch, double k, int tukey,
                  double *out)
{
    ptrdiff_t i = 0;
    for (; i + LANES <= count; i += LANES)
        v_store(out + i, weight_of(v_mul(v_load(residuals + i), v_set(stretch)), k, tukey));
    if (i < count) {
        const vec u = v_mul(v_load_n(residuals + i, count - i), v_set(stretch));
        v_store_n(out + i, weight_of(u, k, tukey), count - i);
    }
}

static ptrdiff_t gather(const double *residuals, ptrdiff_t count, double low, double high,
                        double *out, ptrdiff_t *below)
{
    ptrdiff_t i = 0, kept = 0;
    vec smaller = v_zero();
    /* In a narrow band most vectors have nothing to copy. In a wide one, asking is a coin toss. */
    const int narrow = high < 1.1 * low;
    for (; i + LANES <= count; i += LANES) {
        const vec size = v_abs(v_load(residuals + i));
        const unsigned inside = m_bits(m_and(v_le(v_set(low), size), v_le(size, v_set(high))));
        smaller = v_add(smaller, v_select(v_lt(size, v_set(low)), v_set(1), v_zero()));
        if (narrow && !inside) continue;
        UNROLL for (int d = 0; d < LANES; d++) out[kept] = fabs(residuals[i + d]), kept += inside >> d & 1;
    }
    *below = (ptrdiff_t)v_sum(smaller);
    for (; i < count; i++) {
        const double size = out[kept] = fabs(residuals[i]);
        kept += size >= low && size <= high, *below += size < low;
    }
    return kept;
}

const lsq_robust_kernels KERNEL_TABLE(lsq_robust) = {bend, weigh, gather};
