/* The lines of a grid, which share the polynomials of their points. */
#ifndef LSQ_GRID_H
#define LSQ_GRID_H

#include "linear/tile.h"

enum { LSQ_MOST_ON_GRID = 8 };

typedef struct {
    /* With r = y * scale - offset + terms @ coef, adds terms' r to `sums` and returns r'r.
     * `terms` is a tile of at most LSQ_MOST_ON_GRID columns, of which the first is the constant.
     * `y` has just `count` values, and as many are fetched from `next`. */
    double (*project)(const double *terms, int columns, ptrdiff_t count, ptrdiff_t ld,
                      const double *y, double scale, double offset, const double *coef,
                      double *sums, const char *next);
} lsq_grid_kernels;

LSQ_FAMILY(lsq_grid_kernels, lsq_grid)

#endif
