/* Each lane's factor comes from its Gram matrix or, where that would lose digits, from modified
 * Gram-Schmidt on [terms | y], which is as accurate as Householder's method. */
#include "gram.h"
#include "interleave.h"

#include "../linear/pairs.h"

/* Gram-Schmidt works on up to this many columns at once. */
enum { WIDTH = 6 };

/* Sets the rows' weights and, if they are not just 0 or 1, their roots. */
static void weigh(const lsq_batch *shared_batch, const lsq_lane_rows *shared_rows,
                  vec *weights, vec *roots, Facts *facts)
{
    const lsq_batch batch = *shared_batch;
    const lsq_lane_rows rows = *shared_rows;
    const ptrdiff_t n_inputs = rows.inputs ? batch.p - batch.has_constant : 0;
    vec count = v_zero(), total = v_zero(), lost = v_zero();
    Product product = {v_set(1), v_zero()};
    for (ptrdiff_t i = 0; i < rows.count; i++) {
        const vec w = weights[i] = row_weight(&batch, &rows, i, n_inputs);
        if (rows.weights) {
            const pair sum = exact_sum(total, w);
            roots[i] = v_sqrt(w), total = sum.high, lost = v_add(lost, sum.low);
            product = multiplied(product, v_select(is_positive(w), w, v_set(1)));
        }
        count = v_add(count, rows.weights ? only(is_positive(w), v_set(1)) : w);
    }
    facts->count = count, facts->product = product;
    facts->weight = rows.weights ? v_add(total, lost) : count;
}

/* out[i * n] = (column[i] - centre) * roots[i]. Returns the centre: the mean if asked, or 0. */
INLINE vec fill(const double *column, ptrdiff_t step, ptrdiff_t count, const int weighted,
                const vec *weights, const vec *roots, vec inverse_weight, int centred,
                vec *restrict out, ptrdiff_t n)
{
    vec sums[4] = {v_zero(), v_zero(), v_zero(), v_zero()}, centre;
    ptrdiff_t i = centred ? 0 : count;
#define ADD(d)                                                                                     \
    sums[d] = weighted ? v_fma(only(is_positive(weights[i + d]), v_load(column + (i + d) * step)), \
                               weights[i + d], sums[d])                                            \
                       : v_add(v_load(column + (i + d) * step), sums[d])
    for (; i + 4 <= count; i += 4) ADD(0), ADD(1), ADD(2), ADD(3);
    if (i < count) ADD(0);
    if (i + 1 < count) ADD(1);
    if (i + 2 < count) ADD(2);
#undef ADD
    centre = v_mul(v_add(v_add(sums[0], sums[1]), v_add(sums[2], sums[3])), inverse_weight);
    for (i = 0; i < count; i++) {
        const vec value = v_sub(v_load(column + i * step), centre);
        out[i * n] = weighted ? only(is_positive(roots[i]), v_mul(value, roots[i])) : value;
    }
    return centre;
}

/* For `width` columns from k: takes off their multiples of column j - 1, if there is one, and
 * finds their products with column j. */
INLINE void sweep_columns(vec *tile, ptrdiff_t count, ptrdiff_t n, ptrdiff_t j, ptrdiff_t k,
                          const int width, vec *factor)
{
    vec *const dots = factor + at(j, k, n);
    EACH(c, width) dots[c] = v_zero();
    for (ptrdiff_t top = 0; top < count; top += STRETCH) {
        vec *row = tile + top * n, *const end = tile + smaller(top + STRETCH, count) * n;
        vec sums[WIDTH], shares[WIDTH];
        EACH(c, width) sums[c] = v_zero();
        EACH(c, width) shares[c] = j ? factor[at(j - 1, k + c, n)] : v_zero();
        for (; j == 0 && row < end; row += n)
            EACH(c, width) sums[c] = v_fma(row[0], row[k + c], sums[c]);
        for (; row < end; row += n) {
            const vec done = row[j - 1], lead = v_fnma(shares[0], done, row[k]);
            const vec next = k == j ? lead : row[j];
            EACH(c, width) {
                const vec value = row[k + c] = c ? v_fnma(shares[c], done, row[k + c]) : lead;
                sums[c] = v_fma(next, value, sums[c]);
            }
        }
        EACH(c, width) dots[c] = v_add(dots[c], sums[c]);
    }
}

