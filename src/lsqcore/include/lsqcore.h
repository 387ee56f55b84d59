/* lsqcore for C and C++ extensions. Add lsqcore.get_include() to the include path; link nothing.
 *
 *     static const lsqcore_api *lsq;
 *     if (!(lsq = lsqcore_import())) return -1;          once, in the module's initialisation
 *     status = lsq->solve(LSQCORE_ROW_MAJOR, ...);       with or without the GIL
 *
 * Every function runs on the calling thread, allocates nothing and never takes the GIL.
 *
 *   layout, ld   With LSQCORE_ROW_MAJOR, a[i * lda + j] is row i and column j of a. With
 *                LSQCORE_COLUMN_MAJOR, a[j * lda + i] is. A call's matrices share one layout.
 *   work         Scratch of any alignment, for one call at a time. The *_work_bytes functions give
 *                its size, or 0 if the sizes are invalid. It serves fewer rows or points too.
 *   outputs      May overwrite the inputs. They are written only when the status is LSQCORE_OK.
 */
#ifndef LSQCORE_H
#define LSQCORE_H

#include <Python.h>
#include <stddef.h>

/* Rises when functions are added to the end of the table. */
#define LSQCORE_API_VERSION 2

enum { LSQCORE_ROW_MAJOR = 101, LSQCORE_COLUMN_MAJOR = 102 }; /* the values of CBLAS and LAPACKE */

enum {
    LSQCORE_OK = 0,
    LSQCORE_SINGULAR = 1,       /* the data does not determine the answer, to working precision */
    LSQCORE_BAD_VALUE = 2,      /* NaN, infinity or a negative weight */
    LSQCORE_OVERFLOW = 3,       /* the answer is too large for a double */
    LSQCORE_BAD_ARGUMENT = 4,   /* a size, layout, leading dimension or NULL pointer */
    LSQCORE_SMALL_WORKSPACE = 5,
    LSQCORE_NOT_DEFINITE = 6,   /* the matrix is not positive definite */
    LSQCORE_UNSETTLED = 7       /* the search for the coefficients that are zero did not end */
};

enum { LSQCORE_LOWER = 1, LSQCORE_UPPER = 2, LSQCORE_UNIT_DIAGONAL = 4, LSQCORE_TRANSPOSED = 8 };

