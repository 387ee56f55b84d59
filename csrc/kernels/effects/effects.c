/* A quad is no wider than one vector or two, so plain loops over its lanes compile to those. */
#include "effects.h"

#include "simd.h"

typedef lsq_quad quad;

#define EACH_LANE for (int lane = 0; lane < 4; lane++)

/* Rows ahead to fetch a level for. Unsorted codes of many levels miss the cache on every row. */
enum { AHEAD = 24 };

INLINE quad plus(quad a, quad b)
{
    EACH_LANE a.v[lane] += b.v[lane];
    return a;
}

INLINE quad minus(quad a, quad b)
{
    EACH_LANE a.v[lane] -= b.v[lane];
    return a;
}

INLINE quad times(quad a, double factor)
{
    EACH_LANE a.v[lane] *= factor;
    return a;
}

INLINE void fetch_ahead(const lsq_levels *factor, ptrdiff_t i, ptrdiff_t count)
{
    prefetch(factor->levels + factor->codes[i + AHEAD < count ? i + AHEAD : i]);
}

/* The compiler keeps a constant number of factors in registers. */
#define FEW 3
#define COPY_FEW(few, all, n)                                                                      \
    lsq_levels few[FEW] = {{0}};                                                                   \
    for (int f = 0; f < FEW && f < (n); f++) few[f] = (all)[f]

INLINE void add_up_as(const lsq_pack *pack, int n_removed, const double *weights,
                      const lsq_levels *summed, int n_summed, quad *squares)
{
    const ptrdiff_t ld = pack->ld, count = pack->count;
    const double *a = pack->values, *b = a + (pack->columns > 1) * ld;
    const double *c = b + (pack->columns > 2) * ld, *d = c + (pack->columns > 3) * ld;
    COPY_FEW(off, pack->removed, n_removed);
    COPY_FEW(into, summed, n_summed);
    quad total = {{0}};
    for (ptrdiff_t i = 0; i < count; i++) {
        quad row = {{a[i], b[i], c[i], d[i]}};
        for (int f = 0; f < n_removed; f++) {
            const lsq_levels *own = n_removed <= FEW ? off + f : pack->removed + f;
            if (f == 0) fetch_ahead(own, i, count);
            row = minus(row, own->levels[own->codes[i]]);
        }
        const quad weighted = times(row, weights[i]);
        EACH_LANE total.v[lane] += weighted.v[lane] * row.v[lane];
        for (int f = 0; f < n_summed; f++) {
            const lsq_levels *own = n_summed <= FEW ? into + f : summed + f;
            if (f == 0) fetch_ahead(own, i, count);
            quad *level = own->levels + own->codes[i];
            *level = plus(*level, weighted);
        }
    }
    *squares = plus(*squares, total);
}

static void add_up(const lsq_pack *pack, const double *weights, const lsq_levels *summed,
                   int n_summed, quad *squares)
{
    const int n = pack->n_removed;
    if (n == 0 && n_summed == 1) add_up_as(pack, 0, weights, summed, 1, squares);
    else if (n == 1 && n_summed == 1) add_up_as(pack, 1, weights, summed, 1, squares);
    else if (n == 1 && n_summed == 2) add_up_as(pack, 1, weights, summed, 2, squares);
    else if (n == 2 && n_summed == 1) add_up_as(pack, 2, weights, summed, 1, squares);
    else if (n == 3 && n_summed == 1) add_up_as(pack, 3, weights, summed, 1, squares);
    else add_up_as(pack, n, weights, summed, n_summed, squares);
}

INLINE void remove_as(const lsq_pack *pack, int n_removed, int first, const double *factors)
{
    const ptrdiff_t count = pack->count;
    COPY_FEW(off, pack->removed, n_removed);
    for (int j = 0; j < pack->columns; j++) {
        double *restrict column = pack->values + j * pack->ld;
        const double factor = factors[j];
        for (ptrdiff_t i = 0; i < count; i++) {
            double value = column[i];
            for (int f = 0; f < n_removed; f++) {
                const lsq_levels *own = n_removed <= FEW ? off + f : pack->removed + f;
                value -= own->levels[own->codes[i]].v[first + j];
            }
            column[i] = value * factor;
        }
    }
}

static void remove_effects(const lsq_pack *pack, int first, const double *factors)
{
    if (pack->n_removed == 1) remove_as(pack, 1, first, factors);
    else if (pack->n_removed == 2) remove_as(pack, 2, first, factors);
    else if (pack->n_removed == 3) remove_as(pack, 3, first, factors);
    else remove_as(pack, pack->n_removed, first, factors);
}

INLINE quad total_of(const int32_t *levels, int width, const quad *restrict x)
{
    quad total = x[levels[0]];
    for (int f = 1; f < width; f++) total = plus(total, x[levels[f]]);
    return total;
}

INLINE void multiply_as(const lsq_cells *cells, int width, const double *weights, ptrdiff_t first,
                        ptrdiff_t end, const quad *restrict x, quad *restrict out)
{
    const int32_t *levels = cells->levels;
    for (ptrdiff_t group = first; group < end; group++) {
        const ptrdiff_t start = cells->bounds[group], stop = cells->bounds[group + 1];
        quad mean = {{0}};
        double weight = weights ? 0 : (double)(stop - start);
        for (ptrdiff_t i = start; i < stop; i++) {
            const quad total = total_of(levels + i * width, width, x);
            mean = plus(mean, weights ? times(total, weights[i]) : total);
            if (weights) weight += weights[i];
        }
        mean = times(mean, 1 / weight);
        for (ptrdiff_t i = start; i < stop; i++) {
            const int32_t *own = levels + i * width;
            quad left = minus(total_of(own, width, x), mean);
            if (weights) left = times(left, weights[i]);
            for (int f = 0; f < width; f++) out[own[f]] = plus(out[own[f]], left);
        }
    }
}

static void multiply(const lsq_cells *cells, ptrdiff_t first, ptrdiff_t end, const quad *x, quad *out)
{
    const double *weights = cells->weights;
    if (cells->width == 1 && !weights) multiply_as(cells, 1, NULL, first, end, x, out);
    else if (cells->width == 2 && !weights) multiply_as(cells, 2, NULL, first, end, x, out);
    else if (cells->width == 1) multiply_as(cells, 1, weights, first, end, x, out);
    else if (cells->width == 2) multiply_as(cells, 2, weights, first, end, x, out);
    else multiply_as(cells, cells->width, weights, first, end, x, out);
}

const lsq_effects_kernels KERNEL_TABLE(lsq_effects) = {add_up, remove_effects, multiply};
