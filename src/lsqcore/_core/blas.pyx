"""SciPy's BLAS and LAPACK. A cimport would load scipy.linalg along with lsqcore."""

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
ctypedef void (*Lasq1)(Integer*, double*, double*, double*, Integer*) noexcept nogil

cdef Gemm gemm = NULL
cdef Lasq1 lasq1 = NULL
cdef bint wide_integers = False


cdef void* address(capsule) except NULL:
    return PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule))


cdef int load_blas() except -1:
    global gemm, lasq1, wide_integers
    if gemm == NULL:
        from scipy.linalg import cython_blas, cython_lapack

        # A capsule's name is its C signature, and this routine starts with an integer.
        capsule = cython_lapack.__pyx_capi__["dlasq1"]
        wide_integers = b"int64" in <bytes>PyCapsule_GetName(capsule)
        lasq1 = <Lasq1>address(capsule)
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


cdef bint dlasq1(Py_ssize_t n, double* diagonal, double* above, double* work) noexcept nogil:
    cdef Integer size = integer(n), info
    info.wide = 0
    lasq1(&size, diagonal, above, work, &info)
    return info.wide == 0