#ifdef __cplusplus
extern "C" {
#endif

typedef struct {
    /* The installed library serves headers from oldest_version to version. */
    int version, oldest_version;

    /* A constant sentence that explains a status. */
    const char *(*message)(int status);

    /* Solves a x = b, where a is n by n, and b and x are n by n_rhs. */
    size_t (*solve_work_bytes)(ptrdiff_t n, ptrdiff_t n_rhs);
    int (*solve)(int layout, ptrdiff_t n, ptrdiff_t n_rhs, const double *a, ptrdiff_t lda,
                 const double *b, ptrdiff_t ldb, double *x, ptrdiff_t ldx, void *work,
                 size_t work_bytes);

    /* Sets x to the inverse of a. */
    size_t (*inv_work_bytes)(ptrdiff_t n);
    int (*inv)(int layout, ptrdiff_t n, const double *a, ptrdiff_t lda, double *x, ptrdiff_t ldx,
               void *work, size_t work_bytes);

    /* Minimises |a x - b|, where a is m by n with n > 0, b is m by n_rhs, and x is n by n_rhs.
     * rss, unless NULL, gets the n_rhs residual sums of squares. Dependent columns, and so m < n,
     * are LSQCORE_SINGULAR. */
    size_t (*lstsq_work_bytes)(ptrdiff_t m, ptrdiff_t n, ptrdiff_t n_rhs);
    int (*lstsq)(int layout, ptrdiff_t m, ptrdiff_t n, ptrdiff_t n_rhs, const double *a,
                 ptrdiff_t lda, const double *b, ptrdiff_t ldb, double *x, ptrdiff_t ldx,
                 double *rss, void *work, size_t work_bytes);

    /* Fits a polynomial of degree 0 to 100 to n points. coef gets degree + 1 values, lowest power
     * first. weights, unless NULL, multiply the squared residuals, and a point of zero weight is
     * left out whatever it holds. rss, unless NULL, gets the weighted residual sum of squares. */
    size_t (*polyfit_work_bytes)(ptrdiff_t n, ptrdiff_t degree);
    int (*polyfit)(ptrdiff_t n, ptrdiff_t degree, const double *x, const double *y,
                   const double *weights, double *coef, double *rss, void *work,
                   size_t work_bytes);

    /* y[i] = coef[0] + coef[1] x[i] + ... at n points. NaN and infinity pass through. y may be x
     * itself, but may not otherwise overlap x or coef. */
    int (*polyval)(ptrdiff_t n, ptrdiff_t degree, const double *coef, const double *x, double *y);

    /* Since version 2. */

    /* Sets x to the lower triangular factor with x x' = a, and zeros above its diagonal. Only the
     * lower triangle of a is read. */
    size_t (*cholesky_work_bytes)(ptrdiff_t n);
    int (*cholesky)(int layout, ptrdiff_t n, const double *a, ptrdiff_t lda, double *x,
                    ptrdiff_t ldx, void *work, size_t work_bytes);

    /* As solve, for a positive definite a. Only its lower triangle is read. */
    size_t (*solve_definite_work_bytes)(ptrdiff_t n, ptrdiff_t n_rhs);
    int (*solve_definite)(int layout, ptrdiff_t n, ptrdiff_t n_rhs, const double *a, ptrdiff_t lda,
                          const double *b, ptrdiff_t ldb, double *x, ptrdiff_t ldx, void *work,
                          size_t work_bytes);

    /* As solve, for a triangular a. `triangle` is LSQCORE_LOWER or LSQCORE_UPPER, plus any of the
     * other two flags. Only a zero on the diagonal is LSQCORE_SINGULAR. */
    size_t (*solve_triangular_work_bytes)(ptrdiff_t n, ptrdiff_t n_rhs);
    int (*solve_triangular)(int layout, int triangle, ptrdiff_t n, ptrdiff_t n_rhs, const double *a,
                            ptrdiff_t lda, const double *b, ptrdiff_t ldb, double *x, ptrdiff_t ldx,
                            void *work, size_t work_bytes);

    /* As lstsq for one vector b, with weights as in polyfit. errors, unless NULL, gets the n
     * standard errors, which are NaN if no degree of freedom is left. */
    size_t (*weighted_lstsq_work_bytes)(ptrdiff_t m, ptrdiff_t n);
    int (*weighted_lstsq)(int layout, ptrdiff_t m, ptrdiff_t n, const double *a, ptrdiff_t lda,
                          const double *b, const double *weights, double *x, double *errors,
                          double *rss, void *work, size_t work_bytes);

    /* Minimises |a x - b| for a vector x >= 0, where a is m by n with n > 0. Any m will do, and so
     * will dependent columns. rss, unless NULL, gets the residual sum of squares. */
    size_t (*nnls_work_bytes)(ptrdiff_t m, ptrdiff_t n);
    int (*nnls)(int layout, ptrdiff_t m, ptrdiff_t n, const double *a, ptrdiff_t lda,
                const double *b, double *x, double *rss, void *work, size_t work_bytes);

    /* As polyfit, for a surface z(x, y) of total `degree`. coef gets (degree + 1) (degree + 2) / 2
     * values, for the terms 1, x, y, x^2, x y, y^2, ... */
    size_t (*polyfit2d_work_bytes)(ptrdiff_t n, ptrdiff_t degree);
    int (*polyfit2d)(ptrdiff_t n, ptrdiff_t degree, const double *x, const double *y,
                     const double *z, const double *weights, double *coef, double *rss, void *work,
                     size_t work_bytes);
} lsqcore_api;

#ifdef __cplusplus
}
#endif

#define LSQCORE_CAPSULE "lsqcore.cython_api._table"

/* The table, which lasts as long as the process, or NULL with an exception set. Needs the GIL. */
static inline const lsqcore_api *lsqcore_import(void)
{
    const lsqcore_api *api;
    PyObject *module = PyImport_ImportModule("lsqcore.cython_api");
    if (!module) return NULL;
    Py_DECREF(module);
    api = (const lsqcore_api *)PyCapsule_Import(LSQCORE_CAPSULE, 0);
    if (api && (LSQCORE_API_VERSION > api->version || LSQCORE_API_VERSION < api->oldest_version)) {
        PyErr_Format(PyExc_ImportError,
                     "this extension was built for version %d of lsqcore's C API, but the installed "
                     "lsqcore serves versions %d to %d: %s",
                     LSQCORE_API_VERSION, api->oldest_version, api->version,
                     LSQCORE_API_VERSION > api->version ? "upgrade lsqcore" : "rebuild it");
        return NULL;
    }
    return api;
}

#endif
