# distutils: sources = csrc/kernels/horner.c
# distutils: include_dirs = src/lsqcore/include
"""The entries for compiled callers: `cimport` this module, or include lsqcore.h.

They check their arguments, and leave the work to `_core/direct`.
"""

from cpython.pycapsule cimport PyCapsule_New
from cpython.pyport cimport PY_SSIZE_T_MAX

from lsqcore._core.direct.fitting cimport (
    Fitting, describe_columns, describe_polynomial, fitting_work_bytes, run_fitting,
)
from lsqcore._core.direct.nonnegative cimport nonnegative_work_bytes, run_nonnegative
from lsqcore._core.direct.square cimport run_square, square_work_bytes
from lsqcore._core.elimination.jobs cimport (
    CHOLESKY, SOLVE, SOLVE_DEFINITE, SOLVE_TRIANGULAR, Operation,
)
from lsqcore._core.elimination.strided cimport Strided, row_major, transposed
from lsqcore._core.runtime.kernels cimport MAX_DEGREE
from lsqcore._core.runtime.machine cimport active_isa


cdef extern from "kernels/horner.h" nogil:
    ctypedef struct HornerKernels:
        void (*evaluate)(const double*, ptrdiff_t, const double*, ptrdiff_t, double*) noexcept nogil

    const HornerKernels* lsq_horner(int isa)


cdef extern from "lsqcore.h":
    int LSQCORE_API_VERSION
    const char* LSQCORE_CAPSULE

    # The C compiler checks the functions against the header's types.
    ctypedef struct lsqcore_api:
        int version, oldest_version
        const char* (*message)(int) noexcept nogil
        size_t (*solve_work_bytes)(ptrdiff_t, ptrdiff_t) noexcept nogil
        int (*solve)(int, ptrdiff_t, ptrdiff_t, const double*, ptrdiff_t, const double*, ptrdiff_t,
                     double*, ptrdiff_t, void*, size_t) noexcept nogil
        size_t (*inv_work_bytes)(ptrdiff_t) noexcept nogil
        int (*inv)(int, ptrdiff_t, const double*, ptrdiff_t, double*, ptrdiff_t, void*,
                   size_t) noexcept nogil
        size_t (*lstsq_work_bytes)(ptrdiff_t, ptrdiff_t, ptrdiff_t) noexcept nogil
        int (*lstsq)(int, ptrdiff_t, ptrdiff_t, ptrdiff_t, const double*, ptrdiff_t, const double*,
                     ptrdiff_t, double*, ptrdiff_t, double*, void*, size_t) noexcept nogil
        size_t (*polyfit_work_bytes)(ptrdiff_t, ptrdiff_t) noexcept nogil
        int (*polyfit)(ptrdiff_t, ptrdiff_t, const double*, const double*, const double*, double*,
                       double*, void*, size_t) noexcept nogil
        int (*polyval)(ptrdiff_t, ptrdiff_t, const double*, const double*, double*) noexcept nogil
        size_t (*cholesky_work_bytes)(ptrdiff_t) noexcept nogil
        int (*cholesky)(int, ptrdiff_t, const double*, ptrdiff_t, double*, ptrdiff_t, void*,
                        size_t) noexcept nogil
        size_t (*solve_definite_work_bytes)(ptrdiff_t, ptrdiff_t) noexcept nogil
        int (*solve_definite)(int, ptrdiff_t, ptrdiff_t, const double*, ptrdiff_t, const double*,
                              ptrdiff_t, double*, ptrdiff_t, void*, size_t) noexcept nogil
        size_t (*solve_triangular_work_bytes)(ptrdiff_t, ptrdiff_t) noexcept nogil
        int (*solve_triangular)(int, int, ptrdiff_t, ptrdiff_t, const double*, ptrdiff_t,
                                const double*, ptrdiff_t, double*, ptrdiff_t, void*,
                                size_t) noexcept nogil
        size_t (*weighted_lstsq_work_bytes)(ptrdiff_t, ptrdiff_t) noexcept nogil
        int (*weighted_lstsq)(int, ptrdiff_t, ptrdiff_t, const double*, ptrdiff_t, const double*,
                              const double*, double*, double*, double*, void*,
                              size_t) noexcept nogil
        size_t (*nnls_work_bytes)(ptrdiff_t, ptrdiff_t) noexcept nogil
        int (*nnls)(int, ptrdiff_t, ptrdiff_t, const double*, ptrdiff_t, const double*, double*,
                    double*, void*, size_t) noexcept nogil
        size_t (*polyfit2d_work_bytes)(ptrdiff_t, ptrdiff_t) noexcept nogil
        int (*polyfit2d)(ptrdiff_t, ptrdiff_t, const double*, const double*, const double*,
                         const double*, double*, double*, void*, size_t) noexcept nogil


