/* A fit after each row. The triangle r is column-major, with p rows and a target's column after
 * them. Its `ld` is a multiple of 8, and it is zero below the diagonal. */
#ifndef LSQ_ROTATIONS_H
#define LSQ_ROTATIONS_H

#include <stddef.h>

#include "dispatch.h"

typedef struct {
    /* Multiplies r by `root`, rotates a row of p + 1 values in, and returns the square that is left
     * of its target. That is NaN, and r spoilt, if r was singular. `spare` holds 3 ld numbers. */
    double (*rotate_in)(double *r, ptrdiff_t p, ptrdiff_t ld, double root, const double *row,
                        double *spare);
    /* For each column of |inverse of r|, a bound on its sum with each row times that term's noise.
     * The noise is relative[j] times column j's sum of magnitudes, plus what `bounds`, of `ld`
     * numbers, holds on entry. Returns the largest ratio of such a sum to its diagonal entry. */
    double (*bound_inverse)(const double *r, ptrdiff_t p, ptrdiff_t ld, const double *relative,
                            double *bounds);
    /* x = the solution of r x = the target's column. */
    void (*solve)(const double *r, ptrdiff_t p, ptrdiff_t ld, double *x);
} lsq_rotation_kernels;

LSQ_FAMILY(lsq_rotation_kernels, lsq_rotations)

#endif
