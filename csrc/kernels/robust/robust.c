#include "simd.h"

#include "losses.h"

/* The next values, with `filler` past the `left` that remain. */
INLINE vec load_or(const double *p, ptrdiff_t left, double filler)
{
    static const double places[] = {0, 1, 2, 3, 4, 5, 6, 7};
    if (left >= LANES) return v_load(p);
    return v_select(v_lt(v_load(places), v_set((double)left)), v_load_n(p, left), v_set(filler));
}

INLINE void store_up_to(double *p, vec a, ptrdiff_t left)
{
    if (left >= LANES) v_store(p, a);
    else v_store_n(p, a, left);
}

INLINE vec standardised(const double *residuals, ptrdiff_t left, double filler, double stretch)
{
    return v_mul(load_or(residuals, left, filler), v_set(stretch));
}

static double score(int loss, const double *residuals, ptrdiff_t count, double stretch, double *out)
{
    vec cost = v_zero();
    for (ptrdiff_t i = 0; i < count; i += LANES) {
        const Robust at = robust_at(loss, standardised(residuals + i, count - i, 0, stretch));
        cost = v_add(cost, at.cost);
        store_up_to(out + i, at.score, count - i);
    }
    return v_sum(cost);
}

static void weigh(int loss, const double *residuals, ptrdiff_t count, double stretch, double *out)
{
    for (ptrdiff_t i = 0; i < count; i += LANES) {
        const Robust at = robust_at(loss, standardised(residuals + i, count - i, 0, stretch));
        store_up_to(out + i, at.weight, count - i);
    }
}

static void curve(int loss, const double *residuals, ptrdiff_t count, double stretch, double *out)
{
    for (ptrdiff_t i = 0; i < count; i += LANES) {
        const Robust at = robust_at(loss, standardised(residuals + i, count - i, 0, stretch));
        store_up_to(out + i, at.curvature, count - i);
    }
}

static lsq_moments moments(int loss, const double *residuals, ptrdiff_t count, double stretch)
{
    vec scores = v_zero(), curvatures = v_zero(), squares = v_zero(), weights = v_zero();
    for (ptrdiff_t i = 0; i < count; i += LANES) {
        const vec u = standardised(residuals + i, count - i, NAN, stretch);
        const Robust at = robust_at(loss, u);
        scores = v_select(v_eq(u, u), v_fma(at.score, at.score, scores), scores);
        curvatures = v_add(curvatures, at.curvature), weights = v_add(weights, at.weight);
        squares = v_fma(at.curvature, at.curvature, squares);
    }
    return (lsq_moments){v_sum(scores), v_sum(curvatures), v_sum(squares), v_sum(weights)};
}

typedef struct {
    vec eta, y, weight;
} Outcomes;

INLINE vec weights_at(const double *weights, ptrdiff_t i, ptrdiff_t count)
{
    static const double ones[] = {1, 1, 1, 1, 1, 1, 1, 1};
    return load_or(weights ? weights + i : ones, count - i, 0);
}

/* Rows without weight get values that suit every family. */
INLINE Outcomes outcomes_at(const lsq_outcomes *rows, ptrdiff_t i)
{
    const vec weight = weights_at(rows->weights, i, rows->count);
    const mask used = v_lt(v_zero(), weight);
    return (Outcomes){v_select(used, load_or(rows->eta + i, rows->count - i, 0), v_zero()),
                      v_select(used, load_or(rows->y + i, rows->count - i, 1), v_set(1)), weight};
}

/* With the family known, and whole vectors of rows that all weigh 1, a loop has no branches. */
INLINE vec score_vectors(const int family, const lsq_outcomes rows, ptrdiff_t end, double *out)
{
    vec cost = v_zero();
    for (ptrdiff_t i = 0; i < end; i += LANES) {
        const Likelihood at = likelihood_at(family, v_load(rows.eta + i), v_load(rows.y + i));
        cost = v_add(cost, at.cost);
        v_store(out + i, at.score);
    }
    return cost;
}

/* The same for shares, with one logarithm of a product in place of a sum of logarithms. Where the
 * cost is tiny, the product has rounded it away. */
INLINE vec score_shares(const lsq_outcomes rows, ptrdiff_t end, double *out)
{
    const vec one = v_set(1), zero = v_zero();
    vec cost = zero;
    for (ptrdiff_t i = 0; i < end;) {
        vec product = one;
        for (const ptrdiff_t stop = i + 512 * LANES < end ? i + 512 * LANES : end; i < stop; i += LANES) {
            const vec eta = v_load(rows.eta + i), y = v_load(rows.y + i);
            const mask positive = v_lt(zero, eta);
            const vec decay = bounded_exp(v_sub(zero, v_abs(eta))), sum = v_add(one, decay);
            const vec share = v_select(positive, v_sub(one, y), y);
            const vec excess = v_sub(share, v_div(decay, sum));
            product = v_mul(product, sum), cost = v_fma(share, v_abs(eta), cost);
            v_store(out + i, v_select(positive, v_sub(zero, excess), excess));
        }
        cost = v_add(cost, v_log(product));
    }
    return v_sum(cost) > 1e-3 * end ? twice(cost) : score_vectors(LSQ_BINOMIAL, rows, end, out);
}