cdef const char* message(int status) noexcept nogil:
    if status == OK:
        return "no error"
    if status == SINGULAR:
        return "the data does not determine the answer: its matrix is singular to working precision"
    if status == BAD_VALUE:
        return "the data holds NaN, infinity or a negative weight"
    if status == OVERFLOW:
        return "the answer is too large for float64; change the units of the data"
    if status == BAD_ARGUMENT:
        return "a size, the layout, a flag or a leading dimension is invalid, or an array is NULL"
    if status == SMALL_WORKSPACE:
        return "the workspace is too small"
    if status == NOT_DEFINITE:
        return "the matrix is not positive definite"
    if status == UNSETTLED:
        return "the search for the coefficients that are zero did not settle"
    return "unknown status"


# Arguments

cdef inline bint are_sizes(ptrdiff_t n, ptrdiff_t n_rhs) noexcept nogil:
    """Also that no count of bytes in the workspace can overflow."""
    return n >= 0 and n_rhs >= 0 and 256 * (n + 64.0) * (n + 64.0 + n_rhs) < PY_SSIZE_T_MAX


cdef inline bint are_rows(ptrdiff_t m) noexcept nogil:
    return 0 <= m <= PY_SSIZE_T_MAX // 8


cdef inline bint is_matrix(
    int layout, const double* a, ptrdiff_t rows, ptrdiff_t columns, ptrdiff_t ld
) noexcept nogil:
    if layout != ROW_MAJOR and layout != COLUMN_MAJOR:
        return False
    if rows == 0 or columns == 0:
        return True
    return a != NULL and ld >= (columns if layout == ROW_MAJOR else rows)


cdef inline Strided laid_out(int layout, const double* a, ptrdiff_t ld) noexcept nogil:
    return row_major(a, ld) if layout == ROW_MAJOR else transposed(row_major(a, ld))


cdef inline bint is_regression(
    int layout, ptrdiff_t m, ptrdiff_t n, const double* a, ptrdiff_t lda, const double* b,
    const double* x,
) noexcept nogil:
    """Of a vector b on the columns of a."""
    return (
        are_rows(m) and n > 0 and are_sizes(n, 1) and is_matrix(layout, a, m, n, lda)
        and (b != NULL or m == 0) and x != NULL
    )


# Square matrices

cdef inline size_t square_size(Operation operation, ptrdiff_t n, ptrdiff_t n_rhs) noexcept nogil:
    return square_work_bytes(operation, n, n_rhs) if are_sizes(n, n_rhs) else 0


cdef inline int solve_as(
    Operation operation, int flags, int layout, ptrdiff_t n, ptrdiff_t n_rhs, const double* a,
    ptrdiff_t lda, const double* b, ptrdiff_t ldb, double* x, ptrdiff_t ldx, void* work,
    size_t work_bytes,
) noexcept nogil:
    cdef Strided matrix = laid_out(layout, a, lda), sides = laid_out(layout, b, ldb)
    cdef Strided answer = laid_out(layout, x, ldx)
    if not (
        are_sizes(n, n_rhs) and is_matrix(layout, a, n, n, lda)
        and is_matrix(layout, b, n, n_rhs, ldb) and is_matrix(layout, x, n, n_rhs, ldx)
    ):
        return BAD_ARGUMENT
    return run_square(operation, flags, n, n_rhs, &matrix, &sides, &answer, work, work_bytes)


cdef inline int transform(
    Operation operation, int flags, int layout, ptrdiff_t n, ptrdiff_t n_rhs, const double* a,
    ptrdiff_t lda, double* x, ptrdiff_t ldx, void* work, size_t work_bytes,
) noexcept nogil:
    cdef Strided matrix = laid_out(layout, a, lda), answer = laid_out(layout, x, ldx)
    cdef Strided no_sides = row_major(NULL, 0)
    if not (
        are_sizes(n, n) and is_matrix(layout, a, n, n, lda) and is_matrix(layout, x, n, n, ldx)
    ):
        return BAD_ARGUMENT
    return run_square(operation, flags, n, n_rhs, &matrix, &no_sides, &answer, work, work_bytes)


cdef size_t solve_work_bytes(ptrdiff_t n, ptrdiff_t n_rhs) noexcept nogil:
    return square_size(SOLVE, n, n_rhs)


