/* The dense layers of a neural network. */
#ifndef LSQ_LAYERS_H
#define LSQ_LAYERS_H

#include <stddef.h>

#include "dispatch.h"

/* Rows of b, c, start and `after` are read and written up to a multiple of this. */
enum { LSQ_LAYER_PADDING = 8 };

typedef enum { LSQ_IDENTITY, LSQ_RELU, LSQ_LOGISTIC, LSQ_TANH, LSQ_DECAY } lsq_activation;

/* c = start + a b, for an m by k matrix a with any strides. */
typedef struct {
    ptrdiff_t m, n, k;
    const double *a;
    ptrdiff_t a_row, a_column;
    const double *b;
    ptrdiff_t b_row;
    const double *start; /* NULL for zeros. It may be c, or one row with a stride of 0. */
    ptrdiff_t start_row;
    double *c;
    ptrdiff_t c_row;
    lsq_activation activation;
    /* If NULL, c is then activated. Otherwise this holds activated values, laid out as c, and c is
     * multiplied by the activation's slope there. */
    const double *after;
} lsq_product;

typedef struct {
    void (*multiply)(const lsq_product *product);
    /* In place, for a padded count. LSQ_DECAY is exp of values that are not positive. */
    void (*activate)(lsq_activation activation, double *values, ptrdiff_t n);
    /* to[j * to_row + i] = from[i * from_row + j], for LSQ_LAYER_PADDING rows i and a padded n. */
    void (*transpose)(const double *from, ptrdiff_t from_row, ptrdiff_t n, double *to,
                      ptrdiff_t to_row);
} lsq_layer_kernels;

LSQ_FAMILY(lsq_layer_kernels, lsq_layers)

#endif
