/* The factor from the Gram matrix: half the work of Gram-Schmidt, and it leaves the columns as
 * they are. Its errors grow with the square of the condition number. */
#ifndef LSQ_GRAM_H
#define LSQ_GRAM_H

#include "finish.h"

/* Sums are taken over up to STRETCH rows, which fit the first cache, then join the total. */
enum { STRETCH = 128, STRIP_BYTES = 12288, SIDE = 4, TALL = REGISTERS >= 32 ? 4 : 2 };

/* An unrolled loop, for a count of at most 8 that is known at compile time. */
#define EACH(i, count) UNROLL for (int i = 0; i < 8; i++) if (i < (count))

/* The weighted [terms | y], by rows `step` apart. */
typedef struct {
    const vec *first;
    ptrdiff_t count, step, n;
} Columns;

INLINE void add_row_products(const vec *row, ptrdiff_t j, const int height, ptrdiff_t k,
                             const int width, const int upper, vec (*restrict sums)[SIDE])
{
    vec right[SIDE];
    EACH(c, width) right[c] = v_held(row[k + c]);
    EACH(r, height) {
        const vec left = upper ? right[r] : v_held(row[j + r]);
        EACH(c, width) if (!upper || c >= r) sums[r][c] = v_fma(left, right[c], sums[r][c]);
    }
}

/* Adds the products of `height` columns from j with `width` from k. `upper` skips repeats. */
INLINE void add_products(const Columns *a, ptrdiff_t j, const int height, ptrdiff_t k,
                         const int width, const int upper, vec *restrict gram)
{
    /* Few sums would each wait for their last addition, so odd rows get their own. */
    const int sets = (upper ? width * (width + 1) / 2 : height * width) <= 6 ? 2 : 1;
    const vec *row = a->first;
    vec sums[2][SIDE][SIDE];
    ptrdiff_t i = 0;
    EACH(s, sets) EACH(r, height) EACH(c, width) sums[s][r][c] = v_zero();
    for (; i + sets <= a->count; i += sets)
        EACH(s, sets) add_row_products(row, j, height, k, width, upper, sums[s]), row += a->step;
    if (i < a->count) add_row_products(row, j, height, k, width, upper, sums[0]);
    EACH(r, height) EACH(c, width) if (!upper || c >= r) {
        vec *const total = gram + at(j + r, k + c, a->n);
        *total = v_add(*total, sets > 1 ? v_add(sums[0][r][c], sums[1][r][c]) : sums[0][r][c]);
    }
}

INLINE void add_columns(const Columns *a, ptrdiff_t k, const int width, vec *restrict gram)
{
    for (ptrdiff_t j = 0; j < k; j += TALL) add_products(a, j, TALL, k, width, 0, gram);
    add_products(a, k, width, k, width, 1, gram);
}

static void find_gram(const Columns *all, vec *restrict gram, lsq_ahead *ahead)
{
    const ptrdiff_t n = all->n, rows = smaller(STRETCH, 16 + STRIP_BYTES / (n * LANES * 8));
    const ptrdiff_t share = share_ahead(ahead, (all->count / rows + 1) * ((n + SIDE - 1) / SIDE));
    for (ptrdiff_t j = 0; j < n * (n + 1) / 2; j++) gram[j] = v_zero();
    for (ptrdiff_t top = 0; top < all->count; top += rows) {
        const ptrdiff_t count = smaller(rows, all->count - top);
        const Columns a = {all->first + top * all->step, count, all->step, n};
        for (ptrdiff_t k = 0; k < n; k += SIDE) {
            fetch_ahead(ahead, share);
            switch (n - k) {
            case 1: add_columns(&a, k, 1, gram); break;
            case 2: add_columns(&a, k, 2, gram); break;
            case 3: add_columns(&a, k, 3, gram); break;
            default: add_columns(&a, k, SIDE, gram);
            }
        }
    }
}

INLINE vec inverse_or_zero(vec a) { return only(v_lt(v_set(1e-290), a), v_div(v_set(1), a)); }

/* Turns a Gram matrix into the factor that `finish` takes. `scaled` has room for n vectors. */
static void decompose(vec *restrict factor, ptrdiff_t n, vec *restrict scaled)
{
    for (ptrdiff_t j = 0; j < n; j++) {
        vec *const row = factor + at(j, 0, n), inverse;
        ptrdiff_t k = j;
        for (ptrdiff_t i = 0; i < j; i++)
            scaled[i] = v_mul(factor[at(i, i, n)], factor[at(i, j, n)]);
        for (; k + SIDE <= n; k += SIDE) {
            const vec *above = factor + k;
            vec sums[SIDE];
            EACH(c, SIDE) sums[c] = row[k + c];
            for (ptrdiff_t i = 0; i < j; above += n - ++i)
                EACH(c, SIDE) sums[c] = v_fnma(scaled[i], above[c], sums[c]);
            EACH(c, SIDE) row[k + c] = sums[c];
        }
        for (; k < n; k++) {
            vec sum = row[k];
            for (ptrdiff_t i = 0; i < j; i++) sum = v_fnma(scaled[i], factor[at(i, k, n)], sum);
            row[k] = sum;
        }
        inverse = inverse_or_zero(row[j]);
        for (k = j + 1; k < n; k++) row[k] = v_mul(row[k], inverse);
    }
}

INLINE vec squared_residuals(const vec *row, const int height, ptrdiff_t step, ptrdiff_t p,
                             const vec *beta)
{
    vec r[8], sum = v_zero();
    EACH(d, height) r[d] = row[d * step + p];
    for (ptrdiff_t j = 0; j < p; j++)
        EACH(d, height) r[d] = v_fnma(row[d * step + j], beta[j], r[d]);
    EACH(d, height) sum = v_fma(r[d], r[d], sum);
    return sum;
}

static vec sum_residuals(const Columns *a, const vec *beta)
{
    vec sum = v_zero();
    ptrdiff_t i = 0;
    for (; i + 8 <= a->count; i += 8)
        sum = v_add(sum, squared_residuals(a->first + i * a->step, 8, a->step, a->n - 1, beta));
    if (i < a->count) { /* in the same order as if rows of zeros followed */
        vec rest = v_zero();
        for (; i < a->count; i++) {
            const vec *const row = a->first + i * a->step;
            vec r = row[a->n - 1];
            for (ptrdiff_t j = 0; j < a->n - 1; j++) r = v_fnma(row[j], beta[j], r);
            rest = v_fma(r, r, rest);
        }
        sum = v_add(sum, rest);
    }
    return sum;
}

#endif