cdef int solve(
    int layout, ptrdiff_t n, ptrdiff_t n_rhs, const double* a, ptrdiff_t lda, const double* b,
    ptrdiff_t ldb, double* x, ptrdiff_t ldx, void* work, size_t work_bytes,
) noexcept nogil:
    return solve_as(SOLVE, 0, layout, n, n_rhs, a, lda, b, ldb, x, ldx, work, work_bytes)


cdef size_t solve_definite_work_bytes(ptrdiff_t n, ptrdiff_t n_rhs) noexcept nogil:
    return square_size(SOLVE_DEFINITE, n, n_rhs)


cdef int solve_definite(
    int layout, ptrdiff_t n, ptrdiff_t n_rhs, const double* a, ptrdiff_t lda, const double* b,
    ptrdiff_t ldb, double* x, ptrdiff_t ldx, void* work, size_t work_bytes,
) noexcept nogil:
    return solve_as(SOLVE_DEFINITE, LOWER, layout, n, n_rhs, a, lda, b, ldb, x, ldx, work,
                    work_bytes)


cdef size_t solve_triangular_work_bytes(ptrdiff_t n, ptrdiff_t n_rhs) noexcept nogil:
    return square_size(SOLVE_TRIANGULAR, n, n_rhs)


cdef int solve_triangular(
    int layout, int triangle, ptrdiff_t n, ptrdiff_t n_rhs, const double* a, ptrdiff_t lda,
    const double* b, ptrdiff_t ldb, double* x, ptrdiff_t ldx, void* work, size_t work_bytes,
) noexcept nogil:
    if triangle & ~(UNIT_DIAGONAL | TRANSPOSED) not in (LOWER, UPPER):
        return BAD_ARGUMENT
    return solve_as(SOLVE_TRIANGULAR, triangle, layout, n, n_rhs, a, lda, b, ldb, x, ldx, work,
                    work_bytes)


cdef size_t inv_work_bytes(ptrdiff_t n) noexcept nogil:
    return square_size(SOLVE, n, n)


cdef int inv(
    int layout, ptrdiff_t n, const double* a, ptrdiff_t lda, double* x, ptrdiff_t ldx, void* work,
    size_t work_bytes,
) noexcept nogil:
    return transform(SOLVE, 0, layout, n, n, a, lda, x, ldx, work, work_bytes)


cdef size_t cholesky_work_bytes(ptrdiff_t n) noexcept nogil:
    return square_size(CHOLESKY, n, 0)


cdef int cholesky(
    int layout, ptrdiff_t n, const double* a, ptrdiff_t lda, double* x, ptrdiff_t ldx, void* work,
    size_t work_bytes,
) noexcept nogil:
    return transform(CHOLESKY, LOWER, layout, n, 0, a, lda, x, ldx, work, work_bytes)


# Least squares

cdef size_t lstsq_work_bytes(ptrdiff_t m, ptrdiff_t n, ptrdiff_t n_rhs) noexcept nogil:
    cdef Fitting f
    if not (are_rows(m) and n > 0 and are_sizes(n, n_rhs)):
        return 0
    describe_columns(&f, m, n, n_rhs, row_major(NULL, n), row_major(NULL, n_rhs), NULL)
    return fitting_work_bytes(&f)


cdef int lstsq(
    int layout, ptrdiff_t m, ptrdiff_t n, ptrdiff_t n_rhs, const double* a, ptrdiff_t lda,
    const double* b, ptrdiff_t ldb, double* x, ptrdiff_t ldx, double* rss, void* work,
    size_t work_bytes,
) noexcept nogil:
    cdef Fitting f
    if not (
        are_rows(m) and n > 0 and are_sizes(n, n_rhs) and is_matrix(layout, a, m, n, lda)
        and is_matrix(layout, b, m, n_rhs, ldb) and is_matrix(layout, x, n, n_rhs, ldx)
    ):
        return BAD_ARGUMENT
    if n_rhs == 0:
        return OK
    describe_columns(&f, m, n, n_rhs, laid_out(layout, a, lda), laid_out(layout, b, ldb), NULL)
    return run_fitting(&f, laid_out(layout, x, ldx), NULL, rss, work, work_bytes)


cdef size_t weighted_lstsq_work_bytes(ptrdiff_t m, ptrdiff_t n) noexcept nogil:
    return lstsq_work_bytes(m, n, 1)


