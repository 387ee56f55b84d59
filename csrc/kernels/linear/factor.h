/* From a tile into a triangle. */
#ifndef LSQ_FACTOR_H
#define LSQ_FACTOR_H

#include "tile.h"

enum { LSQ_CORNER = 16 };

/* The least-squares problem of p terms and k targets, reduced to p rows.
 * As a factor: r = [R | Q'Y] with a non-negative diagonal, and `squares` the residual sums.
 * As a Gram matrix: r = [X'X | X'Y], with anything below the diagonal, and `squares` = Y'Y. */
typedef struct {
    double *r;       /* column-major, p + k columns */
    double *squares; /* k */
    ptrdiff_t p, k;
    ptrdiff_t ld; /* at least p, and a multiple of LSQ_ROW_ALIGN */
} lsq_triangle;

typedef struct {
    /* c += a'b, for the na columns of a and the nb of b. Also writes c's rows up to the next
     * multiple of 4. With `upper`, may skip entries below the diagonal. `ahead` may be NULL. */
    void (*cross)(const double *a, ptrdiff_t na, const double *b, ptrdiff_t nb, ptrdiff_t rows,
                  ptrdiff_t ld, double *c, ptrdiff_t ldc, int upper, lsq_ahead *ahead);
    double (*dot)(const double *a, const double *b, ptrdiff_t rows);
    /* out += tile @ coef */
    void (*combine)(const double *tile, ptrdiff_t columns, ptrdiff_t rows, ptrdiff_t ld,
                    const double *coef, double *out);
    /* out = the squared norm of each row of tile @ vectors', where vectors is (count, columns). */
    void (*squared_norms)(const double *tile, ptrdiff_t columns, ptrdiff_t rows, ptrdiff_t ld,
                          const double *vectors, ptrdiff_t count, double *out);
    /* b = solve(corner', b - known), for an upper triangle of `height` <= LSQ_CORNER rows.
     * `known` is NULL, or has LSQ_CORNER rows. Also subtracts it in b's padding. */
    void (*substitute)(const double *corner, ptrdiff_t height, const double *known, double *b,
                       ptrdiff_t nb, ptrdiff_t ld);
    /* Folds a tile of p + k columns into a factor (all zero at first), and destroys the tile.
     * Scale the columns first: entries below 1e-145 count as zero, and above 1e150 overflow. */
    void (*householder)(double *tile, ptrdiff_t rows, ptrdiff_t ld, lsq_triangle *factor,
                        lsq_ahead *ahead);
} lsq_factor_kernels;

LSQ_FAMILY(lsq_factor_kernels, lsq_factor)

#endif