static void orthogonalise(vec *tile, ptrdiff_t count, ptrdiff_t n, vec *factor)
{
    for (ptrdiff_t j = 0; j < n; j++) {
        vec inverse;
        for (ptrdiff_t k = j; k < n; k += WIDTH) switch (n - k) {
            case 1: sweep_columns(tile, count, n, j, k, 1, factor); break;
            case 2: sweep_columns(tile, count, n, j, k, 2, factor); break;
            case 3: sweep_columns(tile, count, n, j, k, 3, factor); break;
            case 4: sweep_columns(tile, count, n, j, k, 4, factor); break;
            case 5: sweep_columns(tile, count, n, j, k, 5, factor); break;
            default: sweep_columns(tile, count, n, j, k, WIDTH, factor);
            }
        inverse = inverse_or_zero(factor[at(j, j, n)]);
        for (ptrdiff_t k = j + 1; k < n; k++)
            factor[at(j, k, n)] = v_mul(factor[at(j, k, n)], inverse);
    }
}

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

static void back_substitute(const vec *factor, ptrdiff_t p, vec *beta)
{
    for (ptrdiff_t j = p - 1; j >= 0; j--) {
        beta[j] = factor[at(j, p, p + 1)];
        for (ptrdiff_t k = j + 1; k < p; k++)
            beta[j] = v_fnma(factor[at(j, k, p + 1)], beta[k], beta[j]);
    }
}

/* Corrects the factor's last column by one Newton step from the exact gradient. */
static void refine(const lsq_batch *batch, const lsq_lane_rows *rows, const vec *weights,
                   vec *factor, const vec *centres, vec *beta)
{
    const ptrdiff_t p = batch->p, n = p + 1;
    vec *const step = beta + p;
    back_substitute(factor, p, beta);
    exact_sums(batch, rows, weights, NULL, centres, beta, step);
    for (ptrdiff_t j = 0; j < p; j++) {
        for (ptrdiff_t i = 0; i < j; i++) step[j] = v_fnma(factor[at(i, j, n)], step[i], step[j]);
        factor[at(j, p, n)] = v_add(factor[at(j, p, n)], v_div(step[j], factor[at(j, j, n)]));
    }
}

/* The squares of the centred y. */
INLINE vec total_of(const vec *factor, ptrdiff_t p)
{
    vec total = factor[at(p, p, p + 1)];
    for (ptrdiff_t j = 0; j < p; j++) {
        const vec u = factor[at(j, p, p + 1)];
        total = v_fma(v_mul(factor[at(j, j, p + 1)], u), u, total);
    }
    return total;
}

static void settle_rss(const lsq_batch *batch, const lsq_lane_rows *rows, const vec *weights,
                       vec *factor, Facts *facts, vec *beta)
{
    const ptrdiff_t p = batch->p;
    vec *const rss = factor + at(p, p, p + 1), total = total_of(factor, p);
    const mask close = is_close(total, *rss, facts->count);
    facts->flat = m_bits(m_and(v_eq(total, v_zero()), is_positive(facts->count)));
    if (facts->flat) facts->flat &= flat_lanes(rows, weights, facts->centres[p]);
    if (!(facts->exact_rss = m_bits(close))) return;
    back_substitute(factor, p, beta);
    *rss = v_select(close, exact_sums(batch, rows, weights, NULL, facts->centres, beta, NULL),
                    *rss);
}

/* The tile is the weighted and centred [terms | y], by rows. NULL weights are all 1. */
static void fill_tile(const lsq_batch *batch, const lsq_lane_rows *rows, const vec *weights,
                      const vec *roots, vec weight, vec *restrict tile, vec *centres)
{
    const ptrdiff_t p = batch->p, n = p + 1, count = rows->count, step = rows->step;
    const int has_constant = batch->has_constant;
    const vec inverse = only(is_positive(weight), v_div(v_set(1), weight));
    const double *const terms = rows->terms;
    for (ptrdiff_t j = 0; j < n; j++) {
        const double *column = rows->y;
        if (j < has_constant)
            for (ptrdiff_t i = 0; i < count; i++) tile[i * n] = weights ? roots[i] : v_set(1);
        else if (j < p && !rows->inputs)
            for (ptrdiff_t i = 0; i < count; i++)
                tile[i * n + j] = v_mul(v_set(terms[i * p + j]), weights ? roots[i] : v_set(1));
        else {
            if (j < p) column = rows->inputs + (j - has_constant) * LANES;
#define FILL(weighted)                                                                             \
    fill(column, step, count, weighted, weights, roots, inverse, has_constant, tile + j, n)
            centres[j] = weights ? FILL(1) : FILL(0);
#undef FILL
        }
    }
}

