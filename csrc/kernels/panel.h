/* factor_panel of elimination.h, for entries of PARTS doubles: 1 if real, 2 if complex. */
#include <float.h>

#include "elimination.h"
#include "simd.h"

#define PANEL LSQ_PANEL
#define WIDTH (PANEL * PARTS)

static const double LANE_NUMBERS[] = {0, 1, 2, 3, 4, 5, 6, 7};

INLINE ptrdiff_t smaller(ptrdiff_t a, ptrdiff_t b) { return a < b ? a : b; }

/* The panel is kept in groups of LANES rows, one vector per part of each column. */
INLINE double *panel_row(double *panel, size_t i)
{
    return panel + i / LANES * (LANES * WIDTH) + i % LANES;
}

/* The largest magnitude that each lane has seen, and the first row that had it. */
typedef struct {
    vec size, row;
} Search;

INLINE void consider(Search *best, const vec *entry, vec row)
{
    const vec size = PARTS == 1 ? v_abs(entry[0]) : v_add(v_abs(entry[0]), v_abs(entry[PARTS - 1]));
    best->row = v_select(v_lt(best->size, size), row, best->row);
    best->size = v_max(best->size, size);
}

/* In range even if the search met NaN. */
INLINE ptrdiff_t best_row(Search best, ptrdiff_t rows)
{
    const mask winners = v_eq(best.size, v_set(v_largest(best.size)));
    return (ptrdiff_t)v_smallest(v_select(winners, best.row, v_set((double)(rows - 1))));
}

/* 1 / (real + i imaginary), or zero for a zero or subnormal number. */
INLINE void invert(double *inverse, double real, double imaginary)
{
    const double size = fabs(real) + fabs(imaginary), unit = size >= DBL_MIN ? 1 / size : 0;
    const double x = real * unit, y = imaginary * unit;
    const double scale = unit ? unit / (x * x + y * y) : 0;
    inverse[0] = x * scale, inverse[1] = -y * scale;
}

/* to -= a * b, part by part. */
INLINE void subtract_entry(vec *to, const vec *a, const vec *b)
{
    UNROLL for (int p = 0; p < PARTS; p++) to[p] = v_fnma(a[0], b[p], to[p]);
#if PARTS == 2
    to[0] = v_fma(a[1], b[1], to[0]), to[1] = v_fnma(a[1], b[0], to[1]);
#endif
}

static void factor_panel(double *a, ptrdiff_t ld, ptrdiff_t first, ptrdiff_t n, ptrdiff_t *swaps,
                         double loyalty, double *panel)
{
    const ptrdiff_t rows = n - first;
    Search best = {v_zero(), v_zero()};
    vec row = v_load(LANE_NUMBERS);
    a += first * ld + first * PARTS;

    for (ptrdiff_t i = 0; i < rows; i += LANES, row = v_add(row, v_set(LANES))) {
        UNROLL for (int j = 0; j < WIDTH; j += LANES) {
            vec block[LANES];
            UNROLL for (int r = 0; r < LANES; r++)
                block[r] = i + r < rows ? v_load(a + (i + r) * ld + j) : v_zero();
            v_transpose(block);
            UNROLL for (int c = 0; c < LANES; c++)
                v_store(panel + i * WIDTH + (j + c) * LANES, block[c]);
            if (j == 0) consider(&best, block, row);
        }
    }

    UNROLL for (int k = 0; k < PANEL; k++) {
        if (k >= rows) return;
        /* The pivot row is final and leaves the panel. Zeros take its place, so no masks. */
        ptrdiff_t chosen = best_row(best, rows);
        double *pivot_row = panel_row(panel, (size_t)chosen), *top = panel_row(panel, (size_t)k);
        if (PARTS == 1 && loyalty > 1 && loyalty * fabs(top[k * LANES]) >= fabs(pivot_row[k * LANES]))
            chosen = k, pivot_row = top;
#if PARTS == 1
        const double pivot = pivot_row[k * LANES];
        const double divisor = fabs(pivot) >= DBL_MIN ? pivot : INFINITY;
        const vec reciprocal = v_set(1 / divisor);
#else
        double inverse[2];
        invert(inverse, -pivot_row[2 * k * LANES], -pivot_row[(2 * k + 1) * LANES]);
        const vec minus_reciprocal[2] = {v_set(inverse[0]), v_set(inverse[1])};
#endif
        vec u[WIDTH];
        swaps[first + k] = first + chosen;
        UNROLL for (int j = 0; j < WIDTH; j++) {
            const double value = pivot_row[j * LANES];
            pivot_row[j * LANES] = top[j * LANES];
            top[j * LANES] = 0;
            a[k * ld + j] = value;
            u[j] = v_set(value);
        }
        best.size = v_zero(), best.row = v_set(k + 1);
        row = v_add(v_load(LANE_NUMBERS), v_set((k + 1) / LANES * LANES));
        for (ptrdiff_t i = (k + 1) / LANES * LANES; i < rows; i += LANES) {
            vec *group = (vec *)(panel + i * WIDTH), *column = group + k * PARTS;
#if PARTS == 1
            /* True quotients make equal rows of a small matrix cancel exactly. */
            const vec multiplier[1] = {
                n <= PANEL ? v_div(*column, v_set(divisor)) : v_mul(*column, reciprocal)};
#else
            vec multiplier[2] = {v_zero(), v_zero()};
            subtract_entry(multiplier, column, minus_reciprocal);
#endif
            UNROLL for (int p = 0; p < PARTS; p++) column[p] = multiplier[p];
            UNROLLED(j, k + 1, PANEL, PANEL) {
                subtract_entry(group + j * PARTS, multiplier, u + j * PARTS);
                if (j == k + 1) consider(&best, group + j * PARTS, row);
            }
            row = v_add(row, v_set(LANES));
        }
    }

    for (ptrdiff_t i = PANEL; i < rows; i += LANES) {
        UNROLL for (int j = 0; j < WIDTH; j += LANES) {
            vec block[LANES];
            UNROLL for (int c = 0; c < LANES; c++)
                block[c] = v_load(panel + i * WIDTH + (j + c) * LANES);
            v_transpose(block);
            UNROLL for (int r = 0; r < LANES; r++)
                if (i + r < rows) v_store(a + (i + r) * ld + j, block[r]);
        }
    }
}
