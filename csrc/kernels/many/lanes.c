/* Each lane's factor comes from its Gram matrix or, where that would lose digits, from modified
 * Gram-Schmidt on [terms | y], which is as accurate as Householder's method. */
#include "gram.h"
#include "interleave.h"
#include "project.h"
#include "residuals.h"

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

const lsq_lane_kernels KERNEL_TABLE(lsq_lanes) = {LANES, GROUP * LANES, interleave, fit, project};
