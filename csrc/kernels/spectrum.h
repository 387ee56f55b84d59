/* The singular values of square matrices, without their singular vectors. */
#ifndef LSQ_SPECTRUM_H
#define LSQ_SPECTRUM_H

#include <stddef.h>

#include "dispatch.h"

enum { LSQ_VALUES_AT_ONCE = 64, LSQ_LARGEST_IN_LANES = 12 };

/* Matrices are finite and row-major, and values come largest first. `scratch` is aligned. */
typedef struct {
    /* Leaves a bidiagonal form of a / unit in `scratch`, which holds (n + 9) * (n + 8) values.
     * Returns the unit, or 0 if `a` is too small to have one. */
    double (*bidiagonalise)(const double *a, ptrdiff_t n, double *scratch);
    /* Up to LSQ_VALUES_AT_ONCE values of that form, from `first` on.
     * Returns 0 if one is too far below the largest to be squared. */
    int (*bisect)(const double *scratch, ptrdiff_t n, double unit, ptrdiff_t first, double *values);
    /* All the values of `count` small matrices, one in each lane. Returns as `bisect` does. */
    int (*rotate)(const double *a, ptrdiff_t count, ptrdiff_t n, double *values);
} SpectrumKernels;

LSQ_FAMILY(SpectrumKernels, lsq_spectrum)

#endif