cdef int weighted_lstsq(
    int layout, ptrdiff_t m, ptrdiff_t n, const double* a, ptrdiff_t lda, const double* b,
    const double* weights, double* x, double* errors, double* rss, void* work, size_t work_bytes,
) noexcept nogil:
    cdef Fitting f
    if not is_regression(layout, m, n, a, lda, b, x):
        return BAD_ARGUMENT
    describe_columns(&f, m, n, 1, laid_out(layout, a, lda), row_major(b, 1), weights)
    return run_fitting(&f, row_major(x, 1), errors, rss, work, work_bytes)


cdef size_t nnls_work_bytes(ptrdiff_t m, ptrdiff_t n) noexcept nogil:
    return nonnegative_work_bytes(m, n, 1) if are_rows(m) and n > 0 and are_sizes(n, 1) else 0


cdef int nnls(
    int layout, ptrdiff_t m, ptrdiff_t n, const double* a, ptrdiff_t lda, const double* b,
    double* x, double* rss, void* work, size_t work_bytes,
) noexcept nogil:
    cdef double norm
    cdef int status
    if not is_regression(layout, m, n, a, lda, b, x):
        return BAD_ARGUMENT
    if work == NULL or work_bytes < nonnegative_work_bytes(m, n, 1):
        return SMALL_WORKSPACE
    status = run_nonnegative(m, n, laid_out(layout, a, lda), row_major(b, 1), x, &norm, 1, NULL,
                             work)
    if status == OK and rss != NULL:
        rss[0] = norm * norm
    return status


# Polynomials

cdef size_t polynomial_size(ptrdiff_t n, int n_inputs, ptrdiff_t degree) noexcept nogil:
    cdef const double* columns[3]
    cdef Fitting f
    if not (are_rows(n) and 0 <= degree <= MAX_DEGREE):
        return 0
    columns[:] = [NULL, NULL, NULL]
    describe_polynomial(&f, n, n_inputs, degree, columns, NULL)
    return fitting_work_bytes(&f)


cdef inline int fit_polynomial(
    ptrdiff_t n, int n_inputs, ptrdiff_t degree, const double* x, const double* y, const double* z,
    const double* weights, double* coef, double* rss, void* work, size_t work_bytes,
) noexcept nogil:
    cdef const double* columns[3]
    cdef Fitting f
    if not (are_rows(n) and 0 <= degree <= MAX_DEGREE) or coef == NULL:
        return BAD_ARGUMENT
    if n > 0 and (x == NULL or y == NULL or z == NULL):
        return BAD_ARGUMENT
    columns[:] = [x, y, z]
    describe_polynomial(&f, n, n_inputs, degree, columns, weights)
    return run_fitting(&f, row_major(coef, 1), NULL, rss, work, work_bytes)


cdef size_t polyfit_work_bytes(ptrdiff_t n, ptrdiff_t degree) noexcept nogil:
    return polynomial_size(n, 1, degree)


cdef int polyfit(
    ptrdiff_t n, ptrdiff_t degree, const double* x, const double* y, const double* weights,
    double* coef, double* rss, void* work, size_t work_bytes,
) noexcept nogil:
    return fit_polynomial(n, 1, degree, x, y, y, weights, coef, rss, work, work_bytes)


cdef size_t polyfit2d_work_bytes(ptrdiff_t n, ptrdiff_t degree) noexcept nogil:
    return polynomial_size(n, 2, degree)


cdef int polyfit2d(
    ptrdiff_t n, ptrdiff_t degree, const double* x, const double* y, const double* z,
    const double* weights, double* coef, double* rss, void* work, size_t work_bytes,
) noexcept nogil:
    return fit_polynomial(n, 2, degree, x, y, z, weights, coef, rss, work, work_bytes)


cdef int polyval(
    ptrdiff_t n, ptrdiff_t degree, const double* coef, const double* x, double* y
) noexcept nogil:
    if n < 0 or degree < 0 or coef == NULL or (n > 0 and (x == NULL or y == NULL)):
        return BAD_ARGUMENT
    lsq_horner(active_isa()).evaluate(coef, degree, x, n, y)
    return OK


cdef lsqcore_api table = lsqcore_api(
    LSQCORE_API_VERSION, 1, message, solve_work_bytes, solve, inv_work_bytes, inv,
    lstsq_work_bytes, lstsq, polyfit_work_bytes, polyfit, polyval,
    cholesky_work_bytes, cholesky, solve_definite_work_bytes, solve_definite,
    solve_triangular_work_bytes, solve_triangular, weighted_lstsq_work_bytes, weighted_lstsq,
    nnls_work_bytes, nnls, polyfit2d_work_bytes, polyfit2d,
)
_table = PyCapsule_New(&table, LSQCORE_CAPSULE, NULL)
API_VERSION = LSQCORE_API_VERSION
