/* Products with vectors of any length, and the sums of leave-one-out errors. */
#ifndef LSQ_VECTORS_H
#define LSQ_VECTORS_H

#include <stddef.h>

#include "dispatch.h"

typedef struct {
    double (*dot)(const double *a, const double *b, ptrdiff_t n);
    /* out += factor * a */
    void (*add)(const double *a, double factor, ptrdiff_t n, double *out);
    /* The same, and then b . out, in one pass. */
    double (*add_and_dot)(const double *a, double factor, ptrdiff_t n, double *out, const double *b);
    /* (a, b) = (cosine * a + sine * b, cosine * b - sine * a) */
    void (*rotate)(double *a, double *b, ptrdiff_t n, double cosine, double sine);
    /* out = a' x, for a column-major a. */
    void (*dots)(const double *a, ptrdiff_t rows, ptrdiff_t columns, ptrdiff_t ld, const double *x,
                 double *out);
    /* out = a b. Both a and out have columns `ld` apart, and `rows` is a multiple of 8.
     * b is (inner, columns), column-major without gaps. */
    void (*multiply)(const double *a, ptrdiff_t rows, ptrdiff_t inner, ptrdiff_t ld,
                     const double *b, ptrdiff_t columns, double *out);
    /* The sum of ((residual + more_residual) / (slack + more_slack))^2. `rows` is a multiple of 8. */
    double (*held_out)(const double *residual, const double *more_residual, const double *slack,
                       const double *more_slack, ptrdiff_t rows);
    /* For each row = [x | y] of width + 1 values that order[:count] lists, in turn:
     * out += factor * ((x . w - has_targets * y) * x + drift / 2). `out` may be `w`, and `drift`
     * NULL. `width` is a multiple of 4. Prefetches rows from order[:known]. */
    void (*add_errors)(const double *rows, ptrdiff_t width, const ptrdiff_t *order, ptrdiff_t count,
                       ptrdiff_t known, const double *w, int has_targets, double factor,
                       const double *drift, double *out);
} lsq_vector_kernels;

LSQ_FAMILY(lsq_vector_kernels, lsq_vectors)

#endif
