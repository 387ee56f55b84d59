/* Products with the rows of a logistic regression, and its probabilities. */
#ifndef LSQ_LIKELIHOOD_H
#define LSQ_LIKELIHOOD_H

#include <stddef.h>

#include "dispatch.h"

enum { LSQ_LIKELIHOOD_ROWS = 64 };

/* The log-odds of a row x are coef[0] + (x - centre) . coef[1:]. */
typedef struct {
    const double *centre, *coef;
    ptrdiff_t n_features;
} lsq_log_odds;

typedef struct {
    /* For up to LSQ_LIKELIHOOD_ROWS contiguous rows, sums += factors @ (x - centre). */
    void (*add_rows)(const lsq_log_odds *model, const double *x, const double *factors, int n_rows,
                     double *sums);
    /* For such rows. `odds` has room for LSQ_LIKELIHOOD_ROWS. */
    void (*log_odds)(const lsq_log_odds *model, const double *x, int n_rows, double *odds);
    /* pairs[2 * i + c] = the probability of class c. */
    void (*probabilities)(const double *odds, ptrdiff_t n, double *pairs);
} lsq_likelihood_kernels;

LSQ_FAMILY(lsq_likelihood_kernels, lsq_likelihood)

#endif
