/* A tile times a matrix. Tiles are as in linear/tile.h. */
#ifndef LSQ_PRODUCTS_H
#define LSQ_PRODUCTS_H

#include "linear/tile.h"

/* The rows that `transform` should be given at once, so that they stay in the second cache. */
enum { LSQ_TRANSFORM_ROWS = 48 };

/* A triangle by rows, `step` apart, with zeros below its diagonal and up to a multiple of
 * LSQ_ROW_ALIGN columns. */
typedef struct {
    const double *values;
    ptrdiff_t step;
    /* NULL for plain arithmetic. Otherwise any positive number for each row, and for each column
     * its sum of |value| / unit. The closer tile * units is to one size, the more digits last. */
    const double *units, *sizes;
} lsq_upper;

typedef struct {
    /* Column j of `out` gains tile @ vectors[j], or with `factors`, becomes factors[j] times that.
     * Only then may `rows` be any number. */
    void (*combine)(const double *tile, ptrdiff_t columns, ptrdiff_t rows, ptrdiff_t ld,
                    const double *vectors, ptrdiff_t count, ptrdiff_t step, const double *factors,
                    double *out, ptrdiff_t out_ld);
    /* tile = tile @ upper, for at most LSQ_TRANSFORM_ROWS rows. With units, the tile is in
     * double-double, and its high parts get the result, rounded once. */
    void (*transform)(double *tile, ptrdiff_t columns, ptrdiff_t rows, ptrdiff_t ld, ptrdiff_t low,
                      const lsq_upper *upper);
} lsq_product_kernels;

LSQ_FAMILY(lsq_product_kernels, lsq_products)

#endif
