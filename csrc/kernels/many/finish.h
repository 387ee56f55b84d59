/* From the factors in the lanes to the members' records. */
#ifndef LSQ_FINISH_H
#define LSQ_FINISH_H

#include <float.h>
#include <stdint.h>

#include "simd.h"

#include "lanes.h"

/* These match the single solver, so that a member stays here only if that would not refine it. */
#define WORST_CONDITION 100.0
#define ROUNDINGS 128.0
#define BEST_FIT_PER_ROW 1e4
#define WORST_FIT_PER_ROW 1e4
/* Tighter than the single solver's, which would refine members this small. */
#define WORST_SQUARED_FOR_GRAM 64.0
/* Longer windows need be accurate only beside their standard errors. */
#define LONGEST_REFIT 256.0

/* Entry (j, k >= j) of an upper triangle with n columns, stored by rows. */
INLINE ptrdiff_t at(ptrdiff_t j, ptrdiff_t k, ptrdiff_t n) { return j * (2 * n - j - 1) / 2 + k; }

/* A product of weights, as mantissa * 2^exponent. */
typedef struct {
    vec mantissa, exponent;
} Product;

INLINE Product multiplied(Product a, vec factor)
{
    const vec product = v_mul(a.mantissa, v_mul(factor, v_set(0x1p60))); /* never subnormal */
    a.mantissa = v_mantissa(product);
    a.exponent = v_add(a.exponent, v_sub(v_exponent(product), v_set(60)));
    return a;
}

/* What is known of each lane's rows, besides the factor. */
typedef struct {
    vec count, weight;
    Product product;
    const vec *centres; /* for each term, then y */
    unsigned flat;      /* lanes whose y is exactly its centre */
    unsigned exact_rss; /* lanes whose residuals were taken in double-double */
    unsigned refined;   /* lanes whose factor has been corrected by an exact gradient */
    int is_from_gram;
    const vec *precise_beta; /* NULL, or from a double-double factor: beta, then the constant */
    /* NULL, unless the terms are powers of x - anchor: then beta for the powers of x itself.
     * `blur` is how many times larger the terms' squared errors are than their rounding. */
    const vec *in_powers;
    vec anchor, blur;
} Facts;

/* Among the wanted lanes. */
typedef struct {
    unsigned left;  /* were not written */
    unsigned noisy; /* could be solved, but lose digits to their large residuals */
    unsigned rough; /* could be solved, but lose digits even beside their standard errors */
} Doubts;

INLINE mask is_positive(vec a) { return v_lt(v_zero(), a); }
INLINE vec only(mask m, vec a) { return v_select(m, a, v_zero()); }

/* Squares well inside the range of a double. */
INLINE unsigned in_range(vec a)
{
    return m_bits(m_and(v_lt(v_set(1e-200), a), v_lt(a, v_set(1e200))));
}

INLINE unsigned is_finite(vec a) { return m_bits(v_lt(v_abs(a), v_set(INFINITY))); }

/* Large residuals cost the condition twice. `condition` is the squared norm of the root for terms
 * of norm 1, and `size` the sum of the squares of each term's share in the fit. */
INLINE mask is_noisy(ptrdiff_t p, vec condition, vec rss, vec count, vec size)
{
    const vec worst = v_sub(condition, v_set((double)(p - 1))); /* the other directions give 1 */
    const vec allowed = v_mul(v_mul(count, size), v_set(WORST_FIT_PER_ROW));
    return v_lt(allowed, v_mul(v_mul(worst, worst), rss));
}

/* Row i's weight: 0 if the row is left out, and NaN if the weight breaks the rules. */
INLINE vec row_weight(const lsq_batch *batch, const lsq_lane_rows *rows, ptrdiff_t i,
                      ptrdiff_t n_inputs)
{
    const ptrdiff_t row = i * rows->step;
    vec keep = rows->keep ? v_load(rows->keep + row) : v_set(1), given, weight;
    mask legal;
    if (batch->drop_nan) {
        vec value = v_load(rows->y + row);
        mask known = v_eq(value, value);
        for (ptrdiff_t j = 0; j < n_inputs; j++) {
            value = v_load(rows->inputs + j * LANES + row);
            known = m_and(known, v_eq(value, value));
        }
        keep = only(known, keep);
    }
    if (!rows->weights) return keep;
    given = v_load(rows->weights + row);
    if (batch->drop_nan) keep = only(v_eq(given, given), keep);
    if (batch->are_sigmas) {
        weight = v_div(v_set(batch->weight_scale), given);
        weight = v_mul(weight, weight);
    } else {
        keep = v_select(v_eq(given, v_zero()), v_zero(), keep);
        weight = v_mul(given, v_set(batch->weight_scale));
    }
    legal = m_and(is_positive(given), v_lt(given, v_set(INFINITY)));
    return only(is_positive(keep), v_select(legal, v_max(weight, v_set(0x1p-1074)), v_set(NAN)));
}

