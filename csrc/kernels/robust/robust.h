/* Losses over rows, and the searches behind a median. Any count will do. */
#ifndef LSQ_ROBUST_H
#define LSQ_ROBUST_H

#include <stddef.h>

#include "dispatch.h"

/* As Loss in losses.pxd. */
enum { LSQ_SQUARED, LSQ_HUBER, LSQ_TUKEY, LSQ_POISSON, LSQ_BINOMIAL, LSQ_GAMMA };

/* Where Huber's loss bends and Tukey's goes flat: 95% efficient on normal noise. */
#define LSQ_HUBER_CUTOFF 1.345
#define LSQ_TUKEY_CUTOFF 4.685

/* Sums over the usable rows. */
typedef struct {
    double squared_scores, curvatures, squared_curvatures, weights;
} lsq_moments;

/* The magnitudes up to a pivot: their number and the largest, and the least of the others. */
typedef struct {
    ptrdiff_t count;
    double below, above;
} lsq_split;

/* A family's rows. `weights` is NULL for ones; a row of weight 0 may hold anything. */
typedef struct {
    int family;
    const double *eta, *y, *weights;
    ptrdiff_t count;
} lsq_outcomes;

/* For Huber's and Tukey's loss, u = residuals * stretch, and NaN marks an unusable row. */
typedef struct {
    /* out = psi(u). Returns the cost. It takes no NaN. */
    double (*score)(int loss, const double *residuals, ptrdiff_t count, double stretch,
                    double *out);
    /* out = psi(u) / u */
    void (*weigh)(int loss, const double *residuals, ptrdiff_t count, double stretch, double *out);
    /* out = psi'(u) */
    void (*curve)(int loss, const double *residuals, ptrdiff_t count, double stretch, double *out);
    lsq_moments (*moments)(int loss, const double *residuals, ptrdiff_t count, double stretch);

    /* Writes the weighted scores, unless `out` is NULL. Returns the cost. */
    double (*family_score)(const lsq_outcomes *rows, double *out);
    /* The weights and targets of the next least-squares problem. `offsets` may be NULL. */
    void (*linearise)(const lsq_outcomes *rows, const double *offsets, double *weights,
                      double *targets);
    /* sums = [cost, deviance, Pearson's chi-square, squares of y - mean] */
    void (*deviance)(const lsq_outcomes *rows, double *sums);
    /* The weighted sum of log(x!) - x log(x) + x, which turns a deviance into a likelihood. */
    double (*stirling)(const double *x, const double *weights, ptrdiff_t count);

    /* Copies the magnitudes from `low` to `high` to `out`, which has room for count + 1. Returns
     * their number, and sets `below` to that of the smaller ones. NaN is neither. */
    ptrdiff_t (*gather)(const double *residuals, ptrdiff_t count, double low, double high,
                        double *out, ptrdiff_t *below);
    lsq_split (*split)(const double *residuals, ptrdiff_t count, double pivot);
} lsq_robust_kernels;

LSQ_FAMILY(lsq_robust_kernels, lsq_robust)

#endif
