# lsqcore for Cython extensions: `cimport lsqcore.cython_api as lsq`.
#
# These are the functions and constants of include/lsqcore.h, which gives their contracts. Cython
# checks the signatures against the installed lsqcore when your extension is imported.

from libc.stddef cimport ptrdiff_t


cdef enum:
    ROW_MAJOR = 101
    COLUMN_MAJOR = 102

cdef enum:
    OK = 0
    SINGULAR = 1
    BAD_VALUE = 2
    OVERFLOW = 3
    BAD_ARGUMENT = 4
    SMALL_WORKSPACE = 5

cdef const char* message(int status) noexcept nogil

cdef size_t solve_work_bytes(ptrdiff_t n, ptrdiff_t n_rhs) noexcept nogil
cdef int solve(
    int layout, ptrdiff_t n, ptrdiff_t n_rhs, const double* a, ptrdiff_t lda, const double* b,
    ptrdiff_t ldb, double* x, ptrdiff_t ldx, void* work, size_t work_bytes,
) noexcept nogil

cdef size_t inv_work_bytes(ptrdiff_t n) noexcept nogil
cdef int inv(
    int layout, ptrdiff_t n, const double* a, ptrdiff_t lda, double* x, ptrdiff_t ldx, void* work,
    size_t work_bytes,
) noexcept nogil

cdef size_t lstsq_work_bytes(ptrdiff_t m, ptrdiff_t n, ptrdiff_t n_rhs) noexcept nogil
cdef int lstsq(
    int layout, ptrdiff_t m, ptrdiff_t n, ptrdiff_t n_rhs, const double* a, ptrdiff_t lda,
    const double* b, ptrdiff_t ldb, double* x, ptrdiff_t ldx, double* rss, void* work,
    size_t work_bytes,
) noexcept nogil

cdef size_t polyfit_work_bytes(ptrdiff_t n, ptrdiff_t degree) noexcept nogil
cdef int polyfit(
    ptrdiff_t n, ptrdiff_t degree, const double* x, const double* y, const double* weights,
    double* coef, double* rss, void* work, size_t work_bytes,
) noexcept nogil

cdef int polyval(
    ptrdiff_t n, ptrdiff_t degree, const double* coef, const double* x, double* y
) noexcept nogil