INLINE void write_lane(const vec *fields, ptrdiff_t count, int lane, double *out)
{
    for (ptrdiff_t j = 0; j < count; j++)
        memcpy(out + j, (const char *)(fields + j) + lane * sizeof(double), sizeof(double));
}

INLINE ptrdiff_t member_in(const lsq_batch *batch, ptrdiff_t first, ptrdiff_t spacing, int lane)
{
    return batch->members ? batch->members[lane] : first + lane * spacing;
}

/* coef = to_user @ [constant, beta[1:]]. Returns the lanes where that is finite. */
INLINE unsigned to_user(const double *matrix, const ptrdiff_t p, vec constant, const vec *beta,
                        vec *coef)
{
    vec size = v_zero();
    for (ptrdiff_t j = 0; j < p; j++) {
        vec sum = v_zero();
        for (ptrdiff_t k = p - 1; k >= j; k--)
            sum = v_fma(v_set(matrix[j * p + k]), k ? beta[k] : constant, sum);
        coef[j] = sum, size = v_add(size, v_abs(sum));
    }
    return is_finite(size);
}

/* `factor` is the triangle of [terms | y] without square roots: D on the diagonal and a unit
 * triangle U above it, with R = sqrt(D) U. Lane l is member first + l * spacing. */
INLINE Doubts finish(const lsq_batch *batch, const ptrdiff_t p, const vec *restrict factor,
                     const Facts *facts, ptrdiff_t first, ptrdiff_t spacing, unsigned wanted,
                     vec *restrict scratch)
{
    const ptrdiff_t n = p + 1, lead = batch->weighted ? 3 : 1;
    const int has_constant = batch->has_constant;
    vec *const coef = scratch, *const sums = coef + p, *const beta = sums + 2;
    vec *const inverse_roots = beta + p, *const own = inverse_roots + p, *const root = own + lead;
    const vec rss = factor[at(p, p, n)];
    vec tss = rss, total = rss, size = facts->weight, condition = v_zero(), noise = v_zero();
    const vec count = facts->count, *const precise = facts->precise_beta;
    const double slack = precise ? 1 / (DBL_EPSILON * DBL_EPSILON) : 1;
    const double worst =
        facts->is_from_gram ? WORST_SQUARED_FOR_GRAM + p : WORST_CONDITION * WORST_CONDITION;
    vec constant, shares = v_zero();
    Doubts doubts;
    unsigned ranged = in_range(facts->weight), independent = ALL_LANES, few, solved, finite;
    unsigned sound, quiet;
    for (ptrdiff_t j = p - 1; j >= 0; j--) {
        const vec d = factor[at(j, j, n)], u = factor[at(j, p, n)];
        vec norm = d, squares, blur;
        beta[j] = u, total = v_fma(v_mul(d, u), u, total);
        if (j >= has_constant) tss = total;
        root[at(j, j, p)] = inverse_roots[j] = v_div(v_set(1), v_sqrt(d));
        squares = v_mul(inverse_roots[j], inverse_roots[j]);
        for (ptrdiff_t k = j + 1; k < p; k++) {
            vec entry = v_zero();
            beta[j] = v_fnma(factor[at(j, k, n)], beta[k], beta[j]);
            for (ptrdiff_t i = j + 1; i <= k; i++)
                entry = v_fnma(factor[at(j, i, n)], root[at(i, k, p)], entry);
            root[at(j, k, p)] = entry, squares = v_fma(entry, entry, squares);
        }
        for (ptrdiff_t i = 0; i < j; i++)
            norm = v_fma(v_mul(factor[at(i, i, n)], factor[at(i, j, n)]), factor[at(i, j, n)], norm);
        size = v_add(size, norm), independent &= m_bits(is_positive(d));
        ranged &= in_range(norm) | m_bits(v_eq(norm, v_zero()));
        shares = v_fma(v_mul(beta[j], norm), beta[j], shares);
        norm = v_max(norm, v_mul(facts->weight, v_set(batch->least_norm * batch->least_norm)));
        condition = v_fma(norm, squares, condition);
        /* The stored values were rounded at their own size, before any shift. */
        blur = v_mul(v_add(facts->centres[j], v_set(batch->shifts[j])), v_set(DBL_EPSILON / 2));
        blur = v_mul(v_mul(blur, blur), facts->weight);
        if (batch->precision[j] > 0) { /* as the single solver's stored_noise */
            const vec whole = v_fma(blur, v_set(4 / (DBL_EPSILON * DBL_EPSILON)), norm);
            blur = v_min(v_mul(whole, v_set(batch->precision[j] * batch->precision[j])),
                         v_mul(norm, v_set(1.0 / 16)));
        }
        noise = v_fma(blur, squares, noise);
    }
    if (facts->in_powers) condition = v_mul(condition, facts->blur);
    noise = v_fma(condition, v_set(ROUNDINGS * ROUNDINGS * DBL_EPSILON * DBL_EPSILON), noise);
    sums[0] = rss, sums[1] = tss, own[0] = facts->count;
    constant = beta[0] = v_add(beta[0], facts->centres[p]);
    for (ptrdiff_t j = 1; j < p; j++) constant = v_fnma(facts->centres[j], beta[j], constant);
    if (precise) {
        for (ptrdiff_t j = 0; j < p; j++) beta[j] = precise[j];
        constant = precise[p];
    }
    if (p == has_constant) shares = v_mul(v_mul(constant, facts->weight), constant);
    for (ptrdiff_t j = 0; j < batch->n_shifted; j++)
        root[p * n / 2 + j] = facts->in_powers ? facts->anchor : facts->centres[j + 1];
    finite = is_finite(v_add(size, total));
    ranged &= finite & (in_range(total) | facts->flat);
    few = m_bits(v_lt(count, v_set(batch->fewest_rows)));
    for (int l = 0; l < LANES && first + l * spacing < batch->n_filling; l++) few |= 1u << l;
    few = (few | batch->unfilled) & finite;
    independent &= m_bits(v_le(noise, v_set(batch->is_last_resort ? 1 : 0.01)));
    solved = ranged & independent & ~few;
    if (facts->in_powers) constant = facts->in_powers[0];
    solved &= to_user(batch->to_user, p, constant, facts->in_powers ? facts->in_powers : beta, coef);
    sound = m_bits(v_le(total, v_mul(v_mul(rss, count), v_set(BEST_FIT_PER_ROW))));
    sound = (sound | facts->exact_rss) & m_bits(v_le(condition, v_set(worst * slack)));
    quiet = ~m_bits(is_noisy(p, condition, rss, count, v_mul(shares, v_set(slack))));
    quiet |= facts->refined;
    doubts.noisy = wanted & solved & sound & ~quiet, doubts.rough = wanted & solved & ~sound;
    if (doubts.noisy)
        doubts.rough |= doubts.noisy & m_bits(is_noisy(p, condition, rss, count,
                                                       v_add(shares, v_div(rss, count))));
    if (facts->in_powers) quiet |= m_bits(v_lt(v_set(LONGEST_REFIT), count)) & ~doubts.rough;
    if (!batch->is_last_resort) solved &= sound & quiet;
    doubts.left = batch->is_last_resort ? 0 : wanted & ~(solved | few), wanted &= ~doubts.left;
    for (int l = 0; l < LANES; l++) {
        const ptrdiff_t member = member_in(batch, first, spacing, l);
        double *record, product[2];
        if (!(wanted >> l & 1)) continue;
        record = batch->own + member * batch->own_width;
        batch->routes[member] = LSQ_IN_LANES;
        write_lane(coef, p, l, batch->coef + member * p);
        write_lane(sums, p + 2, l, batch->sums + member * (p + 2));
        write_lane(own, 1, l, record);
        write_lane(root, p * n / 2, l, record + lead);
        write_lane(root + p * n / 2, batch->n_shifted, l, record + lead + p * n / 2);
        if (lead > 1) {
            write_lane(&facts->weight, 1, l, record + 1);
            write_lane(&facts->product.mantissa, 1, l, product);
            write_lane(&facts->product.exponent, 1, l, product + 1);
            record[2] = log(product[0]) + product[1] * 0.693147180559945309417;
        }
        if (!(solved >> l & 1))
            batch->status[member] = few >> l & 1                       ? LSQ_TOO_FEW_ROWS
                                    : (ranged & ~independent) >> l & 1 ? LSQ_RANK_DEFICIENT
                                                                       : LSQ_NOT_FINITE;
    }
    return doubts;
}

#endif
