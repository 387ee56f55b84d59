/* Series without gaps, which share one factorisation. Their fit is a matrix product. */
#ifndef LSQ_PROJECT_H
#define LSQ_PROJECT_H

#include "gram.h"
#include "residuals.h"

/* Sums live in HEIGHT x GROUP registers. A BLOCK of rows stays in the first cache. */
enum { GROUP = REGISTERS / 8, HEIGHT = HAS_FMA ? 6 : 4, BLOCK = 64 };
/* The residual sum may be a difference of squares that are up to this many times larger. */
#define MOST_CANCELLATION 16.0

typedef vec Group[GROUP];

/* sums[r] = the sum over k of a[r * row_step + k * step] * b[k] */
INLINE void multiply(Group *sums, const int height, const double *a, ptrdiff_t row_step,
                     ptrdiff_t step, Group *b, ptrdiff_t depth)
{
    Group held[HEIGHT];
    EACH(r, height) EACH(g, GROUP) held[r][g] = v_zero();
    for (ptrdiff_t k = 0; k < depth; k++) {
        Group right;
        EACH(g, GROUP) right[g] = v_held(b[k][g]);
        EACH(r, height) {
            const vec left = v_set(a[r * row_step + k * step]);
            EACH(g, GROUP) held[r][g] = v_fma(left, right[g], held[r][g]);
        }
    }
    EACH(r, height) EACH(g, GROUP) sums[r][g] = held[r][g];
}

/* Runs `step` with a constant `height`, on the items from `top`. */
#define FOR_EACH_HEIGHT(count, step)                                                               \
    for (ptrdiff_t top = 0, left; (left = (count) - top) > 0;) {                                   \
        if (left >= HEIGHT && left != HEIGHT + 2) { const int height = HEIGHT; step; top += height; } \
        else if (left >= 4) { const int height = 4; step; top += height; }                         \
        else if (left == 3) { const int height = 3; step; top += height; }                         \
        else if (left == 2) { const int height = 2; step; top += height; }                         \
        else { const int height = 1; step; top += height; }                                        \
    }

INLINE vec centred_y(const lsq_lane_rows *rows, const double *roots, const vec *centres,
                     ptrdiff_t i, int g)
{
    return v_mul(v_sub(v_load(rows->y + i * rows->step + g * LANES), centres[g]), v_set(roots[i]));
}

static void find_means(const lsq_lane_rows *rows, const lsq_shared_factor *shared, vec *means)
{
    Group total;
    EACH(g, GROUP) total[g] = v_zero();
    for (ptrdiff_t top = 0; top < rows->count; top += BLOCK) {
        Group sums;
        EACH(g, GROUP) sums[g] = v_zero();
        for (ptrdiff_t i = top; i < smaller(top + BLOCK, rows->count); i++)
            EACH(g, GROUP) sums[g] = v_fma(v_load(rows->y + i * rows->step + g * LANES),
                                           v_set(shared->weights[i]), sums[g]);
        EACH(g, GROUP) total[g] = v_add(total[g], sums[g]);
    }
    EACH(g, GROUP) means[g] = v_div(total[g], v_set(shared->weight));
}

INLINE void add_projections(Group *z, const int height, const double *q, ptrdiff_t p, Group *y,
                            ptrdiff_t count)
{
    Group sums[HEIGHT];
    multiply(sums, height, q, 1, p, y, count);
    EACH(r, height) EACH(g, GROUP) z[r][g] = v_add(z[r][g], sums[r][g]);
}

/* z = q.T @ y and the squares of y, for the centred and weighted y. */
static void find_projections(const lsq_lane_rows *shared_rows, const lsq_shared_factor *shared,
                             ptrdiff_t p, const vec *centres, Group *restrict z,
                             vec *restrict squares, Group *restrict y, lsq_ahead *ahead)
{
    const lsq_lane_rows rows = *shared_rows;
    const double *const roots = shared->roots;
    const ptrdiff_t share = share_ahead(ahead, (rows.count / BLOCK + 1) * (p / HEIGHT + 1));
    for (ptrdiff_t j = 0; j < p; j++) EACH(g, GROUP) z[j][g] = v_zero();
    EACH(g, GROUP) squares[g] = v_zero();
    for (ptrdiff_t first = 0; first < rows.count; first += BLOCK) {
        const ptrdiff_t count = smaller(BLOCK, rows.count - first);
        Group sums;
        EACH(g, GROUP) sums[g] = v_zero();
        for (ptrdiff_t i = 0; i < count; i++) EACH(g, GROUP) {
            const vec value = y[i][g] = centred_y(&rows, roots, centres, first + i, g);
            sums[g] = v_fma(value, value, sums[g]);
        }
        EACH(g, GROUP) squares[g] = v_add(squares[g], sums[g]);
        FOR_EACH_HEIGHT(p, fetch_ahead(ahead, share);
                        add_projections(z + top, height, shared->q + first * p + top, p, y, count))
    }
}

