#include "simd.h"

#include "compensated.h"
#include "pairs.h"

INLINE pair load(const double *p, ptrdiff_t low) { return make(v_load(p), v_load(p + low)); }

INLINE void store(double *p, ptrdiff_t low, pair a)
{
    a = exact_sum(a.high, a.low);
    v_store(p, a.high), v_store(p + low, a.low);
}

static void shift(double *column, const double *keep, double offset, ptrdiff_t rows, ptrdiff_t low)
{
    for (ptrdiff_t i = 0; i < rows; i += LANES) {
        const pair x = exact_sum(v_load(column + i), v_mul(v_load(keep + i), v_set(-offset)));
        v_store(column + i, x.high), v_store(column + i + low, x.low);
    }
}

static void multiply(double factor, const double *a, const double *b, const double *c,
                     ptrdiff_t rows, ptrdiff_t low, double *out)
{
    for (ptrdiff_t i = 0; i < rows; i += LANES) {
        pair x = load(a + i, low);
        if (factor != 1) x = times(x, make(v_set(factor), v_zero()));
        if (b) x = times(x, load(b + i, low));
        if (c) x = plus(x, negated(load(c + i, low)));
        store(out + i, low, x);
    }
}

static void subtract(const double *tile, ptrdiff_t columns, ptrdiff_t rows, ptrdiff_t ld,
                     ptrdiff_t low, const lsq_pair *coef, double *out)
{
    enum { DEPTH = LANES < LSQ_ROW_ALIGN ? 2 : 1 };
    for (ptrdiff_t i = 0; i < rows; i += DEPTH * LANES) {
        pair sums[DEPTH];
        UNROLL for (int d = 0; d < DEPTH; d++) sums[d] = negated(load(out + i + d * LANES, low));
        for (ptrdiff_t j = 0; j < columns; j++) {
            const pair factor = make(v_set(coef[j].high), v_set(coef[j].low));
            UNROLL for (int d = 0; d < DEPTH; d++)
                sums[d] = plus(sums[d], times(load(tile + j * ld + i + d * LANES, low), factor));
        }
        UNROLL for (int d = 0; d < DEPTH; d++) store(out + i + d * LANES, low, negated(sums[d]));
    }
}

static void transform(double *tile, ptrdiff_t columns, ptrdiff_t rows, ptrdiff_t ld, ptrdiff_t low,
                      const double *upper, ptrdiff_t step)
{
    enum { WIDTH = REGISTERS == 32 ? 8 : 4 };
    /* From the right, since a column needs none of those after it. */
    for (ptrdiff_t first = (columns - 1) / WIDTH * WIDTH; first >= 0; first -= WIDTH) {
        const ptrdiff_t last = smaller(first + WIDTH, columns);
        for (ptrdiff_t i = 0; i < rows; i += LANES) {
            pair sums[WIDTH];
            UNROLL for (int d = 0; d < WIDTH; d++) sums[d] = make(v_zero(), v_zero());
            for (ptrdiff_t j = 0; j < last; j++) {
                const pair x = load(tile + j * ld + i, low);
                UNROLL for (int d = 0; d < WIDTH; d++) {
                    const vec factor = v_set(upper[j * step + first + d]);
                    const pair product = exact_product(x.high, factor);
                    sums[d] = plus(sums[d], make(product.high, v_fma(x.low, factor, product.low)));
                }
            }
            UNROLL for (int d = 0; d < WIDTH; d++)
                if (first + d < last)
                    v_store(tile + (first + d) * ld + i, v_add(sums[d].high, sums[d].low));
        }
    }
}

static void add_dots(const double *tile, ptrdiff_t columns, ptrdiff_t rows, ptrdiff_t ld,
                     ptrdiff_t low, const double *vector, lsq_pair *sums)
{
    for (ptrdiff_t j = 0; j < columns; j++) {
        pair sum = make(v_zero(), v_zero());
        for (ptrdiff_t i = 0; i < rows; i += LANES)
            sum = plus(sum, times(load(tile + j * ld + i, low), load(vector + i, low)));
        UNROLL for (int n = 1; n < LANES; n *= 2)
            sum = plus(make(v_evens(sum.high, sum.high), v_evens(sum.low, sum.low)),
                       make(v_odds(sum.high, sum.high), v_odds(sum.low, sum.low)));
        sum = plus(sum, make(v_set(sums[j].high), v_set(sums[j].low)));
        sum = exact_sum(sum.high, sum.low);
        sums[j].high = v_first(sum.high), sums[j].low = v_first(sum.low);
    }
}

const lsq_compensated_kernels KERNEL_TABLE(lsq_compensated) = {
    shift, multiply, subtract, transform, add_dots,
};