static double family_score(const lsq_outcomes *given, double *out)
{
    const lsq_outcomes rows = *given;
    const ptrdiff_t end = out && !rows.weights ? rows.count / LANES * LANES : 0;
    vec cost = !end                         ? v_zero()
               : rows.family == LSQ_POISSON ? score_vectors(LSQ_POISSON, rows, end, out)
               : rows.family == LSQ_GAMMA   ? score_vectors(LSQ_GAMMA, rows, end, out)
                                            : score_shares(rows, end, out);
    for (ptrdiff_t i = end; i < rows.count; i += LANES) {
        const Outcomes row = outcomes_at(&rows, i);
        const Likelihood at = likelihood_at(rows.family, row.eta, row.y);
        cost = v_fma(row.weight, at.cost, cost);
        if (out) store_up_to(out + i, v_mul(row.weight, at.score), rows.count - i);
    }
    return v_sum(cost);
}

static void linearise(const lsq_outcomes *given, const double *offsets, double *weights,
                      double *targets)
{
    const lsq_outcomes rows = *given;
    for (ptrdiff_t i = 0; i < rows.count; i += LANES) {
        const Outcomes row = outcomes_at(&rows, i);
        const Likelihood at = likelihood_at(rows.family, row.eta, row.y);
        const vec own = offsets ? v_sub(row.eta, load_or(offsets + i, rows.count - i, 0)) : row.eta;
        /* A row that is all but impossible keeps its pull, without a target that swamps the rest. */
        const vec least = v_mul(v_abs(at.score), v_set(rows.family == LSQ_GAMMA ? 0 : 1e-12));
        const vec weight = v_max(at.weight, least);
        store_up_to(weights + i, v_mul(row.weight, weight), rows.count - i);
        store_up_to(targets + i, v_add(own, v_div(at.score, weight)), rows.count - i);
    }
}

static void deviance(const lsq_outcomes *given, double *sums)
{
    const lsq_outcomes rows = *given;
    vec cost = v_zero(), total = v_zero(), pearson = v_zero(), squares = v_zero();
    for (ptrdiff_t i = 0; i < rows.count; i += LANES) {
        const Outcomes row = outcomes_at(&rows, i);
        const Likelihood at = likelihood_at(rows.family, row.eta, row.y);
        cost = v_fma(row.weight, at.cost, cost);
        squares = v_fma(v_mul(row.weight, at.residual), at.residual, squares);
        total = v_fma(row.weight, deviance_at(rows.family, at, row.eta, row.y), total);
        pearson = v_fma(v_mul(row.weight, at.score), v_div(at.score, at.weight), pearson);
    }
    sums[0] = v_sum(cost), sums[1] = v_sum(total), sums[2] = v_sum(pearson);
    sums[3] = v_sum(squares);
}

static double stirling(const double *values, const double *weights, ptrdiff_t count)
{
    enum { SHIFT = 12 }; /* from here on, the series is exact to rounding */
    static const double series[] = {1. / 12,    -1. / 360, 1. / 1260,
                                    -1. / 1680, 1. / 1188, -691. / 360360};
    vec total = v_zero();
    for (ptrdiff_t i = 0; i < count; i += LANES) {
        const vec weight = weights_at(weights, i, count);
        const vec x = v_select(v_lt(v_zero(), weight), load_or(values + i, count - i, 0), v_zero());
        const mask small = v_lt(x, v_set(SHIFT));
        const vec z = v_select(small, v_add(x, v_set(SHIFT)), x), inverse = v_div(v_set(1), z);
        const vec log_z = v_log(z), tail = v_polynomial(v_mul(inverse, inverse), series, 6);
        vec sum = v_fma(tail, inverse, v_fma(log_z, v_set(0.5), v_set(0.9189385332046728)));
        if (m_bits(small)) { /* x! = z! / ((x + 1) ... z) */
            const vec low = v_select(small, x, v_zero());
            vec product = v_set(1);
            UNROLL for (int k = 1; k <= SHIFT; k++) product = v_mul(product, v_add(low, v_set(k)));
            const vec step = v_sub(v_fms(z, log_z, v_set(SHIFT)), v_log(product));
            sum = v_select(small, v_add(sum, v_fnma(low, safe_log(low), step)), sum);
        }
        total = v_fma(weight, v_select(v_eq(x, v_zero()), v_zero(), sum), total);
    }
    return v_sum(total);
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

static lsq_split split(const double *residuals, ptrdiff_t count, double pivot)
{
    const vec at = v_set(pivot), far = v_set(INFINITY);
    vec found = v_zero(), below = v_zero(), above = far;
    for (ptrdiff_t i = 0; i < count; i += LANES) {
        const vec size = v_abs(load_or(residuals + i, count - i, NAN));
        const mask low = v_le(size, at);
        found = v_add(found, v_select(low, v_set(1), v_zero()));
        below = v_max(below, v_select(low, size, v_zero()));
        above = v_min(above, v_select(v_lt(at, size), size, far));
    }
    return (lsq_split){(ptrdiff_t)v_sum(found), v_largest(below), v_smallest(above)};
}

const lsq_robust_kernels KERNEL_TABLE(lsq_robust) = {
    score, weigh, curve, moments, family_score, linearise, deviance, stirling, gather, split,
};
