/* The innermost steps of Cholesky's and Householder's factorisations, laid out as in
 * elimination.h. Its products and substitutions do the rest. */
#ifndef LSQ_FACTORISATIONS_H
#define LSQ_FACTORISATIONS_H

#include "elimination.h"

typedef struct {
    /* to = (diag(scales) @ from).T, where `from` is (rows, columns). NULL scales are ones. */
    void (*transpose)(const double *from, ptrdiff_t from_ld, double *to, ptrdiff_t to_ld,
                      ptrdiff_t rows, ptrdiff_t columns, const double *scales);

    /* The LU factors, without exchanges, of the symmetric matrix in the upper triangle of `a`, and
     * the reciprocals of their pivots. n is at most LSQ_PANEL.
     * Returns 0 if a pivot is not positive and finite. */
    int (*factor_symmetric)(double *a, ptrdiff_t ld, ptrdiff_t n, double *reciprocals);

    /* The QR factors of n <= LSQ_PANEL columns, with LAPACK's signs. They are the rows of `v`,
     * which zeros fill up to LSQ_PANEL rows, and to a `length` of whole panels. Each becomes its
     * reflector I - tau v v', whose vector starts with zeros and a one. */
    void (*reflect_panel)(double *v, ptrdiff_t ld, ptrdiff_t length, ptrdiff_t n, double *r,
                          ptrdiff_t ldr, double *taus);
} FactorisationKernels;

LSQ_FAMILY(FactorisationKernels, lsq_factorisations)

#endif
