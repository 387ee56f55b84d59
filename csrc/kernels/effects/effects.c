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

static void pack(const double *restrict tile, ptrdiff_t ld, int columns, ptrdiff_t count,
                 quad *restrict rows)
{
    const double *a = tile, *b = a + (columns > 1) * ld, *c = b + (columns > 2) * ld;
    const double *d = c + (columns > 3) * ld;
    for (ptrdiff_t i = 0; i < count; i++)
        rows[i].v[0] = a[i], rows[i].v[1] = b[i], rows[i].v[2] = c[i], rows[i].v[3] = d[i];
}

static void unpack(const quad *restrict rows, int first, int columns, ptrdiff_t count,
                   const double *factors, double *restrict tile, ptrdiff_t ld)
{
    for (int j = 0; j < columns; j++, tile += ld) {
        const double factor = factors[j], *lane = (const double *)rows + first + j;
        for (ptrdiff_t i = 0; i < count; i++) tile[i] = (tile[i] + lane[4 * i]) * factor;
    }
}

static void subtract(const int32_t *codes, const quad *restrict effects, ptrdiff_t count,
                     quad *restrict rows)
{
    for (ptrdiff_t i = 0; i < count; i++) {
        if (i + AHEAD < count) prefetch(effects + codes[i + AHEAD]);
        rows[i] = minus(rows[i], effects[codes[i]]);
    }
}

static void weigh(const double *restrict weights, ptrdiff_t count, quad *restrict rows,
                  quad *restrict squares)
{
    quad total = {{0}};
    for (ptrdiff_t i = 0; i < count; i++) {
        const quad row = rows[i], weighted = times(row, weights[i]);
        EACH_LANE total.v[lane] += weighted.v[lane] * row.v[lane];
        rows[i] = weighted;
    }
    *squares = plus(*squares, total);
}

static void scatter(const int32_t *codes, const quad *restrict rows, ptrdiff_t count,
                    quad *restrict sums)
{
    for (ptrdiff_t i = 0; i < count; i++) {
        if (i + AHEAD < count) prefetch(sums + codes[i + AHEAD]);
        sums[codes[i]] = plus(sums[codes[i]], rows[i]);
    }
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

const lsq_effects_kernels KERNEL_TABLE(lsq_effects) = {pack,  unpack,  subtract,
                                                       weigh, scatter, multiply};
