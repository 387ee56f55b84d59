/* Exact residuals, for the lanes whose fit is too close or too poor for plain ones. */
#ifndef LSQ_RESIDUALS_H
#define LSQ_RESIDUALS_H

#include "finish.h"

#include "../linear/pairs.h"

/* The lanes whose y, on the rows in use, is `centre`. NULL weights use every row. */
static unsigned flat_lanes(const lsq_lane_rows *rows, const vec *weights, vec centre)
{
    vec size = v_zero();
    for (ptrdiff_t i = 0; i < rows->count; i++) {
        const vec gap = v_abs(v_sub(v_load(rows->y + i * rows->step), centre));
        size = v_add(size, weights ? only(is_positive(weights[i]), gap) : gap);
    }
    return m_bits(v_eq(size, v_zero()));
}

INLINE pair term_at(const lsq_lane_rows *rows, ptrdiff_t p, ptrdiff_t first, ptrdiff_t i,
                    ptrdiff_t j)
{
    if (!rows->inputs) return make(v_set(rows->terms[i * p + j]), v_set(rows->low[i * p + j]));
    return make(v_load(rows->inputs + (j - first) * LANES + i * rows->step), v_zero());
}

/* The residual sum, from residuals in double-double: errors in beta enter it squared. Unless NULL,
 * `gradient` gets the residuals' products with the centred terms. It has room for 2p vectors.
 * Rows have the `weights` of their lane, or else the `shared` ones. */
static vec exact_sums(const lsq_batch *batch, const lsq_lane_rows *rows, const vec *weights,
                      const double *shared, const vec *centres, const vec *beta, vec *gradient)
{
    const ptrdiff_t p = batch->p, first = batch->has_constant;
    const pair zero = make(v_zero(), v_zero());
    pair constant = exact_sum(centres[p], first ? beta[0] : v_zero()), total = zero;
    pair *const dots = (pair *)gradient;
    for (ptrdiff_t j = first; j < p; j++)
        constant = plus(constant, negated(exact_product(centres[j], beta[j])));
    for (ptrdiff_t j = 0; gradient && j < p; j++) dots[j] = zero;
    for (ptrdiff_t i = 0; i < rows->count; i++) {
        const vec w = weights ? weights[i] : v_set(shared[i]);
        const mask used = is_positive(w);
        pair sum = plus(make(v_load(rows->y + i * rows->step), v_zero()), negated(constant));
        for (ptrdiff_t j = first; j < p; j++)
            sum = plus(sum, negated(times(term_at(rows, p, first, i, j), make(beta[j], v_zero()))));
        sum = exact_sum(only(used, sum.high), only(used, sum.low));
        total = plus(total, make(v_mul(v_mul(w, sum.high), sum.high), v_zero()));
        if (!gradient) continue;
        sum = times(sum, make(w, v_zero()));
        if (first) dots[0] = plus(dots[0], sum);
        for (ptrdiff_t j = first; j < p; j++) {
            const pair term = term_at(rows, p, first, i, j);
            const pair centred = plus(term, make(v_sub(v_zero(), centres[j]), v_zero()));
            const pair product = times(exact_sum(centred.high, centred.low), sum);
            dots[j] = plus(dots[j], make(only(used, product.high), only(used, product.low)));
        }
    }
    for (ptrdiff_t j = 0; gradient && j < p; j++) gradient[j] = v_add(dots[j].high, dots[j].low);
    return v_add(total.high, total.low);
}

/* Lanes too close a fit for plain residuals, but not so close that beta's own errors show. */
INLINE mask is_close(vec total, vec rss, vec count)
{
    return m_and(v_lt(v_mul(v_mul(rss, count), v_set(BEST_FIT_PER_ROW)), total),
                 v_lt(total, v_mul(rss, v_set(1e15))));
}

#endif
