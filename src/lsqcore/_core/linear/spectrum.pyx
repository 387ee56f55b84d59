# distutils: sources = csrc/kernels/spectrum.c
"""Singular values. LAPACK's SVD is slower, and its threads then spin and slow the next pass."""

cimport numpy as cnp

from lsqcore._core.elimination.arrays cimport new_bytes
from lsqcore._core.runtime.machine cimport (
    Watch, active_isa, arena_at, interrupted, raise_if_interrupted,
)

from lsqcore._core.runtime import lapack

cnp.import_array()

cdef extern from "kernels/spectrum.h" nogil:
    ctypedef struct SpectrumKernels:
        bint (*singular_values)(const double*, ptrdiff_t, double*, double*) noexcept nogil

    const SpectrumKernels* lsq_spectrum(int isa)

cdef Py_ssize_t LARGEST = 1000  # beyond it, LAPACK's blocks and threads pay


def singular_values(squares):
    """Those of each finite square matrix, largest first."""
    cdef cnp.ndarray a = cnp.PyArray_FROM_OTF(squares, cnp.NPY_DOUBLE, cnp.NPY_ARRAY_CARRAY_RO)
    cdef int ndim = cnp.PyArray_NDIM(a) - 1
    cdef Py_ssize_t n = cnp.PyArray_DIM(a, ndim), i
    if not 0 < n <= LARGEST:
        return lapack.svd(a, compute_uv=False)
    cdef cnp.ndarray values = cnp.PyArray_EMPTY(ndim, cnp.PyArray_DIMS(a), cnp.NPY_DOUBLE, False)
    cdef Py_ssize_t count = cnp.PyArray_SIZE(values) // n
    cdef const double* matrices = <double*>cnp.PyArray_DATA(a)
    cdef double* out = <double*>cnp.PyArray_DATA(values)
    cdef Watch watch = Watch(False, 0, 0)
    cdef bint in_range = True
    memory = new_bytes((n + 9) * (n + 8) * sizeof(double) + 63)
    cdef double* scratch = <double*>arena_at(cnp.PyArray_DATA(memory)).base
    with nogil:
        for i in range(count):
            if not in_range or interrupted(&watch, 0, n * (300 + 0.1 * n * n)):
                break
            in_range = lsq_spectrum(active_isa()).singular_values(
                matrices + i * n * n, n, out + i * n, scratch
            )
    raise_if_interrupted(&watch)
    return values if in_range else lapack.svd(a, compute_uv=False)