/* Inlined, it would share its registers with the caller's sums, and spill its own. */
#ifdef __GNUC__
__attribute__((noinline))
#endif
static void multiply_rows(Group *fitted, const double *q, ptrdiff_t p, Group *z)
{
    multiply(fitted, HEIGHT, q, p, 1, z, p);
}

INLINE void add_squared_residuals(const lsq_lane_rows *rows, const lsq_shared_factor *shared,
                                  ptrdiff_t p, const vec *centres, Group *z, ptrdiff_t top,
                                  const int height, vec *rss)
{
    Group fitted[HEIGHT];
    if (height == HEIGHT && p > HEIGHT) multiply_rows(fitted, shared->q + top * p, p, z);
    else multiply(fitted, height, shared->q + top * p, p, 1, z, p);
    EACH(g, GROUP) {
        vec sum = v_zero();
        EACH(r, height) {
            const vec gap = v_sub(centred_y(rows, shared->roots, centres, top + r, g), fitted[r][g]);
            sum = v_fma(gap, gap, sum);
        }
        rss[g] = v_add(rss[g], sum);
    }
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

/* Writes the records of one vector's `whole` lanes, unless they are doubtful. `z` is GROUP apart. */
static void finish_shared(const lsq_batch *batch, const lsq_lane_rows *rows,
                          const lsq_shared_factor *shared, const vec *z, vec centre, vec rss,
                          ptrdiff_t first, unsigned whole, vec *restrict centres)
{
    const ptrdiff_t p = batch->p, count = rows->count;
    const double *const weights = shared->weights;
    vec *const sums = centres + p + 1, *const beta = sums + 2, *const coef = beta + p;
    vec total, shares = v_zero();
    unsigned solved;
    mask close, noisy;
    sums[1] = total = v_zero();
    for (ptrdiff_t j = p - 1; j >= 0; j--) {
        beta[j] = centres[j] = v_zero(), total = v_fma(z[j * GROUP], z[j * GROUP], total);
        if (j >= batch->has_constant) sums[1] = total;
        for (ptrdiff_t k = j; k < p; k++)
            beta[j] = v_fma(v_set(shared->root[j * p + k]), z[k * GROUP], beta[j]);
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
}

static unsigned project(const lsq_batch *batch, const lsq_lane_rows *rows,
                        const lsq_shared_factor *shared, ptrdiff_t first, unsigned wanted,
                        double *scratch, lsq_ahead *ahead)
{
    const ptrdiff_t p = batch->p;
    Group *const z = (Group *)scratch, centres, squares, rss, recounted;
    unsigned whole = 0, cancelled = 0;
    mask cancels[GROUP];
    EACH(g, GROUP) centres[g] = recounted[g] = v_zero();
    if (batch->has_constant || batch->drop_nan) find_means(rows, shared, centres);
    EACH(g, GROUP) {
        unsigned lanes = is_finite(centres[g]) & wanted >> g * LANES;
        for (ptrdiff_t i = 0; rows->keep && lanes && i < rows->count; i++)
            lanes &= m_bits(is_positive(v_load(rows->keep + i * rows->step + g * LANES)));
        whole |= lanes << g * LANES;
        if (!batch->has_constant) centres[g] = v_zero();
    }
    if (!whole) return wanted;
    find_projections(rows, shared, p, centres, z, squares, z + p, ahead);
    EACH(g, GROUP) {
        vec explained = v_zero();
        for (ptrdiff_t j = 0; j < p; j++) explained = v_fma(z[j][g], z[j][g], explained);
        rss[g] = v_sub(squares[g], explained);
        cancels[g] = v_lt(v_mul(rss[g], v_set(MOST_CANCELLATION)), squares[g]);
        cancelled |= m_bits(cancels[g]) << g * LANES;
    }
    if (cancelled & whole)
        FOR_EACH_HEIGHT(rows->count,
                        add_squared_residuals(rows, shared, p, centres, z, top, height, recounted))
    for (int g = 0; g < GROUP; g++) {
        const unsigned lanes = whole >> g * LANES & ALL_LANES;
        lsq_lane_rows own = *rows;
        own.y += g * LANES;
        if (lanes)
            finish_shared(batch, &own, shared, z[0] + g, centres[g],
                          v_select(cancels[g], recounted[g], rss[g]), first + g * LANES, lanes,
                          z[p]);
    }
    return wanted & ~whole;
}

#endif
