"""SciPy's BLAS. A cimport would load scipy.linalg along with lsqcore."""

from cpython.pycapsule cimport PyCapsule_GetName, PyCapsule_GetPointer
from libc.stdint cimport int32_t, int64_t

# SciPy is built with either 32-bit or 64-bit integers.
cdef union Integer:
    int32_t narrow
    int64_t wide

ctypedef void (*Gemm)(
    char*, char*, Integer*, Integer*, Integer*, double*, const double*, Integer*,
    const double*, Integer*, double*, double*, Integer*,
) noexcept nogil

cdef Gemm gemm = NULL, complex_gemm = NULL
cdef bint wide_integers = False


cdef void* address(capsule) except NULL:
    return PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule))


cdef int load_blas() except -1:
    global gemm, complex_gemm, wide_integers
    if gemm == NULL:
        from scipy.linalg import cython_blas

        # A capsule's name is its C signature.
        wide_integers = b"int64" in <bytes>PyCapsule_GetName(cython_blas.__pyx_capi__["dgemm"])
        complex_gemm = <Gemm>address(cython_blas.__pyx_capi__["zgemm"])
        gemm = <Gemm>address(cython_blas.__pyx_capi__["dgemm"])
    return 0


cdef inline Integer integer(Py_ssize_t value) noexcept nogil:
    cdef Integer result
    if wide_integers:
        result.wide = value
    else:
        result.narrow = <int32_t>value
    return result


cdef void dgemm(
    bint transpose_a, bint transpose_b, Py_ssize_t m, Py_ssize_t n, Py_ssize_t k,
    double alpha, const double* a, Py_ssize_t lda, const double* b, Py_ssize_t ldb,
    double beta, double* c, Py_ssize_t ldc,
) noexcept nogil:
    cdef char op_a = b"T" if transpose_a else b"N"
    cdef char op_b = b"T" if transpose_b else b"N"
    cdef Integer rows = integer(m), columns = integer(n), depth = integer(k)
    cdef Integer step_a = integer(lda), step_b = integer(ldb), step_c = integer(ldc)
    gemm(&op_a, &op_b, &rows, &columns, &depth, &alpha, a, &step_a, b, &step_b, &beta, c, &step_c)


cdef void subtract_zgemm(
    Py_ssize_t m, Py_ssize_t n, Py_ssize_t k, const double* a, Py_ssize_t lda, const double* b,
    Py_ssize_t ldb, double* c, Py_ssize_t ldc,
) noexcept nogil:
    cdef char op = b"N"
    cdef double[2] alpha = [-1, 0], beta = [1, 0]
    cdef Integer[6] sizes = [
        integer(m), integer(n), integer(k), integer(lda), integer(ldb), integer(ldc)
    ]
    complex_gemm(
        &op, &op, sizes, sizes + 1, sizes + 2, alpha, a, sizes + 3, b, sizes + 4, beta, c, sizes + 5
    )
