/* Plain loops over a constant number of series, which the compiler vectorises. The same code then
 * serves a single long series, which has no room for idle lanes. */
#include "factor.h"

#include <float.h>
#include <string.h>

#include "simd.h"

enum { MOST = LSQ_SPLINE_LANES };
#define SEED 1e-150
#define EACH for (int s = 0; s < count; s++)
#define AT(band, entry) (band)[(entry) * count + s]

INLINE void find_gram(const lsq_spline_terms *terms, const double *weights, ptrdiff_t step,
                      double *restrict gram, const int count)
{
    memset(gram, 0, (size_t)(4 * terms->p * count) * sizeof(double));
    for (ptrdiff_t span = 0; span < terms->p - 3; span++) {
        double own[4][4][MOST], w[MOST];
        UNROLL for (int j = 0; j < 4; j++)
            UNROLL for (int k = j; k < 4; k++) EACH own[j][k][s] = AT(gram, 4 * (span + j) + k - j);
        for (ptrdiff_t i = terms->starts[span]; i < terms->starts[span + 1]; i++) {
            const double *b = terms->values + 4 * i;
            EACH w[s] = weights[s * step + i];
            EACH UNROLL for (int j = 0; j < 4; j++)
                UNROLL for (int k = j; k < 4; k++) own[j][k][s] += w[s] * b[j] * b[k];
        }
        UNROLL for (int j = 0; j < 4; j++)
            UNROLL for (int k = j; k < 4; k++) EACH AT(gram, 4 * (span + j) + k - j) = own[j][k][s];
    }
}

/* Gentleman's rotations, which need no square roots. SEED makes an empty one the identity. */
INLINE void rotate_in(double *restrict factor, const int width, double *restrict weight,
                      double *restrict row, const int count)
{
    UNROLL for (int j = 0; j < width; j++) EACH {
        const double lead = AT(row, j), before = AT(factor, 4 * j) + SEED;
        const double pivot = before + weight[s] * lead * lead, inverse = 1 / pivot;
        const double cosine = before * inverse, sine = weight[s] * lead * inverse;
        AT(factor, 4 * j) = pivot, weight[s] *= cosine;
        UNROLL for (int k = j + 1; k < width; k++) {
            const double entry = AT(row, k), own = AT(factor, 4 * j + k - j);
            AT(row, k) = entry - lead * own;
            AT(factor, 4 * j + k - j) = cosine * own + sine * entry;
        }
    }
}

/* The next row of the Gram matrix's own factor. `taken` is what earlier rows took from it. */
INLINE void next_row(const double *restrict gram, double *restrict taken, double *restrict weight,
                     double *restrict row, const int count)
{
    /* The margin keeps the pivots positive where knots outnumber the points. */
    EACH weight[s] = AT(gram, 0) * (1 + 64 * DBL_EPSILON) - AT(taken, 0);
    EACH weight[s] = weight[s] > 1e-290 ? weight[s] : 0;
    EACH row[s] = weight[s] == 0 ? 1e100 : weight[s];
    EACH {
        const double inverse = 1 / row[s];
        row[s] = 1;
        UNROLL for (int k = 1; k < 4; k++) AT(row, k) = (AT(gram, k) - AT(taken, k)) * inverse;
        UNROLL for (int i = 1; i < 4; i++)
            UNROLL for (int k = i; k < 4; k++)
                AT(taken, 4 * i + k - i) += weight[s] * AT(row, i) * AT(row, k);
    }
}

/* Takahashi's recurrence. */
INLINE void invert(const double *restrict factor, ptrdiff_t p, double *restrict band,
                   const int count)
{
    memset(band + 4 * p * count, 0, 12 * (size_t)count * sizeof(double));
    for (ptrdiff_t j = p - 1; j >= 0; j--) {
        const double *u = factor + 4 * j * count;
        double *z = band + 4 * j * count;
        EACH {
            const double a = AT(u, 1), b = AT(u, 2), c = AT(u, 3);
            AT(z, 3) = -(a * AT(z, 6) + b * AT(z, 9) + c * AT(z, 12));
            AT(z, 2) = -(a * AT(z, 5) + b * AT(z, 8) + c * AT(z, 9));
            AT(z, 1) = -(a * AT(z, 4) + b * AT(z, 5) + c * AT(z, 6));
            AT(z, 0) = 1 / AT(u, 0) - (a * AT(z, 1) + b * AT(z, 2) + c * AT(z, 3));
        }
    }
}

INLINE void factorise(const lsq_spline_terms *terms, const double *weights, ptrdiff_t step,
                      const double *alphas, double *gram, double *factor, double *band, double *edf,
                      const int count)
{
    const ptrdiff_t p = terms->p, stride = 4 * count;
    double weight[MOST], row[4 * MOST], trace[MOST] = {0};
    find_gram(terms, weights, step, gram, count);
    memset(factor, 0, (size_t)(p * stride) * sizeof(double));
    memset(band, 0, (size_t)((p + 3) * stride) * sizeof(double));
    for (ptrdiff_t j = 0; j < p; j++) {
        double *own = factor + j * stride;
        next_row(gram + j * stride, band + j * stride, weight, row, count);
        if (j < p - 3) rotate_in(own, 4, weight, row, count);
        else if (j == p - 3) rotate_in(own, 3, weight, row, count);
        else if (j == p - 2) rotate_in(own, 2, weight, row, count);
        else rotate_in(own, 1, weight, row, count);
        for (int i = 0; j < p - 3 && i < terms->n_nodes; i++) {
            const double *given = terms->penalty + 5 * (j * terms->n_nodes + i);
            EACH weight[s] = alphas[s] * given[0];
            UNROLL for (int k = 0; k < 4; k++) EACH AT(row, k) = given[1 + k];
            rotate_in(own, 4, weight, row, count);
        }
    }
    invert(factor, p, band, count);
    for (ptrdiff_t j = 0; j < 4 * p; j += 4) EACH {
        const double beside = AT(gram, j + 1) * AT(band, j + 1) +
                              AT(gram, j + 2) * AT(band, j + 2) + AT(gram, j + 3) * AT(band, j + 3);
        trace[s] += AT(gram, j) * AT(band, j) + 2 * beside;
    }
    EACH edf[s] = trace[s];
}

static void one(const lsq_spline_terms *terms, const double *weights, ptrdiff_t step,
                const double *alphas, double *gram, double *factor, double *band, double *edf)
{
    factorise(terms, weights, step, alphas, gram, factor, band, edf, 1);
}

static void many(const lsq_spline_terms *terms, const double *weights, ptrdiff_t step,
                 const double *alphas, double *gram, double *factor, double *band, double *edf)
{
    factorise(terms, weights, step, alphas, gram, factor, band, edf, MOST);
}

static void invert_one(const double *factor, ptrdiff_t p, double *band)
{
    invert(factor, p, band, 1);
}

const lsq_spline_kernels KERNEL_TABLE(lsq_spline) = {one, many, invert_one};
