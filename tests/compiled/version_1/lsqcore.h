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
#define LSQCORE_API_VERSION 1

enum { LSQCORE_ROW_MAJOR = 101, LSQCORE_COLUMN_MAJOR = 102 }; /* the values of CBLAS and LAPACKE */

enum {
    LSQCORE_OK = 0,
    LSQCORE_SINGULAR = 1,       /* the data does not determine the answer, to working precision */
    LSQCORE_BAD_VALUE = 2,      /* NaN, infinity or a negative weight */
    LSQCORE_OVERFLOW = 3,       /* the answer is too large for a double */
    LSQCORE_BAD_ARGUMENT = 4,   /* a size, layout, leading dimension or NULL pointer */
    LSQCORE_SMALL_WORKSPACE = 5
};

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
