/* Sums and effects by level. Columns go four at a time, so that a level is one short vector. */
#ifndef LSQ_EFFECTS_H
#define LSQ_EFFECTS_H

#include <stddef.h>
#include <stdint.h>

#include "dispatch.h"

typedef struct {
    double v[4];
} lsq_quad;

/* The rows of a factor's levels, merged where they agree in every other factor. */
typedef struct {
    const ptrdiff_t *bounds; /* the cells of group g are bounds[g] to bounds[g + 1] */
    const int32_t *levels;   /* `width` for each cell */
    const double *weights;   /* or NULL, for ones */
    int width;
} lsq_cells;

/* Some rows of a factor, and its effects or sums for four columns. */
typedef struct {
    const int32_t *codes;
    lsq_quad *levels;
} lsq_levels;

/* Up to four columns of a tile, and the factors whose effects come off them. */
typedef struct {
    double *values;
    ptrdiff_t ld, count;
    int columns;
    const lsq_levels *removed;
    int n_removed;
} lsq_pack;

typedef struct {
    /* Each row less its effects: adds weight * row to its level of each of `summed`, and
     * weight * row^2 to `squares`. The last column fills any lanes left over. */
    void (*add_up)(const lsq_pack *pack, const double *weights, const lsq_levels *summed,
                   int n_summed, lsq_quad *squares);
    /* column j = (column j - lane first + j of its effects) * factors[j] */
    void (*remove)(const lsq_pack *pack, int first, const double *factors);
    /* out += the sums by level of weight * (a cell's total of x, less its group's mean of that) */
    void (*multiply)(const lsq_cells *cells, ptrdiff_t first, ptrdiff_t end, const lsq_quad *x,
                     lsq_quad *out);
} lsq_effects_kernels;

LSQ_FAMILY(lsq_effects_kernels, lsq_effects)

#endif