static void fit(const lsq_batch *batch, const lsq_lane_rows *rows, ptrdiff_t first,
                unsigned wanted, double *scratch, lsq_ahead *ahead)
{
    const ptrdiff_t p = batch->p, n = p + 1, count = rows->count;
    const int is_plain = !(rows->weights || rows->keep || batch->drop_nan);
    const int is_tile = is_plain && rows->inputs && !batch->has_constant;
    vec *const centres = (vec *)scratch, *const factor = centres + n;
    vec *const spare = factor + n * (n + 1) / 2, *const weights = spare + (n + 16) * (n + 1) / 2;
    vec *const roots = rows->weights ? weights + count : weights, *const tile = roots + count;
    vec *const rss = spare - 1, total;
    const Columns columns = {is_tile ? (const vec *)rows->inputs : tile, count,
                             is_tile ? rows->step / LANES : n, n};
    Facts facts = {.centres = centres, .is_from_gram = 1};
    mask lost;
    for (ptrdiff_t j = 0; j < n; j++) centres[j] = v_zero();
    if (is_plain) facts.count = facts.weight = v_set((double)count);
    else weigh(batch, rows, weights, roots, &facts);
    if (!is_tile)
        fill_tile(batch, rows, is_plain ? NULL : weights, roots, facts.weight, tile, centres);
    find_gram(&columns, factor, ahead);
    total = *rss;
    decompose(factor, n, spare);
    lost = v_lt(v_mul(*rss, v_set(20)), total); /* as a difference of much larger squares */
    if (m_bits(lost) & wanted) {
        back_substitute(factor, p, spare);
        *rss = v_select(lost, sum_residuals(&columns, spare), *rss);
    }
    if (!(wanted = finish(batch, p, factor, &facts, first, 1, wanted, spare).left)) return;

    facts.is_from_gram = 0;
    if (is_plain) weigh(batch, rows, weights, roots, &facts);
    if (is_tile) fill_tile(batch, rows, NULL, NULL, facts.weight, tile, centres);
    orthogonalise(tile, count, n, factor);
    settle_rss(batch, rows, weights, factor, &facts, spare);
    while ((wanted = finish(batch, p, factor, &facts, first, 1, wanted, spare).noisy)) {
        refine(batch, rows, weights, factor, centres, spare);
        facts.refined = wanted;
    }
}

/* z[:width] = q[:, :width].T @ y, for rows of q that are p apart. */
INLINE void project_columns(const vec *y, ptrdiff_t count, const double *q, ptrdiff_t p,
                            const int width, vec *z)
{
    EACH(c, width) z[c] = v_zero();
    for (ptrdiff_t top = 0; top < count; top += STRETCH) {
        const ptrdiff_t end = smaller(top + STRETCH, count);
        vec even[4], odd[4];
        ptrdiff_t i = top;
        EACH(c, width) even[c] = odd[c] = v_zero();
        for (; i + 1 < end; i += 2)
            EACH(c, width) {
                even[c] = v_fma(v_set(q[i * p + c]), y[i], even[c]);
                odd[c] = v_fma(v_set(q[(i + 1) * p + c]), y[i + 1], odd[c]);
            }
        for (; i < end; i++)
            EACH(c, width) even[c] = v_fma(v_set(q[i * p + c]), y[i], even[c]);
        EACH(c, width) z[c] = v_add(z[c], v_add(even[c], odd[c]));
    }
}

/* The squares of y - q @ z in `height` rows. */
INLINE vec residual_squares(const vec *y, const int height, const double *q, ptrdiff_t p,
                            const vec *z)
{
    vec r[8], sum = v_zero();
    EACH(d, height) r[d] = y[d];
    for (ptrdiff_t j = 0; j < p; j++)
        EACH(d, height) r[d] = v_fnma(v_set(q[d * p + j]), z[j], r[d]);
    EACH(d, height) sum = v_fma(r[d], r[d], sum);
    return sum;
}

/* Moves the `noisy` lanes of beta by one Newton step from the exact gradient. */
static void refine_shared(const lsq_batch *batch, const lsq_lane_rows *rows,
                          const lsq_shared_factor *shared, const vec *centres, mask noisy,
                          vec *beta, vec *gradient)
{
    const ptrdiff_t p = batch->p;
    exact_sums(batch, rows, NULL, shared->weights, centres, beta, gradient);
    for (ptrdiff_t k = 0; k < p; k++) {
        const double *const column = shared->root + k;
        vec step = v_zero();
        for (ptrdiff_t j = 0; j <= k; j++) step = v_fma(v_set(column[j * p]), gradient[j], step);
        for (ptrdiff_t j = 0; j <= k; j++)
            beta[j] = v_select(noisy, v_fma(v_set(column[j * p]), step, beta[j]), beta[j]);
    }
}

