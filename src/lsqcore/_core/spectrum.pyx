"""Singular values on the calling thread.

LAPACK's SVD wakes the BLAS threads, which then spin for a tenth of a second and slow the next
pass over a table to nearly half its speed.
"""

from libc.math cimport copysign, sqrt

from lsqcore._core.blas cimport dlasq1, load_blas
from lsqcore._core.kernels cimport FactorKernels, active_kernels, aligned

import numpy as np


cdef double make_reflector(double[::1] v, Py_ssize_t first) noexcept nogil:
    """Make I - outer(v, v) take v[first:] onto its first axis, and return where it lands."""
    cdef Py_ssize_t i
    cdef double squares = 0, image, scale
    for i in range(first):
        v[i] = 0
    for i in range(first, v.shape[0]):
        squares += v[i] * v[i]
    if squares < 1e-280:  # nothing, beside entries of size 1
        return 0
    image = -copysign(sqrt(squares), v[first])
    scale = 1 / sqrt(squares - image * v[first])
    v[first] -= image
    for i in range(first, v.shape[0]):
        v[i] *= scale
    return image


def singular_values(square):
    """Those of a finite square matrix, largest first, by Householder bidiagonalisation."""
    cdef const FactorKernels* kernels = active_kernels().factor
    cdef Py_ssize_t n = len(square), ld = aligned(n), i, j, k, left
    cdef double weight
    largest = np.abs(square).max() or 1
    padded = np.zeros((n, ld))
    padded[:, :n] = square / largest
    cdef double[:, ::1] a = padded
    cdef double[::1] diagonal = np.zeros(n), above = np.zeros(n), work = np.empty(4 * n)
    cdef double[::1] u = np.zeros(n), v = np.zeros(ld)
    cdef bint converged
    load_blas()
    with nogil:
        for k in range(n):
            left = k // 8 * 8  # the kernels take whole groups of values
            for i in range(k, n):
                u[i] = a[i, k]
            diagonal[k] = make_reflector(u, k)
            v[:] = 0
            kernels.combine(&a[k, left], n - k, ld - left, ld, &u[k], &v[left])
            for i in range(k, n):  # a -= outer(u, u @ a)
                weight = -u[i]
                kernels.combine(&v[left], 1, ld - left, ld, &weight, &a[i, left])
            for j in range(left, n):
                v[j] = a[k, j]
            above[k] = make_reflector(v, k + 1)
            for i in range(k + 1, n):  # a -= outer(a @ v, v)
                weight = -kernels.dot(&a[i, left], &v[left], ld - left)
                kernels.combine(&v[left], 1, ld - left, ld, &weight, &a[i, left])
        converged = dlasq1(n, &diagonal[0], &above[0], &work[0])
    if not converged:
        raise np.linalg.LinAlgError("SVD did not converge")
    return largest * np.asarray(diagonal)
