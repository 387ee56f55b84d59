# SciPy's BLAS, imported on first need. Matrices are column-major, as in Fortran.
# The caller keeps dimensions and leading dimensions below 2**31.

# Call once with the GIL before any routine below, which then needs none.
cdef int load_blas() except -1

# c = alpha * op(a) @ op(b) + beta * c, where c is (m, n) and op transposes if asked to.
cdef void dgemm(
    bint transpose_a, bint transpose_b, Py_ssize_t m, Py_ssize_t n, Py_ssize_t k,
    double alpha, const double* a, Py_ssize_t lda, const double* b, Py_ssize_t ldb,
    double beta, double* c, Py_ssize_t ldc,
) noexcept nogil

# c -= a @ b, for complex entries.
cdef void subtract_zgemm(
    Py_ssize_t m, Py_ssize_t n, Py_ssize_t k, const double* a, Py_ssize_t lda, const double* b,
    Py_ssize_t ldb, double* c, Py_ssize_t ldc,
) noexcept nogil
