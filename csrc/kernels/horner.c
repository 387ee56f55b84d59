#include "horner.h"

#include "simd.h"

/* Each step waits for the last, so several vectors of points run side by side. */
enum { DEPTH = REGISTERS == 32 ? 8 : 6 };

INLINE void horner(const double *coef, ptrdiff_t degree, const vec *x, const int count, vec *sum)
{
    UNROLLED(d, 0, count, DEPTH) sum[d] = v_set(coef[degree]);
    for (ptrdiff_t k = degree - 1; k >= 0; k--)
        UNROLLED(d, 0, count, DEPTH) sum[d] = v_fma(sum[d], x[d], v_set(coef[k]));
}

static void evaluate(const double *coef, ptrdiff_t degree, const double *x, ptrdiff_t n, double *y)
{
    vec points[DEPTH], sum[DEPTH];
    ptrdiff_t i = 0;
    for (; i + DEPTH * LANES <= n; i += DEPTH * LANES) {
        UNROLL for (int d = 0; d < DEPTH; d++) points[d] = v_load(x + i + d * LANES);
        horner(coef, degree, points, DEPTH, sum);
        UNROLL for (int d = 0; d < DEPTH; d++) v_store(y + i + d * LANES, sum[d]);
    }
    for (; i + LANES <= n; i += LANES) {
        points[0] = v_load(x + i);
        horner(coef, degree, points, 1, sum);
        v_store(y + i, sum[0]);
    }
    for (; i < n; i++) { /* in a vector too, so that a point's place does not change its bits */
        double lanes[LANES];
        points[0] = v_set(x[i]);
        horner(coef, degree, points, 1, sum);
        v_store(lanes, sum[0]);
        y[i] = lanes[0];
    }
}

const HornerKernels KERNEL_TABLE(lsq_horner) = {evaluate};
