/* Polynomials of a tile's columns. T[k] is the Chebyshev polynomial of stretch * x. */
#ifndef LSQ_POLYNOMIAL_H
#define LSQ_POLYNOMIAL_H

#include "tile.h"

enum { LSQ_MAX_DEGREE = 100 };

typedef struct {
    /* out = factor * a * b - c, as in compensated.h; `low` is not used. */
    void (*multiply)(double factor, const double *a, const double *b, const double *c,
                     ptrdiff_t rows, ptrdiff_t low, double *out);
    /* out += sum of coef[k] * T[k] */
    void (*add_series)(const double *x, double stretch, const double *coef, int degree,
                       ptrdiff_t rows, double *out);
    /* out = factor * the same sum */
    void (*write_series)(const double *x, double stretch, const double *coef, int degree,
                         ptrdiff_t rows, double factor, double *out, lsq_ahead *ahead);
    /* plain[k] = sum(w * T[k]) for k <= 2 * degree, and with_y[k] = sum(w * y * T[k]) for
     * k <= degree. Returns sum(w * y * y). Unless `weighted`, w is 1, or 0 where x is 0 too,
     * and `plain` may be NULL. */
    double (*moments)(const double *x, double stretch, const double *y, const double *w,
                      int weighted, int degree, ptrdiff_t rows, double *plain, double *with_y,
                      lsq_ahead *ahead);
} lsq_polynomial_kernels;

LSQ_FAMILY(lsq_polynomial_kernels, lsq_polynomial)

#endif