static unsigned project(const lsq_batch *batch, const lsq_lane_rows *rows,
                        const lsq_shared_factor *shared, ptrdiff_t first, unsigned wanted,
                        double *scratch, lsq_ahead *ahead)
{
    const ptrdiff_t p = batch->p, count = rows->count, step = rows->step;
    const ptrdiff_t share = share_ahead(ahead, 4);
    const double *const values = rows->y, *const roots = shared->roots, *const q = shared->q;
    const double *const weights = shared->weights;
    vec *const y = (vec *)scratch, *const z = y + count, *const centres = z + p;
    vec *const sums = centres + p + 1, *const beta = sums + 2, *const coef = beta + p;
    vec parts[4] = {v_zero(), v_zero(), v_zero(), v_zero()}, centre, rss = v_zero(), total;
    vec shares = v_zero();
    unsigned whole = wanted, solved;
    mask close, noisy;
    ptrdiff_t i;
    for (i = 0; rows->keep && whole && i < count; i++)
        whole &= m_bits(is_positive(v_load(rows->keep + i * step)));
    if (!whole) return wanted;
    for (i = 0; i + 4 <= count; i += 4)
        UNROLL for (int d = 0; d < 4; d++)
            parts[d] = v_fma(v_load(values + (i + d) * step), v_set(weights[i + d]), parts[d]);
    for (; i < count; i++)
        parts[0] = v_fma(v_load(values + i * step), v_set(weights[i]), parts[0]);
    centre = v_add(v_add(parts[0], parts[1]), v_add(parts[2], parts[3]));
    if (!(whole &= is_finite(centre))) return wanted;
    centre = batch->has_constant ? v_div(centre, v_set(shared->weight)) : v_zero();
    fetch_ahead(ahead, share);
    for (i = 0; i < count; i++) y[i] = v_mul(v_sub(v_load(values + i * step), centre), v_set(roots[i]));
    fetch_ahead(ahead, share);
    for (ptrdiff_t j = 0; j < p; j += 4) switch (p - j) {
        case 1: project_columns(y, count, q + j, p, 1, z + j); break;
        case 2: project_columns(y, count, q + j, p, 2, z + j); break;
        case 3: project_columns(y, count, q + j, p, 3, z + j); break;
        default: project_columns(y, count, q + j, p, 4, z + j);
        }
    fetch_ahead(ahead, share);
    for (i = 0; i + 8 <= count; i += 8) rss = v_add(rss, residual_squares(y + i, 8, q + i * p, p, z));
    for (; i < count; i++) rss = v_add(rss, residual_squares(y + i, 1, q + i * p, p, z));
    fetch_ahead(ahead, share);
    sums[1] = total = v_zero();
    for (ptrdiff_t j = p - 1; j >= 0; j--) {
        beta[j] = centres[j] = v_zero(), total = v_fma(z[j], z[j], total);
        if (j >= batch->has_constant) sums[1] = total;
        for (ptrdiff_t k = j; k < p; k++) beta[j] = v_fma(v_set(shared->root[j * p + k]), z[k], beta[j]);
        shares = v_fma(v_mul(beta[j], v_set(shared->norms[j])), beta[j], shares);
    }
    if (p == batch->has_constant) shares = v_mul(v_mul(centre, v_set(shared->weight)), centre);
    centres[p] = centre, total = v_add(total, rss);
    close = is_close(total, rss, v_set((double)count));
    solved = m_bits(v_le(total, v_mul(rss, v_set(BEST_FIT_PER_ROW * count)))) | m_bits(close);
    if (m_bits(close) & whole)
        rss = v_select(close, exact_sums(batch, rows, NULL, weights, centres, beta, NULL), rss);
    noisy = is_noisy(p, v_set(shared->condition), rss, v_set((double)count), shares);
    if (m_bits(noisy) & whole) refine_shared(batch, rows, shared, centres, noisy, beta, coef);
    if (whole & ~in_range(total)) solved &= in_range(total) | flat_lanes(rows, NULL, centre);
    sums[0] = rss, sums[1] = v_add(sums[1], rss), beta[0] = v_add(beta[0], centre);
    solved &= whole & to_user(batch->to_user, p, beta[0], beta, coef);
    for (int l = 0; l < LANES; l++)
        if (solved >> l & 1) {
            batch->routes[first + l] = LSQ_SHARED;
            write_lane(coef, p, l, batch->coef + (first + l) * p);
            write_lane(sums, p + 2, l, batch->sums + (first + l) * (p + 2));
        }
    return wanted & ~whole;
}

const lsq_lane_kernels KERNEL_TABLE(lsq_lanes) = {LANES, interleave, fit, project};
