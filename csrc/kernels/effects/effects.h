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

typedef struct {
    /* rows[i] = row i of the first 1 to 4 columns. The last of them fills any lanes left over. */
    void (*pack)(const double *tile, ptrdiff_t ld, int columns, ptrdiff_t count, lsq_quad *rows);
    /* column j = (column j + lane first + j of rows) * factors[j] */
    void (*unpack)(const lsq_quad *rows, int first, int columns, ptrdiff_t count,
                   const double *factors, double *tile, ptrdiff_t ld);
    /* rows[i] -= effects[codes[i]] */
    void (*subtract)(const int32_t *codes, const lsq_quad *effects, ptrdiff_t count, lsq_quad *rows);
    /* rows[i] *= weights[i], and squares += weights[i] * rows[i]^2 from before. */
    void (*weigh)(const double *weights, ptrdiff_t count, lsq_quad *rows, lsq_quad *squares);
    /* sums[codes[i]] += rows[i] */
    void (*scatter)(const int32_t *codes, const lsq_quad *rows, ptrdiff_t count, lsq_quad *sums);
    /* out += the sums by level of weight * (a cell's total of x, less its group's mean of that) */
    void (*multiply)(const lsq_cells *cells, ptrdiff_t first, ptrdiff_t end, const lsq_quad *x,
                     lsq_quad *out);
} lsq_effects_kernels;

LSQ_FAMILY(lsq_effects_kernels, lsq_effects)

#endif
