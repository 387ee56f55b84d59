/* Polynomials in plain powers, at the caller's own points. */
#ifndef LSQ_HORNER_H
#define LSQ_HORNER_H

#include <stddef.h>

#include "dispatch.h"

typedef struct {
    /* y[i] = sum of coef[k] * x[i]^k, for any n. y may be x. */
    void (*evaluate)(const double *coef, ptrdiff_t degree, const double *x, ptrdiff_t n, double *y);
} HornerKernels;

LSQ_FAMILY(HornerKernels, lsq_horner)

#endif
