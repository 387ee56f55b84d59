/* The banded factor of a penalised cubic spline, for one series or several side by side. */
#ifndef LSQ_SPLINE_FACTOR_H
#define LSQ_SPLINE_FACTOR_H

#include <stddef.h>

#include "dispatch.h"

enum { LSQ_SPLINE_LANES = 16 };

typedef struct {
    ptrdiff_t p;
    const ptrdiff_t *starts; /* of each span's points */
    const double *values;    /* (points, 4) */
    const double *penalty;   /* (spans, n_nodes, 5): a weight and a row */
    int n_nodes;
} lsq_spline_terms;

/* A band is (p, 4, series), and `band` needs three rows to spare. The series' weights lie `step`
 * apart. It leaves U'DU in `factor`, the data's Gram matrix, and the effective terms. */
typedef void (*lsq_spline_factoriser)(const lsq_spline_terms *terms, const double *weights,
                                      ptrdiff_t step, const double *alphas, double *gram,
                                      double *factor, double *band, double *edf);

typedef struct {
    lsq_spline_factoriser one, many;
    /* The band of the inverse of one U'DU. It needs three rows to spare. */
    void (*invert)(const double *factor, ptrdiff_t p, double *band);
} lsq_spline_kernels;

LSQ_FAMILY(lsq_spline_kernels, lsq_spline)

#endif
