# SciPy's BLAS and LAPACK, imported on first need. Matrices are column-major, as in Fortran.

# Call once with the GIL before any routine below, which then needs none.
cdef int load_blas() except -1

# Whether a dimension or leading dimension fits the library's integers. The caller checks.
cdef bint blas_accepts(Py_ssize_t size) noexcept nogil

# c = alpha * op(a) @ op(b) + beta * c, where c is (m, n) and op transposes if asked to.
cdef void dgemm(
    bint transpose_a, bint transpose_b, Py_ssize_t m, Py_ssize_t n, Py_ssize_t k,
    double alpha, const double* a, Py_ssize_t lda, const double* b, Py_ssize_t ldb,
    double beta, double* c, Py_ssize_t ldc,
) noexcept nogil

# Factors the (m, n) matrix a in place. Step i exchanged rows i and swaps[i], counted from zero.
cdef void dgetrf(
    Py_ssize_t m, Py_ssize_t n, double* a, Py_ssize_t lda, Py_ssize_t* swaps
) noexcept nogil
