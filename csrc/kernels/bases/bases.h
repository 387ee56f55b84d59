/* The columns of basis functions. Any count of rows will do, and NaN gives NaN. */
#ifndef LSQ_BASES_H
#define LSQ_BASES_H

#include <stddef.h>

#include "dispatch.h"

typedef struct {
    /* Chebyshev's or Legendre's polynomials of degree 2 to `degree`, from those of degree 1 in
     * the first column. */
    void (*climb)(double *columns, ptrdiff_t ld, ptrdiff_t count, int degree, int legendre);
    /* sin and cos of 2 pi k (x + phase) / period, in pairs of columns for k = 1 to `order`. */
    void (*waves)(const double *x, ptrdiff_t count, double phase, double period, ptrdiff_t order,
                  double *out, ptrdiff_t ld);
    /* sums += ((x - centre) * stretch)^2 */
    void (*add_squares)(const double *x, ptrdiff_t count, double centre, double stretch,
                        double *sums);
    /* squares = exp(-squares / 2), or zero where that is not a normal number. */
    void (*bell)(double *squares, ptrdiff_t count);
} lsq_bases_kernels;

LSQ_FAMILY(lsq_bases_kernels, lsq_bases)

#endif
