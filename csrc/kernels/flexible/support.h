/* Support vector regression: kernel values, and sequential minimal optimisation. */
#ifndef LSQ_SUPPORT_H
#define LSQ_SUPPORT_H

#include <stddef.h>

#include "dispatch.h"

/* A panel holds this many points, feature by feature: panel[feature * LSQ_PANEL + point]. */
enum { LSQ_PANEL = 32 };

/* exp(-gamma |x - z|^2) if radial, else (gamma x.z + coef0)^degree. */
typedef struct {
    int radial, degree;
    double gamma, coef0;
    ptrdiff_t n_features;
} lsq_similarity;

/* Minimise b'Kb / 2 - y'b + epsilon |b|_1 over |b| <= bound, keeping the sum of b.
 * `gradient` is Kb - y. Rows of K and all arrays have `stride` entries, a multiple of LSQ_PANEL,
 * and those past the variables are zero. */
typedef struct {
    const double *matrix, *bound;
    double *beta, *gradient;
    double *scratch; /* 3 * stride */
    ptrdiff_t n, stride;
    double epsilon;
} lsq_dual;

typedef struct {
    /* out[i] = sum over j of coef[j] K(point i, centre j). Centres are row-major. `out` has room
     * for a whole panel. */
    void (*expand)(const lsq_similarity *k, const double *panel, int n_points,
                   const double *centres, const double *coef, ptrdiff_t n_centres, double *out);
    /* rows[j][offset + i] = K(point i, centre j), for a whole panel. */
    void (*tabulate)(const lsq_similarity *k, const double *panel, const double *centres,
                     ptrdiff_t n_centres, double *const *rows, ptrdiff_t offset);
    /* out[i] += sum over j of coef[j] rows[j][offset + i], for i below n, in whole panels. */
    void (*combine)(double *const *rows, const double *coef, ptrdiff_t n_rows, ptrdiff_t offset,
                    ptrdiff_t n, double *out);
    /* Step until no pair violates optimality by `tolerance`. Returns the number of steps. */
    ptrdiff_t (*optimise)(const lsq_dual *dual, double tolerance, ptrdiff_t max_steps);
} lsq_support_kernels;

LSQ_FAMILY(lsq_support_kernels, lsq_support)

#endif
