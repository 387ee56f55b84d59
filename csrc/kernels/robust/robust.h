/* Residuals under Huber's or Tukey's loss, whose cutoff is k. */
#ifndef LSQ_ROBUST_H
#define LSQ_ROBUST_H

#include <stddef.h>

#include "dispatch.h"

typedef struct {
    /* u = psi(u * stretch), for a multiple of 8 rows. Returns the sum of 2 rho. */
    double (*bend)(double *u, ptrdiff_t rows, double stretch, double k, int tukey);
    /* out = psi(u) / u for u = residuals * stretch, and 0 for NaN. Any count will do. */
    void (*weigh)(const double *residuals, ptrdiff_t count, double stretch, double k, int tukey,
                  double *out);
    /* Copies the magnitudes from `low` to `high` to `out`, which has room for count + 1. Returns
     * their number, and sets `below` to that of the smaller ones. NaN is neither. */
    ptrdiff_t (*gather)(const double *residuals, ptrdiff_t count, double low, double high,
                        double *out, ptrdiff_t *below);
} lsq_robust_kernels;

LSQ_FAMILY(lsq_robust_kernels, lsq_robust)

#endif
