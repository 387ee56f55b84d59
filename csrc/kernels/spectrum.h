/* The singular values of a square matrix, without its singular vectors. */
#ifndef LSQ_SPECTRUM_H
#define LSQ_SPECTRUM_H

#include <stddef.h>

#include "dispatch.h"

typedef struct {
    /* Fills `values`, largest first, for a finite, row-major (n, n) matrix. Returns 0 if the least
     * is too far below the largest to be squared. `scratch` holds (n + 9) * (n + 8) values. */
    int (*singular_values)(const double *a, ptrdiff_t n, double *values, double *scratch);
} SpectrumKernels;

LSQ_FAMILY(SpectrumKernels, lsq_spectrum)

#endif
