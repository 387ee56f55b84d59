/* The weights that keep a baseline under its peaks. */
#ifndef LSQ_PEAKS_H
#define LSQ_PEAKS_H

#include <stddef.h>

#include "dispatch.h"

typedef struct {
    /* Of the residuals whose sign is not `sign`: how many, their sizes' sum, and their squares'. */
    void (*far_side)(const double *residuals, ptrdiff_t n, double sign, double *sums);
    /* 1 / (1 + exp(slope * residual - shift)), and no less than `least`. */
    void (*logistic)(const double *residuals, ptrdiff_t n, double slope, double shift, double least,
                     double *weights);
} lsq_peaks_kernels;

LSQ_FAMILY(lsq_peaks_kernels, lsq_peaks)

#endif
