/* Tiles in double-double. The low part of an entry lies `low` doubles after its high part. */
#ifndef LSQ_COMPENSATED_H
#define LSQ_COMPENSATED_H

#include "tile.h"

typedef struct {
    double high, low;
} lsq_pair;

typedef struct {
    /* column = the plain doubles in it, minus offset * keep, exactly. */
    void (*shift)(double *column, const double *keep, double offset, ptrdiff_t rows, ptrdiff_t low);
    /* out = factor * a * b - c. Either b or c may be NULL, and out may be any of them. */
    void (*multiply)(double factor, const double *a, const double *b, const double *c,
                     ptrdiff_t rows, ptrdiff_t low, double *out);
    /* out -= tile @ coef */
    void (*subtract)(const double *tile, ptrdiff_t columns, ptrdiff_t rows, ptrdiff_t ld,
                     ptrdiff_t low, const lsq_pair *coef, double *out);
    /* The tile's high parts become tile @ upper, rounded once. `upper` is a triangle by rows, `step`
     * apart, with zeros below its diagonal and up to a multiple of LSQ_ROW_ALIGN columns. */
    void (*transform)(double *tile, ptrdiff_t columns, ptrdiff_t rows, ptrdiff_t ld, ptrdiff_t low,
                      const double *upper, ptrdiff_t step);
    /* sums += tile' @ vector */
    void (*add_dots)(const double *tile, ptrdiff_t columns, ptrdiff_t rows, ptrdiff_t ld,
                     ptrdiff_t low, const double *vector, lsq_pair *sums);
} lsq_compensated_kernels;

LSQ_FAMILY(lsq_compensated_kernels, lsq_compensated)

#endif
