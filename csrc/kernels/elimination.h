/* The inner steps of Gaussian elimination on one matrix.
 * Matrices are row-major doubles, and `ld` is the distance between their rows. */
#ifndef LSQ_ELIMINATION_H
#define LSQ_ELIMINATION_H

#include <stddef.h>

#include "dispatch.h"

enum {
    LSQ_PANEL = 8,   /* columns that factor_panel eliminates at once */
    LSQ_DEPTH = 128, /* the most terms in subtract_product, and rows in solve_lower and _upper */
};

/* Flags for a triangle. */
enum {
    LSQ_LOWER = 1, LSQ_UPPER = 2, /* the one that is stored; the other is never used */
    LSQ_UNIT = 4,                 /* its diagonal is taken as ones */
    LSQ_TRANSPOSED = 8,           /* solve with its transpose */
    LSQ_STAIRS = 16,              /* the right-hand side is zero above its own diagonal */
};

typedef struct {
    /* Copies n values from each row, in place or not, and pads it with zeros to whole panels.
     * Returns the largest magnitude, or NaN if a value is not finite. */
    double (*copy_rows)(const double *from, ptrdiff_t from_ld, double *to, ptrdiff_t to_ld,
                        ptrdiff_t rows, ptrdiff_t n);

    /* Exchanges rows i and swaps[i], for each i from first to before last, over a `width` that is
     * a whole number of panels. */
    void (*swap_rows)(double *a, ptrdiff_t ld, ptrdiff_t width, const ptrdiff_t *swaps,
                      ptrdiff_t first, ptrdiff_t last);

    /* Factors the LSQ_PANEL columns from a[first][first] down to row n, with partial pivoting, and
     * sets their `swaps`. A diagonal entry gives way only to one over `loyalty` times its size.
     * A zero or subnormal pivot eliminates nothing. `scratch` holds LSQ_PANEL entries for each row,
     * with n rounded up to whole panels, and is aligned to 64 bytes. */
    void (*factor_panel)(double *a, ptrdiff_t ld, ptrdiff_t first, ptrdiff_t n, ptrdiff_t *swaps,
                         double loyalty, double *scratch);

    /* c -= a @ b, where c is (rows, width) and b is (depth, width). */
    void (*subtract_product)(double *c, ptrdiff_t ldc, const double *a, ptrdiff_t lda,
                             const double *b, ptrdiff_t ldb, ptrdiff_t rows, ptrdiff_t width,
                             ptrdiff_t depth);

    /* b = inv(L) @ b for the (n, n) lower triangle L of `lu`. Takes LSQ_UNIT and LSQ_STAIRS. */
    void (*solve_lower)(const double *lu, ptrdiff_t ld, ptrdiff_t n, double *b, ptrdiff_t ldb,
                        ptrdiff_t width, int flags);

    /* b = inv(U) @ b for the upper triangle U of `lu`. Takes LSQ_UNIT. */
    void (*solve_upper)(const double *lu, ptrdiff_t ld, ptrdiff_t n, double *b, ptrdiff_t ldb,
                        ptrdiff_t width, int flags);

    /* x = inv(U) @ (inv(L) @ x + e), for any n. Each entry of e is `push` or its negative,
     * whichever makes that entry of x larger. */
    void (*solve_vector)(const double *lu, ptrdiff_t ld, ptrdiff_t n, double *x, double push);

    /* x = inv(T) @ x for a triangle of any n. A complex one cannot be LSQ_TRANSPOSED. */
    void (*solve_triangle)(const double *t, ptrdiff_t ld, ptrdiff_t n, double *x, int flags);
} EliminationKernels;

LSQ_FAMILY(EliminationKernels, lsq_elimination)
/* For entries that are pairs of doubles, with no `loyalty`. Widths and `ld` still count doubles,
 * LSQ_DEPTH holds half as many, and the real kernels copy and swap the rows. */
LSQ_FAMILY(EliminationKernels, lsq_complex_elimination)

#endif
